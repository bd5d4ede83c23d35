"""Run each call of a kernel twice: as Python, which checks every index, and compiled."""

from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nanlearn.core import jit
from nanlearn.core.interpreter import Interpreter, OutOfSteps


@contextmanager
def both_ways(steps=np.inf):
    """Yields the set of kernels checked so far, with their callees. Calls longer than `steps` are skipped."""
    checked, call_compiled = set(), jit._Kernel.__call__

    def call(kernel, *arguments):
        copies = deepcopy(arguments)
        try:
            expected = Interpreter(steps).run(kernel, *copies)
        except OutOfSteps:
            return call_compiled(kernel, *arguments)
        result = call_compiled(kernel, *arguments)
        assert_same((result, arguments), (expected, copies), kernel.__name__)
        checked.update(with_callees(kernel))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit._Kernel, "__call__", call)
        yield checked


def with_callees(kernel):
    used = map(kernel.py_func.__globals__.get, kernel.py_func.__code__.co_names)
    return {kernel}.union(*(with_callees(each) for each in used if isinstance(each, jit._Kernel)))


def assert_same(compiled, interpreted, name):
    if isinstance(compiled, tuple):
        for pair in zip(compiled, interpreted, strict=True):
            assert_same(*pair, name)
    elif compiled is not None:
        assert_allclose(compiled, interpreted, rtol=1e-9, atol=1e-9, err_msg=name)
