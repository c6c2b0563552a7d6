"""The float64 passes against the integer arithmetic, on every sum near a step of the output."""

import numpy as np
import pytest

from delegatebench.kernels.fixed_point.requantize import (
    Requantization,
    round_once,
    round_product,
    round_twice,
)
from delegatebench.kernels.fixed_point.rescale import (
    quantize_multiplier,
    rescale,
    rescale_wide,
    round_half_away,
)
from delegatebench.kernels.passes import Cast

PLAIN = {
    round_twice: lambda totals, factor: rescale(totals, *quantize_multiplier(factor)),
    round_once: lambda totals, factor: rescale_wide(totals, *quantize_multiplier(factor)),
    round_product: lambda totals, factor: round_half_away(totals * factor),
}


@np.errstate(all="ignore")
def check(rounding, layer, sums):
    values = sums.astype(np.float32 if layer.reach.max() <= 2**24 else np.float64)
    for step in rounding(layer):
        if isinstance(step, Cast):
            values = values.astype(step.dtype)
        else:
            step.function(values, *step.operands, values)
    expected = PLAIN[rounding](sums + layer.bias, layer.factor) + layer.zero_point
    np.testing.assert_array_equal(values.astype(layer.dtype), expected.clip(*layer.bounds))


def sums_near_steps(layer):
    """A step lies within a unit or two of a half."""
    halves = np.linspace(layer.bounds[0] - 1, layer.bounds[1] + 1, 258).round() - layer.zero_point - 0.5
    near = np.rint(halves[:, None, None] / layer.factor) + np.arange(-3, 4)[:, None] - layer.bias
    ends = np.array([-layer.reach, layer.reach])
    return np.concatenate([near.reshape(-1, len(layer.factor)), ends]).clip(-layer.reach, layer.reach)


@pytest.mark.parametrize("rounding", PLAIN)
@pytest.mark.parametrize("dtype", [np.dtype(name) for name in ("int8", "uint8", "int16")], ids=str)
@pytest.mark.parametrize("rectified", [False, True])
def test_the_passes_equal_the_integer_arithmetic(rounding, dtype, rectified):
    rng, limits = np.random.default_rng(1), np.iinfo(dtype)
    for exponent in range(-34, 4):
        # Short multipliers make exact ties, where the roundings differ.
        factor = 2.0**exponent * np.concatenate([[1, 1.5, 1.25], rng.uniform(1, 2, 13)])
        largest = min(2**29, 2.0 ** (24 - exponent))
        bias, reach = np.rint(largest ** rng.uniform(0.5, 1, (2, 16)))
        zero_point = int(rng.integers(limits.min, limits.max)) if dtype.itemsize == 1 else 0
        bounds = zero_point if rectified else limits.min, limits.max
        layer = Requantization(factor, bias * rng.choice([-1, 0, 1], 16), reach, zero_point, bounds, dtype)
        check(rounding, layer, sums_near_steps(layer))


@pytest.mark.parametrize("low", [-128, 0])
def test_a_sum_that_float64_would_misplace_is_caught_at_prepare_time(low):
    """This total times this multiplier falls short of a step by 5 parts in 2**59."""
    factor, bias = np.array([1_082_967_655 * 2.0**-52]), np.array([463_680_845.0])
    layer = Requantization(factor, bias, np.array([4.0]), 0, (low, 127), np.dtype(np.int8))
    check(round_twice, layer, np.arange(-4.0, 5)[:, None])
    assert round_twice(layer)[0] == Cast(np.dtype(np.int64))


@np.errstate(all="ignore")
@pytest.mark.parametrize("dtype", [np.dtype(np.int8), np.dtype(np.uint8)], ids=str)
@pytest.mark.parametrize("per_channel", [False, True])
def test_lines_fitted_in_float32_are_exact_on_every_reachable_sum(dtype, per_channel):
    rng, limits, fitted = np.random.default_rng(2), np.iinfo(dtype), []
    for exponent in [*range(-14, 2), -28, -40] * 2:
        factor = 2.0**exponent * rng.uniform(1, 2, 3 if per_channel else 1) * np.ones(3)
        bias = np.rint(rng.uniform(-200, 300, 3) / factor).clip(-(2**30), 2**30)
        zero_point, raised, lowered = (limits.min + rng.integers(2) * 40, *rng.integers(0, 2, 2) * 9)
        bounds = int(zero_point + raised), int(limits.max - lowered)
        layer = Requantization(factor, bias, np.full(3, 40_000.0), int(zero_point), bounds, dtype, 3)
        check(round_twice, layer, np.arange(-40_000.0, 40_001)[:, None].repeat(3, axis=1))
        fitted.append(
            Cast(np.dtype(np.uint8)) in [step for step in round_twice(layer) if isinstance(step, Cast)]
        )
    assert sum(fitted) > len(fitted) * 3 // 4
