"""Nodes that the delegate claims and then cannot build. One of them undoes all delegation."""

from functools import partial

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.backends.checks import EIGHT_BIT, all_operands, first_fault
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import Node, Op, OpKind, Shape, Tensor
from delegatebench.model.names import readable

from ..ops import BINARY, PARSERS, RELUS, SELECTS, rule
from .arity import computed_inputs
from .layers import FULL_LSTM, FUSABLE, sign_bit

_HELPERS = "tflite/delegates/gpu/common/model_builder_helper.cc"
_LSTM_CELL_STATE = 19
_TWO_OPERANDS = (*BINARY, *COMPARISONS, Op.ADD, Op.ADD_N, Op.MUL)
# ADD and MUL are rewritten when their operands are the same, and CONCATENATION copies a repeated one.
_READ_EACH_OPERAND = (
    *(*BINARY, *COMPARISONS, *SELECTS, Op.BATCH_MATMUL, Op.CONV_2D, Op.DEPTHWISE_CONV_2D),
    *(Op.FULLY_CONNECTED, Op.GATHER, Op.PACK, Op.TRANSPOSE_CONV),
)
_DATA_POSITION: dict[OpKind, int] = {
    **dict.fromkeys((*RELUS, *SELECTS, Op.BATCH_MATMUL, Op.CONV_2D, Op.CUMSUM, Op.DEPTHWISE_CONV_2D), 0),
    **dict.fromkeys((Op.GATHER, Op.ONE_HOT, Op.PRELU, Op.SLICE, Op.SOFTMAX, Op.SPLIT_V), 0),
    **dict.fromkeys((Op.STRIDED_SLICE, Op.TILE, Op.TRANSPOSE, Op.UNPACK), 0),
    Op.SPLIT: 1,
    Op.TRANSPOSE_CONV: 2,
}
_parser_rule = partial(rule, fails_later=True)


def _computed(node: Node) -> list[tuple[str, Tensor]]:
    return [(role, tensor) for role, tensor in all_operands(node) if not tensor.is_constant]


def as_bhwc(shape: Shape) -> Shape:
    """The GPU keeps the first axis as the batch, and aligns the others to the right."""
    return (*shape[:1], *(1,) * (4 - len(shape)), *shape[1:])


def _is_vector(tensor: Tensor) -> bool:
    return tensor.rank > 0 and tensor.size == tensor.shape[-1]


@_parser_rule(
    "parse.scalar",
    requires="tensors computed at run time have rank 1 or more",
    fix="Keep an axis of length 1, as keepdims=True does.",
    upstream=f"{_HELPERS}: ExtractTensorShape",
)
def scalar(node: Node, scope: Scope) -> Violation | None:
    return first_fault(f"{role} is a scalar" for role, tensor in _computed(node) if not tensor.rank)


@_parser_rule(
    "parse.quantized",
    requires="8-bit tensors computed at run time have a single scale",
    fix="Use per-tensor quantized activations, not plain 8-bit integers.",
    upstream=f"{_HELPERS}: PopulateQuantParams",
)
def quantized(node: Node, scope: Scope) -> Violation | None:
    if not scope.options["enable_quantization"]:
        return None
    return first_fault(
        f"{role} has {scales}"
        for role, tensor in _computed(node)
        if tensor.dtype in EIGHT_BIT
        and (scales := len(tensor.quantization.scales) if tensor.quantization else "none") != 1
    )


@_parser_rule(
    "parse.constant_data",
    ops=_DATA_POSITION,
    requires="the op's data is computed at run time",
    fix="Let the converter fold the op, or move it out of the model, as for an embedding lookup.",
    upstream="tflite/delegates/gpu/common/object_reader.cc: ReadNonConstantTensor",
)
def constant_data(node: Node, scope: Scope) -> Violation | None:
    position = _DATA_POSITION[node.op]
    return Violation(f"input {position} is a constant") if node.input(position).is_constant else None


@_parser_rule(
    "parse.same_operand",
    ops=_READ_EACH_OPERAND,
    requires="the operands that are computed at run time are different tensors",
    fix="Simplify the expression, or compute one operand apart, such as a TRANSPOSE in place of an adjoint.",
    upstream="tflite/delegates/gpu/common/model.cc: GraphFloat32::AddConsumer",
)
def same_operand(node: Node, scope: Scope) -> Violation | None:
    operands = [tensor for tensor in node.present_inputs if not tensor.is_constant]
    if node.op is Op.PACK and node.output.rank <= 4:  # An operand that it must reshape gets a copy each time.
        slot = list(node.output.shape)
        slot[node.options.axis] = 1
        operands = [tensor for tensor in operands if as_bhwc(tensor.shape) == as_bhwc(tuple(slot))]
    return first_fault(
        f'it reads "{readable(t.name)}" twice' for n, t in enumerate(operands) if t in operands[:n]
    )


