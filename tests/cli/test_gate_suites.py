"""Gate files, shards and `report`."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from junitparser import JUnitXml

from delegatebench.cli.main import main
from tests.support.cli import cli, cli_json, saved
from tests.support.gates import SPLIT, WHOLE, Machine, by_node_count, chain, write_result

EXAMPLE = Path(__file__).parents[2] / "configs" / "gates.yaml"
SUITE = """\
configs: [xnnpack, metal, neuron]
min_node_coverage: 95%
gates:
  - models: models/*.tflite
  - models: [models/a.tflite]
    configs: hexagon
    min_node_coverage: 0
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("models", "old"):
        Path(folder).mkdir()
    saved(chain(*WHOLE), Path("models"), "a.tflite")
    saved(chain(*SPLIT), Path("models"), "b.tflite")
    Path("gates.yaml").write_text(SUITE)


def outcomes(report, name):
    return [
        (Path(report["results"][check["result"]]["model"]["path"]).name, check["status"])
        for check in report["checks"]
        if check["name"] == name
    ]


def write_shards(count):
    for part in range(1, count + 1):
        CliRunner().invoke(main, ["gate", "gates.yaml", "--shard", f"{part}/{count}", "-o", f"{part}.json"])
    return [f"{part}.json" for part in range(count, 0, -1)]


def test_the_example_passes(monkeypatch):
    Machine(by_node_count).install(monkeypatch)
    assert cli_json("gate", EXAMPLE)["verdict"] == "pass"


@pytest.mark.parametrize("count", [3, 9])
def test_merged_shards_are_the_whole_report(count):
    whole = cli_json("gate", "gates.yaml", status=1)
    assert len(whole["results"]) == 7
    assert cli_json("report", *write_shards(count), status=1) == whole


def test_shards_that_are_missing_doubled_or_stale_never_pass():
    shards = write_shards(3)
    assert "lacks shard 3/3" in cli("report", *shards[1:], status=2).stderr
    assert "given twice" in cli("report", *shards, shards[0], status=2).stderr
    Path("gates.yaml").write_text(SUITE.replace("95%", "0%"))
    cli("gate", "gates.yaml", "--shard", "1/3", "--output", "1.json")
    assert "limits are the same" in cli("report", *shards, status=2).stderr


def test_the_false_alarm_limit_is_shared_by_the_suite_whatever_the_shard(monkeypatch):
    Machine(by_node_count).install(monkeypatch)
    for name in ("a.tflite", "b.tflite"):
        saved(chain("ABS"), Path("old"), name)
    Path("gates.yaml").write_text("models: models/*.tflite\nconfigs: xnnpack, metal\nbaseline: old")
    for shard, timed in (("1/1", 2), ("1/2", 1)):
        report = cli_json("gate", "gates.yaml", "--shard", shard, status=1)
        assert [check["ratio"]["confidence"] for check in report["checks"] if check["ratio"]] == [
            0.99
        ] * timed


def test_junit_opens_in_a_parser():
    report = cli_json("gate", "gates.yaml", status=1)
    cli("gate", "gates.yaml", "--output", "junit.xml", status=1)
    cases = [case for suite in JUnitXml.fromfile("junit.xml") for case in suite]
    passed = [check["status"] == "pass" for check in report["checks"]]
    assert sorted(case.is_passed for case in cases) == sorted(passed)
    assert any("running_total" in case.result[0].message for case in cases if not case.is_passed)


def test_the_benchmark_format_has_unique_names_and_numbers():
    entries = json.loads(cli("gate", "gates.yaml", "--format", "github-action-benchmark", status=1).stdout)
    values = {entry["name"]: entry["value"] for entry in entries}
    assert len(values) == len(entries)
    assert values[f"{Path('models/b.tflite')} / xnnpack / partitions"] == 2


def test_emulated_time_stays_off_the_chart():
    for engine, values in (("numpy", []), ("device", [7])):
        path = write_result(Path("r.json"), engine=engine, latency_ms={"mean": 7})
        entries = json.loads(cli("report", path, "--format", "github-action-benchmark").stdout)
        assert [entry["value"] for entry in entries] == values


def test_one_bad_model_does_not_lose_the_others():
    Path("models/broken.tflite").write_bytes(b"not a model")
    report = cli_json("gate", "gates.yaml", status=2)
    assert outcomes(report, "model") == [("broken.tflite", "error")] * 3
    assert len(outcomes(report, "min_node_coverage")) == 7


@pytest.mark.parametrize("baseline", ["old", "old.json", "results"])
def test_a_model_that_the_baseline_lacks_is_new(baseline):
    saved(chain(*WHOLE), Path("old"), "b.tflite")
    Path("results").mkdir()
    for path in ("old.json", "results/b.json"):
        cli("coverage", "old/b.tflite", "--output", path)
    Path("gates.yaml").write_text("models: models/*.tflite\nmax_size_mb: 1\nmax_slowdown: off")
    report = cli_json("gate", "gates.yaml", "--baseline", baseline, status=1)
    assert outcomes(report, "baseline") == [("a.tflite", "new")]
    assert outcomes(report, "max_new_undelegated") == [("b.tflite", "fail")]
    assert len(outcomes(report, "max_size_mb")) == 2


def test_namesakes_are_told_apart_by_their_directories():
    for folder in ("models/x", "models/y", "old/x"):
        Path(folder).mkdir()
        saved(chain(*WHOLE), Path(folder))
    Path("gates.yaml").write_text("models: models/*/model.tflite\nbaseline: old")
    report = cli_json("gate", "gates.yaml")
    assert [check["result"] for check in report["checks"] if check["status"] == "new"] == [1]


