"""The arrays that pass between layers, and the protocols of a fitted predictor."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Singles = NDArray[np.float32]
Index = slice | Ints | Bools

SECONDS_A_YEAR = 365.25 * 86_400
"""Arrays hold dates as seconds."""


@dataclass(frozen=True)
class Rows:
    """Rows to predict.

    values : (n, d), NaN in every gap. A category holds its level's code, from 0.
    unavailable : (n, d), or None if no cell is. It marks the gaps that say nothing about the row, as
        when a sensor is down. The other gaps are *absent*: like those in training, perhaps informative.
    doubted : (n, d), or None. What unavailable cells held, where that was recorded but too far from
        training's values to be believed. NaN elsewhere.
    """

    values: Floats
    unavailable: Bools | None = None
    doubted: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Index) -> "Rows":
        unavailable = None if self.unavailable is None else self.unavailable[index]
        return Rows(self.values[index], unavailable, None if self.doubted is None else self.doubted[index])

    @property
    def absent(self) -> Bools:
        gaps = np.isnan(self.values)
        return gaps if self.unavailable is None else gaps & ~self.unavailable

    def restored(self, cells: Bools) -> "Rows":
        """These rows with the doubted values of `cells`, (n, d), believed after all."""
        assert self.unavailable is not None
        assert self.doubted is not None
        return Rows(np.where(cells, self.doubted, self.values), self.unavailable & ~cells)

    def blank(self, cells: Bools) -> "Rows":
        """These rows with `cells`, of shape (n, d) or (d,), made unavailable."""
        cells = np.broadcast_to(cells, self.values.shape)
        unavailable = cells.copy() if self.unavailable is None else cells | self.unavailable
        return Rows(np.where(cells, np.nan, self.values), unavailable)


@dataclass(frozen=True)
class Dataset:
    """Rows to learn from. Every gap in `X` is absent, `y` holds values or class codes, and weights are
    positive: a weight of 2 counts as the row twice."""

    X: Floats
    y: Floats
    weight: Floats

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, index: Index) -> "Dataset":
        return Dataset(self.X[index], self.y[index], self.weight[index])


def stacked(chunks: Iterable[Dataset]) -> Dataset:
    return Dataset(*map(np.concatenate, zip(*((c.X, c.y, c.weight) for c in chunks), strict=True)))


class Predictor(Protocol):
    """A tree of frozen dataclasses of arrays, which a model file can hold."""

    def predict(self, rows: Rows) -> Floats:
        """Means, (n, 1), or class probabilities, (n, n_classes). Finite for any pattern of gaps."""


@runtime_checkable
class CalibratedPredictor(Predictor, Protocol):
    """A predictor that says how sure it is."""

    def predict_with_ranges(self, rows: Rows, level: float) -> Floats:
        """`predict`, and beside it what holds the target with probability `level`: an interval's two ends,
        or a 1 for each class in a set."""
