"""A linear model plus any function of a few learned projections of the row, averaged over the belief.

The function is a sum of waves, as in `fourier`. In so few dimensions they can be sharp, and the projections
themselves can be fitted by Gauss-Newton.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Floats, Singles
from nanlearn.core.threads import checkpoint
from nanlearn.heads.draws import even_noise
from nanlearn.heads.evidence import Evidence, Lesson, Stage, Stages, Training, stage_of
from nanlearn.heads.fourier import SINGLE_PRECISION, averaged_waves, phase_slopes
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.losses import likeliest_floor
from nanlearn.heads.ridge import Normal, Ridge, normal_sums, working_response

SPECTRA = ((32, 14.0), (80, 6.0), (112, 4.0), (144, 3.0))
"""For one projection, two and so on: the number of waves, and their highest frequency."""
DECAYS = (0.5, 1.5, 3.0)
"""How fast amplitudes may fall with frequency: rough functions to smooth ones."""
MAX_STEPS = 12
LINEAR_PRIOR = 3.0
SCREEN_ROWS = 5000


class _Projected(NamedTuple):
    """The belief over the projections: means (n, q), covariances (n, q, q), and C U, (n, D, q)."""

    mean: Floats
    covariance: Floats
    cross: Floats


@dataclass(frozen=True)
class IndexHead:
    """One score. projections : (D, q). frequencies : (q, F). coefficients : (D + 2 F, 1), slopes first."""

    base: LinearHead
    projections: Floats
    frequencies: Floats
    coefficients: Floats
    intercept: Floats

    def scores(self, evidence: Evidence) -> Floats:
        waves = self.waves(_project(evidence, self.projections))
        return self.combine(evidence, waves) * self.base.damping(evidence)

    def assess(self, evidence: Evidence) -> tuple[Floats, Floats]:
        return self.scores(evidence), self.variance(evidence)

    def variance(self, evidence: Evidence) -> Floats:
        """Over fixed draws of the projections and of the linear part."""
        mean, covariance, _ = _project(evidence, np.column_stack([self.projections, self.slopes]))
        size = mean.shape[1]
        jitter = 1e-9 * (1 + covariance.trace(axis1=1, axis2=2))[:, None, None] * np.eye(size)
        roots, F = np.linalg.cholesky(covariance + jitter), self.frequencies.shape[1]
        cosines, sines = self.amplitudes[:F], self.amplitudes[F:]
        lengths = np.hypot(sines, cosines).astype(np.float32)
        # Each wave is one shifted cosine, and the draw's last entry, once used, makes way for that shift.
        waves = np.vstack([self.frequencies, -np.arctan2(sines, cosines)]).astype(np.float32)
        draws = (mean[:, :, None] + roots @ even_noise(size)).transpose(2, 0, 1).astype(np.float32, order="C")
        values = draws[:, :, -1].astype(float)
        draws[:, :, -1] = 1
        for value, draw in zip(values, draws, strict=True):
            phases = draw @ waves
            value += np.cos(phases, out=phases) @ lengths
        return values.var(axis=0)

    def waves(self, projected: _Projected) -> Singles:
        variances = projected.covariance.reshape(len(projected.mean), -1) @ self.frequency_squares
        return averaged_waves(projected.mean @ self.frequencies, variances)

    def combine(self, evidence: Evidence, waves: Singles) -> Floats:
        return (evidence.belief.mean @ self.slopes + waves @ self.amplitudes)[:, None] + self.intercept

    @property
    def slopes(self) -> Floats:
        return self.coefficients[: len(self.projections), 0]

    @property
    def amplitudes(self) -> Floats:
        return self.coefficients[len(self.projections) :, 0]

    @cached_property
    def frequency_squares(self) -> Floats:
        return (self.frequencies[:, None] * self.frequencies).reshape(-1, self.frequencies.shape[1])


class _Noise(NamedTuple):
    """A row's residual variance is taken as `floor + head.variance`, and its weight as the inverse."""

    head: IndexHead | LinearHead
    floor: float

    def respond(self, chunk: Lesson) -> tuple[Floats, Floats]:
        """Targets for the undamped score, and their weights."""
        evidence, y, weight = chunk
        base = self.head.base if isinstance(self.head, IndexHead) else self.head
        if base.loss.is_squared:
            return y[:, None], weight / (1 + self.head.variance(evidence) / self.floor)
        damping = np.asarray(base.damping(evidence))
        targets, weights = working_response(base.loss, y, self.head.scores(evidence), weight)
        return targets / damping, weights * damping[:, 0] ** 2


