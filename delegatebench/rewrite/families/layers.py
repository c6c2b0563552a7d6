"""Convolutions, dense layers and lookups, in the forms that more delegates know."""

from dataclasses import replace

import numpy as np

from delegatebench.model import DType, Node, Op, Quantization, Tensor
from delegatebench.model.custom_ops import TRANSPOSE_CONV_BIAS, MediaPipeOptions
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.families.patterns import traced
from delegatebench.rewrite.families.slices import head
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.sizes.extents import (
    fixed,
    fixed_shape,
    product,
    with_extent,
)


@rewrite(
    "dense.flat",
    ops=[Op.FULLY_CONNECTED],
    pattern="FULLY_CONNECTED that flattens its input itself, or keeps its leading axes",
    replacement="One on a matrix, between reshapes",
    any_size=True,
)
def flat_dense(node: Node, draft: Draft) -> Tensor:
    source, (units, width) = node.input(0), fixed_shape(draft.shape(node.input(1)))
    recognise(source.shape[1:] != (width,) or node.options.keep_num_dims)
    if node.options.keep_num_dims:
        fixed(draft.shape(source)[-1])  # The layer on a matrix would take other widths too.
    rows = product(draft.shape(node.output)[:-1])
    inputs = [draft.reshape(source, (rows, width)), *node.inputs[1:]]
    return draft.reshape(draft.again(inputs, (rows, units), keep_num_dims=False), draft.shape(node.output))


@rewrite(
    "layer.bias",
    ops=[Op.FULLY_CONNECTED, Op.CONV_2D, Op.DEPTHWISE_CONV_2D],
    pattern="A layer without a bias",
    replacement="One with a bias of zeros",
    any_size=True,
)
def zero_bias(node: Node, draft: Draft) -> Tensor:
    source, weights = node.input(0), node.input(1)
    fixed_shape(draft.shape(weights))
    recognise(not node.optional_input(2))
    return draft.again([source, weights, zeros_for_bias(source, weights, node.output.shape[-1], draft)])


def zeros_for_bias(source: Tensor, weights: Tensor, channels: int, draft: Draft) -> Tensor:
    recognise(source.dtype in (DType.FLOAT32, DType.INT8, DType.UINT8))
    like = source
    if source.dtype is not DType.FLOAT32 and weights.quantization:
        like = replace(
            source,
            dtype=DType.INT32,
            quantization=Quantization.of(weights.quantization.scales * source.scale),
        )
    return draft.constant(np.zeros(channels), like)


@rewrite(
    "depthwise.grouped",
    ops=[Op.DEPTHWISE_CONV_2D],
    pattern="DEPTHWISE_CONV_2D",
    replacement="CONV_2D with one group for each input channel",
    any_size=True,
)
def grouped_convolution(node: Node, draft: Draft) -> Tensor:
    weights = node.input(1)
    recognise(weights.dtype is node.input(0).dtype)
    require(weights.dtype is not DType.UINT8, "a uint8 convolution cannot have groups")
    like = replace(weights, quantization=weights.quantization and replace(weights.quantization, axis=0))
    filters = draft.constant(draft.value(weights).transpose(3, 1, 2, 0), like)
    options = {name: value for name, value in node.options.fields.items() if name != "depth_multiplier"}
    return draft.op(Op.CONV_2D, [node.input(0), filters, node.input(2)], draft.tensor(node.output), **options)


@rewrite(
    "mediapipe.transpose_conv",
    ops=[TRANSPOSE_CONV_BIAS],
    pattern="MediaPipe's Convolution2DTransposeBias",
    replacement="TRANSPOSE_CONV",
    exactness="rounding",
)
def builtin_transposed(node: Node, draft: Draft) -> Tensor:
    options, (image, weights, bias) = MediaPipeOptions.of(node), node.present_inputs
    require(options.has_known_padding, "its padding is neither SAME nor VALID")
    inputs = [draft.integers(node.output.shape), weights, image, bias]
    strides = {"stride_h": options.stride_h, "stride_w": options.stride_w}
    return draft.op(Op.TRANSPOSE_CONV, inputs, draft.tensor(node.output), padding=options.padding, **strides)


