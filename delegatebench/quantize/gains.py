"""A gain for each channel of an activation, which the weights that read it undo.

One scale serves a whole tensor, so its largest channel sets the step of all. Gains even the channels out, and
make the weights less even in turn. The best lie between.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from delegatebench.model import Array, Op
from delegatebench.quantize.layers import Layer
from delegatebench.quantize.observations import Values
from delegatebench.quantize.rounding import HIGHEST

_MOST_GAIN = 64  # A channel that was quiet in every sample may not stay so.
_MOST_ROWS = 0.9
_POWERS = (0.25, 0.5, 0.75)  # Higher ones fit the samples so closely that others are clipped.
_TRIAL_ROWS, _MOST_SOURCES = 96, 4


class Gains(NamedTuple):
    values: Array
    error: float  # The rounding error that is expected in the readers' outputs, as a share of those.
    error_before: float


class Reading(NamedTuple):
    """A layer, and its input. `lows` and `highs` have a row for each group of values that shares a scale."""

    layer: Layer
    lows: Array
    highs: Array
    reach: Array  # Of each input channel, over all samples.
    variances: Array
    signal: float  # The variance of the layer's outputs, over all channels.


class _Weights(NamedTuple):
    peaks: Array | None  # By some output channels and input channel. None: each channel has its own scale.
    squares: Array  # For each input channel, over all outputs.
    terms: float  # The weights that each of `peaks` stands for.


def reading(layer: Layer, values: Mapping[int, Values], *, is_dynamic: bool = False) -> Reading:
    inputs, signal = values[layer.source.index], float(values[layer.node.output.index].variances.sum())
    reach = np.maximum(inputs.highs, -inputs.lows).astype(np.float64)
    if is_dynamic and layer.node.op is Op.FULLY_CONNECTED and len(inputs.rows):  # It scales each row.
        # A few tokens are far larger than the others, and count for no more.
        rows = inputs.rows / np.maximum(np.linalg.norm(inputs.rows, axis=1, keepdims=True), 1e-30)
        return Reading(layer, rows, rows, reach, rows.var(0), signal)
    return Reading(layer, inputs.lows[None], inputs.highs[None], reach, inputs.variances, signal)


def best_gains(readings: Sequence[Reading]) -> Gains:
    weights = [_weights(each.layer, len(each.variances)) for each in readings]
    widths = [_squared_widths(each, np.ones(1)) for each in readings]

    def error(gains: Array) -> float:
        total = 0.0
        for each, plain, (peaks, squares, terms) in zip(readings, widths, weights, strict=True):
            # Most rows may be padding, so it must serve nearly all.
            width = plain.mean() * np.quantile(_squared_widths(each, gains) / plain, _MOST_ROWS)
            noise = float(width / 255**2 * (squares @ gains**-2))
            if peaks is not None:
                steps = (peaks / gains).max(1) / HIGHEST
                noise += float(steps @ steps) * terms * float(each.variances @ gains**2)
            total += noise / 12 / (each.signal or 1)
        return total

    reaches = list({each.reach.tobytes(): each.reach for each in readings}.values())
    merged = np.max(reaches, 0)
    trials = [np.ones_like(merged)]
    for reach in [merged, *reaches[: _MOST_SOURCES * (len(reaches) > 1)]]:
        # None makes the largest value larger.
        trials += (each * merged.max() / (each * merged).max() for each in _trials(reach, weights))
    errors = list(map(error, trials))
    return Gains(trials[int(np.argmin(errors))].astype(np.float32), min(errors), errors[0])


def _squared_widths(reading: Reading, gains: Array) -> Array:
    highs, lows = (reading.highs * gains).max(1, initial=0), (reading.lows * gains).min(1, initial=0)
    widths: Array = (highs - lows) ** 2 + 1e-30
    return widths


def _weights(layer: Layer, channels: int) -> _Weights:
    weights = layer.matrix()
    if layer.is_depthwise:
        return _Weights(None, np.square(weights, dtype=np.float64).reshape(channels, -1).sum(1), 1)
    some = weights[:: -(-len(weights) // _TRIAL_ROWS)].astype(np.float64)
    some, share = some.reshape(len(some), -1, channels), len(some) / len(weights)
    return _Weights(np.abs(some).max(1), np.square(some).sum((0, 1)) / share, some.shape[1] / share)


def _trials(reach: Array, readers: Sequence[_Weights]) -> Iterator[Array]:
    weights = np.sqrt(sum(each.squares / (each.squares.sum() or 1) for each in readers))
    if not (reach.any() and weights.any()):
        return
    reach, weights = (np.maximum(each / each.max(), 1 / _MOST_GAIN) for each in (reach, weights))
    for power in _POWERS:
        yield reach**-power
        yield reach**-power * weights ** (1 - power)
