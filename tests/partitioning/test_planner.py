from dataclasses import replace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.backends.substitutes import QUANTIZE_FULLY
from delegatebench.config.binding import Binding
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.samples import cheap_tail, tiny_cnn
from delegatebench.partitioning.observed import mismatch, observed_plan
from tests.support import field_cases as cases


def plan_of(model, backend, **config):
    return db.partition(model, db.load_config({"backend": backend, **config}))


def layout(plan, backend=None):
    partitions = plan.subgraphs[0].partitions
    return [
        list(partition.nodes) for partition in partitions if partition.backend == (backend or plan.backend)
    ]


def having(plan, status):
    return [node.index for node in plan.subgraphs[0].nodes if node.status == status]


def warning(plan, code):
    return next((notice.message for notice in plan.warnings if notice.code == code), None)


def composite(inner_op):
    """ABS, a composite of a dense layer whose weights are passed in and of `inner_op`, then NEG."""
    main, body = GraphBuilder(), GraphBuilder("body")
    dense = body.op(Op.FULLY_CONNECTED, [body.input((1, 4)), body.input((4, 4)), None])
    operands = [main.op(Op.ABS, [main.input((1, 4))]), main.constant(np.eye(4, dtype=np.float32))]
    result = main.tensor((1, 4))
    main.node(Op.STABLEHLO_COMPOSITE, operands, [result], name="my.block", decomposition_subgraph_index=1)
    return assemble(
        [main.subgraph(main.op(Op.NEG, [result])), body.subgraph(body.op(inner_op, [dense]), index=1)]
    )


def test_an_independent_node_does_not_split_a_partition():
    assert layout(plan_of(cases.side_branch(), "xnnpack")) == [[0, 2]]


def test_stored_control_edges_do_split_it():
    edges = memoryview(bytes([1, 1, 2, 0, 2, 2, 4]))  # Version 1, one subgraph, 0 before 1 before 2.
    ordered = replace(cases.side_branch(), metadata={"model_control_dependencies": edges})
    assert layout(plan_of(ordered, "xnnpack")) == [[0], [2]]
    damaged = replace(ordered, metadata={"model_control_dependencies": edges[:-1]})
    assert layout(plan_of(damaged, "xnnpack")) == [[0, 2]]


def test_hexagon_keeps_the_four_largest_islands_and_offers_the_rest():
    plan = plan_of(cases.islands(4, 2, 6, 3, 5, 1), "hexagon")
    assert list(map(len, layout(plan))) == [4, 6, 3, 5]
    assert having(plan, "dropped") == [5, 6, 25]
    assert (plan.max_partitions, plan.min_nodes) == (4, 2)
    assert [plan.subgraphs[0].nodes[i].reasons[0].rule for i in (5, 25)] == [
        "limit.max_partitions",
        "limit.min_nodes",
    ]
    assert layout(plan, "xnnpack") == [[5, 6], [25]]
    assert layout(plan_of(cases.islands(4, 2, 6, 3, 5, 1), "hexagon", fallback="cpu"), "xnnpack") == []
    assert warning(plan, "partition_tie") is None
    assert "partitioning.max_delegated_partitions=5" in [advice.setting for advice in plan.advice]


def test_a_tie_at_the_limit_is_admitted():
    assert "2 nodes tie" in warning(plan_of(cases.islands(3, 3, 3, 2, 2), "hexagon"), "partition_tie")


def test_exclusions_come_before_the_limits():
    plan = plan_of(cases.islands(4), "hexagon", partitioning={"exclude_nodes": [1]})
    assert (having(plan, "excluded"), having(plan, "dropped"), layout(plan)) == ([1], [0], [[2, 3]])
    assert "what-if" in warning(plan, "what_if")


@pytest.mark.parametrize(
    ("partitioning", "message"),
    [({"exclude_ops": ["SOFTMX"]}, "SOFTMAX"), ({"exclude_nodes": [3]}, "last node is 2")],
)
def test_an_exclusion_that_names_nothing_is_an_error(partitioning, message):
    with pytest.raises(db.ConfigError, match=message):
        plan_of(cases.side_branch(), "xnnpack", partitioning=partitioning)


def test_a_reason_gives_the_rank_and_the_limit():
    (reason,) = plan_of(cases.rank5_add(), "hexagon").subgraphs[0].nodes[0].reasons
    assert "rank 5" in reason.message
    assert "at most 4" in reason.message


