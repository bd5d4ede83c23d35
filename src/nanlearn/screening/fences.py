"""Which recorded cells to believe. A cell beyond its column's fences needs a related cell to bear it out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.jit import for_kernels, kernel
from nanlearn.core.privacy import coarse_step, rounded_outward
from nanlearn.core.samples import random_rows
from nanlearn.screening.codes import PLACEHOLDER_DATES, SENTINELS, is_among
from nanlearn.screening.effects import singled_out
from nanlearn.screening.ranks import unit_ranks

N_RELATIVES = 3
_LEAST_CORRELATION, _LEAST_STANDARD_ERRORS = 0.5, 4.0
_CLOSE_CORRELATION = 0.9
_CONTRADICTS = 0.2
"""A relative contradicts an extreme cell by going less than this share of its own reach the same way."""
_CORRELATED_ROWS, _CORRELATED_COLUMNS = 500, 1000
_FEWEST_VALUES, _LAST_VALUES = 10, 20
_FEWEST_NEVER_NEGATIVE = 100
_ABSURD = 5.0
"""A value this many times as far as the fence cannot be true."""
_PLACEHOLDERS = np.setdiff1d([*SENTINELS, *PLACEHOLDER_DATES], 0)
"""Outside training's usual range, these are not believed."""
_SHORT_CODES = np.array([0.0, 9, 97, 98])
"""Nor are these, in a column that had enough values for fences."""
_SIDES = np.array([[-1.0], [1.0]])


class FarCells(NamedTuple):
    """The cells that are not believed, and which of them stand for no value at all."""

    rows: Ints
    columns: Ints
    is_sentinel: Bools


