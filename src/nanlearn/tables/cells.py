"""One column's cells, held as an Arrow array whatever their container, and their plain values."""

from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.data import Floats, Ints
from nanlearn.core.errors import InputError
from nanlearn.tables.messages import CellTypeError, cell_at, quoted
from nanlearn.tables.names import label

QUANTITIES = ("number", "date", "time")

_GAP_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_SCALARS = (str, bytes, Real, Decimal, np.bool_, date, time, timedelta, np.datetime64, UUID, Enum)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def kind_of(cells: pa.Array) -> str:
    """One of "number", "date", "time", "boolean", "category", "empty" and, yet to be read, "text"."""
    types, dtype = pa.types, cells.type
    if cells.null_count == len(cells):
        return "empty"
    if types.is_dictionary(dtype):
        return "category"
    if types.is_string(dtype):
        return "text"
    if types.is_boolean(dtype):
        return "boolean"
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return "date"
    return "time" if types.is_time(dtype) or types.is_duration(dtype) else "number"


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def lowest_byte(text: pa.Array) -> int:
    """Negative if any is not ASCII. A glance that spares most columns a pass cell by cell."""
    return int(np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=np.iinfo(np.int8).max))


def from_arrow(cells: pa.Array | pa.ChunkedArray, name: str) -> pa.Array:
    """One array, in which every gap is a null and all text has one type."""
    types = pa.types
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    dtype = cells.type
    if types.is_dictionary(dtype):
        levels = from_arrow(cells.dictionary, name)
        return pa.DictionaryArray.from_arrays(cells.indices, levels, ordered=dtype.ordered)
    if isinstance(dtype, pa.BaseExtensionType):
        return from_arrow(cells.storage, name)
    if types.is_floating(dtype) or types.is_decimal(dtype):
        # Arrow's own cast of a decimal is not the nearest float.
        cells = (cells.cast(pa.string()) if types.is_decimal(dtype) else cells).cast(pa.float64())
        nans = pc.is_nan(cells)
        return pc.if_else(nans, pa.scalar(None, cells.type), cells) if nans.true_count else cells
    if is_text(cells):
        return cells.cast(pa.string())
    if types.is_nested(dtype) or "binary" in str(dtype):
        return from_objects(cells.to_pylist(), name)
    return cells


def from_numpy(values: np.ndarray, name: str) -> pa.Array:
    check_real(values.dtype)
    if values.dtype.kind in "OST":
        return from_objects(values.tolist(), name)
    mask = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else None
    values = np.asarray(values, values.dtype.newbyteorder("="))
    if values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")
    elif values.dtype.kind == "f":
        values = values.astype(np.float64, copy=False)
    if mask is not None and values.dtype.kind in "fMm":
        mask = mask | np.isnan(values)
    return from_arrow(pa.array(values, mask=mask, from_pandas=mask is None), name)


def check_real(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise InputError("Complex data not supported. Give the real and imaginary parts as two columns.")


def from_objects(values: Sequence[Any], name: str) -> pa.Array:
    """Python objects. A mixture of kinds becomes text, to be read like a file's."""
    kinds = set(map(type, values))
    if kinds <= {str, type(None)}:
        return pa.array(values, pa.string())
    for kind in kinds:
        if kind.__name__ not in _GAP_TYPES and not issubclass(kind, _SCALARS):
            i = next(i for i, value in enumerate(values) if type(value) is kind)
            raise CellTypeError(
                f"{cell_at(name, values[i], i)}, a {kind.__name__}. Each cell of the argument must be a "
                "string, a number, a boolean or a date. Convert the column or leave it out."
            )
    values = [None if type(value).__name__ in _GAP_TYPES or value != value else value for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {bool, np.bool_}:
        return pa.array(values, pa.bool_())
    if kinds <= {int, np.int64} and all(value is None or abs(value) < 2**63 for value in values):
        return pa.array(values, pa.int64())
    if np.timedelta64 not in kinds and all(issubclass(kind, Real | Decimal) for kind in kinds):
        return pa.array([None if value is None else float(value) for value in values], pa.float64())
    if len(kinds) == 1 and issubclass(kinds.pop(), date | time | timedelta):
        return pa.array(values)
    if any(isinstance(value, str) and "," in value for value in values):
        # Beside a decimal comma, the text "1.234" would be read as 1234. "1.2340" cannot be.
        values = [
            f"{v:.4f}" if isinstance(v, float) and round(v, 2) != v == round(v, 3) else v for v in values
        ]
    return pa.array([None if value is None else label(value) for value in values], pa.string())


def to_floats(cells: pa.Array) -> Floats:
    """Numbers as they are, dates as seconds since 1970 in UTC, and times as seconds. NaN in the gaps."""
    ticks_per_second = 1
    if pa.types.is_temporal(cells.type):
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("s"), safe=False)
        # One unit for all, so that the same instant is the same float in any container.
        ticks = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64()).cast(pa.int64())
        ticks_per_second = _TICKS_PER_SECOND[cells.type.unit]
        if cells.type.unit == "ns":
            ticks, ticks_per_second = pc.divide(ticks, 1000), 10**6
        cells = ticks
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values if ticks_per_second == 1 else values / ticks_per_second


def from_seconds(seconds: Floats, dtype: pa.DataType) -> pa.Array:
    """The inverse of `to_floats` for a type of date or time."""
    ticks = pa.array(np.round(seconds * 1e6), from_pandas=True).cast(pa.int64(), safe=False)
    if pa.types.is_time(dtype):
        return ticks.cast(pa.time64("us")).cast(dtype, safe=False)
    microseconds = pa.duration("us") if pa.types.is_duration(dtype) else pa.timestamp("us")
    return ticks.cast(microseconds).cast(dtype, safe=False)


def distinct(cells: pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct values, and each cell's position among them, which is -1 for a gap."""
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    return encoded.dictionary, encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy()


def counted(cells: pa.Array, repeats: Ints | None = None) -> tuple[pa.Array, Ints]:
    """The distinct values and how often each appears, if each cell stands for its number of `repeats`."""
    values, positions = distinct(cells)
    return values, np.bincount(positions + 1, repeats, len(values) + 1)[1:].astype(np.int64)


def as_category(cells: pa.Array, like: pa.DictionaryArray) -> pa.Array:
    """The cells as a dictionary whose levels start with those of `like`, in their order."""
    levels = pc.unique(pa.concat_arrays([like.dictionary.cast(cells.type), cells])).drop_null()
    return pa.DictionaryArray.from_arrays(pc.index_in(cells, levels), levels, ordered=like.type.ordered)


def labels(values: pa.Array) -> list[str]:
    return ["" if value is None else label(value) for value in values.to_pylist()]


def labelled(cells: pa.Array) -> tuple[list[str], Ints]:
    """As `distinct`, with the values' labels."""
    if cells.null_count == len(cells):
        return [], np.full(len(cells), -1)
    values, positions = distinct(cells)
    return labels(values), positions


def refuse_infinite(values: Floats, name: str, first_row: int = 0) -> None:
    infinite = np.isinf(values)
    if infinite.any():
        i = int(infinite.argmax())
        raise InputError(
            f"{cell_at(name, values[i], first_row + i)}, and an infinite value cannot be used. Correct it, "
            f"or declare {quoted(values[i])} a gap with missing_codes (--missing)."
        )
