"""The integer LSTM's arithmetic on 16-bit gates and cell state."""

from collections.abc import Callable

import numpy as np

from delegatebench.kernels.fixed_point.rescale import (
    doubling_high_multiply,
    quantize_multiplier,
    rescale,
    rounding_shift_right,
)
from delegatebench.kernels.fixed_point.transcendental import INT16, Word, inverse_sqrt_multiplier
from delegatebench.model import Array

INT8 = Word(7)
_NORM_ONE = 1 << 10  # Normalized values have ten fraction bits.


def wide_product(a: Array, b: Array) -> Array:
    product: Array = np.multiply(a, b, dtype=np.int64)
    return product


def halves_up_rescaler(factor: float) -> Callable[[Array], Array]:
    """As the runtime's matrix library rounds; the basic LSTM uses it even as a reference kernel."""
    multiplier, shift = map(int, quantize_multiplier(factor))
    left, right = max(shift, 0), max(-shift, 0)
    return lambda values: (doubling_high_multiply(values << left, multiplier) + (1 << right >> 1)) >> right


def update_cell(
    cell: Array, kept: Array, admitted: Array | None, candidate: Array, integer_bits: int
) -> Array:
    """Gates are Q0. Without its own input gate, the cell admits as much as it forgets."""
    admitted = INT16.largest - kept if admitted is None else admitted
    added = rounding_shift_right(wide_product(admitted, candidate), 15 + integer_bits)
    return INT16.saturate(rounding_shift_right(wide_product(kept, cell), 15) + added)


def _divide_toward_zero(values: Array, divisor: int) -> Array:
    quotient: Array = np.sign(values) * (np.abs(values) // divisor)
    return quotient


def layer_norm(weights: Array, bias: Array, weight_scale: np.float32) -> Callable[[Array], Array]:
    """Rows of 16-bit values, held as int64, to Q3."""
    multiplier, shift = quantize_multiplier(weight_scale)
    least_variance = max(1, int(np.float32(10000) * weight_scale))
    per_element = _NORM_ONE**2 // len(weights)

    def normalize(rows: Array) -> Array:
        mean = _divide_toward_zero(rows.sum(axis=1, keepdims=True) * _NORM_ONE, len(weights))
        variance = (np.square(rows).sum(axis=1, keepdims=True) * per_element - mean * mean) // _NORM_ONE**2
        inverse_deviation = inverse_sqrt_multiplier(np.where(variance < 1, least_variance, variance))
        weighted = rescale(rows * _NORM_ONE - mean, *inverse_deviation) * weights + bias
        return INT16.saturate(rescale(rounding_shift_right(weighted, 10), multiplier, shift + 12))

    return normalize
