"""The same op at rank 4, which every delegate knows. Axes that it treats alike are merged."""

import math
from collections.abc import Hashable, Sequence
from itertools import groupby

from delegatebench.analysis.op_groups import COMPARISONS, REDUCERS
from delegatebench.model import Node, Op, Shape, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, around, require
from delegatebench.rewrite.families.slices import sliced_ranges

RANK = 4
_ELEMENTWISE = (
    *(Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MAXIMUM, Op.MINIMUM, Op.POW, Op.SQUARED_DIFFERENCE, *COMPARISONS),
    *(Op.ABS, Op.NEG, Op.EXP, Op.LOG, Op.SQRT, Op.RSQRT, Op.SQUARE, Op.SIN, Op.COS, Op.FLOOR, Op.SELECT_V2),
    *(Op.RELU, Op.RELU6, Op.LEAKY_RELU, Op.ELU, Op.GELU, Op.HARD_SWISH, Op.LOGISTIC, Op.TANH),
    *(Op.CAST, Op.QUANTIZE, Op.DEQUANTIZE),
)


def _groups(shape: Shape, roles: Sequence[Hashable]) -> list[list[int]]:
    """Neighbouring axes of one role, without those of length 1, and empty groups in front up to rank 4."""
    axes = (axis for axis, extent in enumerate(shape) if extent != 1)
    groups = [list(group) for _, group in groupby(axes, key=roles.__getitem__)]
    require(len(groups) <= RANK)
    return [[] for _ in range(RANK - len(groups))] + groups


def _merged(shape: Sequence[int], groups: Sequence[Sequence[int]]) -> Shape:
    return tuple(math.prod(shape[axis] for axis in group) for group in groups)


@rewrite(
    "rank.transpose",
    ops=[Op.TRANSPOSE],
    pattern="TRANSPOSE at another rank than 4",
    replacement="One at rank 4, or several if too many axes move, between reshapes",
)
def transpose(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    require(result.rank != RANK)
    shape, order = result.shape, draft.value(node.input(1)).tolist()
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
    return draft.reshape(result, node.output.shape)


@rewrite(
    "rank.elementwise",
    ops=_ELEMENTWISE,
    pattern="An elementwise op at another rank than 4",
    replacement="The op at rank 4, between reshapes",
)
def elementwise(node: Node, draft: Draft) -> Tensor:
    shape, operands = node.output.shape, node.present_inputs
    require(any(tensor.rank != RANK for tensor in operands))
    aligned = [(1,) * (len(shape) - tensor.rank) + tensor.shape for tensor in operands]
    groups = _groups(shape, [tuple(each[axis] == 1 for each in aligned) for axis in range(len(shape))])
    inputs = [
        draft.reshape(tensor, _merged(each, groups)) for tensor, each in zip(operands, aligned, strict=True)
    ]
    return draft.reshape(draft.again(inputs, _merged(shape, groups)), shape)


@rewrite(
    "rank.softmax",
    ops=[Op.SOFTMAX, Op.LOG_SOFTMAX, Op.L2_NORMALIZATION],
    pattern="A softmax or a norm at another rank than 4",
    replacement="The op at rank 4, between reshapes",
)
def softmax(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    require(source.rank != RANK)
    shape = (1, 1, math.prod(source.shape[:-1]), source.shape[-1])
    return draft.reshape(draft.again([draft.reshape(source, shape)], shape), source.shape)


@rewrite(
    "rank.reduction",
    ops=REDUCERS,
    pattern="A reduction at another rank than 4, or one that drops its axes",
    replacement="One at rank 4 that keeps them, between reshapes",
)
def reduction(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    require(source.rank != RANK or not node.options.keep_dims)
    reduced = {axis % source.rank for axis in draft.value(node.input(1)).ravel().tolist()}
    groups = _groups(source.shape, [axis in reduced for axis in range(source.rank)])
    axes = [position for position, group in enumerate(groups) if reduced.intersection(group)]
    require(axes)
    shape = _merged(source.shape, groups)
    kept = tuple(1 if position in axes else extent for position, extent in enumerate(shape))
    return draft.reshape(
        draft.again([draft.reshape(source, shape), draft.integers(axes)], kept, keep_dims=True),
        node.output.shape,
    )


@rewrite(
    "rank.slice",
    ops=[Op.SLICE, Op.STRIDED_SLICE],
    pattern="A slice at another rank than 4",
    replacement="One at rank 4 for each axis that it cuts, between reshapes",
)
def slice_(node: Node, draft: Draft) -> Tensor:
    result, ranges = node.input(0), sliced_ranges(node, draft)
    require(result.rank != RANK and all(each.step > 0 for each in ranges))
    shape = list(result.shape)
    for axis, each in enumerate(ranges):
        if len(each) != shape[axis]:
            result = draft.take(
                draft.reshape(result, around(shape, axis)),
                2,
                each.start,
                len(each),
                each.step if len(each) > 1 else 1,
            )
            shape[axis] = len(each)
    return draft.reshape(result, node.output.shape)


@rewrite(
    "rank.concatenation",
    ops=[Op.CONCATENATION],
    pattern="CONCATENATION at another rank than 4",
    replacement="One at rank 4, between reshapes",
)
def concatenation(node: Node, draft: Draft) -> Tensor:
    shape = node.output.shape
    require(len(shape) != RANK)
    axis = node.options.axis % len(shape)
    parts = [draft.reshape(tensor, around(tensor.shape, axis)) for tensor in node.present_inputs]
    return draft.reshape(draft.again(parts, around(shape, axis), axis=2), shape)


@rewrite(
    "rank.pad",
    ops=[Op.PAD, Op.PADV2, Op.MIRROR_PAD],
    pattern="Padding at another rank than 4",
    replacement="One at rank 4 for each padded axis, between reshapes",
)
def pad(node: Node, draft: Draft) -> Tensor:
    result = node.input(0)
    require(result.rank != RANK)
    shape = list(result.shape)
    for axis, pair in enumerate(draft.value(node.input(1)).tolist()):
        if any(pair):
            source, table = (
                draft.reshape(result, around(shape, axis)),
                draft.integers([[0, 0], [0, 0], pair, [0, 0]]),
            )
            shape[axis] += sum(pair)
            result = draft.again([source, table, *node.inputs[2:]], around(shape, axis))
    return draft.reshape(result, node.output.shape)


@rewrite(
    "rank.matmul",
    ops=[Op.BATCH_MATMUL],
    pattern="BATCH_MATMUL at another rank than 4",
    replacement="One at rank 4, between reshapes",
)
def matmul(node: Node, draft: Draft) -> Tensor:
    operands, shape = node.present_inputs, node.output.shape
    require(any(tensor.rank != RANK for tensor in operands))
    batches = [(1,) * (len(shape) - tensor.rank) + tensor.shape[:-2] for tensor in operands]
    groups = _groups(
        shape[:-2], [tuple(each[axis] == 1 for each in batches) for axis in range(len(shape) - 2)]
    )
    require(not groups[1])
    inputs = [
        draft.reshape(tensor, _merged(batch, groups[2:]) + tensor.shape[-2:])
        for tensor, batch in zip(operands, batches, strict=True)
    ]
    return draft.reshape(draft.again(inputs, _merged(shape, groups[2:]) + shape[-2:]), shape)
