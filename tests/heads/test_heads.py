import numpy as np
import pytest
import twins
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import multivariate_normal
from twins import family_of

from nanlearn.beliefs.encoder import fit_encoder
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.model import BeliefModel, BeliefSpec, fit_beliefs
from nanlearn.core.data import Dataset, Rows
from nanlearn.families import Binary, SquaredError, Task
from nanlearn.heads import head as head_module
from nanlearn.heads.booster import TreeParameters
from nanlearn.heads.discriminant import discriminant_stages
from nanlearn.heads.fourier import FourierHead, fourier_stages
from nanlearn.heads.head import ConditionedRows, Training
from nanlearn.heads.linear import LinearHead, linear_stages
from nanlearn.heads.log_link import log_link_stages
from nanlearn.heads.patterns import pattern_stages
from nanlearn.heads.projection import ProjectionHead
from nanlearn.heads.projection_fit import projection_stages
from nanlearn.heads.tree_features import fit_tree_features
from nanlearn.heads.trees import tree_stages


def training_on(X, y, levels=None, n_classes=0):
    data, task = Dataset(X, y, np.ones(len(y))), Task(levels or (0,) * X.shape[1], family_of(n_classes))
    training = Training(data, task, fit_beliefs(data, task, BeliefSpec()))
    return training, next(linear_stages(training)).build()


def test_heads_are_their_complete_row_model_averaged_over_the_belief():
    rng = np.random.default_rng(3)
    Z, mean, covariance = twins.correlated(rng, 200, 4, rate=0.5)
    beliefs = BeliefModel(fit_encoder(Z, np.ones(200), (0,) * 4), Gaussian(mean, covariance))
    given = ConditionedRows.of(Rows(Z[:8]), beliefs)
    draws = np.array(
        [
            rng.multivariate_normal(*twins.condition(z, mean, covariance), 100_000)
            for z in beliefs.encoder.encode(Rows(Z[:8]))
        ]
    )

    slopes, U, frequencies = rng.normal(size=(4, 1)), rng.normal(size=(4, 2)) / 2, rng.normal(size=(2, 5))
    amplitudes, zero = rng.normal(size=(10, 1)), np.zeros(1)
    values = (
        draws @ slopes
        + np.concatenate([np.cos(draws @ U @ frequencies), np.sin(draws @ U @ frequencies)], axis=2)
        @ amplitudes
    )
    linear = LinearHead(slopes, zero, SquaredError())
    index = ProjectionHead(linear, U, frequencies, np.vstack([slopes, amplitudes]), zero)
    assert_allclose(
        FourierHead(linear, U @ frequencies, amplitudes, zero).scores(given),
        values.mean(axis=1),
        atol=0.04,
    )
    assert_allclose(index.scores(given), values.mean(axis=1), atol=0.04)
    assert_allclose(index.variance(given), values.var(axis=1)[:, 0], rtol=0.6, atol=1e-6)
    logistic = LinearHead(slopes, zero, Binary()).scores(given)
    assert_allclose(expit(logistic), expit(draws @ slopes).mean(axis=1), atol=0.015)


def test_the_discriminant_head_gives_the_posterior_of_the_recorded_cells():
    rng = np.random.default_rng(11)
    centres, y, covariance = 1.5 * rng.normal(size=(5, 3)), rng.integers(5, size=9000), 0.5 + 0.5 * np.eye(3)
    X = centres[y] + rng.multivariate_normal(np.zeros(3), covariance, 9000)
    X[:, 1:][rng.random((9000, 2)) < 0.4] = np.nan
    training, base = training_on(X, 1.0 * y, n_classes=5)
    head = next(discriminant_stages(training, base)).build()
    chances = training.family.outputs(head.scores(ConditionedRows.of(Rows(X[:30]), training.fit.model)))
    for x, ours in zip(X, chances, strict=False):
        o = ~np.isnan(x)
        densities = multivariate_normal(x[o], covariance[np.ix_(o, o)]).pdf(centres[:, o])
        assert_allclose(ours, densities / densities.sum(), atol=0.05)


