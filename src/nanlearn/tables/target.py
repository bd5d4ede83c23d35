"""The column to predict: its values or classes as numbers, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.data import Dataset, Floats
from nanlearn.core.errors import InputError
from nanlearn.core.jit import for_kernels
from nanlearn.core.wording import count
from nanlearn.families import Family, SquaredError, family_of_classes
from nanlearn.tables import cells as arrays
from nanlearn.tables.column import Column
from nanlearn.tables.frames import as_array, open_column, open_frame
from nanlearn.tables.limits import MAX_CLASSES
from nanlearn.tables.messages import cell_at, notice, quoted
from nanlearn.tables.names import label
from nanlearn.tables.text.reading import Notation, settle

TASKS = ("regression", "classification")
_FEW_CLASSES, _ROWS_PER_CLASS = 10, 5


@dataclass(frozen=True)
class Target:
    """What a model predicts. Made by `infer_target`.

    Attributes
    ----------
    name : str
    labels : tuple of str
        The classes as text, in the order of their codes: 1.0 is "1". Empty for regression.
    dtype : str
        The NumPy type of the classes, or "object" for text.
    never_negative : bool
        For regression, whether no training value was below zero.
    """

    name: str
    labels: tuple[str, ...] = ()
    dtype: str = "float64"
    never_negative: bool = False

    def __post_init__(self) -> None:
        try:
            self.classes  # noqa: B018
        except (TypeError, OverflowError) as error:
            raise ValueError(f"The classes of {quoted(self.name)} do not fit their type.") from error

    @cached_property
    def classes(self) -> np.ndarray | None:
        """The original labels in sorted order, or None for regression."""
        if not self.labels:
            return None
        if self.dtype == "bool":
            return np.array([text.lower() == "true" for text in self.labels])
        if self.dtype not in ("object", "str") and np.dtype(self.dtype).kind not in "fiu":
            raise TypeError(self.dtype)
        return np.array(self.labels).astype(self.dtype)

    @cached_property
    def family(self) -> Family:
        return family_of_classes(len(self.labels)) if self.labels else SquaredError()

    @cached_property
    def column(self) -> Column:
        """The target as a column, by which a file's cells are read."""
        return Column(self.name, "category" if self.labels else "number", tuple(map(label, self.labels)))

    def encode(self, y: Any) -> Floats:
        """(n,) values or class codes. A gap, an infinite value or a new class is an error."""
        cells = open_target(y)[1]
        values, new = self.column.encode(cells)
        if new is not None and new.any():
            i = int(new.argmax())
            raise InputError(
                f"{cell_at(self.name, cells[i], i)}, a class that training never showed. "
                "Correct it, or leave such rows out."
            )
        _refuse_gaps(int(np.isnan(values).sum()), len(values), self.name)
        arrays.refuse_infinite(values, self.name)
        return for_kernels(values)

    def spanning(self, low: float, high: float) -> "Target":
        """Given the range of the encoded targets that are learned from."""
        return self if self.labels else replace(self, never_negative=bool(low >= 0))

    @property
    def description(self) -> str:
        """What is predicted, for a heading."""
        return self.name

    def viewed(self, outputs: Floats) -> Floats:
        """This target's outputs, from those of the model that was fitted for it."""
        return outputs

    def comparable(self, data: Dataset) -> Dataset:
        """With a y that columns can be compared with, as a quantity or as classes."""
        return data

    def decode(self, codes: Any) -> np.ndarray:
        """Class codes as the original labels. Values to regress stay as they are."""
        return np.asarray(codes) if self.classes is None else self.classes[np.asarray(codes, np.intp)]


