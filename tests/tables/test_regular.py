"""The kernel that splits regular text, against Arrow's reader."""

import warnings

import numpy as np
import pyarrow as pa
import pytest
from both_ways import both_ways

from nanlearn.core.errors import InputError
from nanlearn.tables import infer_schema
from nanlearn.tables.files import ReadOptions, delimited, read_table, regular

COLUMNS = [
    ["1", "-0", "12.50", "0.1", "", "1.234", "7.", "3e-05", "1.5e-21", "999999999999999"],
    ["1.234", "2.500", "7"],
    ["0.30000000000000004", "1e-23", "1e5", "+1", ".5", "NA", "<3", " 2", '"4"', "refused"],
    ["007", "12", "0"],
    ['"1,5"', "2", '"1,234"', "1.234.567", "\uff11\uff0c234"],
    ['"1,234"', "7"],
    [
        "a",
        '"a"',
        '""',
        '"b ""c"", d"',
        'e"f',
        "Zürich",
        " a",
        "?",
        "NA",
        "UK",
        "a long level 1",
        "a long level 2",
    ],
    ["true", "False", ""],
    ["2020-03-25", "2021-12-01", ""],
    ["", " "],
]
ODD_CELLS = ["-", "1e-", "inf", "x", '"open', '"two\nlines"', '"a"b', "1,2", "\udce9", "\r", "5%"]
ODD_LINES = ["", " ", ",,", "1", "a,b,c", "total,1,2"]


def random_text(rng):
    kinds = [rng.choice(COLUMNS[k], 3) for k in rng.choice([0, 0, 0, *range(len(COLUMNS))], 3)]
    rows = np.array([rng.choice(cells, 9) for cells in kinds], object).T
    if rng.random() < 0.2:
        rows[rng.integers(9), rng.integers(3)] = rng.choice(ODD_CELLS)
    lines = [rng.choice(["a,b,c", "\ufeffa,b,c", "Title\n\na,b,c"]), *map(",".join, rows)]
    if rng.random() < 0.2:
        lines.insert(rng.integers(1, 11), rng.choice(ODD_LINES))
    end = rng.choice(["\n", "\r\n"])
    return (end.join(lines) + rng.choice([end, ""])).encode(errors="surrogateescape")


def outcome(path, **arguments):
    """The error, or the cells bit for bit, and the notices."""
    with warnings.catch_warnings(record=True, action="always") as notices:
        try:
            table = read_table(path, **arguments)
        except InputError as error:
            return str(error)
    columns = (cells.combine_chunks() for cells in table.columns)
    bits = [cells.view(pa.int64()) if cells.type == pa.float64() else cells for cells in columns]
    return table.schema, bits, sorted(str(notice.message) for notice in notices)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"expected": ["a"], "keep": ["b"]},
        {"options": ReadOptions(categorical=["a"], missing_codes={"b": ["7"]}, keeps_codes=True)},
        {"options": ReadOptions(decimal=",")},
        {"schema": infer_schema(pa.table({"a": np.arange(40.0) / 2, "b": ["a", "UK"] * 20}))},
    ],
)
def test_cells_notices_and_errors_are_those_of_arrows_reader(saved, monkeypatch, arguments):
    rng = np.random.default_rng(0)
    for _ in range(100):
        path = saved(random_text(rng))
        expected = outcome(path, **arguments)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_SMALL_BYTES", 0)
            assert outcome(path, **arguments) == expected, path.read_bytes()


def test_the_kernels_stay_in_bounds():
    rng = np.random.default_rng(0)
    with both_ways():
        for _ in range(40):
            text = random_text(rng).partition(b"c")[2]
            for end in (len(text), rng.integers(len(text))):
                regular.split_regular(text[:end], 0, ",", np.zeros(3, bool))


def test_numbers_are_the_nearest_floats_and_a_late_word_makes_them_text():
    rng = np.random.default_rng(0)
    cells = [f"{x:.{k}f}" for x, k in zip(rng.normal(0, 100, 3000), rng.integers(13, size=3000), strict=True)]
    text = "".join(f"{cell},{cell},{cell[0]}\n" for cell in cells) + "1,word,-\n"
    numbers, words, levels = regular.split_regular(text.encode(), 0, ",", np.zeros(3, bool))
    assert numbers.to_pylist() == [*map(float, cells), 1]
    assert words.equals(pa.array([*cells, "word"]))
    assert levels.equals(pa.array([cell[0] for cell in cells] + ["-"]).dictionary_encode())
