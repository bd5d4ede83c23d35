"""What a model knows of its table: fixed at fit, and applied to every later one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.chunks import even_slices
from nanlearn.core.data import Bools, Floats, Ints, Rows
from nanlearn.core.errors import InputError
from nanlearn.core.gaps import (
    DISCARDED_CELL,
    IGNORABLE,
    PLAIN,
    are_bounded,
    kinds_of,
    limits_of,
    never_negative,
    roles_of,
)
from nanlearn.core.jit import starts_interpreted
from nanlearn.screening.change import Tests, make_tests
from nanlearn.screening.fences import FarCells, Fences
from nanlearn.screening.reference import Reference
from nanlearn.screening.skips import Skip
from nanlearn.tables import flags, records, tags
from nanlearn.tables.cells import QUANTITIES, refuse_infinite
from nanlearn.tables.column import Column
from nanlearn.tables.frames import Frame, open_frame, positional_names
from nanlearn.tables.messages import cell_at, listing
from nanlearn.tables.names import as_list, match_columns, select
from nanlearn.tables.scans import side_by_side, surprises
from nanlearn.tables.text.gaps import KIND_NAMES

_LACKING, _UNREAD = -1, -2
_LARGEST = np.finfo(np.float64).max

ONLY_GAPS = ":gaps"
"""After a name in `unavailable`, it keeps the column's recorded values."""


