"""Rules on ranks, types and constants, which every op family shares."""

from delegatebench.backends.checks import (
    EIGHT_BIT,
    all_operands,
    each,
    listed,
    rank_outside,
)
from delegatebench.backends.hexagon.ops import FORMS, RULES, SOURCE, data_positions
from delegatebench.backends.operands import (
    first_fault,
    mistyped,
    not_stored,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.substitutes import MERGE_AXES, QUANTIZE_FULLY
from delegatebench.model import DType, Node, Op

MAX_RANK = 4


@RULES.rule(
    "hexagon.rank",
    requires=f"every input and output has rank at most {MAX_RANK}",
    fix=MERGE_AXES,
)
def rank(node: Node, scope: Scope) -> Violation | None:
    return each(all_operands, rank_outside(0, MAX_RANK))(node, scope)


@RULES.rule(
    "hexagon.type", ops=FORMS, requires=f"data and weights are {listed(EIGHT_BIT)}", fix=QUANTIZE_FULLY
)
def data_type(node: Node, scope: Scope) -> Violation | None:
    violation = mistyped(node, scope, data_positions(node), EIGHT_BIT)
    if violation and node.op is Op.QUANTIZE and node.input(0) in scope.subgraph.inputs:
        return Violation(
            violation.found, "Convert with inference_input_type=tf.int8, and quantize in the app."
        )
    return violation


@RULES.rule(
    "hexagon.type.int8",
    ops=[Op.RSQRT, Op.SQUARED_DIFFERENCE],
    requires="quantized inputs are int8",
    fix=QUANTIZE_FULLY,
)
def signed_only(node: Node, scope: Scope) -> Violation | None:
    unsigned = (position for position in data_positions(node) if node.input(position).dtype is DType.UINT8)
    return first_fault(f"input {position} is uint8" for position in unsigned)


@RULES.rule(
    "hexagon.type.int32",
    ops=[op for op, form in FORMS.items() if form.int32],
    requires="biases, axes, sizes and indices are int32",
    fix="Give axes, sizes and indices as int32 in the source model; int8 quantization makes biases int32.",
)
def index_type(node: Node, scope: Scope) -> Violation | None:
    has_bias = len(FORMS[node.op].data) > 1
    if has_bias and data_type(node, scope):  # The bias's type follows the data's.
        return None
    return mistyped(node, scope, FORMS[node.op].int32, [DType.INT32])


@RULES.rule(
    "hexagon.inputs",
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
    "hexagon.constant",
    ops=[op for op, form in FORMS.items() if form.constant],
    requires="axes, sizes, paddings, slice bounds and a dense layer's bias are constants",
    fix="Export with fixed input shapes and literal values, so that the converter stores them.",
)
def constant_inputs(node: Node, scope: Scope) -> Violation | None:
    violation = not_stored(node, scope, FORMS[node.op].constant)
    if violation and node.op is Op.FULLY_CONNECTED and data_type(node, scope):  # A float16 bias.
        return Violation(violation.found, QUANTIZE_FULLY)
    return violation


_CONSTANT_WHEN_BUILT = {
    Op.ARG_MAX: (1,),
    Op.ARG_MIN: (1,),
    Op.CONV_2D: (1,),
    Op.DEPTHWISE_CONV_2D: (1,),
    Op.TRANSPOSE_CONV: (1, 3),
}


@RULES.rule(
    "hexagon.build.constant",
    ops=_CONSTANT_WHEN_BUILT,
    requires="convolution weights, TRANSPOSE_CONV's bias and ARG_MAX's or ARG_MIN's axis are constants",
    fix="Freeze the value before converting, so that it is stored in the model.",
    upstream=f"{SOURCE}/builders: PopulateSubGraph",
    fails_later=True,
)
def constant_when_built(node: Node, scope: Scope) -> Violation | None:
    return not_stored(node, scope, _CONSTANT_WHEN_BUILT[node.op])


@RULES.rule(
    "hexagon.build.quantized",
    ops=[op for op in FORMS if op is not Op.RESHAPE],
    requires="8-bit data has a scale and a zero point",
    fix="Use quantized tensors, not plain 8-bit integers.",
    upstream=f"{SOURCE}/builders/op_builder.h: ComputeMinAndMaxQuantValues",
    fails_later=True,
)
def has_range(node: Node, scope: Scope) -> Violation | None:
    return first_fault(
        f"input {position} has none"
        for position in data_positions(node)
        if (tensor := node.optional_input(position)) and not tensor.quantization
    )
