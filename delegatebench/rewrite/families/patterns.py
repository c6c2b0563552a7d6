"""Several nodes that spell out one op."""

import math
from dataclasses import replace

import numpy as np

from delegatebench.analysis.facts import with_tensors
from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Activation, Array, DType, Node, Op, Padding, Shape, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, require, same_type

MOST_TRACED_VALUES = 1 << 24
_REPEATING = (*VIEWS, Op.PACK, Op.CONCATENATION, Op.TILE, Op.BROADCAST_TO, Op.GATHER)
_COPYING = (Op.MIRROR_PAD, Op.RESIZE_NEAREST_NEIGHBOR)
_NOT_NEGATIVE = (Op.RELU, Op.RELU6, Op.RELU_0_TO_1, Op.ABS, Op.LOGISTIC)


def traced(chain: list[Node], draft: Draft) -> Array:
    """For each value that the chain returns, its position in the first node's input."""
    source = chain[0].input(0)
    require(all(node.output.size <= MOST_TRACED_VALUES and same_type(node.output, source) for node in chain))
    positions = np.arange(source.size, dtype=np.int32).reshape(source.shape)
    for node in chain:
        require(not node.options.fields.get("fused_activation_function"))
        data = {node.input(0).index, node.output.index}

        def retyped(tensor: Tensor, data: set[int] = data) -> Tensor:
            return replace(tensor, dtype=DType.INT32, quantization=None) if tensor.index in data else tensor

        require(node.op not in (Op.PACK, Op.CONCATENATION) or {t.index for t in node.present_inputs} <= data)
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
    require(
        image.rank == len(shape) == 4
        and image.size
        and shape != image.shape
        and not draft.has_open_shape(image)
    )
    rows, columns = shape[1] // image.shape[1], shape[2] // image.shape[2]
    pixels = np.arange(image.size).reshape(image.shape)
    require(np.array_equal(traced(chain, draft), pixels.repeat(rows, 1).repeat(columns, 2)))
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
    needs_shapes=False,
)
def dilated_convolution(node: Node, draft: Draft) -> Tensor:
    is_line = node.output.rank == 3  # Its convolution has one row or one column.

    def past_view(tensor: Tensor) -> Tensor:
        return draft.absorb(tensor, *VIEWS).input(0) if is_line else tensor

    convolution = draft.absorb(past_view(node.input(0)), Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
    spread = draft.absorb(past_view(convolution.input(0)), Op.SPACE_TO_BATCH_ND)
    options, image, block = convolution.options, spread.input(0), draft.value(node.input(1)).tolist()
    factors = options.stride_h, options.stride_w, options.dilation_h_factor, options.dilation_w_factor
    require(
        block == draft.value(spread.input(1)).tolist()
        and options.padding is Padding.VALID
        and set(factors) == {1}
    )
    require(same_type(image, convolution.input(0)))
    # For an open size, the converter computes paddings and crops, which must differ by the same at each one.
    tables = draft.at_other_sizes([spread.input(2), node.input(2)], max(block))
    pads, *others = ((paddings - crops).tolist() for paddings, crops in tables)
    require(all(other == pads for other in others))
    shape = node.output.shape
    if is_line:
        axis = 1 if convolution.input(0).shape[1] == 1 else 2
        require(convolution.input(0).shape == _inserted(spread.output.shape, axis))
        require(convolution.output.shape == _inserted(node.input(0).shape, axis))
        image, shape = draft.reshape(image, _inserted(image.shape, axis)), _inserted(shape, axis)
        block.insert(axis - 1, 1)
        pads.insert(axis - 1, [0, 0])
    require(len(block) == 2 and np.min(pads) >= 0)
    reaches = [
        (size - 1) * factor for size, factor in zip(convolution.input(1).shape[1:3], block, strict=True)
    ]
    is_same = pads == [[reach // 2, reach - reach // 2] for reach in reaches]
    output = draft.tensor(replace(convolution.output, shape_signature=None), shape)
    draft.add(
        convolution.op,
        [image if is_same else _padded(image, pads, draft), *convolution.inputs[1:]],
        [output],
        like=convolution,
        padding=Padding.SAME if is_same else Padding.VALID,
        dilation_h_factor=block[0],
        dilation_w_factor=block[1],
    )
    return draft.reshape(output, node.output.shape) if is_line else output


def _inserted(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], 1, *shape[axis:])


def _padded(image: Tensor, pads: list[list[int]], draft: Draft) -> Tensor:
    if not np.any(pads):
        return image
    table = [[0, 0], *pads, [0, 0]]
    shape = tuple(extent + sum(pair) for extent, pair in zip(image.shape, table, strict=True))
    return draft.op(Op.PAD, [image, draft.integers(table)], draft.tensor(image, shape))


@rewrite(
    "quantize.early",
    ops=[Op.QUANTIZE],
    pattern="Float mirror padding or nearest resizing, and then QUANTIZE",
    replacement="QUANTIZE first, unless that undoes a DEQUANTIZE. The copies are then of 8-bit values",
    trigger=Trigger.PATTERN,
)
def quantize_early(node: Node, draft: Draft) -> Tensor:
    require(
        node.input(0).dtype is DType.FLOAT32 and node.output.scale and node.output.dtype is not DType.INT16
    )
    copies, source = [], node.input(0)
    while draft.producer(source, *_COPYING) and len(draft.readers(source)) == 1:
        copies.append(draft.absorb(source))
        source = copies[-1].input(0)
    require(copies and not draft.has_open_shape(source))
    earlier = draft.producer(source, Op.DEQUANTIZE)
    if earlier and same_type(earlier.input(0), node.output):
        result = draft.absorb(source).input(0)
    else:
        result = draft.again([source], source.shape)
    for copy in reversed(copies):
        source, result = result, draft.tensor(result, copy.output.shape)
        draft.add(copy.op, [source, copy.input(1)], [result], like=copy)
    return result


@rewrite(
    "pool.padding",
    ops=[Op.MAX_POOL_2D],
    pattern="A max pool after a PADV2 of the lowest value, as PyTorch's MaxPool2d(padding=1) becomes",
    replacement="A SAME pool, a PAD of zeros after a ReLU, or else repeated edges",
    trigger=Trigger.PATTERN,
)
def pool_padding(node: Node, draft: Draft) -> Tensor:
    pad, options = draft.absorb(node.input(0), Op.PADV2), node.options
    image, table, fill = pad.input(0), draft.value(pad.input(1)).tolist(), draft.value(pad.input(2)).item()
    dtype = image.dtype.numpy
    require(fill <= (np.finfo(dtype).min if dtype.kind == "f" else np.iinfo(dtype).min))
    require(
        options.padding is Padding.VALID and table[0] == table[3] == [0, 0] and same_type(image, pad.output)
    )
    windows, strides = (options.filter_height, options.filter_width), (options.stride_h, options.stride_w)
    pads, is_same = [], True
    for axis, window, stride in zip((1, 2), windows, strides, strict=True):
        size, count, (before, after) = image.shape[axis], node.output.shape[axis], table[axis]
        require(max(before, after) < window)  # So every window holds a real value.
        needed = max(0, (count - 1) * stride + window - size)
        pads.append([before, max(0, needed - before)])
        is_same = is_same and count == math.ceil(size / stride) and before == needed // 2
    if is_same:
        return draft.again([image], padding=Padding.SAME)
    if _is_not_negative(image, draft):
        return draft.again([_padded(image, pads, draft)])
    for axis, (before, after) in enumerate(pads, 1):
        first = [draft.take(image, axis, 0, 1)] if before else []
        last = [draft.take(image, axis, image.shape[axis] - 1, 1)] if after else []
        image = draft.concatenate([*first * before, image, *last * after], axis)
    return draft.again([image])


def _is_not_negative(tensor: Tensor, draft: Draft) -> bool:
    node = draft.producer(tensor)
    if node and node.op in (*VIEWS, Op.TRANSPOSE):
        return _is_not_negative(node.input(0), draft)
    activation = node and node.options.fields.get("fused_activation_function")
    return bool(node and (node.op in _NOT_NEGATIVE or activation in (Activation.RELU, Activation.RELU6)))
