"""CSV and TSV. Arrow splits the text into cells, and Python's csv module finds the line of a fault."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nanlearn.core.errors import InputError
from nanlearn.core.wording import count
from nanlearn.tables.files.compression import decompressed, never_freed
from nanlearn.tables.files.header import HEAD_ROWS, empty_file, find_header, read_header
from nanlearn.tables.files.options import ReadOptions
from nanlearn.tables.files.source import Source
from nanlearn.tables.text.gaps import has_bytes

_DELIMITERS = ",;\t| "
# UTF-16 read as UTF-8 shows NULs, and undecodable bytes become surrogates.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_BLOCK_BYTES = 2**22
_CELL_BYTES = 256
_LONGEST_LINE = 2**23
_MEASURED_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class DelimitedFile(Source):
    encoding: str
    delimiter: str
    header_lines: int
    padded_quotes: bool
    is_editable = True

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        checked = False
        try:
            with decompressed(self.path) as content:
                for batch in self._open(content, positions):
                    columns = _without_headers(batch, [self.names[j] for j in positions]).columns
                    # Arrow reads all the rows below an unclosed quote as one cell.
                    if not checked and any(has_bytes(cells, b"\n") for cells in columns):
                        self._check_lines()
                        checked = True
                    yield list(map(_unquoted, columns)) if self.padded_quotes else columns
        except (pa.ArrowInvalid, UnicodeError) as error:
            if self._check_lines():
                raise InputError(f"{self.path} cannot be read as delimited text: {error}") from None

    def n_bytes(self) -> float:
        """Extrapolated from the first megabyte on disk, however much text that unpacks to."""
        n_lines = n_text = n_read = 0
        with pa.OSFile(str(self.path)) as raw, decompressed(self.path, raw) as content:
            while n_read < _MEASURED_BYTES and (text := content.read(_MEASURED_BYTES)):
                n_lines += text.count(b"\n") or text.count(b"\r")
                n_text, n_read = n_text + len(text), raw.tell()
        return max(8 * len(self.names) * n_lines, n_text) * self.path.stat().st_size / n_read

    @property
    def _block_bytes(self) -> int:
        return max(_BLOCK_BYTES, _CELL_BYTES * len(self.names))

    def _open(self, content: pa.NativeFile, positions: Sequence[int]) -> pyarrow.csv.CSVStreamingReader:
        text = pa.transcoding_input_stream(content, self.encoding, "utf-8")
        if text is not content:
            never_freed.append(text)
        fields = [str(j) for j in range(len(self.names))]
        return pyarrow.csv.open_csv(
            text,
            pyarrow.csv.ReadOptions(
                column_names=fields,
                skip_rows=self.header_lines,
                block_size=self._block_bytes,
                use_threads=False,
            ),
            _parse_options(self.delimiter, has_one_column=len(fields) == 1),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(fields, pa.string()),
                include_columns=[fields[j] for j in positions],
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _check_lines(self) -> int:
        """Raise on the first faulty line. Otherwise, the number of rows."""
        n_rows, line = 0, self.header_lines + 1
        with _lines(self.path, self.encoding) as lines:
            reader = csv.reader(islice(lines, self.header_lines, None), delimiter=self.delimiter, strict=True)
            try:
                for cells in reader:
                    self._check_row(cells, line)
                    n_rows, line = n_rows + bool(cells), self.header_lines + reader.line_num + 1
            except csv.Error:
                raise InputError(
                    f'{self.path}, line {line}, opens a quote (") that is not closed at the end of its cell. '
                    'Close it, and write a quote inside a cell as "".'
                ) from None
        return n_rows

    def _check_row(self, cells: list[str], line: int) -> None:
        text = "".join(cells)
        if len(text.encode()) > self._block_bytes:
            raise InputError(
                f"{self.path}, line {line}, starts a row over the limit of {self._block_bytes:,} bytes. "
                "Shorten its longest cell, or save the table as Parquet."
            )
        if len(cells) != len(self.names) and text.strip():
            raise InputError(
                f"{self.path}, line {line}, has {count(len(cells), 'cell')} where the header has "
                f"{len(self.names)}. Mend or remove a row that is cut short or is not data, and put quotes "
                f"around a cell that holds {self.delimiter!r}. If the separator is another, give --delimiter."
            )


def open_delimited(path: Path, expected: Sequence[str], options: ReadOptions) -> DelimitedFile:
    """Find the delimiter and the header: the pair that shows the most expected names, then the most names."""
    with _lines(path, options.encoding) as text:
        lines = list(islice(text, options.skip_rows, options.skip_rows + HEAD_ROWS))
    head = "".join(lines)
    candidates: list[Any] = []
    for delimiter in options.delimiter or [d for d in _DELIMITERS if d == "," or d in head]:
        if delimiter == " " and any(score[0] or score[1] for score, *_ in candidates):
            continue  # Names and cells hold spaces too, so this is the last resort.
        rows, ends = _split(lines, delimiter)
        header = find_header(rows, expected)
        if header and (delimiter != " " or header.n_expected or options.delimiter):
            width = len(rows[header.row])
            agreeing = sum(len(row) == width for row in rows[header.row :])
            score = header.n_expected, width > 1, agreeing, header.n_filled
            candidates.append((score, delimiter, header, rows, ends))
    if not candidates:
        raise empty_file(path)
    _, delimiter, header, rows, ends = max(candidates, key=lambda candidate: candidate[0])
    rows[header.row] = _widened(rows[header.row], rows[header.row + 1 :])
    where = f"{path}, line {options.skip_rows + ends[header.row]},"
    names, start = read_header(rows, header, expected, options, where)
    return DelimitedFile(
        path=path,
        names=names,
        types=(pa.string(),) * len(names),
        encoding=options.encoding,
        delimiter=delimiter,
        header_lines=options.skip_rows + [0, *ends][min(start, len(ends))] + max(0, start - len(ends)),
        padded_quotes=f'{delimiter} "' in head,
    )


def _widened(names: list[str], rows: list[list[str]]) -> list[str]:
    """With an unnamed column where every row ends in a delimiter, or starts with a row label as R's do."""
    rows = [row for row in rows if row]
    if len(names) < 2 or len(rows) < 2 or any(len(row) != len(names) + 1 for row in rows):
        return names
    if not any(row[-1] for row in rows):
        return [*names, ""]
    return ["", *names] if [row[0] for row in rows] == [str(i + 1) for i in range(len(rows))] else names


