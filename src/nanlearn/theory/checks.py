"""The arguments that formulas and simulators have in common."""

import numpy as np
from numpy.typing import ArrayLike

from nanlearn.core.data import Floats
from nanlearn.core.errors import InputError


def as_floats(values: ArrayLike, name: str) -> Floats:
    """A masked cell becomes NaN."""
    try:
        return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}.") from None


def as_rates(rates: ArrayLike, count: int = 1) -> Floats:
    """One probability for each of `count` columns, from a single one or from all of them."""
    values = as_floats(rates, "A missing rate")
    if not np.all((values >= 0) & (values <= 1)):
        raise InputError(f"A missing rate is a probability, but got {rates!r}. Write 30% as 0.3.")
    if values.shape not in ((), (count,)):
        raise InputError(f"Got {values.size} missing rates for {count} columns. Give one, or one for each.")
    return np.broadcast_to(values, (count,))


def observed_rate(missing_rate: float) -> float:
    """rho, for the formulas that divide by it."""
    rho = 1 - float(as_rates(missing_rate)[0])
    if rho == 0:
        raise InputError("With a missing rate of 1 nothing is observed. Give a rate below 1.")
    return rho


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"{name} is a count, but got {count!r}. Give an integer of 1 or more.")


def as_vector(values: ArrayLike, length: int, name: str) -> Floats:
    vector = as_floats(values, name)
    if vector.shape not in ((), (length,)) or not np.isfinite(vector).all():
        raise InputError(f"{name} is {values!r}. Give one finite number, or {length} of them.")
    return np.broadcast_to(vector, (length,)).copy()


def as_matrix(values: ArrayLike, name: str) -> Floats:
    matrix = as_floats(values, name)
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise InputError(f"{name}, of shape {matrix.shape}, is no matrix of finite numbers. Give one.")
    return matrix.copy()


def as_distribution(probabilities: ArrayLike) -> Floats:
    values = as_floats(probabilities, "probabilities")
    if values.ndim != 1 or np.any(values < 0) or not np.isclose(values.sum(), 1):
        raise InputError(
            f"The patterns' probabilities {probabilities!r} are no distribution. "
            "Give one for each pattern, none negative, summing to 1."
        )
    return values / values.sum()
