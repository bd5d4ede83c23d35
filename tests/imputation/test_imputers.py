from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import make
from numpy.testing import assert_allclose
from scipy.special import logit

from nanlearn import AutoImputer, GaussianImputer, InputError, check_fills, load, pool, save

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

IMPUTERS = pytest.mark.parametrize("name", ["AutoImputer", "GaussianImputer"])


def survey(n=2000, seed=0):
    """Every shape of column, complete and with a third of its cells hidden."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    noisy = iter(0.8 * z + 0.6 * rng.normal(size=(9, n)))
    full = pd.DataFrame(
        {
            "normal": next(noisy),
            "arm": 1.0 + (next(noisy) > 0),
            "rare": 1.0 * (next(noisy) > 1.9),
            "scale": 1.0 + np.digitize(next(noisy), [-1, -0.2, 0.5, 1.4]),
            "count": rng.poisson(8 * np.exp(next(noisy) / 2)).astype(float),
            "skewed": np.exp(next(noisy)),
            "piled": np.where(next(noisy) > 0, rng.uniform(200, 900, n), 0),
            "percent": np.minimum(85 + 12 * next(noisy), 100),
            "ward": np.array(["day", "icu", "surgical"])[np.digitize(next(noisy), [0, 1])],
        }
    )
    return full, full.mask(rng.random(full.shape) < 1 / 3)


FULL, GIVEN = survey()


@pytest.fixture(scope="module", params=["AutoImputer", "GaussianImputer"])
def imputer(request):
    return make(request.param).fit(GIVEN)


def test_draws_are_possible_and_distributed_like_the_hidden_values(imputer):
    drawn = pd.concat([copy.where(GIVEN.isna()) for copy in imputer.sample(GIVEN, 10)])
    for column in ["arm", "rare", "scale", "ward"]:
        shares = [table[column].value_counts(normalize=True).sort_index() for table in (drawn, FULL)]
        pd.testing.assert_series_equal(*shares, atol=0.012 if column == "rare" else 0.03)
    assert (drawn["count"].dropna() % 1 == 0).all()
    assert drawn.skewed.min() > 0
    assert drawn.percent.max() == 100
    assert (drawn.piled.dropna() == 0).mean() == pytest.approx(0.5, abs=0.04)
    assert drawn.piled.dropna().between(1e-9, 190).mean() < 0.005
    assert_allclose(drawn.skewed.quantile([0.1, 0.5, 0.9]), FULL.skewed.quantile([0.1, 0.5, 0.9]), rtol=0.12)


def test_cells_that_are_drawn_together_keep_their_correlation():
    rng = np.random.default_rng(0)
    first = rng.random(3000) < 0.3
    X = np.column_stack([first, first ^ (rng.random(3000) < 0.05), rng.normal(size=3000)])
    (drawn,) = GaussianImputer().fit(X).sample(X * [np.nan, np.nan, 1], 1)
    assert np.mean(drawn[:, 0] != drawn[:, 1]) == pytest.approx(0.05, abs=0.02)


def test_a_loaded_imputer_draws_the_same_and_holds_no_rare_value(imputer, tmp_path):
    save(imputer, tmp_path / "model")
    loaded = load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.sample(GIVEN, 2)[1], imputer.sample(GIVEN, 2)[1])
    stored = np.concatenate(
        [m.link.margin.values for m in loaded.model_.imputer.models if hasattr(m.link, "margin")]
    )
    assert not np.isin(GIVEN.skewed, stored).any()


@IMPUTERS
def test_the_variance_of_a_pooled_mean_is_that_of_the_recorded_cells(name):
    """With nothing to go on, 100 recorded cells of 1,000 leave nine tenths of the information missing."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.exponential(size=1000), rng.random(1000) < 0.3, rng.normal(size=1000)])
    X[100:, :2] = np.nan
    copies = np.array(make(name).fit(X).sample(X, 150))[:, :, :2]
    pooled = pool(copies.mean(axis=1), copies.var(axis=1) / 1000)
    assert_allclose(pooled.std_error, X[:100, :2].std(axis=0) / 10, rtol=0.25)


def test_offsets_shift_the_gaps_alone(imputer):
    def mean_of_gaps(column, **arguments):
        copies = imputer.sample(GIVEN, 4, **arguments)
        assert copies[0][column].where(GIVEN[column].notna()).equals(GIVEN[column])
        return np.mean([copy[column][GIVEN[column].isna()] for copy in copies])

    for column, offset in {"normal": -2.0, "count": 0.4, "skewed": 3.0}.items():
        assert mean_of_gaps(column, offsets={column: offset}) - mean_of_gaps(column) == pytest.approx(
            offset, abs=0.1
        )
    assert 0.2 < mean_of_gaps("scale", offsets={"scale": 0.3}) - mean_of_gaps("scale") < 0.33


