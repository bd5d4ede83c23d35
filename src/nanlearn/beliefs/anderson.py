"""Anderson acceleration of EM, with every extrapolation checked against the likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Floats

MEMORY = 10
"""The number of past updates that an extrapolation combines."""
MAX_LIKELIHOOD_DROP = 1.0
"""An extrapolation is rejected if it loses more log-likelihood than this."""


class Step(NamedTuple):
    """The result of one EM pass from given parameters.

    objective : their penalised log-likelihood.
    update : the parameters that plain EM would go to.
    change : the size of that move, in standard errors.
    """

    objective: float
    update: Floats
    change: float


def accelerate(step: Callable[[Floats], Step], start: Floats, tolerance: float, max_passes: int) -> Floats:
    """Iterate `step` to its fixed point. `step` may raise LinAlgError at invalid parameters."""
    point, accepted = start, step(start)
    residual, n_moves = accepted.update - point, 0
    # How each recent pass moved the update and the residual. Their order does not matter.
    moves = np.empty((2, MEMORY - 1, len(start)))
    for _ in range(max_passes - 1):
        if accepted.change < tolerance:
            break
        point = accepted.update
        if n_moves:
            point = point - _correction(moves[0, :n_moves], moves[1, :n_moves], residual)
        outcome = _attempt(step, point) if n_moves else step(point)
        if outcome is None or (n_moves and not outcome.objective >= accepted.objective - MAX_LIKELIHOOD_DROP):
            n_moves = 0
            continue
        at, before, residual = n_moves % (MEMORY - 1), residual, outcome.update - point
        moves[0, at], moves[1, at] = outcome.update - accepted.update, residual - before
        accepted, n_moves = outcome, n_moves + 1
    return accepted.update


def _attempt(step: Callable[[Floats], Step], point: Floats) -> Step | None:
    try:
        with np.errstate(all="ignore"):
            return step(point)
    except np.linalg.LinAlgError:
        return None


def _correction(update_moves: Floats, residual_moves: Floats, residual: Floats) -> Floats:
    """The combination of past moves that best accounts for the last residual."""
    gram = residual_moves @ residual_moves.T
    gram.flat[:: len(gram) + 1] *= 1 + 1e-8
    return np.linalg.lstsq(gram, residual_moves @ residual, rcond=1e-13)[0] @ update_moves
