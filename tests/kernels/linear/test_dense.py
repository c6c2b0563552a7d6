import numpy as np
import pytest

from delegatebench.errors import UnsupportedOpError
from delegatebench.model import Activation, BlockQuantization, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.layers import SCHEMES, LayerCase, block_sparse
from tests.support.reference import assert_matches_reference, numpy_session, random_inputs
from tests.support.single_ops import pick


@pytest.mark.parametrize("scheme", SCHEMES)
def test_fully_connected_matches_the_reference(scheme):
    rng = np.random.default_rng(1)
    for _ in range(20):
        depth, lead = pick(rng, [4, 8, 36, 200]), rng.integers(1, 9, rng.integers(0, 4))
        constant = SCHEMES[scheme].weights.bits < 8 or rng.random() < 0.8
        case = LayerCase(rng, scheme, (*lead, depth), (rng.integers(1, 40), depth), constant=constant)
        case.check(
            Op.FULLY_CONNECTED,
            [case.x, case.weights, pick(rng, [case.bias, case.bias, None])],
            keep_num_dims=pick(rng, [False, True]),
            asymmetric_quantize_inputs=pick(rng, [False, True]),
        )


@pytest.mark.parametrize("activation", [Activation.TANH, Activation.SIGN_BIT])
def test_the_dynamic_range_kernel_applies_activations_that_are_not_clamps(activation):
    case = LayerCase(np.random.default_rng(2), "dynamic", (3, 8), (9, 8))
    case.check(Op.FULLY_CONNECTED, fused_activation_function=activation)


def test_halves_round_away_from_zero():
    graph = GraphBuilder()
    x = graph.input((6, 1), DType.INT8, Quantization.of(1.0))
    weights = graph.constant(np.ones((1, 1), np.int8), quantization=Quantization.of(0.5))
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [x, weights]))
    inputs = [np.array([[-5], [-3], [-1], [1], [3], [5]], np.int8)]
    assert numpy_session(model).run(inputs)[0].ravel().tolist() == [-3, -2, -1, 1, 2, 3]
    assert_matches_reference(model, inputs)


@pytest.mark.parametrize("scheme", ["float32", "int8", "int8-per-tensor", "dynamic"])
def test_block_sparse_weights_match_the_reference(scheme):
    rng = np.random.default_rng(3)
    case = LayerCase(rng, scheme, (200, 64), (24, 64))
    weights = block_sparse(case.graph, rng, case.weights)
    case.check(Op.FULLY_CONNECTED, [case.x, weights, case.bias], fused_activation_function=Activation.NONE)


def blockwise_model(steps, scales, zero_point):
    graph = GraphBuilder()
    zero_points = (
        -1 if zero_point is None else graph.constant(np.full(scales.shape, zero_point, np.int32)).index
    )
    blocks = BlockQuantization(graph.constant(scales).index, zero_points, 32)
    weights = graph.constant(steps, DType.INT4, block_quantization=blocks)
    return graph.model(graph.op(Op.FULLY_CONNECTED, [graph.input((2, 96)), weights, None], (2, 8)))


def test_asymmetric_blocks_are_named_as_lacking():
    with pytest.raises(UnsupportedOpError, match="zero points other than 0"):
        numpy_session(blockwise_model(np.ones((8, 96), np.int8), np.ones((8, 3), np.float16), 1))


@pytest.mark.parametrize("zero_point", [None, 0])
def test_blockwise_weights_have_a_scale_per_block(zero_point):
    rng = np.random.default_rng(4)
    steps, scales = rng.integers(-8, 8, (8, 96), np.int8), rng.uniform(0.1, 1, (8, 3)).astype(np.float16)
    model = blockwise_model(steps, scales, zero_point)
    (x,) = random_inputs(rng, model)
    expected = x @ (steps * scales.astype(np.float64).repeat(32, axis=1)).T
    np.testing.assert_allclose(numpy_session(model).run([x])[0], expected, atol=0.01 * np.abs(expected).max())


@pytest.mark.parametrize("batch", [1, 4])
def test_shuffled_weights_match_the_reference(batch):
    rng, graph = np.random.default_rng(5), GraphBuilder()
    x = graph.input((batch, 48), DType.UINT8, Quantization.of(2**-7, 128))
    weights = graph.constant(rng.integers(0, 256, (12, 48), np.uint8), None, Quantization.of(0.0103, 128))
    bias = graph.constant(rng.integers(-999, 999, 12, np.int32), None, Quantization.of(0.0103 * 2**-7))
    outputs = [
        graph.tensor((batch, 12), DType.INT16, Quantization.of(2**-12)),
        graph.tensor(x.shape, x.dtype),
    ]
    graph.node(Op.FULLY_CONNECTED, [x, weights, bias], outputs, weights_format=1)
    model = graph.model(*outputs)
    assert_matches_reference(model, random_inputs(rng, model))
