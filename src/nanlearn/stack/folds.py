"""Which rows are held out from which."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Dataset, Ints
from nanlearn.core.errors import InputError

ENOUGH_HELD_OUT = 16_000
"""More held-out rows than this hardly change a choice, so a long table skips the other folds."""


class Fold(NamedTuple):
    train: Ints
    held: Ints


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
    folds = [
        Fold(np.flatnonzero(fold_of[groups] != k), np.flatnonzero(fold_of[groups] == k))
        for k in range(n_folds)
    ]
    return folds if count else _enough(folds)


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


def _enough(folds: list[Fold]) -> list[Fold]:
    held = np.cumsum([len(fold.held) for fold in folds])
    return folds[: np.searchsorted(held, ENOUGH_HELD_OUT) + 1]


def _copies(data: Dataset) -> Ints:
    """Number the distinct rows, unless equal rows are coincidences among a few discrete columns.

    Those show themselves by differing in the target. Keeping them together would hide whole cells of
    the table from training.
    """
    codes = np.random.default_rng(0).integers(2**63, size=data.X.shape[1], dtype=np.uint64) * np.uint64(
        2
    ) + np.uint64(1)
    bits = np.where(np.isnan(data.X), np.inf, data.X + 0.0).view(np.uint64)
    _, first, groups = np.unique(
        (bits ^ bits >> np.uint64(29)) @ codes, return_index=True, return_inverse=True
    )
    repeats, disagreements = len(data) - len(first), np.count_nonzero(data.y != data.y[first][groups])
    groups = np.argsort(np.argsort(first))[groups]  # by first appearance, which no change of units alters
    return groups if len(first) >= 30 and disagreements <= 0.05 * repeats else np.arange(len(data))
