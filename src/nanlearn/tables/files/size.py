"""How much memory a table would take, without reading it."""

import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from nanlearn.tables.files.options import ReadOptions
from nanlearn.tables.files.sources import WORKBOOKS, open_sources, unreadable
from nanlearn.tables.schema import Schema

_HEAD_BYTES = 2**21


def table_bytes(
    path: str | os.PathLike[str],
    *,
    expected: Sequence[str],
    options: ReadOptions,
    schema: Schema | None,
    keep: Sequence[str],
) -> float:
    """Eight bytes a cell or, if that is more, the size of the text. 0 for a workbook, which is read whole."""
    if Path(path).suffix.lower() in WORKBOOKS:
        return 0
    sources = open_sources(Path(path), [*expected, *keep, *(schema.names if schema else ())], options)
    on_disk = {source.path: source.path.stat().st_size for source in sources}
    n_bytes, width = sum(on_disk.values()), len(sources[0].names)
    if sources[0].n_rows is not None:
        return max(8 * width * sum(source.n_rows or 0 for source in sources), n_bytes)
    head, n_read = _head(max(on_disk, key=on_disk.__getitem__))
    return max(8 * width * max(head.count(b"\n"), head.count(b"\r")), len(head)) * n_bytes / n_read


def _head(path: Path) -> tuple[bytes, int]:
    """A text file's first bytes, decompressed, and the room that they take in the file."""
    try:
        with path.open("rb") as raw, pa.input_stream(raw, "gzip" if path.suffix == ".gz" else None) as text:
            return text.read(_HEAD_BYTES), raw.tell()
    except (OSError, pa.ArrowException) as error:
        raise unreadable(path, error) from None
