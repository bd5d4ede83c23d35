"""The published methods on problems with a known answer, and on large tables. Prints Markdown tables.

    python benchmarks/methods.py [SECTION ...]

The sections are risk and time.
"""

import sys
import time
import warnings

import numpy as np
from measure import heading, row, table

import nanlearn as nl
from nanlearn import simulate as sim

WIDTH, TRAINING_ROWS, TEST_ROWS, SEEDS = 10, 10_000, 3000, 3

METHODS = {
    "`ImputeThenRegress()`": nl.ImputeThenRegress(),
    "Cst-imp+LR": nl.ImputeThenRegress.cst_imp_lr(),
    "MICE+LR": nl.ImputeThenRegress.mice_lr(),
    "`PatternRegressor()`": nl.PatternRegressor(),
    "`PatternRegressor.thresholded()`": nl.PatternRegressor.thresholded(),
    "`ZeroImputedSGDRegressor()`": nl.ZeroImputedSGDRegressor(),
    "`NeuMissRegressor()`": nl.NeuMissRegressor(),
    '`NeuMissRegressor(form="original")`': nl.NeuMissRegressor(form="original"),
}


def problems(seed):
    law = sim.Gaussian.random(WIDTH, seed=seed)
    parts = {
        "MCAR": (law, sim.MCAR(0.4)),
        "MAR": (law, sim.LogisticMAR(0.4)),
        "Gaussian self-masking": (law, sim.GaussianSelfMasking(0.4)),
        "Detection limit": (law, sim.ProbitSelfMasking(0.3, slope=-5)),
        "Pattern mixture": (sim.PatternMixture.random(WIDTH, 25, 0.3, seed=seed), None),
    }
    return {name: sim.Problem(*each, sim.Linear(), seed=seed) for name, each in parts.items()}


def excess_risks(problem):
    (X, y), (X_new, _) = problem.sample(TRAINING_ROWS), problem.sample(TEST_ROWS)
    bayes = problem.bayes_predict(X_new)
    errors = [np.mean((method.fit(X, y).predict(X_new) - bayes) ** 2) for method in METHODS.values()]
    return 1000 * np.array(errors) / problem.signal_variance


def risk():
    heading("Excess risk, in thousandths of the signal's variance", "", *problems(0))
    risks = np.mean([list(map(excess_risks, problems(seed).values())) for seed in range(SEEDS)], axis=0)
    for name, figures in zip(METHODS, risks.T, strict=True):
        row(name, *figures)


def cpu_seconds(estimator, X, y, n_classes):
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    start = time.process_time()
    estimator.fit(X, y)
    return time.process_time() - start


def times():
    heading("CPU seconds to fit", "", "100,000 x 30", "1,000,000 x 30", "2,000 x 5,000")
    tables = [table(1000, 30, block=2), *(table(n, 30, block=2) for n in (10**5, 10**6)), table(2000, 5000)]
    for name, n_classes in [
        ("ImputeThenRegress", 0),
        ("ImputeThenClassify", 2),
        ("PatternRegressor", 0),
        ("PatternClassifier", 2),
        ("PatternClassifier", 3),
        ("ZeroImputedSGDRegressor", 0),
        ("NeuMissRegressor", 0),
    ]:
        # The first, small table only compiles.
        _, *seconds = (cpu_seconds(getattr(nl, name)(), *each, n_classes) for each in tables)
        row(f"`{name}`" + (f", {n_classes} classes" if n_classes else ""), *seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {"risk": risk, "time": times}
    for section in sys.argv[1:] or sections:
        sections[section]()
