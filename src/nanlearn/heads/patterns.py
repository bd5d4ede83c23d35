"""A linear head, corrected pattern by pattern as far as each pattern's rows allow.

A pattern may have its own distribution, so the base can be wrong about its missing cells. The prior on its
correction therefore grows with the variance that those cells give to the score, and is even in whitened
directions, as the error of a regression is. Thin patterns and full rows stay near the base.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.patterns import find_patterns, group_rows
from nanlearn.beliefs.sums import weighted_gram
from nanlearn.core.chunks import Chunks, InMemory
from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.heads.head import ConditionedRows, Training, TrainingBatch
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.spec import HeadSpec, Stage, Stages, Tier

FEWEST_ROWS = 2
MAX_PATTERNS = 300
STRENGTHS = np.geomspace(1e-3, 10, 11)
"""The prior variance of a slope, as a share of the variance that the pattern's gaps give."""
OFFSET_STRENGTH = 10.0
"""How many times more an offset may vary than a slope."""


@dataclass(frozen=True)
class PatternHead:
    """masks : (p, d), absent cells. counts : (p,). slopes : (p, D, n_scores). offsets : (p, n_scores)."""

    base: LinearHead
    masks: Bools
    counts: Ints
    slopes: Floats
    offsets: Floats

    def scores(self, given: ConditionedRows) -> Floats:
        rows, filled = given.rows, given.belief.mean
        scores, pattern = self.base.scores(given), self.find(rows)
        found = np.flatnonzero(pattern >= 0)
        scores[found] += (
            np.einsum("nd,ndk->nk", filled[found], self.slopes[pattern[found]]) + self.offsets[pattern[found]]
        )
        if rows.unavailable is not None:
            # Such a row could be in any pattern that agrees with its other cells.
            hit = np.flatnonzero(rows.unavailable.any(axis=1))
            absent, observed = rows.absent[hit], ~np.isnan(rows.values[hit])
            conflicts = absent @ (1.0 - self.masks.T) + observed @ (1.0 * self.masks.T)
            odds = (conflicts == 0) * self.counts
            corrections = filled[hit] @ self.slopes + self.offsets[:, None]
            scores[hit] += np.einsum("np,pnk->nk", odds / (odds.sum(axis=1, keepdims=True) + 1), corrections)
        return scores

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        return given.once(self.scores), given.once(self.base.variance)

    def find(self, rows: Rows) -> Ints:
        """Each row's pattern, or -1. A row with an unavailable cell has none."""
        pattern = find_patterns(np.concatenate([self.masks, rows.absent])).of_row[len(self.masks) :]
        pattern[pattern >= len(self.masks)] = -1
        if rows.unavailable is not None:
            pattern[rows.unavailable.any(axis=1)] = -1
        return pattern


class _Prior(NamedTuple):
    """A pattern's coefficients act on (1, whitener @ (row - centre)). precisions : (p, 1 + D)."""

    centres: Floats
    whitener: Floats
    precisions: Floats


def pattern_stages(training: Training, base: LinearHead) -> Stages:
    """Each stage loosens the prior. It is also one more Newton step."""
    given, y, weight = training.sample
    patterns, filled = find_patterns(given.rows.absent), given.belief.mean
    commonest = np.argsort(-patterns.counts, kind="stable")[:MAX_PATTERNS]
    chosen = commonest[patterns.counts[commonest] >= FEWEST_ROWS]
    order, starts = patterns.rows_by_pattern()
    scores, variance = base.assess(given)
    means = (
        np.add.reduceat(np.column_stack([variance, filled])[order], starts[:-1]) / patterns.counts[:, None]
    )[chosen]

    error, noise = 1.0, np.ones(len(chosen))
    if base.family.dispersion is None:
        error = float(np.average(base.family.deviance(y, scores), weights=weight)) + 1e-12
        noise = max(error - variance.mean(), 0.2 * error) + means[:, 0]
    prior_variance = means[:, 0] + 0.1 * variance.mean() + 0.02 * error  # never 0: full rows too may be off
    width, covariance = filled.shape[1], training.covariance
    whitener = np.linalg.inv(np.linalg.cholesky(covariance + 0.003 * np.eye(width)))
    precisions = np.outer(noise / prior_variance, np.append(1 / OFFSET_STRENGTH, np.ones(width)))

    k = base.family.n_scores
    head = PatternHead(
        base,
        patterns.masks[chosen],
        patterns.counts[chosen],
        np.zeros((len(chosen), width, k)),
        np.zeros((len(chosen), k)),
    )
    for strength in STRENGTHS:
        prior = _Prior(means[:, 1:], whitener, precisions / strength)
        head = _refit(head, prior, InMemory([training.sample]))
        yield Stage.tuned(training, head, partial(_refit, head, prior))


def _refit(head: PatternHead, prior: _Prior, batches: Chunks[TrainingBatch]) -> PatternHead:
    grams, size = batches.sum(_statistics, head, prior), prior.precisions.shape[1]
    solutions = np.linalg.solve(
        grams[:, :size, :size] + prior.precisions[:, None] * np.eye(size), grams[:, :size, size:]
    )
    slopes = prior.whitener.T @ solutions[:, 1:]
    return replace(
        head, slopes=slopes, offsets=solutions[:, 0] - np.einsum("pd,pdk->pk", prior.centres, slopes)
    )


def _statistics(chunk: TrainingBatch, head: PatternHead, prior: _Prior) -> Floats:
    """For each pattern, the Gram matrix of (1, whitened row, what the base leaves of the target)."""
    given, family = chunk.given, head.base.family
    targets, weight = family.working_response(chunk.y, lambda: head.scores(given), chunk.weight)
    targets, pattern = targets - head.base.scores(given), head.find(given.rows)
    size = prior.precisions.shape[1] + family.n_scores
    grams = np.zeros((len(head.masks), size, size))
    order, starts = group_rows(pattern + 1, len(head.masks) + 1)
    for p, rows in enumerate(np.split(order, starts[1:-1])[1:]):
        whitened = (given.belief.mean[rows] - prior.centres[p]) @ prior.whitener.T
        grams[p] = weighted_gram(np.column_stack([np.ones(len(rows)), whitened, targets[rows]]), weight[rows])
    return grams


PATTERNS = HeadSpec(
    "patterns",
    Tier.SMOOTH,
    pattern_stages,
    lambda table, family: table.gaps_per_row > 0 and table.width <= 150,
    patience=2,
    compares_beliefs=True,
    usually_pays=lambda table: table.has_blocks_of_gaps,
)
