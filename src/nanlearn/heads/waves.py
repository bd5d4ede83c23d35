"""Cosines and sines, averaged over a belief.

    E cos(w'x) = cos(w'a) exp(-w'Cw / 2),  and likewise for the sine.

They are computed in single precision, which vectorises.
"""

from math import factorial

import numpy as np

from nanlearn.core.data import Floats, Singles
from nanlearn.core.jit import kernel
from nanlearn.core.simd import SINGLE_LANES as LANES
from nanlearn.core.simd import broadcast, load, select, store

SINGLE_PRECISION = 1e-6
"""Eigenvalues of a Gram matrix of waves below this share of the largest are rounding error."""
_LARGEST_VARIANCE = 50.0
"""Its wave is as good as 0, and smaller ones would make slow subnormal numbers."""
_COSINE = tuple(np.float32((-4 * np.pi**2) ** k / factorial(2 * k)) for k in range(8, -1, -1))
"""The series of cos(2 pi u) in u squared, highest power first."""
_DAMPING = tuple(np.float32((-1 / 32) ** k / factorial(k)) for k in range(6, -1, -1))
"""That of exp(-v / 32), whose 16th power is the damping by a variance v."""


def averaged_waves(phases: Floats, variances: Floats, before: Floats | None = None) -> Singles:
    """(n, F) -> (n, 2 F): cosines, then sines. The columns of `before`, if any, go in front."""
    parts = _averaged(phases, variances)
    return np.concatenate([*parts] if before is None else [before, *parts], axis=1, dtype=np.float32)


def averaged_sums(phases: Floats, variances: Floats, amplitudes: Floats) -> Floats:
    """(n, k): `averaged_waves @ amplitudes`."""
    return np.concatenate(_averaged(phases, variances), axis=1, dtype=float).dot(amplitudes)


def _averaged(phases: Floats, variances: Floats) -> tuple[Singles, Singles]:
    angles, damping = phases.astype(np.float32), variances.astype(np.float32)
    np.minimum(damping, _LARGEST_VARIANCE, out=damping)
    damping *= -0.5
    np.exp(damping, out=damping)
    cosines, sines = np.cos(angles), np.sin(angles, out=angles)
    cosines *= damping
    sines *= damping
    return cosines, sines


def wave_slopes(frequencies: Floats, amplitudes: Floats) -> Floats:
    """(2 F, d): the matrix that takes waves to the gradient of `waves @ amplitudes`, for one score."""
    cosines, sines = amplitudes.reshape(2, -1, 1)
    return np.vstack([sines * frequencies.T, -cosines * frequencies.T])


class WaveSum:
    """`averaged_sums` of one score, for beliefs in a few dimensions, where it is several times as quick."""

    def __init__(self, frequencies: Floats, amplitudes: Floats) -> None:
        # A cosine and a sine of one frequency add up to one shifted cosine.
        cosines, sines = amplitudes.reshape(2, -1)
        turns = np.vstack([frequencies, -np.arctan2(sines, cosines)]) / (2 * np.pi)
        waves = np.vstack([turns, np.hypot(sines, cosines), squares_of(frequencies)])
        self._size, self._waves = len(frequencies), np.ascontiguousarray(waves.T, np.float32)

    def at(self, means: Floats, covariances: Floats | None = None) -> Floats:
        """means : (q, n). covariances : (q * q, n), unless the points are exact."""
        size, count = self._size, means.shape[1]
        height = size if covariances is None else size + size**2
        moments = np.zeros((height, count + -count % LANES), np.float32)
        moments[:size, :count] = means
        moments[size:, :count] = 0 if covariances is None else covariances
        return _sum_cosines(moments, size, self._waves)[:count].astype(float)


def squares_of(frequencies: Floats) -> Floats:
    """(q * q, F): the matrix that takes a flat covariance to the variances of the phases."""
    return (frequencies[:, None] * frequencies).reshape(-1, frequencies.shape[1])


@kernel
def _sum_cosines(moments: Singles, size: int, waves: Singles) -> Singles:
    """Each of `waves` is a frequency and a shift, both in turns, a height, and the frequency's squares."""
    count, sums = moments.shape[1], np.empty(moments.shape[1], np.float32)
    zero, rounder = broadcast(np.float32(0)), broadcast(np.float32(1.5 * 2**23))
    for first in range(0, count, LANES):
        total = zero
        for f in range(len(waves)):
            turns, height, variance = broadcast(waves[f, size]), broadcast(waves[f, size + 1]), zero
            for j in range(size):
                turns = turns + load(moments, j * count + first) * broadcast(waves[f, j])
            if len(moments) > size:
                for j in range(size, len(moments)):
                    variance = variance + load(moments, j * count + first) * broadcast(waves[f, j + 2])
                damping = _series(variance, _LARGEST_VARIANCE, _DAMPING)
                for _ in range(4):
                    damping = damping * damping
                height = height * damping
            fraction = turns - ((turns + rounder) - rounder)  # the sum has no bits left for a fraction
            total = total + height * _series(fraction * fraction, 0.25, _COSINE)
        store(sums, first, total)
    return sums


@kernel
def _series(x: Singles, largest: float, coefficients: tuple) -> Singles:
    """A polynomial, held level past the `largest` value at which it is accurate."""
    limit, total = broadcast(np.float32(largest)), broadcast(coefficients[0])
    x = select(limit > x, x, limit)
    for k in range(1, len(coefficients)):
        total = total * x + broadcast(coefficients[k])
    return total
