"""Which columns count time, so that later rows are expected to go beyond their range."""

from enum import IntEnum

import numpy as np

from nanlearn.core.data import Floats, Ints
from nanlearn.screening.ranks import by_column
from nanlearn.tables.column import Column
from nanlearn.tables.levels import name_words

_COUNTER_WORDS = {"year", "yr", "month", "week", "day", "date", "time", "timestamp", "period", "step", "t"}


class Clock(IntEnum):
    """How a column counts time. COUNTER is in any unit: it only rises, or is named like "week"."""

    NONE = 0
    COUNTER = 1
    DIGITS = 2  # as in 201203 or 20120301
    YEARS = 3
    SECONDS = 4


def clocks(columns: tuple[Column, ...], X: Floats) -> Ints:
    """Each column's `Clock`, given some rows in their order."""
    ordered = by_column(X)
    is_recorded = ordered < np.inf
    only_rises = ((ordered[:, 1:] >= ordered[:, :-1]) & is_recorded[:, 1:]).all(axis=1)
    ordered.sort()
    places = (np.array([0.02, 0.98]) * is_recorded.sum(axis=1, keepdims=True)).astype(np.int64)
    lows, highs = np.take_along_axis(ordered, places, axis=1).T
    return np.array(list(map(_clock, columns, lows.tolist(), highs.tolist(), np.ravel(only_rises).tolist())))


def _clock(column: Column, low: float, high: float, only_rises: bool) -> Clock:
    if column.kind != "number":
        return Clock.SECONDS if column.kind == "date" else Clock.NONE
    if low > 6e8 and high < 2.2e9 and high - low < 6e8:
        return Clock.SECONDS
    if low >= 1800 and high <= 2100:
        return Clock.YEARS
    for unit in (100, 10_000):
        if all(1900 <= end // unit <= 2100 and 1 <= end % unit * 100 // unit <= 12 for end in (low, high)):
            return Clock.DIGITS
    return Clock.COUNTER if only_rises or _COUNTER_WORDS.intersection(name_words(column.name)) else Clock.NONE
