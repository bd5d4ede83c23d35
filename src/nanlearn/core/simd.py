"""SIMD vectors of eight doubles or sixteen singles, with NumPy's operators, for use in kernels.

numba vectorises only long loops, and checks before each that its arrays do not overlap. For the few numbers
of one row's gaps that costs more than the arithmetic.

Each function is defined twice. The Python definition checks its bounds, and the tests run every kernel
through it. The LLVM definition checks nothing.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from nanlearn.core.data import Bools, Floats, Singles
from nanlearn.core.jit import kernel

LANES, SINGLE_LANES = 8, 16
Vector = TypeVar("Vector", Floats, Singles)


def load(array: Vector, position: Any) -> Vector:
    """The vector that starts at this flat position."""
    return _window(array, position).copy()


def store(array: Floats | Singles, position: Any, vector: Floats | Singles) -> None:
    _window(array, position)[:] = vector


def broadcast(number: Any) -> Any:
    """The number in every lane: in single precision if it is a single, and otherwise in double."""
    is_single = isinstance(number, np.float32)
    return np.full(SINGLE_LANES, number) if is_single else np.full(LANES, number, np.float64)


def select(mask: Bools, chosen: Vector, other: Vector) -> Vector:
    return np.where(mask, chosen, other)


def _window(array: Any, position: int) -> Any:
    lanes = 64 // array.itemsize
    if not 0 <= position <= array.size - lanes:
        raise IndexError(f"A vector at {position} is out of bounds for {array.size} numbers.")
    return array.ravel()[position : position + lanes]


def aligned_singles(*shape: int) -> Singles:
    """As `aligned_zeros`, in any shape."""
    size = math.prod(shape)
    return aligned_zeros(-(-size // SINGLE_LANES)).view(np.float32).ravel()[:size].reshape(shape)


@kernel
def is_above(left: Floats, right: Floats) -> Floats:
    """1 in each lane where `left` is the greater, and 0 elsewhere."""
    return select(left > right, broadcast(1.0), broadcast(0.0))


@kernel
def aligned_zeros(count: int) -> Floats:
    """(count, LANES), with each row in one cache line. Across two, a store takes twice as long."""
    spare = np.zeros((count + 1) * LANES)
    skip = -(np.int64(spare.ctypes.data) // 8) % LANES
    return spare[skip : skip + count * LANES].reshape(count, LANES)


class _VectorType(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        super().__init__(name=f"Vector({element} x {lanes})")
        self.element, self.lanes = element, lanes

    @property
    def llvm(self) -> Any:
        elements = {types.float64: ir.DoubleType(), types.float32: ir.FloatType()}
        return ir.VectorType(elements.get(self.element, ir.IntType(1)), self.lanes)


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_DOUBLES, _SINGLES = _VectorType(types.float64, LANES), _VectorType(types.float32, SINGLE_LANES)


def _vector_in(array: Any) -> _VectorType | None:
    return (
        {types.float64: _DOUBLES, types.float32: _SINGLES}.get(array.dtype) if array.layout == "C" else None
    )


type_callable(load)(lambda _: lambda array, position: _vector_in(array))
type_callable(store)(
    lambda _: lambda array, position, vector: types.void if _vector_in(array) == vector else None
)
type_callable(broadcast)(lambda _: lambda number: _SINGLES if number == types.float32 else _DOUBLES)
type_callable(select)(lambda _: lambda mask, chosen, other: chosen if chosen == other else None)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    position = context.cast(builder, arguments[1], signature.args[1], types.intp)
    vector = _VectorType(signature.args[0].dtype, 512 // signature.args[0].dtype.bitwidth)
    return builder.bitcast(builder.gep(data, [position]), vector.llvm.as_pointer())


@lower_builtin(load, types.Array, types.Integer)
def _lower_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=4)


@lower_builtin(store, types.Array, types.Integer, _VectorType)
def _lower_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
    return context.get_dummy_value()


@lower_builtin(broadcast, types.Number)
def _lower_broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.return_type
    number, vector = (
        context.cast(builder, arguments[0], signature.args[0], kind.element),
        kind.llvm(ir.Undefined),
    )
    for lane in range(kind.lanes):
        vector = builder.insert_element(vector, number, ir.IntType(32)(lane))
    return vector


@lower_builtin(select, _VectorType, _VectorType, _VectorType)
def _lower_select(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.select(*arguments)


def _define(operation: Callable[..., Any], emit: Callable[..., Any], *, gives_mask: bool = False) -> None:
    def result(left: Any, right: Any) -> _VectorType | None:
        if not isinstance(left, _VectorType) or left != right:
            return None
        return _VectorType(types.boolean, left.lanes) if gives_mask else left

    type_callable(operation)(lambda _: result)
    lower_builtin(operation, _VectorType, _VectorType)(lambda _, builder, __, pair: emit(builder, *pair))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        # Singles are not fused, so that they round as in Python. With no flag, numba would add its own.
        flag = "nsz" if left.type == _SINGLES.llvm else "contract"
        return getattr(builder, instruction)(left, right, flags=[flag])

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


_define(operator.add, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(operator.and_, lambda builder, left, right: builder.and_(left, right))
_define(operator.gt, _comparison(">"), gives_mask=True)
_define(operator.eq, _comparison("=="), gives_mask=True)
