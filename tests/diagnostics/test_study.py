"""The questions that are put to a table: the comparison, the gaps, calibration, and rows against gaps."""

import numpy as np
import polars as pl
import pytest
from every_estimator import patients
from numpy.testing import assert_allclose, assert_array_equal

from nanlearn import DataNotice, InputError, PatternRegressor, compare, theory
from nanlearn.diagnostics import strategies
from nanlearn.diagnostics.comparison import comparison_records, left_out, strategy_outputs
from nanlearn.diagnostics.gaps import column_records, gap_signal, gap_summary, panels
from nanlearn.diagnostics.importance import importance_records
from nanlearn.diagnostics.rows_or_gaps import rows_or_gaps
from nanlearn.diagnostics.study import Study, open_study
from nanlearn.diagnostics.targets import clear_sign

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")


@pytest.fixture(autouse=True)
def without_jax(monkeypatch):
    """Compiling NeuMiss for each table would take most of these tests' time."""
    monkeypatch.setattr(strategies, "find_spec", lambda _: None)


def study(X, y, **options) -> Study:
    with open_study(X, y, **{"cv": 2, **options}) as opened:
        return opened


def correlated(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) / np.sqrt(2)
    return X, X.sum(axis=1) + rng.normal(0, 0.3, n), rng


def test_a_comparison_is_in_the_callers_kind_of_table_and_says_what_it_left_out():
    X, y = patients(400)
    with pytest.warns(DataNotice) as notices:
        lines, predictions = compare(pl.from_pandas(X), y, cv=2, max_rows=200, return_predictions=True)
    said = " ".join(str(notice.message) for notice in notices)
    assert "200 of 400 rows" in said
    assert "NeuMiss, as it needs nanlearn[neural]" in said
    assert lines["loss"].is_sorted()
    assert lines.select("strategy", "verdict").row(-1) == ("a constant", "worse")
    (auto,) = lines.filter(strategy="Auto")["loss"]
    assert_allclose(lines["difference"], lines["loss"] - auto, atol=1e-12)
    for name, loss in lines.select("strategy", "loss").rows():
        own = predictions.filter(strategy=name)
        assert (own["row"].n_unique(), own["fold"].n_unique()) == (200, 2)
        assert_allclose(np.mean((own["prediction"].to_numpy() - y[own["row"]]) ** 2), loss)


def test_importances_are_the_columns_shares_of_the_variance():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    X[:, 3] = X[:, 0]
    opened = study(X, X @ [2, 2**0.5, 0, 0])
    lines = importance_records(opened.auto, [(f"x{j}", [j]) for j in range(4)], seed=0)
    shares = {line["column"]: line["importance"] for line in lines}
    assert_allclose([shares[f"x{j}"] for j in range(4)], [1 / 3, 1 / 3, 0, 1 / 3], atol=0.05)
    assert sum(shares.values()) == pytest.approx(1, abs=0.01)


def test_a_strategy_scores_as_its_estimator_does_on_the_users_own_rows():
    X, y = patients()
    opened = study(X, y)
    (strategy,) = (strategy for strategy in strategies.STRATEGIES if strategy.name == "pattern by pattern")
    expected = [
        PatternRegressor().fit(X.iloc[a], y[a]).predict(X.iloc[b]) - y[b] for a, b, *_ in opened.folds
    ]
    assert_allclose(opened.losses("", strategy.predict), np.concatenate(expected) ** 2, atol=1e-9)


@pytest.mark.parametrize("twins", ["copies", "groups", "unnamed groups"])
def test_nothing_predicts_noise_from_a_rows_twins(twins):
    rng = np.random.default_rng(0)
    X, y, group = rng.normal(size=(100, 5)), rng.normal(size=100), np.repeat(np.arange(100), 4)
    X = X[group] + (twins != "copies") * rng.normal(0, 0.02, (400, 5))
    opened = study(X, y[group], groups=group if twins == "groups" else None)
    assert len(np.unique(opened.targets.clusters)) == 100
    assert max(line["explained"] for line in comparison_records(opened, strategy_outputs(opened))) < 0.1


def test_time_order_keeps_the_latest_rows_and_scores_them_from_earlier_ones():
    opened = study(np.sqrt(np.arange(300.0))[:, None], np.arange(300.0), cv="time", max_rows=100)
    assert_array_equal(opened.data.y, np.arange(200, 300))
    for split, fold in zip(opened.on_folds("", lambda split: split), opened.folds, strict=True):
        assert split.training.data.y.max() < opened.data.y[fold.held].min()
        assert split.halved().training.data.y.min() > 200


def test_half_the_rows_keep_a_class_that_only_the_other_half_has():
    opened = study(correlated(200, 2)[0], np.arange(200) < 10, cv="time")
    for split in opened.on_folds("", lambda split: split):
        assert split.halved().training.data.y.sum() == 1
    assert np.isfinite(rows_or_gaps(opened)["half_the_rows"]["loss"])


def test_weights_count_in_the_scores():
    X, y, rng = correlated(100, 2)
    weight = rng.integers(0, 3, 100)
    targets = study(X, y, sample_weight=weight).targets
    assert_allclose(targets.mean(targets.y), np.repeat(y, weight).mean())


