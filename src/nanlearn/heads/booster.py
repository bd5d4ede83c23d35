"""Gradient boosting of any family's deviance."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nanlearn.core.data import Dataset, Floats, Singles
from nanlearn.core.simd import SINGLE_LANES, aligned_singles
from nanlearn.core.threads import checkpoint
from nanlearn.families import Family
from nanlearn.heads.forest import Forest
from nanlearn.heads.growth import NOISE, NOISE_READ, Growth, Layouts, Trees, grow_trees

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


def lay_out(columns: Singles, n_read: int, seed: int) -> Layouts:
    """For trees on the first `n_read` features, which are dealt to the lanes at random."""
    shape = math.ceil(n_read / SINGLE_LANES), SINGLE_LANES
    feature = np.resize(np.random.default_rng(seed).permutation(n_read).astype(np.int32), shape)
    blocks = aligned_singles(shape[0], columns.shape[1], SINGLE_LANES)
    for block, chosen in zip(blocks, feature, strict=True):
        lanes = columns[chosen]
        block[:] = np.fmax(lanes, np.fmin.reduce(lanes, axis=1, initial=0, keepdims=True) - 1, out=lanes).T
    return Layouts(columns, blocks, feature.ravel())


class Booster:
    """Trees that go on from the rows' `scores`."""

    def __init__(
        self,
        layouts: Layouts,
        data: Dataset,
        scores: Floats,
        family: Family,
        parameters: TreeParameters,
        seed: int,
    ) -> None:
        self.layouts, self.data, self.scores, self.family = layouts, data, scores.copy(), family
        self.rng = np.random.default_rng([seed, parameters.leaves])
        self.uniform = self.rng.random(NOISE + NOISE_READ, np.float32)
        self.growth = Growth(
            parameters.leaves,
            parameters.leaf_rows,
            round(parameters.search * len(layouts.blocks) ** 0.5),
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
        n_steps = math.ceil(rounds * min(growth.rate / LINEAR_REACH, 1))
        for first, last in pairwise(rounds * step // n_steps * n_scores for step in range(n_steps + 1)):
            used = self._step(growth, Trees(roots[first:last], feature, threshold, children, value), used)
        return Forest(
            len(self.layouts.columns),
            n_scores,
            roots,
            feature[:used],
            threshold[:used],
            np.zeros(used, bool),
            children[:used],
            value[:used],
        )

    def _step(self, growth: Growth, trees: Trees, used: int) -> int:
        checkpoint()
        residuals, curvature = self.family.derivatives(self.data.y, self.scores)
        if self.family.has_departures:
            residuals[:, 1:] *= DEPARTURE_RATE
        targets = np.zeros((self.family.n_scores, len(self.data), 3), np.float32)
        targets[..., 0], targets[..., 1] = residuals.T * self.data.weight, curvature.T * self.data.weight
        used = grow_trees(
            self.layouts, targets, growth, self.uniform, int(self.rng.integers(2**31)), trees, used
        )
        self.scores += targets[..., 2].T
        return used
