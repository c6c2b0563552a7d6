"""Causes that a plain L2 error hides or puts on the wrong node, and the advice for them."""

import ast
import re
from dataclasses import replace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import DType, Op, Padding, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.verify.fidelity.scopes import Scopes
from tests.support.faults import run_in_process
from tests.support.networks import cnn, shapes
from tests.support.quantizing import calibrate, quantized

WINDOW = {"stride_h": 1, "stride_w": 1, "padding": Padding.VALID}
RNG = np.random.default_rng(0)
IMAGES = RNG.random((4, 6, 6, 4), np.float32)
SCORES = {"scores": RNG.uniform(-4, 4, (4, 8)).astype(np.float32), "mask": np.arange(8) < np.full((4, 1), 6)}


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    run_in_process(monkeypatch)


def accuracy(model, reference, data):
    """As if ai-edge-quantizer had made it, where the tensors' names allow."""
    model, reference = (replace(each, description="MLIR Converted.") for each in (model, reference))
    return db.accuracy(model, "cpu", reference=reference, data=data)


def spanning(low, high):
    scale = (high - low) / 255
    return DType.INT8, Quantization.of(scale, round(-128 - low / scale))


def attention(fill, mask_range=None, sum_range=None):
    graph, is_float = GraphBuilder(), mask_range is None
    kinds = [spanning(*span) for span in ((-4, 4), mask_range, sum_range, (0, 255 / 256)) if not is_float]
    scores_kind, mask_kind, sum_kind, weights_kind = kinds or [(DType.FLOAT32, None)] * 4
    scores, mask = (
        graph.input([1, 8], *scores_kind, name="scores"),
        graph.input([1, 8], DType.BOOL, name="mask"),
    )
    values = (0.0, fill) if is_float else (int(mask_kind[1].zero_points[0]), -128)
    added = graph.op(Op.SELECT_V2, [mask, *(graph.constant(v, *mask_kind) for v in values)], None, *mask_kind)
    masked = graph.op(Op.ADD, [scores, added], None, *sum_kind)
    return graph.model(graph.op(Op.SOFTMAX, [masked], None, *weights_kind, beta=1.0))


@pytest.mark.parametrize("fill", [-np.inf, float(np.finfo(np.float32).min)])
def test_an_erased_mask_is_blamed_first(fill):
    report = accuracy(attention(fill, (0, 1e-9), (-4, 4)), attention(fill), SCORES)
    worst = report.layers[0]
    assert (worst.op, worst.cause, worst.own_error) == ("SELECT_V2", "mask", 1)
    assert "became one value" in worst.message
    assert report.layers[1].own_error < 0.1
    (command,) = worst.commands
    assert f"\n{command}\n" in str(report)  # However long it is.
    assert len(command) > 80
    assert 'r"t4;$|t5;$|t6;$"' in command


def test_a_finite_mask_that_flattens_the_scores_is_not_put_down_to_calibration():
    report = accuracy(attention(-1e4, (-1e4, 0), (-1e4, 4)), attention(-1e4), SCORES)
    assert (report.layers[0].op, report.layers[0].cause, report.diagnosis) == ("ADD", "mask", None)
    assert "shares a range with the scores" in report.layers[0].message


def pooling(fill, shared=None):
    graph = GraphBuilder()
    small, wide = (spanning(0, 1), spanning(*shared)) if shared else [(DType.FLOAT32, None)] * 2
    x = graph.input([1, 6, 6, 4], *small)
    doubled = graph.op(Op.ADD, [x, x], None, *wide)
    constant = graph.constant(-128 if shared else fill, *wide)
    padded = graph.op(
        Op.PADV2, [doubled, graph.constant([[0, 0], [0, 1], [0, 1], [0, 0]]), constant], [1, 7, 7, 4]
    )
    return graph.model(graph.op(Op.MAX_POOL_2D, [padded], x.shape, filter_height=2, filter_width=2, **WINDOW))


@pytest.mark.parametrize("fill", [-255.0, -1e4])
def test_a_padding_constant_is_blamed_for_the_range_that_it_widens(fill):
    report = accuracy(pooling(fill, (fill, 2)), pooling(fill), IMAGES)
    assert [(layer.op, layer.cause) for layer in report.layers if layer.fix] == [("PADV2", "padding")]
    assert report.diagnosis is None


def test_padding_that_stands_for_minus_infinity_may_be_clipped():
    report = accuracy(pooling(0, (0, 2)), pooling(float(np.finfo(np.float32).min)), IMAGES)
    assert not any(layer.fix for layer in report.layers)


