"""What it would cost to lose a column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nanlearn.core.data import Bools
from nanlearn.core.errors import InputError
from nanlearn.core.progress import report_progress
from nanlearn.core.threads import thread_stream
from nanlearn.diagnostics.answers import Record, model_of, records_frame
from nanlearn.diagnostics.marks import Exam, Sitting, Truth
from nanlearn.models.model import check_level
from nanlearn.tables import Schema
from nanlearn.tables.messages import quoted
from nanlearn.tables.names import select

Outage = tuple[str, Sequence[int]]
"""A name, and the columns that are lost together."""


def outage_table(
    estimator: Any, X: Any, y: Any, *, together: Mapping[str, Any] | None = None, level: float = 0.9
) -> Any:
    """Score a fitted model as if each column, or group of columns, had become unavailable.

    Parameters
    ----------
    estimator : fitted nanlearn regressor or classifier
    X, y : table and target
        Rows that the model was not fitted on, as its own would flatter it.
    together : dict from a name to columns, optional
        Groups that would be lost at once, such as ``{"lab": ["hdl", "ldl"]}``.
    level : float in (0, 1)
        Of the intervals or sets.

    Returns
    -------
    dataframe
        First a line with nothing lost, then the costliest first. `unavailable` names the column or group,
        and `n_columns` counts it. `loss` is squared error or log-loss, and `explained` is the share of a
        constant's loss that it removes: R² for a quantity. `difference` is the rise in loss, give or take
        `margin` (95%). A calibrated model adds `coverage`, and the `size` of its intervals or sets.
    """
    model, level = model_of(estimator), check_level(level)
    rows, targets, n_classes = model.encode(X), model.target.encode(y), model.target.n_classes
    if len(targets) != len(rows) or not len(rows):
        raise InputError(
            f"X has {len(rows):,} rows and y has {len(targets):,}. Give rows, each with a target."
        )
    names = model.schema.names
    exam = Exam(
        [Sitting(model, rows, np.arange(len(names)), np.arange(n_classes))],
        Truth(targets, np.ones(len(rows)), np.arange(len(rows)), n_classes),
    )
    outages = [*((name, [j]) for j, name in enumerate(names)), *named_outages(model.schema, together)]
    return records_frame(outage_records(exam, outages, len(names), level), X)


def named_outages(schema: Schema, together: Mapping[str, Any] | None) -> list[Outage]:
    if together is not None and not isinstance(together, Mapping):
        raise InputError(
            f'together must name each group, as in {{"lab": ["hdl", "ldl"]}}, but is {together!r}.'
        )
    outages: list[Outage] = []
    for name, columns in (together or {}).items():
        option = f"The group {quoted(name)} in together (--together)"
        chosen = {schema.input_names[j] for j in select(columns, schema.input_names, option)}
        if not (read := [j for j, column in enumerate(schema.names) if column in chosen]):
            raise InputError(f"{option} has no column that the model reads. Add one, or leave the group out.")
        outages.append((str(name), read))
    return outages


def outage_records(exam: Exam, outages: Sequence[Outage], width: int, level: float) -> list[Record]:
    usual, truth = exam.losses(), exam.truth

    def score(outage: Outage) -> Record:
        name, columns = outage
        lost: Bools | None = np.isin(np.arange(width), columns) if len(columns) else None
        record = {"unavailable": name, "n_columns": len(columns)} | truth.standing(exam.losses(lost), usual)
        if exam.sittings[0].model.is_calibrated:
            covered, sizes = exam.coverage(level, lost)
            record |= {"coverage": truth.mean(covered), "size": truth.mean(sizes)}
        return record

    records = []
    for record in thread_stream(score, outages):
        records.append(record)
        report_progress("Rehearsing outages", len(records) / len(outages))
    return [score(("nothing", [])), *sorted(records, key=lambda record: -record["difference"])]
