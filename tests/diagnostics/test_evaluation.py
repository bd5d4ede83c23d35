import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_estimator import fitted, patients
from numpy.testing import assert_allclose
from sklearn import metrics

from nanlearn import DataNotice, GaussianRegressor, InputError, PatternClassifier, evaluate, memory_budget
from nanlearn.diagnostics.validation.conclusions import conclusions

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

X, Y = patients(600, seed=1)
CLASSES = np.where(Y > 1.3, "high", "low")


def values(evaluation, group="all rows"):
    return {line["metric"]: line["value"] for line in evaluation.content["scores"] if line["group"] == group}


def logistic_rows(n, seed, slope=1.0, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 1))
    return x, rng.logistic(size=n) < 1.5 * slope * x[:, 0] - 1 + shift


@pytest.fixture(scope="module")
def logistic():
    return PatternClassifier().fit(*logistic_rows(20_000, 0))


def test_a_subgroups_scores_are_scikit_learns_on_its_rows():
    model, weight = fitted("AutoClassifier"), np.random.default_rng(0).integers(0, 4, len(X))
    ward = X["ward"].dropna().iloc[0]
    got = values(evaluate(model, X, CLASSES, by="ward", sample_weight=weight, level=0.8), ward)
    rows = (X["ward"] == ward).to_numpy()
    y, chances, weight = CLASSES[rows], model.predict_proba(X[rows]), weight[rows]
    covered = model.predict_set(X[rows], 0.8)[y[:, None] == model.classes_]
    assert_allclose(got["AUC"], metrics.roc_auc_score(y, chances[:, 1], sample_weight=weight))
    assert_allclose(got["log-loss"], metrics.log_loss(y, chances, sample_weight=weight))
    assert_allclose(got["coverage"], np.average(covered, weights=weight))


def test_every_breakdown_holds_every_row_once():
    by = {"ward": "ward", "sbp": "sbp", "site": np.arange(len(X)) % 30, "name": np.arange(len(X)).astype(str)}
    lines = evaluate(fitted("AutoClassifier"), X, CLASSES, by=by).scores.query("metric == 'coverage'")
    assert lines.groupby("by")["rows"].sum().tolist() == [len(X)] * 7
    groups = lines.groupby("by")["group"].agg(list)
    assert groups["site"] == list(map(str, range(30)))
    assert groups["true class"] == ["high", "low"]
    assert (len(groups["sbp"]), groups["sbp"][-1]) == (5, "(missing)")
    assert (len(groups["name"]), groups["name"][-1]) == (101, "(others)")


def test_an_outage_is_scored_as_predict_gives_it():
    model = fitted("AutoRegressor")
    outage = evaluate(model, X.drop(columns="age"), Y, unavailable=["age"])
    assert "with age declared unavailable" in outage.to_html()
    assert_allclose(values(outage)["R²"], metrics.r2_score(Y, model.predict(X, unavailable=["age"])))


def test_copies_in_one_group_and_the_unit_of_the_weights_change_no_interval():
    model, again = fitted("PatternRegressor"), np.repeat(np.arange(len(X)), 3)
    once = evaluate(model, X, Y).scores.query("by == ''")
    thrice = evaluate(model, X.iloc[again], Y[again], groups=again, sample_weight=1e-6).scores.query(
        "by == ''"
    )
    assert_allclose(thrice[["value", "lower", "upper"]], once[["value", "lower", "upper"]], atol=1e-7)


def test_the_column_that_named_people_in_training_groups_the_rows(tmp_path):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(300), 4)
    table = pd.DataFrame({"id": 7 * rng.permutation(300)[person], "x": rng.normal(size=1200)})
    table["y"] = table["x"] + 2 * rng.normal(size=300)[person]
    model, new = GaussianRegressor().fit(table[["id", "x"]][:800], table["y"][:800]), table[800:].copy()
    new.iloc[:4, 0] = None
    new.to_csv(tmp_path / "new.csv", index=False)
    assert [evaluate(model, X).content["scoring"]["groups"] for X in (new, tmp_path / "new.csv")] == [103] * 2


