"""Against the real interpreter."""

import re
import signal
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers

import delegatebench as db
from delegatebench.backends.micro import compiler
from delegatebench.backends.micro.compiler.trials import Trial, try_models
from delegatebench.backends.micro.ops import METHODS, has_cmsis_nn_path
from delegatebench.backends.micro.rules import wrong_results
from delegatebench.backends.rules import Scope
from delegatebench.model import Activation, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.writer import serialize
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.micro_oracle import loads
from tests.support.nodes import conv, f32, i8, i16, i32, ints, node, u8

SAMPLE = Path(__file__).parents[3] / "models" / "tiny_cnn_int8.tflite"
MICRO = db.load_config("micro")
RELU6 = node(Op.RELU6, [i8(16)], i8(16).scaled(0.05))


def plan_of(model):
    return db.partition(db.load_model(model), MICRO)


def test_the_arena_is_the_smallest_that_loads():
    (result,) = cli_json("coverage", SAMPLE, "-c", "micro")["results"]
    arena = result["placement"]["estimate"]["arena_bytes"]
    assert (loads(SAMPLE, arena), loads(SAMPLE, arena - 16)) == (True, False)
    cli("gate", SAMPLE, "-c", "micro", "--max-arena-kib", str(arena / 1024))
    cli("gate", SAMPLE, "-c", "micro", "--max-arena-kib", str((arena - 1) / 1024), status=1)


def test_the_peak_frees_an_input_after_its_last_reader():
    graph = GraphBuilder()
    small = graph.op(Op.ABS, [graph.op(Op.ABS, [graph.input((1, 256))])])
    wide = graph.op(Op.CONCATENATION, [small] * 4, shape=(1, 1024), axis=1)
    firmware = plan_of(graph.model(wide)).estimate.firmware
    assert (firmware.peak.node, [each.size_bytes for each in firmware.peak.tensors]) == (2, [4096, 1024])
    assert firmware.peak.live_bytes == firmware.head_bytes == 5120


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_the_resolver_can_be_pasted(format):
    lines = [
        line.strip() for line in cli("coverage", SAMPLE, "-c", "micro", "--format", format).stdout.split("\n")
    ]
    start = next(n for n, line in enumerate(lines) if line.startswith("static tflite::"))
    count = len({each.op for each in db.load_model(SAMPLE).subgraphs[0].nodes})
    assert lines[start] == f"static tflite::MicroMutableOpResolver<{count}> resolver;"
    added = lines[start + 1 : start + 1 + count]
    assert all(re.fullmatch(r"resolver\.Add\w+\(\);", line) for line in added)
    assert "resolver.AddDepthwiseConv2D();" in added


def test_our_ops_are_those_that_its_resolver_has():
    kinds = [op for op in Op if op not in (Op.CUSTOM, Op.PLACEHOLDER_FOR_GREATER_OP_CODES)]
    kinds += [kind for kind in METHODS if isinstance(kind, str)] + ["Unheard"]
    trials = try_models("run", [node(kind, [f32(1)], no_options=True).model() for kind in kinds])
    lacking = {kind for kind, trial in zip(kinds, trials, strict=True) if "get registration" in trial.log}
    assert lacking == set(kinds) - set(METHODS)


def faulty():
    graph = GraphBuilder()
    value = graph.op("Mystery", [graph.op(Op.ABS, [graph.input((1, 4))])])
    indices = graph.op(Op.ARG_MAX, [value, graph.constant(np.int32(1))], shape=(1,), dtype=DType.INT64)
    joined = graph.op(Op.CONCATENATION, [value] * 11, shape=(1, 44), axis=1)
    filled = graph.op(
        Op.FILL, [graph.input((1,), DType.INT32), graph.constant(np.float32(1))], dtype=DType.FLOAT32
    )
    old = graph.input((1, 4), DType.UINT8, Quantization.of(0.5))
    return graph.model(indices, joined, filled, graph.op(Op.ADD, [old, old]))


def test_every_node_that_stops_it_is_named(tmp_path):
    plan = plan_of(faulty())
    reasons = {each.index: each.reasons[0] for each in plan.subgraphs[0].nodes if each.reasons}
    assert {index: reason.rule for index, reason in reasons.items()} == {
        1: "micro.op",
        2: "micro.type",
        3: "micro.kernel",
        4: "micro.shape.static",
        5: "micro.type",
    }
    assert "Mystery" in reasons[1].message
    assert "none for uint8" in reasons[5].message
    assert [each.index for _, each in plan.later_failures()] == [1, 2, 3, 4, 5]
    assert plan.estimate is None
    assert "Mystery" in cli("gate", saved(faulty(), tmp_path), "-c", "micro", status=1).stdout


