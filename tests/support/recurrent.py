"""Operands for recurrent test models."""

import numpy as np

from delegatebench.model import DType, Quantization


def weights(graph, rng, shape, dtype=DType.FLOAT32, reach=0.5):
    """A constant whose real values lie within about `reach` of zero."""
    if dtype is DType.FLOAT32:
        return graph.constant(rng.uniform(-reach, reach, shape).astype(np.float32))
    largest, signed = (32767, np.int16) if dtype is DType.INT16 else (127, np.int8)
    steps = rng.integers(-largest, largest, shape, signed, endpoint=True).view(dtype.numpy)
    return graph.constant(steps, dtype, Quantization.of(reach * rng.uniform(0.5, 1) / largest))


def int32_bias(graph, rng, size, reach=3000):
    return graph.constant(rng.integers(-reach, reach, size, np.int32), quantization=Quantization.of(1e-4))


def int8_quantization(rng, reach=1.0):
    return Quantization.of(reach * rng.uniform(0.7, 1.3) / 128, rng.integers(-20, 20))


def sequence_shape(steps, batch, width, time_major):
    return (steps, batch, width) if time_major else (batch, steps, width)


def coin(rng):
    return bool(rng.integers(2))
