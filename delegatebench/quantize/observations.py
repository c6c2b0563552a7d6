"""What is kept of the values that a tensor takes. It does not grow with the number of samples."""

import math
from collections.abc import Iterator

import numpy as np

from delegatebench.model import Array, Op
from delegatebench.quantize.layers import Layer

# A value's bin is the top of its float32: the sign, the exponent and four more bits. So bins need no range.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
BIN_CENTRES = ((np.arange(_BINS, dtype=np.uint32) * 2 + 1) << (_DROPPED_BITS - 1)).view(np.float32)
_MASKED = -9999  # Masks hold -1e4, -1e9 or -inf.
_NEAR = 2  # Times the largest value so far.
_COUNTED_VALUES = 1 << 15  # Of a sample.
_LONG_ROW, _FOLDED_ROWS = 256, 16
_ROWS_OF_A_SAMPLE, _MOST_ROWS = 16, 256
_PATCHES_OF_A_SAMPLE = 256
_BLOCK = 1200  # Columns of weights that are rounded together.


class Values:
    """Of one tensor. Channels are along its last axis."""

    def __init__(self, channels: int, *, keeps_rows: bool = False) -> None:
        self.lows, self.highs = np.zeros((2, channels), np.float32)  # Zero is in every range.
        self.counts = np.zeros(_BINS, np.int64)
        self.rows = np.empty((0, channels), np.float32)  # Some whole ones.
        self._sums = np.zeros((2, channels))
        self.row_count = self._samples = 0
        self._keeps_rows, self._is_finite = keeps_rows, True

    def add(self, values: Array) -> None:
        channels = len(self.lows)
        if not values.size:
            return
        values = np.ascontiguousarray(values, np.float32)
        if values.size % channels or values.shape[-1:] not in ((), (channels,)):
            values = np.repeat(np.resize(values, max(2, values.size // channels))[:, None], channels, 1)
        rows = values.reshape(-1, channels)
        # numpy reduces long rows far sooner.
        wide = rows.reshape(-1, channels * math.gcd(len(rows), _FOLDED_ROWS if channels < _LONG_ROW else 1))
        lows, highs = wide.min(0).reshape(-1, channels).min(0), wide.max(0).reshape(-1, channels).max(0)
        if not (np.isfinite(lows).all() and np.isfinite(highs).all()):
            self._is_finite = False
            return
        np.minimum(self.lows, lows, out=self.lows)
        np.maximum(self.highs, highs, out=self.highs)
        with np.errstate(over="ignore"):
            sums = np.stack([np.einsum("rc->c", wide), np.einsum("rc,rc->c", wide, wide)])
            self._sums += sums.reshape(2, -1, channels).sum(1)
        self.row_count, self._samples = self.row_count + len(rows), self._samples + 1
        step = rows.size // _COUNTED_VALUES | 1
        counted = rows[self._samples % min(step, len(rows)) :: step].view(np.uint32) >> _DROPPED_BITS
        self.counts += np.bincount(counted.ravel(), minlength=_BINS)
        if self._keeps_rows and len(self.rows) < _MOST_ROWS:
            self.rows = np.concatenate([self.rows, rows[:: -(-len(rows) // _ROWS_OF_A_SAMPLE)]])

    def is_near(self, values: Array) -> bool:
        """Not so of NaN, or of 1 / epsilon, which would leave the usual values one step."""
        return bool((abs(values) <= _NEAR * max(-self.lows.min(), self.highs.max())).all())

    @property
    def means(self) -> Array:
        means: Array = self._sums[0] / max(1, self.row_count)
        return means

    @property
    def variances(self) -> Array:
        variances: Array = np.maximum(self._sums[1] / max(1, self.row_count) - self.means**2, 0)
        return variances

    @property
    def is_masked(self) -> bool:
        """A range that held its mask would have one step for all its other values."""
        low = float(self.lows.min())
        return not self._is_finite or (low <= _MASKED and self.highs.max() < -low / 8)


class Covariance:
    """Of the values that a layer's columns of weights meet, in blocks of whole input channels."""

    def __init__(self, layer: Layer) -> None:
        self._layer, self._random = layer, np.random.default_rng(0)
        shape = layer.stored_weights.shape
        columns = np.arange(layer.stored_weights.size // shape[0]).reshape(-1, shape[-1])
        parts = np.array_split(columns, min(shape[-1], -(-columns.size // _BLOCK)), axis=1)
        self._blocks = [part.ravel() for part in parts]
        self._products = [np.zeros((len(block), len(block)), np.float32) for block in self._blocks]
        self._sums, self._origin, self.count = np.zeros(columns.size), np.zeros(0, np.float32), 0

    def add(self, values: Array) -> None:
        patches = self._patches(values.astype(np.float32, copy=False))
        if not len(patches):
            return
        if not self.count:  # Near the mean, so that float32 loses little.
            self._origin = patches.mean(0)
        patches = patches - self._origin
        self._sums += patches.sum(0)
        self.count += len(patches)
        for block, products in zip(self._blocks, self._products, strict=True):
            part = patches[:, block]
            products += part.T @ part

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """Each block's columns, and their covariance."""
        for block, products in zip(self._blocks, self._products, strict=True):
            means = self._sums[block] / self.count
            yield block, products / self.count - np.outer(means, means)

    def _patches(self, values: Array) -> Array:
        if self._layer.node.op is Op.FULLY_CONNECTED:
            rows = values.reshape(-1, len(self._sums))
            return rows[self._some_of(len(rows))]
        down, across = self._layer.window(*values.shape[1:3])
        outputs = (len(values), down.count, across.count)
        batch, *places = np.unravel_index(self._some_of(int(np.prod(outputs))), outputs)
        y, x = (
            place[:, None] * axis.stride + np.arange(axis.taps) * axis.dilation - axis.before
            for place, axis in zip(places, (down, across), strict=True)
        )
        y, x = y[:, :, None], x[:, None, :]
        inside = (y >= 0) & (y < down.extent) & (x >= 0) & (x < across.extent)
        patches: Array = values[batch[:, None, None], y * inside, x * inside] * inside[..., None]
        return patches.reshape(len(batch), -1)

    def _some_of(self, count: int) -> Array:
        return self._random.choice(count, min(count, _PATCHES_OF_A_SAMPLE), replace=False)
