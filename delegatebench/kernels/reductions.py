"""Reductions over axes, ARG_MAX, ARG_MIN and CUMSUM."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import TypeAlias

import numpy as np

from delegatebench.kernels.arithmetic import INTEGERS, finite_limits, is_plain
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.rescale import quantize_multiplier, rescale, rescale_wide
from delegatebench.kernels.movement.operands import resolve_axis
from delegatebench.kernels.quantization import centred, has_scale, scale_of, stored
from delegatebench.kernels.registry import FLOATS, QUANTIZED, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op, Shape

# From [outer, reduced, inner] to [outer, inner], in any shape.
Reducer: TypeAlias = Callable[[Array], Array]
_NUMBERS = FLOATS | INTEGERS


@lru_cache(maxsize=1024)
def _layout(shape: Shape, listed: tuple[int, ...], keep_dims: bool) -> tuple[Shape | None, Shape, Shape]:
    """The transposition, if any, that makes the axes adjacent; the shape in three parts; the result's."""
    axes = sorted({resolve_axis(axis, len(shape)) for axis in listed}) if shape else []
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    split = sum(axis < max(axes, default=0) for axis in kept)
    groups = (kept[:split], axes, kept[split:])
    order = tuple(axis for group in groups for axis in group)
    parts = tuple(math.prod(shape[axis] for axis in group) for group in groups)
    result = tuple(
        extent if axis in kept else 1 for axis, extent in enumerate(shape) if keep_dims or axis in kept
    )
    return None if list(order) == sorted(order) else order, parts, result


def _over_axes(reducer: Reducer, node: Node) -> Invoke:
    keep_dims = bool(node.options.keep_dims)

    def invoke(x: Array, axes: Array) -> Array:
        order, parts, result = _layout(x.shape, tuple(axes.ravel().tolist()), keep_dims)
        return reducer((x if order is None else x.transpose(order)).reshape(parts)).reshape(result)

    return invoke


def _float_sums(x: Array) -> Array:
    """As a product with ones: BLAS is several times faster than numpy's reduction over short rows."""
    wide = x.astype(np.float32) if x.itemsize < 4 else x
    ones = np.ones(x.shape[1], wide.dtype)
    sums: Array = wide[..., 0] @ ones if x.shape[2] == 1 else ones @ wide
    return sums


def _integer_sums(x: Array) -> Array:
    """As int64."""
    if x.itemsize <= 2 and x.shape[1] << (8 * x.itemsize) <= 1 << 24:  # Exact in float32.
        return _float_sums(x).astype(np.int64)
    return np.asarray(x.sum(axis=1, dtype=np.int64))


@kernel(Op.SUM, dtypes=_NUMBERS, when=is_plain)
def total(node: Node, context: Context) -> Invoke:
    sums = _float_sums if node.input(0).dtype in FLOATS else _integer_sums
    return _over_axes(lambda x: sums(x).astype(x.dtype, copy=False), node)


@kernel(Op.MEAN, dtypes=FLOATS)
def float_mean(node: Node, context: Context) -> Invoke:
    return _over_axes(lambda x: (_float_sums(x) / x.shape[1]).astype(x.dtype, copy=False), node)


