"""Right-censored times, as a chance of the event in each of a few periods.

y is the time of the event or, as a negative number, the time at which a row was last seen without it.
Outputs are the chances of surviving to the end of each period.

A row's log hazard is the baseline's plus a curve in time, and its scores are the coefficients of that curve.
The first alone gives proportional hazards (Prentice and Gloeckler 1978). The others let effects fade or grow.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.families.base import Averaging, Family, Lazy
from nanlearn.families.frailty import attenuation, averaged_hazards

MOST_PERIODS = 24
EVENTS_A_PERIOD = 5
"""On average, at the least."""
MOST_SCORES = 3
"""A level, a trend and a bend."""
CERTAIN = 1e6
"""The hazard of a last period that nobody survived."""
INSTANT = 1e-99
LEAST_CHANCE = 1e-12
LARGEST_SHIFT = 100.0


def signed_times(time: Floats, event: Bools) -> Floats:
    """Zero is an event at time 0, so a row censored then counts as seen for an instant."""
    return np.where(event, time, -np.maximum(time, INSTANT))


def rounded_up(times: Floats, by_at_most: Floats) -> Floats:
    """To a power of ten, so that a model holds nobody's exact time."""
    steps = 10 ** np.floor(np.log10(np.maximum(by_at_most, 1e-300)))
    return np.maximum(np.ceil(np.round(times / steps, 6)) * steps, times)


