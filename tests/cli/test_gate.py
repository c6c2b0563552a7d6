"""One model's checks, against limits and against files."""

import pytest

import delegatebench as db
from delegatebench.errors import EngineCrashError
from delegatebench.model import DType, Op
from delegatebench.model.editor import Editor
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.control_flow import counted_loop
from tests.support.faults import dense_chain, inject
from tests.support.gates import SPLIT, WHOLE, Machine, by_node_count, chain, checks, statuses, write_result
from tests.support.runtimes import arithmetic, delegate_library


@pytest.fixture
def whole(tmp_path):
    return saved(chain(*WHOLE), tmp_path, "whole.tflite")


@pytest.fixture
def split(tmp_path):
    return saved(chain(*SPLIT), tmp_path, "split.tflite")


@pytest.fixture
def machine(monkeypatch):
    return Machine(by_node_count).install(monkeypatch)


@pytest.mark.parametrize(
    ("flag", "met", "broken"),
    [
        ("--min-coverage", "50%", "99%"),
        ("--min-node-coverage", "75%", "75.1%"),
        ("--max-partitions", "2", "1"),
        ("--must-delegate", "abs,NEG", "ABS,cumsum"),
    ],
)
def test_placement_limits_name_the_node_and_run_nothing(split, machine, flag, met, broken):
    assert cli_json("gate", split, flag, met)["verdict"] == "pass"
    assert 'node 1 (CUMSUM "running_total")' in unwrapped(cli("gate", split, flag, broken, status=1).stdout)
    assert machine.workers == 0


def test_must_not_delegate_and_size(split):
    cli("gate", split, "--must-not-delegate", "CUMSUM", "--max-size-mb", "1")
    report = cli_json("gate", split, "--must-not-delegate", "NEG", "--max-size-mb", "0.0001", status=1)
    assert statuses(report) == {"must_not_delegate": "fail", "max_size_mb": "fail"}


def test_a_misspelt_op_is_no_pass(split):
    report = cli_json("gate", split, "--must-delegate", "CUMSUN", status=2)
    assert 'Did you mean "CUMSUM"' in report["checks"][0]["message"]


def test_unknown_costs_decide_only_what_they_can(tmp_path):
    model = saved(chain("ABS", "CUMSUM", "Mystery"), tmp_path)
    assert "min_node_coverage needs no costs" in cli("gate", model, "--min-coverage", "10%", status=2).stderr
    assert cli_json("gate", model, "--min-coverage", "99%", status=1)["checks"][0]["message"].startswith(
        "at most"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "checks nothing"),
        (("--max-slowdown", "off"), "checks nothing"),
        (("--max-slowdown", "5%"), "no baseline"),
        (("--baseline", "absent.json"), "does not exist"),
        (("--baseline", "", "--min-coverage", "0"), "--baseline is empty"),
        (("--min-coverage", "120%"), "--min-coverage"),
        (("--must-delegate", "", "--min-coverage", "0"), "has no value"),
        (("--accept", "everything", "--min-coverage", "0"), "Choose from: interface"),
        (("--min-coverage", "nan"), "a percentage"),
        (("--min-coverage", "5%", "--shard", "0/3"), "I from 1 to N"),
    ],
)
def test_a_gate_that_cannot_check_is_bad_usage(whole, flags, message):
    assert message in cli("gate", whole, *flags, status=2).stderr


def test_a_baseline_alone_checks_nodes_partitions_and_time(whole, split, machine):
    report = cli_json("gate", split, "--baseline", whole, status=1)
    failed = [check for check in report["checks"] if check["status"] == "fail"]
    assert [check["name"] for check in failed] == [
        "max_new_undelegated",
        "max_new_partitions",
        "max_slowdown",
    ]
    assert all("running_total" in check["details"][0] for check in failed)
    back = cli_json("gate", whole, "--baseline", split)["checks"]
    assert {check["status"] for check in back if check["name"].startswith("max_")} == {"pass"}


def placement_statuses(tmp_path, old, new, backend):
    old, new = saved(old, tmp_path, "old.tflite"), saved(new, tmp_path, "new.tflite")
    found = statuses(db.gate(new, backend, baseline=old).to_dict())
    return found["max_new_undelegated"], found["max_new_partitions"]


