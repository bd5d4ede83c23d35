from typing import Annotated

from typer import Option

from nanlearn.cli.options import Jobs, Level, ModelPath, Reading, TablePath, Unavailable


def evaluate(
    model: ModelPath,
    table: TablePath,
    *,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of true values. [default: as in training]")
    ] = None,
    level: Level = None,
    unavailable: Unavailable = None,
    jobs: Jobs = None,
    reading: Reading,
) -> None:
    """Score a model on rows whose target is known.

    Use rows that it was not fitted on. The scores come for all rows, and by their number of gaps.
    """
    from nanlearn.cli.work.display import show
    from nanlearn.cli.work.reading import read_labelled, read_model
    from nanlearn.cli.work.scores import score_table
    from nanlearn.core.threads import thread_limit

    with thread_limit(jobs):
        fitted = read_model(model)
        X, y = read_labelled(table, fitted, target, reading, unavailable)
        show(score_table(fitted, X, y, level, unavailable))
