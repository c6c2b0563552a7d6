"""What the quantizer writes, held against the float model on the real runtime."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.quantize.equalizing import equalized, worthwhile_regions
from delegatebench.quantize.interface import with_ends
from delegatebench.quantize.layers import Precision
from delegatebench.quantize.observations import Values
from delegatebench.quantize.ranges import covering
from delegatebench.quantize.writing import write
from tests.support import networks
from tests.support.quantizable import (
    WINDOW,
    error,
    masked_attention,
    outputs,
    pictures,
    quantizer,
    sentences,
    uneven_block,
)

STORED, WEIGHTS, DYNAMIC, STATIC = Precision
SHAPES = [[image[None]] for image in networks.shapes(40)[0]]


def throughout(quantizer, precision):
    mix = [precision if precision in each.precisions else STORED for each in quantizer.units.layers]
    return write(quantizer, mix).model


def ops(model):
    return [node.op for node in model.subgraphs[0].nodes]


@pytest.mark.parametrize("backend", ["xnnpack", "cpu"])
def test_any_mix_of_precisions_runs_and_stays_close(backend):
    model, rng = networks.cnn(), np.random.default_rng(0)
    found = quantizer(model, SHAPES[:24])
    for _ in range(12):
        mix = [each.precisions[rng.integers(len(each.precisions))] for each in found.units.layers]
        assert error(write(found, mix).model, model, SHAPES[24:], backend) < 0.01, mix


def test_the_safest_mix_changes_nothing():
    model = uneven_block("hard_swish", residual=True)
    assert error(throughout(quantizer(model, pictures(4)), STORED), model, pictures(2)) == 0


def test_static_units_hand_int8_to_each_other():
    written = throughout(quantizer(uneven_block(residual=True), pictures(4)), STATIC)
    assert ops(written) == [
        Op.QUANTIZE,
        Op.CONV_2D,
        Op.DEPTHWISE_CONV_2D,
        Op.CONV_2D,
        Op.ADD,
        Op.CONV_2D,
        Op.DEQUANTIZE,
    ]
    assert [node.version for node in written.subgraphs[0].nodes] == [1, 3, 3, 3, 2, 3, 2]
    assert [each.name for each in written.subgraphs[0].outputs] == ["head"]


def test_versions_of_int8_weights_under_float_values():
    found = quantizer(masked_attention(), sentences(4))
    nodes = write(found, [WEIGHTS, DYNAMIC, WEIGHTS, STORED, STORED]).model.subgraphs[0].nodes
    versions = {(node.op, node.version) for node in nodes if node.version > 1}
    assert versions == {(Op.EMBEDDING_LOOKUP, 4), (Op.FULLY_CONNECTED, 12), (Op.DEQUANTIZE, 5)}
    conv = throughout(quantizer(uneven_block(), pictures(2)), DYNAMIC).subgraphs[0].nodes[0]
    assert (conv.op, conv.version) == (Op.CONV_2D, 5)


@pytest.mark.parametrize("table", [Op.EMBEDDING_LOOKUP, Op.GATHER])
def test_a_table_is_stored_in_int8(table):
    model = masked_attention(table)
    written = write(quantizer(model, sentences(2)), [WEIGHTS, *[STORED] * 4]).model
    assert model.source.size - written.source.size > 0.6 * model.subgraphs[0].tensors[2].nbytes
    assert 0 < error(written, model, sentences(8, seed=1)) < 1e-3


def test_a_mask_survives_in_a_model_that_is_int8_throughout():
    model = masked_attention()
    found = quantizer(model, sentences(16), is_whole=True)
    written = write(found, [each.precisions[-1] for each in found.units.layers]).model
    ids, mask = sentences(1, seed=1)[0]
    other_padding = np.where(mask[0], ids, 7).astype(np.int32)
    (first,), (second,) = outputs(written, [[ids, mask], [other_padding, mask]])
    np.testing.assert_array_equal(first[mask[0]], second[mask[0]])


@pytest.mark.parametrize(
    ("activation", "residual"), list(itertools.product(["relu", "hard_swish", "silu"], [False, True]))
)
def test_equalizing_keeps_the_float_outputs_and_cuts_the_error_of_int8(activation, residual):
    model, calibration, test = uneven_block(activation, residual=residual), pictures(16), pictures(8, seed=1)
    plain = quantizer(model, calibration, is_whole=True, clips=False)
    even = equalized(model, plain.units, worthwhile_regions(plain.units, plain.values))
    assert error(even, model, test) < 1e-10
    after = quantizer(even, calibration, is_whole=True, clips=False)
    assert error(throughout(after, STATIC), model, calibration) < 0.5 * error(
        throughout(plain, STATIC), model, calibration
    )


def test_equalizing_leaves_fp16_weights_in_fp16():
    model = uneven_block(half=True)
    plain = quantizer(model, pictures(8))
    even = equalized(model, plain.units, worthwhile_regions(plain.units, plain.values))
    assert ops(even).count(Op.DEQUANTIZE) == 4
    assert 0 < error(even, model, pictures(2)) < 1e-5


def test_smoothing_cuts_the_error_of_dynamic_layers_with_one_mul_for_all_readers():
    model, test = masked_attention(), sentences(16, seed=1)
    plain = quantizer(model, sentences(16))
    smoothed = throughout(replace(plain, smooths=True), DYNAMIC)
    assert error(smoothed, model, test) < 0.2 * error(throughout(plain, DYNAMIC), model, test)
    assert ops(smoothed).count(Op.MUL) == ops(model).count(Op.MUL) + 1


def test_rounding_by_covariance_cuts_the_error_of_weights():
    model, test, mix = uneven_block(), pictures(8, seed=1), [STORED, STORED, STORED, WEIGHTS]
    plain, compensated = (
        write(quantizer(model, pictures(16), compensates=each), mix).model for each in (False, True)
    )
    assert error(compensated, model, test) < 0.5 * error(plain, model, test)


def dense(weights, bias):
    graph = GraphBuilder()
    constants = [graph.constant(np.asarray(each, np.float32)) for each in (weights, bias)]
    return graph.model(
        graph.op(Op.FULLY_CONNECTED, [graph.input((1, len(weights[0]))), *constants], (1, len(bias)))
    )


def test_the_bias_makes_up_for_the_mean_of_the_rounding():
    rng = np.random.default_rng(0)
    model = dense(rng.normal(size=(4, 64)), np.zeros(4))
    samples = [[(100 + rng.normal(0, 0.01, (1, 64))).astype(np.float32)] for _ in range(8)]
    assert error(throughout(quantizer(model, samples), WEIGHTS), model, samples) < 1e-10


def test_a_large_bias_beside_tiny_weights_fits_int32():
    model = dense([[1e-9, -1e-9], [1e-9, 1e-9]], [50, -20])
    samples = [[np.float32([[each, -each]])] for each in (0.001, 0.002)]
    assert error(throughout(quantizer(model, samples), STATIC), model, samples) < 1e-4


def test_uint8_weights_that_fit_are_not_rounded_again():
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    image = graph.input((1, 6, 6, 3), DType.UINT8, Quantization.of(1 / 64, 128))
    weights = graph.constant(rng.integers(20, 220, (4, 3, 3, 3)), DType.UINT8, Quantization.of(1 / 256, 120))
    bias = graph.constant([5, -9, 100, 0], DType.INT32, Quantization.of(1 / 64 / 256))
    model = graph.model(
        graph.op(
            Op.CONV_2D,
            [image, weights, bias],
            (1, 6, 6, 4),
            DType.UINT8,
            Quantization.of(1 / 32, 90),
            **WINDOW,
        )
    )
    samples = [[rng.integers(-128, 128, (1, 6, 6, 3)).astype(np.float32) / 64] for _ in range(4)]
    written = throughout(quantizer(model, samples), STATIC)
    assert [node.input(1).dtype for node in written.subgraphs[0].nodes if node.op is Op.CONV_2D] == [
        DType.INT8
    ]
    assert [each.dtype for each in (*written.subgraphs[0].inputs, *written.subgraphs[0].outputs)] == [
        DType.UINT8
    ] * 2
    assert error(written, model, samples, "cpu") < 1e-6


@pytest.mark.parametrize("is_direct", [False, True])
@pytest.mark.parametrize(
    ("first", "second"), list(itertools.permutations([DType.FLOAT32, DType.INT8, DType.UINT8], 2))
)
def test_other_types_at_the_ends_keep_the_real_values(first, second, is_direct):
    model = changed = throughout(quantizer(uneven_block(), pictures(8)), STATIC)
    for dtype in (first, second):
        changed = with_ends(changed, 0, dtype, None, is_direct=is_direct)
    graph = changed.subgraphs[0]
    assert [(each.name, each.dtype) for each in (*graph.inputs, *graph.outputs)] == [
        ("image", second),
        ("head", second),
    ]
    assert error(changed, model, pictures(2), "cpu") < 1e-5
    if second is DType.INT8 and (is_direct or first is DType.FLOAT32):
        assert not {Op.QUANTIZE, Op.DEQUANTIZE} & set(ops(changed))


def test_ends_of_a_float_model_get_the_given_ranges_and_token_ids_stay():
    model = masked_attention()
    changed = with_ends(model, 0, DType.UINT8, lambda position: covering(-4, 4), is_direct=False)
    assert [each.dtype for each in changed.subgraphs[0].inputs] == [DType.INT32, DType.BOOL]
    assert changed.subgraphs[0].outputs[0].dtype is DType.UINT8
    assert error(changed, model, sentences(4)) < 1e-3


def test_what_is_kept_of_values_does_not_grow_with_the_samples():
    values, rng = Values(8, keeps_rows=True), np.random.default_rng(0)
    for _ in range(100):
        values.add(rng.normal(3, 2, (64, 8)))
    assert len(values.rows) == 256
    np.testing.assert_allclose([values.means, values.variances], [[3] * 8, [4] * 8], rtol=0.06)


def test_rounding_by_covariance_spares_an_input_that_was_nearly_silent():
    rng = np.random.default_rng(0)
    model, seen = dense(rng.normal(size=(32, 16)), np.zeros(32)), rng.normal(size=(2000, 1, 16))
    seen[..., 0] = 0.01 * seen[..., 1:].sum(-1)
    calibration, loud = [[each] for each in seen.astype(np.float32)], [[np.eye(16, dtype=np.float32)[:1]]]
    plain, compensated = (
        throughout(quantizer(model, calibration, compensates=each), WEIGHTS) for each in (False, True)
    )
    assert error(compensated, model, loud) < 1.5 * error(plain, model, loud)
