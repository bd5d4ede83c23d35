"""Notices on a batch that is unlike training, from the tests that a `Monitor` runs row by row."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.core.wording import count
from nanlearn.screening.change import (
    DRIFT,
    EMPTY,
    EVENTS,
    EVIDENCE,
    FAR,
    FILLED,
    STUCK,
    TRIALS,
    batch_state,
    discarded_cells,
)
from nanlearn.tables.messages import abridged, listing, notice, quoted
from nanlearn.tables.schema import ONLY_GAPS, Schema, is_mask

FEWEST_COMPARED, _MOST_COMPARED = 20, 1000
_BY_CHANCE = 1e-3
"""At most this share of batches that are like training get a notice."""
_MOST_NAMED = 12


class BatchSums(NamedTuple):
    """Add two with `core.chunks.merge`.

    state : of the tests, with each row of a sample weighing as the rows that it stands for.
    n_rows, n_sampled : all the rows, and those of the sample.
    disbelieved : (d,), the recorded cells that were not believed, in every row.
    """

    state: Floats
    n_rows: int
    n_sampled: int
    disbelieved: Ints


def batch_sums(schema: Schema, rows: Rows) -> BatchSums:
    # In random order, so that a sorted batch does not seem stuck.
    some = np.random.default_rng(0).choice(len(rows), min(len(rows), _MOST_COMPARED), replace=False)
    state = batch_state(schema.batch_tests, rows[some], DRIFT) * (len(rows) / max(len(some), 1))
    return BatchSums(state, len(rows), len(some), _disbelieved(schema, rows))


def undeclared(schema: Schema, unavailable: Any) -> Bools:
    """(d,): the columns whose gaps are news, given the `unavailable` of `Schema.encode`."""
    if unavailable is None:
        return schema.is_used
    whole, partly = schema.declared_columns(unavailable)
    return (
        schema.is_used & ~np.isin(np.arange(len(schema.columns)), whole + partly) & (not is_mask(unavailable))
    )


def notice_rows(schema: Schema, rows: Rows, unavailable: Any) -> None:
    if len(rows) >= FEWEST_COMPARED:
        notice_batch(schema, batch_sums(schema, rows), unavailable)
    elif rows.doubted is not None:
        _notice_disbelieved(schema, _disbelieved(schema, rows))


def notice_batch(schema: Schema, sums: BatchSums, unavailable: Any = None) -> None:
    """Drift gets no notice, as a batch may well be one ward or one month."""
    _notice_disbelieved(schema, sums.disbelieved)
    if sums.n_rows < FEWEST_COMPARED:
        return
    evidence = sums.state[EVIDENCE] * sums.n_sampled / sums.n_rows
    is_raised = evidence >= np.log(evidence.size / _BY_CHANCE)
    if (changed := (is_raised[EMPTY] | is_raised[FILLED]) & undeclared(schema, unavailable)).any():
        _notice_gap_rates(schema, sums.state[EVENTS, EMPTY] / sums.state[TRIALS, EMPTY], changed)
    is_stuck, is_far = is_raised[STUCK], is_raised[FAR:DRIFT].any(axis=0) & ~is_raised[STUCK]
    # If most columns are stuck, the batch is a what-if on one row.
    if 0 < 2 * is_stuck.sum() <= max(np.count_nonzero(schema.batch_tests.gains[1, STUCK]), 2):
        notice(
            f"This batch has one value throughout in {listing(compress(schema.names, is_stuck))}, which "
            "varied in training. If that is a stuck sensor or a filler, declare the column unavailable "
            "(--unavailable)."
        )
    if is_far.any():
        notice(
            f"Most of this batch's values of {listing(compress(schema.names, is_far))} lie beyond nearly "
            "all of training's. If they are in other units, convert them."
        )


def _disbelieved(schema: Schema, rows: Rows) -> Ints:
    if rows.doubted is None:
        return np.zeros(rows.values.shape[1], np.int64)
    columns = discarded_cells(rows) % len(schema.columns)
    return np.bincount(columns, minlength=len(schema.columns)) * np.equal(schema.levels, 0)


def _notice_disbelieved(schema: Schema, counts: Ints) -> None:
    if places := [f"{count(counts[j], 'cell')} of {quoted(schema.names[j])}" for j in np.flatnonzero(counts)]:
        notice(
            "Far from training's values, so not believed, and read as unavailable: "
            f"{abridged(places, separator='; ')}. The flags name their rows. If they are in other units, "
            "convert them."
        )


def _notice_gap_rates(schema: Schema, now: Floats, changed: Bools) -> None:
    rates = {schema.names[j]: (now[j], schema.gap_rates[j]) for j in np.flatnonzero(changed)}
    changes = [f"{quoted(name)} {now:.0%}, against {before:.0%}" for name, (now, before) in rates.items()]
    listed = abridged(changes, _MOST_NAMED, "; ")
    message = f"This batch's share of gaps differs markedly from training's: {listed}."
    if emptier := [name + ONLY_GAPS for name, (now, before) in rates.items() if now > before]:
        message += (
            " If the new gaps say nothing about the rows, as in an outage, declare them with "
            f"unavailable={emptier[:_MOST_NAMED]} (--unavailable), which keeps the recorded values."
        )
    notice(message)
