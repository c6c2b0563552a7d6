"""Ops that read a shape, or change it while the elements keep their order."""

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.operands import derived, integers, resolve_axis
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op


def _target_shape(operand: Array) -> list[int]:
    shape = integers(operand)
    if min(shape, default=0) < -1:
        raise ValueError(f"the shape {shape} has a dimension below -1")
    return shape


def _reshape_empty(x: Array, shape: list[int]) -> Array:
    """With no elements, the runtime infers -1 from the dimensions that are not zero."""
    if -1 not in shape or 0 not in shape:
        return x.reshape(shape)
    held, placed = (np.prod([n for n in dims if n > 0], dtype=np.int64) for dims in (x.shape, shape))
    return x.reshape([held // placed if n == -1 else n for n in shape])


@kernel(Op.RESHAPE)
def reshape(node: Node, context: Context) -> Invoke:
    def stored() -> list[int]:
        listed = _target_shape(np.array(node.options.new_shape or (), np.int64))
        return [] if listed == [0] else listed  # Early converters wrote a scalar's shape as [0].

    operand = node.optional_input(1)
    if operand is not None and operand.dtype is DType.INT32:
        # Only the value tells whether it is a vector: the file may not know the operand's rank.
        target = derived(
            context, lambda shape: _target_shape(shape) if shape.ndim == 1 else stored(), operand
        )
        return lambda x, shape: x.reshape(target(shape)) if x.size else _reshape_empty(x, target(shape))
    fixed = stored()
    return lambda x, *_: x.reshape(fixed) if x.size else _reshape_empty(x, fixed)


@kernel(Op.SQUEEZE)
def squeeze(node: Node, context: Context) -> Invoke:
    listed = node.options.squeeze_dims
    if not listed:
        return lambda x: x.squeeze()
    return lambda x: x.squeeze(tuple({resolve_axis(axis, x.ndim) for axis in listed}))


@kernel(Op.EXPAND_DIMS)
def expand_dims(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, axis: Array) -> Array:
        position = resolve_axis(axis.item(), x.ndim + 1)
        return x.reshape(*x.shape[:position], 1, *x.shape[position:])

    return invoke


@kernel(Op.SHAPE)
def shape_of(node: Node, context: Context) -> Invoke:
    requested = node.options.out_type
    dtype = (DType(requested) if requested in (DType.INT32, DType.INT64) else node.output.dtype).numpy
    return lambda x: np.array(x.shape, dtype)


@kernel(Op.RANK)
def rank_of(node: Node, context: Context) -> Invoke:
    return lambda x: np.array(x.ndim, np.int32)


@kernel(Op.BROADCAST_ARGS)
def broadcast_args(node: Node, context: Context) -> Invoke:
    def invoke(first: Array, second: Array) -> Array:
        rank = max(len(first), len(second))
        a, b = (np.pad(shape, (rank - len(shape), 0), constant_values=1) for shape in (first, second))
        if ((a != b) & (a != 1) & (b != 1)).any():
            raise ValueError(f"the shapes {first.tolist()} and {second.tolist()} do not broadcast")
        return np.where(a == 1, b, a)

    return invoke
