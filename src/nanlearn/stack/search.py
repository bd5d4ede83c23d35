"""Try the candidates, spending time only on those that can still help."""

from dataclasses import dataclass, field

import numpy as np

from nanlearn.beliefs.model import BeliefSpec
from nanlearn.core.data import Floats
from nanlearn.core.progress import report_progress
from nanlearn.stack.menu import Menu
from nanlearn.stack.race import Candidate, Course, Lane, Recipe

WORTHWHILE_GAIN = 0.002
"""A candidate goes on after the first folds if it might still take this share off the blend's loss."""
CLEARLY, SURELY = 1.0, 4.0
"""Advantages, in standard errors."""
MANY_STAGES = 12
MANY_ROWS = 8000
"""On this many held-out rows, trees that find nothing show that other trees would not either."""


@dataclass
class Search:
    """Every candidate runs on the first two folds. The promising ones go on to the rest, as `finalists`."""

    course: Course
    tried: list[Candidate] = field(default_factory=list)
    finalists: list[Candidate] = field(default_factory=list)
    _steps: int = 1

    @property
    def n_folds(self) -> int:
        return len(self.course.folds)

    @property
    def n_first(self) -> int:
        return min(2, self.n_folds)

    def run(self, specs: list[BeliefSpec], menu: Menu) -> None:
        self._steps = 2 * len(specs) + sum(map(len, menu)) + 1
        linears = self._start_all([Candidate(Lane(self.course, spec), menu.linear[0]) for spec in specs])
        leader = self.best(linears, self.n_first, CLEARLY)
        for linear in sorted(linears, key=lambda linear: linear is not leader):
            if self._finish_if_promising(linear):
                for recipe in menu.linear[1:]:
                    self._finish(self._start(Candidate(linear.lane, recipe)))
        finished = [linear for linear in linears if linear in self.finalists]
        base = smooth = self.best(finished, self.n_folds, CLEARLY)
        for recipe in menu.smooth:
            if not recipe.judges:
                self._try(recipe, base, smooth)
            elif not self.course.is_late and (far_ahead := self._try_as_judge(recipe, base, linears)):
                base, smooth = far_ahead.bases[0], far_ahead
        if menu.trees:
            self._try_trees(menu, base, smooth)
        report_progress("final fit", 1 - 1 / self._steps)

    def scores(self, n_folds: int) -> Floats:
        return np.array([candidate.scores(n_folds) for candidate in self.finalists])

    def best(self, candidates: list[Candidate], n_folds: int, margin: float) -> Candidate:
        """A later one has to be better by the margin."""
        held_out, best = self.course.held_out(n_folds), candidates[0]
        for candidate in candidates[1:]:
            if held_out.advantage(candidate.scores(n_folds), best.scores(n_folds)) > margin:
                best = candidate
        return best

    def _try_as_judge(self, recipe: Recipe, base: Candidate, linears: list[Candidate]) -> Candidate | None:
        """Returns the recipe's candidate if it is far ahead of the blend so far.

        The linear heads were then poor judges of the models of X, and it gets to choose its own.
        """
        candidate, held_out = (
            self._start(Candidate(base.lane, recipe, (base,))),
            self.course.held_out(self.n_first),
        )
        scores, blend = candidate.scores(self.n_first), self._blend()
        is_far_ahead = held_out.advantage(scores, blend) > SURELY and held_out.mean_loss(
            scores
        ) < 0.95 * held_out.mean_loss(blend)
        if is_far_ahead:
            others = [
                Candidate(linear.lane, recipe, (linear,), candidate.best + 1)
                for linear in linears
                if linear is not base
            ]
            candidate = self.best([candidate, *self._start_all(others)], self.n_first, 0.0)
            candidate.bases[0].race(self.n_folds)
        return candidate if self._finish_if_promising(candidate) and is_far_ahead else None

    def _try_trees(self, menu: Menu, base: Candidate, smooth: Candidate) -> None:
        probe = self._try(menu.trees[0], base, smooth)
        if probe is None and len(self.course.held_out(self.n_first).y) >= MANY_ROWS:
            return
        is_rich = probe is not None and probe.best >= MANY_STAGES
        for recipe in (*(menu.deep_trees if is_rich else ()), *menu.trees[1:]):
            self._try(recipe, base, smooth)

    def _try(self, recipe: Recipe, base: Candidate, smooth: Candidate) -> Candidate | None:
        if self.course.is_late:
            return None
        candidate = self._start(Candidate(base.lane, recipe, (base, smooth) if recipe.boosts else (base,)))
        return candidate if self._finish_if_promising(candidate) else None

    def _start(self, candidate: Candidate) -> Candidate:
        report_progress(candidate.name, min(len(self.tried), self._steps - 2) / self._steps)
        candidate.race(self.n_first)
        self.tried.append(candidate)
        return candidate

    def _finish(self, candidate: Candidate) -> None:
        candidate.race(self.n_folds)
        self.finalists.append(candidate)

    def _start_all(self, candidates: list[Candidate]) -> list[Candidate]:
        """The first in any case, and the others while there is time."""
        return [
            self._start(candidate)
            for k, candidate in enumerate(candidates)
            if not (k and self.course.is_late)
        ]

    def _finish_if_promising(self, candidate: Candidate) -> bool:
        if self.finalists:
            gain = self.course.held_out(self.n_first).possible_gain(
                candidate.scores(self.n_first), self._blend()
            )
            if gain < WORTHWHILE_GAIN or (self.course.is_late and self.n_first < self.n_folds):
                return False
        self._finish(candidate)
        return True

    def _blend(self) -> Floats:
        """The finalists' best scores on the first folds."""
        scores = self.scores(self.n_first)
        return np.tensordot(self.course.held_out(self.n_first).blend(scores), scores, 1)
