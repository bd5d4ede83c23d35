"""Running an experiment, and its table."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import pyarrow as pa

from nanlearn.core.errors import DataNotice
from nanlearn.core.progress import on_progress, report_progress
from nanlearn.reproduce.plan import Curve, Curves, Experiment, Panel
from nanlearn.reproduce.series import Series


@dataclass(frozen=True)
class Results:
    """An experiment's curves, by their panel's name."""

    experiment: Experiment
    curves: dict[str, Curves]

    @property
    def headline(self) -> str:
        return self.experiment.headline(self.curves)

    def panels(self) -> Iterator[tuple[Panel, Curves]]:
        return ((panel, self.curves[panel.name]) for panel in self.experiment.panels)

    def table(self) -> pa.Table:
        """A row for each point of each curve, to four significant digits."""
        verdict = self.experiment.verdict
        return pa.Table.from_pylist(
            [
                {"panel": panel.name, "series": series.name, "x_axis": panel.x.label, "y_axis": panel.y.label}
                | _point(curve, k)
                | ({"verdict": verdict(curve)} if verdict else {})
                for panel, curves in self.panels()
                for series, curve in curves.items()
                for k in range(len(curve.x))
            ]
        )


def measure(experiment: Experiment) -> Results:
    """Run every panel's sweeps, and report the progress."""
    total = sum(panel.runs * len(panel.xs) for panel in experiment.panels)
    shares = (done / total for done in count())
    with warnings.catch_warnings():
        # The tables are the experiment's own, and odd on purpose: ten rows, or copies of the target.
        warnings.simplefilter("ignore", DataNotice)
        return Results(experiment, {panel.name: _measure_panel(panel, shares) for panel in experiment.panels})


def _measure_panel(panel: Panel, shares: Iterator[float]) -> Curves:
    values: dict[Series, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in range(panel.runs):
        sweep = panel.sweep(panel.xs, run)
        for x in panel.xs:
            report_progress(f"{panel.name}, run {run + 1} of {panel.runs}", next(shares))
            with on_progress(None):  # A fit's own progress would send the bar back.
                for series, value in next(sweep).items():
                    values[series][x].append(value)
    return {series: _summarise(by_x) for series, by_x in values.items()}


def _summarise(by_x: dict[float, list[float]]) -> Curve:
    """By quartiles, since least squares on a pattern with few rows has an infinite mean risk."""
    xs = sorted(by_x)
    lower, median, upper = np.transpose([np.quantile(by_x[x], [0.25, 0.5, 0.75]) for x in xs])
    return Curve(np.array(xs, float), lower, median, upper, np.array([len(by_x[x]) for x in xs]))


def _point(curve: Curve, k: int) -> dict[str, float]:
    quartiles = {"median": curve.median, "lower_quartile": curve.lower, "upper_quartile": curve.upper}
    rounded = {name: float(f"{values[k]:.4g}") for name, values in quartiles.items()}
    return {"x": float(f"{curve.x[k]:.6g}"), **rounded, "runs": int(curve.runs[k])}
