"""The values that a quantity can take, as a rising function of a standard normal score.

A value at which rows pile up, such as 0 or a point of a scale, is a flat stretch of that function. So yes/no,
ordinal, piled-up, skewed and bounded columns are all one kind of thing.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.gaps import are_bounded, limits_of
from nanlearn.core.privacy import fewest_rows, rounded_outward

FARTHEST_SCORE = 8.0
FEW_VALUES = 12
"""A column with no more distinct values takes no others."""
PILE_SHARE = 0.05
KNOTS_A_UNIT = 6
"""Along the score."""
REACH = 0.25
"""Draws may pass the recorded range by this share of its width."""
FULL_MARKS = (1.0, 10.0, 100.0)
MOST_DECIMALS = 4
TURNBULL_STEPS = 50


@dataclass(frozen=True)
class Margin:
    """The line through the points (`scores`, `values`). None is the value of fewer than five rows.

    decimals : those to which the column is recorded, or -1 if it is not rounded.
    """

    scores: Floats
    values: Floats
    decimals: int

    def __post_init__(self) -> None:
        if self.scores.ndim != 1 or self.scores.shape != self.values.shape or len(self.scores) < 2:
            raise ValueError("A margin needs a score for each of its values.")

    @property
    def piles(self) -> Floats:
        """The values that have a probability of their own."""
        return np.unique(self.values[1:][np.diff(self.values) == 0])

    @property
    def is_discrete(self) -> bool:
        return bool(np.all((np.diff(self.values) == 0) | (np.diff(self.scores) == 0)))

    def value_at(self, scores: Floats) -> Floats:
        return np.interp(scores, self.scores, self.values)

    def score_of(self, values: Floats, side: Literal["left", "right"]) -> Floats:
        """The lowest or the highest score that gives each value. Infinite past the ends."""
        after = np.searchsorted(self.values, values, side)
        right = after.clip(1, len(self.values) - 1)
        with np.errstate(all="ignore"):
            share = (values - self.values[right - 1]) / (self.values[right] - self.values[right - 1])
            scores = self.scores[right - 1] + share * (self.scores[right] - self.scores[right - 1])
        return np.where(after == 0, -np.inf, np.where(after == len(self.values), np.inf, scores))

    def value_range(self, cells: Floats) -> Floats:
        """(2, ...): the values that recorded or bounded cells leave possible. Any, for another gap.

        Values of very few rows are left out of a margin. A cell past its end counts as that end, which may be
        a pile: as the farthest score, it would outweigh dozens of rows.
        """
        return np.where(np.isnan(cells), limits_of(cells), cells).clip(*self.values[[0, -1]])

    def score_range(self, value_range: Floats) -> Floats:
        return np.array([self.score_of(value_range[0], "left"), self.score_of(value_range[1], "right")])

    def smooth_score(self, values: Floats) -> Floats:
        """A score without jumps, for numbers such as means that need not be values of the column."""
        points, which, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        scores = (
            np.bincount(which, np.where(counts[which] > 1, self.scores.clip(-3, 3), self.scores)) / counts
        )
        return np.interp(values, points, np.maximum.accumulate(scores))

    def nearest_possible(self, values: Floats) -> Floats:
        if self.is_discrete:
            piles = self.piles
            return piles[np.searchsorted((piles[1:] + piles[:-1]) / 2, values)]
        return values if self.decimals < 0 else values.round(self.decimals)

    def within(self, rounded: Floats, exact: Floats, cells: Floats) -> Floats:
        """The `rounded` values, but in bounded `cells` whole numbers in their range, or else `exact` ones.

        An instrument's decimals are too few for what lies below its limit.
        """
        if not (is_bounded := are_bounded(cells)).any():
            return rounded
        low, high = limits_of(cells)
        is_count = (self.decimals == 0 or self.is_discrete) & (high > 1)
        return np.where(
            is_bounded, np.where(is_count, rounded.clip(np.ceil(low), np.floor(high)), exact), rounded
        )

    def shifted(self, values: Floats, offsets: Floats, rng: np.random.Generator) -> Floats:
        """Possible values that lie `offsets` from these on average, unless a scale's end is in the way."""
        if self.is_discrete:
            piles = self.piles
            position = np.interp(values + offsets, piles, np.arange(len(piles)))
            return piles[np.floor(position + rng.random(len(values))).astype(int).clip(max=len(piles) - 1)]
        values, step = self.nearest_possible(values), 0 if self.decimals < 0 else 10.0**-self.decimals
        return self.nearest_possible(
            values + offsets + step * (offsets != 0) * (rng.random(len(values)) - 0.5)
        )


