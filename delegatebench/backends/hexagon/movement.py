"""Rules on ops that slice, pad and resize."""

from delegatebench.backends.checks import (
    listed,
)
from delegatebench.backends.hexagon.ops import RULES
from delegatebench.backends.operands import (
    masks_set,
    mistyped,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op

SLICE_INDEX_TYPES = (DType.INT32, DType.INT64)


@RULES.rule(
    "hexagon.slice.index_type",
    ops=[Op.SLICE],
    requires=f"begin and size are {listed(SLICE_INDEX_TYPES)}",
    fix="Give axes, sizes and bounds as int32 in the source model.",
)
def slice_index_type(node: Node, scope: Scope) -> Violation | None:
    return mistyped(node, scope, (1, 2), SLICE_INDEX_TYPES)


@RULES.rule(
    "hexagon.strided_slice.masks",
    ops=[Op.STRIDED_SLICE],
    requires="there is no ellipsis and no new axis",
    fix="Spell out every axis in the slice, and add axes with RESHAPE.",
)
def strided_slice_masks(node: Node, scope: Scope) -> Violation | None:
    return masks_set(node, ["ellipsis_mask", "new_axis_mask"])


@RULES.rule(
    "hexagon.mirror_pad.mode",
    ops=[Op.MIRROR_PAD],
    requires="the mode is REFLECT or SYMMETRIC",
    fix="Convert the model again.",
)
def mirror_pad_mode(node: Node, scope: Scope) -> Violation | None:
    return None if node.options.stored else Violation("the file gives none")


@RULES.rule(
    "hexagon.resize_bilinear.size",
    ops=[Op.RESIZE_BILINEAR],
    requires="the size is a height and a width",
    fix="Resize only the two spatial axes.",
)
def resize_size(node: Node, scope: Scope) -> Violation | None:
    size = node.input(1)
    return None if size.size == 2 else Violation(f"it is {size.type_text}")
