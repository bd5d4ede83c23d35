"""Gradient boosting of any family's deviance."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nanlearn.core.data import Dataset, Floats, Singles
from nanlearn.core.threads import checkpoint
from nanlearn.families import Family
from nanlearn.heads.forest import Forest
from nanlearn.heads.growth import NOISE, NOISE_READ, Growth, Trees, grow_trees
from nanlearn.heads.lanes import Lanes, LaneSampler

DEPARTURE_RATE = 0.4
"""Scores that are departures from the main one learn this much more slowly."""
LINEAR_REACH = 0.35
"""Residuals are updated linearly from tree to tree, and worked out again once the rates add up to this."""


@dataclass(frozen=True)
class TreeParameters:
    """How to grow trees.

    leaves : the most of a tree. leaf_rows : the fewest of a leaf.
    rate : the learning rate of the first trees.
    search : a node tries this many blocks of features, times the root of their number.
    share : of the splits that it tries, those that it considers.
    smoothing : in rows, how far a node's step is pulled toward its parent's.
    penalty : in units of curvature, how far it is pulled toward zero.
    """

    leaves: int
    rate: float
    share: float
    smoothing: float
    penalty: float
    leaf_rows: int = 3
    search: float = 1.3

    def suited_to(self, n_rows: int, rate_divisor: int) -> "TreeParameters":
        """Past 10,000, more rows bear larger trees and longer steps. `rate_divisor` divides the steps."""
        size = float(np.clip(n_rows / 10_000, 1, 64))
        return replace(self, leaves=round(self.leaves * size**0.5), rate=self.rate * size**0.2 / rate_divisor)


class Booster:
    """Trees that go on from `scores`, and read the first `n_read` of the `columns`, (features, n)."""

    def __init__(
        self,
        columns: Singles,
        n_read: int,
        data: Dataset,
        scores: Floats,
        family: Family,
        parameters: TreeParameters,
        seed: int,
    ) -> None:
        self.data, self.scores, self.family = data, scores.copy(), family
        self.rng = np.random.default_rng([seed, parameters.leaves])
        self.uniform = self.rng.random(NOISE + NOISE_READ, np.float32)
        self.sampler = LaneSampler(columns, n_read, self.rng)
        self.growth = Growth(
            parameters.leaves,
            parameters.leaf_rows,
            round(parameters.search * self.sampler.n_blocks**0.5),
            float(parameters.share),
            float(parameters.penalty),
            parameters.smoothing * float(family.derivatives(data.y, scores)[1].mean()),
            parameters.rate,
        )

    def grow(self, rounds: int, pace: float = 1.0) -> Forest:
        """The next trees: one for each score in each round. `pace` multiplies the rate."""
        growth, n_scores = self.growth._replace(rate=min(self.growth.rate * pace, 0.5)), self.family.n_scores
        size = 2 * growth.leaves * rounds * n_scores
        roots, feature, children = (
            np.empty(shape, np.int32) for shape in (rounds * n_scores, size, (size, 2))
        )
        threshold, value, used = np.empty(size, np.float32), np.empty(size, np.float32), 0
        lanes, n_steps = self.sampler.draw(), math.ceil(rounds * min(growth.rate / LINEAR_REACH, 1))
        for first, last in pairwise(rounds * step // n_steps * n_scores for step in range(n_steps + 1)):
            used = self._step(
                lanes, growth, Trees(roots[first:last], feature, threshold, children, value), used
            )
        return Forest(
            len(lanes.columns),
            n_scores,
            roots,
            feature[:used],
            threshold[:used],
            np.zeros(used, bool),
            children[:used],
            value[:used],
        )

    def _step(self, lanes: Lanes, growth: Growth, trees: Trees, used: int) -> int:
        checkpoint()
        residuals, curvature = self.family.derivatives(self.data.y, self.scores)
        if self.family.has_departures:
            residuals[:, 1:] *= DEPARTURE_RATE
        targets = np.zeros((self.family.n_scores, len(self.data), 3), np.float32)
        targets[..., 0], targets[..., 1] = residuals.T * self.data.weight, curvature.T * self.data.weight
        used = grow_trees(lanes, targets, growth, self.uniform, int(self.rng.integers(2**31)), trees, used)
        self.scores += targets[..., 2].T
        return used
