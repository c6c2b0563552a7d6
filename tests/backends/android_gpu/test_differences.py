"""Where the Android GPU delegate differs from Metal, beyond single nodes."""

import json

import numpy as np
import pytest
import yaml

import delegatebench as db
from delegatebench.backends.android_gpu import BACKEND
from delegatebench.model import Op
from tests.backends.android_gpu.cases import SPLIT
from tests.support.cli import cli
from tests.support.nodes import f32, i8
from tests.support.numerics import dot_model, output_of
from tests.support.random_gpu_nodes import random_gpu_case
from tests.support.verdicts import islands, notices, placement

NAME = BACKEND.name


def warnings(model, **config):
    return {
        notice.code for notice in db.partition(model, db.load_config({"backend": NAME, **config})).warnings
    }


@pytest.mark.parametrize(
    ("limit", "kept"), [(0, [[3, 4, 5]]), (2, [[0, 1], [3, 4, 5]]), (9, [[0, 1], [3, 4, 5], [7]])]
)
def test_the_partition_limit_is_a_real_option_and_there_is_no_minimum(limit, kept):
    model, limits = islands([2, 3, 1], Op.ABS, Op.CEIL, f32), {"max_delegated_partitions": limit}
    assert placement(model, NAME, partitioning=limits)[0] == kept
    assert "what_if" not in warnings(model, partitioning=limits)
    assert "what_if" in warnings(model, partitioning={"min_nodes_per_partition": 2})


@pytest.mark.option("android-gpu.has_opencl", "android-gpu.force_backend")
def test_split_is_refused_without_opencl_but_claimed_when_opengl_is_forced():
    model = SPLIT.model()
    assert placement(model, NAME, options={"has_opencl": False})[0] == []
    assert placement(model, NAME, options={"force_backend": "opengl"})[0] == [[0]]
    assert "fails_later" in warnings(model, options={"force_backend": "opengl"})
    assert "fails_later" not in warnings(model)


@pytest.mark.option("android-gpu.enable_quantization")
def test_an_app_can_turn_quantization_off():
    model = islands([2], Op.LOGISTIC, None, i8)
    assert placement(model, NAME)[0] == [[0, 1]]
    assert placement(model, NAME, options={"enable_quantization": False})[0] == []


# The sum of 2049 and 64 quarters: fp16 cannot hold the first term, and an fp16 sum loses the others too.
FP32, FP32_SUMS, FP16 = 2065, 2064, 2048


@pytest.mark.option(
    "android-gpu.allow_precision_loss",
    "android-gpu.inference_priority1",
    "android-gpu.inference_priority2",
    "android-gpu.inference_priority3",
)
@pytest.mark.parametrize(
    ("priorities", "others", "expected"),
    [
        ("", {}, FP32),
        ("min_latency max_precision", {}, FP32_SUMS),
        ("min_memory_usage", {}, FP32_SUMS),
        ("min_latency", {}, FP16),
        ("min_memory_usage min_latency max_precision", {}, FP16),
        ("min_latency max_precision", {"force_backend": "opengl"}, FP16),
        ("min_latency", {"allow_precision_loss": False}, FP32),
        ("max_precision", {"allow_precision_loss": True}, FP16),
    ],
)
def test_precision_is_the_place_of_max_precision(priorities, others, expected):
    options = {f"inference_priority{place}": name for place, name in enumerate(priorities.split(), 1)}
    weights = [2049, 0, 0, 0] + [0.25] * 64
    ones = [np.ones((1, len(weights)), np.float32)]
    assert output_of(dot_model(weights), ones, NAME, **options, **others) == expected


def test_half_a_cache_setting_is_pointed_out():
    model = SPLIT.model()
    assert "both" in notices(BACKEND, model, model_token="a")[f"{NAME}.serialization"]
    assert not notices(BACKEND, model, model_token="a", serialization_dir="/cache")


def imported(*arguments):
    done = cli("config", "import", *arguments)
    assert "does not carry over" not in done.stderr
    return yaml.safe_load(done.stdout), done.stderr


def test_use_gpu_is_this_delegate_in_fp16_unless_a_flag_is_another_tools():
    lossy = {"backend": NAME, "options": {"allow_precision_loss": True}}
    assert imported("--use_gpu=true")[0] == lossy
    config, notes = imported("--use_gpu=true", "--gpu_experimental_enable_quant=false")
    assert config == lossy
    assert "quantization stays on" in notes
    assert imported("--use_gpu=true", "--gpu_wait_type=active")[0]["backend"] == "metal"
    assert imported("--use_gpu=true", "--gpu-precision=fp32")[0] == {
        "backend": "gpu",
        "options": {"precision": "fp32"},
    }
    assert imported(cli("config", "export", "gpu").stdout)[0] == {"backend": "gpu"}


@pytest.mark.parametrize("target", ["flags", "settings"])
@pytest.mark.parametrize("precision", [{}, {"allow_precision_loss": True}])
def test_options_go_out_and_come_back(tmp_path, target, precision):
    options = {"force_backend": "opengl", "inference_preference": "sustained_speed", **precision}
    options |= {"serialization_dir": "/data/cache", "model_token": "m"}
    config = {"backend": NAME, "options": options, "partitioning": {"max_delegated_partitions": 3}}
    (file := tmp_path / "config.yaml").write_text(json.dumps(config))
    exported = cli("config", "export", file, "--to", target)
    assert "does not carry over" not in exported.stderr
    assert imported(exported.stdout)[0] == config


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            "gpu_settings: {is_precision_loss_allowed: true, "
            "inference_priority1: GPU_PRIORITY_MAX_PRECISION}",
            {},
        ),
        (
            "gpu_settings: {is_precision_loss_allowed: true, "
            "inference_priority2: GPU_PRIORITY_MAX_PRECISION}",
            {"options": {"allow_precision_loss": True}},
        ),
        (
            "max_delegated_partitions: 2, gpu_settings: {enable_quantized_inference: false}",
            {"partitioning": {"max_delegated_partitions": 2}},
        ),
        (
            'gpu_settings: {model_token: "own"}, compilation_caching_settings: {model_token: "shared"}',
            {"options": {"model_token": "shared"}},
        ),
    ],
)
def test_settings_mean_what_the_plugin_makes_of_them(tmp_path, settings, expected):
    (file := tmp_path / "settings.json").write_text(f"{{delegate: GPU, {settings}}}")
    assert imported(file)[0] == {"backend": NAME, **expected}


def test_with_its_defaults_it_places_random_nodes_as_metal_does():
    models = [random_gpu_case(seed).model() for seed in range(150)]
    ours, metals = ([placement(model, name)[0] for model in models] for name in (NAME, "metal"))
    assert ours == metals
    assert 30 < sum(map(bool, ours)) < 120
