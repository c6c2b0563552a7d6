"""For each rewrite, random graphs that it must replace, and near misses that it must leave alone.

A case builds a graph from `rng`. The rewrite is tried on the node that makes the case's last tensor.
"""

import math
import struct
from dataclasses import replace
from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from delegatebench.model import Activation, DType, Op, Padding, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.custom_ops import TRANSPOSE_CONV_BIAS

F32, I32, I64, I8, U8, BOOL = DType.FLOAT32, DType.INT32, DType.INT64, DType.INT8, DType.UINT8, DType.BOOL
UNIT = {"stride_h": 1, "stride_w": 1}
MATCHES, MISSES = {}, {}
LANES = ("conv.lanes_8", "conv.lanes_16", "conv.lanes_32")
# An infinity that reaches the layer spoils neighbouring results too, through the new weights of 0.
SPREADS_INFINITIES = {
    *LANES,
    "attention.one_query",
    "conv.space_to_depth",
    "conv.fold_columns",
    "conv.fourth_channel",
}
# GELU is NaN at -inf, as its formula is but for the builtin kernels' clamp to the lowest float.
# A dead channel made NaN of an infinity, and a blend of two infinities is NaN wherever it comes.
FOR_FINITE_VALUES = {
    *SPREADS_INFINITIES,
    "activation.gelu",
    "channels.dead",
    "resize.late",
    "resize.late_part",
}


class Graph(GraphBuilder):
    """Output shapes are left to shape inference."""

    def __init__(self, rng):
        super().__init__()
        self.rng, self.callees = rng, []

    def n(self, low=2, high=5):
        return int(self.rng.integers(low, high + 1))

    def dims(self, rank, low=2, high=4):
        return tuple(self.n(low, high) for _ in range(rank))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def scale(self):
        return Quantization.of(self.rng.uniform(0.02, 0.1), self.n(0, 20))

    def any(self, *shape):
        """An input of one of the types that data is moved in."""
        dtype = self.pick(F32, I8, U8)
        return self.input(shape, dtype, None if dtype is F32 else self.scale())

    def weights(self, *shape):
        return self.constant(self.rng.normal(size=shape).astype(np.float32))

    def ints(self, values, dtype=I32):
        return self.constant(np.asarray(values, dtype.numpy))

    def do(self, op, *inputs, dtype=None, quantization=None, **options):
        return self.op(op, inputs, (), dtype, quantization, **options)

    def many(self, op, inputs, like, outputs, **options):
        results = [self.tensor((), like.dtype, like.quantization) for _ in range(outputs)]
        self.node(op, inputs, results, **options)
        return results

    def reshape(self, x, *shape):
        return self.do(Op.RESHAPE, x, self.ints(shape))


def matches(*ids):
    return lambda build: [MATCHES.setdefault(id, []).append(build) for id in ids] and build


def misses(*ids):
    return lambda build: [MISSES.setdefault(id, []).append(build) for id in ids] and build


def case(id, match, *near):
    matches(id)(match)
    for each in near:
        misses(id)(each)


def transpose(g, rank, version=1):
    return g.do(Op.TRANSPOSE, g.any(*g.dims(rank, 1, 3)), g.ints(g.rng.permutation(rank)), version=version)


def dense(g, x, width, bias=True, **options):
    return g.do(Op.FULLY_CONNECTED, x, g.weights(3, width), g.weights(3) if bias else None, **options)


case("version.lower", lambda g: transpose(g, 4, 4), lambda g: transpose(g, 5, 4))
case(
    "indices.int32",
    lambda g: g.do(Op.GATHER, g.any(4, 3), g.ints(g.rng.integers(0, 3, 5), I64), axis=g.n(0, 1)),
    lambda g: g.do(Op.PADV2, g.input((3,), I64), g.ints([[1, 1]]), g.ints(1 << 40, I64)),
)
case(
    "indices.arg_int32",
    lambda g: g.do(Op.ARG_MAX, g.input(g.dims(3)), g.ints(g.n(0, 2)), dtype=I64, output_type=int(I64)),
    lambda g: g.do(Op.ARG_MAX, g.input((2, 3)), g.ints(1), dtype=I32, output_type=int(I32)),
)
case(
    "scalar.vector",
    lambda g: g.do(g.pick(Op.SUB, Op.MAXIMUM), g.input(g.dims(2)), g.constant(0.25)),
    lambda g: g.do(Op.SUB, g.input(()), g.constant(0.25)),
)
matches("scalar.vector")(lambda g: g.do(Op.SUM, g.input(g.dims(3)), g.ints(g.n(0, 2))))
case(
    "sum.apart",
    lambda g: g.do(g.pick(Op.MUL, Op.DIV), g.do(Op.SUM, g.input(g.dims(3)), g.ints([1])), g.constant(0.75)),
    lambda g: g.do(Op.MUL, g.do(Op.SUM, g.input((2, 3)), g.ints([0])), g.weights(3)),
)
case(
    "mean.pool",
    lambda g: g.do(Op.MEAN, g.input(g.dims(4)), g.ints([g.pick(1, 2, -2)]), keep_dims=True),
    lambda g: g.do(Op.MEAN, g.input(g.dims(4)), g.ints([3]), keep_dims=True),
)
case(
    "activation.unfuse",
    lambda g: dense(
        g, g.input((2, 4)), 4, fused_activation_function=g.pick(Activation.RELU, Activation.RELU6)
    ),
    lambda g: dense(g, g.input((2, 4)), 4),
)
case(
    "fold.shapes",
    lambda g: g.do(Op.SHAPE, g.any(*g.dims(3)), dtype=I32, out_type=int(I32)),
    lambda g: g.do(Op.ABS, g.input((2,))),
)
misses("fold.shapes")(
    lambda g: g.do(Op.SHAPE, g.input((1, 3), shape_signature=(-1, 3)), dtype=I32, out_type=int(I32))
)
misses("fold.shapes")(
    lambda g: g.do(Op.SHAPE, g.do(Op.WHERE, g.input((4,), BOOL), dtype=I64), dtype=I32, out_type=int(I32))
)
case(
    "fold.constant",
    lambda g: g.do(Op.EXP, g.weights(3, 4)),
    lambda g: g.do(Op.RANDOM_UNIFORM, g.ints([3]), dtype=F32, seed=1),
)


def half(g, *shape):
    return g.do(Op.DEQUANTIZE, g.constant(g.rng.normal(size=shape).astype(np.float16)), dtype=F32, version=3)


case(
    "fold.weights",
    lambda g: g.do(Op.ADD, g.input((2, 3)), half(g, 3)),
    lambda g: g.do(Op.ADD, g.input((3,)), g.do(Op.DEQUANTIZE, g.input((3,), I8, g.scale()), dtype=F32)),
)


def int8_weights(g, shape, axis=0):
    scales = Quantization.of(g.rng.uniform(0.002, 0.004, shape[axis]), axis=axis)
    return g.constant(g.rng.integers(-127, 128, shape), I8, scales)


def int8_layer(g, op, shape, axis, **options):
    x, weights = g.input((1, 5, 5, 2), I8, g.scale()), int8_weights(g, shape, axis)
    bias = g.constant(
        g.rng.integers(-99, 99, shape[axis]), I32, Quantization.of(weights.quantization.scales * x.scale)
    )
    return g.do(op, x, weights, bias, quantization=g.scale(), version=3, **UNIT, **options)


case(
    "weights.float",
    lambda g: g.do(
        Op.FULLY_CONNECTED,
        g.input((2, 32)),
        g.constant(g.rng.integers(-127, 128, (8, 32)), I8, Quantization.of(0.01)),
        None,
        version=3,
    ),
    lambda g: dense(g, g.input((2, 4)), 4),
)
case(
    "island.layer",
    lambda g: int8_layer(g, Op.CONV_2D, (4, 3, 3, 2), 0),
    lambda g: dense(g, g.input((2, 4)), 4),
)

case("view.reshape", lambda g: g.do(Op.SQUEEZE, g.any(1, g.n(), 1)), lambda g: g.reshape(g.any(2, 3), 3, 2))
matches("view.reshape")(lambda g: g.reshape(g.do(Op.EXPAND_DIMS, g.any(2, 6), g.ints(g.n(0, 2))), 3, 4))
misses("view.reshape")(
    lambda g: g.do(
        Op.MEAN, g.input((1, 3), I8, Quantization.of(0.1)), g.ints([0]), quantization=Quantization.of(0.2)
    )
)


