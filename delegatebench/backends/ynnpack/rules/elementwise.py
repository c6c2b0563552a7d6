"""Unary and binary ops, and the conversions."""

from collections.abc import Iterable

from delegatebench.backends.checks import all_inputs, all_operands, all_outputs, dtype_outside, each, listed
from delegatebench.backends.rules import Fix, Scope, Violation
from delegatebench.model import DType, Node, Op, Tensor

from ..ops import (
    BINARY,
    CASTS,
    CONVERSIONS,
    DIVISIONS,
    FLOATS,
    ROOTS,
    RULES,
    SUB_BYTE,
    TYPES,
    UNARY,
    at,
    has_scales,
    is_quantized,
    not_constant,
)

_UNARY = at("elementwise.cc: IsUnaryOpSupported")
_CAST_FROM = (DType.FLOAT32, DType.FLOAT16)
_CAST_TO = (DType.INT32, DType.INT8, DType.UINT8)
_UNCLAMPED = (DType.FLOAT16, DType.BFLOAT16, DType.INT32, DType.INT8, DType.UINT8)


def _elements(node: Node) -> Iterable[tuple[str, Tensor]]:
    """QUANTIZE and DEQUANTIZE are checked on their quantized side only."""
    return {Op.QUANTIZE: all_outputs, Op.DEQUANTIZE: all_inputs}.get(node.op, all_operands)(node)


RULES.rule(
    "elementwise.sub_byte",
    ops=[*UNARY, *BINARY, *CONVERSIONS],
    requires=f"elementwise ops have no {listed(SUB_BYTE)} tensors",
    fix="Quantize this tensor to int8; narrower types serve only as a matrix product's weights.",
    upstream=at("elementwise.cc: IsUnaryOpSupported, IsBinaryOpSupported, IsDequantizeSupported"),
)(each(_elements, dtype_outside(set(DType).difference(SUB_BYTE))))


@RULES.rule(
    "cast.constant",
    ops=CASTS,
    requires="the input is not constant",
    fix="Store the constant in the type that it is cast to.",
    upstream=_UNARY,
)
def cast_of_a_constant(node: Node, scope: Scope) -> Violation | None:
    return None if not_constant(node.input(0), scope) else Violation("it is")


@RULES.rule(
    "cast.float_to_integer",
    ops=CASTS,
    requires=f"{listed(_CAST_FROM)} is not cast to an integer",
    fix="Keep the value in float, with FLOOR or ROUND, or move the cast to the end of the model.",
    upstream=_UNARY,
)
def cast_to_integer(node: Node, scope: Scope) -> Violation | None:
    source, result = node.input(0).dtype, node.output.dtype
    if source in _CAST_FROM and result in _CAST_TO:
        return Violation(f"it casts {source} to {result}")
    return None


RULES.rule(
    "root.unquantized",
    ops=ROOTS,
    requires="a square root's input is not quantized",
    fix="Leave this op in float32 when quantizing.",
    upstream=_UNARY,
)(each(all_inputs, lambda tensor, scope: f"is quantized {tensor.dtype}" if has_scales(tensor) else None))


@RULES.rule(
    "div.float_only",
    ops=DIVISIONS,
    requires=f"the quotient is {listed(FLOATS)}",
    fix="Multiply by the reciprocal, or leave this op in float32.",
    upstream=at("elementwise.cc: IsBinaryOpSupported"),
)
def float_division(node: Node, scope: Scope) -> Violation | None:
    dtype = node.output.dtype
    return Violation(f"it is {dtype}") if dtype in TYPES and dtype not in FLOATS else None


@RULES.rule(
    "clamp.type",
    ops=[Op.STABLEHLO_CLAMP],
    requires=f"the operand is not {listed(_UNCLAMPED)}",
    fix="Use MAXIMUM and MINIMUM.",
    upstream=at("elementwise.cc: IsStablehloClampSupported"),
)
def clamp_type(node: Node, scope: Scope) -> Violation | None:
    return Violation(f"it is {node.input(1).dtype}") if node.input(1).dtype in _UNCLAMPED else None


@RULES.rule(
    "quantize.requantization",
    ops=[Op.QUANTIZE, Op.DEQUANTIZE],
    requires="QUANTIZE's input and DEQUANTIZE's output are not quantized",
    fix=Fix(
        "For an input or output, convert with inference_input_type and inference_output_type set to tf.int8. "
        "Elsewhere, DEQUANTIZE first.",
        pytorch="For an input or output, use int8 there too. Elsewhere, DEQUANTIZE first.",
    ),
    upstream=at("elementwise.cc: IsQuantizeSupported, IsDequantizeSupported"),
)
def requantization(node: Node, scope: Scope) -> Violation | None:
    source, result = node.input(0), node.output
    if is_quantized(source if node.op is Op.QUANTIZE else result):
        return Violation(f"it requantizes {source.dtype} to {result.dtype}")
    return None
