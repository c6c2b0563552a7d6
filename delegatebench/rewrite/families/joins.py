"""Ops that put tensors side by side, or repeat one, as concatenations."""

from dataclasses import replace

import numpy as np

from delegatebench.model import Array, DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, around, require, same_type, with_extent
from delegatebench.rewrite.families.slices import picked

WIDEST_JOIN = 4
MOST_COPIES = 64


@rewrite("pack.concatenation", ops=[Op.PACK], pattern="PACK", replacement="CONCATENATION, between reshapes")
def pack_as_concatenation(node: Node, draft: Draft) -> Tensor:
    shape = node.output.shape
    axis = node.options.axis % len(shape)
    joined, axis = (shape, axis) if len(shape) <= 4 else (around(shape, axis), 2)
    parts = {
        tensor: draft.reshape(tensor, with_extent(joined, axis, 1))
        for tensor in dict.fromkeys(node.present_inputs)
    }
    return draft.reshape(draft.concatenate([parts[tensor] for tensor in node.present_inputs], axis), shape)


@rewrite(
    "concatenation.tree",
    ops=[Op.CONCATENATION],
    pattern=f"CONCATENATION of more than {WIDEST_JOIN} tensors",
    replacement="A tree of shorter ones",
    needs_shapes=False,
)
def concatenation_tree(node: Node, draft: Draft) -> Tensor:
    parts, axis = list(node.present_inputs), node.options.axis % node.output.rank
    require(len(parts) > WIDEST_JOIN)
    while len(parts) > WIDEST_JOIN:
        # The smallest neighbours go first, since each level copies them once more.
        width = min(WIDEST_JOIN, len(parts) - WIDEST_JOIN + 1)
        start = min(
            range(len(parts) - width + 1), key=lambda n: sum(part.size for part in parts[n : n + width])
        )
        parts[start : start + width] = [draft.concatenate(parts[start : start + width], axis)]
    return draft.again(parts)


@rewrite(
    "tile.concatenation",
    ops=[Op.TILE, Op.BROADCAST_TO],
    pattern="TILE or BROADCAST_TO",
    replacement="CONCATENATION of copies",
)
def tile_as_concatenation(node: Node, draft: Draft) -> Tensor:
    source, shape = node.input(0), node.output.shape
    result = draft.reshape(source, (1,) * (len(shape) - source.rank) + source.shape)
    for axis, extent in reversed(list(enumerate(shape))):
        require((copies := extent // result.shape[axis]) <= MOST_COPIES)
        result = draft.concatenate([result] * copies, axis)
    return result


@rewrite(
    "resize.copies",
    ops=[Op.RESIZE_NEAREST_NEIGHBOR],
    pattern="RESIZE_NEAREST_NEIGHBOR",
    replacement="CONCATENATION of copies or slices",
)
def nearest_as_copies(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    _, height, width, channels = result.shape
    pixels = _source_pixels(node, draft)
    for axis, positions in ((2, pixels[0] % width), (1, pixels[:, 0] // width)):
        size, shape = result.shape[axis], result.shape
        copies = len(positions) // size
        if copies > MOST_COPIES or not np.array_equal(positions, np.arange(size).repeat(copies)):
            result = picked(result, axis, positions.tolist(), draft)
            continue
        # Each pixel, and then each row, is joined to itself along the last axis.
        rows = result if axis == 2 else draft.reshape(result, (shape[0], height, 1, shape[2] * channels))
        result = draft.reshape(draft.concatenate([rows] * copies, 3), with_extent(shape, axis, size * copies))
    return result


def _source_pixels(node: Node, draft: Draft) -> Array:
    """Our kernel, on an image of its own positions, says which pixel each one of the result is."""
    image = node.input(0)
    plane = replace(image, dtype=DType.FLOAT32, quantization=None, shape=(1, *image.shape[1:3], 1))
    require(plane.size <= 1 << 24)  # Whole numbers that float32 holds.
    result = replace(plane, index=node.output.index, shape=(1, *node.output.shape[1:3], 1))
    positions = np.arange(plane.size, dtype=np.float32).reshape(plane.shape)
    (pixels,) = draft.computed(
        replace(node, inputs=(plane, node.input(1)), outputs=(result,)), {plane.index: positions}
    )
    return pixels[0, :, :, 0].astype(int)


@rewrite(
    "pad.concatenation",
    ops=[Op.PADV2],
    pattern="PADV2 with a constant value",
    replacement="PAD if that is zero, or else CONCATENATION with constants",
)
def pad_as_concatenation(node: Node, draft: Draft) -> Tensor:
    result, fill = node.input(0), draft.value(node.input(2)).item()
    require(same_type(result, node.input(2)))
    if fill == result.zero_point:
        return draft.op(Op.PAD, node.inputs[:2], draft.tensor(node.output))
    for axis, pair in enumerate(draft.value(node.input(1)).tolist()):
        first, last = (
            [draft.constant(np.full(with_extent(result.shape, axis, size), fill), result)] if size else []
            for size in pair
        )
        result = draft.concatenate([*first, result, *last], axis)
    return result
