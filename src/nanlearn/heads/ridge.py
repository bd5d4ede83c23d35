"""Penalised linear fits from sums over rows. Intercepts are never penalised."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.sums import weighted_gram
from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Floats
from nanlearn.heads.losses import Loss

TOLERANCE = 0.01
"""A logistic fit stops at about this distance from the best, in standard errors."""
_GRID = np.linspace(0, 1, 60)


class Normal(NamedTuple):
    """Weighted sums for least squares of k targets on p features."""

    rows: float
    weight: float
    features: Floats
    targets: Floats
    gram: Floats
    cross: Floats
    squares: float

    @property
    def centre(self) -> Floats:
        return self.features / self.weight

    @property
    def centred_cross(self) -> Floats:
        return self.cross - self.centre[:, None] * self.targets

    @property
    def centred_squares(self) -> float:
        return self.squares - float(self.targets @ self.targets) / self.weight

    def centred_gram(self, prior: Floats | None = None) -> Floats:
        """Of the features, each times its `prior`."""
        gram = self.gram - self.centre[:, None] * self.features
        return gram if prior is None else gram * (prior[:, None] * prior)

    def whitener(self, penalty: float) -> Floats:
        """The upper triangle U with UU' = inv(centred gram + penalty)."""
        from scipy.linalg.lapack import dtrtri

        root = np.linalg.cholesky(self.centred_gram() + penalty * np.eye(len(self.gram)))
        return dtrtri(root.T)[0] if len(root) else root

    def intercept(self, slopes: Floats) -> Floats:
        return self.targets / self.weight - self.centre @ slopes

    def cost(self, log_det: Floats, explained: Floats, known_noise: bool) -> Floats:
        """Minus twice the log of a ridge's marginal likelihood, with `log_det` of 1 + gram / penalty."""
        k, squares = len(self.targets), self.centred_squares
        misfit = np.maximum(squares - explained, 1e-12 * abs(squares) + 1e-300)
        return k * log_det + (misfit if known_noise else self.rows * k * np.log(misfit))


def normal_sums(features: Floats, targets: Floats, weight: Floats, gram: Floats | None = None) -> Normal:
    """Features may be single precision, which halves the cost of their Gram matrix, if that is not known."""
    weighted = targets * weight[:, None]
    products = features.T @ np.column_stack([weight, weighted]).astype(features.dtype)
    return Normal(
        len(weight),
        weight.sum(),
        products[:, 0].astype(float),
        weighted.sum(axis=0),
        weighted_gram(features, weight) if gram is None else gram,
        products[:, 1:].astype(float),
        float(np.vdot(weighted, targets)),
    )


class Ridge:
    """The solutions for every penalty, from one eigendecomposition.

    prior : (p,), each coefficient's prior standard deviation, up to a common factor.
    """

    def __init__(self, sums: Normal, prior: Floats | None = None) -> None:
        prior = np.ones(len(sums.features)) if prior is None else prior
        energies, axes = np.linalg.eigh(sums.centred_gram(prior))
        self.energies, self.axes = np.maximum(energies, 0), prior[:, None] * axes
        self.aim_at(sums)

    def aim_at(self, sums: Normal) -> None:
        """Take other targets, on the same features and weights."""
        self.sums, self.projections = sums, self.axes.T @ sums.centred_cross

    def solve(self, penalty: float) -> tuple[Floats, Floats]:
        """Slopes (p, k) and intercepts (k,)."""
        slopes = self.axes @ (self.projections / (self.energies + penalty)[:, None])
        return slopes, self.sums.intercept(slopes)

    def likeliest_penalty(self, *, known_noise: bool = False, smallest: float = 1e-7) -> tuple[float, float]:
        """The penalty with the largest marginal likelihood, and minus twice the log of that.

        known_noise : whether the weights are the inverse variances of the noise, not just in proportion.
        smallest : relative to the largest eigenvalue, below which the Gram matrix is rounding.
        """
        penalties = (self.energies.max(initial=0) or 1.0) * smallest * (100 / smallest) ** _GRID
        explained = (1 / (self.energies + penalties[:, None])) @ np.sum(self.projections**2, axis=1)
        log_det = np.log1p(self.energies / penalties[:, None]).sum(axis=1)
        costs = self.sums.cost(log_det, explained, known_noise)
        return float(penalties[costs.argmin()]), float(costs.min())


