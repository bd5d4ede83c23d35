"""Mixtures of Gaussians, for columns that bend, cluster or spread unevenly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nanlearn.beliefs.belief import Belief
from nanlearn.beliefs.blocks import BlockBelief
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.kernel import lay_out
from nanlearn.beliefs.mixture_kernel import Lanes, condition_rows
from nanlearn.beliefs.ranges import are_ranged, has_ranges, truncate
from nanlearn.core.data import Bools, Floats, Ints


@dataclass(frozen=True)
class Mixture:
    """The mean of R mixtures of K Gaussians, each from its own run of EM.

    A belief is the mean of the runs' beliefs. Weighing the runs by their likelihoods would let one of them
    decide each row, and lose what averaging gains.

    weights : (R, K), which add up to 1 in each run. means : (R, K, D). covariances : (R, K, D, D).
    """

    weights: Floats
    means: Floats
    covariances: Floats

    def __post_init__(self) -> None:
        sound = self.means.ndim == 3 and self.weights.shape == self.means.shape[:2] and self.weights.size
        if not (sound and self.covariances.shape == (*self.means.shape, self.means.shape[2])):
            raise ValueError("A mixture's arrays must have the shapes (R, K), (R, K, D) and (R, K, D, D).")
        if (self.weights < 0).any() or not np.allclose(self.weights.sum(axis=1), 1):
            raise ValueError("The weights of a mixture must be shares that add up to 1.")

    @cached_property
    def mean(self) -> Floats:
        return np.tensordot(self.weights, self.means, 2) / len(self.weights)

    @cached_property
    def covariance(self) -> Floats:
        apart = self.means - self.mean
        squares = self.covariances + apart[..., :, None] * apart[..., None, :]
        return np.tensordot(self.weights, squares, 2) / len(self.weights)

    @cached_property
    def lanes(self) -> Lanes:
        return Lanes.of(self.weights, self.means, self.covariances)

    @cached_property
    def runs(self) -> list[list[tuple[float, Gaussian]]]:
        """The components that have any weight."""
        return [
            [(w, Gaussian(mean, covariance)) for w, mean, covariance in zip(*run, strict=True) if w]
            for run in zip(self.weights, self.means, self.covariances, strict=True)
        ]

    def condition(self, Z: Floats, unavailable: Bools | None = None) -> "MixtureBelief":
        """The belief over the NaNs of Z. At random, it does not matter why a cell is missing."""
        if Z.shape[1:] != self.mean.shape:
            raise ValueError(f"Expected rows of {len(self.mean)} numbers, got the shape {Z.shape}.")
        return MixtureBelief(self, Z)

    def marginal(self, width: int) -> "Mixture":
        means, covariances = self.means[..., :width], self.covariances[..., :width, :width]
        return Mixture(self.weights, means.copy(), covariances.copy())

    def regression(self, width: int) -> tuple[Floats, Floats]:
        return Gaussian(self.mean, self.covariance).regression(width)


@dataclass(frozen=True)
class MixtureBelief:
    """Nothing is computed until it is asked for.

    The mean costs least, and the covariance about twice that. Whatever takes the components one by one, as
    `average` and bounded cells do, costs a single Gaussian's belief for each.
    """

    mixture: Mixture
    Z: Floats

    @cached_property
    def mean(self) -> Floats:
        filled = condition_rows(self.Z, self.mixture.lanes)[0]
        if len(rows := self._bounded_rows):
            filled[rows] = self._bounded.average(lambda component: component.mean)
        return filled

    def variance_along(self, directions: Floats) -> Floats:
        return self._moments.variance_along(directions)

    def times(self, directions: Floats) -> Floats:
        return self._moments.times(directions)

    def level_probabilities(self, indicators: Ints, shares: Floats) -> Floats:
        return self._moments.level_probabilities(indicators, shares)

    def deviations(self, noise: Floats) -> Floats:
        """From the one Gaussian with the same moments: a few draws could not stand for every component."""
        return self._moments.deviations(noise)

    def average(self, function: Callable[[Belief], Floats]) -> Floats:
        return np.asarray(sum((share * function(component).T).T for share, component in self._components()))

    def draw(self, rng: np.random.Generator) -> Floats:
        drawn, left = self.Z.copy(), rng.random(len(self.Z))
        for share, component in self._components():
            is_open, left = left >= 0, left - share
            drawn[is_open] = component.draw(rng)[is_open]
        return drawn

    def _components(self) -> Iterator[tuple[Floats, BlockBelief]]:
        """Each component's responsibility for the rows, and its belief. One run's are held at a time."""
        is_truncated = has_ranges(self.Z)
        layout = lay_out(np.isnan(self.Z), shared=not is_truncated)
        for run in self.mixture.runs:
            beliefs, logs = [], np.empty((len(run), len(self.Z)))
            for log, (weight, gaussian) in zip(logs, run, strict=True):
                belief, log_det = gaussian.condition_laid_out(self.Z, layout)
                distance = np.sum(((belief.mean - gaussian.mean) @ gaussian.whitener.T) ** 2, axis=1)
                log[:] = np.log(weight) + (log_det[layout.of_row] - gaussian.log_det - distance) / 2
                if is_truncated:
                    log += truncate(belief, self.Z)
                beliefs.append(belief)
            shares = np.exp(logs - logs.max(axis=0))
            yield from zip(shares / shares.sum(axis=0) / len(self.mixture.runs), beliefs, strict=True)

    @cached_property
    def _moments(self) -> BlockBelief:
        """The Gaussian with this belief's mean and covariance."""
        layout = lay_out(np.isnan(self.Z), shared=False)
        blocks = condition_rows(self.Z, self.mixture.lanes, layout.offsets)[1]
        if len(rows := self._bounded_rows):
            gaps, mean, identity = np.isnan(self.Z[rows]), self.mean[rows], np.eye(self.Z.shape[1])

            def squares(component: Belief) -> Floats:
                apart = component.mean - mean
                return component.times(identity) + apart[:, :, None] * apart[:, None]

            is_bounded = np.repeat(np.isin(layout.of_row, rows), np.diff(layout.offsets))
            blocks[is_bounded] = self._bounded.average(squares)[gaps[:, :, None] & gaps[:, None]]
        return BlockBelief(self.mean, layout, blocks)

    @cached_property
    def _bounded_rows(self) -> Ints:
        return np.flatnonzero(are_ranged(self.Z).any(axis=1) if has_ranges(self.Z) else [])

    @property
    def _bounded(self) -> "MixtureBelief":
        return MixtureBelief(self.mixture, self.Z[self._bounded_rows])
