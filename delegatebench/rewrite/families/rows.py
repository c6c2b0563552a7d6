"""Computing only the rows that a slice keeps, such as the class token of a transformer's last block."""

from collections import defaultdict
from typing import TypeAlias

from delegatebench.analysis.op_groups import REDUCERS, VIEWS
from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import MOST_UNROLLED_NODES, Trigger, rewrite
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.families.ranks import ELEMENTWISE
from delegatebench.rewrite.families.slices import cut_ranges
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.sizes.extents import Extent, Extents, fixed, product, with_extent

# By position, the axis of each operand along which the rows lie. The other operands are read whole.
Axes: TypeAlias = dict[int, int]

_LAYERS = (Op.FULLY_CONNECTED, Op.BATCH_MATMUL)
_ALONG_THE_LAST = (Op.SOFTMAX, Op.LOG_SOFTMAX, Op.L2_NORMALIZATION)


def _same_axis(source: Extents, result: Extents, axis: int) -> Axes | None:
    """Through a reshape, which must neither split the axis nor merge it."""
    place = product(result[:axis]), result[axis]
    return next(({0: n} for n in range(len(source)) if (product(source[:n]), source[n]) == place), None)


def _broadcast_axes(shapes: list[Extents], result: Extents, axis: int) -> Axes | None:
    back = axis - len(result)
    lengths = {position: shape[back] for position, shape in enumerate(shapes) if len(shape) >= -back}
    if not set(lengths.values()) <= {1, result[axis]}:
        return None
    return {position: len(shapes[position]) + back for position, n in lengths.items() if n != 1}


def _operand_axes(node: Node, axis: int, draft: Draft) -> Axes | None:
    """None if a row of the result needs more than that row of the operands."""
    shapes, result = list(map(draft.shape, node.present_inputs)), draft.shape(node.output)
    op, options, last = node.op, node.options, len(result) - 1
    if op in ELEMENTWISE:
        return _broadcast_axes(shapes, result, axis)
    if op in VIEWS:
        return _same_axis(shapes[0], result, axis)
    if op in _ALONG_THE_LAST and axis != last:
        return {0: axis}
    if op is Op.FULLY_CONNECTED and axis != last and shapes[0][-1] == shapes[1][-1]:
        return _same_axis(shapes[0][:-1], result, axis)
    if op is Op.BATCH_MATMUL and axis < last - 1:
        return _broadcast_axes(shapes, result, axis)
    if op is Op.BATCH_MATMUL and axis == last - 1:
        return {0: len(shapes[0]) - (1 if options.adj_x else 2)}
    if op is Op.CONCATENATION and axis != options.axis % len(result):
        return dict.fromkeys(range(len(shapes)), axis)
    if op is Op.TRANSPOSE and node.input(1).is_constant:
        return {0: int(node.input(1).value()[axis]) % len(result)}
    if op in REDUCERS and node.input(1).is_constant:
        reduced = set((node.input(1).value().ravel() % len(shapes[0])).tolist())
        return {
            0: axis if options.keep_dims else [n for n in range(len(shapes[0])) if n not in reduced][axis]
        }
    return None


def _row_wise_nodes(axis: int, draft: Draft) -> list[tuple[Node, int, Axes]]:
    """The nodes whose other rows nothing reads, from the last one back, each with its result's axis."""
    found, visited = list[tuple[Node, int, Axes]](), {draft.node.index}
    wanted, pending = defaultdict[int, set[int | None]](set), [draft.node.input(0)]
    length = draft.shape(pending[0])[axis]
    wanted[pending[0].index].add(axis)
    while pending:
        tensor = pending.pop()
        node, (own, *others) = draft.producer(tensor), wanted[tensor.index]
        if not node or node.index in visited or own is None or others or len(node.outputs) > 1:
            continue
        if draft.is_known(tensor) or not draft.is_private(tensor, visited):
            continue
        axes = _operand_axes(node, own, draft)
        if not axes or not all(_can_be_cut(node.input(n), at, length, draft) for n, at in axes.items()):
            continue
        visited.add(node.index)
        found.append((node, own, axes))
        for position, operand in enumerate(node.inputs):
            if operand:
                wanted[operand.index].add(axes.get(position))
                pending.append(operand)
    return found


def _can_be_cut(tensor: Tensor, axis: int, length: Extent, draft: Draft) -> bool:
    has_one_scale = tensor.dtype is DType.FLOAT32 or bool(tensor.scale)
    return has_one_scale and not tensor.is_variable and draft.shape(tensor)[axis] == length


def _kept_rows(node: Node, draft: Draft) -> tuple[int, range]:
    if node.op is not Op.GATHER:
        ranges = cut_ranges(node, draft)
        recognise(len(ranges) == 1)
        return ranges.popitem()
    recognise(node.input(1).is_constant and node.input(1).size == 1 and not node.options.batch_dims)
    axis, row = node.options.axis % node.input(0).rank, node.input(1).value().item()
    require(0 <= row < fixed(draft.shape(node.input(0))[axis]), "an index is out of range")
    return axis, range(row, row + 1)


@rewrite(
    "slice.early",
    ops=[Op.SLICE, Op.STRIDED_SLICE, Op.GATHER],
    pattern="A slice of at most half the rows, after dense layers and other ops that treat each row alone",
    replacement="The slice first, and those ops on its rows",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
    most_nodes=MOST_UNROLLED_NODES,
)
def slice_early(node: Node, draft: Draft) -> Tensor:
    (axis, rows), source = _kept_rows(node, draft), node.input(0)
    recognise(rows.step > 0 and 0 < 2 * len(rows) <= source.shape[axis])
    nodes = _row_wise_nodes(axis, draft)
    recognise(any(each.op in _LAYERS for each, _, _ in nodes))
    parts = dict[tuple[int, int], Tensor]()  # By the whole tensor and its axis.

    def part(tensor: Tensor, axis: int) -> Tensor:
        if (tensor.index, axis) not in parts:
            parts[tensor.index, axis] = (
                draft.constant(tensor.value().take(rows, axis), tensor)
                if tensor.is_constant
                else draft.take(tensor, axis, rows.start, len(rows), rows.step)
            )
        return parts[tensor.index, axis]

    for each, own, axes in reversed(nodes):
        draft.absorbed.append(each)
        inputs = [part(t, axes[n]) if t and n in axes else t for n, t in enumerate(each.inputs)]
        shape = with_extent(draft.shape(each.output), own, len(rows))
        parts[each.output.index, own] = (
            draft.reshape(part(each.input(0), axes[0]), shape)
            if each.op in VIEWS
            else draft.copy(each, inputs, draft.tensor(each.output, shape))
        )
    return draft.reshape(part(source, axis), draft.shape(node.output))
