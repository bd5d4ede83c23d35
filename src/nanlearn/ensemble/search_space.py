"""What is worth trying on a table."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from nanlearn.beliefs.margins import Margins
from nanlearn.beliefs.model import WIDEST_DENSE, BeliefSpec, Mechanism
from nanlearn.beliefs.profile import TableProfile
from nanlearn.families import Family
from nanlearn.heads.catalogue import ALL_HEADS
from nanlearn.heads.spec import HeadSpec, Tier

WIDEST_MIXTURE = 40


class SearchSpace(NamedTuple):
    """beliefs : the likeliest first. heads : the simplest first.

    is_thorough : whether small gains are worth their time.
    """

    beliefs: list[BeliefSpec]
    heads: list[HeadSpec]
    is_thorough: bool

    def tier(self, tier: Tier) -> list[HeadSpec]:
        return [head for head in self.heads if head.tier == tier]


@dataclass(frozen=True)
class Plan:
    """What an estimator asks of the search.

    mechanism, margins : None to let held-out rows choose.
    blends : if not, the one best candidate is kept.
    estimates : whether to keep the complete-data regression that its mechanism implies.
    """

    heads: tuple[HeadSpec, ...] = ALL_HEADS
    mechanism: Mechanism | None = None
    margins: Margins | None = None
    blends: bool = True
    estimates: bool = False
    time_budget: float | None = None
    seed: int = 0

    def space(self, table: TableProfile, family: Family) -> SearchSpace:
        # Near a Gaussian, small gains are all that stands between a model and the best possible one.
        is_near_gaussian = table.is_bell_shaped and table.is_continuous
        is_thorough = is_near_gaussian or self.time_budget is not None or self.heads != ALL_HEADS
        suited = _suited_beliefs(table, is_thorough)
        # A mixture takes about 0.4% off the loss for over half as much time again, so it needs a budget.
        if (
            self.time_budget
            and table.has_scattered_gaps
            and table.width <= WIDEST_MIXTURE
            and not table.looks_normal
        ):
            suited.append(BeliefSpec("mixture", "softened", joint=False))
        beliefs = (
            replace(spec, mechanism=self.mechanism or spec.mechanism, margins=self.margins or spec.margins)
            for spec in suited
        )
        heads = [h for h in self.heads if h.suits(table, family) and (is_thorough or h.usually_pays(table))]
        return SearchSpace(list(dict.fromkeys(beliefs)), heads, is_thorough)


def _suited_beliefs(table: TableProfile, is_thorough: bool) -> list[BeliefSpec]:
    factor = BeliefSpec("factor", "linear" if table.looks_normal else "softened")
    # A full covariance costs the cube of a row's gaps.
    if table.width > WIDEST_DENSE or min(table.n_rows, 5000) * table.gaps_per_row**3 > 1e9:
        return [factor]
    usual: Mechanism = "mask" if table.has_informative_gaps else "random"
    # These never read y, so one fit serves every fold. On few rows it would flatter the held-out ones.
    if not is_thorough and table.n_rows >= 2 * table.width:
        plain = BeliefSpec(usual, joint=False, has_prior=not table.is_collinear)
        return [BeliefSpec(usual, "softened", joint=False), plain]
    may_be_gaussian = table.n_rows >= 5 * table.width and table.is_continuous
    suits = [
        (BeliefSpec(usual, "softened"), not (may_be_gaussian and table.looks_normal)),
        (BeliefSpec("random"), may_be_gaussian),
        (BeliefSpec("random", "normal"), may_be_gaussian and not table.looks_normal),
        (
            BeliefSpec("self-masking", "log" if table.has_skewed_positives else "linear"),
            may_be_gaussian and table.has_informative_gaps,
        ),
        (BeliefSpec(usual), may_be_gaussian or table.width <= min(150, table.n_rows / 1.2)),
        (BeliefSpec(usual, has_prior=False), table.is_collinear),
        (factor, table.is_continuous and table.width >= max(40, table.n_rows / 30)),
    ]
    return [spec for spec, is_suited in suits if is_suited]
