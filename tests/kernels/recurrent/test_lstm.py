import numpy as np
import pytest

from delegatebench.errors import UnsupportedOpError
from delegatebench.model import Activation, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.layers import block_sparse
from tests.support.recurrent import coin, int8_quantization, int32_bias, sequence_shape, weights
from tests.support.reference import assert_matches_reference, numpy_session, random_inputs

FLOAT32, INT8, INT16 = DType.FLOAT32, DType.INT8, DType.INT16


class Layer:
    """One direction's operands, with random features unless they are given."""

    def __init__(self, graph, rng, dtype, *, integer=False, **features):
        self.graph, self.rng, self.dtype, self.integer = graph, rng, dtype, integer
        self.has = {name: coin(rng) for name in ("cifg", "peephole", "projection", "norm")} | features
        self.cells = int(rng.integers(4, 20))
        self.width = int(rng.integers(2, self.cells + 1)) if self.has["projection"] else self.cells

    def per_gate(self, make):
        return [None if self.has["cifg"] else make(), make(), make(), make()]

    def matrices(self, *columns):
        return self.per_gate(lambda: weights(self.graph, self.rng, (self.cells, *columns), self.dtype))

    def bias(self, size):
        return (int32_bias if self.integer else weights)(self.graph, self.rng, size)

    def vectors(self, feature, dtype):
        if not self.has[feature]:
            return [None] * 4
        return self.per_gate(lambda: weights(self.graph, self.rng, self.cells, dtype))

    def norms(self):
        return self.vectors("norm", INT16 if self.integer else FLOAT32)

    def operands(self, input_width):
        peepholes = self.vectors("peephole", INT16 if self.integer else self.dtype)
        projection = [
            weights(self.graph, self.rng, (self.width, self.cells), self.dtype),
            self.bias(self.width),
        ]
        return [
            *self.matrices(input_width),
            *(self.matrices() if self.has.get("diagonal") else self.matrices(self.width)),
            *peepholes[:2],
            peepholes[3],
            *self.per_gate(lambda: self.bias(self.cells)),
            *(projection if self.has["projection"] else [None, None]),
        ]

    def float_states(self, batch):
        return [self.graph.tensor((batch, size), is_variable=True) for size in (self.width, self.cells)]


def clips(rng):
    return {"cell_clip": rng.choice([0, 0.6, 10]), "proj_clip": rng.choice([0, 0.3])}


def input_shape(rng, op, batch):
    if op is Op.LSTM:
        return (batch, 5), {}
    time_major = coin(rng)
    return sequence_shape(4, batch, 5, time_major), {"time_major": time_major}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("dtype", [FLOAT32, INT8, DType.UINT8])
@pytest.mark.parametrize("op", [Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM])
def test_float_and_hybrid(op, dtype, seed):
    graph, rng, batch = GraphBuilder(), np.random.default_rng(seed), 1 + seed % 3
    diagonal = op is not Op.LSTM and dtype is FLOAT32 and seed % 5 == 0
    layer = Layer(graph, rng, dtype, **({"diagonal": True, "projection": False} if diagonal else {}))
    shape, options = input_shape(rng, op, batch)
    output = graph.op(
        op,
        [graph.input(shape), *layer.operands(5), *layer.float_states(batch), *layer.norms()],
        (*shape[:-1], layer.width),
        fused_activation_function=[Activation.TANH, Activation.RELU6, Activation.TANH, Activation.NONE][
            seed % 4
        ],
        asymmetric_quantize_inputs=coin(rng),
        **clips(rng),
        **options,
        **({"diagonal_recurrent_tensors": True} if diagonal else {}),
    )
    model = graph.model(output)
    assert_matches_reference(model, random_inputs(rng, model), tolerance=1e-4, calls=3)


@pytest.mark.parametrize("seed", range(4))
def test_hybrid_with_sparse_weights(seed):
    """Only from a zero state: after that the runtime scales the recurrent product by the input's scale."""
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    layer = Layer(graph, rng, INT8, projection=True)  # Without one, the runtime crashes.
    layer.cells = layer.width = 32
    operands = [block_sparse(graph, rng, t) if t and t.rank == 2 else t for t in layer.operands(48)]
    inputs = [graph.input((2, 48)), *operands, *layer.float_states(2), *layer.norms()]
    model = graph.model(graph.op(Op.LSTM, inputs, (2, 32), fused_activation_function=Activation.TANH))
    assert_matches_reference(model, random_inputs(rng, model), tolerance=1e-4, calls=1)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("dtype", [FLOAT32, INT8])