def test_the_unit_of_the_weights_changes_no_score():
    X, y, _ = correlated(200, 2)
    plain, tiny = (study(X, y > 2, sample_weight=np.full(200, weight)) for weight in (1.0, 1e-4))
    assert_allclose(tiny.losses("", strategies.constant), plain.losses("", strategies.constant))


def test_copies_count_once_even_beside_rows_that_are_equal_by_chance():
    X, y, rng = correlated(100, 2)
    X, y = np.repeat(X, 3, axis=0), np.repeat(y, 3)
    X, y = np.vstack([X, np.full((50, 2), np.nan)]), np.append(y, rng.normal(size=50))
    assert len(np.unique(study(X, y).targets.clusters)) == 100 + 50


def test_a_long_table_is_sampled_and_scored_in_two_of_four_folds():
    X, y, _ = correlated(30_000, 2)
    opened = study(X, y, cv=None)
    assert (opened.n_rows, len(opened.data)) == (30_000, 20_000)
    assert [(len(fold.train), len(fold.held)) for fold in opened.folds] == [(15_000, 5000)] * 2
    assert len(study(X, y, cv=4).held) == 20_000


def test_a_class_that_a_fold_never_saw_costs_a_finite_loss():
    X, y, _ = correlated(120, 3)
    opened = study(X, np.where(np.arange(120) == 5, "a", np.where(y > 0, "b", "c")))
    assert "zero imputation + SGD" in left_out(opened)
    losses = [line["loss"] for line in comparison_records(opened, strategy_outputs(opened))]
    assert max(losses[:-1]) < 0.6 < losses[-1]
    assert np.mean(opened.auto.outputs().argmax(axis=1) == opened.targets.y) > 0.8


def test_counts_of_gaps_cover_every_row_even_when_fits_are_sampled():
    X, y, rng = correlated(500, 6)
    X[:, :4][rng.random((500, 4)) < 0.3] = np.nan
    X[:100, 4:] = np.nan
    opened = study(X, y, max_rows=50)
    summary, patterns = gap_summary(opened)
    assert summary["complexity"] == pytest.approx(theory.sample_complexity(X))
    assert summary["complete_rows"] == patterns[0]["rows"] == np.isfinite(X).all(axis=1).sum()
    assert [columns for _, columns in panels(opened)] == [[4, 5]]


def test_columns_that_hide_their_values_are_found_and_skew_is_not_mistaken_for_it():
    X, y, rng = correlated(3000, 6)
    gaps = rng.random(X.shape) < [0, 0, 0.4, 0.4, 0, 0]
    gaps[:, 0], gaps[:, 1] = X[:, 0] + rng.normal(0, 0.4, 3000) > 0.5, X[:, 1] < -0.8
    gaps[:, 4] = X[:, 5] > 0.3
    X[:, 3] = np.exp(X[:, 3])
    lines = {line["column"]: line for line in column_records(study(np.where(gaps, np.nan, X), y))}
    sides = [lines[f"x{j}"]["hides"] for j in range(6)]
    assert sides[:2] == ["high", "low"]
    assert set(sides[2:5]) <= {"no sign", "unclear"}
    assert [lines[f"x{j}"]["differs"] for j in range(6)] == [True, True, False, False, True, None]
    assert lines["x0"]["when_missing"] == pytest.approx(y[gaps[:, 0]].mean())


def test_gaps_that_another_incomplete_column_causes_are_not_taken_for_hiding():
    X, y, rng = correlated(2000, 4)
    gaps = X[:, [1, 2, 3, 0]] + rng.normal(0, 0.5, X.shape) > 0.5
    assert {line["hides"] for line in column_records(study(np.where(gaps, np.nan, X), y))} <= {
        "unclear",
        "no sign",
    }


@pytest.mark.parametrize("effect", [0, 3])
def test_gaps_are_said_to_predict_only_when_they_do(effect):
    X, y, rng = correlated(600, 3)
    X[rng.random(X.shape) < 0.3] = np.nan
    opened = study(X, y + effect * np.isnan(X[:, 0]))
    signal = gap_signal(opened)
    assert (clear_sign(signal["alone"]) < 0) == (clear_sign(signal["added"]) < 0) == bool(effect)


@pytest.mark.parametrize(("n", "d", "rate", "verdict"), [(600, 3, 0.25, "gaps"), (120, 40, 0.002, "rows")])
def test_the_scarcer_resource_is_named(n, d, rate, verdict):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = X @ rng.normal(size=d) + rng.normal(0, 0.3, n)
    assert rows_or_gaps(study(np.where(rng.random(X.shape) < rate, np.nan, X), y))["verdict"] == verdict


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cv": 1}, "cv must be"),
        ({"max_rows": 5}, "max_rows must be"),
        ({"cv": "time", "groups": np.arange(300)}, "only one of the two"),
        ({"groups": [1, 2]}, "one label a row"),
        ({"sample_weight": np.arange(300) < 10}, "40 rows or more"),
        ({"y": np.full(300, 0.5)}, "never varies"),
        ({"y": np.arange(300) < 3}, "Only one class"),
        ({"y": np.repeat(["well", "well", "ill"], 100), "cv": "time"}, "all have 'y' = 'well'"),
        ({"X": "patients.csv", "y": "hba1c"}, "a table in memory"),
    ],
)
def test_mistakes_are_named(change, message):
    X, y = patients()
    with pytest.raises(InputError, match=message):
        compare(**{"X": X, "y": y} | change)
