"""From the files that a command names to tables and models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.cli.options import Reading, Roles
from nanlearn.core.errors import InputError
from nanlearn.models import Model
from nanlearn.store import read_model_file
from nanlearn.tables import infer_target
from nanlearn.tables.cells import kind_of
from nanlearn.tables.files import ReadOptions, read_table
from nanlearn.tables.messages import cell_at, notice, quoted
from nanlearn.tables.names import match_columns

Names = Sequence[str] | None


@dataclass(frozen=True)
class TrainingTable:
    """The rows that have a target, split by role.

    y : a table of one column, so that it keeps its name.
    table_parameters : `missing_codes` and `categorical`, for an estimator that is given `X`.
    """

    X: pa.Table
    y: pa.Table
    task: str
    weight: Any
    groups: Any
    in_time_order: bool
    table_parameters: dict[str, Any]
    target_gaps: tuple[str, ...]


def read_model(path: Path) -> Model:
    content = read_model_file(path)
    if not isinstance(content.model, Model):
        raise InputError(f"{path} holds an imputer, which has no target to predict. Use it from Python.")
    return content.model


def read_for_model(path: Path, model: Model, reading: Reading, unavailable: Names, keep: Names) -> pa.Table:
    options = read_options(reading, unavailable=unavailable)
    return read_table(path, options=options, schema=model.schema, keep=keep or ())


def read_labelled(
    path: Path, model: Model, target: str | None, reading: Reading, unavailable: Names
) -> tuple[pa.Table, pa.Table]:
    """A model's columns and its target, in the rows that have one."""
    target = target or model.target.name
    if target in model.schema.names:
        raise InputError(f"The model predicts from {quoted(target)}. Name the true values with --target.")
    codes = reading.missing_codes
    codes.setdefault(target, []).extend(model.target_gaps)
    options = read_options(reading, unavailable=unavailable, missing_codes=codes if codes[target] else None)
    table = read_table(path, expected=[target], options=options, schema=model.schema)
    table = _with_target(table, target)
    return table.drop_columns(target), table.select([target])


def read_training(path: Path, roles: Roles, reading: Reading) -> TrainingTable:
    special = _special_columns(roles)
    # Groups are labels: as numbers, long ones would be rounded into each other.
    categorical = [*(roles.categorical or ()), *filter(None, [roles.group])]
    options = read_options(reading, categorical=categorical, ignore=roles.ignore)
    table = read_table(path, expected=list(special.values()), options=options)
    labelled = _is_filled(table[roles.target])
    for option, name in special.items():
        if option != "--target":
            _check_column(option, name, table[name], labelled)
    table = _with_target(table, roles.target)
    if roles.time_order:
        table = table.sort_by(roles.time_order)
    X, y = table.drop_columns(list(set(special.values()))), table.select([roles.target])
    if not X.num_columns:
        raise InputError(f"No column is left to predict {quoted(roles.target)} from.")
    codes = reading.missing_codes
    kept_codes = {name: codes[name] for name in codes if name is None or _among(name, X.column_names)}
    return TrainingTable(
        X,
        y,
        "classification" if infer_target(y, roles.task).n_classes else "regression",
        table[roles.weight].to_numpy() if roles.weight else None,
        _codes_of(table[roles.group]) if roles.group else None,
        bool(roles.time_order),
        {
            "missing_codes": kept_codes or None,
            "categorical": tuple(name for name in categorical if _among(name, X.column_names)),
        },
        tuple(code for name in codes if name is None or _among(name, [roles.target]) for code in codes[name]),
    )


def read_options(reading: Reading, **others: Any) -> ReadOptions:
    given = {"missing_codes": reading.missing_codes} | {k: v for k, v in others.items() if v is not None}
    return ReadOptions(
        reading.encoding, reading.delimiter, reading.decimal, reading.date_format, reading.sheet, **given
    )


def _special_columns(roles: Roles) -> dict[str, str]:
    if roles.group and roles.time_order:
        raise InputError("--group and --time-order are two ways to hold rows out. Choose one.")
    others = {"--weight": roles.weight, "--group": roles.group, "--time-order": roles.time_order}
    special = {"--target": roles.target} | {option: name for option, name in others.items() if name}
    for position, (option, name) in enumerate(special.items()):
        if _among(name, list(special.values())[:position]):
            raise InputError(f"{option} names {quoted(name)}, which already has another role.")
    return special


def _check_column(option: str, name: str, cells: pa.ChunkedArray, labelled: pa.ChunkedArray) -> None:
    """Done before rows are dropped, so that a message counts rows as the file does."""
    kinds = {"--weight": ["number"], "--time-order": ["number", "date", "time"]}.get(option)
    if kinds and kind_of(cells) not in kinds:
        raise InputError(f"{option} needs a column of {'s or '.join(kinds)}s, which {quoted(name)} is not.")
    if (row := pc.index(pc.and_not(labelled, _is_filled(cells)), True).as_py()) >= 0:
        raise InputError(
            f"{option} needs a value in every row, but {quoted(name)} has none in row {row + 1}."
        )
    if option == "--weight" and (row := pc.index(pc.and_(labelled, pc.less(cells, 0)), True).as_py()) >= 0:
        raise InputError(f"{cell_at(name, cells[row], row)}, but a weight cannot be negative.")


def _with_target(table: pa.Table, target: str) -> pa.Table:
    kept = table.filter(_is_filled(table[target]))
    if not len(kept):
        raise InputError(f"No row has a value for the target {quoted(target)}.")
    if n_left_out := len(table) - len(kept):
        notice(f"Left out {n_left_out:,} of {len(table):,} rows, which have no {quoted(target)}.")
    return kept


def _is_filled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.is_null(cells, nan_is_null=True))


def _codes_of(labels: pa.ChunkedArray) -> Any:
    return labels.combine_chunks().dictionary_encode().indices.to_numpy()


def _among(name: str, names: Sequence[str]) -> bool:
    return match_columns([name], names)[0] >= 0
