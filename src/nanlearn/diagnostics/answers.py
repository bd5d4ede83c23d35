"""What the diagnostics share at their two ends: what they are given, and the table they return."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nanlearn.core.data import Floats, Ints
from nanlearn.core.errors import InputError
from nanlearn.models import Model
from nanlearn.streams.sources import is_source
from nanlearn.tables import Target, frame_like
from nanlearn.tables.messages import listing, quoted
from nanlearn.tables.names import label as spelling

Record = dict[str, Any]
"""One line of an answer, in values that JSON can hold."""


def model_of(estimator: Any) -> Model:
    model = getattr(estimator, "model_", estimator)
    if not isinstance(model, Model):
        raise InputError(
            f"This takes a fitted nanlearn regressor or classifier, which this {type(estimator).__name__} "
            "is not. Fit one, or load one from a model file."
        )
    return model


def held_table(X: Any) -> Any:
    """`X`, unless it is a path or a Dask dataframe, which only the estimators stream."""
    if is_source(X):
        raise InputError(
            f"This takes a table in memory, but X is a {type(X).__name__} that stands for one. "
            "Read it into a dataframe first, or use the command line."
        )
    return X


def followed_outputs(target: Target, outputs: Floats, label: Any) -> Ints:
    """For each row, the column of `outputs` to speak of: that of `label`, or else the likeliest."""
    if label is None:
        return outputs.argmax(axis=1)
    labels = [spelling(text) for text in target.labels]
    if spelling(label) not in labels:
        way_out = f"Choose among {listing(labels)}." if labels else "It predicts a quantity: leave it out."
        raise InputError(f"label (--label) is {quoted(label)}, which is no class of this model. {way_out}")
    return np.full(len(outputs), labels.index(spelling(label)))


def texts(choices: Sequence[str], chosen: Ints) -> pa.Array:
    """A column of text, typed as such even when it has no rows."""
    return pa.array(choices, pa.string()).take(chosen)


def records_frame(records: Sequence[Record], like: Any) -> Any:
    return frame_like({name: pa.array([record[name] for record in records]) for name in records[0]}, like)
