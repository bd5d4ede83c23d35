"""The features that trees read: filled quantities, missing indicators and target-encoded categories."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.encoder import ABSENT, FIRST_KIND, Encoder
from nanlearn.core.data import Bools, Floats, Ints, Rows, Singles
from nanlearn.heads.draws import Draws
from nanlearn.heads.forest import Features
from nanlearn.heads.head import ConditionedRows, Training
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.pairs import Pairs, find_pairs

FEWEST_GAPS = 20
"""With fewer gaps, a tree cannot learn where to send a gap, and the belief's fill serves better."""
MAX_DIRECT = 400
"""With more encoded columns than this, trees read those most correlated with the target."""
PRIOR_ROWS = 5.0
CROSS_FITS = 8
MANY_LEVELS = 4
FEW_LEVELS, FEW_ROWS = 8, 20
"""In a category with more levels, those with fewer rows are cross-fitted. That would blur the others."""
PRINCIPAL_AXES, STRONGEST_COLUMNS, AXES_ROWS = 4, 8, 4000
_NAN_IF = np.array([0, np.nan], np.float32)


class Drawn(NamedTuple):
    """The rows with an unavailable cell, their draws less their fills, (draws, rows, D), and features."""

    rows: Ints
    deviations: Floats
    features: Features


@dataclass(frozen=True)
class TreeFeatures:
    """The features are the `direct` encoded columns, one for each `coded` table column, the `pairs`, then
    `projections`.

    A coded feature is a quantity's missing indicator, or a category's target encoding or level number. It is
    `effects[starts[c] + state]`, where the state is 0 if absent, else 1 for a quantity or 1 + the level.
    For an unavailable cell it is the expected value, `encoded_row @ loadings + mean_effects`.

    nan_features, nan_indicators : each of the first is NaN where the matching missing indicator is set.
    """

    direct: Ints
    coded: Ints
    is_category: Bools
    starts: Ints
    effects: Floats
    loadings: Floats
    mean_effects: Floats
    nan_features: Ints
    nan_indicators: Ints
    projections: Floats
    pairs: Pairs

    @property
    def width(self) -> int:
        return len(self.direct) + len(self.coded) + len(self.pairs) + self.projections.shape[1]

    def at_mean(self, given: ConditionedRows) -> Features:
        return Features(self.of(given.rows, given.belief.mean))

    def drawn(self, given: ConditionedRows, draws: Draws) -> Drawn | None:
        """None if no row has an unavailable cell."""
        rows, mean = given.rows, given.belief.mean
        if rows.unavailable is None:
            return None
        lost = rows.unavailable[:, given.source]
        if not len(hit := np.flatnonzero(lost.any(axis=1))):
            return None
        deviations = given.belief.deviations(draws.noise(2 * mean.shape[1]))[hit].transpose(2, 0, 1)
        deviations = np.multiply(deviations, lost[hit], order="C")
        features = self.of(rows[hit], mean[hit] + deviations, draws)
        return Drawn(hit, deviations, Features(features.reshape(-1, features.shape[2])))

    def of(self, rows: Rows, encoded: Floats, draws: Draws | None = None) -> Singles:
        """`encoded` is a belief's mean, (n, D), or `draws` from it, (draws, n, D). So is the result."""
        n_direct, n_coded = len(self.direct), len(self.coded)
        n_own = n_direct + n_coded + len(self.pairs)
        features = np.empty((*encoded.shape[:-1], self.width), np.float32)
        direct, coded = features[..., :n_direct], features[..., n_direct : n_direct + n_coded]
        direct[:] = encoded.take(self.direct, axis=-1)
        coded[:] = self.effects.take(self.starts + self.states(rows.values))
        if len(self.pairs):
            features[..., n_direct + n_coded : n_own] = self.pairs.of(rows, draws)
        features[..., n_own:] = encoded @ self.projections
        if rows.unavailable is not None:
            unavailable = rows.unavailable.take(self.coded, axis=1)
            affected = np.flatnonzero(unavailable.any(axis=0))
            expected = encoded @ self.loadings[:, affected] + self.mean_effects[affected]
            coded[..., affected] = np.where(unavailable[:, affected], expected, coded[..., affected])
        if len(self.nan_features):
            # Adding NaN or 0 is quicker than choosing, which would branch at random.
            is_set = features.take(self.nan_indicators, axis=-1) > 0.5
            features[..., self.nan_features] += _NAN_IF.take(is_set.view(np.uint8))
        return features

    def states(self, values: Floats) -> Ints:
        return np.fmax(values.take(self.coded, axis=1) * self.is_category + 1, 0).astype(np.int64)


