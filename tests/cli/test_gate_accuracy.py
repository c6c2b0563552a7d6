"""What `gate`, `compare` and `diff` say of outputs against a baseline, and on the user's data."""

import shutil

import numpy as np
import pytest

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.accuracy import cnn_ranges, write_example
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.faults import inject, run_in_process
from tests.support.gates import checks, statuses
from tests.support.networks import cnn, shapes
from tests.support.quantizing import calibrate, quantized

LABELLED = ("--data", "images.npy", "--labels", "labels.txt")
AGAINST_INT8 = ("--baseline", "shapes_int8.tflite", "--max-slowdown", "off")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return write_example(tmp_path_factory.mktemp("example"), count=60)


@pytest.fixture(autouse=True)
def inside(example, monkeypatch):
    monkeypatch.chdir(example)
    run_in_process(monkeypatch)


def gate(model, *flags, status=0):
    return cli_json("gate", model, *AGAINST_INT8, *flags, status=status)


def test_a_bad_calibration_fails_by_default_and_can_be_accepted():
    report = gate("shapes_badcal.tflite", status=1)
    check = checks(report)["outputs_close"]
    assert (check["status"], check["limit"]) == ("fail", 0.85)
    assert "closeness" in report["checked"]
    assert "accuracy" in report["not_checked"]
    waived = gate("shapes_badcal.tflite", "--accept", "outputs_close,outputs_valid")
    assert statuses(waived)["outputs_close"] == "accepted"


@pytest.mark.parametrize("flags", [(), LABELLED[:2]])
def test_a_sound_recalibration_passes(tmp_path, flags):
    report = gate(saved(quantized(cnn(), cnn_ranges(seed=2)), tmp_path), *flags)
    assert statuses(report)["outputs_close"] == "pass"
    assert 0.99 < checks(report)["outputs_close"]["value"] < 1
    assert report["results"][0]["closeness"]["data"]["samples"] == (60 if flags else 8)


def test_retrained_weights_pass_without_data_and_need_labels_with_it(tmp_path):
    retrained = saved(quantized(cnn(1), calibrate(cnn(1), shapes(24)[0])), tmp_path)
    report = gate(retrained)
    assert (statuses(report)["outputs_close"], "closeness" in report["not_checked"]) == ("inconclusive", True)
    first_lines = cli("gate", retrained, *AGAINST_INT8, "--strict", status=1).stdout.splitlines()[:3]
    assert "The outputs were not compared: its weights changed" in "".join(first_lines)
    assert (
        statuses(gate(retrained, *LABELLED[:2], "--min-similarity", "0.999", status=1))["outputs_close"]
        == "fail"
    )
    report = gate(retrained, *LABELLED, "--max-accuracy-drop", "10%")
    assert (statuses(report)["max_accuracy_drop"], "accuracy" in report["checked"]) == ("pass", True)


def two_layers(directory, name, *, is_merged, bias=0.0, row=0.0, floor=-1e9):
    """A lookup and two linear layers, which one layer can stand for."""
    rng, graph = np.random.default_rng(0), GraphBuilder()
    table, first, second = (
        rng.normal(size=shape).astype(np.float32) for shape in [(2000, 1), (8, 4), (6, 8)]
    )
    table[-1] += row
    ids = graph.input((4,), DType.INT32)
    values = graph.op(Op.RESHAPE, [graph.op(Op.GATHER, [graph.constant(table), ids]), graph.constant([1, 4])])
    for weights in [second @ first + bias] if is_merged else [first, second + bias]:
        values = graph.op(Op.FULLY_CONNECTED, [values, graph.constant(weights), None])
    return saved(graph.model(graph.op(Op.MAXIMUM, [values, graph.constant(floor)])), directory, name)


@pytest.mark.parametrize(
    ("change", "floor", "status"),
    [
        ({"is_merged": True}, -1e9, "pass"),
        ({"is_merged": True, "bias": 0.05}, -1e9, "inconclusive"),
        ({"is_merged": True, "row": 500.0}, -1e9, "inconclusive"),
        ({"is_merged": True, "bias": 0.05}, 1e9, "inconclusive"),
        ({"is_merged": False, "bias": 1e-4}, -1e9, "inconclusive"),
    ],
    ids=["rearranged", "damaged", "an unread row", "a silent output", "the same graph"],
)
def test_rearranged_weights_pass_without_data_only_if_noise_shows_them_exact(tmp_path, change, floor, status):
    old = two_layers(tmp_path, "old.tflite", is_merged=False, floor=floor)
    new = two_layers(tmp_path, "new.tflite", floor=floor, **change)
    report = cli_json("gate", new, "--baseline", old, "--max-slowdown", "off", "--accept", "interface")
    assert statuses(report)["outputs_close"] == status


