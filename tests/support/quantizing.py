"""A small post-training quantizer, for making models with a known right answer."""

from dataclasses import replace

import numpy as np

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.engines.numpy.engine import NumpyEngine
from delegatebench.model import BlockQuantization, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder

WEIGHTED = {Op.CONV_2D: 0, Op.DEPTHWISE_CONV_2D: 3, Op.FULLY_CONNECTED: 0}  # With the channels' axis.
SCALE_KEEPERS = (Op.RESHAPE, Op.TRANSPOSE, Op.MAX_POOL_2D)
BLOCK = 32


def calibrate(model, samples):
    """The lowest and highest value of each tensor, by index."""
    engine, ranges = NumpyEngine(Binding(model, db.load_config("cpu"))), {}
    (source,) = model.subgraphs[0].inputs
    for sample in samples:
        value = sample.reshape(source.shape).astype(np.float32)
        for index, values in ({source.index: value} | engine.replay([value], {})).items():
            low, high = ranges.get(index, (0, 0))
            ranges[index] = min(low, float(values.min())), max(high, float(values.max()))
    return ranges


def quantized(model, ranges=None, *, scheme="int8", rename=False, float_ends=False, change_weights=None):
    """The schemes are int8, int16, dynamic, weight_only and blockwise.

    `change_weights` maps a node's index to a function of its float weights.
    """
    source, graph, made = model.subgraphs[0], GraphBuilder(), {}
    dtype = {"int8": DType.INT8, "int16": DType.INT16}.get(scheme)

    def named(tensor):
        return None if rename else tensor.name

    def affine(low, high):
        if dtype is DType.INT16:
            return Quantization.of(max(-low, high, 1e-9) / 32767)
        scale = max(high - low, 1e-9) / 255
        return Quantization.of(scale, round(-128 - low / scale))

    def operand(tensor):
        if not tensor.is_constant:
            return made[tensor]
        value = tensor.value()
        if not dtype or tensor.dtype is not DType.FLOAT32:
            return graph.constant(value, name=named(tensor))
        scale = affine(min(0, value.min()), max(0, value.max()))
        steps = np.round(value / scale.scales[0]) + scale.zero_points[0]
        limits = np.iinfo(dtype.numpy)
        return graph.constant(steps.clip(limits.min, limits.max), dtype, scale, name=named(tensor))

    def weights_and_bias(node, data):
        weights, bias, axis = node.input(1).value(), node.input(2).value(), WEIGHTED[node.op]
        weights = (change_weights or {}).get(node.index, np.asarray)(weights)
        if scheme == "blockwise":
            if node.op is not Op.FULLY_CONNECTED or weights.shape[1] % BLOCK:
                return graph.constant(weights), graph.constant(bias)
            scales = (np.abs(weights).reshape(len(weights), -1, BLOCK).max(2) / 7).astype(np.float16)
            blocks = BlockQuantization(graph.constant(scales).index, -1, BLOCK)
            steps = np.round(weights / scales.repeat(BLOCK, 1)).clip(-8, 7)
            return graph.constant(steps, DType.INT4, block_quantization=blocks), graph.constant(bias)
        others = tuple(other for other in range(weights.ndim) if other != axis)
        scales = np.maximum(np.abs(weights).max(others, keepdims=True), 1e-9) / 127
        stored = graph.constant(
            np.round(weights / scales), DType.INT8, Quantization.of(scales.ravel(), axis=axis)
        )
        if scheme == "weight_only":
            stored = graph.op(Op.DEQUANTIZE, [stored], dtype=DType.FLOAT32)
        if not dtype:
            return stored, graph.constant(bias)
        scales = scales.ravel() * data.scale
        wide = DType.INT32 if dtype is DType.INT8 else DType.INT64
        return stored, graph.constant(
            np.round(bias / scales).clip(-(2**30), 2**30), wide, Quantization.of(scales)
        )

    for tensor in source.inputs:
        scale = dtype and affine(*ranges[tensor.index])
        if dtype and not float_ends:
            made[tensor] = graph.input(tensor.shape, dtype, scale, name=named(tensor))
        else:
            made[tensor] = graph.input(tensor.shape, name=named(tensor))
            if dtype:
                made[tensor] = graph.op(Op.QUANTIZE, [made[tensor]], None, dtype, scale)
    for node in source.nodes:
        if node.op in WEIGHTED:
            inputs = [made[node.input(0)], *weights_and_bias(node, made[node.input(0)])]
        else:
            inputs = list(map(operand, node.inputs))
        scale = None
        if dtype and node.op in SCALE_KEEPERS:
            scale = inputs[0].quantization
        elif dtype and node.op in (Op.SOFTMAX, Op.LOGISTIC):
            scale = Quantization.of(1 / 256, -128) if dtype is DType.INT8 else Quantization.of(1 / 32768)
        elif dtype:
            scale = affine(*ranges[node.output.index])
        made[node.output] = graph.tensor(
            node.output.shape, dtype or DType.FLOAT32, scale, name=named(node.output)
        )
        graph.nodes.append(
            replace(
                node, index=len(graph.nodes), inputs=tuple(inputs), outputs=(made[node.output],), stored=None
            )
        )
    outputs = [made[tensor] for tensor in source.outputs]
    if dtype and float_ends:
        outputs = [graph.op(Op.DEQUANTIZE, [tensor], dtype=DType.FLOAT32) for tensor in outputs]
    return graph.model(*outputs)
