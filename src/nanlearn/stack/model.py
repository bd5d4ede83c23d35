"""The fitted stack: a blend of heads, with its calibration and the record of how it was chosen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.design import Design
from nanlearn.beliefs.model import BeliefModel
from nanlearn.core.data import Bools, Floats, Rows
from nanlearn.heads.evidence import Evidence, Head
from nanlearn.heads.losses import Loss
from nanlearn.stack.calibration import Assessment, Calibration


@dataclass(frozen=True)
class Member:
    """The heads that read one model of X."""

    beliefs: BeliefModel
    heads: tuple[Head, ...]


@dataclass(frozen=True)
class Trial:
    """A candidate's held-out loss, in the target's units, and its weight in the blend.

    rows : how many held-out rows scored it. One that was dropped early has fewer, and its loss is scaled
        by how the blend did on those same rows, so that all losses compare.
    """

    name: str
    loss: float
    weight: float
    rows: int


@dataclass(frozen=True)
class Estimate:
    """The regression of the scaled target on complete encoded rows, and the mechanism that was assumed."""

    design: Design
    slopes: Floats
    intercept: float
    mechanism: str


class Answers(NamedTuple):
    """Of each head: scores (heads, n, n_scores), and their variance over the gaps (heads, n)."""

    scores: Floats
    variances: Floats

    def blend(self, weights: Floats) -> Assessment:
        """weights : (heads,), or (heads, n) to differ by row."""
        weights = weights.reshape(len(weights), -1)
        scores, shares = np.sum(weights[:, :, None] * self.scores, axis=0), weights / weights.sum(axis=0)
        disagreement = np.sum(shares * np.mean((self.scores - scores) ** 2, axis=2), axis=0)
        return Assessment(scores, np.sum(shares * self.variances, axis=0), disagreement)


def answers(members: tuple[Member, ...], rows: Rows) -> Answers:
    pairs = []
    for member in members:
        evidence = Evidence.of(rows, member.beliefs)
        pairs += [head.assess(evidence) for head in member.heads]
    return Answers(*map(np.array, zip(*pairs, strict=True)))


@dataclass(frozen=True)
class Stack:
    """Heads work on the target less `centre`, over `scale`.

    weights : one for each head, member after member.
    held_out_loss : the blend's. A little optimistic, as the same rows chose it.
    baseline_loss, constant_loss : on the same rows, of mean imputation + a linear model, and of a constant.
    """

    members: tuple[Member, ...]
    weights: Floats
    loss: Loss
    centre: float
    scale: float
    calibration: Calibration
    trials: tuple[Trial, ...]
    held_out_loss: float
    baseline_loss: float
    constant_loss: float
    estimate: Estimate | None = None

    def predict(self, rows: Rows) -> Floats:
        scores, weights = 0.0, iter(self.weights)
        for member in self.members:
            evidence = Evidence.of(rows, member.beliefs)
            for head in member.heads:
                scores = scores + next(weights) * head.scores(evidence)
        return self.loss.mean(np.asarray(self.centre + self.scale * scores))

    def interval(self, rows: Rows, level: float) -> Floats:
        return self.centre + self.scale * self.calibration.interval(rows, self._assess(rows), level)

    def label_sets(self, rows: Rows, level: float) -> Bools:
        return self.calibration.label_sets(rows, self._assess(rows), level)

    def _assess(self, rows: Rows) -> Assessment:
        return answers(self.members, rows).blend(self.weights)
