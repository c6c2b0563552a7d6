"""What a user stored with a release opens whole in every later one. Never edit a fixture; add a version."""

import json
import os
from pathlib import Path

import pytest

import delegatebench as db
from delegatebench.config.document import Document
from delegatebench.gating.limits import GateFile
from delegatebench.reports.formats import FORMATS, render
from delegatebench.results.saved import load_report, parse_report, report_types

V1 = Path(__file__).parent / "fixtures" / "v1"
OF_0_2_0 = V1.with_name("v1-0.2.0")


def assert_kept(stored, loaded):
    """Later releases may add keys, and nothing else."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            if key == "device" and "engine" in stored and isinstance(value, str):  # The one that has moved.
                assert value == (loaded["adapter"] or loaded["device"]["model"])
            else:
                assert_kept(value, loaded[key])
    elif isinstance(stored, list):
        for pair in zip(stored, loaded, strict=True):
            assert_kept(*pair)
    else:
        assert stored == loaded


@pytest.mark.parametrize("command", [*report_types(), "ethos-u"])
def test_results(command):
    assert_opens_whole(V1 / f"{command}.json")


@pytest.mark.parametrize("path", sorted(OF_0_2_0.glob("*.json")), ids=lambda path: path.stem)
def test_results_of_0_2_0(path):
    assert_opens_whole(path)


def test_configs_and_gates_mean_what_they_did_to_0_2_0(monkeypatch):
    monkeypatch.chdir(OF_0_2_0 / "configs")
    as_read = json.loads(Path("as_read.json").read_text())
    assert_kept(as_read.pop("gates.yaml"), Document.read(Path("gates.yaml")).validate(GateFile).to_dict())
    for name, values in as_read.items():
        if "min_secs" not in Path(name).read_text():  # Its default has changed, as the changelog says.
            values["benchmark"]["min_secs"] = None
    assert_kept(as_read, {name: db.load_config(name).to_dict() for name in as_read})


def assert_opens_whole(path):
    report = load_report(path)
    assert_kept(json.loads(path.read_text()), report.to_dict())
    assert all(render(report, name) for name in FORMATS)


def test_an_adapter_that_was_stored_as_the_device_is_kept():
    document = json.loads((V1 / "run.json").read_text())
    document["results"][0]["measurements"][-1] |= {"engine": "litert", "device": "llvmpipe, Vulkan"}
    measurement = parse_report(document, "run.json").results[0].measurements[-1]
    assert (measurement.device, measurement.adapter) == (None, "llvmpipe, Vulkan")


def test_config():
    expected = {
        "backend": "hexagon",
        "threads": 2,
        "signature": "serving_default",
        "options": {"powersave_level": 1},
        "partitioning": {
            "max_delegated_partitions": 3,
            "min_nodes_per_partition": 1,
            "exclude_ops": ["SOFTMAX"],
            "exclude_nodes": [12],
        },
        "fallback": "cpu",
        "benchmark": {"runs": 5, "warmup": 2, "min_secs": 0.5, "max_secs": 10, "seed": 7},
        "inputs": {
            "image": {"shape": [1, 224, 224, 3], "range": [0, 255]},
            "mask": {"file": os.path.relpath(V1 / "mask.npy")},
        },
    }
    assert_kept(expected, db.load_config(V1 / "config.yaml").to_dict())


def test_gate_file():
    gate = {
        "models": ["models/*.tflite"],
        "configs": ["xnn.yaml", "hexagon"],
        "min_coverage": 0.95,
        "min_node_coverage": 0.5,
        "max_partitions": 2,
        "must_delegate": ["CONV_2D"],
        "must_not_delegate": ["SOFTMAX"],
        "max_latency_ms": 12,
        "max_init_ms": 50,
        "max_memory_mb": 500,
        "outputs_agree": True,
        "max_new_undelegated": 1,
        "max_new_partitions": 0,
        "max_slowdown": 0.1,
    }
    expected = {
        "baseline": "git:origin/main",
        "strict": True,
        "max_size_mb": 20,
        "run_noise": 0.08,
        "gates": [gate],
    }
    assert_kept(expected, Document.read(V1 / "gates.yaml").validate(GateFile).to_dict())
