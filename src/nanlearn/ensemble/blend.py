"""Losses of the candidates' held-out scores, and weights for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nanlearn.core.data import Bools, Floats
from nanlearn.core.samples import effective_rows
from nanlearn.ensemble import thresholds as limit
from nanlearn.families import Family

MAX_NEWTON_STEPS = 6


@dataclass(frozen=True)
class HeldOut:
    """Rows that candidates are scored on."""

    family: Family
    y: Floats
    weight: Floats
    pivot: Floats | None = None

    @cached_property
    def origin(self) -> Floats:
        """The `pivot`, or else the scores of a row of which nothing is known."""
        return self.family.constant(self.y, self.weight) if self.pivot is None else self.pivot

    def centred_on(self, scores: Floats) -> "HeldOut":
        """With the origin about which these scores can be scaled and keep their mean output.

        For a rare class it lies far above the base rate, as a few rows hold most of the chance.
        """
        curvature = self.weight[:, None] * self.family.derivatives(self.y, scores)[1]
        return replace(self, pivot=np.average(scores, 0, curvature))

    def mix(self, weights: Floats, scores: Floats) -> Floats:
        """Weights scale each candidate's departure from the origin, so that small ones keep the base rate."""
        return self.origin + np.tensordot(weights, scores - self.origin, 1)

    def row_losses(self, scores: Floats) -> Floats:
        return self.weight * self.family.loss(self.y, self.family.outputs(scores)) / self.weight.mean()

    def mean_loss(self, scores: Floats) -> float:
        return float(self.row_losses(scores).mean())

    def advantage(self, scores: Floats, rival: Floats) -> float:
        """How much lower the loss of `scores` is than that of `rival`, in standard errors."""
        gains = self.row_losses(rival) - self.row_losses(scores)
        return float(gains.mean() / (gains.std() + 1e-300) * np.sqrt(len(gains)))

    def clearly_best(self, scores: Sequence[Floats] | Floats) -> int:
        """The position of the best. A later one has to be clearly better."""
        best = 0
        for k in range(1, len(scores)):
            if self.advantage(scores[k], scores[best]) > limit.CLEARLY:
                best = k
        return best

    def possible_gain(self, scores: Floats, blend: Floats, doubt: float = 1.0) -> float:
        """The share of its loss that `blend` could shed by moving toward `scores`.

        doubt : how many standard errors to add to it.
        """
        residuals, curvature = self.family.derivatives(self.y, blend)
        slopes = self.weight * np.sum(residuals * (scores - blend), axis=1)
        slope = max(slopes.mean() + doubt * slopes.std() / np.sqrt(len(slopes)), 0)
        second = np.mean(self.weight * np.sum(curvature * (scores - blend) ** 2, axis=1)) + 1e-300
        step, deviance = min(slope / second, 1), np.mean(self.weight * self.family.deviance(self.y, blend))
        return float(step * (2 * slope - step * second) / (self.family.gain_scale * deviance + 1e-300))

    def blend(self, scores: Floats, penalty: float = 0.0) -> Floats:
        """Non-negative weights for `scores`, (candidates, n, n_scores), by Newton's method.

        penalty : on their squares, in units of deviance. It is larger for a candidate that lags the best.
        """
        penalties = np.diag(penalty * (1 + self._lags(scores) ** 2)) if penalty else 0.0
        step = self._step_summing_to_one if self.family.dispersion is None else self._free_step
        weights = np.full(len(scores), 1 / len(scores))
        for _ in range(MAX_NEWTON_STEPS):
            weights, before = step(scores, weights, penalties), weights
            if np.abs(weights - before).max() < 1e-6:
                break
        return weights if weights.any() else np.full(len(scores), limit.SMALLEST_WEIGHT)

    def pruned_blend(self, scores: Floats, penalty: float = 0.0) -> Floats:
        """As `blend`, less the candidates whose weight is next to nothing, or that hardly move the blend.

        Later candidates are taken to be the more elaborate, and go first.
        """

        def among(kept: Bools) -> Floats:
            weights = np.zeros(len(scores))
            weights[kept] = self.blend(scores[kept], penalty)
            lightest = np.where(kept, weights, np.inf).argmin()
            if kept.sum() > 1 and weights[lightest] < limit.SMALLEST_WEIGHT:
                return among(kept & (np.arange(len(kept)) != lightest))
            return weights

        weights = among(np.ones(len(scores), bool))
        full = self.mix(weights, scores)
        curvature, loss = self.family.derivatives(self.y, full)[1], self.mean_loss(full)
        for k in np.flatnonzero(weights)[:0:-1]:
            others = (weights > 0) & (np.arange(len(weights)) != k)
            if weights[k] and others.any():
                fewer = self.mix(trial := among(others), scores)
                moved = np.mean(np.sum(curvature * (fewer - full) ** 2, axis=1))
                is_no_worse = self.mean_loss(fewer) <= loss * (1 + 1 / len(self.y))
                if moved <= limit.NEGLIGIBLE_CHANGE * self.family.gain_scale * loss and is_no_worse:
                    weights = trial
        return weights

    def _lags(self, scores: Floats) -> Floats:
        """How far each candidate is behind the best, in standard errors."""
        best = min(scores, key=self.mean_loss)
        return np.minimum([self.advantage(best, other) for other in scores], limit.LONGEST_LAG)

    def _free_step(self, scores: Floats, weights: Floats, penalties: Floats | float) -> Floats:
        """A known dispersion fixes the scores' scale, which the sum of the weights may then correct."""
        blended, departures, weight = self.mix(weights, scores), scores - self.origin, self.weight[:, None]
        flat = departures.reshape(len(scores), -1)
        gradient = flat @ (weight * self.family.derivatives(self.y, blended)[0]).ravel()
        hessian = (
            flat @ (weight * self.family.hessian_product(self.y, blended, departures)).reshape(flat.shape).T
        )
        pull = limit.FIRM_SUM_PENALTY if self.family.has_departures else limit.SUM_PENALTY
        return _non_negative(hessian + pull + penalties, gradient + hessian @ weights + pull)

    def _step_summing_to_one(self, scores: Floats, weights: Floats, penalties: Floats | float) -> Floats:
        """The best candidate's error stands for the unknown dispersion."""
        targets, weight = self.family.working_response(self.y, lambda: self.mix(weights, scores), self.weight)
        errors = ((scores - targets) * np.sqrt(weight)[:, None]).reshape(len(scores), -1)
        gram = errors @ errors.T
        gram /= gram.diagonal().min() + 1e-300
        # The added 1 penalises a sum other than 1. Its size changes the solution's length, not its direction.
        weights = _non_negative(gram + penalties / effective_rows(self.weight) + 1, np.ones(len(scores)))
        return weights / weights.sum()


def _non_negative(hessian: Floats, linear_term: Floats) -> Floats:
    """The w >= 0 that minimises w'Hw / 2 - linear_term'w."""
    from scipy.optimize import nnls

    root = np.linalg.cholesky(hessian + np.diag(1e-10 * hessian.diagonal()))
    return nnls(root.T, np.linalg.solve(root, linear_term), maxiter=100 * len(linear_term))[0]