def open_squeeze(g, **options):
    rows = dense(g, g.input((1, 4), shape_signature=(-1, 4)), 4)
    return g.do(Op.SQUEEZE, g.do(Op.EXPAND_DIMS, rows, g.ints(2)), **options)


case("view.reshape", lambda g: open_squeeze(g, squeeze_dims=(2,)), open_squeeze)


def repeated(g, axis):
    (h, w, c), copies = g.dims(3), g.n(2, 3)
    x = g.any(1, h, w, c)
    packed = g.do(Op.PACK, *[x] * copies, axis=axis, values_count=copies)
    return g.reshape(packed, *((1, h * copies, w, c) if axis < 3 else (1, h, w * copies, c)))


case(
    "upsampling.resize", lambda g: repeated(g, g.n(2, 3)), lambda g: repeated(g, 1), lambda g: repeated(g, 4)
)


def sandwich(g, stride=1, padding=Padding.VALID, is_line=False, crop_first=0):
    block, size, width = g.n(2, 3), g.n(7, 9), 3
    before = g.pick(0, block, 2 * block)  # VALID, SAME and causal.
    after = block if before == block else 0
    extra = -(size + before + after) % block
    count = 1 if is_line else 2
    x = g.input((1, *[size] * count, 2))
    blocks = g.ints([block] * count)
    x = g.do(Op.SPACE_TO_BATCH_ND, x, blocks, g.ints([[before, after + extra]] * count))
    if is_line:
        x = g.do(Op.EXPAND_DIMS, x, g.ints(1))
    x = g.do(
        Op.CONV_2D,
        x,
        g.weights(3, 1 if is_line else width, width, 2),
        g.weights(3),
        padding=padding,
        stride_h=stride,
        stride_w=stride,
    )
    if is_line:
        x = g.do(Op.SQUEEZE, x, squeeze_dims=(1,))
    return g.do(Op.BATCH_TO_SPACE_ND, x, blocks, g.ints([[0, extra]] * count))


case(
    "dilation.convolution",
    sandwich,
    lambda g: sandwich(g, padding=Padding.SAME),
    lambda g: sandwich(g, stride=2),
)
matches("dilation.convolution")(lambda g: sandwich(g, is_line=True))


def copied_then_quantized(g, op=Op.RESIZE_NEAREST_NEIGHBOR):
    scale = g.scale()
    x = g.do(Op.DEQUANTIZE, g.input((1, 3, 4, 2), I8, g.pick(scale, g.scale())), dtype=F32, version=2)
    x = g.do(Op.MIRROR_PAD, x, g.ints([[0, 0], [1, 1], [2, 1], [0, 0]]))
    return g.do(Op.QUANTIZE, g.do(op, x, g.ints([10, 14])), dtype=I8, quantization=scale)


case("quantize.early", copied_then_quantized, lambda g: copied_then_quantized(g, Op.RESIZE_BILINEAR))


def padded_pool(g, fill=-np.inf, pad=1, window=3):
    x = g.input((1, *g.dims(2, 5, 8), 2))
    x = g.pick(x, g.do(Op.RELU, x))
    x = g.do(Op.PADV2, x, g.ints([[0, 0], [pad, pad], [pad, pad], [0, 0]]), g.constant(fill))
    stride = g.n(1, 2)
    return g.do(
        Op.MAX_POOL_2D,
        x,
        padding=Padding.VALID,
        filter_height=window,
        filter_width=window,
        stride_h=stride,
        stride_w=stride,
    )


case(
    "pool.padding", padded_pool, lambda g: padded_pool(g, fill=0.5), lambda g: padded_pool(g, pad=2, window=2)
)
case(
    "dense.flat", lambda g: dense(g, g.input((2, 2, 4)), g.pick(4, 8)), lambda g: dense(g, g.input((2, 4)), 4)
)
matches("dense.flat")(lambda g: dense(g, g.input((2, 2, 4)), 4, keep_num_dims=True, version=5))
case("layer.bias", lambda g: dense(g, g.input((2, 4)), 4, bias=False), lambda g: dense(g, g.input((2, 4)), 4))
case(
    "depthwise.grouped",
    lambda g: int8_layer(g, Op.DEPTHWISE_CONV_2D, (1, 3, 3, 4), 3, depth_multiplier=2),
    lambda g: g.do(
        Op.DEPTHWISE_CONV_2D,
        g.input((1, 4, 4, 2)),
        g.input((1, 3, 3, 2)),
        g.weights(2),
        depth_multiplier=1,
        **UNIT,
    ),
)


def transposed(g, padding):
    options = struct.pack("<3i", padding, 2, 2)
    return g.do(
        TRANSPOSE_CONV_BIAS,
        g.input((1, *g.dims(2), 2)),
        g.weights(3, *g.dims(2, 2, 3), 2),
        g.weights(3),
        custom_options=options,
    )


case("mediapipe.transpose_conv", lambda g: transposed(g, g.n(1, 2)), lambda g: transposed(g, 0))


def gather_nd(g, order):
    places = np.indices((2, 3)).reshape(2, -1).T
    return g.do(Op.GATHER_ND, g.any(2, 3, g.n()), g.ints(places[order].reshape(1, -1, 2)))


case("gather_nd.reshape", lambda g: gather_nd(g, np.arange(6)), lambda g: gather_nd(g, [0, 3, 1, 4, 2, 5]))
case(
    "gather_nd.gather",
    lambda g: gather_nd(g, g.rng.integers(0, 6, 4)),
    lambda g: g.do(Op.GATHER_ND, g.any(2, 3), g.input((2, 2), I32)),
)
case(
    "gather.lookup",
    lambda g: g.do(Op.GATHER, g.weights(9, 4), g.input(g.dims(2), I32)),
    lambda g: g.do(Op.GATHER, g.weights(9, 4), g.input((2,), I32), axis=1),
)
case(
    "lookup.gather",
    lambda g: g.do(Op.EMBEDDING_LOOKUP, g.input((3,), I32), g.weights(9, 4), dtype=F32),
    lambda g: g.do(Op.EMBEDDING_LOOKUP, g.input((3,), I32), int8_weights(g, (9, 4)), dtype=F32, version=3),
)


def gather(g, shape, **options):
    return g.do(
        Op.GATHER, g.any(5, 5, 5), g.ints(g.rng.integers(0, 5, shape)), **{"axis": g.n(-3, 2)} | options
    )


case(
    "gather.flat", lambda g: gather(g, g.pick((), (2, 3))), lambda g: gather(g, (5, 2), axis=1, batch_dims=1)
)
case(
    "gather.slices",
    lambda g: gather(g, g.pick((), (7,), (2, 3))),
    lambda g: gather(g, (5, 2), axis=1, batch_dims=1),
)
misses("gather.slices")(lambda g: g.do(Op.GATHER, g.any(5, 5), g.input((2,), I32)))


def strided(g, rank=3, steps=(1, 2, -1), shrinks=True, first_step=None):
    strides = [first_step or g.pick(*steps), *(g.pick(*steps) for _ in range(rank - 1))]
    ends = [(g.pick(0, 1, -6), g.pick(5, -1, 9))[:: 1 if step > 0 else -1] for step in strides]
    shrink = sum(1 << axis for axis in range(1, rank) if shrinks and strides[axis] == 1 and g.n(0, 1))
    masks = {
        "begin_mask": g.n(0, 2**rank - 1) & ~shrink,
        "end_mask": g.n(0, 2**rank - 1) & ~shrink,
        "shrink_axis_mask": shrink,
    }
    begin, end = zip(*ends, strict=True)
    return g.do(
        Op.STRIDED_SLICE, g.any(*[7] * rank), g.ints(begin), g.ints(end), g.ints(strides), version=4, **masks
    )


def moving_slice(g):
    return g.do(Op.STRIDED_SLICE, g.any(7), g.input((1,), I32), g.ints([7]), g.ints([2]))


case("slice.plain", strided, moving_slice)
matches("slice.plain")(
    lambda g: g.do(
        Op.STRIDED_SLICE,
        g.any(2, 3, 5),
        g.ints([0, 0, 1]),
        g.ints([0, 0, 4]),
        g.ints([1, 1, 1]),
        ellipsis_mask=1,
        new_axis_mask=2,
        version=6,
    )
)
case(
    "slice.unit_stride",
    lambda g: strided(g, steps=(1, 2, 3), first_step=2),
    lambda g: strided(g, steps=(1,)),
    moving_slice,
)
case("rank.slice", lambda g: strided(g, g.pick(1, 2, 5), steps=(1, 2)), lambda g: strided(g, 4, steps=(1,)))
matches("rank.slice")(
    lambda g: g.do(
        Op.SLICE, g.any(3, 3, 3, 3, 3), g.ints(g.dims(5, 0, 1)), g.ints([-1, 1, 2, 2, 1]), version=5
    )
)


