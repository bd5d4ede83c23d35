"""Awkward tables that every estimator must get right."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from every_estimator import (
    NAMES,
    SUPERVISED,
    answer,
    censored,
    fit,
    fitted,
    fitted_with_notices,
    is_survival,
    make,
    patients,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor

from nanlearn import InputError

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

NEW, NEW_Y = patients(200, seed=1)
COMPLETE = NEW.dropna(subset=["sbp", "dose", "ward"])


def with_seed_noise(name):
    """Rounding can flip a tree's split, a choice between candidates or the epoch at which a fit stops."""
    return name.startswith(("Auto", "Fourier", "NeuMiss"))


@pytest.mark.parametrize("name", SUPERVISED)
def test_it_learns_the_signal(name):
    estimator = fitted(name)
    if is_classifier(estimator):
        assert estimator.score(NEW, np.where(np.median(patients()[1]) < NEW_Y, "high", "low")) > 0.8
    else:
        assert estimator.score(NEW, censored(NEW_Y) if is_survival(estimator) else NEW_Y) > 0.7


@pytest.mark.parametrize("name", NAMES)
def test_a_gap_that_training_never_showed_gets_the_average_and_a_flag(name):
    sbp = np.random.default_rng(0).permutation(np.arange(80.0, 160))
    estimator = fit(name, pd.DataFrame({"sbp": sbp}), sbp)
    rows = pd.DataFrame({"sbp": [np.nan, 120]})
    expected, tolerance = (0.5, 0.15) if is_classifier(estimator) or is_survival(estimator) else (119.5, 3)
    if is_survival(estimator):  # Averaging over a gap is rough where that cell decides the time outright.
        tolerance = 0.2
    assert answer(estimator, rows)[0, 0] == pytest.approx(expected, abs=tolerance)
    unknown, known = estimator.flags(rows)
    assert "sbp" in unknown
    assert not known
    if hasattr(estimator, "predict_interval"):
        unknown, known = np.ptp(estimator.predict_interval(rows), axis=1)
        assert 55 < unknown < 120  # the middle 90% of the targets spans 72
        assert known < unknown / 4


