"""Several nodes that spell out one op."""

import math
from dataclasses import replace

import numpy as np

from delegatebench.analysis.facts import with_tensors
from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Activation, Array, DType, Node, Op, Padding, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, require_no_activation, same_type
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.sizes.extents import (
    Open,
    inserted,
    total,
)

MOST_TRACED_VALUES = 1 << 24
_REPEATING = (*VIEWS, Op.PACK, Op.CONCATENATION, Op.TILE, Op.BROADCAST_TO, Op.GATHER)
_COPYING = (Op.MIRROR_PAD, Op.RESIZE_NEAREST_NEIGHBOR)
_NOT_NEGATIVE = (Op.RELU, Op.RELU6, Op.RELU_0_TO_1, Op.ABS, Op.SQUARE, Op.EXP, Op.LOGISTIC)


def traced(chain: list[Node], draft: Draft) -> Array:
    """For each value that the chain returns, its position in the first node's input."""
    source = chain[0].input(0)
    require(all(node.output.size <= MOST_TRACED_VALUES for node in chain), "it has over 2^24 values")
    require(all(same_type(node.output, source) for node in chain), "the scale changes on the way")
    positions = np.arange(source.size, dtype=np.int32).reshape(source.shape)
    for node in chain:
        require_no_activation(node)
        data = {node.input(0).index, node.output.index}

        def retyped(tensor: Tensor, data: set[int] = data) -> Tensor:
            return replace(tensor, dtype=DType.INT32, quantization=None) if tensor.index in data else tensor

        recognise(
            node.op not in (Op.PACK, Op.CONCATENATION) or {t.index for t in node.present_inputs} <= data
        )
        (positions,) = draft.computed(with_tensors(node, retyped), {node.input(0).index: positions})
    return positions


@rewrite(
    "upsampling.resize",
    ops=[Op.RESHAPE],
    pattern="Copies and reshapes above rank 4 that repeat each pixel of an image",
    replacement="RESIZE_NEAREST_NEIGHBOR",
    trigger=Trigger.PATTERN,
)
def upsampling(node: Node, draft: Draft) -> Tensor:
    chain = [node]
    while chain[0].input(0).rank > 4:
        chain.insert(0, draft.absorb(chain[0].input(0), *_REPEATING))
    image, shape = chain[0].input(0), node.output.shape
    recognise(image.rank == len(shape) == 4 and image.size and shape != image.shape)
    rows, columns = shape[1] // image.shape[1], shape[2] // image.shape[2]
    pixels = np.arange(image.size).reshape(image.shape)
    repeated = pixels.repeat(rows, 1).repeat(columns, 2)
    require(np.array_equal(traced(chain, draft), repeated), "the copies do not repeat each pixel")
    if (earlier := draft.producer(image, Op.RESIZE_NEAREST_NEIGHBOR)) and earlier.index >= len(
        draft.workspace.graph.nodes
    ):
        image = draft.absorb(image).input(0)  # This rewrite made it, for the other axis.
        rows, columns = shape[1] // image.shape[1], shape[2] // image.shape[2]
    # Half-pixel centres keep float rounding away from the edges of pixels. A power of two has no rounding.
    is_exact = all(factor & (factor - 1) == 0 for factor in (rows, columns))
    inputs = [image, draft.integers(shape[1:3])]
    return draft.op(
        Op.RESIZE_NEAREST_NEIGHBOR, inputs, draft.tensor(node.output), half_pixel_centers=not is_exact
    )


