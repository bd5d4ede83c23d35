"""The imputers, and a predictor with a detection limit, on simulated tables and one thread.

    python benchmarks/imputation.py [SECTION ...]

norm, Amelia, mice   speed beside the R package of that name, which needs Rscript on the PATH
coverage             how often pooled 95% intervals hold the true slope
limits               excess risk beside CatBoost, when a third of a column is below its limit
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import cpu_seconds, heading, row
from measure import table as numeric_table
from scipy.special import ndtr, ndtri
from threadpoolctl import threadpool_limits

import nanlearn

N_COPIES, N_TIMED = 20, 2
COLUMNS = ("job", "CPU seconds", "peer", "its CPU seconds", "speed-up")
R_SCRIPT = (
    "suppressMessages(library({package})); x <- read.csv('{path}', na.strings='', stringsAsFactors=TRUE);"
    "cat(sum(system.time({call})[1:2]))"
)


def r_seconds(package, call, table):
    """The CPU time of a call in R, on the table as `x`."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        script = R_SCRIPT.format(package=package, path=path.as_posix(), call=call)
        return float(subprocess.check_output(["Rscript", "-e", script]))


def show(job, ours, peer, its_seconds):
    seconds = cpu_seconds(ours, 2)
    row(job, seconds, peer, its_seconds, its_seconds / seconds)


def em(package, call, *tables):
    """Each table is given as its rows, its columns, and how many columns go missing together."""
    heading(f"Beside {package}", *COLUMNS)
    for n_rows, width, block in tables:
        X = numeric_table(n_rows, width, 0.2, block)[0]
        X[:, ::3] = np.log(X[:, ::3])  # Normal columns, so that both sides fit the same model.
        fit = partial(nanlearn.GaussianImputer().fit, X)
        fit()  # to load the kernels
        job = f"EM, {n_rows:,} x {width}" + f", gaps in blocks of {block}" * (block > 1)
        show(job, fit, package, r_seconds(package, call, pd.DataFrame(X)))


def norm():
    call = "em.norm(prelim.norm(as.matrix(x)), showits=FALSE, criterion=1e-4)"
    em("norm", call, (50_000, 20, 1), (200_000, 20, 4))


def amelia():
    em("Amelia", "amelia(x, m=1, p2s=0, boot.type='none', tolerance=1e-4)", (10_000, 40, 1))


def mixed_table(n_rows=10_000):
    """Twelve normal columns, six skewed, four scales, five yes/no and three categories, less a fifth."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, 30)) / np.sqrt(5) + 0.7 * rng.normal(
        size=(n_rows, 30)
    )
    z = iter((z / z.std(axis=0)).T)
    shapes = [
        (12, lambda x: x),
        (6, np.exp),
        (4, lambda x: np.digitize(x, [-1.2, -0.3, 0.6, 1.5]) + 1),
        (5, lambda x: np.where(x > 0.5, "yes", "no")),
        (3, lambda x: np.array(list("cadb"))[np.digitize(x, [-0.7, 0, 0.7])]),
    ]
    columns = [shape(next(z)) for count, shape in shapes for _ in range(count)]
    table = pd.DataFrame({f"x{j}": column for j, column in enumerate(columns)})
    return table.mask(rng.random(table.shape) < 0.2)


def mice():
    def impute(imputer, table):
        imputer.fit(table).sample(table, N_COPIES)

    # Each of mice's copies is a chain of its own, so its time is in proportion to their number.
    table = mixed_table()
    heading("Beside mice", *COLUMNS)
    theirs = r_seconds("mice", f"mice(x, m={N_TIMED}, printFlag=FALSE, seed=1)", table) * N_COPIES / N_TIMED
    for imputer in nanlearn.AutoImputer(), nanlearn.GaussianImputer():
        impute(imputer, table[:500])  # to load the kernels
        job = f"{N_COPIES} imputations by `{type(imputer).__name__}`, 10,000 x 30"
        show(job, partial(impute, imputer, table), "mice", theirs)


def least_squares(table):
    """The coefficients of the last column on the others and a constant, and their variances."""
    X, y = np.column_stack([table[:, :-1], np.ones(len(table))]), table[:, -1]
    coefficients, squares = np.linalg.lstsq(X, y)[:2]
    return coefficients, np.diag(np.linalg.inv(X.T @ X)) * squares / (len(y) - X.shape[1])


def covers(imputer, shape, seed, n_rows=500):
    """The predictor's slope is 1, and about half of it is missing, more often where the outcome is high."""
    rng = np.random.default_rng(seed)
    z, hidden, noise = rng.normal(size=(3, n_rows))
    x = shape(0.6 * z + 0.8 * hidden)
    y = x + z + 2 * noise
    table = np.column_stack([np.where(rng.random(n_rows) < ndtr((y - y.mean()) / y.std()), np.nan, x), z, y])
    fits = map(least_squares, imputer.fit(table).sample(table, N_COPIES))
    pooled = nanlearn.pool(*map(np.array, zip(*fits, strict=True)), df=n_rows - 3)
    return pooled["lower"][0] <= 1 <= pooled["upper"][0]


