"""Convolutions as matrix products."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

import numpy as np

from delegatebench.kernels.layout import is_wide, memory_order
from delegatebench.kernels.linear.blas import multiplier
from delegatebench.kernels.linear.geometry import Axis
from delegatebench.kernels.linear.scratch import Frame
from delegatebench.kernels.linear.tiles import (
    VECTOR,
    Block,
    Run,
    Step,
    Sums,
    Tile,
    TiledLayer,
    blocks,
    copier,
    extents,
    gather_step,
    tiled,
)
from delegatebench.model import Array, Shape

_FEWEST_CHANNELS = 32


def _keep_staged(rows: Array) -> None:
    """The tile before this one has loaded the same pixels."""


def plan_pointwise(layer: TiledLayer, shape: Shape, is_input_planar: bool) -> Run:
    """Each pixel's channels times one matrix. The product changes the layout for free."""
    depth, work = shape[-1], layer.weights.dtype
    pixels, planar = math.prod(shape[:-1]), is_wide(shape)
    weights = layer.weights.reshape(depth, layer.channels)
    is_staged = layer.dtype != work
    budget = layer.budget(pixels * (depth + layer.channels))
    # Planar tiles are better long and thin: a few channels of many pixels, all from one staged input.
    fewest = min(layer.channels, _FEWEST_CHANNELS) if planar and is_staged else layer.channels
    input_bytes = is_staged * depth * work.itemsize
    output_shape = (*shape[:-1], layer.channels)
    if not is_staged and pixels * layer.channels * layer.bytes_per_sum <= budget:
        return _pointwise_at_once(layer, weights, output_shape, planar)
    tiles = []
    for (part,) in blocks((pixels,), budget // (input_bytes + fewest * layer.bytes_per_sum), VECTOR):
        length = part.stop - part.start
        most = max(fewest, (budget // length - input_bytes) // layer.bytes_per_sum)
        frame = Frame(layer.scratch)
        staged = frame.take((length if is_staged else 0, depth), work, memory_order(2, is_input_planar))
        for (channels,) in blocks((layer.channels,), most, VECTOR):
            sums = Sums(layer, frame.fork(), extents((part, channels)), planar)
            steps, store = sums.finishing(channels)
            load = multiplier(weights[:, channels], sums.values, planar)
            if is_staged:
                steps.insert(0, partial(load, staged))
                load = _keep_staged if channels.start else copier(staged)
            tiles.append(Tile((part,), None, load, steps, store, (part, channels)))
    run = tiled(tiles, (pixels, layer.channels), layer.dtype, planar)

    def run_on_rows(x: Array) -> Array:
        rows = x.reshape(pixels, depth)
        return run(rows if rows.flags.forc else rows.copy()).reshape(output_shape)

    return run_on_rows


def _pointwise_at_once(layer: TiledLayer, weights: Array, shape: Shape, planar: bool) -> Run:
    """The commonest small layer, with no Python operation to spare."""
    pixels, dtype, empty = math.prod(shape[:-1]), layer.dtype, np.empty
    matrix, flat = (pixels, len(weights)), (pixels, layer.channels)
    # Interleaved sums keep their rows, along which a bias is then repeated.
    stored, order = (flat, "F") if planar else (shape, "C")
    sums = Sums(layer, Frame(layer.scratch), stored, planar)
    (steps, store), multiply = sums.finishing(), multiplier(weights, sums.values.reshape(flat), planar)

    def run(x: Array) -> Array:
        rows = x.reshape(matrix)
        multiply(rows if rows.flags.forc else rows.copy())
        for step in steps:
            step()
        out: Array = empty(stored, dtype, order)  # type: ignore[call-overload]
        store(out)
        return out.reshape(shape) if planar else out

    return run


class Staging:
    """A tile's part of the input, padded and converted, in the scratch."""

    def __init__(
        self, layer: TiledLayer, axes: Sequence[Axis], depth: int, block: Block, frame: Frame, planar: bool
    ) -> None:
        spans = [axis.span(part.start, part.stop) for axis, part in zip(axes, block, strict=True)]
        shape = self.shape(axes, depth, extents(block))
        self.memory = frame.take(shape, layer.weights.dtype, memory_order(len(shape), planar))
        self._clear = filler(self.memory, layer.zero_point) if any(span.is_padded for span in spans) else None
        self._load = copier(self.memory[tuple(span.inside for span in spans)])
        # In bytes: from one window to the next, and from one tap to the next.
        along = list(zip(axes, self.memory.strides[:-1], strict=True))
        self.moves = [axis.stride * stride for axis, stride in along]
        self.taps = [axis.dilation * stride for axis, stride in along[1:]]

    @staticmethod
    def shape(axes: Sequence[Axis], depth: int, sizes: Shape) -> Shape:
        """With one column more than the windows read, for `gather_step`."""
        *outer, columns = (axis.span(0, size).length for axis, size in zip(axes, sizes, strict=True))
        return *outer, columns + 1, depth

    def tile(self, steps: Sequence[Step], store: Callable[[Array], object]) -> Tile:
        """It still lacks its place, which `placed` gives it."""
        return Tile((), self._clear, self._load, steps, store, ())


def placed(axes: Sequence[Axis], parts: Iterable[Block], plan: Callable[[Block], Tile]) -> list[Tile]:
    """A tile for each block. Those of one size and padding share a plan, as a large image has thousands."""
    plans: dict[Hashable, Tile] = {}
    tiles = []
    for block in parts:
        spans = [axis.span(part.start, part.stop) for axis, part in zip(axes, block, strict=True)]
        key = tuple((span.length, span.inside.start, span.inside.stop) for span in spans)
        if key not in plans:
            plans[key] = plan(block)
        tiles.append(plans[key]._replace(source=tuple(span.source for span in spans), target=block))
    return tiles


def filler(staged: Array, value: int) -> Step:
    flat = staged.ravel("K")
    return partial(flat.fill, value) if value else partial(flat.view(np.uint8).fill, 0)


def budget_of(layer: TiledLayer, axes: Sequence[Axis], depth: int) -> int:
    read = math.prod(axis.extent for axis in axes) * depth
    return layer.budget(read + math.prod(axis.count for axis in axes) * layer.channels)


def plan_patches(layer: TiledLayer, axes: Sequence[Axis], depth: int) -> Run:
    """Copies each window's patch into a row, and multiplies the rows by the filters, group by group."""
    *taps, group_depth, channels = layer.weights.shape
    groups, work, rank = depth // group_depth, layer.weights.dtype, len(axes)
    counts = tuple(axis.count for axis in axes)
    planar = is_wide((*counts, channels))

    def by_group(matrix: Array, height: int) -> Array:
        return matrix.reshape(height, groups, -1).swapaxes(0, 1) if groups > 1 else matrix.reshape(height, -1)

    weights = by_group(layer.weights, layer.weights.size // channels)

    def operands(sizes: Shape) -> int:
        return math.prod((*sizes, *taps, depth)) + math.prod(Staging.shape(axes, depth, sizes))

    def plan(block: Block) -> Tile:
        sums = Sums(layer, Frame(layer.scratch), (*extents(block), channels), planar)
        (steps, store), frame = sums.finishing(), sums.spare()
        staging = Staging(layer, axes, depth, block, frame, planar)
        shape = (*extents(block), groups, *taps, group_depth)
        rows = frame.take(shape, work, (*range(rank, len(shape)), *range(rank)) if planar else None)
        channel = staging.memory.strides[-1]
        gather = gather_step(
            rows, staging.memory, (*staging.moves, group_depth * channel, *staging.taps, channel)
        )
        pixels = math.prod(extents(block))
        multiply = partial(multiplier(weights, by_group(sums.values, pixels), planar), by_group(rows, pixels))
        return staging.tile([gather, multiply, *steps], store)

    parts = layer.blocks(counts, channels, operands, budget_of(layer, axes, depth))
    return tiled(placed(axes, parts, plan), (*counts, channels), layer.dtype, planar)
