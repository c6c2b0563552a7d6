"""Ops that pick values at places known ahead of time, as slices."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np

from delegatebench.analysis.dynamic import has_open_dimension
from delegatebench.model import Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import WHOLE, Draft, recognise_float, written
from delegatebench.rewrite.preconditions import OpenSizeError, recognise, require
from delegatebench.rewrite.sizes.extents import (
    Open,
    around,
    count_open,
    fixed,
    product,
    stored_shape,
    with_extent,
)
from delegatebench.rewrite.strides import NEW_AXIS, strided_items

MOST_RUNS = 128
_FEW = 4
_SYMMETRIC = 1


def cuts_of(node: Node, draft: Draft) -> list[slice]:
    """What a SLICE or STRIDED_SLICE takes along each axis of its input."""
    if node.op is Op.SLICE:
        begin, sizes = (draft.value(tensor).tolist() for tensor in node.present_inputs[1:])
        return [slice(n, None if size == -1 else n + size, 1) for n, size in zip(begin, sizes, strict=True)]
    items = (item for item in strided_items(node, draft.value) if item is not NEW_AXIS)
    return [item if isinstance(item, slice) else slice(item, item + 1 or None, 1) for item in items]


def cut_ranges(node: Node, draft: Draft) -> dict[int, range]:
    """By axis, the positions that a slice takes where it does not take all. Those axes must be fixed."""
    cuts = zip(draft.shape(node.input(0)), cuts_of(node, draft), strict=True)
    ranges = {
        axis: (range(fixed(extent)), range(fixed(extent))[cut])
        for axis, (extent, cut) in enumerate(cuts)
        if cut not in (WHOLE, slice(0, None, 1))
    }
    return {axis: taken for axis, (whole, taken) in ranges.items() if taken != whole}


def picked(source: Tensor, axis: int, positions: Sequence[int], draft: Draft) -> Tensor:
    """Each run of evenly rising positions is one slice."""
    require(positions, "it takes no values")
    require(0 <= min(positions) <= max(positions) < source.shape[axis], "an index is out of range")
    runs = list(_runs(positions))
    require(len(runs) <= MOST_RUNS, f"it would take over {MOST_RUNS} slices")
    if isinstance(draft.shape(source)[axis], Open):
        source = head(source, {axis: max(positions) + 1}, draft)
    pieces = {run: draft.take(source, axis, run.start, len(run), run.step) for run in dict.fromkeys(runs)}
    return draft.concatenate([pieces[run] for run in runs], axis)


def head(source: Tensor, counts: Mapping[int, int], draft: Draft) -> Tensor:
    """The first values along these axes. Unlike a STRIDED_SLICE alone, it fails where one is shorter."""
    shape = tuple(counts.get(axis, extent) for axis, extent in enumerate(draft.shape(source)))
    if has_open_dimension(source):
        raise OpenSizeError  # The SLICE would be dynamic.
    # Only under a -1 does SLICE check its bounds. XNNPACK's never does, which a RESHAPE can make up for.
    cut = shape if count_open(shape) else tuple(map(Open.new, stored_shape(shape)))
    operands = [source, draft.integers([0] * source.rank), draft.integers(written(shape))]
    sliced = draft.op(Op.SLICE, operands, draft.tensor(source, cut, shape_signature=written(cut)))
    return draft.reshape(sliced, shape)


def flipped(source: Tensor, axis: int, draft: Draft) -> Tensor:
    """Reversed along the axis. Reversing blocks, and then within each, takes few nodes."""
    shape = draft.shape(source)
    length = fixed(shape[axis])
    if length <= _FEW or count_open(shape) > 1:
        return picked(source, axis, range(length)[::-1], draft)
    if not (blocks := next((count for count in range(_FEW, 1, -1) if length % count == 0), None)):
        rest = flipped(draft.take(source, axis, 0, length - 1), axis, draft)
        return draft.concatenate([draft.take(source, axis, length - 1, 1), rest], axis)
    _, outer, _, inner = around(shape, axis)
    within = length // blocks
    result = flipped(draft.reshape(source, (1, outer, blocks, product([within, inner]))), 2, draft)
    result = flipped(draft.reshape(result, (1, product([outer, blocks]), within, inner)), 2, draft)
    return draft.reshape(result, shape)


def _at_rank_of(output: Tensor, result: Tensor, draft: Draft) -> Tensor:
    """With the axes that the node drops or adds. Without those, the result has the output's shape already."""
    is_alike = result.shape == output.shape and not draft.node.options.fields.get("new_axis_mask")
    return result if is_alike else draft.reshape(result, draft.shape(output))


