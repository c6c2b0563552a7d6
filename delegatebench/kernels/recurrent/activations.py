"""Recurrent ops apply every fused activation, where other ops apply only the clamps."""

import numpy as np

from delegatebench.kernels.fused_activation import float_bounds
from delegatebench.kernels.recurrent.operands import Transform
from delegatebench.model import Activation, Array

_LARGEST_EXPONENT = np.float32(88)  # Beyond this, exp overflows float32.


def sigmoid(values: Array) -> Array:
    result: Array = 1 / (1 + np.exp(np.minimum(-values, _LARGEST_EXPONENT)))
    return result


def activation_function(activation: Activation) -> Transform:
    if activation is Activation.TANH:
        return np.tanh
    if activation is Activation.SIGN_BIT:
        return lambda values: np.signbit(values).astype(np.float32)
    low, high = map(np.float32, float_bounds(activation))
    return lambda values: np.minimum(np.maximum(values, low), high)
