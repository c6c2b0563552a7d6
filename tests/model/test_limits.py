import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated as schema

import delegatebench as db
from delegatebench.model import Op, limits
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.reader import read_bytes


def repeating(subgraphs, nodes):
    """A small file whose vectors point at one table over and over."""
    builder = flatbuffers.Builder()

    def vector(offset, length):
        builder.StartVector(4, length, 4)
        for _ in range(length):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    operators = vector(schema.OperatorT().Pack(builder), nodes)
    schema.SubGraphStart(builder)
    schema.SubGraphAddOperators(builder, operators)
    graphs = vector(schema.SubGraphEnd(builder), subgraphs)
    codes = vector(schema.OperatorCodeT().Pack(builder), 1)
    schema.ModelStart(builder)
    schema.ModelAddSubgraphs(builder, graphs)
    schema.ModelAddOperatorCodes(builder, codes)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize(("size", "message"), [(1000, "1,000,000 nodes, over the limit"), (500, "damaged")])
def test_a_small_file_cannot_ask_for_endless_work(size, message):
    with pytest.raises(db.ModelError, match=message):
        read_bytes(repeating(size, size), "model")


@pytest.mark.parametrize(("shape", "message"), [((1,) * 33, "33 dimensions"), ((2**30, 2**30), "elements")])
def test_a_tensor_past_the_limits_is_refused(shape, message):
    graph = GraphBuilder()
    with pytest.raises(db.ModelError, match=message):
        graph.model(graph.input(shape))


def test_calls_may_nest_to_the_limit_and_no_further():
    def nested(depth):
        graphs = [GraphBuilder() for _ in range(depth + 1)]
        for index, graph in enumerate(graphs[:-1]):
            graph.node(Op.CALL_ONCE, [], [], init_subgraph_index=index + 1)
        return assemble([graph.subgraph(index=index) for index, graph in enumerate(graphs)])

    assert db.Session(nested(limits.MAX_CALL_DEPTH), db.load_config("cpu")).run([]) == []
    with pytest.raises(db.ModelError, match="limit of 64 levels"):
        nested(limits.MAX_CALL_DEPTH + 1)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.tflite").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(db.ModelError, match="over the limit"):
        db.load_model(tmp_path / "huge.tflite")