@rewrite(
    "gather_nd.reshape",
    ops=[Op.GATHER_ND],
    pattern="GATHER_ND whose constant indices take every value in order",
    replacement="RESHAPE, after a slice if the table can be resized",
    any_size=True,
)
def gather_nd_as_reshape(node: Node, draft: Draft) -> Tensor:
    source = node.input(0)
    recognise(source.size == node.output.size)
    recognise(np.array_equal(traced([node], draft).ravel(), np.arange(source.size)))
    if not draft.has_one_size(source):  # Of a larger table, it takes only this corner.
        depth = node.input(1).shape[-1]
        fixed_shape(draft.shape(source)[depth:])
        source = head(source, dict(enumerate(source.shape[:depth])), draft)
    return draft.reshape(source, node.output.shape)


@rewrite(
    "gather_nd.gather",
    ops=[Op.GATHER_ND],
    pattern="GATHER_ND with constant indices, or along the first axis only",
    replacement="GATHER, between reshapes",
    any_size=True,
)
def gather_nd_as_gather(node: Node, draft: Draft) -> Tensor:
    source, indices = node.input(0), node.input(1)
    shape, (*places, last) = draft.shape(source), draft.shape(indices)
    count, depth = product(places), fixed(last)
    if depth > 1:
        table = fixed_shape(shape[:depth])
        rows = np.ravel_multi_index(tuple(draft.value(indices).reshape(-1, depth).T), table)
        source, indices = draft.reshape(source, (product(table), *shape[depth:])), draft.integers(rows)
    gathered = draft.tensor(node.output, (count, *shape[depth:]))
    draft.op(Op.GATHER, [source, draft.reshape(indices, (count,))], gathered)
    return draft.reshape(gathered, draft.shape(node.output))


@rewrite(
    "gather.lookup",
    ops=[Op.GATHER],
    pattern="GATHER of the rows of a constant float table",
    replacement="EMBEDDING_LOOKUP",
    any_size=True,
)
def gather_as_lookup(node: Node, draft: Draft) -> Tensor:
    table, indices = node.input(0), node.input(1)
    recognise(table.is_constant and table.rank > 1)
    recognise(node.options.axis % table.rank == node.options.batch_dims == 0)
    require(indices.dtype is DType.INT32, "its indices are not int32")
    count = product(draft.shape(indices))
    rows = draft.tensor(node.output, (count, *table.shape[1:]))
    draft.op(Op.EMBEDDING_LOOKUP, [draft.reshape(indices, (count,)), table], rows)
    return draft.reshape(rows, draft.shape(node.output))


@rewrite(
    "lookup.gather",
    ops=[Op.EMBEDDING_LOOKUP],
    pattern="EMBEDDING_LOOKUP in a float table",
    replacement="GATHER",
    any_size=True,
)
def lookup_as_gather(node: Node, draft: Draft) -> Tensor:
    require(node.input(1).dtype is DType.FLOAT32, "its table is not float32")
    return draft.op(Op.GATHER, [node.input(1), node.input(0)], draft.tensor(node.output))


@rewrite(
    "gather.flat",
    ops=[Op.GATHER],
    pattern="GATHER whose indices are not a vector",
    replacement="One whose indices are, between reshapes",
    any_size=True,
)
def flat_gather(node: Node, draft: Draft) -> Tensor:
    source, indices = node.input(0), node.input(1)
    recognise(indices.rank != 1)
    require(not node.options.batch_dims, "it has batch axes")
    count = product(draft.shape(indices))
    shape = with_extent(draft.shape(source), node.options.axis % source.rank, count)
    gathered = draft.again([source, draft.reshape(indices, (count,))], shape)
    return draft.reshape(gathered, draft.shape(node.output))
