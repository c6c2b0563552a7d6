"""Ops that put the same elements in another order."""

import math

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.operands import blank, check_indices, derived, integers, resolve_axis
from delegatebench.kernels.movement.padding import margins_of, padded
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op


@kernel(Op.TRANSPOSE)
def transpose(node: Node, context: Context) -> Invoke:
    order = derived(context, integers, node.input(1))
    return lambda x, permutation: x.transpose(order(permutation)).copy()


@kernel(Op.REVERSE_V2)
def reverse(node: Node, context: Context) -> Invoke:
    return lambda x, axes: np.flip(x, tuple(integers(axes))).copy()


@kernel(Op.REVERSE_SEQUENCE)
def reverse_sequence(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, lengths: Array) -> Array:
        axes = resolve_axis(node.options.batch_dim, x.ndim), resolve_axis(node.options.seq_dim, x.ndim)
        sequences = np.moveaxis(x, axes, (0, 1))
        batches, steps = sequences.shape[:2]
        check_indices(lengths, steps + 1)
        step, length = np.arange(steps), lengths.reshape(batches, 1)
        source = np.where(step < length, length - 1 - step, step)
        return np.moveaxis(sequences[np.arange(batches)[:, None], source], (0, 1), axes).copy()

    return invoke


def _whole_blocks(extent: int, block: int) -> int:
    if block < 1 or extent % block:
        raise ValueError(f"a dimension of {extent} is not a whole number of blocks of {block}")
    return extent // block


@kernel(Op.SPACE_TO_DEPTH)
def space_to_depth(node: Node, context: Context) -> Invoke:
    block = node.options.block_size

    def invoke(x: Array) -> Array:
        batch, height, width, depth = x.shape
        rows, columns = _whole_blocks(height, block), _whole_blocks(width, block)
        tiles = x.reshape(batch, rows, block, columns, block * depth).swapaxes(2, 3)
        return tiles.reshape(batch, rows, columns, block * block * depth)

    return invoke


@kernel(Op.DEPTH_TO_SPACE)
def depth_to_space(node: Node, context: Context) -> Invoke:
    block = node.options.block_size

    def invoke(x: Array) -> Array:
        batch, rows, columns, stacked = x.shape
        depth = _whole_blocks(stacked, block * block)
        tiles = x.reshape(batch, rows, columns, block, block * depth).swapaxes(2, 3)
        return tiles.reshape(batch, rows * block, columns * block, depth)

    return invoke


def _batch_major_order(spatial_rank: int, rank: int) -> list[int]:
    """From (batch, count, block, count, block, ..., rest) to (blocks..., batch, counts..., rest)."""
    end = 1 + 2 * spatial_rank
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank + spatial_rank)]


@kernel(Op.SPACE_TO_BATCH_ND)
def space_to_batch(node: Node, context: Context) -> Invoke:
    zero = blank(node.output)

    def invoke(x: Array, block_shape: Array, paddings: Array) -> Array:
        blocks = integers(block_shape)
        rest = x.shape[1 + len(blocks) :]
        x = padded(x, [[0, 0], *margins_of(paddings), *([0, 0] for _ in rest)], zero)
        counts = list(map(_whole_blocks, x.shape[1:], blocks))
        tiles = x.reshape(len(x), *(n for pair in zip(counts, blocks, strict=True) for n in pair), *rest)
        moved = tiles.transpose(_batch_major_order(len(blocks), x.ndim))
        return moved.reshape(math.prod(blocks) * len(x), *counts, *rest)

    return invoke


@kernel(Op.BATCH_TO_SPACE_ND)
def batch_to_space(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, block_shape: Array, crops: Array) -> Array:
        blocks = integers(block_shape)
        batch = _whole_blocks(len(x), math.prod(blocks))
        extents = [count * block for count, block in zip(x.shape[1:], blocks, strict=False)]
        tiles = x.reshape(*blocks, batch, *x.shape[1:])
        moved = tiles.transpose(np.argsort(_batch_major_order(len(blocks), x.ndim)).tolist())
        kept = [slice(None)]
        for extent, (before, after) in zip(extents, margins_of(crops), strict=True):
            if before + after > extent:
                raise IndexError(f"crops of {before} and {after} are more than a dimension of {extent}")
            kept.append(slice(before, extent - after))
        return np.ascontiguousarray(moved.reshape(batch, *extents, *x.shape[1 + len(blocks) :])[tuple(kept)])

    return invoke
