"""Which rows are held out from which."""

from collections.abc import Iterable
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Dataset, Ints
from nanlearn.core.errors import InputError

ENOUGH_HELD_OUT = 10_000
"""More held-out rows than this hardly change a choice, so a long table skips the other folds."""
ENOUGH_TRAINING = 100_000
"""Candidates are compared on this many training rows. Only the final fit pays for the rest."""
FEWEST_DISTINCT = 50
MANY_CELLS = 3_000_000
"""A table this large gets two folds at most."""


class Fold(NamedTuple):
    train: Ints
    held: Ints

    def bounded(self, seed: int) -> "Fold":
        """With a random `ENOUGH_TRAINING` of its training rows, in their order."""
        if len(self.train) <= ENOUGH_TRAINING:
            return self
        kept = np.random.default_rng(seed).choice(len(self.train), ENOUGH_TRAINING, replace=False)
        return Fold(self.train[np.sort(kept)], self.held)


def shuffled_folds(
    data: Dataset, *, stratify: bool, count: int | None = None, groups: Ints | None = None, seed: int = 0
) -> list[Fold]:
    """Each group, or else each set of copies of a row, stays in one fold."""
    groups = _copies(data) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise InputError("Holding rows out takes two groups or more, but all the rows are in one.")
    n_folds = min(count or _usual_count(len(data)), len(sizes))
    label = np.bincount(groups, data.y) / sizes if stratify else np.zeros(len(sizes))
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    # Dealt in turn, the largest groups first and class by class, they even out both.
    order = shuffled[np.lexsort((label[shuffled], -sizes[shuffled]))]
    fold_of = np.empty(len(sizes), np.int64)
    fold_of[order] = np.arange(len(sizes)) % n_folds
    of_row = fold_of[groups]
    folds = (Fold(np.flatnonzero(of_row != k), np.flatnonzero(of_row == k)) for k in range(n_folds))
    return list(folds) if count else _enough(islice(folds, 2 if data.X.size > MANY_CELLS else None))


def forward_folds(n_rows: int, count: int | None = None) -> list[Fold]:
    """For rows in time order: blocks of the later half, newest first, each held out from all before it."""
    edges = np.unique(np.linspace(max(n_rows // 2, 1), n_rows, (count or 4) + 1).astype(int))
    folds = [Fold(np.arange(start), np.arange(start, stop)) for start, stop in pairwise(edges)]
    return folds[::-1] if count else _enough(folds[::-1])


def _usual_count(n_rows: int) -> int:
    """Even, to share evenly among cores."""
    return (
        6 if n_rows <= 5000 else 4 if n_rows <= 4 * ENOUGH_HELD_OUT else round(n_rows / ENOUGH_HELD_OUT - 0.5)
    )


def _enough(folds: Iterable[Fold]) -> list[Fold]:
    kept, n_held = [], 0
    for fold in folds:
        kept.append(fold)
        if (n_held := n_held + len(fold.held)) >= ENOUGH_HELD_OUT:
            break
    return kept


def _copies(data: Dataset) -> Ints:
    """Number the rows, giving copies one number.

    Equal rows are copies if they show a fine-grained value, or if their targets nearly always agree too.
    Others are coincidences among a few discrete columns, and keeping those together would hide whole cells
    of the table from training.
    """
    codes = np.random.default_rng(0).integers(2**63, size=data.X.shape[1], dtype=np.uint64) | np.uint64(1)
    bits = np.where(np.isnan(data.X), np.inf, data.X + 0.0).view(np.uint64)
    _, first, groups = np.unique(
        (bits ^ bits >> np.uint64(29)) @ codes, return_index=True, return_inverse=True
    )
    leaders, rows = first[groups], np.arange(len(data))
    if len(first) < FEWEST_DISTINCT or len(first) == len(data):
        return rows
    distinct = np.sort(data.X[np.sort(first)[:20_000]], axis=0)
    is_fine = np.sum(np.diff(distinct, axis=0) > 0, axis=0) >= max(FEWEST_DISTINCT, len(distinct) / 10)
    is_copy = ~np.isnan(data.X[:, is_fine]).all(axis=1)
    doubtful = ~is_copy & (leaders != rows)
    if np.count_nonzero(doubtful & (data.y != data.y[leaders])) <= 0.05 * np.count_nonzero(doubtful):
        is_copy = np.ones(len(data), bool)
    return np.unique(np.where(is_copy, leaders, rows), return_inverse=True)[1]
