"""Rules that span op families: operand counts, activation types and fused activations."""

from delegatebench.backends import checks
from delegatebench.backends.checks import (
    EIGHT_BIT,
    FLOATS,
    RELU_FAMILY,
    dtype_outside,
    each,
    inputs,
    listed,
    when,
)
from delegatebench.backends.rules import Check, Fix, Scope, Violation
from delegatebench.backends.substitutes import fix_for_type
from delegatebench.model import DType, Node, Op, OpKind, Tensor
from delegatebench.model.custom_ops import MAX_UNPOOL, TRANSPOSE_CONV_BIAS

from .. import ops as kinds
from ..ops import FLOATS_OR_8_BIT, RULES, at, has_flag
from ..options import Flag
from .folding import is_folded
from .tensors import activations, checked_activations, weights

_INPUT_COUNTS: dict[OpKind, range] = {
    **dict.fromkeys((*kinds.UNARY, *kinds.POOLS, *kinds.BLOCK_MOVES, Op.SOFTMAX), range(1, 2)),
    **dict.fromkeys((*kinds.BINARY, *kinds.REDUCTIONS, MAX_UNPOOL), range(2, 3)),
    **dict.fromkeys((Op.PAD, Op.RESIZE_BILINEAR, Op.TRANSPOSE), range(2, 3)),
    TRANSPOSE_CONV_BIAS: range(3, 4),
    Op.FULLY_CONNECTED: range(2, 4),
    Op.RESHAPE: range(1, 3),
    Op.TRANSPOSE_CONV: range(3, 5),
}
_FLOAT_ONLY = (*kinds.FLOAT_UNARY, *kinds.FLOAT_BINARY, Op.AVERAGE_POOL_2D, Op.SOFTMAX)
_ANY_TYPE = (
    *(*kinds.ARITHMETIC, *kinds.WEIGHTED, *kinds.REDUCTIONS, *kinds.COPIES, *kinds.VARIABLE_ACCESS),
    *(Op.BATCH_MATMUL, Op.LEAKY_RELU, Op.LOGISTIC, Op.MAX_POOL_2D, Op.QUANTIZE, Op.RESIZE_BILINEAR, Op.TANH),
)
_QUANTIZABLE = (*_ANY_TYPE, Op.DEQUANTIZE, Op.ELU)
_FLAGS = {
    **dict.fromkeys((DType.INT8, DType.INT4, DType.INT2, DType.INT32), Flag.QS8),
    DType.UINT8: Flag.QU8,
}


def _typed(dtypes: tuple[DType, ...]) -> Check:
    return each(checked_activations, dtype_outside(dtypes), fix_for_type)


@RULES.rule(
    "operand_count",
    ops=_INPUT_COUNTS,
    requires="the node has its op's usual number of inputs and outputs",
    fix="Convert the model again with a current converter.",
    upstream=at("CheckNumInputsAndOutputs"),
)
def operand_count(node: Node, scope: Scope) -> Violation | None:
    return checks.operand_counts(node, _INPUT_COUNTS[node.kind])


RULES.rule(
    "type.float_only",
    ops=_FLOAT_ONLY,
    requires=f"this op's tensors are {listed(FLOATS)}",
    fix=Fix(
        "Leave this op in float when quantizing (denylisted_ops in the quantization debugger, or a "
        "no_quantize recipe), or keep it last in the model, where it splits no partition.",
        pytorch="Leave this op in float, with a no_quantize entry in ai-edge-quantizer's recipe.",
    ),
    upstream=at("CheckTensorFloatType"),
)(_typed(FLOATS))

RULES.rule(
    "type.activations",
    ops=_ANY_TYPE,
    requires=f"activations are {listed(FLOATS_OR_8_BIT)}",
    fix="Compute this op in float32, or quantize it to int8.",
    upstream=at("CheckTensorFloatOrQUInt8Type"),
)(_typed(FLOATS_OR_8_BIT))

RULES.rule(
    "type.elu",
    ops=[Op.ELU],
    requires=f"activations are {listed((*FLOATS, DType.INT8))}",
    fix="Quantize to int8, or leave this op in float32.",
    upstream=at("CheckTensorFloatOrQInt8Type"),
)(_typed((*FLOATS, DType.INT8)))

_fp16 = dtype_outside(set(DType) - {DType.FLOAT16})
RULES.rule(
    "type.no_fp16",
    ops=[Op.MAX_POOL_2D, Op.RESIZE_BILINEAR, Op.SPACE_TO_DEPTH, Op.TRANSPOSE_CONV],
    requires="this op's float activations are float32",
    fix="Keep activations in float32; the force_fp16 flag computes in fp16 all the same.",
    upstream=at("CheckTensorFloat32OrQUInt8Type"),
)(each(lambda node: (activations if node.op is Op.TRANSPOSE_CONV else inputs(input=0))(node), _fp16))


def _not_per_tensor(tensor: Tensor, scope: Scope) -> str | None:
    if tensor.dtype not in EIGHT_BIT:
        return None
    if not (quantization := tensor.quantization) or quantization.per_channel:
        return f"is {tensor.dtype} with {checks.quantization_text(tensor)}"
    return f"has quantized_dimension {quantization.axis}" if quantization.axis else None


RULES.rule(
    "quantization.per_tensor",
    ops=_QUANTIZABLE,
    requires="8-bit activations have one scale and quantized_dimension 0",
    fix="Quantize activations per tensor, and cast plain 8-bit integers to float32 before this op.",
    upstream=at("CheckTensorFloat32OrQUInt8Type"),
)(when(lambda node, scope: not is_folded(node, scope), each(checked_activations, _not_per_tensor)))


@RULES.rule(
    "quantization.flag",
    ops=_QUANTIZABLE,
    requires="options.flags has qs8 for signed quantized tensors and int32 biases, and qu8 for uint8",
    fix="Add qs8 and qu8 to options.flags: setting flags replaces the defaults.",
    upstream=at("Delegate::support_signed_8bit_quantization"),
)
def quantization_flag(node: Node, scope: Scope) -> Violation | None:
    if (has_flag(scope, Flag.QS8) and has_flag(scope, Flag.QU8)) or is_folded(node, scope):
        return None
    quantized = [(role, tensor) for role, tensor in checked_activations(node) if tensor.dtype in EIGHT_BIT]
    for role, tensor in (*quantized, *weights(node)):
        flag = _FLAGS.get(tensor.dtype)
        if flag and not has_flag(scope, flag):
            return Violation(f"{role} is {tensor.dtype} and {str(flag.name).lower()} is off")
    return None


RULES.rule(
    "fused_activation",
    ops=[*kinds.ARITHMETIC, Op.DIV, *kinds.WEIGHTED, *kinds.POOLS],
    requires=f"the fused activation is {listed(activation.name for activation in RELU_FAMILY)}",
    fix="Apply the activation as an op of its own.",
    upstream=at("ConvertActivationToOutputRange"),
)(checks.activation_outside(RELU_FAMILY))
