"""Nodes that XNNPACK claims and then fails to prepare, which fails the whole model."""

from collections.abc import Iterable
from functools import partial

from delegatebench.backends import checks
from delegatebench.backends.checks import EIGHT_BIT, each, when
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op, Tensor

from .. import ops as kinds
from ..ops import MAX_RANK, RULES, at, has_flag, observed
from ..options import Flag
from .folding import dtype_as_read, is_folded, not_static
from .tensors import activations, bias_of, input_of, scale_ratio, undefinable, weights
from .weights import is_hybrid

MAX_REQUANTIZATION = 256
_PLAIN = [
    op
    for op in kinds.OPS
    if isinstance(op, Op) and op not in (Op.DENSIFY, Op.STABLEHLO_COMPOSITE, Op.VAR_HANDLE)
]
_SAME_QUANTIZATION = (*kinds.COPIES, Op.MAX_POOL_2D, Op.RESIZE_BILINEAR)
_prepare_rule = partial(RULES.rule, fails_later=True)


def _values(node: Node) -> Iterable[tuple[str, Tensor]]:
    return (*activations(node), *weights(node))


def _is_computed(node: Node, scope: Scope) -> bool:
    return not is_folded(node, scope)


def _moves_8_bit_values(node: Node, scope: Scope) -> bool:
    """A 1x1 pool is lowered to a clamp, which requantizes."""
    is_clamp = node.op is Op.MAX_POOL_2D and node.options.filter_height == node.options.filter_width == 1
    return node.output.dtype in EIGHT_BIT and not is_clamp


def _reshape_rank(node: Node, scope: Scope) -> Violation | None:
    """The file may not know the output's rank."""
    rank = node.input(1).size if len(node.inputs) > 1 else len(node.options.new_shape or ())
    return Violation(f"the new shape has rank {rank}") if rank > MAX_RANK else None


_prepare_rule(
    "prepare.rank",
    ops=_PLAIN,
    requires=f"tensors have rank at most {MAX_RANK}",
    fix=f"Merge leading dimensions with RESHAPE, to stay within rank {MAX_RANK}.",
    upstream=at("DefineXNNPACKValue"),
)(
    checks.first_of(
        when(_is_computed, each(_values, checks.rank_outside(0, MAX_RANK))),
        when(lambda node, scope: node.op is Op.RESHAPE, _reshape_rank),
    )
)

_prepare_rule(
    "prepare.datatype",
    ops=_PLAIN,
    requires="integer tensors have positive scales and zero points in range, and only int4 is blockwise",
    fix="Quantize the weights symmetrically, per channel. A scale of zero comes from a tensor of zeros.",
    upstream=at("GetXNNPackDatatype"),
)(when(_is_computed, each(_values, undefinable)))

_prepare_rule(
    "prepare.same_quantization",
    ops=_SAME_QUANTIZATION,
    requires="an op that only moves 8-bit values keeps their scale and zero point",
    fix="Requantize with a QUANTIZE op of its own; the current converter does.",
    upstream="XNNPACK src/subgraph/validation.c: xnn_subgraph_check_quantization_parameter_matches",
)(when(_moves_8_bit_values, checks.same_quantization(activations)))


@_prepare_rule(
    "prepare.requantization",
    ops=[*kinds.WEIGHTED, Op.BATCH_MATMUL],
    requires=f"the input's scale times the filter's, over the output's, is below {MAX_REQUANTIZATION}",
    fix="Calibrate with data that gives the output a realistic range, or leave this op in float32.",
    upstream="XNNPACK src/operators: convolution-nhwc.c, deconvolution-nhwc.c, fully-connected-nc.c",
)
def requantization(node: Node, scope: Scope) -> Violation | None:
    source, filter, result = input_of(node), node.input(1).quantization, node.output
    if source.dtype not in EIGHT_BIT or not filter or not result.scale:
        return None
    if node.op is Op.BATCH_MATMUL and not node.input(1).is_constant:
        return None
    ratio = scale_ratio(source.scale * float(filter.scales.max()), result.scale)
    return Violation(f"it is {ratio:.4g}") if ratio >= MAX_REQUANTIZATION else None


