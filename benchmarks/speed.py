"""Time and peak memory beside the quickest peer that does the same job. Prints Markdown tables.

    python benchmarks/speed.py [SECTION ...]

The sections are estimators, gaps, containers, diagnostics, commands, scaling and kernel. Run it alone on
the machine: ours and the peers may use every core.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMRegressor
from measure import RACE, cost, heading, race, row, seconds, table
from sklearn.base import is_classifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import nanlearn as nl
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.kernel import invert_blocks, lay_out

SHAPES = {"small": (500, 12), "long": (60_000, 24), "wide": (600, 300)}
QUIET = {"verbose": 0, "allow_writing_files": False}


def iterative(*rest):
    """On a wide table it runs for minutes unless each column reads only its nearest."""
    return make_pipeline(IterativeImputer(n_nearest_features=30), *rest)


def per_pattern(learner):
    """What one would write by hand: a model for each frequent pattern, and one for the rest."""

    class PerPattern:
        def fit(self, X, y):
            masks, pattern, counts = np.unique(np.isnan(X), axis=0, return_inverse=True, return_counts=True)
            make_pipeline(SimpleImputer(add_indicator=True), learner()).fit(X, y)
            for k in np.flatnonzero((counts >= 5) & ~masks.all(axis=1)):
                if len(set(y[rows := pattern == k])) > 1:
                    learner().fit(X[rows][:, ~masks[k]], y[rows])

    return PerPattern()


def zero_filled(*rest):
    return make_pipeline(StandardScaler(), SimpleImputer(strategy="constant"), *rest)


RIVALS = {
    "AutoRegressor": ("CatBoost", CatBoostRegressor(**QUIET)),
    "AutoClassifier": ("CatBoost", CatBoostClassifier(**QUIET)),
    "GaussianImputer": ("IterativeImputer", iterative()),
    "GaussianRegressor": ("IterativeImputer + linear", iterative(LinearRegression())),
    "GaussianClassifier": ("IterativeImputer + logistic", iterative(LogisticRegression())),
    "FourierRegressor": ("IterativeImputer + RBFSampler", iterative(RBFSampler(n_components=768), Ridge())),
    "ImputeThenRegress": ("IterativeImputer + ridge", iterative(Ridge())),
    "ImputeThenClassify": ("IterativeImputer + logistic", iterative(LogisticRegression())),
    "PatternRegressor": ("a Ridge a pattern", per_pattern(Ridge)),
    "PatternClassifier": ("a LogisticRegression a pattern", per_pattern(LogisticRegression)),
    "ZeroImputedSGDRegressor": ("SGDRegressor", zero_filled(SGDRegressor(max_iter=1, average=True))),
    "NeuMissRegressor": ("IterativeImputer + MLP", iterative(MLPRegressor(early_stopping=True))),
    "NeuMissClassifier": ("IterativeImputer + MLP", iterative(MLPClassifier(early_stopping=True))),
}


def fit_job(estimator, X, y):
    return partial(estimator.fit, X, y > np.median(y) if is_classifier(estimator) else y)


def estimators():
    heading("Fitting", "estimator", "table", *RACE)
    for name, (peer_name, peer) in RIVALS.items():
        ours = getattr(nl, name)()
        fit_job(ours, *table(300, 8))()  # compiles what has not been yet
        for shape, size in SHAPES.items():
            job = fit_job(ours, *table(*size, block=3 if name.startswith("Pattern") else 1))
            race((f"`{name}`", shape), job, peer_name, partial(peer.fit, *job.args))


def gaps():
    heading("Imputing 10,000 x 24", "gaps", "share", *RACE)
    for kind, block in [("scattered", 1), ("in blocks", 4)]:
        for rate in (0.05, 0.3, 0.8):
            X = table(10_000, 24, rate, block)[0]
            ours, theirs = (
                partial(imputer.fit_transform, X) for imputer in (nl.GaussianImputer(), IterativeImputer())
            )
            race((kind, f"{rate:.0%}"), ours, "IterativeImputer", theirs)


def containers():
    heading("Predicting with Auto", "container", "rows", *RACE)
    X, y = table(25_000, 24)
    frame = pd.DataFrame(X).add_prefix("x")
    ours, theirs = (
        nl.AutoRegressor().fit(frame[:5000], y[:5000]),
        LGBMRegressor(verbose=-1).fit(frame[:5000], y[:5000]),
    )
    for name, rows in {"NumPy": X, "pandas": frame, "polars": pl.from_pandas(frame)}.items():
        for count in (1, 20_000):
            race(
                (name, f"{count:,}"),
                partial(ours.predict, rows[-count:]),
                "LightGBM",
                partial(theirs.predict, rows[-count:]),
            )


def diagnostics():
    heading("Diagnostics of the demo table, which have no peer", "call", "seconds", "MB")
    X, y = nl.load_demo()
    model, linear = nl.AutoRegressor().fit(X[:1500], y[:1500]), nl.GaussianRegressor().fit(X, y)
    for name, job in {
        "`predict_interval`, 2,000 rows": lambda: model.predict_interval(X),
        "`what_to_measure`, 500 rows": lambda: nl.what_to_measure(model, X[1500:]),
        "`explain`, 20 rows": lambda: nl.explain(model, X[:20]),
        "`formula`, 500 rows": lambda: nl.formula(linear, X[1500:]),
        "`outage_table`, 500 rows": lambda: nl.outage_table(model, X[1500:], y[1500:]),
        "`compare`": lambda: nl.compare(X, y),
    }.items():
        time, memory = cost(job)
        row(name, time, f"{memory:.0f}")


def commands():
    heading("Commands, from start to exit", "command", "seconds")
    nanlearn, demo = (
        Path(sys.executable).with_name("nanlearn"),
        Path(nl.__file__).parent / "demo/nhanes_hba1c.csv",
    )
    X, y = table(200_000, 24)
    long = pd.DataFrame(X.round(4)).add_prefix("x").assign(y=y)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "demo.csv").write_bytes(demo.read_bytes())
        (folder / "few.csv").write_text("".join(demo.read_text().splitlines(keepends=True)[:21]))
        long.to_csv(folder / "long.csv", index=False)
        long.to_parquet(folder / "long.parquet")
        for command in [
            "--help",
            "demo",
            "fit demo.csv --target hba1c --out demo.model",
            "predict demo.model demo.csv",
            "evaluate demo.model demo.csv",
            "measure demo.model few.csv",
            "explain demo.model few.csv",
            "outages demo.model demo.csv",
            "report demo.csv --target hba1c --out report.html",
            "fit long.csv --target y --method gaussian --out long.model",
            "fit long.parquet --target y --method gaussian --out long.model",
            "predict long.model long.csv --out out.csv",
            "predict long.model long.parquet --out out.parquet",
        ]:
            run = partial(
                subprocess.run, [nanlearn, *command.split()], cwd=folder, check=True, capture_output=True
            )
            row(f"`{command}`", seconds(run))


def scaling():
    heading("Two threads against one, 300,000 x 24", "job", "one", "two", "ratio")
    X, y = table(300_000, 24)
    imputer, model = nl.GaussianImputer(), nl.AutoRegressor().fit(X[:5000], y[:5000])
    for name, estimator, job in [("EM", imputer, imputer.fit), ("Auto's predict", model, model.predict)]:
        one, two = (
            estimator.set_params(n_jobs=n_jobs) and seconds(partial(job, X), 2.0) for n_jobs in (1, 2)
        )
        row(name, one, two, one / two)

    heading(
        "Seconds to fit as the table grows",
        "estimator",
        "100,000 x 12",
        "1,000,000 x 12",
        "ratio",
        "2,000 x 5,000",
    )
    tables = [table(100_000, 12), table(1_000_000, 12), table(2000, 5000)]
    for name in RIVALS:
        times = []
        for X, y in tables:
            try:
                times.append(seconds(fit_job(getattr(nl, name)(), X, y), 0.3))
            except nl.InputError:
                times.append("refused")
        row(f"`{name}`", *times[:2], times[1] / times[0], times[2])


def kernel():
    heading(
        "The kernel on one core, 64 columns", "gaps a row", "GFLOP/s", "share of a large matrix product's"
    )
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(1500, 1500))
    precision = Gaussian(np.zeros(64), np.cov(matrix[:64])).precision
    with threadpool_limits(1):
        peak = 2 * len(matrix) ** 3 / seconds(partial(np.matmul, matrix, matrix.copy())) / 1e9
        for k in (4, 12, 32):
            layout = lay_out(rng.random((2048, 64)).argsort(axis=1) < k, shared=False)
            rate = 2048 * k**2 * (k + 1) / seconds(partial(invert_blocks, precision, layout)) / 1e9
            row(str(k), rate, f"{rate / peak:.0%} of {peak:.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {f.__name__: f for f in (estimators, gaps, containers, diagnostics, commands, scaling, kernel)}
    for section in sys.argv[1:] or sections:
        sections[section]()
