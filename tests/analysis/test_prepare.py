import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.analysis.costs import call_counts, node_macs
from delegatebench.analysis.input_domains import input_domain
from delegatebench.analysis.prepare import prepare
from delegatebench.errors import ModelError
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.control_flow import caller, counted_loop
from tests.support.reference import assert_matches_reference, reference_runner


def fixed_reshape(source=(1, 16)):
    graph = GraphBuilder()
    return graph.model(
        graph.op(Op.RESHAPE, [graph.input(source), graph.constant([4, 4])], [4, 4], name="square")
    )


def test_an_unchanged_model_is_the_same_object():
    model = fixed_reshape()
    prepared = prepare(model)
    assert prepared.model is model
    assert not (prepared.dynamic or prepared.unknown or prepared.notices)


def test_a_contradicting_shape_names_the_node_and_the_numbers():
    with pytest.raises(ModelError, match=r'node 0 \(RESHAPE "square"\).*32 elements.*16 elements'):
        prepare(fixed_reshape(), 0, {0: (1, 32)})


def test_a_fault_of_the_file_is_only_a_notice():
    model = fixed_reshape((1, 32))
    prepared = prepare(model)
    assert prepared.model is model
    assert 'RESHAPE "square"' in prepared.notices[0].message


def test_a_runtime_shape_is_dynamic_and_unknown_until_a_constant_one_follows():
    graph = GraphBuilder()
    before = graph.op(Op.ABS, [graph.input([16])])
    reshaped = graph.op(Op.RESHAPE, [before, graph.input([2], DType.INT32, name="target")], [4, 4])
    after = graph.op(Op.NEG, [reshaped])
    flat = graph.op(Op.RESHAPE, [after, graph.constant([16])], [16])
    prepared = prepare(graph.model(flat))
    assert prepared.dynamic[0].node == 1
    assert '"target"' in prepared.dynamic[0].why
    assert prepared.unknown == {0: {reshaped.index, after.index}}
    assert prepared.shape_is_known(0, flat)


@pytest.mark.parametrize(("op", "is_folded"), [(Op.MUL, True), (Op.ADD, False)])
def test_only_some_ops_fold_but_shapes_follow_all(op, is_folded):
    graph = GraphBuilder()
    x = graph.input([2, 3])
    shape = graph.op(Op.SHAPE, [x], [2], DType.INT32)
    target = graph.op(op, [shape, graph.constant(int(is_folded))])
    prepared = prepare(graph.model(graph.op(Op.RESHAPE, [x, target])), 0, {0: (5, 3)})
    assert prepared.persistent[0] == ({shape.index, target.index} if is_folded else {shape.index})
    assert (0 in prepared.dynamic) is not is_folded
    assert prepared.model.subgraphs[0].outputs[0].shape == (5, 3)


@pytest.mark.parametrize(("signature", "is_dynamic"), [(None, False), ((-1, 2), True)])
def test_a_slice_is_static_whenever_the_file_fixes_its_output(signature, is_dynamic):
    graph = GraphBuilder()
    output = graph.tensor([1, 2], shape_signature=signature)
    graph.node(
        Op.SLICE, [graph.input([4, 4]), graph.input([2], DType.INT32), graph.constant([1, 2])], [output]
    )
    assert (0 in prepare(graph.model(output)).dynamic) is is_dynamic


@pytest.mark.parametrize(("dtype", "is_dynamic"), [(DType.FLOAT32, False), (DType.STRING, True)])
def test_an_unknown_custom_op_is_static_unless_it_makes_strings(dtype, is_dynamic):
    graph = GraphBuilder()
    model = graph.model(graph.op("Mystery", [graph.input([3])], [7], dtype))
    assert (0 in prepare(model).dynamic) is is_dynamic
    assert not prepare(model).unknown
    assert not prepare(model, 0, {0: (4,)}).shape_is_known(0, model.subgraphs[0].outputs[0])


def test_a_loop_that_grows_a_tensor_is_dynamic():
    assert not prepare(counted_loop()).dynamic
    model = counted_loop(work=lambda body, x: body.op(Op.CONCATENATION, [x, x], [4, 3]))
    prepared = prepare(model)
    assert list(prepared.dynamic) == [0]
    assert [prepared.shape_is_known(0, tensor) for tensor in model.subgraphs[0].outputs] == [
        True,
        True,
        False,
    ]


def test_branches_of_different_shapes_are_dynamic():
    main, other = GraphBuilder(), GraphBuilder()
    x = main.input([2, 3])
    y = main.op(
        Op.IF, [main.input([], DType.BOOL), x], x.shape, x.dtype, then_subgraph_index=1, else_subgraph_index=2
    )
    flipped = other.op(Op.TRANSPOSE, [other.input([2, 3]), other.constant([1, 0])], [3, 2])
    assert not prepare(assemble([main.subgraph(y), caller(1), caller(2)])).dynamic
    assert 0 in prepare(assemble([main.subgraph(y), caller(1), other.subgraph(flipped, index=2)])).dynamic