@dataclass(frozen=True)
class Fences:
    """For d columns. An array of shape (2, d) has the lower side first. No number is a training cell.

    centre : (d,), about the median.
    reach : (2, d), how far from it the 99% point of each side lies.
    limits : (2, d), the fences. They are infinite for a column that has none.
    usual : (2, d), the range outside which a sentinel such as -999 is never believed.
    checked : (2, d), the range outside which the first relative can contradict a cell: training's own for a
        close one, and else the usual range.
    relatives : (d, N_RELATIVES), the columns that are most correlated with each.
    relative_centre, relative_reach : (d, N_RELATIVES) and (2, d, N_RELATIVES). A relative's centre, and its
        signed reach in the direction that goes with each side. It is infinite where there is no relative.
    """

    centre: Floats
    reach: Floats
    limits: Floats
    usual: Floats
    checked: Floats
    relatives: Ints
    relative_centre: Floats
    relative_reach: Floats

    def __post_init__(self) -> None:
        d, table = len(self.centre), self.relatives.shape
        shapes = [array.shape for array in vars(self).values()]
        if shapes != [(d,), *[(2, d)] * 4, (d, N_RELATIVES), table, (2, *table)]:
            raise ValueError("The fences' arrays do not agree.")

    @cached_property
    def unquestioned(self) -> Floats:
        """(2, d): the range in which every value is believed."""
        lows, highs = np.stack([self.limits, self.usual, self.checked], axis=1)
        return np.array([lows.max(axis=0), highs.min(axis=0)])

    def far_cells(self, values: Floats, others: Floats) -> FarCells:
        """Among `values`, (n, d). `others` are the same rows' columns that `relatives` count."""
        i, j = np.divmod(_outside(for_kernels(values), self.unquestioned), values.shape[1])
        if not len(i):
            return FarCells(i, j, np.zeros(0, bool))
        x = values[i, j]
        side = (x > self.centre[j]).astype(np.int64)
        is_far, is_unusual, is_checked = (
            (x < low[j]) | (x > high[j]) for low, high in (self.limits, self.usual, self.checked)
        )
        is_short_code = is_among(x, _SHORT_CODES) & np.isfinite(self.limits[1, j])
        is_sentinel = (is_far | is_unusual) & (is_among(x, _PLACEHOLDERS) | is_short_code)
        with np.errstate(all="ignore"):
            distance = np.abs(x - self.centre[j])
            # The root lets a relative with a lighter tail vouch for a heavier one.
            needed = np.sqrt(np.maximum(distance / self.reach[side, j], 1))
            related = others[i[:, None], self.relatives[j]]
            agreement = (related - self.relative_centre[j]) / self.relative_reach[side, j]
        agreement[is_among(related, SENTINELS)] = np.nan
        is_borne_out = ((agreement >= needed[:, None]) & (related != 0)).any(axis=1)
        is_contradicted = is_checked & (agreement[:, 0] < _CONTRADICTS)
        far = is_sentinel | ((is_far | is_contradicted) & ~is_borne_out)
        # Within the fences, a 99 may be an ordinary value that training happened to lack.
        return FarCells(i[far], j[far], (is_sentinel & (is_far | (x < 0)))[far])

    def could_be_true(self, values: Floats) -> Bools:
        """Of (n, d) values, those that are not absurdly far."""
        low, high = self.centre + _ABSURD * (self.limits - self.centre)
        return (low <= values) & (values <= high)

    def related_to(self, values: Floats, others: Floats, theirs: "Fences") -> "Fences":
        """With relatives among `others`, the columns of `theirs`. `values` and `others` share their rows."""
        some = random_rows(len(values), _CORRELATED_ROWS)
        relatives, correlations = _most_correlated(values[some], None if others is values else others[some])
        signs = np.sign(correlations)
        # Correlation is negative where the sides swap.
        sides = (_SIDES[:, :, None] * signs > 0).astype(np.int64)
        reach = theirs.reach[sides, relatives] * (2 * sides - 1)
        reach = np.where((signs == 0) | (reach == 0), np.inf, reach)
        checked = np.where(np.abs(correlations[:, 0]) >= _CLOSE_CORRELATION, self.checked, self.usual)
        return replace(
            self,
            checked=np.where(np.isfinite(reach[:, :, 0]), checked, _SIDES * np.inf),
            relatives=relatives,
            relative_centre=theirs.centre[relatives] * (signs != 0),
            relative_reach=reach,
        )

    def without(self, columns: list[int]) -> "Fences":
        """With nothing kept of these columns, as if they had been empty. For relatives in the same table."""
        is_kept = ~np.isin(np.arange(len(self.centre)), columns)
        is_related = is_kept[:, None] & is_kept[self.relatives]
        return Fences(
            self.centre * is_kept,
            self.reach * is_kept,
            np.where(is_kept, self.limits, _SIDES * np.inf),
            np.where(is_kept, self.usual, _SIDES * np.inf),
            np.where(is_related[:, 0], self.checked, _SIDES * np.inf),
            self.relatives,
            self.relative_centre * is_related,
            np.where(is_related, self.relative_reach, np.inf),
        )

    def borne_out(self, values: Floats, others: Floats, witnesses: Floats, usual: Floats) -> "Fences":
        """Widened for each group of far values whose rows the `witnesses` single out from the `usual` rows.

        `values` and `others` are as for `far_cells`. `witnesses` are more columns of the same rows.
        """
        far, margins = self.far_cells(values, others), np.zeros(self.limits.shape)
        rows, columns = far.rows[~far.is_sentinel], far.columns[~far.is_sentinel]
        offsets = values[rows, columns] - self.centre[columns]
        for is_high, j in set(zip((offsets > 0).tolist(), columns.tolist(), strict=True)):
            group = np.flatnonzero((columns == j) & ((offsets > 0) == is_high))
            if len(group := group[singled_out(witnesses[rows[group]], usual)]):
                margins[int(is_high), j] = 2.0 ** np.ceil(np.log2(np.abs(offsets[group]).max()) + 1)
        return self.widened(margins) if margins.any() else self

    def including(self, values: Floats) -> "Fences":
        """For one column: widened just enough to believe these values."""
        ends = np.array([[values.min(initial=np.inf)], [values.max(initial=-np.inf)]])
        limits, usual, checked = (
            _SIDES * np.maximum(_SIDES * bounds, _SIDES * ends)
            for bounds in (self.limits, self.usual, self.checked)
        )
        return replace(self, limits=limits, usual=usual, checked=checked)

    def widened(self, margins: Floats) -> "Fences":
        """With each fence at least its margin, (2, d), from the centre."""
        distance = np.maximum(_SIDES * (self.limits - self.centre), margins)
        limits = np.where(margins > 0, self.centre + _SIDES * distance, self.limits)
        return replace(self, limits=limits, checked=np.where(margins > 0, _SIDES * np.inf, self.checked))


def fit_fences(ordered: Floats) -> Fences:
    """Yet to be `related_to` others. `ordered` is (d, n): each column's sample, sorted, gaps last."""
    counts = np.count_nonzero(ordered == ordered, axis=1)
    median, tails = _measure_tails(np.ascontiguousarray(ordered), counts)
    shoulder, reach, fence, farthest = tails
    low, high = rounded_outward(*(median + _SIDES * farthest))
    with np.errstate(all="ignore"):
        usual = np.array([low, high]) + _SIDES * (high - low) / 2
        step = coarse_step(np.where(shoulder > 0, shoulder, np.inf).min(axis=0) / 10)
        centre = np.where(step > 0, np.round(median / step) * step, median)
        # A side with no values, as below a pile of zeros, borrows the other's fence.
        fence = np.where(fence > 0, fence, fence.max(axis=0))
        limits = centre + _SIDES * np.where(
            (counts >= _FEWEST_VALUES) & (fence > 0), _round_up(fence), np.inf
        )
    is_never_negative = low >= 0
    is_skewed = (shoulder[1] > 2 * shoulder[0]) & (median < 2 * reach[0]) | (median == 0)
    usual[0, is_never_negative] = usual[0, is_never_negative].clip(min=0)
    starts_at_zero = is_never_negative & is_skewed & (counts >= _FEWEST_NEVER_NEGATIVE)
    limits[0, starts_at_zero] = limits[0, starts_at_zero].clip(min=0)
    # Zero is out of place below values that keep well clear of it, as a BMI does.
    avoids_zero = (low > shoulder[0]) & (median > 3 * shoulder[0]) & (counts >= _FEWEST_NEVER_NEGATIVE)
    usual[0, avoids_zero] = np.maximum(usual[0], low / 2)[avoids_zero]
    usual[:, counts == 0] = _SIDES * np.inf
    shape = (len(ordered), N_RELATIVES)
    nobody = np.zeros(shape, np.int64), np.zeros(shape), np.full((2, *shape), np.inf)
    # Rounding must not bring 0 into the range of a column that never had it.
    low = np.where((low == 0) & (median > farthest[0]), np.finfo(float).tiny, low)
    return Fences(centre, _round_up(reach), limits, usual, np.array([low, high]), *nobody)


