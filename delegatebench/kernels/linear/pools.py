"""AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D, one axis after the other."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.requantize import A_HAIR_MORE
from delegatebench.kernels.fused_activation import float_bounds, quantized_bounds
from delegatebench.kernels.layout import per_layout
from delegatebench.kernels.linear.arithmetic import FLOAT32, INPUT_TYPES
from delegatebench.kernels.linear.geometry import Axis, Window
from delegatebench.kernels.linear.tiles import Run
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Activation, Array, DType, Node, Op


def _plan_slide(combine: np.ufunc, position: int, axis: Axis, dtype: np.dtype[Any]) -> Run:
    """Combines what each window covers along one axis; padding takes no part."""
    lead: Any = (slice(None),) * position
    if axis.count < axis.taps:
        windows = [((*lead, at), (*lead, axis.span(at, at + 1).source)) for at in range(axis.count)]

        def window_by_window(x: Array) -> Array:
            out = np.empty_like(x, dtype, shape=(*x.shape[:position], axis.count, *x.shape[position + 1 :]))
            for target, source in windows:
                combine.reduce(x[source], position, dtype, out[target])
            return out

        return window_by_window

    first = *lead, axis.tap(axis.before)[1]  # This tap lies on the input in every window.
    taps = (axis.tap(tap) for tap in range(axis.taps) if tap != axis.before)
    others = [((*lead, target), (*lead, source)) for target, source in taps]
    second = others.pop(0)[1] if others and others[0][0][-1] == slice(0, axis.count) else None

    def tap_by_tap(x: Array) -> Array:
        out: Array = combine(x[first], x[second], dtype=dtype) if second else x[first].astype(dtype)
        for target, source in others:
            part = out[target]
            combine(part, x[source], out=part)
        return out

    return tap_by_tap


def _plan_pooling(combine: np.ufunc, axes: Sequence[Axis], dtype: np.dtype[Any]) -> Run:
    _, rows, columns = axes
    if rows.count == columns.count == 1:
        covered = slice(None), rows.span(0, 1).source, columns.span(0, 1).source
        return lambda x: combine.reduce(x[covered], (1, 2), dtype, keepdims=True)
    down, across = _plan_slide(combine, 1, rows, dtype), _plan_slide(combine, 2, columns, dtype)
    return lambda x: across(down(x))


def _plan_mean(axes: Sequence[Axis], dtype: np.dtype[Any]) -> Run:
    spans = [[axis.span(at, at + 1).source for at in range(axis.count)] for axis in axes[1:]]
    heights, widths = (np.array([part.stop - part.start for part in parts], np.float32) for parts in spans)
    covered, sums = np.outer(heights, widths)[..., None], _plan_pooling(np.add, axes, dtype)
    if covered.size and covered.min() == covered.max():
        covered = covered[:1, :1]
    return lambda x: sums(x) / covered


def _pool(node: Node, planner: Callable[[Sequence[Axis]], Run]) -> Invoke:
    options, output = node.options, node.output
    window, activation = Window.of(options), options.fused_activation_function
    taps, is_clamped = (options.filter_height, options.filter_width), activation is not Activation.NONE
    is_float = output.dtype is DType.FLOAT32
    bounds = float_bounds(activation) if is_float else quantized_bounds(activation, output)
    compute = per_layout(lambda like: planner(window.axes(like.shape, taps)))

    def invoke(x: Array) -> Array:
        y = compute(x)
        if is_clamped:
            y.clip(*bounds, out=y)
        return y.astype(x.dtype, copy=False)

    return invoke


@kernel(Op.MAX_POOL_2D, dtypes=INPUT_TYPES)
def max_pool(node: Node, context: Context) -> Invoke:
    """The runtime's comparison passes over NaN."""
    largest = np.fmax if node.output.dtype is DType.FLOAT32 else np.maximum
    return _pool(node, partial(_plan_pooling, largest, dtype=node.input(0).dtype.numpy))


@kernel(Op.AVERAGE_POOL_2D, dtypes=INPUT_TYPES)
def average_pool(node: Node, context: Context) -> Invoke:
    """Integers are averaged as they are stored, whatever the scales."""
    if node.output.dtype is DType.FLOAT32:
        return _pool(node, partial(_plan_mean, dtype=FLOAT32))

    def plan(axes: Sequence[Axis]) -> Run:
        mean = _plan_mean(axes, np.dtype(np.int32))
        return lambda x: np.rint(mean(x) * A_HAIR_MORE)

    return _pool(node, plan)


@kernel(Op.L2_POOL_2D, dtypes={DType.FLOAT32})
def l2_pool(node: Node, context: Context) -> Invoke:
    def plan(axes: Sequence[Axis]) -> Run:
        mean = _plan_mean(axes, FLOAT32)
        return lambda x: np.sqrt(mean(x * x))

    return _pool(node, plan)
