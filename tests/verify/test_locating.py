"""Which node `diff` blames, and why."""

import random

import numpy as np
import pytest

from delegatebench.config.loader import load_config
from delegatebench.engines.litert import engine as litert
from delegatebench.errors import EngineCrashError
from delegatebench.evaluate.diffing import diff_subject
from delegatebench.evaluate.locating.trials import Trials
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.values import bind
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.loader import load_model
from delegatebench.partitioning.planner import predict
from delegatebench.targets.target import Target
from tests.support.faults import checker_of, dense_chain, inject, is_fused, run_in_process

METAL_FP16 = {"backend": "metal", "options": {"allow_precision_loss": True}}


def diff(model, config="xnnpack", **arguments):
    return diff_subject(Subject.of(Target(), model, load_config(config)), **{"samples": 1, **arguments})


def between(low, high, config=METAL_FP16):
    return {**config, "inputs": {"0": {"range": [low, high]}}}


@pytest.mark.parametrize(("quantized", "kind"), [(False, "kernel"), (True, "quantization")])
def test_finds_a_fault_at_a_random_node_of_100(monkeypatch, tmp_path, quantized, kind):
    faulty = random.Random(2 + 10 * quantized).randrange(100)
    inject(monkeypatch, f"layer{faulty}", 1.2)
    report = diff(dense_chain(100, quantized=quantized), extract=tmp_path / "bug.tflite")
    found = report.first_divergence
    assert (report.exit_status, found.subgraph, found.node, found.op) == (1, 0, faulty, "FULLY_CONNECTED")
    assert (found.cause.kind, found.cause.setting) == (kind, None)
    assert found.earlier_cuts_passed == found.earlier_cuts == faulty
    assert [node.name for node in load_model(tmp_path / "bug.tflite").subgraphs[0].nodes] == [
        f"layer{faulty}"
    ]


@pytest.mark.parametrize("quantized", [False, True])
def test_a_fault_that_exposure_hides_is_found_and_shrunk_to_its_pair(monkeypatch, tmp_path, quantized):
    inject(monkeypatch, "layer9", when=is_fused)
    report = diff(dense_chain(14, quantized=quantized), extract=tmp_path / "bug.tflite")
    assert (report.first_divergence.node, report.first_divergence.cause.kind) == (9, "fusion")
    assert 'Make "layer8" an output' in report.first_divergence.cause.fix
    assert report.extracted.nodes == (8, 9)


def test_a_fault_that_is_masked_later_is_still_the_first(monkeypatch):
    builder = GraphBuilder()
    value = source = builder.input([1, 8])
    for name, factor in [("a", 2.0), ("masked", 2.0), ("zero", 0.0)]:
        value = builder.op(Op.MUL, [value, builder.constant([factor])], name=name)
    value = builder.op(Op.ADD, [value, source])
    for layer in range(8):
        value = builder.op(Op.MUL, [value, builder.constant([1.1])], name=f"late{layer}")
    inject(monkeypatch, "masked", when=is_fused)
    inject(monkeypatch, "late6")
    assert diff(builder.model(value)).first_divergence.name == "masked"


def test_a_node_that_only_magnifies_an_error_names_its_source(monkeypatch):
    builder = GraphBuilder()
    source = builder.input([1, 8])
    near = builder.op(Op.MUL, [source, builder.constant([1.001])], name="near")
    inject(monkeypatch, "near", 1.0005)
    cause = diff(builder.model(builder.op(Op.SUB, [near, source]))).first_divergence.cause
    assert cause.kind == "amplification"
    assert 'node 0 (MUL "near")' in cause.message


def test_turning_fp16_on_is_no_fix_although_it_widens_the_tolerance(monkeypatch):
    inject(monkeypatch, "layer1", 1.02)
    assert diff(dense_chain(3)).first_divergence.cause.setting is None


def test_nan_is_named(monkeypatch):
    inject(monkeypatch, "layer1", np.nan)
    report = diff(dense_chain(3))
    assert (report.first_divergence.node, report.first_divergence.cause.kind) == (1, "nan")
    assert report.outputs[0].passing_tolerance is None


