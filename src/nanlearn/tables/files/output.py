"""How one column of a file becomes one column of the table."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.gaps import REFUSED, kinds_of
from nanlearn.tables import cells as arrays
from nanlearn.tables.column import Column, numeric_codes
from nanlearn.tables.files import mixed
from nanlearn.tables.tags import TAGS
from nanlearn.tables.text.reading import Notation, Reading, settle
from nanlearn.tables.text.spelling import spell

Found = Mapping[str, int]
"""How often each word or code was read as a gap."""


@dataclass(frozen=True)
class Output:
    """The column `name` of the result, made from the file's column `source`.

    verbatim : whether the cells are copied unread.
    forced : whether they are levels, whatever they look like.
    is_expected : whether the caller asked for it by name, as for a target.
    codes : the values that the user declared to be gaps.
    keeps_codes : whether those stay apart from plain gaps, as a fitted column's own codes always do.
    gap_kinds : the names of the file's own kinds of gap, if its format has them.
    fitted : the model's column, where there is a model.
    reading : how its text is read, once settled.
    """

    name: str
    source: str
    verbatim: bool = False
    forced: bool = False
    is_expected: bool = False
    codes: tuple[str, ...] = ()
    keeps_codes: bool = False
    gap_kinds: Mapping[int, str] | None = None
    fitted: Column | None = None
    reading: Reading | None = None

    def field(self, dtype: pa.DataType) -> pa.Field:
        metadata = {"gap_kinds": json.dumps(self.gap_kinds)} if self.gap_kinds is not None else None
        return pa.field(self.name, dtype, metadata=metadata)

    def settled(self, cells: pa.Array, notation: Notation) -> "Output":
        """With a reading for these cells of text, or of text and numbers."""
        if cells.type != mixed.MIXED:
            return replace(self, reading=self._reading(cells, notation))
        numbers, text = cells.flatten()
        only_text, labels = text.filter(numbers.is_null()), text.filter(pc.is_finite(numbers))
        if len(labels) and not labels.null_count:
            reading = self._reading(text, notation, "category")
        else:  # If only some codes have labels, such as the ends of a scale, they are numbers.
            evidence = pc.if_else(numbers.is_null(), text, spell(numbers))
            reading = self._reading(evidence, replace(notation, typed=False))
        if reading.kind == "number":  # Typed numbers say nothing about the text's decimal mark.
            reading = self._reading(only_text, notation, "number")
        return replace(self, reading=reading)

    def _reading(self, text: pa.Array, notation: Notation, kind: str | None = None) -> Reading:
        kinds = () if self.gap_kinds is None else (*self.gap_kinds.values(), *TAGS)
        if self.fitted:
            reading = self.fitted.reading(text, notation, self.codes + kinds)
        else:
            reading = settle(
                self.name,
                text,
                notation,
                self.codes + kinds,
                "category" if self.forced else kind,
                None,
                not self.is_expected,
            )
        if kinds and reading.kind == "category" and not self.is_expected:
            return replace(reading, gap_words=reading.gap_words.difference(kinds).union(self.codes))
        return reading

    def read(self, cells: pa.Array, first_row: int) -> tuple[pa.Array, Found]:
        if self.verbatim:
            return mixed.as_text(cells) if cells.type == mixed.MIXED else cells, {}
        raw = cells
        cells, found = self._parsed(cells, self.reading, first_row) if self.reading else self._typed(cells)
        if self.codes and arrays.kind_of(cells) == "number" and (codes := numeric_codes(self.codes)):
            coded = pc.is_in(cells.cast(pa.float64(), safe=False), pa.array(codes))
            found = Counter(found) + Counter(arrays.labels(cells.filter(coded)))
            cells = (
                cells
                if self._kept_codes == self.codes
                else pc.if_else(coded, pa.scalar(None, cells.type), cells)
            )
        is_lenient = self.fitted and self.fitted.is_lenient
        if not is_lenient and pa.types.is_floating(cells.type) and pc.is_inf(cells).true_count:
            values = arrays.to_floats(cells)
            values = np.where(np.isin(values, numeric_codes(self._kept_codes)), 0, values)
            arrays.refuse_infinite(values, self.name, first_row)
        if self._kept_codes and self.reading and cells.null_count and self.gap_kinds is None:
            cells = self._with_kept_codes(
                cells, mixed.as_text(raw) if raw.type == mixed.MIXED else spell(raw)
            )
        # As a dictionary, the column is known for a category and is never typed a second time.
        return cells.dictionary_encode() if self.forced or pa.types.is_string(cells.type) else cells, found

    @property
    def _kept_codes(self) -> tuple[str, ...]:
        if self.is_expected:
            return ()
        return self.fitted.missing_codes if self.fitted else self.codes * self.keeps_codes

    def _with_kept_codes(self, cells: pa.Array, text: pa.Array) -> pa.Array:
        """Among numbers a code becomes the gap of its kind, and among levels it is left to the schema."""
        text = pc.utf8_trim_whitespace(text)
        column = self.fitted or Column(self.name, "number", missing_codes=self._kept_codes)
        gaps = column.gaps_spelled(text)
        if not (is_coded := np.isnan(gaps)).any():
            return cells
        if pa.types.is_string(cells.type):
            return pc.if_else(is_coded, text, cells)
        is_number = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        return pc.if_else(is_coded, gaps, cells.cast(pa.float64(), safe=False)) if is_number else cells

    def _typed(self, cells: pa.Array) -> tuple[pa.Array, Found]:
        if self.forced and pa.types.is_decimal(cells.type):
            return spell(cells), {}  # As floats, long identifiers would merge.
        if self.gap_kinds is None or self.forced or cells.type != pa.float64():
            return arrays.from_arrow(cells, self.name), {}
        kinds, counts = np.unique(kinds_of(cells.filter(pc.is_nan(cells)).to_numpy()), return_counts=True)
        names = dict(enumerate(("", *TAGS))) | dict(self.gap_kinds)
        return cells, {
            names[kind]: n
            for kind, n in zip(kinds.tolist(), counts.tolist(), strict=True)
            if 0 < kind < REFUSED
        }

    def _parsed(self, cells: pa.Array, reading: Reading, first_row: int) -> tuple[pa.Array, Found]:
        if cells.type == mixed.MIXED and reading.kind == "number":
            numbers, text = cells.flatten()
            if reading.notation.percent:  # A typed 0.93 agrees with "93%", and a typed 93 does not.
                numbers, text = (
                    pc.if_else(pc.greater(pc.abs(numbers), 1), None, numbers),
                    mixed.as_text(cells),
                )
            parsed, words = reading.read(pc.if_else(numbers.is_null(), text, None), first_row)
            values, kinds = self._typed(pc.coalesce(numbers, parsed))
            return values, {**words, **kinds}
        text = mixed.as_text(cells) if cells.type == mixed.MIXED else cells.cast(pa.string())
        if reading.kind == "category":
            levels = (encoded := text.dictionary_encode()).dictionary
            if reading.read(levels)[0].equals(levels):  # Spares two passes over the cells.
                return encoded, {}
        return reading.read(text, first_row)
