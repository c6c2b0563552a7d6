"""Convolutions whose few output channels leave a CPU's vector lanes idle."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from delegatebench.analysis.shapes.elementwise import BROADCASTING
from delegatebench.model import Activation, Array, Node, Op, Padding, Quantization, Tensor
from delegatebench.model.custom_ops import MAX_UNPOOL, TRANSPOSE_CONV_BIAS, MediaPipeOptions
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.families.layers import zeros_for_bias
from delegatebench.rewrite.families.patterns import zero_padded
from delegatebench.rewrite.preconditions import OpenSizeError, recognise, require
from delegatebench.rewrite.sizes.extents import fixed, fixed_shape, product, stored_shape

_MOST_STEPS = 0.75  # As a share of those before.
_CROPPING = 1.25  # What padding the row and cutting the surplus columns is taken to cost.


def _restacked(tensor: Tensor, copies: int, arrange: Callable[[Array], Array], draft: Draft) -> Tensor:
    """Weights or a bias for that many copies of the output channels, stored in the same type."""
    if unpacking := draft.producer(tensor, Op.DEQUANTIZE):
        stored = _restacked(unpacking.input(0), copies, arrange, draft)
        return draft.copy(unpacking, [stored], draft.tensor(tensor, stored.shape))
    require(tensor.is_constant, "its weights are computed at run time")
    require(not tensor.sparsity and not tensor.block_quantization, "its weights are sparse or in blocks")
    if (old := tensor.quantization) and old.per_channel:
        require(old.axis == 0 and not old.zero_points.any(), "its weights are not symmetric in each channel")
        tensor = replace(tensor, quantization=Quantization.of(np.tile(old.scales, copies), axis=0))
    return draft.constant(arrange(tensor.value()), tensor)


def _repeated_bias(bias: Tensor | None, copies: int, draft: Draft) -> Tensor | None:
    return bias and _restacked(bias, copies, lambda values: np.tile(values, copies), draft)


def _side_by_side(weights: Tensor, copies: int, stride: int, draft: Draft) -> Tensor:
    """Each copy of the filters is one stride further along a wider window."""
    unpacking = draft.producer(weights, Op.DEQUANTIZE)
    zero = (unpacking.input(0) if unpacking else weights).zero_point

    def arrange(values: Array) -> Array:
        margins = ((copy * stride, (copies - 1 - copy) * stride) for copy in range(copies))
        return np.concatenate(
            [np.pad(values, [(0, 0), (0, 0), each, (0, 0)], constant_values=zero) for each in margins]
        )

    key, shared = ("side by side", weights.index, copies, stride), draft.workspace.shared
    result = shared.get(key) or _restacked(weights, copies, arrange, draft)
    if result.is_constant:
        shared[key] = result
    return result


def _same_padding(length: int, count: int, window: int, stride: int) -> list[int]:
    needed = max(0, (count - 1) * stride + window - length)
    return [needed // 2, needed - needed // 2]


def columns_as_channels(lanes: int, node: Node, draft: Draft) -> Tensor:
    image, weights, options = node.input(0), node.input(1), node.options
    (channels, height, window, depth), stride = fixed_shape(draft.shape(weights)), options.stride_w
    recognise(2 * channels <= lanes and window > stride and depth == image.shape[3])
    require(options.dilation_w_factor == 1, "it is dilated along its rows")
    batch, rows, columns, _ = draft.shape(node.output)
    width, columns = fixed(draft.shape(image)[2]), fixed(columns)

    def steps(copies: int) -> float:
        """Along one row of the image. Each step fills the lanes once."""
        count: int = math.ceil(columns / copies) * (window + (copies - 1) * stride)
        return count * _CROPPING if columns % copies else count

    copies = min(range(1, lanes // channels + 1), key=steps)
    require(steps(copies) <= _MOST_STEPS * steps(1), "it would save little work")
    groups, wider, padding = math.ceil(columns / copies), window + (copies - 1) * stride, options.padding
    if columns % copies:  # Otherwise SAME and VALID pad as they did.
        pads = [[0, 0], [0, 0]]
        if padding is Padding.SAME:
            reach = (height - 1) * options.dilation_h_factor + 1
            pads = [
                _same_padding(fixed(draft.shape(image)[1]), fixed(rows), reach, options.stride_h),
                _same_padding(width, columns, window, stride),
            ]
        pads[1][1] = max(0, (groups - 1) * copies * stride + wider - width - pads[1][0])
        image, padding = zero_padded(image, pads, draft), Padding.VALID
    inputs = [
        image,
        _side_by_side(weights, copies, stride, draft),
        _repeated_bias(node.optional_input(2), copies, draft),
    ]
    result = draft.again(
        inputs, (batch, rows, groups, copies * channels), padding=padding, stride_w=copies * stride
    )
    result = draft.reshape(result, (batch, rows, groups * copies, channels))
    return draft.take(result, 2, 0, columns)


def _declare(lanes: int) -> None:
    rewrite(
        f"conv.lanes_{lanes}",
        ops=[Op.CONV_2D],
        pattern=f"CONV_2D with up to {lanes // 2} output channels, whose windows overlap along a row",
        replacement=f"One that computes neighbouring columns as up to {lanes} channels, and a RESHAPE",
        exactness="rounding",
        trigger=Trigger.SPEED,
        any_size=True,
    )(lambda node, draft: columns_as_channels(lanes, node, draft))


_declare(16)  # XNNPACK computes that many float32 channels at once with AVX2,
_declare(32)  # and that many with AVX-512.


def _is_upsampled(image: Tensor, factor: int, draft: Draft) -> bool:
    """Whether its height and width are multiples of the factor at every size."""
    pending, seen = [image], set[int]()
    while pending:
        node = draft.producer(pending.pop(), Op.DEPTH_TO_SPACE, MAX_UNPOOL, *BROADCASTING)
        if not node or node.index in seen:
            continue
        seen.add(node.index)
        if node.op in BROADCASTING:
            pending += node.present_inputs
        elif node.op is Op.DEPTH_TO_SPACE and node.options.block_size == factor:
            return True
        elif node.kind == MAX_UNPOOL:
            options = MediaPipeOptions.of(node)
            if options.filter_height == options.filter_width == factor:
                return True
    return False


@rewrite(
    "transpose_conv.depth_to_space",
    ops=[Op.TRANSPOSE_CONV, TRANSPOSE_CONV_BIAS],
    pattern="A transposed convolution whose square kernel equals its stride, MediaPipe's included",
    replacement="A 1x1 convolution and DEPTH_TO_SPACE",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def transposed_as_depth_to_space(node: Node, draft: Draft) -> Tensor:
    is_builtin, weights = node.op is Op.TRANSPOSE_CONV, node.input(1)
    options = node.options if is_builtin else MediaPipeOptions.of(node)
    image, bias = node.input(2 if is_builtin else 0), node.optional_input(3 if is_builtin else 2)
    (channels, *window, depth), block = fixed_shape(draft.shape(weights)), options.stride_w
    recognise(window == [block, block] and options.stride_h == block > 1)
    batch, height, width, _ = draft.shape(image)
    shape = (batch, product([height, block]), product([width, block]), channels)
    require(stored_shape(shape) == node.output.shape, "its result is cropped or padded")
    if is_builtin and shape != draft.shape(node.output):  # Its result has the shape that it is given.
        raise OpenSizeError
    if not is_builtin and options.padding is Padding.SAME and not _is_upsampled(image, block, draft):
        fixed_shape([height, width])  # It crops where the stride does not divide them.
    copies = block * block
    filters = _restacked(
        weights, copies, lambda values: values.transpose(1, 2, 0, 3).reshape(-1, 1, 1, depth), draft
    )
    spread = draft.op(
        Op.CONV_2D,
        [
            image,
            filters,
            _repeated_bias(bias, copies, draft) or zeros_for_bias(image, filters, copies * channels, draft),
        ],
        draft.tensor(node.output, (batch, height, width, copies * channels)),
        padding=Padding.VALID,
        stride_h=1,
        stride_w=1,
        fused_activation_function=options.fused_activation_function if is_builtin else Activation.NONE,
    )
    return draft.op(Op.DEPTH_TO_SPACE, [spread], draft.tensor(node.output), block_size=block)
