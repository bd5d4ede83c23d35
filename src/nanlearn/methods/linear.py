"""The linear or logistic model on complete features, which the other methods start from or fall back on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Dataset, Floats
from nanlearn.heads.losses import Loss
from nanlearn.heads.ridge import Normal, Regressors, Ridge, fit_glm, normal_sums, working_response

LEAST_PENALTY = 1e-6
"""Keeps an unpenalised logistic model finite where the classes are separable."""
PENALTY_ROUNDS = 3
"""A logistic model's penalty depends on its curvature, and so on the fit: they are updated in turn."""


@dataclass(frozen=True)
class Affine:
    """coef : (p, K). intercept : (K,), for K scores."""

    coef: Floats
    intercept: Floats
    n_classes: int

    def scores(self, features: Floats) -> Floats:
        return features @ self.coef + self.intercept

    def mean(self, features: Floats) -> Floats:
        return Loss(self.n_classes).mean(self.scores(features))


class _Totals(NamedTuple):
    rows: int
    weight: float
    features: Floats
    targets: Floats


def fit_constant(chunks: Chunks[Dataset], loss: Loss) -> Affine:
    """The mean, or the classes' shares, with a zero for each feature's coefficient."""
    return _constant(chunks.sum(_totals, loss), loss)


def fit_affine(chunks: Chunks[Dataset], loss: Loss, penalised: bool) -> Affine:
    """Ridge with the likeliest penalty, or else the best fit of least norm. Features are of order one."""
    totals = chunks.sum(_totals, loss)
    fit = _constant(totals, loss)
    if not len(fit.coef) or loss.n_classes == 1:
        return fit
    if totals.rows < len(fit.coef):
        # The solution lies in the span of the rows, which is the smaller space.
        basis = np.linalg.qr(np.vstack(chunks.sum(_rows)).T)[0]
        fit = fit_affine(chunks.map(_on_basis, basis), loss, penalised)
        return replace(fit, coef=basis @ fit.coef)
    for _ in range(PENALTY_ROUNDS):
        # Weights count rows, of which the intercept uses up one.
        ridge = Ridge(chunks.sum(_working_sums, loss, fit)._replace(rows=max(totals.weight - 1, 1)))
        penalty = ridge.likeliest_penalty(known_noise=not loss.is_squared)[0] if penalised else LEAST_PENALTY
        if loss.is_squared:
            slopes, shift = ridge.solve(penalty) if penalised else _least_norm(ridge)
            return Affine(slopes, fit.intercept + shift, 0)
        fit = Affine(
            *fit_glm(chunks.map(_regressors), loss, penalty, (fit.coef, fit.intercept)), loss.n_classes
        )
    return fit


def _totals(chunk: Dataset, loss: Loss) -> _Totals:
    return _Totals(
        len(chunk), float(chunk.weight.sum()), chunk.weight @ chunk.X, chunk.weight @ loss.targets(chunk.y)
    )


def _constant(totals: _Totals, loss: Loss) -> Affine:
    intercept = totals.targets / totals.weight
    if loss.n_classes > 1:
        intercept = np.log(intercept) - (np.log1p(-intercept) if loss.n_classes == 2 else 0)
    return Affine(np.zeros((len(totals.features), loss.n_scores)), intercept, loss.n_classes)


def _rows(chunk: Dataset) -> list[Floats]:
    return [chunk.X]


def _on_basis(chunk: Dataset, basis: Floats) -> Dataset:
    return replace(chunk, X=chunk.X @ basis)


def _working_sums(chunk: Dataset, loss: Loss, fit: Affine) -> Normal:
    targets, weight = working_response(loss, chunk.y, fit.scores(chunk.X), chunk.weight)
    # About the current intercept, so that a target far from zero loses no digits in its squares.
    return normal_sums(chunk.X, targets - fit.intercept, weight)


def _regressors(chunk: Dataset) -> Regressors:
    return Regressors(chunk.X, chunk.y, chunk.weight)


def _least_norm(ridge: Ridge) -> tuple[Floats, Floats]:
    energies = np.where(ridge.energies > 1e-13 * ridge.energies.max(), ridge.energies, np.inf)
    slopes = ridge.axes @ (ridge.projections / energies[:, None])
    return slopes, ridge.target_centre - ridge.centre @ slopes
