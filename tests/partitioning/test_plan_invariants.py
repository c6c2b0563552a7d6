"""What must hold of every plan, whatever the model, the backend and the config."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.backends.registry import predicted_backends
from delegatebench.model import DType, Op, Quantization, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.single_ops import pick, trials
from tests.support.stateful import handle

SHAPE = (1, 2, 2, 4)
PLAIN_CALLEE, CONDITION, BODY, SECOND_ENTRY = 1, 2, 3, 4


def fp16_weights(graph):
    return graph.op(Op.DEQUANTIZE, [graph.constant(np.ones(4, np.float16))], dtype=DType.FLOAT32)


def through_a_variable(graph, x):
    variable = handle(graph)
    graph.node(Op.ASSIGN_VARIABLE, [variable, x], [])
    return graph.op(Op.READ_VARIABLE, [variable], SHAPE, DType.FLOAT32)


def through_int8(graph, x):
    y = graph.op(Op.QUANTIZE, [x], dtype=DType.INT8, quantization=Quantization.of(0.5))
    return graph.op(Op.DEQUANTIZE, [graph.op(Op.RELU, [graph.op(Op.ADD, [y, y])])], dtype=DType.FLOAT32)


def random_subgraph(rng, index, may_call):
    graph = GraphBuilder(f"graph{index}")
    values, weights = [graph.input(SHAPE, shape_signature=(-1, *SHAPE[1:]))], []

    def shared_weights():
        if not weights or rng.random() < 0.5:
            weights.append(fp16_weights(graph))
        return pick(rng, weights)

    makers = [
        lambda x: graph.op(pick(rng, [Op.RELU, Op.LOGISTIC, Op.SIGN, Op.COS]), [x]),
        lambda x: graph.op(pick(rng, [Op.ADD, Op.POW]), [x, pick(rng, values)]),
        lambda x: graph.op(pick(rng, [Op.MUL, Op.FLOOR_MOD]), [x, shared_weights()]),
        lambda x: through_int8(graph, x),
    ] * 3 + [
        lambda x: graph.op("Unknown", [x]),
        lambda x: through_a_variable(graph, x),
    ]
    if may_call:
        makers += [
            lambda x: graph.op(Op.STABLEHLO_COMPOSITE, [x], decomposition_subgraph_index=PLAIN_CALLEE),
            lambda x: graph.op(Op.WHILE, [x], cond_subgraph_index=CONDITION, body_subgraph_index=BODY),
        ] * 2
    for _ in range(rng.integers(1, 10)):
        values.append(pick(rng, makers)(pick(rng, values[-3:])))
    return graph.subgraph(values[-1], index=index)


def random_model(rng):
    condition = GraphBuilder("condition")
    total = condition.op(Op.SUM, [condition.input(SHAPE), condition.constant([0, 1, 2, 3])], ())
    again = condition.op(Op.LESS, [total, condition.constant(1.0)], dtype=DType.BOOL)
    subgraphs = [
        condition.subgraph(again, index=index)
        if index == CONDITION
        else random_subgraph(rng, index, may_call=index in (0, SECOND_ENTRY))
        for index in range(SECOND_ENTRY + 1)
    ]
    second = subgraphs[SECOND_ENTRY]
    signature = Signature(
        "second", SECOND_ENTRY, {"x": second.inputs[0].index}, {"y": second.outputs[0].index}
    )
    return assemble(subgraphs, [signature])


def random_config(rng, model, backend):
    entry = model.subgraphs[pick(rng, [0, SECOND_ENTRY])]
    choices = {
        "exclude_ops": [pick(rng, entry.nodes).op_name],
        "exclude_nodes": [pick(rng, entry.nodes).index],
        "max_delegated_partitions": pick(rng, [1, 2, 20]),
        "min_nodes_per_partition": pick(rng, [1, 2, 4]),
    }
    return {
        "backend": backend,
        "fallback": pick(rng, ["cpu", "cpu" if backend == "xnnpack" else "xnnpack"]),
        "signature": "second" if entry.index else None,
        "partitioning": {key: value for key, value in choices.items() if rng.random() < 0.4},
        "inputs": pick(rng, [{}, {}, {"0": {"shape": [3, *SHAPE[1:]]}}]),
    }


def assert_runs_each_node_once_in_order(graph, planned):
    order = [index for partition in planned.partitions for index in partition.nodes]
    assert sorted(order) == list(range(len(graph.nodes)))
    for position, index in enumerate(order):
        producers = filter(None, map(graph.producer, graph.nodes[index].present_inputs))
        assert {producer.index for producer in producers} <= set(order[:position])
    accesses = [i for i in order if graph.nodes[i].op in (Op.ASSIGN_VARIABLE, Op.READ_VARIABLE, Op.WHILE)]
    assert accesses == sorted(accesses)


def assert_statuses_follow_partitions(plan, planned):
    for partition in planned.partitions:
        for node in (planned.nodes[index] for index in partition.nodes):
            assert (node.status == "delegated") == (partition.backend == plan.backend)
            assert bool(node.reasons) == (node.status != "delegated")
            assert all(reason.fix for reason in node.reasons)


def assert_exclusions_hold(plan, partitioning):
    for node in plan.subgraphs[plan.subgraph].nodes:
        if node.index in partitioning.exclude_nodes or node.op in partitioning.exclude_ops:
            assert node.status in ("excluded", "blocked")


@pytest.mark.parametrize("backend", [backend.name for backend in predicted_backends()])
def test_every_plan_is_a_valid_schedule_with_a_reason_for_each_node_left(backend):
    for rng in trials(40):
        model = random_model(rng)
        config = db.load_config(random_config(rng, model, backend))
        plan = db.partition(model, config)
        for graph, planned in zip(model.subgraphs, plan.subgraphs, strict=True):
            assert_runs_each_node_once_in_order(graph, planned)
            assert_statuses_follow_partitions(plan, planned)
        assert_exclusions_hold(plan, config.partitioning)
