"""The ways of coping with gaps that Auto is compared with. Each learns from a split and predicts its rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from nanlearn.baselines.impute_then.model import fit_impute_then
from nanlearn.core.data import Floats, Rows
from nanlearn.core.gaps import are_empty
from nanlearn.core.threads import checkpoint
from nanlearn.diagnostics.study import Split, Study, suited
from nanlearn.estimators.neumiss import NeuMissClassifier, NeuMissRegressor
from nanlearn.estimators.pattern import PatternClassifier, PatternRegressor
from nanlearn.estimators.sgd import ZeroImputedSGDRegressor
from nanlearn.tables.target_kinds import plain_target

CONSTANT = "a constant"
WIDEST_GAUSSIAN = 500
MOST_ROUNDS, PATIENCE, RATE = 1000, 20, 0.07
STOPPING_PARTS = 5
"""Boosting stops early on one of this many parts of the training rows."""
BOUNDED_STEPS = {"max_delta_step": 2.0, "lambda_l2": 25.0}
"""Under a log link, a full Newton step for a leaf of few rows overshoots."""


class Strategy(NamedTuple):
    """widest : past this `Study.width`, it would take most of the time.

    estimators : the classes that it fits, one for each task that it suits. Without any it suits all.
    """

    name: str
    predict: Callable[[Split], Floats]
    widest: float = np.inf
    estimators: tuple[Any, ...] = ()
    is_neural: bool = False

    @classmethod
    def of(cls, name: str, widest: float, *estimators: Any) -> "Strategy":
        return cls(name, partial(_fitted, estimators), widest, estimators)

    def obstacle(self, study: Study) -> str | None:
        if self.estimators and not suited(self.estimators, study.target.family):
            return f"it is not made for {study.target.family.task}"
        if study.width > self.widest:
            return f"it is too slow past {self.widest} columns and levels"
        if self.is_neural and not (find_spec("jax") and find_spec("optax")):
            return "it needs nanlearn[neural]"
        return None


def constant(split: Split) -> Floats:
    family, data = split.training.task.family, split.training.data
    return family.outputs(np.tile(family.constant(data.y, data.weight), (len(split.held), 1)))


def gaps_alone(split: Split) -> Floats:
    """A linear model that sees which cells are missing, and no values."""
    data, task = split.training.data, split.training.task
    gaps = are_empty(data.X)
    if not (varying := gaps.any(axis=0) & ~gaps.all(axis=0)).any():
        return constant(split)
    masks, task = replace(data, X=1.0 * gaps[:, varying]), task._replace(levels=(0,) * int(varying.sum()))
    held = Rows(1.0 * are_empty(split.held.values[:, varying]))
    return _smoothed(fit_impute_then(masks, task, "mean", "ridge", mask=False).predict(held), split)


def imputed(split: Split, imputer: str, mask: bool = False) -> Floats:
    training = split.training
    predictor = fit_impute_then(training.data, training.task, imputer, "ridge", mask)
    return _smoothed(training.model(predictor).outputs(split.held), split)


def _fitted(estimators: tuple[Any, ...], split: Split) -> Floats:
    assert split.training.target
    training = replace(split.training, target=plain_target(split.training.target))
    estimator = suited(estimators, training.task.family)().fit(training, None)
    return _smoothed(estimator.model_.outputs(split.held), split)


def _smoothed(outputs: Floats, split: Split) -> Floats:
    """A class that the training rows lack gets the constant's small chance, so that its loss is finite."""
    unseen = ~split.training.task.family.ideal_outputs(split.training.data.y).any(axis=0)
    least = constant(split) * unseen * bool(split.training.target and split.training.target.labels)
    return least + outputs * (1 - least.sum(axis=1, keepdims=True))


