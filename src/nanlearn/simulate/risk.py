"""The Bayes risk as a finite sum over patterns, for the problems that allow it."""

from collections.abc import Sequence

import numpy as np

from nanlearn.core.data import Bools, Floats
from nanlearn.simulate.gates import Gate
from nanlearn.simulate.laws.base import Law
from nanlearn.simulate.laws.gaussian import JointlyGaussian
from nanlearn.simulate.laws.mixture import PatternMixture
from nanlearn.simulate.targets import Bowl, Indices, Linear, Target

MOST_GATES = 12


def exact_variance(law: Law, gates: Sequence[Gate], target: Target, indices: Indices) -> float | None:
    """E Var(f | row), or None where there is no closed form or there are too many patterns to list."""
    if not isinstance(target, Linear | Bowl):
        return None
    if isinstance(law, PatternMixture):
        parts = zip(law.probabilities, law.components, law.masks, strict=True)
        return float(sum(p * _by_pattern(part, mask[None], target, indices)[0] for p, part, mask in parts))
    if not isinstance(law, JointlyGaussian) or len(gates) > MOST_GATES or any(g.reads != () for g in gates):
        return None
    probabilities, masks = _list_patterns(gates, law.n_columns)
    variances = [_by_pattern(law, masks[rows], target, indices) for rows in law.chunks(len(masks))]
    return float(probabilities @ np.concatenate(variances))


def _list_patterns(gates: Sequence[Gate], d: int) -> tuple[Floats, Bools]:
    probabilities, masks = np.ones(1), np.zeros((1, d), dtype=bool)
    for gate in gates:
        rate = gate.probability(np.zeros((1, 0)))
        probabilities = np.concatenate([probabilities * (1 - rate), probabilities * rate])
        masks = np.concatenate([masks, masks | np.isin(np.arange(d), gate.blanks)])
    return probabilities, masks


def _by_pattern(law: JointlyGaussian, masks: Bools, target: Target, indices: Indices) -> Floats:
    """The variance is quadratic in the index's conditional mean, so two points average it exactly."""
    posterior = law.condition(np.where(masks, np.nan, 0.0))
    unexplained = indices.law(posterior.mean, posterior.covariance)[1]
    centre, total = indices.law(law.mean[None], law.covariance[None])
    reach = np.sqrt(np.maximum(total - unexplained, 0))[:, 0]
    return (target.variance(centre - reach, unexplained) + target.variance(centre + reach, unexplained)) / 2
