"""Comparisons and selections, with broadcasting."""

import numpy as np

from delegatebench.kernels.arithmetic import INTEGERS
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.elementwise import unchecked_shift_right
from delegatebench.kernels.fixed_point.rescale import doubling_high_multiply, quantize_multiplier
from delegatebench.kernels.lookup import Binary, Unary, tabulated
from delegatebench.kernels.quantization import centred, has_scale
from delegatebench.kernels.registry import BYTES, FLOATS, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op, Tensor

_EQUALITIES: dict[Op, Binary] = {Op.EQUAL: np.equal, Op.NOT_EQUAL: np.not_equal}
_COMPARISONS: dict[Op, Binary] = {
    **_EQUALITIES,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.GREATER: np.greater,
    Op.GREATER_EQUAL: np.greater_equal,
}


def _in_256ths(tensor: Tensor) -> Unary:
    """The runtime compares real values at this precision, so values that are close count as equal."""
    multiplier, shift = quantize_multiplier(tensor.scale)

    def to_real(x: Array) -> Array:
        product = doubling_high_multiply(centred(x, tensor) << 8, multiplier)
        # A scale of exactly 1 aborts the runtime, so there is no wrong result of its to follow.
        real = product << 1 if tensor.scale == 1 else unchecked_shift_right(product, -shift)
        return real.astype(np.int32)

    return tabulated(to_real, tensor)


@kernel(*_COMPARISONS, dtypes=BYTES, when=has_scale)
@kernel(*_EQUALITIES, dtypes={DType.INT16}, when=has_scale)
def compare_quantized(node: Node, context: Context) -> Invoke:
    compare, left, right = _COMPARISONS[node.op], _in_256ths(node.input(0)), _in_256ths(node.input(1))
    return lambda a, b: compare(left(a), right(b))


@kernel(*_COMPARISONS, dtypes=FLOATS | INTEGERS | {DType.BOOL})
@kernel(*_EQUALITIES, dtypes={DType.STRING})
def compare_stored(node: Node, context: Context) -> Invoke:
    return _COMPARISONS[node.op]


@kernel(Op.SELECT, Op.SELECT_V2, dtypes={DType.BOOL})
def select(node: Node, context: Context) -> Invoke:
    picks_rows, declared = node.op is Op.SELECT, node.output

    def invoke(condition: Array, chosen: Array, other: Array) -> Array:
        if picks_rows and condition.ndim == 1:
            condition = condition.reshape((-1,) + (1,) * (chosen.ndim - 1))
        result = np.where(condition, chosen, other)
        # Among single values of mixed ranks, the runtime keeps the output's declared shape.
        return result.reshape(declared.shape) if result.size == 1 == declared.size else result

    return invoke
