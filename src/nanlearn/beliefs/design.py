"""From a table's numbers and codes to the columns that a Gaussian can describe."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from nanlearn.beliefs.sums import Encoded, Marginals, marginal_statistics
from nanlearn.core.chunks import Chunks, in_memory
from nanlearn.core.data import Bools, Dataset, Floats, Ints, Rows
from nanlearn.core.jit import kernel

QUANTITY = -2
ABSENT = -1
MAX_LEVELS = 64
"""A category's rarer levels get no column of their own."""
KNOT_SHARES = np.array([NormalDist().cdf(z) for z in np.linspace(-3, 3, 25)])
KNOT_ROWS = 20_000


@dataclass(frozen=True)
class Design:
    """D encoded columns: the quantities, then the indicators.

    source : (D,), the table column that each reads.
    state : (D,), QUANTITY, or what it indicates: a level's code, or ABSENT.
    centre, scale : (D,), taken off and divided out.
    knots, bends : (quantities, K). To a standardised value is added the line through these points, flat
        past the ends. Without knots, margins keep their shape.
    slope : what then remains of the standardised value itself.
    absent_is_level : if not, a category's gap is NaN across its indicators.
    """

    source: Ints
    state: Ints
    centre: Floats
    scale: Floats
    knots: Floats
    bends: Floats
    slope: float
    absent_is_level: bool = True

    def __post_init__(self) -> None:
        shapes = {array.shape for array in (self.source, self.state, self.centre, self.scale)}
        sound = len(shapes) == 1 and self.source.ndim == 1 and self.knots.ndim == 2
        sound = sound and self.knots.shape == self.bends.shape and bool((self.source >= 0).all())
        if not (sound and np.array_equal(self.state == QUANTITY, np.arange(self.width) < len(self.knots))):
            raise ValueError("A design's arrays do not agree.")

    @property
    def width(self) -> int:
        return len(self.source)

    @property
    def n_quantities(self) -> int:
        return len(self.knots)

    @cached_property
    def _columns_read(self) -> int:
        return int(self.source.max(initial=-1)) + 1

    def encode(self, rows: Rows) -> Floats:
        """(n, D). An absent quantity is NaN, and so is all that comes from an unavailable cell."""
        values = np.require(rows.values, np.float64, ["C", "W"])
        if values.shape[1] < self._columns_read:
            raise ValueError(f"Expected {self._columns_read} columns or more, got {values.shape[1]}.")
        Z = np.empty((len(values), self.width))
        _encode(
            values, self.source, self.state, self.centre, self.scale, self.knots, self.bends, self.slope, Z
        )
        if not self.absent_is_level:
            Z[:, self.n_quantities :][
                np.isnan(values[:, self.source[self.n_quantities :]])
                & (self.state[self.n_quantities :] > ABSENT)
            ] = np.nan
        if rows.unavailable is not None:
            Z[rows.unavailable[:, self.source]] = np.nan
        return Z

    def unavailable(self, rows: Rows) -> Bools | None:
        return None if rows.unavailable is None else rows.unavailable[:, self.source]


class _Tally(NamedTuple):
    marginals: Marginals
    level_weights: Floats


