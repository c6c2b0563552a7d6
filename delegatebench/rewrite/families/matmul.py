"""BATCH_MATMUL, as dense layers or products."""

import math
from collections.abc import Sequence

import numpy as np

from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import WHOLE, Draft
from delegatebench.rewrite.families.ranks import permuted
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.sizes.extents import (
    Extents,
    aligned,
    fixed_shape,
    product,
    stored,
    stored_shape,
)

MOST_BATCHES = 64
_TOO_MANY = f"it would take over {MOST_BATCHES} layers"


def _operands(node: Node, draft: Draft) -> tuple[Tensor, Tensor]:
    """As [..., rows, depth] and [..., columns, depth], which is how a dense layer takes them."""
    left, right = node.present_inputs
    _recognise_floats(node)
    left = _swapped(left, draft) if node.options.adj_x else left
    return left, right if node.options.adj_y else _swapped(right, draft)


def _recognise_floats(node: Node) -> None:
    recognise(all(tensor.dtype is DType.FLOAT32 for tensor in node.present_inputs))


def _swapped(matrices: Tensor, draft: Draft) -> Tensor:
    if draft.is_known(matrices):
        return draft.constant(draft.value(matrices).swapaxes(-1, -2))
    rank = matrices.rank
    return draft.transpose(matrices, [*range(rank - 2), rank - 1, rank - 2])


@rewrite(
    "matmul.product",
    ops=[Op.BATCH_MATMUL],
    pattern="A float outer product, as BATCH_MATMUL",
    replacement="MUL",
    exactness="rounding",
    any_size=True,
)
def outer_product(node: Node, draft: Draft) -> Tensor:
    left, right = node.present_inputs
    depths = (
        draft.shape(left)[-2 if node.options.adj_x else -1],
        draft.shape(right)[-1 if node.options.adj_y else -2],
    )
    recognise(stored_shape(depths) == (1, 1))
    fixed_shape(depths)
    _recognise_floats(node)
    rows, columns = draft.shape(node.output)[-2:]
    return draft.math(
        Op.MUL,
        draft.reshape(left, (*draft.shape(left)[:-2], rows, 1)),
        draft.reshape(right, (*draft.shape(right)[:-2], 1, columns)),
    )


def _broadcast_batches(node: Node) -> list[Extents]:
    """Each operand's stored batch axes, at the result's rank. Some axis is stretched."""
    batches = aligned([tensor.shape[:-2] for tensor in node.present_inputs])
    recognise(batches[0] != batches[1] and not any(tensor.is_constant for tensor in node.present_inputs))
    return batches


@rewrite(
    "matmul.fold_batch",
    ops=[Op.BATCH_MATMUL],
    pattern="Float BATCH_MATMUL that broadcasts its batch axes",
    replacement="One with equal batches, whose rows and columns take in the axes that only one operand has",
    exactness="rounding",
)
def fold_batch(node: Node, draft: Draft) -> Tensor:
    batches = _broadcast_batches(node)
    _recognise_floats(node)
    shape, last = node.output.shape, node.output.rank - 1
    shared = [axis for axis in range(last - 1) if batches[0][axis] == batches[1][axis]]
    own = [[axis for axis in range(last - 1) if axis not in shared and each[axis] != 1] for each in batches]
    count, operands = product([shape[axis] for axis in shared]), []
    transposed = node.options.adj_x, not node.options.adj_y  # Whether the depth comes first.
    for side, tensor in enumerate(node.present_inputs):
        kept, depth = (last, last - 1) if transposed[side] else (last - 1, last)
        order = [*own[side], kept, depth] if side == 0 else [depth, *own[side], kept]
        source = (*batches[side], *tensor.shape[-2:])
        matrix = product([source[axis] for axis in (*own[side], kept)]), source[depth]
        moved = permuted(tensor, source, [*shared, *own[1 - side], *order], draft)
        operands.append(draft.reshape(moved, (1, count, *matrix[:: -1 if side else 1])))
    folded = (1, count, operands[0].shape[2], operands[1].shape[3])
    result = draft.again(operands, folded, adj_x=False, adj_y=False)
    axes = [*shared, *own[0], last - 1, *own[1], last]
    result = permuted(result, tuple(shape[axis] for axis in axes), np.argsort(axes).tolist(), draft)
    return draft.reshape(result, shape)


