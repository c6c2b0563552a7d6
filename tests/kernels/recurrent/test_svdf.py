import numpy as np
import pytest

import delegatebench as db
from delegatebench.errors import UnsupportedOpError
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


def with_int8_state(zero_point):
    """Two filters of memory 2 over one input. The features are twice and a quarter of it."""
    graph = GraphBuilder()
    inputs = [
        graph.input((1, 1), DType.INT8, Quantization.of(1, 3)),
        graph.constant([[8], [1]], DType.INT8, Quantization.of(0.25)),
        graph.constant([[1, 2], [-3, 4]], DType.INT8, Quantization.of(1)),
        graph.constant([8, 0], DType.INT32, Quantization.of(1)),
        graph.tensor((1, 4), DType.INT8, Quantization.of(1, zero_point), is_variable=True),
    ]
    options = {"fused_activation_function": Activation.RELU, "rank": 1}
    return graph.model(graph.op(Op.SVDF, inputs, (1, 2), DType.INT8, Quantization.of(4, -5), **options))


@pytest.mark.parametrize(("zero_point", "saturated"), [(0, 127), (-21, 148), (39, 88)])
def test_tflite_micros_int8_state_has_a_zero_point_and_saturates(zero_point, saturated):
    with db.Session(with_int8_state(zero_point), db.load_config("cpu")) as session:
        outputs = [session.run([np.int8([[x + 3]])])[0].tolist() for x in (16, 96)]
    assert outputs[0] == [[(2 * 32 + 8) // 4 - 5, 4 * 4 // 4 - 5]]
    assert outputs[1] == [[(32 + 2 * saturated + 8 + 2) // 4 - 5, (-3 * 4 + 4 * 24) // 4 - 5]]


def test_litert_is_not_left_to_read_an_int8_state_as_int16():
    with pytest.raises(UnsupportedOpError, match="would read the int8 state of node 0"):
        db.Session(with_int8_state(0), db.load_config("xnnpack"), "litert")
