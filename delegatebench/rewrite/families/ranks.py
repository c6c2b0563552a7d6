"""The same op at rank 4, which every delegate knows. Axes that it treats alike are merged."""

from collections.abc import Hashable, Sequence
from itertools import groupby

from delegatebench.analysis.op_groups import COMPARISONS, REDUCERS
from delegatebench.model import Node, Op, Padding, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, recognise_float
from delegatebench.rewrite.families.slices import cut_ranges
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.sizes.extents import Extents, aligned, around, fixed, product, with_extent

RANK = 4
ELEMENTWISE = (
    *(Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MAXIMUM, Op.MINIMUM, Op.POW, Op.SQUARED_DIFFERENCE, *COMPARISONS),
    *(Op.ABS, Op.NEG, Op.EXP, Op.LOG, Op.SQRT, Op.RSQRT, Op.SQUARE, Op.SIN, Op.COS, Op.FLOOR, Op.SELECT_V2),
    *(Op.RELU, Op.RELU6, Op.LEAKY_RELU, Op.ELU, Op.GELU, Op.HARD_SWISH, Op.LOGISTIC, Op.TANH),
    *(Op.CAST, Op.QUANTIZE, Op.DEQUANTIZE),
)


def _groups(shape: Extents, roles: Sequence[Hashable]) -> list[list[int]]:
    """Neighbouring axes of one role, without those of length 1, and empty groups in front up to rank 4."""
    axes = (axis for axis, extent in enumerate(shape) if extent != 1)
    groups = [list(group) for _, group in groupby(axes, key=roles.__getitem__)]
    require(len(groups) <= RANK, f"its axes do not merge into {RANK}")
    return [[] for _ in range(RANK - len(groups))] + groups


def _merged(shape: Extents, groups: Sequence[Sequence[int]]) -> Extents:
    return tuple(product([shape[axis] for axis in group]) for group in groups)


def _broadcast_roles(shapes: Sequence[Extents]) -> list[Hashable]:
    """Which operands each axis is stretched in. That is not known of open lengths that may differ."""
    return [
        axis if len(set(extents) - {1}) > 1 else tuple(extent == 1 for extent in extents)
        for axis, extents in enumerate(zip(*shapes, strict=True))
    ]


