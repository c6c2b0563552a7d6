import numpy as np
import pytest
from flatbuffers import flexbuffers

from delegatebench.config.loader import load_config
from delegatebench.evaluate.locating.trials import Trials
from delegatebench.inputs.values import bind
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.verify.agreement import output_differences
from delegatebench.verify.criteria import end_to_end_tolerance
from delegatebench.verify.health import is_constant
from delegatebench.verify.tolerance import difference
from tests.support.faults import checker_of, dense_chain, drifting_convolutions, inject


def on_xnnpack(model, flags=3):
    binding = bind(model, load_config({"backend": "xnnpack", "options": {"flags": flags}}))
    return checker_of(binding)


def test_a_correct_quantized_run_that_drifts_agrees_node_by_node():
    found = on_xnnpack(drifting_convolutions()).check("litert")
    assert (found.ok, found.rule) == (True, "node_by_node")
    assert found.max_abs_error > 2


@pytest.mark.parametrize("layer", [0, 5, 11])
def test_one_wrongly_scaled_layer_in_a_quantized_model_does_not_agree(monkeypatch, layer):
    inject(monkeypatch, f"layer{layer}", 1.1)
    found = on_xnnpack(dense_chain(12, quantized=True)).check("litert")
    assert (found.ok, found.rule) == (False, "node_by_node")
    assert found.detail.startswith(f"node {layer} ")


def test_fp16s_allowance_is_not_for_quantized_nodes(monkeypatch):
    inject(monkeypatch, "layer1", 1.08)
    checks = on_xnnpack(dense_chain(3, quantized=True), flags=7).check_nodes("litert")[0].checks
    assert [check.node.index for check in checks if check.usage > 1] == [1]


def mean_of_centred_values():
    builder = GraphBuilder()
    source, axis = builder.input([8, 250]), builder.constant([1])
    centred = builder.op(Op.SUB, [source, builder.op(Op.MEAN, [source, axis], [8, 1], keep_dims=True)])
    nothing = builder.op(Op.MEAN, [centred, axis], [8, 1], keep_dims=True)
    return builder.model(builder.op(Op.ADD, [centred, nothing]))


def test_a_sum_whose_terms_cancel_is_not_a_fault():
    checker = on_xnnpack(mean_of_centred_values())
    checks = checker.check_nodes("litert")[0].checks
    assert checks[2].difference.relative > 0.01
    assert all(check.usage <= 1 for check in checks)
    assert checks[2].tolerance.absolute < 1e-7
    assert Trials("litert", checker).check_cut(2).ok


@pytest.mark.parametrize("has_count", [True, False])
def test_detection_slots_past_the_count_are_not_compared(has_count):
    builder = GraphBuilder()
    outputs = [builder.tensor(shape) for shape in ([1, 4, 4], [1, 4], [1, 4], [1])]
    options = bytes(flexbuffers.Dumps({"max_classes_per_detection": 1, "num_classes": 3}))
    builder.node("TFLite_Detection_PostProcess", [builder.input([1])], outputs, custom_options=options)
    graph = builder.subgraph(*outputs[2 : 3 + has_count])

    def error(scores):
        count = [np.float32([2])] * has_count
        expected = [np.float32([[0.75, 0.5, 0, 0]]), *count]
        return output_differences(graph, [np.float32([scores]), *count], expected)[0].max_abs

    assert error([0.75, 0.5, np.nan, 1e30]) == 0
    assert error([0.75, 0.25, 0, 0]) == 0.25


@pytest.mark.parametrize(
    ("dtype", "scale", "got", "fp16", "allowed"),
    [
        (DType.FLOAT32, None, [100, 50.09], False, True),
        (DType.FLOAT32, None, [100, 50.11], False, False),
        (DType.FLOAT32, None, [100, 61], True, True),
        (DType.FLOAT32, None, [100, 62], True, False),
        (DType.FLOAT32, None, [100, np.nan], True, False),
        (DType.FLOAT32, None, [100], True, False),
        (DType.INT8, 0.1, [100, 51], False, True),
        (DType.INT8, 0.1, [100, 52], False, False),
        (DType.INT32, None, [100, 51], True, False),
    ],
)
def test_the_end_to_end_bounds(dtype, scale, got, fp16, allowed):
    builder = GraphBuilder()
    tensor = builder.input([2], dtype, scale and Quantization.of(scale))
    actual, expected = np.array(got, dtype.numpy), np.array([100, 50], dtype.numpy)
    found = difference(actual, expected, builder.subgraph(tensor), tensor)
    assert end_to_end_tolerance(fp16).allows(found) == allowed


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2, 2], True),
        ([np.nan, np.nan], True),
        ([np.nan, 2], False),
        ([2, np.nan], False),
        ([2**62, 2**62 + 1], False),
    ],
)
def test_what_counts_as_a_constant_output(values, expected):
    assert is_constant([[np.array(values), np.zeros(0)]]) == expected
