"""Auto and its parts against problems whose Bayes predictor is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from nanlearn import (
    AutoClassifier,
    AutoRegressor,
    FourierRegressor,
    GaussianClassifier,
    GaussianImputer,
    GaussianRegressor,
    InputError,
)
from nanlearn import simulate as sim
from nanlearn.ensemble import cross_validation
from nanlearn.estimators import fit_on_folds

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

DISTRIBUTION = sim.Gaussian.random(6, seed=11)
MECHANISMS = {
    "MCAR": sim.MCAR(0.35),
    "MAR": sim.LogisticMAR(0.35),
    "self-masking": sim.ProbitSelfMasking(0.35),
}


@pytest.mark.parametrize("target", [sim.Linear(), sim.Bowl()], ids=["linear", "bowl"])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_auto_is_near_bayes_and_covers_for_every_number_of_gaps(mechanism, target):
    problem = sim.Problem(DISTRIBUTION, MECHANISMS[mechanism], target)
    model, (X, y) = AutoRegressor().fit(*problem.sample(6000)), problem.sample(20_000)
    assert problem.excess_risk(model.predict, X[:3000]) < 0.01 * problem.signal_variance

    (lower, upper), gaps = model.predict_interval(X).T, np.isnan(X).sum(axis=1)
    frequent = np.flatnonzero(np.bincount(gaps) >= 2000)
    assert len(frequent) >= 3
    for count in frequent:
        assert 0.87 < ((lower <= y) & (y <= upper))[gaps == count].mean() < 0.93


def test_a_failed_sensor_gets_the_bayes_answer_and_an_honest_interval():
    problem = sim.Problem(sim.Gaussian.toeplitz(4, 0.5), sim.MCAR(0.0), sim.Linear(), noise=0.1)
    model, (X, y) = AutoRegressor().fit(*problem.sample(3000)), problem.sample(5000)
    widths = []
    for lost in (0, 1, 3):
        X[:, :lost] = np.nan
        lower, upper = model.predict_interval(X).T
        assert 0.87 < np.mean((lower <= y) & (y <= upper)) < 0.93
        widths.append(np.mean(upper - lower))
    assert widths[0] < widths[1] / 1.5 < widths[2] / 3


def test_an_absent_cell_informs_and_an_unavailable_one_does_not():
    rng = np.random.default_rng(0)
    ill = rng.random(3000) < 0.25
    X = pd.DataFrame({"age": rng.normal(size=3000), "dose": np.where(ill, rng.normal(size=3000), np.nan)})
    model = AutoRegressor().fit(X, X.age + 4 * ill + 0.3 * rng.normal(size=3000))
    row = pd.DataFrame({"age": [0.0], "dose": [np.nan]})
    assert_allclose([model.predict(row)[0], model.predict(row, unavailable=["dose"])[0]], [0, 1], atol=0.2)
    assert (
        model.predict_interval(row)[0, 1] < 1 < 3.5 < model.predict_interval(row, unavailable=["dose"])[0, 1]
    )


def test_intervals_follow_skewed_and_uneven_noise():
    rng = np.random.default_rng(1)
    X = rng.uniform(-1, 1, (6000, 3))
    model = AutoRegressor().fit(X, X[:, 0] + np.exp(X[:, 1]) * (rng.exponential(size=6000) - 1))
    rows = np.array([[0, -0.7, 0], [0, 0.7, 0]])
    expected = np.exp(rows[:, 1:2]) * (-np.log([0.95, 0.05]) - 1)
    assert_allclose(model.predict_interval(rows), expected, rtol=0.2)


def test_probabilities_are_near_bayes_and_sets_cover():
    problem = sim.Problem(DISTRIBUTION, MECHANISMS["self-masking"], sim.Binary())
    model, (X, y) = AutoClassifier().fit(*problem.sample(4000)), problem.sample(5000)
    assert problem.excess_risk(model.predict_proba(X)[:, 1], X) < 0.002
    for unavailable in (None, np.tile([True] * 4 + [False] * 2, (5000, 1))):
        sets = model.predict_set(X, 0.95, unavailable)
        assert 0.93 < sets[np.arange(5000), y.astype(int)].mean() < 0.975


def test_noise_is_not_mistaken_for_skill():
    rng = np.random.default_rng(2)
    X = np.where(rng.random((300, 30)) < 0.4, np.nan, rng.normal(size=(300, 30)))
    y = rng.normal(size=300)
    model = AutoRegressor().fit(X, y)
    assert model.held_out_loss_ > 0.95 * y.var()
    assert sum(trial.weight for trial in model.trials_) == pytest.approx(1)


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_keep_a_patients_visits_from_scoring_each_other(cv):
    rng = np.random.default_rng(3)
    patient = np.repeat(np.arange(60), 8)
    X, y = rng.normal(size=(60, 3))[patient] + 0.01 * rng.normal(size=(480, 3)), rng.normal(size=60)[patient]
    assert AutoRegressor(cv=cv).fit(X, y, groups=patient).held_out_loss_ > 0.7 * y.var()
    assert AutoRegressor(cv=2, detect=()).fit(X, y).held_out_loss_ < 0.3 * y.var()


def test_replicate_measurements_do_not_score_each_other():
    rng = np.random.default_rng(8)
    X, y = np.tile(rng.normal(size=(300, 3)), (2, 1)), np.tile(rng.normal(size=300), 2)
    assert AutoRegressor().fit(X, y + 0.05 * rng.normal(size=600)).held_out_loss_ > 0.85 * y.var()


@pytest.mark.parametrize("column", ["level", "ward"])
def test_one_gap_in_training_does_not_give_an_outage_a_meaning(column):
    rng = np.random.default_rng(9)
    X = pd.DataFrame({"level": rng.normal(size=3000), "ward": rng.choice(["icu", "day"], 3000)})
    y = X.level + 2 * (X.ward == "icu") + 0.3 * rng.normal(size=3000)
    X.loc[0, column] = None
    model, outage = AutoRegressor().fit(X[:1000], y[:1000]), X[1000:].assign(**{column: np.nan})
    lower, upper = model.predict_interval(outage).T
    assert 0.86 < np.mean((lower <= y[1000:]) & (y[1000:] <= upper)) < 0.98
    assert column in model.flags(outage)[0]


def test_losing_a_useless_column_hardly_changes_an_interval():
    rng = np.random.default_rng(10)
    X = rng.normal(size=(2000, 3))
    model = AutoRegressor().fit(X, 2 * X[:, 0] + np.exp(X[:, 1] / 2) * rng.normal(size=2000))
    widths = [
        np.diff(model.predict_interval(X[:200], unavailable=lost))
        for lost in (None, np.tile([0, 0, 1], (200, 1)) > 0)
    ]
    assert_allclose(widths[1], widths[0], rtol=0.2)


def test_trees_survive_the_loss_of_a_column_that_others_determine_non_linearly():
    rng = np.random.default_rng(11)
    X = rng.uniform(-2, 2, (2400, 6))
    X[:, 0] = np.floor(X[:, 1] ** 2)
    y = 2 * X[:, 0] + np.sum(np.floor(2 * X[:, 2:]) % 2, axis=1) + 0.1 * rng.normal(size=2400)
    model = AutoRegressor(cv=2).fit(X[:1800], y[:1800])
    X[:, 0] = np.nan
    assert model.score(X[1800:], y[1800:]) > 0.85


def test_intervals_cover_with_more_columns_than_rows():
    rng, hits = np.random.default_rng(12), []
    for _ in range(4):
        X = rng.normal(size=(560, 100))
        y = X[:, 0] + rng.normal(size=560)
        lower, upper = AutoRegressor().fit(X[:60], y[:60]).predict_interval(X[60:]).T
        hits.append((lower <= y[60:]) & (y[60:] <= upper))
    assert np.mean(hits) > 0.85


def test_a_table_wider_than_a_full_covariance_allows_is_near_bayes():
    problem = sim.Problem(sim.Factors.random_features(1100, 5), sim.MCAR(0.4), sim.Linear())
    model, (X, _) = AutoRegressor(cv=2).fit(*problem.sample(200)), problem.sample(100)
    assert problem.excess_risk(model.predict, X) < 0.02 * problem.signal_variance


def test_time_order_scores_only_the_future():
    walk = np.random.default_rng(4).normal(size=600).cumsum()
    forward, shuffled = (AutoRegressor(cv=cv).fit(np.arange(600.0)[:, None], walk) for cv in ("time", 2))
    assert forward.held_out_loss_ > 3 * shuffled.held_out_loss_


def test_weights_move_the_answer_as_they_should():
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(1500, 2)), rng.random(1500) < 0.2
    assert_allclose(
        AutoClassifier(class_weight="balanced").fit(X, y).predict_proba(X).mean(axis=0), 0.5, atol=0.03
    )
    assert_allclose(
        AutoRegressor().fit(X, y * 1.0, np.where(y, 4e-4, 1e-4)).predict(X).mean(), 0.5, atol=0.04
    )


def test_a_spent_time_budget_still_gives_a_model():
    X, y = sim.Problem(DISTRIBUTION, MECHANISMS["MCAR"], sim.Linear()).sample(500)
    model = AutoRegressor(time_budget=1e-6).fit(X, y)
    assert len(model.trials_) <= 2
    assert model.score(X, y) > 0.5


@pytest.mark.parametrize("cv", [None, [(np.arange(400), np.arange(400, 600))]], ids=["folds", "one fold"])
def test_the_fit_does_not_depend_on_the_thread_count(cv):
    X, y = sim.Problem(DISTRIBUTION, MECHANISMS["MAR"], sim.Break()).sample(600)
    one, two = (AutoRegressor(cv=cv, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(one.predict(X), two.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        AutoRegressor(cv=1),
        AutoRegressor(cv="later"),
        AutoRegressor(cv=[([0, 1], [1, 2])]),
        AutoRegressor(cv=[([0, 1], [99])]),
        AutoRegressor(cv=GroupKFold(2)),
        AutoRegressor(time_budget=-1),
        AutoClassifier(class_weight={0: "high"}),
        AutoClassifier(class_weight={7: 2.0}),
        GaussianRegressor(mechanism="mnar"),
        GaussianRegressor(margins="ranks"),
    ],
    ids=repr,
)
def test_a_bad_setting_is_named(model):
    (name,) = (key for key, value in model.get_params().items() if value != type(model)().get_params()[key])
    with pytest.raises(InputError, match=name):
        clone(model).fit(np.eye(6), [0, 1] * 3)


def test_the_gaussian_regressor_recovers_complete_data_coefficients_under_a_detection_limit():
    rng = np.random.default_rng(6)
    complete = rng.multivariate_normal([10, 0, -5], 4 * (0.5 + 0.5 * np.eye(3)), 6000)
    y = 7 + complete @ [1, -2, 0.5] + rng.normal(size=6000)
    model = GaussianRegressor().fit(np.where(complete < [9, -1, -np.inf], np.nan, complete), y)
    assert model.mechanism_ == "self-masking"
    assert_allclose(model.coef_, [1, -2, 0.5], atol=0.04)
    assert_allclose(model.intercept_, 7, atol=0.5)


def test_log_normal_columns_under_detection_limits_are_understood():
    problem = sim.Problem(
        DISTRIBUTION, sim.ProbitSelfMasking(0.25, slope=-5), sim.Linear(), margins=sim.Margins.skewed()
    )
    model, (X, _) = GaussianRegressor().fit(*problem.sample(4000)), problem.sample(2000)
    assert problem.excess_risk(model.predict, X) < 0.002 * problem.signal_variance


def test_the_fourier_regressor_beats_the_chained_oracle():
    problem = sim.Problem(DISTRIBUTION, sim.MCAR(0.5), sim.Bowl())
    model, (X, _) = FourierRegressor().fit(*problem.sample(4000)), problem.sample(3000)
    assert problem.excess_risk(model.predict, X) < 0.5 * problem.excess_risk(problem.chained_oracle, X)


def test_multiple_imputations_keep_the_variance_that_single_ones_lose():
    rng = np.random.default_rng(7)
    complete = rng.multivariate_normal([0, 100], [[1, 5], [5, 100]], 8000)
    X = pd.DataFrame(complete, columns=["a", "b"]).assign(ward=rng.choice(["x", "y"], 8000, p=[0.7, 0.3]))
    X.loc[X.a > 0, ["b", "ward"]] = None
    imputer = GaussianImputer().fit(X)
    assert_allclose(imputer.mean_[:2], [0, 100], atol=0.6)
    assert_allclose(imputer.covariance_[:2, :2], [[1, 5], [5, 100]], rtol=0.1)
    first, second = imputer.sample(X, 2)
    assert imputer.transform(X).b.var() < 75
    assert_allclose([first.b.var(), (first.ward == "y").mean()], [100, 0.3], rtol=0.1)
    assert_array_equal(first.b == second.b, X.b.notna())


def test_a_long_table_is_searched_on_a_part_and_refitted_on_all(monkeypatch):
    monkeypatch.setattr(fit_on_folds, "MAX_SEARCH_ROWS", 400)
    problem = sim.Problem(DISTRIBUTION, MECHANISMS["MCAR"], sim.Linear())
    (X, y), X_new = problem.sample(12_000), problem.sample(2000)[0]
    long, short = (problem.excess_risk(AutoRegressor().fit(X[:n], y[:n]).predict, X_new) for n in (None, 400))
    assert long < 0.2 * short


def test_rows_that_alternate_between_two_kinds_teach_both():
    def rows(n, seed):
        U, is_odd = np.random.default_rng(seed).normal(size=(n, 3)), np.arange(n) % 2 == 1
        X = np.column_stack([np.where(is_odd, np.exp(U[:, 0]), np.nan), np.exp(U[:, 1])])
        return X, 2 * U[:, 0] * is_odd + U[:, 1] + 0.3 * U[:, 2]

    model, (X, y) = AutoRegressor().fit(*rows(30_000, 0)), rows(4000, 1)
    assert np.mean((model.predict(X) - y) ** 2) < 0.11


@pytest.mark.parametrize("estimator", [GaussianClassifier, AutoClassifier])
def test_a_few_dozen_positives_in_a_long_table_are_all_put_to_use(estimator, monkeypatch):
    monkeypatch.setattr(fit_on_folds, "MAX_SEARCH_ROWS", 3000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 3))
    chance = expit(2.5 * X[:, 0] - 10.3)
    y = rng.random(60_000) < chance
    assert 20 < y.sum() < 60
    predicted = estimator().fit(X, y).predict_proba(X)[:, 1]
    assert predicted.sum() == pytest.approx(y.sum(), rel=0.25)
    assert log_loss(y, predicted) < 1.03 * log_loss(y, chance)


def test_a_fast_wave_in_one_of_many_columns_is_found_without_trees():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(3000, 50))
    y = np.sin(7 * X[:, 9]) + 0.3 * rng.normal(size=3000)
    assert FourierRegressor().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.8


@pytest.mark.parametrize("rate", [0, 0.1])
@pytest.mark.parametrize("estimator", [GaussianRegressor, AutoRegressor])
def test_shrinkage_does_not_blur_nearly_collinear_columns(estimator, rate):
    """Monthly weights of the same people. The best prediction is the latest that was recorded."""
    rng = np.random.default_rng(0)
    weights = rng.normal(75, 15, (900, 1)) + np.cumsum(rng.normal(0, 0.2, (900, 21)), axis=1)
    X, y = np.where(rng.random((900, 20)) < rate, np.nan, weights[:, :-1]), weights[:, -1]
    latest = X[np.arange(900), 19 - np.isnan(X[:, ::-1]).argmin(axis=1)]
    errors = estimator().fit(X[:250], y[:250]).predict(X[250:]) - y[250:]
    assert np.std(errors) < 1.2 * np.std(latest - y)


def test_a_lost_column_is_made_up_for_by_one_that_it_is_a_curve_of():
    """The two are uncorrelated, so the belief alone can do no better than a constant."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(3000, 5)).round(1)
    X[:, 0], X[:, 2:] = np.abs(X[:, 1]) + 0.05 * rng.normal(size=3000), X[:, 2:] > 0
    y = (1 + X[:, 2]) * np.sign(np.cos(8 * X[:, 0])) + 0.05 * rng.normal(size=3000)
    predicted = AutoRegressor().fit(X[:2000], y[:2000]).predict(X[2000:], unavailable=[0])
    assert np.mean((predicted - y[2000:]) ** 2) < 0.5 * y.var()


