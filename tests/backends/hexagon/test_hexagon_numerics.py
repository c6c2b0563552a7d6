import numpy as np
import pytest

from delegatebench.model import Activation, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.numerics import output_of


def scaling(scales, weights, bias, output, activation=Activation.NONE, dtype=DType.INT8):
    """A convolution from one channel of whole numbers to one channel per scale."""
    graph, count = GraphBuilder(), len(scales)
    operands = [
        graph.input([1, 1, 128, 1], dtype, Quantization.of(1)),
        graph.constant(np.reshape(weights, (count, 1, 1, 1)), dtype, Quantization.of(scales)),
        graph.constant(bias, DType.INT32, Quantization.of(scales)),
    ]
    options = {"stride_h": 1, "stride_w": 1, "fused_activation_function": activation}
    return graph.model(graph.op(Op.CONV_2D, operands, [1, 1, 128, count], dtype, output, **options))


def on_hexagon_and_cpu(model):
    (source,) = model.subgraphs[0].inputs
    ramp = [np.arange(128).astype(source.dtype.numpy).reshape(source.shape)]
    found = output_of(model, ramp, "hexagon", partitioning={"min_nodes_per_partition": 1})
    return np.int32(found).reshape(128, -1), np.int32(output_of(model, ramp, "cpu")).reshape(128, -1)


def test_ordinary_channel_scales_change_nothing():
    np.testing.assert_array_equal(
        *on_hexagon_and_cpu(scaling([0.5, 0.01], [1, -90], [7, -300], Quantization.of(1)))
    )


def test_a_tiny_channel_scale_is_raised_and_its_bias_keeps_its_value():
    found, expected = on_hexagon_and_cpu(scaling([1, 2**-14], [1, 64], [0, 5 << 14], Quantization.of(1)))
    assert (found[0, 1], expected[0, 1]) == (5, 5)
    assert (found[96, 1], expected[96, 1]) == (5 + 96 * 64 // 1024, 5)


def test_a_small_bias_is_lost_beside_a_huge_one():
    found, expected = on_hexagon_and_cpu(scaling([1, 2**-9], [0, 0], [2**24, 8], Quantization.of(2**-9)))
    assert (found[0, 1], expected[0, 1]) == (0, 8)


@pytest.mark.parametrize(("dtype", "lowest"), [(DType.UINT8, 0), (DType.INT8, -128)])
def test_relu6_is_computed_over_its_own_range_and_then_requantized(dtype, lowest):
    """Steps of 6/255 land on every sixth step of an output that ends at 1."""
    model = scaling([1 / 255], [1], [0], Quantization.of(1 / 255, lowest), Activation.RELU6, dtype)
    found, expected = on_hexagon_and_cpu(model)
    assert (expected - lowest).ravel().tolist() == list(range(128))
    assert set((found - lowest).ravel()) == set(range(0, 128, 6))
    assert np.abs(found - expected).max() == 3


def test_a_range_that_nearly_matches_is_not_requantized():
    model = scaling([12 / 255], [1], [0], Quantization.of(6.009 / 255, -128), Activation.RELU6)
    assert on_hexagon_and_cpu(model)[0].ravel().tolist() == list(range(-128, 128, 2))
    model = scaling([12 / 255], [1], [0], Quantization.of(6.02 / 255, -128), Activation.RELU6)
    assert on_hexagon_and_cpu(model)[0].max() == 125


def test_mul_keeps_the_whole_product_and_is_clamped_only_by_its_range():
    graph = GraphBuilder()
    x = graph.input([1, 128], DType.INT8, Quantization.of(1))
    squares = graph.op(
        Op.MUL, [x, x], None, None, Quantization.of(1), fused_activation_function=Activation.RELU6
    )
    found, expected = on_hexagon_and_cpu(graph.model(squares))
    assert found.ravel().tolist() == [min(n * n, 127) for n in range(128)]
    assert expected.max() == 6