@matches("split.slices")
def split(g):
    x, axis = g.any(4, 4, 4), g.n(-3, 2)
    return g.pick(
        lambda: g.many(Op.SPLIT, [g.ints(axis), x], x, 2, num_splits=2),
        lambda: g.many(Op.SPLIT_V, [x, g.ints([1, -1, 1]), g.ints(axis)], x, 3, num_splits=3),
        lambda: g.many(Op.UNPACK, [x], x, 4, num=4, axis=axis),
    )()


@misses("split.slices")
def empty_piece(g):
    x = g.any(4)
    return g.many(Op.SPLIT_V, [x, g.ints([0, 4]), g.ints(0)], x, 2, num_splits=2)


case(
    "reverse.slices",
    lambda g: g.do(Op.REVERSE_V2, g.input((2, g.n(2, 40), 3)), g.ints([1])),
    lambda g: g.do(Op.REVERSE_V2, g.input((1, 2), shape_signature=(-1, 2)), g.ints([0])),
)


def mirrored(g, low, high):
    return g.do(
        Op.MIRROR_PAD,
        g.any(2, 20, 20),
        g.ints([[0, 0], g.dims(2, low, high), g.dims(2, low, high)]),
        mode=g.n(0, 1),
    )


case(
    "mirror_pad.slices",
    lambda g: mirrored(g, 0, 19),
    lambda g: g.do(Op.MIRROR_PAD, g.any(4), g.input((1, 2), I32)),
)


def resized(g, op, x):
    corners = g.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    size = g.pick([2 * x.shape[1], 3 * x.shape[2]], g.dims(2, 1, 9))
    return g.do(op, x, g.ints(size), version=3, **corners)


case(
    "resize.gathers",
    lambda g: resized(g, Op.RESIZE_BILINEAR, g.input((1, *g.dims(3)))),
    lambda g: resized(g, Op.RESIZE_BILINEAR, g.input((1, 2, 2, 2), I8, g.scale())),
)
case(
    "resize.copies",
    lambda g: resized(g, Op.RESIZE_NEAREST_NEIGHBOR, g.any(*g.dims(4))),
    lambda g: g.do(Op.RESIZE_NEAREST_NEIGHBOR, g.any(1, 2, 2, 2), g.input((2,), I32)),
)


def joined(g, op, count, rank, **options):
    first = g.any(*g.dims(rank))
    parts = [first, *(g.input(first.shape, first.dtype, first.quantization) for _ in range(count - 1))]
    return g.do(op, *parts, axis=g.n(-rank, rank - 1), **options)


def other_scales(g, op=Op.CONCATENATION, **options):
    return g.do(
        op,
        g.input((2, 3), U8, Quantization.of(0.1)),
        g.input((2, 3), U8, Quantization.of(0.05, 9)),
        **options,
    )


case(
    "pack.concatenation",
    lambda g: joined(g, Op.PACK, 3, g.n(1, 4), values_count=3),
    lambda g: other_scales(g, Op.PACK, values_count=2),
)
case(
    "concatenation.tree",
    lambda g: joined(g, Op.CONCATENATION, g.n(5, 23), 2),
    lambda g: joined(g, Op.CONCATENATION, 4, 2),
)
case(
    "rank.concatenation",
    lambda g: joined(g, Op.CONCATENATION, 3, g.pick(1, 3, 5)),
    lambda g: joined(g, Op.CONCATENATION, 2, 4),
)
case(
    "tile.concatenation",
    lambda g: g.do(Op.TILE, g.input(g.dims(3)), g.ints(g.dims(3, 1, 3))),
    lambda g: g.do(Op.TILE, g.input((2,)), g.ints([500])),
)
matches("tile.concatenation")(
    lambda g: g.do(Op.BROADCAST_TO, g.input((3, 1)), g.ints([g.n(), 3, g.n()]), version=2)
)
case(
    "pad.concatenation",
    lambda g: g.do(
        Op.PADV2, g.input((2, 3)), g.ints([g.dims(2, 0, 2), g.dims(2, 1, 2)]), g.constant(g.pick(0.0, -7.0))
    ),
    lambda g: g.do(Op.PADV2, g.input((2,)), g.ints([[1, 1]]), g.input(())),
)
case(
    "pad.channels",
    lambda g: g.do(Op.PAD, g.input((1, 2, 3, 2)), g.ints([[0, 0]] * 3 + [[g.n(0, 2), g.n(1, 3)]])),
    lambda g: g.do(Op.PAD, g.input((2, 3)), g.ints([[1, 0], [0, 1]])),
)
case("rank.transpose", lambda g: transpose(g, g.pick(2, 3, 5, 6), 6), lambda g: transpose(g, 4))
matches("rank.transpose")(
    lambda g: g.do(Op.TRANSPOSE, g.any(*g.dims(6, 2, 3)), g.ints(g.rng.permutation(6)), version=6)
)
case(
    "rank.elementwise",
    lambda g: g.do(
        g.pick(Op.SUB, Op.MUL),
        g.input((2, 3, 2, 3, 2)),
        g.input(g.pick((), (2,), (3, 2, 1, 1), (2, 1, 1, 3, 2))),
        version=3,
    ),
    lambda g: g.do(Op.ADD, g.input((2, 1, 2, 1, 2)), g.input((2, 2, 2, 2, 2))),
)
case(
    "rank.softmax",
    lambda g: g.do(Op.SOFTMAX, g.input(g.dims(g.pick(2, 5))), beta=0.7),
    lambda g: g.do(Op.SOFTMAX, g.input(g.dims(4)), beta=1.0),
)
case(
    "rank.reduction",
    lambda g: g.do(
        g.pick(Op.SUM, Op.REDUCE_MAX),
        g.input(g.dims(5)),
        g.ints(g.pick([-1], [0, 1], [1, 2, 4])),
        keep_dims=g.pick(True, False),
    ),
    lambda g: g.do(Op.SUM, g.input(g.dims(5)), g.ints([1, 3])),
)
case(
    "rank.pad",
    lambda g: g.do(
        Op.PAD, g.any(*g.dims(5)), g.ints([g.dims(2, 0, 1) for _ in range(4)] + [(1, 0)]), version=4
    ),
    lambda g: g.do(Op.PAD, g.any(2, 2, 2, 2), g.ints([[1, 1]] * 4)),
)


def matmul(g, left, right, constant=None, depth=3):
    adj_x, adj_y = g.pick(True, False), g.pick(True, False)
    shapes = (*left, *(2, depth)[:: -1 if adj_x else 1]), (*right, *(depth, 4)[:: -1 if adj_y else 1])
    operands = [
        g.weights(*shape) if side == constant else g.input(shape) for side, shape in enumerate(shapes)
    ]
    return g.do(Op.BATCH_MATMUL, *operands, adj_x=adj_x, adj_y=adj_y)


case(
    "rank.matmul",
    lambda g: matmul(g, (2, 3, 2), g.pick((), (2, 3, 2), (3, 2))),
    lambda g: matmul(g, (2, 3, 2), (2, 1, 2)),
)
case("matmul.product", lambda g: matmul(g, (3,), g.pick((), (3,)), depth=1), lambda g: matmul(g, (), ()))
case(
    "matmul.dense",
    lambda g: matmul(g, *g.pick(((2, 3), ()), ((3,), (3,)), ((2, 1), (3,))), constant=g.pick(None, 1)),
    lambda g: matmul(g, (70,), (70,)),
)
case(
    "matmul.swap",
    lambda g: matmul(g, (), g.pick((), (3,)), constant=0),
    lambda g: matmul(g, (), (), constant=1),
)
case(
    "matmul.fold_batch",
    lambda g: matmul(
        g, *g.pick(((1, 2), (5, 2)), ((3, 1), (1, 2)), ((), (3,)), ((2, 1, 3), (4, 3)), ((3, 2), ()))
    ),
    lambda g: matmul(g, (3,), (3,)),
)


def open_matmul(g, right_batch=5):
    left = g.input((1, 2, 3, 4), shape_signature=(-1, 2, 3, 4))
    right = g.input((right_batch, 2, 4, 2), shape_signature=(-1, 2, 4, 2))
    return g.do(Op.BATCH_MATMUL, left, right)


case("matmul.repeat", open_matmul, lambda g: open_matmul(g, 1))


def updated(g, *shape):
    whole = g.input((6, 3))
    return g.do(Op.DYNAMIC_UPDATE_SLICE, whole, g.input(shape), g.ints([g.n(-1, 6), 0]))


