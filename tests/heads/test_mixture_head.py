import numpy as np
import pytest
from numpy.testing import assert_allclose

from nanlearn.beliefs.model import BeliefSpec, fit_beliefs
from nanlearn.beliefs.profile import profile_table
from nanlearn.core.data import Dataset, Rows
from nanlearn.core.gaps import bounded
from nanlearn.families import Binary, SquaredError, Task
from nanlearn.heads.head import ConditionedRows, Training
from nanlearn.heads.linear import linear_stages
from nanlearn.heads.mixture import MIXTURE, MOST_DIRECT, mixture_stages


def predictor(X, y, levels, mechanism="random"):
    data, task = Dataset(X, y, np.ones(len(y))), Task(levels, SquaredError())
    training = Training(data, task, fit_beliefs(data, task, BeliefSpec(mechanism)))
    head = next(mixture_stages(training, next(linear_stages(training)).build())).build()
    return lambda rows: head.scores(ConditionedRows.of(rows, training.fit.model))[:, 0]


def bent_table(rng, n_rows):
    """y bends in the first column, of which the second is a close copy, and steps with a category."""
    x, level = rng.normal(size=n_rows), rng.integers(3, size=n_rows)
    X = np.column_stack([x, x + rng.normal(size=n_rows) / 20, level])
    return X, np.abs(x) + (level == 1) + rng.normal(size=n_rows) / 10


@pytest.mark.parametrize("mechanism", ["random", "mixture"])
def test_it_finds_the_mean_of_y_given_whatever_is_known(mechanism):
    rng = np.random.default_rng(0)
    X, y = bent_table(rng, 3000)
    X[:, :2][rng.random((3000, 2)) < 0.3] = np.nan
    predict = predictor(X, y, (0, 0, 3), mechanism)
    rows = Rows(np.array([[-1, np.nan, 0], [np.nan, 1, 1], [np.nan, np.nan, 2], [1.5, 1.5, 1]]))
    lost = np.zeros((4, 3), bool)
    lost[3, 2] = True
    assert_allclose(predict(rows.blank(lost)), [1, 2, np.sqrt(2 / np.pi), 1.5 + 1 / 3], atol=0.2)
    assert predict(rows[:1]) == pytest.approx(predict(rows)[:1])


def test_a_bounded_cell_is_more_than_a_gap():
    predict = predictor(*bent_table(np.random.default_rng(0), 2000), (0, 0, 3))
    below = bounded(np.array([-1.5]), True)[0]
    assert predict(Rows(np.array([[below, np.nan, 0]]))) == pytest.approx(1.94, abs=0.2)


def test_the_quantities_beyond_those_it_mixes_still_count():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, MOST_DIRECT + 10))
    y = X.mean(axis=1)
    predict = predictor(X[:1000], y[:1000], (0,) * X.shape[1])
    assert np.mean((predict(Rows(X[1000:])) - y[1000:]) ** 2) < 0.02 * y.var()


def test_without_quantities_it_is_the_linear_head():
    X, y = bent_table(np.random.default_rng(0), 500)
    assert np.ptp(predictor(X[:, 2:], y, (3,))(Rows(X[:, 2:]))) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("n_rows", "rate", "power", "family", "suits"),
    [
        (1000, 0.3, 2, SquaredError(), True),
        (100, 0.3, 2, SquaredError(), False),
        (1000, 0.01, 2, SquaredError(), False),
        (1000, 0.3, 1, SquaredError(), False),
        (1000, 0.3, 2, Binary(), False),
    ],
)
def test_it_suits_regressions_with_many_gaps_in_columns_that_are_not_normal(
    n_rows, rate, power, family, suits
):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((n_rows, 5)) < rate, np.nan, rng.normal(size=(n_rows, 5)) ** power)
    table = profile_table(Dataset(X, rng.random(n_rows), np.ones(n_rows)), (0,) * 5)
    assert MIXTURE.suits(table, family) == suits
