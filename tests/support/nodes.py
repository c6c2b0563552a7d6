"""Describing a model of one node in a line: `node(Op.ADD, [i8, i8(4).stored])`."""

from dataclasses import dataclass, field, replace

import numpy as np
from flatbuffers import flexbuffers

from delegatebench.model import BlockQuantization, DType, Op, Padding, Quantization
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.options import absent_options


@dataclass(frozen=True)
class Operand:
    """A tensor. With a value it is constant; with `stored_as` too, a DEQUANTIZE of one."""

    shape: tuple = (1, 8, 8, 4)
    dtype: DType = DType.FLOAT32
    scale: object = None
    zero: object = 0
    axis: int = 0
    value: object = None
    stored_as: DType | None = None
    block: int = 0

    def __call__(self, *shape):
        return self.but(shape=shape)

    def but(self, **changes):
        return replace(self, **changes)

    def scaled(self, scale, zero=0, axis=0):
        """None removes the quantization, and a list makes it per channel."""
        return self.but(scale=scale, zero=zero, axis=axis)

    def holding(self, value):
        return self.but(shape=np.shape(value), value=value)

    @property
    def stored(self):
        """A constant of ones."""
        return self.but(value=1)

    @property
    def quantization(self):
        return None if self.scale is None else Quantization.of(self.scale, self.zero, self.axis)

    def add_to(self, graph):
        if self.value is None:
            return graph.input(self.shape, self.dtype, self.quantization)
        value = np.broadcast_to(self.value, self.shape)
        if self.stored_as is not None:
            half_steps = None if self.stored_as is DType.FLOAT16 else Quantization.of(0.5)
            stored = graph.constant(value, self.stored_as, half_steps)
            return graph.op(Op.DEQUANTIZE, [stored], dtype=self.dtype, quantization=self.quantization)
        if self.block:
            scales = graph.constant(np.ones((self.shape[0], self.shape[1] // self.block), np.float16))
            blocks = BlockQuantization(scales.index, -1, self.block)
            return graph.constant(value, self.dtype, block_quantization=blocks)
        return graph.constant(value, self.dtype, self.quantization)


bf16, f16, f32, f64, i32, i64, boolean = (
    Operand(dtype=DType[name])
    for name in ("BFLOAT16", "FLOAT16", "FLOAT32", "FLOAT64", "INT32", "INT64", "BOOL")
)
i2, i4, i8, u8, i16 = (
    Operand(dtype=DType[name], scale=0.5) for name in ("INT2", "INT4", "INT8", "UINT8", "INT16")
)
ints = i32.holding


@dataclass
class OneNode:
    kind: object
    inputs: list  # None for an omitted one.
    outputs: list
    options: dict = field(default_factory=dict)
    no_options: bool = False  # As in a file that stores none, which differs from storing the defaults.
    settings: dict = field(default_factory=dict)  # The options of the backend that judges it.
    repeats_input: bool = False  # Its first tensor is its second too.

    def under(self, **settings):
        return replace(self, settings=settings)

    def graph(self):
        """The node is the last."""
        graph = GraphBuilder()
        inputs = [operand and operand.add_to(graph) for operand in self.inputs]
        if self.repeats_input:
            inputs[1] = inputs[0]
        outputs = [graph.tensor(out.shape, out.dtype, out.quantization) for out in self.outputs]
        added = graph.node(self.kind, inputs, outputs, **self.options)
        if self.no_options:
            graph.nodes[-1] = replace(added, options=absent_options(added.op))
        return graph

    def model(self):
        graph = self.graph()
        last = graph.nodes[-1]
        if last.op is not Op.STABLEHLO_COMPOSITE or not last.options.decomposition_subgraph_index:
            return graph.model(*last.outputs)
        body = GraphBuilder("decomposition")
        for tensor in last.inputs:
            body.input(tensor.shape, tensor.dtype, tensor.quantization)
        zeros = [body.constant(np.zeros(t.shape), t.dtype, t.quantization) for t in last.outputs]
        results = [body.op(Op.ZEROS_LIKE, [tensor]) for tensor in zeros]
        return assemble([graph.subgraph(*last.outputs), body.subgraph(*results, index=1)])


def node(kind, inputs, *outputs, no_options=False, **options):
    """Without `outputs`, there is one, like the first input."""
    return OneNode(kind, list(inputs), list(outputs) or [inputs[0].but(value=None)], options, no_options)


def composite(name, inputs, *outputs, **attributes):
    """Its decomposition gives zeros."""
    encoded = bytes(flexbuffers.Dumps(attributes))
    options = {"name": name, "decomposition_subgraph_index": 1, "composite_attributes": encoded}
    return node(Op.STABLEHLO_COMPOSITE, inputs, *outputs, **options)


def conv(x, filter, bias, y=None, *, op=Op.CONV_2D, **options):
    defaults = {"stride_h": 1, "stride_w": 1, "padding": Padding.SAME}
    if op is Op.DEPTHWISE_CONV_2D:
        defaults["depth_multiplier"] = 1
    return node(op, [x, filter, bias], y or x, **defaults | options)


def pool(op, x, y=None, **options):
    defaults = {"stride_h": 1, "stride_w": 1, "filter_height": 2, "filter_width": 2, "padding": Padding.SAME}
    return node(op, [x], y or x, **defaults | options)
