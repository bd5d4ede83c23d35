"""A mixture of regressions: the mean of y given a row's recorded cells, under a mixture fitted to both.

Each component is a linear model that is exact for every pattern of gaps, and each row weighs the components
by how well they explain its recorded cells.
"""

from dataclasses import dataclass

import numpy as np

from nanlearn.beliefs.em import fit_gaussian
from nanlearn.beliefs.mixture import Mixture
from nanlearn.beliefs.mixture_em import fit_mixture
from nanlearn.beliefs.sums import Encoded
from nanlearn.core.data import Floats, Ints
from nanlearn.core.gaps import are_bounded
from nanlearn.core.samples import random_rows
from nanlearn.heads.head import ConditionedRows, Training
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.spec import HeadSpec, Stage, Stages, Tier

MOST_DIRECT = 24
"""The cost grows with the square of the columns, or the cube of their gaps."""
GAUSSIAN_ROWS = 1000
"""The single Gaussian is only a start and a weak prior."""


@dataclass(frozen=True)
class MixtureHead:
    """The *rest* of a row is the sum of the terms of `base` in all but the `direct` encoded columns.

    joint : over the `direct` columns, the rest divided by `spread`, and y less the rest.
    """

    base: LinearHead
    direct: Ints
    spread: float
    joint: Mixture

    def scores(self, given: ConditionedRows) -> Floats:
        cells, rest = _inputs(given, self.base, self.direct)
        known = rest / self.spread
        if given.rows.unavailable is not None:
            # The mean of a lost category's effects may be like no training row's.
            known[given.rows.unavailable[:, np.delete(given.source, self.direct)].any(axis=1)] = np.nan
        return rest + self.joint.condition(np.hstack([cells, known, rest * np.nan])).mean[:, -1:]

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        return given.once(self.scores), given.once(self.base.variance)


def mixture_stages(training: Training, base: LinearHead) -> Stages:
    """The direct columns are the quantities that matter most to `base`."""
    (given, y, weight), n_quantities = training.sample, training.fit.model.encoder.n_quantities
    if not n_quantities:
        yield Stage.of(base)
        return
    direct = np.sort(np.argsort(-np.abs(base.slopes[:n_quantities, 0]))[:MOST_DIRECT])
    cells, rest = _inputs(given, base, direct)
    spread = max(float(rest.std()), 1e-9)
    Z, some = np.hstack([cells, rest / spread, y[:, None] - rest]), random_rows(len(y), GAUSSIAN_ROWS)
    single = fit_gaussian(Z[some], weight[some])
    joint = fit_mixture(Encoded(Z, weight), single, seed=training.seed)
    yield Stage.of(MixtureHead(base, direct, spread, joint))


def _inputs(given: ConditionedRows, base: LinearHead, direct: Ints) -> tuple[Floats, Floats]:
    """The direct columns with their gaps, and the rest. A bounded cell keeps the belief's fill."""
    filled, cells = given.belief.mean, given.rows.values.take(given.source[direct], axis=1)
    slopes = base.slopes.copy()
    slopes[direct] = 0
    is_gap = np.isnan(cells) & ~are_bounded(cells)
    return np.where(is_gap, np.nan, filled.take(direct, axis=1)), filled @ slopes


MIXTURE = HeadSpec(
    "mixture",
    Tier.SMOOTH,
    mixture_stages,
    lambda table, family: (
        family.link == "identity"
        and table.n_rows >= 150
        and table.gaps_per_row >= 0.5
        and not table.looks_normal
    ),
    is_costly=True,
    usually_pays=lambda table: table.has_scattered_gaps,
)
