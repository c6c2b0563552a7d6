"""Every test here runs the real Vela."""

from dataclasses import replace
from importlib import metadata

import pytest

import delegatebench as db
from delegatebench.backends.ethos_u import BACKEND
from delegatebench.errors import ConfigError, EngineError
from delegatebench.model import Activation, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.graph import Signature
from delegatebench.model.samples import tiny_cnn
from delegatebench.model.writer import rebuilt
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.nodes import conv, f32, i8, i32, ints, node, pool
from tests.support.vela_oracle import by_backend, by_hand

CNN = tiny_cnn(quantized=True)
ETHOS_U = ("--config", "ethos-u")
CONV = conv(i8, i8(4, 3, 3, 4).stored, i32(4).scaled(0.25).stored)
BOARD = """\
[System_Config.Board]
core_clock=100e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
OffChipFlash_clock_scale=0.125
[Memory_Mode.Mine]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""


def plan_of(model, *, options=None, **config):
    return db.partition(model, db.load_config({"backend": "ethos-u", "options": options or {}, **config}))


def add_case(graph, case, source=None):
    inputs = [source or case.inputs[0].add_to(graph), *(each.add_to(graph) for each in case.inputs[1:])]
    outputs = [graph.tensor(out.shape, out.dtype, out.quantization) for out in case.outputs]
    return graph.node(case.kind, inputs, outputs, **case.options).output


def awkward():
    """State, an initializer that comes last, CPU nodes between the NPU's, and no names at all."""
    main, start = GraphBuilder(), GraphBuilder("start")
    handle = start.tensor((), DType.RESOURCE)
    start.node(Op.VAR_HANDLE, [], [handle], shared_name="state")
    start.node(Op.ASSIGN_VARIABLE, [handle, i8.stored.add_to(start)], [])
    main.node(Op.CALL_ONCE, [], [], init_subgraph_index=1)
    handle = main.tensor((), DType.RESOURCE)
    main.node(Op.VAR_HANDLE, [], [handle], shared_name="state")
    state = main.op(Op.READ_VARIABLE, [handle], i8.shape, i8.dtype, i8.quantization)
    value = main.op(Op.ADD, [add_case(main, CONV), state])
    main.node(Op.ASSIGN_VARIABLE, [handle, value], [])
    other = main.op(Op.DIV, [value, value], fused_activation_function=Activation.RELU)
    joined = main.op(Op.CONCATENATION, [value, add_case(main, CONV, other)], (1, 8, 8, 8), axis=3)
    classes = main.op(Op.ARG_MAX, [joined, main.constant(3)], (1, 8, 8), DType.INT32, output_type=DType.INT32)
    graphs = [main.subgraph(classes), start.subgraph(index=1)]
    return assemble([replace(g, tensors=tuple(replace(t, name="") for t in g.tensors)) for g in graphs])


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])
def test_a_plan_is_what_vela_gives_by_hand(accelerator, tmp_path):
    path = saved(awkward(), tmp_path)
    expected = by_hand(path, accelerator)
    assert expected["cycles"] and expected["on the CPU"]
    assert by_backend(path, accelerator) == expected


def test_a_node_that_vela_spreads_over_partitions_leaves_none_empty(tmp_path):
    graph = GraphBuilder()
    pair, other = graph.op(Op.FLOOR, [i8(2, 4).add_to(graph)]), i8(4).add_to(graph)
    halves = [graph.tensor((4,), pair.dtype, pair.quantization) for _ in range(2)]
    graph.node(Op.UNPACK, [pair], halves, num=2)
    sums = [graph.op(Op.ADD, [half, graph.op(Op.FLOOR, [other])]) for half in halves]
    joined = graph.op(Op.CONCATENATION, [sums[0], graph.op(Op.FLOOR, [sums[1]])], (8,))
    path = saved(graph.model(joined), tmp_path)
    assert by_backend(path, "ethos-u55-128") == by_hand(path, "ethos-u55-128")


def test_the_initializer_runs_before_any_variable_is_read():
    assert plan_of(awkward()).subgraphs[0].partitions[0].nodes[0] == 0


