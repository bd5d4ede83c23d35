"""What a model knows of its table: fixed at fit, and applied to every later one."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.core.errors import InputError
from nanlearn.tables.cells import QUANTITIES, refuse_infinite
from nanlearn.tables.column import Column
from nanlearn.tables.frames import Frame, open_frame, table_like
from nanlearn.tables.messages import listing
from nanlearn.tables.names import as_list, match_columns, select
from nanlearn.tables.scans import side_by_side, surprises

_DECLARED, _UNSEEN, _NEW, _OUTSIDE = 1, 2, 3, 4
_FLAGS = {_DECLARED: "unavailable", _UNSEEN: "unseen gap", _NEW: "new level", _OUTSIDE: "out of range"}
_FAR = 0.5
"""A value is out of range when it lies beyond training's range by this share of that range."""

_RARE_GAPS, _RARE_RATE = 20, 0.02
"""Gaps that are fewer than both are too few to learn what one means."""

DRIFT_ROWS = 20
_DRIFT_RATE, _DRIFT_ERRORS = 0.2, 4.0
_LACKING, _UNREAD = -1, -2


class _Encoded(NamedTuple):
    values: Floats
    declared: Bools | None
    new_levels: dict[int, Bools]


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads. Made by `infer_schema`.

    Attributes
    ----------
    columns : tuple of Column
        In the order of the encoded array.
    input_names : tuple of str
        Every column of the training table, those left out included. An array's are "x0", "x1" and so on.
    named : bool
        Whether the training table had names. Columns match by name when both tables have them.
    n_rows : int
        The rows of the training table.
    trusts_rare_gaps : bool
        Whether even one gap in training makes a column's later gaps absent instead of unavailable.
    """

    columns: tuple[Column, ...]
    input_names: tuple[str, ...]
    named: bool
    n_rows: int
    trusts_rare_gaps: bool = False

    def __post_init__(self) -> None:
        if not self.columns or not set(self.names) <= set(self.input_names) or self.n_rows < 1:
            raise ValueError("A schema needs rows, and columns that are among its input names.")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """Each column's number of levels, 0 for a quantity."""
        return tuple(len(column.levels) for column in self.columns)

    @cached_property
    def _positions(self) -> list[int]:
        return match_columns(self.names, self.input_names)

    @cached_property
    def _is_plain(self) -> bool:
        return all(column.is_plain for column in self.columns)

    @cached_property
    def gap_rates(self) -> Floats:
        return np.array([column.gap_rate for column in self.columns])

    @cached_property
    def _complete(self) -> Bools:
        """Columns with no gap in training, or too few to learn what one means."""
        rates = self.gap_rates
        return rates == 0 if self.trusts_rare_gaps else rates < min(_RARE_RATE, _RARE_GAPS / self.n_rows)

    def encode(self, table: Any, unavailable: Any = None) -> Rows:
        """The table as numbers.

        Parameters
        ----------
        table : array, list of rows, or dataframe
        unavailable : column names, or a boolean array shaped like the table
            Cells whose values are to be disregarded and whose gaps say nothing about the row. A column
            named here may be lacking from the table.

        Returns
        -------
        Rows
            New levels and gaps in columns that had (next to) none in training are unavailable too. The values
            may share memory with the table.
        """
        values, cells, new_levels = self._read(table, unavailable)
        infinite, unseen = surprises(values, self._complete)
        if infinite:
            j = int(np.isinf(values).any(axis=0).argmax())
            refuse_infinite(values[:, j], self.names[j])
        if not (unseen or new_levels or cells is not None):
            return Rows(values)
        gaps = np.isnan(values) & self._complete
        for j, new in new_levels.items():
            gaps[:, j] |= new
        return Rows(values, gaps if cells is None else gaps | cells)

    def flags(self, table: Any, unavailable: Any = None) -> list[str]:
        """For each row, what about it training never showed, or "".

        A text such as "unseen gap: sbp; new level: drug; out of range: age, bmi". Declared cells are
        listed after "unavailable".
        """
        values, declared, new_levels = self._read(table, unavailable)
        marks = np.uint8(_UNSEEN) * (np.isnan(values) & self._complete)
        for j, new in new_levels.items():
            marks[new, j] = _NEW
        low, high = self._usual_range
        marks[(values < low) | (values > high)] = _OUTSIDE
        if declared is not None:
            marks[declared] = _DECLARED
        texts, flagged = np.full(len(values), "", object), marks.any(axis=1)
        as_bytes = marks[flagged].view(f"V{len(self.columns)}").ravel().tolist()
        texts[flagged] = list(map(cache(self._describe), as_bytes))
        return texts.tolist()

    def gap_counts(self, rows: Rows) -> Ints:
        """(2, d): each column's gaps, and the cells that they are counted among. Batches' counts add up."""
        gaps = np.isnan(rows.values)
        if rows.unavailable is None:
            return np.array([gaps.sum(axis=0), np.full(len(self.columns), len(rows))])
        # Where training had gaps, an unavailable cell was declared or is a new level: neither is news.
        counted = ~rows.unavailable | self._complete
        return np.array([(gaps & counted).sum(axis=0), counted.sum(axis=0)])

    def drift(self, gap_counts: Ints, unavailable: Any = None) -> list[int]:
        """The columns whose gap rate is 20 points and four standard errors from training's.

        Those in `unavailable`, as given to `encode`, are passed over. So is a batch under 20 rows.
        """
        before, n = self.gap_rates, np.maximum(gap_counts[1], 1)
        now = gap_counts[0] / n
        pooled = (before * self.n_rows + now * n) / (self.n_rows + n)
        error = np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / self.n_rows))
        drifted = np.abs(now - before) >= np.maximum(_DRIFT_RATE, _DRIFT_ERRORS * error)
        drifted &= (n >= DRIFT_ROWS) & np.array([column.kind != "empty" for column in self.columns])
        if _is_mask(unavailable):
            drifted &= ~self._complete
        else:
            drifted[self._declared_columns(unavailable)] = False
        return np.flatnonzero(drifted).tolist()

    def decode(self, values: Floats, like: Any) -> Any:
        """A filled array as the same kind of table as `like`, the table that it was encoded from.

        It has the columns in `names`. Codes become levels again, and seconds become dates or times.
        """
        frame = open_frame(like)
        if frame.names is None and all(frame.numeric) and all(c.kind == "number" for c in self.columns):
            return values
        columns = {
            column.name: column.decode(values[:, k], frame.cells(j) if j >= 0 else None)
            for k, (column, j) in enumerate(zip(self.columns, self._locate(frame), strict=True))
        }
        return table_like(columns, like)

    @cached_property
    def _usual_range(self) -> tuple[Floats, Floats]:
        ranges = [(c.low, c.high) if c.kind in QUANTITIES else (-np.inf, np.inf) for c in self.columns]
        low, high = np.array(ranges).T
        return low - _FAR * (high - low), high + _FAR * (high - low)

    def _describe(self, marks: bytes) -> str:
        return "; ".join(
            f"{flag}: {', '.join([name for name, m in zip(self.names, marks, strict=True) if m == mark])}"
            for mark, flag in _FLAGS.items()
            if mark in marks
        )

    def _locate(self, frame: Frame) -> list[int]:
        """Where each column is in the frame, or `_LACKING`."""
        if frame.names == self.input_names:
            return self._positions
        if frame.names is not None:
            positions = match_columns(self.names, frame.names)
            if self.named or min(positions) >= 0:
                return positions
        if frame.shape[1] != len(self.input_names):
            raise InputError(
                f"X has {frame.shape[1]} features, but nanlearn is expecting {len(self.input_names)} "
                "features as input. Without names, columns match by position: give them all, in training's "
                "order, with NaN where one was not measured."
            )
        return self._positions

    def _declared_columns(self, unavailable: Any) -> list[int]:
        chosen = set(select(unavailable, self.input_names, "unavailable (--unavailable)"))
        return [k for k, j in enumerate(self._positions) if j in chosen]

    def _declared_cells(self, unavailable: Any, frame: Frame, positions: list[int]) -> Bools:
        if not _is_mask(unavailable):
            columns = np.zeros(len(self.columns), bool)
            columns[self._declared_columns(unavailable)] = True
            return np.broadcast_to(columns, (frame.shape[0], len(columns)))
        mask, marks = np.asarray(unavailable), open_frame(unavailable) if np.ndim(unavailable) == 2 else None
        if mask.shape not in (frame.shape, frame.shape[1:]):
            raise InputError(
                f"unavailable has shape {mask.shape}, but the table has shape {frame.shape}. "
                "Give a boolean array shaped like the table, or column names."
            )
        if marks and marks.names and frame.names and set(marks.names) == set(frame.names):
            mask = mask[:, match_columns(frame.names, marks.names)]
        return np.broadcast_to(mask.astype(bool), frame.shape)[:, positions] & (np.array(positions) >= 0)

    def _read(self, table: Any, unavailable: Any) -> _Encoded:
        frame = open_frame(table)
        positions = self._locate(frame)
        declared = None if unavailable is None else self._declared_cells(unavailable, frame, positions)
        is_mask = declared is not None and _is_mask(unavailable)
        if declared is not None and not is_mask:
            unread = set(self._declared_columns(unavailable))
            positions = [_UNREAD if k in unread else j for k, j in enumerate(positions)]
        if _LACKING in positions:
            lacking = [name for name, j in zip(self.names, positions, strict=True) if j == _LACKING]
            raise InputError(
                f"The model was fitted with {listing(lacking)}, which this table lacks. Check the spelling, "
                "or declare what was not measured with unavailable (--unavailable)."
            )
        values, new_levels = self._values(frame, positions)
        if declared is None or not declared.any():
            return _Encoded(values, None, new_levels)
        return _Encoded(np.where(declared, np.nan, values) if is_mask else values, declared, new_levels)

    def _values(self, frame: Frame, positions: list[int]) -> tuple[Floats, dict[int, Bools]]:
        """The cells at `positions`, where a negative one gives NaN, and each column's new levels."""
        row = frame.lone_row()
        if row is None and self._is_plain and all(frame.numeric) and min(positions) >= 0:
            return side_by_side(frame.numbers(positions)), {}
        read = [(k, j) for k, j in enumerate(positions) if j >= 0 and self.columns[k].kind != "empty"]
        encoded: dict[int, Any] = {}
        if row is not None:
            encoded = {k: cell for k, j in read if (cell := self.columns[k].encode_plain(row[j])) is not None}
        elif plain := {k: j for k, j in read if self.columns[k].is_plain and frame.numeric[j]}:
            encoded = dict(zip(plain, frame.numbers(list(plain.values())), strict=True))
        new_levels = {}
        for k, j in read:
            if k not in encoded:
                values, new = self.columns[k].encode(frame.cells(j))
                encoded[k] = values if row is None else values[0]
                if new is not None and new.any():
                    new_levels[k] = new
        if row is not None:
            return np.array([[encoded.get(k, np.nan) for k in range(len(positions))]], np.float64), new_levels
        gaps = np.broadcast_to(np.nan, frame.shape[0])
        return side_by_side([encoded.get(k, gaps) for k in range(len(positions))]), new_levels


def _is_mask(unavailable: Any) -> bool:
    if np.ndim(unavailable) == 2:
        return True
    items = as_list(unavailable)
    return bool(items) and all(isinstance(item, bool | np.bool_) for item in items)
