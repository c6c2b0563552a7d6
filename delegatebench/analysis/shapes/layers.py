"""Convolutions, pools, matrix products, recurrent layers and the custom layers that we know."""

from math import prod

from delegatebench.analysis.shapes.site import (
    ContradictionError,
    Rule,
    ShapeSite,
    broadcast,
    divided,
    each,
    listed,
)
from delegatebench.kernels.linear.geometry import Axis, spread_extent
from delegatebench.model import Op, OpKind, Padding, Shape, custom_ops


def _slide(axis: Axis) -> int:
    if axis.padding is not Padding.SAME and 0 < axis.extent < axis.width:
        raise ContradictionError(f"has a window of {axis.width}, wider than its input's {axis.extent}")
    return axis.count


def _slid(site: ShapeSite, image: Shape, windows: Shape) -> Shape:
    """How often the window fits along each spatial axis of a channels-last image."""
    fields, padding = site.options.fields, site.options.padding
    return tuple(
        _slide(
            Axis(extent, taps, fields[f"stride_{axis}"], fields.get(f"dilation_{axis}_factor", 1), padding)
        )
        for extent, taps, axis in zip(image[1:-1], windows, "dhw"[-len(windows) :], strict=True)
    )


def _convolved(site: ShapeSite, windows: Shape, channels: int) -> Shape:
    return (site.shape(0)[0], *_slid(site, site.shape(0), windows), channels)


def _require_channels(fits: bool, found: int, weights: Shape) -> None:
    if not fits:
        raise ContradictionError(f"gets {found} channels, which do not fit weights of shape {list(weights)}")