def fit_design(
    X: Floats,
    weight: Floats,
    levels: tuple[int, ...],
    *,
    normalise: float = 0.0,
    mask_columns: bool = False,
    absent_is_level: bool = True,
    chunks: Chunks[Dataset] | None = None,
) -> Design:
    """Standardise the quantities and give each category's levels, and its absence, an indicator.

    normalise : how far margins go from their own shape (0) to the normal one (1).
    mask_columns : whether a quantity's absence gets an indicator too.
    chunks : all the rows, if X is only a sample of them.
    """
    origin = _first_observed(X)
    chunks = chunks or in_memory(Dataset(X, weight, weight))
    marginals, level_weights = chunks.sum(_tally, levels, origin)
    sd = np.sqrt(
        np.maximum(marginals.squares / np.maximum(marginals.observed, 1e-300) - marginals.mean**2, 0)
    )
    # A spread at the level of rounding is none.
    quantities = np.flatnonzero((np.array(levels) == 0) & (sd > 1e-14 * np.abs(origin)))
    centre, scale = (origin + marginals.mean)[quantities], sd[quantities]

    indicators: list[tuple[int, int, float]] = []
    absent_share = 1 - marginals.observed / marginals.rows
    for j, shares in enumerate(np.split(level_weights / marginals.rows, np.cumsum(levels))[:-1]):
        if levels[j]:
            indicators += [
                (j, *state)
                for state in _indicated_states(np.append(absent_share[j] * absent_is_level, shares))
            ]
        elif mask_columns and 1e-9 < absent_share[j] < 1 - 1e-9:
            indicators.append((j, ABSENT, absent_share[j]))
    source, state, share = np.array(indicators).reshape(-1, 3).T

    # Little of a column's own scale is left once it bends at all, or one outlier would lever a linear fit.
    slope = 0.1 * (1 - normalise) if normalise else 1.0
    knots = bends = np.empty((len(quantities), 0))
    if normalise and len(quantities):
        some = slice(None, None, -(-len(X) // KNOT_ROWS))
        sample = (X[some, quantities] - centre) / scale
        knots, scores = np.stack([_normal_scores(column, weight[some]) for column in sample.T], axis=1)
        bends = normalise * scores + (1 - normalise - slope) * 2 * np.arcsinh(knots / 2)
    return Design(
        np.append(quantities, source).astype(np.int64),
        np.append(np.full(len(quantities), QUANTITY), state).astype(np.int64),
        np.append(centre, share),
        np.append(scale, np.ones(len(share))),
        knots,
        bends,
        slope,
        absent_is_level,
    )


def _first_observed(X: Floats) -> Floats:
    first = X[0].copy()
    for j in np.flatnonzero(np.isnan(first)):
        first[j] = X[np.argmin(np.isnan(X[:, j])), j]
    return np.nan_to_num(first)


def _tally(chunk: Dataset, levels: tuple[int, ...], origin: Floats) -> _Tally:
    level_weights: list[Any] = [np.empty(0)]
    for j in np.flatnonzero(levels):
        codes = np.nan_to_num(chunk.X[:, j], nan=-1).astype(np.int64) + 1
        level_weights.append(np.bincount(codes, chunk.weight, levels[j] + 1)[1:])
    return _Tally(marginal_statistics(Encoded(chunk.X, chunk.weight), origin), np.concatenate(level_weights))


def _indicated_states(shares: Floats) -> list[tuple[int, float]]:
    """`shares` starts with that of absence. Of two states one suffices, and a lone state says nothing."""
    seen = np.flatnonzero(shares > 1e-9)
    if len(seen) <= 2:
        seen = seen[1:]
    commonest = np.argsort(-shares[seen].round(9), kind="stable")[:MAX_LEVELS]
    return [(index - 1, shares[index]) for index in np.sort(seen[commonest])]


def _normal_scores(column: Floats, weight: Floats) -> Floats:
    """(2, K): knots among the observed values, and the normal quantiles of their mid-ranks."""
    order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
    if not len(order):
        return np.zeros((2, len(KNOT_SHARES)))
    values, below = column[order], np.append(0, np.cumsum(weight[order])) / weight[order].sum()
    knots = values[np.searchsorted(below[1:], KNOT_SHARES + 1e-9)]
    ranks = (
        below[np.searchsorted(values, knots, "left")] + below[np.searchsorted(values, knots, "right")]
    ) / 2
    return np.array([knots, [NormalDist().inv_cdf(rank) for rank in ranks]])


@kernel
def _encode(
    X: Floats,
    source: Ints,
    state: Ints,
    centre: Floats,
    scale: Floats,
    knots: Floats,
    bends: Floats,
    slope: float,
    Z: Floats,
) -> None:
    n_quantities, n_knots = knots.shape
    for i in range(len(X)):
        for j in range(n_quantities):
            Z[i, j] = (X[i, np.uint64(source[j])] - centre[j]) / scale[j]
        for j in range(n_quantities if n_knots else 0):
            z, above = Z[i, j], 0
            for k in range(n_knots):
                above += knots[j, k] < z
            if above == 0 or above == n_knots:
                bend = bends[j, max(above - 1, 0)]
            else:
                share = (z - knots[j, above - 1]) / (knots[j, above] - knots[j, above - 1])
                bend = bends[j, above - 1] + share * (bends[j, above] - bends[j, above - 1])
            Z[i, j] = slope * z + bend
        for j in range(n_quantities, len(source)):
            x = X[i, source[j]]
            Z[i, j] = (np.isnan(x) if state[j] == ABSENT else x == state[j]) - centre[j]
