"""What a gate with nothing but a baseline must catch, and what it must let through."""

import json

import numpy as np
import pytest

from delegatebench.model import DType, Op, Quantization, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.targets.host import linux_cpu_name
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.field_cases import rank7_dense
from tests.support.gates import Machine, by_node_count, checks, statuses
from tests.support.stateful import accumulator

FP16 = ("--set", "options.flags=[force_fp16]")


def dense(seed=0, scale=1.0, bias=0.0, width=16, names=("x", "y"), dtype=DType.FLOAT32, step=0.1):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    value = graph.input(
        (1, width), dtype, Quantization.of(step) if dtype == DType.INT8 else None, name=names[0]
    )
    if dtype == DType.INT8:
        value = graph.op(Op.DEQUANTIZE, [value], dtype=DType.FLOAT32, version=2)
    weights = graph.constant(np.float32(rng.normal(size=(4, width)) * scale))
    offsets = graph.constant(np.float32(np.arange(1, 5) * bias))
    return graph.model(graph.op(Op.FULLY_CONNECTED, [value, weights, offsets], (1, 4), name=names[1]))


def signatures(**ops):
    graphs = []
    for index, (key, steps) in enumerate(ops.items()):
        graph = GraphBuilder(key)
        value = graph.input((1, 8))
        for step in steps:
            value = graph.op(step, [value, graph.constant(1)] if step == Op.CUMSUM else [value])
        graphs.append(graph.subgraph(value, index=index))
    named = [Signature(g.name, g.index, {"x": g.inputs[0].index}, {"y": g.outputs[0].index}) for g in graphs]
    return assemble(graphs, named)


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """Gates one model against another, on a simulated clock."""

    def run(old, new, *flags, status=0, **machine):
        Machine(**{"cost_ms": lambda binding: 1.0} | machine).install(monkeypatch)
        paths = saved(new, tmp_path, "new.tflite"), saved(old, tmp_path, "old.tflite")
        return cli_json("gate", paths[0], "--baseline", paths[1], *flags, status=status)

    return run


def if_new(value, otherwise):
    return lambda binding: value if binding.model.source.label.endswith("new.tflite") else otherwise


def failures(report):
    return {check["name"]: check["message"] for check in report["checks"] if check["status"] == "fail"}


def only_lacks_data(report):
    doubts = {check["name"] for check in report["checks"] if check["status"] == "inconclusive"}
    return report["verdict"] == "inconclusive" and doubts == {"outputs_close"}


def test_retrained_weights_and_a_faster_model_do_not_fail(gate):
    assert only_lacks_data(gate(dense(), dense(seed=1)))
    assert only_lacks_data(gate(dense(), dense(seed=1), cost_ms=if_new(0.5, 1.0)))


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (dense(scale=np.nan), "is all NaN"),
        (dense(bias=np.inf), "is all Inf"),
        (dense(scale=0), "every value is 0"),
        (dense(scale=0, bias=1), "the same for every input"),
    ],
)
def test_outputs_that_broke_fail_and_outputs_that_were_mended_pass(gate, broken, fault):
    assert fault in failures(gate(dense(), broken, status=1))["outputs_valid"]
    assert checks(gate(broken, dense()))["outputs_valid"]["status"] == "pass"
    assert not failures(gate(dense(), broken, "--accept", "outputs_valid,outputs_agree"))


def test_an_output_that_was_always_constant_is_no_regression(gate):
    assert only_lacks_data(gate(dense(scale=0, bias=1), dense(scale=0, bias=2)))


@pytest.mark.parametrize("command", ["run", "coverage"])
def test_broken_outputs_fail_against_a_saved_baseline(tmp_path, monkeypatch, command):
    Machine(by_node_count).install(monkeypatch)
    cli(command, saved(dense(), tmp_path), "-c", "xnnpack", "--output", tmp_path / "old.json")
    for scale in (np.nan, 0):
        report = cli_json(
            "gate", saved(dense(scale=scale), tmp_path), "--baseline", tmp_path / "old.json", status=1
        )
        assert "outputs_valid" in failures(report)


def test_nan_fails_without_a_baseline_too(tmp_path):
    report = cli_json("gate", saved(dense(scale=np.nan), tmp_path), "--outputs-agree", status=1)
    assert set(failures(report)) == {"outputs_valid", "outputs_agree"}


def test_a_delegate_that_starts_to_disagree_fails(tmp_path, monkeypatch):
    Machine(by_node_count).install(monkeypatch)
    model, baseline = saved(accumulator(), tmp_path), tmp_path / "old.json"
    cli("run", model, "--output", baseline)
    check = checks(cli_json("gate", model, "--baseline", baseline, *FP16, status=1))["outputs_agree"]
    assert check["status"] == "fail"
    assert "call 2" in check["message"] and "The baseline agreed" in check["message"]


def test_a_delegate_that_disagreed_before_is_no_regression(gate):
    assert statuses(gate(accumulator(), accumulator(36_000), *FP16))["outputs_agree"] == "inconclusive"


