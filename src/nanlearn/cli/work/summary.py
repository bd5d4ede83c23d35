"""What `nanlearn fit` says when it is done."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from rich.console import RenderableType
from rich.filesize import decimal
from rich.table import Table

from nanlearn.beliefs.patterns import find_patterns
from nanlearn.cli.work.display import facts, figures
from nanlearn.cli.work.reading import TrainingTable
from nanlearn.core.gaps import are_empty
from nanlearn.core.wording import count, figure, share
from nanlearn.ensemble.model import Ensemble, Trial
from nanlearn.models import Model
from nanlearn.tables import Schema, Target
from nanlearn.tables.findings import describe_codes, describe_typos
from nanlearn.tables.messages import listing, quoted
from nanlearn.tables.target_kinds import event_of

Fact = tuple[str, RenderableType]

_PLURALS = {"presence": "filled or not", "category": "categories", "empty": "empty"}
_MOST_NAMED = 3


def fit_summary(estimator: Any, training: TrainingTable, source: str, out: Path) -> Table:
    size = f" ({decimal(out.stat().st_size)})" if out.is_file() else ""
    return facts([*model_facts(estimator, training.X, source), ("Saved", f"{out}{size}")])


def model_facts(estimator: Any, X: pa.Table, source: str) -> list[Fact]:
    model: Model = estimator.model_
    if isinstance(model.predictor, Ensemble):
        learned = _structure(model.predictor, model.schema) + _blend(model.predictor.trials)
        learned += _score(model.predictor, model.target)
    else:
        learned = [
            ("Method", f"{type(estimator).__name__}. Score it on other rows with `nanlearn evaluate`.")
        ]
    return [
        ("Read", f"{count(model.schema.n_rows, 'row')} of {source}"),
        *([("Streamed", _use_of_rows(model))] if len(X) < model.schema.n_rows else []),
        ("Columns", _columns(model.schema)),
        ("Target", _target(model.target)),
        *_screened(model.schema),
        *_gaps(model.schema, X),
        *learned,
    ]


def _use_of_rows(model: Model) -> str:
    sample = f"a random sample of {model.sampled_rows:,}"
    if isinstance(model.predictor, Ensemble):
        return f"smooth models learned from every row; trees, selection and calibration from {sample}"
    return f"this method learned from {sample if model.sampled_rows else 'every row'}"


def _columns(schema: Schema) -> str:
    kinds = Counter(column.kind for column in schema.columns).most_common()
    detail = ", ".join(count(n, kind, _PLURALS.get(kind)) for kind, n in kinds)
    return f"{len(schema.columns):,} to learn from: {detail}"


def _target(target: Target) -> str:
    if target.labels:
        return f"{target.name}: classification into {listing(target.labels, most=6)}"
    if event := event_of(target):
        return f"{target.name}: survival, with events marked by {quoted(event)}"
    return f"{target.name}: regression, by {target.family.loss_name}"


def _screened(schema: Schema) -> list[Fact]:
    hidden = [column.name for column in schema.columns if column.salt]
    lines = {
        "Codes": (describe_codes(schema), "read as gaps (--no-detect codes)"),
        "Typos": (describe_typos(schema), "read as gaps (--no-detect typos)"),
        "Left out": (
            schema.n_left_out and count(schema.n_left_out, "row"),
            "a code or a typo for a target (--no-detect)",
        ),
        "Unnamed": (listing(hidden), "levels are stored as digests"),
    }
    return [(heading, f"{found}: {outcome}") for heading, (found, outcome) in lines.items() if found]


def _gaps(schema: Schema, X: pa.Table) -> list[Fact]:
    mask = are_empty(schema.encode(X).values)
    rates, n_patterns = schema.gap_rates, len(find_patterns(mask).masks)
    if not rates.any():
        return [("Gaps", "none; later rows may still have some")]
    worst = [j for j in np.argsort(-rates, kind="stable")[:_MOST_NAMED] if rates[j]]
    complete = count(int((~mask.any(axis=1)).sum()), "complete row")
    patterns = f", in {count(n_patterns, 'pattern')}; {complete}"
    if len(X) < schema.n_rows:
        patterns = f"; the sample has {count(n_patterns, 'pattern')} and {complete}"
    return [
        ("Gaps", f"{share(rates.mean())} of cells{patterns}"),
        ("", "most in " + ", ".join(f"{schema.names[j]} ({share(rates[j])})" for j in worst)),
    ]


def _structure(ensemble: Ensemble, schema: Schema) -> list[Fact]:
    lines: list[Fact] = []
    if groups := ensemble.groups:
        by = f"by {quoted(schema.names[groups.known.column])}" if groups.known else "of related rows"
        lines.append(("Groups", f"{groups.count:,} {by}, each held out whole (--no-detect groups)"))
    if later := ensemble.later:
        date = quoted(schema.names[later.order.columns[0]])
        lines.append(("Time", f"{date}: later rows are calibrated apart (--no-detect time)"))
    return lines


def _blend(trials: Sequence[Trial]) -> list[Fact]:
    used = sorted((trial for trial in trials if trial.weight > 0), key=lambda trial: -trial.weight)
    total = sum(trial.weight for trial in used)
    return [
        ("Blend", f"{len(used)} of {count(len(trials), 'candidate')}"),
        *(("", f"{share(trial.weight / total):>4} {trial.name}") for trial in used),
    ]


def _score(ensemble: Ensemble, target: Target) -> list[Fact]:
    losses = {
        **{f"this model{rows}": loss for rows, loss in ensemble.held_out_losses.items()},
        "mean imputation + linear model": ensemble.baseline_loss,
        "a constant": ensemble.constant_loss,
    }

    def cells(loss: float) -> list[str]:
        explained = f"{1 - loss / ensemble.constant_loss:.3f}" if ensemble.constant_loss else "-"
        return [figure(family.as_reported(loss)[1]), explained][: len(headings) - 1]

    family = target.family
    headings = ["on held-out rows", family.as_reported(0.0)[0]]
    headings += [family.explained_name] if family.task == "regression" else []
    return [
        ("Score", figures(headings, ([name, *cells(loss)] for name, loss in losses.items()))),
        ("", "The first is slightly optimistic, as the same rows chose the blend."),
    ]
