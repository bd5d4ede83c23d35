"""Fit a Gaussian to incomplete rows by EM."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.anderson import Step, accelerate
from nanlearn.beliefs.blocks import BlockBelief
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.kernel import Layout, lay_out
from nanlearn.beliefs.patterns import find_patterns
from nanlearn.beliefs.ranges import are_ranged, has_ranges, truncate
from nanlearn.beliefs.sums import Encoded, Marginals, marginal_statistics, weighted_gram
from nanlearn.core.chunks import CHUNK_CELLS, Chunks, InMemory, row_slices
from nanlearn.core.data import Floats, Ints
from nanlearn.core.gaps import with_fills

TOLERANCE = 0.01
"""EM stops once a pass moves the typical parameter by this share of its standard error."""
MAX_PASSES = 300
BLOCK_CELLS = 8 * CHUNK_CELLS
"""Rows are condensed in blocks of this size. A larger block has more rows of each pattern to merge."""
FEW_GAPPY = 0.3
"""If a smaller share of the columns has gaps, the products of the others are summed only once."""


class LaidOut(NamedTuple):
    """A chunk with what every pass reuses.

    gappy : the columns that have gaps.
    squares : if those are few, the weighted sum of the rows' outer products, which is NaN in them.
    """

    Z: Floats
    weight: Floats
    layout: Layout
    is_truncated: bool
    gappy: Ints
    squares: Floats | None

    def squares_of(self, filled: Floats) -> Floats:
        if self.squares is None:
            return weighted_gram(filled, self.weight)
        squares, changed = self.squares.copy(), (filled.T[self.gappy] * self.weight).dot(filled)
        squares[self.gappy], squares[:, self.gappy] = changed, changed.T
        return squares


class Moments(NamedTuple):
    """The E step's weighted sums over rows: of the conditional means, their outer products, the conditional
    covariances, and the log-determinants of those."""

    total: Floats
    squares: Floats
    covariance: Floats
    log_det: float


class _Sums(NamedTuple):
    """The moments given the recorded cells, those given the ranges too, and the ranges' log-probability."""

    given_recorded: Moments
    given_all: Moments
    log_probability: float


@dataclass(frozen=True)
class Prior:
    """Pseudo-rows with independent columns, which keep the covariance positive definite."""

    marginals: Marginals
    rows: float

    @classmethod
    def suited_to(cls, marginals: Marginals, shrinkage: float) -> "Prior":
        """A weak prior that fades as the observed cells grow, plus `shrinkage` pseudo-rows per real row.

        A `shrinkage` of -1 leaves next to no prior at all.
        """
        width = len(marginals.observed)
        typical_count = width / np.sum(1 / np.maximum(marginals.observed, width))
        return cls(
            marginals,
            max(0.5 * width**2 / typical_count + shrinkage * marginals.rows, 0) + 1e-7 * marginals.rows,
        )

    def solve(self, moments: Moments) -> Gaussian:
        """The M step."""
        n = self.marginals.rows
        mean = moments.total / n
        scatter = moments.squares + moments.covariance - n * np.outer(mean, mean)
        return Gaussian(mean, (scatter + np.diag(self.rows * self.marginals.variance)) / (n + self.rows))

    def objective(self, gaussian: Gaussian, moments: Moments) -> float:
        """The log-likelihood of the observed cells plus the log-prior, up to a constant."""
        n, mean = self.marginals.rows, gaussian.mean
        scatter = moments.squares + np.outer(mean, n * mean - 2 * moments.total)
        scatter += np.diag(self.rows * self.marginals.variance)
        quadratic = np.vdot(gaussian.precision, scatter)
        return float(moments.log_det - (n + self.rows) * gaussian.log_det - quadratic) / 2

    def change(self, old: Gaussian, new: Gaussian) -> float:
        """The root mean square move of the parameters, in the standard errors of complete data."""
        relative = old.precision @ (new.covariance - old.covariance)
        mean_change = old.whitener @ (new.mean - old.mean)
        n_parameters = len(mean_change) * (len(mean_change) + 3) / 2
        squares = abs(np.einsum("ij,ji", relative, relative)) / 2 + mean_change @ mean_change
        return float(np.sqrt(self.marginals.rows * squares / n_parameters))


def fit_gaussian(Z: Floats, weight: Floats | None = None, shrinkage: float = 0.0) -> Gaussian:
    """The MAP Gaussian given the observed cells of Z, whose columns are roughly standardised."""
    weight = np.ones(len(Z)) if weight is None else weight
    return fit_gaussian_chunks(condensed(split(Z, weight, BLOCK_CELLS)), shrinkage)


def fit_gaussian_chunks(
    chunks: Chunks[Encoded], shrinkage: float = 0.0, guess: Gaussian | None = None
) -> Gaussian:
    """guess : where to start, in place of independent columns."""
    marginals = chunks.sum(marginal_statistics)
    width = len(marginals.observed)
    if not width:
        return Gaussian(np.empty(0), np.empty((0, 0)))
    prior, laid_out = Prior.suited_to(marginals, shrinkage), chunks.map(_lay_out)
    start = pack(guess or Gaussian(marginals.mean, np.diag(marginals.variance)))

    def step(vector: Floats) -> Step:
        gaussian = unpack(vector, width)
        sums = laid_out.sum(_first_statistics if vector is start and not guess else _statistics, gaussian)
        update = prior.solve(sums.given_all)
        objective = prior.objective(gaussian, sums.given_recorded) + sums.log_probability
        return Step(objective, pack(update), prior.change(gaussian, update))

    return unpack(accelerate(step, start, TOLERANCE, MAX_PASSES), width)


