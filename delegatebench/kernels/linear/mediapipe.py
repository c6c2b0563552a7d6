"""MediaPipe's custom ops for segmentation models. Their options are the runtime's C structs."""

import struct
from functools import partial
from itertools import product

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.fused_activation import float_bounds
from delegatebench.kernels.linear.geometry import Axis, Window
from delegatebench.kernels.linear.tiles import Block, Layer, Run
from delegatebench.kernels.linear.transposed import plan_transposed, transposed_weights
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Activation, Array, DType, Node, Padding

_C_PADDING_SAME = 1
_INDEX_MARGIN = 0.1  # Indices are floats, which are truncated when they are read.


def _options(node: Node, more: int = 0) -> tuple[Window, list[int]]:
    """The window's movement, and the `more` fields that follow it."""
    padding, stride_w, stride_h, *rest = struct.unpack_from(f"<{3 + more}i", node.custom_options or b"")
    mode = Padding.SAME if padding == _C_PADDING_SAME else Padding.VALID
    return Window((stride_h, stride_w), (1, 1), mode), rest


@kernel("Convolution2DTransposeBias", dtypes={DType.FLOAT32})
def transpose_conv_bias(node: Node, context: Context) -> Invoke:
    window, _ = _options(node)

    def spread(extent: int, taps: int, stride: int) -> int:
        last = min(taps, (extent - 1) % stride + 1) if window.padding is Padding.SAME else taps
        return (extent - 1) * stride + last

    def plan(layer: Layer, like: Array) -> Run:
        spatial = map(spread, like.shape[1:-1], layer.weights.shape, window.strides)
        return plan_transposed(window, layer, like, (len(like), *spatial, layer.channels))

    return transposed_weights(node, node.input(0), node.optional_input(2)).prepare(context, plan)


def _taps(rows: Axis, columns: Axis) -> list[tuple[Block, Block]]:
    """In row-major order, each tap's place among the windows and in the image."""
    pairs = product(*([axis.tap(tap) for tap in range(axis.taps)] for axis in (rows, columns)))
    return [((slice(None), y[0], x[0]), (slice(None), y[1], x[1])) for y, x in pairs]


@kernel("MaxPoolingWithArgmax2D", dtypes={DType.FLOAT32})
def max_pool_with_argmax(node: Node, context: Context) -> Invoke:
    """An index counts the taps of its own window. The first of equal values wins."""
    window, (width, height, activation) = _options(node, 3)
    bounds = float_bounds(Activation(activation))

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


@kernel("MaxUnpooling2D", dtypes={DType.FLOAT32})
def max_unpool(node: Node, context: Context) -> Invoke:
    window, (width, height) = _options(node, 2)
    if window.strides != (height, width):
        raise UnsupportedOpError("MaxUnpooling2D with strides other than its window")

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
