"""Ops that put tensors side by side, or repeat one, as concatenations."""

from dataclasses import replace

import numpy as np

from delegatebench.model import Array, DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, same_type
from delegatebench.rewrite.families.slices import picked
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.sizes.extents import (
    around,
    fixed_shape,
    product,
    with_extent,
)

WIDEST_JOIN = 4
MOST_COPIES = 64


@rewrite(
    "pack.concatenation",
    ops=[Op.PACK],
    pattern="PACK",
    replacement="CONCATENATION, between reshapes",
    any_size=True,
)
def pack_as_concatenation(node: Node, draft: Draft) -> Tensor:
    shape = draft.shape(node.output)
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
    any_size=True,
)
def concatenation_tree(node: Node, draft: Draft) -> Tensor:
    parts, axis = list(node.present_inputs), node.options.axis % node.output.rank
    recognise(len(parts) > WIDEST_JOIN)
    return draft.again(few_parts(parts, axis, draft))


def few_parts(parts: list[Tensor], axis: int, draft: Draft) -> list[Tensor]:
    """Some are joined already, so that one narrow CONCATENATION can take the rest."""
    parts = list(parts)
    while len(parts) > WIDEST_JOIN:
        # The smallest neighbours go first, since each level copies them once more.
        width = min(WIDEST_JOIN, len(parts) - WIDEST_JOIN + 1)
        start = min(
            range(len(parts) - width + 1), key=lambda n: sum(part.size for part in parts[n : n + width])
        )
        parts[start : start + width] = [draft.concatenate(parts[start : start + width], axis)]
    return parts


@rewrite(
    "tile.concatenation",
    ops=[Op.TILE, Op.BROADCAST_TO],
    pattern="TILE or BROADCAST_TO",
    replacement="CONCATENATION of copies",
    any_size=True,
)
def tile_as_concatenation(node: Node, draft: Draft) -> Tensor:
    source, shape = node.input(0), node.output.shape
    if node.op is not Op.TILE or not node.input(1).is_constant:
        draft.require_one_size(source, node.output)  # The number of copies follows from the lengths.
    result = draft.reshape(source, (1,) * (len(shape) - source.rank) + draft.shape(source))
    for axis, extent in reversed(list(enumerate(shape))):
        copies = extent // result.shape[axis]
        require(copies <= MOST_COPIES, f"it makes over {MOST_COPIES} copies")
        result = draft.concatenate([result] * copies, axis)
    return result


@rewrite(
    "resize.copies",
    ops=[Op.RESIZE_NEAREST_NEIGHBOR],
    pattern="RESIZE_NEAREST_NEIGHBOR",
    replacement="CONCATENATION of copies or slices",
    any_size=True,
)
def nearest_as_copies(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    height, width = fixed_shape(draft.shape(result)[1:3])
    pixels = _source_pixels(node, draft)
    for axis, positions in ((2, pixels[0] % width), (1, pixels[:, 0] // width)):
        size, shape = result.shape[axis], draft.shape(result)
        copies = len(positions) // size
        if copies > MOST_COPIES or not np.array_equal(positions, np.arange(size).repeat(copies)):
            result = picked(result, axis, positions.tolist(), draft)
            continue
        # Each pixel, and then each row, is joined to itself along the last axis.
        rows = result if axis == 2 else draft.reshape(result, (shape[0], height, 1, product(shape[2:])))
        result = draft.reshape(draft.concatenate([rows] * copies, 3), with_extent(shape, axis, size * copies))
    return result


def _source_pixels(node: Node, draft: Draft) -> Array:
    """Our kernel, on an image of its own positions, says which pixel each one of the result is."""
    image = node.input(0)
    plane = replace(image, dtype=DType.FLOAT32, quantization=None, shape=(1, *image.shape[1:3], 1))
    require(plane.size <= 1 << 24, "the image has over 2^24 pixels")  # Whole numbers that float32 holds.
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
    any_size=True,
)
def pad_as_concatenation(node: Node, draft: Draft) -> Tensor:
    result, fill = node.input(0), draft.value(node.input(2)).item()
    require(same_type(result, node.input(2)), "its padding value has a scale of its own")
    if fill == result.zero_point:
        return draft.op(Op.PAD, node.inputs[:2], draft.tensor(node.output))
    return _joined_with(fill, node, draft)


@rewrite(
    "pad.channels",
    ops=[Op.PAD],
    pattern="PAD of only the last axis",
    replacement="CONCATENATION with zeros",
    any_size=True,
)
def channel_pad_as_concatenation(node: Node, draft: Draft) -> Tensor:
    paddings = draft.value(node.input(1))
    recognise(paddings[-1:].any() and not paddings[:-1].any())
    require(same_type(node.input(0), node.output), "its output has a scale of its own")
    return _joined_with(node.input(0).zero_point, node, draft)


def _joined_with(fill: float, node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    for axis, pair in enumerate(draft.value(node.input(1)).tolist()):
        blocks = (size and fixed_shape(with_extent(draft.shape(result), axis, size)) for size in pair)
        first, last = ([draft.constant(np.full(shape, fill), result)] if shape else [] for shape in blocks)
        result = draft.concatenate([*first, result, *last], axis)
    return result


@rewrite(
    "update.concatenation",
    ops=[Op.DYNAMIC_UPDATE_SLICE],
    pattern="DYNAMIC_UPDATE_SLICE at a constant place along one axis",
    replacement="CONCATENATION of the update and the slices beside it",
)
def update_as_concatenation(node: Node, draft: Draft) -> Tensor:
    whole, update, place = node.present_inputs
    axes = [axis for axis in range(whole.rank) if update.shape[axis] != whole.shape[axis]]
    require(len(axes) <= 1, "the update is shorter along several axes")
    if not axes:
        return update
    (axis,) = axes
    spare = whole.shape[axis] - update.shape[axis]
    start = int(np.clip(draft.value(place)[axis], 0, spare))
    first = [draft.take(whole, axis, 0, start)] if start else []
    last = [draft.take(whole, axis, start + update.shape[axis], spare - start)] if start < spare else []
    return draft.concatenate([*first, update, *last], axis)
