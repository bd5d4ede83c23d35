"""The likeliest ridge penalty near a guess, for a head that is refitted many times.

A Cholesky factor gives the marginal likelihood of one penalty, at a twentieth of the cost of the
eigendecomposition that gives them all.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Floats
from nanlearn.heads.ridge import Normal

STEP = 0.35
"""Between the logarithms of the penalties that are tried."""


class Likeliest(NamedTuple):
    """cost : minus twice the log of the marginal likelihood."""

    slopes: Floats
    intercept: Floats
    penalty: float
    cost: float


def likeliest_near(
    guess: float | None, sums: Normal, prior: Floats, *, known_noise: bool, smallest: float
) -> Likeliest:
    """As `Ridge(sums, prior)` at its `likeliest_penalty`, if that lies downhill from the guess."""
    from scipy.linalg import solve_triangular

    gram, cross = sums.centred_gram(prior), prior[:, None] * sums.centred_cross
    (p, k), scale = cross.shape, float(np.linalg.norm(gram)) or 1.0
    # Bordered so, the factor's last rows are the whitened cross products.
    bordered = np.block([[gram, cross], [cross.T, (2 * abs(sums.centred_squares) + 1) * np.eye(k)]])
    floor, top = smallest * scale, int(np.log(100 / smallest) / STEP)

    @cache
    def factored(step: int) -> tuple[float, Floats]:
        penalty = floor * np.exp(STEP * step)
        bordered[np.arange(p), np.arange(p)] = gram.diagonal() + penalty
        try:
            root = np.linalg.cholesky(bordered)
        except np.linalg.LinAlgError:  # rounding outweighs this penalty, and a larger one is less bad
            return 1e300 / (1 + step), bordered
        log_det = np.log(root.diagonal()[:p] ** 2 / penalty).sum()
        return float(sums.cost(log_det, np.sum(root[p:, :p] ** 2), known_noise)), root

    best, stride = (top // 3, 8) if guess is None else (round(np.log(guess / floor) / STEP), 1)
    best, has_turned = min(max(best, 0), top), False
    while stride:
        nearby = (min(max(best + move, 0), top) for move in (stride, -stride))
        better = next((step for step in nearby if factored(step)[0] < factored(best)[0]), None)
        if better is None:
            stride, has_turned = abs(stride) // 2, True
        else:
            best, stride = better, (better - best) * (1 if has_turned else 2)

    cost, root = factored(best)
    slopes = prior[:, None] * solve_triangular(root[:p, :p].T, root[p:, :p].T, check_finite=False)
    return Likeliest(slopes, sums.intercept(slopes), float(floor * np.exp(STEP * best)), cost)
