"""How far off a prediction may be, learned from held-out rows.

A residual's size is modelled from what the blend knows of its own row. The quantiles of residuals over
that size are then read off held-out rows that lack about as much. Rows with an unavailable cell have a
model and quantiles of their own, from held-out rows that were blanked on purpose.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.design import Design, fit_design
from nanlearn.core.data import Bools, Floats, Rows, Task
from nanlearn.heads.losses import Loss, likeliest_floor
from nanlearn.heads.ridge import Ridge, normal_sums

NORMAL_SCORES = np.linspace(-4, 4, 161)
"""Quantiles are kept at the shares that have these normal scores."""
ROWS_PER_BAND = 500
MAX_BANDS = 8
N_KNOTS = 5
MAX_COLUMNS = 300
CORE_PRIOR = 4.0
"""What the blend says of itself is expected to matter this many times more than any one column."""


class Assessment(NamedTuple):
    """The blend's scores (n, n_scores), their variance over the gaps, and that between its heads."""

    scores: Floats
    variance: Floats
    disagreement: Floats


class Outcomes(NamedTuple):
    """Held-out rows, what the blend said of them, and the truth."""

    rows: Rows
    assessment: Assessment
    y: Floats
    weight: Floats


@dataclass(frozen=True)
class Quantiles:
    """table : (bands, len(NORMAL_SCORES)), for rows whose variance is near each of `centres`."""

    centres: Floats
    table: Floats

    def at(self, share: float, variance: Floats) -> Floats:
        score = NormalDist().inv_cdf(share)
        return np.interp(
            variance, self.centres, [np.interp(score, NORMAL_SCORES, band) for band in self.table]
        )


@dataclass(frozen=True)
class Spread:
    """A residual's typical size: sqrt(floor + variance), times a log-linear correction.

    knots : of the correction's dependence on the prediction.
    low, high : the range that the log-correction had on held-out rows, which it never leaves.
    """

    design: Design
    floor: float
    knots: Floats
    slopes: Floats
    intercept: float
    low: float = 0.0
    high: float = 0.0

    def size(self, rows: Rows, assessment: Assessment) -> Floats:
        correction = self.features(rows, assessment) @ self.slopes + self.intercept
        return np.sqrt(self.floor + assessment.variance) * np.exp(np.clip(correction, self.low, self.high))

    def features(self, rows: Rows, assessment: Assessment) -> Floats:
        scores, variance, disagreement = assessment
        hats = [np.interp(scores[:, 0], self.knots, peak) for peak in np.eye(len(self.knots))]
        doubts = [np.log1p(variance / self.floor), np.log1p(10 * disagreement / (self.floor + variance))]
        lost = np.zeros(rows.values.shape) if rows.unavailable is None else rows.unavailable
        core = np.column_stack([*hats, *doubts, rows.absent.mean(axis=1), lost.mean(axis=1)])
        cells = np.nan_to_num(self.design.encode(rows)[:, :MAX_COLUMNS])
        return np.hstack([CORE_PRIOR * core, cells, 2.0 * lost[:, :MAX_COLUMNS]])


@dataclass(frozen=True)
class Regime:
    """quantiles : of residuals over their `spread` or, for classes, of the true one's probability."""

    spread: Spread | None
    quantiles: Quantiles


@dataclass(frozen=True)
class Calibration:
    loss: Loss
    absent: Regime
    unavailable: Regime

    def interval(self, rows: Rows, assessment: Assessment, level: float) -> Floats:
        def ends(regime: Regime) -> Floats:
            if regime.spread is None:
                raise ValueError("Intervals are for regression.")
            tails = [
                regime.quantiles.at(share, assessment.variance)
                for share in ((1 - level) / 2, (1 + level) / 2)
            ]
            return regime.spread.size(rows, assessment)[:, None] * np.column_stack(tails)

        offsets = ends(self.absent)
        if rows.unavailable is not None:
            offsets = np.where(
                np.any(rows.unavailable, axis=1, keepdims=True), ends(self.unavailable), offsets
            )
        return assessment.scores + offsets

    def label_sets(self, rows: Rows, assessment: Assessment, level: float) -> Bools:
        """The classes likely enough, and always the likeliest."""
        least = self.absent.quantiles.at(1 - level, assessment.variance)
        if rows.unavailable is not None:
            blanked = self.unavailable.quantiles.at(1 - level, assessment.variance)
            least = np.where(rows.unavailable.any(axis=1), blanked, least)
        chances = self.loss.mean(assessment.scores)
        return chances >= np.minimum(least, chances.max(axis=1))[:, None]


