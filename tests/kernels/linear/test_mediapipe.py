"""The reference kernels lack these ops, so builtin ops and worked examples stand in."""

import struct

import numpy as np
import pytest

from delegatebench.errors import DelegateBenchError
from delegatebench.model import Activation, Op, Padding
from delegatebench.model.builder import GraphBuilder
from tests.support.layers import LayerCase
from tests.support.reference import numpy_session, random_inputs, reference_runner

TWO_BY_TWO = struct.pack("<10i", 1, 2, 2, 2, 2, 0, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("padding", "taps", "extents"),
    [(Padding.SAME, 2, (8, 14)), (Padding.SAME, 4, (8, 14)), (Padding.VALID, 3, (9, 15))],
)
def test_transpose_conv_bias_is_a_transposed_convolution(padding, taps, extents):
    custom, builtin = (
        LayerCase(np.random.default_rng(1), "float32", (1, 4, 5, 3), (2, taps, taps, 3)) for _ in range(2)
    )
    operands, options = [custom.x, custom.weights, custom.bias], struct.pack("<3i", padding + 1, 3, 2)
    shape = (1, *extents, 2)
    model = custom.graph.model(
        custom.graph.op("Convolution2DTransposeBias", operands, shape, custom_options=options)
    )
    twin = builtin.model(
        Op.TRANSPOSE_CONV,
        [builtin.graph.constant(shape), builtin.weights, builtin.x, builtin.bias],
        padding=padding,
        stride_h=2,
        stride_w=3,
        fused_activation_function=Activation.NONE,
    )
    inputs = random_inputs(custom.rng, model)
    np.testing.assert_allclose(
        numpy_session(model).run(inputs)[0], reference_runner(twin)(inputs)[0], atol=1e-5
    )


def test_unpooling_puts_each_maximum_back_and_the_first_of_equals_wins():
    graph = GraphBuilder()
    x, pooled, indices = graph.input((1, 2, 5, 1)), graph.tensor((1, 1, 3, 1)), graph.tensor((1, 1, 3, 1))
    graph.node("MaxPoolingWithArgmax2D", [x], [pooled, indices], custom_options=TWO_BY_TWO)
    spread = graph.op("MaxUnpooling2D", [pooled, indices], (1, 2, 6, 1), custom_options=TWO_BY_TWO)
    image = np.array([[1, 7, 5, 5, -4], [7, 2, 5, 6, -3]], np.float32).reshape(x.shape)
    largest, chosen, restored = numpy_session(graph.model(pooled, indices, spread)).run([image])
    assert largest.ravel().tolist() == [7, 6, -3]
    assert chosen.astype(int).ravel().tolist() == [1, 3, 2]
    assert restored.reshape(2, 6).tolist() == [[0, 7, 0, 0, 0, 0], [0, 0, 0, 6, -3, 0]]


def test_an_index_outside_the_window_names_the_node():
    graph = GraphBuilder()
    operands = [graph.input((1, 1, 1, 1)) for _ in range(2)]
    model = graph.model(graph.op("MaxUnpooling2D", operands, (1, 2, 2, 1), custom_options=TWO_BY_TWO))
    with pytest.raises(DelegateBenchError, match=r"node 0 \(MaxUnpooling2D.*within a window"):
        numpy_session(model).run([np.full((1, 1, 1, 1), 4, np.float32)] * 2)
