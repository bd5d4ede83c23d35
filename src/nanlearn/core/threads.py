"""One level of threads, over work that releases the GIL.

Pools last for one call, so a forked child inherits none. While one runs, BLAS keeps to a single thread.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed: ContextVar[int | None] = ContextVar("allowed", default=None)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class _Cancelled(BaseException):
    """Ends a worker whose result is no longer wanted."""


@cache
def _blas() -> ThreadpoolController:
    import numpy  # noqa: F401  (loads the library that the controller looks for)

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS at one thread. The setting is process-wide, so it lasts until the last caller leaves."""

    def __init__(self) -> None:
        self.lock, self.holders, self.threads, self.limits = threading.Lock(), 0, 1, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Yields the threads that BLAS had before, which is how threadpoolctl limits reach us."""
        with self.lock:
            if not self.holders:
                self.threads = min((each.num_threads for each in _blas().lib_controllers), default=_cores())
                self.limits.enter_context(_blas().limit(limits=1))
            self.holders += 1
        try:
            yield self.threads
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limits.close()

    def after_fork(self) -> None:
        """The thread that held the lock, if one did, is not in the child."""
        self.lock = threading.Lock()


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.after_fork)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_limit(n_jobs: int | None = None) -> Iterator[int]:
    """Use at most `n_jobs` threads inside the block, and yield their number.

    None or -1 means every core that affinity, threadpoolctl and any enclosing block allow; -2, one fewer.
    """
    with _serial_blas() as blas_threads:
        most = _allowed.get() or min(blas_threads, _cores())
        if n_jobs is not None:
            most = min(most, n_jobs) if n_jobs > 0 else max(1, most + 1 + n_jobs)
        token = _allowed.set(most)
        try:
            yield most
        finally:
            _allowed.reset(token)


def checkpoint() -> None:
    """Long loops call this, so that a worker stops soon after Ctrl-C or another worker's failure."""
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise _Cancelled


def checked(items: Iterable[Item]) -> Iterator[Item]:
    """The items, with a `checkpoint` before each."""
    for item in items:
        checkpoint()
        yield item


def thread_stream(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order, with few items in flight. Work inside `function` stays on its one thread."""
    with thread_limit() as n_threads:
        pass
    if n_threads == 1:
        for item in checked(items):
            with thread_limit():
                result = function(item)
            yield result
        return

    cancelled = threading.Event()
    pending: deque[Future[Result]] = deque()
    with (
        _serial_blas(),
        ThreadPoolExecutor(n_threads, initializer=_enter_worker, initargs=(cancelled,)) as pool,
    ):
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """All the results, in order. A lone item may use every thread itself.

    Each thread, the caller's too, takes its next item from a shared queue. Handing them out one by one would
    wake one more thread for each, and that one would contend for the GIL.
    """
    waiting = deque(enumerate(items))
    if len(waiting) == 1:
        checkpoint()
        return [function(waiting[0][1])]
    results: list[Any] = [None] * len(waiting)
    cancelled = threading.Event()

    def drain() -> None:
        while (taken := _take(waiting)) is not None:
            checkpoint()
            results[taken[0]] = function(taken[1])

    def work() -> None:
        _enter_worker(cancelled)
        try:
            drain()
        except _Cancelled:
            pass
        except BaseException:
            cancelled.set()
            raise

    with thread_limit() as n_threads:
        n_others = min(n_threads, len(waiting)) - 1
        if n_others < 1:
            drain()
            return results
        with ThreadPoolExecutor(n_others) as pool:
            try:
                others = [pool.submit(work) for _ in range(n_others)]
                Context().run(work)  # as blank as a new thread's
                for other in others:
                    other.result()
            finally:
                cancelled.set()
    return results


def _take(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _enter_worker(cancelled: threading.Event) -> None:
    _allowed.set(1)
    _cancelled.set(cancelled)
