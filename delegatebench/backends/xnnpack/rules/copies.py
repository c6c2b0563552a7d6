"""Ops that move or reduce data, and the shapes, axes and bounds that steer them."""

from delegatebench.backends import checks
from delegatebench.backends.checks import (
    EIGHT_BIT,
    each,
    inputs,
    integers,
    one_for_each_axis,
    parameters,
    shape_outside,
    when,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import BLOCK_MOVES, MAX_RANK, REDUCTIONS, RULES, at, observed
from .tensors import activations, checked_activations

CONCATENATION_INPUTS = range(2, 6)
SPLIT_OUTPUTS = range(2, 5)
_STEERED = (
    *(*REDUCTIONS, Op.PAD, Op.RESHAPE, Op.RESIZE_BILINEAR, Op.SLICE, Op.SPLIT, Op.STRIDED_SLICE),
    *(Op.TRANSPOSE, Op.TRANSPOSE_CONV),
)

RULES.rule(
    "parameters.constant",
    ops=_STEERED,
    requires="shapes, axes, paddings and bounds are constant",
    fix="Convert with fixed input shapes, batch size included, so that they fold to constants.",
    upstream=at("CheckTensorStaticAllocation"),
)(each(parameters, checks.not_constant))


@RULES.rule(
    "parameters.type",
    ops=[kind for kind in _STEERED if kind is not Op.TRANSPOSE],
    requires="shapes, axes, paddings and bounds are int32 (SLICE also takes int64)",
    fix="Cast axes, sizes and bounds to int32 in the source model.",
    upstream=at("CheckTensorType"),
)
def parameter_type(node: Node, scope: Scope) -> Violation | None:
    allowed = (DType.INT32, DType.INT64) if node.op is Op.SLICE else (DType.INT32,)
    return each(parameters, checks.dtype_outside(allowed))(node, scope)


@RULES.rule(
    "copy.shape",
    ops=[Op.PAD, Op.RESHAPE, Op.TRANSPOSE],
    requires=f"tensors have rank 1 to {MAX_RANK} (RESHAPE also takes scalars) and are not empty",
    fix=f"Merge dimensions that move together, to stay within rank {MAX_RANK}.",
    upstream=at("CheckTensorShape"),
)
def copy_shape(node: Node, scope: Scope) -> Violation | None:
    if node.op is Op.TRANSPOSE and node.input(1).size > max(MAX_RANK, node.input(0).rank):
        return Violation(f"the permutation has {node.input(1).size} axes")
    return each(checked_activations, shape_outside(0 if node.op is Op.RESHAPE else 1, MAX_RANK))(node, scope)


def keeps_quantization(node: Node, scope: Scope) -> bool:
    return node.output.dtype in (EIGHT_BIT if node.op is Op.RESHAPE else (DType.UINT8,))


RULES.rule(
    "copy.same_quantization",
    ops=[Op.RESHAPE, Op.CONCATENATION],
    requires="an 8-bit RESHAPE or a uint8 CONCATENATION keeps its inputs' scale and zero point",
    fix="Requantize the inputs with QUANTIZE first; the current converter does.",
    upstream=at("VisitReshapeNode, VisitConcatenationNode"),
)(when(keeps_quantization, checks.same_quantization(activations)))


@RULES.rule(
    "reshape.target",
    ops=[Op.RESHAPE],
    requires="the new shape is a vector other than [-1] and [0]",
    fix="Give the flattened size as a number in place of -1.",
    upstream=at("VisitReshapeNode"),
)
def reshape_target(node: Node, scope: Scope) -> Violation | None:
    if len(node.inputs) < 2:
        target = list(node.options.new_shape or ())
    elif any(extent != 1 for extent in node.input(1).shape[:-1]):
        return Violation(f"it is {node.input(1).type_text}", checks.FIXED_SHAPES)
    else:
        target = integers(node.input(1)) or []
    return Violation(f"it is {target}") if target in ([-1], [0]) else None


@RULES.rule(
    "concatenation.inputs",
    ops=[Op.CONCATENATION],
    requires=f"it joins {CONCATENATION_INPUTS[0]} to {CONCATENATION_INPUTS[-1]} inputs",
    fix=f"Concatenate in groups of at most {CONCATENATION_INPUTS[-1]}, then concatenate the groups.",
    upstream=at("VisitConcatenationNode"),
)
def concatenation_inputs(node: Node, scope: Scope) -> Violation | None:
    return checks.operand_counts(node, CONCATENATION_INPUTS)


@RULES.rule(
    "concatenation.axis",
    ops=[Op.CONCATENATION],
    requires="every input has the axis",
    fix=checks.FIXED_SHAPES,
    upstream=at("VisitConcatenationNode"),
)
def concatenation_axis(node: Node, scope: Scope) -> Violation | None:
    for role, tensor in checks.all_inputs(node):
        if node.options.axis >= tensor.rank:
            return Violation(f"the axis is {node.options.axis} and {role} has rank {tensor.rank}")
    return None


@RULES.rule(
    "split.outputs",
    ops=[Op.SPLIT],
    requires=f"it has {SPLIT_OUTPUTS[0]} to {SPLIT_OUTPUTS[-1]} outputs, as many as num_splits",
    fix=f"Split in stages of at most {SPLIT_OUTPUTS[-1]}, or use one SLICE for each output.",
    upstream=at("VisitSplitNode"),
)
def split_outputs(node: Node, scope: Scope) -> Violation | None:
    if node.options.num_splits != len(node.outputs):
        return Violation(f"it has {len(node.outputs)} and num_splits is {node.options.num_splits}")
    if len(node.outputs) == 1:
        return Violation("it has one", "Remove the SPLIT: with one output, it only copies its input.")
    return checks.operand_counts(node, range(2, 3), SPLIT_OUTPUTS)


RULES.rule(
    "pad.table",
    ops=[Op.PAD],
    requires="the padding table has two amounts for each dimension, none negative",
    fix="Crop with SLICE rather than with negative padding.",
    upstream=at("VisitPadNode"),
)(when(lambda node, scope: node.input(0).rank, checks.padding_table))

RULES.rule(
    "slice.bounds_shape",
    ops=[Op.SLICE, Op.STRIDED_SLICE],
    requires="the bounds are vectors as long as the input's rank",
    fix="Give a bound for every dimension: x[:, 1:, :] rather than x[:, 1:].",
    upstream=observed("VisitSliceNode, VisitStridedSliceNode"),
)(one_for_each_axis(parameters))

RULES.rule(
    "slice.rank",
    ops=[Op.SLICE, Op.STRIDED_SLICE],
    requires=f"the input has rank at most {MAX_RANK}",
    fix="Merge dimensions that are not sliced.",
    upstream=observed("VisitSliceNode, VisitStridedSliceNode"),
)(each(inputs(input=0), checks.rank_outside(0, MAX_RANK)))


@RULES.rule(
    "slice.range",
    ops=[Op.SLICE],
    requires="no begin is negative, and every size is positive or -1",
    fix="Remove an empty slice, and count each begin from the start.",
    upstream=observed("VisitSliceNode"),
)
def slice_range(node: Node, scope: Scope) -> Violation | None:
    begins, sizes = integers(node.input(1)) or [], integers(node.input(2)) or []
    if any(begin < 0 for begin in begins) or any(size <= 0 and size != -1 for size in sizes):
        return Violation(f"they are {begins} and {sizes}")
    return None


RULES.rule(
    "strided_slice.masks",
    ops=[Op.STRIDED_SLICE],
    requires=f"it has no {checks.listed(checks.RANK_CHANGING_MASKS)}",
    fix="Slice with ranges only (x[:, 0:1] rather than x[:, 0]), then RESHAPE.",
    upstream=at("VisitStridedSliceNode"),
)(checks.rank_changing_masks)


@RULES.rule(
    "strided_slice.strides",
    ops=[Op.STRIDED_SLICE],
    requires="every stride is 1",
    fix="RESHAPE the strided dimension into two and slice the inner one, or use SPACE_TO_DEPTH.",
    upstream=at("VisitStridedSliceNode"),
)
def strided_slice_strides(node: Node, scope: Scope) -> Violation | None:
    strides = integers(node.input(3)) or []
    return Violation(f"they are {strides}") if set(strides) - {1} else None


@RULES.rule(
    "block_size",
    ops=BLOCK_MOVES,
    requires="the block size is above 1, and for SPACE_TO_DEPTH divides the height and the width",
    fix="Remove the op if its block size is 1; otherwise pad the input to a multiple of it.",
    upstream=at("VisitDepthToSpaceNode, VisitSpaceToDepthNode"),
)
def block_size(node: Node, scope: Scope) -> Violation | None:
    size, shape = node.options.block_size, node.input(0).shape
    if size <= 1 or (node.op is Op.SPACE_TO_DEPTH and (shape[1] % size or shape[2] % size)):
        return Violation(f"it is {size}, for an input of shape {list(shape)}")
    return None


@RULES.rule(
    "reduce.axes",
    ops=REDUCTIONS,
    requires=f"the axes are a list of 1 to {MAX_RANK}, and the input is not a scalar",
    fix="Remove a reduction that reduces nothing, and list each axis once.",
    upstream=at("VisitReduceNode"),
)
def reduce_axes(node: Node, scope: Scope) -> Violation | None:
    axes = node.input(1)
    if axes.rank > 1 or not 1 <= axes.size <= MAX_RANK:
        return Violation(f"they are {axes.type_text}")
    return Violation("the input is a scalar") if node.input(0).rank == 0 and integers(axes) == [0] else None
