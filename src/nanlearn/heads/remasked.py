"""Trees for rows with an unavailable cell, grown on copies of the rows in which cells were made so.

The belief predicts a lost cell linearly from the others. These trees can use the others in any way. They fit
rows with no such cell worse than the usual trees do, so they serve only as a fallback.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from nanlearn.core.chunks import even_slices
from nanlearn.core.data import Bools, Rows
from nanlearn.heads.booster import Booster, lay_out
from nanlearn.heads.head import SMALL_BATCH_ROWS, ConditionedRows, Training
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.spec import Stages
from nanlearn.heads.tree_features import tree_features
from nanlearn.heads.trees import CORRECTING, TreeHead, boosting_stages

COPIES, MOST_ROWS = 5, 30_000


def remasked_stages(
    training: Training, base: LinearHead, *, outages: Callable[[int, np.random.Generator], Bools]
) -> Stages:
    """outages : draws the cells to blank in a number of rows."""
    reader, columns = tree_features(training, base)
    n_rows, rng = len(training.data), np.random.default_rng(training.seed)
    copied = np.resize(rng.permutation(n_rows), max(n_rows, min(COPIES * n_rows, MOST_ROWS)))
    data, columns = training.data[copied], columns.take(copied, axis=1)
    offsets, coded = (
        np.empty((len(data), training.family.n_scores)),
        len(reader.direct) + np.arange(len(reader.coded)),
    )
    for part in even_slices(len(data), SMALL_BATCH_ROWS):
        lost = outages(len(data.y[part]), rng)
        given = ConditionedRows.of(Rows(data.X[part]).blank(lost), training.fit.model)
        features, offsets[part] = reader.at_mean(given).values.T, base.scores(given)
        # A level that is still there keeps its cross-fitted encoding.
        features[coded] = np.where(lost[:, reader.coded].T, features[coded], columns[coded, part])
        columns[:, part] = features
    parameters = CORRECTING.suited_to(len(data), 1)
    layouts = lay_out(columns, len(columns), training.seed)
    booster = Booster(layouts, data, offsets, training.family, parameters, training.seed)
    return boosting_stages(booster, partial(TreeHead, base, base, base.intercept, reader, draws=None))
