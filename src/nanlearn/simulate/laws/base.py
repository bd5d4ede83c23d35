"""What a law of complete rows promises."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Bools, Floats
from nanlearn.simulate.posterior import Posterior

CHUNK_CELLS = 2**18


class Draw(NamedTuple):
    """drivers : (n, p). columns : (n, d). mask : (n, d), from the laws that make their own gaps."""

    drivers: Floats
    columns: Floats
    mask: Bools | None = None


class ColumnMoments(NamedTuple):
    """E[X], (d,); Cov(X), (d, d); and Cov(X, drivers), (d, p)."""

    mean: Floats
    covariance: Floats
    with_drivers: Floats


class Law(ABC):
    """The joint law of a row's columns and of the *drivers*, the variables that the target reads.

    The drivers are the columns themselves, or hidden factors if the law is `latent`. `mean`, (p,), and
    `covariance`, (p, p), are theirs.
    """

    mean: Floats
    covariance: Floats
    latent = False
    makes_gaps = False

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Draw: ...

    @abstractmethod
    def condition(self, X: Floats) -> Posterior:
        """The drivers given the observed cells of X, before any evidence from a mechanism."""

    @property
    def n_columns(self) -> int:
        return len(self.mean)

    @property
    def cells_per_row(self) -> int:
        """About how many numbers `condition` holds for one row."""
        return len(self.mean) * max(len(self.mean), self.n_columns)

    def chunks(self, n: int) -> Iterator[slice]:
        """Few enough rows at a time for their covariances to stay in the processor's cache."""
        step = max(8, CHUNK_CELLS // self.cells_per_row)
        return (slice(start, start + step) for start in range(0, n, step))

    def column_map(self) -> tuple[Floats, Floats]:
        """The offset (d,) and loadings (d, p) for which columns = offset + loadings @ drivers."""
        return np.zeros(self.n_columns), np.eye(self.n_columns)

    def column_moments(self) -> ColumnMoments:
        offset, loadings = self.column_map()
        with_drivers = loadings @ self.covariance
        return ColumnMoments(offset + loadings @ self.mean, with_drivers @ loadings.T, with_drivers)
