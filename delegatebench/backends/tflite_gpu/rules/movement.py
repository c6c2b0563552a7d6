"""Rules on ops that slice, pad, gather and rearrange."""

from delegatebench.backends.checks import (
    RANK_CHANGING_MASKS,
    dtype_outside,
    each,
    first_fault,
    first_of,
    inputs_at,
    listed,
    masks_set,
    no_options,
    not_constant,
)
from delegatebench.backends.rules import Check, Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import COMPATIBILITY, PADS, rule
from .tensors import rank, tensor_type

IMAGE_RANKS = (3, 4)
_REFLECT = 0
_TO_IMAGE_RANK = f"Reshape to rank {listed(IMAGE_RANKS)} around the op."
_ONE_HOT = f"{COMPATIBILITY}: CheckOneHotGpuDelegateCompatibility"


@rule(
    "slice.rank",
    ops=[Op.SLICE, Op.STRIDED_SLICE],
    requires=f"the input has rank {listed(IMAGE_RANKS)}",
    fix=_TO_IMAGE_RANK,
)
def slice_rank(node: Node, scope: Scope) -> Violation | None:
    source = node.input(0)
    return None if source.rank in IMAGE_RANKS or rank(node, scope) else Violation(f"it is {source.type_text}")


rule(
    "strided_slice.masks",
    ops=[Op.STRIDED_SLICE],
    requires="there is no ellipsis, and no axis is added or removed",
    fix="Slice every axis with a range (x[:, 0:1] for x[:, 0]), and change the rank with RESHAPE.",
)(masks_set(*RANK_CHANGING_MASKS))


@rule(
    "pad.table",
    ops=PADS,
    requires=f"the paddings are a table of {listed(IMAGE_RANKS)} pairs",
    fix=_TO_IMAGE_RANK,
)
def pad_table(node: Node, scope: Scope) -> Violation | None:
    table = node.input(1)
    if table.shape in [(rows, 2) for rows in IMAGE_RANKS] or rank(node, scope):
        return None
    return Violation(f"they are {table.type_text}")


@rule(
    "mirror_pad.mode",
    ops=[Op.MIRROR_PAD],
    requires="the mode is REFLECT",
    fix="Pad with REFLECT or zeros.",
)
def mirror_pad_mode(node: Node, scope: Scope) -> Violation | None:
    if absent := no_options(node, scope):
        return absent
    return None if node.options.mode == _REFLECT else Violation("it is SYMMETRIC")


@rule(
    "block_size",
    ops=[Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH],
    requires="the block size is above 1",
    fix="Remove the op; it changes nothing.",
)
def block_size(node: Node, scope: Scope) -> Violation | None:
    return None if node.options.block_size > 1 else Violation(f"it is {node.options.block_size}")


@rule(
    "resize_bilinear.corners",
    ops=[Op.RESIZE_BILINEAR],
    requires="align_corners and half_pixel_centers exclude each other",
    fix="Choose one of them.",
)
def resize_corners(node: Node, scope: Scope) -> Violation | None:
    if node.options.align_corners and node.options.half_pixel_centers:
        return Violation("both are on")
    return None


def gather_indices(type_rule: Check) -> Check:
    """A type that the backend's `type_rule` refuses is reported there alone."""

    def check(node: Node, scope: Scope) -> Violation | None:
        indices = node.input(1)
        if indices.rank == 1 and (indices.dtype is DType.INT32 or type_rule(node, scope)):
            return None
        return Violation(f"they are {indices.type_text}")

    return check


rule(
    "gather.indices",
    ops=[Op.GATHER],
    requires="the indices are an int32 vector",
    fix="Flatten the indices and give them as int32, then reshape the result.",
)(gather_indices(tensor_type))


@rule(
    "one_hot.indices",
    ops=[Op.ONE_HOT],
    requires="the indices are int32, and only their last axis, or the first of four, is longer than 1",
    fix="Flatten the indices and give them as int32, then reshape the result.",
    upstream=_ONE_HOT,
)
def one_hot_indices(node: Node, scope: Scope) -> Violation | None:
    indices = node.input(0)
    inner = indices.shape[1:-1] if indices.rank > 3 else indices.shape[:-1]
    if set(inner) <= {1} and (indices.dtype is DType.INT32 or tensor_type(node, scope)):
        return None
    return Violation(f"they are {indices.type_text}")


@rule(
    "one_hot.axis",
    ops=[Op.ONE_HOT],
    requires="the axis is -1",
    fix="Encode along axis -1, then transpose.",
    upstream=_ONE_HOT,
)
def one_hot_axis(node: Node, scope: Scope) -> Violation | None:
    # Upstream compares the axis with the last axis's length, not its position, so that passes too.
    axis = node.options.axis
    return None if axis in (-1, *node.input(0).shape[-1:]) else Violation(f"it is {axis}")


@rule(
    "one_hot.values",
    ops=[Op.ONE_HOT],
    requires="the on and off values are float32 scalar constants",
    fix="Give on_value and off_value as float literals, and keep them out of float16 quantization.",
    upstream=_ONE_HOT,
)
def one_hot_values(node: Node, scope: Scope) -> Violation | None:
    values = {position: node.input(position) for position in (2, 3)}
    shaped = (
        f"input {at} is {value.type_text}" for at, value in values.items() if value.rank > 1 or value.size > 1
    )
    on_and_off = inputs_at(*values)
    stored_floats = first_of(each(on_and_off, dtype_outside([DType.FLOAT32])), each(on_and_off, not_constant))
    return stored_floats(node, scope) or first_fault(shaped)
