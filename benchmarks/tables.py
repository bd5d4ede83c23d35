"""Auto beside its peers on real tables, on one thread. Prints Markdown tables.

    python benchmarks/tables.py FOLDER [SECTION ...] [--only WORD ...]

accuracy   held-out loss beside five peers
speed      CPU time and memory beside one default CatBoost
outages    loss and coverage when cells are lost after the fit
outcomes   quantiles and Poisson deviance beside LightGBM
fills      AutoImputer's error on hidden cells beside missForest

benchmarks/public_tables.py writes such a folder. The peers' results for `accuracy` and `fills` are kept
in it, in peer_results.json: delete that file to run them again.
"""

import time
import warnings
from collections import defaultdict
from functools import partial
from statistics import geometric_mean

import numpy as np
from folders import parser, read_folder
from measure import cost, cpu_seconds, heading, row
from peers import PEERS, IterativeImputer, catboost, lightgbm, mean_linear, typed
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from threadpoolctl import threadpool_limits

import nanlearn as nl

SHARES = (0.1, 0.5, 0.9)
FILL_ROWS = 2000


def auto(X, regression):
    return nl.AutoRegressor() if regression else nl.AutoClassifier()


def fitted(make, table, X, train):
    return make(X, table.is_regression).fit(X.iloc[train], table.y[train])


def warm_up():
    """Load the kernels, so that the first table's time does not include that."""
    X, y = nl.load_demo()
    for target in y, y > 5.7, np.digitize(y, [5.3, 5.7]):
        auto(X, target is y).fit(X[:600], target[:600]).predict(X)


def held_out(make, table, X):
    """The loss over all held-out rows, and the CPU seconds of a fit and its predictions."""
    start, splits = time.process_time(), table.splits()
    answers = [table.answers(fitted(make, table, X, train), X.iloc[test]) for train, test in splits]
    rows = np.concatenate([test for _, test in splits])
    return table.loss(rows, np.concatenate(answers)), (time.process_time() - start) / len(splits)


def accuracy(tables):
    columns = "table", "rows x columns", "gaps", "Auto", "best peer", "Auto over it", "over CatBoost"
    heading("Held-out squared error or log-loss", *columns, "CPU seconds")
    results = []
    for table in tables:
        peers = {
            name: table.kept(name, partial(held_out, make, table, typed(table.X)))[0]
            for name, make in PEERS.items()
        }
        best, (loss, seconds) = min(peers, key=peers.get), held_out(auto, table, table.X)
        results.append((loss / peers[best], loss / peers["CatBoost"], seconds))
        size, gaps = "{:,} x {:,}".format(*table.X.shape), f"{table.X.isna().to_numpy().mean():.0%}"
        row(table.name, size, gaps, f"{loss:.5g}", best, *(f"{r:.3f}" for r in results[-1][:2]), seconds)
    *ratios, seconds = map(geometric_mean, zip(*results, strict=True))
    row("geometric mean", "", "", "", "", *(f"{r:.3f}" for r in ratios), seconds)


def costs(make, table, X):
    """CPU seconds to fit, to predict the held-out rows and to predict one, and the fit's megabytes."""
    train, test = table.splits()[0]
    model, batch, one = make(X, table.is_regression), X.iloc[test], X.iloc[test[:1]]
    fit, memory = cost(partial(model.fit, X.iloc[train], table.y[train]), cpu_seconds)
    threads = {"thread_count": 1} if make is catboost else {}
    predictions = (cpu_seconds(partial(table.answers, model, rows, **threads), 0.3) for rows in (batch, one))
    return np.array([fit, *predictions]), memory


def speed(tables):
    columns = "seconds to fit", "CatBoost's", "speed-up: fit", "batch", "one row", "MB", "CatBoost's MB"
    heading("CPU time and memory beside one CatBoost", "table", *columns)
    speed_ups = []
    for table in tables:
        ours, memory = costs(auto, table, table.X)
        theirs, its_memory = costs(catboost, table, typed(table.X))
        speed_ups.append(theirs / ours)
        row(table.name, ours[0], theirs[0], *speed_ups[-1], round(memory, 0), round(its_memory, 0))
    row("geometric mean", "", "", *map(geometric_mean, np.transpose(speed_ups)), "", "")


def lost_cells(model, table, train, test):
    """Name -> which cells of the table an outage takes, and whether it is declared."""
    X = table.X
    lines = nl.outage_table(model, X.iloc[test], table.y[test])
    costliest = [name for name in lines["unavailable"] if name in X]
    complete = [name for name in costliest if X[name].iloc[train].notna().all()]
    outages = {
        "the most useful complete column lost, undeclared": (X.columns.isin(complete[:1]), False),
        "the most useful column lost, declared": (X.columns.isin(costliest[:1]), True),
        "30% of cells lost, declared": (np.random.default_rng(0).random(X.shape) < 0.3, True),
    }
    return {
        name: (np.broadcast_to(lost, X.shape), told) for name, (lost, told) in outages.items() if lost.any()
    }


def covered(model, table, X, test, **options):
    """Whether each row's 90% interval or set holds the truth."""
    y = table.y[test]
    if table.is_regression:
        lower, upper = model.predict_interval(X.iloc[test], **options).T
        return (lower <= y) & (y <= upper)
    return model.predict_set(X.iloc[test], **options)[np.arange(len(y)), y]


