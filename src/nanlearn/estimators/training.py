"""From the arguments of `fit` to the arrays that the layers below learn from."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from nanlearn.core.data import Dataset, Floats, Ints, Predictor, Task
from nanlearn.core.errors import InputError
from nanlearn.models import Model
from nanlearn.tables import Schema, Target
from nanlearn.tables.frames import as_array


@dataclass(frozen=True)
class Training:
    """The rows of positive weight, encoded.

    target : None for a transformer, whose `data.y` is all zeros.
    kept : each row's position in the caller's table, to line up `groups` and ready-made splits.
    n_rows : the rows of the caller's table.
    """

    schema: Schema
    target: Target | None
    data: Dataset
    kept: Ints
    n_rows: int

    @property
    def task(self) -> Task:
        return Task(self.schema.levels, self.target.n_classes if self.target else 0)

    def model(self, predictor: Predictor) -> Model:
        assert self.target is not None
        return Model(self.schema, self.target, predictor)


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
