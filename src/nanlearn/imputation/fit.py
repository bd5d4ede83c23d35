"""Fit an imputer: the Gaussian on every row, then each column's model on beliefs that leave it out."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from nanlearn.beliefs.belief import Distribution
from nanlearn.beliefs.em import Prior, expected_moments
from nanlearn.beliefs.encoder import Encoder, fit_encoder
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.margins import N_KNOTS, Margins, fit_margins
from nanlearn.beliefs.model import (
    WIDEST_DENSE,
    BeliefModel,
    BeliefSpec,
    Mechanism,
    fit_beliefs,
    fit_distribution,
)
from nanlearn.beliefs.self_masking import AT_RANDOM, SelfMasking
from nanlearn.beliefs.sums import Encoded, Marginals, marginal_statistics
from nanlearn.core.chunks import Chunks, merge, row_slices
from nanlearn.core.data import Bools, Dataset, Floats, Ints, Rows
from nanlearn.core.gaps import are_bounded, with_fills
from nanlearn.core.samples import random_rows
from nanlearn.core.threads import thread_map
from nanlearn.families import Task
from nanlearn.imputation.clusters import Clustering
from nanlearn.imputation.evidence import Evidence
from nanlearn.imputation.links import fit_level_link, fit_quantity_link
from nanlearn.imputation.margin import fit_margin
from nanlearn.imputation.model import ColumnModel, Imputer, rounds_of, value_columns
from nanlearn.imputation.stack import Stack, fit_stack
from nanlearn.imputation.uncertainty import Uncertainty, extrapolations

SAMPLED_ROWS, SAMPLED_CELLS = 20_000, 4_000_000
"""The most rows, and encoded cells, that the columns' models learn from."""
GLANCE_ROWS = 2000
"""Enough for a column with no gap, whose model may never be used, and for a look at a column's shape."""
CLUSTERED_ROWS, CLUSTERED_COLUMNS = range(200, 4001), range(6, 65)
"""Clustering compares every pair of rows. With few columns, trees find the same groups."""
N_FOLDS = 3
SHRINKAGE = 0.8
"""Imaginary rows of independent columns, for each encoded column."""
STRAIGHT = 0.97
"""A column that correlates less with its normal scores is encoded in both forms."""


def fit_gaussian_imputer(
    data: Dataset, task: Task, mechanism: Mechanism, recorded: Floats, chunks: Chunks[Dataset] | None = None
) -> Imputer:
    """y is ignored.

    recorded : (d,), the number of each column's recorded cells.
    chunks : all the rows, if `data` is only a sample of them.
    """
    beliefs = fit_beliefs(
        data, task, BeliefSpec(mechanism, joint=False, absent_is_level=False), chunks=chunks
    ).model
    encoder, distribution = beliefs.encoder, beliefs.distribution
    is_normal = _look_normal(data.X[random_rows(len(data), GLANCE_ROWS)])
    if isinstance(distribution, SelfMasking):  # the recorded cells are no guide to these columns' gaps
        is_normal[encoder.source[distribution.shapes != AT_RANDOM]] = True
    return _with_models(beliefs, data, task, recorded.copy(), ~is_normal, None)


def fit_auto_imputer(
    data: Dataset, task: Task, seed: int, recorded: Floats, chunks: Chunks[Dataset] | None = None
) -> Imputer:
    """As `fit_gaussian_imputer`."""
    linear = fit_encoder(data.X, data.weight, task.levels, absent_is_level=False, chunks=chunks)
    encoder = _with_normal_scores(linear, data[random_rows(len(data), SAMPLED_ROWS)])
    shrinkage = SHRINKAGE * encoder.width / (chunks.sum(_weight) if chunks else data.weight.sum())
    beliefs = BeliefModel(encoder, fit_distribution(data, encoder, "random", shrinkage, chunks))
    everything = np.ones(len(task.levels), bool)
    return _with_models(
        beliefs, data, task, recorded.copy(), everything, seed if encoder.width <= WIDEST_DENSE else None
    )


def _weight(chunk: Dataset) -> float:
    return float(chunk.weight.sum())


