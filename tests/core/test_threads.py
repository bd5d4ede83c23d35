import os
import subprocess
import sys
import threading
from textwrap import dedent
from typing import NamedTuple

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nanlearn.core.chunks import InMemory, row_slices
from nanlearn.core.threads import checkpoint, thread_limit, thread_map


def threads_used():
    return set(thread_map(lambda _: threading.get_ident(), range(20)))


@pytest.mark.parametrize("limit", [lambda: thread_limit(1), lambda: threadpool_limits(1)])
def test_a_limit_of_one_keeps_work_on_the_calling_thread(limit):
    with limit():
        assert threads_used() == {threading.get_ident()}


def test_nested_work_stays_on_its_worker():
    assert all(thread_map(lambda _: threads_used() == {threading.get_ident()}, range(4)))


def test_blas_gets_its_threads_back():
    before = threadpool_info()
    threads_used()
    assert threadpool_info() == before


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_blas_gets_its_threads_back_after_overlapping_calls_from_two_threads(order):
    # Another process, as a threadpoolctl limit made here would take the right to set limits from the threads.
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        from nanlearn.core.threads import _blas, thread_limit
        def counts():
            return max(library.num_threads for library in _blas().lib_controllers)
        callers = [(ThreadPoolExecutor(1), thread_limit()) for _ in range(2)]
        before = counts()
        allowed = [pool.submit(limit.__enter__).result() for pool, limit in callers]
        assert allowed[0] == allowed[1] and callers[0][0].submit(counts).result() == 1
        for pool, limit in map(callers.__getitem__, {order}):
            pool.submit(limit.__exit__, None, None, None).result()
        assert [counts(), *(pool.submit(counts).result() for pool, _ in callers)] == [before] * 3
    """
    run_on_two_threads(script)


def test_a_cpu_quota_is_honoured():
    script = """
        from nanlearn.core.threads import thread_limit
        with thread_limit() as n_threads:
            assert n_threads == 1
    """
    run_on_two_threads(
        script, LOKY_MAX_CPU_COUNT="1"
    )  # joblib takes the least of this and the cgroup's quota


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_child_forked_after_a_fit_on_threads_can_fit():
    script = """
        import os, signal, nanlearn
        X, y = nanlearn.load_demo()
        nanlearn.AutoRegressor().fit(X[:200], y[:200])
        if not os.fork():
            signal.alarm(60)
            nanlearn.AutoRegressor().fit(X[:200], y[:200])
            os._exit(0)
        assert os.wait()[1] == 0
    """
    run_on_two_threads(script)


def run_on_two_threads(script, **variables):
    two = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", dedent(script)], env=os.environ | two | variables, check=True)


def test_one_failure_stops_the_other_workers():
    def work(item):
        if item == 0:
            raise ValueError("first")
        while True:
            checkpoint()

    with pytest.raises(ValueError, match="first"):
        thread_map(work, range(6))


@pytest.mark.parametrize("fails_on_caller", [False, True])
def test_a_failure_on_either_thread_is_the_one_raised(fails_on_caller):
    caller = threading.get_ident()

    def work(_):
        if (threading.get_ident() == caller) == fails_on_caller:
            raise ValueError("the cause")
        while True:
            checkpoint()

    with thread_limit(2) as n_threads:
        if n_threads < 2:
            pytest.skip("needs two cores")
        with pytest.raises(ValueError, match="the cause"):
            thread_map(work, range(2))


def test_a_sum_of_many_chunks_has_the_same_bits_on_any_number_of_threads():
    chunks = InMemory(np.random.default_rng(0).normal(size=1001) * 1e8)
    with thread_limit(1):
        alone = chunks.sum(float)
    assert chunks.sum(float) == alone == pytest.approx(chunks.chunks.sum())


def test_sums_merge_field_by_field_over_every_row():
    class Sums(NamedTuple):
        rows: int
        total: np.ndarray

    X = np.arange(300_000.0).reshape(-1, 3)
    chunks = InMemory([X[part] for part in row_slices(*X.shape)])
    rows, total = chunks.sum(lambda chunk: Sums(len(chunk), chunk.sum(axis=0)))
    assert len(chunks.chunks) > 1
    assert (rows, total.tolist()) == (100_000, X.sum(axis=0).tolist())
