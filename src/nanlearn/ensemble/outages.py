"""Prepare for lost columns: which matter, trees that do without them, and outages to calibrate on."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from nanlearn.core.data import Bools, Floats, Rows
from nanlearn.core.samples import random_rows
from nanlearn.core.threads import thread_map
from nanlearn.ensemble import thresholds as limit
from nanlearn.ensemble.blend import HeldOut
from nanlearn.ensemble.cross_validation import CrossValidation
from nanlearn.ensemble.refit import Choice, blend_in_fold, with_bases
from nanlearn.ensemble.search import Candidate
from nanlearn.heads.head import ConditionedRows
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.remasked import remasked_stages

SHUFFLED_ROWS = 100
FALLBACK_COLUMNS, TRIAL_ROWS = 6, 400


def column_importance(choice: Choice, cv: CrossValidation) -> Floats:
    """(d,): how far the scores move when a column takes other rows' values.

    On a wide table only the likeliest columns are measured, and the linear slopes stand in for the rest.
    """
    source, d = cv.beliefs[choice.lead.beliefs, 0].held.source, cv.data.X.shape[1]
    linear = cast(LinearHead, cv.head(with_bases([choice.lead])[0], 0))
    importance = np.sqrt(2 * np.bincount(source, np.sum(linear.slopes**2, axis=1), d))
    blend, values = blend_in_fold(choice, cv, 0), cv.data.X[random_rows(len(cv.data), SHUFFLED_ROWS)]
    scores = blend.scores(Rows(values))

    def move(column: int) -> float:
        shuffled = values.copy()
        shuffled[:, column] = np.roll(values[:, column], len(values) // 2)
        return float(np.sqrt(np.mean((blend.scores(Rows(shuffled)) - scores) ** 2)))

    likeliest = np.argsort(-importance)[: min(100, max(10, 20_000 // d))].tolist()
    importance[likeliest] = thread_map(move, likeliest)
    return importance


def fit_fallbacks(choice: Choice, cv: CrossValidation, trees: Candidate, importance: Floats) -> Choice:
    """Grow as many `trees` again on re-masked rows, and find their share in an outage of each main column."""
    stages = partial(remasked_stages, outages=partial(random_outages, importance**2))
    remasked = Candidate(replace(trees.head, stages=stages), trees.beliefs, trees.bases[:1])
    cv.fit(remasked, cv.best_stage[trees], min(limit.FIRST_FOLDS, cv.n_folds))
    held, blend = cv.folds[0].held, blend_in_fold(choice, cv, 0)
    some, beliefs = (
        cv.data[held[random_rows(len(held), TRIAL_ROWS)]],
        cv.beliefs[trees.beliefs, 0].training.fit.model,
    )
    held_out, head = HeldOut(cv.task.family, some.y, some.weight), cv.head(remasked, 0)

    def share(column: int) -> float:
        rows = Rows(some.X).blank(np.arange(len(importance)) == column)
        weights = held_out.blend(
            np.array([head.scores(ConditionedRows.of(rows, beliefs)), blend.scores(rows)])
        )
        return float(weights[0] / weights.sum())

    columns = np.argsort(-importance)[:FALLBACK_COLUMNS].tolist()
    shares = zip(columns, thread_map(share, columns), strict=True)
    return choice._replace(
        fallbacks={column: (remasked, own) for column, own in shares if own > limit.SMALLEST_WEIGHT}
    )


def random_outages(importance: Floats, n_rows: int, rng: np.random.Generator) -> Bools:
    """(n_rows, d) cells to blank. Every row loses one column, more often one that matters.

    Every second row also loses each other cell with a chance of its own, from none to all.
    """
    d = len(importance)
    odds = (importance + 1e-12) / (importance + 1e-12).sum()
    cells = np.arange(d) == rng.choice(d, (n_rows, 1), p=0.8 * odds + 0.2 / d)
    chance = np.where(np.arange(n_rows) % 2, 1.1 * rng.random(n_rows) ** 1.5, 0)
    return cells | (rng.random((n_rows, d)) < chance[:, None])
