import numpy as np
import pytest

from delegatebench.model import Activation, DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.recurrent import coin, sequence_shape, weights
from tests.support.reference import assert_matches_reference, random_inputs

WEIGHT_TYPES = [DType.FLOAT32, DType.INT8, DType.UINT8]


def layer(graph, rng, dtype, batch, units):
    matrices = [weights(graph, rng, (units, columns), dtype) for columns in (5, units)]
    return [*matrices, weights(graph, rng, units), graph.tensor((batch, units), is_variable=True)]


@pytest.mark.parametrize("activation", Activation)
@pytest.mark.parametrize("dtype", WEIGHT_TYPES)
@pytest.mark.parametrize("op", [Op.RNN, Op.UNIDIRECTIONAL_SEQUENCE_RNN])
def test_one_way(op, dtype, activation):
    graph, rng = GraphBuilder(), np.random.default_rng(activation)
    options = {} if op is Op.RNN else {"time_major": coin(rng)}
    shape = sequence_shape(4, 2, 5, **options) if options else (2, 5)
    options |= {"fused_activation_function": activation, "asymmetric_quantize_inputs": coin(rng)}
    inputs = [graph.input(shape), *layer(graph, rng, dtype, 2, 7)]
    model = graph.model(graph.op(op, inputs, (*shape[:-1], 7), **options))
    assert_matches_reference(model, random_inputs(rng, model), calls=3)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("dtype", WEIGHT_TYPES[:2])
def test_both_ways(dtype, seed):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    options = {name: coin(rng) for name in ("time_major", "merge_outputs", "asymmetric_quantize_inputs")}
    shape, aux = sequence_shape(4, 2, 5, options["time_major"]), ["none", "weighted", "backward"][seed % 3]
    if dtype is DType.INT8:  # The runtime crashes on merged symmetric batches.
        options["asymmetric_quantize_inputs"] |= options["merge_outputs"]
    inputs = [graph.input(shape), *layer(graph, rng, dtype, 2, 7), *layer(graph, rng, dtype, 2, 7)]
    inputs += [None if aux == "none" else graph.input(shape)]
    inputs += [weights(graph, rng, (7, 5), dtype) if aux == "weighted" else None for _ in range(2)]
    outputs = [graph.tensor((*shape[:2], width)) for width in ([14] if options["merge_outputs"] else [7, 7])]
    graph.node(
        Op.BIDIRECTIONAL_SEQUENCE_RNN, inputs, outputs, fused_activation_function=Activation.TANH, **options
    )
    model = graph.model(*outputs)
    assert_matches_reference(model, random_inputs(rng, model))


def test_weights_given_at_run_time():
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    inputs = [graph.input(shape) for shape in [(2, 5), (7, 5), (7, 7), (7,)]]
    model = graph.model(graph.op(Op.RNN, [*inputs, graph.tensor((2, 7), is_variable=True)], (2, 7)))
    assert_matches_reference(model, random_inputs(rng, model))
