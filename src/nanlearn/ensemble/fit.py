"""Fit an ensemble: search on the folds, choose the blend, refit it on every row, and calibrate it."""

import time
from dataclasses import replace

import numpy as np

from nanlearn.beliefs.model import BeliefSpec, JointFit, fit_beliefs, target_units
from nanlearn.beliefs.profile import profile_table
from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Dataset, Ints, Rows
from nanlearn.core.progress import report_progress
from nanlearn.core.threads import thread_map
from nanlearn.ensemble import thresholds as limit
from nanlearn.ensemble.calibration import TargetScale, calibrate
from nanlearn.ensemble.calibration.bounds import find_limits
from nanlearn.ensemble.cross_validation import CrossValidation
from nanlearn.ensemble.folds import Fold
from nanlearn.ensemble.later import fit_later
from nanlearn.ensemble.model import Ensemble, Estimate, LaterRows, Trial, Units
from nanlearn.ensemble.out_of_fold import out_of_fold_predictions
from nanlearn.ensemble.outages import column_importance, fit_fallbacks
from nanlearn.ensemble.refit import Choice, refit
from nanlearn.ensemble.search import Candidate, Selection, search
from nanlearn.ensemble.search_space import Plan
from nanlearn.ensemble.time_order import TimeOrder
from nanlearn.families import Task
from nanlearn.heads.linear import LINEAR
from nanlearn.heads.spec import Tier
from nanlearn.linear.equation import MOST_COEFFICIENTS, Equation, fit_equation

MEAN_IMPUTATION = Candidate(LINEAR, BeliefSpec("mean", joint=False))
"""Scored only so that users can see what the rest gains."""


def fit_ensemble(
    data: Dataset,
    task: Task,
    searched: Dataset,
    folds: list[Fold],
    plan: Plan,
    stream: Chunks[Dataset] | None = None,
    order: TimeOrder | None = None,
    groups: Ints | None = None,
) -> Ensemble:
    """Weights count as rows.

    searched : `data` or a part of it, which `folds` divide.
    stream : all the rows, if `data` is only a sample of them.
    order : if the rows have one. groups : of the searched rows, if the folds keep them together.
    """
    deadline = time.monotonic() + limit.SEARCH_SHARE * (plan.time_budget or np.inf)
    units = Units(*target_units(data, task.family, stream))
    data, stream = units.standardise(data), stream and stream.map(units.standardise)

    space = plan.space(profile_table(data, task.levels), task.family)
    folds = [fold for fold in folds if space.is_thorough or not fold.is_spare]
    cv = CrossValidation(units.standardise(searched), task, folds, plan.seed, deadline)
    selection = search(space, cv)
    report_progress("final fit", 0.9)
    choice = _choose(selection, cv, plan.blends)
    importance = column_importance(choice, cv)
    if selection.standalone and not cv.is_out_of_time:
        choice = fit_fallbacks(choice, cv, selection.standalone, importance)
    held = [searched[fold.held] for fold in folds[: choice.n_folds]]
    predictions = out_of_fold_predictions(choice, cv, held, units, importance)
    losses = _losses(selection, choice, cv, units.scale**2)
    cv.release_folds()

    assemble, fit = refit(choice, cv, data, stream)
    blend = assemble(choice)
    blend.scores(Rows(data.X[:1]))  # Single rows have kernels of their own, which this compiles and caches.

    in_turn = np.arange(float(len(searched))) if folds[0].is_later else None
    times = searched.X[:, order.columns[0]] if order else in_turn
    scale = TargetScale(units.scale, *find_limits(searched.y, times))
    ensemble = Ensemble(
        blend,
        task.family,
        units,
        calibrate(task, *predictions, importance, scale),
        *losses,
        *(
            _estimates(data, task, choice.lead.beliefs, fit, units, stream)
            if plan.estimates
            else (None, None)
        ),
    )
    if order is None:
        return ensemble
    if (later := fit_later(choice, cv, searched, order, groups)) is None:
        return replace(ensemble, later=LaterRows(replace(order, reading="last"), ensemble, False))
    recorded, blanked = out_of_fold_predictions(later.choice, later.cv, later.held, units, importance)
    rows = later.cv.held_out(later.cv.n_folds)
    for_later = replace(
        ensemble,
        blend=assemble(later.choice._replace(fallbacks=choice.fallbacks)),
        calibration=calibrate(task, recorded, blanked, importance, scale),
        held_out_loss=units.scale**2 * rows.mean_loss(recorded.assessment.scores),
    )
    return replace(ensemble, later=LaterRows(later.order, for_later))


