"""What a fitted estimator's answer must not depend on."""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import NAMES, SUPERVISED, answer, fitted, patients
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import is_classifier

from nanlearn import load, save

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

NEW = patients(100, seed=1)[0]
LONG = patients(15_000, seed=2)[0]  # several chunks
few = settings(max_examples=8)


@st.composite
def tables(draw):
    """Rows in any order, with any cells blanked."""
    rows = draw(st.lists(st.integers(0, len(NEW) - 1), min_size=1, max_size=40))
    blank = draw(arrays(bool, (len(rows), NEW.shape[1])))
    return NEW.iloc[rows].reset_index(drop=True).mask(blank)


def assert_same(actual, expected):
    """Up to the order of sums, which vector instructions choose by the batch."""
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("name", NAMES)
@few
@given(table=tables(), data=st.data())
def test_the_batch_does_not_matter(name, table, data):
    rows = data.draw(st.lists(st.integers(0, len(table) - 1), min_size=1, unique=True))
    estimator = fitted(name)
    assert_same(answer(estimator, table.iloc[rows]), answer(estimator, table)[rows])
    if hasattr(estimator, "predict_interval"):
        assert_same(estimator.predict_interval(table.iloc[rows]), estimator.predict_interval(table)[rows])


@pytest.mark.parametrize("name", NAMES)
@few
@given(table=tables(), order=st.permutations(list(NEW.columns)))
def test_column_order_and_container_do_not_matter(name, table, order):
    arrow = pa.Table.from_pandas(table[order], preserve_index=False)
    expected = answer(fitted(name), table)
    for container in [table[order], arrow, pl.from_arrow(arrow), table.to_numpy()]:
        assert_array_equal(answer(fitted(name), container), expected)


@pytest.mark.parametrize("name", NAMES)
@few
@given(table=tables(), data=st.data())
def test_any_mask_gives_sound_answers_and_leaves_the_input_alone(name, table, data):
    unavailable = data.draw(arrays(bool, table.shape)) & table.isna().to_numpy()
    unavailable.flags.writeable = False
    estimator, before = fitted(name), table.copy(deep=True)
    answers = answer(estimator, table, unavailable=unavailable)
    assert np.isfinite(answers).all()
    if is_classifier(estimator):
        assert answers.min() >= 0
        assert_allclose(answers.sum(axis=1), 1)
    if hasattr(estimator, "predict_interval"):
        narrow, wide = (estimator.predict_interval(table, level, unavailable) for level in (0.5, 0.95))
        ends = np.column_stack([wide[:, 0], narrow, wide[:, 1]])
        assert np.isfinite(ends).all()
        assert (np.diff(ends) >= 0).all()
    if hasattr(estimator, "predict_set"):
        narrow, wide = (estimator.predict_set(table, level, unavailable) for level in (0.5, 0.95))
        assert (narrow <= wide).all()
    assert_frame_equal(table, before)


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(SUPERVISED)))
@few
@given(table=tables())
def test_observed_cells_are_never_altered(name, table):
    assert_frame_equal(pd.DataFrame(fitted(name).transform(table)).where(table.notna()), table)


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    @cache
    def reload(name):
        path = tmp_path_factory.mktemp(name) / "model.nanlearn"
        save(fitted(name), path)
        return load(path), path

    return reload


@pytest.mark.parametrize("name", NAMES)
@few
@given(table=tables())
def test_save_then_load_changes_no_answer(name, reloaded, table):
    original, (loaded, _) = fitted(name), reloaded(name)
    assert_array_equal(answer(loaded, table), answer(original, table))
    for method in ["predict", "predict_interval", "predict_set", "flags"]:
        if hasattr(original, method):
            assert_array_equal(getattr(loaded, method)(table), getattr(original, method)(table))


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_estimator_is_whole(name, reloaded, tmp_path):
    original, (loaded, path) = fitted(name), reloaded(name)
    assert type(loaded) is type(original)
    assert loaded.get_params() == original.get_params()
    assert vars(loaded).keys() == vars(original).keys()
    save(loaded, tmp_path / "again.nanlearn")
    assert (tmp_path / "again.nanlearn").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", NAMES)
def test_the_thread_count_does_not_matter(name):
    serial = pickle.loads(pickle.dumps(fitted(name))).set_params(n_jobs=1)
    threaded = answer(fitted(name), LONG)
    assert_array_equal(answer(serial, LONG), threaded)
    assert_same(answer(serial, LONG[-5:]), threaded[-5:])


@pytest.mark.parametrize("name", NAMES)
def test_many_threads_can_predict_at_once(name):
    batches = [LONG[start : start + 100] for start in range(0, 1600, 100)]
    estimator = fitted(name)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda batch: answer(estimator, batch), batches))
    assert_same(np.vstack(answers), answer(estimator, LONG[:1600]))


def answer_in_child(name):
    return answer(fitted(name), LONG)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_predict():
    expected = [answer(fitted(name), LONG) for name in NAMES]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        answers = pool.map_async(answer_in_child, NAMES).get(timeout=120)
    for actual, wanted in zip(answers, expected, strict=True):
        assert_array_equal(actual, wanted)
