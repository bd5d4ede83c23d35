"""Fit a model's correction for a new site."""

from bisect import bisect_left
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from nanlearn.core.data import Floats
from nanlearn.core.errors import InputError
from nanlearn.core.samples import effective_rows
from nanlearn.diagnostics.arguments import model_of
from nanlearn.diagnostics.validation.evaluation import read_scored
from nanlearn.ensemble.model import Ensemble
from nanlearn.families import Family
from nanlearn.families.calibration_line import Line, fit_line
from nanlearn.models import Model
from nanlearn.models.recalibration import EnlargedSets, Ranges, Recalibration, StretchedIntervals
from nanlearn.streams.scoring import Scored
from nanlearn.tables.messages import quoted

FEWEST_ROWS, FEWEST_OF_A_CLASS = 10, 20
SHIFT_SIZE, SLOPE_SIZE, FREEDOM = 0.4, 0.25, 3
"""How far sites are expected to differ: a shift in units of the noise, the slope from 1, and their tails."""
LEVEL = 0.9
"""At which the intervals' width is set."""
STRETCHES = np.geomspace(1e-3, 1e3, 601)
MISSES = np.array([0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1])


def recalibrate(
    estimator: Any, X: Any, y: Any = None, *, sample_weight: Any = None, groups: Any = None
) -> Any:
    """Adapt a fitted model to a new site or period, from a few labelled rows.

    The predictions get a new intercept and slope on the scale of the link, which is logistic recalibration
    for two classes. Both are shrunk toward no change, as far as the rows leave them in doubt. Intervals move
    with the predictions and are stretched until they hold at the site, and sets grow until they do.

    Parameters
    ----------
    estimator : fitted nanlearn predictor
        It is left as it was. If it was recalibrated before, the new correction replaces that one.
    X : table of shape (n_samples, n_features)
        Ten or more of the site's rows, which the model was not fitted on. As for `evaluate`.
    y : array-like of shape (n_samples,), or a column's name
        Their targets. By default, the column of X that has the name of training's target.
    sample_weight : array-like of shape (n_samples,), or a column's name
        How much each row counts. Their unit changes nothing.
    groups : array-like of shape (n_samples,), or a column's name
        Rows with the same label count as one row of evidence.

    Returns
    -------
    estimator
        A new one of the same class, which can be saved. Its attributes, such as `coef_`, describe the fit
        before the correction.

    Examples
    --------
    >>> from nanlearn import GaussianRegressor, load_demo, recalibrate
    >>> X, y = load_demo()
    >>> model = GaussianRegressor().fit(X[:1000], y[:1000])
    >>> local = recalibrate(model, X[1000:1100], y[1000:1100] + 1)  # An assay that reads higher.
    >>> round(float((local.predict(X[1100:]) - model.predict(X[1100:])).mean()))
    1
    """
    model = replace(model_of(estimator), recalibration=None)
    scored = read_scored(model, X, y, None, sample_weight, groups, LEVEL, None)
    if len(scored.y) < FEWEST_ROWS:
        raise InputError(f"Recalibrating takes {FEWEST_ROWS} rows or more, not {len(scored.y)}.")
    if not np.ptp(scored.y):
        raise InputError(
            f"{quoted(model.target.name)} never varies in these rows, so they cannot recalibrate the model. "
            "Give a sample of all the site's rows, whatever their outcome."
        )
    recalibrated = copy(estimator)
    recalibrated.model_ = _recalibrated(model, scored)
    return recalibrated


def _recalibrated(model: Model, scored: Scored) -> Model:
    family, y = model.target.family, scored.y
    n_rows = effective_rows(
        1.0 * np.bincount(np.unique(scored.clusters, return_inverse=True)[1], scored.weight)
    )
    scored = scored._replace(weight=scored.weight * n_rows / scored.weight.sum())
    line = _shrunk_line(family, y, family.scores(scored.outputs), scored.weight)
    target = replace(model.target, never_negative=model.target.never_negative and bool(y.min() >= 0))
    correction = Recalibration(line.intercept, line.slope, *_bounds(replace(model, target=target), y))
    if model.is_calibrated:
        correction = replace(correction, ranges=_FIT_RANGES[family.ranges](family, correction, scored))
    return replace(model, target=target, recalibration=correction)


