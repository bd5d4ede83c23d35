"""Whether a few rows show an effect on the target that the other columns do not explain."""

import numpy as np

from nanlearn.core.data import Bools, Dataset, Floats, Ints
from nanlearn.core.gaps import with_fills
from nanlearn.core.privacy import MANY_LEVELS
from nanlearn.screening.ranks import by_column, unit_ranks

CLEAR = 3.5
"""Standard errors. Chance reaches it in about one column of a thousand."""
_MOST_COLUMNS, _ROWS_A_COLUMN, _MOST_CLASSES = 100, 10, 10
_PRIOR_ROWS = 5.0
_FEWEST_MARKED, _NARROW = 5, 0.05
_FARTHEST = 4.0
_NEARLY_EXACT = 0.002
_FEWEST_COMPARED, _FEWEST_CHANGES = 50, 10


def residuals(data: Dataset, levels: Ints, n_classes: int) -> Floats:
    """(n, K): what a quick ridge leaves of the target, or of each common class's indicator.

    It reads only the columns whose `levels` are not negative.
    """
    targets = data.y[:, None]
    if n_classes:
        commonest = np.argsort(-np.bincount(data.y.astype(np.int64), minlength=n_classes), kind="stable")
        targets = targets == commonest[: _MOST_CLASSES if n_classes > 2 else 1]
    targets = _standardised(targets.astype(float), np.inf)
    read = np.flatnonzero((levels >= 0) & (levels <= MANY_LEVELS))
    features = data.X[:, read]
    for k in np.flatnonzero(levels[read]):
        states = np.fmax(features[:, k], -1).astype(np.int64) + 1
        features[:, k] = (np.bincount(states, targets[:, 0]) / (np.bincount(states) + _PRIOR_ROWS))[states]
    features = _standardised(features, _FARTHEST)
    relevance = np.abs(features.T @ targets).max(axis=1)
    features = features[:, np.argsort(-relevance)[: min(_MOST_COLUMNS, len(data) // _ROWS_A_COLUMN)]]
    gram = features.T @ features + np.eye(features.shape[1])
    return targets - features @ np.linalg.solve(gram, features.T @ targets)


def rows_differ(rows: Bools, residuals: Floats) -> bool:
    """Whether the marked rows' mean residual is clearly not the others'."""
    few, others = residuals[rows], residuals[~rows]
    if min(len(few), len(others)) < 2:
        return False
    variances = few.var(axis=0, ddof=1), others.var(axis=0, ddof=1)
    # The spread of a few rows can be small by chance, so the larger spread counts for both.
    error = np.sqrt(np.maximum(*variances) * (1 / len(few) + 1 / len(others)))
    return bool(np.any(np.abs(few.mean(axis=0) - others.mean(axis=0)) > CLEAR * error))


def values_matter(column: Floats, residuals: Floats) -> bool:
    """Whether the recorded values, or their distance from the middle, clearly go with the residuals."""
    recorded = ~np.isnan(column)
    ranks = unit_ranks(column[recorded, None]).T.astype(float)
    shapes = _standardised(np.hstack([ranks, np.abs(ranks)]), np.inf)
    n = len(shapes)
    squared = (shapes.T @ _standardised(residuals[recorded], np.inf) / max(n, 1)) ** 2
    # Fisher's transform, whose tails are normal even for a dozen rows.
    return bool(n > 3 and np.any(squared > np.tanh(CLEAR / np.sqrt(n - 3)) ** 2))


def singled_out(rows: Floats, others: Floats) -> Bools:
    """Those of the `rows` that share a gap, or a narrow range of some column, which few `others` have."""
    if len(rows) < _FEWEST_MARKED:
        return np.zeros(len(rows), bool)
    rows, others = np.nan_to_num(rows, nan=-np.inf), np.nan_to_num(others, nan=-np.inf)
    trimmed = (len(rows) - _FEWEST_MARKED) // 5
    low, high = np.sort(rows, axis=0)[[trimmed, -1 - trimmed]]
    is_narrow = np.mean((low <= others) & (others <= high), axis=0) < _NARROW
    return np.any((low <= rows) & (rows <= high) & is_narrow, axis=1)


def copies_of(y: Floats, columns: Floats, is_class: bool) -> list[int]:
    """The columns that all but give the target, in every row or in those where they are recorded.

    Sorted by such a column, neighbouring rows have about the same target.
    """
    if len(y) < _FEWEST_COMPARED:
        return []
    shuffled = np.random.default_rng(0).permutation(len(y))  # so that ties hide the table's own order
    y, columns = y[shuffled], by_column(columns[shuffled])
    y = y if is_class else unit_ranks(y[:, None])[0]
    orders, n_recorded = columns.argsort(), np.count_nonzero(columns < np.inf, axis=1)

    def distance(ordered: Floats) -> Floats:
        return np.diff(ordered) != 0 if is_class else np.diff(ordered) ** 2

    def is_copy(rows: Ints) -> bool:
        by_chance = distance(y[np.sort(rows)])
        unavoidable = len(np.unique(y[rows])) - 1 if is_class else 0
        is_varied = (
            len(rows) >= _FEWEST_COMPARED and np.count_nonzero(by_chance) >= _FEWEST_CHANGES + 2 * unavoidable
        )
        return bool(is_varied and distance(y[rows]).sum() - unavoidable < _NEARLY_EXACT * by_chance.sum())

    steps = distance(y[orders]) * (np.arange(1, len(y)) < n_recorded[:, None])
    is_close = steps.sum(axis=1) < distance(y).mean() * n_recorded / 2
    return [
        j
        for j in np.flatnonzero(is_close).tolist()
        if is_copy(orders[j]) or is_copy(orders[j, : n_recorded[j]])
    ]


def _standardised(columns: Floats, farthest: float) -> Floats:
    """With 0 in the gaps."""
    recorded = ~np.isnan(columns)
    n = np.maximum(recorded.sum(axis=0), 1)
    scaled = with_fills(columns, 0.0)
    scaled = scaled / np.maximum(np.abs(scaled).max(axis=0, initial=0), np.finfo(float).tiny)
    centred = (scaled - scaled.sum(axis=0) / n) * recorded
    sd = np.sqrt((centred**2).sum(axis=0) / n)
    return (centred / np.where(sd > 1e-14, sd, np.inf)).clip(-farthest, farthest)
