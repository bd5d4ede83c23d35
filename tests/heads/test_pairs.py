import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nanlearn import AutoRegressor
from nanlearn.core.data import Rows
from nanlearn.heads.pairs import find_pairs

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")


def twins(n, seed=0):
    """Columns 1 and 3 agree to a few percent, and the target is whether the first is the larger."""
    rng = np.random.default_rng(seed)
    X = np.exp(rng.normal(size=(n, 5)))
    X[:, 3] = X[:, 1] * np.exp(0.02 * rng.normal(size=n))
    return X, (X[:, 1] > X[:, 3]) + 0.1 * rng.normal(size=n)


def test_a_pair_is_kept_only_if_it_explains_the_target():
    X, y = twins(2000)
    pairs = find_pairs(X, np.arange(5), y[:, None])
    assert set(zip(pairs.first, pairs.second, strict=True)) == {(1, 3)}
    assert not len(find_pairs(X, np.arange(5), np.roll(y, 7)[:, None]))


def test_a_gap_or_a_zero_divisor_reads_as_the_usual_agreement():
    X, y = twins(2000)
    pairs = find_pairs(X, np.arange(5), y[:, None])
    X[0, 1], X[1, 3], X[2, 3] = np.nan, np.nan, 0
    assert_array_equal(pairs.among(pairs.is_ratio).of(Rows(X[:3])), 0)


def test_auto_learns_from_a_pair_and_stays_covered_when_one_is_lost():
    X, y = twins(3000)
    model = AutoRegressor(cv=2).fit(X[:1500], y[:1500])
    assert np.mean((model.predict(X[1500:]) - y[1500:]) ** 2) < 0.03
    assert np.mean((model.predict(X[1500:], unavailable=[3]) - y[1500:]) ** 2) < 1.25 * y.var()
    lower, upper = model.predict_interval(X[1500:], unavailable=[3]).T
    assert np.mean((lower <= y[1500:]) & (y[1500:] <= upper)) > 0.85