@rewrite(
    "rank.transpose",
    ops=[Op.TRANSPOSE],
    pattern="TRANSPOSE at another rank than 4",
    replacement="One at rank 4, or several if too many axes move, between reshapes",
    any_size=True,
)
def transpose(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    recognise(source.rank != RANK)
    result = permuted(source, draft.shape(source), draft.value(node.input(1)).tolist(), draft)
    return draft.reshape(result, draft.shape(node.output))


def permuted(source: Tensor, shape: Extents, order: Sequence[int], draft: Draft) -> Tensor:
    """The values, read in this shape, with their axes in that order. The result's own shape is any."""
    result = source
    kept = [axis for axis, extent in enumerate(shape) if extent != 1]
    blocks: list[list[int]] = []  # Axes that stay together, in the result's order.
    for axis in (axis % len(shape) for axis in order if shape[axis] != 1):
        if blocks and kept.index(axis) == kept.index(blocks[-1][-1]) + 1:
            blocks[-1].append(axis)
        else:
            blocks.append([axis])
    current = sorted(blocks)
    for done, block in enumerate(blocks):
        if len(blocks) - done + min(done, 1) <= RANK:
            spare = RANK - len(blocks) + done
            groups = [list[int]() for _ in range(spare)] + current[done:]
            groups[0] = [*(axis for each in current[:done] for axis in each), *groups[0]]
            moves = [*range(spare), *(spare + current[done:].index(each) for each in blocks[done:])]
            result = draft.transpose(draft.reshape(result, _merged(shape, groups)), moves)
            break
        if (place := current.index(block)) > done:
            parts = current[:done], current[done:place], [block], current[place + 1 :]
            groups = [[axis for each in part for axis in each] for part in parts]
            result = draft.transpose(draft.reshape(result, _merged(shape, groups)), (0, 2, 1, 3))
            current.insert(done, current.pop(place))
    return result


@rewrite(
    "rank.elementwise",
    ops=ELEMENTWISE,
    pattern="An elementwise op at another rank than 4",
    replacement="The op at rank 4, between reshapes",
    any_size=True,
)
def elementwise(node: Node, draft: Draft) -> Tensor:
    shape, operands = draft.shape(node.output), node.present_inputs
    recognise(any(tensor.rank != RANK for tensor in operands))
    shapes = aligned(list(map(draft.shape, operands)))
    groups = _groups(shape, _broadcast_roles(shapes))
    inputs = [
        draft.reshape(tensor, _merged(each, groups)) for tensor, each in zip(operands, shapes, strict=True)
    ]
    return draft.reshape(draft.again(inputs, _merged(shape, groups)), shape)


@rewrite(
    "rank.softmax",
    ops=[Op.SOFTMAX, Op.LOG_SOFTMAX, Op.L2_NORMALIZATION],
    pattern="A softmax or a norm at another rank than 4",
    replacement="The op at rank 4, between reshapes",
    any_size=True,
)
def softmax(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    recognise(source.rank != RANK)
    shape = draft.shape(source)
    rows = (1, 1, product(shape[:-1]), shape[-1])
    return draft.reshape(draft.again([draft.reshape(source, rows)], rows), shape)


@rewrite(
    "rank.reduction",
    ops=REDUCERS,
    pattern="A reduction at another rank than 4, or one that drops its axes",
    replacement="One at rank 4 that keeps them, between reshapes",
    any_size=True,
)
def reduction(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    recognise(source.rank != RANK or not node.options.keep_dims)
    reduced = {axis % source.rank for axis in draft.value(node.input(1)).ravel().tolist()}
    groups = _groups(draft.shape(source), [axis in reduced for axis in range(source.rank)])
    axes = [position for position, group in enumerate(groups) if reduced.intersection(group)]
    recognise(axes)
    shape = _merged(draft.shape(source), groups)
    kept = tuple(1 if position in axes else extent for position, extent in enumerate(shape))
    return draft.reshape(
        draft.again([draft.reshape(source, shape), draft.integers(axes)], kept, keep_dims=True),
        draft.shape(node.output),
    )


@rewrite(
    "mean.pool",
    ops=[Op.MEAN],
    pattern="A float MEAN over only the height or only the width",
    replacement="An AVERAGE_POOL_2D as long as that axis",
    exactness="rounding",
    any_size=True,
)
def mean_as_pool(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    recognise_float(node)
    recognise(source.rank == RANK and node.options.keep_dims)
    axes = {axis % RANK for axis in draft.value(node.input(1)).ravel().tolist()}
    recognise(axes in ({1}, {2}))
    height, width = (fixed(draft.shape(source)[axis]) if axis in axes else 1 for axis in (1, 2))
    window = {"filter_height": height, "filter_width": width, "stride_h": 1, "stride_w": 1}
    return draft.op(Op.AVERAGE_POOL_2D, [source], draft.tensor(node.output), padding=Padding.VALID, **window)


@rewrite(
    "rank.slice",
    ops=[Op.SLICE, Op.STRIDED_SLICE],
    pattern="A slice at another rank than 4",
    replacement="One at rank 4 for each axis that it cuts, between reshapes",
    any_size=True,
)
def slice_(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    recognise(result.rank != RANK)
    shape = draft.shape(result)
    for axis, each in cut_ranges(node, draft).items():
        require(each.step > 0, "it steps backwards")
        result = draft.take(draft.reshape(result, around(shape, axis)), 2, each.start, len(each), each.step)
        shape = with_extent(shape, axis, len(each))
    return draft.reshape(result, draft.shape(node.output))


@rewrite(
    "rank.concatenation",
    ops=[Op.CONCATENATION],
    pattern="CONCATENATION at another rank than 4",
    replacement="One at rank 4, between reshapes",
    any_size=True,
)
def concatenation(node: Node, draft: Draft) -> Tensor:
    shape = draft.shape(node.output)
    recognise(len(shape) != RANK)
    axis = node.options.axis % len(shape)
    parts = [draft.reshape(tensor, around(draft.shape(tensor), axis)) for tensor in node.present_inputs]
    return draft.reshape(draft.again(parts, around(shape, axis), axis=2), shape)


@rewrite(
    "rank.pad",
    ops=[Op.PAD, Op.PADV2, Op.MIRROR_PAD],
    pattern="Padding at another rank than 4",
    replacement="One at rank 4 for each padded axis, between reshapes",
    any_size=True,
)
def pad(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    recognise(result.rank != RANK)
    shape, padded = draft.shape(result), draft.shape(node.output)
    for axis, pair in enumerate(draft.value(node.input(1)).tolist()):
        if any(pair):
            source = draft.reshape(result, around(shape, axis))
            table = draft.integers([[0, 0], [0, 0], pair, [0, 0]])
            shape = with_extent(shape, axis, padded[axis])
            result = draft.again([source, table, *node.inputs[2:]], around(shape, axis))
    return draft.reshape(result, padded)


@rewrite(
    "rank.matmul",
    ops=[Op.BATCH_MATMUL],
    pattern="BATCH_MATMUL at another rank than 4",
    replacement="One at rank 4, between reshapes",
    any_size=True,
)
def matmul(node: Node, draft: Draft) -> Tensor:
    operands, shape = node.present_inputs, draft.shape(node.output)
    recognise(any(tensor.rank != RANK for tensor in operands))
    shapes = aligned(list(map(draft.shape, operands)))
    groups = _groups(shape[:-2], _broadcast_roles(shapes))
    require(not groups[1], "its batch axes do not merge into two")
    inputs = [
        draft.reshape(tensor, _merged(each, groups[2:]) + each[-2:])
        for tensor, each in zip(operands, shapes, strict=True)
    ]
    return draft.reshape(draft.again(inputs, _merged(shape, groups[2:]) + shape[-2:]), shape)
