"""Fit the self-masking model: EM for the Gaussian and, in the same passes, scoring for the curves.

Every column keeps a curve of each shape, and uses the one that explains its gaps best. The AT_RANDOM rival
is a threshold on a score of the columns that are never missing, so that gaps which those explain are not
taken for self-masking.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.anderson import Step, accelerate
from nanlearn.beliefs.em import Moments, Prior, belief_moments, pack, unpack
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.kernel import lay_out
from nanlearn.beliefs.selection import AT_RANDOM, BAND, THRESHOLD, SelfMasking, gap_chance
from nanlearn.beliefs.sums import Encoded, Marginals, marginal_statistics, weighted_gram
from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Bools, Floats
from nanlearn.core.jit import kernel

TOLERANCE = 0.03
MAX_PASSES = 50
FEWEST_FOR_CURVE = 10
# Normal priors on the free form of each shape's three numbers. They keep a curve finite where the
# likelihood alone would not, as under a sharp limit.
PRIOR_MEAN = np.array([[0.0, 0.0, -6.0], [0.0, 0.0, -6.0], [0.0, -1.0, 3.0]])[:, None]
PRIOR_PRECISION = 1 / np.array([[10.0, 10.0, 2.0], [10.0, 10.0, 2.0], [4.0, 2.0, 2.0]])[:, None] ** 2


class _Scores(NamedTuple):
    """For each shape and column: the gaps' log-likelihood, its gradient and its information."""

    log_likelihood: Floats
    gradient: Floats
    information: Floats


class _Sums(NamedTuple):
    at_random: Moments
    tilted: Moments
    scores: _Scores
    log_chance: float


class _Links(NamedTuple):
    """Sums that relate the gaps to (1, filled row)."""

    gram: Floats
    cross: Floats


def fit_self_masking(
    chunks: Chunks[Encoded], start: Gaussian, width: int, shrinkage: float = 0.0
) -> SelfMasking:
    """`start` is the fit at random. Columns from `width` on are targets, which may not explain a gap."""
    marginals = chunks.sum(marginal_statistics)
    prior, size = Prior.suited_to(marginals, shrinkage), len(start.mean)
    links = chunks.sum(_links, start)
    rivals = _rival_scores(links, marginals, width)
    shapes, incomplete = np.full(size, AT_RANDOM), marginals.observed < marginals.rows - FEWEST_FOR_CURVE
    occam = np.array([0, 1, 1])[:, None] * np.log(marginals.rows)

    def parts(vector: Floats) -> tuple[SelfMasking, Floats]:
        free = vector[: 9 * size].reshape(3, size, 3)
        return SelfMasking(
            unpack(vector[9 * size :], size), shapes, _curves(free)[shapes, np.arange(size)]
        ), free

    def step(vector: Floats) -> Step:
        nonlocal shapes
        model, free = parts(vector)
        sums = chunks.sum(_statistics, model, _curves(free), rivals, incomplete)
        log_prior = -np.sum(PRIOR_PRECISION * (free - PRIOR_MEAN) ** 2, axis=2) / 2
        fits = sums.scores.log_likelihood + log_prior - occam
        objective = prior.objective(model.gaussian, sums.at_random) + sums.log_chance
        objective += (log_prior - occam)[shapes, np.arange(size)].sum()

        best = np.where(incomplete, fits.argmax(axis=0), AT_RANDOM)
        moves, distances = _scoring_step(free, sums.scores)
        gaussian = prior.solve(sums.tilted)
        change = max(
            prior.change(model.gaussian, gaussian), float(np.mean(distances[best, np.arange(size)])) / 2
        )
        if np.isfinite(objective) and (best != shapes).any():
            shapes, change = best, np.inf
        return Step(objective, np.concatenate([(free + moves).ravel(), pack(gaussian)]), change)

    first = np.concatenate([_first_curves(links, marginals).ravel(), pack(start)])
    return parts(accelerate(step, first, TOLERANCE, MAX_PASSES))[0]


def _curves(free: Floats) -> Floats:
    curves = free.copy()
    curves[BAND, :, 1] = np.exp(np.clip(free[BAND, :, 1], -10, 10))
    curves[:, :, 2] = 0.5 + 0.5 * np.tanh(np.clip(free[:, :, 2], -20, 20) / 2)
    return curves


