import numpy as np
from both_ways import both_ways
from numpy.testing import assert_allclose

from nanlearn.screening.reference import N_FAR, fit_reference


def test_the_reference_has_the_shares_that_plain_counts_give():
    rng, n = np.random.default_rng(0), 200
    X = np.column_stack([rng.normal(size=n), rng.poisson(3, n), rng.integers(3, size=n)])
    X[(X[:, 2] == 1) & (rng.random(n) < 0.9), 0] = np.nan
    with both_ways():
        reference = fit_reference(X, np.array([0, 0, 3]), np.ones(3, bool))
    low, high = reference.ranges[:, N_FAR:, None, :2]
    above, below = X[:, :2] > low, X[:, :2] <= high
    shares = np.where(low > high, above | below, above & below).sum(axis=1) / np.isfinite(X[:, :2]).sum(
        axis=0
    )
    assert_allclose(reference.shares[N_FAR:, :2], np.ceil(100 * shares) / 100)
    assert reference.repeats[1] == np.ceil(100 * (np.bincount(X[:, 1].astype(int)).max() / n)) / 100
    (rule,) = np.flatnonzero(reference.rule_rates > 0.5)
    assert reference.rules[:, rule].tolist() == [0, 2]
    assert reference.rule_rates[rule] == np.isnan(X[X[:, 2] == 1, 0]).mean().round(2)