def test_a_node_that_aborts_it_is_named():
    model = node(Op.ADD, [i8, i8], i8.scaled(1e-9)).model()
    assert plan_of(model).subgraphs[0].nodes[0].reasons[0].rule == "micro.crash"


def test_a_model_that_loads_and_fails_to_run_has_an_arena_and_fails(tmp_path):
    model = node(Op.FLOOR_DIV, [i32(4), i32(4)]).model()
    plan = plan_of(model)
    assert plan.estimate.arena_bytes
    assert plan.subgraphs[0].nodes[0].reasons[0].rule == "micro.type"
    cli("gate", saved(model, tmp_path), "-c", "micro", "--max-arena-kib", "100", status=1)
    assert "cannot run" in unwrapped(cli("run", saved(model, tmp_path), "-c", "micro", status=3).stdout)


def test_a_model_that_is_too_slow_to_wait_for_has_each_node_tried(monkeypatch):
    slow = Trial(-signal.SIGPROF, "", arena_bytes=1024, head_bytes=16)
    monkeypatch.setattr(
        compiler, "try_models", lambda job, models: [slow] if job == "measure" else try_models(job, models)
    )
    good, bad = (compiler.compile_model(node(Op.FLOOR_DIV, [x, x]).model(), {}) for x in (f32(3), i32(3)))
    assert (good.verdicts, good.failure, list(bad.verdicts)) == ({}, None, [(0, 0)])


def lstm_with_int8_weights():
    weights, bias, state = i8(2, 2).stored, f32(2).stored, f32(1, 2)
    inputs = [f32(1, 3, 2), *[weights] * 8, *[None] * 3, *[bias] * 4, None, None, state, state, *[None] * 4]
    graph = node(Op.UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, fused_activation_function=Activation.TANH).graph()
    return graph.model(*graph.nodes[-1].outputs)


WRONG = {
    "relu6": RELU6,
    "axis": node(Op.SUM, [f32(2, 8), i32(1)], f32(1)),
    "int32_activation": node(Op.ADD, [i32(16), i32(16)], fused_activation_function=Activation.RELU),
    "per_channel": node(Op.DEQUANTIZE, [i8(2, 8).scaled([1, 2])], f32(2, 8)),
    "depth_multiplier": node(
        Op.DEPTHWISE_CONV_2D,
        [f32(1, 4, 4, 4), f32(1, 1, 1, 4).stored, f32(4).stored],
        depth_multiplier=0,
        stride_h=1,
        stride_w=1,
    ),
    "stale_shape": node(Op.RELU, [f32(2, 8)], f32(1, 8)),
    "plain_int16": node(Op.MUL, [i16(16).scaled(None)] * 2),
    "space_to_batch": node(
        Op.SPACE_TO_BATCH_ND,
        [i8(1, 4, 4, 1).scaled(0.5, 77), ints([1, 1]), ints([[1, 1], [1, 1]])],
        i8(1, 6, 6, 1).scaled(0.5, 77),
    ),
}


def cautions(model):
    scope = Scope(model, model.subgraphs[0], {})
    return [reason.rule for reason in wrong_results.wrong_results(scope.subgraph.nodes[-1], scope)]


@pytest.mark.parametrize("name", WRONG)
def test_what_is_called_wrong_is_wrong_there(name):
    model = WRONG[name].model()
    assert cautions(model) == [f"micro.wrong_result.{name}"]
    graph = model.subgraphs[0]
    inputs = [
        (np.arange(t.size) - 8 * (t.size > 1)).reshape(t.shape).astype(t.dtype.numpy) for t in graph.inputs
    ]
    (actual,) = db.Session(model, MICRO, engine="tflite-micro").run(inputs)
    (expected,) = db.Session(model, db.load_config("cpu"), engine="numpy").run(inputs)
    assert not np.array_equal(actual, expected)


def test_a_hybrid_lstm_is_called_wrong_and_a_plain_relu6_is_not():
    assert cautions(lstm_with_int8_weights()) == ["micro.wrong_result.hybrid_lstm"]
    assert cautions(node(Op.RELU6, [i8]).model()) == []


