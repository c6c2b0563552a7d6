"""Finding values of an output that stay flat while the reference's vary."""

import numpy as np

from delegatebench.model import Array
from delegatebench.results.accuracy import Collapse

_LEAST_VALUES = 8  # Of a channel, before flatness means anything.
_LEAST_SPREAD = 0.25  # Of the whole output's. A rare class's score may rightly stay below one step.
_COARSE_FOR_SCORES = 0.25  # A step that leaves a score of 0..1 five levels or fewer.
_LEAST_BOXES = 16  # Values of a channel in one sample. A single logit may stay in 0..1 by chance.
_MOST_CHANNELS = 10_000


class CollapseWatch:
    """Keeps the range of each channel, on both sides, along each axis."""

    def __init__(self, step: float | None) -> None:
        self._step, self._values, self._size = step, 0, 0
        self._ranges: dict[int, Array] = {}  # By axis: the model's lows and highs, then the reference's.
        self._whole = np.full(4, -np.inf)

    def add(self, model: Array, reference: Array) -> None:
        """Lows are kept negated, so that one maximum updates all four."""
        if not model.size:
            return
        self._values, self._size = self._values + model.size, model.size
        np.fmax(self._whole, [-model.min(), model.max(), -reference.min(), reference.max()], out=self._whole)
        for axis, extent in enumerate(model.shape):
            if 1 < extent <= _MOST_CHANNELS:
                others = tuple(other for other in range(model.ndim) if other != axis)
                ends = np.stack([end for x in (model, reference) for end in (-x.min(others), x.max(others))])
                known = self._ranges.setdefault(axis, ends)
                self._ranges[axis] = np.fmax(known, ends) if known.shape == ends.shape else ends

    @property
    def is_only_reference_flat(self) -> bool:
        model, reference = self._whole.reshape(2, 2).sum(axis=1)
        return bool(reference == 0 < model)

    def collapse(self) -> Collapse | None:
        step, whole = self._step or 0, self._whole
        if self._values < _LEAST_VALUES or not 0 < (spread := whole[2] + whole[3]) < np.inf:
            return None
        if whole[0] + whole[1] == 0 and spread > 1e-6 * np.abs(whole[2:]).max():
            return Collapse(axis=None, channels=(), reference_range=(-whole[2], whole[3]), step=self._step)
        for axis, ends in sorted(self._ranges.items(), key=lambda item: item[1].shape[1]):
            if self._values < _LEAST_VALUES * ends.shape[1]:
                continue
            ours, theirs = ends[0] + ends[1], ends[2] + ends[3]
            is_flat = (ours == 0) & (theirs > _LEAST_SPREAD * spread)
            if step >= _COARSE_FOR_SCORES and self._size >= _LEAST_BOXES * ends.shape[1]:
                is_flat |= (ends[2] <= 0) & (ends[3] <= 1) & (theirs > 0)
            if is_flat.any():
                low, high = -ends[2][is_flat].max(), ends[3][is_flat].max()
                channels = tuple(np.flatnonzero(is_flat).tolist())
                return Collapse(axis=axis, channels=channels, reference_range=(low, high), step=self._step)
        return None
