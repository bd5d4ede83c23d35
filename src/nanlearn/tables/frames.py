"""One view of every kind of table, and the way back to the user's kind."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import chain
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from nanlearn.core.data import Floats, Ints
from nanlearn.core.errors import InputError
from nanlearn.tables import cells, tags
from nanlearn.tables.names import check_unique, label
from nanlearn.tables.scans import Columns

_NOT_ARROWS = ("Object", "Int128", "UInt128")
"""Types of polars that are read as Python objects."""
_LONG = 2000
"""Rows. From here on, pandas hands over a column sooner than it copies one."""


class Frame(Protocol):
    """`names` is None for an array. `numeric` marks the columns that `numbers` can give.

    records : the rows, if they came as dicts, each of which may omit any key.
    kind_names : as `tags.kind_names` gives them.
    """

    shape: tuple[int, int]
    records: Sequence[Mapping[Any, Any]] | None
    kind_names: Mapping[int, Mapping[int, str]]

    @property
    def has_text_names(self) -> bool: ...

    @property
    def numeric(self) -> list[bool]: ...

    @property
    def names(self) -> tuple[str, ...] | None: ...

    def numbers(self, positions: Sequence[int]) -> Columns:
        """These columns. They may be the user's own memory, so never write to them."""

    def lone_row(self) -> Sequence[Any] | None:
        """The cells of a table of one row as Python objects, if those come sooner than its columns."""

    def cells(self, position: int) -> pa.Array: ...

    def labelled(self, position: int) -> tuple[list[str], Ints]:
        """The labels of a column's distinct values, and each cell's position among them: -1 for a gap."""


def positional_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(width))


def _is_everything(positions: Sequence[int], width: int) -> bool:
    return len(positions) == width and list(positions) == list(range(width))


class _PlainFrame:
    records: Sequence[Mapping[Any, Any]] | None = None
    kind_names: Mapping[int, Mapping[int, str]] = {}

    def cells(self, position: int) -> pa.Array:
        raise NotImplementedError

    def labelled(self, position: int) -> tuple[list[str], Ints]:
        return cells.labelled(self.cells(position))


class _ArrayFrame(_PlainFrame):
    names, has_text_names = None, False

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape = array, array.shape
        self.numeric = [array.dtype.kind in "fiu"] * array.shape[1]

    def numbers(self, positions: Sequence[int]) -> Columns:
        array = self.array if _is_everything(positions, self.shape[1]) else self.array[:, positions]
        if isinstance(array, np.ma.MaskedArray):
            return np.ma.filled(array.astype(np.float64), np.nan).T
        return np.asarray(array, np.float64).T

    def lone_row(self) -> Sequence[Any] | None:
        return self.array[0].tolist() if self.shape[0] == 1 and self.array.dtype.kind == "O" else None

    def cells(self, position: int) -> pa.Array:
        return cells.from_numpy(self.array[:, position], f"x{position}")


class _PandasFrame(_PlainFrame):
    """Not through narwhals, which takes a frame apart by column when pandas can give a block at once."""

    def __init__(self, frame: Any) -> None:
        self.frame, self.shape = frame, frame.shape
        self.names = tuple(map(str, frame.columns.tolist()))

    @property
    def has_text_names(self) -> bool:
        return all(isinstance(name, str) for name in self.frame.columns)

    @cached_property
    def numeric(self) -> list[bool]:
        return [dtype.kind in "fiu" for dtype in self.frame.dtypes.tolist()]

    def lone_row(self) -> Sequence[Any] | None:
        return self.frame.to_numpy(object)[0].tolist() if self.shape[0] == 1 else None

    def numbers(self, positions: Sequence[int]) -> Columns:
        is_whole = _is_everything(positions, self.shape[1])
        # Joining a long table's columns here would be one copy too many, unless they already lie in rows.
        if self.shape[0] >= _LONG and not (is_whole and _lies_in_rows(self.frame)):
            return [_pandas_floats(self._column(j)) for j in positions]
        return _pandas_floats(self.frame if is_whole else self.frame.take(positions, axis=1)).T

    def cells(self, position: int) -> pa.Array:
        column = self._column(position)
        return _from_pandas(column, str(column.name))

    def labelled(self, position: int) -> tuple[list[str], Ints]:
        array = self._column(position).array
        if isinstance(array, sys.modules["pandas"].Categorical):
            levels = array.categories.tolist()
            if all(type(level) is str for level in levels):  # these need no trip through Arrow
                return list(map(label, levels)), array.codes
        return super().labelled(position)

    def _column(self, position: int) -> Any:
        return self._columns[position] if self.shape[0] >= _LONG else self.frame.iloc[:, position]

    @cached_property
    def _columns(self) -> list[Any]:
        """Taken all at once, each costs half as much."""
        return [column for _, column in self.frame.items()]


