"""Nodes that TFLite Micro runs without a word, and computes wrongly."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from delegatebench.analysis.op_groups import REDUCERS
from delegatebench.analysis.walk import Passes, walk
from delegatebench.backends import name_of
from delegatebench.backends.checks import (
    FIXED_SHAPES,
    activation_outside,
    each,
    first_fault,
    input_and_outputs,
    inputs,
    integers,
    not_constant,
    quantization_text,
    same_quantization,
    when,
)
from delegatebench.backends.rules import WRONG_RESULT, Check, Reason, Rule, Scope, Violation
from delegatebench.backends.substitutes import QUANTIZE_FULLY
from delegatebench.model import Activation, DType, Node, Op, Shape

RULES: list[Rule] = []
_CONVERT_AGAIN = "Convert the model again, with a current converter and fixed input shapes."
_SET_THEIR_SHAPES = (
    *(Op.BATCH_MATMUL, Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH, Op.L2_POOL_2D),
    *(Op.EMBEDDING_LOOKUP, Op.GATHER, Op.GATHER_ND),
)


def wrong_results(node: Node, scope: Scope) -> tuple[Reason, ...]:
    """For a node that it runs."""
    return tuple(
        rule.reason(violation, scope.model)
        for rule in RULES
        if rule.check and (rule.ops is None or node.op in rule.ops) and (violation := rule.check(node, scope))
    )


def _wrong(name: str, *, ops: Iterable[Op] | None, requires: str, fix: str) -> Callable[[Check], Check]:
    def declare(check: Check) -> Check:
        id, upstream = f"{name_of(__name__)}.{WRONG_RESULT}.{name}", "none: seen in TFLite Micro's outputs"
        RULES.append(
            Rule(id, requires, fix, upstream, None if ops is None else tuple(ops), check, fails_later=True)
        )
        return check

    return declare


_wrong(
    "relu6",
    ops=[Op.RELU6],
    requires="the input and the output have one scale and zero point, since the kernel only clamps",
    fix="Put it right after a convolution, an ADD or a dense layer, where the converter fuses it.",
)(when(lambda node, scope: node.output.dtype is not DType.FLOAT32, same_quantization(input_and_outputs)))
_wrong(
    "axis",
    ops=[Op.ARG_MAX, Op.ARG_MIN, *REDUCERS],
    requires="the axis is constant, since the output keeps the shape that the file stores",
    fix=FIXED_SHAPES,
)(each(inputs(axis=1), not_constant))
_wrong(
    "int32_activation",
    ops=[Op.ADD],
    requires="an int32 ADD has no fused activation, which the kernel ignores",
    fix="Clamp the sum with MAXIMUM and MINIMUM.",
)(when(lambda node, scope: node.output.dtype is DType.INT32, activation_outside([Activation.NONE])))


@_wrong(
    "per_channel",
    ops=[Op.DEQUANTIZE, Op.EMBEDDING_LOOKUP],
    requires="what is dequantized has one scale, since the kernel uses only the first",
    fix="Quantize this tensor per tensor, or the whole model to int8.",
)
def per_channel(node: Node, scope: Scope) -> Violation | None:
    source = node.present_inputs[-1]
    has_many = source.quantization and source.quantization.per_channel and node.output.dtype is DType.FLOAT32
    return Violation(f"it has {quantization_text(source)}") if has_many else None


@_wrong(
    "hybrid_lstm",
    ops=[Op.UNIDIRECTIONAL_SEQUENCE_LSTM],
    requires="a float LSTM has float weights, since the kernel reads them as such",
    fix=QUANTIZE_FULLY,
)
def hybrid_lstm(node: Node, scope: Scope) -> Violation | None:
    weights = node.input(4)
    is_hybrid = node.input(0).dtype is DType.FLOAT32 and weights.dtype is not DType.FLOAT32
    return Violation(f"they are {weights.dtype}") if is_hybrid else None


@_wrong(
    "plain_int16",
    ops=[Op.MUL],
    requires="int16 tensors are quantized, since the kernel rescales their product",
    fix="Multiply in int32.",
)
def plain_int16(node: Node, scope: Scope) -> Violation | None:
    return Violation("these are not") if node.output.dtype is DType.INT16 and not node.output.scale else None


@_wrong(
    "space_to_batch",
    ops=[Op.SPACE_TO_BATCH_ND],
    requires="nothing is padded, since the kernel never sets its padding value",
    fix="Convert with fixed input shapes, so that it becomes a convolution's dilation, or PAD first.",
)
def space_to_batch(node: Node, scope: Scope) -> Violation | None:
    paddings = integers(node.input(2))
    return Violation(f"the paddings are {paddings}") if paddings and any(paddings) else None


@_wrong(
    "depth_multiplier",
    ops=[Op.DEPTHWISE_CONV_2D],
    requires="the stored depth_multiplier fits the filter, since the kernel does not work it out",
    fix=_CONVERT_AGAIN,
)
def depth_multiplier(node: Node, scope: Scope) -> Violation | None:
    channels, filters = node.input(0).shape[-1], node.input(1).shape[-1]
    stored = node.options.depth_multiplier
    found = f"it is {stored}, the input has {channels} channels, and the filter {filters}"
    return None if channels * stored == filters else Violation(found)


@_wrong(
    "stale_shape",
    ops=None,
    requires="the stored shape of an output follows from the inputs, since most kernels do not work it out",
    fix=_CONVERT_AGAIN,
)
def stale_shape(node: Node, scope: Scope) -> Violation | None:
    if node.op in _SET_THEIR_SHAPES:
        return None
    shapes = scope.derived(_inferred_shapes)
    return first_fault(
        f"it is stored as {list(tensor.shape)}, and should be {list(shape)}"
        for tensor in node.outputs
        if (shape := shapes[tensor.index]) is not None and _without_ones(shape) != _without_ones(tensor.shape)
    )


def _inferred_shapes(scope: Scope) -> list[Shape | None]:
    graph, stored = scope.subgraph, tuple(tensor.shape for tensor in scope.subgraph.inputs)
    passes: Passes = defaultdict(dict)
    walk(scope.model, graph.index, stored, passes)
    return passes[graph.index][stored].shapes


def _without_ones(shape: Shape) -> list[int]:
    """Axes of 1 move no value."""
    return [extent for extent in shape if extent != 1]
