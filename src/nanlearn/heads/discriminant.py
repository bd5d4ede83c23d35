"""Linear discriminant analysis: each class is a Gaussian about its own mean, and all share a covariance.

A row with gaps may then be near several classes at once, which one Gaussian belief cannot express. The
likelihood of its recorded cells is exact. With precision P and w = P mean_k, and with a and C the row's
moments under the shared covariance about 0, the score of class k is

    a'w + w'Cw / 2 - mean_k'w / 2 + log prior_k.
"""

from dataclasses import dataclass

import numpy as np

from nanlearn.beliefs.em import fit_gaussian
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.model import BeliefModel
from nanlearn.core.data import Floats
from nanlearn.heads.head import ConditionedRows, Training
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.spec import HeadSpec, Stage, Stages, Tier

PRIOR_ROWS = 0.5
"""Of each class at the overall mean, so that a column which the class never showed has one."""
SHRINKAGE = 0.02


@dataclass(frozen=True)
class DiscriminantHead:
    """within : the model of a row's departure from its class's mean. slopes : (D, K). intercept : (K,)."""

    base: LinearHead
    within: BeliefModel
    slopes: Floats
    intercept: Floats

    def scores(self, given: ConditionedRows) -> Floats:
        belief = self.within.believe(given.rows)
        scores = belief.mean @ self.slopes + belief.variance_along(self.slopes) / 2 + self.intercept
        return scores - scores.max(axis=1, keepdims=True)

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        return given.once(self.scores), given.once(self.base.variance)


def discriminant_stages(training: Training, base: LinearHead) -> Stages:
    (given, y, weight), encoder = training.sample, training.fit.model.encoder
    Z, members = encoder.encode(given.rows), training.family.ideal_outputs(y)
    weights = members.T * weight
    means = weights @ np.nan_to_num(Z) / (weights @ ~np.isnan(Z) + PRIOR_ROWS)
    # The floor is for columns that never vary within a class.
    covariance = fit_gaussian(Z - members @ means, weight, SHRINKAGE).covariance + 1e-3 * np.eye(
        encoder.width
    )
    within = Gaussian(np.zeros(encoder.width), covariance)
    slopes = within.precision @ means.T
    intercept = training.family.constant(y, weight) - np.sum(means.T * slopes, axis=0) / 2
    yield Stage.of(DiscriminantHead(base, BeliefModel(encoder, within), slopes, intercept))


DISCRIMINANT = HeadSpec(
    "discriminant",
    Tier.SMOOTH,
    discriminant_stages,
    lambda table, family: family.link == "softmax" and 0 < table.width <= 150,
    compares_beliefs=True,
)
