"""Broadcasting arithmetic on floats and plain integers."""

from functools import reduce

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.fused_activation import float_bounds
from delegatebench.kernels.layout import against, has_long_planes, is_by_channel, with_short_buffers
from delegatebench.kernels.lookup import Binary
from delegatebench.kernels.passes import clip
from delegatebench.kernels.quantization import has_scale, integer_limits
from delegatebench.kernels.registry import FLOATS, QUANTIZED, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

_LARGEST_BFLOAT16 = (2 - 2**-7) * 2.0**127
_CHECKED_FROM = 4096  # Elements, from which looking for an infinity is cheaper than clamping.

INTEGERS = QUANTIZED | {DType.UINT16, DType.INT32, DType.UINT32, DType.INT64, DType.UINT64}
COMPLEX = frozenset({DType.COMPLEX64, DType.COMPLEX128})


def is_plain(node: Node) -> bool:
    """The runtime ignores the quantization of integers wider than 16 bits."""
    return node.input(0).dtype not in QUANTIZED or not has_scale(node)


def require_nonzero(divisor: Array, zero: int = 0) -> None:
    if (divisor == zero).any():
        raise ValueError("a divisor is zero")


def _truncating_divide(a: Array, b: Array) -> Array:
    require_nonzero(b)
    quotient: Array = (a - np.fmod(a, b)) // b
    return quotient


def _floor_divide(a: Array, b: Array) -> Array:
    """Floats divide in float64 and then floor, which is not always Python's //."""
    require_nonzero(b)
    if a.dtype.kind in "iu":
        return np.asarray(a // b)
    return np.asarray(np.floor(np.divide(a, b, dtype=np.float64)), a.dtype)


def _integer_modulo(a: Array, b: Array) -> Array:
    require_nonzero(b)
    return np.asarray(a % b)


def _integer_power(base: Array, exponent: Array) -> Array:
    if (exponent < 0).any():
        raise ValueError(f"an integer exponent is negative ({exponent.min()})")
    return np.asarray(np.power(base, exponent))


def _right_shift(values: Array, bits: Array) -> Array:
    return np.asarray(values >> bits.clip(0, 8 * values.itemsize - 1).astype(values.dtype))


def _squared_difference(a: Array, b: Array) -> Array:
    difference: Array = a - b
    difference *= difference
    return difference


def finite_limits(dtype: DType) -> tuple[float, float]:
    if dtype in INTEGERS:
        return integer_limits(dtype)
    largest = _LARGEST_BFLOAT16 if dtype is DType.BFLOAT16 else float(np.finfo(dtype.numpy).max)
    return -largest, largest


def _with_activation(function: Binary, node: Node) -> Invoke:
    """The runtime clamps even without an activation, so an infinite result becomes the largest finite one."""
    dtype = node.output.dtype
    low, high = float_bounds(node.options.fused_activation_function)
    if dtype in COMPLEX or (dtype in INTEGERS and low == -np.inf):
        return function
    lowest, highest = finite_limits(dtype)
    floor, ceiling = np.array(max(low, lowest), dtype.numpy), np.array(min(high, highest), dtype.numpy)
    only_infinities = dtype is DType.FLOAT32 and low == -np.inf

    def invoke(a: Array, b: Array) -> Array:
        result = np.asarray(function(a, b))
        flat = result.ravel("K")  # A view, since a new result is dense.
        if not (only_infinities and len(flat) > _CHECKED_FROM and flat.dot(flat) < highest):
            clip(flat, floor, ceiling, flat)
        return result

    return invoke


_FUSING: dict[Op, Binary] = {Op.ADD: np.add, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.DIV: np.divide}


def _broadcasting(function: Binary, node: Node, context: Context) -> Binary:
    """Quicker, where the second operand has one value per channel."""
    first, second = node.input(0), node.input(1)
    if first.size == second.size or not is_by_channel(second.shape, first.shape):
        return function
    if (constant := context.constant(second)) is not None:
        of_first = against(function, constant)
        return lambda a, b: of_first(a)
    along_planes = with_short_buffers(function)
    return lambda a, b: along_planes(a, b) if has_long_planes(a) else function(a, b)


@kernel(*_FUSING, dtypes=FLOATS | COMPLEX, when=lambda node: node.input(1).dtype not in QUANTIZED)
@kernel(Op.ADD, Op.SUB, Op.MUL, dtypes=INTEGERS, when=is_plain)
def arithmetic(node: Node, context: Context) -> Invoke:
    return _with_activation(_broadcasting(_FUSING[node.op], node, context), node)


@kernel(Op.DIV, dtypes=INTEGERS, when=is_plain)
def integer_divide(node: Node, context: Context) -> Invoke:
    return _with_activation(_truncating_divide, node)


def declare_function(op: Op, dtypes: frozenset[DType], function: Invoke) -> None:
    """A kernel with nothing to prepare."""
    kernel(op, dtypes=dtypes)(lambda node, context: function)


_WIDE = FLOATS | (INTEGERS - QUANTIZED)
_BOOL = frozenset({DType.BOOL})
# These work on a quantized tensor's stored integers, as the runtime does.
_FUNCTIONS: list[tuple[Op, frozenset[DType], Invoke]] = [
    (Op.MAXIMUM, INTEGERS, np.maximum),
    (Op.MINIMUM, INTEGERS, np.minimum),
    # Where either is NaN, the runtime gives the second operand.
    (Op.MAXIMUM, FLOATS, lambda a, b: np.maximum(np.fmax(a, b), b)),
    (Op.MINIMUM, FLOATS, lambda a, b: np.minimum(np.fmin(a, b), b)),
    (Op.FLOOR_DIV, FLOATS | INTEGERS, _floor_divide),
    (Op.FLOOR_MOD, FLOATS, np.mod),
    (Op.FLOOR_MOD, INTEGERS, _integer_modulo),
    (Op.POW, FLOATS, np.power),
    (Op.POW, INTEGERS - QUANTIZED, _integer_power),
    (Op.ATAN2, FLOATS, np.arctan2),
    (Op.SQUARED_DIFFERENCE, _WIDE, _squared_difference),
    (Op.ADD_N, _WIDE, lambda *terms: reduce(np.add, terms)),
    (Op.BITWISE_XOR, INTEGERS, np.bitwise_xor),
    (Op.RIGHT_SHIFT, INTEGERS, _right_shift),
    (Op.LOGICAL_AND, _BOOL, np.logical_and),
    (Op.LOGICAL_OR, _BOOL, np.logical_or),
]
for _entry in _FUNCTIONS:
    declare_function(*_entry)
