"""The filters and biases of convolutions and FULLY_CONNECTED."""

from collections.abc import Iterator

from delegatebench.backends.checks import FLOATS, each, has_bias, listed, quantization_text
from delegatebench.backends.rules import Fix, Scope, Violation
from delegatebench.model import DType, Node, Op, Tensor

from ..ops import FLOATS_OR_8_BIT, RULES, WEIGHTED, at, has_flag
from ..options import Flag
from .folding import dtype_as_read, not_static
from .tensors import bad_parameters, bias_of, input_of, is_normal, weights

SIGNED_WEIGHTS = (DType.INT8, DType.INT4, DType.INT2)
_BIAS_TYPES = (*FLOATS, DType.INT32)
_WITH_BIAS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)


def may_be_dynamic(node: Node, tensor: Tensor, scope: Scope) -> bool:
    is_float_dense = node.op is Op.FULLY_CONNECTED and tensor.dtype is DType.FLOAT32
    return is_float_dense and has_flag(scope, Flag.DYNAMIC_FULLY_CONNECTED)


def is_hybrid(node: Node) -> bool:
    """A float input and integer weights, in a pairing that XNNPACK quantizes at run time."""
    source, filter = input_of(node).dtype, node.input(1).dtype
    if node.op is Op.FULLY_CONNECTED:
        return source in FLOATS and filter in SIGNED_WEIGHTS
    return node.op is not Op.DEPTHWISE_CONV_2D and (source, filter) == (DType.FLOAT32, DType.INT8)


@RULES.rule(
    "weights.constant",
    ops=WEIGHTED,
    requires="the filter and the bias are constant",
    fix="Freeze the weights when converting.",
    upstream=at("CheckTensorStaticAllocation"),
)
def constant_weights(node: Node, scope: Scope) -> Violation | None:
    for role, tensor in weights(node):
        if (found := not_static(tensor, scope)) and not may_be_dynamic(node, tensor, scope):
            if node.op is Op.FULLY_CONNECTED and tensor.dtype is DType.FLOAT32:
                return Violation(f"{role} {found}", "Add dynamic_fully_connected to options.flags.")
            return Violation(f"{role} {found}")
    return None


RULES.rule(
    "conv.bias",
    ops=_WITH_BIAS,
    requires="the node has an input, a filter and a bias",
    fix="Give the layer a bias of zeros.",
    upstream=at("VisitConv2DNode, VisitDepthwiseConv2DNode"),
)(has_bias)


def _filter_types(node: Node) -> tuple[DType, ...]:
    return (*FLOATS_OR_8_BIT, *(SIGNED_WEIGHTS if node.op is Op.FULLY_CONNECTED else ()))


@RULES.rule(
    "weights.type",
    ops=[*WEIGHTED, Op.BATCH_MATMUL],
    requires=f"weights are {listed(FLOATS_OR_8_BIT)} (or int4 or int2 in FULLY_CONNECTED), "
    f"and a bias is {listed(_BIAS_TYPES)}",
    fix="Quantize this op's weights to int8, with int8 or float32 activations.",
    upstream=at("CheckTensorFloat32OrQCInt8Type, CheckTensorFilterType"),
)
def weight_types(node: Node, scope: Scope) -> Violation | None:
    if input_of(node).dtype not in FLOATS_OR_8_BIT:  # Wider weights follow from wider activations.
        return None
    for role, tensor in weights(node):
        if tensor.dtype not in (_filter_types(node) if tensor is node.inputs[1] else _BIAS_TYPES):
            return Violation(f"{role} is {tensor.dtype}")
    return None


@RULES.rule(
    "weights.type_mix",
    ops=[*_WITH_BIAS, Op.FULLY_CONNECTED],
    requires="the input, the filter and the output have one type, unless the op has a kernel for the mix",
    fix="Quantize the input, the weights and the output together, or none of them.",
    upstream=at("VisitConv2DNode, VisitDepthwiseConv2DNode, VisitFullyConnectedNode"),
)
def type_mix(node: Node, scope: Scope) -> Violation | None:
    source, filter, result = node.input(0).dtype, node.input(1).dtype, node.output.dtype
    if source not in FLOATS_OR_8_BIT or result not in FLOATS_OR_8_BIT or filter not in _filter_types(node):
        return None
    narrow_weights = source is DType.INT8 and filter in SIGNED_WEIGHTS
    if source is result and (source is filter or narrow_weights or is_hybrid(node)):
        return None
    found = f"they are {source}, {filter} and {result}"
    if node.op is Op.DEPTHWISE_CONV_2D and (source, filter) == (DType.FLOAT32, DType.INT8):
        return Violation(
            found,
            Fix(
                "Dynamic-range depthwise convolutions have no kernel: quantize fully, with a "
                "representative_dataset, or use float16 weights.",
                pytorch="Dynamic-range depthwise convolutions have no kernel: quantize fully, with "
                "ai-edge-quantizer's static_wi8_ai8 recipe, or leave this op in float.",
            ),
        )
    return Violation(found)


