"""How many rows and patterns a law of masks leaves."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import gammaln, xlog1py, xlogy

from nanlearn.core.errors import InputError
from nanlearn.theory.checks import as_distribution, as_floats, as_rates, check_counts


def complete_case_retention(d: int, missing_rate: ArrayLike) -> float:
    """The share of rows with no gap, (1 - eps)^d, if cells go missing independently.

    `missing_rate` is one probability, or one for each of the `d` columns.
    """
    check_counts(d=d)
    return float(np.prod(1 - as_rates(missing_rate, d)))


def pattern_complexity(probabilities: ArrayLike, threshold: float) -> float:
    """E_p(tau) = sum over patterns of min(p_m, tau), from the patterns' probabilities.

    It is at most min(1, tau * number of patterns). At tau = d / n it is the rate of thresholded
    pattern-by-pattern regression.
    """
    return float(np.minimum(as_distribution(probabilities), _checked(threshold)).sum())


def bernoulli_complexity(d: int, missing_rate: float, threshold: float) -> float:
    """E_p(tau) when each of `d` cells goes missing independently, exactly and for any `d`.

    E_p(tau) = sum_k binom(d, k) min(eps^k (1 - eps)^(d - k), tau).
    """
    check_counts(d=d)
    rate, gaps = as_rates(missing_rate)[0], np.arange(d + 1)
    log_patterns = gammaln(d + 1) - gammaln(gaps + 1) - gammaln(d - gaps + 1)
    log_probability = xlogy(gaps, rate) + xlog1py(d - gaps, -rate)
    return float(np.exp(log_patterns + np.minimum(log_probability, np.log(_checked(threshold)))).sum())


def sample_complexity(X: ArrayLike, threshold: float | None = None) -> float:
    """E_p(tau) estimated by the sum over the patterns seen of min(N_m / n, tau).

    The estimate is biased low, by a few percent at the default threshold.

    Parameters
    ----------
    X : (n, d) numbers with NaN in the gaps, or booleans that are True there.
    threshold : tau, by default d / n.
    """
    values = np.asarray(X)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(
            f"X has shape {values.shape} and type {values.dtype}. "
            "Give a table of numbers with NaN in the gaps, or its boolean mask."
        )
    mask = values if values.dtype == bool else np.isnan(as_floats(X, "X"))
    n, d = mask.shape
    counts = np.unique(np.packbits(mask, axis=1), axis=0, return_counts=True)[1]
    return pattern_complexity(counts / n, d / n if threshold is None else threshold)


def self_masking_width(missing_rate: float, shift: float = 2.0) -> float:
    """The u at which exp(-(z - k)^2 / (2u)) blanks a share eps of a standard normal z.

    It solves eps = sqrt(u / (1 + u)) exp(-k^2 / (2 + 2u)), where k is `shift`.
    """
    rate = as_rates(missing_rate)[0]
    if rate in (0, 1):
        return 0.0 if rate == 0 else np.inf
    share = brentq(lambda s: np.sqrt(s) * np.exp(-(shift**2) * (1 - s) / 2) - rate, 0, 1, xtol=1e-15)
    return float(share / (1 - share))


def _checked(threshold: float) -> float:
    if not threshold > 0:
        raise InputError(f"The threshold must be positive, but got {threshold}. The usual one is d / n.")
    return threshold
