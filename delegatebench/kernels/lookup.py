"""Turning a function of 8- or 16-bit operands into a table, so that a call is one gather."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.layout import in_memory_order
from delegatebench.kernels.registry import Invoke
from delegatebench.model import Array, Node, Tensor

Unary: TypeAlias = Callable[[Array], Array]
Binary: TypeAlias = Callable[[Array, Array], Array]


def _bit_patterns(tensor: Tensor) -> np.dtype[np.unsignedinteger]:
    return np.dtype(f"u{tensor.dtype.numpy.itemsize}")


def every_value(tensor: Tensor) -> Array:
    """All that an 8- or 16-bit tensor can hold, in the order of their bit patterns."""
    patterns = _bit_patterns(tensor)
    return np.arange(1 << (8 * patterns.itemsize), dtype=patterns).view(tensor.dtype.numpy)


def tabulated(function: Unary, tensor: Tensor) -> Unary:
    """`function` as it is, where the tensor's type is too wide for a table."""
    patterns = _bit_patterns(tensor)
    if patterns.itemsize > 2:
        return function
    with np.errstate(all="ignore"):  # The table also covers values that never occur.
        table = function(every_value(tensor))
    if patterns.itemsize == table.itemsize == 1:
        # Unlike `take`, this does not first widen every index to 64 bits.
        mapping, dtype = table.tobytes(), table.dtype
        return partial(in_memory_order, lambda x: np.ndarray(x.shape, dtype, x.tobytes().translate(mapping)))
    return partial(in_memory_order, lambda x: table.take(x.view(patterns)))


def tabulated_pair(function: Binary, node: Node, context: Context) -> Invoke:
    """A broadcasting `function` of the node's two inputs, through a table where one is small enough."""
    first, second = node.input(0), node.input(1)
    left, right = context.constant(first), context.constant(second)
    if left is not None and right is not None:
        return function
    if right is not None and right.size == 1:
        of_first = tabulated(lambda a: function(a, right.reshape(1)), first)
        return lambda a, b: of_first(_with_rank(a, b.ndim))
    if left is not None and left.size == 1:
        of_second = tabulated(lambda b: function(left.reshape(1), b), second)
        return lambda a, b: of_second(_with_rank(b, a.ndim))
    if first.dtype.bits != 8 or second.dtype.bits != 8:
        return function
    table = function(every_value(first)[:, None], every_value(second)).ravel()

    def look_up(a: Array, b: Array) -> Array:
        rows = np.multiply(a.view(np.uint8), 256, dtype=np.uint16)
        return in_memory_order(table.take, rows + b.view(np.uint8))

    return look_up


def _with_rank(values: Array, rank: int) -> Array:
    return values if values.ndim >= rank else values.reshape((1,) * (rank - values.ndim) + values.shape)
