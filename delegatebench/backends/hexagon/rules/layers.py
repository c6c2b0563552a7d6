"""Rules on convolutions, dense layers, pools and fused activations."""

from delegatebench.backends.checks import (
    RELU_FAMILY,
    activation_outside,
    listed,
    no_options,
    shuffled_weights,
)
from delegatebench.backends.rules import Fix, Scope, Violation
from delegatebench.model import Activation, Node, Op, Padding

from ..ops import RULES, SOURCE

MAX_STRIDE = 3
MIN_DEPTHWISE_FILTER_HEIGHT = 2
MAX_SAME_POOL_FILTER = 12


def strides(node: Node) -> tuple[int, int]:
    return node.options.stride_h, node.options.stride_w


def dilations(node: Node) -> tuple[int, int]:
    return node.options.dilation_h_factor, node.options.dilation_w_factor


RULES.rule(
    "activation",
    ops=[Op.ADD, Op.SUB, Op.MUL, Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED],
    requires=f"the fused activation is {listed(activation.name for activation in RELU_FAMILY)}",
    fix="Apply the activation as an op of its own.",
)(activation_outside(RELU_FAMILY))

RULES.rule(
    "activation.none",
    ops=[Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_NORMALIZATION],
    requires="no activation is fused",
    fix="Move the activation before the op, where it fuses into the layer that feeds it.",
)(activation_outside([Activation.NONE]))


@RULES.rule(
    "conv.stride",
    ops=[Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV],
    requires=f"strides are at most {MAX_STRIDE}",
    fix="Split the stride over two layers, or follow a smaller stride with a pool or a resize.",
)
def conv_stride(node: Node, scope: Scope) -> Violation | None:
    return Violation(f"strides are {strides(node)}") if max(strides(node)) > MAX_STRIDE else None


@RULES.rule(
    "conv.dilation",
    ops=[Op.CONV_2D],
    requires="the convolution is not dilated",
    fix="Use a dilated DEPTHWISE_CONV_2D followed by a 1x1 CONV_2D.",
)
def conv_dilation(node: Node, scope: Scope) -> Violation | None:
    return None if dilations(node) == (1, 1) else Violation(f"dilations are {dilations(node)}")


RULES.rule(
    "transpose_conv.padding",
    ops=[Op.TRANSPOSE_CONV],
    requires="the padding is SAME or VALID",
    fix="Convert the model again.",
)(no_options)


@RULES.rule(
    "depthwise.dilation",
    ops=[Op.DEPTHWISE_CONV_2D],
    requires="a dilated depthwise convolution has strides of 1",
    fix="Dilate at stride 1, then subsample with a pool.",
)
def depthwise_dilation(node: Node, scope: Scope) -> Violation | None:
    if dilations(node) != (1, 1) and strides(node) != (1, 1):
        return Violation(f"dilations are {dilations(node)} and strides {strides(node)}")
    return None


@RULES.rule(
    "depthwise.multiplier",
    ops=[Op.DEPTHWISE_CONV_2D],
    requires="the depth multiplier is 1, unless the input has one channel and there is no dilation",
    fix="Widen with a 1x1 CONV_2D first, then use a depth multiplier of 1.",
)
def depth_multiplier(node: Node, scope: Scope) -> Violation | None:
    multiplier, image = node.options.depth_multiplier, node.input(0)
    if multiplier == 1 or (dilations(node) == (1, 1) and image.shape[3:] == (1,)):
        return None
    return Violation(f"it is {multiplier}, on {image.type_text} with dilations {dilations(node)}")


@RULES.rule(
    "depthwise.filter_height",
    ops=[Op.DEPTHWISE_CONV_2D],
    requires=f"the filter is at least {MIN_DEPTHWISE_FILTER_HEIGHT} rows high",
    fix="Lay a 1-D signal along the height rather than the width, or pad the filter with rows of zeros.",
)
def depthwise_filter_height(node: Node, scope: Scope) -> Violation | None:
    weights = node.input(1)
    if weights.rank >= 2 and weights.shape[1] < MIN_DEPTHWISE_FILTER_HEIGHT:
        return Violation(f"its height is {weights.shape[1]}")
    return None


@RULES.rule(
    "build.channel_bias",
    ops=[Op.CONV_2D, Op.DEPTHWISE_CONV_2D],
    requires="per-channel weights have one bias for each scale",
    fix="Give the layer a bias, even of zeros.",
    upstream=f"{SOURCE}/builders/conv_2d_helpers.cc: ProcessPerChannelQuantizedBias",
    fails_later=True,
)
def channel_bias(node: Node, scope: Scope) -> Violation | None:
    quantization, bias = node.input(1).quantization, node.optional_input(2)
    biases = bias.size if bias else 0
    if quantization and quantization.per_channel and biases != len(quantization.scales):
        return Violation(f"there are {len(quantization.scales)} scales and {biases} biases")
    return None


@RULES.rule(
    "fully_connected.per_tensor",
    ops=[Op.FULLY_CONNECTED],
    requires="the weights have a single scale",
    fix=Fix(
        "Set the converter's _experimental_disable_per_channel_quantization_for_dense_layers, "
        "or use a 1x1 CONV_2D.",
        pytorch="Quantize FULLY_CONNECTED with TENSORWISE granularity, or use a 1x1 Conv2d.",
    ),
)
def dense_scales(node: Node, scope: Scope) -> Violation | None:
    weights = node.input(1)
    if weights.block_quantization:
        return Violation("they are quantized in blocks")
    if weights.quantization and weights.quantization.per_channel:
        return Violation(f"they have {len(weights.quantization.scales)}, one per channel")
    return None


@RULES.rule(
    "fully_connected.keep_num_dims",
    ops=[Op.FULLY_CONNECTED],
    requires="keep_num_dims is off",
    fix="Reshape the input to rank 2 before the layer, or use a 1x1 CONV_2D.",
)
def dense_keeps_rank(node: Node, scope: Scope) -> Violation | None:
    return Violation(f"it is on, for {node.input(0).type_text}") if node.options.keep_num_dims else None


RULES.rule(
    "fully_connected.weights_format",
    ops=[Op.FULLY_CONNECTED],
    requires="the weights are in the default format",
    fix="Convert without shuffled weights.",
)(shuffled_weights)


@RULES.rule(
    "max_pool.filter",
    ops=[Op.MAX_POOL_2D],
    requires=f"a filter with SAME padding is at most {MAX_SAME_POOL_FILTER} on each side",
    fix="Chain smaller pools: three 5x5 pools at stride 1 equal one of 13x13.",
)
def max_pool_filter(node: Node, scope: Scope) -> Violation | None:
    height, width = node.options.filter_height, node.options.filter_width
    if node.options.padding is Padding.SAME and max(height, width) > MAX_SAME_POOL_FILTER:
        return Violation(f"it is {height}x{width}")
    return None


@RULES.rule(
    "sum.never",
    ops=[Op.SUM],
    requires="the delegate has the op switched on",
    fix="Use MEAN, and fold the number of elements into the next layer's weights.",
)
def never_sum(node: Node, scope: Scope) -> Violation | None:
    return Violation("it refuses every SUM")
