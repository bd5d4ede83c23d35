"""Which of a file's columns are read, under what names and as what types: the same for all its batches."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.errors import InputError
from nanlearn.core.threads import thread_map
from nanlearn.tables import cells as arrays
from nanlearn.tables.column import Column
from nanlearn.tables.files import mixed
from nanlearn.tables.files.options import ReadOptions
from nanlearn.tables.files.output import Output
from nanlearn.tables.files.source import Source
from nanlearn.tables.files.tally import BLANK_CASES, BLANK_ROWS, TOTALS, Tally
from nanlearn.tables.messages import listing, quoted, suggestion
from nanlearn.tables.names import codes_by_column, match_columns, select
from nanlearn.tables.schema import Schema
from nanlearn.tables.text.reading import Notation

AS_TYPED = "{} (as typed)"
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_LONG_BATCH = 1000


def as_typed(table: pa.Table, name: str) -> pa.ChunkedArray:
    """A column that was read with `keep`, exactly as the file has it, also if the model reads it too."""
    return table[AS_TYPED.format(name) if AS_TYPED.format(name) in table.column_names else name]


@dataclass(frozen=True)
class Plan:
    """How raw batches become typed tables.

    columns : the file's columns that are read, each with the one type in which all files give it, if known.
    skips_blank_rows : whether a row in which all of them are blank is left out.
    is_editable : whether a person may have added rows that are not data, such as totals.
    """

    columns: Mapping[str, pa.DataType]
    outputs: tuple[Output, ...]
    skips_blank_rows: bool
    is_editable: bool

    def settled(self, samples: Mapping[str, pa.Array], notation: Notation) -> "Plan":
        """This plan with a reading for each column of text, given some or all of its cells."""

        def settle_one(output: Output) -> Output:
            is_text = output.source in samples and not output.verbatim
            return output.settled(samples[output.source], notation) if is_text else output

        outputs = list(map(settle_one, self.outputs))
        agreed = notation.agreeing_with(output.reading.notation for output in outputs if output.reading)
        for i, output in enumerate(outputs):
            if reading := output.reading:
                own = replace(
                    reading.notation, likely_decimal=agreed.likely_decimal, likely_order=agreed.likely_order
                )
                outputs[i] = replace(output, reading=replace(reading, notation=own))
        return replace(self, outputs=tuple(outputs))

    def apply(self, batch: Mapping[str, pa.Array], first_row: int, tally: Tally) -> pa.Table:
        if self.is_editable and self._ends_in_totals(batch):
            batch = {name: cells[:-1] for name, cells in batch.items()}
            tally.rows[TOTALS] += 1
        results = thread_map(lambda output: output.read(batch[output.source], first_row), self.outputs)
        for output, (_, found) in zip(self.outputs, results, strict=True):
            tally.gap_words.update({(word, output.name): n for word, n in found.items()})
        columns = [cells for cells, _ in results]
        table = pa.table(
            columns, schema=pa.schema(map(Output.field, self.outputs, (c.type for c in columns)))
        )
        if not self.is_editable or (blank := _blank_rows(list(batch.values()))) is None:
            return table
        if self.skips_blank_rows:
            tally.rows[BLANK_ROWS] += blank.true_count
            return table.filter(pc.invert(blank))
        if len(batch) > 1:
            tally.rows[BLANK_CASES] += blank.true_count
        return table

    def _ends_in_totals(self, batch: Mapping[str, pa.Array]) -> bool:
        """Whether the last row is labelled as a total and, since "total" may be a level, adds up too."""
        last = (text for cells in batch.values() if len(cells) > 2 for text in _last_label(cells))
        if not _TOTAL.fullmatch(next(filter(None, last), "")):
            return False
        for output in self.outputs:
            with suppress(InputError):
                cells = output.read(batch[output.source], 0)[0]
                if arrays.kind_of(cells) == "number":
                    above, total = np.split(arrays.to_floats(cells), [-1])
                    # A file of several batches adds up to more than its last one does.
                    added = np.nansum(above)
                    is_sum = np.isclose(total[0], added) or (len(above) > _LONG_BATCH and total[0] > added)
                    if is_sum and np.count_nonzero(np.nan_to_num(above)) > 1:
                        return True
        return False


def _last_label(cells: pa.Array) -> list[str]:
    return arrays.labels(mixed.as_text(cells[-1:]) if cells.type == mixed.MIXED else cells[-1:])


def _blank_rows(columns: Sequence[pa.Array]) -> pa.Array | None:
    blank = None
    for cells in columns:
        is_text = pa.types.is_string(cells.type)
        here = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True) if is_text else cells.is_null()
        blank = here if blank is None else pc.and_(blank, here)
        if not blank.true_count:
            return None
    return blank


def plan_columns(
    first: Source,
    types: Mapping[str, Collection[pa.DataType]],
    expected: Sequence[str],
    options: ReadOptions,
    schema: Schema | None,
    keep: Sequence[str],
) -> Plan:
    """The plan for files like `first`, with these columns. `Plan.settled` adds the readings."""
    names = list(types)
    everything = {output.source: output for output in _all_columns(names, options)}
    by_source = dict(everything) if schema is None else _model_columns(names, options, schema)
    for name in expected:
        if schema is None or name not in schema.names:
            source = names[_find(name, names)]
            if source not in everything:
                raise InputError(f"Column {quoted(name)} is needed, so --ignore cannot name it.")
            by_source[source] = replace(everything[source], name=name, is_expected=True)
    outputs = [replace(output, gap_kinds=first.gap_kinds.get(source)) for source, output in by_source.items()]
    typed = {output.name for output in outputs}
    for name, j in zip(keep, select(keep, names, "--keep"), strict=True):
        outputs.append(Output(AS_TYPED.format(name) if name in typed else name, names[j], verbatim=True))
    if not outputs:
        raise InputError("No column is left to read. Give the table a row of names, and --ignore fewer.")
    # To a model, a row of empty cells is a case of which nothing is known, unless even its ID is empty.
    others = set(names).difference(_model_sources(names, options, schema)) if schema else names
    needed = (
        names if first.is_editable else [output.source for output in outputs]
    )  # All, to tell a blank row.
    kept = {output.source for output in outputs if output.verbatim or output.forced}
    columns = {name: mixed.common_type(types[name], exact=name in kept) for name in needed}
    return Plan(columns, tuple(outputs), bool(others), first.is_editable)


def _find(name: str, names: Sequence[str]) -> int:
    if (position := match_columns([name], names)[0]) < 0:
        hint = " If the separator was misread, give --delimiter." if len(names) == 1 else ""
        raise InputError(f"The table has no column {quoted(name)}. {suggestion(name, names)}{hint}")
    return position


def _all_columns(names: Sequence[str], options: ReadOptions) -> list[Output]:
    forced = set(select(options.categorical, names, "--categorical"))
    ignored = set(select(options.ignore, names, "--ignore"))
    codes = codes_by_column(options.missing_codes, names)
    return [
        Output(name, name, forced=j in forced, codes=codes[j], keeps_codes=options.keeps_codes)
        for j, name in enumerate(names)
        if j not in ignored
    ]


def _model_sources(names: Sequence[str], options: ReadOptions, schema: Schema) -> dict[str, Column]:
    """The file's name for each of the model's columns that it has."""
    positions = match_columns(schema.names, names)
    by_position = not schema.named or options.header is False
    if by_position and min(positions) < 0 and len(names) == len(schema.input_names):
        positions = match_columns(schema.names, schema.input_names)
    return {names[j]: column for column, j in zip(schema.columns, positions, strict=True) if j >= 0}


def _model_columns(names: Sequence[str], options: ReadOptions, schema: Schema) -> dict[str, Output]:
    sources = _model_sources(names, options, schema)
    codes = dict(zip(names, codes_by_column(options.missing_codes, names), strict=True))
    declared = {schema.names[k] for k in schema.declared_columns(options.unavailable)[0]}
    if not sources:
        raise InputError(
            f"The model was fitted with {listing(schema.names)}, all of which this table lacks: its columns "
            f"are {listing(names)}. Check that it is the right file, "
            "and its --delimiter, --sheet or --no-header."
        )
    unread = declared | {column.name for column in schema.columns if column.kind == "empty"}
    return {
        source: Output(column.name, source, column.name in unread, codes=codes[source], fitted=column)
        for source, column in sources.items()
    }
