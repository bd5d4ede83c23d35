import numpy as np
import pytest
from both_ways import both_ways
from numpy.testing import assert_allclose, assert_array_equal
from twins import correlated

from nanlearn.beliefs.encoder import ABSENT, QUANTITY, fit_encoder
from nanlearn.beliefs.sums import Encoded, marginal_statistics
from nanlearn.core.data import Rows


def plain_encode(encoder, rows):
    columns = []
    for k, (j, state) in enumerate(zip(encoder.source, encoder.state, strict=True)):
        x = rows.values[:, j]
        cells = x if state == QUANTITY else np.isnan(x) if state == ABSENT else x == state
        z = (cells - encoder.centre[k]) / encoder.scale[k]
        if state == QUANTITY and encoder.knots.size:
            z = encoder.slope * z + np.interp(z, encoder.knots[k], encoder.offsets[k])
        is_unknown = np.isnan(x) & (state > ABSENT and not encoder.absent_is_level)
        columns.append(np.where(rows.unavailable[:, j] | is_unknown, np.nan, z))
    return np.column_stack(columns)


@pytest.mark.parametrize("absent_is_level", [True, False])
@pytest.mark.parametrize("margins", ["linear", "softened"])
def test_encoding_matches_its_plain_twin(margins, absent_is_level):
    rng, n = np.random.default_rng(0), 150
    rare_ends = rng.choice(6, n, p=[0.01, 0.3, 0.01, 0.37, 0.3, 0.01])
    X = np.column_stack([rare_ends, rng.integers(-2, 3, n), rng.integers(2, size=n), rng.lognormal(size=n)])
    X[rng.random(X.shape) < [0.2, 0.2, 0, 0.2]] = np.nan
    encoder = fit_encoder(
        X, np.ones(n), (6, 0, 2, 0), margins=margins, mask_columns=True, absent_is_level=absent_is_level
    )
    X[:3] = [[5, -1, np.nan, 1e4], [0, 0.5, 1, -1e4], [2, 1e6, 0, 0]]
    rows = Rows(X).blank(rng.random(X.shape) < 0.05)
    with both_ways():
        assert_allclose(encoder.encode(rows), plain_encode(encoder, rows), atol=1e-12)
        assert_array_equal(encoder.unavailable(rows), rows.unavailable[:, encoder.source])


@pytest.mark.parametrize("n_rows", [1, 6, 7])
def test_marginal_sums_skip_the_gaps(n_rows):
    rng = np.random.default_rng(1)
    Z, weight, origin = correlated(rng, n_rows, 5, rate=0.3)[0], rng.random(n_rows), rng.normal(size=5)
    cells = np.nan_to_num(Z - origin)
    expected = weight @ ~np.isnan(Z), weight @ cells, weight @ cells**2
    assert_allclose(marginal_statistics(Encoded(Z, weight), origin)[1:], expected)