def _look_normal(X: Floats) -> Bools:
    """The columns without many ties, and with about a normal's skewness and kurtosis."""
    with np.errstate(all="ignore"):
        ordered = np.sort(X[: GLANCE_ROWS // 8], axis=0)
        ties = np.sum(ordered[1:] == ordered[:-1], axis=0) / np.sum(ordered == ordered, axis=0)
        recorded = X == X
        n = recorded.sum(axis=0)
        centred = with_fills(X, 0.0)
        centred = (centred - centred.sum(axis=0) / n) * recorded
        centred /= np.abs(centred).max(axis=0)
        squares = centred * centred
        variance = squares.sum(axis=0) / n
        skewness = np.einsum("ij,ij->j", squares, centred) / n / variance**1.5
        kurtosis = np.einsum("ij,ij->j", squares, squares) / n / variance**2 - 3
        return (ties < 0.1) & (skewness**2 + kurtosis**2 / 4 < 0.05 + 100 / n)


def _with_normal_scores(encoder: Encoder, sample: Dataset) -> Encoder:
    """Each quantity as it is, but held near its range, and then the normal scores of those far from normal.

    A column with bounded cells has only one form, its logarithm if that suits it: its ranks are unknown.
    """

    def fit_knots(margins: Margins, k: int) -> Floats:
        column, units = sample.X[:, encoder.source[[k]]], (encoder.centre[[k]], encoder.scale[[k]])
        return fit_margins(margins, column, sample.weight, *units)[:, 0]

    first, second, sources = [], [], []
    for k, j in enumerate(encoder.source[: encoder.n_quantities]):
        column, centre, scale = sample.X[:, j], encoder.centre[k], encoder.scale[k]
        values = (column[column == column] - centre) / scale
        if are_bounded(column).any():
            first.append(fit_knots("log", k))
            continue
        reach = np.floor(values.min(initial=0)) - 2, np.ceil(values.max(initial=0)) + 2
        first.append(np.tile(np.linspace(*reach, N_KNOTS), (2, 1)))
        knots = fit_knots("normal", k)
        scores = np.interp(values, *knots)
        if len(values) and scores.std() > 0 and np.corrcoef(values, scores)[0, 1] < STRAIGHT:
            second.append(knots)
            sources.append(k)
    order = np.concatenate([np.arange(len(first)), sources, np.arange(len(first), encoder.width)]).astype(
        np.int64
    )
    knots, offsets = np.reshape(first + second, (-1, 2, N_KNOTS)).transpose(1, 0, 2).copy()
    arrays = (array[order] for array in (encoder.source, encoder.state, encoder.centre, encoder.scale))
    return Encoder(*arrays, knots, offsets, 0.0, False)  # type: ignore[call-arg, arg-type]


def _with_models(
    beliefs: BeliefModel,
    data: Dataset,
    task: Task,
    information: Floats,
    modelled: Bools,
    seed: int | None,
) -> Imputer:
    """With a model for each category and each `modelled` quantity, and with a `seed`, a stack in each."""
    encoder, levels = beliefs.encoder, np.array(task.levels, np.int64)
    blocks = value_columns(encoder, len(levels))
    is_encoded = np.array([len(block) > 0 for block in blocks])
    fallback = np.zeros(len(levels))
    fallback[~is_encoded] = np.nan_to_num(np.fmin.reduce(data.X[:, ~is_encoded], axis=0))

    glance = data[random_rows(len(data), GLANCE_ROWS // 8)]
    gaps = np.isnan(glance.X) * (glance.weight / glance.weight.sum())[:, None]
    extrapolation = extrapolations(beliefs.distribution, beliefs.believe(Rows(glance.X)).mean, gaps)
    recorded_share = float(1 - gaps.sum(axis=0)[is_encoded].mean()) if is_encoded.any() else 1.0

    models = []
    if len(columns := np.flatnonzero(is_encoded & (modelled | (levels > 0)))):
        sample = data[random_rows(len(data), min(SAMPLED_ROWS, SAMPLED_CELLS // encoder.width))]
        Z = encoder.encode(Rows(sample.X))
        folds = (
            [(np.arange(len(Z)), beliefs.distribution)]
            if seed is None
            else _cross_fitted(beliefs.distribution, Z, sample.weight, seed)
        )
        is_clustered = seed is not None and len(Z) in CLUSTERED_ROWS and len(columns) in CLUSTERED_COLUMNS
        clustering = Clustering(Z, encoder, blocks, [rows for rows, _ in folds]) if is_clustered else None
        fitter = _ColumnFitter(encoder, levels, blocks, sample, Z, folds, seed, clustering)
        for fits in thread_map(fitter.fit_round, rounds_of(columns)):
            for model, rows_worth in fits:
                models.append(model)
                information[model.column] = rows_worth
    return Imputer(
        beliefs,
        levels,
        fallback,
        tuple(models),
        Uncertainty(information, extrapolation, recorded_share, seed is not None),
    )


def _cross_fitted(
    gaussian: Distribution, Z: Floats, weight: Floats, seed: int
) -> list[tuple[Ints, Distribution]]:
    """Each fold's rows, and the Gaussian after one step of EM without them.

    A Gaussian predicts its own rows too well, above all their rare levels, and a stack would overtrust it.
    """
    assert isinstance(gaussian, Gaussian)
    folds = np.array_split(np.random.default_rng(seed).permutation(len(Z)), min(N_FOLDS, len(Z)))
    sums = [expected_moments(Encoded(Z[rows], weight[rows]), gaussian) for rows in folds]
    marginals = marginal_statistics(Encoded(Z, weight))
    fitted: list[tuple[Ints, Distribution]] = []
    for k, rows in enumerate(folds):
        others = marginals.rows - weight[rows].sum()
        share = others / marginals.rows
        rest = Marginals(*(share * total for total in marginals))
        prior = Prior.suited_to(rest, SHRINKAGE * Z.shape[1] / others)
        fitted.append((rows, prior.solve(reduce(merge, sums[:k] + sums[k + 1 :]))))
    return fitted


@dataclass(frozen=True)
class _ColumnFitter:
    encoder: Encoder
    levels: Ints
    blocks: list[Ints]
    sample: Dataset
    Z: Floats
    folds: list[tuple[Ints, Distribution]]
    seed: int | None
    clustering: Clustering | None

    def fit_round(self, columns: Ints) -> list[tuple[ColumnModel, float]]:
        """The models of these columns, and the information behind each."""
        cells, blocks = self.sample.X[:, columns], [self.blocks[j] for j in columns]
        is_known = (cells == cells) | are_bounded(cells)
        share = GLANCE_ROWS / len(cells) if np.all(cells == cells) else 1.0
        own, rows, parts = np.concatenate(blocks), [], []
        for fold, distribution in self.folds:
            fold = fold[is_known[fold].any(axis=1)]
            fold = fold[random_rows(len(fold), int(np.ceil(share * len(fold))))]
            for part in row_slices(len(fold), self.encoder.width):
                Z, hidden = self.Z[fold[part]], np.zeros((len(fold[part]), self.encoder.width), bool)
                Z[:, own], hidden[:, own] = np.nan, True
                rows.append(fold[part])
                parts.append(Evidence.of(distribution.condition(Z, hidden), Z, self.encoder, blocks))
        order, fits = np.concatenate(rows), []
        for k, pieces in enumerate(zip(*parts, strict=True)):
            j, known = int(columns[k]), is_known[order, k]
            fit = self._fit_category if self.levels[j] else self._fit_quantity
            needed = [piece.without_other_cells() if self.seed is None else piece for piece in pieces]
            fits.append(fit(j, Evidence.joined(needed).rows(known), order[known]))
        return [fit for fit in fits if fit]

    def _fit_category(self, j: int, evidence: Evidence, rows: Ints) -> tuple[ColumnModel, float] | None:
        indicated, codes = self.encoder.state[self.blocks[j]], self.sample.X[rows, j].astype(np.int64)
        state = np.full(self.levels[j], len(indicated))
        state[indicated] = np.arange(len(indicated))
        targets = np.eye(len(indicated) + 1)[state[codes]]
        stack, best = self._stack(j, evidence, rows, targets, np.array([0.0, 1.0]))
        link, information = fit_level_link(state, best, codes, self.sample.weight[rows])
        return ColumnModel(j, link, stack), information

    def _fit_quantity(self, j: int, evidence: Evidence, rows: Ints) -> tuple[ColumnModel, float] | None:
        cells, weight, own = self.sample.X[rows, j], self.sample.weight[rows], self.blocks[j][0]
        if (margin := fit_margin(cells, weight, len(self.sample))) is None:
            return None
        centre, scale = float(self.encoder.centre[own]), float(self.encoder.scale[own])
        stack, best = None, evidence.guesses[0]
        if not np.isnan(cells).any():  # trees would never see what lies past a limit
            ends = (margin.values[[0, -1]] - centre) / scale
            stack, best = self._stack(j, evidence, rows, (cells[:, None] - centre) / scale, ends)
        link, information = fit_quantity_link(margin, centre, scale, evidence.prediction(best), cells, weight)
        return ColumnModel(j, link, stack), information

    def _stack(
        self, j: int, evidence: Evidence, rows: Ints, targets: Floats, ends: Floats
    ) -> tuple[Stack | None, Floats]:
        if self.seed is None or not len(rows):
            return None, evidence.guesses[0]
        rng = np.random.default_rng([self.seed, j])
        by_clusters = partial(self.clustering.guess, j, rows, targets) if self.clustering else None
        return fit_stack(evidence, targets, self.sample.weight[rows], ends, rng, by_clusters)
