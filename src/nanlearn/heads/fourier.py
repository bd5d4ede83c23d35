"""A smooth function of the complete row, as a sum of waves, averaged over the belief.

    E cos(w'x) = cos(w'a) exp(-w'Cw / 2),  and likewise for the sine.

Ridge on these averaged features learns one continuous function for all patterns, where a model of the
filled row would have to jump from pattern to pattern.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Floats, Singles
from nanlearn.heads.evidence import Evidence, Lesson, Stage, Stages, Training, stage_of
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.ridge import Normal, Ridge, normal_sums, working_response

ROUNDS = 4
SINGLE_PRECISION = 1e-6
"""Below this share of the largest eigenvalue, a Gram matrix of waves is rounding."""
METRIC_ROWS = 2000


def averaged_waves(phases: Floats, variances: Floats) -> Singles:
    """(n, F) -> (n, 2 F): cosines, then sines. Single precision is many times faster, and ample."""
    n, F = phases.shape
    angles = phases.astype(np.float32)
    fading = np.exp(np.minimum(variances, 50).astype(np.float32) * np.float32(-0.5))
    waves = np.empty((n, 2 * F), np.float32)
    np.multiply(np.cos(angles), fading, out=waves[:, :F])
    np.multiply(np.sin(angles), fading, out=waves[:, F:])
    return waves


def phase_slopes(waves: Singles, amplitudes: Floats) -> Floats:
    """(n, F): the derivative of `waves @ amplitudes`, one score, in each wave's phase."""
    F = waves.shape[1] // 2
    return waves[:, :F] * amplitudes[F:] - waves[:, F:] * amplitudes[:F]


@dataclass(frozen=True)
class FourierHead:
    """A linear head plus waves. frequencies : (D, F). amplitudes : (2 F, n_scores)."""

    base: LinearHead
    frequencies: Floats
    amplitudes: Floats
    intercept: Floats

    def scores(self, evidence: Evidence) -> Floats:
        return (
            self.base.scores(evidence) + _waves(evidence, self.frequencies) @ self.amplitudes + self.intercept
        )

    def assess(self, evidence: Evidence) -> tuple[Floats, Floats]:
        return self.scores(evidence), self.base.variance(evidence)


def fourier_stages(training: Training, base: LinearHead) -> Stages:
    """Each round draws its frequencies along the directions in which the last round's fit varied."""
    evidence, y, weight = training.sample
    filled, loss = evidence.belief.mean, base.loss
    if not filled.shape[1]:
        yield Stage(base.scores, lambda: base)
        return
    n_waves = int(np.clip(len(y) / 8, 96, 384))
    rng = np.random.default_rng(training.seed)
    noise, scales = rng.normal(size=(filled.shape[1], n_waves)), np.exp(0.6 * rng.normal(size=n_waves))
    metric, offset = _metric(base.slopes.T, diagonal=True), base.scores(evidence)
    scores = offset
    for round_ in count(1):
        frequencies = metric @ noise
        frequencies *= scales / np.sqrt(np.var(filled[:METRIC_ROWS] @ frequencies, axis=0).mean() + 1e-12)
        waves = _waves(evidence, frequencies)
        targets, weights = working_response(loss, y, scores, weight)
        ridge = Ridge(normal_sums(waves, targets - offset, weights))
        penalty = ridge.likeliest_penalty(known_noise=not loss.is_squared, smallest=SINGLE_PRECISION)[0]
        head = FourierHead(base, frequencies, *ridge.solve(penalty))
        yield stage_of(training, head, partial(_refit, head, penalty))
        if round_ == ROUNDS:
            return
        scores = offset + waves @ head.amplitudes + head.intercept
        some = waves[: METRIC_ROWS // loss.n_scores + 1]
        gradients = np.vstack([phase_slopes(some, column) @ frequencies.T for column in head.amplitudes.T])
        metric = _metric(gradients, diagonal=False)


def _metric(gradients: Floats, *, diagonal: bool) -> Floats:
    """The square root of a covariance for frequencies: the gradients' second moment, partly evened out."""
    moment = gradients.T @ gradients
    moment /= np.trace(moment) / len(moment) + 1e-300
    if diagonal:
        return np.diag((moment.diagonal() + 0.1) ** 0.25)
    energies, axes = np.linalg.eigh(0.7 * moment + 0.3 * np.diag(moment.diagonal()))
    return axes * np.sqrt(np.maximum(energies, 0) + 0.01) @ axes.T


def _waves(evidence: Evidence, frequencies: Floats) -> Singles:
    return averaged_waves(evidence.belief.mean @ frequencies, evidence.belief.variance_along(frequencies))


def _refit(head: FourierHead, penalty: float, lessons: Chunks[Lesson]) -> FourierHead:
    amplitudes, intercept = Ridge(lessons.sum(_statistics, head)).solve(penalty)
    return replace(head, amplitudes=amplitudes, intercept=intercept)


def _statistics(chunk: Lesson, head: FourierHead) -> Normal:
    waves, offset = _waves(chunk.evidence, head.frequencies), head.base.scores(chunk.evidence)
    scores = offset + waves @ head.amplitudes + head.intercept
    targets, weights = working_response(head.base.loss, chunk.y, scores, chunk.weight)
    return normal_sums(waves, targets - offset, weights)
