import numpy as np
import pytest

from delegatebench.analysis.costs import call_counts, constant_folding_nodes, node_macs, weight_tensors
from delegatebench.analysis.memory import peak_activation_bytes
from delegatebench.analysis.overview import overview
from delegatebench.analysis.prepare import prepare
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.entry import Entry
from tests.support.control_flow import counted_loop
from tests.support.reference import reference_runner

STRIDE_2 = {"stride_h": 2, "stride_w": 2}


def macs(model):
    prepared = prepare(model)
    assert not prepared.notices
    return [node_macs(prepared, 0, node) for node in prepared.model.subgraphs[0].nodes]


@pytest.mark.parametrize(
    ("kind", "shapes", "options", "expected"),
    [
        (Op.CONV_2D, [(1, 8, 8, 3), (5, 3, 3, 3)], STRIDE_2, 4 * 4 * 5 * 27),
        (Op.DEPTHWISE_CONV_2D, [(1, 8, 8, 3), (1, 3, 3, 6)], STRIDE_2, 4 * 4 * 6 * 9),
        (Op.FULLY_CONNECTED, [(2, 7, 10), (5, 10)], {}, 14 * 5 * 10),
        (Op.BATCH_MATMUL, [(2, 10, 7), (10, 5)], {"adj_x": True}, 2 * 7 * 5 * 10),
        (Op.UNIDIRECTIONAL_SEQUENCE_RNN, [(2, 7, 10), (5, 10), (5, 5), (5,)], {}, 14 * (50 + 25)),
        (Op.MAX_POOL_2D, [(1, 8, 8, 3)], {**STRIDE_2, "filter_height": 3, "filter_width": 3}, 48 * 9),
        (Op.ADD, [(4, 1), (1, 5)], {}, 20),
        (Op.SQUEEZE, [(4, 1)], {}, 4),
        ("VendorOp", [(4,)], {}, None),
        (Op(5000), [(4,)], {}, None),
    ],
)
def test_macs(kind, shapes, options, expected):
    graph = GraphBuilder()
    assert macs(graph.model(graph.op(kind, [graph.input(shape) for shape in shapes], **options))) == [
        expected
    ]


def test_a_node_of_unknown_shape_is_not_free():
    graph = GraphBuilder()
    filled = graph.op(Op.FILL, [graph.input([1], DType.INT32), graph.constant(1)])
    assert macs(graph.model(graph.op(Op.NEG, [filled]))) == [None, None]


@pytest.mark.parametrize(
    ("limit", "start", "step", "compare"),
    [(5, 0, 1, Op.LESS), (10, 1, 3, Op.LESS_EQUAL), (0, 7, -2, Op.GREATER), (0, 3, 1, Op.LESS)],
)
def test_counted_loops_run_as_often_as_in_the_runtime(limit, start, step, compare):
    model = counted_loop(limit, start, step, compare)
    trips = (reference_runner(model)([np.ones((2, 3), np.float32)])[0] - start) // step
    assert call_counts(prepare(model), 0) == {0: 1, 1: trips + 1, 2: trips}
    assert macs(model) == [0]


@pytest.mark.parametrize("loop", [{"limit": None}, {"step": -1}])
def test_an_unbounded_loop_is_unknown(loop):
    model = counted_loop(**loop)
    assert call_counts(prepare(model), 0) == {0: 1, 1: None, 2: None}
    assert macs(model) == [None]
    assert overview(prepare(model), Entry.of(model)).macs is None


def half_precision_dense():
    graph = GraphBuilder()
    x = graph.input([1, 8], DType.INT8, Quantization.of(0.5, 3), name="x")
    stored = graph.constant(np.ones((4, 8), np.float16))
    graph.tensor([4, 8], DType.FLOAT16, data=stored.data)
    weights = graph.op(Op.DEQUANTIZE, [stored], dtype=DType.FLOAT32)
    real = graph.op(Op.DEQUANTIZE, [x], dtype=DType.FLOAT32)
    return graph.model(graph.op(Op.FULLY_CONNECTED, [real, weights], [1, 4]))


def test_weights_are_seen_through_their_unpacking():
    subgraph = half_precision_dense().subgraphs[0]
    assert constant_folding_nodes(subgraph) == {0}
    assert weight_tensors(subgraph, subgraph.nodes[2]) == (subgraph.tensors[1],)


def test_peak_memory_counts_a_skip_connection():
    graph = GraphBuilder()
    skip = x = graph.op(Op.ABS, [graph.input([10])])
    for _ in range(5):
        x = graph.op(Op.NEG, [x])
    subgraph = graph.subgraph(graph.op(Op.ADD, [skip, x]))
    assert peak_activation_bytes(subgraph) == 4 * 40  # The input, the skip, and a node's input and output.
    assert peak_activation_bytes(subgraph, bytes_per_element=8) == 4 * 80


def test_overview():
    model = half_precision_dense()
    summary = overview(prepare(model, 0, {0: (3, 8)}), Entry.of(model)).to_dict()
    assert summary["inputs"] == [
        {
            "name": "x",
            "dtype": "int8",
            "shape": [3, 8],
            "shape_signature": None,
            "scale": 0.5,
            "zero_point": 3,
            "stated": {},
        }
    ]
    assert [(op["name"], op["count"], op["macs"]) for op in summary["ops"]] == [
        ("FULLY_CONNECTED", 1, 96),
        ("DEQUANTIZE", 2, 24),
    ]
    assert summary["weights"] == [{"dtype": "float16", "parameters": 32, "bytes": 64}]
    assert (summary["macs"], summary["peak_activation_bytes"]) == (120, 24 + 96 + 48)