def _conv_2d(site: ShapeSite) -> Shape:
    channels, weights = site.shape(0)[-1], site.shape(1)
    _require_channels(channels % weights[3] == 0 == weights[0] % (channels // weights[3]), channels, weights)
    return _convolved(site, weights[1:3], weights[0])


def _depthwise_conv_2d(site: ShapeSite) -> Shape:
    channels, weights = site.shape(0)[-1], site.shape(1)
    _require_channels(weights[3] % channels == 0, channels, weights)
    return _convolved(site, weights[1:3], weights[3])


def _conv_3d(site: ShapeSite) -> Shape:
    channels, weights = site.shape(0)[-1], site.shape(1)
    _require_channels(channels == weights[3], channels, weights)
    return _convolved(site, weights[:3], weights[4])


def _transpose_conv(site: ShapeSite) -> Shape:
    target, weights, source = site.integers(0), site.shape(1), site.shape(2)
    _require_channels(source[-1] == weights[-1], source[-1], weights)
    if source[0] != target[0]:
        raise ContradictionError(f"has a fixed batch of {target[0]}, but gets {source[0]}")
    expected = _slid(site, target, weights[1:3] if site.node.op is Op.TRANSPOSE_CONV else weights[:3])
    if expected != source[1:-1]:
        raise ContradictionError(
            f"has a fixed output of {list(target)}, "
            f"for an input of size {list(expected)}, but gets {list(source[1:-1])}"
        )
    return target


def _pool(site: ShapeSite) -> Shape:
    return _convolved(site, (site.options.filter_height, site.options.filter_width), site.shape(0)[-1])


def _fully_connected(site: ShapeSite) -> list[Shape | None]:
    source, (units, depth) = site.shape(0), site.shape(1)
    if site.options.keep_num_dims:
        _require_channels(source[-1] == depth, source[-1], (units, depth))
        return [(*source[:-1], units)]
    if prod(source) % depth:
        raise ContradictionError(f"cannot cut {prod(source)} elements into rows of {depth}")
    return [(prod(source) // depth, units)]


def _batch_matmul(site: ShapeSite) -> Shape:
    left, right = site.shape(0), site.shape(1)
    rows, depth = left[-2:][:: -1 if site.options.adj_x else 1]
    right_depth, columns = right[-2:][:: -1 if site.options.adj_y else 1]
    if depth != right_depth:
        raise ContradictionError(f"cannot multiply {listed([left, right])}")
    return (*broadcast(left[:-2], right[:-2]), rows, columns)


def _steps(site: ShapeSite, weights_position: int, *widths: int) -> list[Shape | None]:
    """One output per direction, or one for both. Every state variable has a row per sequence."""
    source, weights, fields = site.shape(0), site.shape(weights_position), site.options.fields
    _require_channels(source[-1] == weights[-1], source[-1], weights)
    batch = source[1] if len(source) == 3 and fields.get("time_major") else source[0]
    for state in site.node.present_inputs:
        if state.is_variable and state.rank == 2 and state.shape[0] != batch:
            raise ContradictionError(f"keeps state for a batch of {state.shape[0]}, but gets {batch}")
    return [(*source[:-1], width) for width in ([sum(widths)] if fields.get("merge_outputs") else widths)]


def _lstm(site: ShapeSite) -> list[Shape | None]:
    if not site.options.kernel_type:
        return _steps(site, 2, site.shape(8)[-1])
    batch, (gates, depth) = site.shape(0)[0], site.shape(2)
    return [site.shape(1), site.shape(4), (batch, depth), (batch, gates)]


def _detections(site: ShapeSite) -> list[Shape | None]:
    attributes = site.node.attributes()
    boxes, scores, anchors = site.shapes()
    if not boxes[1] == scores[1] == anchors[0]:
        raise ContradictionError(
            f"has {anchors[0]} anchors, but gets {boxes[1]} boxes and {scores[1]} scores"
        )
    count = int(attributes.get("max_detections", 0) * attributes.get("max_classes_per_detection", 0))
    return [(1, count, 4), (1, count), (1, count), (1,)]


def _mediapipe_options(site: ShapeSite) -> custom_ops.MediaPipeOptions:
    options = custom_ops.MediaPipeOptions.of(site.node)
    if min(options.stride_h, options.stride_w) < 1:
        raise ContradictionError(f"has strides of {options.stride_h}x{options.stride_w} in its options")
    return options


def _transpose_conv_bias(site: ShapeSite) -> Shape:
    options = _mediapipe_options(site)
    (batch, height, width, _), (channels, window_h, window_w, _) = site.shape(0), site.shape(1)
    return (
        batch,
        spread_extent(height, window_h, options.stride_h, options.padding),
        spread_extent(width, window_w, options.stride_w, options.padding),
        channels,
    )


def _max_pool_with_argmax(site: ShapeSite) -> Shape:
    options = _mediapipe_options(site)
    (batch, height, width, channels), padding = site.shape(0), options.padding
    rows = Axis(height, options.filter_height, options.stride_h, padding=padding)
    columns = Axis(width, options.filter_width, options.stride_w, padding=padding)
    return (batch, _slide(rows), _slide(columns), channels)


def _max_unpool(site: ShapeSite) -> Shape:
    options = _mediapipe_options(site)
    batch, height, width, channels = site.shape(0)
    return (batch, height * options.filter_height, width * options.filter_width, channels)


RULES: dict[OpKind, Rule] = {
    Op.CONV_2D: _conv_2d,
    Op.DEPTHWISE_CONV_2D: _depthwise_conv_2d,
    Op.CONV_3D: _conv_3d,
    **each([Op.TRANSPOSE_CONV, Op.CONV_3D_TRANSPOSE], _transpose_conv),
    **each([Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_POOL_2D], _pool),
    Op.FULLY_CONNECTED: _fully_connected,
    Op.BATCH_MATMUL: _batch_matmul,
    Op.LSTM: _lstm,
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM: lambda site: _steps(site, 2, site.shape(8)[-1]),
    Op.BIDIRECTIONAL_SEQUENCE_LSTM: lambda site: _steps(site, 2, site.shape(8)[-1], site.shape(25)[-1]),
    **each([Op.RNN, Op.UNIDIRECTIONAL_SEQUENCE_RNN], lambda site: _steps(site, 1, site.shape(1)[0])),
    Op.BIDIRECTIONAL_SEQUENCE_RNN: lambda site: _steps(site, 1, site.shape(1)[0], site.shape(5)[0]),
    Op.SVDF: lambda site: _steps(site, 1, divided(site.shape(1)[0], site.options.rank)),
    custom_ops.DETECTION_POSTPROCESS: _detections,
    custom_ops.TRANSPOSE_CONV_BIAS: _transpose_conv_bias,
    custom_ops.MAX_POOL_WITH_ARGMAX: _max_pool_with_argmax,
    custom_ops.MAX_UNPOOL: _max_unpool,
}
