"""Slips of the hand and unusual surroundings: each gets its cause, and no file is lost."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml

import delegatebench as db
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.reports import table, views
from delegatebench.reports.blocks import Table
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = GraphBuilder()
    value = graph.input((1, 4))
    model = graph.model(graph.op(Op.ADD, [value, value]))
    Path("old").mkdir()
    saved(model, tmp_path, "m.tflite")
    saved(model, tmp_path / "old", "m.tflite")
    for name in ("in.npy", "lr=1.npy"):
        np.save(name, np.full((1, 4), 2, np.float32))
    np.savez("out.npz", np.full((1, 4), 4, np.float32))
    with zipfile.ZipFile("b.task", "w") as bundle:
        bundle.write("m.tflite")
    Path("c.yaml").write_text("backend: xnnpack\ninputs: {0: {file: in.npy}}\n")
    Path("g.yaml").write_text("models: ['b.task#m.tflite']\nconfigs: [c.yaml]\nmin_coverage: 5%\n")


def in_shell(line):
    command = f'"{sys.executable}" -m delegatebench {line}'
    return subprocess.run(command, shell=True, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("run m.tflite --config c.yaml --save-outputs in.npy", "in.npy"),
        ("run m.tflite --set inputs.0.file=in.npy --trace in.npy", "in.npy"),
        ("run m.tflite --input 0=lr=1.npy --output lr=1.npy", "lr=1.npy"),
        ("coverage m.tflite --config c.yaml --output in.npy", "in.npy"),
        ("diff m.tflite --actual out.npz --extract out.tflite", "out.npz"),
        ("gate g.yaml --output in.npy", "in.npy"),
        ("gate g.yaml --output c.yaml", "c.yaml"),
        ("gate g.yaml --output b.task", "b.task"),
        ("gate m.tflite --baseline old --output old/m.tflite", "old/m.tflite"),
        (
            "benchmark-model --graph=m.tflite --input_layer=t0 --input_layer_shape=1,4 "
            "--input_layer_value_files=t0:in.npy --enable_op_profiling=1 --op_profiling_output_file=in.npy",
            "in.npy",
        ),
    ],
)
def test_no_output_replaces_an_input(line, victim, monkeypatch):
    monkeypatch.setattr("delegatebench.file_kinds.kind_of_file", lambda path: None)  # Or that refuses first.
    content = Path(victim).read_bytes()
    assert "would lose it" in cli(*line.split(), status=2).stderr
    assert Path(victim).read_bytes() == content


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "m.tflite", "--timeout", "nan"], "not a number"),
        (["benchmark-model", "--graph=m.tflite", "--timeout", "nan"], "not a number"),
        (["run", "m.tflite", "--config", ""], "--config is empty"),
        (["run", "m.tflite", "--output", ""], "--output is empty"),
        (["run", "m.tflite", "--input", "0="], "names no file"),
        (["run", "m.tflite", "--range", "1"], "the lowest and the highest"),
        (["run", "m.tflite", "--trace", "x.json", "--output", "x.json"], "for another output"),
        (["run", "m.tflite", "--config", "m.tflite"], "this is a TFLite model"),
        (["run", "m.tflite", "--output", "-"], "goes to stdout"),
        (["report", "in.npy"], "this is a binary file"),
        (["import-log", "c.yaml", "--shape", "1,4"], "--model"),
        (["covrage", "m.tflite"], 'Did you mean "coverage"?'),
        (["gate", "m.tflite", "--baseline", "old", "--max-slowdown", "0.5"], "0.5% or 50%"),
        (["compare", "m.tflite", "m.tflite", "--threshold", "0.5"], "0.5% or 50%"),
    ],
)
def test_a_slip_gets_its_cause(words, cause):
    assert cause in cli(*words, status=2).stderr


def test_a_timeout_shorter_than_the_timing_does_not_blame_the_model():
    flags = "--engine", "litert", "--min-secs", 100, "--timeout", 60
    assert "lower --min-secs" in cli("run", "m.tflite", *flags, status=3).stderr


def test_a_bare_input_path_may_hold_an_equals_sign():
    cli("run", "m.tflite", "--engine", "litert", "--input", "lr=1.npy", "--save-outputs", "y.npz", *QUICK)
    with np.load("y.npz") as outputs:
        assert outputs["output_0"].tolist() == [[4] * 4]


def test_a_model_named_twice_is_covered_once():
    assert len(cli_json("coverage", "m.tflite", "m.tflite", "--config", "metal")["results"]) == 1


@pytest.mark.parametrize(("typed", "shown"), [("0.5%", "0.5%"), ("0.05", "5%"), ("150", "150%")])
def test_a_checked_gate_file_shows_its_limits_as_understood(typed, shown):
    Path("g.yaml").write_text(f"models: m.tflite\nbaseline: old\nmax_slowdown: {typed}\n")
    assert yaml.safe_load(cli("config", "check", "g.yaml").stdout)["gates"][0]["max_slowdown"] == shown


@pytest.mark.parametrize("line", ["compare r.json r.json", "gate r.json --min-coverage 5%"])
def test_flags_that_cannot_change_a_saved_result_say_so(line):
    cli("coverage", "m.tflite", "--config", "xnnpack", "--output", "r.json")
    assert "--threads had no effect" in unwrapped(cli(*line.split(), "--threads", 4).stdout)
    assert "no effect" not in unwrapped(cli(*line.split()).stdout)


@pytest.mark.parametrize("width", range(20, 60, 3))
def test_a_narrow_terminal_breaks_no_figure(monkeypatch, width):
    row = ["numpy (not the delegate)", "0.00127", "1,234", "70.9", "10,000"]
    block = Table(["Engine", ">Median ms", ">p90", ">RSS MB", ">Runs"], [row])
    monkeypatch.setattr(views, "blocks", lambda report: [block])
    monkeypatch.setattr(table, "FILE_WIDTH", width)
    text = table.render(None)
    assert set(row[1:]) <= set(text.split())
    assert max(map(len, text.splitlines())) <= width


@posix
@pytest.mark.parametrize("line", ["--help", "inspect m.tflite", "inspect m.tflite --format json"])
def test_a_full_disk_is_one_line(line):
    done = in_shell(f"{line} >/dev/full")
    assert (done.returncode, done.stderr) == (2, "error: cannot write the output: No space left on device.\n")


@posix
@pytest.mark.parametrize("line", ["inspect m.tflite", "config init"])
def test_the_file_behind_a_descriptor_is_added_to(line):
    Path("log").write_text("earlier\n")
    assert in_shell(f"{line} --output /dev/stdout >>log").returncode == 0
    first, *rest = Path("log").read_text().splitlines()
    assert first == "earlier" and rest


@posix
def test_closed_streams_leave_the_verdict():
    assert in_shell("gate m.tflite --min-coverage 5% <&- >&- 2>&-").returncode == 0


@posix
def test_a_reader_that_left_is_not_a_failed_gate():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "delegatebench", "gate", "m.tflite", "--min-coverage", "5%"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    "name", ["~draft", "-dash", "a b'c#d=\u00e9", pytest.param("latin\udce9", marks=posix)], ids=ascii
)
def test_any_name_serves_for_any_file(name):
    Path(f"{name}.tflite").write_bytes(Path("m.tflite").read_bytes())
    Path(f"{name}.yaml").write_text("backend: metal")
    flags = f"--config={name}.yaml", f"--output={name}.json", "--min-coverage=5%"
    cli("gate", *flags, "--", f"{name}.tflite")
    (result,) = json.loads(cli("report", "--format=json", "--", f"{name}.json").stdout)["results"]
    assert result["model"]["path"] == f"{name}.tflite"


def test_a_bundles_member_serves_in_a_gate():
    assert cli_json("gate", "m.tflite", "--baseline", "b.task#m")["verdict"] == "pass"
    assert "not there" not in cli("config", "check", "g.yaml").stderr


def test_the_python_api_types_its_refusals():
    model = db.load_model("m.tflite")
    config = db.load_config({"backend": "cpu", "benchmark": {"runs": 2, "min_secs": 0}})
    with pytest.raises(db.InputError, match="no array"):
        db.Session(model, config).run([[[1], [1, 2]]])
    for timeout in (float("nan"), -1, 0):
        with pytest.raises(db.UsageError, match="timeout"):
            db.benchmark(model, config, timeout=timeout)
    (result,) = db.benchmark(model, config, engines="litert").to_dict()["results"]
    assert [measurement["engine"] for measurement in result["measurements"]] == ["litert"]
