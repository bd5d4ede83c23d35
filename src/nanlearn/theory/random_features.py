"""Gaussian random features: X = WZ and Y = beta'Z + noise, with Z ~ N(0, I_p) and |beta| = 1.

The d rows of W are uniform on the sphere. All values are averages over W: a single W can stray from them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from nanlearn.theory.checks import check_counts, observed_rate


@dataclass(frozen=True)
class RandomFeatureRisks:
    """Shares of the signal's variance. Add the noise's variance to `complete` to get R*.

    Attributes
    ----------
    complete : max(p - d, 0) / p, what even complete rows miss.
    missing_cost : Delta_miss = (E max(p - K, 0) - max(p - d, 0)) / p with K ~ Binomial(d, rho), exactly.
    missing_cost_bound : (1 - rho) d / p for d < p, where it is attained; else (1 - rho / p)^d.
    bias_bounds : the range of Delta_miss + Delta_imp. For d < p it runs from Delta_miss to
        Delta_miss (1 + rho (d - 1) / (p - rho (d - 1) - 2)), or to infinity if that denominator is not
        positive. For d >= p it runs from (1 - rho) U to U = p / (rho d + (1 - rho) p).
    """

    complete: float
    missing_cost: float
    missing_cost_bound: float
    bias_bounds: tuple[float, float]


def random_feature_risks(d: int, p: int, missing_rate: float) -> RandomFeatureRisks:
    """The two regimes of `d` random features of `p` factors, with cells missing completely at random.

    For d << p zero imputation is nearly Bayes, but the gaps cost much. For d >> p the gaps cost
    exponentially little, and zero imputation costs about p / (rho d).
    """
    check_counts(d=d, p=p)
    rho = observed_rate(missing_rate)
    if d < p:
        cost, seen = missing_rate * d / p, rho * (d - 1)
        most = cost * (1 + seen / (p - seen - 2)) if p - seen > 2 else np.inf
        return RandomFeatureRisks((p - d) / p, cost, cost, (cost, most))
    # E max(p - K, 0) is the sum over k < p of P(K <= k).
    cost = float(bdtr(np.arange(p), d, rho).mean())
    most = p / (rho * d + missing_rate * p)
    return RandomFeatureRisks(0.0, cost, (1 - rho / p) ** d, (missing_rate * most, most))
