"""Finding a training table's codes and fences, on a sample of its rows."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress
from operator import not_
from typing import Any

import numpy as np

from nanlearn.core.data import SECONDS_A_YEAR, Bools, Dataset, Floats
from nanlearn.core.errors import InputError
from nanlearn.core.gaps import REFUSED, kinds_of
from nanlearn.core.samples import random_rows
from nanlearn.screening.codes import find_codes, frequent_values
from nanlearn.screening.effects import copies_of
from nanlearn.screening.fences import Fences, fit_fences
from nanlearn.screening.ranks import by_column
from nanlearn.screening.reference import N_FAR, fit_reference
from nanlearn.screening.skips import find_skips
from nanlearn.tables.cells import QUANTITIES
from nanlearn.tables.column import Column
from nanlearn.tables.levels import name_words
from nanlearn.tables.messages import listing, notice, quoted
from nanlearn.tables.names import as_list
from nanlearn.tables.schema import Schema
from nanlearn.tables.text.gaps import KIND_NAMES
from nanlearn.tables.times import Clock, clocks

DETECTED = ("codes", "typos", "groups", "time")

_SAMPLED_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 2**20, 1000, 10_000
_USUALLY_SAMPLED, _SAMPLED_ONE_IN = 3000, 8
_COMPARED_ROWS = 1000
_MEASURED = 20
"""Distinct values, from which a column is a measurement."""
_YEARS_BACK_AND_ON = np.array([30.0, 100.0])
_BATCH_WORDS = {"site", "centre", "center", "hospital", "clinic", "lab", "study", "cohort", "wave", "year"}
_BATCH_WORDS |= {"batch", "source", "country", "region", "visit", "round", "cycle", "ballot", "version"}
_COUNTER_REACH = 30.0


def read_detect(detect: Any) -> frozenset[str]:
    """What an estimator's `detect` asks for."""
    kinds = DETECTED if isinstance(detect, str) and detect == "auto" else as_list(detect)
    if not all(isinstance(kind, str) and kind in DETECTED for kind in kinds):
        raise InputError(
            f'detect must be "auto" or a collection among {listing(DETECTED)}, but is {detect!r}.'
        )
    return frozenset(kinds)


