"""Watch the rows that a deployed model is given."""

from collections.abc import Iterable
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from nanlearn.core.data import Rows
from nanlearn.core.errors import InputError
from nanlearn.core.jit import starts_interpreted
from nanlearn.diagnostics.arguments import model_of
from nanlearn.screening import change
from nanlearn.streams.answers import encoded_batches
from nanlearn.streams.sources import is_source
from nanlearn.tables import Column
from nanlearn.tables.drift import undeclared
from nanlearn.tables.lenient import lenient
from nanlearn.tables.messages import quoted
from nanlearn.tables.schema import ONLY_GAPS
from nanlearn.tables.text.reading import UNREADABLE_CELL

PERIOD = 10_000
"""The rows for which the false-alarm rate is stated."""
_KINDS = (
    "empty",
    "filled",
    "stuck",
    "not believed",
    *["unit"] * 2,
    *["drift"] * (change.N_TESTS - change.DRIFT),
)
_EXPLAINS = {"stuck": ("unit", "not believed", "drift"), "unit": ("not believed", "drift")}
"""What else a fault sets off in its own column."""


class Alert(NamedTuple):
    """A column that has changed. `row` and `ended` count the rows that the monitor had seen by then."""

    column: str
    kind: str
    row: int
    message: str
    ended: int | None = None


