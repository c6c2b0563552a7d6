"""MediaPipe's three custom ops."""

from collections.abc import Iterator

from delegatebench.backends import checks
from delegatebench.backends.checks import each, inputs, shape_outside
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Padding, Tensor
from delegatebench.model.custom_ops import (
    MAX_POOL_WITH_ARGMAX,
    MAX_UNPOOL,
    TRANSPOSE_CONV_BIAS,
    MediaPipeOptions,
)

from ..ops import MEDIAPIPE, RULES, at, observed
from .folding import not_static
from .windows import TRANSPOSED_GEOMETRY, transposed_geometry

_VISITORS = at("VisitMediaPipeDeconvolutionNode, VisitMediaPipeMaxPoolingNode, VisitMediaPipeUnpoolingNode")


def _values(node: Node) -> Iterator[tuple[str, Tensor]]:
    """Without the pools' indices, which may have any type."""
    yield from (("the input", node.input(0)), ("the output", node.output))
    if node.kind == TRANSPOSE_CONV_BIAS:
        yield from inputs(filter=1, bias=2)(node)


RULES.rule(
    "mediapipe.type",
    ops=MEDIAPIPE,
    requires="values and weights are float32",
    fix="Leave this op in float32.",
    upstream=_VISITORS,
)(each(_values, checks.dtype_outside([DType.FLOAT32])))


@RULES.rule(
    "mediapipe.shape",
    ops=MEDIAPIPE,
    requires="tensors have rank 4, a bias has rank 1, and none is empty",
    fix="Store every tensor's shape in the file: the converter cannot infer a custom op's.",
    upstream=_VISITORS,
)
def shape(node: Node, scope: Scope) -> Violation | None:
    for role, tensor in checks.all_operands(node):
        rank = 1 if tensor is node.optional_input(2) else 4
        if found := shape_outside(rank, rank)(tensor, scope):
            return Violation(f"{role} {found}")
    if node.kind == MAX_POOL_WITH_ARGMAX:
        return checks.operand_counts(node, range(1, 2), range(2, 3))
    return None


RULES.rule(
    "mediapipe.constant_weights",
    ops=[TRANSPOSE_CONV_BIAS],
    requires="the filter and the bias are constant",
    fix="Freeze the weights when converting.",
    upstream=_VISITORS,
)(each(inputs(filter=1, bias=2), not_static))


@RULES.rule(
    "mediapipe.options",
    ops=MEDIAPIPE,
    requires="the custom options hold SAME or VALID padding and positive strides",
    fix="Store the options as the runtime's struct of 32-bit integers, not as a FlexBuffer.",
    upstream=at("CheckMediaPipeTransposedConvolutionParams, CheckMediaPipePoolParams"),
)
def options(node: Node, scope: Scope) -> Violation | None:
    held = MediaPipeOptions.of(node)
    if held.has_known_padding and min(held.stride_h, held.stride_w) > 0:
        return None
    return Violation(f"they hold padding {held.padding_code} and strides {held.stride_h}x{held.stride_w}")


@RULES.rule(
    "mediapipe.geometry",
    ops=[TRANSPOSE_CONV_BIAS],
    requires=TRANSPOSED_GEOMETRY,
    fix="Use a filter at least as large as the stride.",
    upstream=at("CalculateTransposeConvPaddings"),
)
def geometry(node: Node, scope: Scope) -> Violation | None:
    if options(node, scope):
        return None
    held = MediaPipeOptions.of(node)
    shapes = node.input(0).shape, node.input(1).shape, node.output.shape
    return transposed_geometry(held.padding, (held.stride_h, held.stride_w), *shapes)


@RULES.rule(
    "mediapipe.pool",
    ops=[MAX_POOL_WITH_ARGMAX, MAX_UNPOOL],
    requires="the pool's size equals its strides, it has no fused activation, "
    "and unpooling has VALID padding",
    fix="Use windows that do not overlap, and apply the activation as an op of its own.",
    upstream=observed("CheckMediaPipePoolParams, VisitMediaPipeUnpoolingNode"),
)
def pool(node: Node, scope: Scope) -> Violation | None:
    if options(node, scope):
        return None
    _, stride_w, stride_h, width, height, activation = held = MediaPipeOptions.of(node)
    if (height, width) != (stride_h, stride_w):
        return Violation(f"the pool is {height}x{width} and the strides are {stride_h}x{stride_w}")
    if node.kind == MAX_UNPOOL and held.padding is Padding.SAME:
        return Violation("its padding is SAME", "Use VALID padding.")
    return Violation(f"the activation's code is {activation}") if activation else None


RULES.rule(
    "prepare.pool_indices",
    ops=[MAX_POOL_WITH_ARGMAX, MAX_UNPOOL],
    requires="the tensor of indices is declared as float32",
    fix="Declare it as float32, as MediaPipe does; XNNPACK keeps its own indices in it.",
    upstream=at("GetXNNPackDatatype"),
    fails_later=True,
)(each(checks.all_operands, checks.dtype_outside([DType.FLOAT32])))
