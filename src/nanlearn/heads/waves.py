"""Cosines and sines, averaged over a belief.

    E cos(w'x) = cos(w'a) exp(-w'Cw / 2),  and likewise for the sine.

A head needs hundreds of each for every row. Short series in single precision give all three functions in one
vectorised loop, to within 1e-5 for phases up to 100.
"""

from math import factorial

import numpy as np

from nanlearn.core.data import Floats, Singles
from nanlearn.core.jit import kernel

SINGLE_PRECISION = 1e-6
"""Below this share of the largest eigenvalue, a Gram matrix of waves is rounding."""
BLOCK = 256

_ONE = np.float32(1)
_SINE, _COSINE, _FADING = (
    tuple(np.float32((-1) ** k / factorial(power)) for k, power in enumerate(powers))[::-1]
    for powers in (range(1, 12, 2), range(0, 12, 2), range(7))
)


def averaged_waves(phases: Floats, variances: Floats, before: Floats | None = None) -> Singles:
    """(n, F) -> (n, 2 F): cosines, then sines. The columns of `before`, if any, go in front."""
    before = phases[:, :0] if before is None else before
    waves = np.empty((len(phases), before.shape[1] + 2 * phases.shape[1]), np.float32)
    waves[:, : before.shape[1]] = before
    _average(*_checked(phases, variances), waves)
    return waves


def averaged_sums(phases: Floats, variances: Floats, amplitudes: Floats) -> Floats:
    """(n, k): `averaged_waves @ amplitudes`, without holding the waves."""
    if amplitudes.ndim != 2 or len(amplitudes) != 2 * phases.shape[1]:
        raise ValueError("Each wave needs its two amplitudes.")
    return _weigh(*_checked(phases, variances), np.array(amplitudes.T, float, order="C"))


def wave_slopes(frequencies: Floats, amplitudes: Floats) -> Floats:
    """(2 F, d). Waves times this are the gradient of `waves @ amplitudes`, one score."""
    cosines, sines = amplitudes.reshape(2, -1, 1)
    return np.vstack([sines * frequencies.T, -cosines * frequencies.T])


def exact_sums(points: Floats, frequencies: Floats, amplitudes: Floats) -> Floats:
    """(n,): `waves @ amplitudes` at exact points, which are the columns of `points`, (d, n)."""
    if len(points) != len(frequencies) or amplitudes.shape != (2 * frequencies.shape[1],):
        raise ValueError("Points, frequencies and amplitudes do not agree.")
    cosines, sines = amplitudes.reshape(2, -1)
    count = points.shape[1]
    # In whole blocks every point meets the same instructions, so its sum does not depend on the batch.
    padded = np.zeros((len(points), count + -count % BLOCK), np.float32)
    padded[:, :count] = points
    shifted_cosines = np.vstack([frequencies, -np.arctan2(sines, cosines), np.hypot(sines, cosines)])
    return _sum_cosines(padded, shifted_cosines.astype(np.float32))[:count].astype(float)


def _checked(phases: Floats, variances: Floats) -> tuple[Floats, Floats]:
    if variances.shape != phases.shape or phases.ndim != 2:
        raise ValueError("Each phase needs its variance.")
    return np.ascontiguousarray(phases, float), np.ascontiguousarray(variances, float)


@kernel
def _series(x: np.float32, coefficients: tuple[np.float32, ...]) -> np.float32:
    """A polynomial, with its highest power first."""
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@kernel
def _half_angle(phase: np.float32) -> np.float32:
    """Half the phase, less whole turns: between -pi/2 and pi/2, where the series are short."""
    turns = phase * np.float32(0.5 / np.pi)
    return np.float32(turns - np.rint(turns)) * np.float32(np.pi)


@kernel
def _average_row(phases: Floats, variances: Floats, waves: Singles) -> None:
    # Narrowed first, in place, so that the long loop takes twice as many numbers a step.
    cosines, sines = waves[: len(phases)], waves[len(phases) :]
    for f in range(len(phases)):
        cosines[f], sines[f] = phases[f], min(variances[f], 50.0) / 64
    for f in range(len(phases)):
        half, fading = _half_angle(cosines[f]), _series(sines[f], _FADING)
        sine, cosine = half * _series(half * half, _SINE), _series(half * half, _COSINE)
        for _ in range(5):
            fading *= fading
        cosines[f], sines[f] = fading * (_ONE - (sine + sine) * sine), fading * (sine + sine) * cosine


@kernel
def _average(phases: Floats, variances: Floats, waves: Singles) -> None:
    for i in range(len(phases)):
        _average_row(phases[i], variances[i], waves[i, waves.shape[1] - 2 * phases.shape[1] :])


@kernel
def _weigh(phases: Floats, variances: Floats, amplitudes: Floats) -> Floats:
    sums, waves = np.empty((len(phases), len(amplitudes))), np.empty(2 * phases.shape[1], np.float32)
    for i in range(len(phases)):
        _average_row(phases[i], variances[i], waves)
        for k in range(len(amplitudes)):
            total = 0.0
            for f in range(len(waves)):
                total += waves[f] * amplitudes[k, f]
            sums[i, k] = total
    return sums


@kernel
def _sum_cosines(points: Singles, waves: Singles) -> Singles:
    """Each column of `waves` is a frequency, then a shift and a height."""
    sums, phases = np.zeros(points.shape[1], np.float32), np.empty(BLOCK, np.float32)
    for first in range(0, len(sums), BLOCK):
        block = sums[first:]
        for f in range(waves.shape[1]):
            shift, height = waves[-2, f], waves[-1, f]
            for i in range(BLOCK):
                phases[i] = shift
            for axis in range(len(points)):
                frequency, values = waves[axis, f], points[axis, first:]
                for i in range(BLOCK):
                    phases[i] += frequency * values[i]
            for i in range(BLOCK):
                half = _half_angle(phases[i])
                sine = half * _series(half * half, _SINE)
                block[i] += height * (_ONE - (sine + sine) * sine)
    return sums
