"""A linear, logistic or softmax model of the complete row, averaged over the belief."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from nanlearn.core.chunks import Chunks, InMemory
from nanlearn.core.data import Floats
from nanlearn.heads.evidence import Evidence, Lesson, Stage, Stages, Training, stage_of
from nanlearn.heads.losses import Loss
from nanlearn.heads.ridge import Regressors, Ridge, fit_glm, normal_sums


@dataclass(frozen=True)
class LinearHead:
    """slopes : (D, n_scores). intercept : (n_scores,)."""

    slopes: Floats
    intercept: Floats
    loss: Loss

    def scores(self, evidence: Evidence) -> Floats:
        return self.damping(evidence) * (evidence.belief.mean @ self.slopes + self.intercept)

    def assess(self, evidence: Evidence) -> tuple[Floats, Floats]:
        return self.scores(evidence), self.variance(evidence)

    def variance(self, evidence: Evidence) -> Floats:
        """Of the score or, with several, of the difference between two of them, on average."""
        return evidence.belief.variance_along(self._contrasts).sum(axis=1)

    def damping(self, evidence: Evidence) -> Floats | float:
        return 1.0 if self.loss.is_squared else self.loss.damping(self.variance(evidence))[:, None]

    @cached_property
    def _contrasts(self) -> Floats:
        k = self.slopes.shape[1]
        if k == 1:
            return self.slopes
        return (self.slopes - self.slopes.mean(axis=1, keepdims=True)) * np.sqrt(2 / (k - 1))


def joint_stages(training: Training) -> Stages:
    """The regression that the joint law of (X, y) implies: the efficient fit, if that law is true."""
    head = LinearHead(training.fit.slopes, training.fit.intercept, training.loss)
    yield Stage(head.scores, lambda: head)


def linear_stages(training: Training) -> Stages:
    """Least squares takes its likeliest penalty. Log-loss has no such closed form, and walks a path."""
    loss, (evidence, y, weight) = training.loss, training.sample
    head = LinearHead(np.zeros((evidence.design.width, loss.n_scores)), loss.constant(y, weight), loss)
    if loss.is_squared:
        ridge = Ridge(normal_sums(evidence.belief.mean, y[:, None], weight))
        penalty = ridge.likeliest_penalty(smallest=1e-9)[0]
        head = LinearHead(*ridge.solve(penalty), loss)
        yield stage_of(training, head, partial(_refit, head, penalty))
        return
    for penalty in np.geomspace(1000, 0.003, 13):
        head = _refit(head, penalty, InMemory([training.sample]))
        yield stage_of(training, head, partial(_refit, head, penalty))


def _refit(head: LinearHead, penalty: float, lessons: Chunks[Lesson]) -> LinearHead:
    """Each row's damping comes from `head`, so that it settles along the path."""
    chunks = lessons.map(_regressors, head)
    return LinearHead(*fit_glm(chunks, head.loss, penalty, (head.slopes, head.intercept)), head.loss)


def _regressors(chunk: Lesson, head: LinearHead) -> Regressors:
    return Regressors(chunk.evidence.belief.mean, chunk.y, chunk.weight, head.damping(chunk.evidence))
