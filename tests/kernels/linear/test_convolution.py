import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from delegatebench.errors import DelegateBenchError, UnsupportedOpError
from delegatebench.kernels import host
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import find_kernel
from delegatebench.model import Activation, DType, Op, Padding, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support import plain_layers
from tests.support.layers import LayerCase, random_image, random_window
from tests.support.reference import assert_matches_reference, numpy_session, random_inputs
from tests.support.single_ops import pick

COMMON = ["float32", "uint8", "int8", "int8-per-tensor", "int8-int4", "int16x8", "dynamic"]
SAME = {"stride_h": 1, "stride_w": 1, "padding": Padding.SAME}


@pytest.fixture(autouse=True, params=[False, True], ids=["repacking-blas", "small-product-blas"])
def either_blas(request, monkeypatch):
    monkeypatch.setattr(host, "prefers_small_products", lambda: request.param)


def random_geometry(rng, channels):
    taps, window = rng.choice([1, 1, 2, 3, 3, 5], 2), random_window(rng)
    widest = (max(taps) - 1) * 3 + 1 if window["padding"] is Padding.VALID else 1
    return random_image(rng, channels, widest), taps, window


def prepared(model):
    (node,) = model.subgraphs[0].nodes
    invoke = find_kernel(node).prepare(node, Context(model, model.subgraphs[0]))
    weights, bias = (tensor.value() for tensor in node.inputs[1:])
    return (lambda x: invoke(x, weights, bias)), weights, bias


@pytest.mark.parametrize("scheme", [*COMMON, "int16x8-bias32", "dynamic-per-tensor", "dynamic-int4"])
def test_conv_2d_matches_the_reference(scheme):
    rng = np.random.default_rng(1)
    for _ in range(25):
        groups = 1 if scheme == "dynamic-per-tensor" else pick(rng, [1, 1, 1, 2, 3])
        depth = rng.integers(1, 7)
        image, taps, window = random_geometry(rng, groups * depth)
        filters = (groups * rng.integers(2 if groups > 1 else 1, 9), *taps, depth)
        LayerCase(rng, scheme, image, filters).check(Op.CONV_2D, **window)


@pytest.mark.parametrize("scheme", COMMON)
def test_pointwise_conv_2d_matches_the_reference(scheme):
    rng = np.random.default_rng(2)
    for _ in range(12):
        depth = pick(rng, [1, 8, 16, 70])
        filters = (rng.integers(2, 40), 1, 1, depth)
        LayerCase(rng, scheme, random_image(rng, depth), filters).check(Op.CONV_2D, **SAME)


@pytest.mark.parametrize("scheme", COMMON)
def test_depthwise_conv_2d_matches_the_reference(scheme):
    rng = np.random.default_rng(3)
    for _ in range(35):
        depth, multiplier = pick(rng, [1, 3, 8, 17, 130]), pick(rng, [1, 1, 1, 2])
        image, taps, window = random_geometry(rng, depth)
        case = LayerCase(rng, scheme, image, (1, *taps, depth * multiplier), channel_axis=3)
        case.check(Op.DEPTHWISE_CONV_2D, depth_multiplier=multiplier, **window)


def test_conv_3d_matches_the_reference():
    rng = np.random.default_rng(4)
    for _ in range(20):
        volume = (pick(rng, [1, 2]), *rng.integers(7, 10, 2), pick(rng, [7, 30]), 3)
        case = LayerCase(rng, "float32", volume, (*rng.integers(1, 4, 3), 3, 4), channel_axis=4)
        case.check(Op.CONV_3D, **random_window(rng, "dhw"))


@pytest.mark.parametrize("scheme", ["float32", "uint8", "int8", "dynamic"])
@pytest.mark.parametrize(
    ("op", "filters", "axis"), [(Op.CONV_2D, (5, 3, 3, 4), 0), (Op.DEPTHWISE_CONV_2D, (1, 3, 3, 4), 3)]
)
def test_weights_may_change_between_calls(scheme, op, filters, axis):
    rng = np.random.default_rng(5)
    options = SAME if op is Op.CONV_2D else SAME | {"depth_multiplier": 1}
    case = LayerCase(rng, scheme, (1, 6, 26, 4), filters, axis, constant=False)
    model = case.model(op, **options)
    session, first, second = numpy_session(model), random_inputs(rng, model), case.inputs()
    assert_matches_reference(model, second)
    session.run(first)
    np.testing.assert_array_equal(session.run(second)[0], numpy_session(model).run(second)[0])


def test_sums_beyond_float32s_whole_numbers_stay_exact():
    """Every product is odd and the sums pass 2**24; the bias leaves only their last bits."""
    graph, depth, unit = GraphBuilder(), 2001, Quantization.of(1.0)
    x = graph.input((1, 2, 2, depth), DType.INT8, unit)
    weights = graph.constant(np.full((2, 1, 1, depth), 127, np.int8), quantization=unit)
    bias = graph.constant(np.array([0, 1], np.int32) - 127 * 127 * depth, quantization=unit)
    model = graph.model(graph.op(Op.CONV_2D, [x, weights, bias], (1, 2, 2, 2), **SAME))
    (y,) = numpy_session(model).run([np.full(x.shape, 127, np.int8)])
    assert y.reshape(4, 2).tolist() == [[0, 1]] * 4


