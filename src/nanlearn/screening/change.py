"""Tests of whether later rows are like training's, for a whole batch or as they come.

Each test counts one event in one column, such as a gap. While nothing has changed the event's chance is at
most p, and after a change it is about q. A row multiplies the evidence by q / p if it has the event, and else
by (1 - q) / (1 - p). Without a change the evidence then reaches A with a chance under 1 / A. Started anew
whenever it falls to 1, this is Page's CUSUM.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.core.gaps import DISCARDED, kinds_of
from nanlearn.core.jit import for_kernels, kernel
from nanlearn.screening.reference import N_FAR, N_RANGES, Reference

EMPTY, FILLED, STUCK, FLAGGED, FAR = range(5)
DRIFT = FAR + N_FAR
N_TESTS = FAR + N_RANGES
"""Of each column. From `FAR` on, the event is a value in one of the reference's ranges."""
EVIDENCE, EVENTS, TRIALS = range(3)
"""The parts of a state, (3, n_tests, d). Evidence is a logarithm."""

_LEAST_CHANCES = np.array([0.02, 0.02, 0.33, 0.005, *[0.35] * N_FAR, *[0.02] * (N_RANGES - N_FAR)])[:, None]
"""However rare an event was in training, it may be this common. A patient's few visits are then no alert."""
_MOST_CHANCE = 0.9
"""An event that was commoner could hardly become more so."""
_RULE_SLACK, _REST_SLACK = 0.03, 0.2
"""Added to the share of gaps where a rule holds and where none does, as rules are rough."""


class Tests(NamedTuple):
    """usual : (n_tests, d), each event's share in training.

    gains : (2, n_tests, d), the evidence of a row without the event, and with it.
    ranges : (2, n_tests, d), of the values that are the event. The tests before `FAR` see a 1 or a 0.
    rules : (2, R), a test's flat position, and the column whose value in `rule_ranges` makes its event less
        surprising, so that it gains only `rule_gains`.
    """

    usual: Floats
    gains: Floats
    ranges: Floats
    rules: Ints
    rule_ranges: Floats
    rule_gains: Floats

    def among(self, chosen: Bools) -> "Tests":
        """With no evidence from the others. `chosen` broadcasts to (n_tests, d)."""
        return self._replace(gains=self.gains * chosen)


def make_tests(reference: Reference, gap_rates: Floats, flag_rates: Floats, *, in_order: bool) -> Tests:
    """`flag_rates` are among the recorded cells. Rows that come `in_order` may resemble their neighbours."""
    usual, d = (
        np.vstack([gap_rates, 1 - gap_rates, reference.repeats, flag_rates, reference.shares]),
        len(gap_rates),
    )
    independence = reference.independence[[0, 0, 1, 1, *[1] * N_RANGES]]
    before = _upper_bounds(usual, reference.n_rows * independence, gap_rates)
    is_tested = before < _MOST_CHANCE
    is_tested[FAR:DRIFT] &= usual[FAR:DRIFT] < _LEAST_CHANCES[FAR]
    before = np.clip(before, _LEAST_CHANCES, _MOST_CHANCE)
    after = _chances_after(before)

    weight = is_tested * (independence if in_order else 1.0)
    weight[STUCK] = is_tested[STUCK]  # `repeats` already allows for neighbours
    gains = weight * np.log([(1 - after) / (1 - before), after / before])
    ranges = np.concatenate([np.tile([[[0.5]], [[1.5]]], (FAR, d)), reference.ranges], axis=1)

    # A gap is less surprising where a rule expects one, and more so where none does.
    stakes = (after - before) / (1 - before)
    rest = np.minimum(reference.unexplained + _REST_SLACK, before[EMPTY])
    gains[1, EMPTY] = weight[EMPTY] * np.log(1 - stakes[EMPTY] + stakes[EMPTY] / rest)
    (j, given), rates = reference.rules, reference.rule_rates
    k = np.where(rates > gap_rates[j], EMPTY, FILLED)
    expected = np.maximum(np.where(k == EMPTY, rates, 1 - rates) + _RULE_SLACK, before[k, j])
    expected[expected >= _MOST_CHANCE] = 1
    rule_gains = weight[k, j] * np.log(1 - stakes[k, j] + stakes[k, j] / expected)
    return Tests(usual, gains, ranges, np.array([k * d + j, given]), reference.rule_ranges.copy(), rule_gains)


def _upper_bounds(shares: Floats, n_rows: Floats, gap_rates: Floats) -> Floats:
    """Wilson's, as training's shares are estimates."""
    shares, n_rows = shares.copy(), n_rows.copy()
    n_rows[STUCK:] *= 1 - gap_rates
    shares[FLAGGED] = _odds_times(2, shares[FLAGGED])  # the rows that set the fences pass them less often
    return (n_rows * shares + 2 + 2 * np.sqrt(n_rows * shares * (1 - shares) + 1)) / (n_rows + 4)


def _chances_after(before: Floats) -> Floats:
    """The change that each test finds soonest. It also finds larger ones, and those of half the size."""
    after = np.maximum(_odds_times(4, before), 0.15)  # a drift of about one standard deviation
    after[:STUCK] = np.minimum(before + 0.35, before + 0.9 * (1 - before))[:STUCK]
    after[STUCK] = 0.98
    after[FLAGGED] = np.minimum(_odds_times(20, before), before + 0.25)[FLAGGED]
    after[FAR:DRIFT] = _odds_times(7, before[FAR:DRIFT])
    return after


def _odds_times(factor: float, chances: Floats) -> Floats:
    return factor * chances / (1 + (factor - 1) * chances)


