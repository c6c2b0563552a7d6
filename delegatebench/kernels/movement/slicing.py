"""Reading and writing a box of a tensor."""

from functools import lru_cache

from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.operands import derived, integers, part_of
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op, Options, Shape


def _strided_entry(options: Options, bit: int, extent: int, begin: int, end: int, stride: int) -> int | slice:
    if stride == 0:
        raise ValueError("a stride is 0")
    first = None if options.begin_mask & bit else begin
    start = slice(first, None, stride).indices(extent)[0]
    if options.shrink_axis_mask & bit:
        if not -extent <= (first or 0) < extent:
            raise IndexError(f"index {first or 0} is outside a dimension of {extent}")
        return start
    if options.end_mask & bit:
        return slice(first, None, stride)
    if options.offset:  # `end` is a length, so it never counts from the back.
        return slice(first, start + end if start + end >= 0 else None if stride < 0 else 0, stride)
    return slice(first, end, stride)


def _strided_key(
    options: Options, shape: Shape, spans: tuple[tuple[int, int, int], ...]
) -> list[int | slice | None]:
    bits = [1 << position for position in range(len(spans))]
    unnamed = len(shape) - sum(not (options.ellipsis_mask | options.new_axis_mask) & bit for bit in bits)
    if unnamed < 0:
        raise ValueError(f"it slices more than the input's {len(shape)} dimensions")
    key: list[int | slice | None] = []
    axis = 0
    for bit, span in zip(bits, spans, strict=True):
        if options.ellipsis_mask & bit:
            key += [slice(None)] * unnamed
            axis, unnamed = axis + unnamed, 0
        elif options.new_axis_mask & bit:
            key.append(None)
        else:
            key.append(_strided_entry(options, bit, shape[axis], *span))
            axis += 1
    return key


@kernel(Op.STRIDED_SLICE)
def strided_slice(node: Node, context: Context) -> Invoke:
    def spans(*operands: Array) -> tuple[tuple[int, ...], ...]:
        return tuple(zip(*map(integers, operands), strict=True))

    spans_of = derived(context, spans, *map(node.input, (1, 2, 3)))
    key = lru_cache(1)(lambda shape, spans: _strided_key(node.options, shape, spans))
    return lambda x, begin, end, strides: part_of(x, *key(x.shape, spans_of(begin, end, strides))).copy()


@kernel(Op.SLICE)
def slice_box(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, begins: Array, sizes: Array) -> Array:
        key = []
        for extent, begin, size in zip(x.shape, integers(begins), integers(sizes), strict=True):
            end = extent if size == -1 else begin + size
            if not 0 <= begin <= end <= extent:
                raise IndexError(f"a slice of {size} from {begin} is outside a dimension of {extent}")
            key.append(slice(begin, end))
        return part_of(x, *key).copy()

    return invoke


@kernel(Op.DYNAMIC_UPDATE_SLICE)
def dynamic_update_slice(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, update: Array, starts: Array) -> Array:
        key = []
        for extent, size, wanted in zip(x.shape, update.shape, integers(starts), strict=True):
            if size > extent:
                raise ValueError(f"an update of {list(update.shape)} does not fit in {list(x.shape)}")
            start = min(max(wanted, 0), extent - size)  # The op is defined to move the update inside.
            key.append(slice(start, start + size))
        result = x.copy()
        part_of(result, *key)[...] = update
        return result

    return invoke
