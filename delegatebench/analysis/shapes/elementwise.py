"""Ops that keep their operand's shape, broadcast their operands, or reduce over axes."""

from math import prod

from delegatebench.analysis.op_groups import COMPARISONS, REDUCERS
from delegatebench.analysis.shapes.site import (
    ContradictionError,
    Rule,
    ShapeSite,
    axis_of,
    broadcast,
    each,
    listed,
    spliced,
)
from delegatebench.model import Op, OpKind, Shape

SAME_SHAPE = (
    *(Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.RELU_0_TO_1, Op.LEAKY_RELU, Op.ELU, Op.GELU, Op.HARD_SWISH),
    *(Op.LOGISTIC, Op.TANH, Op.SOFTMAX, Op.LOG_SOFTMAX, Op.L2_NORMALIZATION, Op.LOCAL_RESPONSE_NORMALIZATION),
    *(Op.ABS, Op.NEG, Op.SIGN, Op.CEIL, Op.FLOOR, Op.ROUND),
    *(Op.EXP, Op.LOG, Op.SIN, Op.COS, Op.SQRT, Op.RSQRT),
    *(Op.SQUARE, Op.LOGICAL_NOT, Op.REAL, Op.IMAG, Op.COMPLEX_ABS, Op.ZEROS_LIKE, Op.BUCKETIZE, Op.CUMSUM),
    *(Op.CAST, Op.QUANTIZE, Op.DEQUANTIZE, Op.FAKE_QUANT, Op.DENSIFY),
    *(Op.REVERSE_V2, Op.REVERSE_SEQUENCE, Op.MATRIX_SET_DIAG),
)
BROADCASTING = (
    *(Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.POW, Op.SQUARED_DIFFERENCE, Op.PRELU),
    *(Op.MAXIMUM, Op.MINIMUM, Op.LOGICAL_AND, Op.LOGICAL_OR, Op.BITWISE_XOR, Op.RIGHT_SHIFT),
    *COMPARISONS,
)


def first_shape(site: ShapeSite) -> Shape:
    return site.shape(0)


def common_shape(site: ShapeSite) -> Shape:
    shapes = list(dict.fromkeys(site.shapes()))
    if len(shapes) > 1:
        raise ContradictionError(f"needs operands of one shape, but gets {listed(shapes)}")
    return shapes[0]


def _select(site: ShapeSite) -> Shape:
    shapes = site.shapes()
    if all(prod(shape) == 1 for shape in (*shapes, site.node.output.shape)):
        return site.node.output.shape
    if site.node.op is Op.SELECT_V2:
        return broadcast(*shapes)
    condition, chosen, other = shapes
    if chosen != other or condition not in (chosen, chosen[:1], ()):
        raise ContradictionError(f"cannot select among {listed(shapes)}")
    return chosen


def _reduce(site: ShapeSite) -> Shape:
    shape = site.shape(0)
    axes = {axis_of(axis, len(shape)) for axis in site.integers(1)} if shape else set()
    if site.options.keep_dims:
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _bitcast(site: ShapeSite) -> Shape:
    shape, source, target = site.shape(0), site.node.input(0).dtype.bits, site.node.output.dtype.bits
    if source >= target:
        return shape if source == target else (*shape, source // target)
    if shape[-1] != target // source:
        raise ContradictionError(f"needs a last dimension of {target // source}, but gets {list(shape)}")
    return shape[:-1]


RULES: dict[OpKind, Rule] = {
    **each(SAME_SHAPE, first_shape),
    **each(BROADCASTING, lambda site: broadcast(site.shape(0), site.shape(1))),
    **each([Op.ADD_N, Op.ATAN2], common_shape),
    **each([Op.SELECT, Op.SELECT_V2], _select),
    **each(REDUCERS, _reduce),
    **each([Op.ARG_MAX, Op.ARG_MIN], lambda site: spliced(site.shape(0), site.integer(1))),
    Op.BITCAST: _bitcast,
}
