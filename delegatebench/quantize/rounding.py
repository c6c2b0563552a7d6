"""A layer's weights in int8, and the bias that makes up for their rounding."""

from typing import NamedTuple

import numpy as np

from delegatebench.model import Array, Op
from delegatebench.quantize.layers import Layer
from delegatebench.quantize.observations import Covariance, Values

HIGHEST = 127
_MOST_BIAS = 1 << 30  # Steps. The other half of int32 is for the sum.
_LEAST_SCALE = 1e-4  # Of the layer's largest. A delegate refuses a rescale that is too small.
_DAMPING = 0.01
_QUIET_COLUMN = 0.15  # Of the mean variance. One that was quiet so far must not get all the error.
_PANEL = 64
_ROWS_AT_ONCE = 4096


class Rounded(NamedTuple):
    steps: Array  # int8, in the weights' shape.
    scales: Array  # For each output channel, or one for all.
    bias: Array  # Real.


def rounded(
    layer: Layer,
    inputs: Values | None = None,
    covariance: Covariance | None = None,
    *,
    gains: Array | None = None,
    input_scale: float = 0,
    per_channel: bool = True,
) -> Rounded:
    """`gains` are what each input channel is multiplied by first. `input_scale` is for an int32 bias."""
    weights, bias = layer.matrix(), layer.bias()
    column_gains = np.resize(np.ones(1, np.float32) if gains is None else gains, weights.shape[1])
    if gains is not None:
        weights = weights / column_gains
    scales = _scales(layer, weights, bias, input_scale)
    if not per_channel:
        scales = np.full_like(scales, scales.max())
    steps = np.empty(weights.shape, np.int8)
    if covariance and covariance.count:
        for columns, block in covariance.blocks():
            block = block * np.outer(column_gains[columns], column_gains[columns])
            steps[:, columns] = _compensating(weights[:, columns] / scales[:, None], block, covariance.count)
    else:
        for start in range(0, len(steps), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            steps[rows] = np.rint(weights[rows] / scales[rows, None]).clip(-HIGHEST, HIGHEST)
    if inputs and inputs.means.any() and (means := _column_means(layer, inputs)) is not None:
        bias = bias + ((weights - steps * scales[:, None]) * (means * column_gains)).sum(1)
    return Rounded(layer.from_matrix(steps), scales if per_channel else scales[:1], bias.astype(np.float32))


def _scales(layer: Layer, weights: Array, bias: Array, input_scale: float) -> Array:
    scales: Array = np.maximum(weights.max(1), -weights.min(1)) / HIGHEST
    if layer.is_uint8:  # A channel that fits in its own steps is not rounded again.
        scales = np.maximum(scales, layer.stored_weights.scale)
    if input_scale:
        scales = np.maximum(scales, np.abs(bias) / (input_scale * _MOST_BIAS))
    return np.maximum(scales, scales.max() * _LEAST_SCALE or 1).astype(np.float32)


def _column_means(layer: Layer, inputs: Values) -> Array | None:
    """What each weight meets on average. None where that is not known."""
    means, shape = inputs.means.astype(np.float32), layer.stored_weights.shape
    if len(means) != shape[-1] or layer.node.op is Op.TRANSPOSE_CONV:
        return None
    if layer.node.op is Op.FULLY_CONNECTED:
        return means
    # A tap that often lies on the padding meets less.
    down, across = (
        [len(range(axis.count)[axis.tap(tap)[0]]) / max(1, axis.count) for tap in range(axis.taps)]
        for axis in layer.window(*layer.source.shape[1:3])
    )
    shares = np.outer(down, across).astype(np.float32).ravel()
    return np.outer(means, shares) if layer.is_depthwise else np.outer(shares, means).ravel()


def _compensating(exact: Array, covariance: Array, count: int) -> Array:
    """Rounds a column at a time, so that each makes up for the errors of those before it (GPTQ).

    With covariance = L L', the output's error is a sum of squares, of which each column settles one.
    """
    variances = np.maximum(covariance.diagonal(), 0)
    order = np.argsort(variances, kind="stable")  # The last is rounded first.
    covariance = covariance[np.ix_(order, order)]
    # Few rows show correlations that are chance, so those count for less.
    floor = variances.mean() * _QUIET_COLUMN or 1
    covariance[np.diag_indices_from(covariance)] += variances[order] * (_DAMPING + len(order) / count) + floor
    factor = np.linalg.cholesky(covariance)
    pull = np.ascontiguousarray((factor / factor.diagonal()).T, np.float32)
    columns = np.ascontiguousarray(exact.T[order])
    errors, steps = np.zeros_like(columns), np.empty_like(columns)
    for stop in range(len(order), 0, -_PANEL):
        start = max(0, stop - _PANEL)
        wanted = columns[start:stop] + pull[start:stop, stop:] @ errors[stop:]
        for n in range(stop - 1, start - 1, -1):
            step = np.rint(wanted[n - start] + pull[n, n + 1 : stop] @ errors[n + 1 : stop])
            steps[n] = np.minimum(np.maximum(step, -HIGHEST), HIGHEST)
            errors[n] = columns[n] - steps[n]
    return steps[np.argsort(order)].T
