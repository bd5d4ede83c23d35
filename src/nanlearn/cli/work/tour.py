"""What `nanlearn demo` shows."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

import nanlearn
from nanlearn.cli.options import DEFAULT_LEVEL
from nanlearn.cli.work.display import facts, figures
from nanlearn.cli.work.summary import model_facts
from nanlearn.core.data import Floats, Ints
from nanlearn.core.wording import figure
from nanlearn.demo import CREDIT, TARGET, demo_table

_HELD_OUT = 300
_BAR = 26
_BASICS = ("age", "sex")
_CHECK_UP = (*_BASICS, "bmi", "waist_cm", "body_fat_pct", "systolic_bp", "hdl")


class _Scene(NamedTuple):
    """The held-out people, predicted from some of their columns."""

    name: str
    n_known: Ints
    prediction: Floats
    interval: Floats


def tour() -> list[RenderableType]:
    table = demo_table()
    train, test = table[:-_HELD_OUT], table[-_HELD_OUT:]
    X, truth = train.drop_columns(TARGET), test[TARGET].to_numpy()
    estimator = nanlearn.AutoRegressor().fit(X, train.select([TARGET]))
    known = {"age and sex": _BASICS, "+ check-up": _CHECK_UP, "+ interview": tuple(X.column_names)}
    scenes = [_scene(estimator, test, name, columns) for name, columns in known.items()]
    return [
        Text("Predicting HbA1c, a blood sugar test, from a US health survey with real gaps", "bold"),
        facts(model_facts(estimator, X, "the demo table")),
        Text("Three people whom the model never saw, as more becomes known of them", "bold"),
        _people(test, truth, scenes),
        Text(f"All {_HELD_OUT} people whom it never saw", "bold"),
        _everyone(truth, scenes),
        Text("Next: nanlearn fit TABLE --target COLUMN --out model.nanlearn"),
        Text(CREDIT, "dim"),
    ]


def _scene(estimator: Any, people: pa.Table, name: str, known: tuple[str, ...]) -> _Scene:
    unavailable = [column for column in estimator.feature_names_in_ if column not in known]
    return _Scene(
        name,
        np.sum([people[column].is_valid().to_numpy() for column in known], axis=0),
        estimator.predict(people, unavailable),
        estimator.predict_interval(people, DEFAULT_LEVEL, unavailable),
    )


def _people(people: pa.Table, truth: Floats, scenes: list[_Scene]) -> Table:
    """The first person with each answer on diabetes, however well the model does for them."""
    answers = people["told_diabetes"].to_pylist()
    stories = {"no": "no diabetes", "borderline": "borderline", "yes": "has diabetes"}
    chosen = {answers.index(answer): story for answer, story in stories.items()}
    shown = np.concatenate([truth[list(chosen)], *(scene.interval[list(chosen)].ravel() for scene in scenes)])
    axis = np.floor(shown.min()), np.ceil(shown.max())
    rows: list[list[RenderableType]] = []
    for i, story in chosen.items():
        person = Text(f"{people['sex'][i]}, {people['age'][i]}, {story}", "bold")
        rows.append([person, "", Text(f"{truth[i]:.1f}", "green"), "measured", _bar(axis, truth[i], "x")])
        for name, n_known, prediction, interval in scenes:
            ends = "{:.1f} to {:.1f}".format(*interval[i])
            bar = _bar(axis, prediction[i], "o", interval[i])
            rows.append([f"  {name}", str(n_known[i]), f"{prediction[i]:.1f}", ends, bar])
    scale = f"{axis[0]:.0f}".ljust(_BAR // 2) + f"{axis[1]:.0f}".rjust(_BAR // 2)
    return figures(["known", "cells", "HbA1c", f"{DEFAULT_LEVEL:.0%} interval", scale], rows)


def _bar(axis: tuple[float, float], value: float, mark: str, interval: Floats | None = None) -> Text:
    def position(x: float) -> int:
        return round(float(np.interp(x, axis, (0, _BAR - 1))))

    cells = [" "] * _BAR
    if interval is not None:
        start, stop = map(position, interval)
        cells[start : stop + 1] = "-" * (stop + 1 - start)
    cells[position(value)] = mark
    return Text("".join(cells), "green" if interval is None else "cyan", justify="left", no_wrap=True)


def _everyone(truth: Floats, scenes: list[_Scene]) -> Table:
    rows = [
        [
            name,
            figure(np.sqrt(np.mean((prediction - truth) ** 2))),
            figure(np.diff(interval).mean()),
            f"{np.mean((interval[:, 0] <= truth) & (truth <= interval[:, 1])):.0%}",
        ]
        for name, _, prediction, interval in scenes
    ]
    return figures(["known", "RMSE", "mean width", f"in {DEFAULT_LEVEL:.0%} interval"], rows)