def test_a_cheap_tail_does_not_pass_for_coverage():
    plan = plan_of(cheap_tail(), "metal")
    assert layout(plan) == [[3, 4, 5, 6, 7]]
    assert (plan.coverage.nodes, plan.coverage.weight_bytes) == (5 / 8, 0)
    assert plan.coverage.boundary_bytes == 64 * 64 * 32 * 4
    assert plan.coverage.macs < 0.05
    assert [node.index for node in plan.advice[0].nodes] == [2]
    assert plan.advice[0].macs_gain == pytest.approx(1 - plan.coverage.macs)


@pytest.mark.parametrize("backend", ["hexagon", "neuron", "metal"])
def test_a_runtime_shape_blocks_static_delegates(backend):
    plan = plan_of(cases.runtime_shape(), backend)
    assert having(plan, "blocked") == [0, 1, 2]
    assert all("node 1 (RESHAPE" in node.reasons[0].message for node in plan.subgraphs[0].nodes)
    assert layout(plan, "xnnpack") == [[0], [2]]


def test_a_shape_that_contradicts_the_graph_is_an_error():
    with pytest.raises(db.ModelError, match=r"RESHAPE.*32.*16"):
        plan_of(cases.fixed_reshape(), "xnnpack", inputs={"t0": {"shape": [1, 32]}})


def test_a_node_that_fails_later_is_delegated_with_a_warning():
    plan = plan_of(cases.rank7_dense(), "xnnpack")
    assert layout(plan) == [[0]]
    assert "node 0 (FULLY_CONNECTED" in warning(plan, "fails_later")


def test_an_unknown_cost_is_not_free():
    coverage = plan_of(cases.custom_op(), "xnnpack").coverage
    assert (coverage.nodes, coverage.macs, coverage.known_macs, coverage.unknown_cost_nodes) == (
        0.5,
        None,
        1,
        1,
    )


def test_fp16_weights_do_not_count_against_a_model():
    graph = GraphBuilder()
    weights = graph.op(
        Op.DEQUANTIZE, [graph.constant(np.ones((4, 4), np.float16))], dtype=DType.FLOAT32, version=3
    )
    dense = graph.op(Op.FULLY_CONNECTED, [graph.input((1, 4)), weights, None])
    plan = plan_of(graph.model(graph.op(Op.ROUND, [dense])), "metal")
    assert layout(plan) == [[1]]
    assert (plan.coverage.nodes, plan.coverage.weight_bytes) == (0.5, 1)


def test_advice_on_a_flag_wins_what_it_says():
    model = tiny_cnn(quantized=True)
    best = plan_of(model, "xnnpack", options={"flags": 2}).advice[0]
    assert best.setting == "options.flags=qs8,qu8"
    assert best.macs_gain == pytest.approx(plan_of(model, "xnnpack").coverage.macs)


@pytest.mark.parametrize(("axis", "is_upsampling"), [(3, True), (2, False)])
def test_upsampling_by_pack_and_reshape_is_recognised_and_tiling_is_not(axis, is_upsampling):
    graph = GraphBuilder()
    image = graph.input((1, 4, 4, 8), *cases.INT8)
    packed_shape = (*image.shape[:axis], 2, *image.shape[axis:])
    packed = graph.op(Op.PACK, [image, image], packed_shape, axis=axis, values_count=2, version=2)
    wide = graph.op(Op.RESHAPE, [packed, graph.constant([1, 4, 8, 8])], (1, 4, 8, 8))
    (advice,) = plan_of(graph.model(wide), "hexagon").advice
    assert [node.op for node in advice.nodes] == ["PACK", "RESHAPE"]
    assert ("RESIZE_NEAREST_NEIGHBOR" in advice.fix) == is_upsampling


def test_ynnpack_takes_a_composite_by_inlining_it():
    plan = plan_of(composite(Op.ABS), "ynnpack")
    assert (layout(plan), plan.coverage.nodes, plan.coverage.partitions) == ([[0, 1, 2]], 1, 1)


def test_ynnpack_names_the_part_of_a_composite_that_it_refuses():
    plan = plan_of(composite(Op.ZEROS_LIKE), "ynnpack")
    assert "ZEROS_LIKE, node 1 of subgraph 1" in plan.subgraphs[0].nodes[1].reasons[0].message
    assert [node.status for node in plan.subgraphs[1].nodes] == ["delegated", "unsupported"]
    assert warning(plan, "inlined_composite")


