"""exp, reciprocal, logistic, tanh, log and inverse square root on fixed-point numbers.

Numbers are raw integers, held as int64. Qm means m integer bits; the rest of the word, less its sign, is
fraction. Every rounding is where gemmlowp has it, since the runtime's results depend on each one.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.kernels.fixed_point.rescale import INT32_MAX, rounding_shift_right
from delegatebench.model import Array


@dataclass(frozen=True)
class Word:
    """Arithmetic in a signed word with `digits` bits after the sign."""

    digits: int

    @property
    def largest(self) -> int:
        """Also stands for 1 in Q0."""
        return (1 << self.digits) - 1

    def constant(self, value: float, integer_bits: int = 0) -> int:
        """Rounded to 32 bits first, whatever the word."""
        return int(rounding_shift_right(round(value * 2 ** (31 - integer_bits)), 31 - self.digits))

    def saturate(self, values: Array) -> Array:
        saturated: Array = np.minimum(np.maximum(values, -self.largest - 1), self.largest)
        return saturated

    def multiply(self, a: Array, b: Array | int) -> Array:
        """Qm times Qn is Q(m+n). The square of the lowest number does not fit, and is not saturated."""
        product: Array = np.right_shift(a * b + (1 << (self.digits - 1)), self.digits)
        return product

    def exp_of_negative(self, x: Array, integer_bits: int) -> Array:
        """Q0. A Taylor series covers the last quarter; each higher bit of -x multiplies by a constant."""
        fraction_bits = self.digits - integer_bits
        quarter = 1 << (fraction_bits - 2)
        last_quarter = (x & (quarter - 1)) - quarter
        result = self._exp_near_minus_eighth((last_quarter << integer_bits) + (1 << (self.digits - 3)))
        quarters = last_quarter - x
        for power in range(-2, min(integer_bits, 5)):
            scaled = self.multiply(result, self.constant(math.exp(-(2.0**power))))
            result = np.where(quarters & (1 << (fraction_bits + power)), scaled, result)
        if integer_bits > 5:
            result = np.where(x < -(32 << fraction_bits), 0, result)
        return np.where(x == 0, self.largest, result)

    def one_over_one_plus(self, x: Array) -> Array:
        """Q0 to Q0, for x in [0, 1)."""
        return self.saturate(self.two_over_one_plus(x) << 1)

    def two_over_one_plus(self, x: Array) -> Array:
        """Q0 to Q2, by three Newton steps."""
        half_divisor = (x + self.largest + 1) >> 1
        start, slope = self._newton_start
        estimate = start + self.multiply(half_divisor, slope)
        for _ in range(3):
            error = (1 << (self.digits - 2)) - self.multiply(half_divisor, estimate)
            estimate = estimate + (self.multiply(estimate, error) << 2)
        return estimate

    @cached_property
    def _newton_start(self) -> tuple[int, int]:
        return self.constant(48 / 17, 2), self.constant(-32 / 17, 2)

    def _exp_near_minus_eighth(self, offset: Array) -> Array:
        square = self.multiply(offset, offset)
        high_terms = rounding_shift_right(self.multiply(square, square), 2) + self.multiply(square, offset)
        series = offset + rounding_shift_right(self.multiply(high_terms, self.constant(1 / 3)) + square, 1)
        centre = self.constant(math.exp(-1 / 8))
        return self.saturate(centre + self.multiply(series, centre))


INT16, INT32 = Word(15), Word(31)
_SQRT_HALF = INT32.constant(math.sqrt(0.5))


def every_int16() -> Array:
    """As int64, in the order of their bit patterns, so that a table of them takes `x.view(np.uint16)`."""
    return np.arange(1 << 16, dtype=np.uint16).view(np.int16).astype(np.int64)


def bit_length(values: ArrayLike) -> Array:
    """Of non-negative integers below 2**53."""
    length: Array = np.frexp(np.asarray(values, np.float64))[1].astype(np.int64)
    return length


def logistic_int16(values: ArrayLike, integer_bits: int = 3) -> Array:
    """Q`integer_bits` to Q0, as int16. This is the recurrent kernels' form, not the LOGISTIC op's."""
    return _logistic_table(integer_bits).take(np.asarray(values, np.int16).view(np.uint16))


def tanh_int16(values: ArrayLike, integer_bits: int = 3) -> Array:
    """Q`integer_bits` to Q0, as int16. This is the recurrent kernels' form, not the TANH op's."""
    return _tanh_table(integer_bits).take(np.asarray(values, np.int16).view(np.uint16))


@cache
def _logistic_table(integer_bits: int) -> Array:
    x = every_int16()
    upper = INT16.one_over_one_plus(INT16.exp_of_negative(-np.abs(x), integer_bits))
    return np.select([x > 0, x < 0], [upper, INT16.largest - upper], 1 << 14).astype(np.int16)


@cache
def _tanh_table(integer_bits: int) -> Array:
    x = every_int16()
    exp_of_twice = INT16.exp_of_negative(-np.abs(x), integer_bits + 1)
    magnitude = INT16.saturate((INT16.two_over_one_plus(exp_of_twice) - (1 << 13)) << 2)
    table: Array = (np.sign(x) * magnitude).astype(np.int16)
    return table


def reciprocal(values: Array, integer_bits: int) -> tuple[Array, Array]:
    """For positive 32-bit values: a Q0 number and an exponent, with 1 / value = number / 2**exponent."""
    headroom = 32 - bit_length(values)
    return INT32.one_over_one_plus((values << headroom) - (1 << 31)), integer_bits - headroom


def inverse_sqrt_multiplier(values: ArrayLike) -> tuple[Array, Array]:
    """Multiplier and shift of 1 / sqrt(value), as `rescale` takes them. 0 counts as 1."""
    given = np.asarray(values, np.int64)
    # Shifting by pairs of bits brings the value into [2**27, 2**29), and its root by single bits.
    pairs = (29 - bit_length(given)) >> 1
    normal = (given << (2 * np.maximum(pairs, 0))) >> (2 * np.maximum(-pairs, 0))
    half = rounding_shift_right(normal >> 1, 1)
    root = np.full_like(given, 1 << 28)  # 1 in Q3, refined by Newton's method.
    for _ in range(5):
        cube = INT32.saturate(INT32.multiply(INT32.multiply(root, root), root) << 6)
        root = INT32.saturate((INT32.multiply(root, 3 << 27) - INT32.multiply(half, cube)) << 3)
    shift = pairs - 11
    multiplier = INT32.multiply(root, _SQRT_HALF) << np.maximum(shift, 0)
    return np.where(given <= 1, INT32_MAX, multiplier), np.where(given <= 1, 0, np.minimum(shift, 0))


def log_of_at_least_one(values: Array, integer_bits: int, result_bits: int) -> Array:
    """The natural logarithm, Q`integer_bits` to Q`result_bits`."""
    times, fraction_bits = INT32.multiply, 30 - result_bits
    quarter = 1 << (fraction_bits - 2)

    # value = mantissa * 2**power, with the mantissa near 2**-0.25; one of two normalisations fits.
    spare = 31 - bit_length(values)
    spare_lower = 31 - bit_length(times(values, _SQRT_HALF))
    mantissa = INT32.saturate(np.minimum(times(values << spare, _SQRT_HALF) << 1, values << spare_lower))
    power = np.maximum(
        ((integer_bits - spare - 1) << fraction_bits) + quarter,
        ((integer_bits - spare_lower) << fraction_bits) - quarter,
    )

    # A Padé approximant around that centre.
    root = 2**0.25
    centre = INT32.constant(1 / root)
    middle, gap = (mantissa + centre + 1) >> 1, 2 * (mantissa - centre)
    square = times(gap, gap)
    numerator = times(gap, mantissa) + times(times(gap, square), INT32.constant(11 / 240 * root))
    inner = INT32.constant(2 / root - root) + gap + times(square, INT32.constant(root / 20))
    inverse = INT32.one_over_one_plus(times(middle, inner) + times(gap, INT32.constant(root / 4)))
    fraction = times(rounding_shift_right(numerator, result_bits + 1), inverse)
    return INT32.saturate((times(power, INT32.constant(math.log(2))) + fraction) << 1)
