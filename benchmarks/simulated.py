"""The distance to the Bayes predictor of Auto and its peers, on simulated problems. Prints a Markdown table.

python benchmarks/simulated.py [--only WORD] [--seeds 1]
"""

import argparse
import warnings
from statistics import geometric_mean

import numpy as np
import pandas as pd
from measure import heading, row
from peers import PEERS

from nanlearn import AutoClassifier, AutoRegressor
from nanlearn import simulate as sim

MODELS = {"Auto": lambda X, regression: AutoRegressor() if regression else AutoClassifier(), **PEERS}
TEST_ROWS = 3000


def problems(seed):
    """Name -> (problem, training rows)."""
    distribution, limit = sim.Gaussian.random(12, seed=seed), sim.ProbitSelfMasking(0.25, slope=-5)
    panels = sim.Panels([range(4), range(4, 8), range(8, 11)], sim.MCAR(0.4))
    mixed = sim.ByColumn({range(4): sim.MCAR(0.3), range(4, 8): sim.LogisticMAR(0.4), range(8, 12): limit})

    def problem(*parts, **settings):
        return sim.Problem(*parts, seed=seed, **settings)

    return {
        "linear, MCAR": (problem(distribution, sim.MCAR(0.35), sim.Linear()), 4000),
        "linear, MAR": (problem(distribution, sim.LogisticMAR(0.35), sim.Linear()), 4000),
        "linear, self-masking": (problem(distribution, sim.GaussianSelfMasking(0.35), sim.Linear()), 4000),
        "linear, detection limits, few rows": (problem(distribution, limit, sim.Linear()), 400),
        "linear, pattern mixture": (
            problem(sim.PatternMixture.random(12, 25, 0.3, seed=seed), None, sim.Linear()),
            4000,
        ),
        "bowl, whole panels missing": (problem(distribution, panels, sim.Bowl()), 4000),
        "break, a mechanism per column": (problem(distribution, mixed, sim.Break()), 4000),
        "three directions, MAR": (problem(distribution, sim.LogisticMAR(0.3), sim.Interactions()), 4000),
        "wave, skewed columns, MCAR": (
            problem(distribution, sim.MCAR(0.3), sim.Wave(), margins=sim.Margins.skewed()),
            4000,
        ),
        "linear, skewed columns, detection limits": (
            problem(distribution, limit, sim.Linear(), margins=sim.Margins.skewed()),
            4000,
        ),
        "binary, a mechanism per column": (problem(distribution, mixed, sim.Binary()), 4000),
        "Fourier features, latent MNAR": (
            problem(sim.FourierFeatures(30, 3, seed=seed), sim.LatentLogistic(0.4), sim.Bowl()),
            2000,
        ),
    }


def predictions(make, X, y, X_new, regression):
    model = make(X, regression).fit(X, y)
    return model.predict(X_new) if regression else model.predict_proba(X_new)


def excess_risks(problem, n_rows):
    """The mean squared distance to the Bayes predictor, in thousandths of the signal's variance."""
    (X, y), (X_new, _) = problem.sample(n_rows), problem.sample(TEST_ROWS)
    bayes, regression = problem.bayes_predict(X_new), len(np.unique(y)) > 2
    train, test = (pd.DataFrame(rows).add_prefix("x") for rows in (X, X_new))
    answers = [predictions(make, train, y, test, regression) for make in MODELS.values()]
    return [
        1000 * np.mean(((a if regression else a[:, 1]) - bayes) ** 2) / problem.signal_variance
        for a in answers
    ]


def main(only, seeds):
    title = "Excess risk, in thousandths of the signal's variance"
    heading(title, "problem", *MODELS, "Auto over the best peer")
    ratios = []
    for name in (name for name in problems(0) if only in name):
        risks = np.mean([excess_risks(*problems(seed)[name]) for seed in range(seeds)], axis=0)
        ratios.append(risks[0] / min(risks[1:]))
        row(name, *risks, f"{ratios[-1]:.3f}")
    row("geometric mean", *[""] * len(MODELS), f"{geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="")
    parser.add_argument("--seeds", type=int, default=1)
    warnings.simplefilter("ignore")
    main(**vars(parser.parse_args()))
