"""A law, a mechanism and a target, with the oracles that they imply."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nanlearn.core.data import Bools, Floats
from nanlearn.core.errors import InputError
from nanlearn.simulate.evidence import absorb_gaps
from nanlearn.simulate.gates import Columns, Gate, Source, draw_mask
from nanlearn.simulate.laws.base import Draw, Law
from nanlearn.simulate.margins import Margins
from nanlearn.simulate.mechanisms import Mechanism, all_gates
from nanlearn.simulate.posterior import Posterior
from nanlearn.simulate.risk import exact_variance
from nanlearn.simulate.targets import Binary, Linear, Target
from nanlearn.theory import Moments, RiskDecomposition, zero_imputed_risk
from nanlearn.theory.checks import as_floats, check_counts

CALIBRATION_ROWS = 20_000
RISK_ROWS = 50_000
SIGNAL_TO_NOISE = 10
# Separate random streams, so that changing one part of a problem leaves the others as they were.
_MECHANISM, _TARGET, _CALIBRATION, _FRESH, _PINNED, _RISK = range(6)


class Sample(NamedTuple):
    """X, (n, d), with NaN in the gaps; y, (n,); the rows before the gaps; and y's mean given the drivers."""

    X: Floats
    y: Floats
    complete: Floats
    signal: Floats


