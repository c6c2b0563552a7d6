"""Two-dimensional convolutions in which each channel has one filter of its own."""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from delegatebench.kernels import host
from delegatebench.kernels.layout import is_wide
from delegatebench.kernels.linear.geometry import Axis
from delegatebench.kernels.linear.products import Staging, budget_of, filler, placed, plan_patches
from delegatebench.kernels.linear.scratch import Frame
from delegatebench.kernels.linear.tiles import (
    VECTOR,
    Block,
    Run,
    Sums,
    Tile,
    TiledLayer,
    copier,
    extents,
    gather_step,
    strided,
    tiled,
)
from delegatebench.model import Array, Shape

_SHORT_RUN = 256  # einsum is slow along fewer elements than this.
_MACS_PER_BLAS_CALL = 3000  # What the overhead of one call is worth.
_TALLEST_BAND = 16
_BAND_IF_REPACKED = 4  # The rows that the general kernels compute at once.
_GATHERED_BELOW = 64  # Channels.


def plan_depthwise(layer: TiledLayer, axes: Sequence[Axis]) -> Run:
    if not is_wide((*(axis.extent for axis in axes), layer.channels)):
        return _plan_interleaved(layer, axes)
    as_groups, bands = cache(partial(plan_patches, layer, axes, layer.channels)), _Banded(layer, axes)
    if not bands.fit():
        return as_groups()
    banded = bands.plan()
    if layer.dtype.kind != "f":
        return banded

    def run(x: Array) -> Array:
        # The zeros in a band would spread an infinity or a NaN to outputs whose windows do not cover it.
        flat = x.ravel("K")
        return banded(x) if math.isfinite(flat.dot(flat)) else as_groups()(x)

    return run


def _plan_interleaved(layer: TiledLayer, axes: Sequence[Axis]) -> Run:
    """Multiplies and adds along the channels, or along whole rows of pixels where channels are few."""
    channels, work, (_, rows, columns) = layer.channels, layer.weights.dtype, axes
    counts = tuple(axis.count for axis in axes)
    # Under a stride, a row's pixels lie side by side only in a copy for each filter column.
    is_gathered = columns.stride > 1 and channels < _GATHERED_BELOW
    merged = columns.count if is_gathered or (channels < _SHORT_RUN and columns.stride == 1) else 1
    weights = np.tile(layer.weights[:, :, 0], merged)

    def operands(sizes: Shape) -> int:
        staged = Staging.shape(axes, channels, sizes)
        return math.prod(staged) + (math.prod(staged[:2]) * weights[0].size if is_gathered else 0)

    def plan(block: Block) -> Tile:
        sums = Sums(layer, Frame(layer.scratch), (*extents(block), channels), False)
        (steps, store), frame = sums.finishing(), sums.spare()
        staging = Staging(layer, axes, channels, block, frame, False)
        runs = sums.values.reshape(*sums.values.shape[:2], -1, merged * channels)
        memory, strides, gathering = staging.memory, (*staging.moves, *staging.taps, work.itemsize), []
        if is_gathered:
            memory = frame.take((*memory.shape[:2], columns.taps, merged, channels), work)
            reads = *staging.memory.strides[:2], staging.taps[1], staging.moves[2], work.itemsize
            gathering.append(gather_step(memory, staging.memory, reads))
            image, row, tap, _, item = memory.strides
            strides = image, row * rows.stride, 0, row * rows.dilation, tap, item
        patches = strided(memory, (*runs.shape[:3], *weights.shape), strides)
        multiply = partial(np.einsum, "nhwijc,ijc->nhwc", patches, weights, out=runs)
        return staging.tile([*gathering, multiply, *steps], store)

    parts = layer.blocks(counts, channels, operands, budget_of(layer, axes, channels), merged)
    return tiled(placed(axes, parts, plan), (*counts, channels), layer.dtype, False)


