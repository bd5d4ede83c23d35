"""Which missing cell is worth measuring next."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nanlearn.beliefs.model import BeliefModel
from nanlearn.core.data import Floats, Ints, Rows
from nanlearn.core.errors import InputError
from nanlearn.core.progress import report_progress
from nanlearn.diagnostics.arguments import followed_outputs, held_table, model_of
from nanlearn.diagnostics.candidates import Candidates, level_candidates, main_beliefs, quantity_candidates
from nanlearn.diagnostics.frames import class_column, texts
from nanlearn.diagnostics.substitution import predict_substituted
from nanlearn.families import Family
from nanlearn.models import Model
from nanlearn.models.horizon import model_at
from nanlearn.models.model import check_level
from nanlearn.tables import frame_like

BELIEF_CELLS = 2**15


def what_to_measure(
    estimator: Any, X: Any, *, level: float = 0.9, label: Any = None, at: Any = None, unavailable: Any = None
) -> Any:
    """Rank each row's missing cells by how much knowing each would reduce its uncertainty.

    Each value that the cell might hold, by the model's belief, is put into the row and predicted. The gain
    is the variance of those predictions, which is the squared error that measuring is expected to remove.
    For classes it is the expected fall in entropy, and so in log-loss. Under a log link it is the fall in
    deviance, and for survival that in the Brier score.

    Parameters
    ----------
    estimator : fitted Auto, Gaussian or Fourier estimator
        A model that holds a belief about its gaps.
    X : table of shape (n_samples, n_features)
        The rows to advise on, as for `predict`.
    level : float in (0, 1)
        The chance that the new prediction lands between `lower` and `upper`, or more (see Notes).
    label : class, optional
        The class whose probability to follow. By default the second of two, or else each row's likeliest.
    at : float, optional
        For a survival model, the time by which the risk of the event is meant. By default the median event's.
    unavailable : column names or bool array shaped like X, optional
        As for `predict`.

    Returns
    -------
    dataframe
        A line for each gap, the best first within each row: `row` (its position in X), `rank`, `column`,
        `gain`, today's `prediction`, `lower` and `upper`. For classes the last three are probabilities of
        `class`, and `chance_of_change` is the chance that another class becomes the likeliest.

    Notes
    -----
    A cell that does not apply, by its kind of gap or because another column says so, gets no line.

    Gains are for one cell at a time, and do not add up. Where a gap itself says something, the values that it
    hides may be unusual, so the range is widened to hold also the same predictions centred on today's.

    Examples
    --------
    >>> from nanlearn import GaussianRegressor, load_demo, what_to_measure
    >>> X, y = load_demo()
    >>> model = GaussianRegressor().fit(X[["age", "bmi", "waist_cm"]], y)
    >>> what_to_measure(model, X[:1])["column"].tolist()
    ['waist_cm']
    """
    model, level = model_at(model_of(estimator), at), check_level(level)
    if (beliefs := main_beliefs(model)) is None:
        raise InputError(
            "This model holds no belief about what its gaps might contain, so it cannot say what to measure. "
            "Use an Auto or a Gaussian estimator (--method auto or gaussian)."
        )
    rows = model.encode(held_table(X), unavailable)
    outputs, family = model.outputs(rows), model.target.family
    followed = followed_outputs(model.target, outputs, label)

    # A column that the encoder leaves out was constant or empty in training, and keeps a gain of 0.
    worth = np.zeros((*rows.values.shape, 4))
    now = outputs[np.arange(len(rows)), followed]
    worth[:, :, 1:3] = now[:, None, None]
    for lacking, k, (values, chances) in _gaps(model, beliefs, rows):
        tried = predict_substituted(model.outputs, rows, lacking, k, values)
        worth[lacking, k] = _worth(family, tried, chances, outputs[lacking], followed[lacking], level)

    i, j = np.nonzero(np.isnan(rows.values) & ~model.schema.not_applicable(rows.values))
    j = j[np.lexsort((-worth[i, j, 0], i))]
    gain, lower, upper, change = worth[i, j].T
    columns: dict[str, Any] = {"row": i, "rank": 1 + np.arange(len(i)) - np.searchsorted(i, i)}
    columns |= {"column": texts(model.schema.names, j), "gain": gain}
    named = class_column(model.target, followed[i])
    columns |= {**named, "prediction": now[i], "lower": lower, "upper": upper}
    return frame_like(columns | ({"chance_of_change": change} if named else {}), X)


def _gaps(model: Model, beliefs: BeliefModel, rows: Rows) -> Iterator[tuple[Ints, int, Candidates]]:
    """Rows that lack a column, that column, and what they might hold there."""
    size = max(1, BELIEF_CELLS // len(model.schema.columns))
    for start in range(0, len(rows), size):
        report_progress("Trying values", start / len(rows))
        batch = rows[start : start + size]
        gaps, belief = np.isnan(batch.values), beliefs.believe(batch)
        for j in np.intersect1d(np.flatnonzero(gaps.any(axis=0)), beliefs.encoder.source).tolist():
            column, lacking = model.schema.columns[j], np.flatnonzero(gaps[:, j])
            if column.levels:
                yield start + lacking, j, level_candidates(beliefs, batch[lacking], j, column)
            elif j in beliefs.encoder.source[: beliefs.encoder.n_quantities]:
                cells = batch.values[lacking, j]
                yield (
                    start + lacking,
                    j,
                    quantity_candidates(beliefs.encoder, belief, lacking, j, column, cells),
                )


def _worth(
    family: Family, tried: Floats, chances: Floats, now: Floats, followed: Ints, level: float
) -> Floats:
    """(m, 4): the gain, the two ends of the range, and the chance that the likeliest class changes.

    tried : (m, K, n_outputs), the outputs with each value that the cell might hold.
    """
    average = np.einsum("mk,mko->mo", chances, tried).repeat(tried.shape[1], axis=0)
    gains = family.divergence(tried.reshape(average.shape), average).reshape(chances.shape)
    # Where the gap itself says something, the tried outputs do not average to today's. They may be right:
    # a value takes the gap's place. Or the gap hides unusual values, and they should be centred on today's.
    shifts = family.scores(now).repeat(tried.shape[1], axis=0) - family.scores(average)
    centred = family.outputs(family.scores(tried.reshape(average.shape)) + shifts).reshape(tried.shape)
    moves = np.array([_moves(each, chances, now, followed, level) for each in (tried, centred)])
    gain = np.sum(chances * gains, axis=1).clip(0)
    return np.column_stack([gain, moves[:, 0].min(axis=0), *moves[:, 1:].max(axis=0)])


def _moves(tried: Floats, chances: Floats, now: Floats, followed: Ints, level: float) -> list[Floats]:
    """The last three of `_worth`."""
    predictions, shares = tried[np.arange(len(tried)), :, followed], [(1 - level) / 2, (1 + level) / 2]
    ends = np.quantile(predictions, shares, axis=1, weights=chances, method="inverted_cdf")
    change = np.sum(chances * (tried.argmax(axis=2) != now.argmax(axis=1)[:, None]), axis=1)
    return [*ends, change.clip(max=1)]
