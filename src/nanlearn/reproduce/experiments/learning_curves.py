"""The five methods of Ayme et al. (2022), and Auto, on a reconstruction of that paper's three designs."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from nanlearn import simulate as sim
from nanlearn.core.errors import DataNotice
from nanlearn.estimators.auto import AutoRegressor
from nanlearn.estimators.impute_then import ImputeThenRegress
from nanlearn.estimators.neumiss import NeuMissRegressor
from nanlearn.estimators.pattern import PatternRegressor
from nanlearn.reproduce.plan import (
    EXCESS,
    ROWS,
    Axis,
    Curves,
    Experiment,
    Measurements,
    Panel,
    Verdict,
    excess_scorer,
    log_spaced,
)
from nanlearn.reproduce.series import AUTO, CONSTANT, MICE, NEUMISS, PATTERNS, THRESHOLDED, Series

Design = Literal["MCAR", "MAR", "MNAR"]
Methods = dict[Series, Callable[[], Any]]

SETTINGS: dict[Design, str] = {
    "MCAR": "Missing completely at random: chance blanks a tenth of the cells.",
    "MAR": "Missing at random: the signs of four complete columns decide the others' gaps.",
    "MNAR": "Missing not at random: each of seven patterns of gaps has its own distribution of the values.",
}
METHODS: Methods = {
    CONSTANT: ImputeThenRegress.cst_imp_lr,
    MICE: ImputeThenRegress.mice_lr,
    # The shared form has one matrix for all patterns, and levels off on the two mixtures.
    NEUMISS: partial(NeuMissRegressor, form="original"),
    PATTERNS: PatternRegressor.plain,
    THRESHOLDED: PatternRegressor.thresholded,
    AUTO: AutoRegressor,
}
FEWER_RUNS = {MICE: 5, NEUMISS: 3, AUTO: 3}
PLATEAU_SLOPE = -0.25
"""Halfway between a flat curve and the slow rate 1/sqrt(n)."""
BIAS = Verdict(
    lambda curve: curve.slope(decades=1) < PLATEAU_SLOPE,
    "A method is biased if its error has levelled off: the last tenfold rise in rows divided it by less "
    f"than {10**-PLATEAU_SLOPE:.1f}.",
    "unbiased",
    "biased",
)


def plan(quick: bool) -> Experiment:
    sizes = [150, 1500] if quick else log_spaced(10, 10**4.5, 8)
    methods = _installed_methods()
    panels = [
        Panel(
            design,
            f"{setting} The target is the sum of 8 columns, plus noise.",
            ROWS,
            Axis(EXCESS, ceiling=300),
            sizes,
            1 if quick else 15,
            partial(_learn, design, methods),
            partial(_count_unbiased, design),
        )
        for design, setting in SETTINGS.items()
    ]
    return Experiment(panels, _headline, BIAS)


def _installed_methods() -> Methods:
    if find_spec("jax") and find_spec("optax"):
        return METHODS
    warnings.warn('NeuMiss is left out. To add it: pip install "nanlearn[neural]".', DataNotice, stacklevel=2)
    return {series: make for series, make in METHODS.items() if series != NEUMISS}


def _learn(design: Design, methods: Methods, sizes: Sequence[int], run: int) -> Measurements:
    problem = sim.benchmark(design, seed=run)
    excess = excess_scorer(problem)
    selected = {series: make for series, make in methods.items() if run < FEWER_RUNS.get(series, run + 1)}
    for n in sizes:
        X, y = problem.sample(n)
        yield {series: excess(make().fit(X, y)) for series, make in selected.items()}


def _count_unbiased(design: Design, curves: Curves) -> str:
    unbiased = sum(map(BIAS.passes, curves.values()))
    return f"{design}: {unbiased} of {len(curves)} methods keep improving with more rows"


def _headline(by_design: dict[str, Curves]) -> str:
    by_method = {series: [curves[series] for curves in by_design.values()] for series in by_design["MCAR"]}
    unbiased = sum(all(map(BIAS.passes, curves)) for curves in by_method.values())
    best = min(by_method, key=lambda series: np.log([curve.median for curve in by_method[series]]).mean())
    return (
        f"{unbiased} of {len(by_method)} methods keep improving under every kind of gap, "
        f"and {best.name} errs least overall"
    )
