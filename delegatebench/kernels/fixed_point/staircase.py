"""`rescale` into 8 bits as a staircase: a rising function of the sums with at most 255 steps.

Any other rising function is the same function if it agrees on both sides of every step. That makes it cheap
to prove that a formula in floating point is exact, and to search for one that is.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from delegatebench.kernels.fixed_point.rescale import quantize_multiplier
from delegatebench.model import Array

# Where the line is pivoted, as a share of the steps, and by how many float32 values its slope is nudged.
_ATTEMPTS = list(product([0.0, 0.49, 0.24, 0.12, 0.37], [0, 1, -1, 2, -2]))


class Staircase(NamedTuple):
    """Rows are steps and columns are channels."""

    levels: Array  # One column: what each step rises to.
    rises: Array  # The least sum that reaches the level.
    reach: Array  # One row: no sum is larger than this in magnitude.

    @classmethod
    def of(cls, factor: Array, bias: Array, reach: Array, levels: range) -> "Staircase":
        """The steps of `rescale(sums + bias)`, for sums that do not overflow it."""
        multiplier, shift = quantize_multiplier(factor)
        # Like zero, the smallest multiplier sends everything to level 0, and it can be divided by.
        multiplier, shift = np.maximum(multiplier, 1 << 30), np.where(multiplier, shift, -31)
        multiplier, divisor = multiplier << np.maximum(shift, 0), 1 << np.maximum(-shift, 0)
        column = np.array(levels, np.int64)[:, None]
        first_rounded = column * divisor - divisor // 2 + ((column <= 0) & (divisor > 1))
        totals = np.ceil((first_rounded - 0.5) * (2.0**31) / multiplier).astype(np.int64)
        # The quotient may have been rounded down onto a whole number. Both terms wrap, and alike.
        totals += totals * multiplier - (first_rounded << 31) < -(1 << 30)
        return cls(column, totals - bias, reach)

    def channels(self, chosen: Array) -> "Staircase":
        return Staircase(self.levels, self.rises[:, chosen], self.reach[chosen])

    def sides(self) -> tuple[Array, Array]:
        """The reachable sums just below and just on each step; an infinity where there is none."""
        below = np.where(self.rises > -self.reach, np.minimum(self.rises - 1, self.reach), -np.inf)
        return below, np.where(self.rises <= self.reach, np.maximum(self.rises, -self.reach), np.inf)

    def is_floor_of(self, rising: Callable[[Array], Array]) -> bool:
        below, on = map(rising, self.sides())
        return not ((below >= self.levels) | (on < self.levels)).any()


def fit_in_float32(stairs: Staircase, factor: Array) -> Array | None:
    """Rows of shift, slope and offset, such that float32's `(sums + shift) * slope + offset` has these steps.

    The levels count from 1. Nearly every channel has such a line; None if one does not.
    """
    lines = np.empty((3, len(factor)), np.float32)
    levels = stairs.levels.astype(np.float32)
    rounds_up_from = (stairs.levels + np.nextafter(levels, np.float32(0)).astype(np.float64)) / 2
    slopes = np.maximum(factor, 2.0**-32).astype(np.float32)
    pending = np.arange(len(factor))
    for pivot, nudge in _ATTEMPTS:
        pivots = stairs.rises[int(pivot * len(levels))]
        shift = -pivots.clip(-stairs.reach, stairs.reach).astype(np.float32)
        slope = (slopes[pending].view(np.int32) + np.int32(nudge)).view(np.float32)
        below, on = ((side.astype(np.float32) + shift) * slope for side in stairs.sides())
        least, most = (rounds_up_from - on).max(axis=0), (rounds_up_from - below).min(axis=0)
        # A channel that never leaves one end of the range is bounded on one side only.
        middle = np.where(np.isinf(least), most - 1, np.where(np.isinf(most), least + 1, (least + most) / 2))
        offset = middle.astype(np.float32)
        lines[:, pending] = shift, slope, offset
        failed = ((below + offset >= levels) | (on + offset < levels)).any(axis=0)
        if not failed.any():
            return lines
        pending, stairs = pending[failed], stairs.channels(failed)
    return None
