"""Convolutions and pools."""

from delegatebench.backends import checks
from delegatebench.backends.checks import EIGHT_BIT, each, inputs, rank_outside
from delegatebench.backends.rules import Fix, Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import CONVOLUTIONS, FLOATS, POOLS, RULES, at
from .operands import data, has_known_types

_CONVOLUTION = at("dot.cc: IsConvSupported, IsDepthwiseConvSupported")
_POOL = at("pooling.cc: IsPoolingSupported")

RULES.rule(
    "window.positive",
    ops=[*CONVOLUTIONS, *POOLS],
    requires="strides, dilations and pool sizes are positive",
    fix="Convert the model again, so that these options are stored.",
    upstream=f"{_CONVOLUTION}; {_POOL}",
)(checks.positive_options(*checks.WINDOW_OPTIONS))

RULES.rule("pool.rank", ops=POOLS, requires="the input has rank 4", fix=checks.FIXED_SHAPES, upstream=_POOL)(
    each(inputs(input=0), rank_outside(4, 4))
)

RULES.rule(
    "conv.bias",
    ops=CONVOLUTIONS,
    requires="the node has an input, a filter and a bias",
    fix="Give the layer a bias of zeros.",
    upstream=_CONVOLUTION,
)(checks.has_bias)


@RULES.rule(
    "conv.types",
    ops=CONVOLUTIONS,
    requires="all tensors have one float type, or 8-bit activations have an int8 filter and an int32 bias",
    fix=Fix(
        "Quantize fully to int8, with a representative_dataset, or leave the weights in "
        "float. Dynamic-range and uint8 weights have no kernel.",
        pytorch="Quantize fully, with ai-edge-quantizer's static_wi8_ai8 recipe, or leave the weights "
        "in float. Dynamic-range weights have no kernel.",
    ),
    upstream=_CONVOLUTION,
)
def types(node: Node, scope: Scope) -> Violation | None:
    source = node.input(0).dtype
    wanted = (DType.INT8, DType.INT32, source) if source in EIGHT_BIT else (source,) * 3
    found = (node.input(1).dtype, node.input(2).dtype, node.output.dtype)
    if not has_known_types(node) or (source in (*EIGHT_BIT, *FLOATS) and found == wanted):
        return None
    return Violation(checks.dtypes_text(data(node)))


@RULES.rule(
    "conv.rank",
    ops=CONVOLUTIONS,
    requires="the input and the filter have rank 4, as has the output if its rank is known, "
    "and the bias rank 1",
    fix=checks.FIXED_SHAPES,
    upstream=_CONVOLUTION,
)
def ranks(node: Node, scope: Scope) -> Violation | None:
    for role, tensor in data(node):
        allowed = (1,) if tensor is node.optional_input(2) else (0, 4) if tensor is node.output else (4,)
        if tensor.rank not in allowed:
            return Violation(f"{role} has rank {tensor.rank}")
    return None


@RULES.rule(
    "conv.channels",
    ops=CONVOLUTIONS,
    requires="the channels of the input, the filter, the bias and the output fit one another",
    fix=checks.FIXED_SHAPES,
    upstream=_CONVOLUTION,
)
def channels(node: Node, scope: Scope) -> Violation | None:
    if ranks(node, scope):
        return None
    given, filter = node.input(0).shape[3], node.input(1).shape
    if node.op is Op.CONV_2D:
        produced, fits = filter[0], filter[3] > 0 and given % filter[3] == 0
    else:
        produced, multiplier = filter[3], node.options.depth_multiplier
        fits = filter[0] == 1 and given > 0 and produced % given == 0
        if fits and multiplier > 0 and produced != given * multiplier:
            return Violation(f"{given} become {produced} with a depth multiplier of {multiplier}")
    if fits and node.input(2).size == produced and node.output.shape[3:] in ((), (produced,)):
        return None
    return Violation(checks.listed((f"{role} is {list(tensor.shape)}" for role, tensor in data(node)), "and"))
