"""From a layer's integer sums to its quantized outputs, in few passes over the data.

The sums arrive as whole numbers in a float array. Each fixed-point rule is the floor of an affine function,
or two of those, which numpy evaluates faster in floating point than in int64. Whether that is exact is
settled from the layer's constants; where it is not, the passes do the integer arithmetic itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from delegatebench.kernels.fixed_point.rescale import quantize_multiplier, rescale, rescale_wide
from delegatebench.kernels.fixed_point.staircase import Staircase, fit_in_float32
from delegatebench.kernels.passes import Apply, Cast, Pass, by_channel, clamp
from delegatebench.model import Array

FLOAT32_EXACT_UP_TO = 2**24
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_EXACT_BELOW = 2.0**53
_FITS_INT32 = 2.0**31 - 2.0**18  # With room for the lifted zero point.
_JUST_UNDER_HALF = np.nextafter(0.5, 0)
# Moves a half off its tie, away from zero, yet takes no other value that we round across one.
A_HAIR_MORE = 1 + 2.0**-40


@dataclass(frozen=True)
class Requantization:
    """The arrays are float64, with one entry per channel."""

    factor: Array  # One unit of the sums, in output steps.
    bias: Array  # Whole numbers, to be added to the sums.
    reach: Array  # No sum is larger than this in magnitude.
    zero_point: int
    bounds: tuple[int, int]
    dtype: np.dtype[Any]
    fits_worth_making: int = 0  # For how many channels a search for a faster formula would repay its time.

    @property
    def levels(self) -> range:
        """What the output's steps rise to, without the zero point."""
        return range(self.bounds[0] + 1 - self.zero_point, self.bounds[1] + 1 - self.zero_point)

    @property
    def biased_reach(self) -> Array:
        total: Array = self.reach + np.abs(self.bias)
        return total

    @property
    def lift(self) -> int:
        """Added so that truncation is the floor. It is one turn of the type, so the last cast removes it."""
        return 1 << 8 * self.dtype.itemsize


Rounding: TypeAlias = Callable[[Requantization], list[Pass]]


class _Line(NamedTuple):
    slope: Array
    offset: Array


def round_twice(layer: Requantization) -> list[Pass]:
    """The passes for `rescale`."""
    multiplier, shift = quantize_multiplier(layer.factor)
    raised, divisor = 2.0 ** np.maximum(shift, 0), 2.0 ** np.maximum(-shift, 0)
    if layer.dtype.itemsize > 1 or (layer.biased_reach * raised >= _FITS_INT32).any():
        return _in_integers(layer, rescale)

    slope = multiplier * raised / 2**31
    first = _Line(slope, layer.bias * slope + 0.5)
    base = layer.zero_point + layer.lift
    numerator = layer.biased_reach * raised * multiplier + 2**30
    if layer.bounds[0] >= layer.zero_point:
        if passes := _in_float32(layer):
            return passes
        # Negative values all clamp to one result, and for the others the two floors collapse into one.
        lines = [_Line(slope / divisor, (first.offset + divisor // 2) / divisor + base)]
        numerator += (base + 1) * divisor * 2**31
    else:
        lines = [first, _Line(A_HAIR_MORE / divisor, np.full_like(divisor, base + 0.5))]
    in_doubt = np.flatnonzero(numerator >= _EXACT_BELOW)
    if in_doubt.size and not _has_the_same_steps(layer, lines, in_doubt):
        return _in_integers(layer, rescale)
    return _floors(layer, lines)


def round_once(layer: Requantization) -> list[Pass]:
    """The passes for `rescale_wide`."""
    multiplier, shift = quantize_multiplier(layer.factor)
    reduced, divisor = rescale_wide(1 << 14, multiplier, 1), 2.0 ** (15 - shift)
    base = layer.zero_point + layer.lift
    largest = layer.biased_reach * reduced
    if (largest + (base + 1) * divisor >= _EXACT_BELOW).any() or (largest / divisor >= _FITS_INT32).any():
        return _in_integers(layer, rescale_wide)
    slope = reduced / divisor
    return _floors(layer, [_Line(slope, layer.bias * slope + (base + 0.5))])


def round_product(layer: Requantization) -> list[Pass]:
    """The float64 product of sum and factor, with halves rounded away from zero."""
    low, high = layer.bounds
    return [
        Cast(_DOUBLE),
        by_channel(np.add, layer.bias),
        by_channel(np.multiply, layer.factor),
        clamp(low - layer.zero_point, high - layer.zero_point, _DOUBLE),
        Apply(lambda values, out: np.add(values, np.copysign(_JUST_UNDER_HALF, values), out)),
        Cast(np.dtype(np.int32)),
        Apply(np.add, (np.array(layer.zero_point, np.int32),)),
    ]


def _floors(layer: Requantization, lines: list[_Line]) -> list[Pass]:
    passes: list[Pass] = [Cast(_DOUBLE)]
    for slope, offset in lines:
        passes += [by_channel(np.multiply, slope), by_channel(np.add, offset), Apply(np.floor)]
    largest = (layer.biased_reach * layer.factor).max() + 2 * layer.lift + 2
    whole = np.dtype(np.int16 if largest < 2**15 else np.int32)
    low, high = layer.bounds
    return [*passes[:-1], Cast(whole), clamp(low + layer.lift, high + layer.lift, whole)]


def _has_the_same_steps(layer: Requantization, lines: list[_Line], channels: Array) -> bool:
    def unclamped(values: Array) -> Array:
        for slope, offset in lines:
            values = np.floor(values * slope[channels] + offset[channels])
        return values - (layer.zero_point + layer.lift)

    stairs = Staircase.of(layer.factor[channels], layer.bias[channels], layer.reach[channels], layer.levels)
    return stairs.is_floor_of(unclamped)


def _in_float32(layer: Requantization) -> list[Pass] | None:
    """Half the memory traffic of float64, for outputs that are clamped at zero or above."""
    (low, high), factor, bias, reach = layer.bounds, layer.factor, layer.bias, layer.reach
    shared_bias = np.zeros(1)
    if (factor == factor[0]).all() and layer.biased_reach.max() <= FLOAT32_EXACT_UP_TO // 2:
        factor, bias, reach, shared_bias = (
            factor[:1],
            shared_bias,
            layer.biased_reach.max(keepdims=True),
            bias,
        )
    if low == high or reach.max() > FLOAT32_EXACT_UP_TO or len(factor) > layer.fits_worth_making:
        return None
    stairs = Staircase.of(factor, bias, reach, layer.levels)
    lines = fit_in_float32(stairs._replace(levels=stairs.levels - (low - layer.zero_point)), factor)
    if lines is None:
        return None
    shift, slope, offset = lines
    passes: list[Pass] = [
        by_channel(np.add, (shift + shared_bias).astype(_SINGLE)),
        by_channel(np.multiply, slope),
        by_channel(np.add, offset),
        clamp(0, high - low, _SINGLE),
        Cast(np.dtype(np.uint8)),
        Cast(layer.dtype),
    ]
    return [*passes, Apply(np.add, (np.array(low, layer.dtype),))] if low else passes


def _in_integers(layer: Requantization, scale: Callable[[Array, Array, Array], Array]) -> list[Pass]:
    def apply(sums: Array, bias: Array, multiplier: Array, shift: Array, out: Array) -> None:
        np.add(scale(sums + bias, multiplier, shift), layer.zero_point, out)

    whole = np.dtype(np.int64)
    operands = layer.bias.astype(whole), *quantize_multiplier(layer.factor)
    return [Cast(whole), Apply(apply, operands), clamp(*layer.bounds, whole)]
