"""Trees as flat arrays, walked without the library that grew them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.data import Bools, Floats, Singles
from nanlearn.core.jit import kernel

Nodes = NDArray[np.int32]

ABREAST = 16
"""Rows go down a tree together, so that the processor overlaps their loads."""
BLOCK_ROWS = 256


@dataclass(frozen=True)
class Forest:
    """Tree t starts at `roots[t]`, and adds to the score `t % n_scores`.

    A row goes to `children[node, 1]` if its feature is above the threshold, or is NaN and `gap_goes_right`.
    A leaf is its own child. Any other node's children come after it.
    """

    n_features: int
    n_scores: int
    roots: Nodes
    feature: Nodes
    threshold: Singles
    gap_goes_right: Bools
    children: Nodes
    value: Singles

    def __post_init__(self) -> None:
        count = len(self.feature)
        shapes = {array.shape for array in (self.feature, self.threshold, self.gap_goes_right, self.value)}
        if shapes != {(count,)} or self.children.shape != (count, 2) or self.roots.ndim != 1:
            raise ValueError("A forest's arrays do not agree.")
        bounds: list[tuple[Nodes, Any, int]] = [
            (self.roots, 0, count),
            (self.feature, 0, self.n_features),
            (self.children, np.arange(count)[:, None], count),
        ]
        if self.n_scores < 1 or not all(
            ((low <= index) & (index < high)).all() for index, low, high in bounds
        ):
            raise ValueError("A forest's nodes point out of bounds.")

    def scores(self, features: Singles) -> Floats:
        if features.shape[1:] != (self.n_features,):
            raise ValueError(f"Expected rows of {self.n_features} features, got the shape {features.shape}.")
        scores = np.zeros((len(features), self.n_scores))
        _walk(
            np.ascontiguousarray(features),
            self.roots,
            self.feature,
            self.threshold,
            self.gap_goes_right,
            self.children,
            self.value,
            scores,
        )
        return scores


def single_threshold(exact: Floats) -> Singles:
    """Rounded down, a threshold sends every single-precision feature the same way as before."""
    exact = np.clip(exact, -1e38, 1e38)
    rounded = exact.astype(np.float32)
    return np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)


@kernel
def _walk(
    X: Singles,
    roots: Nodes,
    feature: Nodes,
    threshold: Singles,
    gap_goes_right: Bools,
    children: Nodes,
    value: Singles,
    scores: Floats,
) -> None:
    at = np.empty(ABREAST, np.uint32)
    for block in range(0, len(X), BLOCK_ROWS):
        for tree in range(len(roots)):
            score = tree % scores.shape[1]
            for first in range(block, min(block + BLOCK_ROWS, len(X)), ABREAST):
                lanes = min(ABREAST, len(X) - first)
                for lane in range(lanes):
                    at[lane] = roots[tree]
                moving = True
                while moving:
                    moving = False
                    for lane in range(lanes):
                        node = at[lane]
                        x = X[np.uint64(first + lane), np.uint32(feature[node])]
                        right = (x > threshold[node]) | (np.isnan(x) & gap_goes_right[node])
                        at[lane] = children[node, np.uint32(right)]
                        moving |= at[lane] != node
                for lane in range(lanes):
                    scores[first + lane, score] += value[at[lane]]
