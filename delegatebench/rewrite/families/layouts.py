"""The same work, in a layout for which a CPU has a faster kernel."""

import math
from functools import partial

import numpy as np

from delegatebench.model import Activation, Node, Op, Padding, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import WHOLE, Draft, recognise_float, require_no_activation, same_type
from delegatebench.rewrite.families.joins import few_parts
from delegatebench.rewrite.families.patterns import zero_padded
from delegatebench.rewrite.preconditions import OpenSizeError, recognise, require
from delegatebench.rewrite.sizes.extents import fixed, fixed_shape, product, with_extent
from delegatebench.rewrite.weights import as_stored, restacked

MOST_TAPS = 25  # Of XNNPACK's depthwise kernels. With more, it runs one convolution for each channel.
_FEW_VALUES = 4
_LONG_RUN = 16  # Of values, in an elementwise op that broadcasts.
_MANY_COPIES = 64
_PADDING_THEMSELVES = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)


@rewrite(
    "depthwise.split",
    ops=[Op.DEPTHWISE_CONV_2D],
    pattern=f"Float DEPTHWISE_CONV_2D without a stride, whose window has over {MOST_TAPS} pixels",
    replacement="The sum of several, each with a part of the window",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def split_depthwise(node: Node, draft: Draft) -> Tensor:
    image, weights, options = node.input(0), node.input(1), node.options
    _, *window, channels = fixed_shape(draft.shape(weights))
    recognise(math.prod(window) > MOST_TAPS >= min(window) and channels == image.shape[3])
    recognise(
        options.stride_h == options.stride_w == options.dilation_h_factor == options.dilation_w_factor == 1
    )
    recognise_float(node)
    require(not as_stored(weights, draft).quantization, "its weights are quantized")
    if options.padding is Padding.SAME:
        image = zero_padded(image, [[(length - 1) // 2, length // 2] for length in window], draft)
    axis, length = (1, window[0]) if window[0] >= window[1] else (2, window[1])
    most, parts = MOST_TAPS // min(window), list[Tensor]()
    for start in range(0, length, most):
        taps = range(start, min(length, start + most))
        cut = slice(start, taps.stop - length or None)
        inputs = [
            draft.slice(image, with_extent([WHOLE] * 4, axis, cut)),
            restacked(weights, 1, partial(np.take, indices=taps, axis=axis), draft),
            draft.constant(np.zeros(channels, np.float32)) if parts else node.optional_input(2),
        ]
        parts.append(draft.again(inputs, padding=Padding.VALID, fused_activation_function=Activation.NONE))
    total, *middle, last = parts
    for part in middle:
        total = draft.op(Op.ADD, [total, part])
    return draft.op(Op.ADD, [total, last], fused_activation_function=options.fused_activation_function)


@rewrite(
    "pad.whole_rows",
    ops=[Op.PAD],
    pattern=f"PAD of an axis with under {_FEW_VALUES} values at each position, which no convolution reads",
    replacement="PAD of the last axis, between reshapes",
    trigger=Trigger.SPEED,
    any_size=True,
)
def pad_whole_rows(node: Node, draft: Draft) -> Tensor:
    source, table = node.input(0), draft.value(node.input(1))
    padded = np.flatnonzero(table.any(axis=1))
    recognise(padded.size and padded[-1] < source.rank - 1)
    axis = int(padded[-1])
    inner = math.prod(fixed_shape(draft.shape(source)[axis + 1 :]))
    recognise(inner < _FEW_VALUES and source.size >= _MANY_COPIES * inner)
    recognise(not any(reader.op in _PADDING_THEMSELVES for reader in draft.live_readers(node.output)))
    before, after = (
        (*shape[:axis], product(shape[axis:])) for shape in map(draft.shape, (source, node.output))
    )
    inputs = [draft.reshape(source, before), draft.integers([*table[:axis], table[axis] * inner])]
    return draft.reshape(draft.again(inputs, after), draft.shape(node.output))


@rewrite(
    "concatenation.planes",
    ops=[Op.CONCATENATION],
    pattern="CONCATENATION of single channels",
    replacement="CONCATENATION of whole planes, and a TRANSPOSE",
    trigger=Trigger.SPEED,
    any_size=True,
)
def concatenate_planes(node: Node, draft: Draft) -> Tensor:
    parts, shape = node.present_inputs, draft.shape(node.output)
    recognise(node.options.axis % len(shape) == len(shape) - 1 and len(parts) > 1)
    recognise(all(part.shape[-1] == 1 and part.size >= _MANY_COPIES for part in parts))
    if any(draft.shape(part) != (*shape[:-1], 1) for part in parts):
        raise OpenSizeError
    require_no_activation(node)
    planes = [draft.reshape(part, (1, product(shape[:-1]))) for part in parts]
    return draft.reshape(draft.transpose(draft.concatenate(few_parts(planes, 0, draft), 0), (1, 0)), shape)


@rewrite(
    "prelu.early",
    ops=[Op.PRELU],
    pattern=f"DEPTH_TO_SPACE to under {_LONG_RUN} channels, then PRELU with one slope for each",
    replacement="PRELU first, where each pixel has more channels",
    trigger=Trigger.SPEED,
    any_size=True,
)
def prelu_early(node: Node, draft: Draft) -> Tensor:
    spread, slopes = draft.absorb_private(node.input(0), Op.DEPTH_TO_SPACE), node.input(1)
    deep, copies = spread.input(0), spread.options.block_size**2
    recognise(slopes.size == slopes.shape[-1] == fixed(draft.shape(deep)[3]) // copies < _LONG_RUN)
    require(same_type(deep, spread.output), "the scale changes on the way")
    repeated = restacked(slopes, copies, lambda values: np.tile(values, copies), draft)
    return draft.copy(spread, [draft.again([deep, repeated], draft.shape(deep))], draft.tensor(node.output))
