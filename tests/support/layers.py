"""Random convolutions and dense layers, in each type that the runtime has."""

from dataclasses import dataclass, replace

import numpy as np

from delegatebench.model import Activation, DType, Padding, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.sparsity import SparseDimension, Sparsity
from tests.support.reference import assert_matches_reference, random_value
from tests.support.single_ops import pick

CLAMPS = [Activation.NONE, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1]


@dataclass(frozen=True)
class Scheme:
    activations: DType
    weights: DType
    bias: DType
    per_channel: bool = False


SCHEMES = {
    "float32": Scheme(DType.FLOAT32, DType.FLOAT32, DType.FLOAT32),
    "uint8": Scheme(DType.UINT8, DType.UINT8, DType.INT32),
    "int8": Scheme(DType.INT8, DType.INT8, DType.INT32, per_channel=True),
    "int8-per-tensor": Scheme(DType.INT8, DType.INT8, DType.INT32),
    "int8-int4": Scheme(DType.INT8, DType.INT4, DType.INT32, per_channel=True),
    "int8-int2": Scheme(DType.INT8, DType.INT2, DType.INT32, per_channel=True),
    "int16x8": Scheme(DType.INT16, DType.INT8, DType.INT64, per_channel=True),
    "int16x8-bias32": Scheme(DType.INT16, DType.INT8, DType.INT32, per_channel=True),
    "int16x16": Scheme(DType.INT16, DType.INT16, DType.INT64),
    "dynamic": Scheme(DType.FLOAT32, DType.INT8, DType.FLOAT32, per_channel=True),
    "dynamic-per-tensor": Scheme(DType.FLOAT32, DType.INT8, DType.FLOAT32),
    "dynamic-int4": Scheme(DType.FLOAT32, DType.INT4, DType.FLOAT32, per_channel=True),
    "dynamic-int2": Scheme(DType.FLOAT32, DType.INT2, DType.FLOAT32),
}


def random_quantization(rng, dtype, scale):
    if dtype is DType.FLOAT32:
        return None
    limits = np.iinfo(dtype.numpy)
    zero_point = 0 if dtype is DType.INT16 else pick(rng, [limits.min, rng.integers(limits.min, limits.max)])
    return Quantization.of(scale, zero_point)


def random_window(rng, letters="hw", dilated=True):
    options = {f"stride_{letter}": pick(rng, [1, 1, 2, 2, 3]) for letter in letters}
    if dilated:
        options |= {f"dilation_{letter}_factor": pick(rng, [1, 1, 1, 2, 3]) for letter in letters}
    return options | {"padding": pick(rng, [Padding.SAME, Padding.VALID])}


def random_image(rng, channels, smallest=1):
    """Half are wide enough for the planar kernels."""
    width = rng.integers(smallest, smallest + 12) + pick(rng, [0, 24, 0, 50])
    return pick(rng, [1, 1, 2, 3]), rng.integers(smallest, smallest + 20), width, channels


def block_sparse(graph, rng, matrix):
    """Replaces the constant with one that keeps only some of its 1x16 blocks."""
    rows, blocks = matrix.shape[0], matrix.shape[1] // 16
    kept = rng.random((rows, blocks)) < 0.6
    segments = np.concatenate([[0], kept.sum(axis=1).cumsum()]).astype(np.int32)
    columns = SparseDimension(segments=segments, indices=kept.nonzero()[1].astype(np.int32))
    sparsity = Sparsity((0, 1, 2), (1,), (SparseDimension(rows), columns, SparseDimension(16)))
    stored = memoryview(matrix.value().reshape(rows, blocks, 16)[kept].tobytes())
    graph.tensors[matrix.index] = replace(matrix, sparsity=sparsity, data=stored)
    return graph.tensors[matrix.index]


class LayerCase:
    """Operands whose scales spread the outputs over their type's range."""

    def __init__(self, rng, scheme, input_shape, filter_shape, channel_axis=0, constant=True):
        self.rng, self.scheme, self.graph = rng, SCHEMES[scheme], GraphBuilder()
        kind, stored, bias_type = self.scheme.activations, self.scheme.weights, self.scheme.bias
        self.given = []  # The values of operands that are not constant.
        channels = filter_shape[channel_axis]
        input_scale = rng.uniform(1, 8) / 2**kind.bits
        self.x = self.graph.input(input_shape, kind, random_quantization(rng, kind, input_scale))

        if stored is DType.FLOAT32:
            weights, scales, quantization = rng.uniform(-1, 1, filter_shape), np.ones(1), None
        else:
            half = 2 ** (stored.bits - 1)
            middle = half if stored is DType.UINT8 else 0
            weights = rng.integers(1 - half, half, filter_shape) + middle
            scales = rng.uniform(0.2, 1, channels if self.scheme.per_channel else 1) / half
            quantization = Quantization.of(scales, middle and middle + rng.integers(-9, 9), channel_axis)
        self.weights = self._operand(weights, stored, quantization, constant)

        bias, bias_quantization = rng.uniform(-1, 1, channels), None
        if bias_type is not DType.FLOAT32:
            bias, bias_quantization = bias / (input_scale * scales), Quantization.of(input_scale * scales)
        self.bias = self._operand(bias, bias_type, bias_quantization, constant or bias_type is DType.INT64)
        spread = np.sqrt(np.prod(filter_shape) / channels) * rng.uniform(1, 4)
        self.output_quantization = random_quantization(rng, kind, input_scale * spread)

    def _operand(self, values, dtype, quantization, constant):
        if constant:
            return self.graph.constant(values.astype(dtype.numpy), dtype, quantization)
        self.given.append(values.astype(dtype.numpy))
        return self.graph.input(values.shape, dtype, quantization)

    def model(self, op, inputs=None, **options):
        """The output's shape is left for each runtime to work out."""
        if self.scheme == SCHEMES["int16x8-bias32"]:
            options["quantized_bias_type"] = DType.INT32
        options.setdefault("fused_activation_function", pick(self.rng, CLAMPS))
        inputs = inputs or [self.x, self.weights, self.bias]
        kind = self.scheme.activations
        return self.graph.model(self.graph.op(op, inputs, (), kind, self.output_quantization, **options))

    def inputs(self):
        return [random_value(self.rng, self.x), *self.given]

    def check(self, op, inputs=None, **options):
        model = self.model(op, inputs, **options)
        assert_matches_reference(model, self.inputs())
