import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.cli import QUICK, cli_json, saved
from tests.support.numerics import LAYERS, dot_model, layer, output_of, sum_model


@pytest.mark.option("metal.allow_precision_loss")
@pytest.mark.parametrize("lossy", [False, True])
def test_a_large_sum_overflows_only_with_precision_loss(tmp_path, lossy):
    outputs = tmp_path / "outputs.npz"
    arguments = ("--config", "metal", "--set", f"options.allow_precision_loss={lossy}", "--range", "t0=6,6")
    report = cli_json("run", saved(sum_model(), tmp_path), *arguments, "--save-outputs", outputs, *QUICK)
    with np.load(outputs) as found:
        assert found["output_0"].ravel().tolist() == [np.inf if lossy else 75264] * 4
    assert ("outputs_disagree" in [warning["code"] for warning in report["warnings"]]) == lossy


@pytest.mark.parametrize(
    ("weights", "exact", "lossy"),
    [([2048, 0, 0, 0] + [0.25] * 64, 2064, 2048), ([2e4] * 4 + [-2e4] * 4, 0, np.inf)],
    ids=["small_terms_are_lost", "overflow_part_way"],
)
def test_products_are_summed_in_fp16(weights, exact, lossy):
    model, ones = dot_model(weights), [np.ones((1, len(weights)), np.float32)]
    assert output_of(model, ones, "metal") == exact
    assert output_of(model, ones, "metal", allow_precision_loss=True) == lossy


@pytest.mark.parametrize("name", LAYERS)
def test_fp16_layers_are_exact_where_fp16_holds_every_sum(name):
    rng = np.random.default_rng(0)
    model, inputs = layer(name, lambda shape: rng.integers(-3, 4, shape))
    assert db.partition(model, db.load_config("metal")).to_dict()["coverage"]["nodes"] == 1
    found = output_of(model, inputs, "metal", allow_precision_loss=True)
    np.testing.assert_array_equal(found, np.float16(output_of(model, inputs, "cpu")))


@pytest.mark.option("metal.enable_quantization")
def test_quantized_nodes_run_in_float():
    """The integer kernel adds the bias as if it had the sums' scale; a float one reads the bias's own."""
    graph, whole = GraphBuilder(), Quantization.of(1)
    weights = graph.constant(np.int8([[2]]), quantization=whole)
    operands = [
        graph.input([1, 1], DType.INT8, whole),
        weights,
        graph.constant([100], None, Quantization.of(1.01)),
    ]
    model, x = graph.model(graph.op(Op.FULLY_CONNECTED, operands)), [np.int8([[3]])]
    assert output_of(model, x, "metal") == 107
    assert output_of(model, x, "metal", enable_quantization=False) == 106


@pytest.mark.parametrize("lossy", [False, True])
def test_internal_tensors_are_fake_quantized(lossy):
    graph = GraphBuilder()
    coarse = graph.op(Op.QUANTIZE, [graph.input([1, 3])], None, DType.UINT8, Quantization.of(0.5, 128))
    model = graph.model(graph.op(Op.DEQUANTIZE, [graph.op(Op.ADD, [coarse, coarse])], dtype=DType.FLOAT32))
    found = output_of(model, [np.float32([[0.3, -1.2, 40]])], "metal", allow_precision_loss=lossy)
    assert found.tolist() == [[1, -2, 63.5]]


def test_integer_weights_meet_float_inputs_unquantized():
    graph = GraphBuilder()
    weights = graph.constant(np.int8([[0, 2]]), quantization=Quantization.of(0.5))
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [graph.input([1, 2]), weights, None], [1, 1]))
    x = [np.float32([[1000, 1]])]
    assert (output_of(model, x, "metal"), output_of(model, x, "cpu")) == (1, 0)


def test_a_node_with_quantized_state_keeps_its_integer_kernel():
    graph, offset = GraphBuilder(), Quantization.of(1, 10)
    state = graph.tensor([1, 1], DType.INT8, offset, is_variable=True)
    model = graph.model(graph.op(Op.ADD, [graph.input([1, 1], DType.INT8, offset), state]))
    assert db.partition(model, db.load_config("metal")).to_dict()["coverage"]["nodes"] == 1
    assert output_of(model, [np.int8([[15]])], "metal") == 15