@rewrite(
    "dilation.convolution",
    ops=[Op.BATCH_TO_SPACE_ND],
    pattern="SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND, in one or two dimensions",
    replacement="A dilated convolution, after a PAD if that is not SAME or VALID",
    trigger=Trigger.PATTERN,
    any_size=True,
)
def dilated_convolution(node: Node, draft: Draft) -> Tensor:
    is_line = node.output.rank == 3  # Its convolution has one row or one column.

    def past_view(tensor: Tensor) -> Tensor:
        return draft.absorb(tensor, *VIEWS).input(0) if is_line else tensor

    convolution = draft.absorb(past_view(node.input(0)), Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
    spread = draft.absorb(past_view(convolution.input(0)), Op.SPACE_TO_BATCH_ND)
    options, image, block = convolution.options, spread.input(0), draft.value(node.input(1)).tolist()
    factors = options.stride_h, options.stride_w, options.dilation_h_factor, options.dilation_w_factor
    require(block == draft.value(spread.input(1)).tolist(), "the two block shapes differ")
    require(options.padding is Padding.VALID, "the convolution pads each block")
    require(set(factors) == {1}, "the convolution has a stride or a dilation of its own")
    require(same_type(image, convolution.input(0)), "the scale changes before the convolution")
    # For an open size, the converter computes paddings and crops, which must differ by the same at each one.
    tables = draft.at_other_sizes([spread.input(2), node.input(2)], max(block))
    pads, *others = ((paddings - crops).tolist() for paddings, crops in tables)
    require(all(other == pads for other in others), "its padding changes with the size")
    shape = draft.shape(node.output)
    if is_line:
        axis = 1 if draft.shape(convolution.input(0))[1] == 1 else 2
        for line, plane in ((spread.output, convolution.input(0)), (node.input(0), convolution.output)):
            require(plane.shape == inserted(line.shape, axis, 1), "its reshapes do more than add an axis")
        image, shape = draft.reshape(image, inserted(draft.shape(image), axis, 1)), inserted(shape, axis, 1)
        block.insert(axis - 1, 1)
        pads.insert(axis - 1, [0, 0])
    recognise(len(block) == 2)
    require(np.min(pads) >= 0, "it crops more than it pads")
    reaches = [
        (size - 1) * factor for size, factor in zip(convolution.input(1).shape[1:3], block, strict=True)
    ]
    is_same = pads == [[reach // 2, reach - reach // 2] for reach in reaches]
    output = draft.tensor(convolution.output, shape)
    draft.add(
        convolution.op,
        [image if is_same else zero_padded(image, pads, draft), *convolution.inputs[1:]],
        [output],
        like=convolution,
        padding=Padding.SAME if is_same else Padding.VALID,
        dilation_h_factor=block[0],
        dilation_w_factor=block[1],
    )
    return draft.reshape(output, draft.shape(node.output)) if is_line else output


def zero_padded(image: Tensor, pads: list[list[int]], draft: Draft) -> Tensor:
    if not np.any(pads):
        return image
    table = [[0, 0], *pads, [0, 0]]
    pairs = zip(draft.shape(image), table, strict=True)
    shape = tuple(total([extent, *pair]) if any(pair) else extent for extent, pair in pairs)
    return draft.op(Op.PAD, [image, draft.integers(table)], draft.tensor(image, shape))


@rewrite(
    "quantize.early",
    ops=[Op.QUANTIZE],
    pattern="Float mirror padding or nearest resizing, and then QUANTIZE",
    replacement="QUANTIZE first, unless that undoes a DEQUANTIZE. The copies are then of 8-bit values",
    trigger=Trigger.PATTERN,
    any_size=True,
)
def quantize_early(node: Node, draft: Draft) -> Tensor:
    recognise(
        node.input(0).dtype is DType.FLOAT32 and node.output.scale and node.output.dtype is not DType.INT16
    )
    copies, source = [], node.input(0)
    while draft.producer(source, *_COPYING) and len(draft.readers(source)) == 1:
        copies.append(draft.absorb(source))
        source = copies[-1].input(0)
    recognise(copies)
    earlier = draft.producer(source, Op.DEQUANTIZE)
    if earlier and same_type(earlier.input(0), node.output):
        result = draft.absorb(source).input(0)
    else:
        result = draft.again([source], draft.shape(source))
    for copy in reversed(copies):
        source, result = result, draft.tensor(result, draft.shape(copy.output))
        draft.add(copy.op, [source, copy.input(1)], [result], like=copy)
    return result


@rewrite(
    "pool.padding",
    ops=[Op.MAX_POOL_2D],
    pattern="A max pool after a PADV2 of the lowest value, as PyTorch's MaxPool2d(padding=1) becomes",
    replacement="A SAME pool, a PAD of zeros after a ReLU, or else repeated edges",
    trigger=Trigger.PATTERN,
    any_size=True,
)
def pool_padding(node: Node, draft: Draft) -> Tensor:
    pad, options = draft.absorb(node.input(0), Op.PADV2), node.options
    image, table, fill = pad.input(0), draft.value(pad.input(1)).tolist(), draft.value(pad.input(2)).item()
    dtype = image.dtype.numpy
    lowest = np.finfo(dtype).min if dtype.kind == "f" else np.iinfo(dtype).min
    require(fill <= lowest, "the padding is not the lowest value")
    require(options.padding is Padding.VALID, "the pool pads again")
    require(table[0] == table[3] == [0, 0], "the batch or the channels are padded")
    require(same_type(image, pad.output), "the padding changes the scale")
    windows, strides = (options.filter_height, options.filter_width), (options.stride_h, options.stride_w)
    pads, is_same = [], True
    for axis, window, stride in zip((1, 2), windows, strides, strict=True):
        size, count, (before, after) = draft.shape(image)[axis], node.output.shape[axis], table[axis]
        require(max(before, after) < window, "a window holds nothing but padding")
        if isinstance(size, Open):  # With a stride, what SAME pads depends on the size.
            pads.append([before, after])
            is_same &= stride == 1 and [before, after] == [(window - 1) // 2, window // 2]
        else:
            needed = max(0, (count - 1) * stride + window - size)
            pads.append([before, max(0, needed - before)])
            is_same &= count == math.ceil(size / stride) and before == needed // 2
    if is_same:
        return draft.again([image], padding=Padding.SAME)
    if is_not_negative(image, draft):
        return draft.again([zero_padded(image, pads, draft)])
    for axis, (before, after) in enumerate(pads, 1):
        first = [draft.take(image, axis, 0, 1)] if before else []
        last = [draft.take(image, axis, -1, 1)] if after else []
        image = draft.concatenate([*first * before, image, *last * after], axis)
    return draft.again([image])


def is_not_negative(tensor: Tensor, draft: Draft) -> bool:
    node = draft.producer(tensor)
    if node and node.op in (*VIEWS, Op.TRANSPOSE):
        return is_not_negative(node.input(0), draft)
    activation = node and node.options.fields.get("fused_activation_function")
    return bool(node and (node.op in _NOT_NEGATIVE or activation in (Activation.RELU, Activation.RELU6)))
