"""Shapley values as weighted differences between coalitions."""

from math import comb
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.patterns import find_patterns
from nanlearn.core.data import Bools, Floats, Ints

BUDGET = 2048
"""About the most coalitions to evaluate for each row. Up to 11 players, that is all of them."""
CORRECTED_BUDGET = 512
"""As many as give about the same error, with `order_correction`."""
FEWEST_PAIRS = 2
MOST_CORRECTED = 400
"""Encoded columns. Past this, the correction would cost more than the coalitions that it saves."""
CORRECTION_CELLS, CORRECTION_PAIRS = 4e6, (16, 128)
RIDGE = 0.1


class Coalitions(NamedTuple):
    """members : (M, d), the empty coalition first.
    after, before : (d, P), the coalitions with and without each player, in P comparisons.
    weights : (d, P), which sum to 1 for each player.
    arrivals : (P, d), each player's place in each order, if the comparisons are a sample of orders.
    """

    members: Bools
    after: Ints
    before: Ints
    weights: Floats
    arrivals: Ints | None = None

    def shares(self, payoffs: Floats) -> Floats:
        """From each coalition's payoff, (M, n), to (n, d) Shapley values."""
        return np.einsum("dp,dpn->nd", self.weights, payoffs[self.after] - payoffs[self.before])


def coalitions(n_players: int, budget: int = BUDGET) -> Coalitions:
    return all_coalitions(n_players) if 2**n_players <= BUDGET else sampled_coalitions(n_players, budget)


def all_coalitions(d: int) -> Coalitions:
    members = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    before = np.array([np.flatnonzero(~members[:, j]) for j in range(d)])
    by_size = np.array([1 / (d * comb(d - 1, size)) for size in range(d)])
    return Coalitions(members, before + 2 ** np.arange(d)[:, None], before, by_size[members.sum(1)[before]])


def sampled_coalitions(d: int, budget: int = BUDGET) -> Coalitions:
    """Players join in fixed random orders and their reverses: exact if at most two interact at a time."""
    arrivals = _arrivals(d, max(FEWEST_PAIRS, budget // (2 * (d + 1))), seed=0)
    # Orders share their first and last few coalitions, which are evaluated once.
    distinct = find_patterns((arrivals[:, None, :] < np.arange(d + 1)[:, None]).reshape(-1, d))
    steps = arrivals.T + (d + 1) * np.arange(len(arrivals))
    after, before = distinct.of_row[steps + 1], distinct.of_row[steps]
    return Coalitions(distinct.masks, after, before, np.full(steps.shape, 1 / len(arrivals)), arrivals)


def order_correction(arrivals: Ints, gains: Floats, covariance: Floats, Z: Floats, player: Ints) -> Floats:
    """(n, d): what to add to each row's mean `gains`, (d, P, n), for the luck of its orders. It sums to 0.

    Among columns that say the same thing, whichever comes first takes the credit. A linear model of Gaussian
    columns shows the same luck, and is cheap to average over many orders. So it is fitted to the gains, and
    serves as a control variate.

    Z : (n, D), the encoded columns that these rows know, centred. player : (D,), the table column of each.
    """
    d, width = len(gains), Z.shape[1]
    covariance = covariance + 1e-6 * np.eye(width)
    order, factors, surprises = _innovations(arrivals, covariance, Z, player)
    factors = np.take_along_axis(factors, order.argsort()[:, :, None], axis=1).swapaxes(1, 2)
    is_own = player[order][:, None] == np.arange(d)[:, None]
    slopes, expected = np.empty(Z.shape), np.empty((len(Z), d))
    for i in range(len(Z)):
        # How far each player moves the expected row, in each order.
        moves = (is_own * surprises[:, i, None]) @ factors
        inputs = moves.reshape(-1, width)
        gram = inputs.T @ inputs
        ridge = RIDGE * np.trace(gram) / width + 1e-300
        slopes[i] = np.linalg.solve(gram + ridge * np.eye(width), inputs.T @ gains[..., i].T.ravel())
        expected[i] = moves.mean(axis=0) @ slopes[i]

    many = _arrivals(d, int(np.clip(CORRECTION_CELLS / (2 * width**2), *CORRECTION_PAIRS)), seed=1)
    order, factors, surprises = _innovations(many, covariance, Z, player)
    steps = (slopes[:, order].swapaxes(0, 1) @ factors * surprises).swapaxes(0, 1)
    totals = [np.bincount(player[order].ravel(), own.ravel(), d) for own in steps]
    correction = np.array(totals) / len(many) - expected
    sizes = np.abs(correction).sum(axis=1, keepdims=True)
    return correction - correction.sum(axis=1, keepdims=True) * np.abs(correction) / np.where(sizes, sizes, 1)


def _arrivals(d: int, n_pairs: int, seed: int) -> Ints:
    arrivals = np.random.default_rng(seed).random((n_pairs, d)).argsort(axis=1)
    return np.concatenate([arrivals, d - 1 - arrivals])


def _innovations(arrivals: Ints, covariance: Floats, Z: Floats, player: Ints) -> tuple[Ints, Floats, Floats]:
    """In each order: the columns, their covariance's Cholesky factor L, and each row's surprises, L⁻¹z."""
    order, (n, width) = arrivals[:, player].argsort(axis=1, kind="stable"), Z.shape
    # With the rows as a border, the factor's last rows are their surprises.
    bordered, border = np.block([[covariance, Z.T], [Z, 1e40 * np.eye(n)]]), width + np.arange(n)
    factors = np.empty((len(order), width + n, width))
    for factor, columns in zip(factors, order, strict=True):
        index = np.append(columns, border)
        factor[:] = np.linalg.cholesky(bordered.take(index, 0).take(index, 1))[:, :width]
    return order, factors[:, :width], factors[:, width:]