def test_a_cycle_is_an_error():
    graph = GraphBuilder()
    first, second = graph.tensor((1,)), graph.tensor((1,))
    graph.node(Op.ABS, [second], [first])
    graph.node(Op.ABS, [first], [second])
    with pytest.raises(db.ModelError, match="cycle"):
        plan_of(graph.model(second), "xnnpack")


def test_an_observation_that_differs_is_unknown_and_reported():
    binding = Binding(cases.side_branch(), db.load_config("xnnpack"))
    predicted = plan_of(binding.model, "xnnpack")
    observed = observed_plan(binding, {0: [("xnnpack", [0]), ("cpu", [1]), ("cpu", [2])]}, "a runtime")
    assert [node.status for node in observed.subgraphs[0].nodes] == ["delegated", "unsupported", "unknown"]
    assert "left node 2 (NEG" in mismatch(binding, predicted, observed).message
    same = observed_plan(binding, {0: [("xnnpack", [0, 2]), ("cpu", [1])]}, "a runtime")
    assert mismatch(binding, predicted, same) is None


def test_an_option_that_cannot_act_here_says_so():
    assert "powersave_level" in warning(
        plan_of(cases.islands(2), "hexagon", options={"powersave_level": 2}), "device_only"
    )
    assert warning(plan_of(cases.islands(2), "hexagon"), "device_only") is None


@pytest.mark.option("hexagon.print_graph_debug")
def test_hexagons_graph_dump_is_our_plan_and_says_so():
    dump = warning(plan_of(cases.islands(2), "hexagon", options={"print_graph_debug": True}), "graph_debug")
    assert "predicted plan" in dump
    assert "1 ADD int8[1,4,4,4]" in dump
    assert warning(plan_of(cases.islands(2), "hexagon"), "graph_debug") is None


def test_causes_that_win_nothing_alone_are_advised_together():
    graph = GraphBuilder()
    (advice,) = plan_of(
        graph.model(graph.op(Op.COS, [graph.op(Op.RELU, [graph.input([4])])])), "hexagon"
    ).advice
    assert [node.op for node in sorted(advice.nodes, key=lambda node: node.index)] == ["RELU", "COS"]
    assert (advice.nodes_gain, advice.partitions_after) == (1, 1)
    assert "representative_dataset" in advice.fix


def test_one_converter_setting_is_one_piece_of_advice():
    graph = GraphBuilder()
    weights, bias = (
        graph.op(Op.DEQUANTIZE, [graph.constant(np.ones(shape, np.float16))], dtype=DType.FLOAT32)
        for shape in ((4, 4), (4,))
    )
    dense = graph.op(Op.FULLY_CONNECTED, [graph.input([1, 4]), weights, bias])
    (advice,) = plan_of(graph.model(graph.op(Op.RELU, [dense])), "hexagon").advice
    assert (advice.fix, advice.macs_gain) == (QUANTIZE_FULLY, 1)


def test_nodes_that_share_a_raised_version_are_advised_with_the_node_that_raised_it():
    graph = GraphBuilder()
    deep = graph.op(Op.TRANSPOSE, [graph.input([2] * 5), graph.constant([0, 1, 2, 4, 3])], version=4)
    flat = graph.op(Op.TRANSPOSE, [graph.input([2, 2]), graph.constant([1, 0])], version=4)
    plan = plan_of(graph.model(deep, flat), "neuron")
    assert "shares that of node 0" in plan.subgraphs[0].nodes[1].reasons[0].message
    assert [node.index for node in plan.advice[0].nodes] == [0, 1]


@pytest.mark.parametrize(
    ("fallback", "status", "share"), [("xnnpack", "dropped", 0), ("cpu", "delegated", 0.5)]
)
def test_a_decomposition_counts_only_if_the_fallback_leaves_its_composite(fallback, status, share):
    main, body = GraphBuilder(), GraphBuilder("body")
    operands, arguments = ([graph.input([1, 2, 2, 4]) for _ in "qkv"] for graph in (main, body))
    result = main.tensor([1, 2, 2, 4])
    node = main.node(Op.STABLEHLO_COMPOSITE, operands, [result], decomposition_subgraph_index=1)
    main.nodes[0] = replace(node, options=node.options.replace(name="odml.scaled_dot_product_attention"))
    model = assemble([main.subgraph(result), body.subgraph(body.op(Op.MUL, arguments[:2]), index=1)])
    plan = plan_of(model, "metal", fallback=fallback)
    assert (plan.subgraphs[1].nodes[0].status, plan.coverage.nodes) == (status, share)
    assert [advice.nodes_gain for advice in plan.advice] == [1 - share]
