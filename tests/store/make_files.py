"""Save a model file of every estimator in the current format's folder, with what it says of some rows.

    python tests/store/make_files.py

Released files are never made again, so this only adds those that do not exist. To cover a new estimator
or a new stored class, add a case.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import nanlearn
from nanlearn.beliefs.model import BeliefSpec, fit_beliefs
from nanlearn.core.data import Dataset
from nanlearn.ensemble.model import Fallback, Member
from nanlearn.families import SquaredError, Task
from nanlearn.heads.discriminant import discriminant_stages
from nanlearn.heads.fourier import fourier_stages
from nanlearn.heads.head import Training
from nanlearn.heads.linear import linear_stages
from nanlearn.heads.log_link import log_link_stages
from nanlearn.heads.mixture import mixture_stages
from nanlearn.heads.patterns import pattern_stages
from nanlearn.heads.projection_fit import projection_stages
from nanlearn.heads.trees import CORRECTING, tree_stages
from nanlearn.store.archive import FORMAT

FOLDER = Path(__file__).with_name(f"format_{FORMAT}")
sys.path.insert(0, str(FOLDER.parents[1]))

from every_estimator import NAMES, QUICK, censored, is_survival, make, patients  # noqa: E402
from released import answers, asked_rows  # noqa: E402


def table(n_rows, seed):
    """Every kind of column."""
    X, y = patients(n_rows, seed)
    rng = np.random.default_rng([seed, 1])
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(365, size=n_rows), "D")
    wait = pd.to_timedelta(rng.integers(600, size=n_rows), "min")
    return X.assign(seen=seen, wait=wait, smokes=rng.random(n_rows) < 0.3), y


X, Y = table(300, seed=0)


def fitted(name, n_classes=2, ordered=False, **parameters):
    estimator = make(name, **QUICK.get(name, {}) | parameters)
    labels = np.array(["low", "high", "higher"])[pd.qcut(Y, n_classes, labels=False)]
    if ordered:
        labels = pd.Categorical(labels, ["low", "high", "higher"], ordered=True)
    return estimator.fit(
        X, labels if is_classifier(estimator) else censored(Y) if is_survival(estimator) else Y
    )


def with_groups():
    """Each patient comes three times, and `wait` then tells them apart."""
    visits = np.tile(np.arange(100), 3)
    return make("GaussianRegressor").fit(X.assign(wait=X.wait.to_numpy()[visits]), Y[visits])


def with_a_discriminant():
    estimator = fitted("GaussianClassifier", n_classes=3)
    model, ensemble = estimator.model_, estimator.model_.predictor
    data = Dataset(model.schema.encode(X).values, 1.0 * pd.qcut(Y, 3, labels=False), np.ones(len(Y)))
    task = Task(model.schema.levels, ensemble.family)
    training = Training(data, task, fit_beliefs(data, task, BeliefSpec()))
    head = next(discriminant_stages(training, next(linear_stages(training)).build())).build()
    blend = replace(ensemble.blend, members=(Member(training.fit.model, (head,)),))
    estimator.model_ = replace(model, predictor=replace(ensemble, blend=blend))
    return estimator


def with_every_head():
    """Auto keeps only the heads that help, so this blend is put together by hand."""
    estimator = fitted("AutoRegressor")
    model, ensemble = estimator.model_, estimator.model_.predictor
    data = Dataset(
        model.schema.encode(X).values, (Y - ensemble.units.centre) / ensemble.units.scale, np.ones(len(Y))
    )
    task = Task(model.schema.levels, SquaredError())
    training = Training(data, task, fit_beliefs(data, task, BeliefSpec("mask", "softened")))

    def first(stages):
        return next(stages).build()

    linear = first(linear_stages(training))
    heads = (
        linear,
        *(first(stages(training, linear)) for stages in (pattern_stages, projection_stages, fourier_stages)),
        first(tree_stages(training, linear, linear, parameters=CORRECTING)),
        first(tree_stages(training, linear, parameters=CORRECTING)),
        first(log_link_stages(training, linear)),
    )
    without_age = first(tree_stages(training, linear, parameters=CORRECTING, without=0))
    beliefs = training.fit.model
    blend = replace(
        ensemble.blend,
        members=(Member(beliefs, heads),),
        weights=np.full(len(heads), 1 / len(heads)),
        fallbacks=(Fallback(0, beliefs, without_age, 0.5),),
    )
    estimator.model_ = replace(model, predictor=replace(ensemble, blend=blend))
    return estimator


def with_mixtures():
    estimator = fitted("GaussianRegressor")
    model, ensemble = estimator.model_, estimator.model_.predictor
    data = ensemble.units.standardise(Dataset(model.schema.encode(X).values, Y, np.ones(len(Y))))
    task = Task(model.schema.levels, ensemble.family)
    training = Training(data, task, fit_beliefs(data, task, BeliefSpec("mixture", "softened")))
    head = next(mixture_stages(training, next(linear_stages(training)).build())).build()
    blend = replace(ensemble.blend, members=(Member(training.fit.model, (head,)),))
    estimator.model_ = replace(model, predictor=replace(ensemble, blend=blend))
    return estimator


def imputer_with_clusters():
    """Of rows that come in tens."""
    return nanlearn.AutoImputer().fit(X.iloc[np.arange(600) // 10])


CASES = {name: lambda name=name: fitted(name) for name in NAMES} | {
    "every-head": with_every_head,
    "mixtures": with_mixtures,
    "groups": with_groups,
    "discriminant": with_a_discriminant,
    "three-classes": lambda: fitted("AutoClassifier", n_classes=3),
    "ordered-classes": lambda: fitted("AutoClassifier", n_classes=3, ordered=True),
    "tweedie": lambda: fitted("AutoRegressor", loss="tweedie"),
    "recalibrated": lambda: nanlearn.recalibrate(fitted("GaussianRegressor"), X, 2 * Y),
    "recalibrated-classes": lambda: nanlearn.recalibrate(
        fitted("GaussianClassifier"), X, np.where(Y > 2, "high", "low")
    ),
    "self-masking": lambda: fitted("GaussianRegressor", mechanism="self-masking", margins="log"),
    "factor": lambda: fitted("GaussianRegressor", mechanism="factor", margins="normal"),
    "clusters": imputer_with_clusters,
    "skips": lambda: nanlearn.AutoImputer(not_applicable="empty").fit(
        X.assign(age=X.age.mask(X.ward == "day"))
    ),
    "low-rank": lambda: fitted("NeuMissRegressor", form="low-rank"),
    "mean-fill": lambda: fitted("ImputeThenRegress", imputer="mean"),
    "chained-fill": lambda: fitted("ImputeThenRegress", imputer="mice"),
}


def main():
    warnings.simplefilter("ignore")
    FOLDER.mkdir(exist_ok=True)
    rows = asked_rows()
    unavailable = np.random.default_rng(0).random(rows.shape) < np.linspace(0.1, 1, len(rows))[:, None]
    for case, fit in CASES.items():
        model_path, answers_path = FOLDER / f"{case}.nanlearn", FOLDER / f"{case}.npz"
        if model_path.exists() or answers_path.exists():
            print(f"{case} exists, and is left as it is.")
            continue
        estimator = fit()
        np.savez_compressed(answers_path, unavailable=unavailable, **answers(estimator, rows, unavailable))
        nanlearn.save(estimator, model_path)
        print(f"{case}: {model_path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