def test_a_loops_first_partition_is_no_regression(tmp_path, machine):
    def loop(op):
        model = counted_loop(work=lambda body, x: body.op(op, [x]))
        editor = Editor(model, 0)
        editor.node(Op.ABS, [model.subgraphs[0].inputs[0]], [editor.tensor((2, 3), name="size")])
        return editor.finish()

    old, new = loop(Op.ZEROS_LIKE), loop(Op.NEG)
    assert [db.partition(each, db.load_config("xnnpack")).coverage.partitions for each in (old, new)] == [
        1,
        2,
    ]
    assert placement_statuses(tmp_path, old, new, "xnnpack") == ("pass", "pass")


def test_a_node_that_fix_adds_to_cure_a_later_failure_is_no_regression(tmp_path):
    def add_the_counter(body, x):
        return body.op(Op.ADD, [x, body.op(Op.CAST, [body.inputs[0]], dtype=DType.FLOAT32)])

    failing = counted_loop(limit=None, work=add_the_counter)
    fixed = db.fix(failing, db.load_config("metal"), freeze=True).model
    assert any(node.op is Op.RESHAPE for node in fixed.subgraphs[2].nodes)
    assert placement_statuses(tmp_path, failing, fixed, "metal") == ("pass", "pass")


def test_a_limit_replaces_the_default_for_its_own_figure(whole, split, machine):
    arguments = ("gate", split, "--baseline", whole, "--max-slowdown", "50%", "--min-coverage", "10%")
    found = statuses(cli_json(*arguments, status=1))
    assert [
        found.get(name)
        for name in ("min_coverage", "max_new_undelegated", "max_new_partitions", "max_slowdown")
    ] == ["pass", None, "fail", "pass"]
    assert "running_total" in cli(*arguments, "--max-partitions", "2").stdout


def test_identical_sides_are_not_timed(whole, machine):
    assert "timing skipped" in cli("gate", whole, "--baseline", whole, "--strict").stdout
    assert machine.workers == 0


def test_latency_is_refused_where_the_delegate_cannot_run(whole, machine):
    arguments = ("gate", whole, "--baseline", whole, "--config", "metal")
    assert statuses(cli_json(*arguments))["max_slowdown"] == "skipped"
    assert "cannot time metal" in cli(*arguments, "--max-slowdown", "5%", status=3).stderr
    assert "cannot time metal" in cli(*arguments, "--max-latency-ms", "100", status=3).stderr
    assert machine.workers == 0


@pytest.mark.parametrize(
    ("ms", "flags", "status", "expected"),
    [(10.2, (), 0, "inconclusive"), (10.2, ("--strict",), 1, "inconclusive"), (10.8, (), 1, "fail")],
)
def test_an_inconclusive_timing_passes_only_if_its_estimate_is_within_the_limit(
    tmp_path, ms, flags, status, expected
):
    old, new = (write_result(tmp_path / f"{each}.json", latency_ms={"mean": each}) for each in (10, ms))
    check = checks(cli_json("gate", new, "--baseline", old, *flags, status=status))["max_slowdown"]
    assert check["ratio"]["low"] < 1 < 1.05 < check["ratio"]["high"]
    assert check["status"] == expected


def test_only_the_candidates_crash_is_an_error(whole, split, monkeypatch):
    def cost(binding):
        if by_node_count(binding) == len(SPLIT):
            raise EngineCrashError("it crashed.")
        return 1

    Machine(cost).install(monkeypatch)
    assert statuses(cli_json("gate", split, "--baseline", whole, status=3))["max_slowdown"] == "error"
    assert statuses(cli_json("gate", whole, "--baseline", split))["max_slowdown"] == "skipped"
    cli("gate", whole, "--baseline", split, "--max-slowdown", "5%", status=3)


def test_budgets_share_one_run(whole, machine):
    budgets = ("--max-latency-ms", "1", "--max-init-ms", "1e6", "--max-memory-mb", "79")
    report = cli_json("gate", whole, *budgets, status=1)
    assert statuses(report) == {"max_latency_ms": "fail", "max_init_ms": "pass", "max_memory_mb": "fail"}
    assert machine.workers == 1


