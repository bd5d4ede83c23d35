"""Run the diagnostics on one study."""

import numpy as np

import nanlearn
from nanlearn.diagnostics.answers import Record
from nanlearn.diagnostics.comparison import comparison_records, left_out
from nanlearn.diagnostics.gaps import column_records, gap_signal, gap_summary, panels
from nanlearn.diagnostics.levers import levers
from nanlearn.diagnostics.outages import Outage, outage_records
from nanlearn.diagnostics.reliability import reliability_records
from nanlearn.diagnostics.study import Study
from nanlearn.heads.losses import Loss

MOST_OUTAGES = 150


def findings(study: Study, named: list[Outage], level: float) -> Record:
    names, (gaps, patterns) = study.schema.names, gap_summary(study)
    singles = [(names[j], [j]) for j in _rehearsed_columns(study)]
    found = [panel for panel in panels(study) if all(panel[1] != columns for _, columns in named)]
    groups, truth = [*named, *found[:MOST_OUTAGES]], study.truth
    shares = [truth.mean(truth.y == k) for k in range(truth.n_classes)]
    return {
        "version": nanlearn.__version__,
        "table": {
            "rows": len(study.table),
            "columns": len(names),
            "ignored": sorted(set(study.schema.input_names) - set(names)),
            "target": study.target.name,
            "classes": list(study.target.labels),
        },
        "scoring": {
            "rows_used": len(study.data),
            "rows_scored": len(study.held),
            "folds": len(study.folds),
            "held_out": "in time order"
            if study.in_time_order
            else "by row"
            if study.groups is None
            else "by group",
            "weighted": bool(np.ptp(study.data.weight)),
            "commonest_class": max(shares, default=None),
            "level": level,
            "columns_rehearsed": len(singles),
            "strategies_left_out": left_out(study),
        },
        "gaps": gaps,
        "patterns": patterns,
        "columns": column_records(study),
        "comparison": comparison_records(study),
        "signal": gap_signal(study),
        "calibration": reliability_records(study, level),
        "outages": outage_records(study.auto, singles + groups, len(names), level),
        "groups": {name: [names[j] for j in columns] for name, columns in groups},
        "levers": levers(study),
    }


def _rehearsed_columns(study: Study) -> list[int]:
    """All of them or, in a wide table, those most correlated with the target."""
    X, gaps = study.data.X, np.isnan(study.data.X)
    centred = np.where(gaps, 0, X - np.nansum(X, axis=0) / np.maximum(np.sum(~gaps, axis=0), 1))
    links = np.linalg.norm(centred.T @ Loss(study.target.n_classes).targets(study.data.y), axis=1)
    strength = links / (np.linalg.norm(centred, axis=0) + 1e-300)
    return np.sort(np.argsort(-strength, kind="stable")[:MOST_OUTAGES]).tolist()
