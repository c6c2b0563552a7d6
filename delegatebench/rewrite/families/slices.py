"""Ops that pick values at places known ahead of time, as slices."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from delegatebench.model import Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, around, is_float, require

MOST_RUNS = 128
_FEW = 4
_SYMMETRIC = 1


def sliced_ranges(node: Node, draft: Draft) -> list[range]:
    """The positions that a SLICE or STRIDED_SLICE takes along each axis of its input."""
    shape, (begin, end, *steps) = (
        node.input(0).shape,
        (draft.value(t).tolist() for t in node.present_inputs[1:]),
    )
    if node.op is Op.SLICE:
        return [range(start, start + size) for start, size in zip(begin, node.output.shape, strict=True)]
    options, items = node.options, list[slice]()
    require(not options.offset)

    def has(mask: int, position: int) -> bool:
        return bool(mask >> position & 1)

    for position, (start, stop, step) in enumerate(zip(begin, end, steps[0], strict=True)):
        if has(options.ellipsis_mask, position):
            later = sum(not has(options.new_axis_mask, n) for n in range(position + 1, len(begin)))
            items += [slice(None)] * (len(shape) - len(items) - later)
        elif has(options.new_axis_mask, position):
            continue
        elif has(options.shrink_axis_mask, position):
            start = 0 if has(options.begin_mask, position) else start
            require(step > 0)
            items.append(slice(start, start + 1 or None))
        else:
            is_open = has(options.begin_mask, position), has(options.end_mask, position)
            items.append(slice(None if is_open[0] else start, None if is_open[1] else stop, step))
    items += [slice(None)] * (len(shape) - len(items))
    return [range(extent)[item] for extent, item in zip(shape, items, strict=True)]


def picked(source: Tensor, axis: int, positions: Sequence[int], draft: Draft) -> Tensor:
    """Each run of evenly rising positions is one slice."""
    require(positions and min(positions) >= 0 and max(positions) < source.shape[axis])
    runs = list(_runs(positions))
    require(len(runs) <= MOST_RUNS)
    pieces = {run: draft.take(source, axis, run.start, len(run), run.step) for run in dict.fromkeys(runs)}
    return draft.concatenate([pieces[run] for run in runs], axis)


def flipped(source: Tensor, axis: int, draft: Draft) -> Tensor:
    """Reversed along the axis. Reversing blocks, and then within each, takes few nodes."""
    length = source.shape[axis]
    if length <= _FEW:
        return picked(source, axis, range(length)[::-1], draft)
    if not (blocks := next((count for count in range(_FEW, 1, -1) if length % count == 0), None)):
        rest = flipped(draft.take(source, axis, 0, length - 1), axis, draft)
        return draft.concatenate([draft.take(source, axis, length - 1, 1), rest], axis)
    _, outer, _, inner = around(source.shape, axis)
    swapped = flipped(draft.reshape(source, (1, outer, blocks, length // blocks * inner)), 2, draft)
    within = flipped(draft.reshape(swapped, (1, outer * blocks, length // blocks, inner)), 2, draft)
    return draft.reshape(within, source.shape)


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
)
def plain_slice(node: Node, draft: Draft) -> Tensor:
    ranges = sliced_ranges(node, draft)
    rising = [each if each.step > 0 else each[::-1] for each in ranges]
    steps = [each.step if len(each) > 1 else 1 for each in rising]
    result = draft.slice(
        node.input(0), [each.start for each in rising], [len(each) for each in rising], steps
    )
    for axis, each in enumerate(ranges):
        if each.step < 0:
            result = flipped(result, axis, draft)
    return draft.reshape(result, node.output.shape)


@rewrite(
    "slice.unit_stride",
    ops=[Op.STRIDED_SLICE],
    pattern="STRIDED_SLICE that takes every n-th value",
    replacement="Slices and reshapes without a stride",
)
def unit_stride(node: Node, draft: Draft) -> Tensor:
    ranges, result = sliced_ranges(node, draft), node.input(0)
    require(all(each.step > 0 for each in ranges) and any(each.step > 1 for each in ranges))
    for axis, each in enumerate(ranges):
        count, step, shape = len(each), each.step if len(each) > 1 else 1, result.shape
        # Whole periods are needed, so the window may start before the first value.
        start = min(each.start, shape[axis] - count * step)
        if start < 0:
            result = draft.concatenate([draft.take(result, axis, position, 1) for position in each], axis)
            continue
        result = draft.take(result, axis, start, count * step)
        if step > 1:
            _, outer, _, inner = around(shape, axis)
            periods = draft.reshape(result, (1, outer * count, step, inner))
            result = draft.reshape(
                draft.take(periods, 2, each.start - start, 1), (*shape[:axis], count, *shape[axis + 1 :])
            )
    return draft.reshape(result, node.output.shape)


@rewrite(
    "split.slices",
    ops=[Op.SPLIT, Op.SPLIT_V, Op.UNPACK],
    pattern="SPLIT, SPLIT_V or UNPACK",
    replacement="Slices",
)
def split_as_slices(node: Node, draft: Draft) -> list[Tensor]:
    source = node.input(1 if node.op is Op.SPLIT else 0)
    if node.op is Op.UNPACK:
        axis, sizes = node.options.axis % source.rank, [1] * len(node.outputs)
    else:
        axis = draft.value(node.input(0 if node.op is Op.SPLIT else 2)).item() % source.rank
        sizes = [tensor.shape[axis] for tensor in node.outputs]
    return [
        draft.reshape(draft.take(source, axis, start, size), tensor.shape)
        for tensor, start, size in zip(node.outputs, accumulate(sizes, initial=0), sizes, strict=False)
    ]


@rewrite(
    "gather.slices", ops=[Op.GATHER], pattern="GATHER with constant indices", replacement="Slices, joined"
)
def gather_as_slices(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    require(not node.options.batch_dims)
    positions = draft.value(node.input(1)).ravel().tolist()
    return draft.reshape(picked(source, node.options.axis % source.rank, positions, draft), node.output.shape)


@rewrite("reverse.slices", ops=[Op.REVERSE_V2], pattern="REVERSE_V2", replacement="Slices, joined")
def reverse_as_slices(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    for axis in draft.value(node.input(1)).ravel().tolist():
        result = flipped(result, axis % result.rank, draft)
    return result


def _mirrored_edges(node: Node, draft: Draft) -> Iterator[tuple[int, range, range]]:
    """For each padded axis, the positions that appear in reverse before it, and after it."""
    skip = int(node.options.mode != _SYMMETRIC)
    for axis, (before, after) in enumerate(draft.value(node.input(1)).tolist()):
        size = node.input(0).shape[axis]
        require(max(before, after) <= size - skip)
        if before or after:
            yield axis, range(skip, skip + before), range(size - skip - after, size - skip)


@rewrite("mirror_pad.slices", ops=[Op.MIRROR_PAD], pattern="MIRROR_PAD", replacement="Slices, joined")
def mirror_pad_as_slices(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    for axis, *edges in _mirrored_edges(node, draft):
        first, last = (
            [flipped(draft.take(result, axis, edge.start, len(edge)), axis, draft)] if edge else []
            for edge in edges
        )
        result = draft.concatenate([*first, result, *last], axis)
    return result


@rewrite(
    "resize.gathers",
    ops=[Op.RESIZE_BILINEAR],
    pattern="Float RESIZE_BILINEAR",
    replacement="For each axis, the weighted sum of two gathers",
    exactness="rounding",
)
def bilinear_as_gathers(node: Node, draft: Draft) -> Tensor:
    require(is_float(node))
    result, options = node.input(0), node.options
    for axis in (2, 1):
        size, count = result.shape[axis], node.output.shape[axis]
        ends = int(options.align_corners and count > 1)
        scale, places = np.float32(size - ends) / np.float32(count - ends), np.arange(count, dtype=np.float32)
        places = (
            (places + np.float32(0.5)) * scale - np.float32(0.5)
            if options.half_pixel_centers
            else places * scale
        )
        lower, upper = np.maximum(np.floor(places), 0), np.minimum(np.ceil(places), size - 1)
        share = (places - lower).reshape([count if n == axis else 1 for n in range(4)])
        shape = tuple(count if n == axis else extent for n, extent in enumerate(result.shape))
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
