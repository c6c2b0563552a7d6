"""Kernels that plan for a layout give the same answer in each, at sizes on both sides of their thresholds."""

import numpy as np
import pytest

from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import find_kernel
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder

SHAPES = [(1, 5, 6, 3), (2, 40, 56, 6)]
LARGEST = np.finfo(np.float32).max


def results(graph, x):
    """Of the graph's one node, for an interleaved input, a planar one and a strided one."""
    model = graph.model(graph.nodes[0].output)
    (node,) = model.subgraphs[0].nodes
    invoke = find_kernel(node).prepare(node, Context(model, model.subgraphs[0]))
    planar = np.ascontiguousarray(x.transpose(3, 0, 1, 2)).transpose(1, 2, 3, 0)
    with np.errstate(all="ignore"):
        return [
            invoke(given, *(tensor.value() for tensor in node.inputs[1:]))
            for given in (x, planar, x.repeat(2, axis=2)[:, :, ::2], x)
        ]


def with_special_values(shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    x[0, 0, :4] = np.float32([[np.nan], [np.inf], [-np.inf], [0]])
    return x


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("slopes", [[0.1, 0.5, 1], [-0.5, 0, 2], [0.5, np.inf, 2]], ids=str)
def test_prelu(shape, slopes):
    graph, x, slopes = GraphBuilder(), with_special_values(shape), np.resize(np.float32(slopes), shape[3])
    graph.op(Op.PRELU, [graph.input(shape), graph.constant(slopes.reshape(1, 1, -1))])
    with np.errstate(all="ignore"):
        expected = np.where(x >= 0, x, x * slopes)
    for result in results(graph, x):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_subtracting_a_value_per_channel_clamps_infinities(shape):
    graph, x, means = GraphBuilder(), with_special_values(shape), np.arange(shape[3], dtype=np.float32)
    graph.op(Op.SUB, [graph.input(shape), graph.constant(means)])
    for result in results(graph, x):
        np.testing.assert_array_equal(result, (x - means).clip(-LARGEST, LARGEST))


@pytest.mark.parametrize("shape", SHAPES)
def test_pad_fills_every_margin_with_the_zero_point(shape):
    graph, margins = GraphBuilder(), [[0, 1], [1, 0], [2, 3], [0, 4]]
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    expected = np.pad(x, margins, constant_values=7)
    source = graph.input(shape, DType.INT8, Quantization.of(0.5, 7))
    graph.op(Op.PAD, [source, graph.constant(margins)], expected.shape)
    for result in results(graph, x):
        np.testing.assert_array_equal(result, expected)


def test_a_table_keeps_a_map_planar():
    graph, x = GraphBuilder(), np.random.default_rng(0).integers(-128, 128, SHAPES[1], np.int8)
    graph.op(Op.HARD_SWISH, [graph.input(x.shape, DType.INT8, Quantization.of(0.05))])
    interleaved, planar, *_ = results(graph, x)
    np.testing.assert_array_equal(planar, interleaved)
    assert planar.transpose(3, 0, 1, 2).flags.c_contiguous
