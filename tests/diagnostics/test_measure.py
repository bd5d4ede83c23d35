import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import fitted, patients
from numpy.testing import assert_allclose
from scipy.special import entr

from nanlearn import AutoRegressor, GaussianClassifier, InputError, load, save, what_to_measure
from nanlearn.beliefs.encoder import fit_encoder
from nanlearn.core.data import Rows
from nanlearn.diagnostics.candidates import decode_quantity
from nanlearn.simulate import MCAR, Binary, Gaussian, Problem

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

COVARIANCE = 0.5 ** np.abs(np.subtract.outer(range(4), range(4)))


def oracle_futures(problem, row, j):
    """Bayes predictions for the row with cell j drawn from its true distribution."""
    seen = ~np.isnan(row)
    slopes = np.linalg.solve(COVARIANCE[np.ix_(seen, seen)], COVARIANCE[seen, j])
    std = np.sqrt(COVARIANCE[j, j] - slopes @ COVARIANCE[seen, j])
    copies = np.tile(row, (4000, 1))
    copies[:, j] = np.random.default_rng(0).normal(slopes @ row[seen], std, len(copies))
    return problem.bayes_predict(copies)


def brute_force(target, estimator):
    problem = Problem(Gaussian(np.zeros(4), COVARIANCE), MCAR(0.3), target)
    model, X = estimator.fit(*problem.sample(5000)), problem.sample(12)[0]
    lines = what_to_measure(model, X, label=1 if problem.is_binary else None)
    assert len(lines) == np.isnan(X).sum() > 8
    gaps = zip(lines["row"], lines["column"], strict=True)
    return lines, np.array([oracle_futures(problem, X[i], int(name[1:])) for i, name in gaps]), problem


def test_gains_and_ranges_match_brute_force_on_the_true_distribution():
    lines, futures, problem = brute_force(None, AutoRegressor(cv=2))
    assert_allclose(lines["gain"], futures.var(axis=1), rtol=0.15, atol=0.005 * problem.signal_variance)
    ends = np.quantile(futures, [0.05, 0.95], axis=1).T
    assert_allclose(lines[["lower", "upper"]], ends, atol=0.15 * problem.signal_variance**0.5)


def test_gains_in_entropy_match_brute_force():
    lines, futures, _ = brute_force(Binary(), GaussianClassifier(mechanism="random", cv=2))
    average = futures.mean(axis=1)
    gains = entr(average) + entr(1 - average) - np.mean(entr(futures) + entr(1 - futures), axis=1)
    assert gains.max() > 0.08
    assert_allclose(lines["gain"], gains, rtol=0.25, atol=0.01)
    clear = np.abs(average - 0.5) > 0.1
    changes = np.mean((futures > 0.5) != (average > 0.5)[:, None], axis=1)
    assert_allclose(lines["chance_of_change"][clear], changes[clear], atol=0.08)


@pytest.mark.parametrize("column", ["sbp", "ward"])
def test_measuring_moves_predictions_as_foretold(column):
    model, X = fitted("AutoRegressor"), patients(1000, seed=1)[0].dropna(subset=column)
    lines = what_to_measure(model, X, unavailable=[column]).query("column == @column")
    after = model.predict(X)
    assert_allclose(lines["gain"].mean(), np.mean((after - lines["prediction"]) ** 2), rtol=0.25)
    assert np.mean((lines["lower"] - 1e-9 <= after) & (after <= lines["upper"] + 1e-9)) > 0.84


@pytest.mark.parametrize("cause", ["own value", "target"])
def test_the_range_holds_where_a_gap_says_something(cause):
    rng = np.random.default_rng(0)
    complete = rng.normal(size=(1500, 2))
    y = complete.sum(axis=1) + rng.normal(size=1500)
    hidden = (complete[:, 0] if cause == "own value" else y) + rng.normal(0, 0.7, 1500) > 0.8
    X = np.where(hidden[:, None] & [True, False], np.nan, complete)
    model = AutoRegressor(cv=2).fit(X, y)
    lines, after = what_to_measure(model, X[hidden]), model.predict(complete[hidden])
    assert lines["prediction"].between(lines["lower"], lines["upper"]).all()
    assert np.mean((lines["lower"] <= after) & (after <= lines["upper"])) > 0.85


def test_the_level_that_has_no_indicator_is_a_candidate():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=400), "flag": np.where(rng.random(400) < 0.25, "b", "a")})
    model = AutoRegressor(cv=2).fit(X, X["x"] + 4 * (X["flag"] == "b") + rng.normal(0, 0.1, 400))
    (line,) = what_to_measure(model, pd.DataFrame({"x": [0.0], "flag": [None]})).itertuples()
    assert_allclose([line.gain, line.lower, line.upper], [16 * 0.25 * 0.75, 0, 4], atol=0.4)


def test_gaps_are_ranked_and_a_column_never_recorded_gains_nothing():
    X = patients(40, seed=1)[0]
    lines = what_to_measure(fitted("AutoRegressor"), X)
    for row, own in lines.groupby("row"):
        assert set(own["column"]) == set(X.columns[X.iloc[row].isna()])
        assert own["rank"].tolist() == list(range(1, len(own) + 1))
        assert own["gain"].is_monotonic_decreasing
    assert not lines.query("column == 'note'")["gain"].any()


def test_a_loaded_model_answers_in_the_callers_kind_of_table(tmp_path):
    save(fitted("AutoClassifier"), tmp_path / "m")
    model, X = load(tmp_path / "m"), patients(10, seed=1)[0]
    expected = what_to_measure(fitted("AutoClassifier"), X)
    for table in (pl.from_pandas(X), pa.table(X)):
        lines = what_to_measure(model, table)
        assert type(lines) is type(table)
        assert_allclose(lines["gain"].to_numpy(), expected["gain"])
    assert what_to_measure(model, X[:0]).columns.tolist() == expected.columns.tolist()


@pytest.mark.parametrize("margins", ["linear", "log", "softened", "normal"])
def test_decoding_undoes_transformed_margins(margins):
    X = np.random.default_rng(0).lognormal(size=(300, 2))
    encoder = fit_encoder(X, np.ones(300), (0, 0), margins=margins)
    assert_allclose(decode_quantity(encoder, 1, encoder.encode(Rows(X))[:, 1]), X[:, 1])


def test_mistakes_are_named():
    X = patients(3)[0]
    for model, options, message in [
        (AutoRegressor(), {}, "takes a fitted"),
        (fitted("PatternRegressor"), {}, "holds no belief"),
        (fitted("AutoRegressor"), {"level": 90}, "between 0 and 1"),
        (fitted("AutoRegressor"), {"label": "high"}, "predicts a quantity"),
        (fitted("AutoClassifier"), {"label": "hihg"}, "Choose among 'high', 'low'"),
    ]:
        with pytest.raises(InputError, match=message):
            what_to_measure(model, X, **options)
