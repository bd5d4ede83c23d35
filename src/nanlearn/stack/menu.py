"""What is worth trying on a table."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nanlearn.beliefs.design import fit_design
from nanlearn.beliefs.model import WIDEST_DENSE, BeliefSpec, Mechanism
from nanlearn.core.data import Dataset, Floats, Rows, Task
from nanlearn.heads.boosters import Growth
from nanlearn.heads.fourier import fourier_stages
from nanlearn.heads.index import index_stages
from nanlearn.heads.linear import joint_stages, linear_stages
from nanlearn.heads.patterns import pattern_stages
from nanlearn.heads.trees import tree_stages
from nanlearn.stack.race import Recipe

LINEAR = Recipe("linear", linear_stages)
JOINT = Recipe("joint law", joint_stages)
INDEX = Recipe("projections", index_stages, judges=True)
FOURIER = Recipe("Fourier", fourier_stages)
PATTERNS = Recipe("patterns", pattern_stages, judges=True)

SURVEY_ROWS = 5000
SHRINKAGE = 0.02


@dataclass(frozen=True)
class Survey:
    """A first look at a table. It only rules candidates out: held-out rows choose among the rest."""

    n_rows: int
    width: int
    looks_normal: bool
    is_continuous: bool
    gaps_inform: bool
    gaps_a_row: float


def survey(data: Dataset, task: Task) -> Survey:
    sample = data[:: -(-len(data) // SURVEY_ROWS)]
    design = fit_design(sample.X, sample.weight, task.levels)
    Z = design.encode(Rows(sample.X))
    quantities = Z[:, : design.n_quantities]
    gaps = np.isnan(quantities)
    return Survey(
        len(data),
        design.width,
        _looks_normal(np.nan_to_num(quantities), np.sum(~gaps, axis=0)),
        design.n_quantities >= max(0.5 * len(task.levels), 0.4 * design.width),
        _gaps_inform(gaps, np.column_stack([np.nan_to_num(Z), sample.y])),
        float(np.isnan(sample.X).sum(axis=1).mean()),
    )


def belief_menu(table: Survey, mechanism: Mechanism | None, normalise: float | None) -> list[BeliefSpec]:
    """The likeliest first. `mechanism` and `normalise` are the user's choices, if any."""
    has_rows = table.n_rows >= 5 * table.width
    factor = BeliefSpec("factor", 0.0 if table.looks_normal else 0.5)
    specs = []
    if not (has_rows and table.looks_normal and table.is_continuous):
        specs.append(BeliefSpec("mask" if table.gaps_inform else "random", 0.5, SHRINKAGE))
    if has_rows and table.is_continuous:
        specs.append(BeliefSpec("random"))
        if not table.looks_normal:
            specs.append(BeliefSpec("random", 1.0))
        if table.gaps_inform:
            specs += [BeliefSpec("self-masking"), BeliefSpec("mask")]
    if table.width >= 40 and table.is_continuous and table.n_rows < 30 * table.width:
        specs.append(factor)
    if table.width > WIDEST_DENSE or min(table.n_rows, SURVEY_ROWS) * table.gaps_a_row**3 > 1e9:
        specs = [factor]
    if mechanism:
        specs = [BeliefSpec(mechanism, spec.normalise, spec.shrinkage) for spec in specs]
    if normalise is not None:
        specs = [
            BeliefSpec(spec.mechanism, normalise, SHRINKAGE if 0 < normalise < 1 else 0.0) for spec in specs
        ]
    return list(dict.fromkeys(specs))


class Menu(NamedTuple):
    """The heads to try.

    linear : the first judges the models of X, and is what the other heads build on.
    trees : the first boosts the best smooth head, and shows how much the others may find.
    deep_trees : in their place, where it finds a lot.
    """

    linear: tuple[Recipe, ...]
    smooth: tuple[Recipe, ...] = ()
    trees: tuple[Recipe, ...] = ()
    deep_trees: tuple[Recipe, ...] = ()


def gaussian_menu(table: Survey, task: Task) -> Menu:
    return Menu((LINEAR if task.n_classes else JOINT,))


def fourier_menu(table: Survey, task: Task) -> Menu:
    suits = {
        INDEX: task.n_classes <= 2 and table.width <= min(100, table.n_rows / 15),
        FOURIER: table.width <= 600 and table.n_rows >= 30,
    }
    return Menu(
        (LINEAR,) if task.n_classes else (LINEAR, JOINT),
        tuple(recipe for recipe in suits if suits[recipe] and table.width),
    )


def full_menu(table: Survey, task: Task) -> Menu:
    linear, smooth, *_ = fourier_menu(table, task)
    if table.gaps_a_row and table.width <= 150:
        smooth = (PATTERNS, *smooth)
    # More rows bear larger trees and longer steps.
    size = float(np.clip(table.n_rows / 10_000, 1, 64))

    def trees(name: str, growth: Growth, start: Any = None) -> Recipe:
        leaves = growth.leaves and round(growth.leaves * size**0.5)
        grown = replace(growth, leaves=leaves, rate=growth.rate * size**0.2)
        return Recipe(name, partial(tree_stages, growth=grown), patience=2, grows=True, start=start)

    usual = (
        trees("random trees on the smooth fit", Growth(24, 5, 0.5, 0.06, random_splits=True), "smooth"),
        trees("small trees", Growth(6, 5, 0.3, 0.06, keep_gaps=True)),
        trees("random trees", Growth(12, 3, 0.5, 0.08, random_splits=True, reads_linear=True)),
    )
    deep: tuple[Recipe, ...] = (
        trees("large trees", Growth(32, 10, 0.25, 0.05, by_split=True, keep_gaps=True)),
        trees("large trees on the linear fit", Growth(32, 10, 0.4, 0.04), "linear"),
    )
    if task.n_classes <= 2 and table.n_rows * table.width <= 2_000_000:
        deep += (trees("fully grown trees", Growth(None, 3, 0.8, 0.07)),)
    return Menu(linear, smooth, usual, deep)


def _looks_normal(Z: Floats, counts: Floats) -> bool:
    """Whether the typical column's skewness and kurtosis are a normal's, within noise or nearly."""
    squares = Z * Z
    skewness, kurtosis = np.sum(squares * Z, axis=0) / counts, np.sum(squares**2, axis=0) / counts - 3
    departure = np.maximum(skewness**2 + kurtosis**2 / 4 - 12 / counts, 0)
    return not len(counts) or bool(departure.mean() < 0.03 + 10 / np.median(counts))


def _gaps_inform(gaps: Floats, cells: Floats) -> bool:
    """Whether gaps correlate with the other cells or the target by more than chance allows."""
    counts = gaps.sum(axis=0)
    gaps = gaps[:, np.minimum(counts, len(gaps) - counts) >= 5][:, :200].astype(float)
    if not gaps.size:
        return False
    gaps, cells = ((a - a.mean(axis=0)) / (a.std(axis=0) + 1e-300) for a in (gaps, cells))
    squares = (gaps.T @ cells) ** 2 / len(gaps)
    by_target, by_cells = squares[:, -1], squares.ravel()
    overall = any(part.mean() > 1 + 5 * np.sqrt(2 / part.size) for part in (by_target, by_cells))
    return bool(overall or squares.max() > 2 * np.log(100 * squares.size))
