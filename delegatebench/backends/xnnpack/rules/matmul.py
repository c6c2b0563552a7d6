"""FULLY_CONNECTED and BATCH_MATMUL."""

from delegatebench.backends.checks import EIGHT_BIT, all_inputs, each, inputs, shape_outside, shuffled_weights
from delegatebench.backends.rules import Fix, Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import FLOATS_OR_8_BIT, MAX_RANK, RULES, at, observed
from .tensors import bias_of
from .weights import SIGNED_WEIGHTS, may_be_dynamic

BLOCK_MULTIPLE = 32
_DENSE = at("VisitFullyConnectedNode")
_BATCHED = at("VisitBatchMatMulNode")

RULES.rule(
    "fully_connected.dense",
    ops=[Op.FULLY_CONNECTED],
    requires="the filter is dense, or comes from a DENSIFY",
    fix=Fix(
        "Convert without Optimize.EXPERIMENTAL_SPARSITY. The builtin sparse kernel may be the faster one.",
        pytorch="Store the weights dense. The builtin sparse kernel may be the faster one.",
    ),
    upstream=observed("VisitFullyConnectedNode"),
)(each(inputs(filter=1), lambda tensor, scope: "is sparse" if tensor.sparsity else None))


@RULES.rule(
    "fully_connected.quant_spec",
    ops=[Op.FULLY_CONNECTED],
    requires="the node has no quant_spec, which asks for a particular way to quantize its input",
    fix="Quantize with a plain dynamic-range recipe.",
    upstream=observed("CheckFullyConnectedParams"),
)
def quant_spec(node: Node, scope: Scope) -> Violation | None:
    return Violation("it has one") if node.options.quant_spec else None


RULES.rule(
    "fully_connected.weights_format",
    ops=[Op.FULLY_CONNECTED],
    requires="the weights are in the default format",
    fix="Convert again with a current converter, which does not shuffle weights.",
    upstream=at("CheckFullyConnectedParams"),
)(shuffled_weights)

RULES.rule(
    "fully_connected.filter_shape",
    ops=[Op.FULLY_CONNECTED],
    requires="the filter has rank 2 and is not empty",
    fix="Use BATCH_MATMUL for a batch of matrices.",
    upstream=_DENSE,
)(each(inputs(filter=1), shape_outside(2, 2)))


@RULES.rule(
    "fully_connected.bias_size",
    ops=[Op.FULLY_CONNECTED],
    requires="the bias has one value per output channel",
    fix="Broadcast the bias to the number of output channels.",
    upstream=_DENSE,
)
def bias_size(node: Node, scope: Scope) -> Violation | None:
    bias, filter = bias_of(node), node.input(1)
    if bias is None or filter.rank != 2 or bias.size == filter.shape[0] or may_be_dynamic(node, bias, scope):
        return None
    return Violation(f"it has {bias.size} for {filter.shape[0]} channels")


@RULES.rule(
    "fully_connected.packing",
    ops=[Op.FULLY_CONNECTED],
    requires=f"rows of int4 or int2 weights fill whole bytes, "
    f"and blocks are a multiple of {BLOCK_MULTIPLE} long",
    fix=f"Pad the input channels, or quantize per channel or with a block size of {BLOCK_MULTIPLE}.",
    upstream=at("VisitFullyConnectedNode, CheckTensorFilterType"),
)
def packing(node: Node, scope: Scope) -> Violation | None:
    filter = node.input(1)
    if filter.dtype not in SIGNED_WEIGHTS or filter.rank != 2:
        return None
    if filter.shape[1] * filter.dtype.bits % 8:
        return Violation(f"a row has {filter.shape[1]} {filter.dtype} values")
    blocks = filter.block_quantization
    if blocks and blocks.axes is None and blocks.block_size % BLOCK_MULTIPLE:
        return Violation(f"the block size is {blocks.block_size}")
    return None


@RULES.rule(
    "matmul.symmetric_weights",
    ops=[Op.FULLY_CONNECTED, Op.BATCH_MATMUL],
    requires="with an int8 input, the int8 right operand has zero point 0",
    fix="Quantize the right operand symmetrically, or leave this op in float32.",
    upstream=at("VisitFullyConnectedNode, VisitBatchMatMulNode"),
)
def symmetric_weights(node: Node, scope: Scope) -> Violation | None:
    right = node.input(1)
    if node.input(0).dtype is right.dtype is DType.INT8 and right.zero_point:
        return Violation(f"it has {right.zero_point}")
    return None


@RULES.rule(
    "batch_matmul.rank",
    ops=[Op.BATCH_MATMUL],
    requires=f"both inputs have rank 2 or more, and an 8-bit right operand at most {MAX_RANK}",
    fix="Reshape a vector to a matrix, and merge batch dimensions.",
    upstream=_BATCHED,
)
def batch_rank(node: Node, scope: Scope) -> Violation | None:
    for role, tensor in all_inputs(node):
        bounded = tensor is node.input(1) and tensor.dtype in EIGHT_BIT
        if tensor.rank < 2 or (bounded and tensor.rank > MAX_RANK):
            return Violation(f"{role} has rank {tensor.rank}")
    return None


@RULES.rule(
    "batch_matmul.type_mix",
    ops=[Op.BATCH_MATMUL],
    requires="the inputs have one type and are quantized per tensor, or are float32 and int8",
    fix="Quantize both inputs per tensor, or use FULLY_CONNECTED for constant weights.",
    upstream=_BATCHED,
)
def batch_type_mix(node: Node, scope: Scope) -> Violation | None:
    left, right = node.input(0), node.input(1)
    hybrid = (left.dtype, right.dtype) == (DType.FLOAT32, DType.INT8)
    if hybrid or left.dtype not in FLOATS_OR_8_BIT or right.dtype not in FLOATS_OR_8_BIT:
        return None
    if left.dtype is not right.dtype:
        return Violation(f"they are {left.dtype} and {right.dtype}")
    if right.dtype is DType.INT8 and right.quantization and right.quantization.per_channel:
        return Violation("input 1 is quantized per channel")
    return None