def calibrate(task: Task, recorded: Outcomes, blanked: Outcomes) -> Calibration:
    loss = Loss(task.n_classes)
    if not loss.is_squared:
        return Calibration(loss, _class_regime(loss, recorded), _class_regime(loss, blanked))
    design = fit_design(
        recorded.rows.values, recorded.weight, task.levels, margins="normal", mask_columns=True
    )
    knots = np.unique(np.quantile(recorded.assessment.scores, np.linspace(0.02, 0.98, N_KNOTS)))
    floor = likeliest_floor(_residuals(recorded), recorded.assessment.variance)
    usual = _fit_spread(Spread(design, floor, knots, np.zeros(0), 0.0), recorded)
    return Calibration(
        loss, _residual_regime(usual, recorded), _residual_regime(_fit_spread(usual, blanked), blanked)
    )


def _residuals(outcomes: Outcomes) -> Floats:
    return outcomes.y - outcomes.assessment.scores[:, 0]


def _fit_spread(start: Spread, outcomes: Outcomes) -> Spread:
    """A gamma regression of the residuals' sizes, with its slopes shrunk toward those of `start`."""
    features, weight = start.features(outcomes.rows, outcomes.assessment), outcomes.weight
    sizes = (np.abs(_residuals(outcomes)) + 1e-9) / np.sqrt(start.floor + outcomes.assessment.variance)
    prior_mean = start.slopes if len(start.slopes) else np.zeros(features.shape[1])
    offset = features @ prior_mean
    slopes, intercept = 0 * prior_mean, float(np.log(np.mean(sizes / np.exp(offset))))
    for _ in range(4):
        fitted = features @ slopes + intercept
        targets = fitted + np.minimum(sizes / np.exp(offset + fitted), 6) - 1
        ridge = Ridge(normal_sums(features, targets[:, None], weight))
        # The floor keeps a handful of rows from being fitted exactly.
        coefficients, constant = ridge.solve(max(ridge.likeliest_penalty()[0], 50.0))
        slopes, intercept = coefficients[:, 0], float(constant[0])
    corrections = offset + features @ slopes + intercept
    return Spread(
        start.design,
        start.floor,
        start.knots,
        prior_mean + slopes,
        intercept,
        float(corrections.min()),
        float(corrections.max()),
    )


def _residual_regime(spread: Spread, outcomes: Outcomes) -> Regime:
    values = _residuals(outcomes) / spread.size(outcomes.rows, outcomes.assessment)
    return Regime(spread, _banded_quantiles(values, outcomes, tail_slope=float(values.std())))


def _class_regime(loss: Loss, outcomes: Outcomes) -> Regime:
    chances = np.exp(-loss.of_mean(outcomes.y, loss.mean(outcomes.assessment.scores)))
    return Regime(None, _banded_quantiles(chances, outcomes, tail_slope=1.0))


def _banded_quantiles(values: Floats, outcomes: Outcomes, tail_slope: float) -> Quantiles:
    """Past the most extreme rows, quantiles go on by `tail_slope` for each unit of normal score."""
    variance = outcomes.assessment.variance
    n_bands = int(np.clip(len(values) // ROWS_PER_BAND, 1, MAX_BANDS))
    edges = np.unique(np.quantile(variance, np.arange(1, n_bands) / n_bands))
    band_of = np.searchsorted(edges, variance)
    normal, centres, table = NormalDist(), list[float](), []
    for band in np.unique(band_of):
        rows = np.flatnonzero(band_of == band)
        if len(rows) < ROWS_PER_BAND / 2 and centres:
            continue
        rows = rows[np.argsort(values[rows])]
        weight = outcomes.weight[rows] / outcomes.weight[rows].mean()
        # With equal weights the k-th of n sits at k / (n + 1), as in conformal prediction.
        scores = [normal.inv_cdf(share) for share in (np.cumsum(weight) - weight / 2 + 0.5) / (len(rows) + 1)]
        beyond = NORMAL_SCORES - np.clip(NORMAL_SCORES, scores[0], scores[-1])
        centres.append(float(np.median(variance[rows])))
        table.append(np.interp(NORMAL_SCORES, scores, values[rows]) + tail_slope * beyond)
    return Quantiles(np.array(centres), np.array(table))
