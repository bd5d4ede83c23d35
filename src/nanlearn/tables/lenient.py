"""A schema for watching rows, where a cell that `predict` would refuse is one more thing to count."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from nanlearn.core.data import Floats, Rows
from nanlearn.tables.column import Column
from nanlearn.tables.messages import listing, notice
from nanlearn.tables.schema import Schema
from nanlearn.tables.text.reading import UNREADABLE_CELL


def lenient(schema: Schema) -> Schema:
    """The same, but it discards infinite values, and text among numbers, with a notice."""
    columns = tuple(_LenientColumn(**_fields(column)) for column in schema.columns)
    return replace(_LenientSchema(**_fields(schema)), columns=columns)


class _LenientColumn(Column):
    is_lenient = True


class _LenientSchema(Schema):
    def encode(self, table: Any, unavailable: Any = None) -> Rows:
        rows = super().encode(table, unavailable)
        cells = rows.values.view(np.int64) == np.float64(UNREADABLE_CELL).view(np.int64)
        if not cells.any():
            return rows
        return Rows(
            rows.values, cells if rows.unavailable is None else cells | rows.unavailable, rows.doubted
        )

    def with_coded_gaps(self, values: Floats) -> Floats:
        values = super().with_coded_gaps(values)
        if not (is_infinite := np.isinf(values)).any():
            return values
        names = listing(self.names[j] for j in np.flatnonzero(is_infinite.any(axis=0)))
        notice(f"Infinite values in {names}, which predict would refuse, count as not believed.")
        return np.where(is_infinite, UNREADABLE_CELL, values)


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
