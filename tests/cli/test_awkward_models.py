"""Files that are compiled already, that LiteRT refuses, that take any size, or that need a new runtime."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.faults import run_in_process

STAMP = b"Qualcomm".ljust(125, b"\0") + b"SM8650".ljust(125, b"\0")


def compiled(code):
    graph = GraphBuilder()
    inside = graph.op(code, [graph.op(Op.ABS, [graph.input([1, 64])])])
    model = graph.model(graph.op(Op.CUMSUM, [inside, graph.constant(1)]))
    return replace(model, metadata={"LiteRtStamp": memoryview(STAMP)}) if code == "DISPATCH_OP" else model


@pytest.mark.parametrize(
    ("code", "accelerator"),
    [
        ("edgetpu-custom-op", "an Edge TPU"),
        ("cros-mtk-pre-compile", "a MediaTek NPU"),
        ("ethos-u", "an Arm Ethos-U NPU"),
        ("DISPATCH_OP", "an NPU (Qualcomm SM8650)"),
    ],
)
def test_a_compiled_file_gets_no_share_of_macs_and_no_advice(tmp_path, code, accelerator):
    report = cli_json("coverage", saved(compiled(code), tmp_path))
    (notice,) = (each for each in report["warnings"] if each["code"] == "already_compiled")
    assert f"compiled for {accelerator}," in notice["message"]
    for plan in (result["placement"] for result in report["results"]):
        assert (plan["coverage"]["macs"], plan["coverage"]["known_macs"], plan["advice"]) == (None, None, [])
        reasons = [reason for node in plan["subgraphs"][0]["nodes"] for reason in node["reasons"]]
        assert reasons and all("before compiling" in reason["fix"] for reason in reasons)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("inspect M", 0),
        ("coverage M", 0),
        ("coverage M --format markdown", 0),
        ("run M", 3),
        ("diff M", 3),
        ("compare M M --config hexagon", 0),
        ("gate M --baseline M --config hexagon", 0),
    ],
)
def test_every_command_says_first_that_it_is_compiled(tmp_path, monkeypatch, command, status):
    run_in_process(monkeypatch)
    model = saved(compiled("edgetpu-custom-op"), tmp_path)
    text = unwrapped(cli(*(model if word == "M" else word for word in command.split()), status=status).stdout)
    assert "This file is already compiled for an Edge TPU" in text[:60]
    assert text.count("This file is already") == 1 and "builtin ops only" not in text


def with_bias(quantization):
    graph = GraphBuilder()
    image = graph.input([1, 4, 4, 4], DType.INT8, Quantization.of(0.1))
    weights = graph.constant(np.ones((1, 3, 3, 4)), DType.INT8, Quantization.of([0.1] * 4, axis=3))
    bias = graph.constant(np.zeros(4), DType.INT32, quantization, name="bias")
    return graph.model(graph.op(Op.DEPTHWISE_CONV_2D, [image, weights, bias], stride_h=1, stride_w=1))


@pytest.mark.parametrize(
    ("scales", "axis", "expected"),
    [
        (4, 3, "is quantized along axis 3, and its quantized_dimension must be 0"),
        (1, 3, "is quantized along axis 3, and its quantized_dimension must be 0"),
        (4, -1, "is quantized along axis -1, and its quantized_dimension must be 0"),
        (3, 0, "has 3 scales along axis 0, and must have 1 or 4"),
    ],
)
def test_coverage_names_the_tensor_for_which_litert_refuses_a_file(tmp_path, scales, axis, expected):
    model = saved(with_bias(Quantization.of([0.01] * scales, axis=axis)), tmp_path)
    with pytest.raises(ValueError, match="invalid quantization"):
        Interpreter(str(model))
    text = unwrapped(cli("coverage", model, "--config", "xnnpack").stdout)
    assert text.startswith(f'LiteRT refuses to load this file: tensor 2 ("bias", int32[4]) {expected}.')
    assert "Advice" not in text and "claims" not in text
    assert "<failure" in cli("coverage", model, "--format", "junit").stdout


def test_a_sound_bias_is_not_refused(tmp_path):
    model = saved(with_bias(Quantization.of([0.01] * 4)), tmp_path)
    Interpreter(str(model))
    assert cli_json("coverage", model, "--config", "xnnpack")["warnings"] == []


def resizable(directory, shape, signature):
    graph = GraphBuilder()
    image = graph.input(shape, name="image", shape_signature=signature)
    return saved(graph.model(graph.op(Op.ABS, [image])), directory)


@pytest.mark.parametrize("command", ["run M", "diff M", "compare M M", "gate M --outputs-agree", "sweep M"])
def test_a_placeholder_size_is_never_run(tmp_path, command):
    model = resizable(tmp_path, (1, 1, 1, 3), (-1, -1, -1, 3))
    result = cli(*(model if word == "M" else word for word in command.split()), status=2)
    assert "--shape image=1,N,N,3" in unwrapped(result.output)


def test_coverage_says_what_shape_it_counted_and_benchmark_model_what_it_ran(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    model = resizable(tmp_path, (1, 1, 1, 3), (-1, -1, -1, 3))
    (notice,) = cli_json("coverage", model, "--config", "xnnpack")["warnings"]
    assert "counted at its stored shape, [1, 1, 1, 3]" in notice["message"]
    assert cli_json("coverage", model, "--config", "xnnpack", "--shape", "image=1,8,8,3")["warnings"] == []
    flags = "--num_runs=1", "--min_secs=0", "--warmup_min_secs=0"
    assert "its stored shape, [1, 1, 1, 3]" in cli("benchmark-model", f"--graph={model}", *flags).output


@pytest.mark.parametrize(
    ("shape", "signature", "flags"),
    [
        ((1, 8, 8, 3), (-1, 8, 8, 3), ()),
        ((1, 8, 8, 3), (1, -1, -1, 3), ()),
        ((1, 1, 1, 3), (-1, -1, -1, 3), ("--shape", "image=1,1,1,3")),
    ],
)
def test_an_open_batch_a_real_stored_size_and_a_given_size_run(
    tmp_path, monkeypatch, shape, signature, flags
):
    run_in_process(monkeypatch)
    report = cli_json("run", resizable(tmp_path, shape, signature), "--engine", "litert", *flags, *QUICK)
    assert report["results"][0]["measurements"][0]["runs"] >= 3


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (12, "TensorFlow Lite 2.17.0 or later, for FULLY_CONNECTED version 12"),
        (9, "TensorFlow Lite 2.3.0 or later, for FULLY_CONNECTED version 9"),
        (1, "TensorFlow Lite 1.13.0 or later, for ABS version 1"),
        (99, "for ABS version 1; no release is on record for FULLY_CONNECTED version 99"),
    ],
)
def test_inspect_shows_the_runtime_that_a_model_needs(tmp_path, version, expected):
    graph = GraphBuilder()
    operands = [graph.op(Op.ABS, [graph.input([1, 4])]), graph.constant(np.ones((4, 4), np.float32)), None]
    model = saved(graph.model(graph.op(Op.FULLY_CONNECTED, operands, version=version)), tmp_path)
    assert expected in unwrapped(cli("inspect", model).stdout)
