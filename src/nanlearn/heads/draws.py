"""Fixed noise for averaging over a belief, so that a row's answer never depends on its batch."""

from functools import cache
from statistics import NormalDist

import numpy as np

from nanlearn.core.data import Floats

N_DRAWS = 16


@cache
def even_noise(size: int) -> Floats:
    """(size, N_DRAWS): each row holds the same normal quantiles, shuffled, in opposite pairs."""
    half = N_DRAWS // 2
    quantiles = np.array([NormalDist().inv_cdf((k + 0.5) / N_DRAWS) for k in range(half)])
    rng = np.random.RandomState(0)  # its stream is frozen across NumPy's releases, as saved models need
    noise = quantiles[rng.random_sample((size, half)).argsort(axis=1)] / np.sqrt(np.mean(quantiles**2))
    noise *= np.where(rng.random_sample(noise.shape) < 0.5, -1, 1)
    return np.concatenate([noise, -noise], axis=1)