class _Cells(NamedTuple):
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
        Whether the training table's names were text. Columns match by name when both tables have them.
    n_rows : int
        The rows that were learned from.
    fences : Fences, optional
        Which values to believe. Without them, all are.
    target_fences : Fences, optional
        The same for a target to regress, with relatives among the columns.
    target_codes : tuple of str
        Values of the target that mean a gap.
    n_left_out : int
        Training rows whose target was such a code, or was not believed.
    range_margin : float
        A value is flagged when it lies beyond training's range by this share of that range.
    reference : Reference, optional
        What later rows are tested against. Without it, only their gaps and flags are.
    limit_margin : float, optional
        If given, a bounded cell is read as a value past its limit by this share of training's range, but no
        more than halfway to 0.
    skips : tuple of Skip
        Where one column says that another does not apply.
    """

    columns: tuple[Column, ...]
    input_names: tuple[str, ...]
    named: bool
    n_rows: int
    fences: Fences | None = field(default=None, compare=False)
    target_fences: Fences | None = field(default=None, compare=False)
    target_codes: tuple[str, ...] = ()
    n_left_out: int = 0
    range_margin: float = 0.5
    reference: Reference | None = field(default=None, compare=False)
    limit_margin: float | None = None
    skips: tuple[Skip, ...] = ()

    def __post_init__(self) -> None:
        if not self.columns or not set(self.names) <= set(self.input_names) or self.n_rows < 1:
            raise ValueError("A schema needs rows, and columns that are among its input names.")
        if self.reference and len(self.reference.repeats) != len(self.columns):
            raise ValueError("A schema's reference does not fit its columns.")
        if not all(0 <= j < len(self.columns) for skip in self.skips for j in (skip.column, skip.decider)):
            raise ValueError("A schema's skips do not fit its columns.")
        for fences, width in (self.fences, len(self.columns)), (self.target_fences, 1):
            if fences and (
                len(fences.centre) != width
                or np.any(fences.relatives % len(self.columns) != fences.relatives)
            ):
                raise ValueError("A schema's fences do not fit its columns.")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """Each column's number of levels, 0 for a quantity."""
        return tuple(len(column.levels) for column in self.columns)

    @cached_property
    def gap_rates(self) -> Floats:
        """The share of each column that had no value in training, bounded cells included."""
        return np.array([column.gap_rate + column.bounded_rate for column in self.columns])

    @cached_property
    def batch_tests(self) -> Tests:
        return self.tests(in_order=False)

    def tests(self, *, in_order: bool) -> Tests:
        """Of whether later rows are like training's."""
        reference = self.reference or Reference.unknown(self.n_rows, len(self.columns))
        recorded = np.maximum((1 - self.gap_rates) * self.n_rows, 1)
        flag_rates = np.minimum([column.n_discarded for column in self.columns] / recorded, 1)
        return make_tests(reference, self.gap_rates, flag_rates, in_order=in_order).among(self.is_used)

    @cached_property
    def is_used(self) -> Bools:
        return np.array([column.kind != "empty" for column in self.columns])

    @cached_property
    def is_complete(self) -> Bools:
        """The columns whose empty cells are unavailable, as training had too few to learn what one means."""
        return np.array([column.gap_roles[:1] == (IGNORABLE,) for column in self.columns])

    def encode(self, table: Any, unavailable: Any = None) -> Rows:
        """The table as numbers.

        Parameters
        ----------
        table : array, list of rows, or dataframe
        unavailable : column names, or a boolean array shaped like the table
            Cells whose values are to be disregarded and whose gaps say nothing about the row. A column
            named here may be lacking from the table. "name:gaps" keeps the column's recorded values.

        Returns
        -------
        Rows
            New levels, values that are not believed, and gaps that training hardly showed are unavailable
            too. The values may share memory with the table.
        """
        values, declared, new_levels = self._read(table, unavailable)
        n_outside, n_watched, n_bounded = surprises(values, self._unquestioned, self._watched)
        values = self.with_ranges(values) if n_bounded else values
        far = self._far_cells(values) if n_outside else None
        if not (n_watched or far or new_levels or declared is not None):
            return Rows(values)
        cells = self._unseen_gaps(values) & ~are_bounded(values) if n_bounded else self._unseen_gaps(values)
        cells = cells if declared is None else cells | declared
        for j, new in new_levels.items():
            cells[:, j] |= new
        if not far:
            return Rows(values, cells if cells.any() else None)
        values, doubted, at = _own(values), np.full(values.shape, np.nan), (far.rows, far.columns)
        doubted[at] = np.where(far.is_sentinel, np.nan, values[at])
        values[at], cells[at] = DISCARDED_CELL, True
        return Rows(values, cells, doubted)

    def training_values(self, table: Any) -> Floats:
        """The table as numbers to learn from. Cells that `encode` would doubt or find new are discarded."""
        return self.believed(self._read(table, None).values)

    def believed(self, values: Floats) -> Floats:
        """The encoded values, with those that are not believed discarded."""
        if surprises(values, self._unquestioned, self._watched)[0] and (far := self._far_cells(values)):
            values = values.copy()
            values[far.rows, far.columns] = DISCARDED_CELL
        return values

    def with_coded_gaps(self, values: Floats) -> Floats:
        """The encoded values, with each code as the gap of its kind."""
        columns, codes, gaps = self._coded_gaps
        for part in even_slices(len(columns), values.shape[1]) if len(columns) else ():
            i, k = np.divmod(
                np.flatnonzero(values.take(columns[part], axis=1) == codes[part]), len(codes[part])
            )
            if len(i):
                values = values.copy()
                values[i, columns[part][k]] = gaps[part][k]
        if worded := self._worded_gaps:
            values = values.copy()
            for j, kind, coded in worded:
                values[kinds_of(values[:, j]) == kind, j] = coded
        return values

    def with_ranges(self, values: Floats) -> Floats:
        """The encoded values, with bounded cells cut off at 0 where their column never was negative.

        For a method that reads no ranges, each such cell gives way to one value in its range.
        """
        values = values.copy()
        for j in np.flatnonzero(are_bounded(values).any(axis=0)):
            column, rows = self.columns[j], np.flatnonzero(are_bounded(values[:, j]))
            cells = never_negative(values[rows, j]) if column.never_negative else values[rows, j]
            low, high = limits_of(cells)
            if (is_empty := low > high).any():
                i = is_empty.argmax()
                raise InputError(
                    f"{cell_at(column.name, f'<{round(high[i], 15) + 0:g}', int(rows[i]))}, but none of its "
                    "recorded values in training was negative, so that range excludes everything. Correct "
                    "the limit, or leave the cell empty."
                )
            if self.limit_margin is not None:
                step = np.minimum(self.limit_margin * (column.high - column.low), (high - low) / 2)
                cells = np.where(np.isfinite(high), high - step, low + step)
            values[rows, j] = cells
        return values

    def not_applicable(self, values: Floats, filled: Floats | None = None) -> Bools:
        """The gaps that do not apply to their rows, by their kind or because another column says so.

        filled : the same rows after imputation, whose fills then count as that column's word.
        """
        cells, kinds = np.zeros(values.shape, bool), kinds_of(values)
        for j in np.flatnonzero(kinds.any(axis=0)):
            cells[:, j] = np.isin(kinds[:, j], self.columns[j].inapplicable_kinds)
        for skip in self.skips:
            cells[:, skip.column] |= (values if filled is None else filled)[:, skip.decider] == skip.value
        return cells & np.isnan(values)

    @starts_interpreted
    def flags(self, table: Any, unavailable: Any = None) -> list[str]:
        """For each row, what about it training never showed, or "".

        A text such as "unseen gap: sbp; new level: drug; out of range: age, bmi". Declared cells are
        listed after "unavailable".
        """
        values, declared, new_levels = self._read(table, unavailable)
        unseen = self._unseen_gaps(values)
        unseen[unseen] = ~are_bounded(values[unseen])
        marks = np.uint8(flags.UNSEEN) * unseen
        if (given := open_frame(table).records) is not None:
            marks[records.omitted(given, self.names) & self.is_used & (marks == 0)] = flags.OMITTED
        for j, new in new_levels.items():
            marks[new, j] = flags.NEW
        low, high = self._usual_range
        marks[(values < low) | (values > high)] = flags.OUTSIDE
        if far := self._far_cells(values):
            marks[far.rows, far.columns] = flags.FAR
        if declared is not None:
            marks[declared] = flags.DECLARED
        return flags.in_words(marks, self.names)

    def locate_inputs(self, frame: Frame) -> list[int]:
        """Where each of `input_names` is in the frame, or a negative number."""
        located = self._locate(frame)
        if frame.names is not None and match_columns(self.names, frame.names) == located:
            return match_columns(self.input_names, frame.names)
        return list(range(len(self.input_names)))

    def declared_columns(self, unavailable: Any) -> tuple[list[int], list[int]]:
        """Of the columns that `unavailable` names, those lost whole and those in which only the gaps are."""
        if is_mask(unavailable):
            return [], []
        items = as_list(unavailable)
        partly = [item for item in items if str(item).endswith(ONLY_GAPS) and item not in self.input_names]
        whole = [item for item in items if item not in partly]
        return self._chosen(whole), self._chosen([item.removesuffix(ONLY_GAPS) for item in partly])

    def _chosen(self, names: list[Any]) -> list[int]:
        chosen = set(select(names, self.input_names, "unavailable (--unavailable)"))
        return [k for k, j in enumerate(self._positions) if j in chosen]

    @cached_property
    def _positions(self) -> list[int]:
        return match_columns(self.names, self.input_names)

    @cached_property
    def _is_numeric(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    @cached_property
    def _watched(self) -> Bools:
        """The columns in which a gap of some kind is unavailable."""
        return np.array([IGNORABLE in column.gap_roles for column in self.columns])

    @cached_property
    def _unquestioned(self) -> Floats:
        """(2, d), and finite, so that the pass that looks for far values finds infinite ones too."""
        everything = np.repeat([[-np.inf], [np.inf]], len(self.columns), axis=1)
        return (self.fences.unquestioned if self.fences else everything).clip(-_LARGEST, _LARGEST)

    @cached_property
    def _coded_gaps(self) -> tuple[Ints, Floats, Floats]:
        """For each code: its column, its value and its gap."""
        coded = [
            (j, *pair)
            for j, column in enumerate(self.columns)
            if column.missing_codes or column.found_codes
            for pair in column.coded_gaps.items()
        ]
        columns, codes, gaps = np.reshape(coded, (-1, 3)).T
        return columns.astype(np.int64), codes, gaps

    @cached_property
    def _worded_gaps(self) -> list[tuple[int, int, float]]:
        """Each column and kind that is read from words and has a code there, and that code's gap."""
        return [
            (j, kind, column.gap_of_kind(column.missing_codes.index(name) + 1))
            for j, column in enumerate(self.columns)
            for kind, name in KIND_NAMES.items()
            if column.kind == "number" and name in column.missing_codes
        ]

    @cached_property
    def _usual_range(self) -> tuple[Floats, Floats]:
        ranges = [(c.low, c.high) if c.kind in QUANTITIES else (-np.inf, np.inf) for c in self.columns]
        low, high = np.array(ranges).T
        return low - self.range_margin * (high - low), high + self.range_margin * (high - low)

    def _unseen_gaps(self, values: Floats) -> Bools:
        unseen = np.isnan(values) & self.is_complete
        if len(coded := self._coded_columns):
            cells = values[:, coded]
            unseen[:, coded] = np.where(
                kinds_of(cells) == PLAIN, unseen[:, coded], roles_of(cells) == IGNORABLE
            )
        return unseen

    @cached_property
    def _coded_columns(self) -> NDArray[np.intp]:
        """Those whose kinds of gap have different roles."""
        return np.flatnonzero([len(set(column.gap_roles)) > 1 for column in self.columns])

    def _far_cells(self, values: Floats) -> FarCells | None:
        """An infinite value is an error."""
        if (is_infinite := np.isinf(values)).any():
            j = int(is_infinite.any(axis=0).argmax())
            refuse_infinite(values[:, j], self.names[j])
        far = self.fences.far_cells(values, values) if self.fences else None
        return far if far and len(far.rows) else None

    def _locate(self, frame: Frame) -> list[int]:
        """Where each column is in the frame, or `_LACKING`."""
        if frame.names == self.input_names:
            return self._positions
        if frame.names is not None:
            positions = match_columns(self.names, frame.names)
            if (
                self.named
                or min(positions) >= 0
                or self.input_names != positional_names(len(self.input_names))
            ):
                return positions
        if frame.shape[1] != len(self.input_names):
            raise InputError(
                f"X has {frame.shape[1]} features, but nanlearn is expecting {len(self.input_names)} "
                "features as input. Without names, columns match by position: give them all, in training's "
                "order, with NaN where one was not measured."
            )
        return self._positions

    def _declared_cells(self, unavailable: Any, frame: Frame, positions: list[int]) -> Bools:
        mask, marks = np.asarray(unavailable), open_frame(unavailable) if np.ndim(unavailable) == 2 else None
        if mask.shape not in (frame.shape, frame.shape[1:]):
            raise InputError(
                f"unavailable has shape {mask.shape}, but the table has shape {frame.shape}. "
                "Give a boolean array shaped like the table, or column names."
            )
        if marks and marks.names and frame.names and set(marks.names) == set(frame.names):
            mask = mask[:, match_columns(frame.names, marks.names)]
        return np.broadcast_to(mask.astype(bool), frame.shape)[:, positions] & (np.array(positions) >= 0)

    def _read(self, table: Any, unavailable: Any) -> _Cells:
        frame = open_frame(table)
        positions = self._locate(frame)
        whole, partly = ([], []) if unavailable is None else self.declared_columns(unavailable)
        if _LACKING in positions:  # a row with no ID is someone new
            whole += [k for k, j in enumerate(positions) if j == _LACKING and self.columns[k].is_identifier]
        if whole:
            positions = [_UNREAD if k in whole else j for k, j in enumerate(positions)]
        if frame.records is not None and frame.names != self.input_names:
            records.check_keys(frame.records, frame.names or (), self.names, self.input_names)
        if _LACKING in positions and (frame.records is None or max(positions) < 0):
            self._refuse_lacking(positions)
        values, new_levels = self._values(frame, positions)
        for k, j in enumerate(positions) if frame.kind_names else ():
            if j in frame.kind_names and self.columns[k].kind == "number":
                values[:, k] = tags.as_declared(values[:, k], frame.kind_names[j], self.columns[k])
        values = self.with_coded_gaps(values)
        if unavailable is None and not whole:
            return _Cells(values, None, new_levels)
        if is_mask(unavailable):
            declared = self._declared_cells(unavailable, frame, positions)
            declared[:, whole] = True
            values = np.where(declared, np.nan, values)
        else:
            declared = np.zeros(values.shape, bool)
            declared[:, whole + partly] = np.isnan(named := values[:, whole + partly]) & ~are_bounded(named)
        return _Cells(values, declared if declared.any() else None, new_levels)

    def _refuse_lacking(self, positions: list[int]) -> None:
        needed = zip(self.columns, positions, strict=True)
        if lacking := [column.name for column, j in needed if j == _LACKING and column.kind != "empty"]:
            raise InputError(
                f"The model was fitted with {listing(lacking)}, which this table lacks. Check the spelling, "
                "or declare what was not measured with unavailable (--unavailable)."
            )

    def _values(self, frame: Frame, positions: list[int]) -> tuple[Floats, dict[int, Bools]]:
        """The cells at `positions`, where a negative one gives NaN, and each column's new levels."""
        row = frame.lone_row()
        if row is None and self._is_numeric and all(frame.numeric) and min(positions) >= 0:
            return side_by_side(frame.numbers(positions)), {}
        read = [(k, j) for k, j in enumerate(positions) if j >= 0 and self.columns[k].kind != "empty"]
        encoded: dict[int, Any] = {}
        if row is not None:
            encoded = {k: cell for k, j in read if (cell := self.columns[k].encode_plain(row[j])) is not None}
        elif plain := {k: j for k, j in read if self.columns[k].kind == "number" and frame.numeric[j]}:
            encoded = dict(zip(plain, frame.numbers(list(plain.values())), strict=True))
        new_levels = {}
        for k, j in read:
            if k not in encoded:
                column = self.columns[k]
                values, new = (
                    column.encode_labels(*frame.labelled(j))
                    if column.is_labelled
                    else column.encode(frame.cells(j))
                )
                encoded[k] = values if row is None else values[:][0]
                if new is not None and new.any():
                    new_levels[k] = new
        if row is not None:
            return np.array([[encoded.get(k, np.nan) for k in range(len(positions))]], np.float64), new_levels
        gaps = np.broadcast_to(np.nan, frame.shape[0])
        return side_by_side([encoded.get(k, gaps) for k in range(len(positions))]), new_levels


def _own(values: Floats) -> Floats:
    """What `Schema._read` gave, to write to. Of the user's memory it only ever gives a view."""
    return values if values.flags.owndata else values.copy()


def is_mask(unavailable: Any) -> bool:
    if np.ndim(unavailable) == 2:
        return True
    items = as_list(unavailable)
    return bool(items) and all(isinstance(item, bool | np.bool_) for item in items)
