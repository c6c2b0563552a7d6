"""Describing a model of one node in a line, to put to a delegate's rules."""

from dataclasses import dataclass, field, replace

import numpy as np

import delegatebench as db
from delegatebench.backends.rules import Scope
from delegatebench.model import BlockQuantization, DType, Op, Padding, Quantization
from delegatebench.model.builder import GraphBuilder

F32, F16, I32, I64 = DType.FLOAT32, DType.FLOAT16, DType.INT32, DType.INT64
I16, I8, U8, I4, I2 = DType.INT16, DType.INT8, DType.UINT8, DType.INT4, DType.INT2
IMAGE = (1, 4, 4, 4)


@dataclass(frozen=True)
class T:
    """A tensor. With a value it is constant; with `stored_as`, a DEQUANTIZE of one."""

    shape: tuple = IMAGE
    dtype: DType = F32
    scale: object = None
    zero: object = 0
    axis: int = 0
    value: object = None
    stored_as: DType | None = None
    block: int = 0

    def but(self, **changes):
        return replace(self, **changes)


def q(shape=IMAGE, dtype=I8, scale=0.5, **fields):
    return T(shape, dtype, scale, **fields)


def weights(shape, dtype=F32, scale=None, **fields):
    return T(shape, dtype, scale, value=1, **fields)


def ints(value, dtype=I32):
    return T(np.shape(value), dtype, value=value)


@dataclass
class Case:
    kind: object
    inputs: list
    outputs: list
    options: dict = field(default_factory=dict)

    def model(self):
        graph = GraphBuilder()
        inputs = [tensor and _input(graph, tensor) for tensor in self.inputs]
        outputs = [graph.tensor(t.shape, t.dtype, _quantization(t)) for t in self.outputs]
        graph.node(self.kind, inputs, outputs, **self.options)
        return graph.model(*outputs)


def node(kind, inputs, outputs=None, **options):
    """Without `outputs`, there is one, like the first input."""
    return Case(kind, inputs, outputs or [inputs[0].but(value=None)], options)


def conv(x, filter, bias, y=None, *, op=Op.CONV_2D, **options):
    defaults = {"stride_h": 1, "stride_w": 1, "padding": Padding.SAME}
    if op is Op.DEPTHWISE_CONV_2D:
        defaults["depth_multiplier"] = 1
    return node(op, [x, filter, bias], [y or x], **defaults | options)


def pool(op, x, y=None, **options):
    defaults = {"stride_h": 1, "stride_w": 1, "filter_height": 2, "filter_width": 2, "padding": Padding.SAME}
    return node(op, [x], [y or x], **defaults | options)


def verdict(model, backend, **options):
    """Of the model's last node."""
    config = db.load_config({"backend": backend, "options": options})
    graph = model.subgraphs[0]
    return config.delegate.rules.judge(graph.nodes[-1], Scope(model, graph, config.options))


def broken_rules(case, backend, **options):
    """Refusals, or else cautions, without the backend's prefix."""
    found = verdict(case.model(), backend, **options)
    return [reason.rule.removeprefix(f"{backend}.") for reason in found.refusals + found.cautions]


def _quantization(tensor):
    return None if tensor.scale is None else Quantization.of(tensor.scale, tensor.zero, tensor.axis)


def _input(graph, tensor):
    if tensor.value is None:
        return graph.input(tensor.shape, tensor.dtype, _quantization(tensor))
    value = np.broadcast_to(tensor.value, tensor.shape)
    if tensor.stored_as is not None:
        stored = graph.constant(
            value, tensor.stored_as, None if tensor.stored_as is F16 else Quantization.of(0.5)
        )
        return graph.op(Op.DEQUANTIZE, [stored], dtype=tensor.dtype, quantization=_quantization(tensor))
    if tensor.block:
        scales = graph.constant(np.ones((tensor.shape[0], tensor.shape[1] // tensor.block), np.float16))
        return graph.constant(
            value, tensor.dtype, block_quantization=BlockQuantization(scales.index, -1, tensor.block)
        )
    return graph.constant(value, tensor.dtype, _quantization(tensor))
