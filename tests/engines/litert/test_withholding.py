import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.partitioning.observed import same_partitions
from tests.support.runtimes import (
    arithmetic,
    assert_runs_arithmetic,
    delegate_library,
    real_engine,
    run,
    steps,
)
from tests.support.stateful import counted_loop


def statuses(engine):
    return [node.status for node in engine.placement().subgraphs[0].nodes]


def is_as_predicted(engine):
    return same_partitions(db.partition(engine.binding.model, engine.binding.config), engine.placement())


@pytest.mark.parametrize(
    ("partitioning", "withheld", "status"),
    [
        ({"exclude_ops": ["MUL"]}, 1, "excluded"),
        ({"exclude_nodes": [0]}, 0, "excluded"),
        ({"max_delegated_partitions": 1}, 4, "dropped"),
        ({"min_nodes_per_partition": 2}, 4, "dropped"),
    ],
)
def test_the_real_delegate_leaves_what_the_config_keeps_from_it(name, partitioning, withheld, status):
    engine = real_engine(arithmetic(), "xnnpack", name, partitioning=partitioning)
    expected = ["delegated", "delegated", "delegated", "unsupported", "delegated"]
    expected[withheld] = status
    for size in (4, 9):
        assert_runs_arithmetic(engine, size)
        assert statuses(engine) == expected
    assert is_as_predicted(engine)


@pytest.mark.parametrize("abi", ["external", "stable"])
@pytest.mark.parametrize("partitioning", [{"exclude_ops": ["SUB"]}, {"max_delegated_partitions": 1}])
def test_the_fallback_gets_what_a_library_is_denied_even_after_a_resize(abi, partitioning):
    options = {"library": delegate_library(abi)}
    engine = real_engine(
        arithmetic(), "external", allow_library=True, options=options, partitioning=partitioning
    )
    for size in (4, 9):
        assert_runs_arithmetic(engine, size)
        assert steps(engine) == [("external", [0, 1]), ("xnnpack", [2]), ("cpu", [3]), ("xnnpack", [4])]


@pytest.mark.parametrize(
    "partitioning",
    [{"exclude_ops": ["FULLY_CONNECTED"]}, {"exclude_ops": ["DEQUANTIZE"]}, {"max_delegated_partitions": 1}],
)
def test_a_withheld_node_still_gets_its_unpacked_weights(partitioning):
    graph, weights = GraphBuilder(), np.arange(16, dtype=np.float16).reshape(4, 4)
    unpacked = graph.op(Op.DEQUANTIZE, [graph.constant(weights)], dtype=DType.FLOAT32)
    total = graph.op(Op.CUMSUM, [graph.op(Op.ABS, [graph.input([1, 4])]), graph.constant(1)])
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [total, unpacked, None]))
    engine = real_engine(model, partitioning=partitioning)
    np.testing.assert_array_equal(run(engine, np.ones((1, 4), np.float32))[0], [[20, 60, 100, 140]])
    assert is_as_predicted(engine)


def test_an_op_is_excluded_in_every_subgraph():
    model = counted_loop(lambda body, value: body.op(Op.ADD, [value, value]))

    def delegated_ops(**config):
        plan = real_engine(model, **config).placement()
        return {node.op for graph in plan.subgraphs[1:] for node in graph.nodes if node.status == "delegated"}

    assert "ADD" in delegated_ops()
    assert "ADD" not in delegated_ops(partitioning={"exclude_ops": ["ADD"]})


def test_a_weight_cache_is_tied_to_the_exclusions(tmp_path):
    options = {"weight_cache_file_path": tmp_path / "cache"}
    engines = [
        real_engine(arithmetic(), options=options, partitioning={"exclude_nodes": nodes})
        for nodes in ([0], [0], [])
    ]
    assert [engine.cache.status for engine in engines] == ["miss", "hit", "rebuilt"]