case("update.concatenation", lambda g: updated(g, g.n(1, 6), 3), lambda g: updated(g, 2, 2))


def recurrent(g, is_counted=True, keeps=None):
    """As Keras converts a simple RNN. With `keeps`, each trip's state goes into a list in that way."""
    steps, width, keeps = g.n(2, 5), 3, keeps or g.pick("nothing", "joined", "updated")

    def arguments(graph):
        shapes = (steps, 1, width), (1, width), (steps, 1, width)
        return graph.input((), I32), graph.input((), I32), *map(graph.input, shapes)

    condition, body = Graph(g.rng), Graph(g.rng)
    again = condition.do(Op.LESS, *arguments(condition)[:2], dtype=BOOL)
    step, bound, sequence, state, states = arguments(body)
    following = body.do(Op.ADD, step, body.ints(1))
    state = body.do(Op.TANH, body.do(Op.ADD, body.do(Op.GATHER, sequence, step), dense(body, state, width)))
    row = body.reshape(state, 1, 1, width)

    def place(first, rest):
        return body.do(Op.PACK, first, body.ints(rest), body.ints(rest), values_count=3)

    def part(begin, size):
        piece = body.tensor((1, 1, width), shape_signature=(-1, 1, width))
        body.node(Op.SLICE, [states, begin, size], [piece])
        return piece

    if keeps == "joined":
        before, after = (
            part(body.ints([0] * 3), place(step, -1)),
            part(place(following, 0), body.ints([-1] * 3)),
        )
        states = body.op(Op.CONCATENATION, [before, row, after], states.shape)
    elif keeps == "updated":
        states = body.do(Op.DYNAMIC_UPDATE_SLICE, states, row, place(step, 0))
    first = len(g.callees) + 1
    g.callees += [
        condition.subgraph(again, index=first),
        body.subgraph(following, bound, sequence, state, states, index=first + 1),
    ]
    start = [
        g.ints(0),
        g.ints(steps) if is_counted else g.input((), I32),
        g.reshape(g.input((1, steps, width)), steps, 1, width),
        g.weights(1, width),
        g.weights(steps, 1, width),
    ]
    results = [g.tensor(tensor.shape, tensor.dtype) for tensor in start]
    g.node(Op.WHILE, start, results, cond_subgraph_index=first, body_subgraph_index=first + 1)
    return results[3:4] if keeps == "nothing" else results[3:]


@matches("loop.unroll")
def counting(g):
    states = recurrent(g)
    return [*states, g.nodes[-1].outputs[0]]


case("loop.unroll", recurrent, lambda g: recurrent(g, is_counted=False))


def lstm(g, peepholes=False):
    steps, batch, width, units, time_major = *g.dims(4, 1, 4), g.pick(True, False)
    x = g.input((steps, batch, width) if time_major else (batch, steps, width))
    weights = [g.weights(*shape) for shape in ((units, width), (units, units)) for _ in range(4)]
    weights += [g.weights(units) if peepholes else None for _ in range(3)]
    states = [g.tensor((batch, units), is_variable=True) for _ in range(2)]
    return g.do(
        Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
        *(x, *weights, *(g.weights(units) for _ in range(4)), None, None, *states),
        fused_activation_function=Activation.TANH,
        cell_clip=g.pick(0.0, 0.5, 10.0),
        time_major=time_major,
    )


case("lstm.unroll", lstm, lambda g: lstm(g, peepholes=True))


def composite(g, **fields):
    body = GraphBuilder("body")
    x = body.input((2, 3))
    y = body.op(
        Op.MUL,
        [
            body.op(Op.ABS, [x]),
            body.tensor((3,), **fields) if fields else body.constant(np.float32([1, 2, 3])),
        ],
    )
    g.callees.append(body.subgraph(y, index=1))
    y = g.do(Op.STABLEHLO_COMPOSITE, g.input((2, 3)), decomposition_subgraph_index=1)
    options = g.nodes[-1].options.replace(name="scaled", composite_attributes=bytes(flexbuffers.Dumps({})))
    g.nodes[-1] = replace(g.nodes[-1], options=options)
    return y


case("composite.inline", composite, lambda g: composite(g, is_variable=True))

for op in (Op.SQUARE, Op.NEG, Op.RELU_0_TO_1, Op.RSQRT, Op.HARD_SWISH, Op.LOG_SOFTMAX):
    case(
        f"formula.{op.name.lower()}",
        lambda g, op=op: g.do(op, g.input((9, 9))),
        lambda g, op=op: g.do(op, g.input((4,), I8, g.scale())),
    )
case(
    "formula.gelu",
    lambda g: g.do(Op.GELU, g.input((999,)), approximate=g.pick(True, False)),
    lambda g: g.do(Op.GELU, g.input((4,), I8, g.scale())),
)
case(
    "formula.leaky_relu",
    lambda g: g.do(Op.LEAKY_RELU, g.input((99,)), alpha=0.2),
    lambda g: g.do(Op.LEAKY_RELU, g.input((9,)), alpha=2.0),
)
case(
    "formula.pow",
    lambda g: g.do(Op.POW, g.input((99,)), g.constant(float(g.n(2, 4)))),
    lambda g: g.do(Op.POW, g.input((2,)), g.constant([2.0, 3.0])),
)
for op in (Op.ADD_N, Op.SQUARED_DIFFERENCE):
    case(
        f"formula.{op.name.lower()}",
        lambda g, op=op: g.do(op, g.input((9,)), g.input((9,))),
        lambda g, op=op: g.do(op, g.input((2,), I32), g.input((2,), I32)),
    )


def equality(g, constant=1.0, op=None):
    x = g.do(Op.ROUND, g.input((99,))) if isinstance(constant, float) else g.input((99,), I32)
    return g.do(op or g.pick(Op.EQUAL, Op.NOT_EQUAL), x, g.constant(constant), dtype=BOOL)


case(
    "mask.cast",
    lambda g: g.do(Op.CAST, equality(g, g.pick(1.0, 1)), dtype=F32),
    lambda g: g.do(Op.CAST, equality(g, np.inf), dtype=F32),
)
matches("mask.cast")(lambda g: g.do(Op.CAST, equality(g, g.pick(50256, 1 << 25)), dtype=F32))
matches("mask.cast")(
    lambda g: g.do(Op.CAST, g.do(Op.NOT_EQUAL, g.input((9, 9)), g.constant([0.0]), dtype=BOOL), dtype=F32)
)
misses("mask.cast")(
    lambda g: g.do(Op.CAST, g.do(Op.EQUAL, g.input((9,)), g.constant([1.0]), dtype=BOOL), dtype=F32)
)
case(
    "mask.constants",
    lambda g: g.do(
        Op.SELECT_V2, equality(g, op=g.pick(Op.EQUAL, Op.LESS)), g.constant(0.0), g.constant(-1e4), dtype=F32
    ),
    lambda g: g.do(Op.SELECT_V2, equality(g), g.constant(0.0), g.constant(-np.inf), dtype=F32),
    lambda g: g.do(Op.SELECT_V2, equality(g), g.constant(0.0), g.input((99,)), dtype=F32),
)


def guarded(g, is_own=True, otherwise=0.0, summary=Op.SUM, first=Op.RELU):
    x = g.do(first, g.input((40, 2)))
    total = g.do(summary, x if is_own else g.input((40, 2)), g.ints([1]), keep_dims=True)
    is_zero = g.do(Op.EQUAL, total, g.constant(0.0), dtype=BOOL)
    return g.do(Op.SELECT_V2, is_zero, g.constant(otherwise), g.do(Op.DIV, x, total), dtype=F32)


case("mask.division", guarded, lambda g: guarded(g, is_own=False), lambda g: guarded(g, otherwise=1.0))
case(
    "mask.division",
    lambda g: guarded(g, summary=Op.REDUCE_MAX),
    lambda g: guarded(g, summary=Op.REDUCE_MAX, first=Op.NEG),
)


@matches("mask.division")
def scaled_to_unit_range(g):
    x = g.input((9, 4))
    x = g.do(Op.SUB, x, g.reshape(g.do(Op.REDUCE_MIN, x, g.ints([1])), 9, 1))
    top = g.do(Op.REDUCE_MAX, x, g.ints([1]), keep_dims=True)
    is_zero = g.do(Op.EQUAL, top, g.constant(0.0), dtype=BOOL)
    return g.do(Op.SELECT_V2, is_zero, g.constant(0.0), g.do(Op.DIV, x, top), dtype=F32)


