"""Joining tensors along an axis, and splitting them again."""

from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.rescale import round_half_away
from delegatebench.kernels.fused_activation import float_bounds, quantized_bounds
from delegatebench.kernels.movement.operands import integers, part_of, resolve_axis
from delegatebench.kernels.registry import BYTES, Invoke, Results, as_results, kernel
from delegatebench.model import Activation, Array, Node, Op, Tensor


def _requantizer(source: Tensor, output: Tensor) -> Callable[[Array], Array] | None:
    """Joining bytes rescales them in float32, unlike QUANTIZE."""
    same = (source.scale, source.zero_point) == (output.scale, output.zero_point)
    if same or output.dtype not in BYTES or not output.scale:
        return None
    dtype = output.dtype.numpy
    ratio = np.float32(source.scale) * (np.float32(1) / np.float32(output.scale))
    levels = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    rescaled = round_half_away(levels * ratio + np.float32(-source.zero_point) * ratio) + output.zero_point
    table = rescaled.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return lambda x: table.take(x.view(np.uint8))


def _requantizing(node: Node, join: Invoke) -> Invoke:
    steps = [_requantizer(tensor, node.output) for tensor in node.present_inputs]
    if not any(steps):
        return join
    return lambda *parts: join(*(step(x) if step else x for step, x in zip(steps, parts, strict=True)))


@kernel(Op.CONCATENATION)
def concatenation(node: Node, context: Context) -> Invoke:
    axis, activation, output = node.options.axis, node.options.fused_activation_function, node.output

    def concatenate(*parts: Array) -> Array:
        require_room([sum(part.size for part in parts)], parts[0].dtype)  # In a loop it can grow without end.
        return np.concatenate(parts, axis if parts[0].ndim else None)

    join = _requantizing(node, concatenate)
    if activation is Activation.NONE:
        return join
    low, high = quantized_bounds(activation, output) if output.scale else float_bounds(activation)
    return lambda *parts: join(*parts).clip(low, high).astype(output.dtype.numpy, copy=False)


@kernel(Op.PACK)
def pack(node: Node, context: Context) -> Invoke:
    axis = node.options.axis
    if axis == 0 and not node.output.dtype.numpy.hasobject:
        return lambda *parts: np.array(parts)  # Several times quicker than stack, on scalars.
    return lambda *parts: np.stack(parts, axis)


def _as_outputs(node: Node, parts: list[Array]) -> Results:
    if len(parts) != len(node.outputs):
        raise ValueError(f"it makes {len(parts)} parts, but has {len(node.outputs)} outputs")
    return as_results(parts)


def _cut(x: Array, axis: int, sizes: list[int]) -> list[Array]:
    if min(sizes, default=0) < 0 or sum(sizes) != x.shape[axis]:
        raise ValueError(f"parts of {sizes} do not make up a dimension of {x.shape[axis]}")
    before = (slice(None),) * axis
    return [part_of(x, *before, slice(*span)).copy() for span in pairwise(accumulate(sizes, initial=0))]


@kernel(Op.UNPACK)
def unpack(node: Node, context: Context) -> Invoke:
    def invoke(x: Array) -> Results:
        axis = resolve_axis(node.options.axis, x.ndim)
        before = (slice(None),) * axis
        return _as_outputs(node, [part_of(x, *before, n).copy() for n in range(x.shape[axis])])

    return invoke


@kernel(Op.SPLIT)
def split(node: Node, context: Context) -> Invoke:
    count = len(node.outputs)

    def invoke(along: Array, x: Array) -> Results:
        axis = resolve_axis(along.item(), x.ndim)
        return _as_outputs(node, _cut(x, axis, [x.shape[axis] // count] * count))

    return invoke


@kernel(Op.SPLIT_V)
def split_v(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, requested: Array, along: Array) -> Results:
        axis, sizes = resolve_axis(along.item(), x.ndim), integers(requested)
        if -1 in sizes:
            sizes[sizes.index(-1)] = x.shape[axis] - sum(sizes) - 1
        return _as_outputs(node, _cut(x, axis, sizes))

    return invoke
