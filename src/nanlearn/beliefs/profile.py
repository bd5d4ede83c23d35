"""Cheap statistics of a table. They only rule candidates out: held-out rows choose among the rest."""

from dataclasses import dataclass

import numpy as np

from nanlearn.beliefs.encoder import fit_encoder
from nanlearn.beliefs.margins import suits_logarithm
from nanlearn.beliefs.patterns import find_patterns
from nanlearn.core.data import Dataset, Floats, Rows
from nanlearn.core.samples import random_rows

PROFILED_ROWS = 5000
MANY_GAPS, FEW_PATTERNS = 0.12, 24
MOST = 0.75
PILE, FAR_FROM_NORMAL = 0.2, 2.0
"""The share of a column's cells that one value may hold, and a `_departure`. Half a normal has 1.2."""


@dataclass(frozen=True)
class TableProfile:
    """width : once encoded. is_continuous : whether quantities outweigh categories.

    is_bell_shaped : whether most columns could be normal or log-normal ones, perhaps with a tail hidden.
    gap_share : of the quantities' cells.
    """

    n_rows: int
    width: int
    looks_normal: bool
    is_bell_shaped: bool
    has_skewed_positives: bool
    is_continuous: bool
    has_informative_gaps: bool
    gaps_per_row: float
    is_collinear: bool
    n_patterns: int
    gap_share: float
    target_skewness: float

    @property
    def has_scattered_gaps(self) -> bool:
        """Many, and in many patterns, so that trees have too few rows of each to learn from."""
        return self.gap_share > MANY_GAPS and self.n_patterns > FEW_PATTERNS

    @property
    def has_blocks_of_gaps(self) -> bool:
        return self.gap_share > MANY_GAPS and self.n_patterns <= FEW_PATTERNS


def profile_table(data: Dataset, levels: tuple[int, ...]) -> TableProfile:
    sample = data[random_rows(len(data), PROFILED_ROWS)]
    encoder = fit_encoder(sample.X, sample.weight, levels)
    Z = encoder.encode(Rows(sample.X))
    quantities = Z[:, : encoder.n_quantities]
    gaps = np.isnan(quantities)
    columns = [x[~np.isnan(x)] for x in sample.X.T[encoder.source[: encoder.n_quantities]]]
    centred = sample.y - sample.y.mean()
    are_skewed = list(map(suits_logarithm, columns))
    return TableProfile(
        len(data),
        encoder.width,
        _looks_normal(np.nan_to_num(quantities), np.sum(~gaps, axis=0)),
        sum(map(_is_bell_shaped, columns, are_skewed)) >= MOST * len(columns),
        any(are_skewed),
        encoder.n_quantities >= max(0.5 * len(levels), 0.4 * encoder.width),
        _gaps_are_informative(gaps, np.column_stack([np.nan_to_num(Z), sample.y])),
        float(np.isnan(sample.X).sum(axis=1).mean()),
        len(data) > 1.5 * encoder.width and _is_collinear(quantities[:1000, :200], len(data)),
        len(find_patterns(np.isnan(sample.X)).counts),
        float(gaps.sum() / max(gaps.size, 1)),
        float(np.mean(centred**3) / (np.mean(centred**2) ** 1.5 + 1e-300)),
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


def _is_bell_shaped(values: Floats, is_skewed: bool) -> bool:
    if len(values) < 10:
        return True
    values = np.sort(np.log(values) if is_skewed else values / np.abs(values).max())
    step = max(int(PILE * len(values)), 3)
    if (values[step:] == values[:-step]).any():
        return False
    standardised = (values - values.mean()) / values.std()
    return bool(_departure(standardised, np.array(len(values))) < FAR_FROM_NORMAL)


def _looks_normal(Z: Floats, counts: Floats) -> bool:
    return not len(counts) or bool(_departure(Z, counts).mean() < 0.03 + 10 / np.median(counts))


def _departure(Z: Floats, counts: Floats) -> Floats:
    """Of each standardised column's skewness and kurtosis from a normal's, less what chance gives."""
    squares = Z * Z
    skewness, kurtosis = np.sum(squares * Z, axis=0) / counts, np.sum(squares**2, axis=0) / counts - 3
    return np.maximum(skewness**2 + kurtosis**2 / 4 - 12 / counts, 0)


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