def test_a_model_that_was_pruned_on_noise_of_the_wrong_size_is_not_rearranged(tmp_path):
    def network(units):
        rng, graph = np.random.default_rng(0), GraphBuilder()
        first, second = rng.normal(size=(2, 8, 8)).astype(np.float32)
        bias = np.float32([0] * 4 + [-50] * 4)
        hidden = [graph.input((1, 8)), graph.constant(first[:units]), graph.constant(bias[:units])]
        active = graph.op(Op.RELU, [graph.op(Op.FULLY_CONNECTED, hidden)])
        scores = graph.op(Op.FULLY_CONNECTED, [active, graph.constant(second[:, :units].copy()), None])
        return saved(graph.model(scores), tmp_path, f"{units}.tflite")

    report = cli_json("gate", network(4), "--baseline", network(8), "--max-slowdown", "off")
    assert statuses(report)["outputs_close"] == "inconclusive"


@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.FLOAT16])
@pytest.mark.parametrize(("row", "status"), [(None, "pass"), (3.0, "inconclusive"), (np.nan, "inconclusive")])
def test_one_overwritten_row_of_a_table_is_a_change_of_weights(tmp_path, dtype, row, status):
    def lookup(table, dtype, name):
        graph = GraphBuilder()
        stored = (
            graph.op(Op.DEQUANTIZE, [graph.constant(table, dtype)], dtype=DType.FLOAT32)
            if dtype is DType.FLOAT16
            else graph.constant(table)
        )
        rows = graph.op(Op.GATHER, [stored, graph.input((4,), DType.INT32, name="ids")], name="rows")
        return saved(graph.model(rows), tmp_path, name)

    table = np.random.default_rng(0).normal(size=(30_000, 8)).astype(np.float32)
    old = lookup(table, DType.FLOAT32, "old.tflite")
    table[101] = np.nextafter(table[101], 0) if row is None else row
    flags = ("--max-slowdown", "off", "--max-new-undelegated", "9")
    report = cli_json("gate", lookup(table, dtype, "new.tflite"), "--baseline", old, *flags)
    assert statuses(report)["outputs_close"] == status


@pytest.mark.parametrize(("value", "status"), [(1e5, "fail"), (0.5, "inconclusive")])
def test_one_edited_weight_fails_if_noise_shows_the_harm_and_never_passes(tmp_path, value, status):
    def layer(weights, name):
        graph = GraphBuilder()
        result = graph.op(Op.FULLY_CONNECTED, [graph.input((1, 1000)), graph.constant(weights), None])
        return saved(graph.model(result), tmp_path, name)

    weights = np.random.default_rng(0).normal(size=(1000, 1000)).astype(np.float32)
    old = layer(weights, "old.tflite")
    weights[3, 7] += value
    flags = ("--baseline", old, "--max-slowdown", "off")
    report = cli_json("gate", layer(weights, "new.tflite"), *flags, status=int(status == "fail"))
    assert statuses(report)["outputs_close"] == status


def test_with_labels_accuracy_may_drop_by_one_point():
    check = checks(gate("shapes_badcal.tflite", *LABELLED, status=1))["max_accuracy_drop"]
    assert (check["status"], check["limit"]) == ("fail", 0.01)
    assert check["value"] > 0.4
    off = gate("shapes_badcal.tflite", *LABELLED, "--max-accuracy-drop", "off", status=1)
    assert ("max_accuracy_drop" in checks(off), statuses(off)["outputs_close"]) == (False, "fail")


def test_float_models_are_held_closer_and_a_changed_softmax_is_seen(tmp_path):
    def softmax(beta):
        graph = GraphBuilder()
        scaled = graph.op(Op.MUL, [graph.input((1, 4)), graph.constant([1.0, 2.0, 3.0, 4.0])])
        return saved(graph.model(graph.op(Op.SOFTMAX, [scaled], beta=beta)), tmp_path, f"{beta}.tflite")

    report = cli_json("gate", softmax(2.0), "--baseline", softmax(1.0), "--max-slowdown", "off", status=1)
    assert checks(report)["outputs_close"]["value"] < checks(report)["outputs_close"]["limit"] == 0.99


