"""One column's best guess: the belief's, trees' and clusters', weighed on rows that they did not see."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nanlearn.beliefs.encoder import Encoder
from nanlearn.core.data import Floats
from nanlearn.core.privacy import FEWEST_ROWS
from nanlearn.imputation.clusters import ClusterGuess
from nanlearn.imputation.evidence import Evidence
from nanlearn.imputation.forest import BaggedTrees, grow_trees, weighted_sum

TREES = 24
CORRECTIONS = 2
"""Forests that each learn what the stack so far gets wrong (Breiman's iterated bagging)."""
MOST_LEAVES = 400
"""About, in one tree. Longer tables get larger leaves, which bounds the size of a model."""
LEAST_GAIN = 1.0
"""In standard errors. Parts that gain less would only add noise."""
GAP_VALUE = -9.0


@dataclass(frozen=True)
class Stack:
    """K outputs: a standardised quantity, or the probabilities of a category's states.

    intercept : (K,). weights : (G,), on the belief's guesses. low, high : the range of the outputs.
    """

    intercept: Floats
    weights: Floats
    low: float
    high: float
    trees: BaggedTrees | None
    clusters: ClusterGuess | None

    def fits(self, n_guesses: int, encoder: Encoder, n_outputs: int) -> bool:
        trees, n_features = self.trees, encoder.width + encoder.n_quantities
        return (
            (self.weights.shape, self.intercept.shape) == ((n_guesses,), (n_outputs,))
            and (not trees or (trees.n_features, trees.leaves.shape[1]) == (n_features, n_outputs))
            and (not self.clusters or self.clusters.fits(encoder.width, n_outputs))
        )

    def predict(self, evidence: Evidence) -> Floats:
        """(n, K)."""
        outputs = self.intercept + np.tensordot(self.weights, evidence.guesses.clip(self.low, self.high), 1)
        if self.trees:
            outputs += self.trees.predict(_features(evidence))
        if self.clusters:
            outputs += self.clusters.predict(evidence.encoded)
        return outputs.clip(self.low, self.high)


def _features(evidence: Evidence) -> Floats:
    """A fill suits a smooth effect. Where only the exact value tells, a split must set the gaps apart."""
    recorded = evidence.encoded[:, : evidence.n_quantities]
    return np.hstack([evidence.filled, np.where(np.isnan(recorded), GAP_VALUE, recorded)])


def fit_stack(
    evidence: Evidence,
    targets: Floats,
    weight: Floats,
    ends: Floats,
    rng: np.random.Generator,
    guess_by_clusters: Callable[[Floats], tuple[ClusterGuess, Floats] | None] | None,
) -> tuple[Stack, Floats]:
    """The stack, and its prediction of each row from the parts that did not see that row.

    ends : the range of the outputs.
    guess_by_clusters : `Clustering.guess`, given all but its last argument.
    """
    parts, features, width = list(evidence.guesses.clip(*ends)), _features(evidence), evidence.filled.shape[1]
    best, leaf_rows = _weigh(parts, targets, weight), max(FEWEST_ROWS, len(targets) // MOST_LEAVES)

    def gains_on(old: Floats, new: Floats) -> bool:
        gains = weight * np.sum((targets - old) ** 2 - (targets - new) ** 2, axis=1)
        return bool(gains.sum() > LEAST_GAIN * np.linalg.norm(gains))

    if not gains_on(weight @ targets / weight.sum(), best[2]):
        # Such a guess is its fold's sampling error. Splits on it would misread the final Gaussian's guess.
        features[:, np.flatnonzero(np.isnan(evidence.encoded).all(axis=0))] = 0

    def keep_if_gaining(*held_out: Floats) -> bool:
        nonlocal best
        trial = _weigh([*parts, *held_out], targets, weight)
        if is_gain := gains_on(best[2], trial[2]):
            parts.extend(held_out)
            best = trial
        return is_gain

    forests, by_clusters, n_guesses = [], None, len(parts)
    for stage in range(CORRECTIONS + 1 if len(targets) >= 6 * leaf_rows else 0):
        base = 0 if stage == 0 else parts[0] if stage == 1 else best[2]
        forest, out_of_bag = grow_trees(features, targets - base, weight, TREES, leaf_rows, rng)
        if keep_if_gaining(out_of_bag):
            forests.append(forest)
        elif stage:
            break
    if forests and guess_by_clusters:
        uses = np.bincount(forests[0].feature[forests[0].child > 0] % width, minlength=width)
        if (found := guess_by_clusters(uses.astype(float))) and keep_if_gaining(*found[1]):
            by_clusters = replace(found[0], weights=best[1][n_guesses + len(forests) :])
    intercept, weights, predictions = best
    trees = weighted_sum(forests, weights[n_guesses:]) if forests else None
    stack = Stack(intercept, weights[:n_guesses], float(ends[0]), float(ends[1]), trees, by_clusters)
    return stack, predictions.clip(*ends)


def _weigh(parts: list[Floats], targets: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """The intercept, the weights and the predictions of non-negative least squares."""
    from scipy.optimize import nnls

    stacked, root = np.array([*parts, targets]), np.sqrt(weight)[:, None]
    means = weight @ stacked / weight.sum()
    centred = ((stacked - means[:, None]) * root).reshape(len(stacked), -1)
    weights = nnls(centred[:-1].T, centred[-1])[0]
    intercept = means[-1] - weights @ means[:-1]
    return intercept, weights, intercept + np.tensordot(weights, stacked[:-1], 1)
