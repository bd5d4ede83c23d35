"""Validate a fitted model on labelled rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

import nanlearn
from nanlearn.core.errors import InputError
from nanlearn.diagnostics.arguments import labelled_rows, model_of
from nanlearn.diagnostics.pages.document import Document
from nanlearn.diagnostics.validation.conclusions import conclusions
from nanlearn.diagnostics.validation.content import validation
from nanlearn.ensemble.model import Ensemble
from nanlearn.estimators.training import notice_misaligned, read_weights
from nanlearn.models import Model
from nanlearn.models.horizon import model_at
from nanlearn.models.model import check_level
from nanlearn.streams.roles import ColumnRoles
from nanlearn.streams.scoring import Scored, group_numbers, plain_cells, score_rows, score_source
from nanlearn.streams.sources import is_source
from nanlearn.tables.frames import open_column, open_frame, positional_names
from nanlearn.tables.messages import notice
from nanlearn.tables.names import as_list, match_columns, select
from nanlearn.tables.schema import is_mask
from nanlearn.tables.target_kinds import check_horizon, event_of


class Evaluation(Document):
    """What `evaluate` found. Printed, it gives its conclusions; in a notebook, its page."""

    template, tables = "evaluation.html", ("conclusions", "scores", "calibration")

    @property
    def scores(self) -> Any:
        """A dataframe with a line for each subgroup and metric."""
        return self.table("scores")


def evaluate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    level: float = 0.9,
    at: Any = None,
    unavailable: Any = None,
) -> Evaluation:
    """Validate a fitted model: its discrimination, calibration and coverage, each with a 95% interval.

    The scores come for all rows, by number of gaps, by class and by any column.

    Parameters
    ----------
    estimator : fitted nanlearn predictor
        The model to validate.
    X : table of shape (n_samples, n_features)
        Rows that the model was not fitted on. A path or a Dask dataframe is read batch by batch.
    y : array-like of shape (n_samples,), or a column's name
        The targets. By default, the column of X that has the name of training's target.
    by : column names, array-like of shape (n_samples,) or dict of them, optional
        Also score the rows of each value apart, or of each quarter of a quantity.
    sample_weight : array-like of shape (n_samples,), or a column's name
        How much each row counts, as in a survey. Their unit changes neither scores nor intervals.
    groups : array-like of shape (n_samples,), or a column's name
        Rows with the same label, such as one patient's visits, count as one in the intervals. By default,
        the column that named such rows in training, if the model found one.
    level : float in (0, 1)
        Of the model's own intervals or sets, whose coverage is scored.
    at : float, optional
        For a survival model, the time by which the risk of the event is meant. By default the median event's.
    unavailable : column names or bool array shaped like X, optional
        As for `predict`, to score an outage.

    Returns
    -------
    Evaluation
        Its `scores` are a dataframe of `by`, `group`, `rows`, `metric`, `value`, `lower`, `upper` and
        `verdict`, which is "low" or "high" where calibration or coverage is clearly off.
        ``save("page.html")`` draws the calibration, ROC and decision curves, and ``save("all.json")`` gives
        their points.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44, for the AUC's variance.

    Cox (1958), Biometrika 45, for the calibration slope.

    Vickers and Elkin (2006), Medical Decision Making 26, for decision curves.

    Examples
    --------
    >>> from nanlearn import GaussianClassifier, evaluate, load_demo
    >>> X, y = load_demo()
    >>> model = GaussianClassifier().fit(X[:1000], y[:1000] >= 6.5)
    >>> result = evaluate(model, X[1000:], y[1000:] >= 6.5, by="sex")
    >>> auc = result.scores.query("metric == 'AUC' and by == 'sex'")
    >>> auc["group"].tolist(), bool((auc["lower"] > 0.8).all())
    (['female', 'male'], True)
    >>> result.save("validation.html")
    """
    model, level = model_at(model_of(estimator), at), check_level(level)
    scored = read_scored(model, X, y, by, sample_weight, groups, level, unavailable)
    target, n_clusters = model.target, len(np.unique(scored.clusters))
    content = {
        "version": nanlearn.__version__,
        "table": {"rows": len(scored.y), "target": target.description, "classes": list(target.labels)},
        "scoring": {
            "weighted": bool(np.ptp(scored.weight)),
            "groups": n_clusters if n_clusters < len(scored.y) else 0,
            "unavailable": _lost(model, unavailable),
        },
        **validation(scored, model.schema, target, level),
    }
    heading = {"title": f"Validating a model of {target.description}", "conclusions": conclusions(content)}
    return Evaluation.of(heading | content, X)


def read_scored(
    model: Model, X: Any, y: Any, by: Any, weight: Any, groups: Any, level: float, unavailable: Any
) -> Scored:
    """The rows of positive weight, with the model's answers for them."""
    y = model.target.name if y is None else y
    groups = _group_column(model, X, unavailable) if groups is None else groups
    if is_source(X):
        if not all(isinstance(name, str | None) for name in (y, weight, groups, *as_list(by))):
            raise InputError(
                "With a path or a Dask dataframe, give y, by, weights and groups as column names."
            )
        roles = ColumnRoles(y, weight, event=event_of(model.target))
        scored = score_source(model, X, roles, groups, as_list(by), level, unavailable)
        check_horizon(model.target, scored.y)
    else:
        scored = _in_memory(model, X, y, by, weight, groups, level, unavailable)
    if not scored.weight.any():
        raise InputError("Every weight is zero, which leaves no row to score.")
    scored = scored.where(scored.weight > 0)
    if len(scored.y) > 1 and not np.ptp(scored.clusters):
        notice("All the rows are of one group, so they count one by one, and speak for that group alone.")
        return scored._replace(clusters=np.arange(len(scored.y)))
    return scored


