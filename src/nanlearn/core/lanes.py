"""Eight numbers that a kernel holds in one vector register, with the arithmetic operators.

numba vectorises only long loops, and checks before each that its arrays do not overlap. For the few numbers
of one row's gaps that costs more than the arithmetic. LLVM maps these vectors to whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nanlearn.core.data import Floats
from nanlearn.core.jit import kernel

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _load(_context: Any, array: Any, _position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return (_LANES(array, types.int64), generate) if _is_dense(array) else None


def _store(_context: Any, array: Any, _position: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return (types.void(array, types.int64, _LANES), generate) if _is_dense(array) else None


def _spread(_context: Any, _number: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _LANES(types.float64), generate


def _is_dense(array: Any) -> bool:
    return array.dtype == types.float64 and array.layout == "C"


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result(_context: Any) -> Any:
        return lambda left, right: _LANES if left == right == _LANES else None

    @lower_builtin(operation, _LANES, _LANES)
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


load: Any = intrinsic(_load)
"""`load(array, position)`: the numbers from that flat position on. Nothing checks the bounds."""
store: Any = intrinsic(_store)
"""`store(array, position, lanes)`."""
spread: Any = intrinsic(_spread)
"""`spread(number)`: that number in every lane."""

_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@kernel
def lane_rows(count: int) -> Floats:
    """Zeros, (count, LANES), with each row in one cache line. Across two, a store takes twice as long."""
    spare = np.zeros((count + 1) * LANES)
    skip = -(np.int64(spare.ctypes.data) // 8) % LANES
    return spare[skip : skip + count * LANES].reshape(count, LANES)
