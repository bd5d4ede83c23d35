"""Adapt a blend to later dates: fit its heads on the past, and score them on what came next."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Dataset, Floats, Ints, Rows
from nanlearn.ensemble import thresholds as limit
from nanlearn.ensemble.cross_validation import CrossValidation
from nanlearn.ensemble.refit import Choice, with_bases
from nanlearn.ensemble.search import Candidate
from nanlearn.ensemble.time_order import TimeOrder, later_folds
from nanlearn.heads.head import ConditionedRows


class LaterFit(NamedTuple):
    """order : with the best way to read a later date. held : each fold's held-out rows, read that way."""

    order: TimeOrder
    choice: Choice
    cv: CrossValidation
    held: list[Dataset]


def fit_later(
    choice: Choice, shuffled: CrossValidation, searched: Dataset, order: TimeOrder, groups: Ints | None
) -> LaterFit | None:
    """None if there are too few dates. `searched` is the rows of `shuffled`, with y in its own units."""
    if not (folds := later_folds(searched.X[:, order.columns[0]], groups)):
        return None
    cv = CrossValidation(
        shuffled.data, shuffled.task, folds[:1] if shuffled.is_out_of_time else folds, shuffled.seed
    )
    candidates, rows = with_bases(choice.weights), replace(cv.held_out(cv.n_folds), pivot=choice.origin)
    for candidate in candidates:
        cv.fit(candidate, shuffled.best_stage[candidate], cv.n_folds)

    def held_rows(reading: TimeOrder) -> list[Dataset]:
        return [
            replace(searched[held], X=reading.ending_with(searched.X[train]).as_read(searched.X[held]))
            for train, held, *_ in cv.folds
        ]

    def scores(candidate: Candidate, held: list[Dataset]) -> Floats:
        beliefs = (cv.beliefs[candidate.beliefs, k].training.fit.model for k in range(cv.n_folds))
        given = (ConditionedRows.of(Rows(part.X), model) for part, model in zip(held, beliefs, strict=True))
        return np.concatenate([cv.head(candidate, k).scores(each) for k, each in enumerate(given)])

    readings = order.readings(searched.X)
    by_reading = [np.array([scores(c, held) for c in candidates]) for held in map(held_rows, readings)]
    # A few periods are a noisy guide to the weights, so the shuffled folds keep half the say.
    usual = np.array([choice.weights.get(candidate, 0.0) for candidate in candidates])
    weights = [(usual + rows.pruned_blend(each, limit.WEIGHT_PENALTY)) / 2 for each in by_reading]
    best = rows.clearly_best(list(map(rows.mix, weights, by_reading)))
    kept = {candidate: float(w) for candidate, w in zip(candidates, weights[best], strict=True) if w}
    return LaterFit(readings[best], Choice(kept, choice.origin, cv.n_folds), cv, held_rows(readings[best]))
