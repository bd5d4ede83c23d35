"""What training's columns looked like, coarsely: the reference against which later rows are tested."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.jit import for_kernels, kernel
from nanlearn.core.privacy import coarse_step
from nanlearn.core.samples import random_rows
from nanlearn.screening.ranks import by_column

N_RANGES, N_FAR = 7, 2
"""Of each column. The first two hold values so far out that most can lie there only in another unit."""
_QUANTILES = np.array([0.02, 0.16, 0.5, 0.84, 0.98])
_UNIT_FACTOR = 3.0
"""In a long tail, a value this many times the median is far."""
_FEWEST_VALUES = 20
_DISTINCT_TO_STICK, _DISTINCT_TO_MEASURE = 5, 20
"""One of fewer values may well fill a whole ward, and a short scale has no long tail."""
_FAR_LAG = 40
"""Rows that are alike at this distance show a change in training itself, not a person's few visits."""
_SAMPLED_CELLS, _SAMPLED_ROWS = 80_000, (500, 2000)
_LEAST_INDEPENDENCE = 0.2
_MOST_CONDITIONS, _MOST_CUTS, _RULES_A_SIDE = 300, 30, 6
"""The conditions are of quantities, and again of levels."""
_LEAST_CHANGE, _STANDARD_ERRORS = 0.15, 4.0
"""In a column's share of gaps, for a condition to explain them."""
_NO_RULES = np.zeros((2, 0), np.int64), np.zeros((2, 0)), np.zeros(0)


@dataclass(frozen=True)
class Reference:
    """For d columns, from `n_rows` rows. No number is a training cell.

    ranges : (2, N_RANGES, d), the ends of `_within`. shares : (N_RANGES, d), of the recorded values in each.
    repeats : (d,), at most how often a value equals the one before it. A share of 1 is never tested.
    independence : (2, d), of its gaps and of its values: how much of a row's evidence is new, where
        neighbouring rows were alike.
    rules : (2, R), a column and another whose value says how often the first is a gap: `rule_rates`, (R,),
        of the time, where that value is in `rule_ranges`, (2, R).
    unexplained : (d,), the share of gaps in the rows where no rule expects more of them, or 1 without rules.
    """

    n_rows: int
    ranges: Floats
    shares: Floats
    repeats: Floats
    independence: Floats
    rules: Ints
    rule_ranges: Floats
    rule_rates: Floats
    unexplained: Floats

    def __post_init__(self) -> None:
        d, n_rules = len(self.repeats), len(self.rule_rates)
        shapes = [np.shape(array) for array in vars(self).values()]
        wanted = [
            (),
            (2, N_RANGES, d),
            (N_RANGES, d),
            (d,),
            (2, d),
            (2, n_rules),
            (2, n_rules),
            (n_rules,),
            (d,),
        ]
        if shapes != wanted or np.any((self.rules < 0) | (self.rules >= d)):
            raise ValueError("A reference's arrays do not agree.")
        shares = np.hstack(
            [self.shares.ravel(), self.repeats, *self.independence, self.rule_rates, self.unexplained]
        )
        if self.n_rows < 1 or not np.all((shares >= 0) & (shares <= 1)):
            raise ValueError("A reference's shares must lie between 0 and 1.")

    @classmethod
    def unknown(cls, n_rows: int, d: int) -> "Reference":
        """It leaves only the tests of gaps and flags."""
        return cls(
            n_rows,
            np.zeros((2, N_RANGES, d)),
            np.ones((N_RANGES, d)),
            np.ones(d),
            np.ones((2, d)),
            *_NO_RULES,
            np.ones(d),
        )


@kernel
def _within(columns: Floats, which: Ints, ends: Floats) -> Bools:
    """(R, n): whether the values of R of the `columns`, (d, n), are in their ranges, (2, R).

    A range is (low, high], or all outside (high, low] if its ends are the other way round.
    """
    inside = np.empty((len(which), columns.shape[1]), np.bool_)
    for r in range(len(which)):
        column, row, low, high = columns[which[r]], inside[r], ends[0, r], ends[1, r]
        for i in range(len(column)):
            above, below = column[i] > low, column[i] <= high
            row[i] = (above & below) | ((low > high) & (above | below))
    return inside


def _counts(cells: Bools) -> Ints:
    """Along the last axis, which has a sample's rows. In 16 bits the sum is several times faster."""
    return cells.view(np.uint8).sum(axis=-1, dtype=np.uint16).astype(np.int64)


