"""Convolutions whose few channels leave a CPU's vector lanes idle."""

import math
from dataclasses import dataclass, replace

import numpy as np

from delegatebench.analysis.shapes.elementwise import BROADCASTING
from delegatebench.model import Activation, Array, Node, Op, Padding, Tensor
from delegatebench.model.custom_ops import MAX_UNPOOL, TRANSPOSE_CONV_BIAS, MediaPipeOptions
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import WHOLE, Draft, recognise_float, same_type
from delegatebench.rewrite.families.layers import zeros_for_bias
from delegatebench.rewrite.families.patterns import zero_padded
from delegatebench.rewrite.preconditions import OpenSizeError, recognise, require
from delegatebench.rewrite.sizes.extents import fixed, fixed_shape, product, stored_shape
from delegatebench.rewrite.weights import as_stored, restacked

# How many output channels a CPU's kernel may compute at once. The first that applies is used.
LANES = (8, 16, 32)
_FULL_DEPTH = 8  # A kernel takes about as long for fewer input channels as for this many.
_FEW_CHANNELS = 4
_LARGE_WINDOW = 9
_MOST_COST = 0.75  # As a share of the cost before.
_CROPPING = 1.25  # What cutting off the surplus columns is taken to cost.
_LITTLE_GAIN = "it would save little work"


def _repeated_bias(bias: Tensor | None, copies: int, draft: Draft) -> Tensor | None:
    return bias and restacked(bias, copies, lambda values: np.tile(values, copies), draft)


def _pointwise(
    image: Tensor, filters: Tensor, bias: Tensor | None, output: Tensor, draft: Draft, **options: int
) -> Tensor:
    inputs = [image, filters, bias or zeros_for_bias(image, filters, filters.shape[0], draft)]
    return draft.op(Op.CONV_2D, inputs, output, padding=Padding.VALID, stride_h=1, stride_w=1, **options)


@dataclass(frozen=True)
class _Slide:
    """A convolution along one axis of its image."""

    length: int
    before: int  # The padding.
    window: int
    stride: int
    count: int  # Of results.
    copies: int = 1  # That many neighbouring results become channels,
    fold: int = 1  # and that many neighbouring pixels. It divides the stride of all the copies.

    @property
    def lead(self) -> int:
        """The weights of 0 that make the window start at a folded pixel."""
        return -self.before % self.fold

    @property
    def taps(self) -> int:
        return math.ceil((self.lead + self.window + (self.copies - 1) * self.stride) / self.fold)

    @property
    def step(self) -> int:
        return self.copies * self.stride // self.fold

    @property
    def pixels(self) -> int:
        return math.ceil(self.length / self.fold)

    @property
    def groups(self) -> int:
        return math.ceil(self.count / self.copies)

    @property
    def pads(self) -> list[int]:
        first = (self.before + self.lead) // self.fold
        return [first, max(0, (self.groups - 1) * self.step + self.taps - self.pixels - first)]

    @property
    def results(self) -> int:
        """The last may be surplus."""
        return (self.pixels + sum(self.pads) - self.taps) // self.step + 1

    @property
    def is_same(self) -> bool:
        return self.results == math.ceil(self.pixels / self.step) and self.pads[0] == sum(self.pads) // 2

    def margins(self, copy: int) -> tuple[int, int]:
        """The weights of 0 on either side of one copy of the filters."""
        first = self.lead + copy * self.stride
        return first, self.taps * self.fold - first - self.window

    def cost(self, depth: int) -> float:
        """In steps that fill the lanes once. A kernel reads several channels of a pixel at a time."""
        steps = self.groups * self.taps * math.ceil(self.fold * depth / _FULL_DEPTH)
        return steps * _CROPPING if self.count % self.copies else steps


