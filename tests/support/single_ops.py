"""Random operands for one node, for comparing the arithmetic kernels with the reference."""

import numpy as np

from delegatebench.model import DType, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.nodes import Operand, node
from tests.support.reference import assert_matches_reference, numpy_session, random_value

BYTES = [DType.INT8, DType.UINT8]
QUANTIZED = [*BYTES, DType.INT16]


def trials(count):
    """One seeded generator per trial. The seed is printed, so that a failure shows it."""
    for seed in range(count):
        print("seed", seed)
        yield np.random.default_rng(seed)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng, min_rank=0, max_rank=4, longest=6):
    return tuple(rng.integers(1, longest, rng.integers(min_rank, max_rank + 1), endpoint=True).tolist())


def broadcastable(rng, shape):
    """Half of the time the shape itself; otherwise with some axes dropped or of length 1."""
    if rng.random() < 0.5:
        return shape
    return tuple(pick(rng, [1, extent]) for extent in shape[rng.integers(len(shape) + 1) :])


def random_quantization(rng, dtype, spans=(0.5, 30)):
    """The type's whole range covers a real span between `spans`. None for other than 8 and 16 bits."""
    if dtype not in QUANTIZED:
        return None
    limits = np.iinfo(dtype.numpy)
    zero_point = 0 if dtype is DType.INT16 else rng.integers(limits.min, limits.max, endpoint=True)
    return Quantization.of(np.exp(rng.uniform(*np.log(spans))) / 2**dtype.bits, zero_point)


def all_values(dtype):
    limits = np.iinfo(dtype.numpy)
    return np.arange(limits.min, limits.max + 1).astype(dtype.numpy)


def _operand(shape, dtype, quantization):
    operand = Operand(tuple(shape), dtype)
    if quantization is None:
        return operand
    return operand.scaled(quantization.scales, quantization.zero_points, quantization.axis)


class Operands:
    """A node's inputs, together with the values to feed it."""

    def __init__(self, rng=None):
        self.rng, self.inputs, self.values = rng, [], []

    def given(self, value, quantization=None, *, constant=False, dtype=None):
        value = np.asarray(value)
        operand = _operand(value.shape, DType.of(value.dtype) if dtype is None else dtype, quantization)
        if constant:
            self.inputs.append(operand.holding(value))
        else:
            self.inputs.append(operand)
            self.values.append(value)
        return self

    def random(self, shape, dtype, quantization=None, *, constant=False):
        """Floats are in [-8, 8), which passes every activation's corners."""
        value = random_value(self.rng, GraphBuilder().tensor(shape, dtype))
        if value.dtype.kind == "f":
            value = np.asarray(value * 8, value.dtype)
        return self.given(value, quantization, constant=constant)

    def indices(self, values, *, constant=True):
        return self.given(np.asarray(values, np.int32), constant=constant)

    def model(self, op, shape=None, dtype=None, quantization=None, **options):
        """The output is like the first input in all that is not given."""
        first = self.inputs[0]
        if dtype is None:
            dtype, quantization = first.dtype, quantization or first.quantization
        output = _operand(first.shape if shape is None else shape, dtype, quantization)
        return node(op, self.inputs, output, **options).model()

    def check(self, op, *output, tolerance=1e-5, **options):
        assert_matches_reference(
            self.model(op, *output, **options), self.values, tolerance=tolerance, calls=1
        )

    def run(self, op, *output, **options):
        return numpy_session(self.model(op, *output, **options)).run(self.values)[0]