def infer_target(y: Any, task: str | None = None) -> Target:
    """Settle what the target is.

    Parameters
    ----------
    y : array-like or series of shape (n,), with no gap
    task : {None, "regression", "classification"}
        None means classification for text, booleans, categories, two distinct whole numbers, or at most
        ten that appear five times each on average. Other numbers are regressed.
    """
    if task not in (None, *TASKS):
        raise InputError(f"The task is {quoted(task)}, but must be 'regression' or 'classification'.")
    name, cells = open_target(y)
    if not len(cells):
        raise InputError(f"The target {quoted(name)} is empty: it has 0 samples.")
    _refuse_gaps(cells.null_count, len(cells), name)
    if arrays.kind_of(cells) == "text" and task != "classification":
        reading = settle(name, cells, Notation(), kind="number" if task else None)
        if reading.kind == "number":
            values = reading.read(cells)[0]
            task = task or _likely_task(values)
            cells = values if task == "regression" else cells
    if arrays.kind_of(cells) in ("date", "time"):
        raise InputError(
            f"The target {quoted(name)} holds dates or times. Convert it to a number, such as of days."
        )
    if (task or _likely_task(cells)) == "regression":
        return Target(name, never_negative=bool(Target(name).encode(cells).min() >= 0))
    target = _classes(name, cells, getattr(y, "dtype", None))
    if not task and len(target.labels) > 2 and arrays.kind_of(cells) == "number":
        notice(
            f"The target {quoted(name)} has only {len(target.labels)} whole values, which are taken for "
            "classes. For a count give --loss poisson, and for any other quantity --task regression."
        )
    return target


def _likely_task(cells: pa.Array) -> str:
    if arrays.kind_of(cells) != "number":
        return "classification"
    values = np.unique(arrays.to_floats(cells))
    few = len(values) == 2 or 1 < len(values) <= min(_FEW_CLASSES, len(cells) / _ROWS_PER_CLASS)
    return "classification" if few and np.all(values == np.round(values)) else "regression"


def _classes(name: str, cells: pa.Array, dtype: Any) -> Target:
    values = pc.unique(cells.dictionary_decode() if arrays.kind_of(cells) == "category" else cells)
    is_text = arrays.kind_of(values) not in ("number", "boolean")
    if pa.types.is_floating(values.type):
        numbers = arrays.to_floats(values)
        if np.isinf(numbers).any():
            arrays.refuse_infinite(Column(name, "number").encode(cells)[0], name)
        if np.any(numbers != np.round(numbers)):
            raise InputError(
                f"Unknown label type: the target {quoted(name)} is continuous, with values such as "
                f"{numbers[numbers != np.round(numbers)][0]}. Use regression, or give the classes as text."
            )
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"The target {quoted(name)} has {len(values):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Merge the rare ones or, if it is a quantity, use regression."
        )
    # Text keeps its padding, so that predictions equal the user's own labels.
    spellings = {label(value): value if is_text else label(value) for value in sorted(values.to_pylist())}
    if "" in spellings:
        texts, positions = arrays.distinct(cells)
        _refuse_gaps(int((np.array(arrays.labels(texts)) == "")[positions].sum()), len(cells), name)
    labels = tuple(map(str, spellings.values()))
    if len(labels) < 2:
        raise InputError(
            f"The target {quoted(name)} has one class, {quoted(labels[0])}, so there is nothing to tell "
            "apart. Add rows of another class."
        )
    if is_text:
        return Target(name, labels, "str" if getattr(dtype, "kind", "") == "U" else "object")
    is_numpy = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
    return Target(name, labels, dtype.name if is_numpy else values.to_numpy(zero_copy_only=False).dtype.name)


def _refuse_gaps(n_gaps: int, n_rows: int, name: str) -> None:
    if n_gaps:
        raise InputError(
            f"The target {quoted(name)} has {count(n_gaps, 'gap')} (NaN or empty) in {n_rows:,} "
            "rows. Leave those rows out: only the other columns may have gaps."
        )


def open_target(y: Any) -> tuple[str, pa.Array]:
    """The target's name and cells. A table of one column is taken as that column."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, list | tuple) or (
        not hasattr(y, "shape") and not isinstance(y, pa.Array | pa.ChunkedArray)
    ):
        y = as_array(y)
    if tuple(getattr(y, "shape", ()))[1:] != (1,):
        name = getattr(y, "name", None)
        name = "y" if name in (None, "") else str(name)
        return name, open_column(y, name)
    frame = open_frame(y)
    return frame.names[0] if frame.names else "y", frame.cells(0)