@pytest.mark.parametrize("name", NAMES)
def test_every_pattern_gets_one_finite_answer_in_order(name):
    masks = np.array(list(product([False, True], repeat=NEW.shape[1])))
    rows = COMPLETE[: len(masks)].mask(masks)
    together = answer(fitted(name), rows)
    assert np.isfinite(together).all()
    alone = [answer(fitted(name), rows[i : i + 1])[0] for i in range(len(rows))]
    assert_allclose(together, alone, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_no_rows_get_no_answers(name):
    assert answer(fitted(name), NEW[:0]).shape == (0, answer(fitted(name), NEW).shape[1])


@pytest.mark.parametrize("name", SUPERVISED)
def test_gaps_in_the_target_are_refused_and_counted(name):
    y = [10, 10, 20, 20, np.nan, np.nan]
    with pytest.raises(InputError, match=r"\b2\b"):
        make(name).fit(np.arange(6.0)[:, None], censored(y) if is_survival(make(name)) else y)


@pytest.mark.parametrize("name", SUPERVISED)
def test_columns_match_by_name(name):
    estimator = fitted(name)
    shuffled = NEW[NEW.columns[::-1]].assign(extra="ignored")
    assert_array_equal(answer(estimator, shuffled), answer(estimator, NEW))
    with pytest.raises(InputError, match="sbp"):
        answer(estimator, NEW.drop(columns="sbp"))
    assert_array_equal(
        answer(estimator, NEW.drop(columns="sbp"), unavailable=["sbp"]),
        answer(estimator, NEW.assign(sbp=np.nan), unavailable=["sbp"]),
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_lone_row_of_objects_gets_its_answer_in_a_batch(name):
    row = {"age": 71.0, "note": None, "sbp": None, "dose": None, "ward": "surgical"}
    alone = pd.DataFrame([row], dtype=object)
    batch = pd.concat([NEW, alone.astype(NEW.dtypes)], ignore_index=True)
    assert_allclose(answer(fitted(name), alone)[0], answer(fitted(name), batch)[-1], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_a_column_that_was_empty_keeps_its_place_and_gets_no_weight(name):
    estimator, notices = fitted_with_notices(name)
    assert any("note" in notice for notice in notices)
    assert list(estimator.feature_names_in_) == list(NEW.columns)
    assert_allclose(answer(estimator, NEW.assign(note=1e3)), answer(estimator, NEW), rtol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_a_new_level_gets_an_answer_and_its_own_flag(name):
    rows = COMPLETE[:2].assign(ward=["maternity", None])
    assert np.isfinite(answer(fitted(name), rows)).all()
    new_level, gap = fitted(name).flags(rows)
    assert "ward" in new_level
    assert new_level != gap


@pytest.mark.parametrize("name", NAMES)
def test_infinity_is_refused_by_column(name):
    with pytest.raises(InputError, match="dose"):
        answer(fitted(name), NEW[:3].assign(dose=[1, np.inf, np.nan]))


def redundant_columns(rng):
    x, z = rng.normal(size=(2, 120))
    half = np.arange(120) < 60
    apart = [np.where(half, z, np.nan), np.where(half, np.nan, z)]
    return np.column_stack([x, x, 3 * x - 1, np.full(120, 7.0), *apart]), x + z


def more_columns_than_rows(rng):
    factor = rng.normal(size=20)
    X = factor[:, None] + 0.3 * rng.normal(size=(20, 30))
    return np.where(rng.random(X.shape) < 0.2, np.nan, X), factor


def five_rows(rng):
    return np.array([[1, 2], [2, np.nan], [np.nan, 5], [4, 9], [5, 11]]), np.array([-2.0, -1, 0, 1, 2])


@pytest.mark.parametrize("table", [redundant_columns, more_columns_than_rows, five_rows])
@pytest.mark.parametrize("name", NAMES)
def test_degenerate_tables_fit_sensibly(name, table):
    X, y = table(np.random.default_rng(0))
    estimator = fit(name, X, y)
    unseen_patterns = np.vstack([np.nanmean(X, axis=0), np.full(X.shape[1], np.nan)])
    answers = answer(estimator, np.vstack([X, unseen_patterns]))
    assert np.isfinite(answers).all()
    if is_regressor(estimator):
        assert np.abs(answers - y.mean()).max() < np.ptp(y)
    if name in SUPERVISED and len(X) > 5:
        # The first class, "high", is the larger y.
        assert np.corrcoef(answers[: len(X), 0], y)[0, 1] > 0.6


@pytest.mark.parametrize("name", [name for name in NAMES if is_classifier(make(name))])
def test_a_class_with_one_row_keeps_its_column(name):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = np.array(["rare", *np.where(X[1:, 0] > 0, "up", "down")])
    estimator = make(name).fit(X, y)
    probabilities = estimator.predict_proba(X)
    assert list(estimator.classes_) == ["down", "rare", "up"]
    assert_allclose(probabilities.sum(axis=1), 1)
    assert 0 < probabilities[:, 1].mean() < 0.15
    assert estimator.score(X, y) > 0.8


@pytest.mark.parametrize("name", SUPERVISED)
def test_units_do_not_matter(name):
    def in_odd_units(X):
        return X.assign(age=1.7e9 + 3600 * X.age, sbp=1e12 * X.sbp, dose=1e-9 * X.dose)

    X, y = patients()
    difference = answer(fit(name, in_odd_units(X), y), in_odd_units(NEW)) - answer(fitted(name), NEW)
    assert np.sqrt(np.mean(difference**2)) < (0.08 if with_seed_noise(name) else 1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES)
def test_units_whose_squares_would_vanish_or_overflow_do_not_matter(name):
    def scaled(X, unit):
        return X.assign(age=X.age / unit, sbp=X.sbp * unit, dose=X.dose / unit)

    # A power of two changes no rounding in the table itself.
    unit, (X, y) = 2.0**700, patients()
    answers = answer(fit(name, scaled(X, unit), y), scaled(NEW, unit))
    if name not in SUPERVISED:
        answers *= [unit, unit, 1 / unit]
    difference = answers - answer(fitted(name), NEW)
    assert np.sqrt(np.mean(difference**2)) < (0.08 if with_seed_noise(name) else 1e-6)


@pytest.mark.parametrize("name", [name for name in NAMES if is_regressor(make(name))])
def test_a_target_has_any_units_in_which_errors_can_be_squared(name):
    X, y = patients()
    for unit in (2.0**-320, 2.0**320):
        difference = answer(fit(name, X, y * unit), NEW) / unit - answer(fitted(name), NEW)
        assert np.sqrt(np.mean(difference**2)) < (0.08 if with_seed_noise(name) else 1e-6)
        with pytest.raises(InputError, match="Rescale"):
            fit(name, X, y * unit**2)


@pytest.mark.parametrize("name", NAMES)
def test_what_was_never_negative_stays_so(name):
    rows = pd.concat([NEW.assign(age=20.0, sbp=85.0), NEW.assign(age=100.0, dose=np.nan)], ignore_index=True)
    assert answer(fitted(name), rows).min() >= 0
    if hasattr(fitted(name), "predict_interval"):
        assert fitted(name).predict_interval(rows).min() == 0
