"""What the commands say of the accelerator, on a host that has one and on a host that does not."""

import numpy as np
import pytest

from delegatebench.backends.gpu import BACKEND
from delegatebench.model import DType, Op
from delegatebench.targets.accelerator import why_no_hardware
from tests.backends.gpu.cases import BIAS, MODELS, NORM, ROWS, dense
from tests.support.cli import QUICK, cli, cli_json, saved
from tests.support.nodes import composite, f32, i4, i32, node
from tests.support.numerics import dot_model, output_of, sum_model
from tests.support.runtimes import real_engine, software_vulkan_driver
from tests.support.verdicts import islands, notices, placement

BLOCK_LOOKUP = node(Op.EMBEDDING_LOOKUP, [i32(3), i4(8, 64).stored.but(block=32)], f32(3, 64)).model()
WEIGHT_ONLY = dense(f32(4, 4).stored.but(stored_as=DType.INT8)).model()


@pytest.fixture
def driver(monkeypatch):
    why_no_hardware.cache_clear()
    yield lambda file: monkeypatch.setenv("VK_ICD_FILENAMES", str(file))
    why_no_hardware.cache_clear()


@pytest.mark.parametrize(
    ("precision", "expected"),
    [("default", 2048), ("fp16", 2048), ("fp16_with_fp32_accum", 2064), ("fp32", 2065)],
)
def test_numpy_imitates_each_precision(precision, expected):
    weights = [2049, 0, 0, 0] + [0.25] * 64
    assert (
        output_of(dot_model(weights), [np.ones((1, 68), np.float32)], "gpu", precision=precision) == expected
    )


def test_without_a_gpu_diff_finds_an_overflow_and_a_gate_still_judges(driver, tmp_path):
    driver(tmp_path / "no-driver.json")
    model = saved(sum_model(), tmp_path)
    found = cli("diff", model, "-c", "gpu", "--range", "t0=6,6", status=1).stdout
    assert "75,264" in found
    assert "options.precision=fp32" in found
    cli("gate", model, "-c", "gpu", "--baseline", model)
    assert "no usable GPU" in cli("run", model, "-c", "gpu", "--engine", "litert", status=3).stderr


@pytest.mark.parametrize("model", [WEIGHT_ONLY, MODELS["compile.variable"], MODELS["compile.dynamic"]])
def test_a_model_that_will_not_compile_fails_a_gate_without_a_gpu(driver, tmp_path, model):
    driver(tmp_path / "no-driver.json")
    assert (
        "gpu.compile."
        in cli("gate", saved(model, tmp_path), "-c", "gpu", "--min-coverage", "0%", status=1).stdout
    )


@pytest.mark.parametrize(
    ("model", "code", "next_step"),
    [
        (WEIGHT_ONLY, "engine_failed", "dynamic-range quantization"),
        (composite("odml.rms_norm", [ROWS, BIAS], **NORM).model(), "engine_crashed", "without composites"),
        (BLOCK_LOOKUP, "engine_crashed", "per row"),
    ],
)
def test_a_failure_to_compile_keeps_the_prediction_and_names_the_node(
    driver, tmp_path, model, code, next_step
):
    driver(software_vulkan_driver())
    arguments = ("run", saved(model, tmp_path), "-c", "gpu", "--engine", "litert", *QUICK)
    (result,) = cli_json(*arguments, status=3)["results"]
    error = result["measurements"][0]["error"]
    assert (result["placement"]["source"], error["code"]) == ("predicted", code)
    assert "The likely cause is node 0" in error["message"]
    assert next_step in error["message"]


def test_nodes_outside_the_kept_partition_are_dropped_not_unknown(driver):
    driver(software_vulkan_driver())
    nodes = real_engine(islands([1, 2, 2], Op.ABS, Op.LOG_SOFTMAX, f32), "gpu").placement().subgraphs[0].nodes
    statuses = ["dropped", "unsupported", "delegated", "delegated", "unsupported", "dropped", "dropped"]
    assert [each.status for each in nodes] == statuses


def test_a_table_in_blocks_is_taken_with_a_word_on_what_the_app_must_do():
    assert placement(BLOCK_LOOKUP, "gpu")[0] == [[0]]
    assert "enable_constant_tensors_sharing" in notices(BACKEND, BLOCK_LOOKUP)["gpu.shared_constants"]


def test_a_kernel_whose_limits_are_not_published_is_pointed_out():
    assert "odml.swiglu" in notices(BACKEND, composite("odml.swiglu", [ROWS, ROWS]).model())["gpu.unchecked"]
    assert not notices(BACKEND, composite("odml.rms_norm", [ROWS, BIAS], **NORM).model())


PARTLY_TAKEN = islands([2, 0], Op.ABS, Op.LOG_SOFTMAX, f32)
NO_CPU = ("--set", "options.cpu_fallback=false")


def test_a_node_that_is_left_needs_the_cpu_and_fails_a_gate_without_it(driver, tmp_path):
    driver(tmp_path / "no-driver.json")
    gate = ("gate", saved(PARTLY_TAKEN, tmp_path), "-c", "gpu", "--min-coverage", "0%")
    assert "gpu.needs_cpu" in [each["code"] for each in cli_json(*gate)["warnings"]]
    text = " ".join(cli(*gate, *NO_CPU, status=1).stdout.split())
    assert "fails, with no fallback for node 2 (LOG_SOFTMAX" in text


def test_a_model_that_is_taken_whole_needs_no_cpu(tmp_path):
    model = saved(composite("odml.rms_norm", [ROWS, BIAS], **NORM).model(), tmp_path)
    for flags in ((), NO_CPU):
        codes = {each["code"] for each in cli_json("coverage", model, "-c", "gpu", *flags)["warnings"]}
        assert not codes & {"gpu.needs_cpu", "fails_later"}


@pytest.mark.option("gpu.cpu_fallback")
def test_the_real_accelerator_alone_loads_only_a_model_that_it_takes_whole(driver, tmp_path):
    driver(software_vulkan_driver())
    whole = real_engine(node(Op.ABS, [f32]).model(), "gpu", options={"cpu_fallback": False})
    assert whole.placement().coverage.nodes == 1
    assert "gpu.needs_cpu" in [each.code for each in real_engine(PARTLY_TAKEN, "gpu").placement().warnings]
    run = ("run", saved(PARTLY_TAKEN, tmp_path), "-c", "gpu", "--engine", "litert", *QUICK, *NO_CPU)
    assert "The likely cause is node 2" in cli(*run, status=3).stderr


def test_a_wrong_result_is_not_called_a_failure_to_prepare(tmp_path):
    model = saved(node(Op.FULLY_CONNECTED, [ROWS, f32(4, 12).stored], f32(1, 4)).model(), tmp_path)
    text = " ".join(cli("coverage", model, "-c", "gpu").stdout.split())
    assert "gives a wrong result at node 0" in text
    assert "fails to prepare" not in text


def test_asking_for_the_gpu_alone_carries_over_to_benchmark_model():
    exported = cli("config", "export", "gpu", *NO_CPU)
    assert "--require_full_delegation=true" in exported.stdout
    assert "does not carry over" not in exported.stderr
