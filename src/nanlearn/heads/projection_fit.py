"""Fit the projection head: ridge for the waves, and Gauss-Newton for the projections."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.belief import Belief
from nanlearn.beliefs.profile import TableProfile
from nanlearn.core.chunks import Chunks, InMemory
from nanlearn.core.data import Floats
from nanlearn.core.samples import random_rows
from nanlearn.families import Family
from nanlearn.heads.head import Training, TrainingBatch
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.projection import ProjectionHead
from nanlearn.heads.spec import HeadSpec, Stage, Stages, Tier
from nanlearn.heads.waves import SINGLE_PRECISION, averaged_waves, wave_slopes
from nanlearn.linear.ridge import LeastSquares, least_squares, likeliest_ridge, solve_ridge

SPECTRA = ((32, 14.0), (80, 6.0), (112, 4.0), (144, 3.0))
"""For one projection, two and so on: the number of waves, and their highest frequency."""
DECAYS = (0.5, 1.5, 3.0)
"""How fast amplitudes may fall with frequency: rough functions to smooth ones."""
MAX_STEPS = 12
LINEAR_PRIOR = 3.0
SCREEN_ROWS = 5000
SCREEN_FREQUENCIES = np.array([[0.7, 1.5, 2.5, 4.0, 5.5, 7.0, 9.0]])


class _Responses(NamedTuple):
    """The weighted least squares of one Newton step. targets : (n, 1), for the score before its averaging."""

    belief: Belief
    targets: Floats
    weight: Floats
    residuals: Floats


class _Fit(NamedTuple):
    head: ProjectionHead
    sums: LeastSquares
    decay: float
    penalty: float
    cost: float


class _Tangent(NamedTuple):
    """Weighted sums of the score's derivatives in the projections, times each of these."""

    features: Floats
    themselves: Floats
    constant: Floats
    targets: Floats


def projection_stages(training: Training, base: LinearHead) -> Stages:
    """Each stage adds a projection, then moves them all."""
    filled = training.sample.given.belief.mean
    if not filled.shape[1]:
        yield Stage.of(base)
        return
    covariance, rng = training.covariance, np.random.default_rng(training.seed)
    projections: Floats = np.empty((filled.shape[1], 0))
    head: ProjectionHead | LinearHead = base
    penalties: dict[float, float] = {}
    for n_waves, highest in SPECTRA[: filled.shape[1]]:
        rows, _ = _reweigh(training.sample_batches, head, base)
        residuals = np.concatenate([batch.residuals for batch in rows.chunks])
        weight = np.concatenate([batch.weight for batch in rows.chunks])
        new = _next_direction(filled, residuals, weight, base.slopes, projections, covariance)
        projections = _whiten(np.column_stack([projections, new]), covariance)
        frequencies = _spectrum(projections.shape[1], n_waves, highest, rng)
        blank = ProjectionHead(base, projections, frequencies, np.empty((0, 1)), np.zeros(1))
        rough = _descend(rows, blank, covariance, penalties).head
        # Fit again, now that the first fit can say how much variance each row's gaps add.
        rows, floor = _reweigh(training.sample_batches, rough, base)
        fit = _descend(rows, rough, covariance, penalties)
        head, projections = fit.head, fit.head.projections
        yield Stage.tuned(training, head, partial(_refit, fit.head, fit.decay, fit.penalty, floor))


def _reweigh(
    batches: InMemory[TrainingBatch], head: ProjectionHead | LinearHead, base: LinearHead
) -> tuple[InMemory[_Responses], float]:
    """The rows' responses at `head`, and the floor of their noise."""
    assessed = batches.map(lambda batch: (batch, head.assess(batch.given)))
    columns = zip(
        *((batch.y, scores, variance) for batch, (scores, variance) in assessed.chunks), strict=True
    )
    floor = base.family.noise_floor(*map(np.concatenate, columns))
    return assessed.map(lambda each: _respond(each[0], each[1], base, floor)), floor


