"""What is worth trying on a table."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nanlearn.beliefs.design import fit_design
from nanlearn.beliefs.model import WIDEST_DENSE, BeliefSpec, Mechanism
from nanlearn.core.data import Dataset, Floats, Rows, Task
from nanlearn.heads.fourier import fourier_stages
from nanlearn.heads.index import index_stages
from nanlearn.heads.linear import joint_stages, linear_stages
from nanlearn.heads.trees import Growth, tree_stages
from nanlearn.stack.patterns import pattern_stages
from nanlearn.stack.race import Recipe

LINEAR = Recipe("linear", linear_stages)
JOINT = Recipe("joint law", joint_stages)
INDEX = Recipe("projections", index_stages)
FOURIER = Recipe("Fourier", fourier_stages)
PATTERNS = Recipe("patterns", pattern_stages)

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
        design.n_quantities >= 0.8 * design.width,
        _gaps_inform(gaps, np.column_stack([np.nan_to_num(Z), sample.y])),
        float(gaps.sum(axis=1).mean()),
    )


def belief_menu(table: Survey, mechanism: Mechanism | None, normalise: float | None) -> list[BeliefSpec]:
    """The simplest first. `mechanism` and `normalise` are the user's choices, if any."""
    robust = BeliefSpec("mask" if table.gaps_inform else "random", 0.5, SHRINKAGE)
    has_rows = table.n_rows >= 5 * table.width
    specs = []
    if has_rows and table.is_continuous:
        specs.append(BeliefSpec("random"))
        if not table.looks_normal:
            specs.append(BeliefSpec("random", 1.0))
        if table.gaps_inform:
            specs += [BeliefSpec("self-masking"), BeliefSpec("mask")]
    if table.width >= 40 and (table.is_continuous or not has_rows):
        specs.append(BeliefSpec("factor", 0.0 if table.looks_normal else 0.5))
    if not (specs and table.looks_normal and table.is_continuous):
        specs.append(robust)
    if table.width > WIDEST_DENSE or table.n_rows * table.gaps_a_row**3 > 2e9:
        specs = [BeliefSpec("factor", 0.0 if table.looks_normal else 0.5)]
    if mechanism:
        specs = [BeliefSpec(mechanism, spec.normalise, spec.shrinkage) for spec in specs]
    if normalise is not None:
        specs = [BeliefSpec(spec.mechanism, normalise, spec.shrinkage) for spec in specs]
    return list(dict.fromkeys(specs))


def smooth_menu(table: Survey, task: Task) -> list[Recipe]:
    recipes = []
    if task.n_classes <= 2 and 0 < table.width <= min(100, table.n_rows / 15):
        recipes.append(INDEX)
    if 0 < table.width <= 600 and table.n_rows >= 30:
        recipes.append(FOURIER)
    return recipes


def full_menu(table: Survey, task: Task) -> list[Recipe]:
    """The heads to build on the linear one, those that are cheap or decisive first."""
    trees = {
        "trees on the linear fit": Growth(8, 10, 0.4, 0.04, from_linear=True),
        "trees": Growth(16, 10, 0.3, 0.05, keep_gaps=True),
        "random trees": Growth(64, 3, 0.6, 0.06, random_splits=True),
    }
    recipes = [Recipe(name, partial(tree_stages, growth=growth), 2, True) for name, growth in trees.items()]
    return [*smooth_menu(table, task), *([PATTERNS] if table.gaps_inform else []), *recipes]


def _looks_normal(Z: Floats, counts: Floats) -> bool:
    """Whether the typical column's skewness and kurtosis are a normal's, within noise or nearly."""
    squares = Z * Z
    skewness, kurtosis = np.sum(squares * Z, axis=0) / counts, np.sum(squares**2, axis=0) / counts - 3
    departure = np.maximum(skewness**2 + kurtosis**2 / 4 - 12 / counts, 0)
    return not len(counts) or float(departure.mean()) < 0.03 + 10 / np.median(counts)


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