def test_a_streamed_file_gives_the_scores_of_its_table(tmp_path):
    table = X.assign(y=Y, w=1 + np.arange(len(X)) % 3, id=10**17 + np.arange(len(X)) // 7)
    (tmp_path / "parts").mkdir()
    for start in range(0, len(X), 200):
        table[start : start + 200].to_csv(tmp_path / "parts" / f"{start}.csv", index=False)
    model, roles = fitted("AutoRegressor"), {"by": ["ward", "age"], "sample_weight": "w", "groups": "id"}
    with memory_budget("1kB"):
        streamed = evaluate(model, tmp_path / "parts", **roles).scores
    pd.testing.assert_frame_equal(streamed, evaluate(model, table, **roles).scores, atol=1e-6)


def test_a_sample_of_a_long_source_keeps_a_rare_class_and_the_scores(tmp_path, monkeypatch):
    monkeypatch.setattr("nanlearn.streams.scoring.FEWEST_KEPT_CELLS", 30_000)
    x, y = logistic_rows(40_000, 1, shift=-5)
    model, table = PatternClassifier().fit(x, y), pd.DataFrame({"x0": x[:, 0], "y": y})
    (tmp_path / "parts").mkdir()
    for start in range(0, len(y), 2000):
        table[start : start + 2000].to_parquet(tmp_path / "parts" / f"{start}.parquet")
    with memory_budget("1kB"), pytest.warns(DataNotice, match="weighted sample of .,... of 40,000"):
        sampled = evaluate(model, tmp_path / "parts")
    assert sampled.scores.query("group == 'true'")["rows"].iloc[0] > 0.98 * y.sum()
    whole = values(evaluate(model, x, y))
    for name in ("AUC", "log-loss", "calibration slope"):
        assert values(sampled)[name] == pytest.approx(whole[name], rel=0.04)


@pytest.mark.parametrize(
    ("n", "site", "expected"),
    [
        (3000, {}, "The risks are well calibrated."),
        (60, {}, "too few to be sure"),
        (3000, {"slope": 0.6}, "The risks are too extreme"),
        (3000, {"slope": 1.6}, "The risks are too cautious"),
        (3000, {"shift": 0.7}, "The risks are too low. The calibration intercept is 0.7"),
        (3000, {"slope": -1}, "does harm"),
        (3000, {"slope": 0}, "does not clearly predict"),
    ],
)
def test_the_words_say_what_is_off(logistic, n, site, expected):
    assert expected in repr(evaluate(logistic, *logistic_rows(n, 2, **site)))


def test_a_site_that_is_off_is_named(logistic):
    x, y = map(np.concatenate, zip(logistic_rows(3000, 1), logistic_rows(1000, 2, slope=0.5), strict=True))
    said = repr(evaluate(logistic, x, y, by={"site": np.repeat(["a", "b", "c", "d"], 1000)}))
    assert "Calibration is off for site = d." in said


def test_a_fault_of_all_the_rows_is_not_blamed_on_their_subgroups(logistic):
    said = repr(evaluate(logistic, *logistic_rows(4000, 1, shift=1), by={"site": np.arange(4000) % 4}))
    assert "too low" in said
    assert "Calibration is off for" not in said


def test_tiny_subgroups_of_a_right_model_are_not_called_off(logistic):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2200, 1))
    y = x[:, 0] + rng.normal(size=2200)
    line = GaussianRegressor().fit(x[200:], y[200:])
    assert "is off for" not in repr(evaluate(line, x[:200], y[:200], by={"pair": np.arange(200) // 2}))
    small = evaluate(logistic, *logistic_rows(600, 1), by={"ward": np.arange(600) // 6})
    assert "is off for" not in repr(small)


def test_rows_of_one_group_count_one_by_one(logistic):
    x, y = logistic_rows(500, 1, shift=1)
    with pytest.warns(DataNotice, match="one group"):
        assert repr(evaluate(logistic, x, y, groups=np.ones(500))) == repr(evaluate(logistic, x, y))


def test_means_have_the_digits_that_their_spread_asks_for():
    x = np.linspace(0, 1, 400)[:, None]
    model = GaussianRegressor().fit(x, 1000 + x[:, 0])
    assert "is 1,000.50 predicted and 1,000.70 observed" in repr(evaluate(model, x, 1000.2 + x[:, 0]))


def test_the_decision_curve_counts_true_and_false_positives(logistic):
    x, y = logistic_rows(500, 3)
    (curve,) = evaluate(logistic, x, y).content["curves"]
    for point in curve["decision"][::10]:
        (_, false), (_, true) = metrics.confusion_matrix(
            y, logistic.predict_proba(x)[:, 1] >= point["threshold"]
        )
        odds = point["threshold"] / (1 - point["threshold"])
        assert_allclose(
            [point["model"], point["all"]], [(true - odds * false) / 500, y.mean() - odds * np.mean(~y)]
        )
    assert sum(part["rows"] * part["observed"]["value"] for part in curve["bins"]) == pytest.approx(y.sum())
    false_rates, sensitivities = np.array([list(point.values()) for point in curve["roc"]]).T
    assert metrics.auc(false_rates, sensitivities) == pytest.approx(curve["scores"]["AUC"]["value"], abs=2e-3)


@pytest.mark.parametrize(
    ("group", "change", "expected"),
    [
        ("all rows", {}, "keep their promise"),
        ("all rows", {"value": 0.8, "verdict": "low"}, "sets fall short."),
        ("all rows", {"value": 0.99, "verdict": "high"}, "on the safe side"),
        ("high", {"value": 0.3, "verdict": "low"}, "fall short for class high."),
        ("1 gap", {"value": 0.85}, "may fall short for rows with 1 gap."),
        ("high", {"value": 1.0, "lower": 0.4}, "class high had too few rows"),
    ],
)
def test_the_promise_is_kept_only_if_it_is_for_each_class_and_band(group, change, expected):
    content = evaluate(fitted("AutoClassifier"), X, CLASSES).content
    for line in content["scores"]:
        line |= {"value": 0.9, "lower": 0.85, "upper": 0.95, "verdict": ""}
        line |= change if line["group"] == group else {}
    assert expected in conclusions(content)[-1]["headline"]


def test_the_subgroup_that_falls_short_is_the_one_whose_coverage_is_given():
    content = evaluate(fitted("AutoClassifier"), X, CLASSES).content
    changes = {"high": {"value": 0.8, "verdict": "low"}, "1 gap": {"value": 0.7}}
    for line in content["scores"]:
        line |= {"value": 0.9, "lower": 0.6, "upper": 0.95, "verdict": ""} | changes.get(line["group"], {})
    assert "80.0% (60.0% to 95.0%) for class high" in conclusions(content)[-1]["detail"]


@pytest.mark.parametrize("name", ["AutoClassifier", "AutoRegressor"])
@pytest.mark.parametrize("rows", [[0], [0, 0, 0], [0, 1, 2, 3, 4], np.flatnonzero(Y > 2)])
def test_few_rows_or_one_class_still_give_a_page(name, rows):
    y = CLASSES if name == "AutoClassifier" else Y
    evaluation = evaluate(fitted(name), pl.from_pandas(X.iloc[rows]), y[rows], by="sbp")
    assert json.loads(evaluation.to_json())["scores"] == evaluation.scores.to_dicts()
    assert "Scores by subgroup" in evaluation.to_html()


def test_targets_in_another_order_get_a_notice():
    with pytest.warns(DataNotice, match="same index labels in a different order"):
        evaluate(fitted("AutoRegressor"), X, pd.Series(Y)[::-1])


def test_a_subgroups_name_stays_text():
    page = evaluate(fitted("AutoRegressor"), X, Y, by={"<b>": np.where(Y > 1, "<img>", "a")}).to_html()
    assert "&lt;b&gt; = &lt;img&gt;" in page
    assert "<img>" not in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[1:]}, "600 rows and y has 599"),
        ({"y": None}, "y names 'y', which is not a column"),
        ({"by": "wrad"}, "Did you mean 'ward'"),
        ({"groups": [1, 2]}, "2 values for 600 rows"),
        ({"sample_weight": -Y}, "not negative"),
        ({"X": "rows.csv"}, "as column names"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"estimator": fitted("AutoRegressor"), "X": X, "y": Y} | change)
