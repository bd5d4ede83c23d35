"""From a table's numbers and codes to the columns that a Gaussian can describe."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nanlearn.beliefs.margins import SLOPES, Margins, fit_margins
from nanlearn.beliefs.ranges import ranged
from nanlearn.beliefs.sums import Encoded, Marginals, marginal_statistics
from nanlearn.core.chunks import Chunks, even_slices, in_memory
from nanlearn.core.data import Bools, Dataset, Floats, Ints, Rows
from nanlearn.core.gaps import (
    IGNORABLE,
    INDICATED,
    ROLE_SHIFT,
    SIGNATURE,
    SIGNATURE_SHIFT,
    are_bounded,
    is_bounded,
    kinds_of,
    limits_of,
    roles_of,
)
from nanlearn.core.jit import for_kernels, kernel
from nanlearn.core.privacy import FEWEST_ROWS_AMONG_MANY, MANY_LEVELS, are_many, fewest_rows
from nanlearn.core.samples import random_rows
from nanlearn.core.simd import LANES, aligned_zeros, broadcast, is_above, load, store

QUANTITY = -2
ABSENT = -1
FIRST_KIND = -3
"""The state of a gap of kind k (see `core.gaps`) is `FIRST_KIND - k`."""
KNOT_ROWS, KNOT_CELLS = 20_000, 2**18
"""Margins are fitted on this many rows, and on this many cells at a time."""
FARTHEST = 1e9
"""Standard deviations. Farther values would overflow on their way through a head."""
SAFE_SIZE = 1e60
"""Values within this factor of 1 can be squared and summed as they are."""
GLANCE_ROWS = 64
BLOCK_ROWS = 64
_NONE = 1e-9
"""A share of the rows below this is rounding."""


@dataclass(frozen=True)
class Encoder:
    """D encoded columns: the quantities, then the indicators.

    source : (D,), the table column that each reads.
    state : (D,), QUANTITY, or what it indicates: a level's code, ABSENT, or a kind of gap.
    centre, scale : (D,), taken off and divided out.
    knots, offsets : (quantities, K). To a standardised value is added the line through these points, flat
        past the ends. Without knots, margins keep their shape.
    slope : what then remains of the standardised value itself.
    absent_is_level : if not, a category's gap is NaN across its indicators.
    """

    source: Ints
    state: Ints
    centre: Floats
    scale: Floats
    knots: Floats
    offsets: Floats
    slope: float
    absent_is_level: bool = True

    def __post_init__(self) -> None:
        shapes = {array.shape for array in (self.source, self.state, self.centre, self.scale)}
        sound = len(shapes) == 1 and self.source.ndim == 1 and self.knots.ndim == 2
        sound = sound and self.knots.shape == self.offsets.shape and bool((self.source >= 0).all())
        quantities = np.flatnonzero(self.state == QUANTITY)
        if not (sound and np.array_equal(quantities, np.arange(len(self.knots)))):
            raise ValueError("An encoder's arrays do not agree.")

    @property
    def width(self) -> int:
        return len(self.source)

    @property
    def n_quantities(self) -> int:
        return len(self.knots)

    @cached_property
    def kinds(self) -> Ints:
        """The columns that indicate one kind of gap."""
        return np.flatnonzero(self.state <= FIRST_KIND)

    @cached_property
    def _columns_read(self) -> int:
        return int(self.source.max(initial=-1)) + 1

    @cached_property
    def _segments(self) -> Floats:
        """(quantities, K + 1, 3). For a value above k knots: a point of its line, and the line's gradient."""
        gradients = np.zeros((self.n_quantities, self.knots.shape[1] + 1))
        widths = np.diff(self.knots)
        np.divide(np.diff(self.offsets), widths, out=gradients[:, 1:-1], where=widths > 0)
        starts, heights = (np.hstack([table[:, :1], table]) for table in (self.knots, self.offsets))
        return np.ascontiguousarray(np.stack([starts, heights, gradients], axis=2))

    @cached_property
    def _lookup(self) -> tuple[Ints, Ints, Ints, Floats]:
        """The table columns that have indicators, where each one's slots start, and each slot's effect: an
        encoded column and its value.

        The slots are for a gap, for each level and for any other value. One with no indicator rewrites
        another of its column as unset, which spares the kernel a branch.
        """
        indicators = np.flatnonzero(self.state >= ABSENT)
        columns, first, which = np.unique(self.source[indicators], return_index=True, return_inverse=True)
        slots, sizes = self.state[indicators] - ABSENT, np.zeros(len(columns), np.int64)
        np.maximum.at(sizes, which, slots + 2)
        starts, places = np.append(0, np.cumsum(sizes)), np.repeat(indicators[first], sizes)
        is_set = np.zeros(len(places))
        places[starts[which] + slots], is_set[starts[which] + slots] = indicators, 1
        return columns, starts, places, is_set - self.centre[places]

    def encode(self, rows: Rows) -> Floats:
        """(n, D). An absent quantity is NaN, and so is all that comes from an unavailable cell.

        The NaN of a bounded cell carries its encoded range.
        """
        values = for_kernels(rows.values)
        if values.shape[1] < self._columns_read:
            raise ValueError(f"Expected {self._columns_read} columns or more, got {values.shape[1]}.")
        Z, count = np.empty((len(values), self.width)), self.n_quantities
        if count < self.width:
            _indicate(values, *self._lookup, -self.centre[count:], Z)
        has_bounds = _standardise(values, self.source[:count], self.centre, self.scale, Z)
        if len(kinds := self.kinds):
            cells = values[:, self.source[kinds]]
            is_kind = np.isnan(cells) & (kinds_of(cells) == FIRST_KIND - self.state[kinds])
            Z[:, kinds] = is_kind - self.centre[kinds]
        if self.knots.size:
            _transform_margins(Z, self.knots, self._segments, self.slope)
        if has_bounds:
            self._write_ranges(values[:, self.source[:count]], Z)
        if not self.absent_is_level and len(levels := np.flatnonzero(self.state > ABSENT)):
            _spread(np.isnan(values), self.source, levels, np.nan, Z)
        return self._where_unavailable(rows, np.nan, Z)

    def _write_ranges(self, quantities: Floats, Z: Floats) -> None:
        for k in np.flatnonzero(are_bounded(quantities).any(axis=0)):
            rows = np.flatnonzero(are_bounded(quantities[:, k]))
            low, high = ends = (limits_of(quantities[rows, k]) - self.centre[k]) / self.scale[k]
            if self.knots.size:
                finite = ends.clip(-FARTHEST, FARTHEST)
                mapped = self.slope * finite + np.interp(finite, self.knots[k], self.offsets[k])
                # Where a margin ends, as a logarithm does above 0, the range has no end.
                is_open = (low < self.knots[k, 0]) & np.isfinite(high) & (self.slope < 1), np.isinf(high)
                low, high = np.where(np.isinf(ends) | is_open, [[-np.inf], [np.inf]], mapped)
            Z[rows, k] = ranged(np.minimum(low, FARTHEST), np.maximum(high, -FARTHEST))

    def unavailable(self, rows: Rows) -> Bools | None:
        if rows.unavailable is None:
            return None
        return self._where_unavailable(rows, True, np.zeros((len(rows), self.width), bool))

    def _where_unavailable(self, rows: Rows, value: float, encoded: NDArray[Any]) -> NDArray[Any]:
        if rows.unavailable is not None:
            if rows.unavailable.shape != rows.values.shape:
                raise ValueError("The unavailable cells must be shaped like the values.")
            _spread(for_kernels(rows.unavailable, bool), self.source, np.arange(self.width), value, encoded)
        return encoded


