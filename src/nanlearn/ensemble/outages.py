"""Prepare for lost columns: which matter, heads that do without them, and outages to calibrate on."""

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

SHUFFLED_ROWS = 100
TRIED_COLUMNS, TRIAL_ROWS = 4, 600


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


def fit_fallbacks(choice: Choice, cv: CrossValidation, standalone: Candidate, importance: Floats) -> Choice:
    """For the columns whose outage would do the most harm, fit the `standalone` head again without them."""
    held = cv.folds[0].held
    some = cv.data[held[random_rows(len(held), TRIAL_ROWS)]]
    blend, rows, held_out = (
        blend_in_fold(choice, cv, 0),
        Rows(some.X),
        HeldOut(cv.task.family, some.y, some.weight),
    )
    columns = np.argsort(-importance)[:TRIED_COLUMNS].tolist()
    blanked = {column: rows.blank(np.arange(len(importance)) == column) for column in columns}
    scores = dict(zip(columns, thread_map(blend.scores, blanked.values()), strict=True))
    columns.sort(key=lambda column: -held_out.mean_loss(scores[column]))

    tolerable, fallbacks = (1 + limit.SERIOUS_HARM) * held_out.mean_loss(blend.scores(rows)), {}
    beliefs = cv.beliefs[standalone.beliefs, 0].training.fit.model
    for column in columns[: limit.MOST_FALLBACKS]:
        if held_out.mean_loss(scores[column]) > tolerable:
            head = replace(standalone.head, stages=partial(standalone.head.stages, without=column))
            candidate = standalone._replace(head=head)
            cv.fit(candidate, cv.best_stage[standalone], min(limit.FIRST_FOLDS, cv.n_folds))
            alone = cv.head(candidate, 0).scores(ConditionedRows.of(blanked[column], beliefs))
            weights = held_out.blend(np.array([alone, scores[column]]))
            fallbacks[column] = candidate, float(weights[0] / weights.sum())
    return choice._replace(fallbacks=fallbacks)


def random_outages(importance: Floats, n_rows: int, rng: np.random.Generator) -> Bools:
    """(n_rows, d) cells to blank. Every row loses one column, more often one that matters.

    Every second row also loses each other cell with a chance of its own, from none to all.
    """
    d = len(importance)
    odds = (importance + 1e-12) / (importance + 1e-12).sum()
    cells = np.arange(d) == rng.choice(d, (n_rows, 1), p=0.8 * odds + 0.2 / d)
    chance = np.where(np.arange(n_rows) % 2, 1.1 * rng.random(n_rows) ** 1.5, 0)
    return cells | (rng.random((n_rows, d)) < chance[:, None])
