import numpy as np
import pytest
from every_estimator import fitted, patients
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import log_loss, r2_score

from nanlearn import InputError, outage_table
from nanlearn.diagnostics.marks import Truth

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

X, Y = patients(400, seed=1)


def test_each_line_is_what_declaring_those_columns_unavailable_gives():
    model = fitted("AutoRegressor")
    lines = outage_table(model, X, Y, together={"vitals": ["age", "sbp"]}, level=0.8)
    assert lines["unavailable"].tolist()[:2] == ["nothing", "vitals"]
    assert lines["difference"][1:].is_monotonic_decreasing
    usual = (Y - model.predict(X)) ** 2
    for name, lost in {"sbp": ["sbp"], "ward": ["ward"], "vitals": ["age", "sbp"]}.items():
        line, prediction = lines.set_index("unavailable").loc[name], model.predict(X, unavailable=lost)
        lower, upper = model.predict_interval(X, 0.8, unavailable=lost).T
        assert_allclose(line["explained"], r2_score(Y, prediction))
        assert_allclose(
            line[["coverage", "size"]], [np.mean(Y.clip(lower, upper) == Y), np.mean(upper - lower)]
        )
        paired = stats.ttest_rel((Y - prediction) ** 2, usual).confidence_interval()
        assert_allclose(line["difference"] + np.array([-1, 1]) * line["margin"], paired)


def test_classes_are_scored_by_log_loss_and_sets():
    model, y = fitted("AutoClassifier"), np.where(np.median(Y) < Y, "high", "low")
    line = outage_table(model, X, y).set_index("unavailable").loc["age"]
    sets = model.predict_set(X, unavailable=["age"])
    assert_allclose(line["loss"], log_loss(y, model.predict_proba(X, unavailable=["age"])))
    assert_allclose(line["coverage"], np.mean(sets[y[:, None] == model.classes_]))


def test_an_uncalibrated_model_has_no_coverage():
    assert outage_table(fitted("PatternRegressor"), X, Y).columns[-1] == "margin"


def test_copies_of_rows_do_not_narrow_an_error_bar():
    values = np.random.default_rng(0).normal(size=50)
    once = Truth(values, np.ones(50), np.arange(50), 0)
    assert_allclose(once[np.repeat(np.arange(50), 9)].margin(np.repeat(values, 9)), once.margin(values))
    assert once[np.zeros(9, int)].margin(values[:9]) is None


@pytest.mark.parametrize(
    ("y", "together", "message"),
    [
        (Y[:-1], None, "400 rows and y has 399"),
        (Y, {"lab": ["spb"]}, "Did you mean 'sbp'"),
        (Y, {"lab": []}, "no column that the model reads"),
        (Y, ["sbp"], "must name each group"),
    ],
)
def test_mistakes_are_named(y, together, message):
    with pytest.raises(InputError, match=message):
        outage_table(fitted("AutoRegressor"), X, y, together=together)
