"""Ops that move or reduce data, and the shapes, axes and bounds that steer them."""

from delegatebench.backends import checks
from delegatebench.backends.checks import each, inputs, integers, listed, one_for_each_axis, parameters
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import BLOCK_MOVES, GATHERS, MAX_RANK, PADS, REDUCTIONS, RULES, SLICES, at, not_constant
from .operands import data

_INDEX_TYPES = (DType.INT32, DType.INT8, DType.UINT8)
_STEERED = (*REDUCTIONS, *PADS, *SLICES, Op.EXPAND_DIMS, Op.GATHER, Op.RESHAPE, Op.SPLIT, Op.TRANSPOSE)
_EVERYWHERE = at("copy.cc, reduction.cc: each Is...Supported")
_SLICE = at("copy.cc: IsSliceSupported")
_PAD = at("copy.cc: IsPadSupported")

RULES.rule(
    "parameters.constant",
    ops=_STEERED,
    requires="shapes, axes, paddings and bounds are constant",
    fix="Convert with fixed input shapes, batch size included, so that they fold to constants.",
    upstream=_EVERYWHERE,
)(each(parameters, not_constant))


@RULES.rule(
    "parameters.type",
    ops=_STEERED,
    requires="shapes, axes and bounds are int32, and a padding table is int32 or int64",
    fix="Cast axes, sizes and bounds to int32 in the source model.",
    upstream=_EVERYWHERE,
)
def parameter_type(node: Node, scope: Scope) -> Violation | None:
    if node.op in PADS:
        return each(inputs(padding_table=1), checks.dtype_outside([DType.INT32, DType.INT64]))(node, scope)
    return each(parameters, checks.dtype_outside([DType.INT32]))(node, scope)


@RULES.rule(
    "copy.rank",
    ops=[*REDUCTIONS, Op.EXPAND_DIMS, Op.SPLIT, Op.TRANSPOSE],
    requires=f"the rank is at most {MAX_RANK}",
    fix="Merge dimensions that move together.",
    upstream=_EVERYWHERE,
)
def rank(node: Node, scope: Scope) -> Violation | None:
    found = node.input(1 if node.op is Op.SPLIT else 0).rank + (node.op is Op.EXPAND_DIMS)
    return Violation(f"it is {found}") if found > MAX_RANK else None


RULES.rule(
    "copy.not_empty",
    ops=[*REDUCTIONS, Op.RESHAPE],
    requires="the input has elements",
    fix="Remove the empty tensor from the model.",
    upstream=_EVERYWHERE,
)(each(inputs(input=0), checks.empty))

RULES.rule(
    "block_move.rank",
    ops=BLOCK_MOVES,
    requires="the input and the output have rank 4",
    fix=checks.FIXED_SHAPES,
    upstream=at("copy.cc: IsSpaceToDepthSupported, IsDepthToSpaceSupported"),
)(each(data, checks.rank_outside(4, 4)))

RULES.rule(
    "reduce.axes",
    ops=REDUCTIONS,
    requires="the axes are a scalar or a vector",
    fix="Flatten the list of axes.",
    upstream=at("reduction.cc: IsReductionSupported"),
)(each(parameters, checks.rank_outside(0, 1)))


@RULES.rule(
    "transpose.permutation",
    ops=[Op.TRANSPOSE],
    requires="the permutation lists each of the input's axes once, counting from 0",
    fix="Replace negative axes with positive ones.",
    upstream=at("copy.cc: IsTransposeSupported"),
)
def permutation(node: Node, scope: Scope) -> Violation | None:
    axes, count = integers(node.input(1)), node.input(0).rank
    if axes is None or (node.input(1).rank == 1 and sorted(axes) == list(range(count))):
        return None
    return Violation(f"it is {axes} for an input of rank {count}")


@RULES.rule(
    "axis",
    ops=[Op.EXPAND_DIMS, Op.GATHER],
    requires="the axis is a single number within the rank",
    fix=checks.FIXED_SHAPES,
    upstream=at("copy.cc: IsExpandDimsSupported, IsGatherSupported"),
)
def axis(node: Node, scope: Scope) -> Violation | None:
    expands = node.op is Op.EXPAND_DIMS
    given = node.input(1) if expands else node.optional_input(2)
    if given and (given.size != 1 or (expands and given.rank > 1)):
        return Violation(f"it is {given.type_text}")
    axes = integers(given) if given else [node.options.axis]
    count = node.input(0).rank + expands
    return Violation(f"it is {axes[0]} for rank {count}") if axes and not -count <= axes[0] < count else None


