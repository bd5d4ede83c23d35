"""One view of regression, binary and multiclass targets, so that no head is written twice.

A head computes *scores*, (n, n_scores). `mean` turns them into what `Predictor.predict` returns.
"""

from dataclasses import dataclass

import numpy as np

from nanlearn.core.data import Floats

FLOOR = 1e-12


@dataclass(frozen=True)
class Loss:
    """Squared error if `n_classes` is 0, else log-loss: of one logit for two classes, or of a softmax."""

    n_classes: int = 0

    @property
    def is_squared(self) -> bool:
        return self.n_classes == 0

    @property
    def n_scores(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def targets(self, y: Floats) -> Floats:
        """(n, n_scores): y itself, or indicators of its class."""
        return (y[:, None] == np.arange(self.n_classes)).astype(float) if self.n_classes > 2 else y[:, None]

    def expected(self, scores: Floats) -> Floats:
        """(n, n_scores): the expectation of `targets`."""
        if self.is_squared:
            return scores
        if self.n_classes <= 2:
            return 0.5 + 0.5 * np.tanh(scores / 2)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def mean(self, scores: Floats) -> Floats:
        """(n, 1) means or (n, n_classes) probabilities."""
        expected = self.expected(scores)
        if self.n_classes == 1:
            return np.ones_like(expected)
        return np.concatenate([1 - expected, expected], axis=1) if self.n_classes == 2 else expected

    def damping(self, variance: Floats) -> Floats:
        """Scores times this give the mean averaged over a belief in which they have that variance."""
        return np.ones_like(variance) if self.is_squared else 1 / np.sqrt(1 + np.pi * variance / 8)

    def of_mean(self, y: Floats, mean: Floats) -> Floats:
        """Each row's loss, (n,)."""
        if self.is_squared:
            return (y - mean[:, 0]) ** 2
        return -np.log(np.maximum(mean[np.arange(len(y)), y.astype(np.int64)], FLOOR))

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        """Each row's loss, scaled so that `derivatives` belong to half of it."""
        return self.of_mean(y, self.mean(scores)) * (1 if self.is_squared else 2)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Residuals (minus the gradient) and the Hessian's diagonal, each (n, n_scores)."""
        expected = self.expected(scores)
        curvature = np.ones_like(scores) if self.is_squared else np.maximum(expected * (1 - expected), 1e-6)
        return self.targets(y) - expected, curvature

    def constant(self, y: Floats, weight: Floats) -> Floats:
        """(n_scores,): the best scores for a row of which nothing is known."""
        total, rows = weight @ self.targets(y), weight.sum()
        if self.is_squared:
            return total / rows
        # Half a row keeps possible a class that these rows lack.
        return np.log((total + 0.5) / (rows - total + 0.5 if self.n_classes <= 2 else rows))


def likeliest_floor(residuals: Floats, variance: Floats) -> float:
    """The noise under which residuals of variance `noise + variance` are likeliest, up to a common factor.

    It goes by their sizes, not their squares, so that a few wild rows do not set it.
    """
    sizes = np.abs(residuals) + 1e-9
    floors = np.mean(sizes**2) * np.geomspace(0.01, 3, 16)[:, None]
    spreads = np.sqrt(floors + variance)
    costs = np.log(np.mean(sizes / spreads, axis=1)) + np.log(spreads).mean(axis=1)
    # Where rows hardly differ in variance, so do the costs, and what is left of the residuals decides.
    left = max(np.mean(sizes**2) - variance.mean(), 0.1 * np.mean(sizes**2))
    costs += np.log(floors[:, 0] / left) ** 2 / len(sizes)
    return float(floors[costs.argmin(), 0])


def effective_rows(weight: Floats) -> float:
    """How many equally weighted rows would give a mean as precise."""
    return float(weight.sum() ** 2 / (weight @ weight))