def test_scores_that_collapse_beside_boxes_fail(tmp_path):
    graph = GraphBuilder()
    gains = graph.constant(np.array([640] * 4 + [1] * 2, np.float32).reshape(1, 6, 1))
    original = graph.model(graph.op(Op.MUL, [graph.input((1, 6, 20)), gains]))
    old, new = (
        saved(
            quantized(original, {1: (0, 1), 2: (0, 640)}, scheme=scheme, float_ends=True),
            tmp_path,
            scheme + ".tflite",
        )
        for scheme in ("dynamic", "int8")
    )
    report = cli_json("gate", new, "--baseline", old, "--max-slowdown", "off", "--range", "0,1", status=1)
    assert "collapsed" in checks(report)["outputs_close"]["details"][0]


def test_a_gate_file_has_the_same_keys_with_paths_beside_it(example, tmp_path, monkeypatch):
    shutil.copytree(example, tmp_path / "ci")
    (tmp_path / "ci" / "gates.yaml").write_text(
        "baseline: shapes_int8.tflite\nmax_slowdown: off\nmodels: shapes_badcal.tflite\n"
        "data: images.npy\nlabels: labels.txt\n"
        "gates:\n  - max_accuracy_drop: 99%\n  - data: images.npy\n"
    )
    monkeypatch.chdir(tmp_path)
    report = cli_json("gate", "ci/gates.yaml", status=1)
    own = [
        (c["name"], c["status"])
        for c in report["checks"]
        if c["name"] in ("max_accuracy_drop", "outputs_close")
    ]
    assert own == [("max_accuracy_drop", "pass"), ("outputs_close", "fail")]


def test_a_check_of_accuracy_that_cannot_be_made_never_passes(tmp_path):
    cli("coverage", "shapes_int8.tflite", "-c", "xnnpack", "-o", tmp_path / "old.json")
    np.save(tmp_path / "nan.npy", np.where(np.arange(60).reshape(-1, 1, 1, 1) == 7, np.nan, shapes(60)[0]))
    for flags, message in [
        ((*AGAINST_INT8, "--max-accuracy-drop", "2%"), "no samples"),
        ((*AGAINST_INT8, *LABELLED[:2], "--max-accuracy-drop", "2%"), "there are no labels"),
        ((*AGAINST_INT8, "--data", tmp_path / "nan.npy"), "nan.npy[7]: the sample holds NaN"),
        ((*AGAINST_INT8, "--data", "absent.npy"), "No such file"),
        (("--baseline", tmp_path / "old.json", *LABELLED), "cannot be run again"),
        (("--outputs-agree", *LABELLED), "no baseline"),
    ]:
        assert message in unwrapped(cli("gate", "shapes_badcal.tflite", *flags, status=2).output)


def test_compare_says_how_far_the_outputs_are_apart():
    models = ("shapes_f32.tflite", "shapes_int8.tflite", "-c", "hexagon")
    found = cli_json("compare", *models, *LABELLED)["closeness"]
    assert 0 < found["output_distance"] < 0.1
    assert (found["accuracy"]["reference"] > 0.85, found["emulated"]) == (True, True)
    assert "a similarity of 0.9" in unwrapped(cli("compare", *models).stdout)
    assert "Outputs identical (8" in unwrapped(cli("compare", models[1], *models[1:]).stdout)


def test_diff_compares_all_of_the_data_and_names_what_fails(monkeypatch):
    report = cli_json("diff", "shapes_f32.tflite", *LABELLED)
    assert (report["data"]["samples"], report["accuracy"]["difference"]) == (60, 0)
    inject(monkeypatch, "head/conv")
    report = cli_json("diff", "shapes_f32.tflite", *LABELLED[:2], "--samples", 6, status=1)
    assert report["first_divergence"]["name"] == "head/conv"
    assert report["failed_names"] == [f"images.npy[{index}]" for index in report["failed_samples"]]
    assert {index % 10 for index in report["failed_samples"]} == {0}
