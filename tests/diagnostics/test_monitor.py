import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nanlearn
from nanlearn import InputError, Monitor, PatternRegressor
from nanlearn.screening import change

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")


def clinic(n, seed):
    """Only women under 50 have a pregnancy test, and the two pressures come from one cuff."""
    rng = np.random.default_rng(seed)
    sex, age, no_cuff = rng.choice(["f", "m"], n), rng.integers(18, 80, n), rng.random(n) < 0.3
    return pd.DataFrame(
        {
            "sex": sex,
            "age": age,
            "hcg": np.where((sex == "f") & (age < 50), rng.lognormal(size=n), np.nan),
            "sbp": np.where(no_cuff, np.nan, rng.normal(125, 15, n).round()),
            "dbp": np.where(no_cuff, np.nan, rng.normal(80, 10, n).round()),
            "glucose": rng.lognormal(4.7, 0.3, n),
            "ward": rng.choice(list("abcdefgh"), n, p=[0.3, 0.2, 0.2, 0.1, 0.05, 0.05, 0.05, 0.05]),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(400 * seed + rng.integers(365, size=n), "D"),
        }
    )


@cache
def model(visits=1):
    X = clinic(2000 // visits, 0).loc[lambda table: table.index.repeat(visits)]
    return PatternRegressor().fit(X, X["age"] + np.random.default_rng(0).normal(0, 9, len(X)))


def named(alerts):
    return {(alert.column, alert.kind) for alert in alerts}


FAULTS = [
    ("glucose", lambda x: np.nan, "empty", ["glucose:gaps"]),
    ("glucose", lambda x: x.mask(x.index % 3 == 0), "empty", ["glucose:gaps"]),
    ("sbp", lambda x: x.fillna(120 + x.index.to_series() % 20), "filled", []),
    ("glucose", lambda x: 110.0, "stuck", ["glucose"]),
    ("sbp", lambda x: 0 * x, "stuck", ["sbp"]),
    ("sbp", lambda x: 0 * x - 999, "stuck", ["sbp"]),
    ("glucose", lambda x: x / 18, "unit", ["glucose"]),
    ("sbp", lambda x: x * 1000, "unit", ["sbp"]),
    ("sbp", lambda x: x + 15, "drift", []),
    ("ward", lambda x: x.mask(x.index % 2 == 0, "d"), "drift", []),
    ("ward", lambda x: x.mask(x.index % 10 == 0, "new wing"), "new levels", []),
    ("glucose", lambda x: x.mask(x.index % 10 == 0, 1000 * x), "not believed", []),
]


@pytest.mark.parametrize(("column", "fault", "kind", "lost"), FAULTS)
def test_a_fault_is_named_within_200_rows_and_ends_once_mended(column, fault, kind, lost):
    monitor, rows = Monitor(model()), clinic(200, 2)
    assert monitor.update(clinic(500, 1)) == []
    faulty = rows.assign(**{column: fault(rows[column])})
    assert named(monitor.update(faulty)) == named(monitor.alerts()) == {(column, kind)}
    assert monitor.unavailable() == lost
    assert np.isfinite(model().predict(faulty, unavailable=monitor.unavailable())).all()
    monitor.update(clinic(600, 3))
    assert monitor.alerts() == monitor.unavailable() == []
    assert [(alert.kind, 500 < alert.row <= 700 < alert.ended) for alert in monitor.alerts(ended=True)] == [
        (kind, True)
    ]


def test_clean_runs_of_later_dates_raise_nothing():
    assert sum(bool(Monitor(model()).update(clinic(10_000, seed))) for seed in range(1, 21)) == 0


def test_visits_like_trainings_raise_nothing():
    assert Monitor(model(visits=4)).update(clinic(2500, 1).loc[lambda table: table.index.repeat(4)]) == []


@pytest.mark.parametrize(("ward", "column"), [("sex == 'm'", "sex"), ("age >= 50", "age")])
def test_gaps_that_other_cells_explain_are_no_outage(ward, column):
    monitor, rows = Monitor(model()), clinic(10_000, 1).query(ward)
    assert rows["hcg"].isna().all()
    assert named(monitor.update(rows)) == {(column, "drift")}
    with warnings.catch_warnings(action="error"):
        model().predict(rows)
    assert ("hcg", "empty") in named(monitor.update(clinic(200, 2).assign(hcg=np.nan)))


def test_columns_that_fail_together_do_not_excuse_each_other():
    monitor = Monitor(model())
    monitor.update(clinic(100, 1).assign(sbp=np.nan, dbp=np.nan))
    assert sorted(monitor.unavailable()) == ["dbp:gaps", "sbp:gaps"]


def test_a_declared_column_is_not_watched_and_may_be_lacking():
    assert Monitor(model()).update(clinic(300, 1).drop(columns="glucose"), unavailable=["glucose"]) == []


def test_single_rows_a_batch_a_file_and_a_pickled_monitor_agree(tmp_path):
    rows = clinic(300, 1)
    rows.loc[100:150, "glucose"], rows.loc[200:, "sbp"] = np.nan, 120
    rows.to_csv(tmp_path / "rows.csv", index=False)
    whole, from_file, singly = (Monitor(model()) for _ in range(3))
    whole.update(rows)
    from_file.update(tmp_path / "rows.csv")
    for k, row in enumerate(rows.to_dict("records")):
        singly = pickle.loads(pickle.dumps(singly)) if k == 205 else singly
        singly.update(row)
    assert singly.alerts(ended=True) == from_file.alerts(ended=True) == whole.alerts(ended=True)
    assert {("glucose", "empty"), ("sbp", "stuck")} <= named(whole.alerts(ended=True))


def test_threads_lose_no_row_and_no_row_is_kept():
    monitor, rows = Monitor(model()), clinic(2000, 1).assign(sbp=np.nan)
    monitor.update(rows[:100])
    size = len(pickle.dumps(monitor))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(monitor.update, rows[100:].to_dict("records")))
    assert (monitor.n_rows, named(monitor.alerts())) == (2000, {("sbp", "empty")})
    state = pickle.dumps(monitor)
    assert len(state) < size + 100
    assert not any(value.tobytes() in state for value in rows["glucose"].to_numpy())