def test_one_large_filter_among_weights_that_share_a_scale():
    weights = RNG.uniform(-1, 1, (1, 3, 3, 4)).astype(np.float32) * np.float32([400, 1, 1, 1])
    images = IMAGES * np.float32([0, 1, 1, 1])  # The large filter reads a dead channel.

    def convolving(graph, x, filters, bias, *kind):
        return graph.model(
            graph.op(
                Op.DEPTHWISE_CONV_2D, [x, filters, bias], [1, 4, 4, 4], *kind, depth_multiplier=1, **WINDOW
            )
        )

    graph = GraphBuilder()
    x = graph.input([1, 6, 6, 4])
    reference = convolving(graph, x, graph.constant(weights), graph.constant(np.zeros(4, np.float32)))
    graph, scale = GraphBuilder(), np.abs(weights).max() / 127
    x = graph.input([1, 6, 6, 4], *spanning(0, 1))
    filters = graph.constant(np.round(weights / scale), DType.INT8, Quantization.of(scale))
    bias = graph.constant(np.zeros(4, np.int32), quantization=Quantization.of(scale * x.scale))
    (layer,) = accuracy(convolving(graph, x, filters, bias, *spanning(-5, 5)), reference, images).layers
    assert layer.cause == "weights"
    assert layer.weights_error < 0.02
    assert "per channel" in layer.fix
    assert layer.commands[0].startswith('qt.add_static_config(r"t3;$", "DEPTHWISE_CONV_2D"')


def root_mean_square(*spans):
    graph = GraphBuilder()
    small, wide, root = [spanning(*span) for span in spans] or [(DType.FLOAT32, None)] * 3
    squares = graph.input([8, 8], *small)
    variance = graph.op(Op.SUM, [squares, graph.constant([1])], [8], *wide, name="sum")
    doubled = graph.op(
        Op.ADD, [variance, variance], None, *(spanning(0, 4080) if spans else wide), name="add"
    )
    return graph.model(graph.op(Op.RSQRT, [doubled], None, *root, name="root"))


def test_a_variance_is_judged_by_its_typical_row_and_fixed_up_to_its_root():
    squares = np.zeros((1, 8, 8), np.float32)
    squares[0, 0], squares[0, 1:, 0] = 255, 1  # One row sets a step of 8, and the others sum to 1.
    model = root_mean_square((0, 255), (0, 2040), (0, 1))
    summed = next(each for each in accuracy(model, root_mean_square(), squares).layers if each.op == "SUM")
    assert (summed.own_error, summed.cause) == (1, "coarse_scale")
    assert summed.total_error < 0.01
    assert 'r"sum;$|add;$|root;$"' in summed.fix


def chain(length):
    """It hands on its input, but for the first channel, which the last layer drops."""
    graph = GraphBuilder()
    value, bias = graph.input([16, 256]), np.zeros(256, np.float32)
    for number in range(length):
        weights = np.eye(256, dtype=np.float32)
        weights[0, 0] = (1.3 if number % 2 else 0.8) * (number < length - 1)
        value = graph.op(Op.FULLY_CONNECTED, [value, graph.constant(weights), graph.constant(bias)])
    return graph.model(value)


def test_outliers_in_many_layers_call_for_another_recipe_and_not_for_calibration():
    samples = RNG.normal(size=(2, 16, 256)).astype(np.float32)
    samples[:, 0, 0] = 300
    reference = chain(10)
    found = accuracy(quantized(reference, calibrate(reference, samples)), reference, samples).diagnosis
    assert found.kind == "recipe"
    assert "dynamic-range" in found.fix


def test_nobody_is_told_to_prepare_samples_anew_whose_range_is_right():
    reference, samples = cnn(), shapes(4)[0]
    ranges = calibrate(reference, samples)
    narrowed = {index: np.divide(span, 1 + 4 * index) for index, span in ranges.items()}
    found = accuracy(quantized(reference, narrowed), reference, samples).diagnosis
    assert found.kind == "calibration"
    assert "Calibrate again" not in found.fix


def test_a_regex_picks_its_node_alone():
    graph = GraphBuilder()
    value = graph.input([1])
    names = [f"a.Net/a.Block_{n}/torch.nn.Linear_fc;{end}" for n in (1, 10, 11) for end in ("", "1", "11")]
    for name in [*names, "fc;", 'say "hi" (1)+[2]\\', "c;"]:
        value = graph.op(Op.NEG, [value], name=name)
    main = graph.model(value).subgraphs[0]
    for node in main.nodes:
        pattern = ast.literal_eval(Scopes([main]).literal([node]))
        assert [other for other in main.nodes if re.search(pattern, f"{other.name};")] == [node]
    assert Scopes([main]).literal([main.nodes[1]]) == 'r"Block_1/.*Linear_fc;1;$"'