@kernel(Op.MEAN, dtypes=INTEGERS, when=is_plain)
def integer_mean(node: Node, context: Context) -> Invoke:
    def mean(x: Array) -> Array:
        sums, count = _integer_sums(x), max(x.shape[1], 1)
        return np.asarray((sums - np.fmod(sums, count)) // count, x.dtype)  # Towards zero.

    return _over_axes(mean, node)


@kernel(Op.MEAN, Op.SUM, dtypes=QUANTIZED, when=has_scale)
def quantized_sum(node: Node, context: Context) -> Invoke:
    source, output, is_mean = node.input(0), node.output, node.op is Op.MEAN
    multiplier, shift = map(int, quantize_multiplier(source.scale / scale_of(output)))

    def reducer(x: Array) -> Array:
        count = x.shape[1]
        sums = _integer_sums(x) - source.zero_point * count
        if count == 0:  # The runtime leaves the stored value 0, not the zero point.
            return np.zeros(sums.shape, output.dtype.numpy)
        # A mean divides the multiplier, after raising it by as many bits as the division will take.
        bits, divisor = (min(count.bit_length() - 1, 32, 31 + shift), count) if is_mean else (0, 1)
        return stored(rescale(sums, (multiplier << bits) // divisor, shift - bits), output)

    return _over_axes(reducer, node)


@kernel(Op.REDUCE_PROD, dtypes=_NUMBERS, when=is_plain)
def product(node: Node, context: Context) -> Invoke:
    return _over_axes(lambda x: x.prod(axis=1, dtype=x.dtype), node)


@kernel(Op.REDUCE_PROD, dtypes=QUANTIZED, when=has_scale)
def quantized_product(node: Node, context: Context) -> Invoke:
    """Each factor brings an equal share of the rescaling, which keeps the running product in 32 bits."""
    source, output = node.input(0), node.output
    output_scale = scale_of(output)

    def reducer(x: Array) -> Array:
        if x.shape[1] == 0:
            return stored(np.full(x.shape[::2], round(1 / output_scale)), output)
        share = quantize_multiplier(source.scale / output_scale ** (1 / x.shape[1]))
        factors = centred(x, source).swapaxes(0, 1)
        running = reduce(lambda a, b: rescale_wide(a * b, *share).astype(np.int32), factors)
        return stored(rescale_wide(running, *share).astype(np.int32).astype(np.int64), output)

    return _over_axes(reducer, node)


@kernel(Op.REDUCE_MAX, Op.REDUCE_MIN, dtypes=_NUMBERS)
def extreme(node: Node, context: Context) -> Invoke:
    """NaN is passed over, and an empty axis gives the type's finite limit."""
    dtype = node.input(0).dtype
    functions = (np.fmax, np.fmin) if dtype in FLOATS else (np.maximum, np.minimum)
    side = int(node.op is Op.REDUCE_MIN)
    function, initial = functions[side], finite_limits(dtype)[side]
    return _over_axes(lambda x: function.reduce(x, axis=1, initial=initial), node)


@kernel(Op.REDUCE_ANY, Op.REDUCE_MAX, Op.SUM, dtypes={DType.BOOL})
def any_true(node: Node, context: Context) -> Invoke:
    return _over_axes(lambda x: np.asarray(x.any(axis=1)), node)


@kernel(Op.REDUCE_ALL, Op.REDUCE_MIN, Op.REDUCE_PROD, dtypes={DType.BOOL})
def all_true(node: Node, context: Context) -> Invoke:
    return _over_axes(lambda x: np.asarray(x.all(axis=1)), node)


@kernel(Op.ARG_MAX, Op.ARG_MIN, dtypes=_NUMBERS | {DType.BOOL})
def position_of_extreme(node: Node, context: Context) -> Invoke:
    """The first of equals. NaN never wins, unless there is nothing else."""
    find, best = (np.argmax, np.fmax) if node.op is Op.ARG_MAX else (np.argmin, np.fmin)
    may_be_nan = node.input(0).dtype in FLOATS
    dtype = DType(node.options.output_type)
    positions = (dtype if dtype in INTEGERS else node.output.dtype).numpy

    def invoke(x: Array, axis: Array) -> Array:
        along = resolve_axis(axis.item(), x.ndim)
        if may_be_nan and np.isnan(x).any():
            return np.asarray(np.argmax(x == best.reduce(x, along, keepdims=True), along), positions)
        return np.asarray(find(x, along), positions)

    return invoke


@kernel(Op.CUMSUM, dtypes=_NUMBERS - QUANTIZED)
def running_sum(node: Node, context: Context) -> Invoke:
    exclusive, direction = node.options.exclusive, -1 if node.options.reverse else 1

    def invoke(x: Array, axis: Array) -> Array:
        along, result = resolve_axis(axis.item(), x.ndim), np.zeros(x.shape, x.dtype)
        terms, sums = (array.swapaxes(0, along)[::direction] for array in (x, result))
        if exclusive:
            terms, sums = terms[:-1], sums[1:]
        np.cumsum(terms, axis=0, dtype=x.dtype, out=sums)
        return result

    return invoke