@pytest.mark.parametrize(
    ("new", "change"),
    [
        (dense(width=32), 'input "x" was float32[1,16], and is float32[1,32]'),
        (dense(dtype=DType.INT8), 'input "x" was float32[1,16], and is int8[1,16]'),
        (dense(names=("image", "y")), 'input "x" is now named "image"'),
        (dense(names=("x", "logits")), 'output "y" is now named "logits"'),
    ],
)
def test_a_changed_interface_fails_until_it_is_accepted(gate, new, change):
    assert failures(gate(dense(), new, status=1))["interface"] == change
    assert statuses(gate(dense(), new, "--accept", "interface"))["interface"] == "accepted"


def test_another_scale_is_reported_and_passes(gate):
    check = checks(gate(dense(dtype=DType.INT8), dense(dtype=DType.INT8, step=0.11)))["interface"]
    assert check["status"] == "pass"
    assert "scale 0.11" in check["details"][0]


def test_a_lost_signature_fails_and_a_new_one_is_reported(gate):
    one, two = signatures(prefill=[Op.ABS]), signatures(prefill=[Op.ABS], decode=[Op.NEG])
    assert failures(gate(two, one, status=1)) == {"interface": 'signature "decode" is gone'}
    report = gate(one, two)
    assert checks(report)["interface"]["details"] == ['signature "decode" is new']
    assert statuses(report)["baseline"] == "new"


def test_a_new_signature_in_first_place_is_not_held_to_another_one(gate):
    old, new = signatures(decode=[Op.NEG]), signatures(added=[Op.ABS, Op.CUMSUM], decode=[Op.NEG])
    report = gate(old, new, cost_ms=lambda binding: len(binding.entry.subgraph.nodes))
    assert (report["verdict"], statuses(report)["baseline"]) == ("pass", "new")
    assert checks(report)["interface"]["details"] == ['signature "added" is new']


def test_a_baseline_of_a_later_signature_still_guards_the_interface(tmp_path):
    model = saved(signatures(a=[Op.ABS], b=[Op.NEG], c=[Op.NEG]), tmp_path)
    cli("coverage", model, "-c", "metal", "--signature", "b", "--output", tmp_path / "old.json")
    saved(signatures(a=[Op.ABS], b=[Op.NEG]), tmp_path)
    report = cli_json("gate", model, "-c", "metal", "--baseline", tmp_path / "old.json", status=1)
    assert failures(report) == {"interface": 'signature "c" is gone'}


def test_a_first_signature_that_cannot_run_is_not_shown_as_passed(tmp_path):
    old, new = (
        saved(signatures(train=["FlexRelu"], infer=[op]), tmp_path, f"{op.name}.tflite")
        for op in (Op.ABS, Op.NEG)
    )
    lines = cli(
        "gate", new, "--baseline", old, "-c", "metal", "--accept", "outputs_close"
    ).stdout.splitlines()
    assert next(line for line in lines if "(train)" in line).endswith("skipped")


def test_a_renamed_first_signature_fails(gate):
    report = gate(signatures(a=[Op.ABS], c=[Op.NEG]), signatures(b=[Op.ABS], c=[Op.NEG]), status=1)
    assert failures(report) == {"interface": 'signature "a" is gone'}


def test_every_signature_is_gated_unless_one_is_named(gate, tmp_path):
    old, new = (signatures(prefill=[Op.ABS], decode=ops) for ops in ([Op.NEG], [Op.NEG, Op.CUMSUM]))
    cost = {"cost_ms": lambda binding: len(binding.entry.subgraph.nodes)}
    report = gate(old, new, status=1, **cost)
    failed = {
        (report["results"][c["result"]]["signature"], c["name"])
        for c in report["checks"]
        if c["status"] == "fail"
    }
    assert failed == {("decode", "max_new_undelegated"), ("decode", "max_slowdown")}
    assert gate(old, new, "--signature", "prefill", **cost)["verdict"] == "pass"
    compared = cli_json("compare", tmp_path / "old.tflite", tmp_path / "new.tflite")
    assert (compared["verdict"], compared["results"][1]["signature"]) == ("slower", "decode")
    assert [other["verdict"] for other in compared["other_signatures"]] == ["same"]


def test_a_signature_that_runs_on_neither_side_is_skipped_and_named(gate, tmp_path):
    old, new = (signatures(infer=[op], train=["FlexRelu"]) for op in (Op.ABS, Op.NEG))
    assert 'signature "train"' in gate(old, new, "--min-node-coverage", "100%")["not_checked"]
    paths = tmp_path / "old.tflite", tmp_path / "new.tflite"
    for arguments in (("compare", *paths), ("diff", paths[1]), ("sweep", paths[1], "--signature", "all")):
        assert 'Skipped signature "train"' in unwrapped(cli(*arguments).stdout)
    assert "error" in statuses(gate(signatures(infer=[Op.ABS], train=[Op.ABS]), new, status=3)).values()


