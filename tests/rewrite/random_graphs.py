"""Random chains of the ops that rewrites replace. Many run at other sizes than their own."""

import math

import numpy as np

from delegatebench.analysis.prepare import prepare
from delegatebench.model import DType, Op, Padding
from tests.rewrite.cases import Graph
from tests.rewrite.forcing import finished

MOST_VALUES = 20_000
STEPS = []


def step(function):
    """It gets a float tensor and its shape. One that does not fit the shape returns None."""
    STEPS.append(function)
    return function


class Surrounded(Graph):
    """A case's inputs come from an earlier node, which may insist on their shape."""

    def input(self, shape, *arguments, **fields):
        x = super().input(shape, *arguments, **fields)
        if shape and not fields and self.n(0, 1):
            return self.op(Op.RESHAPE, [x, self.ints(shape)])
        return x


def _axis(g, shape):
    return g.n(0, len(shape) - 1)


@step
def convolution(g, x, shape):
    if len(shape) == 4:
        stride, width = g.pick(1, 1, 2), g.n(2, 4)
        weights = g.constant(np.float32(g.rng.normal(size=(width, 3, 3, shape[3])) / math.sqrt(9 * shape[3])))
        return g.do(Op.CONV_2D, x, weights, g.weights(width), stride_h=stride, stride_w=stride)
    return None


@step
def dense(g, x, shape):
    keeps = bool(g.n(0, 1))
    width = shape[-1] if keeps else math.prod(shape[g.n(0, len(shape) - 1) :])
    weights = g.constant(np.float32(g.rng.normal(size=(4, width)) / math.sqrt(width)))
    return g.do(Op.FULLY_CONNECTED, x, weights, g.pick(None, g.weights(4)), keep_num_dims=keeps, version=5)


@step
def matmul(g, x, shape):
    if 2 <= len(shape) <= 5:
        batch = [g.pick(1, extent) for extent in shape[:-2]][g.n(0, len(shape) - 2) :]
        right = g.pick(g.weights, lambda *extents: g.input(extents))(*batch, shape[-1], 3)
        return g.do(Op.BATCH_MATMUL, x, g.do(Op.TANH, right) if right in g.inputs else right)
    return None


@step
def activation(g, x, shape):
    op = g.pick(Op.GELU, Op.HARD_SWISH, Op.NEG, Op.RELU_0_TO_1, Op.RELU, Op.LEAKY_RELU, Op.ABS)
    return g.do(op, x, **({"alpha": 0.1} if op is Op.LEAKY_RELU else {}))


@step
def arithmetic(g, x, shape):
    if len(shape) <= 5:
        other = g.weights(*[g.pick(1, extent) for extent in shape][g.n(0, len(shape)) :])
        return g.do(g.pick(Op.SUB, Op.MAXIMUM), x, other, version=3)
    return None


@step
def reshape(g, x, shape):
    axis = _axis(g, shape)
    factor = next((n for n in (2, 3) if shape[axis] % n == 0), 1)
    split = [*shape[:axis], shape[axis] // factor, factor, *shape[axis + 1 :]]
    target = g.pick(split, split, [*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :]])
    return g.reshape(x, *g.pick(target, [-1, *target[1:]]))


@step
def unit_axis(g, x, shape):
    if shape[axis := _axis(g, shape)] == 1 and len(shape) > 1:
        return g.do(Op.SQUEEZE, x, squeeze_dims=(axis,))
    return g.do(Op.EXPAND_DIMS, x, g.ints(axis))


@step
def flatten_by_shape(g, x, shape):
    measured = g.do(Op.SHAPE, x, dtype=DType.INT32, out_type=int(DType.INT32))
    batch = g.do(Op.STRIDED_SLICE, measured, *map(g.ints, ([0], [1], [1])), shrink_axis_mask=1)
    return g.do(Op.RESHAPE, x, g.do(Op.PACK, batch, g.ints(-1), values_count=2))


@step
def transpose(g, x, shape):
    return g.do(
        Op.TRANSPOSE, x, g.ints(g.rng.permutation(len(shape))), version={5: 4, 6: 6}.get(len(shape), 1)
    )


@step
def gather(g, x, shape):
    axis = _axis(g, shape)
    places = g.pick((), (3,), (4,), (2, 2)) if len(shape) > 1 else (3,)
    return g.do(Op.GATHER, x, g.ints(g.rng.integers(0, shape[axis], places)), axis=axis)


