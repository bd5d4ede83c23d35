"""Fills and draws for a table's gaps, in the table's own units.

A Gaussian belief predicts each gap from the rest of its row, and a stack may improve on that. A
link turns the prediction into a distribution over the values that the column can take. A row's gaps are drawn
one column after another, each given those already drawn, so no chain has to converge.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nanlearn.beliefs.belief import Belief
from nanlearn.beliefs.encoder import ABSENT, QUANTITY, Encoder
from nanlearn.beliefs.model import BeliefModel
from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.core.gaps import are_bounded, limits_of, with_fills
from nanlearn.core.truncated import truncated_quantile
from nanlearn.imputation.evidence import Evidence
from nanlearn.imputation.links import LevelLink, QuantityLink
from nanlearn.imputation.stack import Stack
from nanlearn.imputation.uncertainty import ParameterDraw, Uncertainty

MOST_ROUNDS = 64
"""Each round conditions the rows anew. In a wider table, a round draws several columns at once."""
SMALLEST_SHARE = 1e-12


def value_columns(encoder: Encoder, n_columns: int) -> list[Ints]:
    """For each column of the table, the encoded ones that hold its value rather than its absence."""
    encoded = np.flatnonzero((encoder.state == QUANTITY) | (encoder.state > ABSENT))
    sources = encoder.source[encoded]
    return np.split(
        encoded[np.argsort(sources, kind="stable")], np.bincount(sources, minlength=n_columns).cumsum()
    )[:-1]


def rounds_of(columns: Ints) -> list[Ints]:
    return [columns[first::MOST_ROUNDS] for first in range(min(len(columns), MOST_ROUNDS))]


@dataclass(frozen=True)
class ColumnModel:
    """How one column departs from the Gaussian belief."""

    column: int
    link: QuantityLink | LevelLink
    stack: Stack | None = None

    def best_guess(self, evidence: Evidence) -> Floats:
        return self.stack.predict(evidence) if self.stack else evidence.guesses[0]


@dataclass(frozen=True)
class Imputer:
    """levels : (d,), 0 for a quantity.
    fallback : (d,), the fill of a column that the encoder leaves out, being constant or empty.
    models : for each category, and for each quantity that is not taken to be normal.
    """

    beliefs: BeliefModel
    levels: Ints
    fallback: Floats
    models: tuple[ColumnModel, ...]
    uncertainty: Uncertainty

    def __post_init__(self) -> None:
        shapes = {self.levels.shape, self.fallback.shape, self.uncertainty.information.shape}
        if (
            len(shapes) > 1
            or self.levels.ndim != 1
            or np.any(self.beliefs.encoder.source >= len(self.levels))
        ):
            raise ValueError("An imputer's arrays do not agree.")
        categories = set(np.flatnonzero(self._is_encoded & (self.levels > 0)).tolist())
        if not (categories <= self._model_of.keys() and all(map(self._fits, self.models))):
            raise ValueError("An imputer's models do not fit its columns.")

    def _fits(self, model: ColumnModel) -> bool:
        if not (0 <= model.column < len(self.levels) and self._is_encoded[model.column]):
            return False
        encoder, block, link = self.beliefs.encoder, self._blocks[model.column], model.link
        if isinstance(link, LevelLink):
            n_guesses, n_outputs, sizes = 1, len(block) + 1, (len(link.state), len(link.parameters) - 2)
        else:
            n_guesses, n_outputs, sizes = len(block), 1, (0, 1)
        return (
            sizes == (self.levels[model.column], n_outputs)
            and bool(np.all((encoder.state[block] == QUANTITY) == isinstance(link, QuantityLink)))
            and (not model.stack or model.stack.fits(n_guesses, encoder, n_outputs))
        )

    def fill(self, rows: Rows, possible: bool) -> Floats:
        """(n, d): each category's likeliest level, and each quantity's mean.

        If `possible`, the mean gives way to the nearest value that they can take.
        """
        encoder, count = self.beliefs.encoder, self.beliefs.encoder.n_quantities
        Z, unavailable, gaps = encoder.encode(rows), encoder.unavailable(rows), np.isnan(rows.values)
        belief = self.beliefs.distribution.condition(Z, unavailable)
        fills = belief.mean[:, :count] * encoder.scale[:count]
        fills += encoder.centre[:count]
        if not np.array_equal(encoder.source[:count], np.arange(len(self.levels))):
            quantities, fills = fills, np.tile(self.fallback, (len(rows), 1))
            fills[:, encoder.source[:count]] = quantities
        models = [model for model in self.models if gaps[:, model.column].any()]
        blocks = [self._blocks[model.column] for model in models]
        for model, evidence in zip(
            models, Evidence.of(belief, Z, encoder, blocks) if models else (), strict=True
        ):
            j, link = model.column, model.link
            at = np.flatnonzero(gaps[:, j])
            fills[at, j] = self._best_values(model, evidence.rows(at))
            if isinstance(link, QuantityLink):
                if len(
                    at := at[are_bounded(rows.values[at, j])]
                ):  # the link wants the belief without the range
                    evidence = self._evidence(Z[at], None if unavailable is None else unavailable[at], [j])[
                        1
                    ][0]
                    fills[at, j] = link.mean(
                        evidence.prediction(model.best_guess(evidence)), rows.values[at, j]
                    )
                if possible:
                    fills[:, j] = link.margin.within(
                        link.margin.nearest_possible(fills[:, j]), fills[:, j], rows.values[:, j]
                    )
        return with_fills(rows.values, fills)

    def draw(
        self, rows: Rows, parameters: ParameterDraw, rng: np.random.Generator, offsets: Floats
    ) -> Floats:
        """(n, d): one draw of the gaps. Given the `parameters`, rows are independent.

        offsets : (d,), added to a quantity's gaps, or to the log-odds of a yes/no column's second value.
        """
        from scipy.special import ndtr

        encoder, gaps = self.beliefs.encoder, np.isnan(rows.values)
        Z, unavailable = encoder.encode(rows), encoder.unavailable(rows)
        drawn = np.where(gaps & ~self._is_encoded, self.fallback, rows.values)
        for columns in self._rounds:
            if not len(at := np.flatnonzero(gaps[:, columns].any(axis=1))):
                continue
            belief, evidences = self._evidence(
                Z[at], None if unavailable is None else unavailable[at], columns
            )
            joint = belief.draw(rng) - belief.mean if len(columns) > 1 else None
            for j, evidence in zip(columns.tolist(), evidences, strict=True):
                own = np.flatnonzero(gaps[at, j])
                evidence, cells = evidence.rows(own), rows.values[at[own], j]
                if self.levels[j]:
                    drawn[at[own], j] = self._draw_levels(j, evidence, parameters, rng, offsets[j])
                else:
                    shares = (
                        rng.random(len(own))
                        if joint is None
                        else ndtr(joint[own, self._blocks[j][-1]] / evidence.sd)
                    )
                    shares = shares.clip(SMALLEST_SHARE, 1 - SMALLEST_SHARE)
                    drawn[at[own], j] = self._draw_quantities(
                        j, evidence, cells, parameters, shares, rng, offsets[j]
                    )
            encoded = np.concatenate([self._blocks[j] for j in columns])
            Z[np.ix_(at, encoded)] = encoder.encode(Rows(drawn[at]))[:, encoded]
        return drawn

    @cached_property
    def yes_no(self) -> dict[int, tuple[float, ...]]:
        """The two values of each column that takes only two."""
        pairs = dict.fromkeys(np.flatnonzero(self.levels == 2).tolist(), (0.0, 1.0))
        margins = {m.column: m.link.margin for m in self.models if isinstance(m.link, QuantityLink)}
        return pairs | {j: tuple(m.piles) for j, m in margins.items() if m.is_discrete and len(m.piles) == 2}

    @property
    def mean(self) -> Floats:
        """(d,), NaN for a category. For an encoder with linear margins."""
        encoder, count = self.beliefs.encoder, self.beliefs.encoder.n_quantities
        mean = np.where(self.levels > 0, np.nan, self.fallback)
        mean[encoder.source[:count]] = (encoder.centre + encoder.scale * self.beliefs.distribution.mean)[
            :count
        ]
        return mean

    @property
    def covariance(self) -> Floats:
        """(d, d), NaN for a category. For an encoder with linear margins."""
        encoder, count = self.beliefs.encoder, self.beliefs.encoder.n_quantities
        covariance = np.where((self.levels[:, None] + self.levels) > 0, np.nan, 0.0)
        scaled = self.beliefs.distribution.covariance * np.outer(encoder.scale, encoder.scale)
        covariance[np.ix_(encoder.source[:count], encoder.source[:count])] = scaled[:count, :count]
        return covariance

    @cached_property
    def _blocks(self) -> list[Ints]:
        return value_columns(self.beliefs.encoder, len(self.levels))

    @cached_property
    def _is_encoded(self) -> Bools:
        return np.array([len(block) > 0 for block in self._blocks])

    @cached_property
    def _model_of(self) -> dict[int, ColumnModel]:
        return {model.column: model for model in self.models}

    @cached_property
    def _rounds(self) -> list[Ints]:
        """The best known columns come first, as they do when gaps are nested."""
        order = np.argsort(-self.uncertainty.information, kind="stable")
        return rounds_of(order[self._is_encoded[order]])

    def _evidence(
        self, Z: Floats, unavailable: Bools | None, columns: Iterable[int]
    ) -> tuple[Belief, list[Evidence]]:
        """The belief without the ranges of these columns' own cells, which are erased from Z."""
        blocks = [self._blocks[j] for j in columns]
        own = np.concatenate(blocks)
        Z[:, own] = np.where(np.isnan(Z[:, own]), np.nan, Z[:, own])
        belief = self.beliefs.distribution.condition(Z, unavailable)
        return belief, Evidence.of(belief, Z, self.beliefs.encoder, blocks)

    def _best_values(self, model: ColumnModel, evidence: Evidence) -> Floats:
        best, link = model.best_guess(evidence), model.link
        if isinstance(link, LevelLink):
            return link.likeliest(link.logits(best)[:, link.state]).astype(float)
        if model.stack is None and self.beliefs.encoder.knots.size:  # the guess is of a transformed column
            return link.mean(evidence.prediction(best), np.full(len(best), np.nan))
        return (link.centre + link.scale * best[:, 0]).clip(*link.margin.values[[0, -1]])

    def _draw_levels(
        self, j: int, evidence: Evidence, parameters: ParameterDraw, rng: np.random.Generator, offset: float
    ) -> Floats:
        model, shares = self._model_of[j], self.beliefs.encoder.centre[self._blocks[j]]
        assert isinstance(model.link, LevelLink)
        logits = model.link.logits(model.best_guess(evidence))
        logits += parameters.shifts(j, evidence.filled, np.append(shares, 1 - shares.sum()).clip(0))
        logits = logits[:, model.link.state] + rng.gumbel(size=(len(logits), self.levels[j]))
        logits[:, -1] += offset
        return model.link.likeliest(logits).astype(float)

    def _draw_quantities(
        self,
        j: int,
        evidence: Evidence,
        cells: Floats,
        parameters: ParameterDraw,
        shares: Floats,
        rng: np.random.Generator,
        offset: float,
    ) -> Floats:
        """The quantiles at `shares` of these gaps."""
        from scipy.special import log_ndtr, logit

        shift, stretch = parameters.shifts(j, evidence.filled, np.ones(1))[:, 0], parameters.stretch(j)
        offsets = offset * ~are_bounded(cells)  # a range already says why its cell is missing
        if (model := self._model_of.get(j)) is None:
            encoder, own = self.beliefs.encoder, self._blocks[j][0]
            mean = encoder.centre[own] + encoder.scale[own] * (evidence.filled[:, own] + evidence.sd * shift)
            sd = np.maximum(encoder.scale[own] * evidence.sd * stretch, np.finfo(float).tiny)
            low, high = ((end - mean) / sd for end in limits_of(cells))
            return mean + sd * truncated_quantile(low, high, shares) + offsets
        link = model.link
        assert isinstance(link, QuantityLink)
        mean, sd = link.normal(evidence.prediction(model.best_guess(evidence)))
        mean = mean + sd * shift
        if j in self.yes_no:
            no, yes = self.yes_no[j]
            score = (mean - link.margin.scores[1]) / sd
            return np.where(log_ndtr(score) - log_ndtr(-score) + offset + logit(shares) > 0, yes, no)
        values = link.quantile(mean, sd * stretch, cells, shares)
        return link.margin.within(link.margin.shifted(values, offsets, rng), values, cells)
