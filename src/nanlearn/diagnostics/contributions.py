"""Why this prediction: each cell's part in it."""

from typing import Any

import numpy as np

from nanlearn.beliefs.model import BeliefModel
from nanlearn.beliefs.patterns import find_patterns
from nanlearn.core.chunks import row_slices
from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.core.progress import report_progress
from nanlearn.core.threads import thread_map
from nanlearn.diagnostics.arguments import followed_outputs, held_table, model_of
from nanlearn.diagnostics.candidates import main_beliefs
from nanlearn.diagnostics.frames import class_column, texts
from nanlearn.diagnostics.shapley import (
    BUDGET,
    CORRECTED_BUDGET,
    MOST_CORRECTED,
    coalitions,
    order_correction,
)
from nanlearn.diagnostics.substitution import BATCH_CELLS
from nanlearn.models import Model
from nanlearn.models.horizon import model_at
from nanlearn.tables import Schema, frame_like
from nanlearn.tables.names import label as spelling

KINDS = ("baseline", "value", "missing", "unavailable")
BASELINE, VALUE, MISSING, UNAVAILABLE = range(len(KINDS))
BATCH_ROWS = 128


def explain(estimator: Any, X: Any, *, label: Any = None, at: Any = None, unavailable: Any = None) -> Any:
    """Split each prediction into a baseline and one contribution for each column.

    The baseline is the prediction with every cell unavailable, when the model knows nothing of the row. A
    contribution is a Shapley value: how far the prediction moves on learning that cell's value, or that it
    is missing, averaged over the orders in which the cells could be learned.

    Parameters
    ----------
    estimator : fitted nanlearn predictor
        The model to explain.
    X : table of shape (n_samples, n_features)
        The rows to explain, as for `predict`.
    label : class, optional
        The class whose probability to explain. By default the second of two, or else each row's likeliest.
    at : float, optional
        For a survival model, the time by which the risk of the event is meant. By default the median event's.
    unavailable : column names or bool array shaped like X, optional
        As for `predict`. Such cells contribute nothing.

    Returns
    -------
    dataframe
        For each `row` (its position in X), the baseline and then the columns, largest first. `kind` is
        "baseline", "value" for a recorded cell, "missing" for the fact of a gap, or "unavailable". `cell` is
        the value as text. A row's `contribution`s add up to its prediction, or to its probability of `class`.

    Notes
    -----
    Exact up to 11 columns. Beyond, the orders are a fixed sample: the sum stays exact, and a row's answer
    does not depend on its batch. Columns that say the same thing share the credit. Contributions describe
    the model, not what would happen if the cell were changed.

    Examples
    --------
    >>> from nanlearn import GaussianRegressor, explain, load_demo
    >>> X, y = load_demo()
    >>> model = GaussianRegressor().fit(X, y)
    >>> why = explain(model, X[:1])
    >>> why["kind"][0], len(why)
    ('baseline', 14)
    >>> bool(abs(why["contribution"].sum() - model.predict(X[:1])[0]) < 1e-9)
    True
    """
    model = model_at(model_of(estimator), at)
    rows = model.encode(held_table(X), unavailable)
    followed = followed_outputs(model.target, model.outputs(rows), label)
    parts = _baseline_and_shares(model, rows, followed)

    kinds = np.full(parts.shape, BASELINE)
    kinds[:, 1:] = np.select([rows.absent, np.isnan(rows.values)], [MISSING, UNAVAILABLE], VALUE)
    i = np.repeat(np.arange(len(rows)), parts.shape[1])
    j = np.argsort(np.where(kinds == BASELINE, -np.inf, -np.abs(parts)), axis=1, kind="stable").ravel()
    columns = {
        "row": i,
        **class_column(model.target, followed[i]),
        "column": texts(["", *model.schema.names], j),
        "kind": texts(KINDS, kinds[i, j]),
        "cell": texts(_cell_texts(model.schema, rows), j * len(rows) + i),
        "contribution": parts[i, j],
    }
    return frame_like(columns, X)


def _baseline_and_shares(model: Model, rows: Rows, followed: Ints) -> Floats:
    """(n, 1 + d)."""
    n, d = rows.values.shape
    beliefs, parts = main_beliefs(model), np.empty((n, 1 + d))
    beliefs = beliefs if beliefs and beliefs.encoder.width <= MOST_CORRECTED else None
    orders = coalitions(d, CORRECTED_BUDGET if beliefs else BUDGET)
    for start in range(0, n, BATCH_ROWS):
        report_progress("Explaining", start / n)
        batch = slice(start, start + BATCH_ROWS)
        predictions = _predictions(model, rows[batch], followed[batch], orders.members)
        parts[batch] = np.column_stack([predictions[0], orders.shares(predictions)])
        if beliefs and orders.arrivals is not None:
            gains = predictions[orders.after] - predictions[orders.before]
            parts[batch, 1:] += _corrections(beliefs, rows[batch], orders.arrivals, gains)
    if rows.unavailable is not None:
        parts[:, 1:][rows.unavailable] = 0.0  # exactly, not just to rounding
    return parts


def _corrections(beliefs: BeliefModel, rows: Rows, arrivals: Ints, gains: Floats) -> Floats:
    """(n, d), from (d, P, n) gains."""
    centred, covariance = (
        beliefs.encoder.encode(rows) - beliefs.distribution.mean,
        beliefs.distribution.covariance,
    )

    patterns, corrections = find_patterns(np.isnan(centred)), np.zeros((len(rows), len(gains)))

    def correct(pattern: int) -> None:
        """Rows that know the same columns share most of the work."""
        if len(known := np.flatnonzero(~patterns.masks[pattern])):
            at = np.flatnonzero(patterns.of_row == pattern)
            own = covariance[np.ix_(known, known)], centred[np.ix_(at, known)], beliefs.encoder.source[known]
            corrections[at] = order_correction(arrivals, gains[..., at], *own)

    thread_map(correct, range(len(patterns.masks)))
    return corrections


def _predictions(model: Model, rows: Rows, followed: Ints, known: Bools) -> Floats:
    """(M, n): each row's output from only the cells in each of the M lines of `known`."""
    predictions = np.empty(len(known) * len(rows))
    for part in row_slices(len(predictions), known.shape[1], BATCH_CELLS):
        # Neighbours share their blanked cells, so that the belief can share its work among them.
        m, i = np.divmod(np.arange(part.start, part.stop), len(rows))
        predictions[part] = model.outputs(rows[i].blank(~known[m]))[np.arange(len(i)), followed[i]]
    return predictions.reshape(len(known), len(rows))


def _cell_texts(schema: Schema, rows: Rows) -> list[str]:
    """Column after column, behind an empty one for the baseline."""
    columns = (column.decode(rows.values[:, j]).to_pylist() for j, column in enumerate(schema.columns))
    return [""] * len(rows) + ["" if cell is None else spelling(cell) for cells in columns for cell in cells]
