"""CONV_2D, DEPTHWISE_CONV_2D and CONV_3D."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.layout import is_wide
from delegatebench.kernels.linear.arithmetic import INPUT_TYPES, Weighted
from delegatebench.kernels.linear.depthwise import plan_depthwise
from delegatebench.kernels.linear.geometry import Window
from delegatebench.kernels.linear.products import plan_patches, plan_pointwise
from delegatebench.kernels.linear.tiles import Run, TiledLayer
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op


def plan_convolution(window: Window, layer: TiledLayer, like: Array) -> Run:
    *taps, group_depth, channels = layer.weights.shape
    axes, depth = window.axes(like.shape, taps), like.shape[-1]
    if not 0 < group_depth <= depth or depth % group_depth or channels % (depth // group_depth):
        raise ValueError(f"{channels} filters of depth {group_depth} do not fit {depth} input channels")
    shape = (*(axis.count for axis in axes), channels)
    if 0 in shape:
        return lambda x: np.empty(shape, layer.dtype)
    if group_depth == depth and all(axis.taps == axis.stride == 1 for axis in axes):
        return plan_pointwise(layer, like.shape, not like.flags.c_contiguous)
    if group_depth == 1 and channels == depth and len(taps) == 2:
        return plan_depthwise(layer, axes)
    return plan_patches(layer, axes, depth)


def _convolution(node: Node, context: Context, arrange: Callable[[Array], Array], **traits: Any) -> Invoke:
    weighted = Weighted(node, node.input(0), node.input(1), node.optional_input(2), arrange, **traits)
    return weighted.prepare(context, partial(plan_convolution, Window.of(node.options)))


@kernel(Op.CONV_2D, dtypes=INPUT_TYPES)
def conv_2d(node: Node, context: Context) -> Invoke:
    source, filters = node.input(0), node.input(1)
    scales = filters.quantization.scales if filters.quantization else np.ones(1)
    is_grouped = source.shape[-1:] not in ((), filters.shape[-1:])  # The file may not know its rank.
    return _convolution(
        node,
        context,
        lambda stored: stored.transpose(1, 2, 3, 0),
        keep_stored_order=is_wide(node.output.shape),
        asymmetric=bool((scales != scales[0]).any()) or is_grouped,
    )


@kernel(Op.DEPTHWISE_CONV_2D, dtypes=INPUT_TYPES)
def depthwise_conv_2d(node: Node, context: Context) -> Invoke:
    """The depth multiplier follows from the shapes; the runtime ignores the option too."""
    return _convolution(node, context, lambda stored: stored.transpose(1, 2, 0, 3))


@kernel(Op.CONV_3D, dtypes={DType.FLOAT32})
def conv_3d(node: Node, context: Context) -> Invoke:
    return _convolution(node, context, lambda stored: stored)