@rewrite(
    "matmul.dense",
    ops=[Op.BATCH_MATMUL],
    pattern=f"Float BATCH_MATMUL with up to {MOST_BATCHES} matrices on the right",
    replacement="FULLY_CONNECTED for each of them",
    exactness="rounding",
    any_size=True,
)
def dense_layers(node: Node, draft: Draft) -> Tensor:
    require(math.prod(node.input(1).shape[:-2]) <= MOST_BATCHES, _TOO_MANY)
    draft.require_one_size(node.input(1))
    left, right = _operands(node, draft)
    (*batch, rows, columns), depth = node.output.shape, left.shape[-1]
    bias = draft.constant([0.0] * columns)

    def dense(source: Tensor, weights: Tensor) -> Tensor:
        output = draft.tensor(source, (*draft.shape(source)[:-1], columns))
        # Without keep_num_dims, a layer also takes widths that the product refuses.
        keeps = not draft.has_one_size(source)
        return draft.op(Op.FULLY_CONNECTED, [source, weights, bias], output, keep_num_dims=keeps)

    if right.size == columns * depth:
        if draft.has_one_size(left):
            left = draft.reshape(left, (left.size // depth, depth))
        return draft.reshape(dense(left, draft.reshape(right, (columns, depth))), draft.shape(node.output))
    require(math.prod(batch) <= MOST_BATCHES, _TOO_MANY)
    draft.require_one_size(left)
    lefts, rights = _matrices(left, batch, draft), _matrices(right, batch, draft)
    parts = [draft.reshape(dense(*pair), (1, 1, rows, columns)) for pair in zip(lefts, rights, strict=True)]
    return draft.reshape(draft.concatenate(parts, 1), node.output.shape)


@rewrite(
    "matmul.weights",
    ops=[Op.BATCH_MATMUL],
    pattern="Float BATCH_MATMUL with one constant matrix on the right",
    replacement="FULLY_CONNECTED, which more backends take in int8",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def weighted_product(node: Node, draft: Draft) -> Tensor | Sequence[Tensor] | None:
    weights = node.input(1)
    recognise(weights.is_constant and math.prod(weights.shape[:-2]) == 1 and not node.options.adj_x)
    require(draft.is_private(weights, {node.index}), "other nodes share its weights")
    return dense_layers(node, draft)


@rewrite(
    "matmul.swap",
    ops=[Op.BATCH_MATMUL],
    pattern="Float BATCH_MATMUL with a constant matrix on the left",
    replacement="The product of the transposes in the other order, transposed",
    exactness="rounding",
    any_size=True,
)
def swap_operands(node: Node, draft: Draft) -> Tensor:
    recognise(draft.is_known(node.input(0)) and not draft.is_known(node.input(1)))
    left, right = _operands(node, draft)
    *batch, rows, columns = draft.shape(node.output)
    return _swapped(
        draft.again([right, _swapped(left, draft)], (*batch, columns, rows), adj_x=False, adj_y=False), draft
    )


@rewrite(
    "matmul.repeat",
    ops=[Op.BATCH_MATMUL],
    pattern="Float BATCH_MATMUL that broadcasts batch axes which can be resized",
    replacement="One with equal batches. Adding zeros of the other operand's batch repeats an operand",
    exactness="rounding",
    any_size=True,
)
def repeat_operands(node: Node, draft: Draft) -> Tensor:
    batches, operands = _broadcast_batches(node), list(node.present_inputs)
    recognise(draft.is_open)
    _recognise_floats(node)
    for side, other in enumerate(node.present_inputs[::-1]):
        if stored(product(batches[side])) < math.prod(node.output.shape[:-2]):
            corner = draft.slice(other, [*[WHOLE] * (other.rank - 2), slice(0, 1), slice(0, 1)])
            # Unlike a product with 0, this is 0 for an infinity too.
            zeros = draft.math(Op.MINIMUM, draft.math(Op.ABS, corner), 0)
            shape = (*draft.shape(node.output)[:-2], *draft.shape(operands[side])[-2:])
            operands[side] = draft.op(Op.ADD, [operands[side], zeros], draft.tensor(other, shape))
    return draft.again(operands)


def _matrices(operand: Tensor, batch: list[int], draft: Draft) -> list[Tensor]:
    """One for each place in the batch, over which the operand may be broadcast."""
    shape = operand.shape[-2:]
    count = operand.size // math.prod(shape)
    if draft.is_known(operand):
        own = [draft.constant(matrix) for matrix in draft.value(operand).reshape(count, *shape)]
    else:
        stack = draft.reshape(operand, (1, count, *shape))
        own = [draft.reshape(draft.take(stack, 1, number, 1), shape) for number in range(count)]
    numbers = np.arange(count).reshape(operand.shape[:-2])
    return [own[number] for number in np.broadcast_to(numbers, batch).ravel()]
