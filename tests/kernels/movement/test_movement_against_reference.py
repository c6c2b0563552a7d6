"""Each case draws one node's operands; its outputs must be the reference kernel's, bit for bit."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference

BASIC = (DType.FLOAT32, DType.INT8, DType.UINT8, DType.INT32, DType.INT64)
NUMBERS = (*BASIC, DType.INT16)
PLAIN = (*NUMBERS, DType.BOOL)
ANY = (*PLAIN, DType.STRING)
CASES = {}


class Draw(NamedTuple):
    operands: list
    options: dict
    outputs: int = 1
    output_dtype: DType | None = None


def case(op, dtypes):
    return lambda draw: CASES.setdefault(draw.__name__, (op, dtypes, draw))[2]


class Source:
    """Random operands of one type."""

    def __init__(self, seed, dtype):
        self.rng, self.dtype = np.random.default_rng(seed), dtype

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def shape(self, low=1, high=4):
        return [self.number(1, 4) for _ in range(self.number(low, high))]

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def data(self, shape):
        levels = self.rng.integers(-100, 100, shape)
        if self.dtype is DType.STRING:
            return np.array([b"w%d" % n for n in levels.ravel()], object).reshape(shape)
        return np.asarray(levels > 0 if self.dtype is DType.BOOL else levels).astype(self.dtype.numpy)

    def below(self, high, shape):
        return ints(self.rng.integers(0, high, shape))


def ints(values):
    return np.array(values, np.int32)


@case(Op.RESHAPE, ANY)
def reshape(s):
    shape = s.shape()
    return Draw([s.data(shape), ints([-1, *shape[:-1]])], {})


@case(Op.RESHAPE, [DType.FLOAT32])
def reshape_by_option(s):
    shape = s.shape(0, 2)
    return Draw([s.data([1, *shape])], {"new_shape": shape[::-1] or [0]})


@case(Op.RESHAPE, [DType.FLOAT32])
def reshape_empty(s):
    return Draw([s.data([0, 6]), ints(s.rng.permutation([-1, s.number(0, 1) * 2, 3]))], {})


@case(Op.SQUEEZE, ANY)
def squeeze(s):
    return Draw([s.data([1, *s.shape(1, 2), 1])], {"squeeze_dims": [0, -1, 0][: s.number(0, 3)]})


@case(Op.EXPAND_DIMS, ANY)
def expand_dims(s):
    shape = s.shape()
    return Draw([s.data(shape), ints(s.axis(len(shape) + 1))], {})


@case(Op.SHAPE, ANY)
def shape_of(s):
    dtype = (DType.INT32, DType.INT64)[s.number(0, 1)]
    return Draw([s.data(s.shape())], {"out_type": int(dtype)}, output_dtype=dtype)


@case(Op.RANK, PLAIN)
def rank(s):
    return Draw([s.data(s.shape(0))], {}, output_dtype=DType.INT32)


@case(Op.BROADCAST_ARGS, [DType.INT32, DType.INT64])
def broadcast_args(s):
    shape = np.array(s.shape(2), s.dtype.numpy)
    first, second = (np.where(s.rng.random(len(shape)) < 0.5, shape, 1).astype(shape.dtype) for _ in "ab")
    return Draw([first[1:], second], {})


@case(Op.TRANSPOSE, PLAIN)
def transpose(s):
    shape = s.shape(1, 5)
    return Draw([s.data(shape), ints(s.rng.permutation(len(shape)) - len(shape) * s.number(0, 1))], {})


@case(Op.CONCATENATION, PLAIN)
def concatenation(s):
    shape = s.shape()
    axis, parts = s.axis(len(shape)), []
    for _ in range(s.number(1, 3)):
        shape[axis] = s.number(1, 3)
        parts.append(s.data(shape))
    return Draw(parts, {"axis": axis})


@case(Op.PACK, NUMBERS)
def pack(s):
    shape, count = s.shape(0, 3), s.number(1, 3)
    return Draw(
        [s.data(shape) for _ in range(count)], {"axis": s.axis(len(shape) + 1), "values_count": count}
    )


@case(Op.UNPACK, (DType.FLOAT32, DType.INT8, DType.UINT8, DType.INT16, DType.INT32, DType.BOOL))
def unpack(s):
    shape = s.shape()
    axis = s.axis(len(shape))
    return Draw([s.data(shape)], {"axis": axis, "num": shape[axis]}, shape[axis])


@case(Op.SPLIT, NUMBERS)
def split(s):
    shape, count = s.shape(), s.number(1, 3)
    axis = s.axis(len(shape))
    shape[axis] *= count
    return Draw([ints(axis), s.data(shape)], {"num_splits": count}, count)


@case(Op.SPLIT_V, NUMBERS)
def split_v(s):
    shape, sizes = s.shape(), s.shape()
    axis = s.axis(len(shape))
    shape[axis] = sum(sizes)
    if s.number(0, 1):
        sizes[s.axis(len(sizes))] = -1
    return Draw([s.data(shape), ints(sizes), ints(axis)], {"num_splits": len(sizes)}, len(sizes))


@case(Op.SLICE, ANY)
def slice_box(s):
    shape = s.shape()
    begins = [s.number(0, extent - 1) for extent in shape]
    sizes = [s.number(0, extent - begin) or -1 for extent, begin in zip(shape, begins, strict=True)]
    return Draw([s.data(shape), ints(begins), ints(sizes)], {})


@case(Op.STRIDED_SLICE, ANY)
def strided_slice(s):
    shape = [extent + 2 for extent in s.shape(2)]
    count = s.number(1, len(shape))
    roles = [int(role) for role in s.rng.choice([0, 0, 0, 1, 2], count)]
    if s.number(0, 1):
        roles[s.axis(count)] = 3
    shrink, new_axis, ellipsis = (sum(1 << n for n in range(count) if roles[n] == role) for role in (1, 2, 3))
    strides = [1 if role else int(s.rng.choice([-2, -1, 1, 1, 2])) for role in roles]
    # No slice is empty: the runtime's Python API cannot return that.
    begins = [s.rng.choice([0, 1, -9] if stride > 0 else [-1, 2, 9]) for stride in strides]
    begins = [s.number(-3, 2) if role else begin for role, begin in zip(roles, begins, strict=True)]
    ends = [s.rng.choice([2, -1, 9] if stride > 0 else [0, 1, -9]) for stride in strides]
    begin_mask, end_mask = (s.number(0, 2**count - 1) for _ in "be")
    masks = {"begin_mask": begin_mask, "end_mask": end_mask, "shrink_axis_mask": shrink}
    options = {**masks, "new_axis_mask": new_axis, "ellipsis_mask": ellipsis}
    return Draw([s.data(shape), ints(begins), ints(ends), ints(strides)], options)


@case(Op.STRIDED_SLICE, [DType.FLOAT32])
def strided_slice_by_length(s):
    operands = [s.data([6, 7]), s.below(3, 2), s.below(3, 2) + 1, s.below(2, 2) + 1]
    return Draw(operands, {"offset": True})


@case(Op.DYNAMIC_UPDATE_SLICE, (DType.FLOAT32, DType.INT8, DType.INT32, DType.INT64, DType.BOOL))
def dynamic_update_slice(s):
    shape = s.shape()
    update = s.data([s.number(1, extent) for extent in shape])
    return Draw([s.data(shape), update, s.below(8, len(shape)) - 2], {})


@case(Op.PAD, NUMBERS)
def pad(s):
    shape = s.shape()
    return Draw([s.data(shape), s.below(3, (len(shape), 2))], {})


@case(Op.PADV2, NUMBERS)
def pad_with_value(s):
    return Draw([s.data([2, 3]), s.below(3, (2, 2)), s.data([])], {})


@case(Op.MIRROR_PAD, NUMBERS)
def mirror_pad(s):
    shape, mode = s.shape(), s.number(0, 1)
    return Draw([s.data(shape), ints([s.below(extent + mode, 2) for extent in shape])], {"mode": mode})


@case(Op.DILATE, NUMBERS)
def dilate(s):
    shape = s.shape()
    return Draw([s.data(shape), s.below(3, len(shape)) + 1, s.data([])], {})


@case(Op.TILE, (*BASIC, DType.BOOL, DType.STRING))
def tile(s):
    shape = s.shape()
    return Draw([s.data(shape), s.below(3, len(shape)) + 1], {})


@case(Op.BROADCAST_TO, PLAIN)
def broadcast_to(s):
    shape = s.shape(2)
    return Draw(
        [s.data([extent if s.number(0, 1) else 1 for extent in shape[1:]]), ints(shape)], {"version": 2}
    )


@case(Op.FILL, (DType.FLOAT32, DType.INT8, DType.INT16, DType.INT32, DType.INT64, DType.BOOL, DType.STRING))
def fill(s):
    value = s.data([])
    # The runtime's Python API misreads a scalar array of objects.
    return Draw([ints(s.shape()), value.astype("S") if value.dtype == object else value], {})


@case(Op.ZEROS_LIKE, (DType.FLOAT32, DType.INT32, DType.INT64))
def zeros_like(s):
    return Draw([s.data(s.shape(0))], {})


@case(Op.RANGE, (DType.FLOAT32, DType.INT32, DType.INT64))
def arange(s):
    start, step = s.rng.uniform(-9, 9), s.rng.uniform(1, 3) * s.rng.choice([-1, 1])
    return Draw(
        [np.array(n).astype(s.dtype.numpy) for n in (start, start + step * s.number(0, 99), step)], {}
    )


@case(Op.ONE_HOT, (DType.FLOAT32, DType.INT8, DType.UINT8, DType.INT32, DType.INT64, DType.BOOL))
def one_hot(s):
    shape = s.shape(0, 3)
    operands = [s.below(6, shape) - 1, ints(4), s.data([]), s.data([])]
    return Draw(operands, {"axis": s.number(-1, len(shape))})


@case(Op.MATRIX_DIAG, NUMBERS)
def matrix_diag(s):
    return Draw([s.data(s.shape())], {})


@case(Op.MATRIX_SET_DIAG, NUMBERS)
def matrix_set_diag(s):
    shape = s.shape(2)
    return Draw([s.data(shape), s.data([*shape[:-2], min(shape[-2:])])], {})


@case(Op.REVERSE_V2, PLAIN)
def reverse(s):
    shape = s.shape(2)
    first = s.number(0, len(shape) - 2)
    return Draw([s.data(shape), ints([first, first + 1][: s.number(1, 2)])], {})


@case(Op.REVERSE_SEQUENCE, (DType.FLOAT32, DType.UINT8, DType.INT16, DType.INT32, DType.INT64))
def reverse_sequence(s):
    shape = s.shape(2)
    batch, sequence = s.rng.permutation(len(shape))[:2].tolist()
    lengths = s.below(shape[sequence] + 1, shape[batch])
    return Draw([s.data(shape), lengths], {"batch_dim": batch, "seq_dim": sequence})


@case(Op.SPACE_TO_DEPTH, BASIC)
def space_to_depth(s):
    block = s.number(1, 3)
    return Draw([s.data(np.multiply(s.shape(4), [1, block, block, 1]))], {"block_size": block})


@case(Op.DEPTH_TO_SPACE, BASIC)
def depth_to_space(s):
    block = s.number(1, 3)
    return Draw([s.data(np.multiply(s.shape(4), [1, 1, 1, block * block]))], {"block_size": block})


@case(Op.SPACE_TO_BATCH_ND, NUMBERS)
def space_to_batch(s):
    shape = s.shape(3)
    blocks, before = s.below(3, len(shape) - 2) + 1, s.below(3, len(shape) - 2)
    return Draw([s.data(shape), blocks, ints(np.c_[before, -(before + shape[1:-1]) % blocks])], {})


@case(Op.BATCH_TO_SPACE_ND, NUMBERS)
def batch_to_space(s):
    shape = [extent + 2 for extent in s.shape(3)]
    blocks = s.below(3, len(shape) - 2) + 1
    shape[0] *= math.prod(blocks)
    return Draw([s.data(shape), blocks, s.below(2, (len(blocks), 2))], {})


@case(Op.GATHER, PLAIN)
def gather(s):
    shape = s.shape()
    axis = s.number(0, len(shape) - 1)
    shared = s.number(0, axis)
    indices = s.below(shape[axis], [*shape[:shared], *s.shape(0, 2)])
    return Draw([s.data(shape), indices], {"axis": axis - len(shape) * s.number(0, 1), "batch_dims": shared})


@case(Op.GATHER, [DType.STRING])
def gather_words(s):
    return Draw([s.data([5]), s.below(5, s.shape())], {})


def coordinates(s, shape, leading):
    return ints(np.stack([s.below(extent, leading) for extent in shape], -1))


@case(Op.GATHER_ND, ANY)
def gather_nd(s):
    shape = s.shape()
    return Draw([s.data(shape), coordinates(s, shape[: s.number(1, len(shape))], s.shape(1, 2))], {})


@case(Op.SCATTER_ND, (*BASIC, DType.BOOL))
def scatter_nd(s):
    shape, leading = s.shape(), s.shape(1, 2)
    depth = s.number(1, len(shape))
    return Draw([coordinates(s, shape[:depth], leading), s.data([*leading, *shape[depth:]]), ints(shape)], {})


@case(Op.SPARSE_TO_DENSE, BASIC)
def sparse_to_dense(s):
    shape = s.shape()
    indices = coordinates(s, shape, [5])
    values = s.data([5] if s.number(0, 1) else [])
    return Draw([indices[:, 0] if len(shape) == 1 else indices, ints(shape), values, s.data([])], {})


@case(Op.WHERE, (*BASIC, DType.BOOL))
def where(s):
    shape = s.shape()
    return Draw(
        [np.insert(s.data(shape) * (s.rng.random(shape) < 0.6), 0, 1, axis=0)], {}, output_dtype=DType.INT64
    )


@case(Op.EMBEDDING_LOOKUP, BASIC)
def embedding_lookup(s):
    shape = s.shape(2)
    return Draw([s.below(shape[0], 5), s.data(shape)], {})


@case(Op.EMBEDDING_LOOKUP_SPARSE, [DType.FLOAT32])
def embedding_lookup_sparse(s):
    grid, table = s.shape(2, 3), s.data(s.shape(2, 3))
    indices = np.unique(coordinates(s, grid, [6]), axis=0)
    weights = s.rng.uniform(0.5, 2, len(indices)).astype(np.float32)
    operands = [s.below(len(table), len(indices)), indices, ints(grid), weights, table]
    return Draw(operands, {"combiner": s.number(0, 2)})


def single_node(op, drawn, dtype, constant):
    """The model and its inputs. `constant` stores the int32 operands after the first in the file."""
    graph, inputs, operands = GraphBuilder(), [], []

    def quantization(of):
        return Quantization.of(0.5, 7) if of in (DType.INT8, DType.UINT8) else None

    for position, value in enumerate(drawn.operands):
        value = np.asarray(value)
        own = DType.of(value.dtype)
        if constant and position and own is DType.INT32:
            operands.append(graph.constant(value))
        else:
            operands.append(graph.input(value.shape, own, quantization(own)))
            inputs.append(value)
    dtype = dtype if drawn.output_dtype is None else drawn.output_dtype
    outputs = [graph.tensor([], dtype, quantization(dtype)) for _ in range(drawn.outputs)]
    graph.node(op, operands, outputs, **drawn.options)
    return graph.model(*outputs), inputs


@pytest.mark.parametrize("name", CASES)
def test_matches_the_reference(name):
    op, dtypes, draw = CASES[name]
    for seed in range(max(8, 2 * len(dtypes)) * (5 if name == "strided_slice" else 1)):
        dtype = dtypes[seed // 2 % len(dtypes)]
        model, inputs = single_node(op, draw(Source(seed, dtype)), dtype, constant=seed % 2)
        assert_matches_reference(model, inputs, tolerance=0, calls=1)
