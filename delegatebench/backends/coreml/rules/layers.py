"""Rules for the ops that compute."""

from functools import partial

from delegatebench.backends.checks import (
    FLOATS,
    activation_outside,
    all_inputs,
    beta_not_one,
    by_op,
    dtype_outside,
    each,
    inputs,
    integers,
    not_constant,
    rank_outside,
    shuffled_weights,
    when,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.substitutes import MERGE_AXES, fix_for_type
from delegatebench.model import Activation, DType, Node, Op, Tensor

from ..ops import BIASED_CONVOLUTIONS, BINARY, BUILDERS, CONVOLUTIONS, POOLS, as_4d, rule
from .tensors import USE_FLOATS, input_type

MAX_FILTER_SIDE = 16384
_OWN_NODE = "Apply the activation as an op of its own."

_binary = partial(rule, ops=BINARY, upstream=f"{BUILDERS}/util.cc: IsBinaryOpSupported")
_dense = partial(
    rule,
    ops=[Op.FULLY_CONNECTED],
    upstream=f"{BUILDERS}/fully_connected_op_builder.cc: IsFullyConnectedOpSupported",
)
_mean = partial(rule, ops=[Op.MEAN], upstream=f"{BUILDERS}/pooling_layer_builder.cc: IsMeanOpSupported")
_CONVOLUTION = f"{BUILDERS}/convolution_op_builder.cc: IsConvolutionOpSupported"


def _is_float(node: Node, scope: Scope) -> bool:
    """Otherwise the first input's type is the cause, and is reported once."""
    return not input_type(node, scope)


def _neither_float32_nor_stored(tensor: Tensor, scope: Scope) -> str | None:
    return dtype_outside(FLOATS if tensor.is_constant else [DType.FLOAT32])(tensor, scope)


_binary(
    "binary.type", requires="the second input is float32, or a float16 constant", fix="Compute it in float32."
)(when(_is_float, each(inputs(second_input=1), _neither_float32_nor_stored, fix_for_type)))
_binary("binary.rank", requires="both inputs have rank at most 4", fix=MERGE_AXES)(
    each(all_inputs, rank_outside(0, 4))
)


@_binary(
    "binary.broadcast",
    requires="the inputs have the same batch unless one is a single constant, the same height and width "
    "unless both are 1 in one input, and the same channels unless one has 1",
    fix="Broadcast only along the channels, or height and width together. Store a constant at full size.",
)
def broadcast(node: Node, scope: Scope) -> Violation | None:
    left, right = node.input(0), node.input(1)
    if max(left.rank, right.rank) > 4:
        return None
    a, b = as_4d(left), as_4d(right)
    is_allowed = (
        (a[0] == b[0] or any(tensor.is_constant and tensor.size == 1 for tensor in (left, right)))
        and (a[1:3] == b[1:3] or (1, 1) in (a[1:3], b[1:3]))
        and (a[3] == b[3] or 1 in (a[3], b[3]))
    )
    return None if is_allowed else Violation(f"they are {list(left.shape)} and {list(right.shape)}")


rule(
    "constant",
    ops=[*CONVOLUTIONS, Op.FULLY_CONNECTED],
    requires="the weights, the bias and a TRANSPOSE_CONV's output shape are constant",
    fix="Freeze the weights in float32 or float16, and convert with fixed input shapes.",
    upstream=_CONVOLUTION,
)(
    each(
        by_op(
            {
                **dict.fromkeys((*BIASED_CONVOLUTIONS, Op.FULLY_CONNECTED), inputs(filter=1, bias=2)),
                Op.TRANSPOSE_CONV: inputs(filter=1, output_shape=0),
            }
        ),
        not_constant,
    )
)


@rule(
    "conv.filter",
    ops=CONVOLUTIONS,
    requires=f"the filter's height and width are at most {MAX_FILTER_SIDE}",
    fix="Split the filter, and add the results.",
    upstream=_CONVOLUTION,
)
def filter_size(node: Node, scope: Scope) -> Violation | None:
    height, width = node.input(1).shape[1], node.input(1).shape[2]
    return Violation(f"they are {height} and {width}") if max(height, width) > MAX_FILTER_SIDE else None


rule(
    "activation.sign_bit",
    ops=[*BIASED_CONVOLUTIONS, Op.FULLY_CONNECTED],
    requires="the fused activation is not SIGN_BIT",
    fix="Use another activation.",
    upstream=_CONVOLUTION,
)(activation_outside(set(Activation) - {Activation.SIGN_BIT}))
rule(
    "activation.none", ops=[*POOLS, Op.CONCATENATION], requires="there is no fused activation", fix=_OWN_NODE
)(activation_outside([Activation.NONE]))

_dense("fully_connected.bias", requires="the bias is float32 or float16", fix=USE_FLOATS)(
    when(_is_float, each(inputs(bias=2), dtype_outside(FLOATS)))
)
_dense("fully_connected.weights_format", requires="the weights are not shuffled", fix=USE_FLOATS)(
    shuffled_weights
)


@_dense(
    "fully_connected.one_row",
    requires="the input is one row: every axis but the last has length 1",
    fix="Use a batch of 1. For a sequence or an image, use a 1x1 CONV_2D instead.",
)
def one_row(node: Node, scope: Scope) -> Violation | None:
    source = node.input(0)
    return None if source.shape[-1] == source.size else Violation(f"it is {list(source.shape)}")


rule("softmax.beta", ops=[Op.SOFTMAX], requires="beta is 1", fix="Multiply the input by beta first.")(
    beta_not_one
)

_GLOBAL_POOL = "Average with keepdims=True over the height and width of a rank-4 tensor, and flatten last."


@_mean("mean.keep_dims", requires="keep_dims is on", fix=_GLOBAL_POOL)
def keep_dims(node: Node, scope: Scope) -> Violation | None:
    return None if node.options.keep_dims else Violation("it is off")


@_mean(
    "mean.axes",
    requires="the input has rank 4, and the axes are a constant list of only the height and the width",
    fix=_GLOBAL_POOL,
)
def mean_axes(node: Node, scope: Scope) -> Violation | None:
    source, listed = node.input(0), node.input(1)
    if source.rank != 4:
        return Violation(f"the input has rank {source.rank}")
    if (axes := integers(listed)) is None:
        return Violation(f"the list {not_constant(listed, scope) or f'is {listed.dtype}'}")
    if not listed.rank:
        return Violation("the axis is a scalar, and the delegate reads a length that it does not have")
    return None if {axis % 4 for axis in axes} <= {1, 2} else Violation(f"they are {axes}")
