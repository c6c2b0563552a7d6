"""Comparing two models' outputs on inputs that hold an infinity.

LiteRT's builtin ADD, MUL and layers clamp an infinite result to the largest float, and its other kernels
and the delegates do not. So after an infinity, two forms of one formula agree only this far.
"""

import numpy as np

from delegatebench.model import Array

HUGE = 1e15  # Past this, a value stems from the clamp, even after a root.
CLAMPED = 1e30
TINY = 1e-6


def without_clamping(actual: Array, expected: Array) -> tuple[Array, Array]:
    """Both as they should be compared.

    An ordinary number must stay that number, and a huge one must stay huge or undefined. What was undefined
    may become anything.
    """
    if expected.dtype.kind != "f" or actual.shape != expected.shape:
        return actual, expected
    wide = np.promote_types(expected.dtype, np.float32)  # fp16 cannot hold the limits.
    actual, expected = actual.astype(wide, copy=False), expected.astype(wide, copy=False)
    if (
        (np.abs(expected) > HUGE) & (np.abs(expected) < CLAMPED)
    ).any():  # It went on to compute with the clamp.
        return np.zeros_like(expected), np.zeros_like(expected)
    stays_huge = np.isnan(actual) | np.where(expected > 0, actual > HUGE, actual < -HUGE)
    is_excused = np.isnan(expected) | ((np.abs(expected) > HUGE) & stays_huge)
    is_excused |= (np.abs(expected) < TINY) & (np.abs(actual) < TINY)
    return np.where(is_excused, 0, actual), np.where(is_excused, 0, expected)
