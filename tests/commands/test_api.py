"""Each command as a function, on models and arrays that have no file."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from tests.support.faults import run_in_process
from tests.support.llm import Llama

QUICK = {"runs": 2, "min_secs": 0}
DATA = np.random.default_rng(0).normal(size=(12, 8)).astype(np.float32)
WEIGHTS = np.random.default_rng(1).normal(size=(5, 8)).astype(np.float32)
LABELS = (DATA @ WEIGHTS.T).argmax(axis=1)


@pytest.fixture(autouse=True)
def quick(monkeypatch, one_round, tmp_path):
    run_in_process(monkeypatch)
    monkeypatch.chdir(tmp_path)


def dense(weights=WEIGHTS):
    graph = GraphBuilder()
    x = graph.input([1, 8], name="x")
    return graph.model(graph.op(Op.FULLY_CONNECTED, [x, graph.constant(weights), None], shape=[1, 5]))


def test_a_gate_on_models_and_arrays_in_memory():
    good = db.gate(
        dense(),
        "xnnpack",
        baseline=dense(WEIGHTS * 1.0001),
        data={"x": DATA},
        labels=LABELS,
        max_slowdown="off",
    )
    assert good.ok and "Gate: pass" in str(good) and good.to_dict()["verdict"] == "pass"
    bad = db.gate(
        dense(-WEIGHTS).source.as_bytes(),
        {"backend": "cpu"},
        baseline=dense(),
        data=DATA,
        labels=LABELS,
        max_slowdown="off",
    )
    assert not bad.ok and repr(bad).startswith("<gate failed: max_accuracy_drop: top-1 is 0.0%")


def test_a_gate_takes_several_configs_and_limits_as_values():
    report = db.gate(
        dense(), ["xnnpack", db.load_config("hexagon")], min_coverage=0.9, must_delegate=["FULLY_CONNECTED"]
    )
    assert [check.status for check in report.checks] == ["pass", "pass", "fail", "fail"]


def test_coverage_takes_shapes_and_settings_as_values():
    report = db.coverage(
        dense(), "xnnpack", shape={"x": (3, 8)}, set={"partitioning.exclude_ops": ["FULLY_CONNECTED"]}
    )
    (result,) = report.to_dict()["results"]
    assert (result["config"]["inputs"]["x"]["shape"], result["placement"]["coverage"]["macs"]) == ([3, 8], 0)


@pytest.mark.parametrize(("offset", "is_ok"), [(0, True), (1, False)])
def test_diff_takes_an_input_and_captured_outputs_as_arrays(offset, is_ok):
    captured = {"output_0": DATA[:1] @ WEIGHTS.T + offset}
    assert db.diff(dense(), "xnnpack", input={"x": DATA[:1]}, actual=captured).ok == is_ok


def test_accuracy_and_compare_count_labels():
    assert (
        db.accuracy(
            dense(-WEIGHTS), "xnnpack", reference=dense(), data=DATA, labels=LABELS
        ).accuracy.difference
        == -1
    )
    report = db.compare(dense(), dense(-WEIGHTS), "xnnpack", data=DATA, labels=LABELS, **QUICK)
    assert report.closeness.accuracy.difference == -1 and report.ratio


def test_sweep_gives_and_saves_the_best_config():
    report = db.sweep(dense(), "xnnpack", vary={"threads": [2]}, save_best="best.yaml", **QUICK)
    assert report.best.threads == db.load_config("best.yaml").threads == 2


def test_llm():
    report = db.llm(Llama(layers=1).model(), "xnnpack", prompt_tokens=4, decode_tokens=2, runs=1, min_secs=0)
    assert report.ok and "tokens/s" in str(report)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: db.gate(dense(), max_slowdwn="off"), 'Did you mean "max_slowdown"'),
        (lambda: db.coverage(dense(), data=DATA), 'no keyword "data"'),
        (lambda: db.diff(dense(), samples=0), "samples is 0"),
        (lambda: db.diff(dense(), data=DATA[:, :3]), r"arrays\[0\]: the sample is \[3\]"),
        (lambda: db.diff(None), "a model is a path"),
        (lambda: db.gate(dense(), baseline="", max_size_mb=5), "the baseline is empty"),
        (lambda: db.coverage([]), "list of models is empty"),
        (lambda: db.diff(dense(), dense()), "second model"),
        (lambda: db.diff(dense(), timeout="5"), "timeout is '5'"),
        (lambda: db.diff(dense(), data=iter(DATA)), "iterator"),
        (lambda: db.diff(dense(), output="x.json"), "render"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(db.DelegateBenchError, match=message):
        call()


def test_a_failed_report_is_false():
    assert db.gate(dense(), max_size_mb=1) and not db.gate(dense(), max_size_mb=1e-6)


def test_a_builder_s_bytearray_is_a_model():
    assert db.coverage(bytearray(dense().source.as_bytes()), "xnnpack").results[0].placement


def test_an_unknown_engine_fails_even_where_none_is_used():
    assert "unknown engine" in db.coverage(dense(), "xnnpack", engine="nope").problems[0]