@misses("mask.division")
def divided_by_another_sum(g):
    x = g.input((3, 3))
    total = g.reshape(g.do(Op.SUM, x, g.ints([0])), 3, 1)
    is_zero = g.do(Op.EQUAL, total, g.constant(0.0), dtype=BOOL)
    return g.do(Op.SELECT_V2, is_zero, g.constant(0.0), g.do(Op.DIV, x, total), dtype=F32)


def wrapped(g, below=0):
    index = g.do(Op.SUB, g.input((9,), I32), g.ints(2))
    return g.do(
        Op.SELECT,
        g.do(Op.LESS, index, g.ints(below), dtype=BOOL),
        g.do(Op.ADD, index, g.ints(50)),
        index,
        dtype=I32,
    )


case("mask.negative_index", wrapped, lambda g: wrapped(g, below=1))
case(
    "select.plain",
    lambda g: g.do(Op.SELECT_V2, equality(g), g.input((99,)), g.constant(-np.inf), dtype=F32),
    lambda g: g.do(Op.SELECT_V2, equality(g), g.input((2, 99)), g.constant(0.0), dtype=F32),
)


def retyped(g, scale):
    return g.do(
        Op.QUANTIZE,
        g.input((999,), U8, Quantization.of(0.1, 130)),
        dtype=I8,
        quantization=Quantization.of(scale, 2),
    )


def pooled(g, op, **fields):
    return g.do(
        op, g.input((1, 6, 6, 9), I8, g.scale()), filter_height=2, filter_width=3, version=2, **UNIT, **fields
    )


def hard_swish(g, scales=(0.0313, 0.0151), width=16):
    x = g.input((1, width), I8, Quantization.of(scales[0], -9))
    return g.do(Op.HARD_SWISH, x, quantization=Quantization.of(scales[1], -114))


def shrunk_part(g, scale):
    """At half the first part's scale, ties round up above zero and down below it."""
    parts = [g.input((9, 9), U8, Quantization.of(each, 128)) for each in (0.1, scale)]
    return g.do(Op.CONCATENATION, *parts)


def channel_means(g, side=7, scale=0.01908):
    x = g.input((1, side, side, 256), I8, Quantization.of(0.02353, g.pick(-128, -100)))
    fields = {"keep_dims": g.pick(True, False), "quantization": Quantization.of(scale, -128), "version": 2}
    return g.do(Op.MEAN, g.reshape(x, *x.shape), g.ints([1, 2]), **fields)


case(
    "island.mean", channel_means, lambda g: channel_means(g, side=17), lambda g: channel_means(g, scale=0.001)
)
case("island.tried", lambda g: retyped(g, 0.1), lambda g: shrunk_part(g, 0.05))
matches("island.tried")(lambda g: retyped(g, 0.2))
matches("island.tried")(lambda g: hard_swish(g, (0.0473, 0.0271), 999))
misses("island.tried")(hard_swish)
matches("island.tried")(
    lambda g: g.do(
        Op.CONCATENATION,
        g.input((9, 9), U8, Quantization.of(0.079, 191)),
        g.input((9, 9), U8, Quantization.of(0.0314159, 138)),
    )
)


matches("island.tried")(lambda g: shrunk_part(g, 0.1 * 0.49995 / 128))
matches("island.tried")(lambda g: g.do(Op.RELU, g.input((999,), I8, g.scale()), version=2))
case(
    "island.inner",
    lambda g: g.do(Op.TANH, g.input((99,), I8, g.scale()), quantization=Quantization.of(1 / 128), version=2),
    lambda g: pooled(g, Op.AVERAGE_POOL_2D, quantization=Quantization.of(1)),
)
misses("island.same_scale")(
    lambda g: g.do(Op.MAXIMUM, *[g.input((9,), DType.INT16, Quantization.of(0.01))] * 2)
)
misses("island.float")(
    lambda g: g.do(
        Op.SUB, *(g.input((9,), I8, Quantization.of(0.3)) for _ in "ab"), quantization=Quantization.of(0.003)
    )
)


@matches("island.average")
def average(g, size=None):
    height, width = size or g.dims(2, 1, 16)
    x = g.input((1, 18, 18, 32), g.pick(I8, U8), g.scale())
    window = {"filter_height": height, "filter_width": width, "padding": g.pick(*Padding)}
    return g.do(Op.AVERAGE_POOL_2D, x, version=2, **UNIT, **window)


@matches("island.average")
def global_average(g):
    height, width = g.dims(2, 17, 45)
    x = g.input((1, height, width, 64), g.pick(I8, U8), g.scale())
    window = {"filter_height": height, "filter_width": width, "padding": Padding.VALID}
    return g.do(Op.AVERAGE_POOL_2D, x, version=2, **UNIT, **window)


misses("island.average")(lambda g: average(g, (17, 17)))
matches("island.same_scale")(lambda g: pooled(g, Op.MAX_POOL_2D))
case(
    "island.float",
    lambda g: pooled(g, Op.AVERAGE_POOL_2D),
    lambda g: pooled(g, Op.AVERAGE_POOL_2D, quantization=Quantization.of(1)),
)
matches("island.float")(other_scales)
matches("island.float")(lambda g: retyped(g, 0.13))
matches("island.float")(
    lambda g: g.do(
        Op.SOFTMAX,
        g.input((9, 5), I8, g.scale()),
        quantization=Quantization.of(1 / 256, -128),
        beta=1.0,
        version=2,
    )
)
matches("island.float")(
    lambda g: g.do(
        Op.ADD,
        g.input((99,), I8, g.scale()),
        g.constant([5], I8, g.scale()),
        quantization=g.scale(),
        version=2,
    )
)
misses("island.float")(
    lambda g: g.do(
        Op.RESIZE_BILINEAR,
        g.input((1, 2, 2, 1), I8, g.scale()),
        g.ints([4, 4]),
        quantization=Quantization.of(1),
    )
)
misses("island.float")(
    lambda g: g.do(Op.QUANTIZE, g.input((4,), I32, Quantization.of(0.001)), dtype=I8, quantization=g.scale())
)
misses("island.float")(lambda g: g.do(Op.ADD, g.input((2,), I32), g.input((2,), I32)))


def variance(g, gain=400.0):
    x = g.do(Op.MUL, g.do(Op.TANH, g.input((3, 16))), g.constant(gain))
    axes = g.ints([1])
    squares = g.pick(
        lambda: g.do(Op.MUL, x, x),
        lambda: g.do(Op.SQUARED_DIFFERENCE, x, g.do(Op.MEAN, x, axes, keep_dims=True)),
    )()
    mean = g.pick(
        lambda: g.do(Op.MEAN, squares, axes),
        lambda: g.do(Op.MUL, g.do(Op.SUM, squares, axes), g.constant(1 / 16)),
    )()
    return g.do(g.pick(Op.RSQRT, Op.SQRT), g.do(Op.ADD, g.reshape(mean, 3, 1), g.constant(1e-5)))


def scaled_sum(g, gain=9000.0, factor=1e-3):
    total = g.do(Op.SUM, g.do(Op.MUL, g.do(Op.ABS, g.input((2, 64))), g.constant(gain)), g.ints([1]))
    return g.pick(
        lambda: g.do(Op.MUL, total, g.constant(factor)), lambda: g.do(Op.DIV, total, g.constant(1 / factor))
    )()


case("fp16.variance", variance, lambda g: variance(g, gain=1.0))
case("fp16.sum", scaled_sum, lambda g: scaled_sum(g, gain=1.0), lambda g: scaled_sum(g, factor=2.0))


def static_table(g, repeats=1):
    """Its nodes pass through a result that is larger than their constants."""
    rows = g.do(Op.GATHER, g.weights(40, 8), g.ints(g.rng.integers(0, 40, 90)))
    mean = g.do(Op.MEAN, g.do(Op.TANH, rows), g.ints([0]), keep_dims=True)
    return g.do(Op.TILE, mean, g.ints([repeats, 1]))


case(
    "fold.static",
    static_table,
    lambda g: static_table(g, repeats=500),
    lambda g: half(g, 1, 8),
    lambda g: g.do(Op.TRANSPOSE, half(g, 8, 300), g.ints([1, 0])),
    lambda g: g.do(Op.RANDOM_UNIFORM, g.ints([1, 8]), dtype=F32, seed=1),
)


