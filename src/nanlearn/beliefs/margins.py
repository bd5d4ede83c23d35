"""Increasing maps that bring a column nearer to a normal one.

"linear" leaves it as it is. "log" takes the logarithm of a positive, skewed column: having no free
parameter, it stays right when a detection limit hides one tail. "normal" maps ranks to normal quantiles,
and "softened" goes halfway there.
"""

from statistics import NormalDist
from typing import Literal, NamedTuple, get_args

import numpy as np

from nanlearn.core.data import Floats
from nanlearn.core.privacy import fewest_rows
from nanlearn.screening.ranks import by_column

Margins = Literal["linear", "log", "softened", "normal"]
MARGINS = get_args(Margins)

SLOPES = {"linear": 1.0, "log": 0.0, "softened": 0.05, "normal": 0.0}
"""Past the last knot. Little of a softened column's scale is left, or one outlier would lever a fit."""
N_KNOTS = 33
KNOT_SHARES = np.array([NormalDist().cdf(z) for z in np.linspace(-3, 3, N_KNOTS)])
END_STEP = 0.25
"""Standard deviations."""
LOG_SKEWNESS = 1.2
"""More than a normal column shows with half of it cut off."""
LOG_REACH = 1
"""For how many doublings beyond the observed range the logarithm goes on."""


def fit_margins(margins: Margins, X: Floats, weight: Floats, centre: Floats, scale: Floats) -> Floats:
    """(2, d, N_KNOTS): standardised values, and what is added there to the sloped line through zero."""
    columns, weight = by_column(X), weight / min(weight.mean(), 1)
    counts = np.count_nonzero(columns < np.inf, axis=1)
    if (weight == weight[0]).all():  # sorting is several times faster than finding the order
        columns.sort()
        observed = [(column[:n], weight[:n]) for column, n in zip(columns, counts, strict=True)]
    else:
        orders = (order[:n] for order, n in zip(columns.argsort(), counts, strict=True))
        observed = [(column[order], weight[order]) for column, order in zip(columns, orders, strict=True)]
    fitted, some = np.zeros((2, len(columns), N_KNOTS)), np.flatnonzero(counts)
    if margins == "log":
        for j in some:
            fitted[:, j] = _logarithm(*observed[j], centre[j], scale[j])
    elif len(some):
        ranked = [_Ranked.of(*observed[j]) for j in some]
        knots, scores = _normal_scores(ranked, centre[some, None], scale[some, None])
        fitted[:, some] = knots, scores if margins == "normal" else scores / 2 + 0.9 * np.arcsinh(knots / 2)
    return fitted


class _Ranked(NamedTuple):
    """A column's sorted values, the share of the weight below each, and how many groups they can make."""

    values: Floats
    below: Floats
    n_groups: int

    @classmethod
    def of(cls, values: Floats, weight: Floats) -> "_Ranked":
        below, total = np.zeros(len(values) + 1), weight.sum()
        (weight / total).cumsum(out=below[1:])
        return cls(values, below, max(int(total / fewest_rows(total) + 1e-9), 1))

    def quantiles(self) -> Floats:
        return self.values[self.below[1:].searchsorted(KNOT_SHARES + 1e-9)]

    def shares_around(self, points: Floats) -> tuple[Floats, Floats]:
        """The share of the weight below each point, and up to it."""
        return self.below[self.values.searchsorted(points)], self.below[
            self.values.searchsorted(points, "right")
        ]

    def group_means(self) -> Floats:
        """With the values cut into groups of equal weight, the mean of the group at each knot."""
        values, below, n_groups = self
        middle, running_total = values[len(values) // 2], np.zeros(len(below))
        ((values - middle) * (below[1:] - below[:-1])).cumsum(out=running_total[1:])
        group = np.floor(KNOT_SHARES * n_groups + 1e-6)
        start, end = (np.interp(edge / n_groups, below, running_total) for edge in (group, group + 1))
        return middle + (end - start) * n_groups


def _normal_scores(columns: list[_Ranked], centre: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Each column's standardised knots, and their normal scores."""
    from scipy.special import ndtri

    def shares_around(points: Floats) -> Floats:
        return np.array(list(map(_Ranked.shares_around, columns, points))).swapaxes(0, 1)

    chosen = np.array([column.quantiles() for column in columns])
    # No knot may be one row's own value: such a one gives way to a mean or, at either end, is rounded.
    is_rare = np.diff(shares_around(chosen), axis=0)[0] * [[column.n_groups] for column in columns] < 1 - 1e-6
    for j in np.flatnonzero(is_rare[:, 1:-1].any(axis=1)):
        np.copyto(chosen[j, 1:-1], columns[j].group_means()[1:-1], where=is_rare[j, 1:-1])
    chosen.sort()
    knots = (chosen - centre) / scale
    for end, outward in (0, np.floor), (-1, np.ceil):
        knots[:, end] = np.where(is_rare[:, end], outward(knots[:, end] / END_STEP) * END_STEP, knots[:, end])
    return knots, ndtri(shares_around(chosen).mean(axis=0))


def suits_logarithm(values: Floats) -> bool:
    """Of a column's observed values."""
    if not len(values) or values.min() <= 0:
        return False
    centred = values / values.mean() - 1
    squares = centred * centred
    return bool(np.mean(squares * centred) > LOG_SKEWNESS * np.mean(squares) ** 1.5)


def _logarithm(values: Floats, weight: Floats, centre: float, scale: float) -> Floats:
    if not suits_logarithm(values):
        return np.tile(np.linspace(-20, 20, N_KNOTS), (2, 1))
    logs = np.log(values)
    mean = np.average(logs, weights=weight)
    # Whole powers of two from the mean, so that the ends do not give the extreme values away.
    low, high = (logs[[0, -1]] - mean) / np.log(2)
    points = np.exp(mean) * 2 ** np.linspace(np.floor(low) - LOG_REACH, np.ceil(high) + LOG_REACH, N_KNOTS)
    spread = np.sqrt(np.average((logs - mean) ** 2, weights=weight)) or 1.0
    return np.array([(points - centre) / scale, (np.log(points) - mean) / spread])
