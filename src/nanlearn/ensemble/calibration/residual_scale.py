"""A model of how large a row's residual is likely to be."""

from dataclasses import dataclass, replace

import numpy as np

from nanlearn.beliefs.encoder import Encoder, fit_encoder
from nanlearn.core.data import Floats, Ints, Rows
from nanlearn.core.gaps import with_fills
from nanlearn.core.samples import effective_rows
from nanlearn.ensemble.calibration.quantiles import Assessment, OutOfFold
from nanlearn.linear.ridge import least_squares, likeliest_ridge, solve_ridge

N_KNOTS = 5
MAX_COLUMNS = 300
PRIORS = (4.0, 1.0, 2.0, 10.0)
"""The prior size of the slopes on each part of `ResidualScale.features`."""
MAX_PAIRS, PAIR_EVIDENCE = 4, 4.5
"""Standard errors. So many pairs are looked at that fewer would let chance through."""
LARGEST_SCORE = 10.0
"""Under a log link, the size of residuals follows the score no further."""
LARGEST_RATIO = 6.0
"""Of a residual to its scale, as far as a fit follows it, so that one wild row cannot set a slope."""


@dataclass(frozen=True)
class ResidualScale:
    """sqrt(floor + variance) exp(growth * score), times a correction that is log-linear in `features`.

    knots : of the correction's dependence on the prediction.
    n_columns : how many of the row's columns it reads.
    pairs : (P, 3), an encoded column that marks a gap, any other, and the sign that the other must have.
        Such a gap can mean more in some rows, as when a question goes unanswered by those it applies to.
    low, high : the range that the log-correction had on held-out rows, which it never leaves.
    """

    encoder: Encoder
    floor: float
    knots: Floats
    n_columns: int
    pairs: Ints
    slopes: Floats
    intercept: float = 0.0
    low: float = 0.0
    high: float = 0.0
    growth: float = 0.0

    def uncorrected(self, assessment: Assessment) -> Floats:
        return np.sqrt(self.floor + assessment.variance) * grown(self.growth, assessment)

    def size(self, rows: Rows, assessment: Assessment) -> Floats:
        correction = np.hstack(self.features(rows, assessment)) @ self.slopes + self.intercept
        return self.uncorrected(assessment) * np.exp(np.clip(correction, self.low, self.high))

    def features(self, rows: Rows, assessment: Assessment) -> tuple[Floats, ...]:
        """What the blend says of itself, the row's cells, which of them are unavailable, and the pairs."""
        scores, variance, disagreement = assessment
        places = np.arange(len(self.knots))
        hats = np.maximum(1 - np.abs(np.interp(scores[:, 0], self.knots, places) - places[:, None]), 0)
        doubts = [np.log1p(variance / self.floor), np.log1p(10 * disagreement / (self.floor + variance))]
        lost = np.zeros(rows.values.shape) if rows.unavailable is None else rows.unavailable.astype(float)
        cells = with_fills(self.encoder.encode(rows)[:, : self.n_columns], 0)
        summary = np.column_stack([*hats, *doubts, rows.absent.mean(axis=1), lost.mean(axis=1)])
        gap, other, sign = self.pairs.T
        return summary, cells, lost[:, : self.n_columns], (cells[:, gap] > 0) & (sign * cells[:, other] > 0)


def grown(growth: float, assessment: Assessment) -> Floats:
    return np.exp(growth * np.clip(assessment.scores[:, 0], -LARGEST_SCORE, LARGEST_SCORE))


def uncorrected_scale(
    predictions: OutOfFold, levels: tuple[int, ...], floor: float, growth: float
) -> ResidualScale:
    rows, assessment = predictions[:2]
    encoder = fit_encoder(rows.values, predictions.weight, levels, margins="normal", mask_columns=True)
    knots = np.unique(np.quantile(assessment.scores, np.linspace(0.02, 0.98, N_KNOTS)))
    return ResidualScale(
        encoder, floor, knots, MAX_COLUMNS, np.zeros((0, 3), np.int64), np.zeros(0), growth=growth
    )


def find_noisy_pairs(scale: ResidualScale, predictions: OutOfFold, residuals: Floats) -> Ints:
    """The pairs whose rows have surely larger residuals. Shrunk like a cell, they would be half learned."""
    cells, encoder = scale.features(*predictions[:2])[1], scale.encoder
    columns = np.flatnonzero(
        (encoder.state < 0)[: cells.shape[1]] & (np.arange(cells.shape[1]) >= encoder.n_quantities)
    )
    gaps, others = (
        (cells[:, columns] > 0).astype(np.float32),
        np.hstack([cells > 0, cells < 0]).astype(np.float32),
    )
    sizes = (np.abs(residuals) + 1e-9) / scale.uncorrected(predictions.assessment)
    excess = np.minimum(sizes / sizes.mean(), LARGEST_RATIO).astype(np.float32)
    counts, pairs = gaps.T @ others, []
    for _ in range(MAX_PAIRS if len(columns) else 0):
        excess -= excess.mean()
        # The 10 discounts a pair of very few rows, whose mean is far from normal.
        evidence = (gaps.T * excess) @ others / (np.sqrt(counts + 10) * (excess.std() + 1e-9))
        gap, other = np.unravel_index(evidence.argmax(), evidence.shape)
        if evidence[gap, other] < PAIR_EVIDENCE:
            break
        pairs.append([columns[gap], other % cells.shape[1], 1 if other < cells.shape[1] else -1])
        members = gaps[:, gap] * others[:, other] > 0
        excess[members] -= excess[members].mean()
    return np.array(pairs, np.int64).reshape(-1, 3)


def fit_scale(start: ResidualScale, predictions: OutOfFold, residuals: Floats) -> ResidualScale:
    """A gamma regression of the residuals' sizes, with its slopes shrunk toward those of `start`."""
    parts = start.features(predictions.rows, predictions.assessment)
    features, prior = np.hstack(parts), np.repeat(PRIORS, [p.shape[1] for p in parts])
    sizes = (np.abs(residuals) + 1e-9) / start.uncorrected(predictions.assessment)
    prior_mean = start.slopes if len(start.slopes) else np.zeros(len(prior))
    offset, n_rows = features @ prior_mean, effective_rows(predictions.weight)
    weight = predictions.weight * n_rows / predictions.weight.sum()
    fitted = np.full(len(sizes), np.log(np.mean(sizes / np.exp(offset))))
    gram, least_penalty = None, 50.0 + 2 * len(prior)  # so that a handful of rows is never fitted exactly
    # Where no cell is unavailable, up to half of the features are all 0. The ridge's cost is cubic.
    penalty, used, slopes = least_penalty, features.any(axis=0), prior_mean.copy()
    features, prior = features.compress(used, axis=1), prior[used]
    for _ in range(3):
        targets = fitted + np.minimum(sizes / np.exp(offset + fitted), LARGEST_RATIO) - 1
        sums = least_squares(features, targets[:, None], weight, gram)._replace(rows=n_rows)
        ridge = likeliest_ridge(sums, prior, guess=penalty)
        ridge = ridge if ridge.penalty >= least_penalty else solve_ridge(sums, least_penalty, prior)
        gram, penalty, fitted = sums.gram, ridge.penalty, features @ ridge.slopes[:, 0] + ridge.intercept
    slopes[used] += ridge.slopes[:, 0]
    return replace(
        start,
        slopes=slopes,
        intercept=float(ridge.intercept[0]),
        low=float((offset + fitted).min()),
        high=float((offset + fitted).max()),
    )
