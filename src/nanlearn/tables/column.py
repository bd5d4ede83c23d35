"""What a model remembers of one column, and how any later cells become its numbers."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.data import Bools, Floats
from nanlearn.core.errors import InputError
from nanlearn.tables import cells as arrays
from nanlearn.tables.cells import QUANTITIES
from nanlearn.tables.messages import quoted
from nanlearn.tables.names import label, loose_name, match
from nanlearn.tables.text import dates, gaps
from nanlearn.tables.text.reading import Notation, Reading, settle

KINDS = (*QUANTITIES, "category", "boolean", "empty")

_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def as_number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def numeric_codes(codes: tuple[str, ...]) -> list[float]:
    """The codes that are numbers, each also as a float32 column would hold it."""
    numbers = [number for number in map(as_number, codes) if number is not None]
    return numbers + [float(np.float32(number)) for number in numbers if abs(number) < 2**24]


def loose_level(text: str) -> str:
    """What survives a level's trip through another program: "007" as 7, "TRUE" as 1, "Male" as "male"."""
    if text.isdecimal():
        return text.lstrip("0") or "0"  # Exact, where a float would merge long codes.
    number, name = as_number(text.replace(",", ".")), loose_name(text).rstrip(".")
    return _TRUTHS.get(name, name) if number is None else label(number)


@dataclass(frozen=True)
class Column:
    """One column of the encoded array.

    Attributes
    ----------
    name : str
    kind : {"number", "date", "time", "category", "boolean", "empty"}
        A date is seconds since 1970 in UTC, and a time of day or a duration is seconds. A category or a
        boolean is its level's code. A column that was empty in training is always NaN.
    levels : tuple of str
        The levels seen in training, in the order of their codes.
    gap_rate : float
        The share of training rows with a gap.
    low, high : float
        The range of the encoded values in training.
    missing_codes : tuple of str
        Declared values that mean a gap.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    gap_rate: float = 0.0
    low: float = 0.0
    high: float = 0.0
    missing_codes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in KINDS or bool(self.levels) != (self.kind in ("category", "boolean")):
            raise ValueError(f"Column {quoted(self.name)} has an unknown kind, or levels that do not fit it.")

    @property
    def never_negative(self) -> bool:
        return self.kind in ("number", "time") and self.low >= 0

    @cached_property
    def is_plain(self) -> bool:
        """Whether numbers need no translation."""
        return self.kind == "number" and not self.missing_codes

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def reading(self, text: pa.Array, notation: Notation, codes: tuple[str, ...] = ()) -> Reading:
        """How to read cells of text as this column."""
        kind = self.kind if self.kind in QUANTITIES else "category"
        return settle(self.name, text, notation, self.missing_codes + codes, kind, self.levels)

    def encode(self, cells: pa.Array) -> tuple[Floats, Bools | None]:
        """The cells' values, and for a category which of its NaNs are new levels rather than gaps."""
        if self.kind == "empty" or cells.null_count == len(cells):
            return np.full(len(cells), np.nan), None
        if self.levels:
            values, positions = arrays.distinct(cells)
            codes = np.array([*self._codes(arrays.labels(values)), np.nan])[positions]
            new = codes < 0
            return np.where(new, np.nan, codes), new
        values = arrays.to_floats(self._typed(cells))
        if self.missing_codes:
            values = np.where(np.isin(values, self._coded_values), np.nan, values)
        return values, None

    def encode_plain(self, cell: Any) -> float | None:
        """What `encode` gives for a Python number, a known level or a gap. None for any other cell."""
        if isinstance(cell, float) or type(cell) is int:
            if self.is_plain or cell != cell:
                return cell
        elif type(cell) in (str, bool):
            return self._code_of.get(label(cell))
        return np.nan if cell is None else None

    @cached_property
    def _coded_values(self) -> Floats:
        """The missing codes as encoded values, such as that of the date 9999-12-31."""
        if self.kind == "number":
            return np.array(numeric_codes(self.missing_codes))
        codes = pa.array(self.missing_codes)
        return arrays.to_floats(dates.to_dates(codes, "") if self.kind == "date" else dates.to_times(codes))

    def _codes(self, labels: list[str]) -> list[float]:
        """Each label's code: NaN for a gap and -1 for a new level."""
        if all(text in self._code_of for text in labels):
            return [self._code_of[text] for text in labels]
        gap_words = gaps.AMONG_VALUES if self.kind == "boolean" else gaps.ANYWHERE
        declared = set(map(loose_level, self.missing_codes))
        return [
            np.nan
            if text not in self._code_of and (text in gap_words or loose_level(text) in declared)
            else code
            for text, code in zip(labels, match(labels, self.levels, loose_level), strict=True)
        ]

    def _typed(self, cells: pa.Array) -> pa.Array:
        if arrays.kind_of(cells) == "category":
            cells = cells.dictionary_decode()
        kind = arrays.kind_of(cells)
        if kind == "text":
            return self.reading(cells, Notation()).read(cells)[0]
        if kind not in (self.kind, "empty") and (kind, self.kind) != ("boolean", "number"):
            raise InputError(
                f"Column {quoted(self.name)} held {self.kind}s in training, but now holds {kind}s. "
                f"Convert it to {self.kind}s."
            )
        return cells

    def decode(self, values: Floats, original: pa.Array | None) -> pa.Array:
        """`values` as cells. Those that the `original` cells encode to, and new levels, stay as they were."""
        if original is None or original.null_count == len(original) or self.kind == "number":
            return self._cells(values, None)
        if self.kind == "empty":
            is_number = arrays.kind_of(original) == "number"
            return pc.coalesce(original.cast(pa.float64(), safe=False), values) if is_number else original
        if self.kind in QUANTITIES:
            original = self._typed(original)
        encoded, new = self.encode(original)
        kept = encoded == values if new is None else (encoded == values) | new
        is_category = arrays.kind_of(original) == "category"
        plain = original.dictionary_decode() if is_category else original
        filled = self._cells(values, plain.type)
        merged = pc.if_else(kept, plain.cast(filled.type), filled)
        return arrays.as_category(merged, original) if is_category else merged

    def _cells(self, values: Floats, dtype: pa.DataType | None) -> pa.Array:
        if self.kind in ("date", "time"):
            return arrays.from_seconds(values, dtype or (dates.DATE if self.kind == "date" else dates.TIME))
        numbers = pa.array(values, from_pandas=True)
        if not self.levels:
            return numbers
        levels = pa.array(self.levels)
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Text, if no type holds the levels.
            levels = levels.cast(dtype or (pa.bool_() if self.kind == "boolean" else pa.string()))
        return levels.take(pc.round(numbers).cast(pa.int64()))
