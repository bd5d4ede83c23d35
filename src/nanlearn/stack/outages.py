"""Outages to rehearse on held-out rows."""

import numpy as np

from nanlearn.core.data import Bools, Floats


def rehearsed_outages(importance: Floats, n_rows: int, rng: np.random.Generator) -> Bools:
    """(n_rows, d) cells to blank. Half the rows lose one column, more often one that matters.

    The others lose each cell with a chance of their own, from none to all.
    """
    d = len(importance)
    odds = (importance + 1e-12) / (importance + 1e-12).sum()
    cells = np.eye(d, dtype=bool)[rng.choice(d, n_rows, p=0.8 * odds + 0.2 / d)]
    chance = np.where(np.arange(n_rows) % 2, 1.1 * rng.random(n_rows) ** 1.5, 0)
    return cells | (rng.random((n_rows, d)) < chance[:, None])
