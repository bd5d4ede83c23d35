import numpy as np
import pytest
import statsmodels.api as sm
from every_estimator import fitted, patients
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.metrics import log_loss

import nanlearn
from nanlearn import GaussianClassifier, InputError, recalibrate

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

X, Y = patients(3000, seed=1)


def site(n, seed, slope=1.0, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    return x, rng.logistic(size=n) < slope * x.sum(axis=1) - 1.5 + shift


@pytest.fixture(scope="module")
def classifier():
    return GaussianClassifier().fit(*site(5000, 0))


def test_with_many_rows_it_is_a_logistic_fit_on_the_log_odds(classifier):
    x, y = site(20_000, 1, slope=0.5, shift=1)
    oracle = sm.Logit(y, sm.add_constant(logit(classifier.predict_proba(x)[:, 1]))).fit(disp=0)
    assert_allclose(recalibrate(classifier, x, y).predict_proba(x)[:, 1], oracle.predict(), atol=2e-3)


@pytest.mark.parametrize(("change", "most"), [({}, 1.025), ({"slope": 0.5, "shift": 1.5}, 0.8)])
def test_a_few_rows_cost_little_where_nothing_differs_and_gain_where_it_does(classifier, change, most):
    x, y = site(5000, 99, **change)
    losses = [
        log_loss(y, recalibrate(classifier, *site(60, k, **change)).predict_proba(x)) for k in range(20)
    ]
    assert np.mean(losses) < most * log_loss(y, classifier.predict_proba(x))


def test_sets_hold_each_class_at_the_new_site(classifier):
    x, y = site(5000, 1, slope=0.3)
    local = recalibrate(classifier, *site(1000, 2, slope=0.3))
    assert classifier.predict_set(x)[y, 1].mean() < 0.8
    assert min(local.predict_set(x)[y == k, k].mean() for k in (0, 1)) > 0.86


@pytest.mark.parametrize("site_of", [lambda y, noise: 18 * y - 40, lambda y, noise: y + 3 + 2 * noise])
def test_a_quantity_in_other_units_or_with_more_noise_is_predicted_and_covered(site_of):
    y = site_of(Y, np.random.default_rng(0).normal(size=len(Y)))
    local = recalibrate(fitted("AutoRegressor"), X[:300], y[:300])
    best = np.polyval(np.polyfit(old := fitted("AutoRegressor").predict(X), y, 1), old)
    assert np.mean((local.predict(X) - y) ** 2) < 1.03 * np.mean((best - y) ** 2)
    sites = [
        recalibrate(fitted("AutoRegressor"), X[k : k + 100], y[k : k + 100]) for k in range(0, 1000, 100)
    ]
    lower, upper = np.stack([local.predict_interval(X[1000:]) for local in sites]).transpose(2, 0, 1)
    assert 0.87 < np.mean((lower <= y[1000:]) & (y[1000:] <= upper)) < 0.94


def test_the_new_model_saves_and_the_old_one_stays(tmp_path):
    model = fitted("AutoRegressor")
    before, local = model.predict_interval(X), recalibrate(model, X[:50], Y[:50] + 2)
    nanlearn.save(local, tmp_path / "m")
    assert_array_equal(nanlearn.load(tmp_path / "m").predict_interval(X), local.predict_interval(X))
    assert_array_equal(model.predict_interval(X), before)
    assert_array_equal(recalibrate(local, X[:50], Y[:50] + 2).predict(X), local.predict(X))


def test_a_formula_follows_the_correction():
    local = recalibrate(fitted("PatternRegressor"), X[:50], 2 * Y[:50] + 5)
    terms = nanlearn.formula(local, X[:1])
    assert_allclose(terms["coefficient"] @ terms["value"], local.predict(X[:1]))


def test_copies_in_a_group_are_no_more_evidence(classifier):
    (x, y), again = site(40, 1, shift=0.5), np.repeat(np.arange(40), 10)
    copied = recalibrate(classifier, x[again], y[again], groups=again)
    assert_allclose(copied.predict_proba(x), recalibrate(classifier, x, y).predict_proba(x), atol=1e-6)


def test_rows_that_a_line_separates_give_a_modest_slope(classifier):
    x = site(12, 3)[0]
    assert recalibrate(classifier, x, x.sum(axis=1) > 0).model_.recalibration.slope < 6


@pytest.mark.parametrize(
    ("y", "message"), [(np.arange(9) > 4, "10 rows"), (np.zeros(50, bool), "never varies")]
)
def test_too_few_rows_are_refused(classifier, y, message):
    with pytest.raises(InputError, match=message):
        recalibrate(classifier, site(len(y), 1)[0], y)