@RULES.rule(
    "weights.hybrid_flag",
    ops=[Op.CONV_2D, Op.FULLY_CONNECTED],
    requires="dynamically quantized ops are enabled, for a float input with integer weights",
    fix="Remove disable_dynamically_quantized_ops from options.flags.",
    upstream=at("Delegate::disable_dynamically_quantized_ops"),
)
def hybrid_flag(node: Node, scope: Scope) -> Violation | None:
    if has_flag(scope, Flag.DISABLE_DYNAMICALLY_QUANTIZED_OPS) and is_hybrid(node):
        return Violation("options.flags disables them")
    return None


def _channel_axis(node: Node, tensor: Tensor) -> int:
    if node.op is Op.BATCH_MATMUL:
        return tensor.rank - (2 if node.options.adj_y else 1)
    return 3 if node.op is Op.DEPTHWISE_CONV_2D and tensor is node.inputs[1] else 0


def _layout_fault(node: Node, tensor: Tensor) -> str | None:
    quantization = tensor.quantization
    is_dense_filter = node.op is Op.FULLY_CONNECTED and tensor.dtype in SIGNED_WEIGHTS
    if quantization is None:
        blockwise = is_dense_filter and tensor.block_quantization and tensor.block_quantization.axes is None
        return None if blockwise else f"is {tensor.dtype} with {quantization_text(tensor)}"
    if quantization.per_channel:
        fits = tensor.dtype is not DType.UINT8 and quantization.axis == _channel_axis(node, tensor)
        return None if fits else f"is {tensor.dtype} with {quantization_text(tensor)}"
    if tensor.dtype in (DType.UINT8, DType.INT32) and quantization.axis:
        return f"has one scale, with quantized_dimension {quantization.axis}"
    if tensor.dtype is DType.INT2 and tensor.shape[quantization.axis] != 1:
        return "is int2 with one scale"
    return None


@RULES.rule(
    "weights.layout",
    ops=[*WEIGHTED, Op.BATCH_MATMUL],
    requires="integer weights have one scale per output channel (not uint8) or one in all (not int2)",
    fix="Quantize the weights to int8, per output channel.",
    upstream=at("CheckTensorFloat32OrQCInt8Type, CheckTensorFilterType"),
)
def weight_layout(node: Node, scope: Scope) -> Violation | None:
    for role, tensor in weights(node):
        allowed = _filter_types(node) if tensor is node.inputs[1] else _BIAS_TYPES
        if tensor.dtype in allowed and tensor.dtype not in FLOATS and (found := _layout_fault(node, tensor)):
            return Violation(f"{role} {found}")
    return None


def _validated(node: Node) -> Iterator[tuple[str, Tensor]]:
    """A FULLY_CONNECTED's filter is validated only once it is claimed."""
    for role, tensor in weights(node):
        if node.op is not Op.FULLY_CONNECTED or tensor is not node.inputs[1]:
            yield role, tensor


def _invalid(tensor: Tensor, scope: Scope) -> str | None:
    """Of per-channel zero points, only a filter's first is looked at this early."""
    quantization = tensor.quantization
    if quantization and quantization.per_channel and is_normal(quantization.scales):
        first = 0 if tensor.dtype is DType.INT32 else quantization.zero_points[0]
        return f"has per-channel zero point {first}" if first else None
    return bad_parameters(tensor, scope)


RULES.rule(
    "weights.parameters",
    ops=[*WEIGHTED, Op.BATCH_MATMUL],
    requires="weights have positive scales, and biases and per-channel weights have zero point 0",
    fix="Quantize the weights symmetrically. A scale of zero comes from a channel of zeros: prune it.",
    upstream=at("CheckTensorFloat32OrQCInt8Type, CheckTensorFloat32OrFloat16OrQCInt32Type"),
)(each(_validated, _invalid))


@RULES.rule(
    "weights.bias_type",
    ops=[*_WITH_BIAS, Op.FULLY_CONNECTED],
    requires="a float filter has a float bias that is stored at least as wide",
    fix="Store the filter and the bias in one float type, and share neither with other kinds of op.",
    upstream=at("CheckFilterAndBiasTypes"),
)
def bias_type(node: Node, scope: Scope) -> Violation | None:
    if (bias := bias_of(node)) is None or bias.dtype not in _BIAS_TYPES:
        return None
    filter_type, stored = dtype_as_read(node.input(1), scope), dtype_as_read(bias, scope)
    if filter_type in FLOATS and stored not in (filter_type, DType.FLOAT32):
        return Violation(f"the filter is read as {filter_type} and the bias as {stored}")
    return None