def sample_of(data: Dataset) -> Dataset:
    """Enough rows to judge the columns by, and few enough to cost little beside the fit."""
    most = np.clip(_SAMPLED_CELLS // data.X.shape[1], _FEWEST_SAMPLED, _MOST_SAMPLED)
    size = min(most, max(_USUALLY_SAMPLED, len(data) // _SAMPLED_ONE_IN))
    return data[random_rows(len(data), size)] if size < len(data) else data


def screened(schema: Schema, data: Dataset, detect: Collection[str], n_classes: int | None) -> Schema:
    """With found codes and fences. `n_classes` is 0 for regression, and None where there is no target."""
    sample = sample_of(data)
    is_quantity = np.array([column.kind in QUANTITIES for column in schema.columns])
    schema = _with_worded_gaps(schema, sample.X)
    ordered = _ordered(sample.X, is_quantity)
    if "codes" in detect:
        found = find_codes(ordered, np.array([column.kind == "date" for column in schema.columns]))
        if any(found):
            columns = (
                replace(c, found_codes=tuple(codes)) if codes else c
                for c, codes in zip(schema.columns, found, strict=True)
            )
            schema = replace(schema, columns=tuple(columns))
            sample = replace(sample, X=schema.with_coded_gaps(sample.X))
            ordered = _ordered(sample.X, is_quantity)
    if "typos" in detect:
        schema = _fenced(schema, sample, ordered, n_classes)
    _notice_row_numbers(schema, ordered)
    return schema


def with_reference(schema: Schema, X: Floats) -> Schema:
    """Without fences no value is called far, as no cell is doubted either."""
    is_tested = [
        c.kind not in ("date", "time") and not (c.is_counter or c.is_identifier) for c in schema.columns
    ]
    reference = fit_reference(X, np.array(schema.levels), np.array(is_tested))
    if not schema.fences:
        reference.shares[:N_FAR] = 1
    return replace(schema, reference=reference)


def with_skips(schema: Schema, data: Dataset) -> Schema:
    """With the gaps that another column decides. Those of one site or year are merely unmeasured."""
    may_decide = np.array(
        [c.kind in ("number", "category", "boolean") and not c.salt for c in schema.columns]
    )
    rows = np.random.default_rng(0).choice(len(data), min(len(data), _USUALLY_SAMPLED), replace=False)
    skips = find_skips(data.X, rows, may_decide)
    is_batch = (_BATCH_WORDS.intersection(name_words(schema.names[skip.decider])) for skip in skips)
    return replace(schema, skips=tuple(compress(skips, map(not_, is_batch))))


def _with_worded_gaps(schema: Schema, X: Floats) -> Schema:
    """Each kind of gap that was read from a word, such as "refused", becomes a code of its column."""
    gaps, columns = np.flatnonzero(np.isnan(X)), list(schema.columns)
    kinds, places = kinds_of(X.take(gaps)), gaps % len(columns)
    for j in np.unique(places[kinds >= REFUSED]):
        names = (name for kind, name in KIND_NAMES.items() if kind in kinds[places == j])
        columns[j] = replace(
            columns[j], missing_codes=tuple(dict.fromkeys([*columns[j].missing_codes, *names]))
        )
    return replace(schema, columns=tuple(columns))


def notice_copies(schema: Schema, data: Dataset, target: str, is_class: bool) -> None:
    sample = data[random_rows(len(data), _COMPARED_ROWS)]
    if copies := copies_of(sample.y, sample.X, is_class):
        names = listing(schema.names[j] for j in copies)
        notice(
            f"The target {quoted(target)} follows almost exactly from {names}. If that is a copy of it, or "
            "is known only afterwards, leave it out (--ignore): the scores are otherwise too good to be true."
        )


def _ordered(values: Floats, is_quantity: Bools) -> Floats:
    """(d, n): each quantity sorted, with its gaps last. Other columns are all gaps."""
    ordered = by_column(values)
    ordered[~is_quantity] = np.inf
    ordered.sort()
    ordered[ordered == np.inf] = np.nan
    return ordered


def _fenced(schema: Schema, sample: Dataset, ordered: Floats, n_classes: int | None) -> Schema:
    X, y = sample.X, sample.y[:, None]
    fences = fit_fences(ordered)
    margins = _counter_margins(schema.columns, X, fences)
    fences = fences.related_to(X, X, fences).widened(margins)
    if n_classes is not None:
        fences = fences.borne_out(X, X, y, y)
    counters = zip(schema.columns, map(bool, margins.sum(axis=0)), strict=True)
    columns = (replace(column, is_counter=True) if is_counter else column for column, is_counter in counters)
    schema = replace(schema, columns=tuple(columns), fences=fences)
    if n_classes != 0:
        return schema
    outcomes = np.sort(y.T)
    target_fences = fit_fences(outcomes).related_to(y, schema.believed(X), fences)
    return replace(schema, target_fences=target_fences.including(frequent_values(outcomes[0])))


def _counter_margins(columns: tuple[Column, ...], X: Floats, fences: Fences) -> Floats:
    """(2, d): how far dates, years and other counters may run on. 0 for any other column."""
    margins = np.zeros(fences.limits.shape)
    kinds = np.where([column.kind == "time" for column in columns], Clock.SECONDS, clocks(columns, X))
    margins[:, kinds == Clock.SECONDS] = _YEARS_BACK_AND_ON[:, None] * SECONDS_A_YEAR
    margins[:, kinds == Clock.YEARS] = _YEARS_BACK_AND_ON[:, None]
    is_counter = np.isin(kinds, [Clock.COUNTER, Clock.DIGITS])
    margins[1, is_counter] = _COUNTER_REACH * fences.reach.max(axis=0)[is_counter]
    return margins


def _notice_row_numbers(schema: Schema, ordered: Floats) -> None:
    if ordered.shape[1] < _MEASURED:
        return
    is_whole = (ordered[:, :_MEASURED] % 1 == 0).all(axis=1) & [c.kind == "number" for c in schema.columns]
    if names := [schema.names[j] for j in np.flatnonzero(is_whole) if np.all(np.diff(ordered[j]) >= 1)]:
        notice(
            f"Whole numbers that never repeat, and perhaps identifiers: {listing(names)}. "
            "They are read as numbers unless you leave them out (--ignore)."
        )