@dataclass(frozen=True)
class Regressors:
    """A chunk for `fit_glm`, whose scores are `damping * (features @ slopes + intercept)`."""

    features: Floats
    y: Floats
    weight: Floats
    damping: Floats | float = 1.0


class _Slope(NamedTuple):
    deviance: float
    features: Floats
    constant: Floats


def fit_glm(
    chunks: Chunks[Regressors], loss: Loss, penalty: float, start: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """Minimise deviance + penalty * |slopes|^2, from the slopes and intercepts `start`.

    L-BFGS runs in coordinates that whiten the curvature at `start`, averaged over the classes.
    """
    normal = chunks.sum(_working_sums, loss, *start)
    if loss.is_squared:
        return Ridge(normal).solve(penalty)
    from scipy.optimize import minimize

    # The last term outweighs the rounding of a Gram matrix in single precision.
    basis = normal.whitener(penalty + 1e-7 * normal.gram.trace())
    centre, unit, distance = normal.centre, 1 / np.sqrt(normal.weight + 1e-3), np.inf

    def coefficients(vector: Floats) -> tuple[Floats, Floats]:
        moves = vector.reshape(-1, loss.n_scores)
        turn = basis @ moves[1:]
        return start[0] + turn, start[1] + unit * moves[0] - centre @ turn

    def objective(vector: Floats) -> tuple[float, Floats]:
        nonlocal distance
        slopes, intercept = coefficients(vector)
        sums = chunks.sum(_slope, loss, slopes, intercept)
        pull = sums.features - np.outer(centre, sums.constant) - penalty * slopes
        gradient = -np.vstack([unit * sums.constant, basis.T @ pull])
        distance = float(np.linalg.norm(gradient))
        return float(sums.deviance + penalty * np.sum(slopes**2)) / 2, gradient.ravel()

    def stop_if_near(_: Floats) -> None:
        """L-BFGS would go by the largest coordinate, which depends on how the features are turned."""
        if distance < TOLERANCE:
            raise StopIteration

    origin = np.zeros((len(basis) + 1) * loss.n_scores)
    options = {"gtol": 1e-9, "ftol": 0, "maxiter": 100}
    best = minimize(objective, origin, jac=True, method="L-BFGS-B", callback=stop_if_near, options=options)
    return coefficients(best.x)


def working_response(loss: Loss, y: Floats, scores: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Targets and row weights whose least squares is a Newton step, with one curvature for all classes."""
    if loss.is_squared:
        return y[:, None], weight
    residuals, curvature = loss.derivatives(y, scores)
    shared = np.maximum(curvature.max(axis=1), 1e-3)
    return scores + residuals / shared[:, None], weight * shared


def _working_sums(chunk: Regressors, loss: Loss, slopes: Floats, intercept: Floats) -> Normal:
    if loss.is_squared:
        return normal_sums(chunk.features, chunk.y[:, None], chunk.weight)
    curvature = loss.derivatives(chunk.y, chunk.damping * (chunk.features @ slopes + intercept))[1]
    weight = chunk.weight * np.mean(curvature * chunk.damping**2, axis=1)
    return normal_sums(chunk.features, np.empty((len(weight), 0)), weight)


def _slope(chunk: Regressors, loss: Loss, slopes: Floats, intercept: Floats) -> _Slope:
    scores = chunk.damping * (chunk.features @ slopes + intercept)
    pull = (loss.targets(chunk.y) - loss.expected(scores)) * chunk.damping * chunk.weight[:, None]
    return _Slope(
        float(chunk.weight @ loss.deviance(chunk.y, scores)), chunk.features.T @ pull, pull.sum(axis=0)
    )
