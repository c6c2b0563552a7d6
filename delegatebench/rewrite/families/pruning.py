"""Channels that training left dead: weight decay took their weights to 0, and they are still computed."""

import math
from collections.abc import Sequence

import numpy as np

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Array, DType, Node, Op, Padding, Tensor
from delegatebench.rewrite import fp16
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.sizes.extents import fixed_shape
from delegatebench.rewrite.weights import as_stored, require_own_weights, selected

_MIXING = (Op.CONV_2D, Op.FULLY_CONNECTED)
_WEIGHTED = (*_MIXING, Op.DEPTHWISE_CONV_2D)
# They treat each channel alone. All but PAD and the depthwise convolution keep a constant one constant.
_BY_CHANNEL = (
    *(Op.DEPTHWISE_CONV_2D, Op.PAD, Op.MEAN, Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, *VIEWS),
    *(Op.RELU, Op.RELU6, Op.LEAKY_RELU, Op.HARD_SWISH, Op.GELU, Op.LOGISTIC, Op.TANH),
)
_GROUP = 8  # A kernel computes at least this many channels at once, so a part of a group saves nothing.


def _chain(last: Node, draft: Draft) -> list[Node]:
    """The layer that makes the channels which `last` reads, and the nodes between the two."""
    channels, chain = last.input(1).shape[-1], list[Node]()
    while not chain or chain[0].op not in _MIXING:
        tensor = (chain[0] if chain else last).input(0)
        recognise(draft.shape(tensor)[-1:] == (channels,))
        node = draft.absorb_private(tensor, *_MIXING, *_BY_CHANNEL)
        if node.op is Op.MEAN:
            rank = node.input(0).rank
            recognise(rank - 1 not in draft.value(node.input(1)) % rank)
        if node.op is Op.PAD:
            recognise(not draft.value(node.input(1))[-1].any())
        chain.insert(0, node)
    # In a grouped convolution, a filter's place says which channels it reads.
    recognise(chain[0].op is Op.FULLY_CONNECTED or chain[0].input(0).shape[3] == chain[0].input(1).shape[3])
    return chain


def _zero_weights(layer: Node, axis: int, draft: Draft) -> Array:
    """For each position along that axis of its weights, whether all are 0 there."""
    weights = as_stored(layer.input(1), draft)
    recognise(weights.is_constant and not weights.sparsity and not weights.block_quantization)
    # A dynamic-range layer takes its scale from the channels that are there.
    recognise((layer.input(0).dtype is DType.FLOAT32) == (layer.input(1).dtype is DType.FLOAT32))
    recognise(not layer.options.fields.get("weights_format"))
    values, zero = np.moveaxis(weights.value(), axis, 0), weights.zero_point
    values = values.reshape(len(values), -1)
    found: Array = values[:, 0] == zero  # So most weights are never read.
    found[found] = (values[found] == zero).all(axis=1)
    return found


def _constant_channels(chain: Sequence[Node], draft: Draft) -> tuple[Array, Array]:
    """Which channels at the chain's end have one value at every pixel for any input, and those values."""
    source = chain[0].input(0)
    values, is_constant = np.zeros(source.shape, source.dtype.numpy), _zero_weights(chain[0], 0, draft)
    for node in chain:
        if node.op in (Op.DEPTHWISE_CONV_2D, Op.PAD):  # Only 0 is like the padding.
            is_constant &= _first_pixel(values) == node.input(0).zero_point
        if node.op is Op.DEPTHWISE_CONV_2D:
            is_constant |= _zero_weights(node, -1, draft)
        values = draft.computed(node, {node.input(0).index: values})[0]
    return is_constant, _first_pixel(values)


def _first_pixel(values: Array) -> Array:
    pixel: Array = values.reshape(-1, values.shape[-1])[0]
    return pixel


def _kept(is_dead: Array) -> Array:
    """The live channels, and the dead ones that fill their last group."""
    count = _GROUP * max(1, math.ceil(np.count_nonzero(~is_dead) / _GROUP))
    recognise(count < len(is_dead))
    return np.sort(np.argsort(is_dead, kind="stable")[:count])


def _bias_with(constants: Array, layer: Node, draft: Draft) -> Tensor | None:
    """The layer's bias, plus what it makes of these values of its input channels."""
    bias, weights = layer.optional_input(2), layer.input(1)
    if not constants.any():
        return bias
    is_float = weights.dtype is DType.FLOAT32
    require(bias or is_float, "it has no bias to take in the constant channels")
    values = draft.value(weights).astype(float) - (0 if is_float else weights.zero_point)
    total = (values @ constants).reshape(len(values), -1).sum(axis=1) + (draft.value(bias) if bias else 0)
    most = fp16.LARGEST if is_float else np.iinfo(np.int32).max
    require(np.abs(total).max() <= most, "the new bias would be too large")
    return draft.constant(total.astype(np.float32)) if is_float else draft.constant(total, bias)


def _narrowed(node: Node, source: Tensor, kept: Array, draft: Draft) -> Tensor:
    shape = (*draft.shape(node.output)[:-1], len(kept))
    if node.op in VIEWS:
        return draft.reshape(source, shape)
    operands = list(node.inputs[1:])
    if node.op in _WEIGHTED:
        axis = 0 if node.op in _MIXING else -1
        operands = [each and selected(each, kept, axis, draft) for each in operands]
    return draft.copy(node, [source, *operands], draft.tensor(node.output, shape))


@rewrite(
    "channels.dead",
    ops=_MIXING,
    pattern="Channels between two layers that weights of 0 make constant, or leave unread",
    replacement="Both layers, and the ops between them, without those channels",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def drop_dead_channels(node: Node, draft: Draft) -> Tensor:
    chain, weights = _chain(node, draft), node.input(1)
    layers = [each for each in chain if each.op in _WEIGHTED]
    is_unread = _zero_weights(node, -1, draft)
    has_no_filter = [_zero_weights(each, 0 if each.op in _MIXING else -1, draft) for each in layers]
    _kept(np.logical_or.reduce([is_unread, *has_no_filter]))  # It declines before anything is computed.
    for layer in (*layers, node):
        fixed_shape(draft.shape(layer.input(1)))
        require_own_weights(layer, draft)
    is_constant, values = _constant_channels(chain, draft)
    constants = np.where(is_constant & ~is_unread, values.astype(float) - node.input(0).zero_point, 0)
    if node.op is Op.CONV_2D and node.options.padding is Padding.SAME and weights.shape[1:3] != (1, 1):
        is_constant &= constants == 0
    kept = _kept(is_unread | is_constant)
    constants[kept] = 0
    source = chain[0].input(0)
    for each in chain:
        source = _narrowed(each, source, kept, draft)
    return draft.again([source, selected(weights, kept, -1, draft), _bias_with(constants, node, draft)])