def test_a_signature_that_a_saved_baseline_left_out_is_named(tmp_path, monkeypatch):
    Machine(by_node_count).install(monkeypatch)
    model, baseline = tmp_path / "model.tflite", tmp_path / "old.json"
    cli("run", saved(signatures(a=[Op.ABS], b=[Op.NEG]), tmp_path), "--output", baseline)
    cli("run", model, "--signature", "all", "--output", tmp_path / "all.json")
    saved(signatures(a=[Op.ABS], b=[Op.CUMSUM]), tmp_path)
    arguments = ("gate", model, "--max-slowdown", "off", "--baseline")
    assert "--signature all" in unwrapped(cli(*arguments, baseline).stdout)
    cli(*arguments, baseline, "--max-new-undelegated", "0", status=2)
    assert set(failures(cli_json(*arguments, tmp_path / "all.json", status=1))) == {"max_new_undelegated"}


@pytest.mark.parametrize("command", ["coverage", "inspect", "run", "sweep", "diff"])
def test_other_commands_take_all_signatures(tmp_path, monkeypatch, command):
    Machine(by_node_count).install(monkeypatch)
    model = saved(signatures(prefill=[Op.ABS], decode=[Op.SQUARE]), tmp_path)
    for form in ("table", "markdown"):
        assert "decode" in cli(command, model, "--signature", "all", "--format", form).stdout


def test_most_inferences_being_slower_fails(gate):
    check = checks(gate(dense(), dense(1), "--runs", "400", status=1, cost_ms=if_new([10, 20, 20, 20], 10)))[
        "max_slowdown"
    ]
    assert check["ratio"]["statistic"] == "median"
    assert check["ratio"]["estimate"] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        ({"peak_mb": if_new(275.0, 73.0)}, "max_memory_growth"),
        ({"init_ms": if_new(887.0, 2.6)}, "max_startup_slowdown"),
    ],
)
def test_memory_and_start_up_are_gated(gate, machine, name):
    assert set(failures(gate(dense(), dense(1), status=1, **machine))) == {name}
    assert name not in checks(gate(dense(), dense(1), f"--{name.replace('_', '-')}", "off", **machine))


def test_a_little_more_memory_and_start_up_pass(gate):
    report = gate(dense(), dense(1), peak_mb=if_new(79.0, 73.0), init_ms=if_new(9.0, 1.0))
    assert only_lacks_data(report)


def test_a_baseline_that_holds_only_an_error_is_an_error(tmp_path):
    model, baseline = tmp_path / "model.tflite", tmp_path / "old.json"
    model.write_bytes(b"not a model")
    baseline.write_text(cli("coverage", model, "-c", "xnnpack", "--format", "json", status=2).stdout)
    saved(dense(), tmp_path)
    assert "holds only an error" in cli("gate", model, "--baseline", baseline, status=2).stderr


def test_machines_are_told_apart_by_hardware(tmp_path, monkeypatch):
    Machine(by_node_count).install(monkeypatch)
    result, baseline = cli_json("run", saved(dense(), tmp_path)), tmp_path / "old.json"
    del result["environment"]["host_is"]
    for facts, is_timed in (({"host": "another name"}, True), ({"cpu": "another chip"}, False)):
        baseline.write_text(json.dumps(result | {"environment": result["environment"] | facts}))
        report = cli_json("gate", saved(dense(1), tmp_path), "--baseline", baseline, "--run-noise", "500%")
        assert ("latency" in report["checked"]) == is_timed


def test_arm_boards_differ_by_their_cores():
    pi4, pi5 = (
        f"processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {part}\n" for part in ("0xd08", "0xd0b")
    )
    assert linux_cpu_name(pi4) != linux_cpu_name(pi5)


@pytest.mark.parametrize("line", ["min_coverage:", "must_delegate: ''", "baseline:", "outputs_agree: ~"])
def test_a_key_without_a_value_is_an_error(tmp_path, line):
    saved(dense(), tmp_path)
    (tmp_path / "gates.yaml").write_text(f"models: model.tflite\nmax_size_mb: 5\n{line}\n")
    error = cli("gate", tmp_path / "gates.yaml", status=2).stderr
    assert "gates.yaml:3" in error and "has no value" in error


def test_a_known_later_failure_fails(tmp_path):
    arguments = ("gate", saved(rank7_dense(), tmp_path), "--min-coverage", "100%")
    assert "node 0 (FULLY_CONNECTED" in failures(cli_json(*arguments, status=1))["later_failure"]
    cli(*arguments, "--accept", "later_failure")


def test_one_line_says_what_was_checked(gate, tmp_path):
    assert gate(dense(), dense(1))["checked"][:7] == [
        "placement",
        "interface",
        "outputs",
        "agreement",
        "latency",
        "start-up",
        "memory",
    ]
    text = unwrapped(cli("gate", tmp_path / "new.tflite", "--min-coverage", "50%").stdout)
    assert (
        "Checked: placement. Not checked: interface, outputs, agreement, closeness, accuracy, latency" in text
    )
