"""A user's table, cut into folds once, so that every question shares the same rows and the same fits."""

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nanlearn.core.data import Bools, Dataset, Floats, Ints, Rows
from nanlearn.core.errors import DataNotice, InputError
from nanlearn.core.gaps import are_empty
from nanlearn.core.progress import on_progress, report_progress
from nanlearn.core.threads import thread_limit, thread_map, thread_stream
from nanlearn.diagnostics.arguments import held_table
from nanlearn.diagnostics.held_out import HeldOut
from nanlearn.diagnostics.sampling import FEWEST_ROWS, sampled_rows
from nanlearn.diagnostics.targets import Targets
from nanlearn.ensemble.folds import Fold, forward_folds, shuffled_folds
from nanlearn.ensemble.time_order import later_folds
from nanlearn.estimators.auto import AutoClassifier, AutoRegressor
from nanlearn.estimators.common import generator, is_whole, require, require_choice
from nanlearn.estimators.structure import find_structure
from nanlearn.estimators.survival import AutoSurvival
from nanlearn.estimators.training import TrainingSet, as_rows, encode_training, take_rows
from nanlearn.families import Family
from nanlearn.models import Model
from nanlearn.models.horizon import viewed_as
from nanlearn.tables import Schema, Target
from nanlearn.tables.learning import TableOptions
from nanlearn.tables.messages import notice, quoted
from nanlearn.tables.target_kinds import (
    LOSSES,
    ORDINAL,
    censored_table,
    check_horizon,
    infer_outcome,
    target_at,
)

Result = TypeVar("Result")

AUTOS = (AutoRegressor, AutoClassifier, AutoSurvival)
N_FOLDS = 4
FEWEST_OF_A_CLASS = 8
LONG, LARGE = 20_000, 200_000
"""From this many rows, or a tenth of them with this many cells, half the folds are enough."""


