"""Every row of a streamed table as numbers, and the figures that a sample would get wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nanlearn.core.chunks import CHUNK_CELLS, in_memory
from nanlearn.core.data import Dataset, Floats, stacked
from nanlearn.core.jit import for_kernels
from nanlearn.families import Family, SquaredError
from nanlearn.families.strata import scale_weights, stratum_totals
from nanlearn.streams.disk_cache import FLOAT_BYTES
from nanlearn.streams.roles import ColumnRoles
from nanlearn.streams.scan import Scan
from nanlearn.streams.sources import in_batch
from nanlearn.streams.stream import Stream
from nanlearn.tables import Schema, Target
from nanlearn.tables.learning import Encoded, TableOptions, encode_uncoded, finished
from nanlearn.tables.outcomes import LeftOut, has_far_target, with_rare_outcomes

_FRACTIONAL = (0.0, np.inf)
_MOST_FAR = 1000


@dataclass(frozen=True)
class EveryRow:
    """batches : of `Dataset`, none of them empty.

    stratum_totals : the weight of each stratum, such as a class.
    whole_weights : their `whole_range`.
    """

    batches: Stream
    n_bytes: int
    stratum_totals: Floats
    whole_weights: tuple[float, float]

    def chunks(self, cells: int = CHUNK_CELLS) -> Stream:
        return self.batches.flat_map(_slices, cells).named("Learning from every row, pass {}")

    def scaled(self, family: Family, factors: Floats) -> "EveryRow":
        """With each row's weight multiplied by its stratum's factor."""
        return replace(
            self,
            batches=self.batches.map(scale_weights, family, factors),
            stratum_totals=self.stratum_totals * factors,
            whole_weights=_FRACTIONAL,
        )


def whole_range(weight: Floats) -> tuple[float, float]:
    """The least and the greatest weight, or 0 and infinity if any is not a whole number."""
    is_whole = (weight == weight.round()).all()
    return (weight.min(initial=np.inf), weight.max(initial=0)) if is_whole else _FRACTIONAL


@dataclass(frozen=True)
class _Outcomes:
    """`far` has the first of the `n_far` rows whose target is not believed. The rest is of the other rows."""

    far: Dataset
    n_far: int
    n_rows: int
    stratum_totals: Floats
    y_range: tuple[float, float]
    whole_weights: tuple[float, float]

    def __add__(self, other: "_Outcomes") -> "_Outcomes":
        weights = (*self.whole_weights, *other.whole_weights)
        return _Outcomes(
            stacked([self.far, other.far])[:_MOST_FAR],
            self.n_far + other.n_far,
            self.n_rows + other.n_rows,
            self.stratum_totals + other.stratum_totals,
            (min(self.y_range[0], other.y_range[0]), max(self.y_range[1], other.y_range[1])),
            (min(weights[::2]), max(weights[1::2])),
        )


def encode_every_row(scan: Scan, sample: Encoded, options: TableOptions) -> tuple[Encoded, EveryRow]:
    """The sample with its schema `finished` on every row, and those rows."""
    schema, target = sample.schema, sample.target
    n_bytes = FLOAT_BYTES * scan.n_rows * (len(schema.columns) + 2)
    encoded = scan.batches.map(in_batch, _encode, scan.roles, schema, target).flat_map(_unless_empty)
    batches = encoded.named("Encoding").cached(n_bytes).named("Measuring")
    family = target.family if target else SquaredError()
    found: _Outcomes = batches.sum(_outcomes, schema, family)
    if (schema := with_rare_outcomes(schema, found.far, sample.data)) is not sample.schema:
        found = batches.sum(_outcomes, schema, family)
    pa.default_memory_pool().release_unused()  # Arrow would hold on to it throughout the fit.
    if found.n_far:
        batches = batches.flat_map(_believed_rows, schema)
    target = target and target.spanning(*found.y_range)
    left_out = LeftOut(scan.n_rows - found.n_rows - found.n_far, found.n_far, found.far.y.tolist())
    sample, revision = finished(
        sample._replace(schema=schema, target=target, left_out=left_out), options, batches
    )
    return sample, EveryRow(batches.map(revision), n_bytes, found.stratum_totals, found.whole_weights)


def _encode(table: pa.Table, roles: ColumnRoles, schema: Schema, target: Target | None) -> Dataset:
    y = roles.outcome(table) if target else None
    weight = table[roles.weight].to_numpy().astype(float) if roles.weight else np.ones(len(table))
    return encode_uncoded(table.drop_columns(roles.names), y, weight, schema, target)[0]


def _unless_empty(data: Dataset) -> list[Dataset]:
    return [data] if len(data) else []


def _believed_rows(data: Dataset, schema: Schema) -> list[Dataset]:
    is_far = has_far_target(schema, data)
    return _unless_empty(data[~is_far] if is_far.any() else data)


def _outcomes(data: Dataset, schema: Schema, family: Family) -> _Outcomes:
    is_far = has_far_target(schema, data)
    far, data = data[is_far], data[~is_far] if is_far.any() else data
    totals, y_range = stratum_totals(data, family), (data.y.min(initial=0), data.y.max(initial=0))
    return _Outcomes(far[:_MOST_FAR], len(far), len(data), totals, y_range, whole_range(data.weight))


def _slices(data: Dataset, cells: int) -> Sequence[Dataset]:
    # Dask hands over read-only arrays, for which numba would compile every kernel again.
    return in_memory(Dataset(*map(for_kernels, (data.X, data.y, data.weight))), cells).chunks
