"""The table that `nanlearn predict` writes."""

from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from nanlearn.cli.options import DEFAULT_LEVEL
from nanlearn.cli.work.reading import Names
from nanlearn.core.data import Rows
from nanlearn.core.errors import InputError
from nanlearn.models import Model
from nanlearn.tables.files import as_typed
from nanlearn.tables.messages import quoted


def prediction_table(
    model: Model, table: pa.Table, level: float | None, unavailable: Names, keep: Names
) -> pa.Table:
    rows = model.encode(table, unavailable or None)
    columns = _answers(model, rows, level)
    columns["n_missing"] = np.isnan(rows.values).sum(axis=1)
    columns["flags"] = pa.array(model.flags(table, unavailable or None), pa.string())
    kept = {name: as_typed(table, name) for name in keep or ()}
    if clashes := [name for name in kept if name in columns]:
        raise InputError(f"--keep {quoted(clashes[0])} has the name of an output column. Rename it.")
    return pa.table(kept | columns)


def _answers(model: Model, rows: Rows, level: float | None) -> dict[str, Any]:
    outputs, labels = model.outputs(rows), model.target.labels
    columns: dict[str, Any] = {"prediction": model.decide(outputs)}
    if labels:
        columns |= {f"proba_{label}": outputs[:, k] for k, label in enumerate(labels)}
        if level:
            sets = ["|".join(compress(labels, members)) for members in model.label_sets(rows, level)]
            columns["set"] = pa.array(sets, pa.string())
    elif level or model.is_calibrated:
        columns["lower"], columns["upper"] = model.interval(rows, level or DEFAULT_LEVEL).T
    return columns
