"""MediaPipe's custom ops for segmentation models."""

from functools import partial
from itertools import product

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.fused_activation import float_bounds
from delegatebench.kernels.linear.geometry import Axis, Window, spread_extent
from delegatebench.kernels.linear.tiles import Block, Run, TiledLayer
from delegatebench.kernels.linear.transposed import plan_transposed, transposed_weights
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Activation, Array, DType, Node
from delegatebench.model.custom_ops import (
    MAX_POOL_WITH_ARGMAX,
    MAX_UNPOOL,
    TRANSPOSE_CONV_BIAS,
    MediaPipeOptions,
)

_INDEX_MARGIN = 0.1  # Indices are floats, which are truncated when they are read.


def _window(options: MediaPipeOptions) -> Window:
    return Window((options.stride_h, options.stride_w), (1, 1), options.padding)


@kernel(TRANSPOSE_CONV_BIAS, dtypes={DType.FLOAT32})
def transpose_conv_bias(node: Node, context: Context) -> Invoke:
    window = _window(MediaPipeOptions.of(node))
    spread = partial(spread_extent, padding=window.padding)

    def plan(layer: TiledLayer, like: Array) -> Run:
        spatial = map(spread, like.shape[1:-1], layer.weights.shape, window.strides)
        return plan_transposed(window, layer, like, (len(like), *spatial, layer.channels))

    return transposed_weights(node, node.input(0), node.optional_input(2)).prepare(context, plan)


def _taps(rows: Axis, columns: Axis) -> list[tuple[Block, Block]]:
    """In row-major order, each tap's place among the windows and in the image."""
    pairs = product(*([axis.tap(tap) for tap in range(axis.taps)] for axis in (rows, columns)))
    return [((slice(None), y[0], x[0]), (slice(None), y[1], x[1])) for y, x in pairs]


@kernel(MAX_POOL_WITH_ARGMAX, dtypes={DType.FLOAT32})
def max_pool_with_argmax(node: Node, context: Context) -> Invoke:
    """An index counts the taps of its own window. The first of equal values wins."""
    options = MediaPipeOptions.of(node)
    window, height, width = _window(options), options.filter_height, options.filter_width
    bounds = float_bounds(Activation(options.fused_activation_function))

    def invoke(x: Array) -> tuple[Array, Array]:
        _, rows, columns = window.axes(x.shape, (height, width))
        full = partial(np.full_like, x, shape=(len(x), rows.count, columns.count, x.shape[-1]))
        largest, indices = full(np.finfo(x.dtype).min), full(_INDEX_MARGIN)
        for index, (windows, image) in enumerate(_taps(rows, columns)):
            wins = x[image] > largest[windows]
            largest[windows] = np.fmax(largest[windows], x[image])
            indices[windows] = np.maximum(indices[windows], wins * np.float32(index + _INDEX_MARGIN))
        return largest.clip(*bounds), indices

    return invoke


@kernel(MAX_UNPOOL, dtypes={DType.FLOAT32})
def max_unpool(node: Node, context: Context) -> Invoke:
    options = MediaPipeOptions.of(node)
    height, width = options.filter_height, options.filter_width
    if _window(options).strides != (height, width):
        raise UnsupportedOpError(f"{MAX_UNPOOL} with strides other than its window")

    def invoke(x: Array, indices: Array) -> Array:
        chosen = indices.astype(np.int32)
        if chosen.size and not 0 <= chosen.min() <= chosen.max() < height * width:
            raise IndexError(f"its indices must lie within a window of {height} by {width}")
        batch, rows, columns, channels = x.shape
        out = np.empty_like(x, shape=(batch, rows * height, columns * width, channels))
        for index, (row, column) in enumerate(product(range(height), range(width))):
            out[:, row::height, column::width] = np.where(chosen == index, x, np.float32(0))
        return out

    return invoke