def test_a_stale_shape_that_the_kernel_sets_anew_is_not_wrong():
    model = node(Op.GATHER, [f32(4, 8), ints([0, 1])], f32(1, 8)).model()
    assert cautions(model) == []
    (actual,) = db.Session(model, MICRO, engine="tflite-micro").run([np.ones((4, 8), np.float32)])
    assert actual.shape == (2, 8)


def test_outputs_come_from_the_real_interpreter(tmp_path):
    assert (
        cli_json("diff", SAMPLE, "-c", "micro")["results"][0]["measurements"][0]["engine"] == "tflite-micro"
    )
    path = saved(RELU6.model(), tmp_path)
    assert "RELU6" in cli("diff", path, "-c", "micro", status=1).stdout
    assert "wrong result" in unwrapped(cli("gate", path, "-c", "micro", status=1).stdout)


def test_an_arena_limit_on_another_backend_names_this_one():
    assert "--config micro" in unwrapped(cli("gate", SAMPLE, "--max-arena-kib", "1", status=2).stderr)


def test_it_is_never_timed():
    (result,) = cli_json("run", SAMPLE, "-c", "micro", "--profile")["results"]
    (measurement,) = result["measurements"]
    assert measurement["agreement"]["ok"]
    assert not [key for key, value in measurement.items() if value and key.endswith(("_ms", "profile"))]
    refusal = cli("gate", SAMPLE, "-c", "micro", "--max-latency-ms", "9", "--engine", "numpy", status=3)
    assert "no microcontroller's" in unwrapped(refusal.stderr)


def test_a_gate_needs_no_limit_to_check_that_it_runs():
    assert [each["status"] for each in cli_json("gate", SAMPLE, "-c", "micro")["checks"]] == ["pass"]


def test_fix_makes_a_refused_model_run():
    model = node(Op.CONCATENATION, [f32(1, 4)] * 11, f32(1, 44), axis=1).model()
    assert plan_of(model).later_failures()
    fixed = db.fix(model, "micro")
    assert not plan_of(fixed.model).later_failures()
    assert "observed in tflite-micro" in str(fixed)


@pytest.mark.parametrize(
    ("case", "is_fast"),
    [
        (conv(i8, i8(4, 1, 1, 4).stored, i32(4).stored), True),
        (conv(f32, f32(4, 1, 1, 4).stored, f32(4).stored), False),
        (node(Op.ADD, [i16, i16]), True),
        (node(Op.ADD, [i8, i8(4)]), False),
        (node(Op.ADD, [u8, u8]), False),
        (node(Op.MAXIMUM, [i16, i16]), False),
        (node(Op.MEAN, [i8, ints([1])]), False),
    ],
)
def test_cmsis_nn_paths(case, is_fast):
    assert has_cmsis_nn_path(case.graph().nodes[-1]) is is_fast


def test_without_the_package_the_error_says_how_to_get_it(monkeypatch):
    def version(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", version)
    with pytest.raises(db.DelegateBenchError, match=r"delegatebench\[micro\]"):
        plan_of(SAMPLE)


def test_code_for_an_npu_is_named_as_the_cause(tmp_path):
    options = flexbuffers.Builder(force_min_bit_width=flexbuffers.BitWidth.W64)
    options.MapFromElements({"bytecode_offset": 8, "bytecode_size": 8})
    graph = GraphBuilder()
    # The writer would look for the bytecode, so the op gets its name afterwards.
    result = graph.op("DISPATCH_XX", [graph.input((2,))], custom_options=options.Finish())
    path = tmp_path / "npu.tflite"
    path.write_bytes(serialize(graph.model(result)).replace(b"DISPATCH_XX", b"DISPATCH_OP"))
    ((_, refused),) = plan_of(path).counted_nodes()
    assert [reason.rule for reason in refused.reasons] == ["model.compiled"]


def test_what_it_cannot_run_is_not_said_to_run_on_a_cpu(tmp_path):
    path = saved(node(Op.ADD, [u8(2), u8(2)]).model(), tmp_path)
    assert "Out cannot run 0 " in unwrapped(cli("coverage", path, "-c", "micro").stdout)
    text = unwrapped(cli("run", path, "-c", "micro", status=3).stdout)
    assert "Partitions none, since it is no delegate; it cannot run 1 node" in text


def test_the_default_coverage_says_how_to_ask_it():
    assert re.search(r"^Also +--config .*\bmicro\b", cli("coverage", SAMPLE).stdout, re.MULTILINE)
