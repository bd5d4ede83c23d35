"""Run the diagnostics on one study."""

from typing import cast

import numpy as np

import nanlearn
from nanlearn.core.wording import count
from nanlearn.diagnostics.comparison import comparison_records, left_out, strategy_outputs
from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.gaps import column_records, gap_signal, gap_summary, panels
from nanlearn.diagnostics.importance import importance_records
from nanlearn.diagnostics.outages import Outage, outage_records
from nanlearn.diagnostics.rows_or_gaps import rows_or_gaps
from nanlearn.diagnostics.study import Study
from nanlearn.diagnostics.validation.content import validation
from nanlearn.diagnostics.validation.scores import score_records
from nanlearn.diagnostics.validation.subgroups import ALL, Subgroup
from nanlearn.ensemble.model import Ensemble

MOST_OUTAGES = 30
"""Of single columns, and again of panels. Each predicts every held-out row anew."""


def findings(study: Study, named: list[Outage], level: float) -> Record:
    names, (gaps, patterns) = study.schema.names, gap_summary(study)
    singles = _most_relied_on(study, [(name, [j]) for j, name in enumerate(names)])
    found = [panel for panel in panels(study) if all(panel[1] != columns for _, columns in named)]
    groups = [*named, *_most_relied_on(study, found)]
    others = sorted(set(range(len(names))) - {j for _, (j,) in singles})
    ranked = [*singles, (count(len(others), "other column"), others)] if others else singles
    # The table's own gaps. To a fold's model, the label of a held-out group is one more.
    scored = study.auto.scored(level)._replace(n_gaps=study.gaps_in_use[study.held].sum(axis=1))
    return {
        "version": nanlearn.__version__,
        "table": {
            "rows": study.n_rows,
            "columns": len(names),
            "ignored": sorted(set(study.schema.input_names) - set(names)),
            "target": study.target.description,
            "classes": list(study.target.labels),
        },
        "scoring": {
            "rows_used": len(study.data),
            "rows_scored": len(study.held),
            "folds": len(study.folds),
            "held_out": study.held_out,
            "weighted": bool(np.ptp(study.data.weight)),
            "level": level,
            "columns_tried": len(singles),
            "strategies_left_out": left_out(study),
        },
        **validation(scored, study.schema, study.target, level),
        "later": _later(study, level),
        "importance": importance_records(study.auto, ranked, study.seed),
        "gaps": gaps,
        "patterns": patterns,
        "columns": column_records(study),
        "comparison": comparison_records(study, strategy_outputs(study)),
        "signal": gap_signal(study),
        "outages": outage_records(study.auto, singles + groups, level),
        "groups": {name: [names[j] for j in columns] for name, columns in groups},
        "levers": rows_or_gaps(study),
    }


def _later(study: Study, level: float) -> Record | None:
    """Auto's scores on the latest rows, from a fit on the earlier ones."""
    if study.date is None or not (later := study.later):
        return None
    rows = Subgroup(ALL, f"the latest rows by {study.schema.names[study.date]}", np.arange(len(later.held)))
    return {"scores": score_records(later.auto.scored(level), later.targets, [rows], level)}


def _most_relied_on(study: Study, outages: list[Outage]) -> list[Outage]:
    """All of them or, if they are many, those that Auto's own fits expect to hurt most."""
    harms = np.zeros(len(study.schema.names))
    for model in study.auto.models:
        harms[study.auto.columns_of(model)] += cast(Ensemble, model.predictor).calibration.harms
    return sorted(outages, key=lambda outage: -harms[list(outage[1])].sum())[:MOST_OUTAGES]
