import numpy as np
import pytest

from delegatebench.analysis.input_domains import Domain, input_domain, usual_range
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.control_flow import counted_loop
from tests.support.reference import reference_runner


def domain_of(model, position=0):
    return input_domain(model, model.subgraphs[0], model.subgraphs[0].inputs[position])


def run_on_drawn_inputs(model):
    rng, inputs = np.random.default_rng(0), []
    for position, tensor in enumerate(model.subgraphs[0].inputs):
        domain = domain_of(model, position)
        low, high = usual_range(tensor.dtype) if domain.low is None else (domain.low, domain.high)
        value = rng.choice([low, high], tensor.shape) if domain.exact is None else domain.exact
        inputs.append(np.asarray(value, tensor.dtype.numpy))
    return reference_runner(model)(inputs)


def look_up(graph, ids, rows=10):
    return graph.op(Op.GATHER, [graph.constant(np.ones((rows, 2), np.float32)), ids], [*ids.shape, 2])


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        (lambda graph, ids: ids, (0, 9)),
        (lambda graph, ids: graph.op(Op.CAST, [ids], dtype=DType.INT64), (0, 9)),
        (lambda graph, ids: graph.op(Op.RESHAPE, [ids, graph.constant([2, 3])], [2, 3]), (0, 9)),
        (lambda graph, ids: graph.op(Op.SLICE, [ids, graph.constant([1]), graph.constant([2])], [2]), (0, 9)),
        (lambda graph, ids: graph.op(Op.ADD, [ids, graph.constant([0, 1, 2, 3, 4, 5])]), (0, 4)),
        (lambda graph, ids: graph.op(Op.SUB, [graph.constant(20), ids], ids.shape), (11, 20)),
        (lambda graph, ids: graph.op(Op.MUL, [ids, graph.constant(4)]), (0, 2)),
    ],
)
def test_indices_stay_within_their_table(route, expected):
    graph = GraphBuilder()
    model = graph.model(look_up(graph, route(graph, graph.input([6], DType.INT32))))
    assert domain_of(model) == Domain(*expected)
    assert run_on_drawn_inputs(model)[0].all()


def test_the_smallest_table_decides_even_in_a_callee():
    main, callee = GraphBuilder(), GraphBuilder()
    ids = main.input([6], DType.INT32)
    inner = main.op(Op.STABLEHLO_COMPOSITE, [ids], [6, 2], DType.FLOAT32, decomposition_subgraph_index=1)
    rows = look_up(callee, callee.input([6], DType.INT32), rows=4)
    model = assemble([main.subgraph(look_up(main, ids), inner), callee.subgraph(rows, index=1)])
    assert domain_of(model) == Domain(0, 3)


@pytest.mark.parametrize(
    ("op", "operands", "output"),
    [
        (Op.RESHAPE, ["x", [2]], (6, 4)),
        (Op.BROADCAST_TO, ["x", [4]], (5, 2, 3, 4)),
        (Op.TILE, ["x", [3]], (4, 3, 12)),
        (Op.PAD, ["x", [3, 2]], (2, 6, 5)),
        (Op.TRANSPOSE, ["x", [3]], (4, 2, 3)),
        (Op.SUM, ["x", [2]], (3,)),
        (Op.EXPAND_DIMS, ["x", []], (2, 1, 3, 4)),
        (Op.SLICE, ["x", [3], [3]], (1, 2, 2)),
        (Op.STRIDED_SLICE, ["x", [3], [3], [3]], (1, 2, 2)),
        (Op.GATHER_ND, ["x", [7, 2]], (7, 4)),
        (Op.SCATTER_ND, [[2, 1], "x", [3]], (5, 3, 4)),
        (Op.SEGMENT_SUM, ["x", [2]], (2, 3, 4)),
        (Op.UNSORTED_SEGMENT_SUM, ["x", [2], []], (5, 3, 4)),
        (Op.RANGE, [[], [], []], (7,)),
        (Op.FLOOR_DIV, [[50], [50]], (50,)),
    ],
)
def test_runtime_operands_run_and_give_the_files_shape(op, operands, output):
    graph = GraphBuilder()
    inputs = [graph.input([2, 3, 4]) if item == "x" else graph.input(item, DType.INT32) for item in operands]
    dtype = DType.FLOAT32 if "x" in operands else DType.INT32
    result = graph.tensor(output, dtype, shape_signature=(-1,) * len(output))
    graph.node(op, inputs, [result], version=2 if op is Op.BROADCAST_TO else 1)
    assert run_on_drawn_inputs(graph.model(result))[0].shape == output


def test_one_element_of_a_shape():
    graph = GraphBuilder()
    target = graph.op(Op.PACK, [graph.constant(3), graph.input([], DType.INT32)], [2], values_count=2)
    model = graph.model(graph.op(Op.RESHAPE, [graph.input([24]), target], [3, 8]))
    assert domain_of(model).exact == 8


def test_a_shape_that_the_file_leaves_open_still_holds_every_element():
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.RESHAPE, [graph.input([24]), graph.input([2], DType.INT32)], [1, 1]))
    assert run_on_drawn_inputs(model)[0].shape == (24, 1)


def test_a_loop_bound_gives_a_few_trips():
    assert domain_of(counted_loop(limit=None), 1) == Domain(2, 3)


@pytest.mark.parametrize("op", [Op.LOG, Op.SQRT, Op.RSQRT])
def test_floats_are_positive_where_they_must_be(op):
    graph = GraphBuilder()
    model = graph.model(graph.op(op, [graph.input([50])]))
    assert np.isfinite(run_on_drawn_inputs(model)[0]).all()


def test_quantized_values_are_positive_above_their_zero_point():
    graph = GraphBuilder()
    assert domain_of(
        graph.model(graph.op(Op.RSQRT, [graph.input([4], DType.INT8, Quantization.of(0.1, -5))]))
    ) == Domain(-4, 127)


def test_an_unconstrained_input():
    graph = GraphBuilder()
    assert domain_of(graph.model(graph.op(Op.NEG, [graph.input([4], DType.INT32)]))) == Domain()