def _round_up(distances: Floats) -> Floats:
    step = coarse_step(distances)
    return np.fmax(np.ceil(distances / step) * step, distances)


def _most_correlated(values: Floats, others: Floats | None) -> tuple[Ints, Floats]:
    """For each column, its relatives among `others`, or else its own table, and their correlations or 0."""
    ranks = unit_ranks(values)
    other_ranks = ranks if others is None else unit_ranks(others)
    least = max(_LEAST_CORRELATION, _LEAST_STANDARD_ERRORS / np.sqrt(len(values)))
    shape = (len(ranks), N_RELATIVES)
    relatives, strongest = np.zeros(shape, np.int64), np.zeros(shape)
    # In a very wide table, a column is compared only with its block.
    for first in range(0, len(ranks), _CORRELATED_COLUMNS):
        block = slice(first, first + _CORRELATED_COLUMNS)
        correlations = ranks[block] @ (ranks[block] if others is None else other_ranks).T
        if others is None:
            np.fill_diagonal(correlations, 0)
        each = np.arange(len(correlations))
        for k in range(N_RELATIVES):
            best = np.abs(correlations).argmax(axis=1)
            relatives[block, k] = best + first * (others is None)
            strongest[block, k] = correlations[each, best]
            correlations[each, best] = 0
    return relatives, strongest * (np.abs(strongest) >= least)


@kernel
def _outside(values: Floats, bounds: Floats) -> Ints:
    """The flat positions of the values beyond their column's `bounds`, (2, d)."""
    (n, d), low, high = values.shape, bounds[0], bounds[1]
    counts, total, found = np.zeros(n, np.int64), 0, 0
    for i in range(n):
        count = 0
        for j in range(d):
            count += (values[i, j] < low[j]) | (values[i, j] > high[j])
        counts[i], total = count, total + count
    positions = np.empty(total, np.int64)
    for i in range(n):
        for j in range(d if counts[i] else 0):
            if values[i, j] < low[j] or values[i, j] > high[j]:
                positions[found] = i * d + j
                found += 1
    return positions


@kernel
def _measure_tails(ordered: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Each column's median, and (4, 2, d) distances from it on each side: the 80% point, the 99% point, the
    fence, and the farthest value within it.

    The ratio of the two points says how heavy the tail is. It puts a normal column's fence near 7 standard
    deviations and a power law's far out. Walking outward, the tail ends at the first value beyond the fence
    of those before it, and the more values lie beyond, the wider that jump must be. The fence is then
    drawn in as far as the last values allow: by Hill's estimate of their tail, a new value passes it a tenth
    as often as it passes the farthest.
    """
    medians, tails = np.zeros(len(ordered)), np.zeros((4, 2, len(ordered)))
    for j in range(len(ordered)):
        column, n = ordered[j], counts[j]
        median = medians[j] = column[n // 2] if n else 0.0
        for side in range(2):
            m, end, inward = 0, side * (n - 1), 1 - 2 * side
            while m < n and (median - column[end + inward * m]) * inward > 0:
                m += 1
            if m == 0:
                continue
            # Values are counted from the end, so `beyond` of them lie farther out.
            start = min(max(m // 10, 2), m // 2)
            shoulder = abs(column[end + inward * max(m // 5, start)] - median)
            reach = shoulder
            for beyond in range(start, -1, -1):
                distance = abs(column[end + inward * beyond] - median)
                if beyond >= max(m // 100, 2):
                    reach = distance
                ratio = max(reach / shoulder, 2.0)
                fence = max(reach * ratio**1.5, distance * ratio**0.75) * (1 + 30 / (m + 10))
                tails[0, side, j], tails[1, side, j] = shoulder, reach
                tails[2, side, j], tails[3, side, j] = fence, distance
                following = abs(column[end + inward * max(beyond - 1, 0)] - median)
                if following > fence * beyond ** (1 / 3):
                    break
            if m - beyond >= 5 * _LAST_VALUES:
                last = np.abs(column[end + inward * (beyond + np.arange(_LAST_VALUES + 1))] - median)
                heaviness = np.mean(np.log(last[:-1] / last[-1]))
                tails[2, side, j] = min(fence, max(distance * 10**heaviness, distance * 1.5, reach * 3))
    return medians, tails
