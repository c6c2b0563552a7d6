"""Gather and scatter, which move windows of an operand that start at given indices."""

from collections.abc import Sequence

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.kernels.stablehlo.elementwise import body_function
from delegatebench.model import Array, Node, Op


def _starts(indices: Array, vector_axis: int, operand_axes: Sequence[int], rank: int) -> Array:
    """Shaped [*batch, rank]: where each window starts, along every axis of the operand."""
    vectors = indices[..., None] if vector_axis == indices.ndim else np.moveaxis(indices, vector_axis, -1)
    starts = np.zeros((*vectors.shape[:-1], rank), np.int64)
    starts[..., list(operand_axes)] = vectors
    return starts


def _positions(
    starts: Array, window_axes: Sequence[int], window: Sequence[int], collapsed: Sequence[int]
) -> list[Array]:
    """Per operand axis, its index for each element of the windows, whose own axes are `window_axes`."""
    positions = [np.expand_dims(start, tuple(window_axes)) for start in np.moveaxis(starts, -1, 0)]
    spanned = [axis for axis in range(len(positions)) if axis not in collapsed]
    for axis, window_axis, size in zip(spanned, window_axes, window, strict=True):
        trailing = positions[axis].ndim - window_axis - 1
        positions[axis] = positions[axis] + np.arange(size).reshape(size, *[1] * trailing)
    return positions


@kernel(Op.STABLEHLO_GATHER)
def gather(node: Node, context: Context) -> Invoke:
    options = node.options
    sizes, collapsed = options.slice_sizes or (), options.collapsed_slice_dims or ()
    window = [size for axis, size in enumerate(sizes) if axis not in collapsed]

    def invoke(operand: Array, indices: Array) -> Array:
        room = np.subtract(operand.shape, sizes)
        if (room < 0).any():
            raise ValueError(f"slices of {list(sizes)} do not fit an operand of {list(operand.shape)}")
        starts = _starts(indices, options.index_vector_dim, options.start_index_map or (), operand.ndim)
        positions = _positions(starts.clip(0, room), options.offset_dims or (), window, collapsed)
        return np.asarray(operand[tuple(positions)])

    return invoke


@kernel(Op.STABLEHLO_SCATTER, when=lambda node: len(node.inputs) == 3)
def scatter(node: Node, context: Context) -> Invoke:
    """StableHLO defines an update outside the operand as skipped."""
    options = node.options
    body = context.model.subgraphs[options.update_computation_subgraph_index]
    combine = body_function(node, body) if body.nodes else None
    window_axes, operand_axes = options.update_window_dims or (), options.scatter_dims_to_operand_dims or ()

    def invoke(operand: Array, indices: Array, updates: Array) -> Array:
        starts = _starts(indices, options.index_vector_dim, operand_axes, operand.ndim)
        window = [updates.shape[axis] for axis in window_axes]
        positions = _positions(starts, window_axes, window, options.inserted_window_dims or ())
        inside = np.ones(updates.shape, bool)
        for position, extent in zip(positions, operand.shape, strict=True):
            inside &= (position >= 0) & (position < extent)
        targets = tuple(np.broadcast_to(position, updates.shape)[inside] for position in positions)
        result = operand.copy()
        if combine is None:
            result[targets] = updates[inside]
        else:
            combine.at(result, targets, updates[inside])
        return result

    return invoke
