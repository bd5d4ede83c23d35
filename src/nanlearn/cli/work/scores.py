"""What `nanlearn evaluate` and `nanlearn recalibrate` show."""

from pathlib import Path

import pyarrow as pa
from rich.table import Table
from rich.text import Text

from nanlearn.cli.work.diagnosing import conclusion_texts
from nanlearn.cli.work.display import facts, figures, show
from nanlearn.core.wording import figure
from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.pages import wording
from nanlearn.diagnostics.pages.charts import by_subgroup
from nanlearn.diagnostics.validation.evaluation import Evaluation
from nanlearn.models import Model
from nanlearn.tables.files import write_table
from nanlearn.tables.messages import abridged

_LEGEND = "± is the distance to the farther end of the 95% interval."


def show_evaluation(evaluation: Evaluation, out: Path | None) -> None:
    content = evaluation.content
    if out and out.suffix.lower() in (".html", ".htm", ".json"):
        evaluation.save(out)
    elif out:
        write_table(pa.Table.from_pylist(content["scores"]), out)
    groups = by_subgroup(content["scores"])
    lines = [[name, _value(line), wording.interval(line)] for name, line in groups[0]["metrics"].items()]
    overall = figures([content["table"]["target"], "score", "95% interval"], lines)
    saved = [facts([("Saved", str(out))])] if out else []
    show(overall, _subgroups(groups), Text(_LEGEND, "dim"), *conclusion_texts(content), *saved)


def correction_facts(model: Model, out: Path) -> Table:
    correction = model.recalibration
    assert correction
    intercepts = abridged([figure(value) for value in correction.intercept])
    return facts(
        [
            ("Slope", f"{correction.slope:.2f}"),
            ("Intercept", f"{intercepts}, on the scale of the {model.target.family.link} link"),
            ("Saved", str(out)),
            ("Next", "nanlearn evaluate, on other rows of this site"),
        ]
    )


def _subgroups(groups: list[Record]) -> Table:
    metrics, rows = groups[0]["metrics"], []
    for group in groups:
        lines = [group["metrics"].get(name) for name in metrics]
        name = wording.subgroup(group).removeprefix("rows with ")
        rows.append([name, f"{group['rows']:,}", *(_with_margin(line) if line else "-" for line in lines)])
    return figures(["", "rows", *(name.removeprefix("calibration ") for name in metrics)], rows)


def _value(line: Record) -> Text:
    return Text(wording.score(line), "bold" if line["verdict"] else "")


def _with_margin(line: Record) -> Text:
    if line["lower"] is None:
        return _value(line)
    margin = max(line["value"] - line["lower"], line["upper"] - line["value"])
    return Text.assemble(_value(line), ("\n±" + wording.score(line | {"value": margin}), "dim"))
