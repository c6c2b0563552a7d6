"""Two-dimensional convolutions in which each channel has one filter of its own."""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from delegatebench.kernels.linear.geometry import Axis
from delegatebench.kernels.linear.products import Staging, filler, touched_elements
from delegatebench.kernels.linear.scratch import Frame
from delegatebench.kernels.linear.tiles import (
    VECTOR,
    Block,
    Layer,
    Run,
    Step,
    Sums,
    Tile,
    blocks,
    copier,
    extents,
    gather_step,
    is_wide,
    strided,
    tiled,
)
from delegatebench.model import Array

_SHORT_RUN = 256  # einsum is slow along fewer elements than this.
_MACS_PER_BLAS_CALL = 3000  # What the overhead of one call is worth.
_TALLEST_BAND = 16


def plan_depthwise(layer: Layer, axes: Sequence[Axis]) -> Run:
    if not is_wide((*(axis.extent for axis in axes), layer.channels)):
        return _plan_interleaved(layer, axes)
    banded = _Banded(layer, axes).plan()
    if layer.dtype.kind != "f":
        return banded
    # The zeros in a band would spread an infinity or a NaN to outputs whose windows do not cover it.
    careful = cache(partial(_plan_interleaved, layer, axes))

    def run(x: Array) -> Array:
        flat = x.ravel("K")
        return banded(x) if math.isfinite(flat.dot(flat)) else careful()(x)

    return run


def _plan_interleaved(layer: Layer, axes: Sequence[Axis]) -> Run:
    """Multiplies and adds along the channels, or along whole rows of pixels where channels are few."""
    channels, work, columns = layer.channels, layer.weights.dtype, axes[-1]
    counts = tuple(axis.count for axis in axes)
    merged = columns.count if channels < _SHORT_RUN and columns.stride == 1 else 1
    weights = np.tile(layer.weights[:, :, 0], merged)
    operand_bytes = Staging.elements_per_pixel(axes, channels) * work.itemsize
    most = layer.pixels_per_tile(touched_elements(layer, axes, channels), operand_bytes, channels)
    tiles = []
    for block in blocks(counts, max(most, merged)):
        sums = Sums(layer, Frame(layer.scratch), (*extents(block), channels), False)
        steps, store = sums.finishing()
        staging = Staging(layer, axes, channels, block, sums.spare(), False)
        runs = sums.values.reshape(*sums.values.shape[:2], -1, merged * channels)
        strides = (*staging.moves, *staging.taps, work.itemsize)
        patches = strided(staging.memory, (*runs.shape[:3], *weights.shape), strides)
        multiply = partial(np.einsum, "nhwijc,ijc->nhwc", patches, weights, out=runs)
        tiles.append(staging.tile([multiply, *steps], store))
    return tiled(tiles, (*counts, channels), layer.dtype, False)


class _Banded:
    """Gives the work to BLAS, one channel at a time.

    Each input row is copied once per filter column, shifted so that a filter's taps line up one below the
    other. A few output rows are then a small banded matrix times a run of those rows. Under dilation, the
    rows of one band are every d-th, and the d phases are kept apart.
    """

    def __init__(self, layer: Layer, axes: Sequence[Axis]) -> None:
        self._layer, self._axes = layer, axes
        _, self._rows, self._columns = axes
        self._band = min(range(1, _TALLEST_BAND + 1), key=self._cost)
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

    def plan(self) -> Run:
        layer, rows, columns = self._layer, self._rows, self._columns
        groups = -(-rows.count // self._rows_per_group)
        copies = self._rows_under(groups * self._band) * rows.dilation * (columns.taps + columns.stride)
        operand_bytes = copies * self._shifted_width * layer.weights.itemsize // groups
        elements = touched_elements(layer, self._axes, layer.channels)
        most = layer.pixels_per_tile(elements, operand_bytes, self._rows_per_group * columns.count)
        images = self._axes[0].count
        tiles = [
            self._tile((slice(image, image + 1), *block))
            for image in range(images)
            for block in blocks((layer.channels, groups), most)
        ]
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
        # The shifted copies run over the end of the last row, hence one row more.
        reads = rows.span(first, end)
        staged = frame.take((reads.length + 1, depth, self._shifted_width * columns.stride), work)
        shifted, shift = self._shifted(staged, group_count, frame)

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
            [shift, multiply, *steps],
            store,
            (image, written, slice(None), channels),
        )

    def _shifted(self, staged: Array, group_count: int, frame: Frame) -> tuple[Array, Step]:
        """[phase, row, filter column, the pixels of every channel], and the step that fills it."""
        rows, columns, size = self._rows, self._columns, staged.itemsize
        run = staged.shape[1] * self._shifted_width
        shape = (rows.dilation, self._rows_under(group_count * self._band), columns.taps, run)
        row = staged.strides[0]
        strides = (row * rows.stride, row * rows.dilation, size * columns.dilation, size * columns.stride)
        shifted = frame.take(shape, staged.dtype)
        return shifted, gather_step(shifted, staged, strides)
