"""BATCH_MATMUL, as dense layers or products."""

import math

import numpy as np

from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, require

MOST_BATCHES = 64


def _operands(node: Node, draft: Draft) -> tuple[Tensor, Tensor]:
    """As [..., rows, depth] and [..., columns, depth], which is how a dense layer takes them."""
    left, right = node.present_inputs
    require(left.dtype is right.dtype is DType.FLOAT32)
    return _swapped(left, draft) if node.options.adj_x else left, right if node.options.adj_y else _swapped(
        right, draft
    )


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
)
def outer_product(node: Node, draft: Draft) -> Tensor:
    left, right = node.present_inputs
    require(left.dtype is right.dtype is DType.FLOAT32 and left.shape[-2 if node.options.adj_x else -1] == 1)
    rows, columns = node.output.shape[-2:]
    return draft.math(
        Op.MUL,
        draft.reshape(left, (*left.shape[:-2], rows, 1)),
        draft.reshape(right, (*right.shape[:-2], 1, columns)),
    )


@rewrite(
    "matmul.dense",
    ops=[Op.BATCH_MATMUL],
    pattern=f"Float BATCH_MATMUL with up to {MOST_BATCHES} matrices on the right",
    replacement="FULLY_CONNECTED for each of them",
    exactness="rounding",
)
def dense_layers(node: Node, draft: Draft) -> Tensor:
    require(math.prod(node.input(1).shape[:-2]) <= MOST_BATCHES)
    left, right = _operands(node, draft)
    (*batch, rows, columns), depth = node.output.shape, left.shape[-1]
    bias = draft.constant([0.0] * columns)

    def dense(source: Tensor, weights: Tensor) -> Tensor:
        return draft.op(
            Op.FULLY_CONNECTED, [source, weights, bias], draft.tensor(source, (source.shape[0], columns))
        )

    if right.size == columns * depth:
        whole = dense(
            draft.reshape(left, (left.size // depth, depth)), draft.reshape(right, (columns, depth))
        )
        return draft.reshape(whole, node.output.shape)
    require(math.prod(batch) <= MOST_BATCHES)
    lefts, rights = _matrices(left, batch, draft), _matrices(right, batch, draft)
    parts = [draft.reshape(dense(*pair), (1, 1, rows, columns)) for pair in zip(lefts, rights, strict=True)]
    return draft.reshape(draft.concatenate(parts, 1), node.output.shape)


@rewrite(
    "matmul.swap",
    ops=[Op.BATCH_MATMUL],
    pattern="Float BATCH_MATMUL with a constant matrix on the left",
    replacement="The product of the transposes in the other order, transposed",
    exactness="rounding",
)
def swap_operands(node: Node, draft: Draft) -> Tensor:
    require(draft.is_known(node.input(0)) and not draft.is_known(node.input(1)))
    left, right = _operands(node, draft)
    *batch, rows, columns = node.output.shape
    return _swapped(
        draft.again([right, _swapped(left, draft)], (*batch, columns, rows), adj_x=False, adj_y=False), draft
    )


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