def _runs(positions: Sequence[int]) -> Iterator[range]:
    run = range(positions[0], positions[0] + 1)
    for position in positions[1:]:
        step = position - run[-1]
        if step > 0 and (len(run) == 1 or step == run.step):
            run = range(run.start, position + 1, step)
        else:
            yield run
            run = range(position, position + 1)
    yield run


@rewrite(
    "slice.plain",
    ops=[Op.STRIDED_SLICE],
    pattern="STRIDED_SLICE with masks, negative positions or a reversed axis",
    replacement="A plain slice, and a RESHAPE",
    any_size=True,
)
def plain_slice(node: Node, draft: Draft) -> Tensor:
    source, cuts = node.input(0), cuts_of(node, draft)
    backwards = [axis for axis, cut in enumerate(cuts) if cut.step < 0]
    for axis in backwards:
        rising = range(fixed(draft.shape(source)[axis]))[cuts[axis]][::-1]
        cuts[axis] = slice(rising.start, rising.stop, rising.step)
    result = draft.slice(source, cuts)
    for axis in backwards:
        result = flipped(result, axis, draft)
    return _at_rank_of(node.output, result, draft)


@rewrite(
    "slice.unit_stride",
    ops=[Op.STRIDED_SLICE],
    pattern="STRIDED_SLICE that takes every n-th value",
    replacement="Slices and reshapes without a stride",
    any_size=True,
)
def unit_stride(node: Node, draft: Draft) -> Tensor:
    steps, result = [cut.step for cut in cuts_of(node, draft)], node.input(0)
    recognise(min(steps) > 0 and max(steps) > 1)
    for axis, each in cut_ranges(node, draft).items():
        count, step, shape = len(each), each.step if len(each) > 1 else 1, draft.shape(result)
        # Whole periods are needed, so the window may start before the first value.
        start = min(each.start, fixed(shape[axis]) - count * step)
        if start < 0 or (step > 1 and count_open(shape) > 1):
            result = draft.concatenate([draft.take(result, axis, position, 1) for position in each], axis)
            continue
        result = draft.take(result, axis, start, count * step)
        if step > 1:
            _, outer, _, inner = around(shape, axis)
            periods = draft.reshape(result, (1, product([outer, count]), step, inner))
            result = draft.reshape(
                draft.take(periods, 2, each.start - start, 1), with_extent(shape, axis, count)
            )
    return _at_rank_of(node.output, result, draft)


@rewrite(
    "split.slices",
    ops=[Op.SPLIT, Op.SPLIT_V, Op.UNPACK],
    pattern="SPLIT, SPLIT_V or UNPACK",
    replacement="Slices",
    any_size=True,
)
def split_as_slices(node: Node, draft: Draft) -> list[Tensor]:
    source = node.input(1 if node.op is Op.SPLIT else 0)
    if node.op is Op.UNPACK:
        axis, sizes = node.options.axis % source.rank, [1] * len(node.outputs)
    else:
        axis = draft.value(node.input(0 if node.op is Op.SPLIT else 2)).item() % source.rank
        sizes = [tensor.shape[axis] for tensor in node.outputs]
    fixed(draft.shape(source)[axis])
    return [
        _at_rank_of(tensor, draft.take(source, axis, start, size), draft)
        for tensor, start, size in zip(node.outputs, accumulate(sizes, initial=0), sizes, strict=False)
    ]


