"""Attention with one query, such as a class token's. Its dense layers can run on a row for each head."""

import math
from typing import NamedTuple

import numpy as np

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, recognise_float, require_no_activation
from delegatebench.rewrite.preconditions import NotApplicableError, recognise, require
from delegatebench.rewrite.weights import as_stored, require_own_weights, restacked

_MOST_COST = 0.5  # As a share of the MACs before.


class _Projection(NamedTuple):
    """The dense layer whose result, split into heads, is a product's right operand."""

    layer: Node
    batch: int
    tokens: int
    heads: int
    width: int  # Of one head.
    gives_keys: bool  # Or else values.


def _projection(node: Node, draft: Draft) -> _Projection:
    moves, right = list[Node](), node.input(1)
    while draft.producer(right, Op.TRANSPOSE, *VIEWS):
        moves.insert(0, draft.absorb_private(right))
        right = moves[0].input(0)
    layer = draft.absorb_private(right, Op.FULLY_CONNECTED)
    # Where each of the layer's results ends up tells the layout, however it was written.
    numbers = places = np.arange(right.size).reshape(right.shape)
    for move in moves:
        is_view = move.op in VIEWS
        places = (
            places.reshape(move.output.shape) if is_view else places.transpose(draft.value(move.input(1)))
        )
    places = places.swapaxes(-1, -2) if node.options.adj_y else places
    rows, columns = places.shape[-2:]
    for gives_keys, tokens, width in ((True, columns, rows), (False, rows, columns)):
        heads, rest = divmod(right.shape[-1], width)
        if rest or right.size % (tokens * heads * width):
            continue
        split = numbers.reshape(-1, tokens, heads, width).transpose(
            (0, 2, 3, 1) if gives_keys else (0, 2, 1, 3)
        )
        if np.array_equal(split.ravel(), places.ravel()):
            return _Projection(layer, len(split), tokens, heads, width, gives_keys)
    raise NotApplicableError


def _own_head(parts: Tensor, heads: int, draft: Draft) -> Tensor:
    """[batch, heads, heads, width], with zeros off the diagonal."""
    return draft.op(Op.MUL, [parts, draft.constant(np.eye(heads, dtype=np.float32)[None, :, :, None])])


def _summed(parts: Tensor, axis: int, draft: Draft) -> Tensor:
    shape = (*parts.shape[:axis], 1, *parts.shape[axis + 1 :])
    return draft.op(Op.SUM, [parts, draft.integers([axis])], draft.tensor(parts, shape), keep_dims=True)


def _dense(rows: Tensor, weights: Tensor, bias: Tensor | None, layer: Node, draft: Draft) -> Tensor:
    rows = draft.reshape(rows, (rows.size // weights.shape[1], weights.shape[1]))
    return draft.copy(layer, [rows, weights, bias], draft.tensor(rows, (rows.shape[0], weights.shape[0])))


def _scores(query: Tensor, source: Tensor, keys: _Projection, draft: Draft) -> Tensor:
    """The query goes backwards through the keys' layer, and meets the tokens themselves."""
    layer, batch, tokens, heads, width, _ = keys
    query, depth = draft.reshape(query, (batch, heads, 1, width)), source.shape[-1]
    backwards = restacked(layer.input(1), 1, np.transpose, draft)
    probes = _dense(_own_head(query, heads, draft), backwards, draft.constant([0.0] * depth), layer, draft)
    operands = [draft.reshape(probes, (batch, heads, depth)), source]
    scores = draft.again(operands, (batch, heads, tokens), adj_y=True)
    if not (bias := layer.optional_input(2)):
        return scores
    terms = draft.op(Op.MUL, [query, draft.constant(draft.value(bias).reshape(1, heads, 1, width))])
    return draft.op(Op.ADD, [scores, draft.reshape(_summed(terms, 3, draft), (batch, heads, 1))])


def _mixed(shares: Tensor, source: Tensor, values: _Projection, draft: Draft) -> Tensor:
    """The tokens are mixed first, and then pass the values' layer."""
    layer, batch, tokens, heads, width, _ = values
    origin = shares
    while view := draft.producer(origin, *VIEWS):
        origin = view.input(0)
    is_softmax = draft.producer(origin, Op.SOFTMAX) and origin.shape[-1] == tokens
    require(is_softmax or not layer.optional_input(2), "the shares of its bias may not add up to 1")
    operands = [draft.reshape(shares, (batch, heads, tokens)), source]
    mixed = draft.again(operands, (batch, heads, source.shape[-1]), adj_y=False)
    results = _dense(mixed, layer.input(1), layer.optional_input(2), layer, draft)
    return _summed(_own_head(draft.reshape(results, (batch, heads, heads, width)), heads, draft), 2, draft)


@rewrite(
    "attention.one_query",
    ops=[Op.BATCH_MATMUL],
    pattern="Float attention with one query, whose keys or values a dense layer makes from many tokens",
    replacement="The product with the tokens themselves, and that layer on one row for each head",
    exactness="rounding",
    trigger=Trigger.SPEED,
    follows=True,
)
def one_query(node: Node, draft: Draft) -> Tensor:
    left, right = node.present_inputs
    recognise(left.shape[-2] == 1 and not node.options.adj_x)
    recognise_float(node)
    recognise(math.prod(left.shape[:-2]) == math.prod(right.shape[:-2]) == math.prod(node.output.shape[:-2]))
    found = _projection(node, draft)
    layer, batch, tokens, heads, _, gives_keys = found
    weights = layer.input(1)
    channels, depth = weights.shape
    recognise(heads * (channels + tokens) <= _MOST_COST * tokens * channels)
    recognise_float(layer)
    require(
        weights.dtype is DType.FLOAT32 and not as_stored(weights, draft).quantization,
        "its weights are quantized",
    )
    require_no_activation(layer)
    require_own_weights(layer, draft)
    source = draft.reshape(layer.input(0), (batch, tokens, depth))
    return draft.reshape((_scores if gives_keys else _mixed)(left, source, found, draft), node.output.shape)