def fit_tree_features(
    training: Training, base: LinearHead, without: int | None = None
) -> tuple[TreeFeatures, Singles]:
    """The features of every column but `without`, and those of the training rows, (features, n).

    In the training rows, rare levels are encoded from other folds, so that y does not leak.
    """
    X, y, weight = training.data.X, training.data.y, training.data.weight
    encoder = training.fit.model.encoder
    levels, direct = np.array(training.task.levels), _direct_columns(training)
    direct = direct[encoder.source[direct] != without]
    given, sampled_y, _ = training.sample
    residuals = training.family.derivatives(sampled_y, given.once(base.scores))[0]
    pairs = find_pairs(given.rows.values, encoder.source[: encoder.n_quantities], residuals)
    projections = _projections(training, base) if without is None else base.slopes[:, :0]
    pairs = pairs.among((pairs.first != without) & (pairs.second != without))
    is_read = np.isin(np.arange(len(levels)), encoder.source[direct])
    flagged = np.flatnonzero(is_read & (levels == 0) & (np.isnan(X).sum(axis=0) >= FEWEST_GAPS))
    summary = training.family.joint_columns(y)
    categories = np.flatnonzero(levels > (0 if summary.shape[1] == 1 else np.inf))
    categories = categories[categories != without]
    # Levels with like effects may differ in how other columns act, so their numbers are a feature too.
    coded = np.concatenate([flagged, categories, categories[levels[categories] > MANY_LEVELS]])
    n_effects = len(flagged) + len(categories)
    sizes = np.maximum(levels[coded], 1) + 1
    starts = np.cumsum(sizes) - sizes
    # A column with many gaps comes twice: filled, and with its gaps as NaN.
    twice = direct[np.isin(encoder.source[direct], flagged)]
    nan_features, direct = len(direct) + np.arange(len(twice)), np.append(direct, twice)
    # Kinds of gap, and gaps that matter though they are few, have indicators that no other feature replaces.
    is_flag = (encoder.state == ABSENT) & (levels[encoder.source] == 0) & ~np.isin(encoder.source, flagged)
    is_extra = (is_flag | (encoder.state <= FIRST_KIND)) & (encoder.source != without)
    direct = np.append(direct, np.setdiff1d(np.flatnonzero(is_extra), direct))
    nan_indicators = len(direct) + np.searchsorted(flagged, encoder.source[direct[nan_features]])
    effects, loadings = np.zeros(sizes.sum()), np.zeros((encoder.width, len(coded)))
    mean_effects = np.zeros(len(coded))
    lookup = levels[coded] > 0, starts, effects, loadings, mean_effects
    reader = TreeFeatures(direct, coded, *lookup, nan_features, nan_indicators, projections, pairs)

    y = summary.sum(axis=1)
    states, centred = reader.states(X), y - np.average(y, weights=weight)
    for c, column in enumerate(coded.tolist()):
        if not levels[column]:
            own: Floats = np.array([1.0, 0.0])
        elif c < n_effects:
            own = _effects(states[:, c], centred, weight, sizes[c])
        else:
            own = np.linspace(-1, 1, sizes[c])
        effects[starts[c] : starts[c] + sizes[c]] = own
        mean_effects[c] = np.average(own[states[:, c]], weights=weight)
        block, loadings[block, c] = _loadings(encoder, column, own, states[:, c], weight)

    columns, start = np.empty((reader.width, len(y)), np.float32), 0
    for given, part, _ in training.in_memory.chunks:
        columns[:, start : (start := start + len(part))] = reader.of(given.rows, given.belief.mean).T
    fold = np.random.default_rng(training.seed).integers(CROSS_FITS, size=len(y))
    for c in np.flatnonzero(levels[coded[:n_effects]] > FEW_LEVELS).tolist():
        is_rare = np.bincount(states[:, c])[states[:, c]] < FEW_ROWS
        for k in np.unique(fold[is_rare]).tolist():
            hit = is_rare & (fold == k)
            others = _effects(states[:, c], centred, weight * (fold != k), sizes[c])
            columns[len(direct) + c, hit] = others[states[hit, c]]
    return reader, columns


