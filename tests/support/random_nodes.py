"""Seeded single-node models: a valid node of one of XNNPACK's ops, then up to two changes to it."""

import math
import random

import numpy as np

from delegatebench.backends.xnnpack import ops as kinds
from delegatebench.model import Activation, DType, Op, Padding
from delegatebench.model.options import default_options
from tests.support.nodes import Operand, conv, ints, node, pool

F32, F16, I32, I64 = DType.FLOAT32, DType.FLOAT16, DType.INT32, DType.INT64
I16, I8, U8, I4, I2 = DType.INT16, DType.INT8, DType.UINT8, DType.INT4, DType.INT2
IMAGE = (1, 4, 4, 4)
_TYPES = [F32, F32, F32, F16, I8, I8, I8, U8, U8, I16, I32, DType.BFLOAT16]
_SCALES = [2.0**power for power in (-17, -12, -11, -10, -9, -8, -2, 0, 6, 7, 8, 9, 10)]


def random_case(seed):
    return drawn(random.Random(seed), FAMILIES, _TYPES, _shape)


def drawn(rng, families, types, shape):
    dtype = rng.choice(types)
    ops, make = rng.choice(families)
    case = make(rng, rng.choice(ops), Operand(shape(rng), dtype, 0.5 if dtype in (I8, U8, I16) else None))
    if "fused_activation_function" in default_options(case.kind).fields and rng.random() < 0.2:
        case.options["fused_activation_function"] = rng.choice(list(Activation))
    for _ in range(rng.choice([0, 1, 1, 2])):
        tensors = rng.choice([case.inputs, case.inputs, case.outputs])
        position = rng.randrange(len(tensors))
        tensors[position] = tensors[position] and _changed(rng, tensors[position])
    return case


def _shape(rng):
    rank = rng.choice([0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5, 6, 7])
    return tuple(rng.choice([1, 2, 2, 3]) if rng.random() < 0.99 else 0 for _ in range(rank))


def _changed(rng, tensor):
    if tensor.dtype is I32 and tensor.scale is None and tensor.value is not None:
        return rng.choice([tensor.but(value=None), tensor.but(dtype=I64)])
    dtype = rng.choice(_TYPES)
    changes = [{"dtype": dtype, "scale": 0.5 if dtype in (I8, U8, I16, I32) else None, "block": 0, "zero": 0}]
    changes.append({"value": 1 if tensor.value is None else None})
    if tensor.dtype is F32:
        changes += [{"value": 1, "stored_as": stored} for stored in (F16, I8)]
    if tensor.scale is not None:
        changes += [{"scale": rng.choice(_SCALES)}] * 3 + [{"zero": 3}, {"scale": rng.choice([None, 0.0])}]
    if tensor.scale is not None and tensor.shape and 0 not in tensor.shape:
        axis = rng.randrange(len(tensor.shape))
        changes.append({"axis": axis, "scale": rng.choice([0.5, [0.5] * tensor.shape[axis]])})
    return tensor.but(**rng.choice(changes))


def _unary(rng, op, x):
    if op is Op.LEAKY_RELU:
        return node(op, [x], alpha=rng.choice([0.2, 0.2, 0, -0.5, 0.001, 200]))
    if op is Op.SOFTMAX:
        return node(op, [x], beta=rng.choice([1, 1, 1, 2]))
    other = rng.choice([F32, F16]) if op is Op.DEQUANTIZE else rng.choice([I8, U8])
    converted = Operand(x.shape, other, None if op is Op.DEQUANTIZE else 0.5)
    return node(op, [x], converted if op in (Op.QUANTIZE, Op.DEQUANTIZE) else x)


def _binary(rng, op, x):
    constant = op is Op.PRELU or rng.random() < 0.3
    return node(op, [x, x.but(shape=x.shape[rng.randint(0, len(x.shape)) :], value=1 if constant else None)])


