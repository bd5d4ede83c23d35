"""A linear model's plain formula for one row.

Once a row's gaps are given, all these models are linear in its other cells, each by a route of its own. So
the coefficients are read off their predictions, which serves them all and cannot disagree with them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nanlearn.core.data import Floats, Predictor, Rows
from nanlearn.core.errors import InputError
from nanlearn.diagnostics.answers import model_of, texts
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.losses import Loss
from nanlearn.methods.impute_then import ImputeThen
from nanlearn.methods.imputers import SuppliedFill
from nanlearn.methods.linear import Affine
from nanlearn.methods.neumiss import NeuMiss
from nanlearn.methods.pattern import PatternByPattern
from nanlearn.methods.sgd import AveragedSGD
from nanlearn.models import Model
from nanlearn.stack.model import Stack
from nanlearn.tables import Column, frame_like

STEP = 1e-4
"""Of a column's training range."""
N_CHECKS = 5
LEAST_CHANCE = 1e-9
"""Below this, one less a probability has too few digits to show a slope."""


class _Term(NamedTuple):
    """coefficients : one for each score."""

    name: str
    value: float
    coefficients: Floats
    straight: bool


def formula(estimator: Any, X: Any, *, unavailable: Any = None) -> Any:
    """A linear model's formula for each row, on the columns that the row has, in the table's units.

    The prediction is the sum of ``coefficient * value`` over the row's terms. Rows with other gaps have other
    coefficients, since what is recorded stands in for what is not. For two classes the sum is the log-odds
    of the second. For more, each class has its own, and their softmax gives the probabilities.

    Parameters
    ----------
    estimator : fitted linear model
        A Gaussian, pattern, impute-then-regress or SGD estimator, or NeuMiss without hidden layers.
    X : table of shape (n_samples, n_features)
    unavailable : column names or bool array shaped like X, optional
        As for `predict`.

    Returns
    -------
    dataframe
        `row` (its position in X), `class` if there are any, `term`, `coefficient`, `value` and `straight`.
        A category's term, such as "ward=icu", is relative to its first level, and dates count in seconds.
        `straight` is false where the model curves along the column, as when it has reshaped a skewed one:
        the coefficient is then the slope at this row's value.

    Notes
    -----
    If the target was never negative, `predict` raises a negative sum to 0.
    """
    model = model_of(estimator)
    if not _is_linear(model.predictor):
        raise InputError(
            "This model is not linear, so it has no plain formula. Use explain, or fit a Gaussian or a "
            "pattern estimator (--method gaussian or pattern)."
        )
    rows, n_scores = model.encode(X, unavailable), Loss(model.target.n_classes).n_scores
    lines = [
        (i, k, term)
        for i in range(len(rows))
        for terms in [list(_terms(model, rows[i : i + 1], i))]
        for k in range(n_scores)
        for term in terms
    ]
    columns: dict[str, Any] = {"row": np.array([i for i, _, _ in lines], np.int64)}
    if model.target.n_classes:
        columns["class"] = texts(model.target.labels[-n_scores:], np.array([k for _, k, _ in lines], int))
    columns |= {
        "term": texts([term.name for _, _, term in lines], np.arange(len(lines))),
        "coefficient": np.array([term.coefficients[k] for _, k, term in lines], float),
        "value": np.array([term.value for _, _, term in lines], float),
        "straight": np.array([term.straight for _, _, term in lines], bool),
    }
    return frame_like(columns, X)


def _is_linear(predictor: Predictor) -> bool:
    match predictor:
        case Stack(blend=blend):
            return all(isinstance(head, LinearHead) for member in blend.members for head in member.heads)
        case ImputeThen(imputer=imputer, learner=Affine()):
            return not isinstance(imputer, SuppliedFill)
        case NeuMiss(network=network):
            return not network.weights
        case PatternByPattern(fallback=Affine()) | AveragedSGD():
            return True
    return False


def _terms(model: Model, row: Rows, position: int) -> Iterator[_Term]:
    """The intercept, then each recorded column."""
    recorded = np.flatnonzero(~np.isnan(row.values[0]))
    columns, values = [model.schema.columns[j] for j in recorded], row.values[0, recorded]
    trials = np.array(list(map(_trial_values, columns, values))).reshape(len(recorded), 1 + N_CHECKS)
    probes = row[np.zeros(1 + trials.size, np.int64)]
    probes.values[np.arange(1, len(probes)), np.repeat(recorded, 1 + N_CHECKS)] = trials.ravel()
    outputs, loss = model.predictor.predict(probes), Loss(model.target.n_classes)
    if not loss.is_squared and outputs[0].min() < (LEAST_CHANCE if loss.n_classes == 2 else 1e-300):
        raise InputError(
            f"The model is so sure of row {position + 1} (index {position}) that its probabilities hide the "
            "formula. Leave that row out, or fit with a penalty."
        )

    score, terms = _scores(outputs[0]), []
    tolerance = 1e-6 * np.ptp(outputs) + 1e-9 * np.abs(outputs).max()
    by_column = outputs[1:].reshape(*trials.shape, outputs.shape[1])
    for column, value, tried, answers in zip(columns, values, trials, by_column, strict=True):
        rise = score - _scores(answers[0])
        if column.levels:
            terms.append(_Term(f"{column.name}={column.levels[int(value)]}", 1.0, rise, True))
            continue
        slope = rise / (value - tried[0])
        on_the_line = loss.mean(score + np.outer(tried - value, slope))
        terms.append(_Term(column.name, value, slope, bool(np.abs(on_the_line - answers).max() <= tolerance)))
    yield _Term("intercept", 1.0, score - sum(term.value * term.coefficients for term in terms), True)
    yield from terms


def _trial_values(column: Column, value: float) -> Floats:
    """One from which to take the coefficient, then others at which to check it."""
    if column.levels:
        return np.zeros(1 + N_CHECKS)
    step = max(STEP * (column.high - column.low), 1e-9 * abs(value)) or 1.0
    inward = value - step if value > (column.low + column.high) / 2 else value + step
    return np.append(inward, np.linspace(column.low, column.high, N_CHECKS))


def _scores(output: Floats) -> Floats:
    """The inverse of `Loss.mean`, for one row."""
    if len(output) == 1:
        return output
    logs = np.log(np.maximum(output, 1e-300))
    return np.diff(logs) if len(output) == 2 else logs - logs.mean()