def _lies_in_rows(frame: Any) -> bool:
    return not frame.iloc[:, 0].to_numpy().flags.contiguous


def _pandas_floats(cells: Any) -> Floats:
    try:
        return cells.to_numpy(np.float64)
    except (TypeError, ValueError):  # Nullable types hold pd.NA. Asking for NaN always would copy.
        return cells.to_numpy(np.float64, na_value=np.nan)


def _from_pandas(column: Any, name: str) -> pa.Array:
    pandas, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        codes, levels = column.array.codes, _from_pandas(dtype.categories, name)
        return pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0, ordered=bool(dtype.ordered))
    if isinstance(dtype, pandas.PeriodDtype):
        return pa.array(column.array.to_timestamp())
    if isinstance(dtype, pandas.IntervalDtype):
        return pa.array([None if cell != cell else str(cell) for cell in column], pa.string())
    if isinstance(dtype, np.dtype | pandas.SparseDtype):
        return cells.from_numpy(column.to_numpy(), name)
    return cells.from_arrow(pa.array(column.array), name)


class _ColumnFrame(_PlainFrame):
    """Columns that are held apart. They become Arrow's on first use, which a lone `row` may never need."""

    def __init__(
        self,
        names: Sequence[Any],
        n_rows: int,
        to_arrow: Callable[[], Sequence[Any]],
        row: Sequence[Any] | None = None,
        records: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        self.names, self.shape = tuple(map(str, names)), (n_rows, len(names))
        self._labels, self._to_arrow, self._row, self.records = names, to_arrow, row, records

    @property
    def has_text_names(self) -> bool:
        return all(isinstance(name, str) for name in self._labels)

    @cached_property
    def _columns(self) -> Sequence[Any]:
        return self._to_arrow()

    @cached_property
    def numeric(self) -> list[bool]:
        return [pa.types.is_floating(c.type) or pa.types.is_integer(c.type) for c in self._columns]

    def lone_row(self) -> Sequence[Any] | None:
        return self._row

    def numbers(self, positions: Sequence[int]) -> Columns:
        return [self._columns[j] for j in positions]

    def cells(self, position: int) -> pa.Array:
        return cells.from_arrow(self._columns[position], self.names[position])


def open_frame(table: Any) -> Frame:
    if type(table) is np.ndarray and table.ndim == 2 and table.dtype.kind == "f":
        return _ArrayFrame(table)
    frame = _named_frame(table)
    if frame is None:
        return _ArrayFrame(_as_matrix(table))
    check_unique(frame.names or ())
    return frame


def is_pandas(table: Any, kind: str = "DataFrame") -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(table, getattr(pandas, kind))


def other_dataframe(table: Any) -> Any:
    """The narwhals view of a dataframe from polars or another library, else None."""
    if isinstance(table, np.ndarray | list | tuple | Mapping | None):
        return None
    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        raise InputError("The table is lazy. Bring it into memory first, as with collect() or compute().")
    return frame if isinstance(frame, narwhals.DataFrame) else None


def _named_frame(table: Any) -> Frame | None:
    if is_pandas(table):
        return _PandasFrame(table)
    if is_pandas(table, "Series") and table.index.inferred_type == "string" and table.index.is_unique:
        return _of_records([table.to_dict()])  # A row, as from iloc[0].
    if isinstance(table, pa.Table | pa.RecordBatch):
        arrow = _ColumnFrame(table.column_names, table.num_rows, lambda: table.columns)
        arrow.kind_names = tags.kind_names(table.schema)
        return arrow
    if isinstance(table, np.ndarray) and table.dtype.names:
        return _of_columns({name: table[name] for name in table.dtype.names})
    if isinstance(table, Mapping):
        is_row = all(isinstance(cell, str) or not hasattr(cell, "__len__") for cell in table.values())
        return _of_records([table]) if is_row and table else _of_columns(table)
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        return _of_records(table)
    if (frame := other_dataframe(table)) is None:
        return None
    row = frame.row(0) if len(frame) == 1 else None
    return _ColumnFrame(frame.columns, len(frame), lambda: _arrow_columns(frame), row)


def _of_columns(table: Mapping[Any, Any]) -> Frame:
    columns = [open_column(column, str(name)) for name, column in table.items()]
    if len(set(map(len, columns))) > 1:
        raise InputError("The columns have different lengths. Put None where a cell is missing.")
    return _ColumnFrame(list(table), len(columns[0]) if columns else 0, lambda: columns)


def _of_records(rows: Sequence[Mapping[Any, Any]]) -> Frame:
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    return _ColumnFrame(
        names,
        len(rows),
        lambda: [cells.from_objects([row.get(name) for row in rows], str(name)) for name in names],
        list(rows[0].values()) if len(rows) == 1 else None,
        rows,
    )


def _arrow_columns(frame: Any) -> Sequence[Any]:
    if any(str(dtype) in _NOT_ARROWS for dtype in frame.schema.dtypes()):
        return [open_column(column, name) for name, column in frame.to_dict(as_series=False).items()]
    return frame.to_arrow().columns


def as_array(values: Any) -> np.ndarray:
    """An array-like as an array. Lists that hold text keep their objects, which NumPy would make text."""
    if hasattr(values, "tocoo"):
        raise InputError(
            "Sparse input is not supported, since its empty cells could be zeros or gaps. "
            "Convert it with toarray(), and put NaN in the gaps."
        )
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise InputError("The rows have different lengths. Put None where a cell is missing.") from None
    if isinstance(values, list | tuple) and (
        array.dtype.kind in "US" or (array.ndim == 2 and _has_bools(values))
    ):
        return np.array(values, object)
    cells.check_real(array.dtype)
    return array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def _has_bools(rows: Sequence[Any]) -> bool:
    return any(isinstance(cell, bool) for cell in rows[0])


def _as_matrix(table: Any) -> np.ndarray:
    array = as_array(table)
    if array.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, got {type(table).__name__} of shape {array.shape}. "
            "Reshape your data with reshape(-1, 1) for a single column or reshape(1, -1) for a single row."
        )
    return array