class _Totals(NamedTuple):
    """Sums of weights. `indicated` is by column and kind."""

    n_rows: int
    marginals: Marginals
    levels: Floats
    ignorable: Floats
    indicated: Counter[tuple[int, int]]


def fit_encoder(
    X: Floats,
    weight: Floats,
    levels: tuple[int, ...],
    *,
    margins: Margins = "linear",
    mask_columns: bool = False,
    absent_is_level: bool = True,
    chunks: Chunks[Dataset] | None = None,
    table_rows: float = 0,
) -> Encoder:
    """Standardise the quantities and give each category's levels, and its absence, an indicator.

    So does each kind of gap whose role asks for one.

    mask_columns : whether a quantity's absence gets an indicator too, unless its gaps are all ignorable.
    chunks : all the rows, if X is only a sample of them.
    table_rows : if X is a fold, those of its table. It must judge levels to be many as the final fit will.
    """
    size = magnitudes(X)
    unit = np.where(_is_ordinary(size) | (size == 0), 1.0, size)
    origin = _first_observed(X) / unit
    chunks = chunks or in_memory(Dataset(X, weight, weight))
    totals = chunks.sum(_totals, levels, origin, unit)
    marginals = totals.marginals
    sd = np.sqrt(
        np.maximum(marginals.squares / np.maximum(marginals.observed, 1e-300) - marginals.mean**2, 0)
    )
    # A spread at the level of rounding is none.
    quantities = np.flatnonzero((np.array(levels) == 0) & (sd > 1e-14 * np.abs(origin)))
    centre, scale = (unit * (origin + marginals.mean))[quantities], (unit * sd)[quantities]

    source, state, share = _indicators(totals, levels, mask_columns, absent_is_level, table_rows).T

    knots = offsets = np.empty((len(quantities), 0))
    if margins != "linear" and len(quantities):
        some = random_rows(len(X), KNOT_ROWS)
        knots, offsets = np.hstack(
            [
                fit_margins(margins, X[np.ix_(some, quantities[k])], weight[some], centre[k], scale[k])
                for k in even_slices(len(quantities), KNOT_CELLS // len(some))
            ]
        )
    return Encoder(
        np.append(quantities, source).astype(np.int64),
        np.append(np.full(len(quantities), QUANTITY), state).astype(np.int64),
        np.append(centre, share),
        np.append(scale, np.ones(len(share))),
        knots,
        offsets,
        SLOPES[margins],
        absent_is_level,
    )


def magnitudes(X: Floats) -> Floats:
    """A power of two near each column's largest size, or 0. Divided by it, squares stay in range."""
    size = np.fmax.reduce(np.abs(X[random_rows(len(X), GLANCE_ROWS)]), initial=0)
    if len(odd := np.flatnonzero(~_is_ordinary(size))):
        size[odd] = np.fmax.reduce(np.abs(X[:, odd]), initial=0)
    return np.ldexp(size > 0, np.frexp(size)[1] - 1, dtype=np.float64)


def _is_ordinary(size: Floats) -> Bools:
    return (size > 1 / SAFE_SIZE) & (size < SAFE_SIZE)


def _first_observed(X: Floats) -> Floats:
    first = X[np.isnan(X[:GLANCE_ROWS]).argmin(axis=0), np.arange(X.shape[1])]
    for j in np.flatnonzero(np.isnan(first)):
        first[j] = X[np.argmin(np.isnan(X[:, j])), j]
    return np.nan_to_num(first)


def _totals(chunk: Dataset, levels: tuple[int, ...], origin: Floats, unit: Floats) -> _Totals:
    X, weight = for_kernels(chunk.X), chunk.weight
    level_weights: list[Any] = [np.empty(0)]
    for j in np.flatnonzero(levels).tolist():
        codes = np.fmax(X[:, j], -1).astype(np.int64) + 1
        level_weights.append(np.bincount(codes, weight, levels[j] + 1)[1:])
    ignorable, has_indicated = _role_weights(X.view(np.int64), for_kernels(weight))
    indicated: dict[tuple[int, int], Any] = {}
    for j in np.flatnonzero(has_indicated).tolist():
        by_kind = np.bincount(kinds_of(X[:, j]), weight * (roles_of(X[:, j]) == INDICATED))
        indicated |= {(j, kind): by_kind[kind] for kind in np.flatnonzero(by_kind).tolist()}
    marginals = marginal_statistics(Encoded(X if (unit == 1).all() else X / unit, weight), origin)
    return _Totals(len(X), marginals, np.concatenate(level_weights), ignorable, Counter(indicated))


def _indicators(
    totals: _Totals, levels: tuple[int, ...], mask_columns: bool, absent_is_level: bool, table_rows: float
) -> Floats:
    """One row for each indicator: its table column, its state and that state's share of the rows."""
    weight = totals.marginals.rows
    n_rows, absent = max(weight, totals.n_rows), 1 - totals.marginals.observed / weight
    kinds: list[dict[int, float]] = [{} for _ in levels]
    for (j, kind), total in sorted(totals.indicated.items()):
        kinds[j][FIRST_KIND - kind] = total / weight
    indicators: list[tuple[int, int, float]] = []
    for j, shares in enumerate(np.split(totals.levels / weight, np.cumsum(levels))[:-1]):
        states = kinds[j]
        needs_mask = mask_columns and absent[j] - totals.ignorable[j] / weight > _NONE
        if states and (absent[j] - sum(states.values())) * n_rows < fewest_rows(n_rows) - 0.5:
            # With hardly any other gaps, absence itself stands for the commonest kind.
            del states[max(states, key=states.__getitem__)]
            needs_mask = True
        if levels[j] == 1 and not absent_is_level:  # A tick box's gap is no unknown level.
            states = ({ABSENT: absent[j]} if _NONE < absent[j] < 1 - _NONE else {}) | states
        elif levels[j]:
            states = (
                _level_states(np.append(absent[j] * absent_is_level, shares), n_rows, table_rows) | states
            )
        elif needs_mask and absent[j] < 1 - _NONE:
            states = {ABSENT: absent[j]} | states
        indicators += [(j, *state) for state in states.items()]
    return np.array(indicators).reshape(-1, 3)


def _level_states(shares: Floats, n_rows: float, table_rows: float) -> dict[int, float]:
    """The commonest states, if they have enough rows. `shares` starts with that of absence."""
    seen = np.flatnonzero(shares > _NONE)
    if len(seen) <= 2:  # Of two states one suffices, and a lone state says nothing.
        seen = seen[1:]
    else:
        has_many = are_many(len(shares) - 1, max(n_rows, table_rows))
        fewest = FEWEST_ROWS_AMONG_MANY if has_many else fewest_rows(n_rows)
        seen = seen[(shares[seen] * n_rows > fewest - 0.5) | (fewest == 1)]
    commonest = np.argsort(-shares[seen].round(9), kind="stable")[:MANY_LEVELS]
    return {index - 1: shares[index] for index in np.sort(seen[commonest])}


@kernel
def _role_weights(bits: Ints, weight: Floats) -> Floats:
    """(2, d): the weight of each column's ignorable gaps, and of its indicated ones."""
    totals = np.zeros((2, bits.shape[1]))
    ignorable, indicated = totals[0], totals[1]
    tag = SIGNATURE << (SIGNATURE_SHIFT - ROLE_SHIFT)
    for i in range(len(bits)):
        n_with_roles = 0  # Most rows have none, and counting is faster than adding to each column.
        for j in range(bits.shape[1]):
            role = (bits[i, j] >> ROLE_SHIFT) - tag
            n_with_roles += (role == IGNORABLE) | (role == INDICATED)
        for j in range(bits.shape[1] if n_with_roles else 0):
            role = (bits[i, j] >> ROLE_SHIFT) - tag
            ignorable[j] += weight[i] * (role == IGNORABLE)
            indicated[j] += weight[i] * (role == INDICATED)
    return totals


@kernel
def _indicate(
    X: Floats, columns: Ints, starts: Ints, places: Ints, values: Floats, unset: Floats, Z: Floats
) -> None:
    """Write the indicators, which come last. A cell sets one at most."""
    bits, first = X.view(np.int64), np.uint64(Z.shape[1] - len(unset))
    for i in range(len(X)):
        for k in range(len(unset)):
            Z[i, first + np.uint64(k)] = unset[k]
        for c in range(len(columns)):
            j, other = np.uint64(columns[c]), starts[c + 1] - starts[c] - 1
            x = X[i, j]
            slot = int(x + 1 if (x >= 0) & (x < other) else other)
            at = np.uint64(starts[c] + slot * ((x == x) | is_bounded(bits[i, j])))
            Z[i, np.uint64(places[at])] = values[at]


@kernel
def _standardise(X: Floats, source: Ints, centre: Floats, scale: Floats, Z: Floats) -> bool:
    """Write the quantities. Returns whether any cell is bounded."""
    bits, n_bounded = X.ravel().view(np.int64), 0
    for at in range(len(bits)):
        n_bounded += is_bounded(bits[at])
    for i in range(len(X)):
        for j in range(len(source)):
            Z[i, j] = X[i, np.uint64(source[j])]
        for j in range(len(source)):  # apart from the lookups, so that it vectorises
            z = (Z[i, j] - centre[j]) / scale[j]
            Z[i, j] = FARTHEST if z > FARTHEST else -FARTHEST if z < -FARTHEST else z
    return n_bounded > 0


@kernel
def _spread(cells: Bools, source: Ints, chosen: Ints, value: float, encoded: NDArray[Any]) -> None:
    """Write the value in the `chosen` encoded columns, wherever they come from one of the table's `cells`."""
    for i in range(len(cells)):
        is_hit = False
        for j in range(cells.shape[1]):
            is_hit |= cells[i, j]
        for k in range(len(chosen) if is_hit else 0):
            at = np.uint64(chosen[k])
            if cells[i, np.uint64(source[at])]:
                encoded[i, at] = value


@kernel
def _transform_margins(Z: Floats, knots: Floats, segments: Floats, slope: float) -> None:
    """Counts the knots below a vector of rows at a time. A search would mispredict its every branch."""
    values, above = aligned_zeros(BLOCK_ROWS // LANES).ravel(), aligned_zeros(BLOCK_ROWS // LANES).ravel()
    for first in range(0, len(Z), BLOCK_ROWS):
        block = Z[first : first + BLOCK_ROWS]
        for j in range(len(knots)):
            for i in range(len(block)):
                values[i] = block[i, j]
            for i in range(0, len(block), LANES):
                vector, count = load(values, i), broadcast(0.0)
                for k in range(knots.shape[1]):
                    count = count + is_above(vector, broadcast(knots[j, k]))
                store(above, i, count)
            for i in range(len(block)):
                z, at = values[i], np.uint64(np.int64(above[i]))
                block[i, j] = slope * z + segments[j, at, 1] + segments[j, at, 2] * (z - segments[j, at, 0])
