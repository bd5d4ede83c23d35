"""Try the candidates, spending time only on those that can still help."""

from dataclasses import dataclass, field

import numpy as np

from nanlearn.beliefs.model import BeliefSpec
from nanlearn.core.data import Floats
from nanlearn.core.progress import report_progress
from nanlearn.stack.menu import INDEX, JOINT, LINEAR, Menu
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
        self._steps = 2 * len(specs) + sum(map(len, menu)) + 2
        linears = [self._start(Candidate(Lane(self.course, specs[0]), LINEAR))]
        linears += [
            self._start(Candidate(Lane(self.course, spec), LINEAR))
            for spec in specs[1:]
            if not self.course.is_late
        ]
        leader = self._best(linears, self.n_first, CLEARLY)
        for linear in sorted(linears, key=lambda linear: linear is not leader):
            if self._finish_if_promising(linear) and not self.course.task.n_classes:
                self._finish(self._start(Candidate(linear.lane, JOINT)))
        base = smooth = self._best(
            [linear for linear in linears if linear in self.finalists], self.n_folds, CLEARLY
        )
        for recipe in menu.smooth:
            if recipe is INDEX and not self.course.is_late:
                base, smooth = self._try_projections(base, linears)
            else:
                self._try(recipe, base, smooth)
        if menu.trees:
            self._try_trees(menu, base, smooth)
        report_progress("final fit", 1 - 1 / self._steps)

    def scores(self, n_folds: int) -> Floats:
        return np.array([candidate.scores(n_folds) for candidate in self.finalists])

    def _try_projections(self, base: Candidate, linears: list[Candidate]) -> tuple[Candidate, Candidate]:
        """Returns the linear candidate to go on with, and the best smooth one."""
        index, held_out = (
            self._start(Candidate(base.lane, INDEX, (base,))),
            self.course.held_out(self.n_first),
        )
        losses = [held_out.mean_loss(candidate.scores(self.n_first)) for candidate in (index, base)]
        is_curved = self._best([base, index], self.n_first, SURELY) is index and losses[0] < 0.9 * losses[1]
        if is_curved:
            # Where the target is far from linear, linear heads were poor judges of the models of X.
            others = [
                Candidate(linear.lane, INDEX, (linear,), most_stages=index.best + 1)
                for linear in linears
                if linear is not base
            ]
            index = self._best(
                [index, *(self._start(other) for other in others if not self.course.is_late)],
                self.n_first,
                CLEARLY,
            )
            base = index.bases[0]
            base.race(self.n_folds)
        if self._finish_if_promising(index) and is_curved:
            return base, index
        return base, base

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

    def _finish_if_promising(self, candidate: Candidate) -> bool:
        if self.finalists:
            held_out, scores = self.course.held_out(self.n_first), self.scores(self.n_first)
            blend = np.tensordot(held_out.blend(scores), scores, 1)
            if (
                self.course.is_late
                or held_out.possible_gain(candidate.scores(self.n_first), blend) < WORTHWHILE_GAIN
            ):
                return False
        self._finish(candidate)
        return True

    def _best(self, candidates: list[Candidate], n_folds: int, margin: float) -> Candidate:
        """A later one has to be better by the margin."""
        held_out, best = self.course.held_out(n_folds), candidates[0]
        for candidate in candidates[1:]:
            if held_out.advantage(candidate.scores(n_folds), best.scores(n_folds)) > margin:
                best = candidate
        return best