class _Fit(NamedTuple):
    head: IndexHead
    projected: _Projected
    waves: Singles
    sums: Normal
    decay: float
    penalty: float
    cost: float


def index_stages(training: Training, base: LinearHead) -> Stages:
    """Each stage adds a projection, then moves them all."""
    chunk = training.sample
    filled = chunk.evidence.belief.mean
    if not filled.shape[1]:
        yield Stage(base.scores, lambda: base)
    covariance = training.fit.model.law.covariance
    rng = np.random.default_rng(training.seed)
    head: IndexHead | LinearHead = base
    projections: Floats = np.empty((filled.shape[1], 0))
    for n_waves, highest in SPECTRA[: filled.shape[1]]:
        noise = _noise_of(head, chunk)
        targets, weight = noise.respond(chunk)
        residuals = targets - head.scores(chunk.evidence) / base.damping(chunk.evidence)
        new = _next_direction(filled, residuals[:, 0], weight, base.slopes, projections, covariance)
        projections = _whiten(np.column_stack([projections, new]), covariance)
        frequencies = _spectrum(projections.shape[1], n_waves, highest, rng)
        blank = IndexHead(base, projections, frequencies, np.empty((0, 1)), np.zeros(1))
        fit = _descend(chunk.evidence, blank, targets, weight, covariance)
        noise = _noise_of(fit.head, chunk)  # weights that follow the function itself make the fit efficient
        fit = _descend(chunk.evidence, fit.head, *noise.respond(chunk), covariance)
        head, projections = fit.head, fit.head.projections
        yield stage_of(training, head, partial(_refit, head, noise, _prior(head, fit.decay), fit.penalty))


def _descend(
    evidence: Evidence, head: IndexHead, targets: Floats, weight: Floats, covariance: Floats
) -> _Fit:
    """Gauss-Newton on the projections, for as long as the marginal likelihood rises."""
    fit = _fit_waves(evidence, head, targets, weight, DECAYS)
    for _ in range(MAX_STEPS):
        checkpoint()
        move = _newton_move(evidence, fit, targets, weight)
        for length in (1.0, 0.3):
            moved = replace(fit.head, projections=_whiten(fit.head.projections + length * move, covariance))
            trial = _fit_waves(evidence, moved, targets, weight, (fit.decay,))
            if trial.cost < fit.cost:
                break
        gain, fit = fit.cost - trial.cost, min(fit, trial, key=lambda candidate: candidate.cost)
        if gain < 2 + move.size / 4:
            break
    return fit


def _fit_waves(
    evidence: Evidence, head: IndexHead, targets: Floats, weight: Floats, decays: tuple[float, ...]
) -> _Fit:
    projected = _project(evidence, head.projections)
    waves = head.waves(projected)
    sums = normal_sums(_features(evidence, waves), targets, weight)
    fits = []
    for decay in decays:
        ridge = Ridge(sums, _prior(head, decay))
        penalty, cost = ridge.likeliest_penalty(
            known_noise=not head.base.loss.is_squared, smallest=SINGLE_PRECISION / 10
        )
        coefficients, intercept = ridge.solve(penalty)
        fitted = replace(head, coefficients=coefficients, intercept=intercept)
        fits.append(_Fit(fitted, projected, waves, sums, decay, penalty, cost))
    return min(fits, key=lambda fit: fit.cost)


def _newton_move(evidence: Evidence, fit: _Fit, targets: Floats, weight: Floats) -> Floats:
    """Linearise the score in the projections, and solve for their move together with new coefficients."""
    head, (n, D, q) = fit.head, fit.projected.cross.shape
    F, amplitudes = head.frequencies.shape[1], head.amplitudes.astype(np.float32)
    by_mean = phase_slopes(fit.waves, amplitudes) @ head.frequencies.T
    heights = fit.waves[:, :F] * amplitudes[:F] + fit.waves[:, F:] * amplitudes[F:]
    by_covariance = (heights @ head.frequency_squares.T).reshape(n, q, q)
    jacobian = evidence.belief.mean[:, :, None] * by_mean[:, None, :] - fit.projected.cross @ by_covariance

    sums = normal_sums(_features(evidence, fit.waves, jacobian.reshape(n, -1)), targets, weight)
    gram = sums.gram - np.outer(sums.features, sums.features) / sums.weight
    cross = sums.cross - np.outer(sums.features, sums.targets) / sums.weight
    restraint = 1e-4 * gram.diagonal()[-D * q :].mean() + sums.squares / sums.rows + 1e-9
    penalties = np.append(fit.penalty / _prior(head, fit.decay) ** 2, np.full(D * q, restraint))
    return np.linalg.solve(gram + np.diag(penalties), cross)[-D * q :].reshape(D, q)


