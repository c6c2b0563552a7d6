import numpy as np

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.editing import excerpt, handed_on
from tests.support.control_flow import caller
from tests.support.reference import reference_runner


def residual():
    builder = GraphBuilder()
    skip = builder.op(Op.NEG, [builder.input([2])], name="skip")
    inner = builder.op(Op.ADD, [skip, builder.constant([3.0, 4.0], name="unneeded")], name="inner")
    weights = builder.op(
        Op.DEQUANTIZE, [builder.constant(np.float16([2, 3]))], dtype=DType.FLOAT32, version=3
    )
    scaled = builder.op(Op.MUL, [inner, weights], name="scaled")
    return builder.model(builder.op(Op.ADD, [scaled, skip]))


def test_a_cut_hands_on_only_what_later_nodes_read():
    assert [tensor.name for tensor in handed_on(residual().subgraphs[0], 3)] == ["skip", "scaled"]


def test_an_excerpt_brings_its_weights_and_nothing_else():
    model = residual()
    node = model.subgraphs[0].nodes[3]
    value = np.float32([5, 7])
    piece = excerpt(model, 0, [node], node.outputs, {node.input(0).index: value})
    assert [kept.index for kept in piece.nodes] == [2, 3]
    assert [tensor.name for tensor in piece.inputs] == ["inner"]
    assert b"unneeded" not in bytes(piece.model.source.content)
    np.testing.assert_array_equal(reference_runner(piece.model)([value]), [[10, 21]])


def test_an_excerpt_of_any_subgraph_renumbers_those_that_it_calls():
    model = assemble([caller(0), caller(1), caller(2, 1, 4), caller(3), caller(4, 3)])
    node = model.subgraphs[2].nodes[1]
    piece = excerpt(model, 2, [node], node.outputs, {node.input(0).index: np.ones((2, 3), np.float32)})
    assert [graph.name for graph in piece.model.subgraphs] == ["graph2", "graph4", "graph3"]
    assert [graph.nodes[0].called_subgraphs for graph in piece.model.subgraphs] == [(1,), (2,), ()]
