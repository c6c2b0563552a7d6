import math

import numpy as np
import pytest

from delegatebench import DelegateBenchError
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference, numpy_session, reference_runner
from tests.support.single_ops import (
    BYTES,
    QUANTIZED,
    Operands,
    all_values,
    broadcastable,
    pick,
    random_quantization,
    random_shape,
    trials,
)

RELUS = [Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.RELU_0_TO_1]
SIGNED = [DType.INT8, DType.INT16]
ANY_FLOAT = [
    *RELUS,
    *(Op[name] for name in ["ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "GELU", "HARD_SWISH", "LEAKY_RELU"]),
    *(Op[name] for name in ["LOGISTIC", "NEG", "ROUND", "SIGN", "SIN", "SQUARE", "TANH"]),
]


def random_options(rng, op):
    if op is Op.LEAKY_RELU:
        return {"alpha": pick(rng, [0.01, 0.2, 0.0, -0.5, 1.5])}
    return {"approximate": pick(rng, [False, True])} if op is Op.GELU else {}


@pytest.mark.parametrize("op", ANY_FLOAT, ids=str)
def test_floats(op):
    for rng in trials(6):
        Operands(rng).random(random_shape(rng), DType.FLOAT32).check(op, **random_options(rng, op))
    Operands().given(np.arange(-80, 80, dtype=np.float32) / 2).check(op)


@pytest.mark.parametrize("op", [Op.LOG, Op.SQRT, Op.RSQRT], ids=str)
def test_floats_with_a_domain(op):
    Operands().given(np.float32([0, 1e-3, 0.5, 1, 7, 1e4, -1])).check(op)


@pytest.mark.parametrize("op", [Op.LOGISTIC, Op.TANH, Op.SIN, Op.COS, Op.GELU], ids=str)
def test_half_floats(op):
    Operands(np.random.default_rng(0)).random((4, 50), DType.FLOAT16).check(op, tolerance=2e-3)


def test_gelu_is_near_the_error_function():
    x = np.linspace(-30, 30, 4001, dtype=np.float32)
    exact = [0.5 * value * math.erfc(-value / math.sqrt(2)) for value in x.tolist()]
    np.testing.assert_allclose(Operands().given(x).run(Op.GELU), exact, rtol=3e-7, atol=3e-7)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        (Op.ABS, "int16"),
        (Op.ABS, "int32"),
        (Op.NEG, "int8"),
        (Op.NEG, "int16"),
        (Op.NEG, "int32"),
        (Op.NEG, "int64"),
        (Op.SIGN, "int32"),
        (Op.SIGN, "float64"),
        (Op.LOGICAL_NOT, "bool"),
    ],
)
def test_other_plain_types(op, dtype):
    Operands(np.random.default_rng(0)).random((4, 50), DType.of(dtype)).check(op)


@pytest.mark.parametrize("dtype", SIGNED, ids=str)
def test_neg_ignores_quantization_as_the_runtime_does(dtype):
    Operands().given(all_values(dtype), random_quantization(np.random.default_rng(0), dtype)).check(Op.NEG)


@pytest.mark.parametrize("op", [Op.REAL, Op.IMAG, Op.COMPLEX_ABS], ids=str)
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_parts(op, dtype):
    values = np.array([3 - 4j, 1j, -2], dtype)
    Operands().given(values).check(op, None, DType.of(values.real.dtype))


@pytest.mark.parametrize("dtype", [DType.FLOAT32, *QUANTIZED], ids=str)
def test_prelu(dtype):
    slope_type = DType.INT8 if dtype is DType.INT16 else dtype
    for rng in trials(10):
        shape = random_shape(rng, 1)
        node, slopes = (
            Operands(rng).random(shape, dtype, random_quantization(rng, dtype)),
            broadcastable(rng, shape),
        )
        if dtype is DType.FLOAT32:
            node.given(np.float32(rng.uniform(-1, pick(rng, [1, 3]), slopes)), constant=rng.random() < 0.7)
        else:
            node.random(slopes, slope_type, random_quantization(rng, slope_type, (0.5, 3)), constant=True)
        node.check(Op.PRELU, None, dtype, random_quantization(rng, dtype))


