"""A belief: for each row, a Gaussian over its missing cells."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nanlearn.beliefs.kernel import Layout
from nanlearn.core.data import Floats, Ints
from nanlearn.core.jit import kernel


class Belief(Protocol):
    """n rows of width D. Each has a covariance C, (D, D), which is zero outside its gaps."""

    @property
    def mean(self) -> Floats:
        """(n, D): the rows, with their gaps filled."""

    def variance_along(self, directions: Floats) -> Floats:
        """w'Cw for each column w of `directions`: (D, K) -> (n, K)."""

    def times(self, directions: Floats) -> Floats:
        """Cw for each column w of `directions`: (D, K) -> (n, D, K)."""

    def deviations(self, noise: Floats) -> Floats:
        """Draws minus the mean, from standard normal noise that all rows share: (2 D, S) -> (n, D, S)."""

    def draw(self, rng: np.random.Generator) -> Floats:
        """(n, D): one draw for each row, independent of the others."""


@dataclass(frozen=True)
class BlockBelief:
    """A belief whose covariances are held as the kernel's blocks."""

    mean: Floats
    layout: Layout
    blocks: Floats

    def variance_along(self, directions: Floats) -> Floats:
        of_row, starts, columns, offsets = self.layout
        variances = np.zeros((len(starts) - 1, directions.shape[1]))
        _quadratic_forms(self._checked(directions), starts, columns, offsets, self.blocks, variances)
        return np.maximum(variances, 0, out=variances)[of_row]

    def times(self, directions: Floats) -> Floats:
        return self._multiply(self.blocks, directions)

    def deviations(self, noise: Floats) -> Floats:
        return self._multiply(self._roots(), noise[: self.mean.shape[1]])

    def draw(self, rng: np.random.Generator) -> Floats:
        drawn = self.mean.copy()
        _add_row_products(rng.standard_normal(drawn.shape), *self.layout, self._roots(), drawn)
        return drawn

    def total_covariance(self, weight: Floats) -> Floats:
        """The weighted sum of the rows' covariances, (D, D)."""
        of_row, starts, columns, offsets = self.layout
        total = np.zeros((self.mean.shape[1],) * 2)
        block_weight = np.asarray(np.bincount(of_row, weight, len(starts) - 1), float)
        _accumulate(block_weight, starts, columns, offsets, self.blocks, total)
        return total + np.tril(total, -1).T

    def _roots(self) -> Floats:
        roots = self.blocks.copy()
        _factorise(self.layout.starts, self.layout.offsets, roots)
        return roots

    def _multiply(self, blocks: Floats, directions: Floats) -> Floats:
        of_row, starts, columns, offsets = self.layout
        products = np.zeros((len(starts) - 1, *directions.shape))
        _products(self._checked(directions), starts, columns, offsets, blocks, products)
        return products[of_row]

    def _checked(self, directions: Floats) -> Floats:
        if directions.shape[:-1] != self.mean.shape[1:]:
            raise ValueError(f"Expected {self.mean.shape[1]} numbers a direction, got {directions.shape}.")
        return np.require(directions, np.float64, ["C", "W"])


@kernel
def _quadratic_forms(
    W: Floats, starts: Ints, columns: Ints, offsets: Ints, blocks: Floats, out: Floats
) -> None:
    K = W.shape[1]
    for b in range(len(out)):
        gaps, block = columns[starts[b] : starts[b + 1]], blocks[offsets[b] :]
        k = len(gaps)
        for i in range(k):
            for j in range(i + 1):
                c, left, right = block[i * k + j] * (1.0 if i == j else 2.0), gaps[i], gaps[j]
                for w in range(K):
                    out[b, w] += c * W[left, w] * W[right, w]


@kernel
def _products(W: Floats, starts: Ints, columns: Ints, offsets: Ints, blocks: Floats, out: Floats) -> None:
    K = W.shape[1]
    for b in range(len(out)):
        gaps, block = columns[starts[b] : starts[b + 1]], blocks[offsets[b] :]
        k = len(gaps)
        for i in range(k):
            for j in range(k):
                c, left, right = block[i * k + j], gaps[i], gaps[j]
                for w in range(K):
                    out[b, left, w] += c * W[right, w]


@kernel
def _add_row_products(
    vectors: Floats, of_row: Ints, starts: Ints, columns: Ints, offsets: Ints, blocks: Floats, out: Floats
) -> None:
    for r, b in enumerate(of_row):
        gaps, block = columns[starts[b] : starts[b + 1]], blocks[offsets[b] :]
        for i in range(len(gaps)):
            for j in range(len(gaps)):
                out[r, gaps[i]] += block[i * len(gaps) + j] * vectors[r, gaps[j]]


@kernel
def _accumulate(
    weight: Floats, starts: Ints, columns: Ints, offsets: Ints, blocks: Floats, lower: Floats
) -> None:
    for b in range(len(weight)):
        gaps, block = columns[starts[b] : starts[b + 1]], blocks[offsets[b] :]
        k = len(gaps)
        for i in range(k):
            row = lower[gaps[i]]
            for j in range(i + 1):
                row[np.uint64(gaps[j])] += weight[b] * block[np.uint64(i * k + j)]


@kernel
def _factorise(starts: Ints, offsets: Ints, blocks: Floats) -> None:
    """Replace each block by its lower Cholesky factor. A direction with no variance left gets none."""
    for b in range(len(starts) - 1):
        k, block = starts[b + 1] - starts[b], blocks[offsets[b] :]
        for i in range(k):
            row = block[i * k :]
            for j in range(i + 1):
                above, rest = block[j * k :], row[j]
                for t in range(j):
                    rest -= row[t] * above[t]
                if j == i:
                    row[j] = np.sqrt(max(rest, 0.0))
                else:
                    row[j] = rest / above[j] if above[j] > 1e-9 else 0.0
            for j in range(i + 1, k):
                row[j] = 0.0
