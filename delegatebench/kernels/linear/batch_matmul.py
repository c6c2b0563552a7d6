"""BATCH_MATMUL."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.dynamic_range import quantize_rows
from delegatebench.kernels.fixed_point.requantize import FLOAT32_EXACT_UP_TO, Requantization
from delegatebench.kernels.fused_activation import quantized_bounds
from delegatebench.kernels.linear.arithmetic import (
    FLOAT32,
    channel_scales,
    fixed_point_rounding,
)
from delegatebench.kernels.linear.scratch import Scratch
from delegatebench.kernels.linear.tiles import TiledLayer, finish_whole
from delegatebench.kernels.quantization import scale_of
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Activation, Array, DType, Node, Op, Tensor


def _oriented(node: Node, multiply: Callable[[Array, Array], Array], context: Context, zero: int) -> Invoke:
    """Undoes the adjoints. The right operand arrives as float32, less `zero`."""
    adj_x, adj_y = node.options.adj_x, node.options.adj_y

    def convert(y: Array) -> Array:
        right = _for_blas(y.swapaxes(-1, -2) if adj_y else y)
        return right - np.float32(zero) if zero else right

    packed = context.packed(node.input(1), convert)
    return lambda x, y: multiply(x.swapaxes(-1, -2) if adj_x else x, packed(y))


def _for_blas(matrices: Array) -> Array:
    """Without a unit stride in each matrix, some versions of numpy multiply in a slow loop."""
    has_unit_stride = matrices.itemsize in matrices.strides[-2:]
    return matrices.astype(FLOAT32, "K" if has_unit_stride else "C", copy=False)


@kernel(Op.BATCH_MATMUL, dtypes={DType.FLOAT32})
def batch_matmul_float(node: Node, context: Context) -> Invoke:
    right = node.input(1)

    def plain(x: Array, y: Array) -> Array:
        return np.matmul(_for_blas(x), y)  # type: ignore[no-any-return]

    def dynamic_range(x: Array, y: Array) -> Array:
        steps, scales = quantize_rows(x, asymmetric=node.options.asymmetric_quantize_inputs)
        product = plain(steps, y)
        product *= scales * channel_scales(right, y.shape[-1])
        return product

    if right.dtype not in (DType.FLOAT32, DType.INT8):
        raise UnsupportedOpError(f"BATCH_MATMUL on float32 and {right.dtype}")
    return _oriented(node, plain if right.dtype is DType.FLOAT32 else dynamic_range, context, 0)


def _largest(tensor: Tensor, zero: int) -> int:
    limits = np.iinfo(tensor.dtype.numpy)
    return max(limits.max - zero, zero - limits.min)


@kernel(Op.BATCH_MATMUL, dtypes={DType.INT8, DType.INT16})
def batch_matmul_integer(node: Node, context: Context) -> Invoke:
    left, right, output = node.input(0), node.input(1), node.output
    if right.dtype not in (DType.INT8, left.dtype):
        raise UnsupportedOpError(f"BATCH_MATMUL on {left.dtype} and {right.dtype}")
    is_raw = output.dtype is DType.INT32  # The stored values' own products, with no zero points or scales.
    left_zero, right_zero = (0, 0) if is_raw else (left.zero_point, right.zero_point)
    largest_product, scratch = _largest(left, left_zero) * _largest(right, right_zero), Scratch.of(context)

    @lru_cache(maxsize=1)
    def layer_for(depth: int) -> TiledLayer:
        """Every column is scaled alike, so the sums count as one channel."""
        reach, dtype = depth * largest_product, output.dtype.numpy
        work = np.empty(1, FLOAT32 if reach <= FLOAT32_EXACT_UP_TO else np.float64)
        if is_raw:
            return TiledLayer(work, [], dtype, 0, scratch)
        factor = np.array([left.scale * right.scale / scale_of(output)])
        bounds = quantized_bounds(Activation.NONE, output)
        sums = Requantization(
            factor, np.zeros(1), np.full(1, float(reach)), output.zero_point, bounds, dtype, 1
        )
        return TiledLayer(work, fixed_point_rounding(node, left)(sums), dtype, 0, scratch)

    def multiply(x: Array, y: Array) -> Array:
        layer = layer_for(x.shape[-1])
        work = layer.weights.dtype
        return finish_whole(
            layer, np.subtract(x, left_zero, dtype=work, order="C") @ y.astype(work, copy=False)
        )

    return _oriented(node, multiply, context, right_zero)