def take_rows(values: Any, kept: Ints) -> Any:
    """These rows of a table or a column, in the same container."""
    from sklearn.utils import _safe_indexing  # Only fitting comes here, and predicting must not import it.

    if isinstance(values, Mapping):
        return {name: take_rows(column, kept) for name, column in values.items()}
    if isinstance(values, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return values.take(kept)
    return _safe_indexing(values, kept)


def open_column(column: Any, name: str) -> pa.Array:
    """The cells of a series, an Arrow array or a one-dimensional array-like."""
    if is_pandas(column, "Series") or is_pandas(column, "Categorical"):
        return _from_pandas(sys.modules["pandas"].Series(column), name)
    if hasattr(column, "to_arrow"):
        column = column.to_list() if str(column.dtype) in _NOT_ARROWS else column.to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return cells.from_arrow(column, name)
    if isinstance(column, list | tuple):
        return cells.from_objects(column, name)
    array = as_array(column)
    if array.ndim != 1:
        raise InputError(f"{name} should be a 1d array, got one of shape {array.shape}.")
    return cells.from_numpy(array, name)


def frame_like(columns: Mapping[str, Any], like: Any) -> Any:
    """A dataframe of the same kind as `like`.

    Parameters
    ----------
    columns : dict
        Each column's name and its cells, as a list, a NumPy array or an Arrow array.
    like : table
        For an array or a list, the result is a pandas dataframe if pandas is installed, else Arrow's.
    """
    if isinstance(like, pa.Table | pa.RecordBatch):
        return pa.table(dict(columns))
    if not is_pandas(like) and (frame := other_dataframe(like)) is not None:
        import narwhals

        return narwhals.from_arrow(pa.table(dict(columns)), backend=frame.implementation).to_native()
    if not is_pandas(like) and find_spec("pandas") is None:
        return pa.table(dict(columns))
    import pandas

    arrow = pa.Array | pa.ChunkedArray
    return pandas.DataFrame({k: v.to_pandas() if isinstance(v, arrow) else v for k, v in columns.items()})


def table_like(columns: Mapping[str, pa.Array], like: Any) -> Any:
    """As `frame_like`, for the same rows as `like`: pandas keeps its labels, and an array stays one."""
    if isinstance(open_frame(like), _ArrayFrame):
        if all(cells.kind_of(column) in ("number", "empty") for column in columns.values()):
            return np.column_stack([cells.to_floats(column) for column in columns.values()])
        return np.array([column.to_pylist() for column in columns.values()], object).T
    table = frame_like(columns, like)
    if is_pandas(like):
        table.index = like.index
        table.columns = list(map({str(name): name for name in like.columns}.get, columns, columns))
    return table