def _boosted(split: Split) -> Floats:
    """LightGBM, which sends gaps down the better branch. Training rows choose its number of rounds."""
    try:
        import lightgbm
    except OSError as error:
        raise ImportError(
            "LightGBM, which Auto is compared with, could not load the system's OpenMP library. "
            "Install it with `apt install libgomp1`, or `brew install libomp` on macOS."
        ) from error

    data, (levels, family), fold = split.training.data, split.training.task, split.inner_fold(STOPPING_PARTS)
    objective, start = family.lightgbm_objective(), family.constant(data.y, data.weight)
    weight, categories = data.weight / data.weight.mean(), np.flatnonzero(levels).tolist()

    def among(rows: Any, scores: Floats) -> tuple[Floats, Floats, Floats]:
        """For a family that LightGBM does not know, labels are the rows' positions."""
        chosen = rows.get_label().astype(np.int64)
        return data.y[chosen], start + scores.reshape(len(chosen), -1), weight[chosen]

    def gradients(scores: Floats, rows: Any) -> tuple[Floats, ...]:
        y, whole, own = among(rows, scores)
        residuals, curvature = family.derivatives(y, whole)
        return tuple((own[:, None] * each).reshape(scores.shape) for each in (-residuals, curvature))

    def deviance(scores: Floats, rows: Any) -> tuple[str, float, bool]:
        y, whole, own = among(rows, scores)
        return "deviance", float(own @ family.deviance(y, whole)), False

    parameters = objective or {"objective": gradients, "num_class": family.n_scores, **BOUNDED_STEPS}
    parameters |= {"learning_rate": RATE, "seed": split.seed, "num_threads": 1, "force_col_wise": True}
    parameters |= {"verbosity": -1, "feature_pre_filter": bool(objective)}
    labels = data.y if objective else np.arange(len(data))
    rows = lightgbm.Dataset(
        data.X,
        labels,
        weight=weight,
        categorical_feature=categories,
        params=parameters if objective else parameters | {"objective": "none"},
    )
    search = lightgbm.train(
        parameters,
        rows.subset(fold.train.tolist()),
        MOST_ROUNDS,
        valid_sets=[rows.subset(fold.held.tolist())],
        feval=None if objective else deviance,
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False), lambda _: checkpoint()],
    )
    booster = lightgbm.train(
        parameters, rows, max(search.best_iteration, 1), callbacks=[lambda _: checkpoint()]
    )
    scores = np.reshape(
        booster.predict(split.held.values, raw_score=True, num_threads=1), (len(split.held), -1)
    )
    return _smoothed(family.outputs(scores if objective else start + scores), split)


def _boosted_after_means(split: Split) -> Floats:
    """A category keeps its gaps, as a level."""
    data = split.training.data
    means = np.nansum(data.X, axis=0) / np.maximum(np.sum(~np.isnan(data.X), axis=0), 1)
    means[np.flatnonzero(split.training.task.levels)] = np.nan
    train, held = (np.where(np.isnan(cells), means, cells) for cells in (data.X, split.held.values))
    training = replace(split.training, data=replace(data, X=train))
    return _boosted(replace(split, training=training, held=Rows(held)))


STRATEGIES = (
    Strategy(CONSTANT, constant),
    Strategy("mean imputation + linear", partial(imputed, imputer="mean"), 6000),
    Strategy("mean imputation + mask + linear", partial(imputed, imputer="mean", mask=True), 3000),
    Strategy("Gaussian imputation + linear", partial(imputed, imputer="gaussian"), WIDEST_GAUSSIAN),
    Strategy("MICE + linear", partial(imputed, imputer="mice"), 50),
    Strategy.of("pattern by pattern", 500, PatternRegressor, PatternClassifier),
    Strategy.of("zero imputation + SGD", np.inf, ZeroImputedSGDRegressor),
    Strategy.of("NeuMiss", 50, NeuMissRegressor, NeuMissClassifier)._replace(is_neural=True),
    Strategy("boosted trees", _boosted),
    Strategy("mean imputation + boosted trees", _boosted_after_means),
)
