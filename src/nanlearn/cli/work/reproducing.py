"""An experiment's results, in files and on the terminal."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from nanlearn.cli.work.display import facts, figures, progress, show
from nanlearn.core.wording import figure
from nanlearn.reproduce.figure import save_figure
from nanlearn.reproduce.plan import Curves, Experiment, Panel, Verdict
from nanlearn.reproduce.results import Results, measure
from nanlearn.tables.files import write_table

_MOST_POINTS = 5


def run_experiment(experiment: Experiment, figure_path: Path, table_path: Path) -> None:
    with progress("Measuring"):
        results = measure(experiment)
        write_table(results.table(), table_path)
        save_figure(results, figure_path)
    show(*_sections(results), facts([("Figure", str(figure_path)), ("Table", str(table_path))]))
    print(flush=True)


def _sections(results: Results) -> Iterator[RenderableType]:
    yield Text(results.headline, style="bold underline")
    for panel, curves in results.panels():
        yield Text.assemble((panel.finding(curves), "bold"), f"\n{panel.setting}\nMedian {panel.y.label}:")
        yield _medians(panel, curves, results.experiment.verdict)


def _medians(panel: Panel, curves: Curves, verdict: Verdict | None) -> Table:
    """A few evenly spaced points. The file has them all."""
    xs = [panel.xs[k] for k in np.unique(np.linspace(0, len(panel.xs) - 1, _MOST_POINTS).round().astype(int))]
    rows = []
    for series, curve in curves.items():
        at = dict(zip(curve.x, map(figure, curve.median), strict=True))
        rows.append([series.name, *(at.get(x, "-") for x in xs), *([verdict(curve)] if verdict else [])])
    return figures(
        [panel.x.label, *(f"{round(x, 3):,g}" for x in xs), *(["verdict"] if verdict else [])], rows
    )
