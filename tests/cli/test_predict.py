import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from every_estimator import fitted, patients
from numpy.testing import assert_allclose
from sklearn import metrics

from nanlearn import evaluate, save

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

X, Y = patients(200, seed=1)


def test_regression_rows_match_python(run, regressor):
    table = run("predict", regressor, "new.csv", "--level", "0.8").table()
    assert list(table) == ["prediction", "lower", "upper", "n_missing", "flags"]
    assert_allclose(table.prediction, fitted("AutoRegressor").predict(X), atol=1e-9)
    assert_allclose(table[["lower", "upper"]], fitted("AutoRegressor").predict_interval(X, 0.8), atol=1e-9)
    assert list(table.n_missing) == list(X.isna().sum(axis=1))


def test_classification_rows_match_python(run, classifier):
    table, estimator = run("predict", classifier, "new.csv").table(), fitted("AutoClassifier")
    assert list(table) == ["prediction", "proba_high", "proba_low", "n_missing", "flags"]
    assert list(table.prediction) == list(estimator.predict(X))
    assert_allclose(table[["proba_high", "proba_low"]], estimator.predict_proba(X), atol=1e-9)
    sets = run("predict", classifier, "new.csv", "--level", "0.99").table()["set"]
    assert list(sets) == ["|".join(estimator.classes_[row]) for row in estimator.predict_set(X, 0.99)]


def test_a_model_without_intervals_writes_none(run):
    save(fitted("ZeroImputedSGDRegressor"), "m")
    assert list(run("predict", "m", "new.csv").table()) == ["prediction", "n_missing", "flags"]
    assert "not calibrated" in run("predict", "m", "new.csv", "--level", "0.8", status=1).stderr


def test_kept_columns_are_as_typed_and_formulas_are_disarmed(run, regressor):
    X[:3].assign(id=["007", "=cmd()", "1e5"], age=["60.50", "61", "62"]).to_csv("new.csv", index=False)
    result = run("predict", regressor, "new.csv", "--keep", "id,age")
    assert result.table(dtype=str).iloc[:, :2].to_dict("list") == {
        "id": ["007", "'=cmd()", "1e5"],
        "age": ["60.50", "61", "62"],
    }
    assert "apostrophe" in result.stderr
    assert not run("predict", regressor, "new.csv", "--keep", "id", "--out", "out.parquet").stdout
    assert list(pd.read_parquet("out.parquet").id) == ["007", "=cmd()", "1e5"]


def test_an_outage_is_noticed_flagged_and_can_be_declared(run, regressor):
    X.assign(age=np.nan).to_csv("new.csv", index=False)
    result = run("predict", regressor, "new.csv")
    assert "--unavailable" in result.stderr
    assert set(result.table()["flags"]) == {"unseen gap: age"}

    X.drop(columns="sbp").to_csv("new.csv", index=False)
    assert "'sbp'" in run("predict", regressor, "new.csv", status=1).stderr
    result = run("predict", regressor, "new.csv", "--unavailable", "sbp")
    assert_allclose(result.table().prediction, fitted("AutoRegressor").predict(X, ["sbp"]), atol=1e-9)
    assert not result.stderr


@pytest.mark.parametrize("model", ["regressor", "classifier"])
def test_a_table_with_no_rows_gives_a_header(run, model, request):
    X[:0].to_csv("new.csv", index=False)
    assert run("predict", request.getfixturevalue(model), "new.csv").table().shape == (0, 5)


def test_mistakes(run, regressor):
    save(fitted("GaussianImputer"), "imputer")
    Path("cut").write_bytes(regressor.read_bytes()[:500])
    with ZipFile("newer", "w") as newer:
        newer.writestr("manifest.json", '{"format": 99}')
    with ZipFile(regressor) as good, ZipFile("edited", "w") as edited:
        for name in good.namelist():
            edited.writestr(name, good.read(name).replace(b'"icu"', b'"ICU"'))
    X.assign(flags=1).to_csv("flags.csv", index=False)
    for arguments, message in {
        ("new.csv", regressor): "new.csv is not a nanlearn model",
        ("lost", "new.csv"): "lost: No such file",
        ("cut", "new.csv"): "damaged",
        ("edited", "new.csv"): "changed after saving",
        ("newer", "new.csv"): "Upgrade nanlearn",
        ("imputer", "new.csv"): "holds an imputer",
        (regressor, "lost.csv"): "lost.csv does not exist",
        (regressor, "new.csv", "--out", regressor): "also an input",
        (regressor, "new.csv", "--keep", "id"): "--keep names 'id'",
        (regressor, "flags.csv", "--keep", "flags"): "name of an output column",
    }.items():
        result = run("predict", *arguments, status=1)
        assert message in result.stderr
        assert not result.stdout
    assert "0.9 for 90%" in run("predict", regressor, "new.csv", "--level", "90", status=2).stderr


