"""Run a kernel's Python source, which is slow but needs no compiling and checks every index."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

STEPS_A_CALL, STEPS_A_VECTOR = 500, 8
BYTES_A_STEP = 2000


class OutOfSteps(Exception):
    pass


class Interpreter:
    """Runs kernels for `steps` loop iterations in all. One takes 0.3 to 3 microseconds."""

    def __init__(self, steps: float) -> None:
        self.steps = steps
        self._twin = cache(self._make_twin)

    def run(self, kernel: Dispatcher, *arguments: Any) -> Any:
        """The kernel's result. After an exception its arguments are as they were."""
        arrays = list(_writable_arrays(arguments))
        self._spend(STEPS_A_CALL + sum(array.nbytes for array in arrays) // BYTES_A_STEP)
        copies = [array.copy() for array in arrays]
        try:
            with np.errstate(all="ignore"):
                return self._twin(kernel)(*arguments)
        except Exception:
            for array, copy in zip(arrays, copies, strict=True):
                array[...] = copy
            raise

    def _make_twin(self, kernel: Dispatcher) -> Callable[..., Any]:
        """The kernel's function, with globals in which the kernels that it calls are Python too."""
        source = kernel.py_func
        scope = source.__globals__ | {"np": _NUMPY, "range": self._range}
        if "load" in source.__code__.co_names:
            scope["load"] = partial(self._load, scope["load"])
        for name in source.__code__.co_names:
            if isinstance(scope.get(name), Dispatcher) and scope[name] is not kernel:
                scope[name] = self._twin(scope[name])
        return FunctionType(source.__code__, scope, None, source.__defaults__, source.__closure__)

    def _range(self, *bounds: int) -> range:
        indices = range(*bounds)
        self._spend(len(indices) + 1)
        return indices

    def _load(self, load: Callable[..., Any], *arguments: Any) -> Any:
        """Each SIMD vector that is read stands for several calls of NumPy."""
        self._spend(STEPS_A_VECTOR)
        return load(*arguments)

    def _spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfSteps


def _writable_arrays(arguments: tuple[Any, ...]) -> Iterator[np.ndarray]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _writable_arrays(argument)
        elif isinstance(argument, np.ndarray) and argument.flags.writeable:
            yield argument


class _Unsigned:
    """Kernels use unsigned types only for indices. In NumPy, unlike numba, uint64 + int64 is a float."""

    dtype = np.dtype(np.int64)

    def __call__(self, index: Any) -> int:
        if index < 0:
            raise IndexError(f"The unsigned index {index} is negative.")
        return int(index)


_NUMPY = ModuleType("numpy")
vars(_NUMPY).update(vars(np), uint32=_Unsigned(), uint64=_Unsigned())
