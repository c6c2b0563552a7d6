"""The clamp that a fused activation puts on an op's output."""

import math

import numpy as np

from delegatebench.kernels.fixed_point.rescale import round_half_away
from delegatebench.model import Activation, Tensor

_BOUNDS = {
    Activation.RELU: (0.0, math.inf),
    Activation.RELU6: (0.0, 6.0),
    Activation.RELU_N1_TO_1: (-1.0, 1.0),
}


def float_bounds(activation: Activation) -> tuple[float, float]:
    """The builtin kernels fuse only clamps: they ignore TANH and SIGN_BIT."""
    return _BOUNDS.get(activation, (-math.inf, math.inf))


def quantized_bounds(activation: Activation, output: Tensor) -> tuple[int, int]:
    limits = np.iinfo(output.dtype.numpy)

    def quantize(bound: float) -> float:
        if math.isinf(bound):
            return bound
        return output.zero_point + float(round_half_away(np.float32(bound) / np.float32(output.scale)))

    low, high = map(quantize, float_bounds(activation))
    return int(max(limits.min, low)), int(min(limits.max, high))