class _Banded:
    """Gives the work to BLAS, one channel at a time.

    Each input row is copied once per filter column, shifted so that a filter's taps line up one below the
    other. A few output rows are then a small banded matrix times a run of those rows. Under dilation, the
    rows of one band are every d-th, and the d phases are kept apart.
    """

    def __init__(self, layer: TiledLayer, axes: Sequence[Axis]) -> None:
        self._layer, self._axes = layer, axes
        _, self._rows, self._columns = axes
        self._budget = budget_of(layer, axes, layer.channels)
        bands = range(1, _TALLEST_BAND + 1) if host.prefers_small_products() else [_BAND_IF_REPACKED]
        self._band = min(bands, key=self._cost)
        self._rows_per_group = self._band * self._rows.dilation
        self._reads = self._columns.span(0, self._columns.count)
        # Whole cache lines, so that BLAS loads aligned vectors.
        self._shifted_width = -(-self._reads.length // (self._columns.stride * VECTOR)) * VECTOR
        filters = layer.weights[:, :, 0].transpose(2, 0, 1)
        shape = (layer.channels, self._band, self._rows_under(self._band), self._columns.taps)
        matrices = np.zeros(shape, filters.dtype)
        for row in range(self._band):
            matrices[:, row, row * self._rows.stride :][:, : self._rows.taps] = filters
        self._matrices = matrices.reshape(layer.channels, 1, 1, self._band, -1)

    def _rows_under(self, outputs: int) -> int:
        return (outputs - 1) * self._rows.stride + self._rows.taps

    def _cost(self, band: int) -> int:
        width = -(-self._columns.count // VECTOR) * VECTOR
        macs = band * width * self._rows_under(band) * self._columns.taps
        return -(-self._rows.count // (band * self._rows.dilation)) * (_MACS_PER_BLAS_CALL + macs)

    def _operand_shapes(self, depth: int, group_count: int) -> tuple[Shape, Shape]:
        """The padded input as [row, channel, column], and its copies as [phase, row, filter column, rest].

        The copies run over the end of the last row, hence one row more.
        """
        rows, columns, width = self._rows, self._columns, self._shifted_width
        height = rows.span(0, group_count * self._rows_per_group).length + 1
        shifted = rows.dilation, self._rows_under(group_count * self._band), columns.taps, depth * width
        return (height, depth, width * columns.stride), shifted

    def _operands(self, sizes: Shape) -> int:
        return sum(map(math.prod, self._operand_shapes(*sizes)))

    def fit(self) -> bool:
        """Whether the scratch holds one band, which spans the whole width."""
        return self._operands((1, 1)) * self._layer.weights.itemsize <= self._budget

    def plan(self) -> Run:
        layer, rows, columns = self._layer, self._rows, self._columns
        groups = -(-rows.count // self._rows_per_group)
        images = self._axes[0].count
        sums_per_group = self._rows_per_group * columns.count
        parts = list(layer.blocks((layer.channels, groups), sums_per_group, self._operands, self._budget))
        tiles = [self._tile((slice(image, image + 1), *part)) for image in range(images) for part in parts]
        return tiled(tiles, (images, rows.count, columns.count, layer.channels), layer.dtype, True)

    def _tile(self, block: Block) -> Tile:
        layer, rows, columns, work = self._layer, self._rows, self._columns, self._layer.weights.dtype
        image, channels, groups = block
        _, depth, group_count = extents(block)
        first, end = groups.start * self._rows_per_group, groups.stop * self._rows_per_group
        written = slice(first, min(end, rows.count))

        sums = Sums(layer, Frame(layer.scratch), (1, end - first, columns.count, depth), True)
        steps, store = sums.finishing(channels, sums.values[:, : written.stop - first])
        frame = sums.spare()
        staged, shifted = (frame.take(shape, work) for shape in self._operand_shapes(depth, group_count))
        reads, down, across = rows.span(first, end), staged.strides[0], work.itemsize
        moves = down * rows.stride, down * rows.dilation, across * columns.dilation, across * columns.stride

        phase, row, tap, _ = shifted.strides
        operands = strided(
            shifted,
            (depth, rows.dilation, group_count, self._matrices.shape[-1], columns.count),
            (self._shifted_width * work.itemsize, phase, row * self._band * rows.stride, tap, work.itemsize),
        )
        banded = sums.values[0].transpose(2, 0, 1).reshape(depth, group_count, self._band, rows.dilation, -1)
        multiply = partial(np.matmul, self._matrices[channels], operands, banded.transpose(0, 3, 1, 2, 4))
        return Tile(
            (image, reads.source, self._reads.source, channels),
            filler(staged, layer.zero_point),
            copier(staged[None, reads.inside, :, self._reads.inside].swapaxes(2, 3)),
            [gather_step(shifted, staged, moves), multiply, *steps],
            store,
            (image, written, slice(None), channels),
        )
