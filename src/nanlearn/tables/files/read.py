"""Reading a table whole, or in parts that give it batch by batch. Both apply the same plan."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile
from operator import not_
from pathlib import Path

import pyarrow as pa

from nanlearn.core.errors import InputError
from nanlearn.tables.cells import is_text
from nanlearn.tables.files import mixed
from nanlearn.tables.files.delimited import DelimitedFile
from nanlearn.tables.files.folder import all_columns, open_folder
from nanlearn.tables.files.formats import open_file, read_errors
from nanlearn.tables.files.options import ReadOptions
from nanlearn.tables.files.plan import Plan, plan_columns
from nanlearn.tables.files.source import Source
from nanlearn.tables.files.tally import Tally
from nanlearn.tables.messages import notice
from nanlearn.tables.names import as_list, match_columns
from nanlearn.tables.schema import Schema
from nanlearn.tables.text import gaps
from nanlearn.tables.text.reading import Notation

Batch = dict[str, pa.Array]

_DEFAULTS = ReadOptions()
_SAMPLED_SOURCES = 4


@dataclass(frozen=True)
class Part:
    """Rows that can be read on their own, in any process: a text file, or some row groups of Parquet."""

    source: Source
    plan: Plan

    def batches(self, tally: Tally | None = None) -> Iterator[pa.Table]:
        """The typed rows, in order and in bounded memory."""
        return self._typed(_raw_batches(self.source, self.plan.columns), tally or Tally())

    def _typed(self, batches: Iterable[Batch], tally: Tally) -> Iterator[pa.Table]:
        first_row = self.source.first_row
        for batch in batches:
            try:
                table = self.plan.apply(batch, first_row, tally)
            except InputError as error:
                raise InputError(f"{self.source.path}: {error}") from None
            first_row += len(next(iter(batch.values())))
            yield table


@dataclass(frozen=True)
class TableFiles:
    """A file or a folder whose headers have been read, and none of its rows."""

    sources: Sequence[Source]
    plan: Plan
    notation: Notation

    def n_bytes(self) -> float:
        """About how much memory the table would take."""
        total = 0.0
        for source in self.sources:
            with read_errors(source.path):
                total += source.n_bytes()
        return total

    def read(self) -> pa.Table:
        """The whole table, with types settled from all of its rows."""
        wholes = [_joined(list(_raw_batches(source, self.plan.columns))) for source in self.sources]
        plan, tally = self.plan.settled(_untyped_columns(wholes), self.notation), Tally()
        tables = [
            table
            for source, whole in zip(self.sources, wholes, strict=True)
            for table in Part(source, plan)._typed([whole], tally)
        ]
        tally.announce()
        return pa.concat_tables(tables, promote_options="permissive")

    def parts(self) -> list[Part]:
        """The table as picklable parts, in order, with types settled from a sample."""
        sampled = self.sources[:: -(-len(self.sources) // _SAMPLED_SOURCES)]
        samples = _untyped_columns([next(_raw_batches(source, self.plan.columns)) for source in sampled])
        for output in self.plan.outputs:
            if output.source in samples and not (output.fitted or output.verbatim or output.forced):
                samples[output.source] = self._with_values(output.source, samples[output.source])
        plan = self.plan.settled(samples, self.notation)
        return [Part(source, plan) for source in self.sources]

    def _with_values(self, name: str, sample: pa.Array) -> pa.Array:
        """The sample or, if it is all gaps, the first batch of the column that is not."""
        column = {name: self.plan.columns[name]}
        later = (batch[name] for source in self.sources for batch in _raw_batches(source, column))
        for cells in filter(_is_untyped, chain([sample], later)):
            text = mixed.as_text(cells) if cells.type == mixed.MIXED else cells
            if len(gaps.filled_sample(text, gaps.ANYWHERE)):
                return cells
        return sample


def read_table(
    path: str | os.PathLike[str],
    *,
    expected: Sequence[str] = (),
    options: ReadOptions = _DEFAULTS,
    schema: Schema | None = None,
    keep: Sequence[str] = (),
) -> pa.Table:
    """Read a CSV, TSV, Parquet, workbook, Stata, SPSS or SAS file, or a folder of Parquet or CSV files.

    Parameters
    ----------
    path : path
        The file or the folder.
    expected : column names
        Columns that the table must have, such as the target. They show which row is the header, and come
        back under these spellings whatever the file's case and padding.
    options : ReadOptions
        What the file does not show by itself.
    schema : Schema, optional
        A fitted model's. Its columns are read as it says, and no others but `expected` and `keep`.
    keep : column names
        Columns wanted exactly as typed. Get them with `as_typed`.

    Returns
    -------
    pyarrow.Table
        Text has become float64, timestamps, durations, booleans or dictionaries. Gaps are nulls, but for
        the kinds of gap that `nanlearn.tables.files.statistical` describes.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "ward.csv")
    ...     _ = path.write_text("Ward 7\\nName;Temp\\nAda;36,6\\nBo;\\n")
    ...     read_table(path, expected=["temp"]).to_pydict()
    {'Name': ['Ada', 'Bo'], 'temp': [36.6, None]}
    """
    return open_files(path, expected=expected, options=options, schema=schema, keep=keep).read()


def open_files(
    path: str | os.PathLike[str],
    *,
    expected: Sequence[str] = (),
    options: ReadOptions = _DEFAULTS,
    schema: Schema | None = None,
    keep: Sequence[str] = (),
) -> TableFiles:
    """Read the headers, and choose the columns. Arguments are as for `read_table`."""
    path, expected, keep = Path(path), as_list(expected), list(dict.fromkeys(as_list(keep)))
    if not path.exists():
        raise InputError(f"{path} does not exist. Check its spelling and the current folder.")
    if not path.is_dir() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save it to a file.")
    header = [*expected, *keep, *(schema.names if schema else ())]
    sources = (open_folder if path.is_dir() else open_file)(path, header, options)
    first = sources[0]
    if schema is None and first.is_editable and "" in dropwhile(not_, reversed(first.names)):
        notice("Columns with no name in the header are left out. Name one to use it.")
    plan = plan_columns(first, all_columns(sources), expected, options, schema, keep)
    semicolons = isinstance(first, DelimitedFile) and first.delimiter == ";"
    notation = Notation(
        options.decimal, options.date_format, semicolons=semicolons, typed=not first.is_editable
    )
    return TableFiles(sources, plan, notation)


def _raw_batches(source: Source, columns: Mapping[str, pa.DataType]) -> Iterator[Batch]:
    """At least one batch, so that a file with no rows still has its columns. Those it lacks are gaps."""
    constants, width = list(source.partition.values()), len(source.names)
    positions = match_columns(list(columns), [*source.names, *source.partition])
    stored = [j for j in positions if 0 <= j < width] or [0]

    def complete(batch: Sequence[pa.Array]) -> Batch:
        n_rows = len(batch[0])
        found = dict(zip(stored, batch, strict=True))
        found |= {j: pa.repeat(value, n_rows) for j, value in enumerate(constants, width)}
        found[-1] = pa.nulls(n_rows)
        return {
            name: _in_type(found[j], dtype)
            for (name, dtype), j in zip(columns.items(), positions, strict=True)
        }

    is_empty = True
    with read_errors(source.path):
        for batch in source.batches(stored):
            is_empty = False
            yield complete(batch)
    if is_empty:
        yield complete([pa.nulls(0)] * len(stored))


def _in_type(cells: pa.Array, dtype: pa.DataType) -> pa.Array:
    cells = cells if pa.types.is_null(dtype) else mixed.convert(cells, dtype)
    return cells.cast(pa.string()) if cells.type != pa.string() and is_text(cells) else cells


def _is_untyped(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), mixed.MIXED)


def _concatenated(pieces: Sequence[pa.Array]) -> pa.Array:
    if len(pieces) == 1:
        return pieces[0]
    dtype = mixed.common_type({piece.type for piece in pieces}, exact=False)
    return pa.concat_arrays([mixed.convert(piece, dtype) for piece in pieces])


def _joined(batches: Sequence[Batch]) -> Batch:
    """One batch, taking each column's pieces out of `batches` so that they are not held twice."""
    return {name: _concatenated([batch.pop(name) for batch in batches]) for name in list(batches[0])}


def _untyped_columns(batches: Sequence[Batch]) -> Batch:
    names = [name for name, cells in batches[0].items() if _is_untyped(cells)]
    return {name: _concatenated([batch[name] for batch in batches]) for name in names}
