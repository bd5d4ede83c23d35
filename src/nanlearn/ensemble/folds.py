"""Which rows are held out from which."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Dataset, Ints
from nanlearn.core.errors import InputError
from nanlearn.core.samples import effective_rows
from nanlearn.ensemble.thresholds import ENOUGH_GROUPS, ENOUGH_HELD_OUT, MANY_CELLS, USUALLY_ENOUGH
from nanlearn.families import Family
from nanlearn.families.strata import ENOUGH_OF_A_STRATUM

FEWEST_DISTINCT, GROUPS_A_COLUMN = 50, 20
FEW_ROWS = 1000
"""On so few, a fold that trains on three quarters of them would misjudge the final fit."""


class Fold(NamedTuple):
    """is_later : whether the held-out rows come after the others in time.

    is_spare : whether only a thorough search needs it.
    is_alike : whether the held-out rows' cells are known to tell a fit no more than others' would. They tell
        more if they are later, or of a few groups.
    """

    train: Ints
    held: Ints
    is_later: bool = False
    is_spare: bool = False
    is_alike: bool = False


def shuffled_folds(
    data: Dataset,
    family: Family,
    *,
    count: int | None = None,
    groups: Ints | None = None,
    seed: int = 0,
    levels: Sequence[int] = (),
) -> list[Fold]:
    """Each group, or else each set of copies of a row, stays in one fold. `levels` are the columns'."""
    groups = _copies(data, levels) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise InputError("Holding rows out takes two groups or more, but all the rows are in one.")
    strata = family.strata(data.y)
    needed = _needed_rows(strata, sizes)
    n_folds = min(count or _usual_count(len(data), max(needed, ENOUGH_HELD_OUT)), len(sizes))
    label = np.bincount(groups, strata) / sizes
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    # Dealing the groups in turn, sorted by size and then by stratum, balances both among the folds.
    order = shuffled[np.lexsort((label[shuffled], -sizes[shuffled]))]
    fold_of = np.empty(len(sizes), np.int64)
    fold_of[order] = np.arange(len(sizes)) % n_folds
    of_row = fold_of[groups]
    is_alike = effective_rows(1.0 * sizes) >= min(len(data) / 2, GROUPS_A_COLUMN * data.X.shape[1])
    folds = (
        Fold(np.flatnonzero(of_row != k), np.flatnonzero(of_row == k), is_alike=is_alike)
        for k in range(n_folds)
    )
    wanted = min(ENOUGH_HELD_OUT, 1.5 * len(data) / n_folds) if data.X.size > MANY_CELLS else ENOUGH_HELD_OUT
    if count:
        return list(folds)
    kept = _enough(folds, max(needed, wanted))
    n_usual = len(_enough(kept, max(needed, USUALLY_ENOUGH)))
    return [fold._replace(is_spare=k >= n_usual) for k, fold in enumerate(kept)]


def forward_folds(n_rows: int, count: int | None = None) -> list[Fold]:
    """For rows in time order: blocks of the later half, newest first, each held out from all before it."""
    edges = np.unique(np.linspace(max(n_rows // 2, 1), n_rows, (count or 4) + 1).astype(int))
    folds = [Fold(np.arange(start), np.arange(start, stop), True) for start, stop in pairwise(edges)]
    return folds[::-1] if count else _enough(folds[::-1], ENOUGH_HELD_OUT)


def _needed_rows(strata: Ints, group_sizes: Ints) -> float:
    """How many to hold out, so as to have enough groups and enough of the rarest stratum."""
    counts = np.bincount(strata)
    share = max(
        ENOUGH_GROUPS / effective_rows(group_sizes.astype(float)),
        ENOUGH_OF_A_STRATUM / counts[counts > 0].min(),
    )
    return len(strata) * min(share, 1)


def _usual_count(n_rows: int, n_held: float) -> int:
    """Even, to share evenly among cores, unless one fold will do."""
    return 6 if n_rows <= FEW_ROWS else max(4, int(n_rows / n_held))


def _enough(folds: Iterable[Fold], n_rows: float) -> list[Fold]:
    kept, n_held = [], 0
    for fold in folds:
        kept.append(fold)
        if (n_held := n_held + len(fold.held)) >= n_rows:
            break
    return kept


def _copies(data: Dataset, levels: Sequence[int]) -> Ints:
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
    is_fine[np.flatnonzero(levels)] = False  # Rows of one merchant are no copies, however many merchants.
    is_copy = ~np.isnan(data.X[:, is_fine]).all(axis=1)
    doubtful = ~is_copy & (leaders != rows)
    if np.count_nonzero(doubtful & (data.y != data.y[leaders])) <= 0.05 * np.count_nonzero(doubtful):
        is_copy = np.ones(len(data), bool)
    return np.unique(np.where(is_copy, leaders, rows), return_inverse=True)[1]
