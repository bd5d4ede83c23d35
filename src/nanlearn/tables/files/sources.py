"""The pieces of a file or a folder that can be read on their own, before any cell is typed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

import pyarrow as pa

from nanlearn.core.errors import InputError
from nanlearn.tables.cells import from_objects
from nanlearn.tables.files.delimited import open_delimited
from nanlearn.tables.files.header import (
    HEAD_ROWS,
    column_names,
    find_header,
    last_header_row,
    no_header,
    notice_underline,
)
from nanlearn.tables.files.options import ReadOptions
from nanlearn.tables.messages import listing, notice, quoted
from nanlearn.tables.names import label, match

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DELIMITED = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_BATCH_CELLS = 2**21
_PART_CELLS = 2**24


class Source(Protocol):
    """Rows of one file, from its row `first_row` on. `n_rows` is None where only reading would tell."""

    @property
    def path(self) -> Path: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def first_row(self) -> int: ...
    @property
    def n_rows(self) -> int | None: ...

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        """These columns, a bounded number of rows at a time."""


@dataclass(frozen=True)
class _RowGroups:
    """`partition` holds the cells that a folder such as year=2024 gives to all rows in it."""

    path: Path
    names: tuple[str, ...]
    first_row: int
    n_rows: int
    groups: tuple[int, ...]
    partition: tuple[str, ...]

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file:
            fields = file.schema_arrow.names
            stored = [fields[j] for j in positions if j < len(fields)]
            size = max(256, _BATCH_CELLS // len(positions))
            for batch in file.iter_batches(size, self.groups, stored, use_threads=False):
                yield [
                    batch[fields[j]]
                    if j < len(fields)
                    else pa.repeat(self.partition[j - len(fields)], batch.num_rows)
                    for j in positions
                ]


@dataclass(frozen=True)
class _Sheet:
    path: Path
    names: tuple[str, ...]
    columns: tuple[pa.Array, ...]
    n_rows: int
    first_row: int = 0

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        yield [self.columns[j] for j in positions]


def open_sources(path: Path, expected: Sequence[str], options: ReadOptions) -> list[Source]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check its spelling and the current folder.")
    if not path.is_dir() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save it to a file.")
    sources: list[Source] = []
    for file in _files_in(path) if path.is_dir() else [path]:
        try:
            sources += _open_file(file, path, expected, options)
        except (OSError, UnicodeError, pa.ArrowException) as error:
            raise unreadable(file, error) from None
    return sources


def unreadable(path: Path, error: Exception) -> InputError:
    way_out = (
        "Check --encoding." if isinstance(error, UnicodeError) else "Check that it is whole and readable."
    )
    return InputError(f"{path} cannot be read: {str(error).rstrip('.')}. {way_out}")


def _files_in(folder: Path) -> list[Path]:
    """In order of name. Hidden files and markers such as _SUCCESS are not data."""
    files = [
        file
        for file in sorted(folder.rglob("*"), key=_natural_order)
        if file.name.lower().endswith(PARQUET + _DELIMITED)
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise InputError(f"The folder {folder} holds no Parquet, CSV or TSV file.")
    if len({file.suffix.lower() in PARQUET for file in files}) > 1:
        raise InputError(f"The folder {folder} mixes Parquet and text files. Give a folder of one kind.")
    return files


def _natural_order(path: Path) -> list[str | int]:
    """So that part.2 comes before part.10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", str(path)))]


def _open_file(path: Path, root: Path, expected: Sequence[str], options: ReadOptions) -> Sequence[Source]:
    if path.suffix.lower() in PARQUET:
        return _open_parquet(path, root)
    if path.suffix.lower() in WORKBOOKS:
        return [_open_workbook(path, expected, options.sheet)]
    return [open_delimited(path, expected, options)]


def _open_parquet(path: Path, root: Path) -> list[_RowGroups]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        fields, metadata = file.schema_arrow.names, file.metadata
    folders = (folder.split("=", 1) for folder in path.relative_to(root).parts[:-1] if "=" in folder)
    partition = {
        name: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
        for name, value in folders
        if name not in fields
    }
    # pandas stores its row labels under such names.
    fields = ["" if field.startswith(("__index_level_", "__null_dask_index")) else field for field in fields]
    names = column_names([*fields, *partition], str(path))
    starts = [0, *accumulate(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))]
    runs = groupby(range(metadata.num_row_groups), lambda i: starts[i] * len(names) // _PART_CELLS)
    return [
        _RowGroups(path, names, starts[g[0]], starts[g[-1] + 1] - starts[g[0]], g, tuple(partition.values()))
        for g in (tuple(run) for _, run in runs)
    ] or [_RowGroups(path, names, 0, 0, (), tuple(partition.values()))]


def _open_workbook(path: Path, expected: Sequence[str], sheet: str | None) -> _Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_path(path)
        titles = workbook.sheet_names if sheet is None else [_choose_sheet(workbook.sheet_names, str(sheet))]
        found = []
        for title in titles:
            rows = workbook.get_sheet_by_name(title).to_python()
            head = [list(map(label, row)) for row in rows[:HEAD_ROWS]]
            if header := find_header(head, expected):
                last = last_header_row(head, header)
                found.append(
                    (header.n_expected, title, head[header.row], last > header.row, rows[last + 1 :])
                )
    except CalamineError as error:
        raise unreadable(path, error) from None
    if not found:
        raise no_header(path)
    most, title, first, is_underlined, rows = max(found, key=lambda candidate: candidate[0])
    if others := [other for n_expected, other, *_ in found if n_expected == most and other != title]:
        notice(f"Read the sheet {quoted(title)}. To read {listing(others)} instead, give --sheet.")
    if is_underlined:
        notice_underline(path)
    names = column_names(first, f"{path}, sheet {quoted(title)},")
    columns = (
        from_objects([None if row[j] == "" else row[j] for row in rows], name) for j, name in enumerate(names)
    )
    return _Sheet(path, names, tuple(columns), len(rows))


def _choose_sheet(titles: list[str], sheet: str) -> str:
    if (position := match([sheet], titles)[0]) >= 0:
        return titles[position]
    if sheet.isdecimal() and 1 <= int(sheet) <= len(titles):
        return titles[int(sheet) - 1]
    raise InputError(f"--sheet is {quoted(sheet)}, but the workbook's sheets are {listing(titles)}.")
