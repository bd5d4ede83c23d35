"""Parts of a long table that stand for the whole.

They are random, though seeded. Every k-th row of a table that alternates between two sensors is one sensor.
"""

from dataclasses import replace

import numpy as np

from nanlearn.core.data import Dataset, Floats, Ints

ENOUGH_OF_A_CLASS = 100
"""Rows. With fewer, what is chosen for a class is mostly chance."""


def random_rows(n_rows: int, size: int, seed: int = 0) -> Ints:
    """The positions of `size` rows, or of all there are, in order."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def fair_sample(data: Dataset, size: int, n_classes: int, seed: int) -> tuple[Ints, Dataset]:
    """About `size` rows, and their positions. A rare class gets more than its share.

    The others are then weighted up to theirs. Weighted down, its few rows would lose to any prior.
    """
    chosen = random_rows(len(data), size, seed)
    if len(chosen) == len(data):
        return chosen, data
    if n_classes < 2:
        return chosen, data[chosen]
    least = min(ENOUGH_OF_A_CLASS, size // (2 * n_classes) + 1)
    is_rare = np.bincount(data.y[chosen].astype(np.int64), minlength=n_classes) < least
    chosen = chosen[~is_rare[data.y[chosen].astype(np.int64)]]
    factors = np.ones(n_classes)
    for code in np.flatnonzero(is_rare):
        members = np.flatnonzero(data.y == code)
        factors[code] = size / len(data) * max(len(members) / least, 1) if len(members) else 1
        chosen = np.union1d(chosen, members[random_rows(len(members), least, seed)])
    return chosen, scale_weights(data[chosen], factors / factors.min())


def class_totals(data: Dataset, n_classes: int) -> Floats:
    """The weight of each class or, without classes, one total."""
    if n_classes < 2:
        return np.array([data.weight.sum()])
    return np.bincount(data.y.astype(np.int64), data.weight, n_classes).astype(float)


def scale_weights(data: Dataset, factors: Floats) -> Dataset:
    """`factors` has one for each class, or one for all rows."""
    return replace(data, weight=data.weight * factors[data.y.astype(np.int64) if len(factors) > 1 else 0])