def fit_reference(X: Floats, levels: Ints, is_tested: Bools) -> Reference:
    """`X` is in the table's order. Of columns that are not tested, such as dates, only the gaps are."""
    d = X.shape[1]
    chosen = random_rows(len(X), int(np.clip(_SAMPLED_CELLS // d, *_SAMPLED_ROWS)))
    columns, previous, earlier = (
        for_kernels(X.take(chosen - lag, axis=0, mode="wrap").T) for lag in (0, 1, _FAR_LAG)
    )
    ordered = np.sort(by_column(columns.T))
    counts = _counts(ordered < np.inf)
    is_tested = is_tested & (counts >= _FEWEST_VALUES)
    quantities = np.flatnonzero(is_tested & (levels == 0))

    ranges, repeats = np.full((2, N_RANGES, d), np.nan), np.ones(d)
    n_distinct, commonest = _ties(ordered[quantities], counts[quantities])
    repeats[quantities] = np.where(n_distinct >= _DISTINCT_TO_STICK, commonest, 1)
    ranges[:, :, quantities] = _quantity_ranges(ordered[quantities], counts[quantities], n_distinct)
    conditions = []
    for j in np.flatnonzero(is_tested & (levels > 0)):
        rows = np.bincount(ordered[j, : counts[j]].astype(np.int64))
        common = [(k - 0.5, k + 0.5) for k in np.argsort(-rows, kind="stable") if rows[k] >= _FEWEST_VALUES]
        conditions += [(j, *ends) for ends in common]
        # Any level but the commonest, and then each of the commonest.
        for k, ends in zip(
            range(N_FAR, N_RANGES), [ends[::-1] for ends in common[:1]] + common, strict=False
        ):
            ranges[:, k, j] = ends

    hits = _counts(_within(columns, np.tile(np.arange(d), N_RANGES), ranges.reshape(2, -1))).reshape(-1, d)
    shares = np.where(np.isnan(ranges[0]), 1, hits / np.maximum(counts, 1))
    repeats = np.maximum(repeats, _counts(columns == previous) / np.maximum(counts, 1))
    near, far = (_likeness(columns, other, ranges[:, N_FAR + 1].copy()) for other in (previous, earlier))
    is_clustered = (near > 4 / np.sqrt(len(chosen))) & (far < near / 4)
    independence = np.maximum(1 - near * is_clustered, _LEAST_INDEPENDENCE)
    cut = quantities[: _MOST_CONDITIONS // 2]
    rules = _rules(columns, conditions[:_MOST_CONDITIONS], cut, _cuts(ordered[cut], counts[cut]))
    shares, repeats, independence = (np.ceil(100 * each) / 100 for each in (shares, repeats, independence))
    ranges = np.where(np.isnan(ranges), 0, ranges)
    return Reference(len(chosen), ranges, shares, repeats, independence, *rules)


def _quantity_ranges(ordered: Floats, counts: Ints, n_distinct: Ints) -> Floats:
    """Far below and far above, the lower and upper half and sixth, and both sixths together."""
    places = (_QUANTILES * counts[:, None]).astype(np.int64)
    lowest, _, median, _, highest = quantiles = np.take_along_axis(ordered, places, axis=1).T
    with np.errstate(all="ignore"):
        spacing = np.diff(quantiles, axis=0)
        spacing = np.where(spacing > 0, spacing, np.nan)
        nearest = np.fmin(spacing[[0, 0, 1, 2, 3]], spacing[[0, 1, 2, 3, 3]])
        step = coarse_step(np.where(np.isnan(nearest), highest - lowest, nearest))
        is_positive = (lowest >= 0) & (median > 0) & (n_distinct >= _DISTINCT_TO_MEASURE)
        quantiles[0] = np.where(is_positive, np.maximum(median / _UNIT_FACTOR, lowest), lowest)
        quantiles[4] = np.where(is_positive, np.minimum(median * _UNIT_FACTOR, highest), highest)
        step[::4] = np.where(is_positive, np.fmin(step[::4], coarse_step(quantiles[::4])), step[::4])
        # Halfway between round numbers, so that no cut is anyone's value.
        below, above = ((np.round(quantiles / step) + side) * step for side in (-0.5, 0.5))
    endless = np.where(np.isnan(step[2]), np.nan, np.inf)
    # No change of unit makes zeros, and one of a signed quantity sends its values out on both sides.
    least = np.where(lowest >= 0, 0, above[4]) + 0 * step[2]
    ranges = [
        (least, np.where(lowest >= 0, below[0].clip(min=0), below[0])),
        (above[4], endless),
        (-endless, above[1]),
        (above[2], endless),
    ]
    ranges += [(-endless, below[2]), (below[3], endless), (above[3], below[1])]
    return np.array(ranges).swapaxes(0, 1)


@kernel
def _ties(ordered: Floats, counts: Ints) -> tuple[Ints, Floats]:
    """Each column's number of distinct values, and the share of its commonest."""
    n_distinct, commonest = np.empty(len(ordered), np.int64), np.empty(len(ordered))
    for j in range(len(ordered)):
        n_values = run = longest = 1
        for i in range(counts[j] - 1):
            is_tied = ordered[j, i + 1] == ordered[j, i]
            n_values, run = n_values + (not is_tied), run * is_tied + 1
            longest = max(longest, run)
        n_distinct[j], commonest[j] = n_values, longest / counts[j]
    return n_distinct, commonest


def _likeness(columns: Floats, others: Floats, ends: Floats) -> Floats:
    """(2, d): the correlation between two sets of rows, of their gaps and of their being within `ends`."""

    def correlation(one: Bools, other: Bools, counted: Bools) -> Floats:
        n = np.maximum(_counts(counted), 1)
        first, second, both = (_counts(each & counted) / n for each in (one, other, one & other))
        return (both - first * second) / np.sqrt(first * (1 - first) * second * (1 - second) + 1e-4)

    gaps, other_gaps, every = np.isnan(columns), np.isnan(others), np.arange(len(columns))
    inside = _within(columns, every, ends), _within(others, every, ends)
    return np.array([correlation(gaps, other_gaps, gaps | True), correlation(*inside, ~(gaps | other_gaps))])


def _cuts(ordered: Floats, counts: Ints) -> Floats:
    """(K, d): evenly spaced quantiles, each halfway between round numbers."""
    n_cuts = min(_MOST_CONDITIONS // max(len(counts), 1), _MOST_CUTS)
    places = np.arange(1, n_cuts + 1) * counts[:, None] // (n_cuts + 1)
    quantiles = np.take_along_axis(ordered, places, axis=1).T
    with np.errstate(all="ignore"):
        step = coarse_step(quantiles[-1] - quantiles[0]) / 5
        return (np.round(quantiles / step) + 0.5) * step


def _rules(
    columns: Floats, of_levels: list[tuple[Any, ...]], quantities: Ints, cuts: Floats
) -> tuple[Ints, Floats, Floats, Floats]:
    """The conditions that most raise, and most lower, each column's share of gaps.

    They are a level, or one side of a cut. Only recorded values explain: columns that fail together would
    otherwise excuse each other.
    """
    gaps, n_rows = np.isnan(columns), columns.shape[1]
    n_gaps = _counts(gaps)
    gappy = np.flatnonzero(np.minimum(n_gaps, n_rows - n_gaps) >= _FEWEST_VALUES)
    unexplained = np.ones(len(columns))
    if not len(gappy):
        return *_NO_RULES, unexplained
    endless = np.full(cuts.shape, np.inf)
    sides = np.broadcast_arrays(quantities, np.vstack([cuts, -endless]), np.vstack([endless, cuts]))
    table = np.hstack([np.reshape(sides, (3, -1)), np.reshape(of_levels, (-1, 3)).T])
    given, ends, gaps = table[0].astype(np.int64), for_kernels(table[1:]), gaps[gappy]
    met = _within(columns, given, ends)
    n_met, usual = _counts(met)[:, None].astype(float), n_gaps[gappy] / n_rows
    rates = met.astype(np.float32) @ gaps.T.astype(np.float32) / np.maximum(n_met, 1)
    errors = (rates - usual) * np.sqrt(n_met / (usual * (1 - usual)))
    errors *= (np.abs(rates - usual) >= _LEAST_CHANGE) & (n_met >= _FEWEST_VALUES) & (given[:, None] != gappy)
    by_cut = errors[: 2 * cuts.size].reshape(2 * len(cuts), len(quantities), len(gappy))
    by_cut *= (by_cut == by_cut.max(axis=0)) | (by_cut == by_cut.min(axis=0))  # a quantity's best cuts only
    k, j = np.nonzero(np.abs(errors) >= _STANDARD_ERRORS)
    side = 2 * j + (errors[k, j] > 0)
    order = np.lexsort((-np.abs(errors[k, j]), side))
    best = np.sort(order[np.arange(len(order)) - np.searchsorted(side[order], side[order]) < _RULES_A_SIDE])
    k, j = k[best], j[best]
    is_rest = np.ones(gaps.shape, bool)
    for rule, column in zip(k.tolist(), j.tolist(), strict=True):
        if errors[rule, column] > 0:
            is_rest[column] &= ~met[rule]
    # The extra rows, all gaps, keep a few rows from saying much.
    unexplained[gappy] = (_counts(gaps & is_rest) + 4) / (_counts(is_rest) + 4)
    rules = np.array([gappy[j], given[k]]), np.ascontiguousarray(ends[:, k]), rates[k, j].round(2)
    return *rules, unexplained.round(2)
