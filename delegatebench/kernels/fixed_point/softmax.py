"""Integer softmax and log-softmax along the last axis. Each function prepares its tables once."""

from collections.abc import Callable
from functools import cache

import numpy as np

from delegatebench.kernels.fixed_point.interpolation import interpolate, sample
from delegatebench.kernels.fixed_point.rescale import (
    INT32_MAX,
    quantize_multiplier,
    rescale,
    rounding_shift_right,
)
from delegatebench.kernels.fixed_point.transcendental import (
    INT16,
    INT32,
    bit_length,
    log_of_at_least_one,
    reciprocal,
)
from delegatebench.model import Array

_GAP_BITS = 5  # Integer bits of a value's distance from its row's largest.
_SUM_BITS = 12  # Integer bits of a row's sum of exponentials.


def _gaps(x: Array) -> Array:
    """How far each value is below the largest of its row. The subtraction may wrap; unsigned, it is right."""
    gaps: Array = x.max(axis=-1, keepdims=True, initial=np.iinfo(x.dtype).min) - x
    return gaps.view(f"u{x.itemsize}").astype(np.intp)


class _ByteExponentials:
    """Tables by gap. Gaps beyond `radius` would overflow, and count for nothing."""

    def __init__(self, step: float) -> None:
        factor = min(step * 2 ** (31 - _GAP_BITS), INT32_MAX)
        self.multiplier, self.shift = map(int, quantize_multiplier(factor))
        self.radius = int((2**_GAP_BITS - 1) * 2.0 ** (31 - _GAP_BITS - self.shift))
        gaps = np.arange(256, dtype=np.int64)
        self.logs = rescale(-np.minimum(gaps, self.radius), self.multiplier, self.shift)
        self.values = np.where(gaps <= self.radius, INT32.exp_of_negative(self.logs, _GAP_BITS), 0)
        self._terms = rounding_shift_right(self.values, _SUM_BITS)

    def row_sums(self, gaps: Array) -> Array:
        sums: Array = self._terms.take(gaps).sum(axis=-1, keepdims=True)
        # The dozens of steps that follow are far quicker on a scalar than on an array of one.
        return sums.ravel()[0] if sums.size == 1 else sums


def byte_softmax(step: float, output_bits: int) -> Callable[[Array], Array]:
    """From 8-bit values `step` apart, to probabilities in units of 2**-output_bits."""
    exponentials = _ByteExponentials(step)

    def softmax(x: Array) -> Array:
        gaps = _gaps(x)
        inverse, exponent = reciprocal(np.minimum(exponentials.row_sums(gaps), INT32_MAX), _SUM_BITS)
        shift = exponent + (31 - output_bits)
        # Nothing is negative, so the product's rounding and the shift's merge into one addition.
        shares: Array = exponentials.values.take(gaps)
        shares *= inverse
        shares += (1 << 30) + (np.int64(1) << (shift + 30))
        shares >>= shift + 31
        return shares

    return softmax


def byte_log_softmax(step: float) -> Callable[[Array], Array]:
    """From 8-bit values `step` apart, to logarithms in sixteenths, down to -255."""
    exponentials = _ByteExponentials(step)
    to_steps = quantize_multiplier(2.0 ** (31 - exponentials.shift) / exponentials.multiplier)

    def log_softmax(x: Array) -> Array:
        gaps = _gaps(x)
        log_sums = log_of_at_least_one(exponentials.row_sums(gaps), _SUM_BITS, _GAP_BITS)
        too_far = np.minimum(exponentials.radius + 1, -rescale(log_sums - 2**31, *to_steps))
        logs = rounding_shift_right(exponentials.logs.take(gaps) - log_sums, 31 - _GAP_BITS - 4)
        return np.where(gaps < too_far, np.maximum(logs, -255), -255)

    return log_softmax


@cache
def _int16_samples() -> tuple[Array, Array]:
    """exp over [-10, 0] and 1 / (1 + x) over [0, 1], both to Q0.15."""
    span, output_scale = 65535, np.float64(2 / 65535)
    return (
        sample(np.exp, np.float64(10 / span), 32767, output_scale),
        sample(lambda x: 1 / (1 + x), np.float64(1 / span), -32768, output_scale),
    )


def int16_softmax(step: float) -> Callable[[Array], Array]:
    """From 16-bit values `step` apart, to Q0.15."""
    exp_samples, inverse_samples = _int16_samples()
    positions = rescale(-np.arange(1 << 16), *quantize_multiplier(step / (10 / 65535))) + 32767
    exponentials = interpolate(exp_samples, INT16.saturate(positions))

    def softmax(x: Array) -> Array:
        terms = exponentials.take(_gaps(x))
        sums = terms.sum(axis=-1, keepdims=True)
        length = bit_length(sums)
        mantissa = ((sums << np.maximum(31 - length, 0)) + (1 << 13)) >> 14
        inverse = interpolate(inverse_samples, INT16.saturate(mantissa - (3 << 15)))
        return INT16.saturate(rounding_shift_right(terms * inverse, length - 1))

    return softmax
