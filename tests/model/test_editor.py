from dataclasses import replace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import Activation, BlockQuantization, DType, Op, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.control_edges import METADATA_KEY, encode_control_edges, stored_control_edges
from delegatebench.model.editing import with_outputs
from delegatebench.model.editor import Editor
from delegatebench.model.encoding import encode
from delegatebench.model.reader import read_bytes
from delegatebench.model.writer import serialize
from tests.support.reference import reference_runner

X = np.float32([1, -2])


def chain():
    """abs(-x + [3, -4]), which is [2, 2] for X."""
    graph = GraphBuilder()
    offset = graph.constant([3.0, -4.0], name="offset")
    x = graph.input([2], name="x")
    added = graph.op(Op.ADD, [graph.op(Op.NEG, [x], name="negated"), offset], name="added")
    y = graph.op(Op.ABS, [added], name="y")
    return assemble([graph.subgraph(y)], [Signature("main", 0, {"in": x.index}, {"out": y.index})])


def start(model=None):
    model = model or chain()
    return Editor(model), *model.subgraphs[0].nodes


def summary(model):
    """The ops, the signature's tensors by name, and the real runtime's result, all from the written file."""
    written = read_bytes(model.source.as_bytes(), "written")
    graph, (signature,) = written.subgraphs[0], written.signatures
    names = {
        name: graph.tensors[index].name for name, index in {**signature.inputs, **signature.outputs}.items()
    }
    (result,) = reference_runner(written)([X])
    np.testing.assert_array_equal(db.Session(model, db.load_config("cpu")).run([X]), [result])
    assert names == {"in": "x", "out": "y"}
    return [node.op_name for node in graph.nodes], result.tolist()


def test_no_edit_gives_the_same_bytes():
    assert serialize(Editor(chain()).finish()) == serialize(chain())


def test_a_node_is_replaced_by_several_and_its_constant_goes():
    editor, _, add, _ = start()
    doubled = editor.replace(add).op(Op.MUL, [add.input(0), editor.constant(2.0)])
    editor.node(Op.SUB, [doubled, editor.constant(1.0)], add.outputs)
    edited = editor.finish()
    assert summary(edited) == (["NEG", "MUL", "SUB", "ABS"], [3, 3])
    assert b"offset" not in edited.source.as_bytes()


def test_the_original_is_untouched_and_shares_its_weights():
    model = chain()
    editor, _, add, _ = start(model)
    editor.replace(add).node(Op.MUL, add.inputs, add.outputs)
    assert editor.finish().subgraphs[0].nodes[1].input(1).data is add.input(1).data
    assert serialize(model) == serialize(chain())


def test_a_replaced_op_leaves_no_op_code_behind():
    graph = GraphBuilder()
    editor, node = start(graph.model(graph.op("Mystery", [graph.input([2])])))
    editor.replace(node).node(Op.NEG, node.inputs, node.outputs)
    assert b"Mystery" not in serialize(editor.finish())


def test_nodes_inserted_after_a_tensor_keep_reading_it():
    editor, neg, add, _ = start()
    square = editor.after(neg).op(Op.SQUARE, [neg.output])
    editor.rewire(neg.output, total := editor.op(Op.ADD, [square, neg.output]))
    assert [node.op for node in editor.consumers(neg.output)] == [Op.SQUARE, Op.ADD]
    assert [node.index for node in editor.consumers(total)] == [add.index]
    assert summary(editor.finish()) == (["NEG", "SQUARE", "ADD", "ADD", "ABS"], [3, 2])


def test_new_nodes_can_be_edited_in_turn():
    editor, neg, *_ = start()
    first = editor.replace(neg).node(Op.SQUARE, neg.inputs, neg.outputs)
    editor.update_node(first, inputs=(editor.before(first).op(Op.RELU, neg.inputs),))
    assert editor.producer(neg.output).op is Op.SQUARE
    assert summary(editor.finish()) == (["RELU", "SQUARE", "ADD", "ABS"], [4, 4])


def test_a_rewired_output_keeps_its_names_and_dead_nodes_go():
    editor, neg, _, absolute = start()
    editor.rewire(absolute.output, neg.output)
    editor.remove_dead_nodes()
    edited = editor.finish()
    assert summary(edited) == (["NEG"], [-1, 2])
    assert [tensor.name for tensor in edited.subgraphs[0].tensors] == ["x", "y"]


