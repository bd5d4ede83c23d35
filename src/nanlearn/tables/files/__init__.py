"""CSV, TSV, Parquet and xlsx files, or folders of them, to and from Arrow tables."""

from nanlearn.tables.files.options import ReadOptions
from nanlearn.tables.files.plan import as_typed
from nanlearn.tables.files.read import Part, read_parts, read_table
from nanlearn.tables.files.size import table_bytes
from nanlearn.tables.files.write import write_batches, write_table

__all__ = [
    "Part",
    "ReadOptions",
    "as_typed",
    "read_parts",
    "read_table",
    "table_bytes",
    "write_batches",
    "write_table",
]
