import numpy as np
import pytest

from delegatebench.engines.litert.attribution import attribute
from delegatebench.model import Activation, DType, Op, Padding
from delegatebench.model.builder import GraphBuilder
from tests.support.runtimes import arithmetic, assert_runs_arithmetic, delegate_library, real_engine
from tests.support.stateful import counted_loop


def convolutions(heavy):
    """Eight of PAD, CONV_2D with fp16 weights, and RELU; and the heavy convolution's index."""
    graph = GraphBuilder()
    value, indices = graph.input((1, 32, 32, 16)), []
    for layer in range(8):
        size = 11 if layer == heavy else 3
        edges = graph.constant([[0, 0], *[[size // 2] * 2] * 2, [0, 0]])
        padded = graph.op(Op.PAD, [value, edges], (1, 31 + size, 31 + size, 16))
        half = graph.constant(np.full((16, size, size, 16), 1e-2, np.float16))
        weights = graph.op(Op.DEQUANTIZE, [half], dtype=DType.FLOAT32, version=3)
        indices.append(len(graph.nodes))
        inputs = [padded, weights, graph.constant(np.zeros(16, np.float32))]
        value = graph.op(Op.CONV_2D, inputs, value.shape, padding=Padding.VALID, stride_h=1, stride_w=1)
        value = graph.op(Op.RELU, [value])
    return graph.model(value), indices[heavy]


@pytest.mark.parametrize("backend", ["xnnpack", "cpu"])
@pytest.mark.parametrize("heavy", [0, 5, 7])
def test_time_lands_on_the_heavy_node(backend, heavy):
    model, index = convolutions(heavy)
    rows = real_engine(model, backend, profile=True).profile([np.ones((1, 32, 32, 16), np.float32)], 9)
    slowest = max(rows, key=lambda row: row.ms)
    assert slowest.nodes == ((index - 2, index, index + 1) if backend == "xnnpack" else (index,))
    assert (slowest.backend, slowest.macs // (32 * 32 * 16 * 16)) == (backend, 11 * 11)
    unfolded = [node.index for node in model.subgraphs[0].nodes if node.op is not Op.DEQUANTIZE]
    assert sorted(index for row in rows for index in row.nodes) == unfolded


def test_rows_follow_the_plan_and_leave_the_engine_intact(name):
    engine = real_engine(arithmetic(), "xnnpack", name, profile=True)
    rows = [(row.backend, row.nodes) for row in engine.profile([np.ones(4, np.float32)], 3) if row.nodes]
    first = [(0,), (1,), (2,)] if name == "litert" else [(0, 1, 2)]
    assert rows == [*(("xnnpack", nodes) for nodes in first), ("cpu", (3,)), ("xnnpack", (4,))]
    assert_runs_arithmetic(engine)


@pytest.mark.parametrize(("abi", "nodes"), [("external", (0, 1)), ("stable", (0, 1, 4))])
def test_a_library_has_a_row_per_partition_or_one_for_all(abi, nodes):
    options = {"library": delegate_library(abi)}
    engine = real_engine(arithmetic(), "external", profile=True, allow_library=True, options=options)
    first = engine.profile([np.ones(4, np.float32)], 3)[0]
    assert (first.backend, first.nodes) == ("external", nodes)
    assert first.ms > 0


def test_a_loop_is_not_charged_for_its_body():
    def heavy(body, value):
        return body.op(Op.BATCH_MATMUL, [value, value])

    engine = real_engine(counted_loop(heavy, (256, 256)), "cpu", profile=True)
    rows = engine.profile([np.array(4, np.int32), np.zeros((256, 256), np.float32)], 5)
    slowest = max(rows, key=lambda row: row.ms)
    assert (slowest.subgraph, slowest.op) == (2, "BATCH_MATMUL")


@pytest.mark.parametrize(
    ("ops", "operators", "expected"),
    [
        # An operator that no node accounts for stays unattributed.
        ("ABS NEG", "Convert, Abs, Novel, Negate", [([0], []), ([1], [0]), ([2], []), ([3], [1])]),
        # Either MUL may be the one that was dropped.
        ("ABS MUL MUL NEG", "Abs, Multiply, Negate", [([0], [0]), ([1], [1, 2]), ([2], [3])]),
        ("ABS FULLY_CONNECTED", "Abs, Static Reshape, Fully Connected", [([0], [0]), ([1, 2], [1])]),
        ("ADD NEG", "Add, Clamp, Negate", [([0, 1], [0]), ([2], [1])]),
        ("CONV_2D RELU ADD RELU", "Convolution, Add, Clamp", [([0], [0, 1]), ([1], [2]), ([2], [3])]),
        ("ABS STABLEHLO_COMPOSITE", "Abs, Abs, Add", [([0, 1, 2], [0, 1])]),
    ],
)
def test_alignment(ops, operators, expected):
    graph = GraphBuilder()
    value = graph.input([4])
    for op in ops.split():
        options = {"fused_activation_function": Activation.RELU6} if op == "ADD" else {}
        value = graph.op(Op[op], [value], **options)
    subgraph = graph.subgraph(value)
    groups = attribute(subgraph, subgraph.nodes, [f"{name} (NC)" for name in operators.split(", ")])
    assert [(sorted(group.operators), sorted(group.nodes)) for group in groups] == expected
