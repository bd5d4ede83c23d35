"""Writing tables: Parquet exactly, and CSV or TSV that a spreadsheet will not run as formulas."""

import gzip
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.atomic import atomic_write
from nanlearn.core.errors import InputError
from nanlearn.core.threads import thread_stream
from nanlearn.core.wording import count
from nanlearn.tables.files.parquet import PARQUET
from nanlearn.tables.files.statistical import STATISTICAL
from nanlearn.tables.files.workbook import WORKBOOKS
from nanlearn.tables.messages import notice
from nanlearn.tables.text.spelling import spell

_FORMULA = r"^(?:\s*[=+@-]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][\d.,]*\d(?:[eE][+-]?\d+)?\s*$"
_ROWS_AT_ONCE = 2**16
_NOT_WRITTEN = (
    *WORKBOOKS,
    *STATISTICAL,
    *(".json", ".jsonl", ".feather", ".arrow", ".arff"),
    *(".bz2", ".zst", ".lz4", ".xz", ".zip"),
    *(".pdf", ".docx", ".png", ".svg"),
)


def write_table(table: pa.Table, path: str | os.PathLike[str] | None = None) -> None:
    """Write a table whole or not at all.

    The name's ending chooses Parquet, TSV or, by default, CSV, and .gz compresses text. With no path, CSV
    goes to standard output. In CSV and TSV, text that starts like a formula gets a leading apostrophe.

    Parameters
    ----------
    table : pyarrow.Table
        What to write.
    path : path, optional
        Where to write it.

    Examples
    --------
    >>> import pyarrow as pa
    >>> write_table(pa.table({"id": ["007", "a,b"], "risk": [0.25, None]}))
    id,risk
    007,0.25
    "a,b",
    """
    write_batches([table], path)


def write_batches(batches: Iterable[pa.Table], path: str | os.PathLike[str] | None = None) -> None:
    """As `write_table`, for one table or more with the same columns, holding one at a time."""
    if path is None:
        _write_delimited(iter(batches), _to_stdout, ",")
        return
    name = Path(path).name.lower()
    if name.endswith(_NOT_WRITTEN):
        raise InputError(
            f"Cannot write {path} as a {Path(name).suffix} file. "
            "End the name in .csv, .tsv, .csv.gz or .parquet."
        )
    delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with atomic_write(path) as file:
        if name.endswith(PARQUET):
            _write_parquet(iter(batches), file)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as compressed:
                _write_delimited(iter(batches), compressed.write, delimiter)
        else:
            _write_delimited(iter(batches), file.write, delimiter)


def _to_stdout(content: bytes) -> None:
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(content)
    else:  # A notebook's, which takes only text.
        sys.stdout.write(content.decode())
    sys.stdout.flush()


def _write_parquet(batches: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(batches)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch.cast(first.schema))


def _write_delimited(batches: Iterator[pa.Table], write: Callable[[bytes], object], delimiter: str) -> None:
    """Arrow's own writer quotes every text, so cells are joined here and quoted only where they must be."""
    first = next(batches)
    n_escaped = 0
    for batch in chain([pa.table({name: [name] for name in first.column_names}), first], batches):
        pieces = [piece for piece in batch.to_batches(_ROWS_AT_ONCE) if len(piece)]
        for text, n in thread_stream(partial(_lines, delimiter=delimiter), pieces):
            write(text)
            n_escaped += n
    if n_escaped:
        notice(
            f"Put an apostrophe before {count(n_escaped, 'text cell')} starting with =, +, - or @, which a "
            "spreadsheet would run as a formula. Parquet output is exact."
        )


def _lines(rows: pa.RecordBatch, delimiter: str) -> tuple[bytes, int]:
    """The rows as they go in the file, and how many cells were escaped."""
    spelled, counts = zip(*(_field(cells, delimiter) for cells in rows.columns), strict=True)
    gap = '""' if len(spelled) == 1 else ""  # Alone on its line, an empty cell would pass for a blank line.
    lines = pc.binary_join_element_wise(*(cells.fill_null(gap) for cells in spelled), delimiter)
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
    return b"".join([text.as_buffer(), b"\n"]), sum(counts)


def _field(cells: pa.Array, delimiter: str) -> tuple[pa.Array, int]:
    if pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        return spell(cells), 0
    encoded = spell(cells).dictionary_encode()  # Classes and flags repeat.
    text = encoded.dictionary
    formulas = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _SIGNED_NUMBER)))
    if formulas.true_count:
        text = pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)
    # Some spreadsheets split at ; or a tab whatever the delimiter, which could start a cell with =.
    needs_quotes = pc.match_substring_regex(text, rf'[{delimiter};"\t\r\n]')
    if needs_quotes.true_count:
        in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(needs_quotes, in_quotes, text)
    return text.take(encoded.indices), formulas.take(encoded.indices).true_count
