"""The runtime's integer forms of division, hard swish and 1 / sqrt, on values less their zero points."""

import math

import numpy as np

from delegatebench.kernels.fixed_point.rescale import (
    doubling_high_multiply,
    quantize_multiplier,
    rescale,
    rounding_shift_right,
)
from delegatebench.kernels.fixed_point.transcendental import (
    INT16,
    bit_length,
    inverse_sqrt_multiplier,
    reciprocal,
)
from delegatebench.model import Array


def power_of_two(scale: float) -> int | None:
    """The exponent, if the scale is as near to a power of two as the runtime asks."""
    if not 0 < scale < math.inf:
        return None
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def unchecked_shift_right(values: Array, bits: Array) -> Array:
    """`rounding_shift_right`, where the runtime lets `bits` leave [0, 31].

    The processor then shifts by the low five bits. That result is wrong, but it is the one that a model gets.
    """
    astray = (values >> (bits & 31)) + (values >= 0)
    return np.where((bits >= 0) & (bits < 32), rounding_shift_right(values, bits & 31), astray)


def divide(dividend: Array, divisor: Array, multiplier: Array, shift: Array) -> Array:
    """dividend / divisor, rescaled. A zero divisor is the caller's to refuse."""
    signed = dividend * np.sign(divisor)
    inverse, exponent = reciprocal(np.maximum(np.abs(divisor), 1), 31)
    headroom = 31 - bit_length(np.where(signed < 0, ~signed, signed))
    quotient = doubling_high_multiply(doubling_high_multiply(signed << headroom, inverse), multiplier)
    return unchecked_shift_right(quotient, exponent + headroom - shift)


def inverse_sqrt(values: Array, factor: float) -> Array:
    """factor / sqrt(values), for positive values."""
    extra_bits = 20
    root_multiplier, root_shift = inverse_sqrt_multiplier(values)
    multiplier, shift = quantize_multiplier(factor)
    return rescale(rescale(1, root_multiplier, root_shift + extra_bits), multiplier, shift - extra_bits)


def _short_multiplier(factor: np.float32) -> tuple[int, int]:
    multiplier, shift = quantize_multiplier(factor)
    return min((int(multiplier) + (1 << 15)) >> 16, INT16.largest), int(shift)


def hard_swish(values: Array, input_scale: np.float32, output_scale: np.float32) -> Array:
    """x * relu6(x + 3) / 6 of 8-bit values, in 16-bit arithmetic."""
    fine, fine_scale = values << 7, input_scale / np.float32(128)

    # The gate is x / 3, saturated to [-1, 1], then moved to [0, 1].
    multiplier, shift = _short_multiplier(fine_scale / np.float32(3 / 32768))
    if shift > 0:
        gate = INT16.saturate(INT16.multiply(INT16.saturate(fine << (shift - 1)), multiplier) << 1)
    else:
        gate = rounding_shift_right(INT16.multiply(fine, multiplier), -shift)
    gate = (gate + (1 << 15)) >> 1

    multiplier, shift = _short_multiplier(fine_scale / output_scale)
    product = gate * INT16.multiply(fine, multiplier)
    truncated = np.sign(product) * (np.abs(product) >> 15)
    return rounding_shift_right(truncated << max(shift, 0), max(-shift, 0))
