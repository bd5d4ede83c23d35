"""One pattern's least-squares problem for one score, and how far to shrink all such problems.

A block is given by rows `sqrt(weight) * [1, cells, target]`, or any with the same Gram matrix. On the
principal axes of its centred cells, with the intercept as axis 0, ridge is `pull / (spread + penalty)`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Floats, Ints

PRIOR_ROWS = 5.0
"""A pattern's noise is estimated as if it had this many more rows, as noisy as the average one."""
PRIOR_VARIANCES = np.geomspace(1e-7, 10, 25)
"""Candidates for a standardised correction, in units of the residuals' variance or of squared logits."""


class Block(NamedTuple):
    """columns : (k,), the cells that vary. centre : (k,). axes : (k, rank).
    spread, pull : (1 + rank,), the sums along each axis of squares, and of products with the target.
    squares : the target's sum of squares.
    """

    columns: Ints
    centre: Floats
    axes: Floats
    spread: Floats
    pull: Floats
    squares: float

    def on_axes(self, rows: Floats) -> Floats:
        """Other weightings of the same rows, as (n, 1 + rank) predictors."""
        ones = rows[:, :1]
        return np.hstack([ones, (rows.take(1 + self.columns, axis=1) - ones * self.centre) @ self.axes])

    def affine(self, solution: Floats) -> tuple[Floats, float]:
        """Slopes and intercept. The centre is folded in, as a thin pattern's would come close to a row."""
        slopes = self.axes @ solution[1:]
        return slopes, solution[0] - self.centre @ slopes


def decompose(rows: Floats, columns: Ints) -> Block:
    ones, cells, target = rows[:, 0], rows.take(1 + columns, axis=1), rows[:, -1]
    weight = ones @ ones
    centre = ones @ cells / weight
    rounding = 1e-12 * np.vdot(cells, cells)
    cells -= ones[:, None] * centre
    is_wide = len(cells) < len(columns)
    spread, axes = np.linalg.eigh(cells @ cells.T if is_wide else cells.T @ cells)
    spread, axes = spread[spread > rounding], axes[:, spread > rounding]
    if is_wide:
        axes = cells.T @ axes / np.sqrt(spread)
    pull = np.concatenate([[ones @ target], target @ cells @ axes])
    return Block(columns, centre, axes, np.concatenate([[weight], spread]), pull, float(target @ target))


def choose_penalties(blocks: Sequence[Block], noise_is_known: bool) -> list[Floats]:
    """Each axis's penalty, by marginal likelihood.

    All patterns' intercepts share one normal prior about 0, and their slopes another. A penalty is the
    pattern's own noise over the prior's variance, so a noisy or thin pattern stays near the base model, and
    every pattern does if together they show no more than chance would.

    noise_is_known : True for the working residuals of a logistic model, whose weighted variance is 1.
    """
    sizes = [len(block.spread) for block in blocks]
    owner, starts = np.repeat(np.arange(len(blocks)), sizes), np.cumsum([0, *sizes[:-1]])
    is_slope = (np.arange(len(owner)) != starts[owner]).astype(np.int64)
    spread = np.concatenate([block.spread for block in blocks])
    pull_squared = np.concatenate([block.pull for block in blocks]) ** 2
    weight, squares = spread[starts], np.array([block.squares for block in blocks])
    pooled = 1.0 if noise_is_known else max(squares.sum() / weight.sum(), 1e-200)

    def assess(variances: Floats) -> tuple[float, Floats]:
        """Minus twice the log-likelihood, and the penalties."""
        noise, precision = np.full(len(blocks), pooled), 1 / (pooled * variances)[is_slope]
        for _ in range(1 if noise_is_known else 3):
            penalty = noise[owner] * precision
            misfit = (
                PRIOR_ROWS * pooled + squares - np.add.reduceat(pull_squared / (spread + penalty), starts)
            )
            if not noise_is_known:
                noise = misfit / (weight + PRIOR_ROWS)
        fit = misfit.sum() if noise_is_known else (weight + PRIOR_ROWS) @ np.log(noise / pooled)
        return fit + np.log1p(spread / penalty).sum(), penalty

    variances = np.full(2, PRIOR_VARIANCES[0])
    for kind in (0, 1, 0):
        trials = [np.where(np.arange(2) == kind, variance, variances) for variance in PRIOR_VARIANCES]
        # The margin settles ties, as when no pattern has a slope, whatever the rounding.
        losses = np.array([assess(trial)[0] for trial in trials])
        variances = trials[np.argmax(losses < losses.min() + 1e-4)]
    return np.split(assess(variances)[1], starts[1:])