def layer_operands(g, kind, image, shape):
    """An input of a fixed size, weights and a bias, and the fields of the node that reads them."""
    if kind in (F32, DType.FLOAT16):
        stored = g.weights if kind is F32 else lambda *extents: half(g, *extents)
        return g.reshape(g.input(image), *image), stored(*shape), stored(shape[0]), {}
    x = g.reshape(g.input(image, kind, g.scale()), *image)
    if kind is I8:
        weights = int8_weights(g, shape)
    else:
        weights = g.constant(g.rng.integers(0, 256, shape), U8, Quantization.of(0.003, 120))
    scales = Quantization.of(weights.quantization.scales * x.quantization.scales)
    bias = g.constant(g.rng.integers(-99, 99, shape[0]), I32, scales)
    return x, weights, bias, {"dtype": kind, "quantization": g.scale(), "version": 3}


def narrow_convolution(g, kind=F32, channels=None, window=None, depth=None, **options):
    shape = (channels or g.n(1, 2), g.n(3, 4), window or g.n(5, 7), depth or g.pick(1, 3, 8))
    x, weights, bias, fields = layer_operands(g, kind, (g.n(1, 2), g.n(7, 8), g.n(40, 48), shape[3]), shape)
    if g.n(0, 1):
        x = g.do(Op.PAD, x, g.ints([[0, 0], g.dims(2, 0, 3), g.dims(2, 0, 3), [0, 0]]))
    options = {
        "stride_h": g.n(1, 2),
        "stride_w": g.n(1, 2),
        "padding": g.pick(Padding.SAME, Padding.VALID),
        "fused_activation_function": g.pick(Activation.NONE, Activation.RELU),
    } | options
    return g.do(Op.CONV_2D, x, weights, bias, **fields, **options)


for _kind in (F32, DType.FLOAT16, I8, U8):
    matches(*LANES)(partial(narrow_convolution, kind=_kind))
for _kind in (F32, I8):
    matches("conv.fold_columns")(
        lambda g, kind=_kind: narrow_convolution(g, kind, depth=g.n(1, 2), stride_w=g.n(2, 4))
    )
misses("conv.fold_columns")(partial(narrow_convolution, depth=8, stride_w=2))
misses("conv.fold_columns")(partial(narrow_convolution, depth=3, stride_w=1))
for _kind in (F32, DType.FLOAT16):
    matches("conv.space_to_depth", "conv.fourth_channel")(
        partial(narrow_convolution, kind=_kind, depth=3, stride_h=2, stride_w=2)
    )
matches("conv.fourth_channel")(
    lambda g: g.do(
        Op.CONV_2D, g.input((1, 5, 6, 3)), g.weights(2, 3, 3, 3), g.weights(2), stride_h=2, stride_w=2
    )
)
for _options in ({"depth": 4}, {"depth": 3, "kind": I8}):
    misses("conv.space_to_depth", "conv.fourth_channel")(
        partial(narrow_convolution, stride_h=2, stride_w=2, **_options)
    )
misses("conv.space_to_depth")(partial(narrow_convolution, depth=3, stride_h=1, stride_w=2))
matches("conv.lanes_32")(partial(narrow_convolution, channels=16, window=15, stride_w=1))
misses("conv.lanes_16")(partial(narrow_convolution, channels=16))
for _options in ({"channels": 17}, {"window": 1}, {"dilation_w_factor": 2}):
    misses(*LANES)(partial(narrow_convolution, **_options))
misses(*LANES)(
    lambda g: g.do(
        Op.CONV_2D,
        g.input((1, 4, 32, 1), shape_signature=(1, 4, -1, 1)),
        g.weights(1, 1, 5, 1),
        g.weights(1),
        **UNIT,
    )
)


def spreading_convolution(g, kind=F32, overlap=0, crop=0):
    (height, width, depth, channels), block = g.dims(4), g.n(2, 3)
    shape = (channels, block + overlap, block + overlap, depth)
    x, weights, bias, fields = layer_operands(g, kind, (1, height, width, depth), shape)
    result = g.ints([1, height * block - crop, width * block, channels])
    operands = result, weights, x, *g.pick([bias], [])
    return g.do(
        Op.TRANSPOSE_CONV, *operands, stride_h=block, stride_w=block, **{"dtype": F32, "version": 3} | fields
    )


def mediapipe_spreading(g, height=2, padding=None):
    operands = g.input((1, height, 4, 2)), half(g, 3, 2, 2, 2), half(g, 3)
    return g.do(TRANSPOSE_CONV_BIAS, *operands, custom_options=struct.pack("<3i", padding or g.n(1, 2), 2, 2))


case(
    "transpose_conv.depth_to_space",
    mediapipe_spreading,
    partial(mediapipe_spreading, height=3, padding=1),
    partial(spreading_convolution, overlap=1),
    partial(spreading_convolution, crop=1),
)


def mediapipe_open(g, is_upsampled):
    x = g.input((1, 2, 2, 8), shape_signature=(1, -1, -1, 8))
    x = g.do(Op.DEPTH_TO_SPACE, x, block_size=2) if is_upsampled else x
    operands = g.do(Op.MUL, x, x), g.weights(3, 2, 2, 2 if is_upsampled else 8), g.weights(3)
    return g.do(TRANSPOSE_CONV_BIAS, *operands, custom_options=struct.pack("<3i", 1, 2, 2))


case(
    "transpose_conv.depth_to_space",
    partial(mediapipe_open, is_upsampled=True),
    partial(mediapipe_open, is_upsampled=False),
)
for _kind in (F32, DType.FLOAT16, I8, U8):
    matches("transpose_conv.depth_to_space")(partial(spreading_convolution, kind=_kind))


def attention_block(g, tokens):
    """As PyTorch exports it."""

    def linear(x, **options):
        weights = g.constant(np.float32(g.rng.normal(size=(6, 6)) / 6))
        return g.do(Op.FULLY_CONNECTED, x, weights, g.weights(6), version=5, **options)

    def heads(*order):
        split = g.reshape(linear(x, keep_num_dims=True), 1, tokens, 2, 3)
        return g.do(Op.TRANSPOSE, split, g.ints(order))

    x = g.do(Op.TANH, g.input((1, tokens, 6)))
    scores = g.do(Op.BATCH_MATMUL, g.reshape(heads(0, 2, 1, 3), 2, tokens, 3), heads(0, 2, 3, 1))
    shares = g.do(Op.SOFTMAX, g.do(Op.ADD, scores, g.weights(1, 1, tokens, tokens)), beta=1.0)
    mixed = g.do(Op.TRANSPOSE, g.do(Op.BATCH_MATMUL, shares, heads(0, 2, 1, 3)), g.ints([0, 2, 1, 3]))
    total = g.do(Op.ADD, linear(g.reshape(mixed, tokens, 6)), x)
    mean = g.reshape(g.do(Op.MEAN, total, g.ints([0, 2])), 1, tokens, 1)
    return linear(g.do(Op.SUB, total, mean), keep_num_dims=True)


def some_rows(g, x, tokens):
    row = g.n(0, tokens - 2)
    strided = map(g.ints, ([0, -1, 0], [0, 0, 0], [1, 1, 1]))
    return g.pick(
        lambda: g.do(Op.SLICE, x, g.ints([0, row, 0]), g.ints([1, g.n(1, 2), 6])),
        lambda: g.do(Op.STRIDED_SLICE, x, *strided, begin_mask=5, end_mask=5, shrink_axis_mask=2),
        lambda: g.do(Op.GATHER, x, g.ints(row), axis=1),
    )()


def rows_of_dense(g, kind=F32, after=lambda x: x):
    x, weights, bias, fields = layer_operands(g, kind, (1, 6, 4), (6, 4))
    fields["version"] = 5
    return some_rows(g, after(g.do(Op.FULLY_CONNECTED, x, weights, bias, keep_num_dims=True, **fields)), 6)


def rows_of_an_output(g):
    whole = attention_block(g, 4)
    return [whole, some_rows(g, whole, 4)]


case(
    "slice.early",
    lambda g: some_rows(g, attention_block(g, tokens := g.n(4, 6)), tokens),
    rows_of_an_output,
    lambda g: rows_of_dense(
        g, after=lambda x: g.do(Op.SUB, x, g.do(Op.MEAN, x, g.ints([1]), keep_dims=True))
    ),
    lambda g: rows_of_dense(g, after=lambda x: g.do(Op.TRANSPOSE, x, g.ints([0, 2, 1]))),
    lambda g: rows_of_dense(g, after=lambda x: g.do(Op.CUMSUM, x, g.ints(1))),
)
for _kind in (DType.FLOAT16, U8):
    matches("slice.early")(partial(rows_of_dense, kind=_kind))


