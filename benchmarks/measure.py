"""Time and peak memory of a job, and tables to run it on. Memory is measured on Linux only."""

import ctypes
import gc
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

COMPARISON = ("seconds", "MB", "peer", "its seconds", "its MB", "speed-up")

# A child's peak starts from its parent's size, so a small process launches the one that is measured.
_LAUNCHER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def seconds(job, budget=1.0, clock=time.perf_counter):
    """The best of as many runs as fit in `budget`. A first run that is quick also warms the caches."""
    times = []
    while sum(times) < budget and len(times) < 200:
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def cpu_seconds(job, budget=1.0):
    return seconds(job, budget, time.process_time)


def cost(job, seconds=seconds):
    """Seconds, and megabytes of resident memory above the start."""
    if sys.platform != "linux":
        return seconds(job), np.nan

    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse, unseen, what earlier ones freed
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    return seconds(job), max(peak() - before, 0)


def command_cost(*arguments, budget=3.0):
    """Seconds and peak megabytes of `python ARGUMENTS`: the quickest of the runs that fit in `budget`."""
    runs = []
    while sum(time for time, _ in runs) < budget:
        done = subprocess.run([sys.executable, "-c", _LAUNCHER, *arguments], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        runs.append(tuple(map(float, done.stdout.split())))
    return min(runs)


def side_by_side(ours, peer_name, theirs):
    """The cells under `COMPARISON`."""
    (time, memory), (its_time, its_memory) = cost(ours), cost(theirs)
    return time, f"{memory:.0f}", peer_name, its_time, f"{its_memory:.0f}", its_time / time


def complete_table(n_rows, width):
    """Correlated columns, a third of them skewed, and a target with a step and an interaction."""
    parameter_rng, rng = np.random.default_rng(width), np.random.default_rng([n_rows, width])
    rank = min(max(width // 3, 2), 20)
    X = rng.normal(size=(n_rows, rank)) @ parameter_rng.normal(size=(rank, width)) / np.sqrt(rank)
    X += 0.6 * rng.normal(size=X.shape)
    y = X @ parameter_rng.normal(size=width) / np.sqrt(width) + (X[:, 1] > 0.5) + X[:, 2] * X[:, 4] / 2
    X[:, ::3] = np.exp(X[:, ::3] / 2)
    return X, y + 0.5 * rng.normal(size=n_rows)


def table(n_rows, width, rate=0.25, block=1):
    """The `complete_table`, with cells missing at random in blocks of that many columns."""
    X, y = complete_table(n_rows, width)
    lost = np.random.default_rng([n_rows, width, block]).random((n_rows, -(-width // block))) < rate
    X[np.repeat(lost, block, axis=1)[:, :width]] = np.nan
    return X, y


def heading(title, *columns):
    print(f"\n### {title}\n\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def row(*cells):
    texts = (
        np.format_float_positional(cell, 3, fractional=False, trim="-").replace("nan", "")
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)
