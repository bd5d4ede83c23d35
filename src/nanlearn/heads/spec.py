"""How a head offers itself to the search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from nanlearn.beliefs.profile import TableProfile
from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Floats
from nanlearn.families import Family
from nanlearn.heads.head import ConditionedRows, Head, Training, TrainingBatch


class Stage(NamedTuple):
    """A head on its way from simple to complex.

    scores : of held-out rows. They are asked for stage after stage, and always for the same rows.
    build : the finished head, fitted on every row.
    """

    scores: Callable[[ConditionedRows], Floats]
    build: Callable[[], Head]

    @classmethod
    def of(cls, head: Head) -> "Stage":
        return cls(head.scores, lambda: head)

    @classmethod
    def tuned(cls, training: Training, head: Head, refit: Callable[[Chunks[TrainingBatch]], Head]) -> "Stage":
        """For a head fitted on the sample, which needs its `refit` only if there are more rows."""
        return cls(head.scores, lambda: refit(training.every_row) if training.is_sampled else head)


Stages = Iterator[Stage]


class Tier(IntEnum):
    """When the search tries a head.

    BASE : on every model of X. Later tiers build on the best one.
    SMOOTH : on the best model of X.
    BOOSTED : after those. The first of the tier shows how much the others may find.
    """

    BASE = 0
    SMOOTH = 1
    BOOSTED = 2


@dataclass(frozen=True, eq=False)
class HeadSpec:
    """stages : called with a `Training`, then the base head, then the `start` head if there is one. From
        the BOOSTED tier on it also takes `rate_divisor`, and `without` for a table column to leave out.
    suits : whether it is worth trying on a table.
    patience : stages without a gain after which it stops.
    start : the tier whose best head it goes on from.
    compares_beliefs : whether its held-out loss is a good and cheap guide to the best model of X.
    needs_joint_fit : whether it reads the regression that a model of X fitted with y implies.
    needs_curvature : whether it seldom pays unless trees gain much over a linear head.
    is_costly : whether it takes several times as long as trees, to fit and to predict.
    usually_pays : whether it repays its time on most such tables. If not, only a thorough search tries it.
    """

    name: str
    tier: Tier
    stages: Callable[..., Stages]
    suits: Callable[[TableProfile, Family], bool] = lambda table, family: True
    patience: int = 1
    start: Tier | None = None
    compares_beliefs: bool = False
    needs_joint_fit: bool = False
    needs_curvature: bool = False
    is_costly: bool = False
    usually_pays: Callable[[TableProfile], bool] = lambda table: True
