"""How a model reads a date after training's, and folds that hold rows out as such a date would be."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from nanlearn.core.data import SECONDS_A_YEAR, Bools, Floats, Ints, Rows
from nanlearn.core.privacy import coarse_step
from nanlearn.core.samples import random_rows
from nanlearn.ensemble.folds import Fold
from nanlearn.ensemble.thresholds import ENOUGH_HELD_OUT

Reading = Literal["last", "season", "trend"]

FEWEST_ROWS = 100
KEEPS_PACE = 0.95
"""A column this correlated with the date, such as its year, leaves its range when the date does."""
CUTS, REACH = (0.8, 0.65, 0.5), 0.25
"""Each fold learns from a share of the rows, and holds out up to this share after them."""
STRAY = 0.25
"""A date beyond the 98% point by this share of the span is a slip, and does not end training."""


@dataclass(frozen=True)
class TimeOrder:
    """columns : the date, then those that keep pace with it. last : where each ended in training.

    reading : what a later row's date is read as. "last" is the last date, "season" the same season of the
        last year, and "trend" the date itself.
    """

    columns: Ints
    last: Floats
    reading: Reading = "last"

    def is_later(self, rows: Rows) -> Bools:
        return rows.values[:, self.columns[0]] > self.last[0]

    def as_read(self, values: Floats) -> Floats:
        if self.reading == "trend":
            return values
        excess = values[:, self.columns] - self.last
        earlier, values = np.tile(self.last, (len(values), 1)), values.copy()
        if self.reading == "season":
            earlier[:, 0] -= -excess[:, 0] % SECONDS_A_YEAR
        values[:, self.columns] = np.where(
            (excess > 0) & (excess[:, :1] > 0), earlier, values[:, self.columns]
        )
        return values

    def ending_with(self, X: Floats) -> "TimeOrder":
        """As it would be for a model fitted on X."""
        dates = X[:, self.columns]
        low, high = np.nanquantile(dates, [0.02, 0.98], axis=0)
        last = np.nanmax(np.where(dates <= high + STRAY * (high - low), dates, np.nan), axis=0)
        # Rounded up to a hundredth of the span, so that it is nobody's own date.
        step = np.where(high > low, coarse_step((high - low) / 10), 1.0)
        return replace(self, last=np.maximum(np.ceil(last / step) * step, last))

    def readings(self, X: Floats) -> list["TimeOrder"]:
        """The ways to read a later row that are worth trying, the most cautious first."""
        has_seasons = (
            self.reading == "season" and np.nanmin(X[:, self.columns[0]]) < self.last[0] - 2 * SECONDS_A_YEAR
        )
        return [replace(self, reading=each) for each in get_args(Reading) if has_seasons or each != "season"]


def time_order(X: Floats, levels: tuple[int, ...], date: int, is_in_seconds: bool) -> TimeOrder:
    some = X[random_rows(len(X), 2000)]
    some = some[~np.isnan(some[:, date])]
    with np.errstate(all="ignore"):
        centred = some / np.fmax.reduce(np.abs(some))
        centred = np.nan_to_num(centred - np.nansum(centred, axis=0) / np.sum(~np.isnan(some), axis=0))
        lengths = np.linalg.norm(centred, axis=0)
        keeps_pace = (centred[:, date] @ centred > KEEPS_PACE * lengths[date] * lengths) & (
            np.array(levels) == 0
        )
    others = np.setdiff1d(np.flatnonzero(keeps_pace), date)
    return TimeOrder(
        np.array([date, *others]), np.empty(0), "season" if is_in_seconds else "last"
    ).ending_with(X)


def later_folds(dates: Floats, groups: Ints | None) -> list[Fold]:
    """The latest first. With `groups`, only rows of groups that are new to the fold are held out."""
    ordered, folds = np.sort(dates[~np.isnan(dates)]), []
    for cut in dict.fromkeys(ordered[int(share * len(ordered))] for share in CUTS):
        train = np.flatnonzero(dates < cut)
        end = ordered[min(len(train) + int(REACH * len(ordered)), len(ordered) - 1)]
        held = np.flatnonzero((dates >= cut) & (dates <= end))
        if groups is not None:
            held = held[~np.isin(groups[held], groups[train])]
        if min(len(train), len(held)) >= FEWEST_ROWS / 10:
            folds.append(Fold(train, held[random_rows(len(held), ENOUGH_HELD_OUT // len(CUTS))], True))
    return folds
