"""Laws in which columns and drivers are jointly Gaussian."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.errors import InputError
from nanlearn.simulate.laws.base import Draw, Law
from nanlearn.simulate.posterior import Posterior
from nanlearn.theory.checks import as_matrix, as_vector, check_counts


class JointlyGaussian(Law):
    """Drivers are `mean + root @ Z` for a standard normal Z, and columns are affine in them."""

    root: Floats

    def draw(self, n: int, rng: np.random.Generator) -> Draw:
        drivers = self.mean + rng.standard_normal((n, self.root.shape[1])) @ self.root.T
        offset, loadings = self.column_map()
        return Draw(drivers, offset + drivers @ loadings.T if self.latent else drivers)

    def condition(self, X: Floats) -> Posterior:
        """Observing L_o Z = x_o pins Z to pinv(L_o) x_o, and leaves it standard normal on L_o's kernel."""
        centre, scale, loadings = self._standard_columns
        patterns, of_row = distinct_rows(~np.isnan(X))
        gain = np.zeros((len(patterns), self.n_columns, len(self.mean)))
        counts = patterns.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            group = np.flatnonzero(counts == count)
            seen = np.nonzero(patterns[group])[1].reshape(-1, count)
            gain[group[:, None], seen] = self._transposed_inverses(loadings[seen]) @ self.root.T
        free_root = self.root - gain.mT @ loadings
        mean = self.mean + np.einsum("nd,ndp->np", np.nan_to_num((X - centre) / scale), gain[of_row])
        return Posterior.gaussian(mean, (free_root @ free_root.mT)[of_row])

    @cached_property
    def _standard_columns(self) -> tuple[Floats, Floats, Floats]:
        """Each column's mean, scale and unit-length loadings on Z, so that no cut-off depends on units."""
        offset, loadings = self.column_map()
        on_noise = loadings @ self.root
        scale = nonzero(np.linalg.norm(on_noise, axis=1))
        return offset + loadings @ self.mean, scale, on_noise / scale[:, None]

    def _transposed_inverses(self, loadings: Floats) -> np.ndarray:
        if not self.latent and self.root.shape[1] == self.n_columns:
            # Any columns of a full-rank law are independent, so the far slower SVD is not needed.
            return np.linalg.solve(loadings @ loadings.mT, loadings)
        return np.linalg.pinv(loadings, rtol=1e-10).mT


class Gaussian(JointlyGaussian):
    """X ~ N(mean, covariance). The target reads the complete row.

    Parameters
    ----------
    mean : (d,), or one number for all columns.
    covariance : (d, d), positive semi-definite. It may be singular.
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        self.covariance = as_matrix(covariance, "covariance")
        self.root = square_root(self.covariance)
        self.mean = as_vector(mean, len(self.covariance), "mean")

    @classmethod
    def random(cls, d: int, rank: int | None = None, *, seed: int = 0) -> "Gaussian":
        """Le Morvan et al.'s law: covariance BB' + diag U(0.01, 0.1), with B and the mean standard normal.

        B is (d, rank), by default of rank d / 2. The lower the rank, the more each column says of the others.
        """
        rank = max(1, d // 2) if rank is None else rank
        check_counts(d=d, rank=rank)
        rng = np.random.default_rng(seed)
        shared = rng.standard_normal((d, rank))
        return cls(rng.standard_normal(d), shared @ shared.T + np.diag(rng.uniform(0.01, 0.1, d)))

    @classmethod
    def toeplitz(cls, d: int, correlation: float = 0.5, mean: ArrayLike = 0.0) -> "Gaussian":
        """Unit variances, and correlation^|j - k| between columns j and k."""
        check_counts(d=d)
        return cls(mean, correlation ** np.abs(np.subtract.outer(np.arange(d), np.arange(d))))


class Factors(JointlyGaussian):
    """X = offset + loadings @ Z with Z ~ N(0, I_p). The target reads the hidden factors Z.

    Parameters
    ----------
    loadings : (d, p).
    offset : (d,), or one number for all columns.
    """

    latent = True

    def __init__(self, loadings: ArrayLike, offset: ArrayLike = 0.0) -> None:
        self.loadings = as_matrix(loadings, "loadings")
        d, p = self.loadings.shape
        self.offset = as_vector(offset, d, "offset")
        self.mean, self.covariance, self.root = np.zeros(p), np.eye(p), np.eye(p)

    @classmethod
    def low_rank(cls, d: int, rank: int, *, seed: int = 0) -> "Factors":
        """Standard normal loadings and offsets."""
        check_counts(d=d, rank=rank)
        rng = np.random.default_rng(seed)
        return cls(rng.standard_normal((d, rank)), rng.standard_normal(d))

    @classmethod
    def repeated(cls, d: int, rank: int = 1) -> "Factors":
        """X_j = Z_(j mod rank). If `rank` divides `d`, `theory.low_rank_bias` is exact for it."""
        check_counts(d=d, rank=rank)
        return cls(np.eye(rank)[np.arange(d) % rank])

    @classmethod
    def random_features(cls, d: int, p: int, *, seed: int = 0) -> "Factors":
        """Each column's loadings are uniform on the unit sphere, as in `theory.random_feature_risks`."""
        check_counts(d=d, p=p)
        loadings = np.random.default_rng(seed).standard_normal((d, p))
        return cls(loadings / np.linalg.norm(loadings, axis=1, keepdims=True))

    @property
    def n_columns(self) -> int:
        return len(self.loadings)

    def column_map(self) -> tuple[Floats, Floats]:
        return self.offset, self.loadings


def square_root(covariance: Floats) -> Floats:
    """A (d, rank) matrix R with RR' = covariance."""
    if covariance.shape != covariance.T.shape or not np.allclose(covariance, covariance.T):
        raise InputError(f"The covariance, of shape {covariance.shape}, is not symmetric. Give one that is.")
    scale = nonzero(np.sqrt(np.abs(np.diag(covariance))))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    if values[0] < -1e-8:
        raise InputError("The covariance has a negative eigenvalue. Give a positive semi-definite one.")
    kept = values > 1e-12 * values[-1]
    # The sign of an eigenvector is LAPACK's whim, and seeded draws should not depend on it.
    vectors *= np.where(np.cos(np.arange(len(vectors))) @ vectors < 0, -1, 1)
    return scale[:, None] * vectors[:, kept] * np.sqrt(values[kept])


def distinct_rows(mask: Bools) -> tuple[Bools, Ints]:
    """The distinct rows of `mask`, and each row's index among them."""
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, of_row = np.unique(keys, return_index=True, return_inverse=True)
    return mask[first], of_row


def nonzero(scale: Floats) -> Floats:
    """Scales that are safe to divide by: a constant column gets 1."""
    return np.where(scale > 0, scale, 1.0)
