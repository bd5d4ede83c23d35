"""How soon a monitor names a fault, how often it raises a false alert, and what it costs, on real tables.

    python benchmarks/monitoring.py FOLDER [--only WORD ...]

Auto learns from a random half of a table, or 5,000 rows of it, and runs are drawn from the other rows.
"""

import time
import warnings

import numpy as np
import pandas as pd
from folders import parser, read_folder

import nanlearn

N_CLEAN, CLEAN_ROWS, LONGEST = 20, 10_000, 1000
FAULTS = {
    "empty": (lambda cells: cells * np.nan, {"empty"}),
    "stuck at 0": (lambda cells: 0.0, {"stuck", "empty"}),  # 0 may be the column's code for a gap
    "stuck at its median": (lambda cells: cells.median(), {"stuck"}),
    "times 10": (lambda cells: 10 * cells, {"unit"}),
    "up one deviation": (lambda cells: cells + cells.std(), {"drift", "unit"}),
}


def delays(model, rows, columns, fault, kinds):
    """For each column, the rows after which it was named rightly."""
    found = []
    for column in columns:
        monitor = nanlearn.Monitor(model)
        monitor.update(rows[:200])
        alerts = monitor.update(rows[200:].assign(**{column: fault(rows[column][200:])}))
        found.append(
            min([a.row - 200 for a in alerts if a.column == column and a.kind in kinds], default=np.inf)
        )
    return found


def cost(function, tables):
    """The least of three passes, as the first may load or compile a kernel."""

    def seconds():
        start = time.process_time()
        for table in tables:
            function(table)
        return time.process_time() - start

    return min(seconds() for _ in range(3))


def measure(table):
    is_train = np.random.default_rng(0).random(len(table.y)) < min(0.5, 5000 / len(table.y))
    X, new = table.X[is_train], table.X[~is_train]
    model = nanlearn.AutoRegressor() if table.is_regression else nanlearn.AutoClassifier()
    model.fit(X, table.y[is_train])
    runs = [new.sample(CLEAN_ROWS, replace=True, random_state=seed) for seed in range(N_CLEAN)]
    line = {"false": sum(bool(nanlearn.Monitor(model).update(run)) for run in runs)}
    # Measurements that at least half the rows have. Dates and counters are not watched for their values.
    columns = [
        column.name
        for column in model.model_.schema.columns
        if column.kind == "number" and not column.is_counter and column.gap_rate < 0.5
        if X[column.name].dtype.kind in "fi" and X[column.name].value_counts(normalize=True).max() < 0.3
    ][:30]
    found = {name: delays(model, runs[0][: 200 + LONGEST], columns, *fault) for name, fault in FAULTS.items()}
    records = [[row] for row in runs[0][:300].to_dict("records")]
    for name, tables in {"batch cost": runs[:2], "row cost": records}.items():
        line[name] = cost(nanlearn.Monitor(model).update, tables) / cost(model.predict, tables)
    return line, pd.DataFrame(found, index=columns)


def main(folder, only):
    warnings.simplefilter("ignore")
    every = {}
    for table in read_folder(folder, only):
        line, every[table.name] = measure(table)
        print(table.name, {name: round(value, 2) for name, value in line.items()}, flush=True)
    found = pd.concat(every)
    print(pd.DataFrame({"median rows": found.median(), "within 200": (found <= 200).mean()}).round(2))
    print(f"of {len(found)} columns")


if __name__ == "__main__":
    main(**vars(parser(__doc__).parse_args()))