def _unpadded(node: Node, draft: Draft) -> tuple[Tensor, list[list[int]]]:
    """The image before a PAD of its rows and columns, which XNNPACK would do within the convolution."""
    image = node.input(0)
    pad = draft.producer(image, Op.PAD)
    if pad and pad.input(1).is_constant and same_type(pad.input(0), image):
        batch, rows, columns, channels = pad.input(1).value().tolist()
        if batch == channels == [0, 0] and draft.is_private(image, {node.index}):
            return draft.absorb(image).input(0), [rows, columns]
    return image, [[0, 0], [0, 0]]


def _slides(node: Node, draft: Draft) -> tuple[Tensor, _Slide, _Slide]:
    options, (_, *windows, depth) = node.options, fixed_shape(draft.shape(node.input(1)))
    recognise(depth == node.input(0).shape[3])
    require(options.dilation_h_factor == options.dilation_w_factor == 1, "it is dilated")
    (image, pads), slides = _unpadded(node, draft), []
    for axis, window, stride in zip((1, 2), windows, (options.stride_h, options.stride_w), strict=True):
        length, count = fixed(draft.shape(image)[axis]), node.output.shape[axis]
        own = max(0, (count - 1) * stride + window - node.input(0).shape[axis])  # 0 for VALID.
        slides.append(_Slide(length, pads[axis - 1][0] + own // 2, window, stride, count))
    return image, slides[0], slides[1]


def _regrouped_filters(weights: Tensor, rows: _Slide, columns: _Slide, draft: Draft) -> Tensor:
    zero = as_stored(weights, draft).zero_point
    margins = tuple(((0, 0), rows.margins(0), columns.margins(n), (0, 0)) for n in range(columns.copies))

    def arrange(values: Array) -> Array:
        wide = np.concatenate([np.pad(values, each, constant_values=zero) for each in margins])
        blocks = wide.reshape(len(wide), rows.taps, rows.fold, columns.taps, -1).swapaxes(2, 3)
        return blocks.reshape(len(wide), rows.taps, columns.taps, -1)

    key, shared = (weights.index, margins, rows.fold, columns.fold), draft.workspace.shared
    result = shared.get(key) or restacked(weights, columns.copies, arrange, draft)
    if result.is_constant:
        shared[key] = result
    return result


def _folded_image(image: Tensor, rows: _Slide, columns: _Slide, draft: Draft) -> Tensor:
    batch, depth = draft.shape(image)[0], fixed(draft.shape(image)[3])
    height, width = rows.pixels * rows.fold, columns.pixels * columns.fold
    if (height, width) != image.shape[1:3]:  # A PAD is slow where it copies a few channels at a time.
        table = [[0, 0], [0, height - rows.length], [0, (width - columns.length) * depth]]
        flat = draft.reshape(image, (batch, rows.length, columns.length * depth))
        image = draft.op(
            Op.PAD, [flat, draft.integers(table)], draft.tensor(flat, (batch, height, width * depth))
        )
    shape = (batch, rows.pixels, columns.pixels, rows.fold * columns.fold * depth)
    if rows.fold == 1:
        return draft.reshape(image, shape)
    image = draft.reshape(image, (batch, height, width, depth))
    return draft.op(Op.SPACE_TO_DEPTH, [image], draft.tensor(image, shape), block_size=rows.fold)


def _regrouped(image: Tensor, rows: _Slide, columns: _Slide, draft: Draft) -> Tensor:
    """The node's convolution, with neighbouring pixels and results as channels."""
    node, is_same = draft.node, rows.is_same and columns.is_same
    batch, channels = draft.shape(image)[0], node.output.shape[3]
    image = _folded_image(image, rows, columns, draft)
    inputs = [
        image if is_same else zero_padded(image, [rows.pads, columns.pads], draft),
        _regrouped_filters(node.input(1), rows, columns, draft),
        _repeated_bias(node.optional_input(2), columns.copies, draft),
    ]
    result = draft.again(
        inputs,
        (batch, rows.results, columns.results, columns.copies * channels),
        padding=Padding.SAME if is_same else Padding.VALID,
        stride_h=rows.step,
        stride_w=columns.step,
    )
    result = draft.reshape(result, (batch, rows.results, columns.results * columns.copies, channels))
    return draft.slice(result, [WHOLE, slice(rows.count), slice(columns.count), WHOLE])


def columns_as_channels(lanes: int, node: Node, draft: Draft) -> Tensor:
    channels, _, window, depth = node.input(1).shape
    recognise(2 * channels <= lanes and window > node.options.stride_w)
    image, rows, plain = _slides(node, draft)
    choices = (
        replace(plain, copies=copies, fold=fold)
        for copies in range(2, lanes // channels + 1)
        for fold in ((1, copies * plain.stride) if depth < _FEW_CHANNELS else (1,))
    )
    columns = min(choices, key=lambda each: each.cost(depth))
    require(columns.cost(depth) <= _MOST_COST * plain.cost(depth), _LITTLE_GAIN)
    return _regrouped(image, rows, columns, draft)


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


for _lanes in LANES:
    _declare(_lanes)


@rewrite(
    "conv.space_to_depth",
    ops=[Op.CONV_2D],
    pattern="Float CONV_2D with a stride of 2 on up to 3 channels, such as a first layer",
    replacement="SPACE_TO_DEPTH, and a convolution with half the window on four times the channels",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def blocks_as_channels(node: Node, draft: Draft) -> Tensor:
    (_, *window, depth), options = node.input(1).shape, node.options
    recognise(depth < _FEW_CHANNELS and options.stride_h == options.stride_w == 2 < min(window))
    recognise_float(node)
    image, rows, columns = _slides(node, draft)
    return _regrouped(image, replace(rows, fold=2), replace(columns, fold=2), draft)


@rewrite(
    "conv.fold_columns",
    ops=[Op.CONV_2D],
    pattern="CONV_2D with a stride along the rows of up to 3 channels",
    replacement="A RESHAPE that makes channels of the columns in one stride, and a narrower convolution",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def stride_as_channels(node: Node, draft: Draft) -> Tensor:
    _, _, window, depth = node.input(1).shape
    recognise(depth < _FEW_CHANNELS and 1 < node.options.stride_w <= window)
    image, rows, plain = _slides(node, draft)
    columns = replace(plain, fold=plain.stride)
    require(columns.cost(depth) <= _MOST_COST * plain.cost(depth), _LITTLE_GAIN)
    return _regrouped(image, rows, columns, draft)


@rewrite(
    "conv.fourth_channel",
    ops=[Op.CONV_2D],
    pattern=f"Float CONV_2D on 3 channels, with a window of at least {_LARGE_WINDOW} pixels",
    replacement="A 1x1 convolution that adds a channel of zeros, and the convolution on 4",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def fourth_channel(node: Node, draft: Draft) -> Tensor:
    _, height, width, depth = fixed_shape(draft.shape(node.input(1)))
    recognise(depth == node.input(0).shape[3] == 3 and height * width >= _LARGE_WINDOW)
    recognise_float(node)
    recognise(not as_stored(node.input(1), draft).quantization)
    image, pads = _unpadded(node, draft)
    copying = draft.constant(np.eye(4, 3, dtype=np.float32).reshape(4, 1, 1, 3))  # A PAD is slower.
    deeper = _pointwise(image, copying, None, draft.tensor(image, (*draft.shape(image)[:3], 4)), draft)
    filters = restacked(node.input(1), 1, lambda values: np.pad(values, [(0, 0)] * 3 + [(0, 1)]), draft)
    return draft.again([zero_padded(deeper, pads, draft), filters, *node.inputs[2:]])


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
    filters = restacked(
        weights, copies, lambda values: values.transpose(1, 2, 0, 3).reshape(-1, 1, 1, depth), draft
    )
    spread = draft.tensor(node.output, (batch, height, width, copies * channels))
    activation = options.fused_activation_function if is_builtin else Activation.NONE
    _pointwise(
        image,
        filters,
        _repeated_bias(bias, copies, draft),
        spread,
        draft,
        fused_activation_function=activation,
    )
    return draft.op(Op.DEPTH_TO_SPACE, [spread], draft.tensor(node.output), block_size=block)