def _projections(training: Training, base: LinearHead) -> Floats:
    """Directions that splits on single columns cannot follow.

    They are the linear fit's, the quantities' principal axes, and one for each of the columns that matter
    most: a quantity's departure from what the others predict of it, or a category's part of the linear fit.
    """
    filled, encoder = training.sample.given.belief.mean[:AXES_ROWS], training.fit.model.encoder
    n_quantities = min(encoder.n_quantities, MAX_DIRECT)
    centred = filled[:, :n_quantities] - filled[:, :n_quantities].mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    own = axes[:, ::-1][:, : min(PRINCIPAL_AXES, max(n_quantities - 1, 0))]
    if n_quantities > 2:
        precision = axes / (variances + 0.01) @ axes.T
        strongest = np.argsort(-np.linalg.norm(base.slopes[:n_quantities], axis=1))[:STRONGEST_COLUMNS]
        own = np.hstack([own, (precision / precision.diagonal())[:, strongest]])
    categories = np.flatnonzero(np.array(training.task.levels) > MANY_LEVELS)
    parts = base.slopes[:, :1] * (encoder.source[:, None] == categories)
    strongest = np.argsort(-np.var(filled @ parts, axis=0))[:STRONGEST_COLUMNS]
    return np.hstack(
        [base.slopes, np.pad(own, [(0, encoder.width - n_quantities), (0, 0)]), parts[:, strongest]]
    )


def _direct_columns(training: Training) -> Ints:
    """The quantities. With several scores, no one number encodes a level, so the levels' indicators too."""
    (given, y, _), encoder = training.sample, training.fit.model.encoder
    direct = np.arange(encoder.n_quantities)
    if training.family.n_scores > 1:
        direct = np.append(direct, np.flatnonzero(np.array(training.task.levels)[encoder.source] > 0))
    if len(direct) <= MAX_DIRECT:
        return direct
    columns, targets = given.belief.mean[:, direct], training.family.ideal_outputs(y)
    covariances = columns.T @ (targets - targets.mean(axis=0))
    relevance = np.linalg.norm(covariances, axis=1) / (columns.std(axis=0) + 1e-12)
    return np.sort(direct[np.argsort(-relevance)[:MAX_DIRECT]])


def _effects(states: Ints, centred: Floats, weight: Floats, size: int) -> Floats:
    """Each state's mean of the centred target, shrunk toward 0."""
    return np.bincount(states, weight * centred, size) / (np.bincount(states, weight, size) + PRIOR_ROWS)


def _loadings(
    encoder: Encoder, column: int, effects: Floats, states: Ints, weight: Floats
) -> tuple[Ints, Floats]:
    """The column's indicators, and the effect of each relative to the mean of the states without one."""
    block = np.flatnonzero((encoder.source == column) & (encoder.state >= ABSENT))
    indicated = encoder.state[block] + 1
    shares = np.bincount(states, weight, len(effects))
    shares[indicated] = 0
    return block, effects[indicated] - shares @ effects / (shares.sum() + 1e-300)
