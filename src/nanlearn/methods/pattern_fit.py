"""Fit pattern by pattern, from sums over chunks.

One pass counts the patterns, and one sums the squares in those that get a model. A classifier then takes
a pass for each Newton step, on the patterns that have not settled.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Bools, Dataset, Floats, Ints, Rows, Task
from nanlearn.core.threads import checkpoint
from nanlearn.heads.losses import Loss
from nanlearn.methods.linear import LEAST_PENALTY, Affine, fit_affine, fit_constant
from nanlearn.methods.pattern import (
    PatternByPattern,
    PatternIndex,
    corrections,
    pattern_keys,
    varying_columns,
    within,
)
from nanlearn.methods.pattern_blocks import Block, choose_penalties, decompose
from nanlearn.methods.piles import Pile, by_key, same_squares, same_sums
from nanlearn.methods.supplied import Supplied, fit_supplied
from nanlearn.methods.zero_filling import ZeroFilling, fit_zero_filling

FALLBACKS = ("linear", "mean", "zero")
MAX_PASSES = 30
SETTLED = 1e-3
"""A pattern is done when a step would lower its deviance by less than this."""


@dataclass(frozen=True)
class PatternRule:
    """The options of `PatternRegressor`, with `shrinkage` None for automatic and no bound as infinity."""

    min_count: int = 5
    shrinkage: float | None = None
    fallback: Any = "linear"
    clip: float = np.inf
    radius: float = np.inf


class _Members(NamedTuple):
    """The rows of a chunk whose pattern gets a model, with the base model's scores."""

    pattern: Ints
    cells: Floats
    scores: Floats
    y: Floats
    weight: Floats

    def among(self, patterns: Bools) -> "_Members":
        rows = patterns[self.pattern]
        return _Members(
            self.pattern[rows], self.cells[rows], self.scores[rows], self.y[rows], self.weight[rows]
        )


class _Sums(NamedTuple):
    """squares : keyed by pattern * n_scores + score. deviance : keyed by pattern."""

    squares: Pile
    deviance: Pile


def fit_patterns(sample: Dataset, chunks: Chunks[Dataset], task: Task, rule: PatternRule) -> PatternByPattern:
    """`chunks` hold every row. `sample`, some or all of them, is what a user's fallback learns from."""
    loss, filling = Loss(task.n_classes), fit_zero_filling(sample, task.levels, chunks)
    base, fallback = _fit_pooled(sample, chunks, filling, loss, rule)
    index, counts = _frequent_patterns(chunks, filling, task, rule)
    model = PatternByPattern(
        filling,
        index,
        counts,
        base,
        np.zeros((len(counts), len(filling.cells), loss.n_scores)),
        np.zeros((len(counts), loss.n_scores)),
        fallback,
        stand_in=isinstance(rule.fallback, str) and rule.fallback == "linear",
        clip=rule.clip,
    )
    if not len(counts) or task.n_classes == 1:
        return model
    return _correct(model, chunks.map(_members, filling, index, base), loss, rule.shrinkage)


def _fit_pooled(
    sample: Dataset, chunks: Chunks[Dataset], filling: ZeroFilling, loss: Loss, rule: PatternRule
) -> tuple[Affine, Affine | Supplied]:
    """The model that patterns shrink toward, and the fallback."""
    zero_filled = chunks.map(_zero_filled, filling)
    pooled = constant = fit_constant(zero_filled, loss)
    if rule.shrinkage != 0 or rule.fallback == "linear":
        pooled = fit_affine(zero_filled, loss, penalised=True)
    base = constant if rule.shrinkage == 0 else pooled
    if not isinstance(rule.fallback, str):
        with_gaps = replace(sample, X=filling.scenario(Rows(sample.X)).with_absent_gaps())
        return base, fit_supplied(rule.fallback, with_gaps, loss.n_classes)
    zero = replace(constant, intercept=np.zeros(loss.n_scores))
    return base, {"linear": pooled, "mean": constant, "zero": zero}[rule.fallback]


def _zero_filled(chunk: Dataset, filling: ZeroFilling) -> Dataset:
    return replace(chunk, X=filling.scenario(Rows(chunk.X)).features)


def _frequent_patterns(
    chunks: Chunks[Dataset], filling: ZeroFilling, task: Task, rule: PatternRule
) -> tuple[PatternIndex, Ints]:
    width = len(task.levels)
    read = np.isin(np.arange(width), filling.design.source)
    limits = np.where(read & (np.array(task.levels) == 0), rule.radius, np.inf)
    keys, counts = chunks.sum(_count, read, limits).squeezed()
    # Rows are counted whatever their weights, or one heavy row could get a model that gives it away.
    kept = counts[:, 0] >= rule.min_count
    packed = np.frombuffer(keys[kept].tobytes(), np.uint8).reshape(-1, keys.itemsize)
    masks = np.unpackbits(packed, axis=1, count=width).astype(bool)
    return PatternIndex(masks, read, limits), counts[kept, 0].astype(np.int64)


def _count(chunk: Dataset, read: Bools, limits: Floats) -> Pile:
    return Pile.of(
        same_sums, pattern_keys(np.isnan(chunk.X) & read), within(chunk.X, limits)[:, None].astype(float)
    )


