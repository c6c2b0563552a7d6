"""Rules on ops that slice, pad and resize."""

from delegatebench.backends.checks import dtype_outside, each, inputs_at, listed, masks_set, no_options
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import RULES

SLICE_INDEX_TYPES = (DType.INT32, DType.INT64)

RULES.rule(
    "slice.index_type",
    ops=[Op.SLICE],
    requires=f"begin and size are {listed(SLICE_INDEX_TYPES)}",
    fix="Give axes, sizes and bounds as int32 in the source model.",
)(each(inputs_at(1, 2), dtype_outside(SLICE_INDEX_TYPES)))

strided_slice_masks = RULES.rule(
    "strided_slice.masks",
    ops=[Op.STRIDED_SLICE],
    requires="there is no ellipsis and no new axis",
    fix="Spell out every axis in the slice, and add axes with RESHAPE.",
)(masks_set("ellipsis_mask", "new_axis_mask"))

RULES.rule(
    "mirror_pad.mode",
    ops=[Op.MIRROR_PAD],
    requires="the mode is REFLECT or SYMMETRIC",
    fix="Convert the model again.",
)(no_options)


@RULES.rule(
    "resize_bilinear.size",
    ops=[Op.RESIZE_BILINEAR],
    requires="the size is a height and a width",
    fix="Resize only the two spatial axes.",
)
def resize_size(node: Node, scope: Scope) -> Violation | None:
    size = node.input(1)
    return None if size.size == 2 else Violation(f"it is {size.type_text}")
