"""A smooth function of the complete row, as a sum of waves, averaged over the belief.

Ridge on the averaged waves learns one continuous function for all patterns, where a model of the
filled row would have to jump from pattern to pattern.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nanlearn.beliefs.belief import Belief
from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Floats
from nanlearn.core.samples import random_rows
from nanlearn.heads.head import ConditionedRows, Head, Training, TrainingBatch
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.spec import HeadSpec, Stage, Stages, Tier
from nanlearn.heads.waves import SINGLE_PRECISION, averaged_sums, averaged_waves, wave_slopes
from nanlearn.linear.ridge import LeastSquares, Penalty, least_squares, ridge_for, ridge_slopes

FEWEST_WAVES, MOST_WAVES = 96, 384
SHARES = (0.4, 0.4, 0.5, 1.0)
"""Of the waves, in each stage. A few find the metric nearly as well, and cost far less."""
METRIC_ROWS = 2000


@dataclass(frozen=True)
class FourierHead:
    """A linear head plus waves. frequencies : (D, F). amplitudes : (2 F, n_scores)."""

    base: LinearHead
    frequencies: Floats
    amplitudes: Floats
    intercept: Floats

    def scores(self, given: ConditionedRows) -> Floats:
        waves = given.belief.average(
            lambda part: averaged_sums(*_phases(part, self.frequencies), self.amplitudes)
        )
        return self.base.scores(given) + waves + self.intercept

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        return given.once(self.scores), given.once(self.base.variance)


def fourier_stages(training: Training, base: LinearHead) -> Stages:
    """Each stage draws its frequencies along the directions in which the last one's fit varied."""
    (given, y, _), family = training.sample, training.family
    width = given.belief.mean.shape[1]
    if not width:
        yield Stage.of(base)
        return
    n_waves = int(np.clip(len(y) / 8, FEWEST_WAVES, MOST_WAVES))
    rng = np.random.default_rng(training.seed)
    noise, scales = rng.normal(size=(width, n_waves)), np.exp(0.6 * rng.normal(size=n_waves))
    some = training.fit.model.believe(given.rows[random_rows(len(y), METRIC_ROWS // family.n_scores)])
    metric, penalty = _metric(base.slopes.T, diagonal=True), None
    last: Head = base
    for share in SHARES:
        count = max(int(share * n_waves), FEWEST_WAVES)
        frequencies = metric @ noise[:, :count]
        frequencies *= scales[:count] / np.sqrt(np.var(some.mean @ frequencies, axis=0).mean() + 1e-12)
        sums = training.sample_batches.sum(_statistics, frequencies, base, last)
        amplitudes, penalty = ridge_for(family, sums, penalty, SINGLE_PRECISION)
        last = head = FourierHead(base, frequencies, amplitudes, sums.intercept(amplitudes))
        yield Stage.tuned(training, head, partial(_refit, head, penalty))
        waves = _waves(some, frequencies)
        gradients = np.vstack([waves @ wave_slopes(frequencies, column) for column in amplitudes.T])
        metric = _metric(gradients, diagonal=False)


def _metric(gradients: Floats, *, diagonal: bool) -> Floats:
    """The square root of a covariance for frequencies: the gradients' second moment, regularised."""
    moment = gradients.T @ gradients
    moment /= np.trace(moment) / len(moment) + 1e-300
    if diagonal:
        return np.diag((moment.diagonal() + 0.1) ** 0.25)
    eigenvalues, axes = np.linalg.eigh(0.7 * moment + 0.3 * np.diag(moment.diagonal()))
    return axes * np.sqrt(np.maximum(eigenvalues, 0) + 0.01) @ axes.T


def _phases(component: Belief, frequencies: Floats) -> tuple[Floats, Floats]:
    """Their means and their variances."""
    return component.mean @ frequencies, component.variance_along(frequencies)


def _waves(belief: Belief, frequencies: Floats) -> Floats:
    return belief.average(lambda component: averaged_waves(*_phases(component, frequencies)))


def _refit(head: FourierHead, penalty: Penalty, batches: Chunks[TrainingBatch]) -> FourierHead:
    sums = batches.sum(_statistics, head.frequencies, head.base, head)
    amplitudes = ridge_slopes(sums, penalty)
    return replace(head, amplitudes=amplitudes, intercept=sums.intercept(amplitudes))


def _statistics(batch: TrainingBatch, frequencies: Floats, base: LinearHead, last: Head) -> LeastSquares:
    """Of a Newton step from the `last` fit."""
    given, y, weight = batch
    targets, weight = base.family.working_response(y, lambda: last.scores(given), weight)
    return least_squares(_waves(given.belief, frequencies), targets - base.scores(given), weight)


FOURIER = HeadSpec(
    "Fourier",
    Tier.SMOOTH,
    fourier_stages,
    lambda table, family: 0 < table.width <= 600 and table.n_rows >= 30,
    is_costly=True,
    usually_pays=lambda table: False,
)