@step
def strided_slice(g, x, shape):
    if len(shape) > 5:
        return None
    axis, stride, every = _axis(g, shape), g.pick(1, 1, 2, 4, -1), 2 ** len(shape) - 1
    begin, end, steps = [0] * len(shape), [0] * len(shape), [1] * len(shape)
    begin[axis], end[axis], steps[axis] = g.pick(0, -1, shape[axis] // 2), shape[axis], stride
    shrinks = stride == 1 and len(shape) > 1 and g.n(0, 1)
    masks = {
        "begin_mask": every & ~(1 << axis),
        "end_mask": every & ~((stride > 0 and (shrinks or g.n(0, 1))) << axis),
        "shrink_axis_mask": shrinks << axis,
    }
    return g.do(Op.STRIDED_SLICE, x, *map(g.ints, (begin, end, steps)), version=4, **masks)


@step
def reverse(g, x, shape):
    return g.do(Op.REVERSE_V2, x, g.ints([_axis(g, shape)]))


@step
def pad(g, x, shape):
    if len(shape) > 5 or shape[axis := _axis(g, shape)] < 3:
        return None
    table = g.ints([g.dims(2, 0, 2) if n == axis else (0, 0) for n in range(len(shape))])
    return g.pick(
        lambda: g.do(Op.MIRROR_PAD, x, table, mode=g.n(0, 1)),
        lambda: g.do(Op.PADV2, x, table, g.constant(g.pick(0.0, 2.0)), version=4),
    )()


@step
def padded_pool(g, x, shape):
    if len(shape) != 4:
        return None
    x, stride = g.do(Op.PADV2, x, g.ints([[0, 0], [1, 1], [1, 1], [0, 0]]), g.constant(-np.inf)), g.n(1, 2)
    window = {"filter_height": 3, "filter_width": 3, "stride_h": stride, "stride_w": stride}
    return g.do(Op.MAX_POOL_2D, x, padding=Padding.VALID, **window)


@step
def resize(g, x, shape):
    op = g.pick(Op.RESIZE_NEAREST_NEIGHBOR, Op.RESIZE_BILINEAR)
    return g.do(op, x, g.ints([2 * shape[1], 2 * shape[2]])) if len(shape) == 4 else None


@step
def copies(g, x, shape):
    axis, count = _axis(g, shape), g.pick(2, 6)
    return g.pick(
        lambda: g.do(Op.PACK, x, g.do(Op.ABS, x), axis=axis, values_count=2),
        lambda: g.do(Op.CONCATENATION, *[x] * count, axis=axis),
        lambda: g.do(Op.TILE, x, g.ints([1 + (n == axis) for n in range(len(shape))])),
    )()


@step
def swap_halves(g, x, shape):
    if shape[axis := _axis(g, shape)] == 2 and len(shape) > 1:
        return g.do(Op.SUB, *g.many(Op.UNPACK, [x], x, 2, num=2, axis=axis))
    if shape[axis] % 2 == 0:
        return g.do(
            Op.CONCATENATION, *g.many(Op.SPLIT, [g.ints(axis), x], x, 2, num_splits=2)[::-1], axis=axis
        )
    return None


@step
def reduction(g, x, shape):
    keeps = len(shape) == 1 or bool(g.n(0, 1))
    return g.do(g.pick(Op.MEAN, Op.REDUCE_MAX), x, g.ints([_axis(g, shape)]), keep_dims=keeps)


@step
def gate(g, x, shape):
    """It reads x twice, once through a view that a rewrite makes."""
    x, axis = g.do(Op.MUL, g.do(Op.ABS, x), g.constant([0.5])), _axis(g, shape)
    view = g.do(Op.SUM, g.do(Op.EXPAND_DIMS, x, g.ints(axis)), g.ints([axis]))
    return g.do(Op.SUB, g.do(Op.NEG, g.do(Op.NEG, view)), g.do(Op.RELU6, x)) if len(shape) <= 4 else None


def scale(g, x, shape):
    return g.do(g.pick(Op.MUL, Op.ADD), x, g.pick(g.weights(shape[-1]), g.constant(1.0), g.constant(0.0)))


def one_row(g, x, shape):
    axis = _axis(g, shape)
    begin = [g.n(0, extent - 1) if n == axis else 0 for n, extent in enumerate(shape)]
    sizes = [1 if n == axis else extent for n, extent in enumerate(shape)]
    return g.do(Op.SLICE, x, g.ints(begin), g.ints(sizes), version=5) if len(shape) <= 5 else None


def held(g, x, shape):
    return g.reshape(x, *shape)


def widen(g, x, shape):
    return g.do(Op.TILE, x, g.ints([1, 1, 7, 1])) if len(shape) == 4 else None


def zero_pad(g, x, shape):
    return (
        g.do(Op.PAD, x, g.ints([[0, 0], g.dims(2, 0, 2), g.dims(2, 0, 2), [0, 0]]))
        if len(shape) == 4
        else None
    )


# What the rewrites for speed look for. The likelier ones are listed twice.
SPEED_STEPS = [
    *(convolution, dense, matmul, transpose, one_row, held, scale) * 2,
    *(widen, zero_pad, activation, arithmetic, reshape, unit_axis, flatten_by_shape, reduction, gate, copies),
]


def random_chain(seed, steps=STEPS, longest=6):
    g = Graph(np.random.default_rng(seed))
    shape = (g.pick(1, 1, 2), *g.dims(g.pick(1, 2, 3, 3, 3), 3, 6))
    x = g.input(shape, shape_signature=g.pick(None, None, (-1, *shape[1:])))
    model, length = None, g.n(2, longest)
    while length:
        counts = len(g.inputs), len(g.tensors), len(g.nodes)
        if (y := g.pick(*steps)(g, x, shape)) and (longer := _if_valid(g, y)):
            model, x, shape, length = longer, y, longer.subgraphs[0].outputs[0].shape, length - 1
        else:
            del g.inputs[counts[0] :], g.tensors[counts[1] :], g.nodes[counts[2] :]
    return model


def _if_valid(g, y):
    model = finished(g, y)
    output = model.subgraphs[0].outputs[0]
    fits = 0 < output.size <= MOST_VALUES and 0 < output.rank <= 6
    return model if fits and not prepare(model).notices else None