def test_each_of_velas_reasons_has_a_rule():
    cases = {
        "op": node(Op.FLOOR, [f32]),
        "type": node(Op.ADD, [f32, f32]),
        "resize": node(Op.RESIZE_BILINEAR, [i8, ints([24, 24])], i8(1, 24, 24, 4)),
        "stride": pool(Op.AVERAGE_POOL_2D, i8, i8(1, 2, 2, 4), stride_h=4, stride_w=4, filter_height=6),
        "shape.static": node(Op.ABS, [i8]),
        "quantization": node(Op.ADD, [i8.scaled(None)] * 2),
        "quantization.per_tensor": node(Op.ADD, [i8.scaled([0.5] * 4, axis=3), i8], i8),
        "constant": conv(i8, i8(4, 3, 3, 4).stored, i32(4).scaled(0.25)),
        "arg_max": node(Op.ARG_MAX, [i8, ints(1)], i32(1, 8, 4), output_type=DType.INT32),
        "reduction": node(Op.MEAN, [i8, ints([3])], i8(1, 8, 8, 1), keep_dims=True),
        "other": pool(Op.MAX_POOL_2D, i8(1, 300, 1, 4), filter_height=300, filter_width=1),
    }
    graph = GraphBuilder()
    outputs = [add_case(graph, case) for case in cases.values()]
    open_ended = graph.nodes[list(cases).index("shape.static")].input(0)
    graph.tensors[open_ended.index] = replace(open_ended, shape_signature=(1, -1, 8, 4))
    nodes = plan_of(graph.model(*outputs)).subgraphs[0].nodes
    found = {name: [reason.rule for reason in each.reasons] for name, each in zip(cases, nodes, strict=True)}
    assert found == {name: [f"ethos-u.{name}"] for name in cases}
    assert "Float32 (t" in nodes[1].reasons[0].message
    others = {rule.id for rule in BACKEND.compiler.rules} - {f"ethos-u.{name}" for name in cases}
    assert others == {"ethos-u.removed", "ethos-u.unexplained"}


def test_a_float_node_is_told_so_whatever_vela_finds_first():
    graph = GraphBuilder()
    open_ended = graph.op(Op.ABS, [graph.input((1, 8), shape_signature=(1, -1))])
    misleading = graph.op(Op.ABS, [graph.input((1, 8), name="kernel stride")], name="scale-factor")
    nodes = plan_of(graph.model(open_ended, misleading)).subgraphs[0].nodes
    rules = [[reason.rule for reason in each.reasons] for each in nodes]
    assert rules == [["ethos-u.shape.static", "ethos-u.type"], ["ethos-u.type"]]


def test_a_node_that_vela_drops_is_in_no_partition():
    graph = GraphBuilder()
    source = f32.add_to(graph)
    graph.op(Op.ABS, [source])
    plan = plan_of(graph.model(graph.op(Op.FLOOR, [source])))
    assert [each.reasons[0].rule for each in plan.subgraphs[0].nodes] == ["ethos-u.removed", "ethos-u.op"]
    assert plan.coverage.partitions == 0


def test_advice_joins_the_partitions_around_a_node():
    graph = GraphBuilder()
    plan = plan_of(graph.model(add_case(graph, CONV, graph.op(Op.FLOOR, [add_case(graph, CONV)]))))
    assert (plan.source, plan.advice[0].partitions_before, plan.advice[0].partitions_after) == (
        "observed",
        2,
        1,
    )


def test_each_signature_has_its_own_cycles():
    graphs = []
    for index in range(2):
        graph = GraphBuilder()
        value = add_case(graph, CONV)
        graphs.append(graph.subgraph(add_case(graph, CONV, value) if index else value, index=index))
    signatures = [Signature(f"s{g.index}", g.index, {"x": 0}, {"y": g.outputs[0].index}) for g in graphs]
    model = assemble(graphs, signatures)
    one, two = (plan_of(model, signature=key).estimate for key in ("s0", "s1"))
    assert 0 < one.cycles < two.cycles == sum(each.cycles for each in two.nodes)


def test_exclusions_and_shapes_reach_vela():
    whole, model = plan_of(CNN), rebuilt(node(Op.ABS, [i8]).model())
    without = plan_of(CNN, partitioning={"exclude_nodes": [0]})
    assert without.subgraphs[0].nodes[0].status == "excluded"
    assert 0 < without.estimate.cycles < whole.estimate.cycles
    assert plan_of(model, inputs={"0": {"shape": [1, 64, 64, 4]}}).estimate.sram_bytes >= 64 * 64 * 4


@pytest.mark.option(
    "ethos-u.accelerator_config",
    "ethos-u.system_config",
    "ethos-u.memory_mode",
    "ethos-u.optimise",
    "ethos-u.arena_cache_size",
    "ethos-u.tensor_allocator",
)
@pytest.mark.parametrize(
    "options",
    [
        {"accelerator_config": "ethos-u55-32"},
        {"system_config": "Ethos_U55_Deep_Embedded"},
        {"memory_mode": "Sram_Only"},
        {"optimise": "Size"},
        {"arena_cache_size": 1000},
        {"tensor_allocator": "LinearAlloc"},
    ],
    ids=str,
)
def test_an_option_changes_the_estimate(options):
    usual, changed = plan_of(CNN).estimate, plan_of(CNN, options=options).estimate
    assert (usual.cycles, usual.sram_bytes) != (changed.cycles, changed.sram_bytes)


