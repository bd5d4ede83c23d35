"""Increasing maps that bring a column nearer to a normal one.

"linear" leaves it as it is. "log" takes the logarithm of a positive, skewed column: having no free
parameter, it stays right when a detection limit hides one tail. "normal" maps ranks to normal quantiles,
and "softened" goes halfway there.
"""

from statistics import NormalDist
from typing import Literal, get_args

import numpy as np

from nanlearn.core.data import Floats

Margins = Literal["linear", "log", "softened", "normal"]
MARGINS = get_args(Margins)

SLOPES = {"linear": 1.0, "log": 0.0, "softened": 0.05, "normal": 0.0}
"""Past the last knot. Little of a softened column's scale is left, or one outlier would lever a fit."""
N_KNOTS = 33
KNOT_SHARES = np.array([NormalDist().cdf(z) for z in np.linspace(-3, 3, N_KNOTS)])
LOG_SKEWNESS = 1.2
"""More than a normal column shows with half of it cut off."""
LOG_REACH = 3.0
"""How many times beyond the observed range the logarithm goes on."""


def fit_margin(margins: Margins, column: Floats, weight: Floats, centre: float, scale: float) -> Floats:
    """(2, N_KNOTS): standardised values, and what is added there to the sloped line through zero."""
    from scipy.special import ndtri

    observed = np.flatnonzero(column == column)  # a NaN would cost the sort its vector instructions
    order = observed[column[observed].argsort()]
    if not len(order):
        return np.zeros((2, N_KNOTS))
    values, weight = column[order], weight[order]
    if margins == "log":
        return _logarithm(values, weight, centre, scale)
    below = np.zeros(len(values) + 1)
    np.cumsum(weight / weight.sum(), out=below[1:])
    chosen = values[below[1:].searchsorted(KNOT_SHARES + 1e-9)]
    ranks = (below[values.searchsorted(chosen, "left")] + below[values.searchsorted(chosen, "right")]) / 2
    knots, scores = (chosen - centre) / scale, ndtri(ranks)
    return np.array([knots, scores if margins == "normal" else scores / 2 + 0.9 * np.arcsinh(knots / 2)])


def suits_logarithm(values: Floats) -> bool:
    """Of a column's observed values."""
    if not len(values) or values.min() <= 0:
        return False
    centred = values / values.mean() - 1
    return bool(np.mean(centred**3) > LOG_SKEWNESS * np.mean(centred**2) ** 1.5)


def _logarithm(values: Floats, weight: Floats, centre: float, scale: float) -> Floats:
    if not suits_logarithm(values):
        return np.tile(np.linspace(-20, 20, N_KNOTS), (2, 1))
    points, logs = np.geomspace(values[0] / LOG_REACH, values[-1] * LOG_REACH, N_KNOTS), np.log(values)
    mean = np.average(logs, weights=weight)
    spread = np.sqrt(np.average((logs - mean) ** 2, weights=weight)) or 1.0
    return np.array([(points - centre) / scale, (np.log(points) - mean) / spread])
