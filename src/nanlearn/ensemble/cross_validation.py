"""Fit a candidate on the folds, stage by stage, until its pooled held-out loss stops falling.

No fold stops by its own rows, which would flatter it: all share the one stage that is best overall.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.model import BeliefSpec, JointFit, fit_beliefs
from nanlearn.core.data import Dataset, Floats, Rows
from nanlearn.core.threads import thread_limit, thread_map
from nanlearn.ensemble import thresholds as limit
from nanlearn.ensemble.blend import HeldOut
from nanlearn.ensemble.folds import Fold
from nanlearn.ensemble.search import Candidate, GoesOn, Result
from nanlearn.families import Task
from nanlearn.heads.head import ConditionedRows, Head, Training
from nanlearn.heads.spec import Stage, Stages, Tier

FEW_CELLS = 30_000
"""On fewer, a base head spends its time in the interpreter, where threads only hinder each other."""


class FoldBeliefs(NamedTuple):
    """A model of X fitted on a fold's training rows, and applied to its held-out ones."""

    training: Training
    held: ConditionedRows


@dataclass
class _Path:
    """A candidate's stages so far in one fold, with their held-out scores. Past its end it stays there."""

    source: Stages
    held: ConditionedRows
    stages: list[Stage] = field(default_factory=list)
    scores: list[Floats] = field(default_factory=list)
    heads: dict[int, Head] = field(default_factory=dict)

    def extend_to(self, index: int) -> None:
        for stage in islice(self.source, max(index + 1 - len(self.stages), 0)):
            self.stages.append(stage)
            self.scores.append(stage.scores(self.held))

    def head(self, index: int) -> Head:
        if index not in self.heads:
            self.heads[index] = self.stages[: index + 1][-1].build()
        return self.heads[index]


@dataclass
class CrossValidation:
    """Only `score` and `fit` fit anything. They keep their work, so a second call goes on from the first."""

    data: Dataset
    task: Task
    folds: list[Fold]
    seed: int
    deadline: float = np.inf
    beliefs: dict[tuple[BeliefSpec, int], FoldBeliefs] = field(default_factory=dict)
    best_stage: dict[Candidate, int] = field(default_factory=dict)
    _shared: dict[BeliefSpec, JointFit] = field(default_factory=dict)
    _paths: dict[tuple[Candidate, int], _Path] = field(default_factory=dict)

    @property
    def n_folds(self) -> int:
        return len(self.folds)

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def held_out(self, n_folds: int) -> HeldOut:
        rows = np.concatenate([fold.held for fold in self.folds[:n_folds]])
        return HeldOut(self.task.family, self.data.y[rows], self.data.weight[rows])

    def score(
        self,
        candidate: Candidate,
        n_folds: int,
        most_stages: int | None = None,
        goes_on: GoesOn | None = None,
    ) -> Result:
        """Find the best stage on the first `n_folds` folds, for as long as it `goes_on` at its scores."""
        held_out, folds, reached = self.held_out(n_folds), range(n_folds), self.best_stage.get(candidate, 0)
        gain_share = limit.LEAST_BOOSTING_GAIN if candidate.head.tier >= Tier.BOOSTED else 0.0
        gain_share *= self.task.family.gain_scale
        best, lowest = 0, np.inf
        for index in islice(count(), most_stages):
            self._extend(candidate, max(index, reached), folds)
            if all(len(self._paths[candidate, k].stages) <= index for k in folds):
                break
            loss = held_out.mean_loss(scores := self._scores(candidate, index, folds))
            if not index or loss < lowest - gain_share * max(loss, self.task.family.loss_floor):
                best, lowest = index, loss
            is_late = self.is_out_of_time and index >= reached
            if index - best >= candidate.head.patience or is_late or (goes_on and not goes_on(scores)):
                break
        self.best_stage[candidate] = best
        return Result(self._scores(candidate, best, folds), best, n_folds)

    def fit(self, candidate: Candidate, stage: int, n_folds: int) -> None:
        """Take it to a given stage, without seeking the best."""
        self._extend(candidate, stage, range(n_folds))
        self.best_stage[candidate] = stage

    def head(self, candidate: Candidate, k: int) -> Head:
        """As it was fitted in fold k."""
        return self._paths[candidate, k].head(self.best_stage[candidate])

    def release_folds(self) -> None:
        """Free what was fitted in them, before the final fit needs the memory."""
        self._paths.clear()
        self.beliefs.clear()

    def shared_fit(self, spec: BeliefSpec) -> JointFit | None:
        """A model of X that never reads y is fitted once on all rows, unless that would flatter it."""
        if spec.joint or not self.folds[0].is_alike:
            return None
        if spec not in self._shared:
            self._shared[spec] = fit_beliefs(self.data, self.task, spec)
        return self._shared[spec]

    def _scores(self, candidate: Candidate, index: int, folds: Iterable[int]) -> Floats:
        return np.concatenate([self._paths[candidate, k].scores[: index + 1][-1] for k in folds])

    def _extend(self, candidate: Candidate, index: int, folds: Iterable[int]) -> None:
        short = [
            k for k in folds if not (path := self._paths.get((candidate, k))) or len(path.stages) <= index
        ]
        self.shared_fit(candidate.beliefs)  # before the threads, which would each fit it
        with thread_limit(1 if candidate.head.tier == Tier.BASE and self.data.X.size < FEW_CELLS else None):
            thread_map(lambda k: self._extend_in_fold(candidate, index, k), short)

    def _extend_in_fold(self, candidate: Candidate, index: int, k: int) -> None:
        if (candidate.beliefs, k) not in self.beliefs:
            rows, held = self.data[self.folds[k].train], Rows(self.data.X[self.folds[k].held])
            fit = self.shared_fit(candidate.beliefs) or fit_beliefs(
                rows, self.task, candidate.beliefs, table_rows=max(len(self.data), self.data.weight.sum())
            )
            training = Training(rows, self.task, fit, self.seed)
            self.beliefs[candidate.beliefs, k] = FoldBeliefs(
                training, ConditionedRows.of(held, training.fit.model)
            )
        if (candidate, k) not in self._paths:
            for base in candidate.bases:
                self._extend_in_fold(base, self.best_stage[base], k)
            training, given = self.beliefs[candidate.beliefs, k]
            stages = candidate.head.stages(training, *(self.head(base, k) for base in candidate.bases))
            self._paths[candidate, k] = _Path(stages, given)
        self._paths[candidate, k].extend_to(index)
