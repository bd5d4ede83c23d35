"""Draw features for the SIMD lanes that a tree's search reads. Those that gained more get more lanes."""

import math
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Floats, Singles
from nanlearn.core.jit import kernel
from nanlearn.core.simd import SINGLE_LANES as LANES
from nanlearn.core.simd import aligned_singles
from nanlearn.heads.forest import Nodes

BLOCKS = 2.5
"""A draw has this many blocks of lanes, times the root of the number that would hold every feature once."""
EVEN_SHARE = 0.15
"""Beside the lanes drawn by gain, this share is drawn evenly, to find features that matter only later."""
GAIN_POWER, MEMORY = 0.75, 0.7
"""Gains are flattened by this power, as more lanes bring more gain, and fade by this factor at each draw."""


class Lanes(NamedTuple):
    """The features twice, as a search reads many of them, and a partition one.

    columns : (features, n). blocks : (blocks, n, LANES), with NaN below all else. feature : each lane's.
    gains : (features,), to which each split adds its own.
    """

    columns: Singles
    blocks: Singles
    feature: Nodes
    gains: Floats


class LaneSampler:
    """It draws among the first `n_read` of the `columns`."""

    def __init__(self, columns: Singles, n_read: int, rng: np.random.Generator) -> None:
        self.columns, self.rng, self.n_blocks = columns, rng, math.ceil(n_read / LANES)
        self.floors = np.fmin.reduce(columns[:n_read], axis=1, initial=0) - 1
        self.gains, self.past_gains = np.zeros(n_read), np.zeros(n_read)

    def draw(self) -> Lanes:
        """The first time, every feature has a lane."""
        self.past_gains = MEMORY * self.past_gains + self.gains / (self.gains.sum() + 1e-300)
        self.gains = np.zeros(len(self.gains))
        weights = self.past_gains**GAIN_POWER + 1e-100
        shares = np.cumsum(weights / weights.sum() + EVEN_SHARE / len(weights))
        count = round(BLOCKS * self.n_blocks**0.5) if self.past_gains.any() else self.n_blocks
        points = (self.rng.permutation(count * LANES) + self.rng.random()) / (count * LANES)
        feature = np.searchsorted(shares[:-1], points * shares[-1]).astype(np.int32)
        blocks = aligned_singles(count, self.columns.shape[1], LANES)
        _gather(self.columns, self.floors, feature, blocks)
        return Lanes(self.columns, blocks, feature, self.gains)


@kernel
def _gather(columns: Singles, floors: Singles, feature: Nodes, blocks: Singles) -> None:
    for first in range(0, columns.shape[1], 256):  # so that what is written stays in the cache
        for lane in range(len(feature)):
            cells, floor = columns[feature[lane], first : first + 256], floors[feature[lane]]
            written = blocks[lane // LANES, first:, lane % LANES]
            for i in range(len(cells)):
                written[i] = cells[i] if cells[i] > floor else floor
