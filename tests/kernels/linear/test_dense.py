from dataclasses import replace

import numpy as np
import pytest

from delegatebench.errors import UnsupportedOpError
from delegatebench.model import Activation, BlockQuantization, DType, Op, Quantization, Sparsity
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.sparsity import SparseDimension
from tests.support.layers import SCHEMES, LayerCase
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
    kept = rng.random((24, 4)) < 0.6
    segments = np.concatenate([[0], kept.sum(axis=1).cumsum()]).astype(np.int32)
    columns = SparseDimension(segments=segments, indices=kept.nonzero()[1].astype(np.int32))
    sparsity = Sparsity((0, 1, 2), (1,), (SparseDimension(24), columns, SparseDimension(16)))
    stored = memoryview(case.weights.value().reshape(24, 4, 16)[kept].tobytes())
    weights = case.graph.tensors[case.weights.index] = replace(case.weights, sparsity=sparsity, data=stored)
    case.check(Op.FULLY_CONNECTED, [case.x, weights, case.bias], fused_activation_function=Activation.NONE)


def test_blockwise_weights_have_a_scale_per_block():
    rng, graph = np.random.default_rng(4), GraphBuilder()
    steps, scales = rng.integers(-8, 8, (8, 96), np.int8), rng.uniform(0.1, 1, (8, 3)).astype(np.float16)
    blocks = BlockQuantization(graph.constant(scales).index, -1, 32)
    weights = graph.constant(steps, DType.INT4, block_quantization=blocks)
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [graph.input((2, 96)), weights, None], (2, 8)))
    (x,) = random_inputs(rng, model)
    expected = x @ (steps * scales.astype(np.float64).repeat(32, axis=1)).T
    np.testing.assert_allclose(numpy_session(model).run([x])[0], expected, atol=0.01 * np.abs(expected).max())


def test_shuffled_weights_are_named_as_lacking():
    case = LayerCase(np.random.default_rng(5), "uint8", (1, 16), (4, 16))
    with pytest.raises(UnsupportedOpError, match="shuffled weights"):
        numpy_session(case.model(Op.FULLY_CONNECTED, weights_format=1))
