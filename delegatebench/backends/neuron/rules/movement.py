"""Rules on ranks, and on ops that reshape, pad, split and join."""

from delegatebench.backends.checks import (
    by_op,
    each,
    inputs_at,
    integers,
    masks_set,
    not_constant,
    rank_outside,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import Node, Op

from ..ops import PADS, RULES, SOURCE

MAX_RANK = 4
RANK_LIMITED = {Op.CONCATENATION: inputs_at(0), Op.SOFTMAX: inputs_at(0), Op.SUB: inputs_at(0, 1)}
_CONSTANT_OPERANDS = {
    **dict.fromkeys((Op.RESHAPE, Op.RESIZE_BILINEAR, Op.TOPK_V2, Op.TRANSPOSE), inputs_at(1)),
    Op.BATCH_TO_SPACE_ND: inputs_at(2),
    Op.SPLIT: inputs_at(0),
    Op.SPLIT_V: inputs_at(1, 2),
}
_CROPS_BYTES = 16  # Two pairs of int32.


rank = RULES.rule(
    "rank",
    ops=RANK_LIMITED,
    requires=f"the data has rank at most {MAX_RANK}",
    fix=f"Merge neighbouring axes around the op, so that no more than {MAX_RANK} remain.",
)(each(by_op(RANK_LIMITED), rank_outside(0, MAX_RANK)))

RULES.rule(
    "constant",
    ops=_CONSTANT_OPERANDS,
    requires="shapes, sizes, axes, permutations and crops are constants",
    fix="Export with fixed input shapes and literal values, so that the converter stores them.",
)(each(by_op(_CONSTANT_OPERANDS), not_constant))


@RULES.rule(
    "inputs",
    ops=[*PADS, Op.RESIZE_BILINEAR, Op.TRANSPOSE],
    requires="the paddings, size or permutation is an input",
    fix="Convert the model again, with a current converter.",
)
def second_input(node: Node, scope: Scope) -> Violation | None:
    return None if len(node.inputs) >= 2 else Violation("the node has no second input")


@RULES.rule(
    "reshape.scalar",
    ops=[Op.RESHAPE],
    requires="a shape given as an attribute has at least one axis",
    fix="Reshape to [1] instead.",
)
def reshape_to_scalar(node: Node, scope: Scope) -> Violation | None:
    # Old converters wrote [0] for a scalar.
    if len(node.inputs) == 1 and node.options.new_shape in (None, (), (0,)):
        return Violation("it has none")
    return None


RULES.rule(
    "resize_bilinear.rank",
    ops=[Op.RESIZE_BILINEAR],
    requires="the input has rank 4",
    fix="Reshape to [batch, height, width, channels].",
)(each(inputs_at(0), rank_outside(4, 4)))


@RULES.rule("pad.empty", ops=PADS, requires="the input has elements", fix="Use a constant instead.")
def pad_empty(node: Node, scope: Scope) -> Violation | None:
    return None if node.input(0).size else Violation(f"it is {node.input(0).type_text}")


@RULES.rule(
    "batch_to_space.crops",
    ops=[Op.BATCH_TO_SPACE_ND],
    requires="the crops are two pairs of zeros",
    fix="Crop with a SLICE afterwards, or make the image's sides multiples of the dilation.",
)
def crops(node: Node, scope: Scope) -> Violation | None:
    table = node.input(2)
    if not table.is_constant or (table.nbytes == _CROPS_BYTES and not table.value().any()):
        return None
    return Violation(f"they are {table.value().tolist()}")


@RULES.rule(
    "split_v.sizes",
    ops=[Op.SPLIT_V],
    requires="the sizes are a vector, and no piece is empty",
    fix="Leave out the empty piece.",
)
def split_sizes(node: Node, scope: Scope) -> Violation | None:
    if node.input(1).rank != 1:
        return Violation(f"they are {node.input(1).type_text}")
    sizes, axis = integers(node.input(1)), integers(node.input(2))
    if sizes is None or axis is None:
        return None
    length = node.input(0).shape[axis[0]]
    rest = length - sum(size for size in sizes if size != -1)
    if 0 in sizes or (-1 in sizes and rest == 0):
        return Violation(f"they are {sizes}, on an axis of {length}")
    return None


@RULES.rule(
    "pack.axis",
    ops=[Op.PACK],
    requires="the new axis is not the last",
    fix="Reshape each input to end in an axis of length 1, and use CONCATENATION.",
)
def pack_axis(node: Node, scope: Scope) -> Violation | None:
    axis, piece = node.options.axis, node.input(0)
    return Violation(f"it is {axis}, for {piece.type_text}") if axis in (-1, piece.rank) else None


RULES.rule(
    "build.strided_slice",
    ops=[Op.STRIDED_SLICE],
    requires="there is no ellipsis and no new axis, since the delegate does not pass those masks on",
    fix="Spell out every axis in the slice, and add axes with RESHAPE.",
    upstream=f"{SOURCE}/neuron_delegate_kernel.cc: Map",
    fails_later=True,
)(masks_set("ellipsis_mask", "new_axis_mask"))