def _respond(
    batch: TrainingBatch, assessed: tuple[Floats, Floats], base: LinearHead, floor: float
) -> _Responses:
    scores, variance = assessed
    targets, weight = base.family.working_response(
        batch.y, lambda: scores, batch.weight / (1 + variance / floor)
    )
    averaging = base.averaging(batch.given)
    targets, weight = averaging.undo(targets), weight * np.ravel(averaging.slope) ** 2
    return _Responses(batch.given.belief, targets, weight, (targets - averaging.undo(scores))[:, 0])


def _descend(
    rows: Chunks[_Responses], head: ProjectionHead, covariance: Floats, penalties: dict[float, float]
) -> _Fit:
    """Gauss-Newton on the projections, for as long as the marginal likelihood rises.

    penalties : the latest for each decay, which this keeps up to date.
    """

    def fitted(head: ProjectionHead, sums: LeastSquares, decay: float) -> _Fit:
        coefficients, intercept, penalties[decay], cost = likeliest_ridge(
            sums,
            _prior(head, decay),
            dispersion=head.base.family.dispersion,
            guess=penalties.get(decay),
            precision=SINGLE_PRECISION / 10,
        )
        head = replace(head, coefficients=coefficients, intercept=intercept)
        return _Fit(head, sums, decay, penalties[decay], cost)

    sums = rows.sum(_wave_sums, head)
    fit = min((fitted(head, sums, decay) for decay in DECAYS), key=lambda fit: fit.cost)
    for _ in range(MAX_STEPS):
        move = _newton_move(fit, rows.sum(_tangent, fit.head))
        for length in (1.0, 0.3):
            moved = replace(fit.head, projections=_whiten(fit.head.projections + length * move, covariance))
            trial = fitted(moved, rows.sum(_wave_sums, moved), fit.decay)
            if trial.cost < fit.cost:
                break
        gain, fit = fit.cost - trial.cost, min(fit, trial, key=lambda candidate: candidate.cost)
        if gain < 2 + move.size / 4:
            break
    return fit


def _features(belief: Belief, head: ProjectionHead) -> Floats:
    """The filled row, then the waves."""
    return belief.average(lambda component: averaged_waves(*head.phases(component), component.mean))


def _wave_sums(chunk: _Responses, head: ProjectionHead) -> LeastSquares:
    return least_squares(_features(chunk.belief, head), chunk.targets, chunk.weight)


def _tangent(chunk: _Responses, head: ProjectionHead) -> _Tangent:
    cross, features = chunk.belief.times(head.projections), _features(chunk.belief, head)
    n, D, q = cross.shape
    heights = head.amplitudes[:, None] * np.tile(head.frequency_squares.T, (2, 1))
    effects = np.hstack([wave_slopes(head.frequencies, head.amplitudes), heights]).astype(np.float32)
    by_mean, by_covariance = np.hsplit(features[:, D:] @ effects, [q])
    # (n, q, D), which keeps the long axis innermost.
    jacobian = by_mean[:, :, None] * features[:, None, :D]
    jacobian -= by_covariance.reshape(n, q, q) @ cross.transpose(0, 2, 1).astype(np.float32, "C")
    jacobian = jacobian.reshape(n, -1)
    weighted = jacobian.T * chunk.weight.astype(np.float32)
    others = (features, jacobian, np.ones((n, 1), np.float32), chunk.targets.astype(np.float32))
    return _Tangent(*((weighted @ other).astype(float) for other in others))


def _newton_move(fit: _Fit, tangent: _Tangent) -> Floats:
    """Linearise the score in the projections, and solve for their move together with new coefficients."""
    sums, size = fit.sums, len(tangent.themselves)
    joint = sums._replace(
        features=np.append(sums.features, tangent.constant),
        gram=np.block([[sums.gram, tangent.features.T], [tangent.features, tangent.themselves]]),
        cross=np.vstack([sums.cross, tangent.targets]),
    )
    gram, cross = joint.centred_gram, joint.centred_cross
    damping = 1e-4 * gram.diagonal()[-size:].mean() + sums.squares / sums.rows + 1e-9
    penalties = np.append(fit.penalty / _prior(fit.head, fit.decay) ** 2, np.full(size, damping))
    return np.linalg.solve(gram + np.diag(penalties), cross)[-size:].reshape(-1, len(fit.head.projections)).T