def test_the_kernel_is_a_plain_cusum():
    schema, rows = model().model_.schema, clinic(150, 1)
    encoded, j = schema.encode(rows.assign(sbp=rows["sbp"] + 8)), schema.names.index("sbp")
    tests, start = schema.tests(in_order=True), change.Progress.start(len(schema.names))
    ((_, progress),) = change.steps(tests, encoded, start, np.inf)
    values = encoded.values[~np.isnan(encoded.values[:, j]), j]
    for k in range(change.FAR, change.N_TESTS):
        low, high = tests.ranges[:, k, j]
        is_event = (values > low) & (values <= high) if low <= high else (values > low) | (values <= high)
        sums = np.cumsum(np.append(0, tests.gains[1 * is_event, k, j]))
        assert_allclose(progress.state[change.EVIDENCE, k, j], sums[-1] - sums.min(), atol=1e-9)
    assert progress.state[change.EVIDENCE, change.DRIFT :, j].max() > 1


def test_no_test_expects_to_gain_on_rows_like_trainings():
    schema = model().model_.schema
    tests, rows = schema.tests(in_order=True), schema.encode(clinic(2000, 0))
    gains = [change.batch_state(tests, rows[k : k + 1], change.N_TESTS)[change.EVIDENCE] for k in range(2000)]
    assert 0.99 < np.exp(gains).mean(axis=0).max() <= 1 + 1e-12


def test_a_file_of_the_first_format_is_watched_for_gaps():
    folder = Path(__file__).parents[1] / "store/format_1"
    monitor, rows = (
        Monitor(nanlearn.load(folder / "AutoRegressor.nanlearn")),
        pd.read_parquet(folder / "rows.parquet"),
    )
    assert named(monitor.update(rows.assign(age=np.nan))) == {("age", "empty")}


def test_a_rate_is_a_share():
    with pytest.raises(InputError, match="between 0 and 1"):
        Monitor(model(), false_alarm_rate=5)


@pytest.mark.parametrize(("column", "kinds"), [("glucose", ["not believed", "stuck"]), ("seen", ["empty"])])
def test_one_unreadable_cell_is_a_notice_and_a_run_of_them_an_alert(column, kinds):
    X, monitor = clinic(160, 1), pickle.loads(pickle.dumps(Monitor(model())))
    X[column] = X[column].astype(str).mask((X.index == 7) | (X.index >= 100), "ERR")
    with pytest.warns(nanlearn.DataNotice, match=f"'{column}' has no .* in row 8,"):
        assert monitor.update(X[:100]) == []
    alerts = [alert for row in X[100:].to_dict("records") for alert in monitor.update(row)]
    assert [(alert.column, alert.kind) for alert in alerts] == [(column, kind) for kind in kinds]
    assert Monitor(model()).update(X) == alerts[-1:]
    with pytest.raises(InputError, match=r"'ERR' in row 8.*--unavailable"):
        model().predict(X)


def test_infinite_values_are_watched_alike_in_memory_and_in_a_file(tmp_path):
    X = clinic(160, 1)
    X.loc[100:, "glucose"] = np.inf
    X.to_csv(tmp_path / "rows.csv", index=False)
    for rows in X, tmp_path / "rows.csv":
        with pytest.warns(nanlearn.DataNotice, match="Infinite values in 'glucose'"):
            (alert,) = Monitor(model()).update(rows)
        assert "'glucose' holds no usable number" in alert.message
