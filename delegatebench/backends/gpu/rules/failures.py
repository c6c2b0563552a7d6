"""Nodes that the accelerator claims and then cannot compile. One of them fails the whole model."""

from functools import partial

from delegatebench.backends.checks import (
    EIGHT_BIT,
    FLOATS,
    Operands,
    all_inputs,
    all_operands,
    by_op,
    each,
    empty,
    inputs,
    integers,
    not_constant,
    quantization_text,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.tflite_gpu.ops import SELECTS
from delegatebench.backends.tflite_gpu.rules.parsing import same_operand
from delegatebench.model import DType, Node, Op, OpKind, Tensor

from ..ops import BINARY, LANES, PARSERS, WHEEL, rule
from .operands import FLOAT_CONSTANTS

_READER = "ml_drift_delegate/tflite/object_reader.cc"
_UPLOADABLE = (*FLOATS, *EIGHT_BIT, DType.INT4, DType.INT2, DType.BOOL, DType.INT32)
_WEIGHTED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)
_DATA: dict[OpKind, Operands] = {
    **dict.fromkeys((Op.CUMSUM, Op.DEPTHWISE_CONV_2D, Op.EMBEDDING_LOOKUP, Op.ONE_HOT), inputs(input=0)),
    **dict.fromkeys((Op.PRELU, Op.UNPACK), inputs(input=0)),
    Op.DYNAMIC_UPDATE_SLICE: inputs(input=0, update=1),
    Op.PACK: lambda node: all_inputs(node) if len(node.inputs) == 1 else (),
    Op.SPLIT: inputs(input=1),
}
_UPLOADED: dict[OpKind, Operands] = {
    **dict.fromkeys((*BINARY, *SELECTS, Op.CONCATENATION, Op.PACK), all_inputs),
    Op.GATHER: inputs(input=0),
}
_DEQUANTIZED: dict[OpKind, Operands] = {
    **FLOAT_CONSTANTS,
    **dict.fromkeys(_WEIGHTED, inputs(filter=1, bias=2)),
    Op.TRANSPOSE_CONV: inputs(filter=1, bias=3),
}
_failure = partial(rule, fails_later=True, upstream=WHEEL)


@_failure(
    "compile.dequantize",
    ops=[Op.DEQUANTIZE],
    requires="a quantized constant of rank 2 or 3 has a first axis of 1, or the parser lays it out wrongly",
    fix="Replace weight-only quantization with dynamic-range quantization or float16 weights.",
    upstream=f"{PARSERS}: DequantizeOperationParser::ReadConstTensor",
)
def weight_only(node: Node, scope: Scope) -> Violation | None:
    source = node.input(0)
    if source.is_constant and source.rank in (2, 3) and source.shape[0] != 1:
        return Violation(f"it is {source.type_text}")
    return None


_failure(
    "compile.constant_data",
    ops=_DATA,
    requires="the op's data is computed at run time",
    fix="Let the converter fold the op, or pass the data in as an input.",
    upstream=f"{_READER}: ObjectReader::AddInput",
)(each(by_op(_DATA), lambda tensor, scope: "is a constant" if tensor.is_constant else None))


def _not_uploadable(tensor: Tensor, scope: Scope) -> str | None:
    if tensor.is_constant and tensor.dtype not in _UPLOADABLE:
        return f"is a constant of {tensor.dtype}"
    return None if tensor.dtype is DType.INT32 else _lacks_scale(tensor, scope)


_failure(
    "compile.constant_type",
    ops=_UPLOADED,
    requires="a constant operand is float32, float16, bool, int32, or quantized to at most 8 bits",
    fix="Compute in float32, int8 or int32, rather than 16x8 or bfloat16.",
    upstream=f"{_READER}: ObjectReader::AddConstInput",
)(each(by_op(_UPLOADED), _not_uploadable))


def _lacks_scale(tensor: Tensor, scope: Scope) -> str | None:
    is_integer = tensor.is_constant and tensor.dtype in (*EIGHT_BIT, DType.INT4, DType.INT32)
    if is_integer and not (tensor.quantization or tensor.block_quantization):
        return f"is {tensor.dtype}, with no quantization"
    return None


_failure(
    "compile.constant_scale",
    ops=_DEQUANTIZED,
    requires="integer weights and padding values have a scale, since the GPU reads them as float",
    fix="Compute this op in float32. To pad integers, use PAD or CONCATENATION.",
    upstream="ml_drift_delegate/tflite/model_builder_helper.h: DequantizeConstantTensor",
)(each(by_op(_DEQUANTIZED), _lacks_scale))


