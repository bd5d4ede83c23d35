"""Where a table's gaps are, and whether they say something of the target."""

from functools import partial

import numpy as np

from nanlearn.beliefs.patterns import find_patterns
from nanlearn.core.data import Bools
from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.outages import Outage
from nanlearn.diagnostics.self_masking import FEWEST_CELLS, hidden_sides
from nanlearn.diagnostics.strategies import WIDEST_GAUSSIAN, constant, gaps_alone, imputed
from nanlearn.diagnostics.study import Study
from nanlearn.diagnostics.targets import ALPHA

MOST_PATTERNS = 12


def gap_summary(study: Study) -> tuple[Record, list[Record]]:
    """Counts over every row, and the commonest patterns.

    `complexity` is E_p(d / n), the sum over patterns of min(share of rows, d / n): near 0 if a few patterns
    hold all the rows, and 1 if none has more rows than columns.
    """
    (n, d), patterns = study.gaps.shape, find_patterns(study.gaps)
    summary = {
        "missing_cells": float(study.gaps.mean()),
        "complete_rows": int(patterns.counts[~patterns.masks.any(axis=1)].sum()),
        "n_patterns": len(patterns.counts),
        "complexity": float(np.minimum(patterns.counts, d).sum() / n),
    }
    commonest = [
        {
            "rows": int(patterns.counts[k]),
            "share": float(patterns.counts[k] / n),
            "missing": [study.schema.names[j] for j in np.flatnonzero(patterns.masks[k])],
        }
        for k in np.argsort(-patterns.counts, kind="stable")[:MOST_PATTERNS]
    ]
    return summary, commonest


def panels(study: Study) -> list[Outage]:
    """Columns that always go missing together, as those from one source do."""
    mask, names = study.gaps, study.schema.names
    alike: dict[bytes, list[int]] = {}
    for j in np.flatnonzero((mask.sum(axis=0) >= FEWEST_CELLS) & ~mask.all(axis=0)).tolist():
        alike.setdefault(np.packbits(mask[:, j]).tobytes(), []).append(j)
    return [
        (f"{names[columns[0]]} and {len(columns) - 1} more", columns)
        for columns in alike.values()
        if len(columns) > 1
    ]


def gap_signal(study: Study) -> Record:
    """What the gaps do for a linear model on held-out rows: `alone`, and `added` to the recorded values."""
    values = partial(imputed, imputer="gaussian" if study.width <= WIDEST_GAUSSIAN else "mean")
    predictors = (gaps_alone, constant, partial(values, mask=True), partial(values, mask=False))
    gaps, nothing, both, recorded = (study.losses("the gaps", predict) for predict in predictors)
    return {"alone": study.targets.versus(gaps, nothing), "added": study.targets.versus(both, recorded)}


def column_records(study: Study) -> list[Record]:
    """For each column, the emptiest first: its gaps, the target with and without them, and what they hide."""
    mask, rates = study.gaps_in_use, study.gaps.mean(axis=0)
    testable = np.minimum(mask.sum(axis=0), np.sum(~mask, axis=0)) >= FEWEST_CELLS
    alpha = ALPHA / max(testable.sum(), 1)
    untested = {"class": None, "when_missing": None, "when_recorded": None, "differs": None}
    contrasts = [_contrast(study, mask[:, j], alpha) if test else untested for j, test in enumerate(testable)]
    sides = hidden_sides(study, testable, [bool(contrast["differs"]) for contrast in contrasts])
    records = [
        {"column": column.name, "kind": column.kind, "missing": float(rate), **contrast, "hides": side}
        for column, rate, contrast, side in zip(study.schema.columns, rates, contrasts, sides, strict=True)
    ]
    return sorted(records, key=lambda record: -record["missing"])


def _contrast(study: Study, absent: Bools, alpha: float) -> Record:
    """The target's mean with and without a column's gaps, or the share of the class that moves most."""
    targets, family = study.all_targets, study.target.family
    observed = np.empty((len(absent), family.n_outputs))
    for side in (absent, ~absent):  # Each side may be censored in its own way.
        observed[side] = family.ideal_outputs(targets.y[side])
    observed = observed[:, family.scored]
    missing, recorded = (np.average(observed[side], 0, targets.weight[side]) for side in (absent, ~absent))
    k = int(np.abs(missing - recorded).argmax())
    return {
        "class": next(iter(study.target.labels[family.scored][k:]), None),
        "when_missing": float(missing[k]),
        "when_recorded": float(recorded[k]),
        "differs": targets.differs(observed[:, k], absent, alpha / family.n_scores),
    }
