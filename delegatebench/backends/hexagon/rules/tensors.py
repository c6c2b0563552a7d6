"""Rules on ranks, types and constants, which every op family shares."""

from collections.abc import Iterable

from delegatebench.backends.checks import (
    EIGHT_BIT,
    all_operands,
    by_op,
    dtype_outside,
    each,
    first_fault,
    inputs_at,
    listed,
    not_constant,
    rank_outside,
)
from delegatebench.backends.rules import Fix, Scope, Violation
from delegatebench.backends.substitutes import MERGE_AXES, QUANTIZE_FULLY
from delegatebench.model import DType, Node, Op, Tensor

from ..ops import FORMS, RULES, SOURCE

MAX_RANK = 4


def _data(node: Node) -> Iterable[tuple[str, Tensor]]:
    form = FORMS[node.op]
    positions = range(len(node.inputs)) if form.slots is None else form.data
    return inputs_at(*positions)(node)


rank = RULES.rule(
    "rank",
    requires=f"every input and output has rank at most {MAX_RANK}",
    fix=MERGE_AXES,
)(each(all_operands, rank_outside(0, MAX_RANK)))


@RULES.rule("type", ops=FORMS, requires=f"data and weights are {listed(EIGHT_BIT)}", fix=QUANTIZE_FULLY)
def data_type(node: Node, scope: Scope) -> Violation | None:
    violation = each(_data, dtype_outside(EIGHT_BIT))(node, scope)
    if violation and node.op is Op.QUANTIZE and node.input(0) in scope.subgraph.inputs:
        return Violation(
            violation.found,
            Fix(
                "Convert with inference_input_type=tf.int8, and quantize in the app.",
                pytorch="Quantize the INPUT op too in ai-edge-quantizer's recipe, and quantize in the app.",
            ),
        )
    return violation


@RULES.rule(
    "type.int8",
    ops=[Op.RSQRT, Op.SQUARED_DIFFERENCE],
    requires="quantized inputs are int8",
    fix=QUANTIZE_FULLY,
)
def signed_only(node: Node, scope: Scope) -> Violation | None:
    unsigned = (position for position in FORMS[node.op].data if node.input(position).dtype is DType.UINT8)
    return first_fault(f"input {position} is uint8" for position in unsigned)


@RULES.rule(
    "type.int32",
    ops=[op for op, form in FORMS.items() if form.int32],
    requires="biases, axes, sizes and indices are int32",
    fix="Give axes, sizes and indices as int32 in the source model; int8 quantization makes biases int32.",
)
def index_type(node: Node, scope: Scope) -> Violation | None:
    has_bias = len(FORMS[node.op].data) > 1
    if has_bias and data_type(node, scope):  # The bias's type follows the data's.
        return None
    return each(inputs_at(*FORMS[node.op].int32), dtype_outside([DType.INT32]))(node, scope)


@RULES.rule(
    "inputs",
    ops=FORMS,
    requires="the node has as many input slots as the delegate expects",
    fix="Give the layer a bias, even of zeros, or convert again with a current converter.",
)
def input_count(node: Node, scope: Scope) -> Violation | None:
    slots, count = FORMS[node.op].slots, len(node.inputs)
    if slots is None:
        return None if count else Violation("it has none")
    return None if count in slots else Violation(f"it has {count}, not {listed(slots)}")


@RULES.rule(
    "constant",
    ops=[op for op, form in FORMS.items() if form.constant],
    requires="axes, sizes, paddings, slice bounds and a dense layer's bias are constants",
    fix="Export with fixed input shapes and literal values, so that the converter stores them.",
)
def constant_inputs(node: Node, scope: Scope) -> Violation | None:
    violation = each(inputs_at(*FORMS[node.op].constant), not_constant)(node, scope)
    if violation and node.op is Op.FULLY_CONNECTED and data_type(node, scope):  # A float16 bias.
        return Violation(violation.found, QUANTIZE_FULLY)
    return violation


_CONSTANT_WHEN_BUILT = {
    **dict.fromkeys((Op.ARG_MAX, Op.ARG_MIN, Op.CONV_2D, Op.DEPTHWISE_CONV_2D), inputs_at(1)),
    Op.TRANSPOSE_CONV: inputs_at(1, 3),
}

RULES.rule(
    "build.constant",
    ops=_CONSTANT_WHEN_BUILT,
    requires="convolution weights, TRANSPOSE_CONV's bias and ARG_MAX's or ARG_MIN's axis are constants",
    fix="Freeze the value before converting, so that it is stored in the model.",
    upstream=f"{SOURCE}/builders: PopulateSubGraph",
    fails_later=True,
)(each(by_op(_CONSTANT_WHEN_BUILT), not_constant))

RULES.rule(
    "build.quantized",
    ops=[op for op in FORMS if op is not Op.RESHAPE],
    requires="8-bit data has a scale and a zero point",
    fix="Use quantized tensors, not plain 8-bit integers.",
    upstream=f"{SOURCE}/builders/op_builder.h: ComputeMinAndMaxQuantValues",
    fails_later=True,
)(each(_data, lambda tensor, scope: None if tensor.quantization else "has none"))