@_parser_rule(
    "parse.constant_operand",
    ops=_TWO_OPERANDS,
    requires="at most one operand is a constant, and a constant of rank 4 has a batch of 1",
    fix="Let the converter fold the op, or share one constant across the batch.",
    upstream=f"{PARSERS}: ParseInputsWithConstTensor",
)
def constant_operand(node: Node, scope: Scope) -> Violation | None:
    if not computed_inputs(node):
        return Violation("both are constants")
    return first_fault(
        f"the constant is {tensor.type_text}"
        for tensor in node.present_inputs
        if tensor.is_constant and tensor.rank == 4 and tensor.shape[0] != 1
    )


_parser_rule(
    "parse.activation",
    ops=(Op.ADD, Op.CONCATENATION, Op.FULLY_CONNECTED),
    requires=FUSABLE,
    fix="Apply the activation as an op of its own.",
    upstream=f"{_HELPERS}: MaybeFuseActivation",
)(sign_bit)


@_parser_rule(
    "parse.batch_matmul",
    ops=[Op.BATCH_MATMUL],
    requires="a constant right operand has rank 2",
    fix="Share one weight matrix across the batch, or use FULLY_CONNECTED.",
    upstream=f"{PARSERS}: BatchedMatMulOperationParser::Parse",
)
def batch_matmul(node: Node, scope: Scope) -> Violation | None:
    weights = node.input(1)
    return Violation(f"it is {weights.type_text}") if weights.is_constant and weights.rank != 2 else None


@_parser_rule(
    "parse.grouped_conv",
    ops=[Op.CONV_2D],
    requires="a grouped convolution has constant weights",
    fix="Freeze the weights as float32 or float16, or split the groups into separate convolutions.",
    upstream=f"{PARSERS}: Conv2DOperationParser::Parse",
)
def grouped_conv(node: Node, scope: Scope) -> Violation | None:
    image, weights = node.input(0), node.input(1)
    if not weights.is_constant and image.shape[-1] != weights.shape[-1]:
        return Violation(f"{weights.type_text} is computed, for {image.type_text}")
    return None


@_parser_rule(
    "parse.fully_connected",
    ops=[Op.FULLY_CONNECTED],
    requires="the input's channels match the width of constant weights",
    fix="Flatten the input to [batch, features] with a RESHAPE that the converter keeps, or use CONV_2D.",
    upstream=f"{PARSERS}: FullyConnectedOperationParser::Parse",
)
def dense_width(node: Node, scope: Scope) -> Violation | None:
    source, weights = node.input(0), node.input(1)
    if computed_inputs(node) == [0] and source.rank and as_bhwc(source.shape)[3] != weights.shape[-1]:
        return Violation(f"they are {source.type_text} and {weights.type_text}")
    return None


@_parser_rule(
    "parse.prelu",
    ops=[Op.PRELU],
    requires="alpha has one value for each channel, or for each element of an image",
    fix="Share alpha over height and width only, or use LEAKY_RELU for a single value.",
    upstream=f"{PARSERS}: PReLUOperationParser::Parse",
)
def prelu_alpha(node: Node, scope: Scope) -> Violation | None:
    source, alpha = node.input(0), node.input(1)
    image = as_bhwc(source.shape)[1:]
    fits = alpha.size == image[-1] if _is_vector(alpha) else alpha.shape in (image, (1, *image))
    return None if fits else Violation(f"it is {alpha.type_text}, for {source.type_text}")


@_parser_rule(
    "parse.reverse_slice",
    ops=[Op.STRIDED_SLICE],
    requires="strides are positive",
    fix="Reverse with GATHER and constant indices.",
    upstream=f"{PARSERS}: StridedSliceOperationParser::Parse",
)
def reverse_slice(node: Node, scope: Scope) -> Violation | None:
    steps = node.input(3)
    if steps.is_constant and (steps.value() <= 0).any():
        return Violation(f"they are {steps.value().tolist()}")
    return None


@_parser_rule(
    "parse.transpose",
    ops=[Op.TRANSPOSE],
    requires="the input has rank 2 or more",
    fix="Remove the op; it changes nothing.",
    upstream=f"{PARSERS}: TransposeOperationParser::Parse",
)
def transpose_rank(node: Node, scope: Scope) -> Violation | None:
    return Violation(f"it is {node.input(0).type_text}") if node.input(0).rank == 1 else None


@_parser_rule(
    "parse.cumsum",
    ops=[Op.CUMSUM],
    requires="the sum is inclusive and forward, since the parser ignores both attributes",
    fix="Subtract the input for an exclusive sum, or subtract from the total for a reverse one.",
    upstream=f"{PARSERS}: CumsumOperationParser::Parse",
)
def cumsum_direction(node: Node, scope: Scope) -> Violation | None:
    return first_fault(f"it is {name}" for name in ("exclusive", "reverse") if node.options.fields[name])


@_parser_rule(
    "parse.lstm_batch",
    ops=[Op.LSTM],
    requires="a full LSTM has a batch of 1",
    fix="Export with a batch of 1.",
    upstream="tflite/delegates/gpu/common/lstm_parser.cc: ParseLSTMAttributes",
)
def lstm_batch(node: Node, scope: Scope) -> Violation | None:
    state = node.optional_input(_LSTM_CELL_STATE)
    if node.options.kernel_type == FULL_LSTM and state and state.shape[:1] != (1,):
        return Violation(f"its cell state is {state.type_text}")
    return None