def test_the_names_in_velas_own_manual():
    board = {"system_config": "Ethos_U55_Deep_Embedded"}
    named = plan_of(CNN, options=board | {"config": "Arm/vela.ini", "tensor_allocator": "Greedy"})
    assert named.estimate == plan_of(CNN, options=board).estimate


@pytest.mark.option("ethos-u.config")
def test_a_board_of_ones_own_as_windows_saves_it(tmp_path):
    (tmp_path / "board.ini").write_text(BOARD, "utf-16", newline="\r\n")
    options = {"config": str(tmp_path / "board.ini"), "system_config": "Board", "memory_mode": "Mine"}
    estimate = plan_of(CNN, options=options).estimate
    assert (estimate.clock_hz, estimate.origin) == (100e6, "Vela's estimate for ethos-u55-256 (Board, Mine)")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"options": {"memory_mode": "Roomy"}}, "Memory_Mode.Roomy not found"),
        ({"options": {"config": "board.ini"}}, "needs system_config and memory_mode"),
        ({"partitioning": {"max_delegated_partitions": 1}}, "no limits on partitions"),
    ],
)
def test_a_config_that_vela_cannot_follow(config, cause):
    with pytest.raises(ConfigError, match=cause):
        plan_of(CNN, **config)


def test_a_model_that_vela_cannot_compile_names_the_node():
    graph = GraphBuilder()
    scores = graph.input((1, 4), DType.INT8, Quantization.of(0.5))
    with pytest.raises(EngineError, match=r"Vela cannot compile the model: .*'odd'"):
        plan_of(graph.model(graph.op(Op.SOFTMAX, [scores], (1, 5), name="odd", beta=1.0)))


def test_reports_call_the_figures_velas_estimate(tmp_path):
    path = saved(CNN, tmp_path)
    cli("coverage", path, *ETHOS_U, "--output", tmp_path / "result.json")
    cycles = plan_of(CNN).estimate.cycles
    for format in ("table", "markdown", "html", "csv", "github-action-benchmark"):
        text = cli("report", tmp_path / "result.json", "--format", format).stdout
        assert all(part in text for part in ("s estimate", "ethos-u55-256", "Shared_Sram")), format
        assert str(cycles) in text.replace(",", "")
    assert "s estimate" not in unwrapped(cli("coverage", path).stdout)
    text = unwrapped(cli("run", path, *ETHOS_U, *QUICK).stdout)
    assert "observed in ethos-u-vela" in text


def test_a_gate_limits_cycles_and_sram(tmp_path):
    path, estimate = saved(CNN, tmp_path), plan_of(CNN).estimate
    limits = (f"--max-npu-cycles={estimate.cycles}", f"--max-sram-kib={estimate.sram_bytes / 1024}")
    cli("gate", path, *ETHOS_U, *limits, "--output", tmp_path / "gate.json")
    passed = cli_json("report", tmp_path / "gate.json")
    assert passed["checked"] == ["estimated NPU cycles", "estimated SRAM"]
    assert all("Vela's estimate" in check["message"] for check in passed["checks"])
    for limit in (f"--max-npu-cycles={estimate.cycles - 1}", "--max-sram-kib=0.5"):
        (check,) = cli_json("gate", tmp_path / "gate.json", limit, status=1)["checks"]
        assert check["nodes"]
    cli("gate", tmp_path / "gate.json", "--max-latency-ms=1000", status=2)


@pytest.mark.parametrize(
    ("backend", "cause"), [("ethos-u", "whole model on the CPU"), ("metal", "only a backend")]
)
def test_a_limit_on_an_estimate_that_is_not_there_is_an_error(backend, cause, tmp_path):
    path = saved(node(Op.FLOOR, [f32]).model(), tmp_path)
    report = cli_json("gate", path, "--config", backend, "--max-npu-cycles=1e9", status=2)
    assert cause in report["checks"][0]["message"]
    assert "estimated NPU cycles" in report["not_checked"]


@pytest.mark.parametrize("command", [["coverage"], ["run"], ["gate", "--max-npu-cycles=1"]])
def test_without_vela_it_gives_the_install_command(command, tmp_path, monkeypatch):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version(name.replace("vela", "absent")))
    result = cli(*command, saved(CNN, tmp_path), *ETHOS_U, status=3)
    assert "pip install 'delegatebench[ethos-u]'" in unwrapped(result.output)
