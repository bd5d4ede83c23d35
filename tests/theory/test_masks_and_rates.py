from functools import partial
from itertools import product

import numpy as np
import pytest

from nanlearn import theory
from nanlearn.core.errors import InputError


@pytest.mark.parametrize(("d", "expected"), [(5, 0.950990), (300, 0.049041)])
def test_retention(d, expected):
    assert theory.complete_case_retention(d, 0.01) == pytest.approx(expected, abs=1e-6)
    complete = (np.random.default_rng(0).random((20_000, d)) >= 0.01).all(axis=1)
    assert complete.mean() == pytest.approx(expected, abs=0.005)


def test_retention_takes_a_rate_for_each_column():
    assert theory.complete_case_retention(2, [0.5, 0.2]) == pytest.approx(0.4)


@pytest.mark.parametrize(("rate", "expected"), [(0.008, 0.070236), (0.1, 0.258895), (0.5, 1)])
def test_complexity_by_formula_enumeration_and_sample(rate, expected):
    probabilities = np.prod(list(product([rate, 1 - rate], repeat=8)), axis=1)
    mask = np.random.default_rng(0).random((100_000, 8)) < rate
    assert theory.bernoulli_complexity(8, rate, 0.008) == pytest.approx(expected, abs=1e-6)
    assert theory.pattern_complexity(probabilities, 0.008) == pytest.approx(expected, abs=1e-6)
    assert theory.sample_complexity(mask, 0.008) == pytest.approx(expected, rel=0.03)


def test_complexity_at_extremes():
    assert theory.bernoulli_complexity(5000, 0.3, 0.01) == pytest.approx(1)
    assert theory.bernoulli_complexity(8, 0.0, 0.01) == pytest.approx(0.01)
    assert theory.bernoulli_complexity(8, 1.0, 0.01) == pytest.approx(0.01)


def test_sample_complexity_reads_nans_in_wide_tables_and_defaults_to_d_over_n():
    X = np.zeros((1000, 70))
    X[:10, 69] = np.nan
    assert theory.sample_complexity(X) == pytest.approx(0.07 + 0.01)
    assert theory.sample_complexity(np.ma.array(np.ones(X.shape), mask=np.isnan(X))) == pytest.approx(0.08)


def test_d_squared_over_n_holds_only_for_rare_gaps():
    d, n = 20, 10_000
    assert theory.bernoulli_complexity(d, d / n, d / n) <= d * (d + 1) / n
    assert theory.bernoulli_complexity(d, 0.1, d / n) == pytest.approx(0.65, abs=0.01)


def test_self_masking_width():
    width = theory.self_masking_width(0.5, 2)
    z = np.random.default_rng(0).standard_normal(200_000)
    assert width == pytest.approx(2.725335, abs=1e-6)
    assert np.exp(-((z - 2) ** 2) / (2 * width)).mean() == pytest.approx(0.5, abs=0.003)


def test_pattern_ols_excess():
    rng = np.random.default_rng(0)
    design = np.concatenate([np.ones((20_000, 20, 1)), rng.standard_normal((20_000, 20, 3))], axis=2)
    errors = np.linalg.solve(design.mT @ design, design.mT @ rng.standard_normal((20_000, 20, 1)))
    assert theory.pattern_ols_excess(20, 3) == pytest.approx(0.26)
    assert np.sum(errors**2, axis=1).mean() == pytest.approx(0.26, rel=0.03)


def test_thin_patterns_have_infinite_excess_unless_nothing_is_observed():
    assert theory.pattern_ols_excess(5, 3) == np.inf
    assert theory.pattern_ols_excess(6, 3) < np.inf
    assert theory.pattern_ols_excess(2, 0, residual_variance=3) == 1.5


def test_rates_meet_for_uniform_masks_and_many_rows():
    n, d = 100_000, 6
    uniform, rare = (partial(theory.bernoulli_complexity, d, rate) for rate in (0.5, 0.001))
    assert theory.pattern_rate(n, d) == pytest.approx(np.log(n) * 64 * d / n)
    assert theory.thresholded_rate(n, d, uniform) == pytest.approx(theory.pattern_rate(n, d))
    assert theory.minimax_rate(n, uniform, noise_variance=2) == pytest.approx(2 * 64 / n)
    assert theory.thresholded_rate(n, d, rare) < theory.pattern_rate(n, d) / 5
    assert theory.pattern_rate(n, 2000) == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.complete_case_retention(5, 30), "Write 30% as 0.3"),
        (lambda: theory.complete_case_retention(5, [0.1, 0.2]), "2 missing rates for 5"),
        (lambda: theory.bernoulli_complexity(0, 0.1, 0.1), "d is a count"),
        (lambda: theory.bernoulli_complexity(3, 0.1, 0), "threshold"),
        (lambda: theory.pattern_complexity([3, 4], 0.1), "no distribution"),
        (lambda: theory.sample_complexity([1.0, 2.0]), "shape"),
        (lambda: theory.ridge_penalty(1), "nothing is observed"),
        (lambda: theory.low_rank_bias(3, 4, 0.5), "cannot have rank"),
        (lambda: theory.Moments.of_sample([[np.nan]], [1]), "complete rows"),
        (lambda: theory.Moments.of_sample(np.ma.masked_all((1, 1)), [1]), "complete rows"),
        (lambda: theory.ridge_penalty("30%"), "numbers only"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
