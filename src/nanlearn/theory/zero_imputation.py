"""Linear rules on zero-filled rows, with cells missing completely at random.

These are population identities: a fit agrees with them only as its rows grow in number.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nanlearn.core.data import Floats
from nanlearn.core.errors import InputError
from nanlearn.theory.checks import as_floats, as_rates, observed_rate


@dataclass(frozen=True)
class Moments:
    """The uncentred moments of complete rows, which decide the risk of every linear rule.

    Attributes
    ----------
    xx, xy, yy : Sigma = E[XX'], (d, d); g = E[XY], (d,); and E[Y^2].
    x, y : E[X], (d,), and E[Y].
    """

    xx: Floats
    xy: Floats
    yy: float
    x: Floats
    y: float

    @classmethod
    def of_sample(cls, X: ArrayLike, y: ArrayLike) -> "Moments":
        """The moments of a complete table (n, d) and its target (n,)."""
        X, y = as_floats(X, "X"), as_floats(y, "y")
        if X.ndim != 2 or y.shape != (len(X),) or not (np.isfinite(X).all() and np.isfinite(y).all()):
            raise InputError("Moments describe complete rows. Give X, (n, d), and y, (n,), with no gaps.")
        n = len(X)
        return cls(X.T @ X / n, X.T @ y / n, float(y @ y / n), X.mean(axis=0), float(y.mean()))

    def risk(self, coefficients: ArrayLike) -> float:
        """R(theta) = E[(Y - theta'X)^2]."""
        theta = np.asarray(coefficients, dtype=float)
        if theta.shape != self.xy.shape:
            raise InputError(f"Got {theta.size} coefficients for {len(self.xy)} columns. Give one for each.")
        return float(self.yy - 2 * theta @ self.xy + theta @ self.xx @ theta)

    def centred(self) -> "Moments":
        xx, xy = self.xx - np.outer(self.x, self.x), self.xy - self.x * self.y
        return Moments(xx, xy, self.yy - self.y**2, np.zeros_like(self.x), 0.0)


def zero_imputed_risk(
    moments: Moments,
    missing_rate: ArrayLike,
    coefficients: ArrayLike | None = None,
    *,
    mask_covariance: ArrayLike | None = None,
) -> float:
    """R_imp(theta) = R(H theta) + theta' (Cov(M) * Sigma) theta, with H = diag(rho).

    For independent cells and one rate that is R(rho theta) + rho (1 - rho) theta' diag(Sigma) theta.

    Parameters
    ----------
    missing_rate : one probability, or one for each column.
    coefficients : theta, (d,), with no intercept. By default the best ones, which gives R*_imp.
    mask_covariance : Cov(M), (d, d), if cells do not go missing independently.
    """
    filled = _zero_filled(moments, missing_rate, mask_covariance)
    return filled.risk(_least_squares(filled) if coefficients is None else coefficients)


def best_zero_imputed(
    moments: Moments, missing_rate: ArrayLike, *, mask_covariance: ArrayLike | None = None
) -> Floats:
    """theta*_imp, the minimiser of `zero_imputed_risk`: pinv(rho Sigma + (1 - rho) diag(Sigma)) g."""
    return _least_squares(_zero_filled(moments, missing_rate, mask_covariance))


def imputation_bias(moments: Moments, missing_rate: ArrayLike) -> float:
    """B = R*_imp - R*, for a target that is linear in the complete row, with no intercept."""
    return zero_imputed_risk(moments, missing_rate) - moments.risk(_least_squares(moments))


def constant_imputation_risk(moments: Moments, missing_rate: ArrayLike) -> float:
    """The limit risk of least squares on the zero-filled row, its mask and an intercept.

    That model learns the best constant for each column. With independent cells it is the column's mean,
    so this is R*_imp of the centred problem.
    """
    return zero_imputed_risk(moments.centred(), missing_rate)


def ridge_penalty(missing_rate: float) -> float:
    """lambda = (1 - rho) / rho, the penalty that filling with zeros implies.

    scikit-learn's `Ridge` takes alpha = n lambda, on columns with E[X_j^2] = 1.
    """
    return missing_rate / observed_rate(missing_rate)


def ridge_coefficients(moments: Moments, penalty: float) -> Floats:
    """The minimiser of R(theta) + penalty theta' diag(Sigma) theta, on complete rows.

    At `ridge_penalty(eps)` it is rho times `best_zero_imputed`. It is plain ridge if every E[X_j^2] is 1.
    """
    return _solve(moments.xx + penalty * np.diag(np.diag(moments.xx)), moments.xy)


def _zero_filled(moments: Moments, missing_rate: ArrayLike, mask_covariance: ArrayLike | None) -> Moments:
    rho = 1 - as_rates(missing_rate, len(moments.xy))
    covariance = np.diag(rho * (1 - rho)) if mask_covariance is None else np.asarray(mask_covariance)
    if covariance.shape != moments.xx.shape:
        raise InputError(f"mask_covariance has shape {covariance.shape}. Give one of {moments.xx.shape}.")
    both_observed = np.outer(rho, rho) + covariance
    return Moments(both_observed * moments.xx, rho * moments.xy, moments.yy, rho * moments.x, moments.y)


def _least_squares(moments: Moments) -> Floats:
    return _solve(moments.xx, moments.xy)


def _solve(gram: Floats, right: Floats) -> Floats:
    # Scaling to a unit diagonal keeps the cut-off for singular directions free of the columns' units.
    scale = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    return np.linalg.pinv(gram / np.outer(scale, scale), rtol=1e-12, hermitian=True) @ (right / scale) / scale
