"""The graph that the delegate builds for the DSP, run with the reference's integer rounding.

That graph is uint8 with float ranges. An int8 tensor moves there by 128 along with its zero point, which
changes no real value, so it keeps its type here.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from delegatebench.backends.numerics import Convert, Numerics, with_conversions
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.rescale import round_half_away
from delegatebench.kernels.fused_activation import float_bounds
from delegatebench.kernels.lookup import tabulated
from delegatebench.kernels.quantization import dequantize, integer_limits, quantize, scale_of
from delegatebench.kernels.registry import Invoke
from delegatebench.model import Activation, Array, Node, Op, Quantization, Tensor

LOWEST_RELATIVE_SCALE = np.float32(0.0009766)
_BIAS_HEADROOM = 8
_SAME_BOUND = 0.01
# Where the input and the bias are. Filters come second.
_CONVOLUTIONS = {Op.CONV_2D: (0, 2), Op.DEPTHWISE_CONV_2D: (0, 2), Op.TRANSPOSE_CONV: (2, 3)}
# These are given the output's range and no activation. As in the reference, MUL and FULLY_CONNECTED
# keep 32 bits until they are requantized.
_CLAMPED_BY_RANGE = (Op.ADD, Op.SUB, Op.MUL, Op.FULLY_CONNECTED)


class HexagonNumerics(Numerics):
    def prepare(self, node: Node, context: Context) -> Invoke:
        if node.op in _CONVOLUTIONS:
            return _convolution(node, context, super().prepare)
        return super().prepare(_without_activation(node) if node.op in _CLAMPED_BY_RANGE else node, context)


def _without_activation(node: Node) -> Node:
    return replace(node, options=node.options.replace(fused_activation_function=Activation.NONE))


def _convolution(node: Node, context: Context, reference: Callable[[Node, Context], Invoke]) -> Invoke:
    source, bias = _CONVOLUTIONS[node.op]
    inputs, stored = list(node.inputs), node.input(1).quantization
    loads: list[Convert | None] = [None] * len(inputs)
    if stored and stored.per_channel:
        floored = np.maximum(stored.scales, stored.scales.max() * LOWEST_RELATIVE_SCALE)
        inputs[1] = replace(node.input(1), quantization=replace(stored, scales=floored))
        if bias < len(inputs):
            input_scale = scale_of(node.input(source))
            loads[bias] = partial(_requantized_bias, input_scale * stored.scales, input_scale * floored)
    output, store = _output_stage(node)
    built = _without_activation(replace(node, inputs=tuple(inputs), outputs=(output,)))
    return with_conversions(node, context, partial(reference, built), loads, [store])


def _requantized_bias(stored_scales: Array, sum_scales: Array, bias: Array) -> Array:
    """All channels share one 32-bit scale. The result is in the units of each channel's sum."""
    real = bias.astype(np.float64) * stored_scales
    step = np.abs(real).max() * _BIAS_HEADROOM / 2**31
    if not step:
        return bias
    return round_half_away(round_half_away(real / step) * step / sum_scales).astype(bias.dtype)


def _output_stage(node: Node) -> tuple[Tensor, Convert | None]:
    """The tensor that the convolution writes, spread over its activation's range, and how that is stored.

    If the two ranges nearly match, its bytes are taken for the output's as they are.
    """
    output, activation = node.output, node.options.fused_activation_function
    lowest, highest = integer_limits(output.dtype)
    declared = [scale_of(output) * (limit - output.zero_point) for limit in (lowest, highest)]
    low, high = float_bounds(activation)
    high = declared[1] if np.isinf(high) else high
    if activation is Activation.NONE or high <= low:
        return output, None
    scale = (high - low) / (highest - lowest)
    written = replace(output, quantization=Quantization.of(scale, lowest + round(-low / scale)))
    if max(abs(low - declared[0]), abs(high - declared[1])) <= _SAME_BOUND:
        return written, None
    return written, tabulated(lambda values: quantize(dequantize(values, written), output), written)
