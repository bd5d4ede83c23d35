import numpy as np
from numpy.testing import assert_array_equal

from nanlearn.heads.lanes import LaneSampler


def sampler_of(n_features, n_read):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(n_features, 300)).astype(np.float32)
    columns[rng.random(columns.shape) < 0.2] = np.nan
    return LaneSampler(columns, n_read, rng)


def test_the_first_draw_has_every_feature_that_is_read_with_its_gaps_lowest():
    lanes = sampler_of(50, 41).draw()
    assert set(lanes.feature) == set(range(41))
    for cells, column in zip(np.hstack(lanes.blocks).T, lanes.columns[lanes.feature], strict=True):
        is_gap = np.isnan(column)
        assert_array_equal(cells[~is_gap], column[~is_gap])
        assert cells[is_gap].max() < np.nanmin(column)


def test_features_that_gain_get_most_lanes_and_the_others_still_come_up():
    sampler, drawn = sampler_of(100, 100), []
    for _ in range(200):
        lanes = sampler.draw()
        lanes.gains[[3, 70]] += [9, 1]
        drawn.extend(lanes.feature)
    shares = np.bincount(drawn, minlength=100) / len(drawn)
    assert shares[3] > 0.5 > shares[70] > 0.1
    assert shares.min() > 0.0005
