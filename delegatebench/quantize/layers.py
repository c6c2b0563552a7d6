"""The nodes that have weights, and the forms that those can take."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from delegatebench.inputs.real_values import is_quantized, to_real
from delegatebench.kernels.linear.geometry import Axis
from delegatebench.model import Activation, Array, DType, Node, Op, Subgraph, Tensor


class Precision(StrEnum):
    """From the most exact."""

    STORED = "as stored"
    WEIGHTS = "int8 weights"  # The arithmetic stays in float, so only the file gets smaller.
    DYNAMIC = "dynamic int8"
    STATIC = "static int8"


# The positions of the input, the weights and the bias. A table's input is the rows to look up.
_OPERANDS: dict[Op, tuple[int, int, int | None]] = {
    Op.CONV_2D: (0, 1, 2),
    Op.DEPTHWISE_CONV_2D: (0, 1, 2),
    Op.FULLY_CONNECTED: (0, 1, 2),
    Op.TRANSPOSE_CONV: (2, 1, 3),
    Op.EMBEDDING_LOOKUP: (0, 1, None),
    Op.GATHER: (1, 0, None),
}
_LEAST_TABLE = 1 << 14  # Values. A smaller one saves too little.
CLAMPS = (Activation.NONE, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1)


@dataclass(frozen=True, eq=False)
class Layer:
    node: Node
    stored_weights: Tensor  # Behind any DEQUANTIZE or DENSIFY.
    stored_bias: Tensor | None

    @property
    def source(self) -> Tensor:
        return self.node.input(_OPERANDS[self.node.op][0])

    @property
    def is_table(self) -> bool:
        return _OPERANDS[self.node.op][2] is None

    @property
    def is_depthwise(self) -> bool:
        return self.node.op is Op.DEPTHWISE_CONV_2D

    @property
    def is_uint8(self) -> bool:
        return self.stored_weights.dtype is DType.UINT8

    @property
    def axis(self) -> int:
        """Of the output channels, in the weights."""
        return 3 if self.is_depthwise else 0

    @property
    def mixes_channels(self) -> bool:
        """Whether each output reads every channel of the input's last axis, and nothing else is on it."""
        is_dense = not (self.is_table or self.is_depthwise)
        return is_dense and self.source.shape[-1:] == self.stored_weights.shape[-1:]

    @property
    def precisions(self) -> list[Precision]:
        """Those that LiteRT's own kernels have for it."""
        if self.is_table:
            return [Precision.STORED, Precision.WEIGHTS]
        if self.is_uint8:
            return [Precision.STORED, Precision.STATIC]
        op = self.node.op
        has_dynamic = op is Op.FULLY_CONNECTED or (op is Op.CONV_2D and self.mixes_channels)
        return [each for each in Precision if has_dynamic or each is not Precision.DYNAMIC]

    def matrix(self) -> Array:
        """The real weights, with a row for each output channel. Input channels vary fastest along it."""
        weights = np.moveaxis(real_value(self.stored_weights), self.axis, 0)
        return weights.reshape(len(weights), -1)

    def from_matrix(self, matrix: Array) -> Array:
        return (matrix.T if self.is_depthwise else matrix).reshape(self.stored_weights.shape)

    def bias(self) -> Array:
        channels = self.stored_weights.shape[self.axis]
        return real_value(self.stored_bias).ravel() if self.stored_bias else np.zeros(channels, np.float32)

    def operands(
        self, source: Tensor, weights: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor | None, ...]:
        """The node's inputs, with these in place of its own."""
        inputs = dict(enumerate(self.node.inputs))
        for position, tensor in zip(_OPERANDS[self.node.op], (source, weights, bias), strict=True):
            if position is not None and tensor:
                inputs[position] = tensor
        return tuple(inputs[position] for position in sorted(inputs))

    def window(self, height: int, width: int) -> tuple[Axis, Axis]:
        """Of a convolution, on an input of that size."""
        options, (_, rows, columns, _) = self.node.options, self.stored_weights.shape
        return (
            Axis(height, rows, options.stride_h, options.dilation_h_factor, options.padding),
            Axis(width, columns, options.stride_w, options.dilation_w_factor, options.padding),
        )


def find_layers(graph: Subgraph) -> list[Layer]:
    """Those in float32, fp16 or uint8, in the order in which they run."""
    return [layer for node in graph.nodes if node.op in _OPERANDS and (layer := _layer(graph, node))]


def _layer(graph: Subgraph, node: Node) -> Layer | None:
    source, weights, bias = (None if n is None else node.optional_input(n) for n in _OPERANDS[node.op])
    if not (source and weights and (stored := stored_constant(graph, weights))) or source.is_constant:
        return None
    layer = Layer(node, stored, bias and stored_constant(graph, bias))
    if layer.is_table:
        is_rows = stored.rank == 2 and not node.options.fields.get("axis")
        is_fit = is_rows and stored.size >= _LEAST_TABLE and weights.dtype is DType.FLOAT32
    else:
        options = node.options.fields
        is_fit = (
            all(is_convertible(tensor) for tensor in (source, weights, node.output))
            and source.dtype is weights.dtype is node.output.dtype
            and bool(bias) == bool(layer.stored_bias)
            and options.get("fused_activation_function", Activation.NONE) in CLAMPS
            and not options.get("weights_format")
            and not stored_constant(graph, source)
        )
    values = [real_value(each) for each in (stored, layer.stored_bias) if each] if is_fit else []
    return layer if is_fit and all(each.size and math.isfinite(each.sum()) for each in values) else None


def is_convertible(tensor: Tensor) -> bool:
    """Whether it has an int8 form."""
    is_uint8 = tensor.dtype is DType.UINT8 and is_quantized(tensor)
    return (tensor.dtype is DType.FLOAT32 or is_uint8) and not tensor.is_variable


def stored_constant(graph: Subgraph, tensor: Tensor) -> Tensor | None:
    """The constant that it is, or is unpacked from with no loss."""
    while (node := graph.producer(tensor)) and node.op in (Op.DEQUANTIZE, Op.DENSIFY):
        if (tensor := node.input(0)).dtype.numpy.kind != "f":
            return None
    return tensor if tensor.is_constant else None


def real_value(constant: Tensor) -> Array:
    return to_real(constant.value(), constant).astype(np.float32, copy=False)