def test_a_saved_gate_knows_its_configs_by_name():
    Path("one.yaml").write_text("backend: xnnpack")
    Path("two.yaml").write_text("backend: xnnpack\npartitioning: {exclude_ops: [ABS]}")
    Path("gates.yaml").write_text("models: models/a.tflite\nconfigs: [one.yaml, two.yaml]\nmax_size_mb: 1")
    cli("gate", "gates.yaml", "--output", "old.json")
    Path("one.yaml").write_text(Path("two.yaml").read_text())
    report = cli_json("gate", "gates.yaml", "--baseline", "old.json", status=1)
    assert outcomes(report, "max_new_undelegated") == [("a.tflite", "fail"), ("a.tflite", "pass")]


def test_flags_beat_the_file_and_paths_follow_it(monkeypatch):
    monkeypatch.chdir("old")
    report = cli_json("gate", "../gates.yaml", "--min-node-coverage", "10%", "--config", "xnnpack")
    assert [check["limit"] for check in report["checks"]] == [0.1] * 3


@pytest.mark.parametrize("share", ["95%", '"95 %"', "95", "0.95", "'0.95'", '"95,0%"'])
def test_a_file_as_people_type_it(share):
    clean = cli_json("gate", "gates.yaml", status=1)
    typed = SUITE.replace("min_node_coverage: 95%", f"Min-Node-Coverage: {share}").replace("metal", "Metal")
    Path("gates.yaml").write_text(typed, encoding="utf-16", newline="\r\n")
    assert cli_json("gate", "gates.yaml", status=1) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "checks nothing"),
        ("min_coverage: 5%\ngates: []", "names no model"),
        (
            "gates:\n- {models: models/a.tflite, max_size_mb: 1}\n- {models: models/b.tflite}",
            ":3: this gate checks nothing",
        ),
        ("max_size_mb: 1\nmodels: absent/*.tflite", ':2: "absent/*.tflite" matches no file'),
        (
            "models: models/a.tflite\nmin_coverag: 5%",
            ':2: unknown key "min_coverag". Did you mean "min_coverage"',
        ),
        ("models: models/a.tflite\nmax_size_mb: 1\nconfigs: [hexagn]", ':3: "hexagn" is neither'),
        ("models: models/a.tflite\nbaseline: old", "holds no other"),
        ("backend: xnnpack", "--config"),
    ],
)
def test_bad_gate_files(text, message):
    Path("gates.yaml").write_text(text)
    assert message in cli("gate", "gates.yaml", status=2).stderr


def test_the_output_never_replaces_what_the_gate_reads():
    cli("coverage", "models/a.tflite", "--output", "old.json")
    Path("gates.yaml").write_text("models: models/a.tflite\nbaseline: old.json")
    assert "would lose it" in cli("gate", "gates.yaml", "--output", "old.json", status=2).stderr


def test_mixed_results_keep_their_status_and_their_hosts():
    cli("gate", "gates.yaml", "--output", "gate.json", status=1)
    write_result(Path("phone.json"), backend="gpu", latency_ms={"mean": 7})
    cli("report", "gate.json", "phone.json", "--output", "all.json", status=1)
    assert cli_json("report", "all.json", status=1) == json.loads(Path("all.json").read_text())
    assert "mean 7" in cli("report", "all.json", status=1).stdout
    write_result(Path("other.json"), "galaxy", backend="gpu", latency_ms={"mean": 7})
    assert "different hosts (pixel and galaxy)" in str(
        cli_json("compare", "all.json", "other.json", "-c", "gpu")
    )
