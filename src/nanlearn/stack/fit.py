"""Fit the stack: search on the folds, blend, refit on every row, calibrate."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nanlearn.beliefs.model import Mechanism, fit_beliefs
from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Dataset, Floats, Rows, Task
from nanlearn.core.threads import thread_map
from nanlearn.heads.evidence import Head, Training
from nanlearn.heads.losses import Loss
from nanlearn.stack.baseline import baseline_scores
from nanlearn.stack.calibration import Calibration, Outcomes, calibrate
from nanlearn.stack.folds import Fold
from nanlearn.stack.menu import Menu, Survey, belief_menu, full_menu, survey
from nanlearn.stack.model import Answers, Member, Stack, Trial, answers
from nanlearn.stack.outages import rehearsed_outages
from nanlearn.stack.race import Candidate, Course, Lane
from nanlearn.stack.search import Search

SEARCH_SHARE = 0.6
"""Of a time budget. The final fit and the calibration take the rest."""
BLANKED_ROWS = 2000
EVENNESS = 10.0


@dataclass(frozen=True)
class Plan:
    """heads : what to try beyond the linear head. mechanism, normalise : None to let held-out rows choose."""

    heads: Callable[[Survey, Task], Menu] = full_menu
    mechanism: Mechanism | None = None
    normalise: float | None = None
    time_budget: float | None = None
    seed: int = 0


def fit_stack(
    data: Dataset, task: Task, folds: list[Fold], plan: Plan, stream: Chunks[Dataset] | None = None
) -> Stack:
    """`stream` holds all the rows, if `data` is only a sample of them."""
    deadline = time.monotonic() + SEARCH_SHARE * (plan.time_budget or np.inf)
    loss = Loss(task.n_classes)
    centre, scale = (float(data.y.mean()), float(data.y.std()) or 1.0) if loss.is_squared else (0.0, 1.0)
    units = (centre, scale, float(data.weight.mean()))
    data, stream = _standardise(data, *units), stream and stream.map(_standardise, *units)

    table, course = survey(data, task), Course(data, task, folds, plan.seed, deadline)
    search = Search(course)
    search.run(belief_menu(table, plan.mechanism, plan.normalise), plan.heads(table, task))
    held_out, scores = course.held_out(len(folds)), search.scores(len(folds))
    weight_of = dict(zip(search.finalists, held_out.pruned_blend(scores, EVENNESS), strict=True))

    teams: dict[Lane, list[Candidate]] = {}
    for candidate, weight in weight_of.items():
        if weight or len(weight_of) == 1:
            teams.setdefault(candidate.lane, []).append(candidate)
    weights = np.array([weight_of[candidate] for team in teams.values() for candidate in team])
    calibration = _calibrate(course, teams, weights)

    def loss_of(scores: Floats, n_folds: int = len(folds)) -> float:
        return course.held_out(n_folds).mean_loss(scores) * scale**2

    trials = []
    for candidate in search.tried:
        own = candidate.scores(len(candidate.runs))
        trials.append(
            Trial(
                candidate.name,
                loss_of(own, len(candidate.runs)),
                float(weight_of.get(candidate, 0)),
                len(own),
            )
        )
    return Stack(
        tuple(_refit(lane, team, stream) for lane, team in teams.items()),
        weights,
        loss,
        centre,
        scale,
        calibration,
        tuple(trials),
        loss_of(np.tensordot(list(weight_of.values()), scores, 1)),
        loss_of(baseline_scores(course)),
        loss_of(np.tile(loss.constant(data.y, data.weight), (len(held_out.y), 1))),
    )


def _standardise(data: Dataset, centre: float, scale: float, mean_weight: float) -> Dataset:
    return replace(data, y=(data.y - centre) / scale, weight=data.weight / mean_weight)


def _refit(lane: Lane, team: list[Candidate], stream: Chunks[Dataset] | None) -> Member:
    data, task = lane.course.data, lane.course.task
    training = Training(
        data, task, fit_beliefs(data, task, lane.spec, chunks=stream), lane.course.seed, stream
    )
    heads: dict[Candidate, Head] = {}
    waiting = list(dict.fromkeys([*(base for candidate in team for base in candidate.bases), *team]))
    while waiting:
        ready = [candidate for candidate in waiting if heads.keys() >= set(candidate.bases)]
        fitted = thread_map(
            lambda candidate: candidate.refit(training, [heads[b] for b in candidate.bases]), ready
        )
        heads.update(zip(ready, fitted, strict=True))
        waiting = [candidate for candidate in waiting if candidate not in heads]
    return Member(training.fit.model, tuple(heads[candidate] for candidate in team))


def _calibrate(course: Course, teams: dict[Lane, list[Candidate]], weights: Floats) -> Calibration:
    """Each fold's own heads answer its held-out rows, as recorded and again with cells blanked."""
    data, folds = course.data, course.folds
    importance = _importance(next(iter(teams)))

    def answer(k: int) -> list[tuple[np.ndarray, Rows, Answers]]:
        members = tuple(
            Member(lane.split(k).training.fit.model, tuple(c.head(k) for c in team))
            for lane, team in teams.items()
        )
        rng, held = np.random.default_rng([course.seed, k]), folds[k].held
        chosen = np.resize(rng.permutation(held), min(BLANKED_ROWS // len(folds), 4 * len(held)))
        blanked = Rows(data.X[chosen]).blank(rehearsed_outages(importance, len(chosen), rng))
        return [
            (index, rows, answers(members, rows))
            for index, rows in [(held, Rows(data.X[held])), (chosen, blanked)]
        ]

    outcomes = []
    for parts in zip(*thread_map(answer, range(len(folds))), strict=True):
        indices, rows, replies = zip(*parts, strict=True)
        index = np.concatenate(indices)
        pooled = Rows(data.X[index])
        if rows[0].unavailable is not None:
            pooled = pooled.blank(np.concatenate([part.unavailable for part in rows]))
        joined = Answers(*(np.concatenate(arrays, axis=1) for arrays in zip(*replies, strict=True)))
        outcomes.append(Outcomes(pooled, joined.blend(weights), data.y[index], data.weight[index]))
    return calibrate(course.task, *outcomes)


def _importance(lane: Lane) -> Floats:
    """Each table column's share in the joint law's regression."""
    fit, width = lane.split(0).training.fit, len(lane.course.task.levels)
    return np.sqrt(np.bincount(fit.model.design.source, np.sum(fit.slopes**2, axis=1), width))
