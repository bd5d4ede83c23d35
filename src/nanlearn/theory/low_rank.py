"""Why zero imputation is harmless in many redundant columns, and how fast averaged SGD gets there."""

import numpy as np

from nanlearn.core.errors import InputError
from nanlearn.theory.checks import check_counts, observed_rate
from nanlearn.theory.zero_imputation import Moments, best_zero_imputed, imputation_bias, ridge_penalty

GAUSSIAN_KURTOSIS = 3.0


def toy_risk(d: int, missing_rate: float) -> float:
    """R*_imp = (1 - rho) / (1 + rho (d - 1)), when all `d` columns equal Y and E[Y^2] = 1.

    Every best coefficient is 1 / (1 + rho (d - 1)). Relying on one column risks 1 - rho whatever `d`.
    """
    return low_rank_bias(d, 1, missing_rate)


def low_rank_bias(d: int, rank: int, missing_rate: float, signal: float = 1.0) -> float:
    """B = Q lambda r / (d + lambda r), which is at most Q lambda r / d.

    Sigma must have a unit diagonal as well as `rank` eigenvalues equal to d / r. `signal` is
    Q = theta*' Sigma theta*.
    """
    _check_rank(d, rank)
    shrinkage = ridge_penalty(missing_rate) * rank
    return signal * shrinkage / (d + shrinkage)


def sgd_bound(moments: Moments, missing_rate: float, n: int, kurtosis: float = GAUSSIAN_KURTOSIS) -> float:
    """Up to a constant, a bound on E R_imp - R* after one averaged pass over `n` zero-filled rows.

    B + (kappa tr(Sigma) |theta*_imp|^2 + sigma^2 + Q) / sqrt(n), at the step 1 / (kappa tr(Sigma) sqrt(n)).
    The target is linear with no intercept, so that sigma^2 + Q = E[Y^2].
    """
    check_counts(n=n)
    best = best_zero_imputed(moments, missing_rate)
    estimation = (kurtosis * np.trace(moments.xx) * (best @ best) + moments.yy) / np.sqrt(n)
    return imputation_bias(moments, missing_rate) + float(estimation)


def low_rank_sgd_bound(
    d: int,
    rank: int,
    missing_rate: float,
    n: int,
    *,
    signal: float = 1.0,
    noise_variance: float = 0.0,
    kurtosis: float = GAUSSIAN_KURTOSIS,
) -> float:
    """`sgd_bound` in the setting of `low_rank_bias`, up to a constant.

    (kappa / (rho sqrt(n)) + (1 - rho) / d) (r / rho) Q + sigma^2 / sqrt(n). The factor is r / rho:
    with r / d in its place the bound would fall below the bias B.
    """
    _check_rank(d, rank)
    check_counts(n=n)
    rho, root_n = observed_rate(missing_rate), n**0.5
    return (kurtosis / (rho * root_n) + missing_rate / d) * rank / rho * signal + noise_variance / root_n


def _check_rank(d: int, rank: int) -> None:
    check_counts(d=d, rank=rank)
    if rank > d:
        raise InputError(f"{d} columns cannot have rank {rank}. Give a rank of at most {d}.")
