import numpy as np
import pytest

from delegatebench.model import Activation, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.recurrent import coin, int8_quantization, int32_bias, weights
from tests.support.reference import assert_matches_reference, random_inputs


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT8, DType.UINT8])
def test_float_and_hybrid(dtype, seed):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    batch, width, units, rank, memory = map(int, rng.integers(1, 6, 5))
    inputs = [
        graph.input((batch, width)),
        *(weights(graph, rng, (units * rank, columns), dtype) for columns in (width, memory)),
        weights(graph, rng, units) if coin(rng) else None,
        graph.tensor((batch, memory * units * rank), is_variable=True),
    ]
    options = {"fused_activation_function": Activation(seed), "asymmetric_quantize_inputs": coin(rng)}
    model = graph.model(graph.op(Op.SVDF, inputs, (batch, units), rank=rank, **options))
    assert_matches_reference(model, random_inputs(rng, model), calls=6)


@pytest.mark.parametrize("seed", range(10))
def test_integer(seed):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    batch, width, units, rank, memory = map(int, rng.integers(1, 6, 5))
    inputs = [
        graph.input((batch, width), DType.INT8, int8_quantization(rng)),
        weights(graph, rng, (units * rank, width), DType.INT8),
        weights(graph, rng, (units * rank, memory), DType.INT16),
        int32_bias(graph, rng, units, 10**6) if coin(rng) else None,
        graph.tensor((batch, memory * units * rank), DType.INT16, Quantization.of(2e-4), is_variable=True),
    ]
    options = {"fused_activation_function": Activation.RELU, "rank": rank}
    model = graph.model(
        graph.op(Op.SVDF, inputs, (batch, units), DType.INT8, int8_quantization(rng), **options)
    )
    assert_matches_reference(model, random_inputs(rng, model), calls=6)
