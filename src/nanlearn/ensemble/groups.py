"""Find the rows that belong together, such as one patient's visits: by a column, or as near copies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nanlearn.core.chunks import even_slices
from nanlearn.core.data import Bools, Dataset, Floats, Ints, Rows
from nanlearn.core.samples import random_rows
from nanlearn.core.threads import thread_map
from nanlearn.families import Task

FEWEST_IDS, FEWEST_GROUPS = 8, 20
"""Values of a column that is known to name people, and of any other."""
SMALL_GROUP = 20
"""Rows. Groups this small are taken for people, of whom most future rows will be new ones."""
RARE_SHARE = 0.05
"""A category with more rare levels than this shows new ones to shuffled folds too, and is left to them."""
ALIKE, VERY_ALIKE = 0.85, 0.6
"""Limits on `_within_ratio`. The second is for numbers and for large groups, as most are no IDs."""
SURELY = 4.0
"""Standard errors."""
SHARED_LEVELS, SHARED_NUMBERS = 0.3, 0.7
"""The share of the rows that must have a value in common with another. Numbers coincide more often."""
CLUSTERED = 0.4
"""The share of the rows that must have near copies. By chance an eighth seem to, in three dimensions."""
LEAST_DISTANCE = 1e-4
"""A squared distance within the rounding of single precision."""
SPARE_BITS = 8
"""A digest has this many more bits than it takes to count the groups. So one new group in 256 passes for a
known one, and whoever tries every possible ID gets mostly false matches."""
PROBES, NEIGHBOURS, MOST_COLUMNS = 200, 30, 40
JUMP = 2.0
"""A row has near copies if its next neighbour is this many times farther than they are."""


@dataclass(frozen=True)
class KnownGroups:
    """digests : sorted, of the values that `column` had in training."""

    column: int
    bits: int
    digests: Ints

    @classmethod
    def of(cls, X: Floats, column: int) -> "KnownGroups":
        values = np.unique(X[~np.isnan(X[:, column]), column])
        bits = len(values).bit_length() + SPARE_BITS
        return cls(column, bits, np.unique(_digests(values, bits)))

    def include(self, rows: Rows) -> Bools:
        values = rows.values[:, self.column]
        digests = _digests(values, self.bits)
        nearest = np.searchsorted(self.digests, digests).clip(max=len(self.digests) - 1)
        return (self.digests[nearest] == digests) & ~np.isnan(values)


class Grouping(NamedTuple):
    """labels : (n,), from 0. column : the one that names the groups, if any does.

    are_people : whether most future rows are expected to be of new groups.
    """

    labels: Ints
    column: int | None
    are_people: bool = True


def find_grouping(
    data: Dataset, task: Task, excluded: Ints, identifiers: Ints, residuals: Callable[[], Floats]
) -> Grouping | None:
    """A grouping that shuffled folds would leak through.

    excluded : columns not to look at. identifiers : those that are known to name people.
    residuals : (n, k), of a linear model. A trend within each group hides the groups in y, but not in them.
    """
    if len(data) < 2 * NEIGHBOURS:
        return None
    targets = task.family.joint_columns(data.y)
    targets = targets if targets.size else data.y[:, None]
    points, probes = _points(data.X, task.levels, excluded), random_rows(len(data), PROBES)
    distances = _squared_distances(points, probes)
    keys = np.sum(points * np.random.default_rng(0).random(points.shape[1]), axis=1)
    distances = np.maximum(distances, LEAST_DISTANCE, out=distances)
    distances[keys[probes, None] == keys] = np.inf  # itself, and exact copies, which any folds keep together

    copies = _near_copies(points, distances)
    if copies is not None and _within_ratio(_pairs(copies), targets) > ALIKE:
        copies = None
    ranked = []
    for j in _repeating_columns(data.X, task.levels, excluded, identifiers):
        pairs = _pairs(data.X[:, j])
        unexplained = _within_ratio(pairs, residuals())
        if (ratio := min(_within_ratio(pairs, targets), unexplained)) < ALIKE:
            ranked.append((j not in identifiers, not task.levels[j], ratio, j, unexplained))
    for _, is_number, ratio, j, unexplained in sorted(ranked):
        labels = _labels(data.X[:, j])
        sizes = np.bincount(labels)
        are_people = j in identifiers or bool(np.median(sizes[labels]) <= SMALL_GROUP)
        if not are_people and np.mean(sizes <= 2) > RARE_SHARE:
            continue
        # A large group, such as a city, is only a category, unless the other columns give it away or leave
        # much to it.
        is_given_away = np.mean(labels[distances.argmin(axis=1)] == labels[probes]) > 0.5
        matters = are_people or is_given_away or unexplained < VERY_ALIKE
        is_coarser = copies is not None and labels.max() < 0.5 * copies.max()
        if ratio < (ALIKE if are_people and not is_number else VERY_ALIKE) and matters and not is_coarser:
            return Grouping(labels, j, are_people)
    return None if copies is None else Grouping(copies, None)


def given_grouping(labels: Ints, X: Floats, levels: tuple[int, ...]) -> Grouping:
    """With the category that spells the same groups, if X has one."""
    labels = np.unique(labels, return_inverse=True)[1]
    first = np.unique(labels, return_index=True)[1]
    for j in np.flatnonzero(np.array(levels) >= len(first)).tolist():
        if np.array_equal(X[:, j], X[first, j][labels]) and len(np.unique(X[first, j])) == len(first):
            return Grouping(labels, j)
    return Grouping(labels, None)


def _repeating_columns(X: Floats, levels: tuple[int, ...], excluded: Ints, identifiers: Ints) -> list[int]:
    """Those with many values, where most rows share theirs with another row."""

    def repeats(j: int) -> bool:
        ordered = np.sort(X[:, j])
        counts = _runs(ordered[: ordered.searchsorted(np.nan)])[1]
        fewest = FEWEST_IDS if j in identifiers else FEWEST_GROUPS
        share = SHARED_LEVELS if levels[j] else SHARED_NUMBERS
        n_shared = counts[(counts > 1) & (counts <= len(X) / 4)].sum()
        return len(counts) >= fewest and n_shared >= share * len(X)

    # On a sample, a measurement's values are all different at a fraction of the cost.
    some = np.sort(X[random_rows(len(X), int(20 * len(X) ** 0.5))], axis=0)
    may_repeat = (some[1:] == some[:-1]).any(axis=0) & ~np.isin(levels, range(1, FEWEST_IDS))
    return [j for j in np.setdiff1d(np.flatnonzero(may_repeat), excluded).tolist() if repeats(j)]


class _Pairs(NamedTuple):
    """Rows of one value, `one` and `other`, and rows of adjacent values, `lower` and `upper`."""

    one: Ints
    other: Ints
    lower: Ints
    upper: Ints


def _pairs(values: np.ndarray) -> _Pairs:
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(values == values))
    values, n = values[shuffled], len(shuffled)
    order = values.argsort()
    starts, counts = _runs(values[order])
    # Ties return to their shuffled order. This is several times quicker than a stable sort.
    offset = np.repeat(starts * n, counts)
    order = shuffled[np.sort(offset + order) - offset]
    # At most a few pairs of rows from each value, so that no common value decides.
    n_pairs = np.minimum(counts // 2, max(4, 400 // len(counts)))
    runs = np.repeat(np.arange(len(counts)), n_pairs)
    firsts = (starts - 2 * (n_pairs.cumsum() - n_pairs))[runs] + 2 * np.arange(len(runs))
    one, other = order[firsts], order[firsts + 1]
    lag = max(len(firsts) // max(int(np.count_nonzero(n_pairs)), 1), 1)
    crosses = runs[lag:] != runs[:-lag]
    return _Pairs(one, other, other[:-lag][crosses], one[lag:][crosses])


def _runs(ordered: np.ndarray) -> tuple[Ints, Ints]:
    """Where each run of equal values starts, and its length."""
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    return edges[:-1], edges[1:] - edges[:-1]


def _within_ratio(pairs: _Pairs, targets: Floats) -> float:
    """The targets' squared difference between rows of one value, over that between adjacent values.

    Near 1 for a measurement, whose effect is smooth, and lower for an identifier. 1 if it could be chance.
    """
    if min(len(pairs.one), len(pairs.lower)) < FEWEST_GROUPS:
        return 1.0
    within, between = (
        np.linalg.norm(targets.take(a, axis=0) - targets.take(b, axis=0), axis=1)
        for a, b in (pairs[:2], pairs[2:])
    )
    # Sizes, not squares, are compared, as a few wild targets would decide the squares.
    error = between.std() * np.sqrt(1 / len(within) + 1 / len(between))
    if not between.mean() - within.mean() > SURELY * error:
        return 1.0
    # Between classes a size is 0 or 1, and is its own square.
    return float((within.mean() / between.mean()) ** (1 if len(np.unique(between)) <= 2 else 2))


def _labels(values: Floats) -> Ints:
    """A row with a gap is a group of its own."""
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def _points(X: Floats, levels: tuple[int, ...], excluded: Ints) -> Floats:
    """The fullest columns on one scale, with 0 in their gaps. A level is a random number.

    There are none unless three quantities take many values. In fewer dimensions, chance makes close rows.
    """
    some = np.sort(X[random_rows(len(X), 1000)], axis=0)
    gaps, n_steps = np.isnan(some).mean(axis=0), np.sum(some[1:] > some[:-1], axis=0)
    columns = np.flatnonzero((n_steps > 0) & (gaps < 0.5) & (np.array(levels) < FEWEST_GROUPS))
    columns = np.setdiff1d(columns, excluded)
    columns = columns[np.argsort(gaps[columns], kind="stable")][:MOST_COLUMNS]
    is_category = np.array(levels)[columns] > 0
    if np.count_nonzero(~is_category & (n_steps[columns] >= 10)) < 3:
        return np.zeros((len(X), 0), np.float32)
    cells = X[:, columns] / np.nanmax(np.abs(some[:, columns]), axis=0)
    cells[:, is_category] = np.sin(1000 * cells[:, is_category])
    is_gap = np.isnan(cells)
    counts = len(cells) - np.count_nonzero(is_gap, axis=0)
    np.copyto(cells, 0, where=is_gap)
    cells -= cells.sum(axis=0) / counts
    cells *= ~is_gap
    cells /= np.sqrt(np.einsum("ij,ij->j", cells, cells) / counts) + 1e-300
    return cells.clip(-5, 5, out=cells).astype(np.float32)


def _squared_distances(points: Floats, rows: Ints | slice) -> Floats:
    squares = np.sum(points**2, axis=1)
    distances = points[rows] @ (-2 * points.T)
    distances += squares
    distances += squares[rows, None]
    return distances


def _near_copies(points: Floats, distances: Floats) -> Ints | None:
    """Clusters of rows that are far closer to each other than to any other, if most rows are in one."""
    from scipy.sparse import csr_array, vstack
    from scipy.sparse.csgraph import connected_components

    nearest = np.sqrt(np.sort(np.partition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS], axis=1))
    nearest = nearest[np.isfinite(nearest[:, -1])]
    jumps = nearest[:, 1:] / nearest[:, :-1]
    clustered = np.flatnonzero(jumps.max(axis=1) > JUMP)
    if len(clustered) < CLUSTERED * len(distances):
        return None
    last = jumps[clustered].argmax(axis=1)
    squared_radius = np.median(nearest[clustered, last] * nearest[clustered, last + 1])
    links = thread_map(
        lambda rows: csr_array(_squared_distances(points, rows) < squared_radius),
        even_slices(len(points), max(2**22 // len(points), 1)),
    )
    labels = connected_components(vstack(links), directed=False)[1].astype(np.int64)
    return labels if np.bincount(labels).max() <= len(points) / FEWEST_GROUPS else None


def _digests(values: Floats, bits: int) -> Ints:
    """The top bits of a multiplicative hash."""
    mixed = (values + 0.0).view(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(64 - bits)).astype(np.int64)
