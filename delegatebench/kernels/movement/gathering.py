"""Reading and writing elements at indices that are themselves data."""

import math

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.operands import check_indices, filled, integers, resolve_axis
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op, Shape


@kernel(Op.GATHER)
def gather(node: Node, context: Context) -> Invoke:
    options = node.options

    def invoke(table: Array, indices: Array) -> Array:
        axis = resolve_axis(options.axis, table.ndim)
        shared = options.batch_dims + (indices.ndim if options.batch_dims < 0 else 0)
        if not 0 <= shared <= axis or table.shape[:shared] != indices.shape[:shared]:
            raise ValueError(
                f"{list(table.shape)} and {list(indices.shape)} do not share {shared} batch axes"
            )
        check_indices(indices, table.shape[axis])
        shape = (*table.shape[:axis], *indices.shape[shared:], *table.shape[axis + 1 :])
        require_room(shape, table.dtype)
        if not shared:
            return table.take(indices.ravel(), axis).reshape(shape)
        batches = math.prod(table.shape[:shared])
        rows = table.reshape(batches, math.prod(table.shape[shared:axis]), *table.shape[axis:])
        per_batch = indices.reshape(batches, math.prod(indices.shape[shared:]))
        return rows[np.arange(batches)[:, None], :, per_batch].swapaxes(1, 2).reshape(shape)

    return invoke


def flat_positions(coordinates: Array, shape: Shape) -> Array:
    """For each vector along the last axis, its row once the leading axes that it indexes are flattened."""
    depth = coordinates.shape[-1]
    if depth > len(shape):
        raise IndexError(f"an index has {depth} coordinates, but the tensor has {len(shape)} dimensions")
    positions = np.zeros(coordinates.shape[:-1], np.int64)
    for axis, extent in enumerate(shape[:depth]):
        check_indices(coordinates[..., axis], extent)
        positions = positions * extent + coordinates[..., axis]
    return np.ravel(positions)


def _as_rows(x: Array, depth: int) -> Array:
    return x.reshape(math.prod(x.shape[:depth]), *x.shape[depth:])


@kernel(Op.GATHER_ND)
def gather_nd(node: Node, context: Context) -> Invoke:
    def invoke(table: Array, indices: Array) -> Array:
        depth = indices.shape[-1]
        shape = (*indices.shape[:-1], *table.shape[depth:])
        require_room(shape, table.dtype)
        return _as_rows(table, depth).take(flat_positions(indices, table.shape), 0).reshape(shape)

    return invoke


@kernel(Op.SCATTER_ND)
def scatter_nd(node: Node, context: Context) -> Invoke:
    def invoke(indices: Array, updates: Array, shape: Array) -> Array:
        result = filled(integers(shape), 0, updates.dtype)
        positions, rows = flat_positions(indices, result.shape), _as_rows(result, indices.shape[-1])
        np.add.at(rows, positions, updates.reshape(len(positions), *rows.shape[1:]))
        return result

    return invoke


@kernel(Op.SPARSE_TO_DENSE)
def sparse_to_dense(node: Node, context: Context) -> Invoke:
    def invoke(indices: Array, shape: Array, values: Array, default: Array) -> Array:
        result = filled(integers(shape), default.item(), values.dtype)
        coordinates = indices if indices.ndim == 2 else indices.reshape(-1, 1)
        if coordinates.shape[1] != result.ndim:
            raise IndexError(f"an index has {coordinates.shape[1]} coordinates, not {result.ndim}")
        result.put(flat_positions(coordinates, result.shape), np.broadcast_to(values, len(coordinates)))
        return result

    return invoke


@kernel(Op.WHERE)
def where(node: Node, context: Context) -> Invoke:
    return lambda condition: np.argwhere(condition).astype(np.int64, order="C")