def test_fp16_overflow_gives_the_value_the_limit_and_a_setting_that_works(monkeypatch):
    run_in_process(monkeypatch)
    builder = GraphBuilder()
    large = builder.op(Op.MUL, [builder.input([1, 8]), builder.constant([12544.0])])
    model = builder.model(builder.op(Op.MUL, [large, builder.constant([0.01])]))
    found = diff(model, between(6, 6)).first_divergence
    assert (found.node, found.cause.kind) == (0, "fp16_overflow")
    assert "75,264 does not fit fp16, whose largest value is 65,504" in found.cause.message
    assert found.cause.setting == "options.allow_precision_loss=false"
    cost = found.cause.setting_cost
    assert (cost.source, cost.before.nodes, cost.after.nodes, cost.time_ratio) == ("predicted", 1, 1, None)


def test_fp16_underflow_of_an_epsilon(monkeypatch):
    run_in_process(monkeypatch)
    builder = GraphBuilder()
    shifted = builder.op(Op.ADD, [builder.input([1, 8]), builder.constant([1e-12])])
    found = diff(builder.model(builder.op(Op.RSQRT, [shifted])), between(0, 0)).first_divergence
    assert (found.node, found.cause.kind) == (0, "fp16_underflow")
    assert "1e-12" in found.cause.message


def test_excluded_nodes_follow_a_cut(monkeypatch, tmp_path):
    """The first overflow is kept on the CPU, so a cut that delegated it would blame the wrong node."""
    run_in_process(monkeypatch)
    builder = GraphBuilder()
    value = builder.input([1, 8])
    for factor in (1e5, 1e-5, 1.0, 3e4, 1e-2):
        value = builder.op(Op.MUL, [value, builder.constant([factor])])
    config = between(6, 6, {**METAL_FP16, "partitioning": {"exclude_nodes": [1]}})
    report = diff(builder.model(value), config, extract=tmp_path / "bug.tflite")
    assert report.first_divergence.node == 3
    assert "exclude_nodes" not in report.extracted.command


def test_every_cut_keeps_the_whole_models_placement():
    builder = GraphBuilder()
    value = builder.input([1, 4, 4, 4], DType.INT8, Quantization.of(0.1))
    for op in (Op.RELU, Op.RELU, Op.ABS, Op.RELU, Op.RELU, Op.RELU, Op.RELU6, Op.RELU):
        value = builder.op(op, [value], version=2)
    limits = {"max_delegated_partitions": 1, "exclude_ops": ["RELU6"], "exclude_nodes": [7]}
    binding = bind(builder.model(value), load_config({"backend": "hexagon", "partitioning": limits}))
    trials = Trials("numpy", checker_of(binding))
    for last in range(8):
        nodes = predict(trials.cut(last).checker.binding).subgraphs[0].nodes
        assert [node.index for node in nodes if node.status == "delegated"] == [3, 4, 5][: max(0, last - 2)]


def test_a_crash_while_searching_leaves_the_verdict(monkeypatch):
    inject(monkeypatch, "layer2")

    def crash(trials, last):
        raise EngineCrashError("the litert engine crashed.")

    monkeypatch.setattr(Trials, "check_cut", crash)
    report = diff(dense_chain(4))
    assert (report.exit_status, report.first_divergence) == (1, None)
    assert [notice.code for notice in report.warnings] == ["search_stopped"]


def test_a_failure_that_no_cut_repeats_blames_no_node(monkeypatch):
    model, healthy = dense_chain(4), litert.create
    inject(monkeypatch, "layer2")
    faulty = litert.create
    monkeypatch.setattr(
        litert,
        "create",
        lambda binding, *rest: (faulty if binding.model.source.sha256 == model.source.sha256 else healthy)(
            binding, *rest
        ),
    )
    report = diff(model)
    assert (report.exit_status, report.first_divergence) == (1, None)
    assert [notice.code for notice in report.warnings] == ["not_located"]