@pytest.mark.parametrize("values", [[0, 1], ["no", "yes"]])
def test_the_offset_of_a_yes_no_column_is_a_log_odds_ratio(values):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"smokes": rng.choice(values, 8000, p=[0.8, 0.2]), "age": rng.normal(size=8000)})
    X["smokes"] = X.smokes.where(X.index < 4000)
    (copy,) = GaussianImputer().fit(X).sample(X, 1, offsets={"smokes": 1.5})
    assert logit((copy.smokes[4000:] == values[1]).mean()) == pytest.approx(logit(0.2) + 1.5, abs=0.15)


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ({"ward": 1}, "'ward' cannot take"),
        ({"norml": 1}, "normal"),
        ({"normal": "1"}, "finite"),
        (1, "must map"),
    ],
)
def test_a_bad_offset_is_refused(imputer, offsets, message):
    with pytest.raises(InputError, match=message):
        imputer.sample(GIVEN, offsets=offsets)


@IMPUTERS
def test_a_yes_no_column_gets_a_probability_or_on_request_a_value(name):
    chances = make(name).fit_transform(GIVEN).rare[GIVEN.rare.isna()]
    assert 0 <= chances.min() < 0.2 < chances.max() <= 1
    possible = make(name, fill="possible").fit_transform(GIVEN)
    assert set(possible.rare) <= {0, 1}
    assert set(possible.scale) == {1, 2, 3, 4, 5}
    assert (possible["count"] % 1 == 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_trees_follow_what_a_gaussian_cannot(seed):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 2000)
    X = np.column_stack([x, np.where(rng.random(2000) < 0.3, np.nan, x**2 + 0.1 * rng.normal(size=2000))])
    imputer, gaps = AutoImputer(random_state=seed).fit(X), np.isnan(X[:, 1])
    assert np.std((imputer.transform(X)[:, 1] - x**2)[gaps]) < 0.06
    assert np.std((imputer.sample(X, 1)[0][:, 1] - x**2)[gaps]) == pytest.approx(0.11, abs=0.04)


def test_clusters_find_groups_of_rows_and_are_not_trusted_on_noise(tmp_path):
    rng = np.random.default_rng(0)
    grouped = np.repeat(rng.normal(size=(60, 8)), 12, axis=0) + 0.03 * rng.normal(size=(720, 8))
    for full, (low, high) in (grouped, (0, 0.12)), (rng.normal(size=(720, 8)), (0.9, 1.1)):
        X = np.where(rng.random(full.shape) < 0.15, np.nan, full)
        save(AutoImputer().fit(X), tmp_path / "model")
        assert low < np.mean((load(tmp_path / "model").transform(X) - full)[np.isnan(X)] ** 2) < high


@IMPUTERS
@pytest.mark.parametrize("container", ["pandas", "polars", "arrow"])
def test_the_table_comes_back_whole_in_its_own_types(name, container):
    rng, n = np.random.default_rng(0), 200
    gaps = rng.random((6, n)) < 0.2
    table = pa.table(
        {
            "id": [f"S{i:04}" for i in range(n)],
            "account": 2**60 + np.arange(n),
            "visits": pa.array(rng.poisson(3, n), pa.int16(), mask=gaps[0]),
            "kg": pa.array(rng.normal(70, 9, n), pa.float32(), mask=gaps[1]),
            "smokes": pa.array(rng.random(n) < 0.3, mask=gaps[2]),
            "ward": pa.array(["once", *rng.choice(["day", "icu"], n - 1)], mask=gaps[3] & (np.arange(n) > 0)),
            "grade": pa.array(rng.choice(["low", "high"], n), mask=gaps[4]).dictionary_encode(),
            "seen": pa.array(
                [date(2020, 1, 1) + timedelta(int(k)) for k in rng.integers(0, 99, n)], mask=gaps[5]
            ),
        }
    )
    if container == "pandas":
        types = {"visits": "Int16", "smokes": "boolean", "seen": "datetime64[s]"}
        table = table.to_pandas().astype(types).set_axis(np.arange(n)[::-1])
    elif container == "polars":
        table = pl.from_arrow(table).cast({"grade": pl.Enum(["low", "high"])})
    imputer, before = make(name).fit(table), pa.table(table)
    for filled in imputer.transform(table), *imputer.sample(table, 1):
        assert type(filled) is type(table)
        after = pa.table(filled)
        assert after.schema == before.schema
        for old, new in zip(before.columns, after.columns, strict=True):
            assert not new.null_count
            assert all(was in (None, now) for was, now in zip(old.to_pylist(), new.to_pylist(), strict=True))


def test_a_wide_table_is_drawn_in_rounds():
    rng = np.random.default_rng(0)
    full = rng.normal(size=(300, 1)) + 0.5 * rng.normal(size=(300, 150))
    full[:, 0] = full[:, 0] > 0
    X = np.where(rng.random(full.shape) < 0.3, np.nan, full)
    (drawn,) = GaussianImputer(mechanism="factor").fit(X).sample(X, 1)
    assert set(drawn[:, 0]) == {0, 1}
    assert np.std((drawn - full)[:, 1:][np.isnan(X[:, 1:])]) == pytest.approx(0.5 * np.sqrt(2), rel=0.06)


def test_the_check_scores_hidden_cells_and_keeps_names_as_text():
    X = GIVEN.rename(columns={"normal": "<script>"})
    check = check_fills(GaussianImputer().fit(X), X)
    line = check.table("columns").iloc[0]
    assert 0.6 < line.error < 0.8 < line.coverage < 0.9 + 0.07
    assert line.constant_error == pytest.approx(1, abs=0.15)
    assert "<script>" not in check.to_html()
    assert "&lt;script&gt;" in check.to_html()
