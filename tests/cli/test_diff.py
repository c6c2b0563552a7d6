"""`diff` as a user calls it."""

import shlex

import numpy as np
import pytest

from delegatebench import Session, load_config
from delegatebench.engines.litert import engine as litert
from delegatebench.model import Op, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.results.saved import load_report
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.faults import dense_chain, drifting_convolutions, inject, run_in_process

X = np.arange(-3, 5, dtype=np.float32).reshape(1, 8)


@pytest.fixture
def local(monkeypatch):
    run_in_process(monkeypatch)


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


def two_outputs():
    """Its signature calls the first output `output_1`."""
    builder = GraphBuilder()
    source = builder.input([1, 8])
    first, second = builder.op(Op.NEG, [source], name="minus"), builder.op(Op.ABS, [source], name="size")
    signature = Signature("serve", 0, {"x": source.index}, {"output_1": first.index, "other": second.index})
    return assemble([builder.subgraph(first, second)], [signature])


@pytest.fixture
def captured(tmp_path, local):
    """Writes the arrays, and gives the command that checks them."""
    np.save(tmp_path / "x.npy", X)
    model = saved(two_outputs(), tmp_path)

    def command(**arrays):
        np.savez(tmp_path / "out.npz", **arrays)
        return "diff", model, "--input", tmp_path / "x.npy", "--actual", tmp_path / "out.npz"

    return command


def test_a_pass_in_a_real_worker_has_the_contracts_json(tmp_path):
    report = cli_json("diff", saved(dense_chain(3), tmp_path), "--config", "xnnpack", "--samples", "2")
    (result,) = report["results"]
    (measurement,) = result["measurements"]
    assert (report["first_divergence"], report["samples"], report["warnings"]) == (None, 2, [])
    assert (result["placement"]["source"], measurement["placement"]["source"]) == ("predicted", "observed")
    assert (measurement["engine"], measurement["agreement"]["ok"]) == ("litert", True)


def test_fp16_overflow_in_a_real_worker_and_its_extract_fails_again(tmp_path):
    builder = GraphBuilder()
    operands = [builder.input([1, 112, 112, 4]), builder.constant([1, 2])]
    total = builder.op(Op.SUM, operands, [1, 1, 1, 4], keep_dims=True)
    model = saved(builder.model(builder.op(Op.SQRT, [total])), tmp_path)
    flags = ["--engine", "numpy", "--set", "options.flags=7", "--range", "t0=6,6"]
    report = cli_json("diff", model, *flags, "--extract", tmp_path / "a b=c.tflite", status=1)
    found = report["first_divergence"]
    assert (found["subgraph"], found["node"], found["op"]) == (0, 0, "SUM")
    assert "75,264 does not fit fp16" in found["cause"]["message"]
    assert found["cause"]["setting"] == "options.flags=qs8,qu8"
    again = cli(*shlex.split(report["extracted"]["command"])[1:], status=1)
    assert "75,264 does not fit fp16" in unwrapped(again.stdout)


def test_figures_of_a_known_error(captured):
    off = -X + np.eye(1, 8, 1, np.float32) * 2
    first, second = cli_json(*captured(output_0=off, output_1=abs(X)), status=1)["outputs"]
    assert (first["max_abs_error"], first["max_rel_error"], first["within_tolerance"]) == (2, 0.5, False)
    assert first["cosine"] == pytest.approx(48 / np.sqrt(56 * 44))
    assert (first["top1"], first["top5"], first["passing_tolerance"]) == (0, 1, "0.5 of the largest value")
    assert (second["max_abs_error"], second["top1"], second["within_tolerance"]) == (0, 1, True)


@pytest.mark.parametrize("keys", [("output_0", "output_1"), ("output_1", "other"), ("minus", "size")])
def test_captured_outputs_by_position_or_name_flat_or_widened(captured, keys):
    report = cli_json(*captured(**{keys[0]: -X.ravel(), keys[1]: abs(X).astype(np.float64)}))
    assert report["results"][0]["measurements"][0]["engine"] == "captured"


def test_wrong_captured_outputs_fail_without_blaming_a_node(captured):
    report = cli_json(*captured(output_0=X, output_1=abs(X)), status=1)
    assert (report["first_divergence"], codes(report)) == (None, ["not_located"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"output_0": X}, 'no array named "output_1"'),
        ({"output_0": X, "output_1": X.reshape(2, 4)}, "the file has float32[2, 4]"),
        ({"output_0": X, "output_1": X.astype(str)}, "is float32[1,8]"),
    ],
)
def test_a_capture_that_does_not_fit_is_refused(captured, arrays, message):
    assert message in cli(*captured(**arrays), status=2).stderr


