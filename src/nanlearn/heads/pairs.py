"""Differences and ratios of closely related columns, as features for trees.

Where two columns nearly agree, how they differ often matters, and splits on either one cannot follow it.
"""

from dataclasses import dataclass

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints, Rows, Singles
from nanlearn.core.samples import random_rows
from nanlearn.heads.draws import Draws

NORMAL_IQR = 1.349
SCREEN_ROWS, MOST_COLUMNS = 4000, 300
FEWEST_VALUES = 10
PARTNERS, LEAST_CORRELATION = 2, 0.3
"""Each column is paired with the two that are most correlated with it, if they are at all."""
BINS, LEAST_GAIN, MOST_KEPT = 16, 45.0, 16
"""A feature's gain is a chi-squared over its bins. Chance exceeds this one once in 7,000 times."""


@dataclass(frozen=True)
class Pairs:
    """first, second : table columns. centre, scale : of each feature's middle half.

    Where either cell is absent, a feature takes its centre: the columns are taken to agree as usual. Where
    one is unavailable, it is drawn from a normal of that centre and scale.
    """

    first: Ints
    second: Ints
    is_ratio: Bools
    centre: Floats
    scale: Floats

    def __len__(self) -> int:
        return len(self.first)

    def of(self, rows: Rows, draws: Draws | None = None) -> Singles:
        """(n, pairs), or with `draws`, (draws, n, pairs)."""
        features = _combine(rows.values[:, self.first], rows.values[:, self.second], self.is_ratio)
        features = np.where(np.isfinite(features), (features - self.centre) / self.scale, 0.0)
        if draws and rows.unavailable is not None:
            is_lost = rows.unavailable[:, self.first] | rows.unavailable[:, self.second]
            features = np.where(is_lost, draws.noise(len(self)).T[:, None] / NORMAL_IQR, features)
        # Between raw outliers, a random split would nearly always fall where there are no rows.
        return np.arcsinh(features.clip(-1e30, 1e30), dtype=np.float32)

    def among(self, chosen: Bools | Ints) -> "Pairs":
        return Pairs(*(array[chosen] for array in vars(self).values()))


def find_pairs(X: Floats, quantities: Ints, residuals: Floats) -> Pairs:
    """Those that explain more of the `residuals`, (n, k), than chance would, and than either column alone."""
    some = random_rows(len(X), SCREEN_ROWS)
    X, residuals = X[some], residuals[some] - residuals[some].mean(axis=0)
    residuals /= np.sqrt(np.sum(residuals**2) / len(residuals)) + 1e-300
    quantities = quantities[:MOST_COLUMNS]
    quantities = quantities[
        np.sum(np.diff(np.sort(X[:, quantities], axis=0), axis=0) > 0, axis=0) >= FEWEST_VALUES
    ]
    bins = _bins(X[:, quantities])
    centred = np.where(bins < BINS, bins - (BINS - 1) / 2, 0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    correlation = centred.T @ centred - np.eye(len(quantities))
    closest = np.argsort(-correlation, axis=1)[:, :PARTNERS]
    rows, places = np.nonzero(np.take_along_axis(correlation, closest, 1) > LEAST_CORRELATION)
    first, second = np.tile(np.unique(np.sort([rows, closest[rows, places]], axis=0), axis=1), 2)

    is_ratio = np.arange(len(first)) >= len(first) / 2
    features = _combine(X[:, quantities[first]], X[:, quantities[second]], is_ratio)
    features[~np.isfinite(features)] = np.nan
    own, gains = _gains(bins, residuals), _gains(_bins(features), residuals)
    excess = gains - np.maximum(own[first], own[second])
    kept = np.argsort(-excess, kind="stable")[:MOST_KEPT]
    kept = kept[(excess[kept] > 0) & (gains[kept] > LEAST_GAIN)]
    # Midpoints, so that no stored number is one row's.
    low, high = (
        np.nanquantile(features[:, kept], share, axis=0, method="midpoint") for share in (0.25, 0.75)
    )
    scale = np.where(high > low, high - low, np.nanstd(features[:, kept], axis=0))
    return Pairs(
        quantities[first[kept]], quantities[second[kept]], is_ratio[kept], (low + high) / 2, scale + 1e-300
    )


def _combine(first: Floats, second: Floats, is_ratio: Bools) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(is_ratio, first / second, first - second)


def _bins(columns: Floats) -> Ints:
    """Each cell's quantile bin, or `BINS` for a gap. Equal values share one."""
    ordered, bins = np.sort(columns.T, axis=1), np.empty(columns.T.shape, np.int64)
    for row, values, column in zip(bins, ordered, columns.T, strict=True):
        edges = values[np.count_nonzero(values == values) * np.arange(1, BINS) // BINS]
        row[:] = np.where(column == column, edges.searchsorted(column), BINS)
    return bins.T


def _gains(bins: Ints, residuals: Floats) -> Floats:
    """The sum of squares that each column's bins take off the residuals. Its gaps take none."""
    flat, size = (bins + (BINS + 1) * np.arange(bins.shape[1])).ravel("F"), (BINS + 1) * bins.shape[1]
    squares = sum(np.bincount(flat, np.tile(column, bins.shape[1]), size) ** 2 for column in residuals.T)
    return (squares / (np.bincount(flat, minlength=size) + 5)).reshape(-1, BINS + 1)[:, :BINS].sum(axis=1)
