"""Convolutions as matrix products."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from delegatebench.kernels.linear.geometry import Axis
from delegatebench.kernels.linear.scratch import Frame
from delegatebench.kernels.linear.tiles import (
    Block,
    Layer,
    Run,
    Step,
    Tile,
    blocks,
    copier,
    copy_step,
    extents,
    finishing,
    is_wide,
    memory_order,
    strided,
    tiled,
)
from delegatebench.model import Array, Shape


def _multiplier(weights: Array, sums: Array, planar: bool) -> Callable[[Array], object]:
    """`rows @ weights` into `sums`, turned around if need be so that BLAS writes row-major."""
    if planar:
        left, out = weights.swapaxes(-1, -2), sums.swapaxes(-1, -2)
        return lambda rows: np.matmul(left, rows.swapaxes(-1, -2), out)
    return lambda rows: np.matmul(rows, weights, sums)


def plan_pointwise(layer: Layer, shape: Shape, is_input_planar: bool) -> Run:
    """Each pixel's channels times one matrix. The product changes the layout for free."""
    depth, work = shape[-1], layer.weights.dtype
    pixels, planar = math.prod(shape[:-1]), is_wide(shape)
    weights = layer.weights.reshape(depth, layer.channels)
    is_staged = layer.dtype != work
    most = layer.pixels_per_tile(
        pixels * (depth + layer.channels), is_staged * depth * work.itemsize, layer.channels
    )
    tiles = []
    for block in blocks((pixels,), most):
        frame = Frame(layer.scratch)
        sums = frame.take((*extents(block), layer.channels), work, memory_order(2, planar))
        steps, store = finishing(layer, sums, frame.fork(), planar)
        load = _multiplier(weights, sums, planar)
        if is_staged:
            staged = frame.take((len(sums), depth), work, memory_order(2, is_input_planar))
            load, steps = copier(staged), [partial(load, staged), *steps]
        tiles.append(Tile(block, None, load, steps, store, block))
    run = tiled(tiles, (pixels, layer.channels), layer.dtype, planar)
    output_shape = (*shape[:-1], layer.channels)

    def run_on_rows(x: Array) -> Array:
        rows = x.reshape(pixels, depth)
        return run(rows if rows.flags.forc else rows.copy()).reshape(output_shape)

    return run_on_rows


class Staging:
    """A tile's part of the input, padded and converted, in the scratch."""

    def __init__(
        self, layer: Layer, axes: Sequence[Axis], depth: int, block: Block, frame: Frame, planar: bool
    ) -> None:
        spans = [axis.span(part.start, part.stop) for axis, part in zip(axes, block, strict=True)]
        shape = (*(span.length for span in spans), depth)
        staged = frame.take(shape, layer.weights.dtype, memory_order(len(shape), planar))
        self._block, self._source = block, tuple(span.source for span in spans)
        self._clear = filler(staged, layer.zero_point) if any(span.is_padded for span in spans) else None
        self._load = copier(staged[tuple(span.inside for span in spans)])
        *pixel_strides, channel_stride = staged.strides
        moves = [axis.stride * stride for axis, stride in zip(axes, pixel_strides, strict=True)]
        taps = [axis.dilation * stride for axis, stride in zip(axes, pixel_strides, strict=True)][1:]
        # [*pixels, *taps, channels]
        self.patches = strided(
            staged,
            (*extents(block), *(axis.taps for axis in axes[1:]), depth),
            (*moves, *taps, channel_stride),
        )

    @staticmethod
    def elements_per_pixel(axes: Sequence[Axis], depth: int) -> int:
        """An estimate, which allows for the rows that neighbouring tiles both read."""
        return depth * math.prod(axis.stride for axis in axes) * 3 // 2

    def tile(self, steps: Sequence[Step], store: Callable[[Array], object]) -> Tile:
        return Tile(self._source, self._clear, self._load, steps, store, self._block)


def filler(staged: Array, value: int) -> Step:
    flat = staged.ravel("K")
    return partial(flat.fill, value) if value else partial(flat.view(np.uint8).fill, 0)


def touched_elements(layer: Layer, axes: Sequence[Axis], depth: int) -> int:
    read = math.prod(axis.extent for axis in axes) * depth
    return read + math.prod(axis.count for axis in axes) * layer.channels


def plan_patches(layer: Layer, axes: Sequence[Axis], depth: int) -> Run:
    """Copies each window's patch into a row, and multiplies the rows by the filters, group by group."""
    *taps, group_depth, channels = layer.weights.shape
    groups, work, rank = depth // group_depth, layer.weights.dtype, len(axes)
    counts = tuple(axis.count for axis in axes)
    planar = is_wide((*counts, channels))
    weights = layer.weights.reshape(-1, groups, channels // groups).swapaxes(0, 1)
    operands = math.prod(taps) * depth + Staging.elements_per_pixel(axes, depth)
    most = layer.pixels_per_tile(touched_elements(layer, axes, depth), operands * work.itemsize, channels)
    tiles = []
    for block in blocks(counts, most):
        frame = Frame(layer.scratch)
        sums = frame.take((*extents(block), channels), work, memory_order(rank + 1, planar))
        steps, store = finishing(layer, sums, frame.fork(), planar)
        staging = Staging(layer, axes, depth, block, frame, planar)
        patches = staging.patches.reshape(*staging.patches.shape[:-1], groups, group_depth)
        patches = np.moveaxis(patches, -2, rank)
        rows = frame.take(patches.shape, work, (*range(rank, patches.ndim), *range(rank)) if planar else None)
        by_group = [a.reshape(sums.size // channels, groups, -1).swapaxes(0, 1) for a in (rows, sums)]
        multiply = partial(_multiplier(weights, by_group[1], planar), by_group[0])
        tiles.append(staging.tile([copy_step(rows, patches), multiply, *steps], store))
    return tiled(tiles, (*counts, channels), layer.dtype, planar)