def _filter_and_bias(rng, x, shape, axis=0, narrow=()):
    dtype = rng.choice([x.dtype, x.dtype, I8, *narrow])
    scale = rng.choice([0.5, [0.5] * shape[axis]]) if dtype in (I8, I4, I2) else x.scale
    stored_as = rng.choice([None, None, F16, I8]) if dtype is F32 else None
    filter = Operand(shape, dtype, scale, axis=axis * isinstance(scale, list), stored_as=stored_as).stored
    if x.scale is None:
        return filter, Operand((shape[axis],), x.dtype, stored_as=F16 if stored_as is F16 else None).stored
    return filter, Operand((shape[axis],), I32, (np.asarray(scale) * x.scale).tolist()).stored


def _convolution(rng, op, x):
    x, size, stride = x.but(shape=IMAGE), rng.choice([1, 2, 3]), rng.choice([1, 1, 2, 3])
    window = {"stride_h": stride, "stride_w": stride, "padding": rng.choice(list(Padding))}
    valid = window["padding"] is Padding.VALID
    depthwise = op is Op.DEPTHWISE_CONV_2D
    shape = (1, size, size, 4) if depthwise else (4, size, size, rng.choice([4, 4, 4, 4, 2, 3, 8]))
    filter, bias = _filter_and_bias(rng, x, shape, 3 * depthwise, [I4])
    bias = bias if rng.random() < 0.9 else None
    if op is Op.TRANSPOSE_CONV:
        extent = 3 * stride + (size if valid else stride) + rng.choice([0, 0, 0, 1])
        y = x.but(shape=(1, extent, extent, 4))
        return node(op, [ints(y.shape), filter, x, bias][: rng.choice([3, 4])], y, **window)
    extent = math.ceil((4 - valid * (size - 1)) / stride)
    if depthwise:
        window["depth_multiplier"] = rng.choice([1, 1, 1, 1, 0, 3])
    return conv(x, filter, bias, x.but(shape=(1, extent, extent, 4)), op=op, **window)


def _dense(rng, op, x):
    depth, width = rng.choice([3, 4, 6, 32, 64]), rng.choice([1, 3, 4])
    filter, bias = _filter_and_bias(rng, x, (width, depth), narrow=[I4, I2])
    if depth >= 32 and filter.dtype in (I8, I4, I2) and rng.random() < 0.5:
        filter = filter.but(block=rng.choice([16, 32]))
    keep = rng.random() < 0.5
    x = x.but(shape=(*x.shape[1:], depth))
    y = x.but(shape=(*x.shape[:-1], width) if keep else (math.prod(x.shape[:-1]), width))
    return node(
        op, [x, filter, rng.choice([bias, bias, None])], y, keep_num_dims=keep, version=rng.randint(1, 12)
    )


def _matmul(rng, op, x):
    batch, adj_x, adj_y = x.shape[2:], rng.random() < 0.3, rng.random() < 0.5
    shape = (*rng.choice([batch, ()]), 4, 4)
    right = rng.choice([x.but(shape=shape), _filter_and_bias(rng, x, shape, len(shape) - 1 - adj_y, [I4])[0]])
    return node(op, [x.but(shape=(*batch, 4, 4)), right], adj_x=adj_x, adj_y=adj_y)