def _next_direction(
    filled: Floats, residuals: Floats, weight: Floats, slopes: Floats, taken: Floats, covariance: Floats
) -> Floats:
    """Whichever explains the most of the residuals by itself: the linear fit, a column, or an axis of the
    residuals' curvature."""
    some = random_rows(len(filled), SCREEN_ROWS)
    filled, residuals, weight = filled[some], residuals[some], weight[some]
    centred, weighted = (
        filled - filled.mean(axis=0),
        weight * (residuals - np.average(residuals, weights=weight)),
    )
    moments = centred.T @ centred / len(centred)
    whitener = np.linalg.inv(np.linalg.cholesky(moments + 0.02 * np.eye(len(moments))))
    curvatures, axes = np.linalg.eigh(whitener @ (centred.T * weighted) @ centred @ whitener.T)
    candidates = np.column_stack(
        [slopes, whitener.T @ axes[:, np.argsort(-np.abs(curvatures))[:3]], np.eye(len(moments))]
    )

    scores = centred @ candidates
    scores /= scores.std(axis=0) + 1e-12
    explained = [_explained(column, weighted) for column in scores.T]

    lengths = np.sum(candidates * (covariance @ candidates), axis=0)
    is_new = np.sum((taken.T @ covariance @ candidates) ** 2, axis=0) < 0.999 * lengths
    best = np.argmax(np.where(is_new, explained, -1))
    return candidates[:, best] / np.sqrt(lengths[best] + 1e-300)


def _explained(score: Floats, weighted: Floats) -> float:
    """The sum of squares that a function of one standardised score can take off."""
    phases = score[:, None] @ SCREEN_FREQUENCIES
    waves = averaged_waves(phases, np.zeros(phases.shape))
    sums = least_squares(waves, weighted[:, None], np.ones(len(weighted)))
    gram, cross = sums.centred_gram, sums.centred_cross[:, 0]
    return float(cross @ np.linalg.solve(gram + 0.01 * len(weighted) * np.eye(len(gram)), cross))


def _whiten(projections: Floats, covariance: Floats) -> Floats:
    """Uncorrelated projections of unit variance. Each is changed only by those before it."""
    gram = projections.T @ covariance @ projections + 1e-12 * np.eye(projections.shape[1])
    return np.linalg.solve(np.linalg.cholesky(gram), projections.T).T


def _spectrum(size: int, n_waves: int, highest: float, rng: np.random.Generator) -> Floats:
    headings = rng.normal(size=(size, n_waves))
    radii = np.linspace(0.25**0.5, highest**0.5, n_waves) ** 2
    return headings / np.linalg.norm(headings, axis=0) * radii


def _prior(head: ProjectionHead, decay: float) -> Floats:
    amplitudes = (1 + np.sum(head.frequencies**2, axis=0)) ** (-decay / 2)
    return np.concatenate([np.full(len(head.projections), LINEAR_PRIOR), amplitudes, amplitudes])


def _refit(
    head: ProjectionHead, decay: float, penalty: float, floor: float, batches: Chunks[TrainingBatch]
) -> ProjectionHead:
    sums = batches.sum(_statistics, head, floor)
    ridge = solve_ridge(sums, penalty, _prior(head, decay))
    return replace(head, coefficients=ridge.slopes, intercept=ridge.intercept)


def _statistics(batch: TrainingBatch, head: ProjectionHead, floor: float) -> LeastSquares:
    return _wave_sums(_respond(batch, head.assess(batch.given), head.base, floor), head)


def _suits(table: TableProfile, family: Family) -> bool:
    return family.n_scores == 1 and 0 < table.width <= min(100, table.n_rows / 15)


PROJECTIONS = HeadSpec(
    "projections",
    Tier.SMOOTH,
    projection_stages,
    _suits,
    compares_beliefs=True,
    needs_curvature=True,
    is_costly=True,
)
