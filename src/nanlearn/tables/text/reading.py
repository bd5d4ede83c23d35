"""How one column of text is read: decided once, then applied to any number of batches."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.errors import InputError
from nanlearn.core.gaps import DISCARDED, gap
from nanlearn.tables.messages import cell_at, notice, quoted
from nanlearn.tables.text import bounds, dates, gaps, numbers

UNREADABLE_CELL = float(gap(DISCARDED))
"""A discarded cell that held no number. Only a lenient reading gives one."""

_NEARLY_ALL = 0.8
_REPEATS = 3
"""Codes, unlike measurements, appear this often each on average."""
_MOST_SCALE_POINTS, _MOST_CODES, _POSTCODE_DIGITS = 12, 30, 5
_MOST_GAP_WORDS, _MANY_VALUES, _MANY_MEASUREMENTS = 3, 10, 20
_MOST_YEARS = 80
_FARTHEST_LIMIT = 1e38
_KIND_WORDS = frozenset(gaps.KINDS_BY_WORD)
_OPTION_LIST = r"^(?:0|[1-9]\d?)(?:, ?(?:0|[1-9]\d?))*$"
_LETTERED_CODE = r"^[A-Za-z]{1,3}[ -]?\d[\d.]*$"
_WAYS_OUT = {
    "to fit": "Correct it or remove a row that is not data, declare it a gap with missing_codes (--missing), "
    "read the column as levels with categorical (--categorical), or leave the column out (--ignore).",
    "fitted": "Correct it, empty it, declare it a gap with --missing, or do without the column by naming it "
    "in unavailable (--unavailable).",
    "no predictor": "Correct it, remove its row, or declare it a gap with missing_codes (--missing).",
}
_HINTS = {
    "number": " If the decimal mark is the cause, give --decimal.",
    "date": " If dates are spelled in another way, give --date-format, such as %d/%m/%Y. If they are a "
    "spreadsheet's serial numbers, format the column as dates there and save it again.",
}


@dataclass(frozen=True)
class Notation:
    """How numbers and dates are spelled.

    decimal, date_format : given by the user, or shown by the column's own cells.
    likely_decimal, likely_order : shown by the table's other columns, and used only to break a tie.
    semicolons : whether they separate the file's cells. That suggests decimal commas: "1.234" is ambiguous.
    typed : whether the container has number types, as a dataframe does. Digits stored as text may be codes.
    percent : whether the column's numbers have a percent sign, where a sample showed it.
    """

    decimal: str | None = None
    date_format: str | None = None
    likely_decimal: str | None = None
    likely_order: str | None = None
    semicolons: bool = False
    typed: bool = False
    percent: bool | None = None

    def agreeing_with(self, others: Iterable["Notation"]) -> "Notation":
        """This notation, taking as likely whatever the other columns of its table agree on."""
        others = list(others)
        marks = {other.decimal for other in others} - {None}
        orders = {other.date_format for other in others} - {None}
        return replace(
            self,
            likely_decimal=marks.pop() if len(marks) == 1 else None,
            likely_order=orders.pop() if len(orders) == 1 else None,
        )


class _MisfitError(Exception):
    """Its argument marks the cells that a lenient reading is to pass over."""


@dataclass(frozen=True)
class Reading:
    """`kind` is "number", "date", "time", "boolean" or "category". `gap_words` become nulls.

    is_predictor : whether limits such as "<0.5" and words such as "refused" among numbers are gaps that say
        more (see `core.gaps`). In a target or a weight they are errors.
    is_fitted : whether the column is a fitted model's, so that its kind can no longer be changed.
    is_lenient : whether a cell that does not fit gets a notice in place of an error. Among numbers it is then
        a discarded cell, and otherwise a gap.
    """

    name: str
    kind: str
    gap_words: frozenset[str]
    notation: Notation = Notation()
    is_predictor: bool = False
    is_fitted: bool = False
    is_lenient: bool = False

    def read(self, text: pa.Array, first_row: int = 0) -> tuple[pa.Array, dict[str, int]]:
        """The typed cells, and how often each word was read as a gap. A cell that does not fit raises."""
        try:
            return self._read(text, first_row)
        except _MisfitError as error:
            misfits = error.args[0].fill_null(False)
        # Without the cell's text, as Python keeps each distinct warning for good.
        notice(
            f"Column {quoted(self.name)} has no {self.kind} in row "
            f"{first_row + pc.index(misfits, True).as_py() + 1}, but text that predict would refuse. "
            f"Such cells count as {'not believed' if self.kind == 'number' else 'empty'}."
        )
        values, found = self.read(pc.if_else(misfits, None, text), first_row)
        return pc.if_else(misfits, UNREADABLE_CELL, values) if self.kind == "number" else values, found

    def _read(self, text: pa.Array, first_row: int) -> tuple[pa.Array, dict[str, int]]:
        if self.kind == "number" and self.gap_words == gaps.AMONG_VALUES:
            values = self._plain_numbers(text)  # Most columns need no search for gap words.
            if values is not None and not pc.is_nan(values).true_count:
                return values, {}
        original, tells_kinds = text, self.is_predictor and self.kind == "number"
        text, found = gaps.blank(
            text, self.gap_words.union(gaps.KINDS_BY_WORD) if tells_kinds else self.gap_words
        )
        if self.kind == "category":
            return text, found
        text = numbers.half_width(text)
        if self.kind == "number":
            values = self._numbers_or_bounds(text, first_row)
            has_kinds = tells_kinds and any(
                word in gaps.KINDS_BY_WORD for word in found.keys() - self.gap_words
            )
            return gaps.with_kinds(values, original) if has_kinds else values, found
        if self.kind == "date":
            values = self._dates(text, first_row)
            self._refuse_split_century(text, values, first_row)
        else:
            values = dates.to_times(text) if self.kind == "time" else _booleans(text)
        self._refuse(text, pc.and_(text.is_valid(), values.is_null()), first_row)
        return values, found

    def _refuse(self, text: pa.Array, misfits: pa.Array, first_row: int) -> None:
        if not misfits.true_count:
            return
        if self.is_lenient:
            raise _MisfitError(misfits)
        i = pc.index(misfits, True).as_py()
        role = "fitted" if self.is_fitted else "to fit" if self.is_predictor else "no predictor"
        raise InputError(
            f"{cell_at(self.name, text[i], first_row + i)}, where a {self.kind} is expected. "
            f"{_WAYS_OUT[role]}{_HINTS.get(self.kind, '')}"
        )

    def _plain_numbers(self, text: pa.Array) -> pa.Array | None:
        notation = self.notation
        mark = notation.decimal or notation.likely_decimal or ("," if notation.semicolons else ".")
        if notation.percent or (mark == "," and pc.match_substring(text, ".").true_count):
            return None
        return numbers.plain_numbers(text)

    def _numbers_or_bounds(self, text: pa.Array, first_row: int) -> pa.Array:
        bare, signs = bounds.split_signs(text) if self.is_predictor else (text, None)
        if signs is None:
            return self._numbers(text, first_row)
        self._refuse(text, pc.and_(signs.is_valid(), pc.invert(numbers.are_numbers(bare))), first_row)
        values = self._numbers(bare, first_row)
        too_far = pc.and_(signs.is_valid(), pc.greater(pc.abs(values), _FARTHEST_LIMIT))
        if too_far.true_count:
            i = pc.index(too_far, True).as_py()
            raise InputError(
                f"{cell_at(self.name, text[i], first_row + i)}, a range that excludes everything or nothing. "
                "Give it a finite limit, or leave the cell empty."
            )
        return bounds.with_bounds(values, signs)

    def _numbers(self, text: pa.Array, first_row: int) -> pa.Array:
        if (values := self._plain_numbers(text)) is not None:
            return values
        notation = self.notation
        marks = [notation.decimal] if notation.decimal else numbers.fitting_marks(text)
        if len(marks) == 2 and (marked := pc.match_substring_regex(text, "[.,]")).true_count:
            marks = [notation.likely_decimal or self._guess_mark(text, marked, first_row)]
        mark = marks[0] if marks else max(numbers.MARKS, key=lambda m: numbers.fits(text, m).true_count)
        self._refuse(text, pc.invert(numbers.fits(text, mark)), first_row)
        values = numbers.to_numbers(text, mark)
        self._refuse_two_scales(text, values, first_row)
        return values

    def _refuse_two_scales(self, text: pa.Array, values: pa.Array, first_row: int) -> None:
        has_sign = pc.match_substring(text, "%")
        percent = bool(has_sign.true_count) if self.notation.percent is None else self.notation.percent
        others = pc.and_(pc.not_equal(has_sign, percent), pc.not_equal(values, 0))
        if others.true_count:
            i = pc.index(others, True).as_py()
            raise InputError(
                f"{cell_at(self.name, text[i], first_row + i)}, but its other numbers have "
                f"{'a' if percent else 'no'} percent sign. 5% is read as 0.05 and 5 as 5, so write the "
                "sign in every cell or in none."
            )

    def _guess_mark(self, text: pa.Array, marked: pa.Array, first_row: int) -> str:
        if not self.notation.semicolons and not pc.match_substring(text, ",").true_count:
            return "."
        i = pc.index(marked, True).as_py()
        raise InputError(
            f"{cell_at(self.name, text[i], first_row + i)}, which is ambiguous: its mark could be a "
            "decimal mark or a thousands separator. Name the decimal mark with --decimal , or --decimal . "
            "(in Python, convert the column to numbers)."
        )

    def _refuse_split_century(self, text: pa.Array, values: pa.Array, first_row: int) -> None:
        """Birth years such as 68 and 69 would be read as 2068 and 1969."""
        ends = pc.min_max(values)
        first, last = (pc.year(ends[end]).as_py() for end in ("min", "max"))
        if first is None or last - first < _MOST_YEARS or last > 2068 or first < 1969:
            return
        i = pc.index(values, ends["max"]).as_py()
        if str(last) not in text[i].as_py():
            raise InputError(
                f"{cell_at(self.name, text[i], first_row + i)}, which is ambiguous: the year could be {last} "
                f"or {last - 100}, and other dates are from {first}. Write the years with four digits."
            )

    def _dates(self, text: pa.Array, first_row: int) -> pa.Array:
        if self.notation.date_format:
            return dates.to_dates(text, self.notation.date_format)
        readings = dates.fitting_orders(text)
        (order, first), *others = readings.items()
        if not others or first.null_count > text.null_count:
            return first  # If no order reads every cell, that is the fault to report.
        if self.notation.likely_order in readings:
            return readings[self.notation.likely_order]
        i = max(pc.index(pc.not_equal(first, other), True).as_py() for _, other in others)
        if order == "dmy" and text[i].as_py()[:6].count(".") == 2:
            return first  # No country writes the month first with dots.
        choices = " or ".join(f"{values[i].as_py():%Y-%m-%d} ({order})" for order, values in readings.items())
        raise InputError(
            f"{cell_at(self.name, text[i], first_row + i)}, which is ambiguous: the date could be {choices}. "
            "Name the order with --date-format (in Python, convert the column to dates)."
        )


def settle(
    name: str,
    text: pa.Array,
    notation: Notation,
    codes: tuple[str, ...] = (),
    kind: str | None = None,
    levels: Iterable[str] | None = None,
    is_predictor: bool = False,
) -> Reading:
    """Decide how to read a column, from a sample of its cells.

    `codes` are declared gaps. `kind` and `levels` are a fitted column's, where there is one.
    """
    gap_words = gaps.AMONG_VALUES.union(codes) if codes else gaps.AMONG_VALUES
    sample = numbers.half_width(gaps.filled_sample(text, gap_words))
    if is_predictor and gaps.has_digits(sample):
        sample = gaps.blank(sample, _KIND_WORDS)[0].drop_null()
    kind = kind or _guess_kind(name, text, sample, gap_words, notation)
    if kind == "category":
        if levels is None and (levels := set(gaps.words_that_are_levels(text)).difference(codes)):
            notice(
                f"In {quoted(name)}, 'NA' is read as a level, like the other two-letter codes. "
                "If it is a gap, declare it with missing_codes (--missing)."
            )
        return Reading(name, kind, gaps.ANYWHERE.difference(levels or ()).union(codes))
    if kind == "number" and len(sample):
        sample = bounds.split_signs(sample)[0]
        marks = [notation.decimal] if notation.decimal else numbers.fitting_marks(sample)
        percent = gaps.has_bytes(sample, b"%") and bool(pc.match_substring(sample, "%").true_count)
        notation = replace(notation, decimal=marks[0] if len(marks) == 1 else None, percent=percent)
    if kind == "date" and not notation.date_format and len(orders := dates.fitting_orders(sample)) == 1:
        notation = replace(notation, date_format=next(iter(orders)) or None)
    return Reading(name, kind, gap_words, notation, is_predictor)


def _booleans(text: pa.Array) -> pa.Array:
    return pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"])).cast(pa.bool_())


def _guess_kind(
    name: str, text: pa.Array, sample: pa.Array, gap_words: frozenset[str], notation: Notation
) -> str:
    if not len(sample):
        # "None" alone is an answer, such as to "which drug?"
        return "category" if len(gaps.filled_sample(text, gaps.ANYWHERE)) else "number"
    if not gaps.has_digits(sample):
        if _booleans(sample).null_count:
            return "category"
        filled = gaps.blank(pc.unique(text), gap_words)[0].drop_null()
        return "category" if _booleans(filled).null_count else "boolean"

    def nearly_all(values: pa.Array) -> bool:
        return values.null_count <= (1 - _NEARLY_ALL) * len(sample)

    date_format = notation.date_format
    if date_format and "%" in date_format and nearly_all(dates.to_dates(sample, date_format)):
        return "date"
    if notation.typed and _are_codes(text):
        return "category"
    if numbers.plain_numbers(sample) is not None:
        return "category" if _have_leading_zeros(sample) else "number"
    if not notation.decimal and _are_ticked_options(sample):
        notice(
            f"Column {quoted(name)} seems to list ticked options, such as '1,2', so it is read as levels. "
            "If its commas are decimal marks, give --decimal , (in Python, convert the column to numbers)."
        )
        return "category"
    is_number = numbers.are_numbers(sample)
    has_numbers = gaps.has_digits(sample.filter(is_number))  # "inf" is a word too.
    if has_numbers and (kind := _kind_with_numbers(name, sample, is_number)):
        return kind
    if _have_one_unit(sample):
        return "number"  # So that reading fails. As levels, the values would silently lose their order.
    if pc.match_substring_regex(sample, r"\d\D+\d|\d{4}").true_count < _NEARLY_ALL * len(sample):
        return "category"  # Dates and times have several numbers, or a year.
    if any(nearly_all(dates.to_dates(sample, order)) for order in dates.ORDERS):
        return "date"
    return "time" if nearly_all(dates.to_times(sample)) else "category"


def _are_whole(text: pa.Array) -> bool:
    return not pc.ascii_is_decimal(text).false_count


def _have_leading_zeros(text: pa.Array) -> bool:
    """As postcodes and other identifiers do."""
    return _are_whole(text) and bool(pc.match_substring_regex(text, r"^0\d").true_count)


def _are_codes(text: pa.Array) -> bool:
    """Whether the cells are bare digits that repeat: a few values, or all as long as a postcode."""
    values = pc.unique(text).drop_null()
    if not _are_whole(values) or _REPEATS * len(values) > len(text):
        return False
    shortest, longest = pc.min_max(pc.utf8_length(values)).as_py().values()
    return len(values) <= _MOST_CODES or shortest == longest >= _POSTCODE_DIGITS


def _are_ticked_options(sample: pa.Array) -> bool:
    """Whether the cells are lists such as "1,3" from a multiple-choice question, rather than decimals."""
    if not gaps.has_bytes(sample, b",") or pc.match_substring_regex(sample, _OPTION_LIST).false_count:
        return False
    lists = [list(map(int, cell.split(","))) for cell in pc.unique(sample).to_pylist()]
    if any(len(ticked) > 2 for ticked in lists):
        return True
    pairs = [ticked for ticked in lists if len(ticked) == 2]
    alone = {ticked[0] for ticked in lists if len(ticked) == 1}
    paired = {option for pair in pairs for option in pair}
    return (
        len(sample) >= _REPEATS * len(lists)
        and 2 * len(paired & alone) > len(paired)
        and all(0 != first != second != 0 for first, second in pairs)
        and not {second for _, second in pairs} <= {5, 25, 75}  # Halves and quarters.
    )


def _have_one_unit(sample: pa.Array) -> bool:
    """Whether the cells are many different measurements such as "72.5 kg"."""
    units = pc.extract_regex(sample, r"^-?\d[\d.,]* (?P<unit>[^\d\s]{1,6})$")
    have_one = not units.null_count and len(pc.unique(units.field(0))) == 1
    return have_one and len(pc.unique(sample)) >= _MANY_MEASUREMENTS


def _kind_with_numbers(name: str, sample: pa.Array, is_number: pa.Array) -> str | None:
    """The kind of a column with some numbers, or None if few. As a "number", its other cells are errors."""
    values, misfits = sample.filter(is_number), sample.filter(pc.invert(is_number))
    if _have_leading_zeros(values):
        return "category"
    if not len(misfits):
        return "number"
    if len(pc.unique(misfits.filter(pc.match_substring_regex(misfits, _LETTERED_CODE)))) > _MOST_GAP_WORDS:
        return "category"  # Such as the diagnoses 428, 250.83 and V57.
    limits = pc.match_substring_regex(
        misfits, r"^[<>≤≥]=? *-?[\d.,]+(?:[eE][+-]?\d+)? ?%?$"
    ).true_count  # Such as "<0.5"
    n_values, n_words = len(pc.unique(values)), len(pc.unique(misfits))
    few_codes = _are_whole(values) and n_values <= min(_MOST_SCALE_POINTS, len(values) // _REPEATS)
    nearly_all = len(values) + limits >= _NEARLY_ALL * len(sample)
    words_for_gaps = n_words <= _MOST_GAP_WORDS and (len(values) > len(misfits) or n_values >= _MANY_VALUES)
    if (nearly_all and limits == len(misfits)) or (not few_codes and (nearly_all or words_for_gaps)):
        return "number"
    if len(values) < len(misfits):
        return None
    notice(
        f"Column {quoted(name)} mixes numbers with text such as {quoted(misfits[0])}, so it is read as text. "
        "If that text marks a gap, declare it with missing_codes (--missing)."
    )
    return "category"
