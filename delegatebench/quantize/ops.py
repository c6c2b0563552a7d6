"""What int8 asks of the ops that have no weights."""

from dataclasses import replace

from delegatebench.analysis.op_groups import PADS, RESIZES, VIEWS
from delegatebench.model import DType, Node, Op, Quantization, Subgraph, Tensor
from delegatebench.quantize.layers import CLAMPS, is_convertible, stored_constant
from delegatebench.rewrite.versions import needed_version

# Their outputs have the input's scale.
LAYOUT = frozenset({*VIEWS, Op.TRANSPOSE, *PADS})
MOVERS = LAYOUT | {
    *(*RESIZES, Op.SLICE, Op.STRIDED_SLICE, Op.SPLIT, Op.UNPACK, Op.GATHER, Op.REDUCE_MAX, Op.REDUCE_MIN),
    *(Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH, Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D),
}
# Their inputs have the output's scale.
JOINS = frozenset({Op.CONCATENATION, Op.PACK, Op.MAXIMUM, Op.MINIMUM})
FIXED_OUTPUTS = {
    Op.LOGISTIC: Quantization.of(1 / 256, -128),
    Op.SOFTMAX: Quantization.of(1 / 256, -128),
    Op.TANH: Quantization.of(1 / 128),
    Op.L2_NORMALIZATION: Quantization.of(1 / 128),
    Op.LOG_SOFTMAX: Quantization.of(16 / 256, 127),
}
# int8 does these little harm. The others lose much in it, and get it only where float is not to be had.
HARMLESS = frozenset(
    {
        *(*MOVERS, *JOINS, Op.ADD, Op.SUB, Op.MUL, Op.MEAN, Op.LOGISTIC, Op.TANH),
        *(Op.RELU, Op.RELU6, Op.LEAKY_RELU, Op.PRELU, Op.ELU, Op.HARD_SWISH, Op.GELU, Op.ABS),
    }
)
ALL = HARMLESS | {
    *(*FIXED_OUTPUTS, Op.SUM, Op.SQUARED_DIFFERENCE, Op.RSQRT, Op.EXP, Op.BATCH_MATMUL),
    *(Op.ARG_MAX, Op.ARG_MIN),
}

# After tflite/tools/versioning/op_version.cc, for the forms that no rewrite writes.
_INT8_VERSIONS = dict.fromkeys((Op.GELU, Op.ABS, Op.RSQRT, Op.EXP), 2)
_PER_CHANNEL_VERSIONS = {Op.CONV_2D: 5, Op.FULLY_CONNECTED: 12, Op.EMBEDDING_LOOKUP: 4, Op.DEQUANTIZE: 5}


def version_of(node: Node) -> int | None:
    """Of a node in int8, or with int8 weights. None if it is not on record."""
    if node.output.dtype is DType.FLOAT32 and node.op in _PER_CHANNEL_VERSIONS:
        if any(each.quantization and each.quantization.per_channel for each in node.present_inputs):
            return _PER_CHANNEL_VERSIONS[node.op]
        if node.op is not Op.DEQUANTIZE:  # It has one output channel.
            return {Op.CONV_2D: 2, Op.FULLY_CONNECTED: 9}.get(node.op)
    return _INT8_VERSIONS.get(node.op) or needed_version(node)


def operands(node: Node) -> list[Tensor]:
    """The inputs that hold values, as against axes and shapes."""
    return [tensor for tensor in node.present_inputs if tensor.dtype in (DType.FLOAT32, DType.UINT8)]


def activations(graph: Subgraph, node: Node) -> list[Tensor]:
    return [tensor for tensor in operands(node) if not stored_constant(graph, tensor)]


def has_int8_form(graph: Subgraph, node: Node) -> bool:
    if node.op not in ALL or node.options.fields.get("fused_activation_function", CLAMPS[0]) not in CLAMPS:
        return False
    results = () if node.op in (Op.ARG_MAX, Op.ARG_MIN) else node.outputs
    values = [*operands(node), *results]
    if not activations(graph, node) or not all(map(is_convertible, values)):
        return False
    as_int8 = tuple(
        replace(tensor, dtype=DType.INT8) if tensor and tensor in values else tensor for tensor in node.inputs
    )
    return len({tensor.dtype for tensor in values}) == 1 and bool(version_of(replace(node, inputs=as_int8)))