@dataclass(frozen=True)
class Survival(Family):
    """ends : of the periods, rising. The first begins at 0, and the last ends with the last event.

    baseline : each period's hazard, -log(1 - the chance of an event in it), for a row of scores 0.
    curves : for each score, its effect on the log hazard in each period. They are orthonormal over events.
    """

    ends: tuple[float, ...]
    baseline: tuple[float, ...]
    curves: tuple[tuple[float, ...], ...]

    link = "complementary log-log"
    loss_name = "log-loss of the period"
    task = "survival"
    ranges = "none"
    has_departures = True
    gain_scale = 0.2  # No model can say in which of several neighbouring periods an event will fall.

    def __post_init__(self) -> None:
        if {len(self.baseline), *map(len, self.curves)} != {len(self.ends)} or min(self.baseline) <= 0:
            raise ValueError("A survival family needs a positive hazard for each period.")

    @classmethod
    def of(cls, y: Floats, weight: Floats) -> "Survival":
        """Periods end at quantiles of the events' times, closer at both ends, where hazards vary most."""
        is_event = y >= 0
        count = int(np.clip(is_event.sum() // EVENTS_A_PERIOD, 1, MOST_PERIODS))
        shares = (1 - np.cos(np.pi * np.arange(1, count + 1) / count)) / 2
        ends = np.unique(np.quantile(y[is_event], shares, method="inverted_cdf", weights=weight[is_event]))
        ends = np.unique(rounded_up(ends, np.diff(ends, append=2 * ends[-1]) / 100))
        events, survivors = _life_table(_periods_survived(y, ends), is_event, weight, len(ends))
        baseline = np.full(len(ends), CERTAIN)
        baseline[survivors > 0] = np.log1p(events[survivors > 0] / survivors[survivors > 0])
        curves = _curves(baseline, events)
        return cls(tuple(ends.tolist()), tuple(baseline.tolist()), tuple(map(tuple, curves.tolist())))

    @property
    def n_scores(self) -> int:
        return len(self.curves)

    @property
    def n_outputs(self) -> int:
        return len(self.ends)

    def outputs(self, scores: Floats) -> Floats:
        return np.exp(-np.cumsum(self._hazards(scores), axis=-1))

    def scores(self, outputs: Floats) -> Floats:
        """By least squares over the periods whose hazard is not lost, as it is once a curve rounds to 0."""
        hazards = np.diff(-np.log(np.maximum(outputs, 1e-300)), prepend=0)
        shifts = np.log(np.maximum(hazards, 1e-300) / self._baseline)
        is_known = self._is_uncertain & (outputs > 1e-300) & (hazards > 0)
        is_known[..., 0] |= ~is_known.any(axis=-1)
        grams = (is_known @ self._products).reshape(*outputs.shape[:-1], self.n_scores, self.n_scores)
        sums = (is_known * shifts) @ self._curves.T
        return np.linalg.solve(grams + 1e-12 * np.eye(self.n_scores), sums[..., None])[..., 0]

    def decisions(self, outputs: Floats) -> Floats:
        """The chance of having had the event, averaged over the times at which events happen."""
        shares = -np.diff(self._average_curve)
        return (1 - outputs) @ shares / shares.sum()

    @property
    def median_event(self) -> float:
        """The end of the period by which half of the events that follow-up could show have happened."""
        return self.ends[int(np.argmax(self._average_curve[1:] <= (1 + self._average_curve[-1]) / 2))]

    def survival_at(self, outputs: Floats, times: Floats) -> Floats:
        """(n, len(times)). Curves are straight within a period, and level after the last."""
        grid = np.append(np.nextafter(0, -1), self.ends)
        position = np.interp(times, grid, np.arange(len(grid)))
        before = np.minimum(position.astype(int), len(grid) - 2)
        curves = np.column_stack([np.ones(len(outputs)), outputs])
        start, end = curves[:, before], curves[:, before + 1]
        return np.clip(start + (position - before) * (end - start), end, start)

    def loss(self, y: Floats, outputs: Floats) -> Floats:
        curves = np.column_stack([np.ones(len(y)), outputs, np.zeros(len(y))])
        rows, survived = np.arange(len(y)), self._survived(y)
        chances = curves[rows, survived] - (y >= 0) * curves[rows, survived + 1]
        return -np.log(np.maximum(chances, LEAST_CHANCE))

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        return self.deviance_and_residuals(y, scores)[0]

    def deviance_and_residuals(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        survived, rows, periods, last = self._history(y, scores)
        losses, residuals = survived @ np.ones(self.n_outputs), -(survived @ self._curves.T)
        losses[rows] -= np.log(-np.expm1(-last))
        residuals[rows] += _event_derivatives(last)[0][:, None] * self._curves.T[periods]
        return 2 * losses, residuals

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        residuals, curvature = self._sums(y, scores, self._curves.T**2)
        return residuals, np.maximum(curvature, 1e-6)

    def hessian_product(self, y: Floats, scores: Floats, directions: Floats) -> Floats:
        hessians = self._sums(y, scores, self._products)[1].reshape(len(y), self.n_scores, -1)
        return np.einsum("njk,...nk->...nj", hessians, directions)

    def averaging(self, variance: Lazy, scores: Lazy) -> Averaging:
        """What the gaps hide is a log-normal frailty. The frailest go first, so the average hazard sinks.

        The new scores are fitted to that hazard, over the periods in which the row's event is likely.
        """
        spread, own = variance()[:, None], scores()
        averaged, unsure, fitted = own.copy(), np.flatnonzero(spread > 1e-9), self._is_uncertain
        cumulative = averaged_hazards(np.cumsum(self._hazards(own[unsure])[:, fitted], 1), spread[unsure])
        shifts = np.log(np.maximum(np.diff(cumulative, prepend=0), 1e-50) / self._baseline[fitted])
        chances = np.maximum(-np.diff(np.exp(-cumulative), prepend=1), 0) + 1e-9
        grams = (chances @ self._products[fitted]).reshape(-1, self.n_scores, self.n_scores)
        sums = (chances * shifts) @ self._curves.T[fitted]
        averaged[unsure] = np.linalg.solve(grams + 1e-12 * np.eye(self.n_scores), sums[..., None])[..., 0]
        slope = attenuation(spread)
        return Averaging(slope, averaged - slope * own)

    def ideal_outputs(self, y: Floats) -> Floats:
        """After a row was last seen, its chances are the baseline's."""
        survived, cumulative = self._survived(y), np.append(0, np.cumsum(self._baseline))
        since = cumulative[1:] - cumulative[survived, None]
        return np.where(since <= 0, 1.0, (y < 0)[:, None] * np.exp(-np.maximum(since, 0)))

    def constant(self, y: Floats, weight: Floats) -> Floats:
        events, survivors = _life_table(self._survived(y), y >= 0, weight, self.n_outputs)
        # One row that follows the baseline keeps the scores finite where these rows have no event.
        events, survivors = events - np.diff(self._average_curve), survivors + self._average_curve[1:]
        scores = np.zeros(self.n_scores)
        for _ in range(20):
            hazards = self._hazards(scores)
            residuals, curvature = _event_derivatives(hazards)
            gradient = self._curves @ (events * residuals - survivors * hazards)
            hessian = self._curves * (events * curvature + survivors * hazards) @ self._curves.T
            step = np.linalg.solve(hessian + 1e-9 * np.eye(self.n_scores), gradient)
            scores += step / max(1, np.abs(step).max())
        return scores

    def joint_columns(self, y: Floats) -> Floats:
        """Martingale residuals, which are the log-rank test's scores."""
        return self.derivatives(y, np.zeros((len(y), self.n_scores)))[0][:, :1]

    @property
    def n_strata(self) -> int:
        return 2

    def strata(self, y: Floats) -> Ints:
        return (y >= 0).astype(np.int64)

    def _hazards(self, scores: Floats) -> Floats:
        hazards = scores @ self._curves
        np.exp(np.clip(hazards, -LARGEST_SHIFT, LARGEST_SHIFT, out=hazards), out=hazards)
        return np.multiply(hazards, self._baseline, out=hazards)

    def _survived(self, y: Floats) -> Ints:
        return _periods_survived(y, np.array(self.ends))

    def _history(self, y: Floats, scores: Floats) -> tuple[Floats, Ints, Ints, Floats]:
        """The hazards of the periods that each row survived, then the events' rows, periods and hazards."""
        hazards, survived = self._hazards(scores), self._survived(y)
        rows = np.flatnonzero((y >= 0) & (survived < self.n_outputs))
        last = hazards[rows, survived[rows]]
        before = np.tri(self.n_outputs + 1, self.n_outputs, -1) * self._is_uncertain
        return np.multiply(hazards, before.take(survived, axis=0), out=hazards), rows, survived[rows], last

    def _sums(self, y: Floats, scores: Floats, factors: Floats) -> tuple[Floats, Floats]:
        """The residuals, and the sum over periods of each row's curvature times `factors`, (n_periods, k)."""
        survived, rows, periods, last = self._history(y, scores)
        residuals, curvature = -(survived @ self._curves.T), survived @ factors
        own_residuals, own_curvature = _event_derivatives(last)
        residuals[rows] += own_residuals[:, None] * self._curves.T[periods]
        curvature[rows] += own_curvature[:, None] * factors[periods]
        return residuals, curvature

    @cached_property
    def _baseline(self) -> Floats:
        return np.array(self.baseline)

    @cached_property
    def _is_uncertain(self) -> Bools:
        return self._baseline < CERTAIN

    @cached_property
    def _curves(self) -> Floats:
        return np.array(self.curves)

    @cached_property
    def _products(self) -> Floats:
        """(n_periods, n_scores²): of each pair of curves."""
        return (self._curves[:, None] * self._curves).reshape(self.n_scores**2, -1).T

    @cached_property
    def _average_curve(self) -> Floats:
        """From time 0."""
        return np.exp(-np.append(0, np.cumsum(self._baseline)))


def _periods_survived(y: Floats, ends: Floats) -> Ints:
    """As in a life table, a censored row counts for the periods of which it saw more than half."""
    middles = (np.append(0, ends[:-1]) + ends) / 2
    return np.where(y >= 0, np.searchsorted(ends, y), np.searchsorted(middles, -y))


def _life_table(survived: Ints, is_event: Bools, weight: Floats, n_periods: int) -> tuple[Floats, Floats]:
    """For each period, the weight of its events and of those who survived it."""
    events, leaving = (
        1.0 * np.bincount(survived, each, n_periods + 1) for each in (weight * is_event, weight)
    )
    return events[:-1], np.cumsum(leaving[::-1])[::-1][1:]


def _curves(baseline: Floats, events: Floats) -> Floats:
    """Polynomials in the logarithm of the cumulative hazard, which under Weibull's law is that of time."""
    is_uncertain = baseline < CERTAIN
    if is_uncertain.sum() < 2:
        return np.ones((1, len(baseline)))
    hazards = baseline * is_uncertain
    clock, shares = np.log(np.cumsum(hazards) - hazards / 2), events * is_uncertain / (events @ is_uncertain)
    powers = np.vander(clock, min(MOST_SCORES, int(is_uncertain.sum())), increasing=True)
    return np.linalg.solve(np.linalg.cholesky(powers.T * shares @ powers), powers.T)


def _event_derivatives(hazards: Floats) -> tuple[Floats, Floats]:
    """The residual and the curvature of -log(1 - exp(-hazard)), in the hazard's logarithm."""
    residuals = hazards * np.exp(-hazards) / -np.expm1(-hazards)
    return residuals, np.maximum(residuals * (residuals + hazards - 1), 0)