@cache
def _parse_options(delimiter: str, *, has_one_column: bool) -> pyarrow.csv.ParseOptions:
    """Cached so that the handler is never freed. See `never_freed`."""
    return pyarrow.csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=not has_one_column,  # There, an empty line is a gap.
        invalid_row_handler=lambda row: "error" if row.text.strip(delimiter + " \t") else "skip",
    )


@contextmanager
def _lines(path: Path, encoding: str) -> Iterator[Iterator[str]]:
    """For the csv module, whose default limit on a cell is far below Arrow's."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * _LONGEST_LINE))
    with decompressed(path) as content:
        text = io.TextIOWrapper(content, encoding, errors="surrogateescape", newline="")
        yield _decoded_lines(iter(partial(text.readline, _LONGEST_LINE), ""), path)


def _decoded_lines(text: Iterable[str], path: Path) -> Iterator[str]:
    for number, line in enumerate(text, 1):
        if (not line.isascii() or "\0" in line) and _NOT_TEXT.search(line):
            raise InputError(
                f"{path}, line {number}, is not text in the expected encoding (UTF-8 by default), or holds a "
                "NUL. Give --encoding, such as cp1252 from Windows or utf-16 for Excel's Unicode text."
            )
        yield line.removeprefix("\N{BYTE ORDER MARK}") if number == 1 else line


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, ends = [], []
    with suppress(csv.Error):  # An unclosed quote can make one oversized cell.
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _without_headers(batch: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    """Files that were joined end to end repeat the header, perhaps after a byte order mark."""
    pairs = [(cells, name) for cells, name in zip(batch.columns, names, strict=True) if name]
    if len(pairs) < 2 or not all(has_bytes(cells, name.encode()) for cells, name in pairs):
        return batch
    is_header, *others = (pc.is_in(cells, pa.array([name, "\ufeff" + name])) for cells, name in pairs)
    # In a survey's tick boxes, cells hold their column's name too, but not all in the same rows.
    return batch.filter(pc.invert(is_header)) if all(map(is_header.equals, others)) else batch


def _unquoted(text: pa.Array) -> pa.Array:
    """Arrow takes a quote for text if a space comes before it."""
    return pc.replace_substring_regex(text, '^ +"([^"]*)" *$', r"\1")