def activated(g, kind=F32, rescales=False, **options):
    x = narrow_convolution(g, kind, **{"fused_activation_function": Activation.NONE} | options)
    return g.do(g.pick(Op.RELU, Op.RELU6), x, quantization=g.scale() if rescales else None, version=2)


case(
    "activation.fuse",
    activated,
    partial(activated, kind=I8, rescales=True),
    partial(activated, fused_activation_function=Activation.RELU6),
    lambda g: [x := dense(g, g.input((2, 4)), 4), g.do(Op.RELU, x)],
)
matches("activation.fuse")(partial(activated, kind=I8))
matches("activation.fuse")(lambda g: g.do(Op.RELU6, g.do(Op.ADD, g.input((2, 3)), g.input((2, 3)))))


def masked(g, hidden=0, shape=(1, 1, 3, 3), **options):
    shown = g.constant(np.arange(math.prod(shape)).reshape(shape) >= hidden)
    mask = g.do(Op.SELECT_V2, shown, g.constant(0.0), g.constant(-np.inf), dtype=F32)
    return g.do(Op.ADD, g.reshape(g.input((2, 3, 3)), 2, 3, 3), mask, **options)


case(
    "arithmetic.identity",
    masked,
    partial(masked, hidden=1),
    partial(masked, shape=(2, 1, 3, 3)),
    partial(masked, fused_activation_function=Activation.RELU),
    lambda g: g.do(Op.SUB, g.constant(0.0), g.input((3,))),
)
matches("arithmetic.identity")(lambda g: g.do(g.pick(Op.MUL, Op.DIV), g.input((2, 3)), g.constant(1.0)))


def after_layer(g, op, gain=1.0, shape=(3,), **options):
    x = g.reshape(g.input((1, 3, 3, 3)), 1, 3, 3, 3)
    x = g.pick(
        lambda: g.do(Op.CONV_2D, x, g.weights(3, 2, 2, 3), g.weights(3), **UNIT, **options),
        lambda: g.do(
            Op.DEPTHWISE_CONV_2D,
            x,
            g.weights(1, 2, 2, 3),
            g.weights(3),
            depth_multiplier=1,
            **UNIT,
            **options,
        ),
        lambda: g.reshape(dense(g, x, 3, bias=g.n(0, 1), **options), 3, 3, 3),
    )()
    operand = g.constant(np.float32(gain * g.rng.uniform(0.5, 2, shape) * g.pick(-1, 1)))
    return g.do(op, x, operand, fused_activation_function=g.pick(Activation.NONE, Activation.RELU))


for _op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV):
    matches("layer.arithmetic")(lambda g, op=_op: after_layer(g, op, shape=g.pick((), (3,), (1, 1, 3))))
for _options in (
    {"gain": 1e-5},
    {"gain": 1e6},
    {"shape": (3, 1)},
    {"fused_activation_function": Activation.RELU},
):
    misses("layer.arithmetic")(partial(after_layer, op=Op.MUL, **_options))
misses("layer.arithmetic")(lambda g: g.do(Op.SUB, g.weights(3), dense(g, g.input((2, 4)), 4)))
misses("layer.arithmetic")(
    lambda g: g.do(Op.MUL, g.reshape(dense(g, g.input((2, 4)), 4), 3, 2), g.weights(2))
)


def divided_sum(g, count=12, **fields):
    total = g.do(Op.SUM, g.input((2, 3, 4), **fields), g.ints([1, -1]), keep_dims=g.pick(True, False))
    return (
        g.do(Op.DIV, total, g.constant(float(count)))
        if g.n(0, 1)
        else g.do(Op.MUL, total, g.constant(1 / count))
    )


case("sum.mean", divided_sum, partial(divided_sum, count=4), partial(divided_sum, shape_signature=(2, -1, 4)))


def transposed_twice(g, middle=None):
    order = g.rng.permutation(4)
    x = g.do(Op.TRANSPOSE, g.any(1, 2, 3, 4), g.ints(order))
    x = g.reshape(x, *(middle or g.pick([n + 1 for n in order], [*(n + 1 for n in order if n), 1])))
    return g.do(Op.TRANSPOSE, x, g.ints(g.pick(np.argsort(order), g.rng.permutation(4))))


case("transpose.merge", transposed_twice, partial(transposed_twice, middle=(2, 2, 2, 3)))
matches("transpose.merge")(lambda g: g.do(Op.TRANSPOSE, transpose(g, 3), g.ints(g.rng.permutation(3))))
case(
    "matmul.weights",
    lambda g: g.do(
        Op.BATCH_MATMUL, g.input((2, 3, 4)), g.weights(*g.pick((), (1,)), 4, 4), adj_y=g.pick(True, False)
    ),
    lambda g: g.do(Op.BATCH_MATMUL, g.input((2, 3, 4)), g.weights(2, 4, 4)),
    lambda g: g.do(Op.BATCH_MATMUL, g.input((2, 3, 4)), half(g, 4, 4)),
)


def spelled_hard_swish(g, shift=3.0):
    x, three = g.input((2, 8)), g.constant(shift)
    gate = g.pick(
        lambda: g.do(Op.RELU6, g.do(Op.ADD, x, three)),
        lambda: g.do(Op.ADD, three, x, fused_activation_function=Activation.RELU6),
    )()
    return g.pick(
        lambda: g.do(Op.MUL, x, g.do(Op.MUL, gate, g.constant(1 / 6))),
        lambda: g.do(Op.DIV, g.do(Op.MUL, gate, x), g.constant(6.0)),
    )()


def spelled_gelu(g, cubic=0.044715):
    x = g.input((2, 8))
    cube = g.do(Op.POW, x, g.constant(3.0)) if g.n(0, 1) else g.do(Op.MUL, g.do(Op.SQUARE, x), x)
    inner = g.do(Op.MUL, g.do(Op.ADD, x, g.do(Op.MUL, cube, g.constant(cubic))), g.constant(0.7978845608))
    gate = g.do(Op.ADD, g.do(Op.TANH, inner), g.constant(1.0))
    first, second = g.pick((x, gate), (gate, x))
    return g.do(Op.MUL, g.do(Op.MUL, first, g.constant(0.5)), second)


case("activation.hard_swish", spelled_hard_swish, partial(spelled_hard_swish, shift=2.999), spelled_gelu)
case("activation.gelu", spelled_gelu, partial(spelled_gelu, cubic=0.0447), spelled_hard_swish)


def wide_depthwise(g, window=None, stride=1):
    window, stored = window or g.pick((7, 7), (31, 1), (2, 14)), g.pick(g.weights, partial(half, g))
    return g.do(
        Op.DEPTHWISE_CONV_2D,
        *(g.input((1, window[0] + 2, window[1] + 1, 2)), stored(1, *window, 2), stored(2)),
        padding=g.pick(Padding.SAME, Padding.VALID),
        fused_activation_function=g.pick(Activation.NONE, Activation.RELU),
        stride_h=stride,
        stride_w=stride,
        depth_multiplier=1,
    )


case(
    "depthwise.split",
    wide_depthwise,
    partial(wide_depthwise, window=(5, 5)),
    partial(wide_depthwise, stride=2),
)


def padded_columns(g, depth=None, last=(0, 0)):
    return g.do(
        Op.PAD, g.any(2, 4, 9, depth or g.n(1, 3)), g.ints([[0, 0], g.dims(2, 0, 1), g.dims(2), last])
    )


case("pad.whole_rows", padded_columns, partial(padded_columns, depth=8), partial(padded_columns, last=(0, 1)))


def stacked_channels(g, depth=1):
    x = g.input((2, 4, 8, depth))
    parts = [g.do(Op.MUL, x, g.constant(n / 4)) for n in range(1, g.n(3, 9))]
    return g.do(Op.CONCATENATION, *parts, axis=g.pick(3, -1))


case("concatenation.planes", stacked_channels, partial(stacked_channels, depth=2))


def sharing_a_buffer(g, layer):
    weights = g.weights(4, 4)
    twin = g.tensor(weights.shape, data=weights.data)
    return [g.do(Op.ADD, g.input((4, 4)), twin), layer(g.input((2, 4)), weights)]


misses("matmul.weights")(lambda g: sharing_a_buffer(g, partial(g.do, Op.BATCH_MATMUL)))
misses("layer.arithmetic")(
    lambda g: sharing_a_buffer(
        g, lambda x, weights: g.do(Op.MUL, g.do(Op.FULLY_CONNECTED, x, weights, None), g.weights(4))
    )
)


