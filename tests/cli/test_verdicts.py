"""Damage that one distance over the outputs hides, and sound models that look bad."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.faults import run_in_process
from tests.support.llm import Llama

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(32, 16)).astype(np.float32)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    run_in_process(monkeypatch)


def weights(count, seed=1):
    return np.random.default_rng(seed).normal(size=(count, 16)).astype(np.float32)


def dense(graph, x, kernel, bias=0.0):
    operands = [x, graph.constant(kernel), graph.constant(np.full(len(kernel), bias, np.float32))]
    return graph.op(Op.FULLY_CONNECTED, operands, shape=[*x.shape[:-1], len(kernel)], keep_num_dims=True)


def model(*heads, rows=()):
    graph = GraphBuilder()
    x = graph.input([1, *rows, 16], name="x")
    return graph.model(*(head(graph, x) for head in heads))


def layer(kernel, bias=0.0):
    return lambda graph, x: dense(graph, x, kernel, bias)


def softmax(kernel, beta):
    return lambda graph, x: graph.op(Op.SOFTMAX, [dense(graph, x, kernel)], beta=beta)


def gate(new, old, **keywords):
    report = db.gate(new, baseline=old, max_slowdown="off", **{"data": DATA} | keywords)
    return report, {check.name: check for check in report.checks}


def noisy(kernel, share):
    return kernel * (1 + share * np.random.default_rng(9).normal(size=kernel.shape)).astype(np.float32)


@pytest.mark.parametrize(
    ("count", "bias", "kind"),
    [
        (1, 50, "numbers"),
        (2, 0, "numbers"),
        (5, -40, "numbers"),
        (100, -40, "scores"),
        (128, 0, "embedding"),
        (63, 40, "numbers"),
    ],
)
def test_each_kind_passes_rounding_and_fails_damage_whatever_its_offset(count, bias, kind):
    kernel = weights(count)
    old = model(layer(kernel, bias))
    report, _ = gate(model(layer(noisy(kernel, 0.05), bias)), old)
    assert report.ok and report.results[0].closeness.outputs[0].kind == kind
    assert gate(model(layer(kernel[:, ::-1], bias)), old)[1]["outputs_close"].status == "fail"


@pytest.mark.parametrize(("count", "rows"), [(1, ()), (3, ()), (12, ()), (4, (40,))])
def test_a_measure_with_a_large_offset_is_judged_by_how_it_moves(count, rows):
    kernel, offsets = weights(count) / 5, 1013 - 10 * np.arange(count) * (not rows)
    data = RNG.normal(size=(32, *rows, 16)).astype(np.float32)
    old = model(layer(kernel, offsets), rows=rows)
    assert gate(model(layer(noisy(kernel, 0.05), offsets), rows=rows), old, data=data)[0].ok
    assert gate(model(layer(kernel / 50, offsets), rows=rows), old, data=data)[1]["outputs_close"].value < 0.6


@pytest.mark.parametrize(("count", "rows"), [(6, ()), (12, ()), (64, ()), (36, (50,))])
def test_a_few_values_in_a_large_unit_do_not_hide_the_others(count, rows):
    units = np.where(np.arange(count) < 3, 500, 1).astype(np.float32)[:, None]
    kernel, data = weights(count) * units, RNG.normal(size=(32, *rows, 16)).astype(np.float32)
    old, ruined = model(layer(kernel), rows=rows), np.where(units > 1, kernel, kernel[:, ::-1])
    assert gate(model(layer(noisy(kernel, 0.05)), rows=rows), old, data=data)[0].ok
    check = gate(model(layer(ruined), rows=rows), old, data=data)[1]["outputs_close"]
    assert (check.status, "the small values in" in check.message) == ("fail", True)


def test_a_few_dead_features_are_no_other_unit():
    dead = np.arange(64)[:, None] < 3
    old, new = (model(layer(np.where(dead, weights(64, seed) * 1e-8, weights(64)))) for seed in (2, 3))
    assert gate(new, old)[0].ok


def test_a_shift_of_all_logits_means_nothing_and_their_size_is_doubtful():
    old = model(layer(weights(100)))
    assert gate(model(layer(weights(100), -5)), old)[1]["outputs_close"].status == "pass"
    check = gate(model(layer(weights(100) * 8)), old)[1]["outputs_close"]
    assert check.status == "inconclusive" and "8 times as large" in check.details[0]


def test_positions_may_be_neither_shifted_nor_scaled():
    old = model(layer(weights(63), 40))
    assert not gate(model(layer(weights(63), 45)), old)[0].ok
    assert not gate(model(layer(weights(63) * 2, 80)), old)[0].ok


def test_an_embedding_has_neighbours_and_no_top_1():
    report = db.accuracy(
        model(layer(noisy(weights(128), 0.01))), reference=model(layer(weights(128))), data=DATA
    )
    assert report.similarity > 0.999 and report.similarities[0].neighbour_recall > 0.95
    assert report.agreement is None and report.outputs[0].top1 is None


def test_an_embedding_that_ignores_its_input_fails_though_all_share_most_of_it():
    def features(kernel):
        return lambda graph, x: graph.op(Op.RELU, [dense(graph, x, kernel, 30)])

    assert not gate(model(features(weights(128, seed=2) / 10)), model(features(weights(128))))[0].ok


@pytest.mark.parametrize("box_scale", [1, 640])
@pytest.mark.parametrize("data", [RNG.normal(size=(4, 50, 16)), None])
def test_inverted_scores_are_seen_beside_boxes(box_scale, data):
    def detector(sign):
        def head(graph, x):
            boxes = graph.op(
                Op.MUL,
                [graph.op(Op.LOGISTIC, [dense(graph, x, weights(4))]), graph.constant([box_scale * 1.0])],
            )
            logits = graph.op(Op.MUL, [dense(graph, x, weights(2, 2) / 20), graph.constant([sign])])
            return graph.op(
                Op.CONCATENATION, [boxes, graph.op(Op.LOGISTIC, [logits])], shape=[1, 50, 6], axis=2
            )

        return model(head, rows=[50])

    check = gate(detector(-1.0), detector(1.0), data=data)[1]["outputs_close"]
    assert check.status == "fail" and "the scores in" in check.message


def test_labels_judge_their_own_output_and_no_other():
    labels = (DATA @ weights(4).T).argmax(axis=1)
    old = model(layer(weights(4)), layer(weights(6, 2)))
    _, checks = gate(model(layer(weights(4)), layer(-weights(6, 2))), old, labels=labels)
    assert (checks["max_accuracy_drop"].status, checks["outputs_close"].status) == ("pass", "fail")
    assert gate(model(layer(weights(4) * 3), layer(weights(6, 2))), old, labels=labels)[0].ok


@pytest.mark.parametrize("labels", [None, (DATA @ weights(10).T).argmax(axis=1)])
def test_a_change_to_the_softmax_itself_fails(labels):
    new, old = (model(softmax(weights(10), beta)) for beta in (1.0, 0.1))
    assert gate(new, old, labels=labels)[1]["outputs_close"].status == "fail"


def test_wrong_labels_are_an_error_unless_the_new_model_shows_them_right():
    labels, good, bad = (
        (DATA @ weights(10).T).argmax(axis=1),
        model(layer(weights(10))),
        model(layer(-weights(10))),
    )
    report, _ = gate(bad, good, labels=(labels + 5) % 10)
    assert report.exit_status == 2 and "near chance" in repr(report)
    assert gate(good, bad, labels=labels)[0].ok


def test_min_similarity_is_the_users_to_set():
    new, old = model(layer(noisy(weights(100), 0.1))), model(layer(weights(100)))
    assert gate(new, old)[0].ok
    assert not gate(new, old, min_similarity=0.999)[0].ok
    assert not gate(new, old, min_similarity=0.999, data=None)[0].ok


def test_a_language_model_is_gated_along_its_text():
    old, new = Llama(layers=1).model(), Llama(layers=1, weights="int8").model()
    report, _ = gate(new, old, data=np.arange(40), max_new_undelegated=99, max_new_partitions=99)
    (found,) = (each.closeness for each in report.results if each.signature == "decode")
    assert (found.data.samples, found.data.generated, found.similarity > 0.99) == (20, False, True)


def attention(masked, gain=1.0, *, is_dynamic=False):
    """A padded attention, and a LayerNorm whose squares grow with `gain`."""
    graph = GraphBuilder()
    x, kept = graph.input([8, 16], name="x"), graph.input([1, 8], DType.BOOL, name="mask")
    mask = graph.op(
        Op.SELECT_V2,
        [kept, graph.constant(np.float32(0)), graph.constant(np.float32(masked))],
        dtype=DType.FLOAT32,
    )
    kernel = graph.constant(weights(8) / 4)
    if is_dynamic:
        kernel = graph.constant((weights(8) * 30).round(), DType.INT8, Quantization.of(0.01))
    scores = graph.op(Op.FULLY_CONNECTED, [x, kernel, None], shape=[8, 8], version=6 if is_dynamic else 1)
    mixed = graph.op(
        Op.MUL, [graph.op(Op.SOFTMAX, [graph.op(Op.ADD, [scores, mask])], beta=1.0), graph.constant([gain])]
    )
    squares = graph.op(Op.MUL, [mixed, mixed], name="norm/square")
    variance = graph.op(Op.MEAN, [squares, graph.constant([1], DType.INT32)], shape=[8, 1], keep_dims=True)
    scale = graph.op(Op.RSQRT, [graph.op(Op.ADD, [variance, graph.constant([1e-3])])])
    return graph.model(graph.op(Op.MUL, [mixed, scale]))


PADDED = {"x": RNG.normal(size=(2, 8, 16)).astype(np.float32), "mask": np.tile(np.arange(8) < 5, (2, 1))}


@pytest.mark.parametrize("masked", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_of_minus_infinity_is_no_disagreement(masked):
    report = db.diff(attention(masked, is_dynamic=True), data=PADDED)
    assert report.ok and report.results[0].measurements[0].agreement.rule == "node_by_node"
    assert "at each node, but the model magnifies their rounding" in unwrapped(str(report))


@pytest.mark.parametrize("masked", [-np.inf, -1e9])
def test_an_overflow_behind_a_mask_is_blamed_on_the_norm_and_fix_is_offered(tmp_path, masked):
    np.savez(tmp_path / "data.npz", **PADDED)
    flags = ("--config", "gpu", "--engine", "numpy", "--data", tmp_path / "data.npz")
    report = cli_json("diff", saved(attention(masked, 900.0), tmp_path), *flags, status=1)
    assert report["first_divergence"]["name"] == "norm/square"
    assert f"--data {tmp_path / 'data.npz'}" in report["results"][0]["fix_command"]


def test_an_unchanged_file_passes_strictly_under_an_upper_bound(tmp_path):
    path = saved(model(layer(weights(4))), tmp_path)
    cli("gate", path, "--baseline", path, "--config", "qualcomm", "--strict")


def test_a_node_that_replaces_one_that_was_left_is_not_newly_left():
    def ending_in(op):
        return model(lambda graph, x: graph.op(op, [dense(graph, x, weights(4))], name=op.name))

    _, checks = gate(ending_in(Op.SIGN), ending_in(Op.ZEROS_LIKE))
    assert checks["max_new_undelegated"].status == "pass"


def test_one_class_that_takes_over_fails_among_many():
    bias = np.zeros(1000)
    bias[7] = 14
    kernel = weights(1000)
    old, new = (model(layer(kernel * 4, each)) for each in (0, bias * 4))
    _, checks = gate(new, old)
    assert checks["outputs_close"].status == "fail" and "sure samples" in checks["outputs_close"].message


def test_a_detector_s_logits_are_judged_near_zero():
    def detector(bias):
        return model(layer(weights(1) * 5, bias), layer(weights(4)), rows=[64])

    data = RNG.normal(size=(16, 64, 16)).astype(np.float32)
    lower, same = (gate(detector(bias), detector(-25), data=data)[1] for bias in (-28, -25.1))
    assert (lower["outputs_close"].status, same["outputs_close"].status) == ("fail", "pass")


def test_one_wrong_landmark_fails_among_many():
    kernel = weights(1400)
    swapped = kernel[[1, 0, *range(2, 1400)]]
    old = model(layer(kernel, 30))
    assert not gate(model(layer(swapped, 30)), old)[0]
    assert gate(model(layer(noisy(kernel, 0.05), 30)), old)[0]


def test_a_pick_with_other_settings_is_no_near_tie():
    def picking(kernel, axis):
        def head(graph, x):
            operands = [dense(graph, x, kernel), graph.constant(np.int32(axis), DType.INT32)]
            return graph.op(Op.ARG_MAX, operands, shape=[1, 12], dtype=DType.INT32, output_type=DType.INT32)

        return model(head, rows=[12])

    data, old = RNG.normal(size=(8, 12, 16)).astype(np.float32), picking(weights(12), 2)
    assert gate(picking(noisy(weights(12), 0.01), 2), old, data=data)[0]
    assert gate(picking(noisy(weights(12), 0.01), 1), old, data=data)[1]["outputs_close"].status == "fail"


def test_data_for_a_model_that_cannot_run_is_an_error():
    def custom(kernel):
        return model(lambda graph, x: graph.op("Unknown", [dense(graph, x, kernel)]))

    new, old = custom(-weights(4)), custom(weights(4))
    assert gate(new, old)[1]["outputs_close"].status == "error"
    assert gate(new, old, accept="outputs_close")[0]


def test_a_prefill_signature_is_judged_by_the_logits_that_follow():
    old, new = Llama(layers=1).model(), Llama(layers=1, weights="int8").model()
    report, _ = gate(new, old, data=np.arange(40), max_new_undelegated=99, max_new_partitions=99)
    found = [each.closeness for each in report.results if each.signature != "decode"]
    assert found and all((each.output, each.data.generated) == ("logits", False) for each in found)
