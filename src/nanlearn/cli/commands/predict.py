from pathlib import Path
from typing import Annotated

from typer import Option

from nanlearn.cli.options import Jobs, Keep, Level, ModelPath, Reading, TablePath, Unavailable
from nanlearn.cli.outputs import check_output


def predict(
    model: ModelPath,
    table: TablePath,
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV, TSV or Parquet file. [default: CSV to stdout]")
    ] = None,
    keep: Keep = None,
    level: Level = None,
    unavailable: Unavailable = None,
    jobs: Jobs = None,
    reading: Reading,
) -> None:
    """Predict each row of a table.

    Writes one row for each input row, in order: prediction, then lower and upper or each class's
    probability, then n_missing and flags.
    """
    check_output(out, model, table)

    from nanlearn.cli.work.predictions import prediction_table
    from nanlearn.cli.work.reading import read_for_model, read_model
    from nanlearn.cli.work.startup import keep_arrow_from_loading_pandas
    from nanlearn.core.threads import thread_limit
    from nanlearn.tables.files import write_table

    keep_arrow_from_loading_pandas()
    with thread_limit(jobs):
        fitted = read_model(model)
        rows = read_for_model(table, fitted, reading, unavailable, keep)
        write_table(prediction_table(fitted, rows, level, unavailable, keep), out)
