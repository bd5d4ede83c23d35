"""A head for a skewed target, whose causes are more likely to multiply than to add.

It is a linear fit and trees under a log link. They still predict the mean, so it blends with the other heads.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from nanlearn.core.data import Dataset, Floats
from nanlearn.families import Task
from nanlearn.families.amounts import Amounts
from nanlearn.heads.head import ConditionedRows, Head, Training
from nanlearn.heads.linear import LinearHead, linear_stages
from nanlearn.heads.spec import HeadSpec, Stage, Stages, Tier
from nanlearn.heads.trees import CORRECTING, tree_stages

LEAST_SKEWNESS = 0.8
FLOOR_STEP = 0.02
"""In standard deviations. The floor is rounded down to this, so that it is no row's own target."""


@dataclass(frozen=True)
class LogLinkHead:
    """`inner` predicts the logarithm of the target's excess over `floor`."""

    inner: Head
    family: Amounts
    floor: float

    def scores(self, given: ConditionedRows) -> Floats:
        return self.floor + self.family.outputs(self.inner.scores(given))

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        logs, variance = self.inner.assess(given)
        excess = self.family.outputs(logs)
        return self.floor + excess, excess[:, 0] ** 2 * variance


def log_link_stages(training: Training, *_: LinearHead, rate_divisor: int = 1) -> Stages:
    floor = _floor(training.data.y)
    data = _above(training.data, floor)
    # Its own lower bound would give the smallest target away.
    family = replace(Amounts.of("poisson", data.y, data.weight), low=FLOOR_STEP / 100)
    stream = training.stream and training.stream.map(_above, floor)
    logged = Training(data, Task(training.task.levels, family), training.fit, training.seed, stream)
    linear = cast(LinearHead, next(linear_stages(logged)).build())

    def scores(stage: Stage, given: ConditionedRows) -> Floats:
        return floor + family.outputs(stage.scores(given))

    def build(stage: Stage) -> Head:
        return LogLinkHead(stage.build(), family, floor)

    for stage in tree_stages(logged, linear, linear, parameters=CORRECTING, rate_divisor=rate_divisor):
        yield Stage(partial(scores, stage), partial(build, stage))


def _floor(y: Floats) -> float:
    """The point above which y is as likely to be twice its median as half of it, as a log-normal is."""
    low, middle, high = np.quantile(y, [0.05, 0.5, 0.95])
    asymmetry = max(low + high - 2 * middle, 0.1 * (high - low)) + 1e-12
    floor = min(middle - (middle - low) * (high - middle) / asymmetry, y.min())
    return float(np.ceil(floor / FLOOR_STEP) - 1) * FLOOR_STEP


def _above(data: Dataset, floor: float) -> Dataset:
    return replace(data, y=np.maximum(data.y - floor, 0))


LOG_LINK = HeadSpec(
    "trees under a log link",
    Tier.BOOSTED,
    log_link_stages,
    lambda table, family: family.link == "identity" and table.target_skewness > LEAST_SKEWNESS,
    patience=2,
    start=Tier.BASE,
)
