"""Nodes that quantize their input on the fly are judged against exact arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import flexbuffers

from delegatebench.config.binding import Binding
from delegatebench.config.loader import load_config
from delegatebench.inputs.values import bind
from delegatebench.model import Activation, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.faults import checker_of, inject


def weights(graph, shape, axis=0, values=None):
    rng = np.random.default_rng(len(graph.tensors))
    scales = rng.uniform(0.5, 1.5, shape[axis]) / 500
    steps = rng.integers(-127, 128, shape) if values is None else values
    return graph.constant(steps, DType.INT8, Quantization.of(scales, axis=axis))


def dense(graph, x, units, name=None, **options):
    operands = [x, weights(graph, (units, x.shape[-1])), None]
    return graph.op(Op.FULLY_CONNECTED, operands, (x.shape[0], units), name=name, version=12, **options)


def gated(graph, x):
    """A product of activations has rare large values, which make a row's steps coarse."""
    first, second = dense(graph, x, 1024), dense(graph, x, 1024)
    product = graph.op(Op.MUL, [graph.op(Op.MUL, [first, second]), dense(graph, x, 1024)])
    return dense(graph, product, 32, name="layer")


def gated_model():
    graph = GraphBuilder()
    return graph.model(gated(graph, graph.input((4, 32))))


def gated_in_a_composite():
    body, main = GraphBuilder("body"), GraphBuilder()
    result = gated(body, body.input((4, 32)))
    output = main.op(Op.STABLEHLO_COMPOSITE, [main.input((4, 32))], decomposition_subgraph_index=1)
    options = main.nodes[0].options.replace(name="block", composite_attributes=bytes(flexbuffers.Dumps({})))
    main.nodes[0] = replace(main.nodes[0], options=options)
    return assemble([main.subgraph(output), body.subgraph(result, index=1)])


def one_layer(op):
    graph, window = GraphBuilder(), {"stride_h": 1, "stride_w": 1}
    x, bias = graph.input((2, 6, 6, 8)), graph.constant(np.zeros(8, np.float32))
    if op is Op.BATCH_MATMUL:
        matrix = graph.constant(np.arange(64).reshape(8, 8) - 32, DType.INT8, Quantization.of(0.01))
        y = graph.op(op, [graph.op(Op.RESHAPE, [x, graph.constant([72, 8])], (72, 8)), matrix], name="layer")
    elif op is Op.TRANSPOSE_CONV:
        operands = [graph.constant(list(x.shape)), weights(graph, (8, 3, 3, 8)), x]
        y = graph.op(op, operands, x.shape, DType.FLOAT32, name="layer", version=5, **window)
    elif op is Op.DEPTHWISE_CONV_2D:
        y = graph.op(
            op, [x, weights(graph, (1, 3, 3, 8), 3), bias], name="layer", depth_multiplier=1, **window
        )
    else:
        options = {"fused_activation_function": Activation.RELU6, **window}
        y = graph.op(op, [x, weights(graph, (8, 3, 3, 8)), bias], name="layer", **options)
    return graph.model(y)


def recurrent():
    graph = GraphBuilder()
    matrices = [
        graph.constant(
            np.random.default_rng(n).integers(-127, 128, (16, 16)), DType.INT8, Quantization.of(0.002)
        )
        for n in range(2)
    ]
    operands = [graph.input((2, 16)), *matrices, graph.constant(np.zeros(16, np.float32))]
    state = graph.tensor((2, 16), is_variable=True)
    return graph.model(
        graph.op(Op.RNN, [*operands, state], name="layer", fused_activation_function=Activation.TANH)
    )


LAYERS = {
    op.name: one_layer(op) for op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV, Op.BATCH_MATMUL)
}
LAYERS |= {"FULLY_CONNECTED": gated_model(), "RNN": recurrent()}


def check(model, engine="litert", backend="xnnpack"):
    return checker_of(bind(model, load_config(backend))).check(engine)


def check_on(model, *inputs):
    return checker_of(Binding(model, load_config("xnnpack")), [inputs]).check("litert")


@pytest.mark.parametrize("build", [gated_model, gated_in_a_composite])
def test_xnnpack_agrees_although_it_is_over_5_percent_from_the_reference(build):
    model, rng = build(), np.random.default_rng(0)
    found = [check_on(model, rng.uniform(-1, 1, (4, 32)).astype(np.float32)) for _ in range(10)]
    assert all(each.ok and "quantizing its input" in each.tolerance for each in found)
    assert max(float(each.difference.split("(")[1].split()[0]) for each in found) > 0.05


@pytest.mark.parametrize("name", LAYERS)
def test_a_delegate_that_computes_in_float_agrees(name):
    assert check(LAYERS[name], "numpy", "metal").ok


@pytest.mark.parametrize("factor", [1.2, 0.8])
@pytest.mark.parametrize("name", LAYERS)
def test_a_scale_that_is_off_by_20_percent_is_found(monkeypatch, name, factor):
    assert check(LAYERS[name]).ok
    inject(monkeypatch, "layer", factor)
    found = check(LAYERS[name])
    assert not found.ok and f'{name} "layer"' in found.detail and "from exact arithmetic" in found.detail


def test_the_bound_follows_the_input_so_an_even_one_shows_a_fault_of_3_percent(monkeypatch):
    graph = GraphBuilder()
    model = graph.model(dense(graph, graph.input((4, 256)), 32, name="layer"))
    inject(monkeypatch, "layer", 1.03)
    assert not check(model).ok


def test_equal_inputs_whose_errors_add_up_are_no_fault():
    graph = GraphBuilder()
    operands = [graph.input((1, 2048)), weights(graph, (4, 2048), values=np.full((4, 2048), 100)), None]
    x = np.full((1, 2048), 2.4 / 255, np.float32)
    x[0, 0] = 1
    found = check_on(graph.model(graph.op(Op.FULLY_CONNECTED, operands, (1, 4), version=12)), x)
    assert found.ok and found.rule == "node_by_node"
