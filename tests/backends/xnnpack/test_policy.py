"""Quasi-static tensors, variables, composites and moe: what XNNPACK decides from a node's neighbours."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import delegatebench as db
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder, assemble
from tests.backends.xnnpack.cases import sparse_identity
from tests.support.xnnpack_oracle import delegated, predicted


def assert_placed(model, partitions, refusals):
    with delegated(model) as (observed, _):
        assert predicted(model) == observed == partitions
    nodes = db.partition(model, db.load_config("xnnpack")).subgraphs[0].nodes
    assert {node.index: node.reasons[0].rule for node in nodes if node.status != "delegated"} == {
        index: f"xnnpack.{rule}" for index, rule in refusals.items()
    }


@pytest.mark.parametrize(
    ("dtype", "quantization"), [(DType.FLOAT16, None), (DType.INT8, Quantization.of(0.5))]
)
def test_a_refused_reader_keeps_the_dequantize_on_the_cpu_and_the_other_delegated(dtype, quantization):
    graph = GraphBuilder()
    x = graph.input([2, 2])
    filter = graph.op(
        Op.DEQUANTIZE, [graph.constant(np.ones((2, 2)), dtype, quantization)], dtype=DType.FLOAT32
    )
    dense = graph.op(Op.FULLY_CONNECTED, [x, filter])
    assert_placed(graph.model(dense), [[0, 1]], {})
    assert_placed(graph.model(dense, graph.op(Op.POW, [x, filter])), [[1]], {0: "folding.readers", 2: "op"})


@pytest.mark.parametrize(
    ("reader", "partitions", "refusals"),
    [(Op.FULLY_CONNECTED, [[0, 1, 2]], {}), (Op.POW, [[0]], {1: "folding.readers", 2: "op"})],
)
def test_only_the_end_of_a_chain_is_given_back(reader, partitions, refusals):
    graph = GraphBuilder()
    dense = graph.op(Op.DENSIFY, [sparse_identity(graph, DType.FLOAT16)])
    filter = graph.op(Op.DEQUANTIZE, [dense], dtype=DType.FLOAT32)
    assert_placed(graph.model(graph.op(reader, [graph.input([2, 2]), filter])), partitions, refusals)


def test_a_sparse_filter_is_refused():
    graph = GraphBuilder()
    y = graph.op(Op.FULLY_CONNECTED, [graph.input([2, 2]), sparse_identity(graph, DType.FLOAT32)], version=8)
    assert_placed(graph.model(y), [], {0: "fully_connected.dense"})


@pytest.mark.parametrize(
    ("assigned", "read", "dtype", "partitions", "refusals"),
    [
        ([2], [2], DType.FLOAT32, [[0, 1, 2]], {}),
        ([2], [3], DType.FLOAT32, [[0, 1]], {2: "variable.one_type"}),
        ([], [], DType.FLOAT32, [[0, 1]], {2: "variable.rank"}),
        ([2], [2], DType.INT32, [], {0: "variable.used", 1: "type.activations", 2: "type.activations"}),
    ],
)
def test_a_handle_follows_its_accesses(assigned, read, dtype, partitions, refusals):
    graph = GraphBuilder()
    handle = graph.tensor([], DType.RESOURCE)
    graph.node(Op.VAR_HANDLE, [], [handle], container="", shared_name="state")
    graph.node(Op.ASSIGN_VARIABLE, [handle, graph.input(assigned, dtype)], [])
    assert_placed(graph.model(graph.op(Op.READ_VARIABLE, [handle], read, dtype)), partitions, refusals)


def test_a_handle_from_outside_the_subgraph_is_refused():
    graph = GraphBuilder()
    value = graph.op(Op.READ_VARIABLE, [graph.input([], DType.RESOURCE)], [2], DType.FLOAT32)
    assert_placed(graph.model(value), [], {0: "variable.handle"})


@pytest.mark.parametrize(
    ("name", "partitions", "refusals"),
    [("odml.scaled_dot_product_attention", [[0]], {}), ("odml.rms_norm", [], {0: "composite.name"})],
)
def test_attention_is_the_one_composite(name, partitions, refusals):
    main, body = GraphBuilder(), GraphBuilder("body")
    inputs, inner = ([graph.input([1, 2, 2, 4]) for _ in range(3)] for graph in (main, body))
    y = main.tensor([1, 2, 2, 4])
    attributes = bytes(flexbuffers.Dumps({}))
    main.node(
        Op.STABLEHLO_COMPOSITE,
        inputs,
        [y],
        name=name,
        decomposition_subgraph_index=1,
        composite_attributes=attributes,
    )
    model = assemble([main.subgraph(y), body.subgraph(body.op(Op.ADD, inner[:2]), index=1)])
    assert_placed(model, partitions, refusals)


def test_each_moe_is_a_partition_of_its_own():
    graph = GraphBuilder()
    sizes = {
        "num_experts": 2,
        "num_active_experts": 1,
        "model_dim": 4,
        "hidden_dim": 4,
        "weight_type": "fp32",
    }
    routing = [graph.input([1, 1, 1]), graph.input([1, 1, 1], DType.INT32)]
    experts = [graph.constant(np.ones(shape, np.float32)) for shape in [(2, 4, 4)] * 3 + [2]]
    x = graph.op(Op.ABS, [graph.input([1, 1, 4])])
    for _ in range(2):
        x = graph.op("moe", [x, *routing, *experts], custom_options=bytes(flexbuffers.Dumps(sizes)))
    assert_placed(graph.model(graph.op(Op.NEG, [x])), [[0], [1], [2], [3]], {})


@pytest.mark.option("xnnpack.flags")
def test_without_reshaping_a_dynamic_tensor_blocks_the_subgraph():
    graph = GraphBuilder()
    reshaped = graph.op(Op.RESHAPE, [graph.op(Op.ABS, [graph.input([2, 2])]), graph.input([2], DType.INT32)])
    model = graph.model(graph.op(Op.NEG, [reshaped]))
    assert (predicted(model), predicted(model, 0x403)) == ([[0], [2]], [])
