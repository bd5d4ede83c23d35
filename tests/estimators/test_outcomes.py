"""Censored times, counts, amounts, quantiles and grades, through the estimators."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_estimator import fitted, patients
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_tweedie_deviance

import nanlearn
from nanlearn import AutoClassifier, AutoRegressor, AutoSurvival, DataNotice, InputError
from nanlearn import simulate as sim
from nanlearn.families import Amounts

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice", "error::RuntimeWarning")

TIMES = [0.2, 0.5, 1, 2]


def problem(target, mechanism=None):
    return sim.Problem(sim.Gaussian.toeplitz(4), mechanism or sim.MCAR(0.3), target)


@cache
def survival():
    source = problem(sim.EventTimes(coefficients=0.7, intercept=1))
    X, y = source.sample(2500)
    return source, AutoSurvival(cv=2).fit(X, y)


def small_cohort():
    X, y = problem(sim.EventTimes()).sample(120)
    return X, pd.DataFrame(y)


def test_curves_are_near_the_bayes_curves_and_never_rise():
    source, model = survival()
    X = np.vstack([source.sample(1000, seed=1)[0], np.full(4, np.nan)])
    errors = model.predict_survival(X, TIMES) - source.bayes_survival(X, TIMES)
    assert np.sqrt(np.mean(errors**2)) < 0.025
    # Without the averaging, the empty row's curve would be off by 0.2.
    assert np.abs(errors[-1]).max() < 0.04
    curves = model.predict_survival(X, np.linspace(0, model.follow_up_, 200))
    assert (np.diff(curves) <= 0).all()
    assert_allclose(curves[:, 0], 1)
    assert curves.min() >= 0


def test_curves_cross_where_hazards_do():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    shape = np.exp(0.5 * X[:, 0])
    time = rng.exponential(size=2000) ** (1 / shape)
    model = AutoSurvival(cv=2).fit(X, {"time": np.minimum(time, 3), "event": time < 3})
    truth = np.exp(-(np.array([0.2, 1, 2]) ** np.exp([[-0.5], [0.5]])))
    assert_allclose(model.predict_survival([[-1, 0], [1, 0]], [0.2, 1, 2]), truth, atol=0.06)


def test_the_target_may_come_in_any_container_and_order():
    X, y = small_cohort()
    expected = AutoSurvival(cv=2).fit(X, y).predict(X)
    words, numbers = y.assign(event=np.where(y.event, "yes", "no")), y.to_numpy(float)[:, ::-1]
    durations = y.assign(time=pd.to_timedelta(y.time, "s"))
    for other in (y.to_records(index=False), pl.from_pandas(y), words, numbers, durations):
        assert_allclose(AutoSurvival(cv=2).fit(X, other).predict(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("time", "event"),
    [
        (np.arange(60) % 4, np.arange(60) % 5 > 0),  # ties, and rows that end at 0 either way
        (np.arange(60) % 2 + 1, np.ones(60, bool)),
        (np.full(60, 3), np.ones(60, bool)),
        (np.zeros(60), np.arange(60) % 2 > 0),
        (np.arange(60), np.arange(60) == 7),
        (1e9 + np.arange(60) / 100, np.arange(60) % 3 > 0),
    ],
)
def test_awkward_times_give_the_overall_risk(time, event):
    X = np.random.default_rng(0).normal(size=(60, 2))
    X[::3, 0] = np.nan
    model, first = AutoSurvival(cv=2).fit(X, {"time": time, "event": event}), time[event].min()
    risk = np.sum(event & (time == first)) / np.sum(time >= first)
    assert np.isfinite(model.predict(X)).all()
    assert model.predict_survival(X, first).mean() == pytest.approx(1 - risk, abs=0.08)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda y: y.assign(time=y.time - 0.5), "cannot be negative"),
        (lambda y: y.assign(event=False), "No row has the event"),
        (lambda y: y.assign(event=y.event + 1), "holds '1', '2'. Say which"),
        (lambda y: y.assign(event=y.event.mask(y.index == 3)), "'event' has 1 gap"),
        (lambda y: y.assign(time=pd.Timestamp("2020-01-01")), "holds dates"),
        (lambda y: y.time, "needs two columns"),
    ],
)
def test_a_wrong_survival_target_is_refused(change, words):
    X, y = small_cohort()
    with pytest.raises(InputError, match=words):
        AutoSurvival().fit(X, change(y))


@pytest.mark.parametrize(
    ("times", "words"), [(9, "past the longest"), ([1, -1], "negative"), ("soon", "numbers")]
)
def test_a_wrong_time_is_refused(times, words):
    with pytest.raises(InputError, match=words):
        survival()[1].predict_survival(np.zeros((1, 4)), times)


@pytest.mark.parametrize("name", ["AutoRegressor", "GaussianClassifier", "PatternRegressor"])
def test_another_estimator_names_the_one_for_censored_times(name):
    X, y = small_cohort()
    for given in (y, y.to_records(index=False), y.to_numpy(float)):
        with pytest.raises(InputError, match="AutoSurvival"):
            getattr(nanlearn, name)().fit(X, given)


def test_a_streamed_survival_fit_knows_every_row(tmp_path):
    source = problem(sim.EventTimes())
    X, y = source.sample(20_000)
    y[-1] = False, 9
    pd.DataFrame(X, columns=list("abcd")).join(pd.DataFrame(y)).to_parquet(
        tmp_path / "t.parquet", row_group_size=4000
    )
    with nanlearn.memory_budget("1MB"):
        model = AutoSurvival(cv=2).fit(tmp_path / "t.parquet", ("time", "event"))
    assert model.model_.sampled_rows < 20_000
    assert model.follow_up_ == pytest.approx(9)
    assert np.std(model.predict_survival(X[:500], TIMES) - source.bayes_survival(X[:500], TIMES)) < 0.025


def test_scores_are_recovered_from_a_curve_that_rounds_to_zero():
    family, scores = survival()[1].model_.target.family, np.array([[-3, 0.2, 0.1], [7, 0.5, 0.3]])
    assert family.outputs(scores)[1, -2] == 0
    assert np.abs(family.scores(family.outputs(scores)) - scores).max() < 1e-4


def test_recalibration_mends_a_site_whose_events_come_sooner():
    source, model = survival()
    X, y = source.sample(1500, seed=2)
    y["time"] /= 2
    local, truth = nanlearn.recalibrate(model, X, y), source.bayes_survival(X, [0.5, 1, 2])
    errors = [np.abs(each.predict_survival(X, [0.25, 0.5, 1]) - truth).mean() for each in (model, local)]
    assert errors[1] < errors[0] / 4


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_the_deviances_are_scikit_learns(power):
    y, predicted = np.random.default_rng(0).gamma(2, 50, (2, 100))
    y[:5] *= power == 2
    ours = Amounts(power, 70.0, 1e-3, 1e6).loss(y, predicted[:, None]).mean()
    assert ours == pytest.approx(mean_tweedie_deviance(y, predicted, power=power))


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_counts_are_positive_averaged_and_covered(loss):
    source = problem(sim.Counts(coefficients=0.4, dispersion=0.3))
    model, (X, y) = AutoRegressor(loss=loss, cv=2).fit(*source.sample(3000)), source.sample(3000)
    errors = np.log(model.predict(X) / source.bayes_predict(X))
    assert errors.std() < 0.1
    empty = np.full((1, 4), np.nan)
    assert model.predict(empty) == pytest.approx(source.bayes_predict(empty), rel=0.12)  # unaveraged, 0.5
    lower, upper = model.predict_interval(X).T
    for side in (model.predict(X) < 1, model.predict(X) > 3):
        assert 0.86 < np.mean(((lower <= y) & (y <= upper))[side]) < 0.98


def test_an_amounts_unit_does_not_matter_and_a_wild_row_stays_in_bounds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = rng.gamma(2, np.exp(X[:, 0]))
    small, large = (AutoRegressor(loss="gamma", cv=2, detect=()).fit(X, y * unit) for unit in (1, 2.0**40))
    assert_allclose(large.predict(X) / 2.0**40, small.predict(X), rtol=1e-6)
    assert_allclose(large.predict_interval(X) / 2.0**40, small.predict_interval(X), rtol=1e-6)
    wild = small.predict([[-1e4, 0], [1e4, 0]])
    assert 0 < wild[0] < wild[1] < 2.1 * y.max()


@pytest.mark.parametrize(
    ("loss", "y", "words"),
    [
        ("poisson", [1, 2, -1, 3], "never negative"),
        ("gamma", [1, 2, 0, 3], "tweedie"),
        ("tweedie", [0, 0, 0, 0], "always 0"),
        ("absolute", [1, 2, 3, 4], "loss must be one of"),
    ],
)
def test_a_target_that_a_loss_cannot_take_is_refused(loss, y, words):
    with pytest.raises(InputError, match=words):
        AutoRegressor(loss=loss).fit(np.arange(4.0)[:, None], y)


@pytest.mark.parametrize("name", ["AutoRegressor", "GaussianRegressor", "FourierRegressor"])
def test_quantiles_never_cross_and_are_the_intervals_ends(name):
    X, model = patients(200, seed=1)[0], fitted(name)
    for unavailable in (None, ["age"]):
        quantiles = model.predict_quantiles(X, np.arange(1, 100) / 100, unavailable)
        assert (np.diff(quantiles) >= 0).all()
        is_inside = quantiles[:, 94] > model.predict(X, unavailable)
        assert is_inside.mean() > 0.9
        assert_allclose(
            model.predict_interval(X, 0.9, unavailable)[is_inside], quantiles[is_inside][:, [4, 94]]
        )
    assert_array_equal(model.predict_quantiles(X, [0.9, 0.1]), model.predict_quantiles(X)[:, [2, 0]])
    for levels in ([0.5, 1], [], [50]):
        with pytest.raises(InputError, match="level"):
            model.predict_quantiles(X, levels)


def test_quantiles_of_a_skewed_target_with_a_pile_hold_at_both_ends_of_the_predictions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(16_000, 2))
    y = np.maximum(np.exp(0.6 * (X[:, 0] + rng.normal(size=len(X)))) - 1, 0)
    model, levels = nanlearn.FourierRegressor().fit(X[:6000], y[:6000]), np.array([0.1, 0.5, 0.9])
    X, y = X[6000:], y[6000:, None]
    quantiles = model.predict_quantiles(X, levels)
    for side in (X[:, 0] < -0.7, X[:, 0] > 0.7):
        assert (np.mean((y < quantiles)[side], axis=0) < levels + 0.05).all()
        assert (np.mean((y <= quantiles)[side], axis=0) > levels - 0.05).all()


def test_quantiles_follow_a_recalibration():
    X, y = patients(200, seed=1)
    local = nanlearn.recalibrate(fitted("AutoRegressor"), X, 2 * y + 3)
    assert_allclose(local.predict_quantiles(X, [0.05, 0.95])[y > 1], local.predict_interval(X)[y > 1])


def test_ordered_classes_keep_their_order_and_gain_from_it():
    rng, names = np.random.default_rng(0), np.array(list("gfedcba"))
    X = rng.normal(size=(2300, 12))
    grades = np.digitize(X[:, :8].sum(axis=1) / 2 + rng.logistic(size=len(X)), np.linspace(-3, 3, 6))
    X[rng.random(X.shape) < 0.2] = np.nan
    with pytest.warns(DataNotice, match="keep their own order"):
        ordered = AutoClassifier(cv=2).fit(X[:300], pd.Categorical(names[grades[:300]], names, ordered=True))
    plain = AutoClassifier(cv=2).fit(X[:300], grades[:300])
    assert ordered.classes_.tolist() == names.tolist()
    assert_array_equal(ordered.predict(X), names[ordered.predict_proba(X).argmax(axis=1)])
    losses = [log_loss(grades[300:], model.predict_proba(X[300:])) for model in (ordered, plain)]
    assert losses[0] < losses[1] - 0.015
    assert ordered.predict_set(X[300:])[np.arange(2000), grades[300:]].mean() > 0.86


@pytest.mark.parametrize("name", ["AutoClassifier", "GaussianClassifier", "PatternClassifier"])
def test_an_order_that_the_columns_do_not_follow_is_still_learned(name):
    X = np.random.default_rng(0).normal(size=(300, 2))
    names = np.array(["mild", "severe", "moderate"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    y = pd.Series(names, dtype=pd.CategoricalDtype(["none", "severe", "mild", "moderate"], ordered=True))
    model = getattr(nanlearn, name)().fit(X, y)
    assert model.classes_.tolist() == ["severe", "mild", "moderate"]
    assert model.score(X, y) > 0.9


def test_a_streamed_count_is_fitted_under_its_loss(tmp_path):
    source = problem(sim.Counts(coefficients=0.4))
    X, y = source.sample(20_000)
    pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_parquet(tmp_path / "t.parquet", row_group_size=4000)
    with nanlearn.memory_budget("1MB"):
        model = AutoRegressor(loss="poisson", cv=2).fit(tmp_path / "t.parquet", "y")
    assert model.model_.sampled_rows < 20_000
    assert np.std(np.log(model.predict(X[:500]) / source.bayes_predict(X[:500]))) < 0.06
