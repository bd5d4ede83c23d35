import numpy as np
import pytest
from numpy.testing import assert_allclose

from nanlearn.heads.waves import WaveSum, averaged_sums, averaged_waves, wave_slopes


def plain_waves(phases, variances=0.0):
    fading = np.exp(-variances / 2)
    return np.hstack([np.cos(phases) * fading, np.sin(phases) * fading])


@pytest.mark.parametrize("n_waves", [1, 7, 100])
def test_waves_match_double_precision(n_waves):
    rng = np.random.default_rng(0)
    phases, variances = rng.uniform(-30, 30, (300, n_waves)), rng.exponential(size=(300, n_waves)) ** 4
    before, amplitudes = rng.normal(size=(300, 2)), rng.normal(size=(2 * n_waves, 3))
    expected = plain_waves(phases, variances)
    assert_allclose(averaged_waves(phases, variances, before), np.hstack([before, expected]), atol=1e-5)
    assert_allclose(averaged_sums(phases, variances, amplitudes), expected @ amplitudes, atol=1e-4)


def test_waves_stay_bounded_however_far_the_row():
    waves = averaged_waves(np.geomspace(1, 1e15, 500)[:, None] * [1, -1], np.zeros((500, 2)))
    assert np.abs(waves).max() < 1.0001


@pytest.mark.parametrize("spread", [0, 0.1, 1, 10])
def test_a_wave_sum_matches_double_precision_whatever_the_batch(spread):
    rng = np.random.default_rng(1)
    means, frequencies, amplitudes = (
        3 * rng.normal(size=(3, 70)),
        rng.normal(size=(3, 20)),
        rng.normal(size=40),
    )
    roots = spread * rng.normal(size=(70, 3, 3))
    covariances = (roots @ roots.transpose(0, 2, 1)).reshape(70, 9).T
    expected = plain_waves(means.T @ frequencies, np.sum((frequencies.T @ roots) ** 2, axis=2)) @ amplitudes

    def sums(part):
        return WaveSum(frequencies, amplitudes).at(means[:, part], covariances[:, part] if spread else None)

    assert_allclose(sums(slice(None)), expected, atol=3e-5)
    assert np.array_equal(sums(slice(31, 34)), sums(slice(None))[31:34])


def test_a_wave_sum_stays_bounded_however_far_the_row():
    sums = WaveSum(np.ones((1, 1)), np.array([0.6, 0.8])).at(np.geomspace(1, 1e30, 500)[None])
    assert np.abs(sums).max() < 1.0001


def test_slopes_match_finite_differences():
    rng = np.random.default_rng(2)
    point, frequencies, amplitudes = rng.normal(size=(1, 3)), rng.normal(size=(3, 5)), rng.normal(size=10)
    up, down = (plain_waves((point + step * np.eye(3)) @ frequencies) @ amplitudes for step in (1e-6, -1e-6))
    gradient = plain_waves(point @ frequencies) @ wave_slopes(frequencies, amplitudes)
    assert_allclose(gradient[0], (up - down) / 2e-6, rtol=1e-6)
