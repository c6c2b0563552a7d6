"""Seeded single-node models for the GPU accelerator: XNNPACK's families, and the ops that only a GPU has."""

import math
import random

import numpy as np

from delegatebench.analysis.op_groups import COMPARISONS, PADS, REDUCERS
from delegatebench.model import DType, Op
from tests.support import random_nodes
from tests.support.nodes import Operand, boolean, f32, i32, ints, node

_TYPES = [DType.FLOAT32] * 8 + [DType.INT8, DType.INT8, DType.INT32, DType.INT32, DType.FLOAT16]
_TYPES += [DType.UINT8, DType.INT16, DType.INT64, DType.BOOL, DType.UINT32, DType.BFLOAT16]


def random_gpu_case(seed):
    rng = random.Random(seed)
    case = random_nodes.drawn(rng, _FAMILIES, _TYPES, _shape)
    if rng.random() < 0.15:
        case.options["version"] = rng.randint(2, 7)
    return case


def _shape(rng):
    return tuple(rng.choice([1, 1, 2, 3, 4]) for _ in range(rng.choice([0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5])))


def _broadcast_operand(rng, x):
    shape = tuple(rng.choice([n, n, n, 1]) for n in x.shape[rng.choice([0, rng.randint(0, len(x.shape))]) :])
    return x.but(shape=shape, value=rng.choice([None, 1]))


def _binary(rng, op, x):
    x = x.but(dtype=DType.BOOL, scale=None) if op in (Op.LOGICAL_AND, Op.LOGICAL_OR) else x
    operands = [x, _broadcast_operand(rng, x)][:: 1 if op is Op.PRELU else rng.choice([1, 1, -1])]
    case = node(op, operands, boolean(*x.shape) if op in COMPARISONS else x)
    case.repeats_input = rng.random() < 0.1 and operands[0] is x
    return case


