"""Deciding, once, what each column of a training table is."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from nanlearn.core.data import Floats, Ints
from nanlearn.core.errors import InputError
from nanlearn.core.samples import random_rows
from nanlearn.tables import cells as arrays
from nanlearn.tables import suspects
from nanlearn.tables.census import Counts
from nanlearn.tables.column import Column, as_number, loose_level
from nanlearn.tables.frames import open_frame, positional_names
from nanlearn.tables.limits import MAX_LEVELS, check_width
from nanlearn.tables.messages import GapWords, abridged, listing, notice, notice_gap_words, quoted
from nanlearn.tables.names import codes_by_column, label, select
from nanlearn.tables.scans import side_by_side, summarise
from nanlearn.tables.schema import Schema
from nanlearn.tables.text import gaps
from nanlearn.tables.text.reading import Notation, settle

_SAMPLE = 4096
_SHORTEST_WORD = 4
_MOST_CODED = 20


def infer_schema(
    table: Any,
    *,
    missing_codes: Any = None,
    categorical: Any = (),
    ignore: Any = (),
    census: Mapping[str, Counts] | None = None,
    trusts_rare_gaps: bool = False,
) -> Schema:
    """Settle each column's kind, levels and range, and give a `DataNotice` for whatever looks wrong.

    Parameters
    ----------
    table : NumPy or masked array, list of rows, dict of columns, or a pandas, polars or Arrow table
        Text is read as in a file, so that a column of "1.5", "NA" and "2" holds numbers.
    missing_codes : value, list, or dict of column to either
        Values that mean a gap, such as -99. In a dict, the key None stands for every column.
    categorical : column names or positions
        Columns to read as levels, whatever they look like.
    ignore : column names or positions
        Columns to leave out. Identifiers and free text are left out without being named.
    census : dict of Counts, optional
        If the table is a sample, the values of all rows. They settle the levels, but not rates and ranges.
    trusts_rare_gaps : bool
        See `Schema`.
    """
    frame = open_frame(table)
    _check_shape(frame.shape)
    names = frame.names or positional_names(frame.shape[1])
    codes = codes_by_column(missing_codes, names)
    forced = set(select(categorical, names, "categorical (--categorical)"))
    ignored = set(select(ignore, names, "ignore (--ignore)"))
    used = [j for j in range(len(names)) if j not in ignored]
    counted = {
        j: census[names[j]]
        for j in used
        if census and names[j] in census
        if census[names[j]].is_complete or arrays.kind_of(frame.cells(j)) == "empty"
    }
    block = [j for j in used if frame.numeric[j] and not (j in forced or j in counted or codes[j])]

    plain = [Column(names[j], "number") for j in block]
    columns: dict[int, Column | None] = {}
    if block:
        columns.update(zip(block, _measured(plain, side_by_side(frame.numbers(block))), strict=True))
    gap_words: GapWords = Counter()
    for j in used:
        if j in counted:
            columns[j] = _infer_counted(frame.cells(j), counted[j], names[j], codes[j], j in forced)
        elif j not in columns:
            cells, found = _typed(frame.cells(j), names[j], codes[j], j in forced)
            gap_words.update({(word, names[j]): n for word, n in found.items() if word not in codes[j]})
            columns[j] = column = _infer_column(cells, names[j], codes[j], j in forced)
            if census and names[j] in census and column and column.levels:
                raise _too_many_levels(names[j], "too many")

    kept = tuple(column for j in used if (column := columns[j]))
    notice_gap_words(gap_words)
    _notice_unused([names[j] for j in used if not columns[j]], kept)
    return Schema(kept, names, frame.names is not None, frame.shape[0], trusts_rare_gaps)


def _check_shape(shape: tuple[int, ...]) -> None:
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if not size:
            raise InputError(
                f"The table is empty: it has 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
            )
    check_width(shape[1])


def _notice_unused(identifiers: list[str], kept: Sequence[Column]) -> None:
    if not kept:
        reason = f"{listing(identifiers)} hold identifiers or free text" if identifiers else "all are ignored"
        raise InputError(f"No column is left to learn from: {reason}. Add columns, or use categorical.")
    if identifiers:
        notice(
            f"Left out as identifiers or free text, whose values hardly repeat: {listing(identifiers)}. "
            "To use one as levels, name it in categorical (--categorical)."
        )
    if empty := [column.name for column in kept if column.kind == "empty"]:
        notice(f"Empty throughout training, so any later values will have no effect: {listing(empty)}.")


def _typed(
    cells: pa.Array, name: str, codes: tuple[str, ...], forced: bool, judged_by: pa.Array | None = None
) -> tuple[pa.Array, dict[str, int]]:
    """Text as what it spells, and the words that were read as gaps."""
    if arrays.kind_of(cells) != "text":
        return cells, {}
    evidence = cells if judged_by is None else judged_by
    reading = settle(name, evidence, Notation(typed=True), codes, "category" if forced else None)
    return reading.read(cells)


def _infer_counted(
    sample: pa.Array, counted: Counts, name: str, codes: tuple[str, ...], forced: bool
) -> Column | None:
    values = counted.values
    if arrays.kind_of(sample) == "category":
        values = pa.DictionaryArray.from_arrays(np.arange(len(values)), values, ordered=sample.type.ordered)
    values = _typed(values, name, codes, forced, sample if arrays.kind_of(sample) == "text" else None)[0]
    return _infer_column(values, name, codes, forced, counted.counts)


def _infer_column(
    cells: pa.Array, name: str, codes: tuple[str, ...], forced: bool, repeats: Ints | None = None
) -> Column | None:
    """None for an identifier or free text. Each cell stands for its number of `repeats`."""
    kind = arrays.kind_of(cells)
    if kind == "empty":
        return Column(name, kind, gap_rate=1.0)
    if not forced and kind in arrays.QUANTITIES:
        column = Column(name, kind, missing_codes=codes)
        return _measured([column], side_by_side(column.encode(cells)[0][None]))[0]

    values, counts = arrays.counted(cells, repeats)
    if not forced and pa.types.is_string(values.type) and suspects.is_identifier(values, counts):
        return None
    if (n_levels := np.count_nonzero(counts)) > MAX_LEVELS:
        raise _too_many_levels(name, f"{n_levels:,}")
    seen = _count_labels(values.filter(counts > 0), counts[counts > 0], codes)
    levels = tuple(seen if forced else _main_spellings(seen, name))
    if not (kind == "category" and cells.type.ordered):
        levels = _sorted(levels)
    if not levels:
        return Column(name, "empty", gap_rate=1.0)
    column = Column(name, "boolean" if kind == "boolean" else "category", levels, missing_codes=codes)
    return replace(column, gap_rate=float(np.isnan(column.encode(cells)[0]).mean()), high=len(levels) - 1.0)


def _too_many_levels(name: str, how_many: str) -> InputError:
    return InputError(
        f"Column {quoted(name)} has {how_many} levels, and the limit is {MAX_LEVELS:,}. "
        "Merge its rare levels, or leave it out (--ignore)."
    )


def _count_labels(values: pa.Array, counts: Ints, codes: tuple[str, ...]) -> Counter[str]:
    """How often each label appears, gaps aside, in the order of `values`."""
    gap_words = gaps.ANYWHERE
    if pa.types.is_string(values.type):
        gap_words = gap_words.difference(gaps.words_that_are_levels(values))
    declared = set(map(loose_level, codes))
    seen: Counter[str] = Counter()
    for text, count in zip(arrays.labels(values), counts.tolist(), strict=True):
        if text not in gap_words and not (declared and loose_level(text) in declared):
            seen[text] += count
    return seen


def _main_spellings(seen: Counter[str], name: str) -> list[str]:
    """One level for "Oslo", "OSLO" and "Oslo.": the commonest. In short codes, such as "Aa", case counts."""
    groups = defaultdict(list)
    for text in seen:
        is_word = sum(map(str.isalpha, text)) >= _SHORTEST_WORD
        groups[loose_level(text) if is_word else unicodedata.normalize("NFKC", text)].append(text)
    if merged := [group for group in groups.values() if len(group) > 1]:
        notice(
            f"In {quoted(name)}, spellings such as {listing(sorted(merged[0]))} are read as one level. "
            "To keep them apart, name the column in categorical (--categorical)."
        )
    return [max(group, key=lambda text: (seen[text], text)) for group in groups.values()]


def _sorted(levels: Sequence[str]) -> tuple[str, ...]:
    are_numbers = all(as_number(level) is not None for level in levels)
    return tuple(sorted(sorted(levels), key=float) if are_numbers else sorted(levels))


def _measured(columns: Sequence[Column], values: Floats) -> list[Column]:
    """Quantities with their gap rates and ranges, given their (n, len(columns)) values."""
    measured = []
    for j, (n_gaps, low, high) in enumerate(summarise(values).T.tolist()):
        column = columns[j]
        if n_gaps == len(values):
            measured.append(Column(column.name, "empty", gap_rate=1.0))
            continue
        if low == -np.inf or high == np.inf:
            arrays.refuse_infinite(values[:, j], column.name)
        measured.append(replace(column, gap_rate=n_gaps / len(values), low=low, high=high))
    _notice_suspects(measured, values[random_rows(len(values), _SAMPLE)])
    return measured


def _notice_suspects(columns: Sequence[Column], sample: Floats) -> None:
    coded, row_numbers = [], []
    for j, column in enumerate(columns):
        # Codes and identifiers are round numbers, which spares a look at most measurements.
        if column.kind != "number" or not any(round(end, 2) == end for end in (column.low, column.high)):
            continue
        if codes := suspects.suspected_codes(sample[:, j]):
            coded.append(f"{' and '.join(map(label, codes))} in {quoted(column.name)}")
        elif suspects.is_row_number(sample[:, j]):
            row_numbers.append(column.name)
    if coded:
        notice(
            "Far from their columns' other values, and perhaps codes for a gap: "
            f"{abridged(coded, _MOST_CODED, '; ')}. They are read as numbers unless you declare them with "
            "missing_codes (--missing)."
        )
    if row_numbers:
        notice(
            f"Whole numbers that never repeat, and perhaps identifiers: {listing(row_numbers)}. "
            "They are read as numbers unless you leave them out (--ignore)."
        )
