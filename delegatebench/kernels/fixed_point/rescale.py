"""Multiplying integers by a real factor, as a 31-bit multiplier and a power of two."""

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.model import Array

INT32_MAX = 2**31 - 1


def round_half_away(values: ArrayLike) -> Array:
    """C's round(), in the values' own precision."""
    array = np.asarray(values)
    whole = np.trunc(array)
    rounded: Array = whole + np.copysign(np.abs(array - whole) >= 0.5, array).astype(array.dtype)
    return rounded


def quantize_multiplier(factor: ArrayLike) -> tuple[Array, Array]:
    """Multiplier and shift, with factor = multiplier * 2**(shift - 31)."""
    fraction, exponent = np.frexp(np.asarray(factor, np.float64))
    multiplier = round_half_away(fraction * 2.0**31).astype(np.int64)
    carried = multiplier == 2**31
    multiplier, shift = np.where(carried, 2**30, multiplier), (exponent + carried).astype(np.int64)
    return np.where(shift < -31, 0, multiplier), np.where(shift < -31, 0, shift)


def doubling_high_multiply(a: ArrayLike, b: ArrayLike) -> Array:
    """The product of two Q31 numbers: halves round up, and -1 * -1 saturates."""
    product: Array = (np.asarray(a, np.int64) * np.asarray(b, np.int64) + (1 << 30)) >> 31
    saturated: Array = np.minimum(product, INT32_MAX)
    return saturated


def rounding_shift_right(values: ArrayLike, exponent: ArrayLike) -> Array:
    """Division by 2**exponent, halves away from zero."""
    wide, bits = np.asarray(values, np.int64), np.asarray(exponent, np.int64)
    half = (1 << bits) >> 1
    shifted: Array = (wide + half - ((wide < 0) & (half > 0))) >> bits
    return shifted


def rescale(values: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Array:
    """MultiplyByQuantizedMultiplier on int32 values, which rounds twice. The result is int64."""
    shift = np.asarray(shift, np.int64)
    raised = (np.asarray(values, np.int64) << np.maximum(shift, 0)).astype(np.int32)
    return rounding_shift_right(doubling_high_multiply(raised, multiplier), np.maximum(-shift, 0))


def rescale_wide(values: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Array:
    """The form for 64-bit accumulators: a 15-bit multiplier, and one rounding."""
    reduced = np.minimum((np.asarray(multiplier, np.int64) + (1 << 15)) >> 16, 0x7FFF)
    total_shift = 15 - np.asarray(shift, np.int64)
    shifted: Array = (np.asarray(values, np.int64) * reduced + (1 << (total_shift - 1))) >> total_shift
    return shifted
