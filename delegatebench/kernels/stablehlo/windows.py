"""Padding, and reductions over sliding windows."""

from collections.abc import Sequence

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.kernels.stablehlo.elementwise import body_function
from delegatebench.model import Array, Node, Op

# By the schema's ReduceWindowFunction.
_FUNCTIONS: dict[int, np.ufunc] = dict(
    enumerate([np.add, np.multiply, np.minimum, np.maximum, np.logical_and, np.logical_or], 1)
)


def _pad(
    values: Array, fill: Array, lows: Sequence[int], highs: Sequence[int], steps: Sequence[int]
) -> Array:
    """Spread the elements `steps` apart, then add the edges; a negative edge crops."""
    shape, sources, targets = [], [], []
    for extent, low, high, step in zip(values.shape, lows, highs, steps, strict=True):
        if step < 1:
            raise ValueError(f"dilation {step} is below 1")
        size = max(max((extent - 1) * step + 1, 0) + low + high, 0)
        first = max(-(low // step), 0)
        count = max(min(extent, -((low - size) // step)) - first, 0)
        shape.append(size)
        sources.append(slice(first, first + count))
        targets.append(slice(low + first * step, low + (first + count) * step, step))
    require_room(shape, values.dtype)
    result = np.full(shape, fill.reshape(()), values.dtype)
    result[tuple(targets)] = values[tuple(sources)]
    return result


def _reduce_windows(
    combine: np.ufunc,
    values: Array,
    initial: Array,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Array:
    if min(*window, *strides, *dilations) < 1:
        raise ValueError(f"window {window}, strides {strides} and dilations {dilations} must be positive")
    shape = [
        max((extent - (size - 1) * dilation - 1) // stride + 1, 0)
        for extent, size, stride, dilation in zip(values.shape, window, strides, dilations, strict=True)
    ]
    result = np.full(shape, initial.reshape(()), values.dtype)
    for tap in np.ndindex(*window) if result.size else ():
        view = tuple(
            slice(offset * dilation, offset * dilation + count * stride, stride)
            for offset, dilation, count, stride in zip(tap, dilations, shape, strides, strict=True)
        )
        combine(result, values[view], out=result)
    return result


@kernel(Op.STABLEHLO_PAD)
def pad(node: Node, context: Context) -> Invoke:
    lows, highs = node.options.edge_padding_low or (), node.options.edge_padding_high or ()
    steps = [gap + 1 for gap in node.options.interior_padding or ()]
    return lambda values, fill: _pad(values, fill, lows, highs, steps)


@kernel(Op.STABLEHLO_REDUCE_WINDOW, when=lambda node: len(node.inputs) == 2)
def stablehlo_reduce_window(node: Node, context: Context) -> Invoke:
    options, ones = node.options, (1,) * node.input(0).rank
    combine = body_function(node, context.model.subgraphs[options.body_subgraph_index])
    padding = options.padding or (0, 0) * len(ones)
    sliding = [
        options.window_dimensions or (),
        options.window_strides or ones,
        options.window_dilations or ones,
    ]

    def invoke(values: Array, initial: Array) -> Array:
        padded = _pad(values, initial, padding[::2], padding[1::2], options.base_dilations or ones)
        return _reduce_windows(combine, padded, initial, *sliding)

    return invoke


@kernel(Op.REDUCE_WINDOW)
def reduce_window(node: Node, context: Context) -> Invoke:
    if (combine := _FUNCTIONS.get(node.options.reduce_function)) is None:
        raise UnsupportedOpError(f"REDUCE_WINDOW with function {node.options.reduce_function}")
    return lambda values, initial, *sliding: _reduce_windows(
        combine, values, initial, *(setting.tolist() for setting in sliding)
    )
