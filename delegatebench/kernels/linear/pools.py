"""AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D, one axis after the other."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.requantize import A_HAIR_MORE
from delegatebench.kernels.fused_activation import float_bounds, quantized_bounds
from delegatebench.kernels.linear.arithmetic import INPUT_TYPES
from delegatebench.kernels.linear.geometry import Axis, Window
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Activation, Array, DType, Node, Op, Shape


def _slide(combine: np.ufunc, x: Array, position: int, axis: Axis, dtype: np.dtype[Any]) -> Array:
    """Combines what each window covers along one axis; padding takes no part."""
    lead: Any = (slice(None),) * position
    out = np.empty_like(x, dtype, shape=(*x.shape[:position], axis.count, *x.shape[position + 1 :]))
    if axis.count < axis.taps:
        for index in range(axis.count):
            covered = x[*lead, axis.span(index, index + 1).source]
            combine.reduce(covered, position, dtype, out[*lead, index])
        return out
    # This tap lies on the input in every window.
    out[...] = x[*lead, axis.tap(axis.before)[1]]
    for target, source in (axis.tap(tap) for tap in range(axis.taps) if tap != axis.before):
        combine(out[*lead, target], x[*lead, source], out=out[*lead, target])
    return out


def _pooled(combine: np.ufunc, x: Array, axes: Sequence[Axis], dtype: np.dtype[Any]) -> Array:
    _, rows, columns = axes
    if rows.count == columns.count == 1:
        covered = x[:, rows.span(0, 1).source, columns.span(0, 1).source]
        whole: Array = combine.reduce(covered, (1, 2), dtype, keepdims=True)
        return whole
    return _slide(combine, _slide(combine, x, 1, rows, dtype), 2, columns, dtype)


@lru_cache(maxsize=64)
def _covered(rows: Axis, columns: Axis) -> Array:
    """How many input pixels each window covers."""
    spans = [[axis.span(at, at + 1).source for at in range(axis.count)] for axis in (rows, columns)]
    heights, widths = (np.array([part.stop - part.start for part in parts], np.float32) for parts in spans)
    return np.outer(heights, widths)[..., None]


def _mean(x: Array, axes: Sequence[Axis], dtype: np.dtype[Any]) -> Array:
    mean: Array = _pooled(np.add, x, axes, dtype) / _covered(*axes[1:])
    return mean


def _pool(node: Node, compute: Callable[[Array, Sequence[Axis]], Array]) -> Invoke:
    options, output = node.options, node.output
    window, activation = Window.of(options), options.fused_activation_function
    taps = options.filter_height, options.filter_width
    is_float = output.dtype is DType.FLOAT32
    bounds = float_bounds(activation) if is_float else quantized_bounds(activation, output)

    @lru_cache(maxsize=1)
    def axes_of(shape: Shape) -> list[Axis]:
        return window.axes(shape, taps)

    def invoke(x: Array) -> Array:
        y = compute(x, axes_of(x.shape))
        if activation is not Activation.NONE:
            y.clip(*bounds, out=y)
        return y.astype(x.dtype, copy=False)

    return invoke


@kernel(Op.MAX_POOL_2D, dtypes=INPUT_TYPES)
def max_pool(node: Node, context: Context) -> Invoke:
    """The runtime's comparison passes over NaN."""
    largest = np.fmax if node.output.dtype is DType.FLOAT32 else np.maximum
    return _pool(node, lambda x, axes: _pooled(largest, x, axes, x.dtype))


@kernel(Op.AVERAGE_POOL_2D, dtypes=INPUT_TYPES)
def average_pool(node: Node, context: Context) -> Invoke:
    """Integers are averaged as they are stored, whatever the scales."""
    if node.output.dtype is DType.FLOAT32:
        return _pool(node, lambda x, axes: _mean(x, axes, x.dtype))
    return _pool(node, lambda x, axes: np.rint(_mean(x, axes, np.dtype(np.int32)) * A_HAIR_MORE))


@kernel(Op.L2_POOL_2D, dtypes={DType.FLOAT32})
def l2_pool(node: Node, context: Context) -> Invoke:
    return _pool(node, lambda x, axes: np.sqrt(_mean(x * x, axes, x.dtype)))
