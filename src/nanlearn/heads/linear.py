"""A linear model of the complete row, averaged over the belief."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from nanlearn.core.chunks import Chunks, InMemory
from nanlearn.core.data import Floats
from nanlearn.families import Averaging
from nanlearn.families.base import Lazy
from nanlearn.heads.head import ConditionedRows, Training, TrainingBatch
from nanlearn.heads.spec import HeadSpec, Stage, Stages, Tier
from nanlearn.linear.model import Linear, Regressors, fit_linear
from nanlearn.linear.ridge import Penalty

MAX_STAGES = 4
WIDEST, BASIS = 800, 500
"""On more columns than the first, slopes are sought among that many principal directions."""


@dataclass(frozen=True)
class LinearHead(Linear):
    def scores(self, given: ConditionedRows) -> Floats:
        return self._averaged(given, lambda: given.once(self.variance))

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        variance = given.once(self.variance)
        return self._averaged(given, lambda: variance), variance

    def variance(self, given: ConditionedRows) -> Floats:
        return given.belief.variance_along(self._contrasts).sum(axis=1)

    def averaging(self, given: ConditionedRows) -> Averaging:
        return self.family.averaging(lambda: given.once(self.variance), lambda: self.at(given.belief.mean))

    def _averaged(self, given: ConditionedRows, variance: Lazy) -> Floats:
        scores = self.at(given.belief.mean)
        return self.family.averaging(variance, lambda: scores).apply(scores)

    @cached_property
    def _contrasts(self) -> Floats:
        return self.family.contrasts(self.slopes)


def joint_stages(training: Training) -> Stages:
    """The regression that the joint Gaussian of (X, y) implies: the efficient fit, if that model is true."""
    yield Stage.of(LinearHead(training.fit.slopes, training.fit.intercept, training.family))


def linear_stages(training: Training) -> Stages:
    """From the likeliest penalty, each stage has a weaker one."""
    family, (given, y, weight) = training.family, training.sample
    filled = given.belief.mean
    basis = _principal_basis(filled, training.seed) if filled.shape[1] > WIDEST else None

    def on_columns(model: Linear) -> LinearHead:
        return LinearHead(model.slopes if basis is None else basis @ model.slopes, model.intercept, family)

    def fit(batches: Chunks[TrainingBatch], start: Linear, penalty: Penalty | None) -> tuple[Linear, Penalty]:
        return fit_linear(lambda model: batches.map(_regressors, on_columns(model), basis), start, penalty)

    def refit(model: Linear, penalty: Penalty, batches: Chunks[TrainingBatch]) -> LinearHead:
        return on_columns(fit(batches, model, penalty)[0])

    zeros = np.zeros(((filled if basis is None else basis).shape[1], family.n_scores))
    sample = InMemory([training.sample])
    model, penalty = fit(sample, Linear(zeros, family.constant(y, weight), family), None)
    for _ in range(MAX_STAGES):
        yield Stage.tuned(training, on_columns(model), partial(refit, model, penalty))
        model, penalty = fit(sample, model, penalty / 3)


def _principal_basis(filled: Floats, seed: int) -> Floats:
    """Orthonormal columns near the rows' leading principal axes, from one step of subspace iteration."""
    centred = (filled - filled.mean(axis=0)).astype(np.float32)
    sketch = np.random.default_rng(seed).standard_normal(
        (filled.shape[1], min(BASIS, len(filled))), np.float32
    )
    return np.linalg.qr((centred.T @ (centred @ sketch)).astype(float))[0]


def _regressors(batch: TrainingBatch, head: LinearHead, basis: Floats | None) -> Regressors:
    filled = batch.given.belief.mean
    features = filled if basis is None else filled @ basis
    return Regressors(features, batch.y, batch.weight, head.averaging(batch.given))


JOINT = HeadSpec(
    "joint Gaussian",
    Tier.BASE,
    joint_stages,
    lambda table, family: family.link == "identity",
    needs_joint_fit=True,
)
LINEAR = HeadSpec("linear", Tier.BASE, linear_stages, compares_beliefs=True)
