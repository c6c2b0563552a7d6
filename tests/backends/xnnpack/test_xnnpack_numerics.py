from dataclasses import replace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.backends.xnnpack import BACKEND
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.writer import rebuilt
from tests.backends.xnnpack.cases import scaled_sum
from tests.support.cli import QUICK, cli_json, saved
from tests.support.numerics import LAYERS, dot_model, layer, output_of, sum_model

FP16 = 7


@pytest.fixture(scope="module")
def has_native_fp16():
    """There a matrix product sums in fp16, which loses each 1 beside 2048."""
    ones = [np.ones((1, 65), np.float32)]
    return output_of(dot_model([2048] + [1] * 64), ones, "xnnpack", "litert", flags=FP16).item() != 2112


@pytest.mark.option("xnnpack.flags")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", LAYERS)
def test_fp16_layers_match_the_real_delegate(name, seed, has_native_fp16):
    rng = np.random.default_rng(seed)
    model, inputs = layer(name, lambda shape: rng.normal(size=shape))
    real, ours = (output_of(model, inputs, "xnnpack", engine, flags=FP16) for engine in ("litert", "numpy"))
    assert np.linalg.norm(ours - real) <= 0.01 * np.linalg.norm(real)
    if not has_native_fp16:
        # float32 sums in another order fall on the other side of a tie now and then.
        assert (ours == real).mean() >= 0.98
        assert (np.float16(output_of(model, inputs, "xnnpack")) == real).mean() < 0.9


@pytest.mark.parametrize("engine", ["numpy", "litert"])
def test_a_sum_is_exact_until_it_is_stored(engine):
    totals = [
        output_of(sum_model(), [np.full((1, 112, 112, 4), value, np.float32)], "xnnpack", engine, flags=FP16)
        for value in (1, 6)
    ]
    assert [total.item(0) for total in totals] == [12544, np.inf]


@pytest.mark.parametrize(
    ("variant", "flags", "is_wrong"),
    [
        ({}, FP16, True),
        ({"op": Op.DIV}, FP16, True),
        ({"dtype": DType.FLOAT16}, 3, True),
        ({"second_reader": "far"}, FP16, True),
        ({"second_reader": "near"}, FP16, False),
        ({"factor": [0.25, 0.25]}, FP16, False),
        ({"between": Op.RELU}, FP16, False),
        ({}, FP16 | 0x200, False),
        ({}, 3, False),
    ],
)
def test_a_scaled_sum_is_predicted_wrong_where_it_is(variant, flags, is_wrong):
    model = scaled_sum(**variant)
    plan = db.partition(model, db.load_config({"backend": "xnnpack", "options": {"flags": flags}}))
    assert [node.index for _, node in plan.later_failures()] == [1] * is_wrong
    inputs = [np.ones((2, 3), model.subgraphs[0].inputs[0].dtype.numpy)]
    real, right = output_of(model, inputs, "xnnpack", "litert", flags=flags), output_of(model, inputs, "cpu")
    assert np.allclose(real, right, rtol=0.01) != is_wrong


def test_a_node_left_to_the_cpu_stays_float32():
    model, x = dot_model([1e5]), [np.float32([[1]])]
    assert output_of(model, x, "xnnpack", flags=FP16) == np.inf
    assert output_of(model, x, "xnnpack", partitioning={"exclude_nodes": [0]}, flags=FP16) == 1e5


def test_fp16_weights_are_still_folded(tmp_path):
    graph = GraphBuilder()
    weights = graph.op(Op.DEQUANTIZE, [graph.constant(np.float16([[3, 2048]]))], dtype=DType.FLOAT32)
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [graph.input([1, 2]), weights, None], [1, 1]))
    assert output_of(model, [np.float32([[1, 1]])], "xnnpack", flags=FP16) == 2052
    arguments = ("--set", f"options.flags={FP16}", "--engine", "numpy", "--profile", *QUICK)
    (measured,) = cli_json("run", saved(model, tmp_path), *arguments)["results"][0]["measurements"]
    assert [row["nodes"] for row in measured["profile"] if row["nodes"]] == [[1]]


