"""The commands that answer for a whole table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from nanlearn.cli.options import (
    DEFAULT_LEVEL,
    At,
    Jobs,
    Level,
    ModelPath,
    Reading,
    Roles,
    Seed,
    TablePath,
    Truth,
)
from nanlearn.core.atomic import check_output
from nanlearn.core.errors import InputError

Together = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=COLUMNS", help="Columns that would be lost at once, as lab=hdl,ldl. Repeat for more."
    ),
]
MaxRows = Annotated[
    int | None, Option(metavar="N", help="Sample a longer table. [default: 20,000, or fewer if it is wide]")
]
Figures = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the full figures to a CSV, TSV or Parquet file.")
]


@dataclass(frozen=True)
class Holding:
    """How a table is held out from itself."""

    folds: Annotated[
        int | None, Option(min=2, metavar="N", help="The number of held-out parts. [default: 4]")
    ] = None
    max_rows: MaxRows = None
    seed: Seed = 0
    jobs: Jobs = None


def outages(
    model: ModelPath,
    table: TablePath,
    *,
    target: Truth = None,
    together: Together = None,
    level: Level = None,
    at: At = None,
    max_rows: MaxRows = None,
    out: Figures = None,
    jobs: Jobs = None,
    reading: Reading,
) -> None:
    """Score a model as if each column had become unavailable.

    Use rows that it was not fitted on.
    """
    check_output(out, model, table)

    from nanlearn.cli.work.diagnosing import named_groups, scored_family, show_losses
    from nanlearn.cli.work.display import progress
    from nanlearn.cli.work.reading import read_labelled, read_model
    from nanlearn.core.threads import thread_limit
    from nanlearn.diagnostics.outages import outage_table

    with thread_limit(jobs), progress("Reading"):
        fitted = read_model(model)
        X, y = read_labelled(table, fitted, target, reading, None)
        lines = outage_table(
            fitted,
            X,
            y,
            together=named_groups(together),
            level=level or DEFAULT_LEVEL,
            at=at,
            max_rows=max_rows,
        )
    show_losses(lines, scored_family(fitted.target), out)


def compare(
    table: TablePath,
    *,
    out: Figures = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each strategy's out-of-fold predictions.")
    ] = None,
    at: At = None,
    roles: Roles,
    holding: Holding,
    reading: Reading,
) -> None:
    """Compare ways of coping with a table's gaps.

    Auto, the published strategies and boosted trees are scored on the same held-out rows, with a 95% margin
    on each one's difference from Auto.
    """
    _check_outputs(table, out, predictions, "--predictions")

    from nanlearn.cli.work.display import progress

    with progress("Reading"):
        from nanlearn.cli.work.diagnosing import scored_family, show_losses, study_options, write_predictions
        from nanlearn.cli.work.reading import read_training
        from nanlearn.diagnostics import comparison
        from nanlearn.tables.target_kinds import infer_outcome

        training = read_training(table, roles, reading)
        options = study_options(training, **vars(holding))
        lines, predicted = comparison.compare(
            training.X, training.y, at=at, return_predictions=True, **options
        )
    if predictions:
        write_predictions(predicted, training, predictions)
    show_losses(lines, scored_family(infer_outcome(training.y, training.task), training.loss), out)


def report(
    table: TablePath,
    *,
    out: Annotated[
        Path, Option(metavar="FILE", help="Where to write the page, or JSON if it ends in .json.")
    ],
    json: Annotated[Path | None, Option(metavar="FILE", help="Also write the content as JSON.")] = None,
    together: Together = None,
    level: Level = None,
    at: At = None,
    roles: Roles,
    holding: Holding,
    reading: Reading,
) -> None:
    """Write a page on what a table's gaps cost.

    It opens offline and leads with its conclusions, which are also printed.
    """
    _check_outputs(table, out, json, "--json")

    from nanlearn.cli.work.display import facts, progress, show
    from nanlearn.core.atomic import atomic_write

    with progress("Reading"):
        from nanlearn.cli.work.diagnosing import conclusion_texts, named_groups, study_options
        from nanlearn.cli.work.reading import read_training
        from nanlearn.diagnostics.report import make_report

        training = read_training(table, roles, reading)
        document = make_report(
            training.X,
            training.y,
            together=named_groups(together),
            level=level or DEFAULT_LEVEL,
            at=at,
            **study_options(training, **vars(holding)),
        )
    document.content["title"] += f" from {table.name}"
    document.save(out)
    if json:
        with atomic_write(json) as file:
            file.write(document.to_json().encode())
    show(*conclusion_texts(document.content), facts(("Saved", str(path)) for path in (out, json) if path))


def _check_outputs(table: Path, out: Path | None, other: Path | None, option: str) -> None:
    for path in (out, other):
        check_output(path, table)
    if out and other and other.resolve() == out.resolve():
        raise InputError(f"--out and {option} both name {out}. Give each its own file.")
