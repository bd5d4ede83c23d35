"""The excess risk of pattern-by-pattern regression. Rates hold up to a constant factor."""

from collections.abc import Callable

import numpy as np

from nanlearn.theory.checks import check_counts

Complexity = Callable[[float], float]
"""E_p as a function of the threshold, such as `partial(bernoulli_complexity, d, missing_rate)`."""


def pattern_ols_excess(n_rows: int, n_observed: int, residual_variance: float = 1.0) -> float:
    """The expected excess risk of least squares with an intercept inside one pattern, exactly.

    With N Gaussian rows of k full-rank columns and Gaussian residuals of variance w, it is
    w (1/N + (1 + 1/N) k / (N - k - 2)). For k > 0 it is infinite unless N >= k + 3.
    """
    check_counts(n_rows=n_rows)
    if n_observed == 0:
        return residual_variance / n_rows
    if n_rows < n_observed + 3:
        return np.inf
    return residual_variance * (1 / n_rows + (1 + 1 / n_rows) * n_observed / (n_rows - n_observed - 2))


def pattern_rate(n: int, d: int) -> float:
    """The upper rate log(n) 2^d d / n of one regression for each pattern, whatever the law of masks."""
    check_counts(n=n, d=d)
    with np.errstate(over="ignore"):
        return float(np.ldexp(np.log(n) * d / n, d))


def thresholded_rate(n: int, d: int, complexity: Complexity) -> float:
    """The upper rate log(n) E_p(d / n), once patterns of at most `d` rows are left out."""
    check_counts(n=n, d=d)
    return float(np.log(n)) * complexity(d / n)


def minimax_rate(n: int, complexity: Complexity, noise_variance: float = 1.0) -> float:
    """The lower rate sigma^2 E_p(1 / n), which no method beats over all Gaussian pattern mixtures."""
    check_counts(n=n)
    return noise_variance * complexity(1 / n)