class Problem:
    """A source of rows with gaps, and the best predictions that can be made from them.

    Every parameter is drawn here, once, so that all samples come from the same problem.

    Parameters
    ----------
    law : of complete rows: `Gaussian`, `Factors`, `FourierFeatures` or `PatternMixture`.
    mechanism : what blanks cells. None for no gaps, or for a law that makes its own.
    target : `Linear()` by default.
    noise : the standard deviation of the Gaussian noise on y. By default its variance is a tenth of the
        signal's. A `Binary` target takes none.
    margins : a monotone distortion of the columns.
    seed : for the parameters of mechanism and target, and for the samples.

    Examples
    --------
    >>> from nanlearn.simulate import MCAR, Gaussian, Wave
    >>> problem = Problem(Gaussian.random(10), MCAR(0.5), Wave())
    >>> X, y = problem.sample(1000)
    >>> problem.excess_risk(problem.bayes_predict, X)
    0.0
    """

    def __init__(
        self,
        law: Law,
        mechanism: Mechanism | None = None,
        target: Target | None = None,
        *,
        noise: float | None = None,
        margins: Margins | None = None,
        seed: int = 0,
    ) -> None:
        self.law, self.mechanism, self.target = law, mechanism, target or Linear()
        self.margins, self.seed = margins, seed
        self._check_parts(noise)
        self.indices = self.target.indices(law, self._stream(_TARGET))
        self.gates: list[Gate] = []
        if mechanism is not None:
            rows = cache(partial(law.draw, CALIBRATION_ROWS, self._stream(_CALIBRATION)))
            self.gates = all_gates(mechanism, self._source(rows), self._stream(_MECHANISM))
        if noise is None:
            noise = 0.0 if self.is_binary else np.sqrt(self.signal_variance / SIGNAL_TO_NOISE)
        self.noise = float(noise)
        self._fresh = self._stream(_FRESH)

    @property
    def is_binary(self) -> bool:
        return isinstance(self.target, Binary)

    @cached_property
    def signal_variance(self) -> float:
        """The variance of y less the added noise: the usual unit for excess risks."""
        if self.law.makes_gaps and not isinstance(self.target, Linear):
            drivers = self.law.draw(10 * RISK_ROWS, self._stream(_CALIBRATION)).drivers
            signal = self.target.value(self.indices.values(drivers))
            return float(signal.mean() * (1 - signal.mean()) if self.is_binary else signal.var())
        return float(
            self.target.variance(*self.indices.law(self.law.mean[None], self.law.covariance[None]))[0]
        )

    def sample(self, n: int, *, seed: int | None = None) -> tuple[Floats, Floats]:
        """X, (n, d), with NaN in the gaps, and y, (n,).

        Each call gives new rows, in a sequence fixed by the problem's seed. With a `seed` of its own, a
        call gives the same rows every time and leaves that sequence alone.
        """
        return self.draw(n, seed=seed)[:2]

    def draw(self, n: int, *, seed: int | None = None) -> Sample:
        """Like `sample`, with the complete rows and the noiseless signal as well."""
        check_counts(n=n)
        rng = self._fresh if seed is None else self._stream(_PINNED, seed)
        rows = self.law.draw(n, rng)
        mask = self._mask(rows, self.gates, rng)
        signal = self.target.value(self.indices.values(rows.drivers))
        y = rng.binomial(1, signal).astype(float) if self.is_binary else rng.normal(signal, self.noise)
        complete = rows.columns
        if self.margins:
            complete = self.margins.distort(complete, self.law.column_moments())
        return Sample(np.where(mask, np.nan, complete), y, complete, signal)

    def bayes_predict(self, X: ArrayLike) -> Floats:
        """E[y | observed cells, pattern of gaps], (n,): the prediction of least squared error."""
        return self._per_row(self._undistorted(X), self.gates, self._mean)[:, 0]

    def conditional_variance(self, X: ArrayLike) -> Floats:
        """Var(y | observed cells, pattern of gaps), (n,), the noise included."""
        return self._per_row(self._undistorted(X), self.gates, self._variance)[:, 0] + self.noise**2

    def chained_oracle(self, X: ArrayLike) -> Floats:
        """The true function at the conditional mean of its inputs, (n,). It is Bayes for a linear target."""
        return self.target.value(self.indices.values(self._drivers(X)))

    def conditional_imputation(self, X: ArrayLike) -> Floats:
        """X with each gap filled by its mean given the observed cells and the pattern of gaps, (n, d)."""
        self._refuse_margins("conditional_imputation")
        offset, loadings = self.law.column_map()
        values = self._undistorted(X)
        return np.where(np.isnan(values), offset + self._drivers(values) @ loadings.T, values)

    def excess_risk(self, predictions: ArrayLike | Callable[[Any], ArrayLike], X: ArrayLike) -> float:
        """The mean of (prediction - Bayes prediction)^2 over test rows X.

        It estimates risk less Bayes risk with none of y's noise. `predictions` is (n,), or a function of X
        such as a model's `predict`. For a `Binary` target give probabilities of class 1.
        """
        best = self.bayes_predict(X)
        given = as_floats(predictions(X) if callable(predictions) else predictions, "predictions")
        if given.shape != best.shape:
            raise InputError(
                f"The predictions have shape {given.shape}, for {len(best)} rows. Give one number a row: "
                "for classes, predict_proba(X)[:, 1]."
            )
        return float(np.mean((given - best) ** 2))

    def bayes_risk(self, n: int = RISK_ROWS) -> float:
        """R*_miss, the least mean squared error with the gaps.

        It is exact for a `Linear` or `Bowl` target on a pattern mixture, or on Gaussian rows with up to 12
        columns or panels missing completely at random. Otherwise it is the mean `conditional_variance` of
        `n` seeded rows, with a standard error of that variance's standard deviation over sqrt(n).
        """
        return self._least_risk(self.gates, n)

    def complete_risk(self, n: int = RISK_ROWS) -> float:
        """R*, the least mean squared error without the gaps. It is computed like `bayes_risk`."""
        check_counts(n=n)
        if not self.law.makes_gaps:
            return self._least_risk([], n)
        signal = self.draw(n, seed=0).signal
        return float(np.mean(signal * (1 - signal))) if self.is_binary else self.noise**2

    def moments(self) -> Moments:
        """The exact moments of complete rows and a `Linear` target, for the formulas of `nanlearn.theory`."""
        self._refuse_margins("moments")
        if not isinstance(self.target, Linear):
            raise InputError("Exact moments need a Linear target. Use theory.Moments.of_sample instead.")
        x, covariance, with_drivers = self.law.column_moments()
        y = float(self.indices.values(self.law.mean)[0])
        xy = with_drivers @ self.indices.coefficients[:, 0] + x * y
        return Moments(covariance + np.outer(x, x), xy, self.signal_variance + self.noise**2 + y**2, x, y)

    def risk_decomposition(self, n: int = RISK_ROWS) -> RiskDecomposition:
        """R*, R*_miss and R*_imp, the last for rules linear in the zero-filled row with no intercept.

        Such rules cannot fit the default target's mean of 1, so give it `intercept=0` or coefficients.

        R*_imp is exact for a `Linear` target missing completely at random. Otherwise it is the Bayes risk
        plus the distance from the Bayes predictor to its least-squares fit on `n` seeded rows.
        """
        complete, missing = self.complete_risk(n), self.bayes_risk(n)
        blind = not self.law.makes_gaps and all(gate.reads == () for gate in self.gates)
        if blind and isinstance(self.target, Linear) and not self.margins:
            return RiskDecomposition(complete, missing, self._exact_imputed_risk())
        if n < 2 * self.law.n_columns:
            raise InputError(f"{n} rows are too few to fit {self.law.n_columns} columns. Raise n.")
        X = self.sample(n, seed=0)[0]
        filled, best = np.nan_to_num(X), self.bayes_predict(X)
        distance = zero_imputed_risk(Moments.of_sample(filled, best), 0.0) * n / (n - self.law.n_columns)
        return RiskDecomposition(complete, missing, missing + distance)

    def _exact_imputed_risk(self) -> float:
        d = self.law.n_columns
        rates, mask_covariance = np.zeros(d), np.zeros((d, d))
        for gate in self.gates:
            rates[list(gate.blanks)] = rate = gate.probability(np.zeros((1, 0)))[0]
            mask_covariance[np.ix_(gate.blanks, gate.blanks)] = rate * (1 - rate)
        return zero_imputed_risk(self.moments(), rates, mask_covariance=mask_covariance)

    def _least_risk(self, gates: Sequence[Gate], n: int) -> float:
        check_counts(n=n)
        variance = exact_variance(self.law, gates, self.target, self.indices)
        if variance is None:
            rng = self._stream(_RISK)
            rows = self.law.draw(n, rng)
            X = np.where(self._mask(rows, gates, rng), np.nan, rows.columns)
            variance = float(self._per_row(X, gates, self._variance).mean())
        return variance + self.noise**2

    def _per_row(self, X: Floats, gates: Sequence[Gate], summary: Callable[[Posterior], Floats]) -> Floats:
        informative = [gate for gate in gates if gate.reads != ()]
        parts = []
        for rows in self.law.chunks(len(X)):
            posterior = self.law.condition(X[rows])
            absorb_gaps(posterior, np.isnan(X[rows]), informative, self.law)
            parts.append(summary(posterior))
        return np.concatenate(parts)

    def _mean(self, posterior: Posterior) -> Floats:
        index = self.indices.law(posterior.mean, posterior.covariance)
        return posterior.average(self.target.mean(*index)[:, None])

    def _variance(self, posterior: Posterior) -> Floats:
        index = self.indices.law(posterior.mean, posterior.covariance)
        means = self.target.mean(*index)[:, None]
        between = (means - posterior.average(means)[posterior.row]) ** 2
        return posterior.average(self.target.variance(*index)[:, None] + between)

    def _drivers(self, X: ArrayLike) -> Floats:
        return self._per_row(self._undistorted(X), self.gates, lambda belief: belief.average(belief.mean))

    def _undistorted(self, X: ArrayLike) -> Floats:
        values, d = as_floats(X, "X"), self.law.n_columns
        if values.shape[1:] != (d,) or not len(values) or np.isinf(values).any():
            raise InputError(f"X has shape {values.shape}. Give rows of {d} finite numbers or NaNs.")
        return self.margins.restore(values, self.law.column_moments()) if self.margins else values

    def _mask(self, rows: Draw, gates: Sequence[Gate], rng: np.random.Generator) -> Bools:
        if rows.mask is not None:
            return rows.mask
        return draw_mask(gates, self._source(lambda: rows), len(rows.columns), rng)

    def _source(self, rows: Callable[[], Draw]) -> Source:
        n_factors = len(self.law.mean) if self.law.latent else 0
        return Source(range(self.law.n_columns), partial(_read, rows), n_factors)

    def _stream(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=purpose))

    def _refuse_margins(self, name: str) -> None:
        if self.margins:
            raise InputError(f"`{name}` has no closed form under distorted margins. Leave `margins` out.")

    def _check_parts(self, noise: float | None) -> None:
        if not isinstance(self.law, Law) or not isinstance(self.target, Target):
            raise InputError(
                f"Got {self.law!r} as the law and {self.target!r} as the target. "
                "Write, for example, Problem(Gaussian.random(10), MCAR(0.5), Linear())."
            )
        if self.law.makes_gaps and self.mechanism is not None:
            raise InputError(f"{type(self.law).__name__} makes its own gaps. Leave the mechanism out.")
        if noise and self.is_binary:
            raise InputError("A Binary target takes no added noise. Lower its `slope` for noisier labels.")
        if noise is not None and not 0 <= noise < np.inf:
            raise InputError(f"noise is a standard deviation, but got {noise}. Give 0 or more.")


def _read(rows: Callable[[], Draw], columns: Columns | None) -> Floats:
    return rows().drivers if columns is None else rows().columns[:, list(columns)]