def _members(chunk: Dataset, filling: ZeroFilling, index: PatternIndex, base: Affine) -> _Members:
    pattern = index.find(chunk.X, np.isnan(chunk.X))
    members = _zero_filled(chunk[pattern >= 0], filling)
    cells = members.X.take(filling.cells, axis=1)
    return _Members(pattern[pattern >= 0], cells, base.scores(members.X), members.y, members.weight)


def _statistics(members: _Members, loss: Loss, slopes: Floats, offsets: Floats, active: Bools) -> _Sums:
    """The weighted least-squares problem whose solution is the next Newton step."""
    pattern, cells, scores, y, weight = members if active.all() else members.among(active)
    scores = scores + corrections(cells, slopes[pattern], offsets[pattern])
    residuals, curvature = loss.derivatives(y, scores)
    rows = np.empty((len(y), loss.n_scores, cells.shape[1] + 2))
    rows[..., 0], rows[..., 1:-1], rows[..., -1] = 1, cells[:, None], residuals / curvature
    rows *= np.sqrt(weight[:, None] * curvature)[..., None]
    keys = pattern[:, None] * loss.n_scores + np.arange(loss.n_scores)
    return _Sums(
        Pile.of(same_squares, keys.ravel(), rows.reshape(-1, rows.shape[2])),
        Pile.of(same_sums, pattern, (weight * loss.deviance(y, scores))[:, None]),
    )


def _correct(
    model: PatternByPattern, members: Chunks[_Members], loss: Loss, shrinkage: float | None
) -> PatternByPattern:
    sums = members.sum(_statistics, loss, model.slopes, model.offsets, np.ones(len(model.counts), bool))
    varying = varying_columns(model.filling.design, model.index.masks)[:, model.filling.cells]
    blocks = [
        decompose(rows, np.flatnonzero(varying[key // loss.n_scores]))
        for key, rows in by_key(sums.squares.joined())
    ]
    if shrinkage is None:
        penalties = choose_penalties(blocks, noise_is_known=not loss.is_squared)
    else:
        penalty = shrinkage if loss.is_squared else max(shrinkage, LEAST_PENALTY)
        penalties = [np.full(len(block.spread), penalty) for block in blocks]
    solutions: list[Floats] = [
        block.pull / (block.spread + penalty) for block, penalty in zip(blocks, penalties, strict=True)
    ]
    if not loss.is_squared:
        deviance = sums.deviance.squeezed().rows[:, 0]
        solutions = _newton(model, members, loss, blocks, penalties, solutions, deviance)
    return _solved(model, blocks, solutions)


def _solved(model: PatternByPattern, blocks: list[Block], solutions: list[Floats]) -> PatternByPattern:
    slopes, offsets = np.zeros_like(model.slopes), np.zeros_like(model.offsets)
    for key, (block, solution) in enumerate(zip(blocks, solutions, strict=True)):
        pattern, score = divmod(key, offsets.shape[1])
        slopes[pattern, block.columns, score], offsets[pattern, score] = block.affine(solution)
    return replace(model, slopes=slopes, offsets=offsets)


def _newton(
    model: PatternByPattern,
    members: Chunks[_Members],
    loss: Loss,
    blocks: list[Block],
    penalties: list[Floats],
    steps: list[Floats],
    best: Floats,
) -> list[Floats]:
    """From 0, where the objectives are `best`. A pattern halves any step that does not lower its own."""
    # With several scores each is stepped as if the others stood still, which can overshoot up to twofold.
    share = 1.0 if loss.n_scores == 1 else 2 / 3
    solutions, steps = [0 * step for step in steps], [share * step for step in steps]
    active = np.ones(len(best), bool)
    for _ in range(MAX_PASSES):
        checkpoint()
        trials: list[Floats] = [solution + step for solution, step in zip(solutions, steps, strict=True)]
        trial = _solved(model, blocks, trials)
        sums = members.sum(_statistics, loss, trial.slopes, trial.offsets, active)
        objective = np.reshape(
            [p @ t**2 for p, t in zip(penalties, trials, strict=True)], (len(best), -1)
        ).sum(1)
        objective[active] += sums.deviance.squeezed().rows[:, 0]
        improved = active & (objective <= best + 1e-3 * SETTLED)
        best, gain = np.where(improved, objective, best), np.zeros(len(best))
        for key, rows in by_key(sums.squares.joined()):
            pattern = key // loss.n_scores
            if not improved[pattern]:
                steps[key] = steps[key] / 2
                continue
            predictors = blocks[key].on_axes(rows)
            descent = rows[:, -1] @ predictors - penalties[key] * trials[key]
            step = share * np.linalg.solve(predictors.T @ predictors + np.diag(penalties[key]), descent)
            solutions[key], steps[key] = trials[key], step
            gain[pattern] += descent @ step
        active &= ~improved | (gain > SETTLED)
        if not active.any():
            break
    # A settled pattern's last step is too small to need checking.
    return [
        s + step * ~active[key // loss.n_scores]
        for key, (s, step) in enumerate(zip(solutions, steps, strict=True))
    ]
