import numpy as np
import pytest

from delegatebench.errors import DelegateBenchError, EngineError
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.reference import assert_matches_reference, numpy_session
from tests.support.stateful import counted_loop, delay_line, handle

X = np.float32([-1, 2])


def doubled(graph, x):
    return graph.op(Op.ADD, [x, x])


def calling(op, selector, **options):
    """Subgraph 1 negates, and subgraph 2 doubles."""
    main, first, second = GraphBuilder(), GraphBuilder(), GraphBuilder()
    operands = [main.input([], selector)] if selector is not None else []
    result = main.op(op, [*operands, main.input([2])], [2], DType.FLOAT32, **options)
    negated, twice = first.op(Op.NEG, [first.input([2])]), doubled(second, second.input([2]))
    return assemble(
        [main.subgraph(result), first.subgraph(negated, index=1), second.subgraph(twice, index=2)]
    )


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_while(trips):
    assert_matches_reference(counted_loop(doubled), [np.array(trips, np.int32), X])


def test_stablehlo_while():
    session = numpy_session(counted_loop(doubled, op=Op.STABLEHLO_WHILE))
    assert session.run([np.int32(3), X])[0].tolist() == [-8, 16]


def test_a_loop_may_grow_what_it_carries():
    model = counted_loop(lambda body, x: body.op(Op.CONCATENATION, [x, x], [4]))
    assert_matches_reference(model, [np.array(3, np.int32), X])


@pytest.mark.parametrize("condition", [True, False])
def test_if(condition):
    model = calling(Op.IF, DType.BOOL, then_subgraph_index=1, else_subgraph_index=2)
    assert_matches_reference(model, [np.array(condition), X])


@pytest.mark.parametrize(("index", "expected"), [(0, -X), (1, 2 * X), (2, 2 * X), (-2, 2 * X)])
def test_case_defaults_to_its_last_branch(index, expected):
    model = calling(Op.STABLEHLO_CASE, DType.INT32, branch_subgraph_indices=[1, 2])
    np.testing.assert_array_equal(numpy_session(model).run([np.int32(index), X])[0], expected)


def test_a_composite_runs_its_decomposition():
    graph = GraphBuilder()
    x, y = graph.input([2]), graph.tensor([2])
    graph.node(Op.STABLEHLO_COMPOSITE, [x], [y], decomposition_subgraph_index=1)
    body = GraphBuilder()
    model = assemble([graph.subgraph(y), body.subgraph(doubled(body, body.input([2])), index=1)])
    assert numpy_session(model).run([X])[0].tolist() == [-2, 4]


def test_a_subgraph_that_calls_itself_is_refused():
    with pytest.raises(DelegateBenchError, match="itself"):
        numpy_session(calling(Op.STABLEHLO_COMPOSITE, None, decomposition_subgraph_index=0))


def test_variables_are_initialized_once_and_kept():
    assert_matches_reference(delay_line(), [X], calls=3)


def test_reading_an_unassigned_variable_names_the_node():
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.READ_VARIABLE, [handle(graph)], [2], DType.FLOAT32))
    with pytest.raises(EngineError, match=r"node 1 \(READ_VARIABLE.*nothing has assigned"):
        numpy_session(model).run([])


def test_a_table_keeps_the_first_import_and_the_first_value_of_a_key():
    graph = GraphBuilder()
    words, table = graph.input([3], DType.STRING), graph.tensor([1], DType.RESOURCE)
    graph.node(Op.HASHTABLE, [], [table], table_id=4, key_dtype=DType.STRING, value_dtype=DType.INT64)
    for keys in ([b"a", b"b", b"a"], [b"c", b"d", b"e"]):
        pairs = graph.constant(np.array(keys, object)), graph.constant(np.int64([1, 2, 3]))
        graph.node(Op.HASHTABLE_IMPORT, [table, *pairs], [])
    found = graph.op(Op.HASHTABLE_FIND, [table, words, graph.constant(np.int64(-1))], [3], DType.INT64)
    size = graph.op(Op.HASHTABLE_SIZE, [table], [1], DType.INT64)
    outputs = numpy_session(graph.model(found, size)).run([np.array(["b", "c", "a"])])
    assert [output.tolist() for output in outputs] == [[2, -1, 1], [2]]
