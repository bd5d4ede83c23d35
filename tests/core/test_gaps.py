"""Kinds and roles in the bits of a NaN."""

import pickle

import numpy as np
import pyarrow as pa

from nanlearn.core.gaps import IGNORABLE, INDICATED, N_KINDS, gap, kinds_of, roles_of, with_fills


def test_every_kind_and_role_is_a_nan_that_survives_copies():
    kinds, roles = np.meshgrid(np.arange(N_KINDS), np.arange(3))
    values = gap(kinds, roles)
    assert np.isnan(values).all()
    copies = (
        pickle.loads(pickle.dumps(values)),
        np.array(values.tolist()),
        pa.array(values.ravel()).to_numpy(),
    )
    for copy in copies:
        assert kinds_of(copy).ravel().tolist() == kinds.ravel().tolist()
        assert roles_of(copy).ravel().tolist() == roles.ravel().tolist()


def test_numbers_and_other_programs_nans_have_no_kind():
    r_na, haven_tagged, all_ones = np.array([0x7FF00000000007A2, 0x7FF80061000007A2, -1]).view(float)
    values = np.array([np.nan, -np.nan, r_na, haven_tagged, all_ones, np.inf, -1.5e308, 0, gap(3, INDICATED)])
    assert kinds_of(values).tolist() == [0] * 8 + [3]
    assert roles_of(np.where(values == 0, gap(role=IGNORABLE), values)).tolist() == [0] * 7 + [2, 1]


def test_gaps_are_filled_from_a_number_a_row_or_a_table():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((30, 21)) < 0.3, np.nan, rng.normal(size=(30, 21)))
    for fills in 0.5, rng.normal(size=21), rng.normal(size=(30, 21)):
        np.testing.assert_array_equal(with_fills(values, fills), np.where(np.isnan(values), fills, values))
