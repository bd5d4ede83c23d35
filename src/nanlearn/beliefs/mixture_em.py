"""Fit a mixture of Gaussians to incomplete rows, by several short runs of EM.

No run is taken to convergence. Each has its own start and its own rows, and their mean predicts better than
any one of them.
"""

import numpy as np

from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.mixture import Mixture
from nanlearn.beliefs.mixture_kernel import ComponentSums, Lanes, component_sums
from nanlearn.beliefs.ranges import are_ranged, has_ranges
from nanlearn.beliefs.sums import Encoded
from nanlearn.core.data import Floats
from nanlearn.core.privacy import FEWEST_ROWS_AMONG_MANY
from nanlearn.core.samples import random_rows

COMPONENTS = 64
"""Of all the runs. The time to fit and to predict is in proportion."""
RUN_COMPONENTS, LONG_ROWS = 16, 4000
"""A run has this many, or twice as many on a long table, where detail gains more than averaging."""
ROWS_EACH = 60
"""A table needs this many rows for each component of a run, and the first step reads no more."""
STEPS, STEP_ROWS = 8, 10_000
"""The last step reads this many rows. Those before only have to find the components, and read fewer."""
FIRST_SPREAD, PRIOR_SPREAD = 0.1, 0.02
"""Shares of the single Gaussian's covariance: what a component starts with, and what its prior adds."""
LEAST_VARIANCE = 1e-3
"""Of the prior, for columns that do not vary within a component."""


def fit_mixture(
    rows: Encoded,
    gaussian: Gaussian,
    width: int | None = None,
    *,
    components: int = COMPONENTS,
    seed: int = 0,
) -> Mixture:
    """gaussian : the single Gaussian of the same rows, whose columns are roughly standardised.
    width : mix over only this many columns. The later ones depend on them as in `gaussian`.
    """
    (Z, weight), rng = rows, np.random.default_rng(seed)
    if has_ranges(Z):  # truncating every component at every step would cost more than all the rest
        Z = np.where(are_ranged(Z), gaussian.condition(Z).draw(rng), Z)
    width = width or Z.shape[1]
    rows, single = Encoded(Z[:, :width], weight / weight.mean()), gaussian.marginal(width)
    count = min(RUN_COMPONENTS * (2 if len(Z) >= LONG_ROWS else 1), components)
    runs = [_run(rows, single, count, rng) for _ in range(components // count)]
    weights, means, covariances = map(np.array, zip(*runs, strict=True))
    slopes = np.hstack([np.eye(width), gaussian.regression(width)[0]])
    noise = gaussian.covariance - slopes.T @ single.covariance @ slopes
    return Mixture(
        weights, gaussian.mean + (means - single.mean) @ slopes, slopes.T @ covariances @ slopes + noise
    )


def _run(
    rows: Encoded, single: Gaussian, most: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    Z, weight = rows
    count = int(np.clip(len(Z) // ROWS_EACH, 1, most))
    sizes = np.geomspace(min(len(Z), count * ROWS_EACH), min(len(Z), STEP_ROWS), STEPS).round().astype(int)
    means = _starts(single.condition(Z[random_rows(len(Z), sizes[0], rng)]).mean, count, rng)
    first = FIRST_SPREAD * single.covariance + LEAST_VARIANCE * np.eye(Z.shape[1])
    weights, covariances = np.full(count, 1 / count), np.tile(first, (count, 1, 1))
    # A covariance of fewer rows than columns would show the subspace in which those rows lie.
    fewest = max(FEWEST_ROWS_AMONG_MANY, Z.shape[1] + 1)
    for size in sizes:
        some, lanes = random_rows(len(Z), size, rng), Lanes.of(weights[None], means[None], covariances[None])
        sums = ComponentSums(*(part[:count] for part in component_sums(Z[some], weight[some], lanes)))
        weights, means, covariances = _solve(sums, means, single, fewest * size / sizes[-1])
    return weights, means, covariances


def _starts(filled: Floats, count: int, rng: np.random.Generator) -> Floats:
    """The means of the rows nearest to random ones. A row's own cells could outlast so few steps."""
    seeds = filled[rng.choice(len(filled), count, replace=False)]
    distances = np.sum(filled**2, axis=1) - 2 * seeds @ filled.T
    return filled[distances.argsort(axis=1)[:, :FEWEST_ROWS_AMONG_MANY]].mean(axis=1)


def _solve(sums: ComponentSums, means: Floats, single: Gaussian, fewest: float) -> tuple[Floats, ...]:
    """The M step. Each covariance is shrunk toward their mean, by one pseudo-row for each column.

    A component of under `fewest` rows, by weight or by effective count, could give them away. It loses its
    weight and becomes `single`.
    """
    count, width = means.shape
    weights, new_means = np.zeros(count), np.tile(single.mean, (count, 1))
    covariances = np.tile(single.covariance, (count, 1, 1))
    is_kept = (sums.rows >= fewest) & (sums.rows**2 >= fewest * sums.squared_rows)
    if not is_kept.any():
        return weights + 1 / count, new_means, covariances
    rows, _, total, squares = (part[is_kept] for part in sums)
    moves = total / rows[:, None]
    scatters = squares - total[:, :, None] * moves[:, None]
    prior = scatters.sum(axis=0) / rows.sum() + PRIOR_SPREAD * single.covariance
    prior += LEAST_VARIANCE * np.eye(width)
    weights[is_kept], new_means[is_kept] = rows / rows.sum(), means[is_kept] + moves
    covariances[is_kept] = (scatters + width * prior) / (rows + width)[:, None, None]
    return weights, new_means, covariances
