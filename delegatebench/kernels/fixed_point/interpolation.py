"""16-bit functions that the runtime interpolates between the entries of a small table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from delegatebench.kernels.fixed_point.elementwise import power_of_two
from delegatebench.kernels.fixed_point.rescale import round_half_away
from delegatebench.model import Array

_SEGMENTS = 512


def _logistic_entries() -> Array:
    """At steps of 1/24, in units of 2**-16. Each entry makes up half of its segment's sag; the last is 1."""
    curve = 65536 / (1 + np.exp(np.arange(511) / -48))
    starts, middles, ends = curve[:-1:2], curve[1::2], curve[2::2]
    return np.append(np.rint(starts + (middles - (starts + ends) / 2) / 2), 0xFFFF).astype(np.int64)


_LOGISTIC = _logistic_entries()


def sample(
    function: Callable[[Array], Array],
    input_scale: np.floating[Any],
    zero_point: int,
    output_scale: np.floating[Any],
) -> Array:
    """The ends of 512 segments over the int16 range, computed in the scales' precision."""
    real = type(input_scale)
    first, last = input_scale * real(-32768 - zero_point), input_scale * real(32767 - zero_point)
    to_steps = real(65536) / (output_scale * real(32767) - output_scale * real(-32768))
    width = (last - first) / real(_SEGMENTS)
    points = first + np.arange(_SEGMENTS + 1, dtype=real) * width
    exact = function(points) * to_steps
    starts = round_half_away(exact[:-1])
    # Each start gives up half of its segment's error at the midpoint.
    middles = round_half_away(function(points[:-1] + width / real(2)) * to_steps)
    bias = round_half_away((round_half_away((exact[1:] + starts) / 2) - middles) / 2)
    samples = np.append(starts - bias, round_half_away(function(np.array([last])) * to_steps))
    return np.asarray(np.fmax(np.fmin(samples, 32767), -32768), np.int64)


def interpolate(samples: Array, values: Array) -> Array:
    """The function that `sample` tabulated, at int16 values. The result is int64."""
    wide = values.astype(np.int64)
    segment = (wide >> 7) + _SEGMENTS // 2
    start = samples[segment]
    rise = (samples[segment + 1] - start).astype(np.int16)  # Wraps on a steep segment, as in the runtime.
    result: Array = start + ((rise * (wide & 127) + 64) >> 7)
    return result


def logistic(values: Array, scale: float) -> Array:
    """The LOGISTIC op, from int16 values of any scale to Q0.15."""
    positions = _positions(values, scale, exact_exponents=(-12,))
    upper = _upper_logistic(positions, 9, beyond=0x7FFF << 10)
    result: Array = np.where(positions >= 0, (upper + 512) >> 10, ((1 << 25) - upper + 511) >> 10)
    return result


def tanh(values: Array, scale: float) -> Array:
    """The TANH op, from int16 values of any scale to Q0.15, as 2 * logistic(2 * x) - 1."""
    positions = _positions(values, scale, exact_exponents=(-12, -11))
    magnitude = _upper_logistic(positions, 8, beyond=0xFFFF << 8) - (1 << 23)
    result: Array = np.where(positions >= 0, (magnitude + 128) >> 8, (127 - magnitude) >> 8)
    return result


def _positions(values: Array, scale: float, exact_exponents: tuple[int, ...]) -> Array:
    """The values in units of 1 / (3 * 4096), through a 15-bit multiplier."""
    exponent = power_of_two(scale)
    if exponent is not None and exponent in exact_exponents:
        return values * (3 << (exponent + 12))
    multiplier, shift = scale * 3 * 4096, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    positions: Array = (values * int(multiplier) + (1 << shift >> 1)) >> shift
    return positions


def _upper_logistic(positions: Array, fraction_bits: int, beyond: int) -> Array:
    """The table at |positions|, with `fraction_bits` more bits than its entries."""
    entry, fraction = np.divmod(np.abs(positions), 1 << fraction_bits)
    start, end = _LOGISTIC.take(entry, mode="clip"), _LOGISTIC.take(entry + 1, mode="clip")
    between = (start << fraction_bits) + fraction * (end - start)
    result: Array = np.where(entry < len(_LOGISTIC) - 1, between, beyond)
    return result
