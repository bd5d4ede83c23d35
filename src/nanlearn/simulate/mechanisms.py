"""Ways for cells to go missing.

A mechanism is a recipe. It draws its weights and solves for its rate once, on a large sample of the
problem's law or on the user's table, and the gates that result serve train and test alike.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import logit

from nanlearn.core.data import Floats
from nanlearn.core.errors import InputError
from nanlearn.simulate.gates import Columns, Gate, Link, Source
from nanlearn.simulate.laws.gaussian import nonzero
from nanlearn.theory.checks import as_rates, as_vector


class Mechanism(ABC):
    @abstractmethod
    def gates(self, source: Source, columns: Columns, rng: Generator) -> list[Gate]:
        """The gates that blank `columns`. No column has two."""


@dataclass(frozen=True)
class MCAR(Mechanism):
    """Cells go missing independently of everything, at one `rate` or at one for each column."""

    rate: ArrayLike = 0.5

    def gates(self, source: Source, columns: Columns, rng: Generator) -> list[Gate]:
        return [_blind_gate(column, rate) for column, rate in _with_rates(columns, self.rate)]


@dataclass(frozen=True)
class LogisticMAR(Mechanism):
    """Some columns stay complete, and each of the others goes missing by a logistic model of them.

    The weights are Gaussian, scaled so that the logit's standard deviation is 1 / U(0.1, 0.5).

    Parameters
    ----------
    rate : the share of gaps in each column that has any.
    observed : the columns that stay complete. By default a random tenth of them, and at least one.
    """

    rate: ArrayLike = 0.5
    observed: Sequence[Hashable] | None = None

    def gates(self, source: Source, columns: Columns, rng: Generator) -> list[Gate]:
        if self.observed is None:
            reads = tuple(sorted(rng.choice(columns, max(1, len(columns) // 10), replace=False).tolist()))
        else:
            reads = source.locate(self.observed, columns)
        if not 0 < len(reads) < len(columns):
            raise InputError(
                f"LogisticMAR would keep {len(reads)} of {len(columns)} columns complete. "
                "It needs at least one column to read and another to blank."
            )
        values, gates = source.read(reads), []
        scale = _scale(values)
        for column, rate in _with_rates(columns, self.rate):
            if column not in reads:
                weights = rng.standard_normal(len(reads)) / scale
                weights /= _scale(values @ weights) * rng.uniform(0.1, 0.5)
                gates.append(_sloped_gate(column, "logistic", reads, weights, values, rate))
        return gates


@dataclass(frozen=True)
class GaussianSelfMasking(Mechanism):
    """A cell goes missing with probability exp(-(x - c)^2 / (2t)), by its own value x.

    The centre c lies `shift` standard deviations above the column's mean, and t is solved for `rate`.
    On Gaussian rows the missing cells stay Gaussian, so the oracles are exact.
    """

    rate: ArrayLike = 0.5
    shift: float = 2.0

    def gates(self, source: Source, columns: Columns, rng: Generator) -> list[Gate]:
        return [self._gate(source, column, rate) for column, rate in _with_rates(columns, self.rate)]

    def _gate(self, source: Source, column: int, rate: float) -> Gate:
        if rate in (0, 1):
            return _blind_gate(column, rate)
        values = source.read((column,))
        scale = _scale(values)
        centre = values.mean() + as_vector(self.shift, 1, "shift")[0] * scale[0]

        def gate(log_width: float) -> Gate:
            weights = np.exp(-log_width) / scale
            return Gate((column,), "bell", -centre * weights[0], (column,), weights)

        if gate(-15).probability(values).mean() > rate:
            raise InputError(
                f"More than {rate:.0%} of column {source.names[column]!r} sits at the centre of the bell, "
                "where every cell goes missing. Change `shift`, or raise the rate."
            )
        return _solve(gate, values, rate, -15, 30)


@dataclass(frozen=True)
class ProbitSelfMasking(Mechanism):
    """A cell goes missing with probability Phi(slope z + b), where z is its own standardised value.

    b is solved for `rate`. A positive slope hides high values, and a steep one acts as a detection limit.
    """

    rate: ArrayLike = 0.5
    slope: float = 2.0

    def gates(self, source: Source, columns: Columns, rng: Generator) -> list[Gate]:
        slope, gates = as_vector(self.slope, 1, "slope"), []
        for column, rate in _with_rates(columns, self.rate):
            values = source.read((column,))
            gates.append(_sloped_gate(column, "probit", (column,), slope / _scale(values), values, rate))
        return gates


@dataclass(frozen=True)
class LatentLogistic(Mechanism):
    """Cell j is observed with probability 1 / (1 + exp(w_0j + w_j'Z)), for hidden factors Z.

    The weights are standard normal. For a law or a table with no hidden factors, Z holds the two leading
    principal components of the standardised columns.

    Parameters
    ----------
    rate : if given, w_0j is solved for it. By default w_0j is drawn too, which blanks half of all cells.
    shared : one w for all columns. Whole regions of Z then go unseen, however many columns there are.
    """

    rate: ArrayLike | None = None
    shared: bool = False

    def gates(self, source: Source, columns: Columns, rng: Generator) -> list[Gate]:
        reads = None if source.n_factors else columns
        values = source.read(reads)
        to_factors = np.eye(source.n_factors) if source.n_factors else _principal_axes(values, 2)
        drawn = rng.standard_normal((1 if self.shared else len(columns), 1 + to_factors.shape[1]))
        drawn = np.broadcast_to(drawn, (len(columns), drawn.shape[1]))
        weights = drawn[:, 1:] @ to_factors.T
        if self.rate is not None:
            return [
                _sloped_gate(column, "logistic", reads, own, values, rate)
                for (column, rate), own in zip(_with_rates(columns, self.rate), weights, strict=True)
            ]
        offsets = drawn[:, 0] - (0 if source.n_factors else weights @ values.mean(axis=0))
        return [
            Gate((column,), "logistic", offset, reads, own)
            for column, offset, own in zip(columns, offsets, weights, strict=True)
        ]


@dataclass(frozen=True)
class ByColumn(Mechanism):
    """A mechanism for each column or group of columns. Those left out stay complete.

    >>> mechanism = ByColumn({range(4): MCAR(0.2), (4, 5): ProbitSelfMasking(0.3)})
    """

    mechanisms: Mapping[Hashable, Mechanism]

    def gates(self, source: Source, columns: Columns, rng: Generator) -> list[Gate]:
        groups = _disjoint_groups(list(self.mechanisms), source, columns)
        pairs = zip(groups, self.mechanisms.values(), strict=True)
        return [gate for group, mechanism in pairs for gate in mechanism.gates(source, group, rng)]


@dataclass(frozen=True)
class Panels(Mechanism):
    """Groups of columns that go missing together. Those in no panel stay complete.

    `mechanism` acts on the first column of each panel, and the rest of the panel follows.

    >>> mechanism = Panels([range(3), range(3, 8)], MCAR(0.3))
    """

    panels: Sequence[Sequence[Hashable]]
    mechanism: Mechanism = MCAR()

    def gates(self, source: Source, columns: Columns, rng: Generator) -> list[Gate]:
        led_by = {panel[0]: panel for panel in _disjoint_groups(self.panels, source, columns)}
        return [
            replace(gate, blanks=tuple(column for leader in gate.blanks for column in led_by[leader]))
            for gate in self.mechanism.gates(source, tuple(led_by), rng)
        ]


def all_gates(mechanism: Mechanism, source: Source, rng: Generator) -> list[Gate]:
    if not isinstance(mechanism, Mechanism):
        raise InputError(f"{mechanism!r} is not a mechanism. Give one such as MCAR(0.3).")
    return mechanism.gates(source, tuple(range(len(source.names))), rng)


def _disjoint_groups(groups: Sequence[object], source: Source, columns: Columns) -> list[Columns]:
    located = [source.locate(group, columns) for group in groups]
    if not located or not all(located):
        raise InputError(f"The groups of columns {groups} hold an empty one. Name a column in each.")
    column, count = Counter(column for group in located for column in group).most_common(1)[0]
    if count > 1:
        raise InputError(f"Column {source.names[column]!r} is named {count} times. Put it in one group.")
    return located


def _with_rates(columns: Columns, rate: ArrayLike) -> list[tuple[int, float]]:
    return list(zip(columns, as_rates(rate, len(columns)).tolist(), strict=True))


def _blind_gate(column: int, rate: float) -> Gate:
    return Gate((column,), "logistic", float(logit(rate)))


def _sloped_gate(
    column: int, link: Link, reads: Columns | None, weights: Floats, values: Floats, rate: float
) -> Gate:
    if rate in (0, 1):
        return _blind_gate(column, rate)
    score = values @ weights
    gate = partial(Gate, (column,), link, reads=reads, weights=weights)
    return _solve(gate, values, rate, -score.max() - 50, -score.min() + 50)


def _solve(gate: Callable[[float], Gate], values: Floats, rate: float, low: float, high: float) -> Gate:
    """The gate, of a family that blanks more as its parameter grows, that blanks `rate` of these rows."""
    return gate(brentq(lambda knob: gate(knob).probability(values).mean() - rate, low, high, xtol=1e-6))


def _scale(values: Floats) -> Floats:
    # Subtracting a row makes a constant column's deviation exactly 0, where its rounded mean would not.
    return nonzero((values - values[0]).std(axis=0))


def _principal_axes(values: Floats, count: int) -> Floats:
    """The (k, <= count) map from columns to their leading principal components, of variance 1."""
    scale = _scale(values)
    standard = (values - values.mean(axis=0)) / scale
    variances, axes = np.linalg.eigh(standard.T @ standard / len(values))
    leading = np.flatnonzero(variances > 1e-10)[-count:]
    return axes[:, leading] / np.sqrt(variances[leading]) / scale[:, None]