def test_recursion_ends():
    prepared = prepare(assemble([caller(0, 1), caller(1, 2), caller(2, 1)]))
    assert set(prepared.dynamic) == {0, 1, 2}
    assert call_counts(prepared, 0) == {0: 1, 1: None, 2: None}


def test_deep_and_repeated_calls_end():
    depth = sys.getrecursionlimit() + 10
    graphs = [*(caller(index, index + 1, index + 1) for index in range(depth)), caller(depth)]
    prepared = prepare(replace(fixed_reshape(), subgraphs=tuple(graphs)), 0, {0: (9,)})
    assert prepared.model.subgraphs[depth].outputs[0].shape == (9,)
    assert call_counts(prepared, 0)[depth] == 2**depth


def test_a_plain_model_loads_no_kernel():
    script = """
import sys
from delegatebench.analysis.prepare import prepare
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
graph = GraphBuilder()
prepare(graph.model(graph.op(Op.RESHAPE, [graph.input([4]), graph.constant([2, 2])], [2, 2])))
sys.exit("delegatebench.kernels.registry" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # A surplus operand reaches a ufunc.
@pytest.mark.parametrize("seed", range(8))
def test_no_op_raises_on_senseless_operands(seed):
    rng = np.random.default_rng(seed)

    def shape():
        return rng.integers(0, 4, rng.integers(0, 5))

    for op in Op:
        graph = GraphBuilder()
        makers = [
            lambda graph=graph: graph.input(shape(), DType.INT32),
            lambda graph=graph: graph.constant(rng.integers(-2, 4, shape()[:2]), DType.INT32),
            lambda: None,
        ]
        inputs = [makers[rng.choice(3, p=[0.5, 0.45, 0.05])]() for _ in range(rng.integers(0, 5))]
        outputs = [graph.tensor(shape(), DType.INT32) for _ in range(rng.choice([0, 1, 1, 1, 2]))]
        graph.node(op, inputs, outputs)
        for output in outputs:
            graph.op(Op.FILL, [output, graph.constant(0)])
        prepared = prepare(replace(fixed_reshape(), subgraphs=(graph.subgraph(*outputs),)))
        subgraph = prepared.model.subgraphs[0]
        assert (node_macs(prepared, 0, subgraph.nodes[0]) or 0) >= 0
        for tensor in subgraph.inputs:
            domain = input_domain(prepared.model, subgraph, tensor)
            assert domain.low is None or domain.low <= domain.high


def test_a_sum_that_the_file_declares_as_float_has_its_operands_type():
    graph, scale = GraphBuilder(), Quantization.of(1 / 256)
    x = graph.input([1, 4], DType.UINT8, scale)
    twice = graph.op(Op.ADD, [x, x], dtype=DType.FLOAT32, quantization=scale)
    model = graph.model(graph.op(Op.ADD, [twice, x], dtype=DType.UINT8, quantization=scale))
    assert {tensor.dtype for tensor in prepare(model).model.subgraphs[0].tensors} == {DType.UINT8}
    assert_matches_reference(model, [np.uint8([[0, 1, 50, 200]])])
    placed = db.partition(model, db.load_config("hexagon")).to_dict()["subgraphs"][0]["nodes"]
    assert [node["status"] for node in placed] == ["delegated", "delegated"]


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        (Op.NEG, [np.int32([1, 2])], {}),
        (Op.LESS, [np.float32([1, 2])] * 2, {}),
        (Op.FILL, [np.int32([2]), np.int64(3)], {}),
        (Op.GATHER, [np.int64([1, 2]), np.int32([1, 0])], {}),
        (Op.SELECT, [np.array([True, False]), np.int32([1, 2]), np.int32([3, 4])], {}),
        (Op.ONE_HOT, [np.int32(1), np.int32(2), np.int64(1), np.int64(0)], {"axis": -1}),
        (Op.SHAPE, [np.float32([[1]])], {"out_type": DType.INT64}),
        (Op.ARG_MAX, [np.float32([[1], [2]]), np.int32([1])], {"output_type": DType.INT32}),
    ],
    ids=lambda value: str(value) if isinstance(value, Op) else "",
)
def test_types_are_carried_forward_as_in_the_runtime(op, operands, options):
    graph = GraphBuilder()
    result = graph.op(op, list(map(graph.constant, operands)), [2], DType.INT16, **options)
    model = graph.model(graph.op(Op.EXPAND_DIMS, [result, graph.constant(0)], [1, 2]))
    (expected,) = reference_runner(model)([])
    assert prepare(model).model.subgraphs[0].outputs[0].dtype.numpy == expected.dtype != np.int16
    assert_matches_reference(model, [])