def test_the_projection_head_finds_a_hidden_direction():
    rng = np.random.default_rng(4)
    X, direction = rng.normal(size=(3000, 8)), np.array([1, -1, 1, 0, 0, 1, 0, 0]) / 2
    y = np.abs(X @ direction) + 0.1 * rng.normal(size=3000)
    training, base = training_on(np.where(rng.random(X.shape) < 0.2, np.nan, X), y)
    found = next(projection_stages(training, base)).build().projections[:, 0]
    assert abs(found @ direction) / np.linalg.norm(found) > 0.999


@pytest.mark.parametrize("stages", [fourier_stages, projection_stages, pattern_stages])
def test_a_head_chosen_on_a_sample_learns_from_every_row(stages, monkeypatch):
    monkeypatch.setattr(head_module, "TUNING_ROWS", 400)
    rng = np.random.default_rng(5)
    X = rng.normal(size=(12_000, 3))
    X[rng.random(12_000) < 0.4, 2] = np.nan
    signal = X[:, 0] * np.where(np.isnan(X[:, 2]), 1, -1) if stages is pattern_stages else np.sin(2 * X[:, 0])
    training, base = training_on(X, signal + 0.7 * rng.normal(size=12_000))
    stage = list(stages(training, base))[0 if stages is projection_stages else -1]
    given = ConditionedRows.of(Rows(X), training.fit.model)
    on_sample, on_all = (
        np.mean((scores(given)[:, 0] - signal) ** 2) for scores in (stage.scores, stage.build().scores)
    )
    assert on_all < 0.5 * on_sample


def test_an_unavailable_cell_averages_the_patterns_that_the_row_could_be_in():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(4000, 2))
    X[:1000, 1] = np.nan
    training, base = training_on(X, 2.0 * np.isnan(X[:, 1]) + 0.1 * rng.normal(size=4000))
    head = list(pattern_stages(training, base))[-1].build()
    rows = Rows(np.array([[0, 0], [0, np.nan], [0, np.nan]]), np.array([[0, 0], [0, 0], [0, 1]], bool))
    assert_allclose(head.scores(ConditionedRows.of(rows, training.fit.model))[:, 0], [0, 2, 0.5], atol=0.05)


def test_trees_average_over_an_unavailable_cell_given_the_rest_of_the_row():
    rng = np.random.default_rng(8)
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000)
    training, base = training_on(X, 1.0 * (X[:, 0] > 0))
    stages = tree_stages(training, base, parameters=TreeParameters(4, 0.3, 1.0, 0, 1))
    rows = Rows(np.array([[0, -0.75], [0, 0], [0, 0.75]])).blank(np.array([True, False]))
    scores = next(stages).build().scores(ConditionedRows.of(rows, training.fit.model))
    assert_allclose(scores[:, 0], [0.159, 0.5, 0.841], atol=0.06)


def test_a_levels_effect_does_not_give_away_its_own_rows_target():
    rng = np.random.default_rng(9)
    X, y = rng.integers(300, size=(900, 1)).astype(float), rng.normal(size=900)
    training, base = training_on(X, y, levels=(300,))
    reader, columns = fit_tree_features(training, base)
    features = columns.T
    later = reader.of(Rows(X), training.sample.given.belief.mean)
    assert abs(np.corrcoef(features[:, 0], y)[0, 1]) < 0.1 < 0.4 < np.corrcoef(later[:, 0], y)[0, 1]


def test_a_log_link_finds_the_mean_of_effects_that_multiply():
    rng = np.random.default_rng(11)
    X, new = rng.normal(size=(2, 3000, 3))
    mean, expected = (np.exp(rows @ [0.6, -0.4, 0.3]) - 1 for rows in (X, new))
    training, base = training_on(X, (mean + 1) * rng.gamma(20, 1 / 20, len(X)) - 1)
    given, stage = ConditionedRows.of(Rows(new), training.fit.model), next(log_link_stages(training, base))
    scores = stage.build().scores(given)
    assert_allclose(stage.scores(given), scores)
    assert np.mean((scores[:, 0] - expected) ** 2) < 0.05 * np.mean(
        (base.scores(given)[:, 0] - expected) ** 2
    )


def test_heads_share_what_they_work_out_once():
    training, base = training_on(np.eye(5), np.arange(5.0))
    given = training.sample.given
    assert given.once(base.scores) is given.once(base.scores)
    assert_array_equal(given.once(base.variance), base.variance(given))
