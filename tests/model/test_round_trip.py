import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import delegatebench as db
from delegatebench.model import Activation, BlockQuantization, DType, Op, Quantization, Signature, Sparsity
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.encoding import encode
from delegatebench.model.options import default_options
from delegatebench.model.samples import tiny_cnn
from delegatebench.model.sparsity import SparseDimension
from delegatebench.model.writer import save_model, serialize
from tests.support.cli import saved
from tests.support.reference import random_inputs, reference_runner

STORABLE = [dtype for dtype in DType if dtype not in (DType.STRING, DType.RESOURCE, DType.VARIANT)]


@pytest.mark.parametrize(("ours", "theirs"), [(Op, schema.BuiltinOperator), (DType, schema.TensorType)])
def test_codes_are_the_schemas(ours, theirs):
    assert {member.name: member.value for member in ours} == {
        k: v for k, v in vars(theirs).items() if k[0] != "_"
    }


@pytest.mark.parametrize("dtype", STORABLE, ids=str)
def test_every_dtype_keeps_its_values(dtype):
    values = np.array([1, 0, -2 if dtype.numpy.kind == "i" else 1, 1, 0]).astype(dtype.numpy)
    graph = GraphBuilder()
    (tensor,) = graph.model(graph.constant(values, dtype)).subgraphs[0].outputs
    assert tensor.dtype is dtype
    assert len(tensor.data) == tensor.nbytes
    assert tensor.value().tolist() == values.tolist()


def test_int4_has_its_first_value_in_the_low_bits():
    assert bytes(encode(np.array([1, -1, -8]), DType.INT4)) == b"\xf1\x08"


def test_strings_keep_every_byte():
    values = np.array([b"", b"a\0", "é".encode()], dtype=object)
    graph = GraphBuilder()
    assert graph.model(graph.constant(values)).subgraphs[0].outputs[0].value().tolist() == values.tolist()


def test_every_op_keeps_its_options_and_version():
    graph = GraphBuilder()
    tensor = graph.input((1,))
    for op in Op:
        graph.node(op, [tensor, None], [tensor], version=3)
    graph.node(Op.CONV_2D, [], [], stride_h=2, fused_activation_function=Activation.RELU6)
    graph.node(Op.STABLEHLO_COMPOSITE, [], [], name="odml.x", composite_attributes=b"\1\2")
    graph.node("Mystery", [], [], custom_options=b"abc")
    *builtins, conv, composite, custom = graph.model(tensor).subgraphs[0].nodes
    assert [(node.op, node.version, node.options, node.inputs[1]) for node in builtins] == [
        (op, 3, default_options(op), None) for op in Op
    ]
    assert (conv.options.stride_h, conv.options.fused_activation_function) == (2, Activation.RELU6)
    assert (composite.options.name, composite.options.composite_attributes) == ("odml.x", (1, 2))
    assert (custom.op_name, bytes(custom.custom_options)) == ("Mystery", b"abc")


def test_an_op_newer_than_the_schema_loads():
    graph = GraphBuilder()
    assert graph.model(graph.op(Op(900), [graph.input((1,))])).subgraphs[0].nodes[0].op_name == "BUILTIN_900"


def test_quantization_signatures_and_variables_survive():
    graph, other = GraphBuilder(), GraphBuilder("other")
    channels = graph.constant(np.zeros((2, 3)), DType.INT8, Quantization.of([0.5, 1, 2], [0, 1, 2], axis=1))
    blocks = graph.constant(np.zeros((2, 32)), DType.INT4, block_quantization=BlockQuantization(0, -1, 32))
    state = graph.tensor((1, 4), is_variable=True, shape_signature=(-1, 4))
    signature = Signature("second", 1, {"x": 0}, {"y": 0})
    model = assemble(
        [graph.subgraph(channels, blocks, state), other.subgraph(other.input((1,)), index=1)], [signature]
    )
    channels, blocks, state = model.subgraphs[0].outputs
    assert (channels.quantization.scales.tolist(), channels.quantization.zero_points.tolist()) == (
        [0.5, 1, 2],
        [0, 1, 2],
    )
    assert channels.quantization.axis == 1
    assert blocks.block_quantization == BlockQuantization(0, -1, 32)
    assert (state.is_variable, state.shape_signature) == (True, (-1, 4))
    assert model.signatures == (signature,)
    assert serialize(model) == bytes(model.source.content)


def test_block_sparse_weights_densify():
    rows = SparseDimension(0, np.array([0, 1, 2], np.int32), np.array([1, 0], np.uint8))
    layout = Sparsity((0, 1, 2), (1,), (SparseDimension(2), rows, SparseDimension(2)))
    graph = GraphBuilder()
    sparse = graph.tensor((2, 4), sparsity=layout, data=encode(np.array([1, 2, 3, 4]), DType.FLOAT32))
    assert graph.model(sparse).subgraphs[0].outputs[0].value().tolist() == [[0, 0, 1, 2], [3, 4, 0, 0]]


def test_weights_after_the_flatbuffer_load_here_and_in_the_runtime(tmp_path):
    model = tiny_cnn(quantized=True)
    save_model(model, tmp_path / "trailing.tflite", max_inline_bytes=0)
    trailing = db.load_model(tmp_path / "trailing.tflite")
    assert schema.Model.GetRootAs(trailing.source.content).Buffers(1).Offset() > 1
    assert serialize(trailing) == bytes(trailing.source.content)
    inputs = random_inputs(np.random.default_rng(0), model)
    np.testing.assert_array_equal(reference_runner(trailing)(inputs), reference_runner(model)(inputs))


def test_weights_are_read_only_views_of_the_file(tmp_path):
    model = db.load_model(saved(tiny_cnn(quantized=False), tmp_path))
    weights = model.subgraphs[0].nodes[0].input(1).value()
    assert np.shares_memory(weights, np.frombuffer(model.source.content, np.uint8))
    assert not weights.flags.writeable
