"""RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR, one axis at a time."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.rescale import round_half_away
from delegatebench.kernels.registry import FLOATS, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

_FRACTION_BITS = 10  # Of a position, in the int8 and int16 kernels.
_ONE = 1 << _FRACTION_BITS
_VALUES_IN_CACHE = 2**16
_WORTH_A_PRODUCT = 4096  # Output values per input row, from which one BLAS call per row pays.


class _Axis(NamedTuple):
    source: int
    target: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def ratio(self) -> tuple[int, int]:
        ends = 1 if self.align_corners and self.target > 1 else 0
        return self.source - ends, self.target - ends

    def centres(self) -> Array:
        """Where each output pixel falls in the input, in float32."""
        source, target = map(np.float32, self.ratio)
        offset = np.float32(0.5 * self.half_pixel_centers)
        return (np.arange(self.target, dtype=np.float32) + offset) * (source / target)


class _Taps(NamedTuple):
    """Per output pixel, the two input pixels and their weights."""

    lower: Array
    upper: Array
    lower_weights: Array
    upper_weights: Array


@lru_cache(maxsize=256)
def _nearest(axis: _Axis) -> Array:
    rounded = round_half_away(axis.centres()) if axis.align_corners else np.floor(axis.centres())
    return np.asarray(rounded.clip(0, axis.source - 1), np.intp)


@lru_cache(maxsize=256)
def _float_taps(axis: _Axis) -> _Taps:
    positions = axis.centres() - np.float32(0.5 * axis.half_pixel_centers)
    lower, upper = (whole(positions).clip(0, axis.source - 1) for whole in (np.floor, np.ceil))
    fraction = positions - lower
    return _Taps(lower.astype(np.intp), upper.astype(np.intp), 1 - fraction, fraction)


@lru_cache(maxsize=256)
def _integer_taps(axis: _Axis) -> _Taps:
    source, target = axis.ratio
    step = (_ONE * source + target // 2) // target
    positions = np.arange(axis.target) * step + (step // 2 - _ONE // 2) * axis.half_pixel_centers
    # A step that was rounded up can carry the runtime past the last pixel; we stop there.
    lower, upper = (whole.clip(0, axis.source - 1) for whole in (positions // _ONE, -(-positions // _ONE)))
    fraction = (positions - lower * _ONE).astype(np.int32)
    return _Taps(lower, upper, _ONE - fraction, fraction)


@lru_cache(maxsize=256)
def _bands(axis: _Axis) -> list[tuple[slice, Array, slice]]:
    """For each pair of neighbouring input rows: the output rows between them, their weights, and the pair."""
    taps = _float_taps(axis)
    tops, rows = np.minimum(taps.lower, axis.source - 2), np.arange(axis.target)
    weights = np.zeros((axis.target, 2), np.float32)
    weights[rows, taps.lower - tops] += taps.lower_weights
    weights[rows, taps.upper - tops] += taps.upper_weights
    spans = (slice(*np.searchsorted(tops, [top, top + 1]).tolist()) for top in range(axis.source - 1))
    return [(span, weights[span], slice(top, top + 2)) for top, span in enumerate(spans)]


def _resizing(resize: Callable[[Array, _Axis, _Axis], Array], node: Node) -> Invoke:
    options = bool(node.options.align_corners), bool(node.options.half_pixel_centers)

    def invoke(x: Array, size: Array) -> Array:
        extents = size.ravel().tolist()
        if x.ndim != 4 or len(extents) != 2 or min(*extents, *x.shape[1:3]) < 1:
            raise ValueError(f"cannot resize shape {list(x.shape)} to height and width {extents}")
        require_room((x.shape[0], *extents, x.shape[3]), x.dtype)
        return resize(x, _Axis(x.shape[1], extents[0], *options), _Axis(x.shape[2], extents[1], *options))

    return invoke


def _weighted(x: Array, taps: _Taps, axis: int) -> tuple[Array, Array]:
    lower, upper = x.take(taps.lower, axis), x.take(taps.upper, axis)
    for pixels, weights in ((lower, taps.lower_weights), (upper, taps.upper_weights)):
        # Broadcasting over a few channels would make numpy's inner loop that short.
        pixels *= (
            weights[:, None, None] if axis == 1 else weights.repeat(x.shape[3]).reshape(pixels.shape[2:])
        )
    return lower, upper


def _blend(x: Array, taps: _Taps, axis: int) -> Array:
    lower, upper = _weighted(x, taps, axis)
    lower += upper
    return lower


def _blend_float_rows(x: Array, rows: _Axis) -> Array:
    """When enlarging, small matrix products write the result in one pass rather than five."""
    batch, _, width, depth = x.shape
    if not 1 < rows.source < rows.target or rows.target * width * depth < _WORTH_A_PRODUCT * rows.source:
        return _blend(x, _float_taps(rows), 1)
    lines, result = (
        x.reshape(batch, rows.source, width * depth),
        np.empty((batch, rows.target, width * depth), x.dtype),
    )
    for span, weights, pair in _bands(rows):
        np.matmul(weights, lines[:, pair], out=result[:, span])
    return result.reshape(batch, rows.target, width, depth)


@kernel(Op.RESIZE_BILINEAR, dtypes=FLOATS)
def bilinear(node: Node, context: Context) -> Invoke:
    def resize(x: Array, rows: _Axis, columns: _Axis) -> Array:
        if (rows.source, columns.source) == (rows.target, columns.target):
            return x
        wide = _blend(x.astype(np.float32, copy=False), _float_taps(columns), 2)
        return _blend_float_rows(wide, rows).astype(x.dtype, copy=False)

    return _resizing(resize, node)


@kernel(Op.RESIZE_BILINEAR, dtypes={DType.UINT8})
def bilinear_uint8(node: Node, context: Context) -> Invoke:
    """In float32, and in the runtime's order of operations, which decides the ties."""

    def resize(x: Array, rows: _Axis, columns: _Axis) -> Array:
        wide = x.astype(np.float32, order="C")
        result = np.empty((len(x), rows.target, columns.target, x.shape[3]), np.uint8)
        step = max(1, _VALUES_IN_CACHE * rows.target // max(1, result.size))
        for part in (slice(start, start + step) for start in range(0, rows.target, step)):
            above, below = _weighted(wide, _Taps(*(field[part] for field in _float_taps(rows))), 1)
            total, above_right = _weighted(above, _float_taps(columns), 2)
            below_left, below_right = _weighted(below, _float_taps(columns), 2)
            for term in (below_left, above_right, below_right, np.float32(0.5)):
                total += term
            result[:, part] = total
        return result

    return _resizing(resize, node)


@kernel(Op.RESIZE_BILINEAR, dtypes={DType.INT8, DType.INT16})
def bilinear_signed(node: Node, context: Context) -> Invoke:
    accumulator = np.int32 if node.input(0).dtype is DType.INT8 else np.int64

    def resize(x: Array, rows: _Axis, columns: _Axis) -> Array:
        total = _blend(_blend(x.astype(accumulator), _integer_taps(columns), 2), _integer_taps(rows), 1)
        total -= total < 0  # Halves round away from zero.
        total += _ONE * _ONE // 2
        total >>= 2 * _FRACTION_BITS
        return total.astype(x.dtype)

    return _resizing(resize, node)


@kernel(Op.RESIZE_NEAREST_NEIGHBOR)
def nearest_neighbor(node: Node, context: Context) -> Invoke:
    return _resizing(lambda x, rows, columns: x.take(_nearest(columns), 2).take(_nearest(rows), 1), node)
