"""Marking models on rows that they never saw, with error bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import entr, stdtrit

from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.diagnostics.answers import Record
from nanlearn.heads.losses import Loss
from nanlearn.models import Model

DOUBT = 0.05
"""Error bars are 95% intervals."""


def entropy(chances: Floats) -> Floats:
    return entr(chances).sum(axis=-1)


@dataclass(frozen=True)
class Truth:
    """The targets of some rows.

    clusters : rows with the same number are not independent, being of one group or copies of one row.
    """

    y: Floats
    weight: Floats
    clusters: Ints
    n_classes: int

    def __getitem__(self, index: Bools | Ints) -> "Truth":
        return Truth(self.y[index], self.weight[index], self.clusters[index], self.n_classes)

    def losses(self, outputs: Floats) -> Floats:
        return Loss(self.n_classes).of_mean(self.y, outputs)

    def mean(self, values: Floats | Bools) -> float:
        return float(np.average(values, weights=self.weight))

    def margin(self, values: Floats | Bools, doubt: float = DOUBT) -> float | None:
        """Half the width of the error bar on `mean(values)`, or None for a single cluster."""
        terms = self.weight * (values - self.mean(values)) / self.weight.sum()
        sums = np.bincount(self._cluster_codes, terms)
        if (count := len(sums)) < 2:
            return None
        return float(stdtrit(count - 1, 1 - doubt / 2) * np.sqrt(sums @ sums * count / (count - 1)))

    def differs(self, values: Floats, inside: Bools, doubt: float) -> bool:
        """Whether the mean of `values` differs by more than chance between the rows `inside` and the rest."""
        share = self.mean(inside)
        within, without = self[inside].mean(values[inside]), self[~inside].mean(values[~inside])
        # Each row's influence on the difference. About the common mean, a side with no spread is not sure.
        influence = (values - self.mean(values)) * np.where(inside, 1 / share, -1 / (1 - share))
        margin = self.margin(influence, doubt)
        return margin is not None and abs(within - without) > margin

    def standing(self, losses: Floats, reference: Floats) -> Record:
        """A loss, the share of a constant's that it removes, and its paired difference from `reference`."""
        return {
            "loss": self.mean(losses),
            "explained": 1 - self.mean(losses) / self._constant_loss if self._constant_loss else None,
            "difference": self.mean(losses - reference),
            "margin": self.margin(losses - reference),
        }

    @cached_property
    def _cluster_codes(self) -> Ints:
        return np.unique(self.clusters, return_inverse=True)[1]

    @cached_property
    def _constant_loss(self) -> float:
        if self.n_classes:
            return float(entropy(np.bincount(self.y.astype(np.int64), self.weight) / self.weight.sum()))
        return self.mean((self.y - self.mean(self.y)) ** 2) if np.ptp(self.y) else 0.0


class Sitting(NamedTuple):
    """A model, and rows that it never saw. Fitted on a fold, it may lack some columns and classes.

    columns, classes : where its own are among the whole table's.
    """

    model: Model
    rows: Rows
    columns: Ints
    classes: Ints


@dataclass(frozen=True)
class Exam:
    """truth : of the sittings' rows, one sitting after another.

    The methods take `lost`, (n, d) or (d,): cells to make unavailable first.
    """

    sittings: Sequence[Sitting]
    truth: Truth

    def outputs(self, lost: Bools | None = None) -> Floats:
        return np.concatenate(
            [
                for_all_classes(model.outputs(rows), classes, self.truth.n_classes, model.schema.n_rows)
                for model, rows, _, classes in self._without(lost)
            ]
        )

    def losses(self, lost: Bools | None = None) -> Floats:
        return self.truth.losses(self.outputs(lost))

    def coverage(self, level: float, lost: Bools | None = None) -> tuple[Bools, Floats]:
        """Whether each row's interval or set holds its target, and its width or its number of classes."""
        y, sittings = self.truth.y, self._without(lost)
        if not self.truth.n_classes:
            lower, upper = np.concatenate([model.interval(rows, level) for model, rows, _, _ in sittings]).T
            return (lower <= y) & (y <= upper), upper - lower
        sets = np.zeros((len(y), self.truth.n_classes), bool)
        for (model, rows, _, classes), part in zip(sittings, self._parts, strict=True):
            sets[part, classes] = model.label_sets(rows, level)
        return sets[np.arange(len(y)), y.astype(np.int64)], sets.sum(axis=1, dtype=float)

    @property
    def _parts(self) -> list[slice]:
        stops = np.cumsum([len(sitting.rows) for sitting in self.sittings])
        return list(map(slice, [0, *stops[:-1]], stops))

    def _without(self, lost: Bools | None) -> Sequence[Sitting]:
        if lost is None:
            return self.sittings
        lost = np.broadcast_to(lost, (len(self.truth.y), lost.shape[-1]))
        return [
            sitting._replace(rows=sitting.rows.blank(lost[part, sitting.columns]))
            for sitting, part in zip(self.sittings, self._parts, strict=True)
        ]


def for_all_classes(outputs: Floats, classes: Ints, n_classes: int, n_rows: int) -> Floats:
    """Give each class that the `n_rows` training rows lacked the probability of half a row."""
    if len(classes) == n_classes:
        return outputs
    chances = np.full((len(outputs), n_classes), 0.5 / n_rows)
    chances[:, classes] = outputs
    return chances / chances.sum(axis=1, keepdims=True)