def test_bidirectional(dtype, seed):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    merged, time_major, aux = coin(rng), coin(rng), ["none", "weighted", "backward"][seed % 3]
    batch = 1 if merged and not time_major else 2  # There the runtime overruns its state with more.
    shape, state = sequence_shape(3, batch, 5, time_major), rng.bit_generator.state
    forward = Layer(graph, rng, dtype)
    rng.bit_generator.state = state  # The runtime sizes shared scratch by the forward layer.
    layers = [forward, Layer(graph, rng, dtype)]
    inputs = [graph.input(shape), *layers[0].operands(5), *layers[1].operands(5)]
    inputs += [state for layer in layers for state in layer.float_states(batch)]
    inputs += [None if aux == "none" else graph.input(shape)]
    inputs += [*layers[0].matrices(5), *layers[1].matrices(5)] if aux == "weighted" else [None] * 8
    widths = [2 * forward.width] if merged else [forward.width] * 2
    outputs = [graph.tensor((*shape[:2], width)) for width in widths]
    options = {"merge_outputs": merged, "time_major": time_major, "asymmetric_quantize_inputs": coin(rng)}
    graph.node(
        Op.BIDIRECTIONAL_SEQUENCE_LSTM,
        inputs,
        outputs,
        fused_activation_function=Activation.TANH,
        **options,
        **clips(rng),
    )
    model = graph.model(*outputs)
    assert_matches_reference(model, random_inputs(rng, model), tolerance=1e-4)


def integer_model(rng, op, layer, cell_scale, intermediates):
    graph, batch, quantization = layer.graph, int(rng.integers(1, 4)), int8_quantization(rng)
    shape, options = input_shape(rng, op, batch)
    states = [
        graph.tensor((batch, layer.width), INT8, quantization, is_variable=True),
        graph.tensor((batch, layer.cells), INT16, Quantization.of(cell_scale), is_variable=True),
    ]
    inputs = [
        graph.input(shape, INT8, int8_quantization(rng, 2)),
        *layer.operands(5),
        *states,
        *layer.norms(),
    ]
    options |= clips(rng) | {"intermediates": [graph.tensor((0,), INT16, q) for q in intermediates]}
    return graph.model(
        graph.op(
            op,
            inputs,
            (*shape[:-1], layer.width),
            INT8,
            quantization,
            fused_activation_function=Activation.TANH,
            **options,
        )
    )


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("op", [Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM])
def test_integer(op, seed):
    rng = np.random.default_rng(seed)
    intermediates = [*(Quantization.of(rng.uniform(2e-4, 1e-3)) for _ in range(4)), int8_quantization(rng)]
    layer = Layer(GraphBuilder(), rng, INT8, integer=True)
    model = integer_model(rng, op, layer, 2.0 ** -(9 + seed % 7), intermediates)
    assert_matches_reference(model, random_inputs(rng, model), calls=4)


@pytest.mark.parametrize("seed", range(20))
def test_integer_with_8_bit_products(seed):
    rng = np.random.default_rng(seed)
    intermediates = [int8_quantization(rng, 2) if i % 3 else Quantization.of(2e-4) for i in range(12)]
    layer = Layer(
        GraphBuilder(), rng, INT8, integer=True, cifg=True, peephole=False, projection=True, norm=True
    )
    model = integer_model(rng, Op.LSTM, layer, 2.0**-15, intermediates)
    assert_matches_reference(model, random_inputs(rng, model), calls=4)


def test_cell_scale_must_be_a_power_of_two():
    rng = np.random.default_rng(0)
    layer = Layer(GraphBuilder(), rng, INT8, integer=True)
    model = integer_model(rng, Op.LSTM, layer, 0.0003, [int8_quantization(rng)] * 5)
    with pytest.raises(UnsupportedOpError, match=r"cell state of scale 0\.0003"):
        numpy_session(model)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("quantized", [False, True])
def test_basic_kernel(quantized, seed):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    batch, width, cells = map(int, rng.integers(1, 20, 3))
    activation = cell = sums = (FLOAT32, None)
    if quantized:
        activation = DType.UINT8, Quantization.of(2**-7, 128)
        cell, sums = (INT16, Quantization.of(2**-11)), (INT16, Quantization.of(2**-12))
        steps = rng.integers(0, 256, (4 * cells, width + cells), np.uint8)
        constants = [
            graph.constant(steps, quantization=Quantization.of(0.0128, 120)),
            int32_bias(graph, rng, 4 * cells),
        ]
    else:
        constants = [weights(graph, rng, (4 * cells, width + cells)), weights(graph, rng, 4 * cells)]
    states = [graph.tensor((batch, cells), *kind, is_variable=True) for kind in (activation, cell)]
    kinds = [(cells, activation), (cells, cell), (width + cells, activation), (4 * cells, sums)]
    outputs = [graph.tensor((batch, size), *kind) for size, kind in kinds]
    inputs = [graph.input((batch, width), *activation), states[0], *constants, states[1]]
    graph.node(Op.LSTM, inputs, outputs, kernel_type=1, fused_activation_function=Activation.TANH)
    model = graph.model(*outputs)
    assert_matches_reference(model, random_inputs(rng, model), calls=4)
