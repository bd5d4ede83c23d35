from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from twins import family_of

from nanlearn.core.data import Dataset
from nanlearn.heads import growth
from nanlearn.heads.booster import Booster, TreeParameters
from nanlearn.heads.forest import Features

PLAIN = TreeParameters(leaves=12, rate=0.1, share=1, smoothing=0, penalty=1e-9)


def booster_on(X, y, parameters=PLAIN, n_classes=0, weight=None):
    data, family = Dataset(X, y, np.ones(len(y)) if weight is None else weight), family_of(n_classes)
    columns, scores = np.ascontiguousarray(X.T, np.float32), np.zeros((len(y), family.n_scores))
    return Booster(columns, len(columns), data, scores, family, parameters, 0)


def curved(n, width=5, n_classes=0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width))
    y = 2 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 2 * (X[:, -1] > 1) + rng.normal(size=n)
    X[:, 1:3][rng.random((n, 2)) < 0.2] = np.nan
    return X, np.digitize(y, [0, 1.5][: n_classes - 1]) * 1.0 if n_classes else y


@pytest.mark.parametrize("n_classes", [0, 2])
def test_each_leaf_takes_its_weighted_newton_step(n_classes):
    X, y = curved(500, n_classes=n_classes)
    weight = np.random.default_rng(1).uniform(0.2, 3, len(y))
    steps = booster_on(X, y, replace(PLAIN, penalty=2), n_classes, weight).grow(1).scores(Features(X))[:, 0]
    residuals, curvature = (y - 0.5, 0.25) if n_classes else (y, 1.0)
    assert len(np.unique(steps)) == PLAIN.leaves
    for step in np.unique(steps):
        own = weight * (steps == step)
        assert step == pytest.approx(0.1 * own @ residuals / (curvature * own.sum() + 2), rel=1e-5)


def test_smoothing_pulls_a_leaf_toward_its_parent():
    X, y = np.repeat([[0.0], [1.0]], [30, 10], axis=0), np.repeat([0.0, 2.0], [30, 10])
    forest = booster_on(X, y, replace(PLAIN, smoothing=10)).grow(1)
    assert_allclose(
        forest.scores(Features([[0], [0.24], [0.76], [1]]))[:, 0], [0.0125, 0.0125, 0.125, 0.125], 1e-6
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_forest_sends_training_rows_where_growth_did(n_classes):
    X, y = curved(700, 20, n_classes)
    X[:, 3:] = X[:, 3:].round()
    booster = booster_on(X, y, n_classes=n_classes)
    assert_allclose(booster.grow(9).scores(Features(X)), booster.scores, atol=1e-6)


def test_no_leaf_has_too_few_rows():
    X, y = curved(300)
    steps = booster_on(X, y, replace(PLAIN, leaves=200, leaf_rows=7)).grow(1).scores(Features(X))
    assert np.unique(steps, return_counts=True)[1].min() == 7


@pytest.mark.parametrize("share", [0.03, 0.97])
def test_a_yes_no_column_is_split_whichever_answer_is_rare(share):
    X = 1.0 * (np.random.default_rng(0).random((400, 16)) < share)
    forest = booster_on(X, X[:, 5] - share, replace(PLAIN, leaves=2, rate=0.01)).grow(20)
    assert set(forest.feature[forest.roots]) == {5}


def test_gaps_can_be_split_from_values():
    X = np.random.default_rng(0).normal(size=(400, 1))
    X[:100] = np.nan
    forest = booster_on(X, 1.0 * np.isnan(X[:, 0]), replace(PLAIN, rate=0.3)).grow(30)
    assert_allclose(forest.scores(Features([[np.nan], [0], [-1.5]]))[:, 0], [1, 0, 0], atol=0.01)


def test_constant_features_give_the_mean():
    forest = booster_on(np.ones((50, 2)), np.arange(50) / 49, replace(PLAIN, rate=0.5)).grow(30)
    assert_allclose(forest.scores(Features([[7, 7]])), 0.5, rtol=1e-5)


@pytest.mark.parametrize(("n", "n_classes"), [(2000, 0), (2000, 2), (2000, 3), (3 * growth.SCANNED_ROWS, 0)])
def test_it_predicts_as_well_as_scikit_learns_boosting(n, n_classes):
    (X, y), (new, truth), family = (
        curved(n, 20, n_classes),
        curved(4000, 20, n_classes, 1),
        family_of(n_classes),
    )
    ours = booster_on(X, y, replace(PLAIN, penalty=1), n_classes).grow(60).scores(Features(new))
    kind = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
    peer = kind(max_iter=60, max_leaf_nodes=12, early_stopping=False, max_bins=63).fit(X, y)
    theirs = peer.predict_proba(new)[:, :] if n_classes else peer.predict(new)[:, None]
    assert family.loss(truth, family.outputs(ours)).mean() < 1.05 * family.loss(truth, theirs).mean()
