"""Cheap statistics of a table. They only rule candidates out: held-out rows choose among the rest."""

from dataclasses import dataclass

import numpy as np

from nanlearn.beliefs.encoder import fit_encoder
from nanlearn.beliefs.margins import suits_logarithm
from nanlearn.core.data import Dataset, Floats, Rows
from nanlearn.core.samples import random_rows

PROFILED_ROWS = 5000


@dataclass(frozen=True)
class TableProfile:
    """width : once encoded. is_continuous : whether quantities outweigh categories."""

    n_rows: int
    width: int
    looks_normal: bool
    has_skewed_positives: bool
    is_continuous: bool
    has_informative_gaps: bool
    gaps_per_row: float
    is_collinear: bool

    @property
    def suits_mixture(self) -> bool:
        """Whether a mixture of Gaussians may repay its time. With few gaps, other heads find as much."""
        return self.n_rows >= 150 and self.gaps_per_row >= 0.5 and not self.looks_normal


def profile_table(data: Dataset, levels: tuple[int, ...]) -> TableProfile:
    sample = data[random_rows(len(data), PROFILED_ROWS)]
    encoder = fit_encoder(sample.X, sample.weight, levels)
    Z = encoder.encode(Rows(sample.X))
    quantities = Z[:, : encoder.n_quantities]
    gaps = np.isnan(quantities)
    return TableProfile(
        len(data),
        encoder.width,
        _looks_normal(np.nan_to_num(quantities), np.sum(~gaps, axis=0)),
        any(suits_logarithm(x[~np.isnan(x)]) for x in sample.X.T[encoder.source[: encoder.n_quantities]]),
        encoder.n_quantities >= max(0.5 * len(levels), 0.4 * encoder.width),
        _gaps_are_informative(gaps, np.column_stack([np.nan_to_num(Z), sample.y])),
        float(np.isnan(sample.X).sum(axis=1).mean()),
        len(data) > 1.5 * encoder.width and _is_collinear(quantities[:1000, :200], len(data)),
    )


def _is_collinear(Z: Floats, n_rows: int) -> bool:
    """Whether two columns differ so little that EM's usual prior would blur the difference."""
    seen, cells = 1.0 * ~np.isnan(Z), np.nan_to_num(Z)
    counts = np.maximum(seen.T @ seen, 1)
    means = cells.T @ seen / counts
    variances = (cells**2).T @ seen / counts - means**2
    unexplained = 1 - (cells.T @ cells / counts - means * means.T) ** 2 / (variances * variances.T + 1e-12)
    blur = min(0.01, 50 * (Z.shape[1] / n_rows) ** 2)
    return bool(((counts >= 30) & (unexplained > 1e-8) & (unexplained < blur)).any())


def _looks_normal(Z: Floats, counts: Floats) -> bool:
    """Whether the typical column's skewness and kurtosis are a normal's, up to sampling noise."""
    squares = Z * Z
    skewness, kurtosis = np.sum(squares * Z, axis=0) / counts, np.sum(squares**2, axis=0) / counts - 3
    departure = np.maximum(skewness**2 + kurtosis**2 / 4 - 12 / counts, 0)
    return not len(counts) or bool(departure.mean() < 0.03 + 10 / np.median(counts))


def _gaps_are_informative(gaps: Floats, cells: Floats) -> bool:
    """Whether gaps correlate with the other cells or the target by more than chance allows."""
    counts = gaps.sum(axis=0)
    gaps = gaps[:, np.minimum(counts, len(gaps) - counts) >= 5][:, :200].astype(float)
    if not gaps.size:
        return False
    gaps, cells = ((a - a.mean(axis=0)) / (a.std(axis=0) + 1e-300) for a in (gaps, cells))
    squares = (gaps.T @ cells) ** 2 / len(gaps)
    by_target, by_cells = squares[:, -1], squares.ravel()
    overall = any(part.mean() > 1 + 5 * np.sqrt(2 / part.size) for part in (by_target, by_cells))
    return bool(overall or squares.max() > 2 * np.log(100 * squares.size))
