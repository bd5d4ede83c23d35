"""One level of threads, over work that releases the GIL.

Pools last for one call, so a forked child inherits none. While one runs, BLAS keeps to a single thread.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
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
    """Holds BLAS at one thread. threadpoolctl lets only the thread that set a limit undo it, so the first of
    overlapping callers does both."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.threads_before: int | None = None

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Yields the threads that BLAS had before, which is how threadpoolctl limits reach us."""
        with ExitStack() as on_exit:
            with self.lock:
                if self.threads_before is None:
                    counts = (library.num_threads for library in _blas().lib_controllers)
                    self.threads_before = min(counts, default=sys.maxsize)
                    on_exit.callback(self._restore, _blas().limit(limits=1).__enter__())
                threads = self.threads_before
            yield threads

    def _restore(self, limit: AbstractContextManager[Any]) -> None:
        with self.lock:
            limit.__exit__(None, None, None)
            self.threads_before = None


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):  # The thread that holds the lock may not be in the child.
    os.register_at_fork(after_in_child=lambda: setattr(_serial_blas, "lock", threading.Lock()))


def _cores() -> int:
    """Within the affinity mask and a container's CPU quota."""
    return _cores_within(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None)


@cache
def _cores_within(affinity: int | None) -> int:
    """Reading the quota takes as long as predicting a row, so it is read again only for a new mask."""
    from joblib import cpu_count  # slow to import, and one-row predictions never get here

    return cpu_count()


@contextmanager
def thread_limit(n_jobs: int | None = None) -> Iterator[int]:
    """Use at most `n_jobs` threads inside the block, and yield their number.

    None or -1 means every core that the system, threadpoolctl and any enclosing block allow; -2, one fewer.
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

    Each thread, the caller's too, takes its next item from a shared queue. A dispatching thread would contend
    with them for the GIL.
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
                Context().run(work)  # in an empty context, like the other workers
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
