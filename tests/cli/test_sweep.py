import json
from dataclasses import replace

import pytest

import delegatebench as db
from delegatebench.config.variants import default_axes, parse_axes, variants
from delegatebench.engines.litert import engine as litert
from delegatebench.errors import EngineCrashError
from delegatebench.model.builder import assemble
from delegatebench.model.graph import Signature
from tests.support.cli import cli, cli_json, saved
from tests.support.faults import dense_chain, inject
from tests.support.gates import Machine, warning_codes


@pytest.fixture
def model(tmp_path):
    return saved(dense_chain(2), tmp_path)


def ranking(report):
    return [(entry["variant"], entry["status"], entry["rank"]) for entry in report["ranking"]]


def test_ties_share_a_rank_and_the_thriftiest_is_saved(model, tmp_path, monkeypatch):
    Machine(lambda binding: {1: 2, 2: 1.01, 4: 1}[binding.config.threads]).install(monkeypatch)
    report = cli_json("sweep", model, "--vary", "threads=4,1,2", "--save-best", tmp_path / "best.yaml")
    assert ranking(report) == [("threads=2", "best", 1), ("threads=4", "tied", 1), ("threads=1", "slower", 3)]
    assert report["ranking"][2]["ratio"]["estimate"] == pytest.approx(2 / 1.01, rel=0.02)
    assert db.load_config(tmp_path / "best.yaml") == db.load_config({"backend": "xnnpack", "threads": 2})
    (tmp_path / "sweep.json").write_text(json.dumps(report))
    for name in ("table", "markdown", "csv", "junit", "github-action-benchmark"):
        assert "threads=4" in cli("report", tmp_path / "sweep.json", "--format", name).stdout


def test_noise_is_not_called_a_tie(model, monkeypatch):
    Machine(lambda binding: 1, offsets=0.2).install(monkeypatch)
    report = cli_json("sweep", model, "--vary", "threads=1,2")
    assert report["ranking"][1]["status"] == "unresolved"
    assert "no_clear_winner" in warning_codes(report)


def test_a_fast_config_with_wrong_outputs_is_rejected(model, tmp_path, monkeypatch):
    right = litert.create
    inject(monkeypatch, "layer1")
    wrong = litert.create
    monkeypatch.setattr(
        litert,
        "create",
        lambda binding, *rest: (right, wrong)[binding.config.threads > 1](binding, *rest),
    )
    Machine(lambda binding: 1 / binding.config.threads).install(monkeypatch)
    report = cli_json("sweep", model, "--vary", "threads=1,2")
    assert ranking(report) == [("threads=1", "best", 1), ("threads=2", "rejected", None)]
    cli("sweep", model, "--vary", "threads=2,3", "--save-best", tmp_path / "best.yaml", status=3)
    assert not (tmp_path / "best.yaml").exists()


def test_a_crash_or_a_missing_delegate_does_not_lose_the_others(model, monkeypatch):
    def cost(binding):
        if binding.config.backend == "cpu":
            raise EngineCrashError("it crashed.")
        return 1

    Machine(cost).install(monkeypatch)
    report = cli_json("sweep", model, "--vary", "backend=cpu,hexagon,xnnpack", status=3)
    assert [status for _, status, _ in ranking(report)] == ["best", "failed", "unavailable"]


def test_numpy_time_never_ranks_a_delegate(model):
    assert "cannot time hexagon" in cli("sweep", model, "--config", "hexagon", status=3).stderr
    assert (
        "cannot rank"
        in cli("sweep", model, "--engine", "numpy", "--vary", "backend=cpu,metal", status=2).stderr
    )


def test_lists_are_one_value_and_an_option_stays_with_its_backend():
    axes = parse_axes(["backend=cpu,xnnpack", "options.flags=[qs8, qu8],7"])
    base = db.load_config({"backend": "xnnpack", "threads": 3, "options": {"flags": 1}})
    configs = [variant.config for variant in variants(base, axes)]
    assert [(c.backend, c.threads, c.options.get("flags")) for c in configs] == [
        ("cpu", 3, None),
        ("xnnpack", 3, 3),
        ("xnnpack", 3, 7),
    ]


@pytest.mark.parametrize("quantized", [False, True])
def test_fp16_is_tried_only_on_a_float_model(quantized):
    config = db.load_config("xnnpack")
    tried = variants(config, default_axes(dense_chain(2, quantized=quantized), config, only_threads=False))
    assert {variant.config.options["flags"] for variant in tried} == ({3} if quantized else {3, 7})
    assert {1, 2} <= {variant.config.threads for variant in tried}


def test_the_default_on_gpu_is_its_precision_alone():
    config = db.load_config("gpu")
    tried = variants(config, default_axes(dense_chain(2), config, only_threads=False))
    assert [variant.label for variant in tried] == ["options.precision=fp32", "options.precision=fp16"]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("threads", "KEY=V1,V2"),
        ("treads=1,2", 'Did you mean "threads"'),
        ("threads=0,1", "--vary"),
        ("benchmark.runs=1,2", "how the model is timed"),
        ("threads=" + ",".join(map(str, range(1, 40))), "limit of 32"),
    ],
)
def test_bad_values(model, vary, message):
    assert message in cli("sweep", model, "--vary", vary, status=2).stderr


def test_the_other_signatures_are_named(tmp_path, monkeypatch):
    Machine(lambda binding: 1).install(monkeypatch)
    (graph,) = dense_chain(1).subgraphs
    ends = {"x": graph.inputs[0].index}, {"y": graph.outputs[0].index}
    signatures = [Signature(key, index, *ends) for index, key in enumerate(["encode", "decode"])]
    model = saved(assemble([graph, replace(graph, index=1)], signatures), tmp_path)
    assert "other_signatures" in warning_codes(cli_json("sweep", model, "--vary", "threads=1"))
