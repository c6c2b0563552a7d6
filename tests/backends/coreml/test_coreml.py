import json

import numpy as np
import pytest
import yaml

import delegatebench as db
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from tests.backends.coreml import cases
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.nodes import conv, f32, i32, ints, node
from tests.support.verdicts import islands, placement


def chain(*sizes):
    return islands(sizes, Op.RELU, Op.ABS, f32)


def test_every_partition_but_a_lone_node_is_kept():
    assert [len(nodes) for nodes in placement(chain(3, 1, 2, 2, 2, 4), "coreml")[0]] == [3, 2, 2, 2, 4]
    limits = {"max_delegated_partitions": 1}
    assert placement(chain(2, 3), "coreml", partitioning=limits)[0] == [[3, 4, 5]]


def test_a_whole_graph_goes_whatever_the_minimum():
    assert placement(chain(1), "coreml")[0] == [[0]]
    model = conv(f32, cases.HALF_FILTER, cases.BIAS).model()
    assert placement(model, "coreml", partitioning={"min_nodes_per_partition": 9})[0] == [[0, 1]]


@pytest.mark.option("coreml.coreml_version")
def test_advice_offers_the_version_that_takes_reshape():
    graph = GraphBuilder()
    rows = graph.op(Op.RESHAPE, [f32.add_to(graph), ints([1, 64, 4]).add_to(graph)], shape=(1, 64, 4))
    model = graph.model(graph.op(Op.RELU, [rows]))
    assert placement(model, "coreml")[0] == []
    assert placement(model, "coreml", options={"coreml_version": 2})[0] == [[0, 1]]
    advice = db.partition(model, db.load_config("coreml")).advice
    assert "options.coreml_version=2" in [each.setting for each in advice]


def test_a_crash_fails_a_gate_though_the_node_is_not_taken(tmp_path):
    path = saved(cases.MODELS["crash.no_input"], tmp_path)
    text = unwrapped(cli("gate", path, "-c", "coreml", "--min-coverage", "0%", status=1).stdout)
    assert "VAR_HANDLE" in text


def test_fix_gives_a_convolution_the_bias_that_it_crashes_without():
    fixed = db.fix(cases.MODELS["crash.no_bias"], "coreml").model
    assert fixed.subgraphs[0].nodes[-1].optional_input(2)
    assert not db.partition(fixed, db.load_config("coreml")).later_failures()


def test_there_is_no_crash_where_the_faulty_check_is_not_reached():
    graph = GraphBuilder()
    dynamic = cases.with_a_variable(graph, graph.op(Op.RESHAPE, [f32.add_to(graph), i32(4).add_to(graph)]))
    for model in (dynamic, conv(f32, f32(4, 3, 3, 4), None).model()):
        assert not db.partition(model, db.load_config("coreml")).later_failures()


MEAN_OF_ROWS = node(Op.MEAN, [f32, ints([1])], f32(1, 1, 8, 4), keep_dims=True)
FAULT = "coreml: gives a wrong result at node 0 (MEAN), which our kernels do not imitate"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("diff", 1),
        ("run --runs 3", 0),
        ("gate --outputs-agree", 1),
        ("sweep --engine numpy", 3),
        ("compare {path}", 0),
        ("accuracy --reference {path}", 0),
    ],
)
def test_an_emulation_that_agrees_does_not_outweigh_a_predicted_wrong_result(command, status, tmp_path):
    path = saved(MEAN_OF_ROWS.model(), tmp_path)
    words = [word.format(path=path) for word in command.split()]
    text = unwrapped(cli(*words, path, "-c", "coreml", status=status).stdout)
    assert FAULT in text
    assert "agrees with" not in text


def test_accepting_a_predicted_fault_does_not_make_the_outputs_agree():
    report = db.gate(MEAN_OF_ROWS.model(), "coreml", outputs_agree=True, accept=["later_failure"])
    statuses = {check.name: check.status for check in report.checks}
    assert (statuses["later_failure"], statuses["outputs_agree"]) == ("accepted", "inconclusive")
    agreement = report.to_dict()["results"][0]["measurements"][0]["agreement"]
    assert (agreement["ok"], agreement["rule"]) == (False, "predicted_failure")


def test_it_always_computes_in_fp16():
    session = db.Session(node(Op.ADD, [f32(2), f32(2)]).model(), db.load_config("coreml"), engine="numpy")
    (total,) = session.run([np.float32([2048, 6e4]), np.float32([1, 6e4])])
    assert total.tolist() == [2048, np.inf]


def imported(*arguments):
    return yaml.safe_load(cli("config", "import", *arguments).stdout)


@pytest.mark.parametrize(("flag", "options"), [(0, {}), (2, {"coreml_version": 2}), (3, {})])
def test_flags_mean_every_device_and_by_default_the_newest_version(flag, options):
    assert imported("--use_coreml=true", f"--coreml_version={flag}", "--min_nodes_per_partition=3") == {
        "backend": "coreml",
        "options": {"enabled_devices": "all", **options},
        "partitioning": {"min_nodes_per_partition": 3},
    }


def test_settings_hold_every_option(tmp_path):
    changes = ("--set", "options.coreml_version=2", "--set", "partitioning.max_delegated_partitions=1")
    text = cli("config", "export", "coreml", "--to", "settings", *changes).stdout
    assert json.loads(text)["coreml_settings"] == {
        "enabled_devices": "DEVICES_WITH_NEURAL_ENGINE",
        "coreml_version": 2,
        "max_delegated_partitions": 1,
        "min_nodes_per_partition": 2,
    }
    (tmp_path / "settings.json").write_text(text)
    config = imported(tmp_path / "settings.json")
    assert (config["options"], config["partitioning"]) == (
        {"coreml_version": 2},
        {"max_delegated_partitions": 1},
    )


def test_a_logs_partitions_are_those_kept_and_not_those_found(tmp_path):
    (tmp_path / "ios.log").write_text(
        "Use CoreML: [1]\n"
        "INFO: CoreML delegate: 11 nodes delegated out of 13 nodes, with 2 partitions.\n"
        "Explicitly applied COREML delegate, and the model graph will be partially executed by the delegate "
        "w/ 1 delegate kernels.\n"
        "Inference timings in us: Init: 900, First inference: 50, Warmup (avg): 40, Inference (avg): 30\n"
    )
    (result,) = cli_json("import-log", tmp_path / "ios.log", "-c", "coreml")["results"]
    coverage = result["placement"]["coverage"]
    assert (result["placement"]["backend"], coverage["delegated_nodes"], coverage["partitions"]) == (
        "coreml",
        11,
        1,
    )