def test_held_out_targets_reach_no_model_of_x_that_folds_share():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((400, 30)) < 0.3, np.nan, rng.poisson(1, (400, 30)))
    model = AutoRegressor().fit(X, y := rng.normal(size=400))
    assert not any("joint" in trial.name for trial in model.trials_)
    assert model.held_out_loss_ > 0.95 * y.var()


@pytest.mark.parametrize("how", ["shuffled", "groups", "splitter"])
def test_folds_share_a_model_of_x_only_if_their_rows_are_alike(how, monkeypatch):
    rng, fitted_on = np.random.default_rng(0), set()
    X, y = rng.poisson(1, (600, 6)) * 1.0, rng.normal(size=600)
    fit = cross_validation.fit_beliefs
    monkeypatch.setattr(
        cross_validation,
        "fit_beliefs",
        lambda data, *rest, **named: fitted_on.add(len(data)) or fit(data, *rest, **named),
    )
    model = AutoRegressor(cv=TimeSeriesSplit(3) if how == "splitter" else None)
    model.fit(X, y, groups=np.arange(600) // 15 if how == "groups" else None)
    assert (600 in fitted_on) == (how == "shuffled")


def test_folds_give_levels_indicators_if_the_final_fit_does():
    """Fifty levels are many for a fold's 450 rows, though not for the table's 540."""
    rng = np.random.default_rng(0)
    codes = np.arange(540) % 50
    y = rng.normal(size=50)[codes] + 0.2 * rng.normal(size=540)
    model = GaussianRegressor(detect=()).fit(pd.DataFrame({"ward": pd.Categorical(codes)}), y)
    assert model.held_out_loss_ < 0.1
