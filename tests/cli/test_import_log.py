import json

import pytest

from delegatebench.model.samples import tiny_cnn
from delegatebench.reports.formats import FORMATS
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.device_logs import OLDEST, PHASES, SUMMARY, hexagon_log


@pytest.fixture(autouse=True)
def _in_a_directory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(text, name="run.log", encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="\r\n") as file:
        file.write(text)
    return name


def imported(text, name, *arguments):
    cli("import-log", log(text), "--output", name, *arguments)
    return name


def codes(report):
    return {warning["code"] for warning in report["warnings"]}


def test_the_result_has_what_the_log_says_and_nothing_more():
    report = cli_json("import-log", log(hexagon_log()))
    (result,) = report["results"]
    (measurement,) = result["measurements"]
    assert (report["command"], measurement["engine"], measurement["emulated"]) == (
        "import-log",
        "device",
        False,
    )
    assert measurement["latency_ms"] == {
        **dict.fromkeys(["median", "p90", "p99"]),
        "mean": 8.02025,
        "min": 7.8,
        "max": 9.1,
        "std": 0.14,
    }
    assert (measurement["samples_ms"], measurement["peak_rss_mb"]) == ([], 104.8576)
    assert [row["nodes"] for row in measurement["profile"]] == [[], [], [8]]
    assert result["model"] == {
        "path": "/data/local/tmp/net.tflite",
        "sha256": None,
        "size_bytes": None,
        "interface": None,
    }
    coverage = result["placement"]["coverage"]
    assert (coverage["nodes"], coverage["macs"], coverage["partitions"]) == (7 / 9, None, 2)
    assert report["environment"] == {"host": None, "device": None, "imported_from": "run.log"}


def test_a_count_that_the_log_lacks_is_null_also_after_saving():
    text = (
        "Explicitly applied GPU delegate, and the model graph will be completely executed by the delegate.\n"
    )
    report = cli_json("report", imported(text + SUMMARY, "gpu.json"))
    coverage = report["results"][0]["placement"]["coverage"]
    assert [coverage[key] for key in ("nodes", "partitions", "delegated_nodes", "total_nodes")] == [
        1,
        1,
        None,
        None,
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    clean = cli_json("import-log", log(hexagon_log()))
    assert cli_json("import-log", log(hexagon_log() + "caf\u00e9\n", encoding=encoding)) == clean


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "json"])
def test_every_format_says_where_the_time_is_from(name):
    output = cli("import-log", log(hexagon_log()), "--device", "Bench 7", "--format", name).stdout
    assert "measured on Bench 7, imported from a benchmark_model log" in unwrapped(output)


def test_the_device_beside_the_prediction(tmp_path):
    model = saved(tiny_cnn(quantized=True), tmp_path)
    plan = cli_json("coverage", model, "--config", "hexagon")["results"][0]["placement"]["coverage"]
    same = {"total": plan["total_nodes"], "partitions": 1, "size_mb": model.stat().st_size / 1e6}

    report = cli_json("import-log", log(hexagon_log(plan["delegated_nodes"], **same)), "--model", model)
    assert not report["warnings"]
    assert report["evidence"][0]["predicted"]["delegated_nodes"] == plan["delegated_nodes"]
    assert report["results"][0]["placement"]["source"] == "predicted"

    report = cli_json("import-log", log(hexagon_log(2, **same)), "--model", model, "--config", "hexagon")
    assert codes(report) == {"placement_differs", "threads_differ"}
    assert report["results"][0]["placement"]["coverage"]["delegated_nodes"] == 2

    report = cli_json("import-log", log(hexagon_log()), "--model", model)
    assert "other_model" in codes(report)
    assert (report["results"][0]["model"]["sha256"], report["results"][0]["placement"]["source"]) == (
        None,
        "observed",
    )

    report = cli_json("import-log", log(hexagon_log() + hexagon_log(**same)), "--model", model)
    assert [bool(evidence["predicted"]) for evidence in report["evidence"]] == [False, True]


def test_the_time_of_a_delegate_that_did_not_load_never_passes_for_its_own():
    text = f"STARTING!\nUse Hexagon: [1]\nLoaded model m\nInitialized session in 4ms.\n{PHASES}{SUMMARY}"
    assert "delegate_not_applied" in codes(cli_json("import-log", log(text), status=3))
    assert "the config is for hexagon" in cli("import-log", log(text), "-c", "hexagon", status=2).stderr
    assert "on hexagon" in cli("import-log", log(hexagon_log()), "-c", "metal", status=2).stderr


def test_several_runs_and_a_failed_one():
    file = log(hexagon_log() + OLDEST + "STARTING!\nERROR: Benchmarking failed.\n")
    results = cli_json("import-log", file, status=3)["results"]
    assert [result["config"]["backend"] for result in results] == ["hexagon", "cpu", "unknown"]
    assert results[2]["measurements"][0]["latency_ms"] is None
    assert cli_json("import-log", file, "--run", 2)["results"] == results[1:2]
    assert "number 3" in cli("import-log", file, "--run", 4, status=2).stderr


def test_counts_from_before_a_failure_pass_no_gate():
    cli(
        "import-log",
        log(hexagon_log() + "ERROR: Benchmarking failed.\n"),
        "--output",
        "failed.json",
        status=3,
    )
    cli("gate", "failed.json", "--max-partitions", 9, status=3)


def test_compare_gate_and_report_take_the_result():
    worse = hexagon_log(delegated=5).replace("8020.25", "16040.5")
    before = imported(hexagon_log(), "before.json", "--device", "Bench 7")
    after = imported(worse, "after.json", "--device", "bench  7")
    elsewhere = imported(worse, "elsewhere.json", "--device", "Bench 8")

    comparison = cli_json("compare", before, after)
    assert (comparison["verdict"], comparison["ratio"]["estimate"]) == ("slower", 2)
    assert cli_json("compare", before, elsewhere)["ratio"] is None
    checks = cli_json("gate", after, "--baseline", before, status=1)["checks"]
    assert {check["name"] for check in checks if check["status"] == "fail"} == {
        "max_slowdown",
        "max_new_undelegated",
    }
    cli("gate", before, "--baseline", before, "--max-partitions", 2, "--min-node-coverage", "75%")
    with open(before) as file:
        assert cli_json("report", before) == json.load(file)
    for name in FORMATS:
        cli("compare", before, after, "--format", name)
        cli("gate", after, "--baseline", before, "--format", name, status=1)
        cli("report", before, after, "--format", name)