def coverage(n_runs=200):
    shapes = {
        "normal": lambda x: x,
        "skewed": lambda x: np.exp(x / 2),
        "rare yes/no": lambda x: x > 1.2,
        "five points": lambda x: np.digitize(x, [-1.2, -0.3, 0.6, 1.5]),
    }
    heading(f"Coverage of pooled 95% intervals, in {n_runs} runs", "predictor", *shapes)
    for imputer in nanlearn.AutoImputer(), nanlearn.GaussianImputer():
        shares = (
            np.mean([covers(imputer, shape, seed) for seed in range(n_runs)]) for shape in shapes.values()
        )
        row(f"`{type(imputer).__name__}`", *(f"{share:.1%}" for share in shares))


def assay(rng, n_rows, curve):
    """The table as reported, the same with half the limit, the target, and its best prediction."""
    others = 0.6 * rng.normal(size=(n_rows, 1)) + 0.8 * rng.normal(size=(n_rows, 5))
    mean, sd, cut = others @ [0.4, 0.3, 0, 0, 0], np.sqrt(1 - 0.3364), ndtri(1 / 3)
    logs, limit = mean + sd * rng.normal(size=n_rows), float(np.exp(cut).round(4))
    x, is_below, rest = np.exp(logs), logs < np.log(limit), others @ [0.5, -0.5, 0.3, 0, 0]
    shares = ndtr((np.log(limit) - mean) / sd)[:, None] * (np.arange(400) + 0.5) / 400
    expected = curve(np.exp(mean[:, None] + sd * ndtri(shares))).mean(axis=1)
    table = pd.DataFrame(others).add_prefix("z")
    return (
        table.assign(x=np.where(is_below, f"<{limit}", x.astype(str))),
        table.assign(x=np.where(is_below, limit / 2, x)),
        curve(x) + rest + 0.5 * rng.normal(size=n_rows),
        np.where(is_below, expected, curve(x)) + rest,
    )


def limits():
    from catboost import CatBoostRegressor

    for name, curve in {"linear in x": lambda x: x, "linear in log x": np.log}.items():
        risks = []
        for seed in range(3):
            rng = np.random.default_rng(seed)
            (X, halved, y, _), (new, new_halved, _, best) = assay(rng, 2000, curve), assay(rng, 10_000, curve)
            peer = CatBoostRegressor(verbose=0, allow_writing_files=False, thread_count=1).fit(halved, y)
            predictions = nanlearn.AutoRegressor(n_jobs=1).fit(X, y).predict(new), peer.predict(new_halved)
            risks.append([np.mean((prediction - best) ** 2) for prediction in predictions])
        ours, theirs = np.mean(risks, axis=0)
        print(f"Excess risk, {name}: Auto {ours:.4f}, CatBoost {theirs:.4f}, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", nanlearn.DataNotice)
    sections = {"norm": norm, "Amelia": amelia, "mice": mice, "coverage": coverage, "limits": limits}
    names = sys.argv[1:] or list(sections)
    if not set(names) <= set(sections):
        sys.exit(__doc__)
    with threadpool_limits(1):
        for name in names:
            sections[name]()
