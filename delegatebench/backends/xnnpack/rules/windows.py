"""The geometry of convolutions, pools and RESIZE_BILINEAR."""

from delegatebench.backends import checks
from delegatebench.backends.checks import each, first_of, inputs, integers, joined, shape_outside
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import Node, Op, Padding, Shape, Tensor

from ..ops import CONVOLUTIONS, POOLS, RULES, at, observed
from .tensors import activations, bias_of, input_of

RULES.rule(
    "window.positive",
    ops=[Op.CONV_2D, Op.DEPTHWISE_CONV_2D, *POOLS],
    requires="strides, dilations, pool sizes and the depth multiplier are positive",
    fix="Convert the model again, so that these options are stored.",
    upstream=at("CheckConvolutionParams, CheckDepthwiseConvolutionParams, CheckPoolingParams"),
)(checks.positive_options(*checks.WINDOW_OPTIONS, "depth_multiplier"))


def _bias(node: Node) -> list[tuple[str, Tensor]]:
    return [("the bias", bias)] if (bias := bias_of(node)) else []


RULES.rule(
    "conv.shape",
    ops=CONVOLUTIONS,
    requires="the input, the filter and the output have rank 4, the bias has rank 1, and none is empty",
    fix=checks.FIXED_SHAPES,
    upstream=at("CheckTensorShape"),
)(
    first_of(
        each(joined(activations, inputs(filter=1)), shape_outside(4, 4)), each(_bias, shape_outside(1, 1))
    )
)


@RULES.rule(
    "conv.channels",
    ops=CONVOLUTIONS,
    requires="the filter's channels fit the input's, and the depth multiplier",
    fix="Convert with a fixed number of input channels.",
    upstream=at("VisitConv2DNode, CheckDepthwiseConvolutionParams, VisitTransposeConvNode"),
)
def channels(node: Node, scope: Scope) -> Violation | None:
    given, filtered = input_of(node).shape[3], node.input(1).shape[3]
    if node.op is Op.DEPTHWISE_CONV_2D:
        multiplier = node.options.depth_multiplier
        uneven = multiplier > 0 and filtered % multiplier
        return Violation(f"it has {filtered}, with a multiplier of {multiplier}") if uneven else None
    fits = given >= filtered if node.op is Op.CONV_2D else given == filtered
    return None if fits else Violation(f"it has {filtered} and the input has {given}")


@RULES.rule(
    "transpose_conv.output_shape",
    ops=[Op.TRANSPOSE_CONV],
    requires="the output shape has four values, the last being the filter's output channels",
    fix=checks.FIXED_SHAPES,
    upstream=at("VisitTransposeConvNode"),
)
def output_shape(node: Node, scope: Scope) -> Violation | None:
    shape = integers(node.input(0))
    if shape is None or (node.input(0).shape == (4,) and shape[3] == node.input(1).shape[0]):
        return None
    return Violation(f"it is {shape}, for a filter of shape {list(node.input(1).shape)}")


TRANSPOSED_GEOMETRY = (
    "the filter fits in the output under VALID padding, and that under SAME strides do not exceed the filter "
    "and lead from the output's size back to the input's"
)


def transposed_geometry(
    padding: Padding, strides: Shape, source: Shape, filter: Shape, result: Shape
) -> Violation | None:
    """Shapes are NHWC."""
    for axis, stride in zip((1, 2), strides, strict=True):
        name, taps, size = ("height", "width")[axis - 1], filter[axis], result[axis]
        if padding is Padding.VALID:
            if taps > size:
                return Violation(f"the filter's {name} is {taps} and the output's is {size}")
        elif stride > taps:
            return Violation(f"the stride is {stride} and the filter's {name} is {taps}")
        elif stride <= 0 or -(-size // stride) != source[axis]:
            return Violation(f"a {name} of {source[axis]} becomes {size} at stride {stride}")
    return None


@RULES.rule(
    "transpose_conv.geometry",
    ops=[Op.TRANSPOSE_CONV],
    requires=TRANSPOSED_GEOMETRY,
    fix="Use a filter at least as large as the stride, or RESIZE_BILINEAR followed by CONV_2D.",
    upstream=at("CalculateTransposeConvPaddings"),
)
def transpose_conv_geometry(node: Node, scope: Scope) -> Violation | None:
    if (shape := integers(node.input(0))) is None:
        return None
    strides = (node.options.stride_h, node.options.stride_w)
    return transposed_geometry(
        node.options.padding, strides, node.input(2).shape, node.input(1).shape, tuple(shape)
    )


@RULES.rule(
    "pool.stride",
    ops=POOLS,
    requires="strides do not exceed the pool's size",
    fix="Use a pool at least as large as its stride; to subsample, use a strided 1x1 convolution.",
    upstream=at("CheckPoolingParams"),
)
def pool_stride(node: Node, scope: Scope) -> Violation | None:
    pool = node.options
    if pool.stride_h > pool.filter_height > 0 or pool.stride_w > pool.filter_width > 0:
        size = f"{pool.filter_height}x{pool.filter_width}"
        return Violation(f"they are {pool.stride_h}x{pool.stride_w} for a {size} pool")
    return None


def _resize_size(node: Node, scope: Scope) -> Violation | None:
    size = integers(node.input(1))
    if size is not None and (node.input(1).shape != (2,) or size[0] <= 0):
        return Violation(f"the size is {node.input(1).value().tolist()}")
    return None


RULES.rule(
    "resize.shape",
    ops=[Op.RESIZE_BILINEAR],
    requires="the input and the output have rank 4 and are not empty, and the size is a height and a width",
    fix=checks.FIXED_SHAPES,
    upstream=observed("VisitResizeBilinearNode"),
)(first_of(each(activations, shape_outside(4, 4)), _resize_size))