def test_one_cache_path_never_mixes_precisions(tmp_path):
    model, x, path = dot_model([2049]), [np.float32([[1]])], str(tmp_path / "weights")
    seen = [output_of(model, x, "xnnpack", flags=f, weight_cache_file_path=path) for f in (3, 7, 7, 3, 3)]
    assert [y.item() for y in seen] == [2049, 2048, 2048, 2049, 2049]


@pytest.mark.parametrize("engine", ["numpy", "litert"])
def test_an_integer_graph_is_untouched_and_keeps_its_tolerance(engine):
    graph = GraphBuilder()
    x = graph.input([256], DType.INT8, Quantization.of(1000))
    model, values = graph.model(graph.op(Op.ADD, [x, x])), np.arange(-128, 128).astype(np.int8)
    doubled = output_of(model, [values], "xnnpack", engine, flags=FP16)
    np.testing.assert_array_equal(doubled, np.clip(2 * np.int32(values), -128, 127))
    assert not BACKEND.numerics(model, {"flags": FP16}).fp16


@pytest.mark.parametrize(
    ("metadata", "flags", "warns"),
    [
        (b"fp16accfp16", 3, True),
        (b"fp16bf16accfp16", 3, True),
        (b"fp16accfp32", 3, False),
        (b"fp16accfp16", 7, False),
    ],
)
def test_metadata_that_allows_fp16_gets_a_notice(metadata, flags, warns):
    model = rebuilt(replace(dot_model([1]), metadata={"reduced_precision_support": memoryview(metadata)}))
    plan = db.partition(model, db.load_config({"backend": "xnnpack", "options": {"flags": flags}}))
    assert ("fp16_by_metadata" in [notice.code for notice in plan.warnings]) == warns
    assert BACKEND.numerics(model, {"flags": flags}).fp16 == (warns or flags == 7)


def test_run_warns_exactly_when_the_real_delegate_gets_a_scaled_sum_wrong(tmp_path):
    model = sum_model((1, 4, 4, 4), times=0.5)
    real = output_of(model, [np.ones((1, 4, 4, 4), np.float32)], "xnnpack", "litert", flags=FP16)
    is_right = bool((real == 8).all())
    report = cli_json("run", saved(model, tmp_path), "--set", "options.flags=7", "--range", "t0=1,1", *QUICK)
    agreed = {m["engine"]: m["agreement"]["ok"] for m in report["results"][0]["measurements"]}
    assert agreed == {"numpy": False, "litert": is_right}  # An emulation cannot clear what is predicted.
    assert ("outputs_disagree" in [warning["code"] for warning in report["warnings"]]) != is_right


@pytest.mark.parametrize("op", [Op.RESIZE_BILINEAR, Op.FULLY_CONNECTED, Op.CONV_2D], ids=str)
def test_what_follows_a_node_without_an_fp16_kernel_stays_float32(op, has_native_fp16):
    graph = GraphBuilder()
    x = graph.input([1, 1, 1, 1])
    ones = graph.constant(
        np.ones((2, 1) if op is Op.FULLY_CONNECTED else (2, 1, 1, 1)), DType.INT8, Quantization.of([1, 1])
    )
    bias, shape, strides = graph.constant([0.0, 0.0]), [1, 1, 1, 2], {"stride_h": 1, "stride_w": 1}
    operands, output, options = {
        Op.RESIZE_BILINEAR: ([x, graph.constant([2, 2])], [1, 2, 2, 1], {}),
        Op.FULLY_CONNECTED: ([x, ones, bias], [1, 2], {}),
        Op.CONV_2D: ([x, ones, bias], shape, strides),
    }[op]
    same = graph.op(op, operands, output, DType.FLOAT32, **options)
    model = graph.model(graph.op(Op.MUL, [same, graph.constant([2049.0])]))
    for engine in ["numpy"] if has_native_fp16 else ["numpy", "litert"]:
        found = output_of(model, [np.full((1, 1, 1, 1), 100, np.float32)], "xnnpack", engine, flags=FP16)
        np.testing.assert_allclose(found, 204800, rtol=1e-5)