@pytest.mark.parametrize(
    ("op", "plain", "filters", "axis"),
    [
        (Op.CONV_2D, plain_layers.conv_2d, (6, 3, 3, 4), 0),
        (Op.CONV_2D, plain_layers.conv_2d, (6, 3, 2, 2), 0),
        (Op.CONV_2D, plain_layers.conv_2d, (6, 1, 1, 4), 0),
        (Op.DEPTHWISE_CONV_2D, plain_layers.depthwise_conv_2d, (1, 3, 3, 4), 3),
    ],
)
def test_one_kernel_takes_any_shape_and_layout_and_keeps_its_earlier_results(op, plain, filters, axis):
    rng = np.random.default_rng(6)
    case = LayerCase(rng, "float32", (1, 4, 4, 4), filters, axis)
    run, weights, bias = prepared(case.model(op, fused_activation_function=Activation.NONE, **SAME))
    results = []
    for shape in [random_image(rng, 4) for _ in range(10)] + [(1, 200, 200, 4), (1, 2, 30_000, 4)]:
        x = rng.uniform(-1, 1, shape).astype(np.float32)
        planar = np.moveaxis(np.moveaxis(x, 3, 0).copy(), 0, 3)
        for arranged in x, planar, np.asfortranarray(x), x.repeat(2, 3)[..., ::2], x[:, ::-1].copy()[:, ::-1]:
            results.append((run(arranged), x))
    for got, x in results:
        np.testing.assert_allclose(got, plain(x, weights, SAME) + bias, atol=1e-5)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_value_that_is_not_finite_reaches_only_the_windows_that_cover_it(value):
    rng = np.random.default_rng(7)
    case = LayerCase(rng, "float32", (1, 32, 32, 2), (1, 3, 3, 2), 3)
    run, _, _ = prepared(case.model(Op.DEPTHWISE_CONV_2D, fused_activation_function=Activation.NONE, **SAME))
    x = np.ones(case.x.shape, np.float32)
    x[0, 9, 9, 1] = value
    expected = [[0, row, column, 1] for row in (8, 9, 10) for column in (8, 9, 10)]
    assert np.argwhere(~np.isfinite(run(x))).tolist() == expected


def test_sessions_in_two_threads_do_not_share_scratch():
    rng = np.random.default_rng(8)
    model = LayerCase(rng, "int8", (1, 64, 64, 16), (16, 3, 3, 16)).model(Op.CONV_2D, **SAME)
    jobs = [(numpy_session(model), random_inputs(rng, model)) for _ in range(2)]
    alone = [session.run(inputs)[0] for session, inputs in jobs]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda job: [job[0].run(job[1])[0] for _ in range(30)], jobs))
    for expected, repeats in zip(alone, together, strict=True):
        assert all(np.array_equal(got, expected) for got in repeats)


def test_a_window_larger_than_the_input_gives_an_empty_output():
    case = LayerCase(np.random.default_rng(9), "float32", (1, 2, 9, 1), (2, 3, 3, 1))
    run, _, _ = prepared(case.model(Op.CONV_2D, **SAME | {"padding": Padding.VALID}))
    assert run(np.ones(case.x.shape, np.float32)).shape == (1, 0, 7, 2)


def test_weights_of_a_type_that_the_runtime_lacks_are_named():
    case = LayerCase(np.random.default_rng(10), "float32", (1, 4, 4, 1), (2, 1, 1, 1))
    weights = case.graph.constant(np.ones((2, 1, 1, 1), np.int32))
    with pytest.raises(UnsupportedOpError, match="CONV_2D on float32 with int32 weights"):
        numpy_session(case.model(Op.CONV_2D, [case.x, weights, case.bias], **SAME))


def test_a_stride_of_zero_names_the_node():
    case = LayerCase(np.random.default_rng(11), "float32", (1, 4, 4, 1), (2, 1, 1, 1))
    with pytest.raises(DelegateBenchError, match=r"node 0 \(CONV_2D"):
        numpy_session(case.model(Op.CONV_2D, **SAME | {"stride_w": 0}))


@pytest.mark.parametrize(
    ("op", "image", "filters", "axis"),
    [
        (Op.CONV_2D, (1, 1, 20_000, 1), (1, 1, 128, 1), 0),
        (Op.CONV_2D, (1, 96, 96, 8), (8, 7, 7, 8), 0),
        (Op.DEPTHWISE_CONV_2D, (1, 96, 96, 8), (1, 7, 7, 8), 3),
    ],
)
def test_long_filters_do_not_multiply_the_memory_that_a_call_takes(op, image, filters, axis):
    case = LayerCase(np.random.default_rng(12), "float32", image, filters, axis)
    session, inputs = numpy_session(case.model(op, **SAME)), case.inputs()
    tracemalloc.start()
    try:
        session.run(inputs)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * inputs[0].nbytes


@pytest.mark.parametrize(
    ("op", "filters"), [(Op.DEPTHWISE_CONV_2D, (1, 1, 1, 4)), (Op.FULLY_CONNECTED, (4, 4))]
)
def test_the_zero_point_of_int8_weights_counts_only_where_the_runtime_honours_it(op, filters):
    case = LayerCase(np.random.default_rng(13), "int8-per-tensor", (1, 5, 5, 4), filters, len(filters) - 1)
    offset = case.graph.constant(case.weights.value(), quantization=Quantization.of(case.weights.scale, 20))
    window = {} if op is Op.FULLY_CONNECTED else SAME
    case.check(op, [case.x, offset, case.bias], fused_activation_function=Activation.NONE, **window)
