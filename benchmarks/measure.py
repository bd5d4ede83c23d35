"""Time and peak memory of a job, and tables to run it on."""

import re
import time
from pathlib import Path

import numpy as np


def seconds(job, budget=1.0):
    """The best of as many runs as fit in `budget`. A first run that is quick also warms the caches."""
    times = []
    while sum(times) < budget and len(times) < 200:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def cost(job):
    """Seconds, and megabytes of resident memory above the start. The memory needs Linux."""
    status, reset = Path("/proc/self/status"), Path("/proc/self/clear_refs")
    if not reset.exists():
        return seconds(job), np.nan

    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) / 1024

    reset.write_text("5")
    before = peak()
    return seconds(job), peak() - before


def table(n_rows, width, rate=0.25, block=1):
    """Correlated columns, a third of them skewed, and a target with a step and an interaction."""
    rng = np.random.default_rng([n_rows, width, block])
    rank = min(max(width // 3, 2), 20)
    X = rng.normal(size=(n_rows, rank)) @ rng.normal(size=(rank, width)) / np.sqrt(rank)
    X += 0.6 * rng.normal(size=X.shape)
    y = X @ rng.normal(size=width) / np.sqrt(width) + (X[:, 1] > 0.5) + X[:, 2] * X[:, 4] / 2
    X[:, ::3] = np.exp(X[:, ::3] / 2)
    X[np.repeat(rng.random((n_rows, -(-width // block))) < rate, block, axis=1)[:, :width]] = np.nan
    return X, y + 0.5 * rng.normal(size=n_rows)


def heading(title, *columns):
    print(f"\n### {title}\n\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else cell for cell in cells) + " |",
        flush=True,
    )


RACE = ("seconds", "MB", "peer", "its seconds", "its MB", "peer over ours")


def race(labels, ours, peer_name, theirs):
    (time_ours, memory_ours), (time_theirs, memory_theirs) = cost(ours), cost(theirs)
    row(
        *labels,
        time_ours,
        f"{memory_ours:.0f}",
        peer_name,
        time_theirs,
        f"{memory_theirs:.0f}",
        time_theirs / time_ours,
    )
