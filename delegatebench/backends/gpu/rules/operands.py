"""Rules on how many operands a node has, and which of them are constants."""

from delegatebench.analysis.op_groups import PADS, REDUCERS, RESIZES
from delegatebench.backends.checks import Operands, by_op, each, inputs, not_constant, parameters
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.tflite_gpu.ops import CONVOLUTIONS, POOLS
from delegatebench.backends.tflite_gpu.rules.arity import ARITIES
from delegatebench.model import DType, Node, Op, OpKind, Tensor
from delegatebench.model.custom_ops import MAX_POOL_WITH_ARGMAX, TRANSPOSE_CONV_BIAS

from ..ops import READERS, RELUS, RULES, UNARY, WHEEL, adopt, rule

_READABLE_AS_FLOAT = (DType.FLOAT32, DType.FLOAT16, DType.INT4, DType.INT8, DType.UINT8, DType.INT32)
_WITH_ONE_INPUT = (
    *(*UNARY, *RELUS, *REDUCERS, *POOLS, *RESIZES, MAX_POOL_WITH_ARGMAX, Op.ARG_MAX, Op.BITCAST),
    *(Op.CAST, Op.DEPTH_TO_SPACE, Op.HARD_SWISH, Op.QUANTIZE, Op.RESHAPE, Op.REVERSE_V2, Op.SOFTMAX),
    *(Op.SPACE_TO_DEPTH, Op.SPLIT_V, Op.TILE, Op.TOPK_V2, Op.TRANSPOSE),
)
_INDEX_OPERANDS: dict[OpKind, Operands] = {
    **dict.fromkeys(PADS, lambda node: inputs(padding_table=1)(node) if node.input(1).is_constant else ()),
    Op.ARG_MAX: inputs(axis=1),
    Op.SLICE: parameters,
    Op.STRIDED_SLICE: parameters,
    Op.TRANSPOSE: parameters,
}
_DATA_POSITION = {Op.BATCH_MATMUL: 0, Op.CONV_2D: 0, Op.SLICE: 0, Op.SPLIT: 1, Op.TRANSPOSE_CONV: 2}
FLOAT_CONSTANTS: dict[OpKind, Operands] = {
    **dict.fromkeys((Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV, TRANSPOSE_CONV_BIAS), inputs(filter=1)),
    Op.BATCH_MATMUL: inputs(right_operand=1),
    Op.DEQUANTIZE: inputs(input=0),
    Op.PADV2: inputs(padding_value=2),
    Op.PRELU: inputs(alpha=1),
}

adopt("operands", ops=RULES.ops.intersection(ARITIES))
adopt("runtime_inputs.one", ops=_WITH_ONE_INPUT)
adopt("runtime_inputs.one_or_two", ops=[*CONVOLUTIONS, Op.GATHER, Op.FULLY_CONNECTED])
adopt("runtime_inputs.two")
adopt("axes", ops=[*REDUCERS, Op.CUMSUM, Op.REVERSE_V2])


def has_value(tensor: Tensor, scope: Scope) -> bool:
    """When the delegate is applied: what the CPU kernels fold as they prepare has one too."""
    return tensor.is_constant or scope.is_persistent(tensor)


def _not_int32_values(tensor: Tensor, scope: Scope) -> str | None:
    if not has_value(tensor, scope):
        return not_constant(tensor, scope)
    return None if tensor.dtype is DType.INT32 else f"is {tensor.dtype}"


rule(
    "int32_parameters",
    ops=_INDEX_OPERANDS,
    requires="paddings, bounds, permutations and axes are int32 constants",
    fix="Give them as literal int32 values in the source model.",
    upstream=f"{READERS}: PreReadTensor",
)(each(by_op(_INDEX_OPERANDS), _not_int32_values))


def _unreadable(tensor: Tensor, scope: Scope) -> str | None:
    if tensor.is_constant and tensor.sparsity:
        return "is sparse"
    return f"is {tensor.dtype}" if tensor.is_constant and tensor.dtype not in _READABLE_AS_FLOAT else None


rule(
    "constant_type",
    ops=FLOAT_CONSTANTS,
    requires="a constant that the GPU reads as float is dense, and is float, int4, 8-bit or int32",
    fix="Store it dense, in float32 or int8.",
    upstream=f"{READERS}: PreCheckCopyData",
)(each(by_op(FLOAT_CONSTANTS), _unreadable))


@rule(
    "constant_input",
    ops=_DATA_POSITION,
    requires="the op's data, or a product's left operand, is computed at run time",
    fix="Let the converter fold the op. For a product, swap the operands and transpose the result.",
)
def constant_input(node: Node, scope: Scope) -> Violation | None:
    if node.op is Op.SPLIT and node.options.num_splits != 1:
        return None  # It is claimed, and fails later.
    return Violation("it is a constant") if node.input(_DATA_POSITION[node.op]).is_constant else None


def _unpaddable(tensor: Tensor, scope: Scope) -> str | None:
    return None if tensor.dtype is DType.BOOL else _unreadable(tensor, scope)


rule(
    "pad.constant_input",
    ops=PADS,
    requires="a constant that is padded is float32, float16, int4, 8-bit, int32 or bool",
    fix="Let the converter fold the op.",
    upstream=WHEEL,
)(each(inputs(input=0), _unpaddable))

rule(
    "pad.constants",
    ops=PADS,
    requires="the paddings and the padding value are stored in the file",
    fix="Give them as literals in the source model.",
)(each(inputs(padding_table=1, padding_value=2), not_constant))
