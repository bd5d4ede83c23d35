"""Every kind of table gives the same schema and the same numbers."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy import sparse

from nanlearn.core.errors import InputError
from nanlearn.core.gaps import DISCARDED, kinds_of
from nanlearn.tables import frame_like, infer_schema
from nanlearn.tables.refill import Refiller

COLUMNS = {
    "dose": [1.5, None, -2.0, 4.0],
    "count": [3, 1, None, 2],
    "drug": ["txa", "None", None, "asa"],
    "smokes": [True, None, False, True],
    "seen": [datetime(1970, 1, 2), datetime(2020, 1, 1, 0, 0, 1), datetime(1969, 12, 31), None],
    "stay": [None, timedelta(hours=1), timedelta(days=2), timedelta(seconds=0.5)],
}
ENCODED = [
    [1.5, 3, 2, 1, 86400, nan],
    [nan, 1, 0, nan, 1577836801, 3600],
    [-2, nan, nan, 0, -86400, 172800],
    [4, 2, 1, 1, nan, 0.5],
]
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]


def with_gaps_as(gap):
    return np.array([[gap if cell is None else cell for cell in row] for row in ROWS], object)


CONTAINERS = {
    "dict": lambda: COLUMNS,
    "records": lambda: [dict(zip(COLUMNS, row, strict=True)) for row in ROWS],
    "lists": lambda: ROWS,
    "objects with NaN": lambda: with_gaps_as(nan),
    "objects with NA": lambda: with_gaps_as(pd.NA),
    "objects with NaT": lambda: with_gaps_as(pd.NaT),
    "masked objects": lambda: np.ma.array(with_gaps_as(0), mask=np.isnan(ENCODED)),
    "text": lambda: with_gaps_as("").astype(str),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas on Arrow": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda: pd.DataFrame(COLUMNS).astype({"drug": "category", "seen": "M8[ns]"}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars with NaN": lambda: pl.DataFrame(COLUMNS).cast({"drug": pl.Categorical}).fill_null(nan),
    "polars objects": lambda: pl.DataFrame(COLUMNS, schema_overrides={"drug": pl.Object}),
    "Arrow": lambda: pa.table(COLUMNS),
    "Arrow in chunks": lambda: pa.concat_tables([pa.table(COLUMNS)[:1], pa.table(COLUMNS)[1:]]),
}


@pytest.fixture(params=CONTAINERS)
def table(request):
    return CONTAINERS[request.param]()


def test_any_container_gives_the_same_schema(table):
    schema = infer_schema(table)
    assert [c.kind for c in schema.columns] == ["number", "number", "category", "boolean", "date", "time"]
    assert schema.levels == (0, 0, 3, 2, 0, 0)
    assert [c.gap_rate for c in schema.columns] == [0.25] * 6
    assert [c.never_negative for c in schema.columns] == [False, True, False, False, False, True]


def test_any_container_gives_the_same_numbers(table):
    rows = infer_schema(COLUMNS).encode(table)
    assert_array_equal(rows.values, ENCODED)
    assert rows.unavailable is None
    assert rows.values.flags.c_contiguous
    assert rows.values.flags.writeable


def as_records(columns):
    return pa.table(columns).to_pylist()


def as_objects(columns):
    return np.array(list(columns.values()), object).T


@pytest.mark.parametrize("i", range(4))
@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table, as_records, as_objects])
def test_a_row_alone_is_encoded_as_in_a_batch(container, i):
    row = container({name: cells[i : i + 1] for name, cells in COLUMNS.items()})
    assert_array_equal(infer_schema(COLUMNS).encode(row).values, ENCODED[i : i + 1])


def test_a_dict_of_cells_is_one_row():
    assert_array_equal(
        infer_schema(COLUMNS).encode(dict(zip(COLUMNS, ROWS[0], strict=True))).values, ENCODED[:1]
    )


def test_no_rows_give_no_rows():
    schema, empty = infer_schema(COLUMNS), pd.DataFrame(COLUMNS)[:0]
    assert schema.encode(empty).values.shape == (0, 6)
    assert schema.flags(empty) == []


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (np.ma.array([1, 7, 3], mask=[0, 1, 0]), [1, nan, 3]),
        (np.ma.array([nan, 7, 3], mask=[0, 1, 0]), [nan, nan, 3]),
        (np.array([1.5, nan], np.float16), [1.5, nan]),
        (np.array([True, False]), [1, 0]),
        (np.array([1, 2], ">i4"), [1, 2]),
        (np.array([UUID(int=2), UUID(int=1)]), [1, 0]),
        (np.array([b"b", b"a"]), [1, 0]),
        (np.array(["1970-01-03", "NaT"], "M8[D]"), [172800, nan]),
        (np.array([2, "NaT"], "m8[m]"), [120, nan]),
        (np.array([date(1970, 1, 2), datetime(1970, 1, 1, 1)]), [86400, 3600]),
        (np.array([time(1, 30), None]), [5400, nan]),
        (np.array([Decimal("0.1"), 2, 10**30]), [0.1, 2, 1e30]),
        (np.array([1, "2.5", None], object), [1, 2.5, nan]),
    ],
)
def test_kinds_of_array(cells, expected):
    for table in (cells[:, None], {"x": cells}):
        assert_array_equal(infer_schema(table).encode(table).values[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pd.to_datetime(["1970-01-01 02:00"]).tz_localize("Europe/Berlin"), [3600]),
        ([datetime(1970, 1, 1, 1, tzinfo=UTC)], [3600]),
        (pd.PeriodIndex(["1970-02", None], freq="M"), [31 * 86400, nan]),
        (pd.cut([5, 1, nan], [0, 2, 10]), [1, 0, nan]),
        (pd.arrays.SparseArray([1.0, nan]), [1, nan]),
        (pd.array([Decimal("0.3"), None], pd.ArrowDtype(pa.decimal128(5, 2))), [0.3, nan]),
    ],
)
def test_kinds_of_pandas_column(cells, expected):
    table = pd.DataFrame({"x": cells})
    assert_array_equal(infer_schema(table).encode(table).values[:, 0], expected)


def test_ordered_categories_keep_their_order_and_others_are_sorted():
    cells, order = ["mid", "low", "high"], ["low", "mid", "high", "unused"]
    ordered = [
        pd.DataFrame({"x": pd.Categorical(cells, order, ordered=True)}),
        pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(order))}),
    ]
    assert [infer_schema(table).columns[0].levels for table in ordered] == [("low", "mid", "high")] * 2
    assert infer_schema({"x": pd.Categorical(cells, order)}).columns[0].levels == ("high", "low", "mid")


def test_floats_are_not_copied_and_inputs_are_not_modified():
    X = np.array([[1.5, -99.0], [nan, 2.5], [3.0, 4.0]])
    before = X.copy()
    assert np.shares_memory(infer_schema(X, detect=()).encode(X).values, X)
    rows = infer_schema(X, missing_codes=-99).encode(X, unavailable=[0])
    assert_array_equal(rows.values, [[nan, nan], [nan, 2.5], [nan, 4]])
    assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (sparse.csr_array(np.eye(3)), "Sparse input"),
        (np.eye(2) * 1j, "Complex data not supported"),
        (pd.DataFrame({"x": [1j]}), "Complex data not supported"),
        (np.ones(3), "Reshape your data"),
        (pd.Series([1.0, 2.0]), "Reshape your data"),
        (np.ones((0, 3)), r"0 sample\(s\)"),
        (np.ones((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required."),
        (np.ones((1, 100_001)), "limit is 100,000"),
        ([[1, 2], [3]], "different lengths"),
        (pl.LazyFrame({"x": [1]}), "collect"),
        (pd.DataFrame([[1, 2]], columns=["hr", "hr"]), "duplicate column names: 'hr'"),
        (pa.table({"tags": [[1], [2]]}), "'tags'.* a list"),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        infer_schema(table)


def test_a_dict_in_a_cell_is_a_type_error():
    with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
        infer_schema(np.array([[{"a": 1}], [2.0]]))


def refilled(schema, table, values):
    encoded = schema.encode(table).values
    return Refiller(schema, table, np.isnan(encoded) & (kinds_of(encoded) != DISCARDED))(values)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decoding_fills_the_gaps_and_keeps_the_rest(container):
    schema, table = infer_schema(COLUMNS), container(COLUMNS | {"drug": ["txa", "None", None, "new"]})
    values = schema.encode(table).values
    decoded = refilled(schema, table, np.where(np.isnan(values), 1.0, values))
    assert type(decoded) is type(table)
    fills = {
        "drug": "asa",
        "smokes": True,
        "seen": datetime(1970, 1, 1, 0, 0, 1),
        "stay": timedelta(seconds=1),
    }
    for name, cells in pa.table(table).to_pydict().items():
        expected = [fills.get(name, 1) if cell is None else cell for cell in cells]
        assert pa.table(decoded)[name].to_pylist() == expected


def test_decoding_keeps_pandas_labels_and_category_order():
    grade = pd.Categorical(["low", None, "high"], ["low", "high"], ordered=True)
    table = pd.DataFrame({7: grade, 3: [1.0, 2.0, nan]}, index=list("cab"))
    decoded = refilled(infer_schema(table), table, np.array([[0, 1], [1, 2], [1, 5.0]]))
    pd.testing.assert_frame_equal(decoded, table.fillna({7: "high", 3: 5.0}))


def test_decoding_an_array_gives_levels_back_as_numbers():
    X = np.array([[10, 0.5], [nan, 1.5], [30, nan]])
    decoded = refilled(infer_schema(X, categorical=[0]), X, np.array([[0, 0.5], [1, 1.5], [1, 2]]))
    assert_array_equal(decoded, [[10, 0.5], [30, 1.5], [30, 2]])


@pytest.mark.parametrize(
    ("like", "kind"),
    [(np.eye(2), pd.DataFrame), (pl.DataFrame({"a": [1]}), pl.DataFrame), (pa.table({"a": [1]}), pa.Table)],
)
def test_results_come_in_the_users_kind_of_dataframe(like, kind):
    frame = frame_like({"name": ["a", "b"], "loss": np.array([1.0, 2.0])}, like)
    assert type(frame) is kind
    assert pa.table(frame).to_pydict() == {"name": ["a", "b"], "loss": [1.0, 2.0]}


def test_one_row_of_odd_cells_is_encoded_as_in_a_batch():
    training = pd.DataFrame(
        {
            "count": [1, 2, 3, 4],
            "dose": pd.array([0.1, None, -99, 2.5], "Float32"),
            "ward": ["icu", None, "day", "icu"],
            "grade": pd.Categorical([3, 1, None, 3]),
            "smoker": [True, False, None, True],
            "seen": pd.to_datetime(["2020-01-01", None, "2021-06-01", "2022-01-01"]),
        }
    )
    schema = infer_schema(training, missing_codes={"dose": -99})
    later = training.assign(ward=[" ICU", "NA", "burns", "icu "], count=["1", "?", "3.5", None])
    for table in (training, later):
        batch = schema.encode(table)
        for i in range(len(table)):
            row = table.iloc[[i]]
            for alone in (row, pl.from_pandas(row), row.to_dict("records"), row.iloc[0]):
                assert_array_equal(schema.encode(alone).values[0], batch.values[i])
                assert schema.flags(alone) == schema.flags(table)[i : i + 1]


def test_a_long_table_of_separate_columns_keeps_its_rows_in_order():
    X = np.random.default_rng(0).normal(size=(100_000, 3))
    table = pa.table(list(X.T), ["a", "b", "c"])
    assert_array_equal(infer_schema(table).encode(table).values, X)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float32"])
def test_a_null_is_a_gap_in_any_type_of_number(dtype):
    table = pa.table({"x": pa.array(np.array([1, 2, 3], dtype), mask=np.array([False, True, False]))})
    assert_array_equal(infer_schema(table).encode(table).values[:, 0], [1, nan, 3])


@pytest.mark.parametrize("container", [name for name in CONTAINERS if name.startswith("pandas")])
def test_a_long_pandas_table_is_read_like_a_short_one(container):
    table, rows = CONTAINERS[container](), np.tile(np.arange(4), 1000)
    assert_array_equal(infer_schema(COLUMNS).encode(table.iloc[rows]).values, np.array(ENCODED)[rows])


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, partial(pd.DataFrame, copy=False)])
def test_a_far_value_is_not_erased_from_the_users_table(wrap):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    schema = infer_schema(X)
    X[5, 1] = 1e6
    table = wrap(X)
    assert schema.encode(table).unavailable[5, 1]
    assert np.asarray(table)[5, 1] == 1e6