QUANTIZED_TYPES = {
    Op.RELU: QUANTIZED,
    Op.RELU6: QUANTIZED,
    Op.RELU_N1_TO_1: BYTES,
    Op.RELU_0_TO_1: BYTES,
    Op.LEAKY_RELU: QUANTIZED,
    Op.HARD_SWISH: BYTES,
    Op.LOGISTIC: QUANTIZED,
    Op.TANH: QUANTIZED,
    Op.GELU: QUANTIZED,
    Op.ELU: [DType.INT8],
    **dict.fromkeys([Op.ABS, Op.EXP, Op.LOG, Op.SQRT, Op.RSQRT], SIGNED),
}


def assert_within_the_last_bit_of_libm(model, values):
    """The runtime samples the host's C library, whose last bit can move a few of 513 samples by a step."""
    difference = numpy_session(model).run([values])[0].astype(int) - reference_runner(model)([values])[0]
    assert np.abs(difference).max() <= 1
    assert np.count_nonzero(difference) <= 4 * 128


def output_quantization(rng, op, dtype):
    if op not in (Op.LOGISTIC, Op.TANH):
        return random_quantization(rng, dtype)
    if dtype is DType.INT16:
        return Quantization.of(2.0**-15)
    lowest = np.iinfo(dtype.numpy).min
    return Quantization.of(1 / 256, lowest) if op is Op.LOGISTIC else Quantization.of(1 / 128, lowest + 128)


@pytest.mark.parametrize(
    ("op", "dtype"), [(op, t) for op, types in QUANTIZED_TYPES.items() for t in types], ids=str
)
def test_every_quantized_value(op, dtype):
    for rng in trials(6):
        values, source = all_values(dtype), random_quantization(rng, dtype, (0.5, 12 if op is Op.EXP else 30))
        if op in (Op.SQRT, Op.RSQRT):
            values = values[values >= source.zero_points[0]]
        output = output_quantization(rng, op, dtype)
        node, options = Operands().given(values, source), random_options(rng, op)
        if dtype is DType.INT16 and op in (Op.EXP, Op.LOG, Op.GELU):
            assert_within_the_last_bit_of_libm(node.model(op, None, dtype, output, **options), values)
        else:
            node.check(op, None, dtype, output, **options)


@pytest.mark.parametrize("op", [Op.LOGISTIC, Op.TANH], ids=str)
@pytest.mark.parametrize("exponent", [-13, -12, -11, -10])
def test_int16_sigmoids_at_power_of_two_scales(op, exponent):
    node = Operands().given(all_values(DType.INT16), Quantization.of(2.0**exponent))
    node.check(op, None, DType.INT16, Quantization.of(2.0**-15))


@pytest.mark.parametrize("op", [Op.SQRT, Op.RSQRT], ids=str)
def test_the_root_of_a_negative_quantized_value_is_an_error(op):
    with pytest.raises(DelegateBenchError, match="-9 is below its zero point -3"):
        Operands().given(np.int8([5, -9]), Quantization.of(0.1, -3)).run(op)


@pytest.mark.parametrize("op", [Op.LOGISTIC, Op.TANH], ids=str)
def test_bfloat16(op):
    builder = GraphBuilder()
    narrowed = builder.op(Op.CAST, [builder.input((99,))], None, DType.BFLOAT16)
    model = builder.model(builder.op(Op.CAST, [builder.op(op, [narrowed])], None, DType.FLOAT32))
    assert_matches_reference(model, [np.linspace(-6, 6, 99, dtype=np.float32)], tolerance=2**-7)


def test_gelu_of_infinities_is_the_runtimes():
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.GELU, [graph.input((4,))]))
    assert_matches_reference(model, [np.float32([-np.inf, np.inf, np.nan, 1])])