def spread_then_prelu(g, slopes=(1, 1, 3)):
    x = g.do(Op.CONV_2D, g.input((1, 2, 3, 2)), g.weights(12, 1, 1, 2), g.weights(12), **UNIT)
    return g.do(
        Op.PRELU, g.do(Op.DEPTH_TO_SPACE, x, block_size=2), g.pick(g.weights, partial(half, g))(*slopes)
    )


case("prelu.early", spread_then_prelu, partial(spread_then_prelu, slopes=(1, 6, 3)))


def float_weights(g, values):
    if g.n(0, 1):
        return g.constant(np.float32(values))
    return g.do(Op.DEQUANTIZE, g.constant(np.float16(values)), dtype=F32, version=3)


def upsampled(g, x, op=None, size=(8, 12)):
    op = op or g.pick(Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST_NEIGHBOR)
    return g.do(
        op, x, g.ints(size), version=3, **g.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    )


def pointwise(g, x, depth, channels=4, window=1, **options):
    is_dense = window == 1 and not options and g.n(0, 1)
    op, shape = (Op.FULLY_CONNECTED, (depth,)) if is_dense else (Op.CONV_2D, (window, window, depth))
    options |= {"keep_num_dims": True, "version": 6} if is_dense else {}
    weights = float_weights(g, g.rng.normal(size=(channels, *shape)) / depth)
    bias = None if is_dense and g.n(0, 1) else g.weights(channels)
    return g.do(
        op,
        x,
        weights,
        bias,
        fused_activation_function=g.pick(0, 1, 3),
        **({} if is_dense else UNIT) | options,
    )


def layer_on_upsampled(g, size=(8, 12), **fields):
    return pointwise(g, upsampled(g, g.input((g.n(1, 2), 3, 4, 12)), size=size), 12, **fields)


def upsampled_and_returned(g):
    large = upsampled(g, g.input((1, 3, 4, 12)))
    return [large, pointwise(g, large, 12)]


case(
    "resize.late",
    layer_on_upsampled,
    partial(layer_on_upsampled, window=3),
    partial(layer_on_upsampled, stride_h=2),
    partial(layer_on_upsampled, size=(2, 2)),
    partial(layer_on_upsampled, channels=64),
    upsampled_and_returned,
)


def image_pooling(g, op=None, reads_twice=False, **options):
    """As in DeepLab's head."""
    x = g.input((g.n(1, 2), 8, 12, 16))
    pooled = upsampled(g, g.do(Op.MEAN, x, g.ints([1, 2]), keep_dims=True), op)
    parts = g.pick([pooled, x], [x, pooled, g.do(Op.ABS, x)])
    joined = g.do(Op.CONCATENATION, *parts, axis=g.pick(3, -1), **options)
    others = [g.do(Op.ABS, pooled)] if reads_twice else []
    return [*others, pointwise(g, joined, 16 * len(parts))]


def pyramid(g, axis=3):
    x = g.input((1, 4, 4, 16))
    parts = [upsampled(g, each) for each in (x, g.do(Op.MEAN, x, g.ints([1, 2]), keep_dims=True))]
    return pointwise(g, g.do(Op.CONCATENATION, *parts, axis=axis), 32 if axis == 3 else 16)


case(
    "resize.late_part",
    image_pooling,
    partial(image_pooling, reads_twice=True),
    partial(image_pooling, fused_activation_function=Activation.RELU),
    partial(pyramid, axis=1),
)
matches("resize.late_part")(pyramid)


def thinned_layer(g, op, x, shape, dead, axis, **options):
    """Of the input's type, with weights of 0 at the dead positions of that axis."""
    values, channels = g.rng.normal(size=shape), shape[-1 if op is Op.DEPTHWISE_CONV_2D else 0]
    np.moveaxis(values, axis, 0)[list(dead)] = 0
    options |= {} if op is Op.FULLY_CONNECTED else UNIT
    if x.dtype is F32:
        return g.do(op, x, float_weights(g, values / 4), g.weights(channels), **options)
    quantization = Quantization.of(0.01, 120 * (x.dtype is U8))
    if x.dtype is I8 and op is not Op.FULLY_CONNECTED:
        along = 3 * (op is Op.DEPTHWISE_CONV_2D)
        quantization = Quantization.of(g.rng.uniform(0.005, 0.01, channels), axis=along)
    weights = g.constant(np.round(20 * values) + quantization.zero_points[0], x.dtype, quantization)
    scales = Quantization.of(quantization.scales * x.quantization.scales)
    bias = g.constant(g.rng.integers(-3000, 3000, channels), I32, scales)
    output = Quantization.of(0.1, 128 * (x.dtype is U8) + g.n(0, 9))
    return g.do(op, x, weights, bias, quantization=output, version=3, **options)


def bottleneck(g, made=range(8), filtered=range(16), read=range(14, 24), window=1, returns_middle=False):
    """Each range has the channels for which one of its three layers has weights of 0."""
    relu = {"fused_activation_function": Activation.RELU6}
    wide = thinned_layer(g, Op.CONV_2D, g.any(g.n(1, 2), 5, 6, 3), (32, 1, 1, 3), made, 0, **relu)
    if g.n(0, 1):
        wide = g.do(Op.PAD, wide, g.ints([[0, 0], [1, 0], [0, 1], [0, 0]]), version=2)
    x = thinned_layer(g, Op.DEPTHWISE_CONV_2D, wide, (1, 3, 3, 32), filtered, -1, depth_multiplier=1)
    result = thinned_layer(g, Op.CONV_2D, x, (4, window, window, 32), read, -1)
    return [wide, result] if returns_middle else result


def pooled_head(g, axes=(1, 2)):
    x = thinned_layer(g, Op.CONV_2D, g.input((1, 4, 16, 3)), (16, 3, 3, 3), range(3, 12), 0)
    x = g.do(Op.MEAN, g.do(g.pick(Op.HARD_SWISH, Op.LOGISTIC), x), g.ints(axes))
    return thinned_layer(g, Op.FULLY_CONNECTED, g.reshape(x, -1, 16), (3, 16), (), -1)


case(
    "channels.dead",
    bottleneck,
    partial(bottleneck, made=range(7), filtered=range(7), read=()),
    partial(bottleneck, filtered=(), read=()),  # The padding makes a constant differ at the border.
    partial(bottleneck, read=(), window=3),
    partial(bottleneck, returns_middle=True),
    partial(pooled_head, axes=(1, 3)),
)
matches("channels.dead")(partial(bottleneck, window=3))
matches("channels.dead")(partial(bottleneck, filtered=range(32)))
matches("channels.dead")(pooled_head)


def one_query(g, gives_keys, queries=1, tokens=24, shares=Op.SOFTMAX, returns_layer=False):
    """The product of a query and keys, or of its shares and values."""
    batch, heads, is_adjoint = g.n(1, 2), g.n(2, 3), g.n(0, 1)
    x = g.reshape(g.input((batch, tokens, 5)), batch, tokens, 5)
    bias = g.weights(heads * 4) if shares is not Op.SOFTMAX or g.n(0, 3) else None
    weights = float_weights(g, g.rng.normal(size=(heads * 4, 5)) / 5)
    layer = g.do(Op.FULLY_CONNECTED, x, weights, bias, keep_num_dims=bool(g.n(0, 1)), version=6)
    order = [0, 2, 3, 1] if gives_keys != is_adjoint else [0, 2, 1, 3]
    right = g.do(Op.TRANSPOSE, g.reshape(layer, batch, tokens, heads, 4), g.ints(order))
    shape = (batch, heads, queries, 4 if gives_keys else tokens)
    left = g.reshape(g.input(shape), *shape)
    left = g.do(Op.TANH, left) if gives_keys or shares is Op.TANH else g.do(shares, left, beta=1.0)
    product = g.do(Op.BATCH_MATMUL, left, right, adj_y=bool(is_adjoint))
    return [layer, product] if returns_layer else product


def heads_interleaved(g):
    layer = g.do(Op.FULLY_CONNECTED, g.reshape(g.input((16, 5)), 16, 5), g.weights(8, 5), g.weights(8))
    keys = g.do(Op.TRANSPOSE, g.reshape(layer, 16, 4, 2), g.ints([2, 1, 0]))
    return g.do(Op.BATCH_MATMUL, g.reshape(g.input((2, 1, 4)), 2, 1, 4), keys)


case(
    "attention.one_query",
    partial(one_query, gives_keys=True),
    partial(one_query, gives_keys=True, queries=2),
    partial(one_query, gives_keys=True, tokens=3),
    partial(one_query, gives_keys=True, returns_layer=True),
    partial(one_query, gives_keys=False, shares=Op.TANH),
    heads_interleaved,
)
matches("attention.one_query")(partial(one_query, gives_keys=False))