def best_refit(table, X, train, test):
    return min(
        table.loss(test, table.answers(fitted(make, table, rows, train), rows.iloc[test]))
        for make, rows in [(auto, X), (lightgbm, typed(X)), (mean_linear, typed(X))]
    )


def outages(tables):
    ratios, coverages = defaultdict(list), defaultdict(lambda: {True: [], False: []})
    for table in tables:
        train, test = table.splits()[0]
        model = fitted(auto, table, table.X, train)
        hits = {"as recorded": covered(model, table, table.X, test)}
        by_gaps = table.X.iloc[test].isna().sum(axis=1).to_numpy().argsort(kind="stable")
        fullest, *_, emptiest = np.array_split(hits["as recorded"][by_gaps], 4)
        hits |= {"the fullest quarter of them": fullest, "the emptiest quarter": emptiest}
        for name, (lost, is_declared) in lost_cells(model, table, train, test).items():
            X, options = table.X.mask(lost), {"unavailable": lost[test]} if is_declared else {}
            loss = table.loss(test, table.answers(model, X.iloc[test], **options))
            ratios[name].append(loss / best_refit(table, X.dropna(axis=1, how="all"), train, test))
            hits[name] = covered(model, table, X, test, **options)
        for name, found in hits.items():
            coverages[name][table.is_regression].append(found.mean())
    columns = "loss over a refit", "on the worst table", "90% intervals cover", "90% sets cover"
    heading("After cells are lost", "rows", *columns)
    for name, shares in coverages.items():
        losses = [f"{of(ratios[name]):.3f}" if ratios[name] else "" for of in (geometric_mean, max)]
        row(name, *losses, *(f"{np.mean(s):.1%} (least {min(s):.1%})" if s else "" for s in shares.values()))


def outcome_ratios(table):
    """Auto's pinball loss over LightGBM's, and its Poisson deviance if the target is never negative."""
    (train, test), X = table.splits()[0], typed(table.X)
    y, truth = table.y[train], table.y[test]

    def peer(**objective):
        return lightgbm(X, True).set_params(**objective).fit(X.iloc[train], y).predict(X.iloc[test])

    def pinball(quantiles):
        return sum(mean_pinball_loss(truth, q, alpha=a) for q, a in zip(quantiles, SHARES, strict=True))

    ours = fitted(auto, table, table.X, train).predict_quantiles(table.X.iloc[test], SHARES).T
    ratios = [pinball(ours) / pinball(peer(objective="quantile", alpha=share) for share in SHARES), np.nan]
    if table.y.min() >= 0:
        ours = nl.AutoRegressor(loss="poisson").fit(table.X.iloc[train], y).predict(table.X.iloc[test])
        ratios[1] = mean_poisson_deviance(truth, ours) / mean_poisson_deviance(
            truth, peer(objective="poisson")
        )
    return ratios


def outcomes(tables):
    heading("Loss over LightGBM's", "table", "pinball loss at 0.1, 0.5 and 0.9", "Poisson deviance")
    show_ratios((table.name, outcome_ratios(table)) for table in tables if table.is_regression)


def fill_ratios(table):
    """The error over missForest's on a hidden fifth of the numbers, each in its deviations; the speed-up."""
    X = table.X.sample(min(len(table.X), FILL_ROWS), random_state=0).select_dtypes("number")
    X = X.loc[:, X.nunique() > 1].to_numpy(float, na_value=np.nan)
    if X.shape[1] < 2:
        return np.nan, np.nan
    is_hidden = (np.random.default_rng(0).random(X.shape) < 0.2) & ~np.isnan(X)

    def score(imputer):
        start = time.process_time()
        errors = (imputer.fit_transform(np.where(is_hidden, np.nan, X)) - X) / np.nanstd(X, axis=0)
        return np.sqrt(np.mean(errors[is_hidden] ** 2)), time.process_time() - start

    forest = RandomForestRegressor(50, max_features="sqrt", random_state=0)
    miss_forest = IterativeImputer(forest, max_iter=3, keep_empty_features=True)
    its_error, its_seconds = table.kept("missForest", partial(score, miss_forest))
    error, seconds = score(nl.AutoImputer())
    return error / its_error, its_seconds / seconds


def fills(tables):
    heading("AutoImputer beside missForest", "table", "error over its", "speed-up")
    nl.AutoImputer().fit_transform(nl.load_demo()[0])  # to load the kernels
    show_ratios((table.name, fill_ratios(table)) for table in tables)


def show_ratios(lines):
    """A line for each table, with NaN where a figure does not apply, and the geometric means."""
    every = []
    for name, ratios in lines:
        every.append(ratios)
        row(name, *ratios)
    row("geometric mean", *np.exp(np.nanmean(np.log(every), axis=0)) if every else ())


if __name__ == "__main__":
    sections = {section.__name__: section for section in (accuracy, speed, outages, outcomes, fills)}
    arguments = parser(__doc__)
    arguments.add_argument("sections", nargs="*", metavar="SECTION", help="by default, all")
    options = arguments.parse_intermixed_args()
    if unknown := set(options.sections) - set(sections):
        arguments.error(f"no section {unknown.pop()}; choose from {', '.join(sections)}")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        warm_up()
        for name in options.sections or sections:
            sections[name](read_folder(options.folder, options.only))
