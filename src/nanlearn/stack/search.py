"""Try the candidates, spending time only on those that can still help."""

from dataclasses import dataclass, field

import numpy as np

from nanlearn.beliefs.model import BeliefSpec
from nanlearn.core.data import Floats
from nanlearn.core.progress import report_progress
from nanlearn.stack.menu import JOINT, LINEAR
from nanlearn.stack.race import Candidate, Course, Lane, Recipe

WORTHWHILE_GAIN = 0.005
"""A candidate goes on after the first folds if it might still take this share off the blend's loss."""


@dataclass
class Search:
    """tried : every candidate that ran. finalists : those that ran on all the folds."""

    course: Course
    tried: list[Candidate] = field(default_factory=list)
    finalists: list[Candidate] = field(default_factory=list)

    @property
    def n_folds(self) -> int:
        return len(self.course.folds)

    @property
    def n_first(self) -> int:
        return min(2, self.n_folds)

    def run(self, specs: list[BeliefSpec], recipes: list[Recipe]) -> None:
        steps = len(specs) + len(recipes) + 2
        linears = []
        for step, spec in enumerate(specs):
            if linears and self.course.is_late:
                break
            report_progress(f"model of the gaps: {spec.name}", step / steps)
            linears.append(self._start(Candidate(Lane(self.course, spec), LINEAR)))
        leader = self._best(linears, self.n_first)
        for linear in [leader, *(linear for linear in linears if linear is not leader)]:
            if self._finish_if_promising(linear) and not self.course.task.n_classes:
                self._finish_if_promising(self._start(Candidate(linear.lane, JOINT)))
        base = self._best([linear for linear in linears if linear in self.finalists], self.n_folds)
        for step, recipe in enumerate(recipes, len(specs)):
            if self.course.is_late:
                break
            report_progress(recipe.name, step / steps)
            self._finish_if_promising(self._start(Candidate(base.lane, recipe, base)))
        report_progress("final fit", 1 - 2 / steps)

    def scores(self, n_folds: int) -> Floats:
        return np.array([candidate.scores(n_folds) for candidate in self.finalists])

    def _start(self, candidate: Candidate) -> Candidate:
        candidate.race(self.n_first)
        self.tried.append(candidate)
        return candidate

    def _best(self, candidates: list[Candidate], n_folds: int) -> Candidate:
        """A later, more elaborate one has to be clearly better."""
        held_out, best = self.course.held_out(n_folds), candidates[0]
        for candidate in candidates[1:]:
            if held_out.advantage(candidate.scores(n_folds), best.scores(n_folds)) > 0.5:
                best = candidate
        return best

    def _finish_if_promising(self, candidate: Candidate) -> bool:
        if self.finalists and candidate.recipe is not JOINT:
            held_out, scores = self.course.held_out(self.n_first), self.scores(self.n_first)
            promise = held_out.promise(
                candidate.scores(self.n_first), np.tensordot(held_out.blend(scores), scores, 1)
            )
            # A promise of z standard errors is a gain of about z^2 / n, and it may be 1.5 too low.
            if self.course.is_late or promise < min(2, np.sqrt(WORTHWHILE_GAIN * len(held_out.y)) - 1.5):
                return False
        candidate.race(self.n_folds)
        self.finalists.append(candidate)
        return True
