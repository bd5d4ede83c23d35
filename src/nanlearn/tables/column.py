"""What a model remembers of one column, and how any later cells become its numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.errors import InputError
from nanlearn.core.gaps import DISCARDED_CELL, NOT_APPLICABLE, ORDINARY, PLAIN, REFUSED, gap
from nanlearn.tables import cells as arrays
from nanlearn.tables.cells import QUANTITIES
from nanlearn.tables.levels import digest
from nanlearn.tables.messages import quoted
from nanlearn.tables.names import as_number, label, loose_level, match
from nanlearn.tables.scans import Lookup
from nanlearn.tables.text import dates, gaps
from nanlearn.tables.text.reading import Notation, Reading, settle

KINDS = (*QUANTITIES, "category", "boolean", "presence", "empty")
FILLED = ("filled",)
"""The levels of a presence column."""
_INAPPLICABLE = re.compile(
    r"\b((not |in)applicable|not apply|n t apply|iap|(legitimate|valid|logical) skip|not in universe)\b"
)


def numeric_codes(codes: tuple[str, ...]) -> list[float]:
    """The codes that are numbers, each also as a float32 column would hold it."""
    numbers = [number for number in map(as_number, codes) if number is not None]
    return numbers + [float(np.float32(number)) for number in numbers if abs(number) < 2**24]


@dataclass(frozen=True)
class Column:
    """One column of the encoded array.

    Attributes
    ----------
    name : str
    kind : {"number", "date", "time", "category", "boolean", "presence", "empty"}
        A date is seconds since 1970 in UTC, and a time of day or a duration is seconds. A category or a
        boolean is its level's code. A "presence" column has one level, which stands for any value. An "empty"
        one had too little in training to learn from, and is always NaN.
    levels : tuple of str
        The levels that enough training rows had, in the order of their codes.
    gap_rate : float
        The share of training rows with a gap.
    low, high : float
        The range of the believed values in training, rounded outward.
    missing_codes : tuple of str
        Declared values that mean a gap.
    found_codes : tuple of float
        Encoded values that were taken for codes.
    gap_roles : tuple of int
        The role (see `core.gaps`) of each kind of gap: the empty cell, each declared code, each found one.
        All are ordinary if there are none.
    salt : str
        If there is one, `levels` are digests made with it, and name nobody.
    is_identifier : bool
        Whether the levels look like the names or IDs of people or things. They are then digests.
    n_discarded : int
        Training cells that were not used: a quantity's typos, a category's rare levels, or all of an empty
        column's.
    is_counter : bool
        Whether it runs on, as a date or a year does, so that later values differ from training's.
    bounded_rate : float
        The share of training rows with a bounded cell, such as "<0.5". They do not count as gaps.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    gap_rate: float = 0.0
    low: float = 0.0
    high: float = 0.0
    missing_codes: tuple[str, ...] = ()
    found_codes: tuple[float, ...] = ()
    gap_roles: tuple[int, ...] = ()
    salt: str = ""
    is_identifier: bool = False
    n_discarded: int = 0
    is_counter: bool = False
    bounded_rate: float = 0.0
    is_lenient: ClassVar[bool] = False  # See `tables.lenient`.

    def __post_init__(self) -> None:
        if self.kind not in KINDS or bool(self.levels) != (self.kind in ("category", "boolean", "presence")):
            raise ValueError(f"Column {quoted(self.name)} has an unknown kind, or levels that do not fit it.")
        if len(self.gap_roles) not in (0, self.n_gap_kinds) or not set(self.gap_roles) <= {0, 1, 2}:
            raise ValueError(f"Column {quoted(self.name)} has roles that do not fit its kinds of gap.")
        rates = self.gap_rate, self.bounded_rate
        if min(*rates, self.n_discarded) < 0 or not sum(rates) < 1 + 1e-9:
            raise ValueError(f"Column {quoted(self.name)} has impossible shares of gaps or discarded cells.")

    @property
    def never_negative(self) -> bool:
        return self.kind in ("number", "time") and self.low >= 0

    @property
    def is_labelled(self) -> bool:
        return self.kind in ("category", "boolean")

    @property
    def n_gap_kinds(self) -> int:
        return min(1 + len(self.missing_codes) + len(self.found_codes), REFUSED)

    @property
    def codes(self) -> tuple[str, ...]:
        """The declared codes and then the found ones, as text. The first is the gap of kind 1."""
        found = np.array(self.found_codes)
        values = arrays.from_seconds(found, dates.DATE).to_pylist() if self.kind == "date" else found
        return self.missing_codes + tuple(map(label, values))

    @cached_property
    def inapplicable_kinds(self) -> list[int]:
        """The kinds of gap whose names say that the column does not apply."""
        names = [re.sub(r"[\W_]+", " ", code.lower()).strip() for code in self.missing_codes]
        return [NOT_APPLICABLE, *(k for k, name in enumerate(names, 1) if _INAPPLICABLE.search(name))]

    def gap_of_kind(self, kind: int) -> float:
        """Its NaN. Codes past the last kind that a NaN can hold share that one."""
        kind = min(kind, self.n_gap_kinds - 1)
        return float(gap(kind, self.gap_roles[kind] if self.gap_roles else ORDINARY))

    @cached_property
    def coded_gaps(self) -> dict[float, float]:
        """The gap that each encoded value of a code stands for, such as that of the date 9999-12-31."""
        if self.kind not in QUANTITIES:
            return {}
        values = [*map(self._values_of, self.missing_codes), *([code] for code in self.found_codes)]
        return {value: self.gap_of_kind(k) for k, same in enumerate(values, 1) for value in same}

    def _values_of(self, code: str) -> list[float]:
        if self.kind == "number":
            return numeric_codes((code,))
        text = pa.array([code])
        parsed = dates.to_dates(text, "") if self.kind == "date" else dates.to_times(text)
        return arrays.to_floats(parsed.drop_null()).tolist()

    def reading(self, text: pa.Array, notation: Notation, codes: tuple[str, ...] = ()) -> Reading:
        """How to read cells of text as this column."""
        kind = self.kind if self.kind in QUANTITIES else "category"
        levels = ("NA",) if self._exact_code("NA") is not None else ()
        codes = self.missing_codes + codes
        reading = settle(self.name, text, notation, codes, kind, levels, is_predictor=True)
        return replace(reading, is_fitted=True, is_lenient=self.is_lenient)

    def encode(self, cells: pa.Array) -> tuple[Floats, Bools | None]:
        """The cells' values, and for a category which of its NaNs are new levels rather than gaps.

        Codes that are values stay so: the schema applies `coded_gaps`, to all columns at once.
        """
        if self.kind == "empty" or cells.null_count == len(cells):
            return np.full(len(cells), np.nan), None
        if self.is_labelled:
            codes, new = self.encode_labels(*arrays.labelled(cells))
            return codes[:], new
        cells = cells.dictionary_decode() if arrays.kind_of(cells) == "category" else cells
        if self.kind == "presence":
            return np.where(self._is_filled(cells), 0.0, np.nan), None
        values = arrays.to_floats(self.typed(cells))
        if self.missing_codes and arrays.is_text(cells):
            coded = self.gaps_spelled(pc.utf8_trim_whitespace(cells))
            values = np.where(np.isnan(coded), coded, values)
        return values, None

    def encode_labels(self, labels: list[str], positions: Ints) -> tuple[Lookup, Bools | None]:
        """As `encode`, of the cells `labels[positions]`, where -1 is a gap."""
        codes = np.array([*self._level_codes(labels), np.nan])
        is_new = codes < 0
        codes[is_new] = DISCARDED_CELL
        return Lookup(codes, positions), is_new.take(positions) if is_new.any() else None

    def gaps_spelled(self, text: pa.Array) -> Floats:
        """The gap of its kind where the text is a declared code, and 0 elsewhere."""
        which = pc.index_in(text, pa.array(self.missing_codes, text.type)).fill_null(-1).to_numpy()
        return np.array([*map(self.gap_of_kind, range(1, len(self.missing_codes) + 1)), 0])[which]

    def encode_plain(self, cell: Any) -> float | None:
        """What `encode` gives for a Python number, a known level or a gap. None for any other cell."""
        if isinstance(cell, float) or type(cell) is int:
            if self.kind == "number" or cell != cell:
                return cell
        elif type(cell) in (str, bool):
            return self._exact_code(label(cell))
        return np.nan if cell is None else None

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def _exact_code(self, text: str) -> int | None:
        if not self.salt:
            return self._code_of.get(text)
        code = self._code_of.get(digest(text, self.salt))
        return self._code_of.get(digest(loose_level(text), self.salt)) if code is None else code

    def _level_codes(self, labels: list[str]) -> list[Any]:
        """Each label's code: NaN for a gap and -1 for a new level."""
        codes: list[Any] = list(map(self._exact_code, labels))
        if not (unknown := [i for i, code in enumerate(codes) if code is None]):
            return codes
        gap_words = gaps.AMONG_VALUES if self.kind == "boolean" else gaps.ANYWHERE
        declared = {loose_level(code): kind for kind, code in enumerate(self.missing_codes, 1)}
        texts = [labels[i] for i in unknown]
        loose = [-1] * len(texts) if self.salt else match(texts, self.levels, loose_level)
        for i, text, code in zip(unknown, texts, loose, strict=True):
            kind = declared.get(loose_level(text), PLAIN) if declared else PLAIN
            codes[i] = self.gap_of_kind(kind) if kind else np.nan if text in gap_words else code
        return codes

    def _is_filled(self, cells: pa.Array) -> Bools:
        codes = self.missing_codes
        if arrays.is_text(cells):
            cells = gaps.blank(cells, gaps.AMONG_VALUES.union(codes))[0]
        elif codes and arrays.kind_of(cells) in QUANTITIES:
            values = arrays.to_floats(cells)
            return ~(np.isnan(values) | np.isin(values, numeric_codes(codes)))
        return cells.is_valid().to_numpy(zero_copy_only=False)

    def typed(self, cells: pa.Array) -> pa.Array:
        """A quantity's cells, with text as what it spells."""
        cells = cells.dictionary_decode() if arrays.kind_of(cells) == "category" else cells
        kind = arrays.kind_of(cells)
        if kind == "text":
            return self.reading(cells, Notation()).read(cells)[0]
        if kind not in (self.kind, "empty") and (kind, self.kind) != ("boolean", "number"):
            raise InputError(
                f"Column {quoted(self.name)} held {self.kind}s in training, but now holds {kind}s. "
                f"Convert it to {self.kind}s."
            )
        return cells

    def decode(self, values: Floats, dtype: pa.DataType | None = None) -> pa.Array:
        """`values` as cells, of this type if it can hold them. A NaN is a null."""
        if self.kind in ("date", "time"):
            return arrays.from_seconds(values, dtype or (dates.DATE if self.kind == "date" else dates.TIME))
        numbers = pa.array(values, from_pandas=True)
        if not self.levels:
            is_whole = dtype is not None and (pa.types.is_integer(dtype) or pa.types.is_boolean(dtype))
            with suppress(pa.ArrowInvalid):  # past the range of a narrow type
                return pc.round(numbers).cast(dtype) if is_whole else numbers
            return numbers
        if self.salt:  # A digest cannot be turned back into its level.
            return pa.nulls(len(values), dtype or pa.string())
        levels = pa.array(self.levels)
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Text, if no type holds the levels.
            levels = levels.cast(dtype or (pa.bool_() if self.kind == "boolean" else pa.string()))
        return levels.take(pc.round(numbers).cast(pa.int64()))