def _lost(model: Model, unavailable: Any) -> list[str]:
    """In words, for the page."""
    if is_mask(unavailable):
        return ["some cells"]
    (whole, partly), names = model.schema.declared_columns(unavailable), model.schema.names
    return [names[j] for j in whole] + [f"the gaps of {names[j]}" for j in partly]


def _group_column(model: Model, X: Any, unavailable: Any) -> str | None:
    """The one that named the repeated people in training, if these rows have it."""
    found = model.predictor.groups if isinstance(model.predictor, Ensemble) else None
    if not (found and found.known and found.main_serves_new):
        return None
    name, names = model.schema.names[found.known.column], None if is_source(X) else open_frame(X).names
    is_lacking = found.known.column in model.schema.declared_columns(unavailable)[0]
    return None if is_lacking or not (is_source(X) or match_columns([name], names or ())[0] >= 0) else name


def _in_memory(
    model: Model, X: Any, y: Any, by: Any, weight: Any, groups: Any, level: float, unavailable: Any
) -> Scored:
    notice_misaligned(X, {"y": y, "sample_weight": weight, "groups": groups})
    frame = open_frame(X)
    names = frame.names or positional_names(frame.shape[1])

    def column(given: Any, option: str) -> Any:
        return frame.cells(select(given, names, option)[0]) if isinstance(given, str) else given

    def cells(given: Any, option: str) -> pa.Array:
        if len(found := open_column(column(given, option), option)) != frame.shape[0]:
            raise InputError(
                f"{option} has {len(found):,} values for {frame.shape[0]:,} rows. Give one a row."
            )
        return found

    if isinstance(y, str) and (event := event_of(model.target)):
        roles = ColumnRoles(y, event=event)
        y = roles.outcome(pa.table({name: column(name, "y") for name in roles.names}))
    scored = score_rows(model, *labelled_rows(model, X, column(y, "y"), unavailable), level)
    if groups is not None:
        scored = scored._replace(clusters=group_numbers(cells(groups, "groups")))
    by = {name: plain_cells(cells(given, "by"), name) for name, given in _named(by, frame.shape[0]).items()}
    return scored._replace(weight=read_weights(column(weight, "sample_weight"), frame.shape[0]), by=by)


def _named(by: Any, n_rows: int) -> Mapping[str, Any]:
    if isinstance(by, Mapping):
        return {str(name): given for name, given in by.items()}
    if by is None or isinstance(by, str) or (isinstance(by, list | tuple) and len(by) != n_rows):
        return {str(name): str(name) for name in as_list(by)}
    return {str(getattr(by, "name", None) or "group"): by}