def _first_curves(links: _Links, marginals: Marginals) -> Floats:
    """Gentle curves that lean the way in which the fills differ from the observed values."""
    rate = np.clip(1 - marginals.observed / marginals.rows, 1e-3, 1 - 1e-3)
    lean = np.where(links.cross[1:].diagonal() > links.cross[0] * marginals.mean, 1.0, -1.0)
    free = np.tile(PRIOR_MEAN, (1, len(rate), 1))
    free[[AT_RANDOM, THRESHOLD], :, 0] = [NormalDist().inv_cdf(share) for share in rate]
    free[THRESHOLD, :, 1] = 0.5 * lean
    free[BAND, :, 0] = lean * np.sqrt(7.5 * np.maximum(np.log(0.85 / rate), 0))
    return free


def _rival_scores(links: _Links, marginals: Marginals, width: int) -> Floats:
    """(1 + D, D): for each column's gaps, their standardised regression on the complete columns."""
    complete = np.flatnonzero(marginals.observed[:width] > marginals.rows * (1 - 1e-9)) + 1
    means = links.gram[0, complete] / marginals.rows
    covariance = links.gram[np.ix_(complete, complete)] / marginals.rows - np.outer(means, means)
    cross = (links.cross[complete] - np.outer(means, links.cross[0])) / marginals.rows
    slopes = np.linalg.solve(covariance + 1e-3 * np.eye(len(complete)), cross)
    slopes /= np.sqrt(np.sum(slopes * (covariance @ slopes), axis=0) + 1e-12)
    scores = np.zeros_like(links.cross)
    scores[0], scores[complete] = -means @ slopes, slopes
    return scores


def _scoring_step(free: Floats, scores: _Scores) -> tuple[Floats, Floats]:
    """Each curve's move, cut short where it is long, and its length in standard errors."""
    gradient = scores.gradient - PRIOR_PRECISION * (free - PRIOR_MEAN)
    information = scores.information + np.eye(3) * (PRIOR_PRECISION + np.array([0, 0, 1]))[..., None]
    moves = np.linalg.solve(information, gradient[..., None])[..., 0]
    moves /= np.maximum(np.max(np.abs(moves) / (0.5 + 0.2 * np.abs(free)), axis=2, keepdims=True), 1)
    return moves, np.sqrt(np.abs(np.sum(moves * gradient, axis=2)))


def _links(chunk: Encoded, gaussian: Gaussian) -> _Links:
    rows = np.column_stack([np.ones(len(chunk.Z)), gaussian.condition(chunk.Z).mean])
    return _Links(weighted_gram(rows, chunk.weight), rows.T @ (np.isnan(chunk.Z) * chunk.weight[:, None]))


def _statistics(
    chunk: Encoded, model: SelfMasking, curves: Floats, rivals: Floats, incomplete: Bools
) -> _Sums:
    Z, weight = chunk
    gaps = np.isnan(Z)
    belief, log_det = model.gaussian.condition_laid_out(Z, lay_out(gaps, shared=False))
    at_random = belief_moments(belief, weight, log_det)
    rival = rivals[0] + belief.mean @ rivals[1:]
    log_chance, mean, variance = model.tilt(belief, gaps)

    size = Z.shape[1]
    by_outcome, gradient, information = (
        np.zeros((3, size, 2)),
        np.zeros((3, size, 3)),
        np.zeros((3, size, 3, 3)),
    )
    _score_curves(
        curves,
        gaps,
        incomplete,
        np.ascontiguousarray(weight),
        rival,
        mean,
        variance,
        by_outcome,
        gradient,
        information,
    )
    seen, missed = by_outcome[model.shapes, np.arange(size)].T
    total = weight @ log_chance + seen.sum() + missed[model.shapes == AT_RANDOM].sum()
    scores = _Scores(by_outcome.sum(axis=2), gradient, information)
    return _Sums(at_random, belief_moments(belief, weight, log_det), scores, float(total))


@kernel
def _score_curves(
    curves: Floats,
    gaps: Bools,
    incomplete: Bools,
    weight: Floats,
    rival: Floats,
    mean: Floats,
    variance: Floats,
    log_likelihood: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    for j in range(gaps.shape[1]):
        for shape in range(3 if incomplete[j] else 0):
            first, second, third = curves[shape, j, 0], curves[shape, j, 1], curves[shape, j, 2]
            for i in range(len(gaps)):
                x, v = (rival[i, j], 0.0) if shape == AT_RANDOM else (mean[i, j], variance[i, j])
                chance, _, _, a, b, c = gap_chance(shape, first, second, third, x, v)
                outcome = chance if gaps[i, j] else max(1 - chance, 1e-12)
                log_likelihood[shape, j, int(gaps[i, j])] += weight[i] * math.log(outcome)
                scale = (1 if gaps[i, j] else -1) / outcome
                score = (a * scale, b * scale, c * scale)
                for p in range(3):
                    gradient[shape, j, p] += weight[i] * score[p]
                    for q in range(3):
                        information[shape, j, p, q] += weight[i] * score[p] * score[q]