def pack(gaussian: Gaussian) -> Floats:
    """As one vector. It holds the Cholesky factor, so that every extrapolation gives a valid covariance."""
    return np.concatenate([gaussian.mean, gaussian.root.ravel()])


def unpack(vector: Floats, width: int) -> Gaussian:
    root = vector[width:].reshape(width, width)
    return Gaussian(vector[:width].copy(), root @ root.T)


def split(Z: Floats, weight: Floats, cells: int = 2 * CHUNK_CELLS) -> InMemory[Encoded]:
    """By default in larger chunks than usual, as a pass makes few temporaries."""
    return InMemory([Encoded(Z[part], weight[part]) for part in row_slices(len(Z), Z.shape[1], cells)])


def condensed(blocks: InMemory[Encoded]) -> InMemory[Encoded]:
    splits = blocks.map(lambda block: split(*condense(*block)))
    return InMemory([chunk for block in splits.chunks for chunk in block.chunks])


def condense(Z: Floats, weight: Floats) -> Encoded:
    """Replace each frequent pattern's rows by a few weighted ones with the same mean and covariance.

    Those are sufficient statistics, so the EM fit is unchanged.
    """
    patterns, width = find_patterns(np.isnan(Z)), Z.shape[1]
    frequent = (patterns.counts > 60 + 3 * width) & (width > 0)
    # A pattern's axes cost the cube of the width. In a pass, each of its gaps costs the width.
    frequent[frequent] = 2 * patterns.counts[frequent] * (1 + patterns.masks[frequent].sum(axis=1)) > width**2
    if frequent.any() and has_ranges(Z):  # a truncated belief is not linear in its row
        frequent[patterns.of_row[are_ranged(Z).any(axis=1)]] = False
    if not frequent.any() and len(frequent) > len(Z) / 2:
        return Encoded(Z, weight)  # grouping so few equal patterns would not pay for the copy
    order, starts = patterns.rows_by_pattern()
    rare = order[~frequent[patterns.of_row[order]]]
    rest = Encoded(Z.take(rare, axis=0), weight[rare])
    if not frequent.any():
        return rest
    groups = (order[starts[k] : starts[k + 1]] for k in np.flatnonzero(frequent))
    sums = zip(*(_weighted_sums(Z.take(rows, axis=0), weight[rows]) for rows in groups), strict=True)
    return Encoded(*map(np.concatenate, zip(rest, _sigma_points(*map(np.array, sums)), strict=True)))


def _weighted_sums(Z: Floats, weight: Floats) -> tuple[float, Floats, Floats]:
    return weight.sum(), weight.dot(Z), weighted_gram(Z, weight)


def _sigma_points(weights: Floats, totals: Floats, squares: Floats) -> Encoded:
    """For each pattern, the corners of a simplex along its principal axes. Its gaps stay NaN."""
    means, width = totals / weights[:, None], totals.shape[1]
    variances, axes = np.linalg.eigh(
        np.nan_to_num(squares / weights[:, None, None] - means[:, :, None] * means[:, None])
    )
    steps = axes.transpose(0, 2, 1) * np.sqrt(np.maximum(variances, 0))[:, :, None]
    # Its columns have the mean 0 and the mean square 1, and are orthogonal.
    corners = np.vstack(
        [np.sqrt(width + 1) * np.eye(width) - (np.sqrt(width + 1) - 1) / width, -np.ones(width)]
    )
    rows = means[:, None] + corners @ steps
    return Encoded(rows.reshape(-1, width), np.repeat(weights / (width + 1), width + 1))


def belief_moments(
    belief: BlockBelief, weight: Floats, log_det: Floats, squares: Floats | None = None
) -> Moments:
    # Unlike `@`, `dot` releases the GIL however small its result.
    total, squares = (
        weight.dot(belief.mean),
        weighted_gram(belief.mean, weight) if squares is None else squares,
    )
    return Moments(total, squares, belief.total_covariance(weight), weight.dot(log_det[belief.layout.of_row]))


def expected_moments(chunk: Encoded, gaussian: Gaussian) -> Moments:
    """The E step."""
    return _statistics(_lay_out(chunk), gaussian).given_all


def _lay_out(chunk: Encoded) -> LaidOut:
    is_truncated = has_ranges(chunk.Z)
    layout, width = lay_out(np.isnan(chunk.Z), shared=not is_truncated), chunk.Z.shape[1]
    gappy = np.flatnonzero(np.bincount(layout.columns))
    squares = weighted_gram(*chunk) if len(gappy) < FEW_GAPPY * width else None
    return LaidOut(*chunk, layout, is_truncated, gappy, squares)


def _first_statistics(chunk: LaidOut, independent: Gaussian) -> _Sums:
    """As `_statistics`. Where the columns are independent, each gap has its column's mean and variance."""
    if chunk.is_truncated:
        return _statistics(chunk, independent)
    variance = independent.covariance.diagonal()
    filled, missing = with_fills(chunk.Z, independent.mean), chunk.weight.dot(np.isnan(chunk.Z))
    moments = Moments(
        chunk.weight.dot(filled),
        chunk.squares_of(filled),
        np.diag(missing * variance),
        missing @ np.log(variance),
    )
    return _Sums(moments, moments, 0.0)


def _statistics(chunk: LaidOut, gaussian: Gaussian) -> _Sums:
    belief, log_det = gaussian.condition_laid_out(chunk.Z, chunk.layout)
    recorded = belief_moments(belief, chunk.weight, log_det, chunk.squares_of(belief.mean))
    if not chunk.is_truncated:
        return _Sums(recorded, recorded, 0.0)
    log_probability = float(chunk.weight @ truncate(belief, chunk.Z))
    return _Sums(recorded, belief_moments(belief, chunk.weight, log_det), log_probability)