@dataclass(frozen=True)
class Split:
    """Rows to learn from, and rows to predict without their targets."""

    training: TrainingSet
    held: Rows
    in_time_order: bool
    seed: int
    detect: Any

    def inner_fold(self, count: int) -> Fold:
        """One of `count` parts of the training rows, held out as the outer folds are."""
        data, groups = self.training.data, self.training.group_codes
        if self.in_time_order:
            return forward_folds(len(data), max(count // 2, 1))[0]
        levels, family = self.training.task
        return shuffled_folds(data, family, count=count, groups=groups, seed=self.seed, levels=levels)[0]

    def halved(self) -> "Split":
        """With half the training rows: in time order, the later half. Every stratum keeps a row."""
        kept, strata = self.inner_fold(2).held, self.training.task.family.strata(self.training.data.y)
        rescued = [np.flatnonzero(strata == lost)[-1] for lost in np.setdiff1d(strata, strata[kept])]
        return replace(self, training=_subset(self.training, np.union1d(kept, np.array(rescued, np.int64))))

    def auto(self) -> Model:
        kind = suited(AUTOS, self.training.task.family)
        auto = kind(cv="time" if self.in_time_order else None, random_state=self.seed, detect=self.detect)
        return auto.fit(self.training, None).model_


@dataclass(frozen=True)
class Study:
    """gaps : of every row of positive weight. training : those in use, a sample if they are many.

    held_out : how, in words. date : the column that puts the rows in time order, if one does.
    """

    schema: Schema
    target: Target
    gaps: Bools
    gaps_in_use: Bools
    training: TrainingSet
    folds: list[Fold]
    split: Callable[[Fold], Split]
    held_out: str
    date: int | None
    seed: int

    @cached_property
    def later(self) -> "Study | None":
        """The same table with only its latest rows held out, as Auto too checks itself on those."""
        if self.date is None:
            return None
        folds = later_folds(self.data.X[:, self.date], self.training.group_codes)[:1]
        return (
            replace(self, folds=folds, date=None) if folds and np.ptp(self.data.y[folds[0].train]) else None
        )

    @property
    def n_rows(self) -> int:
        return len(self.gaps)

    @property
    def data(self) -> Dataset:
        return self.training.data

    @property
    def width(self) -> int:
        """The columns, counting each of a category's levels as one."""
        return sum(count or 1 for count in self.schema.levels)

    @cached_property
    def held(self) -> Ints:
        """The rows that are scored, fold after fold."""
        return np.concatenate([fold.held for fold in self.folds])

    @cached_property
    def all_targets(self) -> Targets:
        """Of all the rows in `data`."""
        groups = self.training.group_codes
        clusters = _copies_kept_together(self.data.X, self.folds) if groups is None else groups
        return Targets(self.data.y, self.data.weight, clusters, self.target.family)

    @cached_property
    def targets(self) -> Targets:
        """Of the `held` rows."""
        return self.all_targets[self.held]

    @cached_property
    def auto(self) -> HeldOut:
        models = [viewed_as(model, self.target) for model in self.on_folds("Auto", Split.auto)]
        return HeldOut(models, [split.held for split in self.splits], self.targets, self.schema.names)

    @cached_property
    def splits(self) -> list[Split]:
        with _quietly():
            return thread_map(self.split, self.folds)

    def losses(self, label: str, predict: Callable[[Split], Floats]) -> Floats:
        return self.targets.losses(self.outputs(label, predict))

    def outputs(self, label: str, predict: Callable[[Split], Floats]) -> Floats:
        return self.target.viewed(np.concatenate(self.on_folds(label, predict)))

    def on_folds(self, label: str, work: Callable[[Split], Result]) -> list[Result]:
        def run(split: Split) -> Result:
            with on_progress(None):
                return work(split)

        results: list[Result] = []
        report_progress(f"Fitting: {label}", 0.0)
        with _quietly():
            for result in thread_stream(run, self.splits):
                results.append(result)
                report_progress(f"Fitting: {label}", len(results) / len(self.folds))
        return results


@contextmanager
def open_study(
    X: Any,
    y: Any,
    *,
    task: str | None = None,
    loss: str | None = None,
    at: Any = None,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    max_rows: int | None = None,
    random_state: Any = 0,
    missing_codes: Any = None,
    categorical: Any = (),
    detect: Any = "auto",
    n_jobs: int | None = None,
) -> Iterator[Study]:
    """Read the table as Auto would, and hold the block to `n_jobs`. `compare` describes the arguments."""
    in_time_order = isinstance(cv, str) and cv == "time"
    require(cv is None or in_time_order or is_whole(cv, 2), "cv", cv, 'None, 2 or more, or "time"')
    require(
        n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0), "n_jobs", n_jobs, "a whole number"
    )
    if in_time_order and groups is not None:
        raise InputError("Rows are held out either by groups or in time order. Give only one of the two.")
    X = held_table(X)
    if loss is not None:
        require_choice("loss", loss, LOSSES)
        require(task in (None, "regression"), "With a loss, task", task, '"regression"')
    task = infer_outcome(y, "regression" if loss else task).family.task
    y = censored_table(y) if task == "survival" else y
    options = TableOptions(missing_codes, categorical, detect)
    read = encode_training(X, y, sample_weight, groups, task=task, options=options, loss=loss or ORDINAL)
    assert read.target is not None

    rng, family = generator(random_state), read.target.family
    used = _subset(
        read, sampled_rows(read.data.X.shape, max_rows, None if in_time_order else rng)
    ).with_counts()
    _check_enough(used.data, read.target)
    used, held_out, date = (
        (used, "in time order", None) if in_time_order else _structured(used, options.detected)
    )
    data, codes, seed = used.data, used.group_codes, int(rng.integers(2**31))
    if in_time_order:
        folds = forward_folds(len(data), N_FOLDS)
    else:
        if groups is not None and codes is None:
            raise InputError("Holding rows out takes two groups or more, but all the rows are in one.")
        folds = shuffled_folds(
            data, family, count=cv or N_FOLDS, groups=codes, seed=seed, levels=read.schema.levels
        )
        if (
            cv is None
            and codes is None
            and (len(data) >= LONG or (len(data) >= LONG // 10 and data.X.size >= LARGE))
        ):
            folds = folds[: N_FOLDS // 2]
    _check_folds(data, folds, read.target)
    target = target_at(read.target, at)
    check_horizon(target, data.y)
    options = replace(
        options, ignore=[name for name in read.schema.input_names if name not in read.schema.names]
    )

    def split(fold: Fold) -> Split:
        """Read anew, so that held-out rows decide no column's fences, levels or use."""
        table, train, held = as_rows(X), used.kept[fold.train], used.kept[fold.held]
        own_X, own_y, weight = take_rows(table, train), take_rows(as_rows(y), train), data.weight[fold.train]
        own = encode_training(own_X, own_y, weight, None, task=task, options=options)
        # With the whole table's classes, so that all folds' outputs line up.
        own = replace(own, target=read.target, data=replace(own.data, y=data.y[fold.train][own.kept]))
        own = _grouped(replace(own, groups=None if codes is None else codes[fold.train]))
        return Split(own, own.schema.encode(take_rows(table, held)), in_time_order, seed, detect)

    # Read anew, as training fills the few gaps of a category that is nearly complete.
    gaps = are_empty(read.schema.encode(take_rows(as_rows(X), read.kept)).values)
    gaps_in_use = gaps[np.searchsorted(read.kept, used.kept)]
    with thread_limit(n_jobs):
        yield Study(read.schema, target, gaps, gaps_in_use, used, folds, split, held_out, date, seed)


def suited(estimators: Sequence[Any], family: Family) -> Any:
    """The one of these classes that predicts this family, or None."""
    return next((kind for kind in estimators if kind._task == family.task), None)


def _structured(training: TrainingSet, detect: Collection[str]) -> tuple[TrainingSet, str, int | None]:
    """With the groups that Auto would keep together. Then how rows are held out, and their date's column."""
    grouping, order = find_structure(training, detect)
    date = int(order.columns[0]) if order else None
    if training.groups is not None or not (grouping and (grouping.are_people or grouping.column is None)):
        return training, "by row" if training.groups is None else "by group", date
    column = "near copies" if grouping.column is None else quoted(training.schema.names[grouping.column])
    notice(
        f"Rows repeat, and are held out in {grouping.labels.max() + 1:,} groups by {column}. "
        'To hold them out singly, leave "groups" out of detect (--no-detect groups).'
    )
    labels = np.zeros(training.n_rows, np.int64)
    labels[training.kept] = grouping.labels
    return replace(training, groups=labels), "by group", date


@contextmanager
def _quietly() -> Iterator[None]:
    """The whole table has given its notices already, and MICE stops early by design."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataNotice)
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def _subset(training: TrainingSet, rows: Ints) -> TrainingSet:
    schema = replace(training.schema, n_rows=len(rows))
    return _grouped(replace(training, schema=schema, data=training.data[rows], kept=training.kept[rows]))


def _grouped(training: TrainingSet) -> TrainingSet:
    """Without its groups if there is only one, which could not be held out from itself."""
    return (
        training
        if (codes := training.group_codes) is None or np.ptp(codes)
        else replace(training, groups=None)
    )


def _check_enough(data: Dataset, target: Target) -> None:
    if len(data) < FEWEST_ROWS:
        raise InputError(f"Comparing on held-out rows takes {FEWEST_ROWS} rows or more, not {len(data)}.")
    if not np.ptp(data.y):
        raise InputError(f"The target {quoted(target.name)} never varies, so there is nothing to predict.")
    if np.sort(np.bincount(target.family.strata(data.y)))[-2:].min() < FEWEST_OF_A_CLASS:
        raise InputError(
            f"Only one class of {quoted(target.name)} has {FEWEST_OF_A_CLASS} or more of the "
            f"{len(data):,} rows in use, and holding rows out takes two. Add rows, or raise max_rows."
        )


def _check_folds(data: Dataset, folds: Sequence[Fold], target: Target) -> None:
    for fold in folds:
        if not np.ptp(y := data.y[fold.train]):
            raise InputError(
                f"Once rows are held out, those left to learn from all have {quoted(target.name)} = "
                f"{quoted(str(target.decode(y[:1])[0]))}. Other values must occur in the earlier half of "
                "the rows if they are in time order, or else in several groups."
            )


def _copies_kept_together(X: Floats, folds: Sequence[Fold]) -> Ints:
    """Number the rows, giving copies one number. Equal rows in different folds are not copies."""
    cells = np.ascontiguousarray(np.where(np.isnan(X), np.inf, X + 0.0))
    copies = np.unique(cells.view(f"V{cells[0].nbytes}")[:, 0], return_inverse=True)[1]
    parted = np.concatenate([np.intersect1d(copies[fold.held], copies[fold.train]) for fold in folds])
    return np.where(np.isin(copies, parted), len(X) + np.arange(len(X)), copies)
