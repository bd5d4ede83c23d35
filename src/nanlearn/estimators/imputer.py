"""Conditional imputation."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nanlearn.beliefs.imputer import fit_imputer
from nanlearn.core.data import Floats
from nanlearn.core.errors import InputError
from nanlearn.core.threads import thread_limit
from nanlearn.estimators.base import TableEstimator
from nanlearn.models import FillingModel

MECHANISMS = ("random", "mask", "self-masking", "factor")


class GaussianImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Fill each gap with its mean given the rest of the row, under a Gaussian fitted by EM.

    Choose it to look at a filled table, to estimate means and covariances, or to draw multiple
    imputations. To predict, `AutoRegressor` does better than any model of filled rows.

    A category gets its likeliest level. Observed cells are never altered, and a column that is never
    negative gets no negative fill.

    Parameters
    ----------
    mechanism : {"random", "mask", "self-masking", "factor"}
        As for `GaussianRegressor`. Tables of over 1,000 columns always get "factor".
    missing_codes, categorical, n_jobs
        As for `AutoRegressor`.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
    covariance_ : ndarray of shape (n_features, n_features)
        Of the complete data. Both are NaN for categories.
    """

    def __init__(
        self,
        *,
        mechanism: str = "random",
        missing_codes: Any = None,
        categorical: Any = (),
        n_jobs: int | None = None,
    ) -> None:
        self.mechanism = mechanism
        self.missing_codes = missing_codes
        self.categorical = categorical
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the Gaussian. `y` is ignored, and a weight of 2 counts as the row twice."""
        mechanism = read_mechanism(self.mechanism)
        training = self._read(X, None, sample_weight)
        # Weights that sum to 1 would otherwise count as one row, and lose to the prior.
        data = replace(training.data, weight=training.data.weight / min(training.data.weight.mean(), 1))
        with self._threads(), thread_limit():
            self.model_ = FillingModel(training.schema, fit_imputer(data, training.task, mechanism))
        return self

    def transform(self, X: Any, unavailable: Any = None) -> Any:
        """X with its gaps filled, in the same kind of table."""
        with self._threads():
            return self._model.fill(X, unavailable)

    def sample(
        self, X: Any, n_imputations: int = 5, random_state: Any = 0, unavailable: Any = None
    ) -> list[Any]:
        """Copies of X, each with its gaps drawn from their law given the row.

        The fitted mean and covariance are held fixed, so the copies leave out their sampling error. To
        include it, fit on a bootstrap sample for each copy.
        """
        if not isinstance(n_imputations, Integral) or n_imputations < 1:
            raise InputError(f"n_imputations must be 1 or more, but is {n_imputations!r}.")
        schema, imputer, rng = self._model.schema, self._model.imputer, np.random.default_rng(random_state)
        rows = schema.encode(X, unavailable)
        with self._threads():
            return [schema.decode(imputer.draw(rows, rng), X) for _ in range(n_imputations)]

    @property
    def mean_(self) -> Floats:
        return self._model.imputer.mean

    @property
    def covariance_(self) -> Floats:
        return self._model.imputer.covariance


def read_mechanism(mechanism: Any) -> Any:
    if mechanism not in MECHANISMS:
        raise InputError(f"mechanism must be one of {MECHANISMS}, but is {mechanism!r}.")
    return mechanism
