"""TRANSPOSE_CONV and CONV_3D_TRANSPOSE: each input pixel adds its filters' taps to the output."""

from functools import partial
from itertools import product

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.linear.arithmetic import INPUT_TYPES, Weighted
from delegatebench.kernels.linear.geometry import Window
from delegatebench.kernels.linear.tiles import Run, TiledLayer, finish_whole
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op, Shape, Tensor


def plan_transposed(window: Window, layer: TiledLayer, like: Array, shape: Shape) -> Run:
    """The geometry is that of the convolution from the output, of `shape`, back to the input."""
    *taps, depth, channels = layer.weights.shape
    axes, work = window.axes(shape, taps), layer.weights.dtype
    if like.shape != (*(axis.count for axis in axes), depth) or shape[-1] != channels:
        raise ValueError(f"an input of {list(like.shape)} cannot give an output of {list(shape)}")
    require_room(shape, work)
    overlaps = product(*([axis.tap(tap) for tap in range(axis.taps)] for axis in axes))
    moves = [tuple(zip(*overlap, strict=True)) for overlap in overlaps]
    filters = layer.weights.reshape(-1, depth, channels)

    def run(x: Array) -> Array:
        rows = np.subtract(x, layer.zero_point, dtype=work, order="C").reshape(-1, depth)
        sums = np.zeros(shape, work)
        for (source, target), matrix in zip(moves, filters, strict=True):
            sums[target] += (rows @ matrix).reshape(*x.shape[:-1], channels)[source]
        return finish_whole(layer, sums)

    return run


def transposed_weights(node: Node, source: Tensor, bias: Tensor | None) -> Weighted:
    axes = (0, 1, 2, 4, 3) if node.op is Op.CONV_3D_TRANSPOSE else (1, 2, 3, 0)
    return Weighted(node, source, node.input(1), bias, lambda stored: stored.transpose(axes), centred=True)


@kernel(Op.TRANSPOSE_CONV, Op.CONV_3D_TRANSPOSE, dtypes=INPUT_TYPES, on=2)
def transpose_conv(node: Node, context: Context) -> Invoke:
    weighted = transposed_weights(node, node.input(2), node.optional_input(3))
    run = weighted.prepare(context, partial(plan_transposed, Window.of(node.options)))
    return lambda shape, weights, x, bias=None: run(x, weights, bias, tuple(shape.tolist()))