def fit_margin(column: Floats, weight: Floats, n_rows: int) -> Margin | None:
    """Of a column's recorded and bounded cells, in a table of `n_rows`. None if they are too few."""
    from scipy.special import ndtri

    recorded, (low, high) = ~np.isnan(column), limits_of(column)
    values, which, counts = np.unique(column[recorded], return_inverse=True, return_counts=True)
    if len(values) < 2:
        return None
    is_bounded, decimals = are_bounded(column), _decimals(values)
    shares = _turnbull(
        values, np.bincount(which, weight[recorded]), low[is_bounded], high[is_bounded], weight[is_bounded]
    )
    edges = ndtri(np.cumsum(shares)[:-1].clip(0, 1)).clip(-FARTHEST_SCORE, FARTHEST_SCORE)
    fewest = fewest_rows(n_rows)
    is_pile = (counts >= fewest) & (counts > 1)
    if len(values) <= FEW_VALUES and 10 * counts[is_pile].sum() >= 9 * counts.sum() and not is_bounded.any():
        cuts = np.concatenate([[-FARTHEST_SCORE], edges[1:][is_pile][:-1], [FARTHEST_SCORE]])
        return Margin(np.repeat(cuts, 2)[1:-1], np.repeat(values[is_pile], 2), -1)
    is_pile &= (counts >= FEW_VALUES) & _stands_out(shares[1:-1])
    middles = ndtri(np.cumsum(shares)[1:-1] - shares[1:-1] / 2)
    if len(points := _knots(values, counts, is_pile, edges, middles, fewest)) < 2:
        return None
    scores, knots = np.transpose(points)
    floor, ceiling = _limits(values, is_pile, np.isinf(high[is_bounded]).any())
    if np.isfinite(high).any():
        floor = low[is_bounded & np.isfinite(high)].min()
    elif values[0] > 0 and decimals >= 0:
        floor = max(floor, 10.0**-decimals)  # or rounding could give a 0
    lower, upper = _tail(-scores[::-1], -knots[::-1], -floor), _tail(scores, knots, ceiling)
    scores, knots = np.hstack([-lower[:, ::-1], [scores, knots], upper])
    return Margin(np.maximum.accumulate(scores), np.maximum.accumulate(knots), decimals)


def _turnbull(values: Floats, weights: Any, low: Floats, high: Floats, bounded: Floats) -> Floats:
    """The share of the rows below all `values`, at each, and above all (Turnbull, 1976).

    Each bounded cell's weight is shared out over its range, in proportion to what lies there.
    """
    known, size = np.pad(weights, 1), len(values) + 2
    is_above = np.isinf(high)
    first = np.where(is_above, np.searchsorted(values, low, "left") + 1, 0)
    last = np.where(is_above, size, np.searchsorted(values, high, "right") + 1)
    shares = known + np.bincount(is_above * (size - 1), bounded, size)
    for _ in range(TURNBULL_STEPS if len(bounded) else 0):
        below = np.append(0, np.cumsum(shares))
        rates = bounded / (below[last] - below[first])
        shares = (
            known
            + shares
            * np.cumsum(np.bincount(first, rates, size + 1) - np.bincount(last, rates, size + 1))[:-1]
        )
    return shares.clip(0) / shares.sum()


def _stands_out(shares: Floats) -> Bools:
    """Frequent values, and an end that is far commoner than the values beside it."""
    stands_out = shares >= PILE_SHARE
    stands_out[[0, -1]] |= shares[[0, -1]] > 3 * np.array([shares[1:6].max(), shares[-6:-1].max()])
    return stands_out


def _knots(
    values: Floats, counts: Ints, is_pile: Bools, edges: Floats, middles: Floats, fewest: int
) -> list[tuple[float, float]]:
    """Both ends of each pile and, between piles, the mean score and value of groups of rows."""
    knots, below = [], np.append(0, np.cumsum(counts))
    for pile, stop in pairwise([-1, *np.flatnonzero(is_pile), len(values)]):
        if pile >= 0:
            knots += [(edges[pile], values[pile]), (edges[pile + 1], values[pile])]
        start = pile + 1
        while below[stop] - below[start] >= fewest:
            # The group after a pile is as small as it may be, as the values may resume far from the pile.
            width = 0 if start == pile + 1 else 1 / KNOTS_A_UNIT
            end = min(
                max(below.searchsorted(below[start] + fewest), middles.searchsorted(middles[start] + width)),
                stop,
            )
            group = slice(start, end if below[stop] - below[end] >= fewest else stop)
            share = counts[group] / counts[group].sum()
            knots.append((middles[group] @ share, values[group] @ share))
            start = group.stop
    return knots


def _limits(values: Floats, is_pile: Bools, goes_higher: bool) -> tuple[float, float]:
    """What no draw may pass. A cell such as ">1000" shows that its column `goes_higher`."""
    low, high = values[[0, -1]]
    floor, ceiling = rounded_outward(low - REACH * (high - low), high + REACH * (high - low))
    floor = low if is_pile[0] else floor
    ceiling = np.inf if goes_higher else high if is_pile[-1] else ceiling
    if low >= 0:
        floor = max(floor, 0.0)
        ceiling = min(
            [ceiling, *(mark for mark in FULL_MARKS if 0.9 * mark < high <= mark and not goes_higher)]
        )
    return floor, ceiling


def _tail(scores: Floats, knots: Floats, limit: float) -> Floats:
    """(2, K): points past the last knot. They go on at the slope of the last unit of score, and level off
    toward the limit, which they reach only if it is a pile."""
    inner = min(int(scores.searchsorted(scores[-1] - 1)), len(scores) - 2)
    slope = (knots[-1] - knots[inner]) / max(scores[-1] - scores[inner], 1e-9)
    steps = max(FARTHEST_SCORE - scores[-1], 0) * np.linspace(0, 1, 13)[1:] ** 2
    room = limit - knots[-1]
    rise = -room * np.expm1(-slope * steps / room) if 0 < room < np.inf else slope * steps * (room > 0)
    return np.array([scores[-1] + steps, knots[-1] + rise])


def _decimals(values: Floats) -> int:
    for decimals in range(MOST_DECIMALS + 1):
        if np.all(np.abs(values.round(decimals) - values) <= 1e-7 * np.abs(values)):
            return decimals
    return -1
