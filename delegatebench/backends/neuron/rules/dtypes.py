"""Rules on element types. Mostly, Neuron checks only the type of an op's first data input."""

from collections.abc import Iterable
from functools import partial

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.backends.checks import (
    EIGHT_BIT,
    FLOATS,
    all_operands,
    all_outputs,
    by_op,
    dequantizes_fp16_constant,
    dtype_outside,
    each,
    input_and_outputs,
    inputs_at,
    listed,
    quantization_text,
)
from delegatebench.backends.rules import Check, Fix, Scope, Violation
from delegatebench.backends.substitutes import NOT_16X8, NOT_SPARSE
from delegatebench.model import DType, Node, Op, OpKind, Tensor

from ..ops import (
    ACTIVATIONS,
    ARG_EXTREMES,
    EXTREMES,
    FLOAT_MATH,
    LOGICAL,
    PADS,
    POOLS,
    RULES,
    RUNTIME_VERSION,
    SOURCE,
    WEIGHTED,
)

F32, I32 = DType.FLOAT32, DType.INT32
INT32_OPERANDS = {
    **dict.fromkeys((*ARG_EXTREMES, Op.GATHER, Op.TOPK_V2), inputs_at(1)),
    **dict.fromkeys((Op.SLICE, Op.SPLIT_V), inputs_at(1, 2)),
    Op.SPLIT: inputs_at(0),
}
_DATA_POSITION = {Op.SELECT: 1, Op.SPLIT: 1}
CAST_SOURCES = (I32, *EIGHT_BIT)
_CAST_TARGETS = (F32, *CAST_SOURCES)
_QUANTIZED = (DType.INT16, *EIGHT_BIT)
_BUILDABLE = (*FLOATS, *_QUANTIZED, DType.UINT16, I32, DType.INT64, DType.BOOL)
_USUAL = "Compute this op in float32 or int8."

DATA_CHECKS: dict[OpKind, Check] = {}


def _converter_fix(data: Tensor, scope: Scope, allowed: tuple[DType, ...]) -> str | None:
    """Where a converter setting, and not the op, brought the type about."""
    if data.dtype is DType.INT16 and data.quantization and DType.INT8 in allowed:
        return NOT_16X8
    producer = scope.subgraph.producer(data)
    return NOT_SPARSE if producer and producer.op is Op.DENSIFY else None


def _declare_data(name: str, allowed: tuple[DType, ...], ops: Iterable[Op], fix: str = _USUAL) -> None:
    @RULES.rule(f"type.{name}", ops=ops, requires=f"the data is {listed(allowed)}", fix=fix)
    def check(node: Node, scope: Scope) -> Violation | None:
        if dequantizes_fp16_constant(node, scope):
            return None
        data = inputs_at(_DATA_POSITION.get(node.op, 0))
        return each(data, dtype_outside(allowed), partial(_converter_fix, allowed=allowed))(node, scope)

    DATA_CHECKS.update(dict.fromkeys(ops, check))


_declare_data(
    "arithmetic",
    (F32, *EIGHT_BIT),
    (
        *(*ACTIVATIONS, *PADS, *POOLS, Op.ADD, Op.DEPTH_TO_SPACE, Op.DEPTHWISE_CONV_2D, Op.HARD_SWISH),
        *(Op.L2_POOL_2D, Op.LEAKY_RELU, Op.MEAN, Op.MUL, Op.PRELU, Op.SOFTMAX, Op.SPACE_TO_DEPTH),
    ),
    "Compute in float32 or int8, and export with fixed shapes so that index arithmetic folds away.",
)
_declare_data(
    "selection",
    (F32, I32, *EIGHT_BIT),
    (*EXTREMES, Op.RESHAPE, Op.SELECT, Op.SLICE, Op.SPLIT, Op.SPLIT_V, Op.TOPK_V2),
)
_declare_data("float_or_8_bit", (*FLOATS, *EIGHT_BIT), (*ARG_EXTREMES, Op.CONCATENATION))
_declare_data("float", FLOATS, FLOAT_MATH, "Leave this op out of quantization, so that it runs in float32.")
_declare_data("logical", (DType.BOOL,), LOGICAL, "Cast the operands to bool.")
_declare_data("comparison", (F32, I32, *EIGHT_BIT, DType.BOOL), COMPARISONS)
_declare_data("neg", (F32, I32), [Op.NEG], "Multiply by -1 instead.")
_declare_data(
    "pack", (F32, I32, DType.INT8), [Op.PACK], "Use RESHAPE and CONCATENATION, or quantize to int8."
)
_declare_data(
    "gather",
    (DType.FLOAT16, I32, *EIGHT_BIT),
    [Op.GATHER],
    "Quantize the table to int8, or use SLICE if the indices are constant.",
)
_declare_data("cast", CAST_SOURCES, [Op.CAST], "Cast in the app, or use SELECT in place of a cast mask.")
_declare_data("quantize", (F32, *_QUANTIZED), [Op.QUANTIZE], "Cast to float32 first.")
_declare_data(
    "dequantize",
    EIGHT_BIT,
    [Op.DEQUANTIZE],
    "Quantize to int8; a float16 tensor passes only if it is a constant.",
)