@_failure(
    "compile.bias",
    ops=_WEIGHTED,
    requires="the bias is a constant",
    fix="Leave the bias out of the layer, and apply it with ADD.",
    upstream=f"{_READER}: ObjectReader::AddInput",
)
def runtime_bias(node: Node, scope: Scope) -> Violation | None:
    return each(inputs(bias=2), not_constant)(node, scope)


def _cannot_be_held(tensor: Tensor, scope: Scope) -> str | None:
    is_per_tensor = tensor.quantization is not None and not tensor.quantization.per_channel
    if tensor.is_constant or tensor.dtype is not DType.INT4 or is_per_tensor:
        return None
    return f"is int4, with {quantization_text(tensor)}"


_failure(
    "compile.int4",
    requires="an int4 tensor that is computed at run time has a single scale",
    fix="Freeze the weights, or quantize them per tensor.",
)(each(all_operands, _cannot_be_held))


@_failure(
    "compile.runtime_weights",
    ops=[Op.FULLY_CONNECTED],
    requires="weights that are computed at run time have a single scale",
    fix="Freeze the weights, or quantize them per tensor.",
    upstream="ml_drift_delegate/tflite/model_builder_helper.cc: PopulateQuantParams",
)
def runtime_weights(node: Node, scope: Scope) -> Violation | None:
    weights = node.input(1)
    if weights.is_constant or weights.dtype is not DType.INT8 or not weights.quantization:
        return None
    return Violation(f"they have {quantization_text(weights)}") if weights.quantization.per_channel else None


@_failure(
    "compile.embedding_lookup",
    ops=[Op.EMBEDDING_LOOKUP],
    requires="the table is a matrix",
    fix="Flatten the table to rank 2, and reshape the result.",
    upstream=f"{PARSERS}: EmbeddingLookupOperationParser::Parse",
)
def embedding_table(node: Node, scope: Scope) -> Violation | None:
    table = node.input(1)
    return None if table.rank == 2 else Violation(f"it is {table.type_text}")


_failure(
    "compile.empty",
    requires="no tensor that is computed at run time is empty",
    fix="Remove the branch that computes nothing.",
)(each(all_operands, lambda tensor, scope: None if tensor.is_constant else empty(tensor, scope)))


@_failure(
    "compile.permutation",
    ops=[Op.TRANSPOSE],
    requires="the permutation has no negative axis",
    fix="Count the axes from 0.",
    upstream=f"{PARSERS}: TransposeOperationParser::Parse",
)
def negative_permutation(node: Node, scope: Scope) -> Violation | None:
    order = integers(node.input(1)) or [0]
    return Violation(f"it is {order}") if min(order) < 0 else None


@_failure(
    "compile.one_hot",
    ops=[Op.ONE_HOT],
    requires="the on and off values are constants",
    fix="Give on_value and off_value as literals.",
    upstream=f"{PARSERS}: OneHotOperationParser::Parse",
)
def one_hot_values(node: Node, scope: Scope) -> Violation | None:
    return each(inputs(on_value=2, off_value=3), not_constant)(node, scope)


@_failure(
    "compile.top_k",
    ops=[Op.TOPK_V2],
    requires=f"there are at least {LANES} values to choose from",
    fix="Use ARG_MAX and REDUCE_MAX, or choose in the app.",
)
def top_k_channels(node: Node, scope: Scope) -> Violation | None:
    count = node.input(0).shape[-1]
    return Violation(f"there are {count}") if count < LANES else None


_failure(
    "compile.same_operand",
    ops=[Op.BATCH_MATMUL, Op.FULLY_CONNECTED, Op.PACK, *SELECTS],
    requires="the operands that are computed at run time are different tensors",
    fix="Compute one operand apart, such as a TRANSPOSE in place of an adjoint, or use TILE for copies.",
)(same_operand)


@_failure(
    "compile.select",
    ops=SELECTS,
    requires="a condition has the output's rank, or else a first axis of 1 wherever the output has",
    fix="Give the condition the output's rank, with leading axes of 1.",
)
def select_batch(node: Node, scope: Scope) -> Violation | None:
    condition, output = node.input(0), node.output
    if condition.rank and condition.shape[0] > 1 and output.shape[0] == 1:
        return Violation(f"it is {condition.type_text}, for {output.type_text}")
    return None