def test_an_input_does_not_take_an_outputs_name():
    editor, neg, _, absolute = start()
    editor.rewire(absolute.output, neg.input(0))
    editor.remove_dead_nodes()
    assert summary(editor.finish()) == (["NEG", "ADD", "ABS"], [2, 2])


def test_a_tensor_becomes_a_constant_and_a_node_gets_other_options():
    editor, neg, add, _ = start()
    editor.remove(neg)
    editor.update_tensor(neg.output, data=encode(X, DType.FLOAT32))
    editor.update_node(add, options=add.options.replace(fused_activation_function=Activation.RELU))
    assert summary(editor.finish()) == (["ADD", "ABS"], [4, 0])


@pytest.mark.parametrize(("position", "message"), [(0, 'reads "negated"'), (2, 'the output "y"')])
def test_a_tensor_that_nothing_writes_is_a_fault(position, message):
    editor, *nodes = start()
    editor.remove(nodes[position])
    with pytest.raises(ValueError, match=message):
        editor.finish()


def test_nodes_that_may_change_state_are_never_dead():
    graph = GraphBuilder()
    x = graph.input([2])
    handle = graph.tensor([], DType.RESOURCE)
    graph.node(Op.VAR_HANDLE, [], [handle])
    graph.node(Op.ASSIGN_VARIABLE, [handle, graph.op(Op.NEG, [x])], [])
    graph.op(Op.RNN, [x, graph.tensor([2], is_variable=True)])
    graph.op("Logger", [x])
    graph.op(Op.ABS, [graph.op(Op.SQUARE, [x])])
    editor = Editor(graph.model(x))
    editor.remove_dead_nodes()
    kept = [node.op_name for node in editor.finish().subgraphs[0].nodes]
    assert kept == ["VAR_HANDLE", "NEG", "ASSIGN_VARIABLE", "RNN", "Logger"]


def test_block_scales_and_other_subgraphs_survive_renumbering():
    first, second = GraphBuilder(), GraphBuilder("second")
    second.constant(0.0, name="unused")
    scales = second.constant(np.float16([1]), name="scales")
    blocks = BlockQuantization(scales.index, -1, 32)
    weights = second.constant(np.zeros((1, 32)), DType.INT4, block_quantization=blocks)
    signatures = [Signature("a", 0, {}, {"y": 2}), Signature("b", 1, {}, {"y": 2})]
    inputs = [first.input([1]) for _ in range(3)]
    model = assemble([first.subgraph(inputs[2]), second.subgraph(weights, index=1)], signatures)
    edited = read_bytes(serialize(Editor(model, 1).finish()), "edited")
    graph = edited.subgraphs[1]
    assert graph.tensors[graph.outputs[0].block_quantization.scales_tensor].name == "scales"
    assert [dict(signature.outputs) for signature in edited.signatures] == [{"y": 2}, {"y": 1}]


def test_control_edges_follow_their_nodes():
    model = replace(chain(), metadata={METADATA_KEY: encode_control_edges([[(0, 1), (1, 2)]])})
    editor, neg, add, _ = start(model)
    editor.rewire(add.output, neg.output)
    editor.remove(add)
    assert stored_control_edges(editor.finish()) == [[(0, 1)]]
    editor, neg, add, _ = start(model)
    editor.node(Op.NEG, [editor.replace(add).op(Op.NEG, [neg.output])], add.outputs)
    assert stored_control_edges(editor.finish()) == [[(0, 1), (0, 2), (1, 3), (2, 3)]]


def test_control_edges_are_doubled_varints():
    assert bytes(encode_control_edges([[(1, 100)], []])) == b"\x01\x02\x01\x02\xc8\x01\x00"


def test_a_model_with_a_memory_plan_is_refused():
    with pytest.raises(db.ModelError, match="memory plan"):
        Editor(replace(chain(), metadata={"OfflineMemoryAllocation": memoryview(b"1")}))


def test_outputs_that_remain_keep_their_names():
    model = chain()
    neg, add, absolute = model.subgraphs[0].nodes
    once = with_outputs(model, 0, [neg.output, absolute.output])
    assert once.signatures[0].outputs == {"out": absolute.output.index, "output_0": neg.output.index}
    twice = with_outputs(once, 0, [add.output, neg.output])
    assert twice.signatures[0].outputs == {"output_0": neg.output.index, "output_0_": add.output.index}
    np.testing.assert_array_equal(reference_runner(twice)([X]), [[2, -2], [-1, 2]])