def _bounds(model: Model, y: Floats) -> tuple[float, float]:
    """Those of the model's own that the site's targets keep to."""
    ends = np.array([0.0 if model.target.never_negative else -np.inf, np.inf])
    low, high = model.predictor.calibration.clip(ends) if isinstance(model.predictor, Ensemble) else ends
    return float(low) if low <= y.min() else -np.inf, float(high) if y.max() <= high else np.inf


def _shrunk_line(family: Family, y: Floats, scores: Floats, weight: Floats) -> Line:
    """Under Student's priors, by EM, so that a large and plain difference is hardly shrunk."""
    centre, fitted = np.average(scores, 0, weight), scores
    shift, tilt = 10 * float(np.average(family.deviance(y, scores), weights=weight)) ** 0.5, 10.0
    for _ in range(10):
        noise = family.dispersion or float(np.average(family.deviance(y, fitted), weights=weight)) or 1e-300
        variances = FREEDOM * noise * SHIFT_SIZE**2 + shift**2, FREEDOM * SLOPE_SIZE**2 + tilt**2
        precisions = (FREEDOM + 1) * noise / variances[0], (FREEDOM + 1) * noise / variances[1]
        if (line := fit_line(family, y, scores, weight, precisions=precisions)) is None:
            raise InputError("These rows do not settle a correction. Add more of them.")
        fitted, tilt = line.intercept + line.slope * scores, line.slope - 1
        shift = float(np.mean((line.intercept + tilt * centre) ** 2)) ** 0.5
    assert line
    return line


def _stretched(family: Family, correction: Recalibration, scored: Scored) -> StretchedIntervals:
    """They widen as conformal prediction asks, but narrow only as far as is clearly safe."""
    new, n_rows = correction.outputs(family, scored.outputs), scored.weight.sum()

    def needed(share: float) -> float:
        def holds(stretch: float) -> bool:
            moved = StretchedIntervals(stretch, correction.low, correction.high)
            covered = family.coverage(moved.corrected(scored.ranges, scored.outputs, new, LEVEL), scored.y)[0]
            return bool(scored.weight @ covered >= min(share, 1 - 1e-9) * n_rows)

        return float(STRETCHES[min(bisect_left(STRETCHES, True, key=holds), len(STRETCHES) - 1)])

    safe = needed(LEVEL + 2 * np.sqrt(LEVEL * (1 - LEVEL) / n_rows))
    stretch = max(needed(LEVEL * (1 + 1 / n_rows)), min(safe, 1.0))
    return StretchedIntervals(stretch, correction.low, correction.high)


def _enlarged(family: Family, correction: Recalibration, scored: Scored) -> EnlargedSets:
    """A class of too few rows adds nothing to the sets that the model had."""
    new, thresholds = correction.outputs(family, scored.outputs), np.ones((family.n_outputs, len(MISSES)))
    for k, own in enumerate(family.ideal_outputs(scored.y).T > 0):
        if own.sum() >= FEWEST_OF_A_CLASS:
            order = np.argsort(new[own, k])
            weight = scored.weight[own][order]
            shares = np.cumsum(weight) / (weight.sum() + weight.mean())
            thresholds[k] = np.interp(MISSES, np.append(0, shares), np.append(0, new[own, k][order]))
    return EnlargedSets(MISSES, thresholds.astype(np.float16).astype(float))  # no row's exact probability


_FIT_RANGES: dict[str, Callable[..., Ranges]] = {"intervals": _stretched, "sets": _enlarged}
