"""Classes under log-loss. y is the class's code, from 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.families.base import Averaging, Family, Lazy
from nanlearn.families.metrics import CALIBRATION, Metric, accuracy, auc, mean_loss, squared_error

LEAST_PROBABILITY = 1e-12
TINY = 1e-300
MOST_JOINT_CLASSES = 32
"""More indicators than this would cost the fit of the columns more than they help it."""


@dataclass(frozen=True)
class Classes(Family):
    task = "classification"
    loss_name = "log-loss"
    ranges = "sets"
    loss_floor = 0.05  # on separable classes the loss falls by a steady share forever, to no use
    averages_by_scaling = True
    size_name = "size"
    gives_probabilities = True

    @property
    def metrics(self) -> dict[str, Metric]:
        overall = {"AUC": auc, "Brier score": squared_error, self.loss_name: mean_loss}
        return {**overall, **CALIBRATION, "accuracy": accuracy}

    def loss(self, y: Floats, outputs: Floats) -> Floats:
        return -np.log(np.maximum(outputs[np.arange(len(y)), self.strata(y)], LEAST_PROBABILITY))

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        return 2 * self.loss(y, self.outputs(scores))

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        chances = self.outputs(scores)[:, self.scored]
        return self.ideal_outputs(y)[:, self.scored] - chances, np.maximum(chances * (1 - chances), 1e-6)

    def averaging(self, variance: Lazy, scores: Lazy) -> Averaging:
        """MacKay's approximation of a logistic curve averaged over a normal."""
        return Averaging(1 / np.sqrt(1 + np.pi * variance()[:, None] / 8))

    def decisions(self, outputs: Floats) -> Floats:
        return outputs.argmax(axis=1)

    def ideal_outputs(self, y: Floats) -> Floats:
        return (y[:, None] == np.arange(self.n_outputs)).astype(float)

    def constant(self, y: Floats, weight: Floats) -> Floats:
        # Half a row keeps possible a class that these rows lack.
        totals = np.bincount(self.strata(y), weight, self.n_outputs) + 0.5
        return self.scores(totals[None] / weight.sum())[0]

    def joint_columns(self, y: Floats) -> Floats:
        return self.ideal_outputs(y)[:, 1:] if self.n_outputs <= MOST_JOINT_CLASSES else np.empty((len(y), 0))

    @property
    def n_strata(self) -> int:
        return self.n_outputs

    def strata(self, y: Floats) -> Ints:
        return y.astype(np.int64)

    def union(self, ranges: Floats, others: Floats) -> Floats:
        return np.maximum(ranges, others)

    def coverage(self, ranges: Floats, y: Floats) -> tuple[Bools, Floats]:
        return ranges[np.arange(len(y)), self.strata(y)] > 0, ranges.sum(axis=1)

    def divergence(self, right: Floats, outputs: Floats) -> Floats:
        return np.sum(right * np.log(np.maximum(right, TINY) / np.maximum(outputs, TINY)), axis=1)


@dataclass(frozen=True)
class Binary(Classes):
    """One score: the log-odds of the second class."""

    link = "logit"

    @property
    def n_outputs(self) -> int:
        return 2

    def outputs(self, scores: Floats) -> Floats:
        second = 0.5 + 0.5 * np.tanh(scores / 2)
        return np.concatenate([1 - second, second], axis=-1)

    def scores(self, outputs: Floats) -> Floats:
        return np.diff(np.log(np.maximum(outputs, TINY)))

    def is_saturated(self, outputs: Floats) -> Bools:
        return outputs.min(axis=1) < 1e-9  # one less such a chance has too few digits

    def lightgbm_objective(self) -> dict[str, Any]:
        return {"objective": "binary"}


@dataclass(frozen=True)
class Multiclass(Classes):
    """One score for each class."""

    n_classes: int
    link = "softmax"

    @property
    def n_scores(self) -> int:
        return self.n_classes

    def outputs(self, scores: Floats) -> Floats:
        return softmax(scores)

    def scores(self, outputs: Floats) -> Floats:
        logs = np.log(np.maximum(outputs, TINY))
        return logs - logs.mean(axis=-1, keepdims=True)

    def is_saturated(self, outputs: Floats) -> Bools:
        return outputs.min(axis=1) < TINY

    def deviance_and_residuals(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        deviance = 2 * self.loss(y, chances := self.outputs(scores))
        chances[np.arange(len(y)), self.strata(y)] -= 1
        return deviance, np.negative(chances, out=chances)

    def hessian_product(self, y: Floats, scores: Floats, directions: Floats) -> Floats:
        chances = self.outputs(scores)
        return chances * (directions - np.sum(chances * directions, axis=-1, keepdims=True))

    def lightgbm_objective(self) -> dict[str, Any]:
        return {"objective": "multiclass", "num_class": self.n_classes}

    def contrasts(self, slopes: Floats) -> Floats:
        """For the variance of the difference between two scores, on average."""
        return (slopes - slopes.mean(axis=1, keepdims=True)) * np.sqrt(2 / (self.n_classes - 1))

    def pooled_variance(self, by_score: Floats) -> Floats:
        return by_score.mean(axis=1)


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def family_of_classes(count: int) -> Family:
    return Binary() if count == 2 else Multiclass(count)