def _image(rng, op, x):
    x, size, stride = x.but(shape=IMAGE), rng.choice([1, 2, 2, 4]), rng.choice([1, 2])
    if op is Op.RESIZE_BILINEAR:
        return node(op, [x, ints([size, size])], x.but(shape=(1, size, size, 4)), align_corners=stride == 1)
    if op in kinds.BLOCK_MOVES:
        extent = 4 * stride if op is Op.DEPTH_TO_SPACE else 4 // stride
        return node(op, [x], x.but(shape=(1, extent, extent, 64 // extent**2)), block_size=stride)
    y = x.but(shape=(1, 4 // stride, 4 // stride, 4))
    return pool(op, x, y, filter_height=size, filter_width=size, stride_h=stride, stride_w=stride)


def reduction(rng, op, x):
    axes, keep = rng.sample(range(len(x.shape)), rng.randint(0, len(x.shape))), rng.random() < 0.5
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keep or axis not in axes)
    given = [axis - rng.choice([0, len(x.shape)]) for axis in axes + axes[: rng.choice([0, 0, 1])]]
    return node(op, [x, ints(given)], x.but(shape=shape), keep_dims=keep)


def _rearrangement(rng, op, x):
    rank = len(x.shape)
    if op is Op.RESHAPE:
        y = x.but(shape=rng.choice([(math.prod(x.shape),), (1, *x.shape), x.shape[::-1]]))
        target = [-1, *y.shape[1:]] if y.shape and 0 not in y.shape and rng.random() < 0.4 else y.shape
        return rng.choice([node(op, [x, ints(target)], y), node(op, [x], y, new_shape=list(target))])
    if op is Op.TRANSPOSE:
        order = [axis - rng.choice([0, 0, rank]) for axis in rng.sample(range(rank), rank)]
        return node(op, [x, ints(order)], x.but(shape=tuple(x.shape[axis] for axis in order)))
    if op is Op.PAD:
        table = np.array([rng.choice([0, 0, 1, 2]) for _ in range(2 * rank)], int).reshape(rank, 2)
        return node(op, [x, ints(table)], x.but(shape=tuple(table.sum(1) + x.shape)))
    count, part = rng.randint(1, 7), x.but(shape=x.shape or (2,))
    whole, axis = part.but(shape=(count * part.shape[0], *part.shape[1:])), rng.choice([0, -len(part.shape)])
    if op is Op.SPLIT:
        return node(op, [ints(axis), whole], *[part] * count, num_splits=count)
    return node(op, [part] * count, whole, axis=axis)


def _slice(rng, op, x):
    x = x.but(shape=tuple(n + 1 for n in x.shape or (2,)))
    begins = [rng.randrange(n) for n in x.shape]
    ends = [rng.randint(begin + (rng.random() < 0.95), n) for begin, n in zip(begins, x.shape, strict=True)]
    sizes = [end - begin for begin, end in zip(begins, ends, strict=True)]
    y = x.but(shape=tuple(sizes))
    if op is Op.SLICE:
        given = [
            rng.choice([size, -1]) if end == n else size
            for size, end, n in zip(sizes, ends, x.shape, strict=True)
        ]
        dtype = rng.choice([I32, I32, I64])
        return node(op, [x, ints(begins).but(dtype=dtype), ints(given).but(dtype=dtype)], y)
    strides = [rng.choice([1] * 12 + [2, -1]) for _ in x.shape]
    masks = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
    bounds = [ints(values[: rng.choice([len(values)] * 20 + [1])]) for values in (begins, ends, strides)]
    return node(op, [x, *bounds], y, **{mask: 1 for mask in masks if rng.random() < 0.1})


FAMILIES = [
    (kinds.UNARY, _unary),
    ((Op.QUANTIZE, Op.DEQUANTIZE, Op.LEAKY_RELU, Op.SOFTMAX), _unary),
    (kinds.BINARY, _binary),
    (kinds.ARITHMETIC, _binary),
    (kinds.CONVOLUTIONS, _convolution),
    (kinds.CONVOLUTIONS, _convolution),
    ((Op.FULLY_CONNECTED,), _dense),
    ((Op.FULLY_CONNECTED,), _dense),
    ((Op.BATCH_MATMUL,), _matmul),
    ((*kinds.POOLS, *kinds.BLOCK_MOVES, Op.RESIZE_BILINEAR), _image),
    (kinds.REDUCTIONS, reduction),
    ((Op.RESHAPE, Op.TRANSPOSE, Op.PAD, Op.SPLIT, Op.CONCATENATION), _rearrangement),
    ((Op.SLICE, Op.STRIDED_SLICE), _slice),
]