@RULES.rule(
    "reshape.target",
    ops=[Op.RESHAPE],
    requires=f"the new shape is given, has at most {MAX_RANK} dimensions, and is not [0]",
    fix="Merge adjacent dimensions, and give the shape as the second input.",
    upstream=at("copy.cc: GetReshapeTargetShape"),
)
def reshape_target(node: Node, scope: Scope) -> Violation | None:
    if len(node.inputs) < 2 and not node.options.new_shape:
        return Violation("there is none")
    target = (integers(node.input(1)) or []) if len(node.inputs) > 1 else list(node.options.new_shape)
    return Violation(f"it is {target}") if len(target) > MAX_RANK or target == [0] else None


RULES.rule(
    "pad.table",
    ops=PADS,
    requires="the padding table has two amounts for each dimension, none negative",
    fix="Crop with SLICE rather than with negative padding.",
    upstream=_PAD,
)(checks.padding_table)


@RULES.rule(
    "pad.unit_dimension",
    ops=PADS,
    requires="no dimension of size 1 is padded",
    fix="Use CONCATENATION with a constant along that dimension.",
    upstream=_PAD,
)
def padded_unit_dimension(node: Node, scope: Scope) -> Violation | None:
    amounts = integers(node.input(1)) or []
    for index, extent in enumerate(node.input(0).shape):
        if extent == 1 and max(pair := amounts[2 * index : 2 * index + 2], default=0) > 0:
            return Violation(f"dimension {index} is padded by {pair}")
    return None


@RULES.rule(
    "pad.value",
    ops=[Op.PADV2],
    requires="the padding value is one number of the input's type",
    fix="Cast the padding value to the input's type.",
    upstream=_PAD,
)
def padding_value(node: Node, scope: Scope) -> Violation | None:
    value = node.input(2)
    if value.size == 1 and value.dtype is node.input(0).dtype:
        return None
    return Violation(f"it is {value.type_text}")


bounds_shape = RULES.rule(
    "slice.bounds_shape",
    ops=SLICES,
    requires="the bounds are vectors as long as the input's rank",
    fix="Give a bound for every dimension: x[:, 1:, :] rather than x[:, 1:].",
    upstream=_SLICE,
)(one_for_each_axis(parameters))

RULES.rule(
    "strided_slice.masks",
    ops=[Op.STRIDED_SLICE],
    requires=f"it has no {listed(checks.RANK_CHANGING_MASKS)}",
    fix="Slice with ranges only (x[:, 0:1] rather than x[:, 0]), then RESHAPE.",
    upstream=_SLICE,
)(checks.rank_changing_masks)


@RULES.rule(
    "strided_slice.strides",
    ops=[Op.STRIDED_SLICE],
    requires="every stride is positive",
    fix="To reverse a dimension, use GATHER with constant indices.",
    upstream=_SLICE,
)
def strides(node: Node, scope: Scope) -> Violation | None:
    steps = integers(node.input(3))
    return Violation(f"they are {steps}") if steps and min(steps) <= 0 else None


def _strided_extent(node: Node, index: int, begin: int, end: int) -> int:
    extent, options = node.input(0).shape[index], node.options
    start = 0 if options.begin_mask >> index & 1 else slice(begin, None).indices(extent)[0]
    stop = None if options.end_mask >> index & 1 else end + start * options.offset
    return len(range(extent)[start:stop])


@RULES.rule(
    "slice.not_empty",
    ops=SLICES,
    requires="the slice has elements",
    fix="Remove the empty slice, or convert with fixed input shapes if a placeholder size of 1 empties it.",
    upstream=_SLICE,
)
def slice_not_empty(node: Node, scope: Scope) -> Violation | None:
    begins, limits = integers(node.input(1)), integers(node.input(2))
    strided = node.op is Op.STRIDED_SLICE
    if not begins or not limits or bounds_shape(node, scope):
        return None
    if strided and (checks.rank_changing_masks(node, scope) or strides(node, scope)):
        return None
    for index, (extent, begin, limit) in enumerate(zip(node.input(0).shape, begins, limits, strict=True)):
        size = _strided_extent(node, index, begin, limit) if strided else limit
        if (extent - begin if size == -1 else size) <= 0:
            return Violation(f"it takes nothing from dimension {index}")
    return None


RULES.rule(
    "gather.index_type",
    ops=GATHERS,
    requires=f"indices are {listed(_INDEX_TYPES)}",
    fix="Make the indices int32 in the source model; PyTorch's are int64 by default.",
    upstream=at("copy.cc: IsGatherSupported, IsGatherNdSupported"),
)(each(inputs(index_tensor=1), checks.dtype_outside(_INDEX_TYPES)))


@RULES.rule(
    "gather_nd.depth",
    ops=[Op.GATHER_ND],
    requires="each index has at least one coordinate, and no more than the input has dimensions",
    fix=checks.FIXED_SHAPES,
    upstream=at("copy.cc: IsGatherNdSupported"),
)
def gather_depth(node: Node, scope: Scope) -> Violation | None:
    indices, count = node.input(1), node.input(0).rank
    if indices.rank and 0 < indices.shape[-1] <= count:
        return None
    return Violation(f"the indices are {indices.type_text} for an input of rank {count}")