def _cast(rng, op, x):
    if op is Op.LOGICAL_NOT:
        return node(op, [boolean(*x.shape)])
    target = rng.choice(_TYPES)
    y = Operand(x.shape, target)
    if op is Op.BITCAST and target.bits < x.dtype.bits:
        y = y(*x.shape, x.dtype.bits // target.bits)
    elif op is Op.BITCAST and target.bits > x.dtype.bits:
        x = x(*x.shape, target.bits // x.dtype.bits)
    return node(op, [x.scaled(None)], y)


def _select(rng, op, x):
    branches = [rng.choice([x, x.stored, _broadcast_operand(rng, x)]) for _ in range(2)]
    return node(
        op, [rng.choice([boolean(*x.shape), _broadcast_operand(rng, boolean(*x.shape))]), *branches], x
    )


def _along_an_axis(rng, op, x):
    x = x(*x.shape or [2])
    axis = rng.randrange(len(x.shape))
    before, count, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    axis -= rng.choice([0, 0, len(x.shape)])
    if op is Op.ARG_MAX:
        return node(op, [x, ints(rng.choice([axis, [axis]]))], i32(*before, *after), output_type=DType.INT32)
    if op is Op.CUMSUM:
        return node(op, [x, ints(axis)])
    if op is Op.REVERSE_V2:
        return node(op, [x, ints([axis])])
    if op is Op.UNPACK:
        return node(op, [x], *[x(*before, *after)] * count, num=count, axis=axis)
    if op is Op.PACK:
        parts = [x(*before, *after).but(value=rng.choice([None, None, 1])) for _ in range(count)]
        return node(op, parts, x, values_count=count, axis=axis)
    if op is Op.SPLIT_V:
        return node(
            op, [x, ints([1] * count), ints(axis)], *[x(*before, 1, *after)] * count, num_splits=count
        )
    if op is Op.CONCATENATION:
        parts = [x.but(value=rng.choice([None, 1])) for _ in range(rng.randint(1, 3))]
        return node(op, parts, x(*before, count * len(parts), *after), axis=axis)
    indices = i32(*rng.choice([[3], [3], [3], [1], [], [1, 3]])).but(value=rng.choice([None, 0]))
    return node(op, [x, indices], x(*before, *indices.shape, *after), axis=axis)


def _indexing(rng, op, x):
    x = x(*x.shape or [2])
    if op is Op.TOPK_V2:
        return node(op, [x, ints(1)], x(*x.shape[:-1], 1), i32(*x.shape[:-1], 1))
    if op is Op.ONE_HOT:
        value = rng.choice([f32, f32, x])().stored
        return node(op, [i32(*x.shape), ints(5), value, value], value(*x.shape, 5).but(value=None), axis=-1)
    if op is Op.TILE:
        multiples = [rng.choice([1, 2]) for _ in x.shape]
        return node(op, [x, ints(multiples)], x(*np.multiply(x.shape, multiples)))
    if op is Op.EMBEDDING_LOOKUP:
        table = x(5, *x.shape[1:]).stored
        if rng.random() < 0.5:
            table = table.but(dtype=rng.choice([DType.INT8, DType.INT4]), scale=rng.choice([0.5, [0.5] * 5]))
        return node(op, [i32(3), table], rng.choice([f32, x])(3, *x.shape[1:]))
    update = x(*(rng.choice([1, n]) for n in x.shape))
    return node(op, [x, update, i32(len(x.shape)).but(value=rng.choice([None, None, 0]))], x)


def _pad(rng, op, x):
    table = np.array([rng.choice([0, 0, 1]) for _ in range(2 * len(x.shape))], int).reshape(-1, 2)
    value, mode = (
        [x().stored] * (op is Op.PADV2),
        {"mode": rng.choice([0, 0, 1])} if op is Op.MIRROR_PAD else {},
    )
    return node(op, [x, ints(table), *value], x(*(table.sum(1) + x.shape)), **mode)


def _strided_slice(rng, op, x):
    x = x(*(n + 2 for n in x.shape or [2]))
    begins = [rng.choice([0, 0, 1, -2, -9]) for _ in x.shape]
    ends = [rng.choice([n, n, n, n, -1, 2, 99]) for n in x.shape]
    strides = [rng.choice([1, 1, 1, 2]) for _ in x.shape]
    masks = [rng.choice([0, rng.getrandbits(len(x.shape))]) for _ in range(2)]
    shape = [
        len(
            range(n)[None if masks[0] >> axis & 1 else begin : None if masks[1] >> axis & 1 else end : stride]
        )
        for axis, (n, begin, end, stride) in enumerate(zip(x.shape, begins, ends, strides, strict=True))
    ]
    return node(
        op, [x, *map(ints, (begins, ends, strides))], x(*shape), begin_mask=masks[0], end_mask=masks[1]
    )


def _matmul(rng, op, x):
    batch, adj_x, adj_y = x.shape[2:], rng.random() < 0.3, rng.random() < 0.3
    rows, depth, width = (rng.choice([1, 3, 4]) for _ in range(3))
    batches = [batch, _broadcast_operand(rng, x(*batch)).shape][:: rng.choice([1, 1, -1])]
    left = x(*batches[0], *(rows, depth)[:: -1 if adj_x else 1])
    right = x(*batches[1], *(depth, width)[:: -1 if adj_y else 1]).but(value=rng.choice([None, 1]))
    return node(op, [left, right], x(*batch, rows, width), adj_x=adj_x, adj_y=adj_y)


def _flattening_dense(rng, op, x):
    x = x(*x.shape or [4])
    depth = math.prod(x.shape[rng.randrange(len(x.shape)) :])
    weights = rng.choice([x, x.but(dtype=DType.INT8, scale=0.5)])(3, depth).stored
    return node(op, [x, weights, None], x(math.prod(x.shape) // depth, 3))


def _resize(rng, op, x):
    return node(op, [x(1, 2, 2, 3), ints([4, 4])], x(1, 4, 4, 3), align_corners=rng.random() < 0.3)


def _reduction(rng, op, x):
    return random_nodes.reduction(rng, op, boolean(*x.shape) if op in (Op.REDUCE_ALL, Op.REDUCE_ANY) else x)


_ARITHMETIC = (Op.ADD, Op.ADD_N, Op.SUB, Op.MUL, Op.DIV, Op.MAXIMUM, Op.MINIMUM, Op.SQUARED_DIFFERENCE)
_OTHER_BINARY = (Op.POW, Op.ATAN2, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.RIGHT_SHIFT, Op.BITWISE_XOR, Op.PRELU)
_FAMILIES = [
    *random_nodes.FAMILIES,
    (_ARITHMETIC, _binary),
    ((*_OTHER_BINARY, *COMPARISONS, Op.LOGICAL_AND, Op.LOGICAL_OR), _binary),
    ((Op.SIGN, Op.LOG, Op.EXP, Op.RELU_0_TO_1, Op.GELU), lambda rng, op, x: node(op, [x])),
    ((Op.CAST, Op.CAST, Op.BITCAST, Op.LOGICAL_NOT), _cast),
    ((Op.SELECT, Op.SELECT_V2, Op.SELECT_V2), _select),
    ((Op.ARG_MAX, Op.CUMSUM, Op.REVERSE_V2, Op.UNPACK, Op.SPLIT_V), _along_an_axis),
    ((Op.PACK, Op.CONCATENATION, Op.GATHER), _along_an_axis),
    ((Op.TOPK_V2, Op.ONE_HOT, Op.TILE, Op.EMBEDDING_LOOKUP, Op.DYNAMIC_UPDATE_SLICE), _indexing),
    (PADS, _pad),
    ((Op.STRIDED_SLICE,), _strided_slice),
    ((Op.BATCH_MATMUL,), _matmul),
    ((Op.FULLY_CONNECTED,), _flattening_dense),
    ((Op.RESIZE_NEAREST_NEIGHBOR,), _resize),
    (REDUCERS, _reduction),
]
