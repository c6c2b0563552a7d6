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