_prepare_rule(
    "prepare.same_type",
    ops=[*kinds.COPIES, Op.BATCH_MATMUL, Op.SOFTMAX],
    requires="the output has the input's type",
    fix="Change the type in an op of its own, with QUANTIZE or DEQUANTIZE.",
    upstream="XNNPACK src/subgraph/validation.c: xnn_subgraph_check_datatype_matches",
)(checks.same_dtype(activations))


@_prepare_rule(
    "prepare.bias",
    ops=kinds.WEIGHTED,
    requires="a convolution's bias is quantized per channel exactly when its filter is, "
    "and a dynamic-range op's bias is float32",
    fix="Quantize the filter and the bias together, in one pass of the converter.",
    upstream="XNNPACK src/subgraph: convolution-2d.c, depthwise-convolution-2d.c, fully-connected.c",
)
def bias_kind(node: Node, scope: Scope) -> Violation | None:
    if (bias := bias_of(node)) is None:
        return None
    if is_hybrid(node):
        stored = dtype_as_read(bias, scope)
        return None if stored is DType.FLOAT32 else Violation(f"it is read as {stored}")
    filter = None if node.op is Op.FULLY_CONNECTED else node.input(1).quantization
    if bias.quantization and filter and bias.quantization.per_channel != filter.per_channel:
        return Violation(f"only the {'filter' if filter.per_channel else 'bias'} is")
    return None


@_prepare_rule(
    "prepare.depth_multiplier",
    ops=[Op.DEPTHWISE_CONV_2D],
    requires="depth_multiplier is the filter's channels over the input's",
    fix="Convert again with a current converter, which stores the right multiplier.",
    upstream=at("VisitDepthwiseConv2DNode"),
)
def depth_multiplier(node: Node, scope: Scope) -> Violation | None:
    given, produced = node.input(0).shape[3], node.input(1).shape[3]
    multiplier = node.options.depth_multiplier
    if given * multiplier == produced:
        return None
    return Violation(f"it is {multiplier}, for {produced} over {given}")


@_prepare_rule(
    "prepare.filter",
    ops=kinds.WEIGHTED,
    requires="an int8 filter has zero point 0, and a blockwise filter has a float input",
    fix="Quantize the weights symmetrically, per channel.",
    upstream="XNNPACK src/subgraph: convolution-2d.c, depthwise-convolution-2d.c, fully-connected.c",
)
def filter_kind(node: Node, scope: Scope) -> Violation | None:
    source, filter = input_of(node), node.input(1)
    if filter.block_quantization and source.dtype in EIGHT_BIT:
        return Violation(f"the input is {source.dtype}")
    # A dynamic-range convolution ignores the zero point.
    ignored = node.op is not Op.FULLY_CONNECTED and is_hybrid(node)
    if filter.dtype is DType.INT8 and filter.zero_point and not ignored:
        return Violation(f"it has zero point {filter.zero_point}")
    return None


@_prepare_rule(
    "prepare.permutation",
    ops=[Op.TRANSPOSE],
    requires="the permutation, which is read as int32 whatever its type, lists each axis once",
    fix="Cast the permutation to int32 in the source model.",
    upstream=at("VisitTransposeNode"),
)
def permutation(node: Node, scope: Scope) -> Violation | None:
    given, rank = node.input(1), node.input(0).rank
    if checks.integers(given) is None:
        return None
    axes = given.value().ravel().view("<i4")[: given.size].tolist()
    if sorted(axis + rank if axis < 0 else axis for axis in axes) == list(range(rank)):
        return None
    return Violation(f"it is {given.dtype} and reads as {axes}")


@_prepare_rule(
    "prepare.fp16_matmul",
    ops=[Op.BATCH_MATMUL],
    requires="under force_fp16, a float32 BATCH_MATMUL has neither adj_x nor a constant operand "
    "(seen on x86-64)",
    fix="Use FULLY_CONNECTED for constant weights and TRANSPOSE for adj_x, or remove force_fp16.",
    upstream=observed("VisitBatchMatMulNode"),
)
def fp16_matmul(node: Node, scope: Scope) -> Violation | None:
    if not has_flag(scope, Flag.FORCE_FP16) or node.input(0).dtype is not DType.FLOAT32:
        return None
    if node.options.adj_x:
        return Violation("adj_x is set")
    return each(
        checks.all_inputs, lambda tensor, scope: None if not_static(tensor, scope) else "is constant"
    )(node, scope)
