"""Ops whose output is far larger than their inputs: fills, repeats, ranges and diagonals."""

import math

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.operands import filled, integers, resolve_axis
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op


@kernel(Op.FILL)
def fill(node: Node, context: Context) -> Invoke:
    return lambda shape, value: filled(integers(shape), value.reshape(()), value.dtype)


@kernel(Op.ZEROS_LIKE)
def zeros_like(node: Node, context: Context) -> Invoke:
    return lambda x: np.zeros(x.shape, x.dtype)


@kernel(Op.BROADCAST_TO)
def broadcast_to(node: Node, context: Context) -> Invoke:
    return lambda x, shape: filled(integers(shape), x, x.dtype)


@kernel(Op.TILE)
def tile(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, multiples: Array) -> Array:
        if multiples.size != x.ndim:
            raise ValueError(f"it repeats {multiples.size} dimensions, but the input has {x.ndim}")
        counts = integers(multiples)
        require_room([extent * count for extent, count in zip(x.shape, counts, strict=True)], x.dtype)
        return np.tile(x, counts)

    return invoke


@kernel(Op.RANGE)
def arange(node: Node, context: Context) -> Invoke:
    def invoke(start: Array, limit: Array, delta: Array) -> Array:
        span, step = limit.item() - start.item(), delta.item()
        if not (step and span * step >= 0 and math.isfinite(span)):
            raise ValueError(f"steps of {step} do not lead from {start.item()} to {limit.item()}")
        count = math.ceil(((limit - start) / delta).item()) if start.dtype.kind == "f" else -(-span // step)
        # The runtime adds the step again and again, so in floats its rounding accumulates.
        steps = filled([count], step, start.dtype)
        steps[:1] = start
        return np.cumsum(steps, out=steps, dtype=start.dtype)

    return invoke


@kernel(Op.ONE_HOT)
def one_hot(node: Node, context: Context) -> Invoke:
    """The op defines an index outside the depth: its whole row is off."""

    def invoke(indices: Array, depth: Array, on: Array, off: Array) -> Array:
        axis = resolve_axis(node.options.axis, indices.ndim + 1)
        before, after = indices.shape[:axis], indices.shape[axis:]
        result = filled([*before, depth.item(), *after], off.item(), on.dtype)
        grid = indices.astype(np.int32).reshape(math.prod(before), math.prod(after))
        outer, inner = np.nonzero((grid >= 0) & (grid < depth.item()))
        result.reshape(len(grid), depth.item(), grid.shape[1])[outer, grid[outer, inner], inner] = on.item()
        return result

    return invoke


def _with_diagonal(matrices: Array, diagonal: Array) -> Array:
    along = np.arange(min(matrices.shape[-2:]))
    matrices[..., along, along] = diagonal
    return matrices


@kernel(Op.MATRIX_DIAG)
def matrix_diag(node: Node, context: Context) -> Invoke:
    return lambda diagonal: _with_diagonal(
        filled([*diagonal.shape, diagonal.shape[-1]], 0, diagonal.dtype), diagonal
    )


@kernel(Op.MATRIX_SET_DIAG)
def matrix_set_diag(node: Node, context: Context) -> Invoke:
    return lambda x, diagonal: _with_diagonal(x.copy(), diagonal)
