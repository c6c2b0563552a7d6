"""Kernels whose running sums are fp16, so that they lose small terms and can overflow part way."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from delegatebench.backends.fp16.rounding import round_in_place, rounded
from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.fused_activation import float_bounds
from delegatebench.kernels.linear.geometry import Axis, Window
from delegatebench.kernels.registry import Invoke
from delegatebench.model import Array, Node

PRODUCTS_PER_STEP = 4  # A GPU adds the dot product of two 4-vectors at a time.
_CACHED_ELEMENTS = 1 << 15


def _add(sums: Array, terms: Array) -> None:
    """Overwrites `terms`."""
    sums += terms
    round_in_place(sums, terms)


def _add_products(sums: Array, left: Array, right: Array) -> None:
    """`sums += left @ right`, a few rows at a time so that the many passes stay in the cache."""
    rows, depth = left.shape[-2:]
    if depth != right.shape[-2]:
        raise ValueError(f"weights of depth {right.shape[-2]} do not fit {depth} inputs")
    most = max(1, _CACHED_ELEMENTS * rows // max(1, sums.size))
    for first in range(0, rows, most):
        part, sources = sums[..., first : first + most, :], left[..., first : first + most, :]
        terms = np.empty_like(part)
        for start in range(0, depth, PRODUCTS_PER_STEP):
            step = slice(start, start + PRODUCTS_PER_STEP)
            _add(part, np.matmul(sources[..., step], right[..., step, :], out=terms))


def _under_taps(x: Array, axes: Sequence[Axis], by_column: bool) -> Iterator[tuple[tuple[int, int], Array]]:
    """Each tap's row and column, with what it reads for every output pixel: zero where that is padding."""
    _, rows, columns = axes
    taps = list(product(range(rows.taps), range(columns.taps)))
    for row, column in sorted(taps, key=lambda tap: tap[1]) if by_column else taps:
        (top, from_top), (left, from_left) = rows.tap(row), columns.tap(column)
        read = np.zeros((len(x), rows.count, columns.count, x.shape[-1]), np.float32)
        read[:, top, left] = x[:, from_top, from_left]
        yield (row, column), read


def _finished(sums: Array, bias: Array | None, node: Node) -> Array:
    biased = sums if bias is None else sums + bias.ravel()
    return biased.clip(*float_bounds(node.options.fused_activation_function))


def _taps_first(stored: Array) -> Array:
    return np.ascontiguousarray(stored.transpose(1, 2, 3, 0))


def convolution(node: Node, context: Context) -> Invoke:
    window, packed = Window.of(node.options), context.packed(node.input(1), _taps_first)

    def invoke(x: Array, stored: Array, bias: Array | None = None) -> Array:
        filters = packed(stored)
        *taps, depth, channels = filters.shape
        axes, groups = window.axes(x.shape, taps), x.shape[-1] // depth
        shape = (*(axis.count for axis in axes), channels)
        sums = np.zeros((groups, np.prod(shape[:-1]), channels // groups), np.float32)
        for tap, read in _under_taps(x, axes, by_column=False):
            by_group = read.reshape(-1, groups, depth), filters[tap].reshape(depth, groups, -1)
            _add_products(sums, *(operand.swapaxes(0, 1) for operand in by_group))
        return _finished(sums.swapaxes(0, 1).reshape(shape), bias, node)

    return invoke


def depthwise(
    node: Node, context: Context, *, bias_first: bool = False, by_column: bool = False, accumulators: int = 1
) -> Invoke:
    """One product is added at a time, to each accumulator in turn."""
    window = Window.of(node.options)

    def invoke(x: Array, filters: Array, bias: Array | None = None) -> Array:
        axes, channels = window.axes(x.shape, filters.shape[1:3]), filters.shape[-1]
        sums = np.zeros((accumulators, *(axis.count for axis in axes), channels), np.float32)
        if bias_first and bias is not None:
            sums[0] = bias.ravel()
        repeated = x if channels == x.shape[-1] else x.repeat(channels // x.shape[-1], axis=-1)
        for seen, (tap, read) in enumerate(_under_taps(repeated, axes, by_column)):
            read *= filters[0][tap]
            _add(sums[seen % accumulators], read)
        return _finished(sums.sum(axis=0), None if bias_first else bias, node)

    return invoke


def transposed_convolution(node: Node, context: Context) -> Invoke:
    window, packed = Window.of(node.options), context.packed(node.input(1), _taps_first)

    def invoke(extents: Array, stored: Array, x: Array, bias: Array | None = None) -> Array:
        filters, shape = packed(stored), tuple(extents.tolist())
        require_room(shape, x.dtype)
        _, rows, columns = window.axes(shape, filters.shape[:2])
        sums = np.zeros(shape, np.float32)
        for row, column in product(range(rows.taps), range(columns.taps)):
            (from_top, top), (from_left, left) = rows.tap(row), columns.tap(column)
            reached = sums[:, top, left].copy()
            read = x[:, from_top, from_left].reshape(-1, x.shape[-1])
            _add_products(reached.reshape(-1, shape[-1]), read, filters[row, column])
            sums[:, top, left] = reached
        return _finished(sums, bias, node)

    return invoke


def fully_connected(node: Node, context: Context) -> Invoke:
    packed = context.packed(node.input(1), lambda stored: np.ascontiguousarray(stored.T))

    def invoke(x: Array, stored: Array, bias: Array | None = None) -> Array:
        units, depth = stored.shape
        rows = x.reshape(-1, depth)
        sums = np.zeros((len(rows), units), np.float32)
        _add_products(sums, rows, packed(stored))
        y = _finished(sums, bias, node)
        return y.reshape(*x.shape[:-1], units) if node.options.keep_num_dims else y

    return invoke


def batch_matmul(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, y: Array) -> Array:
        left = x.swapaxes(-1, -2) if node.options.adj_x else x
        right = y.swapaxes(-1, -2) if node.options.adj_y else y
        batches = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        sums = np.zeros((*batches, left.shape[-2], right.shape[-1]), np.float32)
        _add_products(sums, left, right)
        return sums

    return invoke


def average_pool(node: Node, context: Context, *, taps_per_step: int) -> Invoke:
    """The sum is stored in fp16 between steps."""
    window, taps = Window.of(node.options), (node.options.filter_height, node.options.filter_width)

    def invoke(x: Array) -> Array:
        axes = window.axes(x.shape, taps)
        sums = np.zeros((*(axis.count for axis in axes), x.shape[-1]), np.float32)
        pending = np.zeros_like(sums)
        for seen, (_, read) in enumerate(_under_taps(x, axes, by_column=True)):
            if seen % taps_per_step == 0:
                _add(sums, pending)
                pending.fill(0)
            pending += read
        covered = sum(read for _, read in _under_taps(np.ones_like(x[:1, ..., :1]), axes, by_column=True))
        return _finished((sums + pending) * rounded(np.reciprocal(covered)), None, node)

    return invoke