@rewrite(
    "gather.slices",
    ops=[Op.GATHER],
    pattern="GATHER with constant indices",
    replacement="Slices, joined",
    any_size=True,
)
def gather_as_slices(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    require(not node.options.batch_dims, "it has batch axes")
    positions = draft.value(node.input(1)).ravel().tolist()
    result = picked(source, node.options.axis % source.rank, positions, draft)
    if (writer := draft.producer(result, Op.SLICE)) and has_open_dimension(result) and writer in draft.nodes:
        # The node's own output has no -1, so a SLICE could not resize it.
        ends, mask = draft.integers(result.shape), (1 << result.rank) - 1
        operands = [result, draft.integers([0] * result.rank), ends, draft.integers([1] * result.rank)]
        result = draft.op(Op.STRIDED_SLICE, operands, draft.tensor(result), end_mask=mask)
    return _at_rank_of(node.output, result, draft)


@rewrite(
    "reverse.slices",
    ops=[Op.REVERSE_V2],
    pattern="REVERSE_V2",
    replacement="Slices, joined",
    any_size=True,
)
def reverse_as_slices(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    for axis in draft.value(node.input(1)).ravel().tolist():
        result = flipped(result, axis % result.rank, draft)
    return result


def _mirrored(source: Tensor, axis: int, start: int, count: int, draft: Draft) -> list[Tensor]:
    """The pieces that hold these positions in reverse."""
    if isinstance(draft.shape(source)[axis], Open):
        return [draft.take(source, axis, position, 1) for position in range(start, start + count)[::-1]]
    return [flipped(draft.take(source, axis, start, count), axis, draft)] if count else []


@rewrite(
    "mirror_pad.slices",
    ops=[Op.MIRROR_PAD],
    pattern="MIRROR_PAD",
    replacement="Slices, joined",
    any_size=True,
)
def mirror_pad_as_slices(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    skip = int(node.options.mode != _SYMMETRIC)
    for axis, (before, after) in enumerate(draft.value(node.input(1)).tolist()):
        require(max(before, after) <= result.shape[axis] - skip, "it pads by more than an axis holds")
        first = _mirrored(result, axis, skip, before, draft)
        last = _mirrored(result, axis, -skip - after, after, draft)
        result = draft.concatenate([*first, result, *last], axis)
    return result


@rewrite(
    "resize.gathers",
    ops=[Op.RESIZE_BILINEAR],
    pattern="Float RESIZE_BILINEAR",
    replacement="For each axis, the weighted sum of two gathers",
    exactness="rounding",
    any_size=True,
)
def bilinear_as_gathers(node: Node, draft: Draft) -> Tensor:
    recognise_float(node)
    result, options = node.input(0), node.options
    for axis in (2, 1):
        size, count = fixed(draft.shape(result)[axis]), fixed(draft.shape(node.output)[axis])
        ends = int(options.align_corners and count > 1)
        scale, places = np.float32(size - ends) / np.float32(count - ends), np.arange(count, dtype=np.float32)
        places = (
            (places + np.float32(0.5)) * scale - np.float32(0.5)
            if options.half_pixel_centers
            else places * scale
        )
        lower, upper = np.maximum(np.floor(places), 0), np.minimum(np.ceil(places), size - 1)
        share = (places - lower).reshape([count if n == axis else 1 for n in range(4)])
        shape = with_extent(draft.shape(result), axis, count)
        terms = [
            draft.math(
                Op.MUL,
                draft.op(Op.GATHER, [result, draft.integers(rows)], draft.tensor(result, shape), axis=axis),
                draft.constant(weights),
            )
            for rows, weights in ((lower, 1 - share), (upper, share))
        ]
        result = draft.math(Op.ADD, *terms)
    return result