def test_a_drifting_capture_is_cleared_only_by_an_engine_that_repeats_it(tmp_path, local):
    model, outputs = saved(drifting_convolutions(), tmp_path), tmp_path / "out.npz"
    cli("run", model, "--engine", "litert", *QUICK, "--save-outputs", outputs)
    report = cli_json("diff", model, "--actual", outputs)
    assert (report["outputs"][0]["within_tolerance"], codes(report)) == (False, ["stand_in"])
    np.savez(outputs, output_0=np.load(outputs)["output_0"] // 2)
    report = cli_json("diff", model, "--actual", outputs, status=1)
    assert codes(report) == ["not_located", "cannot_clear", "generated_inputs"]
    np.savez(outputs, output_0=np.full((1, 16, 16, 8), 0.25))
    assert "before dequantizing" in cli("diff", model, "--actual", outputs, status=2).stderr


def test_a_capture_that_an_engine_here_repeats_is_located(tmp_path, monkeypatch):
    inject(monkeypatch, "layer1")
    model, image = dense_chain(3), np.ones((4, 16), np.float32)
    np.save(tmp_path / "in.npy", image)
    np.save(tmp_path / "out.npy", Session(model, load_config("xnnpack"), "litert").run([image])[0])
    files = ["--input", tmp_path / "in.npy", "--actual", tmp_path / "out.npy"]
    report = cli_json("diff", saved(model, tmp_path), *files, status=1)
    assert (report["first_divergence"]["node"], codes(report)) == (1, ["stand_in"])


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--config", "metal"], "emulated_pass"),
        (["--config", "cpu", "--engine", "numpy"], "own_reference"),
        (["--range", "0,0"], "constant_output"),
    ],
)
def test_a_pass_that_proves_little_says_so(tmp_path, local, flags, code):
    assert code in codes(cli_json("diff", saved(dense_chain(2), tmp_path), *flags))


def test_nothing_is_extracted_from_a_pass(tmp_path, local):
    report = cli_json("diff", saved(dense_chain(2), tmp_path), "--extract", tmp_path / "bug.tflite")
    assert codes(report) == ["nothing_extracted"]
    assert [path.name for path in tmp_path.iterdir()] == ["model.tflite"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--input", "in.npz", "--extract", "in.tflite"], 2, "already in use"),
        (["--extract", "bug.npz"], 2, "already in use"),
        (["--input", "in.npz", "--samples", "5"], 2, "no input is generated"),
        (["--engine", "numpy", "--engine", "litert"], 2, "Give --engine once"),
        (["--config", "hexagon", "--engine", "litert"], 3, "cannot run hexagon"),
        (["--config", "hexagon", "--engine", "litert", "--actual", "in.npz"], 3, "cannot run hexagon"),
    ],
)
def test_refusals(tmp_path, monkeypatch, flags, status, message):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", np.ones((4, 16), np.float32))
    assert message in cli("diff", saved(dense_chain(1), tmp_path), *flags, status=status).stderr


def test_without_a_reference_there_is_no_verdict(tmp_path, local):
    builder = GraphBuilder()
    model = saved(builder.model(builder.op("Mystery", [builder.input([2])])), tmp_path)
    (measurement,) = cli_json("diff", model, status=3)["results"][0]["measurements"]
    assert measurement["agreement"] is None
    assert "no reference" in measurement["error"]["message"]


@pytest.mark.parametrize("format_name", ["table", "markdown", "csv", "junit"])
def test_every_format_names_the_node(tmp_path, monkeypatch, format_name):
    inject(monkeypatch, "layer1")
    shown = cli("diff", saved(dense_chain(3), tmp_path), "--format", format_name, status=1).stdout
    assert "node 1 (FULLY" in shown


def test_a_saved_result_loads_again(tmp_path, monkeypatch):
    inject(monkeypatch, "layer1")
    cli("diff", saved(dense_chain(3), tmp_path), "--output", tmp_path / "diff.json", status=1)
    report = load_report(tmp_path / "diff.json")
    assert (report.first_divergence.node, report.failed_samples, report.exit_status) == (1, (0, 1, 2), 1)


def test_a_setting_says_what_it_costs_in_coverage_and_time(monkeypatch, tmp_path):
    sound = litert.create
    inject(monkeypatch, "layer1")
    faulty = litert.create

    def faulty_while_delegated(binding, *rest):
        return (faulty if binding.config.options["flags"] & 1 else sound)(binding, *rest)

    monkeypatch.setattr(litert, "create", faulty_while_delegated)
    model = saved(dense_chain(3, quantized=True), tmp_path)
    config = ("--set", "threads=2", "--set", "benchmark.min_secs=0", "--samples", "1")
    text = unwrapped(cli("diff", model, *config, status=1).stdout)
    cause = cli_json("diff", model, *config, status=1)["first_divergence"]["cause"]
    assert cause["setting"] == "options.flags=qu8" and cause["setting_cost"]["time_ratio"] > 0
    assert (
        "Coverage goes from 100% to 0% of nodes and from 100% to 0% of MACs (observed). An inference" in text
    )