RULES.rule(
    "type.int32",
    ops=INT32_OPERANDS,
    requires="axes, indices and sizes are int32",
    fix="Give axes, indices and sizes as int32 in the source model, where they often default to int64.",
)(each(by_op(INT32_OPERANDS), dtype_outside([I32])))


@RULES.rule(
    "type.reverse",
    ops=[Op.REVERSE_V2],
    requires="the data is not int64",
    fix="Cast the data to int32 first.",
)
def reverse_type(node: Node, scope: Scope) -> Violation | None:
    return Violation(f"it is {node.input(0).type_text}") if node.input(0).dtype is DType.INT64 else None


@RULES.rule(
    "weights.int4",
    ops=WEIGHTED,
    requires="the weights are not int4",
    fix="Quantize weights to 8 bits.",
)
def weights_type(node: Node, scope: Scope) -> Violation | None:
    return Violation(f"they are {node.input(1).type_text}") if node.input(1).dtype is DType.INT4 else None


@RULES.rule(
    "fully_connected.bias",
    ops=[Op.FULLY_CONNECTED],
    requires="the bias is not int64",
    fix=NOT_16X8,
)
def bias_type(node: Node, scope: Scope) -> Violation | None:
    bias = node.optional_input(2)
    if len(node.inputs) == 3 and bias and bias.dtype is DType.INT64:
        return Violation(f"it is {bias.type_text}")
    return None


@RULES.rule(
    "arg.output",
    ops=ARG_EXTREMES,
    requires="output_type is int32",
    fix=Fix("Pass output_type=tf.int32.", pytorch="Take the argmax in the app: PyTorch's is always int64."),
)
def arg_output(node: Node, scope: Scope) -> Violation | None:
    return None if node.options.output_type == I32 else Violation(f"the output is {node.output.dtype}")


@RULES.rule(
    "softmax.output",
    ops=[Op.SOFTMAX],
    requires="the output is float32",
    fix="Leave SOFTMAX out of quantization, or end the model at the logits.",
)
def softmax_output(node: Node, scope: Scope) -> Violation | None:
    if DATA_CHECKS[Op.SOFTMAX](node, scope):
        return None
    return each(all_outputs, dtype_outside([F32]))(node, scope)


RULES.rule(
    "cast.output",
    ops=[Op.CAST],
    requires=f"the output is {listed(_CAST_TARGETS)} (float32 only on runtime version {RUNTIME_VERSION})",
    fix="Keep indices in int32, or cast in the app.",
)(each(all_outputs, dtype_outside(_CAST_TARGETS)))

RULES.rule(
    "quantize.output",
    ops=[Op.QUANTIZE],
    requires=f"the output is {listed(_QUANTIZED)}",
    fix="Quantize to int8.",
)(each(all_outputs, dtype_outside(_QUANTIZED)))


def _lacks_scale(tensor: Tensor, scope: Scope) -> str | None:
    if tensor.dtype not in _QUANTIZED or tensor.scale > 0:
        return None
    return f"has {quantization_text(tensor)}"


quantize_scales = RULES.rule(
    "quantize.scale",
    ops=[Op.QUANTIZE],
    requires="a quantized input or output has a single, positive scale",
    fix="Quantize activations per tensor.",
)(each(input_and_outputs, _lacks_scale))

RULES.rule(
    "build.type",
    requires=f"every tensor is {listed(_BUILDABLE)}",
    fix=_USUAL,
    upstream=f"{SOURCE}/neuron_delegate_builder.h: AddTensor",
    fails_later=True,
)(each(all_operands, dtype_outside(_BUILDABLE)))
