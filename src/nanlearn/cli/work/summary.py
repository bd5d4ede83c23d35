"""What `nanlearn fit` says when it is done."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from rich.console import RenderableType
from rich.filesize import decimal
from rich.table import Table

from nanlearn.beliefs.patterns import find_patterns
from nanlearn.cli.work.display import count, facts, figure, figures, share
from nanlearn.cli.work.reading import TrainingTable
from nanlearn.models import Model
from nanlearn.tables import Schema, Target
from nanlearn.tables.messages import listing

Fact = tuple[str, RenderableType]

_PLURALS = {"category": "categories", "empty": "empty"}
_MOST_NAMED = 3


def fit_summary(estimator: Any, training: TrainingTable, source: str, out: Path) -> Table:
    size = f" ({decimal(out.stat().st_size)})" if out.is_file() else ""
    return facts([*model_facts(estimator, training.X, source), ("Saved", f"{out}{size}")])


def model_facts(estimator: Any, X: pa.Table, source: str) -> list[Fact]:
    model: Model = estimator.model_
    if hasattr(model.predictor, "trials"):
        learned = _blend(model.predictor, model.target)
    else:
        learned = [
            ("Method", f"{type(estimator).__name__}. Score it on other rows with `nanlearn evaluate`.")
        ]
    return [
        ("Read", f"{count(len(X), 'row')} of {source}, with {_columns(model.schema)}"),
        ("Target", _target(model.target)),
        *_gaps(model.schema, X),
        *learned,
    ]


def _columns(schema: Schema) -> str:
    kinds = Counter(column.kind for column in schema.columns).most_common()
    detail = ", ".join(count(n, kind, _PLURALS.get(kind)) for kind, n in kinds)
    return f"{count(len(schema.columns), 'column')} to learn from ({detail})"


def _target(target: Target) -> str:
    if target.n_classes:
        return f"{target.name}: classification into {listing(target.labels, most=6)}"
    return f"{target.name}: regression"


def _gaps(schema: Schema, X: pa.Table) -> list[Fact]:
    mask = np.isnan(schema.encode(X).values)
    if not mask.any():
        return [("Gaps", "none; later rows may still have some")]
    rates, n_patterns = mask.mean(axis=0), len(find_patterns(mask).masks)
    worst = [j for j in np.argsort(-rates, kind="stable")[:_MOST_NAMED] if rates[j]]
    complete = count(int((~mask.any(axis=1)).sum()), "complete row")
    return [
        ("Gaps", f"{share(rates.mean())} of cells, in {count(n_patterns, 'pattern')}; {complete}"),
        ("", "most in " + ", ".join(f"{schema.names[j]} ({share(rates[j])})" for j in worst)),
    ]


def _blend(stack: Any, target: Target) -> list[Fact]:
    used = sorted((trial for trial in stack.trials if trial.weight > 0), key=lambda trial: -trial.weight)
    blend = ", ".join(f"{share(trial.weight)} {trial.name}" for trial in used)
    losses = {
        "this model": stack.held_out_loss,
        "mean imputation + linear model": stack.baseline_loss,
        "a constant": stack.constant_loss,
    }
    if not np.isfinite(stack.held_out_loss):
        return [("Blend", blend), ("Score", "none, as there are too few rows to hold some out")]
    if target.n_classes:
        table = figures(
            ["on held-out rows", "log-loss"], ([name, figure(loss)] for name, loss in losses.items())
        )
    else:
        rows = (
            [
                name,
                figure(np.sqrt(loss)),
                f"{1 - loss / stack.constant_loss:.3f}" if stack.constant_loss else "-",
            ]
            for name, loss in losses.items()
        )
        table = figures(["on held-out rows", "RMSE", "R²"], rows)
    return [
        ("Blend", f"{blend} (of {count(len(stack.trials), 'candidate')})"),
        ("Score", table),
        ("", "This model's score is slightly optimistic, as the same rows chose the blend."),
    ]
