"""Pattern-by-pattern regression as a head."""

from dataclasses import dataclass

import numpy as np

from nanlearn.core.chunks import in_memory
from nanlearn.core.data import Floats
from nanlearn.heads.evidence import Evidence, Stage, Stages, Training
from nanlearn.heads.linear import LinearHead
from nanlearn.methods.pattern import PatternByPattern
from nanlearn.methods.pattern_fit import PatternRule, fit_patterns


@dataclass(frozen=True)
class PatternHead:
    base: LinearHead
    patterns: PatternByPattern

    def scores(self, evidence: Evidence) -> Floats:
        rows = evidence.rows
        found = self.patterns.index.find(rows.values, rows.absent) >= 0
        if rows.unavailable is not None:
            found &= ~rows.unavailable.any(axis=1)
        scores = self.base.scores(evidence)
        if found.any():
            m = self.patterns.predict(rows[found])
            k = self.base.loss.n_classes
            scores[found] = (
                m
                if not k
                else np.log(m + 1e-12)
                if k > 2
                else np.log((m[:, 1:] + 1e-12) / (m[:, :1] + 1e-12))
            )
        return scores

    def assess(self, evidence: Evidence) -> tuple[Floats, Floats]:
        return self.scores(evidence), self.base.variance(evidence)


def pattern_stages(training: Training, base: LinearHead) -> Stages:
    head = PatternHead(
        base,
        fit_patterns(
            training.data, training.stream or in_memory(training.data), training.task, PatternRule()
        ),
    )
    yield Stage(head.scores, lambda: head)
