"""The table that `nanlearn evaluate` shows."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from rich.table import Table
from sklearn.metrics import r2_score, roc_auc_score

from nanlearn.cli.options import DEFAULT_LEVEL
from nanlearn.cli.work.display import count, figure, figures
from nanlearn.cli.work.reading import Names
from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.models import Model

Scores = dict[str, Callable[[Bools], str]]
"""Each heading, and how to score a subset of the rows."""

_BANDS = 4
_LEAST_PROBABILITY = 1e-15
_UNDEFINED = "-"


def score_table(model: Model, X: pa.Table, y: pa.Table, level: float | None, unavailable: Names) -> Table:
    rows, truth = model.encode(X, unavailable or None), model.target.encode(y)
    outputs = model.outputs(rows)
    scores = _class_scores(outputs, truth) if model.target.n_classes else _value_scores(outputs[:, 0], truth)
    if level or model.is_calibrated:
        scores |= _coverage_scores(model, rows, truth, level or DEFAULT_LEVEL)
    subsets = {"all rows": np.ones(len(rows), dtype=bool)} | _by_gaps(np.isnan(rows.values).sum(axis=1))
    return figures(
        [model.target.name, "rows", *scores],
        (
            [name, f"{part.sum():,}", *(score(part) for score in scores.values())]
            for name, part in subsets.items()
        ),
    )


def _value_scores(prediction: Floats, truth: Floats) -> Scores:
    error = prediction - truth
    return {
        "RMSE": lambda part: figure(np.sqrt(np.mean(error[part] ** 2))),
        "MAE": lambda part: figure(np.abs(error[part]).mean()),
        "R²": _where_truth_varies(r2_score, truth, prediction),
    }


def _class_scores(probabilities: Floats, truth: Floats) -> Scores:
    given = np.maximum(_at_truth(probabilities, truth), _LEAST_PROBABILITY)
    right = probabilities.argmax(axis=1) == truth
    scores: Scores = {
        "log-loss": lambda part: figure(-np.log(given[part]).mean()),
        "accuracy": lambda part: f"{right[part].mean():.1%}",
    }
    if probabilities.shape[1] == 2:
        scores["AUC"] = _where_truth_varies(roc_auc_score, truth, probabilities[:, 1])
    return scores


def _coverage_scores(model: Model, rows: Rows, truth: Floats, level: float) -> Scores:
    if model.target.n_classes:
        sets = model.label_sets(rows, level)
        kind, extent, covered, size = "set", "size", _at_truth(sets, truth), sets.sum(axis=1)
    else:
        lower, upper = model.interval(rows, level).T
        kind, extent, covered, size = "interval", "width", (lower <= truth) & (truth <= upper), upper - lower
    return {
        f"in {100 * level:g}% {kind}": lambda part: f"{covered[part].mean():.1%}",
        f"mean {extent}": lambda part: figure(size[part].mean()),
    }


def _where_truth_varies(metric: Callable[..., float], truth: Floats, guess: Floats) -> Callable[[Bools], str]:
    return lambda part: f"{metric(truth[part], guess[part]):.3f}" if np.ptp(truth[part]) else _UNDEFINED


def _at_truth(by_class: np.ndarray, truth: Floats) -> np.ndarray:
    return by_class[np.arange(len(truth)), truth.astype(int)]


def _by_gaps(n_gaps: Ints) -> dict[str, Bools]:
    """Bands of about equal size, or none if every row has the same number of gaps."""
    band = np.searchsorted(np.quantile(n_gaps, np.arange(1, _BANDS) / _BANDS, method="lower"), n_gaps)
    band[n_gaps == 0] = -1
    bands = {}
    for part in (band == number for number in np.unique(band)):
        low, high = n_gaps[part].min(), n_gaps[part].max()
        bands[f"{low}-{high} gaps" if low < high else count(low, "gap")] = part
    return bands if len(bands) > 1 else {}
