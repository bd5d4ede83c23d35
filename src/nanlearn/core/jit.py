"""How every kernel is compiled, and how a first prediction avoids waiting for that."""

import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numba.core.compiler_lock import global_compiler_lock as _lock
from numba.core.registry import CPUDispatcher
from numpy.typing import NDArray

from nanlearn.core.interpreter import Interpreter
from nanlearn.core.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. The other fast-math flags would assume that NaN never occurs.
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

_interpreter = Interpreter(steps=0 if os.environ.get("NANLEARN_COMPILE") == "1" else 5_000_000)
"""A process interprets for a few seconds in all. One that needs more is better off compiling."""
_may_interpret = ContextVar("may_interpret", default=False)


def kernel(function: Function) -> Function:
    """Compile on first call, run without the GIL, and cache on disk. The source must also run as Python."""
    return cast(Function, _Kernel(function))


def for_kernels(values: NDArray[Any], dtype: type = np.float64) -> NDArray[Any]:
    """The values in C order and writable, copied only if need be. numba compiles anew for any other kind."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.writeable else values.copy()


def starts_interpreted(function: Function) -> Function:
    """Inside `function`, kernels that are not yet compiled run as Python while the work is small.

    For predicting only. The two ways round differently, and a fit must give the same model every time.
    """

    @wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        token = _may_interpret.set(True)
        try:
            return function(*arguments, **keywords)
        finally:
            _may_interpret.reset(token)

    return cast(Function, wrapper)


class _Kernel(CPUDispatcher):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, locals={}, targetoptions=dict(_OPTIONS))
        self._cache = KernelCache(self)

    def _compile_for_args(self, *arguments: Any) -> Callable[..., Any]:
        """numba calls this only if it has no code for these types, and then calls what it returns."""
        is_allowed = _may_interpret.get() and _interpreter.steps > 0
        if is_allowed and tuple(map(self.typeof_pyval, arguments)) not in self._cache:
            return self._interpret
        return super()._compile_for_args(*arguments)

    def _interpret(self, *arguments: Any) -> Any:
        with suppress(Exception):  # out of steps, or Python raises where compiled code gives inf or NaN
            return _interpreter.run(self, *arguments)
        return super()._compile_for_args(*arguments)(*arguments)


if hasattr(os, "register_at_fork"):  # A child forked while another thread compiles would inherit a held lock.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