def _choose(selection: Selection, cv: CrossValidation, blends: bool) -> Choice:
    finalists, rows = selection.finalists, cv.held_out(selection.n_folds)
    if not blends:
        finalists = [each for each in selection.results if each in finalists]  # likeliest first
        best = finalists[rows.clearly_best(selection.scores(finalists, rows))]
        return Choice({best: 1.0}, rows.origin, selection.n_folds)
    scores = selection.scores(finalists, rows)
    k = int(np.argmin([rows.mean_loss(each) for each in scores]))
    best = finalists[k]
    weighted = rows = rows.centred_on(scores[k])
    # Rows that lack much are mostly noise, which would drown the small differences between good heads. So
    # they count less, if the best head knows how much noise their gaps add. Trees alone do not.
    if best.head.tier <= Tier.SMOOTH or best.head.start == Tier.SMOOTH:
        by_fold = thread_map(
            lambda fold: cv.head(best, fold).assess(cv.beliefs[best.beliefs, fold].held)[1],
            range(selection.n_folds),
        )
        variance = np.concatenate(by_fold)
        floor = rows.family.noise_floor(rows.y, scores[k], variance)
        weighted = replace(rows, weight=rows.weight / (1 + variance / floor))
    weights = weighted.pruned_blend(scores, limit.WEIGHT_PENALTY)
    kept = {candidate: float(weight) for candidate, weight in zip(finalists, weights, strict=True) if weight}
    return Choice(kept, rows.origin, selection.n_folds)


def _losses(
    selection: Selection, choice: Choice, cv: CrossValidation, unit: float
) -> tuple[tuple[Trial, ...], float, float, float]:
    """The trials, then the held-out losses of the blend, of mean imputation and of a constant."""
    rows = replace(cv.held_out(choice.n_folds), pivot=choice.origin)
    blended = rows.mix(np.array(list(choice.weights.values())), selection.scores(choice.weights, rows))
    loss = rows.mean_loss(blended)

    def trial(candidate: Candidate) -> Trial:
        some = cv.held_out(min(selection.results[candidate].n_folds, choice.n_folds))
        difficulty = (some.mean_loss(blended[: len(some.y)]) + 1e-300) / (loss + 1e-300)
        own = some.mean_loss(selection.scores([candidate], some)[0])
        return Trial(candidate.name, unit * own / difficulty, choice.weights.get(candidate, 0.0), len(some.y))

    baseline = rows.mean_loss(cv.score(MEAN_IMPUTATION, choice.n_folds, most_stages=1).scores)
    constant = rows.mean_loss(np.broadcast_to(rows.family.constant(rows.y, rows.weight), blended.shape))
    return tuple(map(trial, selection.results)), unit * loss, unit * baseline, unit * constant


def _estimates(
    data: Dataset, task: Task, spec: BeliefSpec, fit: JointFit, units: Units, stream: Chunks[Dataset] | None
) -> tuple[Estimate | None, Equation | None]:
    """Transformed margins, shrinkage and mask columns help to predict, but would change what is estimated."""
    n_classes = task.family.n_outputs if task.family.task == "classification" else 0
    if n_classes and len(task.levels) * (n_classes - 1) > MOST_COEFFICIENTS:
        return None, None
    plain = BeliefSpec(
        "random" if spec.mechanism == "mask" else spec.mechanism,
        absent_is_level=False,
        has_prior=spec.has_prior,
    )
    if replace(plain, absent_is_level=True) != spec or any(task.levels):
        fit = fit_beliefs(data, task, plain, chunks=stream)
    equation = fit_equation(fit, data, n_classes, (units.centre, units.scale), stream)
    if n_classes:
        return None, equation
    return Estimate(fit.model.encoder, fit.slopes[:, 0], float(fit.intercept[0]), spec.mechanism), equation
