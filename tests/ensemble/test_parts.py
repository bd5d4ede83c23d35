import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from nanlearn.core.data import Dataset
from nanlearn.ensemble.blend import HeldOut
from nanlearn.ensemble.folds import forward_folds, shuffled_folds
from nanlearn.families import Binary, Multiclass, SquaredError
from nanlearn.families.strata import stratified_sample


def dataset(X, y):
    return Dataset(X, y.astype(float), np.ones(len(y)))


def test_folds_hold_each_row_out_once_and_share_out_a_rare_class():
    y = np.arange(600) < 12
    folds = shuffled_folds(dataset(np.arange(600.0)[:, None], y), Binary())
    assert_array_equal(np.sort(np.concatenate([fold.held for fold in folds])), np.arange(600))
    assert [y[fold.held].sum() for fold in folds] == [2] * 6


def test_copies_of_a_row_stay_together_but_coincidences_do_not():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((100, 4)) < 0.2, np.nan, rng.normal(size=(100, 4)))
    for fold in shuffled_folds(dataset(np.tile(X, (3, 1)), np.tile(rng.normal(size=100), 3)), SquaredError()):
        assert not set(fold.train % 100) & set(fold.held % 100)
    cells = rng.integers(40, size=2000)
    for fold in shuffled_folds(dataset(cells[:, None] * 1.0, rng.random(2000) < 0.5), Binary()):
        assert set(cells[fold.held]) <= set(cells[fold.train])


@pytest.mark.parametrize(
    ("n_groups", "n_positive", "n_held"),
    [(100_000, 50_000, 10_000), (10, 50_000, 100_000), (500, 50_000, 20_000), (100_000, 40, 100_000)],
)
def test_a_long_table_holds_out_enough_rows_groups_and_rare_cases(n_groups, n_positive, n_held):
    rows = np.arange(100_000)
    folds = shuffled_folds(dataset(rows[:, None] * 1.0, rows < n_positive), Binary(), groups=rows % n_groups)
    assert sum(len(fold.held) for fold in folds) == n_held


def test_a_sample_has_enough_of_a_rare_class_and_weighs_it_as_in_the_whole():
    y = np.repeat([0, 1, 2], [49_570, 400, 30])
    positions, sample = stratified_sample(
        dataset(np.arange(50_000.0)[:, None], y), 1000, Multiclass(3), seed=0
    )
    assert_array_equal(sample.X[:, 0], positions)
    assert np.bincount(y[positions])[1:].tolist() == [100, 30]
    assert_allclose(np.bincount(y[positions], sample.weight), np.bincount(y), rtol=0.01)


@pytest.mark.parametrize("n_rows", [2, 5, 1000])
def test_forward_folds_never_learn_from_the_future(n_rows):
    folds = forward_folds(n_rows)
    assert folds[0].held[-1] == n_rows - 1
    assert all(fold.train.max() < fold.held.min() for fold in folds)


def test_independent_errors_are_weighted_by_their_inverse_variance():
    rng = np.random.default_rng(1)
    y = rng.normal(size=20_000)
    scores = y + np.array([[1], [2], [30]]) * rng.normal(size=(3, 20_000))
    assert_allclose(
        HeldOut(SquaredError(), y, np.ones(20_000)).pruned_blend(scores[:, :, None]), [0.8, 0.2, 0], atol=0.01
    )


def test_on_few_rows_the_weight_is_spread_among_equals_and_not_onto_a_laggard():
    rng = np.random.default_rng(3)
    y = rng.normal(size=300)
    scores = np.array([[0.1], [0.1], [0.45]]) * rng.normal(size=(3, 300))
    weights = HeldOut(SquaredError(), y, np.ones(300)).blend(scores[:, :, None], penalty=30)
    assert weights[:2].min() > 0.3
    assert weights[2] < 0.1


def test_overconfident_log_odds_are_scaled_back():
    rng = np.random.default_rng(2)
    logits = rng.normal(0, 2, 20_000)
    held_out = HeldOut(Binary(), 1.0 * (rng.random(20_000) < expit(logits)), np.ones(20_000))
    assert_allclose(
        held_out.pruned_blend(np.array([2 * logits, 5 * rng.normal(size=20_000)])[:, :, None]),
        [0.5, 0],
        atol=0.02,
    )


def test_scaling_the_scores_of_a_rare_class_keeps_its_rate():
    rng = np.random.default_rng(0)
    scores = 2.5 * rng.normal(size=(200_000, 1)) - 9
    chances = Binary().outputs(scores)[:, 1]
    rows = HeldOut(Binary(), 1.0 * (rng.random(len(scores)) < chances), np.ones(len(scores)))
    scaled = rows.centred_on(scores).mix(np.array([0.9]), scores[None])
    assert Binary().outputs(scaled)[:, 1].sum() == pytest.approx(chances.sum(), rel=0.05)