class Monitor:
    """Notice when the rows that a model is given stop being like those that it learned from.

    One row cannot show an outage, but a run of rows can. Sequential tests name a column that goes empty,
    sticks, changes unit or drifts, or that often has new levels or values that are not believed. Gaps that
    a row's other cells explain, as they did in training, are no outage.

    A monitor keeps a few numbers for each column, and no rows. Threads may share one, and it can be pickled.

    Parameters
    ----------
    estimator : fitted nanlearn model
        Only what it knows of training's columns is kept.
    false_alarm_rate : float in (0, 1)
        At most this chance of any alert in 10,000 independent rows that are like training's.

    Attributes
    ----------
    n_rows : int
        The rows seen so far.

    References
    ----------
    Page (1954), Continuous inspection schemes, Biometrika 41.

    Examples
    --------
    >>> from nanlearn import GaussianRegressor, Monitor, load_demo
    >>> X, y = load_demo()
    >>> monitor = Monitor(GaussianRegressor().fit(X[:1500], y[:1500]))
    >>> monitor.update(X[1500:1900])
    []
    >>> for i in range(1900, 1950):  # One row at a time, with a stuck sensor.
    ...     _ = monitor.update(X[i : i + 1].assign(systolic_bp=120))
    >>> [(alert.column, alert.kind) for alert in monitor.alerts()]
    [('systolic_bp', 'stuck')]
    >>> monitor.unavailable()
    ['systolic_bp']
    """

    def __init__(self, estimator: Any, *, false_alarm_rate: float = 0.05) -> None:
        if not (isinstance(false_alarm_rate, float) and 0 < false_alarm_rate < 1):
            raise InputError(f"The false-alarm rate must lie between 0 and 1, but is {false_alarm_rate!r}.")
        self.n_rows, self._schema = 0, lenient(model_of(estimator).schema)
        self._tests = self._schema.tests(in_order=True)
        # Any test may start a false alarm at any row.
        n_tests = max(int(np.count_nonzero(self._tests.gains[1])), 1)
        self._threshold = float(np.log(n_tests * PERIOD / false_alarm_rate))
        self._progress = change.Progress.start(len(self._schema.columns))
        self._alerts: dict[tuple[int, int], Alert] = {}
        self._lock = Lock()

    def update(self, rows: Any, unavailable: Any = None) -> list[Alert]:
        """Take the next rows. One at a time or in batches, they give the same alerts.

        Parameters
        ----------
        rows : table of shape (n_samples, n_features), or one row as a dict
            As for `predict`, in the order in which they came. A path is read batch by batch. Text
            among numbers and infinite values, which `predict` refuses, count as not believed.
        unavailable : column names, optional
            Columns that are known to be lost, and that the table may lack. They are not watched in these
            rows. Do not pass those of `Monitor.unavailable`, or their recovery would go unseen.

        Returns
        -------
        list of Alert
            Those that these rows raised, even if they also ended them.
        """
        schema, tests, raised = self._schema, self._tests, []
        if unavailable is not None:
            tests = tests.among(undeclared(schema, unavailable))
        batches = (
            encoded_batches(rows, schema, unavailable)
            if is_source(rows)
            else [self._encode(rows, unavailable)]
        )
        for batch in batches:
            with self._lock:
                first = self.n_rows
                self._take(tests, batch)
                raised += [alert for alert in self._distinct() if alert.row > first]
        return raised

    def alerts(self, ended: bool = False) -> list[Alert]:
        """Say what is wrong now.

        Parameters
        ----------
        ended : bool
            Whether to include the alerts that are over: for each column, the last of each kind.

        Returns
        -------
        list of Alert
            In the order raised. Each has a `column`, a `message`, the `row` that raised it, the row at which
            it `ended` or None, and a `kind`: "empty", "filled", "stuck", "unit", "drift", "new levels" or
            "not believed".
        """
        with self._lock:
            return [alert for alert in self._distinct() if ended or alert.ended is None]

    def unavailable(self) -> list[str]:
        """Give the columns to pass to `predict` as `unavailable`.

        Returns
        -------
        list of str
            Those that are stuck or in another unit now, and as "name:gaps" those that have gone empty, which
            keeps any values that they still have.
        """
        alerts = self.alerts()
        lost = dict.fromkeys(alert.column for alert in alerts if alert.kind in ("stuck", "unit"))
        return [*lost, *(a.column + ONLY_GAPS for a in alerts if a.kind == "empty" and a.column not in lost)]

    @starts_interpreted
    def _encode(self, rows: Any, unavailable: Any) -> Rows:
        return self._schema.encode(rows, unavailable)

    @starts_interpreted
    def _take(self, tests: change.Tests, rows: Rows) -> None:
        for n_taken, progress in change.steps(tests, rows, self._progress, self._threshold):
            changed = progress.is_raised != self._progress.is_raised
            self.n_rows, self._progress = self.n_rows + n_taken, progress
            for k, j in np.argwhere(changed).tolist() if changed.any() else ():
                is_new = progress.is_raised[k, j]
                self._alerts[k, j] = (
                    self._alert(k, j) if is_new else self._alerts[k, j]._replace(ended=self.n_rows)
                )

    def _alert(self, k: int, j: int) -> Alert:
        column = self._schema.columns[j]
        kind = "new levels" if k == change.FLAGGED and column.levels else _KINDS[k]
        n_events, n_trials = self._progress.state[change.EVENTS :, k, j]
        events = ("is empty", "is filled", "repeats its last value")
        if k == change.FLAGGED:
            event = "has a new level" if column.levels else "is unreadable or too far to be believed"
        elif k == change.STUCK and self._progress.ends_in(j, UNREADABLE_CELL):
            event = "holds no usable number"
        else:
            event = events[k] if k < change.FAR else _range_words(column, *self._tests.ranges[:, k, j])
        usual = f"{'at most ' * (k == change.STUCK)}{self._tests.usual[k, j]:.0%}"
        message = f"{quoted(column.name)} {event} in {n_events:,.0f} of its last {n_trials:,.0f} cells"
        return Alert(column.name, kind, self.n_rows, f"{message}, against {usual} in training.")

    def _distinct(self) -> list[Alert]:
        """Without those that another in their column already accounts for."""
        if not self._alerts:
            return []
        by_column: dict[str, list[Alert]] = {}
        for alert in sorted(self._alerts.values(), key=lambda alert: alert.row):
            by_column.setdefault(alert.column, []).append(alert)
        kept = (alert for alerts in by_column.values() for alert in _unexplained(alerts))
        return sorted(kept, key=lambda alert: alert.row)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return vars(self) | {"_alerts": dict(self._alerts), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())


def _unexplained(alerts: list[Alert]) -> Iterable[Alert]:
    """`alerts` are of one column, in the order raised. Only one that outlasts its cause shows by itself."""

    def explains(cause: int, effect: int) -> bool:
        one, other = alerts[cause], alerts[effect]
        is_cause = other.kind in _EXPLAINS.get(one.kind, ()) or (one.kind == other.kind and cause < effect)
        overlaps = one.row <= (other.ended or np.inf) and other.row <= (one.ended or np.inf)
        return is_cause and overlaps and (one.ended is None or other.ended is not None)

    return (alert for k, alert in enumerate(alerts) if not any(explains(m, k) for m in range(len(alerts))))


def _range_words(column: Column, low: float, high: float) -> str:
    if column.levels:
        level = "one common level" if column.salt else quoted(column.levels[round((low + high) / 2)])
        return f"is {level}" if low < high else f"is not {level}"
    if low > high:
        return f"is outside {high:.6g} to {low:.6g}"
    return f"is over {low:.6g}" if high == np.inf else f"is under {high:.6g}"
