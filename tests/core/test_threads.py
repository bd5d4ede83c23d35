import threading
from contextvars import Context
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


def test_blas_stays_serial_until_the_last_of_overlapping_callers_leaves():
    before, first, second = threadpool_info(), thread_limit(), thread_limit()
    contexts = [Context(), Context()]
    contexts[0].run(first.__enter__)
    contexts[1].run(second.__enter__)
    during = threadpool_info()
    contexts[0].run(first.__exit__, None, None, None)
    assert threadpool_info() == during
    contexts[1].run(second.__exit__, None, None, None)
    assert threadpool_info() == before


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
