"""From the arguments of `fit` to the arrays that the layers below learn from."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from nanlearn.core.data import Dataset, Floats, Ints, Predictor, Task
from nanlearn.core.errors import InputError
from nanlearn.estimators.common import MOST_REPEATS, with_counts
from nanlearn.models import Model
from nanlearn.streams.encoded import EveryRow, class_totals, encode_every_row, scale_weights
from nanlearn.streams.scan import Scan
from nanlearn.streams.stream import Stream
from nanlearn.tables import Schema, Target
from nanlearn.tables.frames import as_array


@dataclass(frozen=True)
class Training:
    """The rows of positive weight, encoded.

    target : None for a transformer, whose `data.y` is all zeros.
    kept : each row's position in the caller's table, to line up `groups` and ready-made splits.
    n_rows : the rows of the caller's table.
    groups : as the caller gave them, or as the source's column did.
    every_row : for a table that is streamed. `data` is then a sample, which counts as the caller's table.
    """

    schema: Schema
    target: Target | None
    data: Dataset
    kept: Ints
    n_rows: int
    groups: Any = None
    every_row: EveryRow | None = None

    @property
    def task(self) -> Task:
        return Task(self.schema.levels, self.target.n_classes if self.target else 0)

    @property
    def stream(self) -> Stream | None:
        return self.every_row.chunks() if self.every_row else None

    @property
    def class_totals(self) -> Floats:
        """The weight of each class or, without classes, one total."""
        return self.every_row.class_totals if self.every_row else class_totals(self.data, self.task.n_classes)

    def streamed(self, scan: Scan) -> "Training":
        """With the rows that this is a sample of."""
        schema, target, every_row = encode_every_row(scan, self.schema, self.target)
        data, extra = self.data, scan.extra[self.kept]
        if extra.any():
            # A class that needed extra rows must not gain weight by them.
            codes, n_classes = data.y.astype(np.int64), self.task.n_classes
            due = every_row.class_totals * np.count_nonzero(~extra) / scan.n_rows
            is_rare = np.isin(np.arange(n_classes), codes[extra])
            data = scale_weights(data, np.where(is_rare, due / class_totals(data, n_classes), 1.0))
        return replace(self, schema=schema, target=target, data=data, every_row=every_row)

    def reweighted(self, factors: Floats) -> "Training":
        """With each class's weights in proportion to its factor, and a mean weight of 1."""
        n_rows = self.every_row.n_rows if self.every_row else len(self.data)
        factors = factors * n_rows / (factors @ self.class_totals)
        every_row = self.every_row.scaled(factors) if self.every_row else None
        return replace(self, data=scale_weights(self.data, factors), every_row=every_row)

    def with_counts(self) -> "Training":
        """With weights that can be read as numbers of rows."""
        if not self.every_row:
            return replace(self, data=with_counts(self.data))
        are_repeats = self.every_row.heaviest <= MOST_REPEATS
        return self if are_repeats else self.reweighted(np.ones(len(self.class_totals)))

    def model(self, predictor: Predictor, *, used_sample: bool = False) -> Model:
        assert self.target is not None
        sampled_rows = len(self.data) if used_sample and self.every_row else 0
        return Model(self.schema, self.target, predictor, sampled_rows=sampled_rows)


def as_rows(values: Any) -> Any:
    """`values` as they are, unless they can only be turned into an array, which sparse ones refuse."""
    only_converts = hasattr(values, "__array__") and not isinstance(values, Sized)
    return as_array(values) if only_converts or issparse(values) else values


def take_rows(values: Any, kept: Ints) -> Any:
    """These rows of a table or a column, in the same container."""
    if isinstance(values, Mapping):
        return {name: take_rows(column, kept) for name, column in values.items()}
    if isinstance(values, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return values.take(kept)
    return _safe_indexing(values, kept)


def read_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weight = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers, one for each row: {error}.") from None
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weight.shape}. Give one weight a row: ({n_rows},).")
    if len(bad := np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))):
        raise InputError(
            f"Weights must be finite and not negative, but {len(bad)} are not; the first is {weight[bad[0]]} "
            f"at position {bad[0]}. A weight of 0 leaves a row out."
        )
    if n_rows and not weight.any():
        raise InputError("Every weight is zero, which leaves no row to learn from.")
    return weight