class Progress(NamedTuple):
    """How far a stream has come.

    state : (3, n_tests, d), since each test's evidence was last 0. last : (d,), each value's `_digest`.
    is_raised : (n_tests, d), the tests that reached the threshold and have not fallen to 0 since.
    """

    state: Floats
    last: Ints
    is_raised: Bools

    @classmethod
    def start(cls, d: int, n_tests: int = N_TESTS) -> "Progress":
        return cls(np.zeros((3, n_tests, d)), np.full(d, -1), np.zeros((n_tests, d), bool))

    def ends_in(self, j: int, value: float) -> bool:
        """Whether the column's last recorded cell was this one, as far as its digest can tell."""
        return bool(self.last[j] == _digest(int(np.float64(value).view(np.int64))))


def batch_state(tests: Tests, rows: Rows, n_tests: int) -> Floats:
    """The sums of the first `n_tests` over all the rows. Those of several batches add up."""
    start = Progress.start(rows.values.shape[1], n_tests)
    return _advance(_cells(rows), tests[1:], tuple(start), -np.inf, np.inf)[0]


def steps(tests: Tests, rows: Rows, progress: Progress, threshold: float) -> Iterator[tuple[int, Progress]]:
    """Each time that a test is raised or ends, and after the last row: the rows taken, and the progress."""
    values, is_flagged = _cells(rows)
    while len(values):
        state, last, is_raised, n_taken = _advance(
            (values, is_flagged), tests[1:], tuple(progress), 0.0, threshold
        )
        values, is_flagged, progress = (
            values[n_taken:],
            is_flagged[n_taken:],
            Progress(state, last, is_raised),
        )
        yield n_taken, progress


def discarded_cells(rows: Rows) -> Ints:
    """The flat positions of new levels, and of values that were not believed."""
    lost = np.zeros(0, np.int64) if rows.unavailable is None else np.flatnonzero(rows.unavailable)
    return lost[kinds_of(rows.values.flat[lost]) == DISCARDED]


def _cells(rows: Rows) -> tuple[Floats, Bools]:
    """The values, with those that were doubted, and which are discarded."""
    values, is_flagged = for_kernels(rows.values), np.zeros(rows.values.shape, bool)
    is_flagged.flat[discarded_cells(rows)] = True
    if rows.doubted is not None:
        values = np.where(np.isnan(rows.doubted), values, rows.doubted)
    return values, is_flagged


@kernel
def _digest(bits: int) -> int:
    """16 bits of a value's 64, so that no cell is kept. A product vectorises, and a remainder would not."""
    return ((bits >> 32) ^ (bits & 0xFFFF_FFFF)) * 0x2545_F491 >> 24 & 0xFFFF


@kernel
def _advance(
    cells: tuple[Floats, Bools],
    tests: tuple[Any, ...],
    progress: tuple[Any, ...],
    floor: float,
    threshold: float,
) -> tuple[Floats, Ints, Bools, int]:
    """Its arguments stay as they were, as it may be interpreted for a while and then start again."""
    (values, is_flagged), (gains, ranges, rules, rule_ranges, rule_gains) = cells, tests
    state, last, is_raised = progress[0].copy(), progress[1].copy(), progress[2].copy()
    # All the tests of a row are one flat loop, which vectorises.
    (n_tests, d), bits = is_raised.shape, values.view(np.int64)
    evidence, n_events, n_trials = state[EVIDENCE].ravel(), state[EVENTS].ravel(), state[TRIALS].ravel()
    losses, usual_wins, lows, highs = gains[0].ravel(), gains[1].ravel(), ranges[0].ravel(), ranges[1].ravel()
    goals = np.empty(n_tests * d)
    for t in range(len(goals)):  # A kernel that used `np.where` would import SciPy on being loaded.
        goals[t] = floor if is_raised[t // d, t % d] else threshold
    seen, wins = np.empty((n_tests, d)), usual_wins.copy()
    flat = seen.ravel()
    for i in range(len(values)):
        for j in range(d):
            is_recorded = (values[i, j] == values[i, j]) | is_flagged[i, j]
            tried, digest = 0.0 if is_recorded else np.nan, _digest(bits[i, j])
            seen[EMPTY, j], seen[FILLED, j] = not is_recorded, is_recorded
            seen[STUCK, j], seen[FLAGGED, j] = tried + (digest == last[j]), tried + is_flagged[i, j]
            last[j] = digest if is_recorded else last[j]
        for k in range(FAR, n_tests):
            for j in range(d):
                seen[k, j] = values[i, j]
        for t in range(STUCK * d):
            wins[t] = usual_wins[t]
        for r in range(len(rule_gains)):
            at, x = np.uint64(rules[0, r]), values[i, np.uint64(rules[1, r])]
            is_met = (x > rule_ranges[0, r]) & (x <= rule_ranges[1, r])
            wins[at] = min(wins[at], rule_gains[r] + 1e3 * (not is_met))
        n_changes = 0
        for t in range(len(flat)):
            x, low, high = flat[t], lows[t], highs[t]
            is_event = ((x > low) & (x <= high)) | ((low > high) & ((x > low) | (x <= high)))
            # Choosing between single numbers that are already loaded vectorises best. Pairs are slower.
            win, loss, events, trials = wins[t], losses[t], n_events[t], n_trials[t]
            gain = win if is_event else loss
            gain = gain if x == x else 0.0
            evidence[t] = total = min(max(evidence[t] + gain, floor), threshold)
            events = events + 1 if is_event else events
            trials = trials + 1 if x == x else trials
            n_events[t] = events if total > floor else 0.0
            n_trials[t] = trials if total > floor else 0.0
            n_changes += total == goals[t]
        if n_changes:
            return state, last, is_raised ^ (evidence == goals).reshape(n_tests, d), i + 1
    return state, last, is_raised, len(values)