def _next_direction(
    filled: Floats, residuals: Floats, weight: Floats, slopes: Floats, taken: Floats, covariance: Floats
) -> Floats:
    """Whichever explains the most of the residuals by itself: the linear fit, a column, or an axis of the
    residuals' curvature."""
    filled, residuals, weight = filled[:SCREEN_ROWS], residuals[:SCREEN_ROWS], weight[:SCREEN_ROWS]
    centred, pull = filled - filled.mean(axis=0), weight * (residuals - np.average(residuals, weights=weight))
    spread = centred.T @ centred / len(centred)
    whitener = np.linalg.inv(np.linalg.cholesky(spread + 0.02 * np.eye(len(spread))))
    curvatures, axes = np.linalg.eigh(whitener @ (centred.T * pull) @ centred @ whitener.T)
    candidates = np.column_stack(
        [slopes, whitener.T @ axes[:, np.argsort(-np.abs(curvatures))[:3]], np.eye(len(spread))]
    )

    scores = centred @ candidates
    angles = (scores / (scores.std(axis=0) + 1e-12)).T[:, :, None] * np.array([0.7, 1.5, 2.5, 4.0])
    waves = averaged_waves(angles.reshape(-1, 4), np.zeros(1)).reshape(len(angles), len(pull), -1)
    waves -= waves.mean(axis=1, keepdims=True)
    cross = pull @ waves
    grams = waves.transpose(0, 2, 1) @ waves + 0.01 * len(pull) * np.eye(waves.shape[2])
    explained = np.sum(cross * np.linalg.solve(grams, cross[:, :, None])[:, :, 0], axis=1)

    lengths = np.sum(candidates * (covariance @ candidates), axis=0)
    is_new = np.sum((taken.T @ covariance @ candidates) ** 2, axis=0) < 0.999 * lengths
    best = np.argmax(np.where(is_new, explained, -1))
    return candidates[:, best] / np.sqrt(lengths[best] + 1e-300)


def _whiten(projections: Floats, covariance: Floats) -> Floats:
    """Uncorrelated projections of unit variance. Each is changed only by those before it."""
    gram = projections.T @ covariance @ projections + 1e-12 * np.eye(projections.shape[1])
    return np.linalg.solve(np.linalg.cholesky(gram), projections.T).T


def _spectrum(size: int, n_waves: int, highest: float, rng: np.random.Generator) -> Floats:
    headings = rng.normal(size=(size, n_waves))
    radii = np.linspace(0.25**0.5, highest**0.5, n_waves) ** 2
    return headings / np.linalg.norm(headings, axis=0) * radii


def _prior(head: IndexHead, decay: float) -> Floats:
    amplitudes = (1 + np.sum(head.frequencies**2, axis=0)) ** (-decay / 2)
    return np.concatenate([np.full(len(head.projections), LINEAR_PRIOR), amplitudes, amplitudes])


def _noise_of(head: IndexHead | LinearHead, chunk: Lesson) -> _Noise:
    scores, variance = head.assess(chunk.evidence)
    return _Noise(head, likeliest_floor(chunk.y - scores[:, 0], variance))


def _project(evidence: Evidence, projections: Floats) -> _Projected:
    cross = evidence.belief.times(projections)
    return _Projected(evidence.belief.mean @ projections, projections.T @ cross, cross)


def _features(evidence: Evidence, *more: Floats) -> Singles:
    return np.concatenate([evidence.belief.mean, *more], axis=1, dtype=np.float32)


def _refit(
    head: IndexHead, noise: _Noise, prior: Floats, penalty: float, lessons: Chunks[Lesson]
) -> IndexHead:
    coefficients, intercept = Ridge(lessons.sum(_statistics, head, noise), prior).solve(penalty)
    return replace(head, coefficients=coefficients, intercept=intercept)


def _statistics(chunk: Lesson, head: IndexHead, noise: _Noise) -> Normal:
    waves = head.waves(_project(chunk.evidence, head.projections))
    return normal_sums(_features(chunk.evidence, waves), *noise.respond(chunk))
