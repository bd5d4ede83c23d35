"""Boosted trees as a head.

Trees read absent cells as in training. Over unavailable ones they are averaged, on draws from the belief.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nanlearn.beliefs.profile import TableProfile
from nanlearn.core.data import Floats
from nanlearn.families import Family
from nanlearn.heads.booster import Booster, TreeParameters
from nanlearn.heads.draws import USUAL_DRAWS, Draws
from nanlearn.heads.forest import Forest
from nanlearn.heads.head import ConditionedRows, Head, Training
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.spec import HeadSpec, Stage, Stages, Tier
from nanlearn.heads.tree_features import TreeFeatures, fit_tree_features

MAX_LEAVES = 200_000
"""Of all the trees of one head, which bounds its time to fit, to predict and its size on disk."""
MAX_ROUNDS, ROUNDS_A_STAGE = 3000, 24
SPEEDS_UP_AFTER, HIGHEST_PACE = 1.5, 5.0
"""The rate grows with the root of the stages. A noisy target stops early, and so gets small steps. One that
goes on for long has little noise, and loses nothing by long steps."""
MANY_SCORES, ROWS_PER_SCORE = 30, 50


@dataclass(frozen=True)
class TreeHead:
    """`start` is where boosting began: another head, or else `constant`."""

    base: LinearHead
    start: Head | None
    constant: Floats
    features: TreeFeatures
    forest: Forest
    draws: Draws = USUAL_DRAWS

    def scores(self, given: ConditionedRows) -> Floats:
        return self._averaged(given)[0]

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        scores, variance = self._averaged(given)
        return scores, np.maximum(variance, given.once(self.base.variance))

    def _averaged(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        start = _start_scores(self.start, self.constant, given)
        scores, variance = start + self.forest.scores(given.once(self.features.at_mean)), np.zeros(len(start))
        if (drawn := given.once(self.features.drawn, self.draws)) is None:
            return scores, variance
        hit, deviations, features = drawn
        draws = self.forest.scores(features).reshape(self.draws.count, len(hit), -1)
        family, centres = self.base.family, start[hit] + draws.mean(axis=0)
        averaging = family.averaging(lambda: family.pooled_variance(draws.var(axis=0)), lambda: centres)
        scores[hit] = averaging.apply(centres)
        if self.start is not None:
            draws += deviations @ self.base.slopes
        variance[hit] = family.pooled_variance(draws.var(axis=0))
        return scores, variance


def tree_stages(
    training: Training,
    base: LinearHead,
    start: Head | None = None,
    *,
    parameters: TreeParameters,
    without: int | None = None,
    rate_divisor: int = 1,
) -> Stages:
    """Each stage adds a few rounds of boosting, from `start` or from a constant.

    without : a table column not to read. rate_divisor : divides the learning rate.
    """
    data, family = training.data, training.family
    reader, columns = training.once(
        f"features without {without}", lambda: fit_tree_features(training, base, without)
    )
    # Trees that start from nothing do without the projections, and so err differently from the others.
    n_read = len(columns) - (0 if start else reader.projections.shape[1])
    if not n_read:
        yield Stage.of(base)
        return
    constant = family.constant(data.y, data.weight)
    offsets = np.vstack([_start_scores(start, constant, part.given) for part in training.in_memory.chunks])
    parameters = parameters.suited_to(len(data), rate_divisor)
    booster = Booster(columns, n_read, data, offsets, family, parameters, training.seed)
    forests: list[Forest] = []
    held: list[Floats] = []

    def scores(given: ConditionedRows) -> Floats:
        """Asked for stage after stage, so only the newest trees are applied."""
        before = held.pop() if held else _start_scores(start, constant, given)
        held.append(before + forests[-1].scores(given.once(reader.at_mean)))
        return held[0]

    def build(count: int) -> TreeHead:
        return TreeHead(base, start, constant, reader, Forest.joined(forests[:count]))

    # With many classes a stage has fewer rounds, so that the search can stop soon.
    rounds, n_leaves = int(np.clip(10 * ROUNDS_A_STAGE // family.n_scores, 4, ROUNDS_A_STAGE)), 0
    while rounds * len(forests) < MAX_ROUNDS * rate_divisor and n_leaves < MAX_LEAVES:
        pace = min((1 + len(forests) / (SPEEDS_UP_AFTER * rate_divisor)) ** 0.5, HIGHEST_PACE)
        forests.append(booster.grow(rounds, pace))
        n_leaves += len(forests[-1].feature) // 2
        yield Stage(scores, partial(build, len(forests)))


def _start_scores(start: Head | None, constant: Floats, given: ConditionedRows) -> Floats:
    return np.tile(constant, (len(given.rows), 1)) if start is None else given.once(start.scores)


def _suits(table: TableProfile, family: Family) -> bool:
    """Each round grows a tree for every class, which many classes of few rows do not repay."""
    return family.n_scores <= max(MANY_SCORES, table.n_rows / ROWS_PER_SCORE)


def _trees(name: str, parameters: TreeParameters, start: Tier | None = None) -> HeadSpec:
    return HeadSpec(
        name, Tier.BOOSTED, partial(tree_stages, parameters=parameters), _suits, patience=2, start=start
    )


CORRECTING = TreeParameters(leaves=48, rate=0.04, share=0.4, smoothing=50, penalty=0.3)
TREES = (
    _trees("trees on the linear fit", CORRECTING, Tier.BASE),
    _trees("trees on the smooth fit", CORRECTING, Tier.SMOOTH),
    # For effects that add up, for sharp thresholds in a few columns, and for rows like their neighbours.
    _trees("stumps", TreeParameters(leaves=2, rate=0.18, share=0.3, smoothing=0, penalty=1, leaf_rows=10)),
    _trees(
        "greedy trees", TreeParameters(leaves=16, rate=0.045, share=1, smoothing=0, penalty=1, search=2.5)
    ),
    _trees("large trees", TreeParameters(leaves=96, rate=0.05, share=0.25, smoothing=8, penalty=0.1)),
)
