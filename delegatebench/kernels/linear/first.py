"""Convolutions, dense layers and pools in their plain form."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.dynamic_range import quantize_rows
from delegatebench.kernels.fixed_point.rescale import (
    quantize_multiplier,
    rescale,
    rescale_wide,
    round_half_away,
)
from delegatebench.kernels.fused_activation import float_bounds, quantized_bounds
from delegatebench.kernels.registry import QUANTIZED, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op, Padding

TYPES = QUANTIZED | {DType.FLOAT32}


def _taps(node: Node, x: Array, size: tuple[int, ...], fill: float = 0) -> Iterator[tuple[int, int, Array]]:
    o = node.options
    strides = o.stride_h, o.stride_w
    gaps = o.fields.get("dilation_h_factor", 1), o.fields.get("dilation_w_factor", 1)
    pads, spans = [], []
    for extent, taps, stride, gap in zip(x.shape[1:3], size, strides, gaps, strict=True):
        reach = (taps - 1) * gap + 1
        count = max(0, (extent - (1 if o.padding == Padding.SAME else reach)) // stride + 1)
        total = max(0, (count - 1) * stride + reach - extent)
        pads.append((total // 2, total - total // 2))
        spans.append(count * stride)
    x = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    for i, j in product(*map(range, size)):
        yield i, j, x[:, i * gaps[0] :, j * gaps[1] :][:, : spans[0] : strides[0], : spans[1] : strides[1]]


def _linear(node: Node, context: Context, sums: Callable[[Array, Array], Array]) -> Invoke:
    source, filters, output = node.input(0), node.input(1), node.output
    activation = node.options.fused_activation_function
    is_float, is_dense = source.dtype is DType.FLOAT32, node.op is Op.FULLY_CONNECTED
    work = np.float32 if is_float else np.float64
    zero = 0 if is_float else filters.zero_point
    packed = context.packed(filters, lambda w: w.astype(work) - work(zero))
    scales = filters.quantization.scales if filters.quantization else np.ones(1, np.float32)

    def invoke(x: Array, w: Array, bias: Array | None = None) -> Array:
        if is_float and filters.dtype.numpy.kind in "iu":
            asymmetric = (
                node.options.asymmetric_quantize_inputs
                if is_dense
                else (node.op is Op.DEPTHWISE_CONV_2D or len(set(scales)) > 1)
            )
            rows = x.reshape(-1, w.shape[1]) if is_dense else x.reshape(len(x), -1)
            steps, row_scales = quantize_rows(rows, asymmetric=asymmetric)
            y = sums(steps.reshape(x.shape), packed(w))
            y = (y.reshape(len(rows), -1, y.shape[-1]) * (row_scales[..., None] * scales)).reshape(y.shape)
        else:
            y = sums(x if is_float else x.astype(work) - source.zero_point, packed(w))
        if bias is not None:
            y = y + bias.ravel()
        if is_float:
            return y.clip(*float_bounds(activation))
        factor = source.scale * scales.astype(np.float64) / output.scale
        if is_dense:
            y = round_half_away(y * factor)
        else:
            wide = (
                source.dtype is DType.INT16 and node.options.fields.get("quantized_bias_type") != DType.INT32
            )
            y = (rescale_wide if wide else rescale)(y, *quantize_multiplier(factor))
        return (y + output.zero_point).clip(*quantized_bounds(activation, output)).astype(output.dtype.numpy)

    return invoke


@kernel(Op.CONV_2D, dtypes=TYPES)
def conv(node: Node, context: Context) -> Invoke:
    def sums(x: Array, w: Array) -> Array:
        groups = x.shape[3] // w.shape[3]
        parts = []
        for xs, ws in zip(np.split(x, groups, 3), np.split(w, groups), strict=True):
            patches = np.concatenate([tap for _, _, tap in _taps(node, xs, w.shape[1:3])], 3)
            parts.append(np.tensordot(patches, ws.reshape(len(ws), -1).T, 1))
        return np.concatenate(parts, 3)

    return _linear(node, context, sums)


@kernel(Op.DEPTHWISE_CONV_2D, dtypes=TYPES)
def depthwise(node: Node, context: Context) -> Invoke:
    def sums(x: Array, w: Array) -> Array:
        x = x.repeat(w.shape[3] // x.shape[3], 3)
        return np.asarray(sum(tap * w[0, i, j] for i, j, tap in _taps(node, x, w.shape[1:3])))

    return _linear(node, context, sums)


@kernel(Op.FULLY_CONNECTED, dtypes=TYPES)
def dense(node: Node, context: Context) -> Invoke:
    keep = node.options.keep_num_dims
    return _linear(node, context, lambda x, w: (x if keep else x.reshape(-1, w.shape[1])) @ w.T)


@kernel(Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_POOL_2D, dtypes=TYPES)
def pool(node: Node, context: Context) -> Invoke:
    size = node.options.filter_height, node.options.filter_width
    activation, is_float = node.options.fused_activation_function, node.output.dtype is DType.FLOAT32
    bounds = float_bounds(activation) if is_float else quantized_bounds(activation, node.output)

    def mean(x: Array) -> Array:
        total, count = (sum(tap for _, _, tap in _taps(node, v, size)) for v in (x, np.ones_like(x)))
        return np.asarray(total / count)

    def invoke(x: Array) -> Array:
        wide = x.astype(np.float64)
        if node.op is Op.MAX_POOL_2D:
            y = np.max([tap for _, _, tap in _taps(node, wide, size, -np.inf)], axis=0)
        else:
            y = mean(wide) if node.op is Op.AVERAGE_POOL_2D else np.sqrt(mean(wide * wide))
        return (y if is_float else round_half_away(y)).clip(*bounds).astype(x.dtype)

    return invoke
