"""Looking up rows of a table that is stored in the model."""

import math

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.gathering import flat_positions
from delegatebench.kernels.movement.operands import check_indices, filled, integers
from delegatebench.kernels.registry import FLOATS, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op, Tensor

_SUM, _MEAN = 0, 1  # The schema's combiners. The third divides by the root of the squared weights.


def _rows(ids: Array, table: Array) -> Array:
    check_indices(ids, len(table))
    require_room((*ids.shape, *table.shape[1:]), table.dtype)
    return table.take(ids, 0)


def _is_hybrid(node: Node) -> bool:
    return node.input(1).dtype not in FLOATS and node.output.dtype in FLOATS


def _block_scales(table: Tensor, context: Context) -> Array:
    """One row for each of the table's, and one column for each block of it."""
    if table.block_quantization:
        stored = context.subgraph.tensors[table.block_quantization.scales_tensor].value()
        return stored.reshape(table.shape[0], -1)
    scales = table.quantization.scales if table.quantization else np.zeros(1, np.float32)
    return np.broadcast_to(scales[:, None], (table.shape[0], 1))


@kernel(Op.EMBEDDING_LOOKUP, when=_is_hybrid)
def hybrid_embedding_lookup(node: Node, context: Context) -> Invoke:
    """The table is symmetric, and its bytes are signed even where the file says uint8."""
    if zero_point := node.input(1).zero_point:
        raise ValueError(f"a table that is read as floats needs a zero point of 0, not {zero_point}")
    scales, dtype = _block_scales(node.input(1), context), node.output.dtype.numpy
    blocks = scales.shape[1]

    def invoke(ids: Array, table: Array) -> Array:
        rows = _rows(ids, table).view(np.int8)
        levels = rows.reshape(ids.size, blocks, math.prod(table.shape[1:]) // blocks)
        values: Array = levels * scales[ids.ravel(), :, None].astype(np.float32)
        return values.reshape(rows.shape).astype(dtype, copy=False)

    return invoke


@kernel(Op.EMBEDDING_LOOKUP, when=lambda node: node.input(1).dtype is node.output.dtype)
def embedding_lookup(node: Node, context: Context) -> Invoke:
    return _rows


@kernel(Op.EMBEDDING_LOOKUP_SPARSE, dtypes={DType.FLOAT32}, on=4)
def embedding_lookup_sparse(node: Node, context: Context) -> Invoke:
    combiner = node.options.combiner

    def invoke(ids: Array, indices: Array, dense_shape: Array, weights: Array, table: Array) -> Array:
        grid = tuple(integers(dense_shape)[:-1])
        result = filled([*grid, *table.shape[1:]], 0, table.dtype)
        bags = result.reshape(math.prod(grid), math.prod(table.shape[1:]))
        bag_of = flat_positions(indices[:, :-1], grid)
        np.add.at(bags, bag_of, _rows(ids, table).reshape(len(ids), bags.shape[1]) * weights[:, None])
        if combiner != _SUM:
            totals, used = np.zeros(len(bags), np.float32), np.unique(bag_of)
            np.add.at(totals, bag_of, weights if combiner == _MEAN else weights * weights)
            bags[used] /= (totals if combiner == _MEAN else np.sqrt(totals))[used, None]
        return result

    return invoke


@kernel(Op.HASHTABLE_LOOKUP)
def hashtable_lookup(node: Node, context: Context) -> Invoke:
    missing = b"" if node.output.dtype is DType.STRING else 0

    def invoke(wanted: Array, sorted_keys: Array, table: Array) -> tuple[Array, Array]:
        nearest = np.minimum(sorted_keys.searchsorted(wanted), len(sorted_keys) - 1)
        rows, hits = _rows(nearest, table), sorted_keys[nearest] == wanted
        rows[~hits] = missing
        return rows, hits.astype(np.uint8)

    return invoke