def test_wrong_outputs_fail(tmp_path, monkeypatch):
    model = saved(dense_chain(2), tmp_path)
    inject(monkeypatch, "no such layer")
    cli("gate", model, "--outputs-agree")
    assert "emulation" in cli("gate", model, "--outputs-agree", "--config", "metal").stdout
    inject(monkeypatch, "layer1")
    assert "disagrees" in cli("gate", model, "--outputs-agree", status=1).stdout


def test_a_saved_baseline_is_timed_with_the_noise_allowance(whole, tmp_path, machine):
    baseline, longer = tmp_path / "baseline.json", saved(chain(*WHOLE * 9), tmp_path)
    cli("run", whole, "--engine", "litert", "--runs", "500", "--output", baseline)
    assert "timing skipped" in cli("gate", whole, "--baseline", baseline).stdout
    check = checks(cli_json("gate", longer, "--baseline", baseline, "--runs", "500", status=1))[
        "max_slowdown"
    ]
    assert (check["status"], check["limit"]) == ("fail", pytest.approx(1.05 * 1.1 - 1))
    assert "not interleaved" in check["message"]
    assert "has no" in cli("gate", whole, "--baseline", baseline, "--config", "metal", status=2).stderr


def test_device_results_reach_a_gate(tmp_path):
    old, new = (write_result(tmp_path / f"{ms}.json", latency_ms={"mean": ms}) for ms in (10, 15))
    assert statuses(cli_json("gate", new, "--baseline", old, status=1))["max_slowdown"] == "fail"
    assert cli_json("gate", old, "--baseline", new)["verdict"] == "pass"
    assert "timing skipped" in cli("gate", old, "--baseline", old, "--strict").stdout
    assert "the mean latency on the device" in cli("gate", new, "--max-latency-ms", "12", status=1).stdout
    unknown = ("--min-coverage", "1%", "--max-partitions", "9", "--max-size-mb", "9", "--max-init-ms", "9")
    assert set(statuses(cli_json("gate", new, *unknown, "--outputs-agree", status=2)).values()) == {
        "error",
        "skipped",
    }


def test_a_device_that_fell_back_to_the_cpu_is_still_compared(tmp_path):
    old = write_result(tmp_path / "old.json", latency_ms={"mean": 10})
    new = write_result(tmp_path / "new.json", backend="cpu", latency_ms={"mean": 40})
    assert "backend was hexagon, and is cpu" in cli("gate", new, "--baseline", old, status=1).stdout


def test_a_logs_counts_are_judged_and_its_gaps_are_not(tmp_path):
    def logged(delegated):
        coverage = {"nodes": delegated / 10, "macs": None, "delegated_nodes": delegated, "total_nodes": 10}
        plan = {"backend": "hexagon", "source": "observed", "subgraph": 0, "subgraphs": []}
        return write_result(tmp_path / f"{delegated}.json", placement=plan | {"coverage": coverage})

    found = statuses(cli_json("gate", logged(7), "--baseline", logged(9), "--max-partitions", "1", status=2))
    assert (found["max_new_undelegated"], found["max_partitions"]) == ("fail", "error")
    assert "Partitions unknown unknown" in unwrapped(cli("compare", logged(9), logged(7)).stdout)


def test_another_devices_baseline_is_no_pass(tmp_path):
    old, new = (write_result(tmp_path / f"{host}.json", host, latency_ms={"mean": 10}) for host in "ab")
    assert "checked nothing" in cli("gate", new, "--baseline", old, status=2).stderr
    assert "different hosts" in cli("gate", new, "--baseline", old, "--max-slowdown", "5%", status=2).stderr


def test_an_external_delegate_is_gated_on_what_was_observed(tmp_path, machine):
    config = ("--config", "external", "--set", f"options.library={delegate_library('external')}")
    arguments = ("gate", saved(arithmetic(), tmp_path), *config, "--must-delegate", "CUMSUM")
    report = cli_json(*arguments, "--allow-library", status=1)
    assert report["results"][0]["placement"]["source"] == "observed"
    cli(*arguments, status=3)