def test_evaluate_shows_and_writes_the_librarys_scores(run, regressor):
    shown = run("evaluate", regressor, "new.csv", "--by", "ward", "--level", 0.8, "--out", "s.csv").stdout
    expected = evaluate(fitted("AutoRegressor"), X, Y, by="ward", level=0.8).scores
    assert_allclose(pd.read_csv("s.csv")[["value", "lower"]], expected[["value", "lower"]], atol=1e-6)
    rmse, lower, upper = map(float, re.search(r"RMSE +(\S+) +(\S+) to (\S+)", shown).groups())
    assert_allclose(rmse, metrics.root_mean_squared_error(Y, fitted("AutoRegressor").predict(X)), atol=0.005)
    assert_allclose([lower, upper], expected.loc[0, ["lower", "upper"]].tolist(), atol=0.005)
    assert "ward = icu" in shown


def test_evaluate_draws_a_classifiers_curves(run, classifier):
    X.assign(outcome=np.where(Y > 1.3, "high", "low"), id=X.index // 2).to_csv("new.csv", index=False)
    run("evaluate", classifier, "new.csv", "--target", "outcome", "--group", "id", "--out", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert all(text in page for text in ("Calibration", "ROC curve", "Decision curve", "in 100 groups"))


def test_recalibrate_writes_a_new_model_and_never_over_the_old(run, regressor):
    X.assign(y=Y + 5).to_csv("site.csv", index=False)
    assert "Slope" in run("recalibrate", regressor, "site.csv", "--out", "local").stdout
    assert run("predict", "local", "site.csv").table()["prediction"].mean() == pytest.approx(
        Y.mean() + 5, abs=0.02
    )
    assert "also an input" in run("recalibrate", "local", "site.csv", "--out", "local", status=1).stderr


def test_text_among_numbers_is_watched_and_predict_names_ways_out_that_work(run, regressor):
    X.assign(sbp=X["sbp"].astype(object).mask(X.index >= 100, "ERR")).to_csv("text.csv", index=False)
    watched = run("monitor", regressor, "text.csv", status=3)
    assert "'sbp' has no number in row 101" in watched.stderr
    assert re.search(r"row 1[12]\d: stuck +'sbp' holds no usable number", watched.stdout)
    assert watched.stdout.splitlines()[-1] == "--unavailable sbp"
    error = run("predict", regressor, "text.csv", status=1).stderr
    assert re.findall("--[a-z]+", error) == ["--missing", "--unavailable", "--decimal"]
    run("predict", regressor, "text.csv", "--missing", "ERR")
    run("predict", regressor, "text.csv", "--unavailable", "sbp")


def test_monitor_shows_its_alerts_before_an_error(run, regressor, monkeypatch):
    monkeypatch.setattr("nanlearn.streams.sources.fits_in_memory", lambda _: False)
    Path("days").mkdir()
    X.assign(sbp=120).to_csv("days/1.csv", index=False)
    X.assign(sbp="<0").to_csv("days/2.csv", index=False)
    result = run("monitor", regressor, "days", status=1)
    assert "stuck" in result.stdout
    assert "excludes everything" in result.stderr


def test_monitor_exits_with_3_on_an_alert_and_says_what_to_declare(run, regressor):
    assert "No alert in 200 rows." in run("monitor", regressor, "new.csv").stdout
    X.assign(sbp=X["sbp"].mask(X.index >= 100, 120)).to_csv("stuck.csv", index=False)
    shown = run("monitor", regressor, "stuck.csv", status=3).stdout
    assert re.search(r"row 1[12]\d: stuck +'sbp' repeats its last value", shown)
    assert shown.splitlines()[-1] == "--unavailable sbp"
