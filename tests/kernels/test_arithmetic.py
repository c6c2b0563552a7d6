import numpy as np
import pytest

from delegatebench import DelegateBenchError
from delegatebench.model import Activation, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference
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

F32, F16, I8, I16, I32, I64 = (DType[n] for n in ("FLOAT32", "FLOAT16", "INT8", "INT16", "INT32", "INT64"))
UNSIGNED = [DType.UINT8, DType.UINT16, DType.UINT32]
CLAMPS = [Activation.NONE, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1]
FUSING = [Op.ADD, Op.SUB, Op.MUL, Op.DIV]
PLAIN = {
    Op.ADD: [F32, F16, I16, I32, I64],
    Op.SUB: [F32, I32, I64],
    Op.MUL: [F32, F16, I16, I32, I64],
    Op.MAXIMUM: [F32, F16, I8, DType.UINT8, I16, I32, I64],
    Op.MINIMUM: [F32, F16, I8, DType.UINT8, I16, I32, I64],
    Op.SQUARED_DIFFERENCE: [F32, I32],
    Op.BITWISE_XOR: [I8, I16, I32, *UNSIGNED],
    Op.RIGHT_SHIFT: [I8, I16, I32, *UNSIGNED],
    Op.LOGICAL_AND: [DType.BOOL],
    Op.LOGICAL_OR: [DType.BOOL],
}
DIVIDING = {Op.DIV: [F32, I32], Op.FLOOR_DIV: [F32, I8, I16, I32], Op.FLOOR_MOD: [F32, I8, I16, I32, I64]}


def pairs(table):
    return [pytest.param(op, dtype, id=f"{op}-{dtype}") for op, dtypes in table.items() for dtype in dtypes]


def fused(rng, op):
    return {"fused_activation_function": pick(rng, CLAMPS)} if op in FUSING else {}


def random_pair(rng, dtype, quantizations=(None, None)):
    """Either operand may be the smaller one, and that one may be constant."""
    shape, node = random_shape(rng), Operands(rng)
    operands = [(shape, False), (broadcastable(rng, shape), rng.random() < 0.5)][:: pick(rng, [1, -1])]
    for (extents, constant), quantization in zip(operands, quantizations, strict=True):
        node.random(extents, dtype, quantization, constant=constant)
    return node, shape


@pytest.mark.parametrize(("op", "dtype"), pairs(PLAIN))
def test_plain_operands(op, dtype):
    for rng in trials(5):
        node, shape = random_pair(rng, dtype)
        node.check(op, shape, **fused(rng, op))


@pytest.mark.parametrize(("op", "dtype"), pairs(DIVIDING))
def test_division(op, dtype):
    for rng in trials(5):
        shape = random_shape(rng)
        divisor = rng.uniform(1, 9, size := broadcastable(rng, shape)) * rng.choice([-1, 1], size)
        node = Operands(rng).random(shape, dtype).given(np.asarray(divisor).astype(dtype.numpy))
        node.check(op, **fused(rng, op))


@pytest.mark.parametrize("op", [Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MAXIMUM, Op.MINIMUM])
def test_infinities_and_nan(op):
    values = np.array([np.inf, -np.inf, 3e38, -3e38, 1, -1, np.nan, 1], np.float32)
    other = np.array([1, 2, 3e38, 3e38, 0, 0, 1, np.nan], np.float32)
    Operands().given(values).given(other).check(op, tolerance=0)


def test_integer_overflow_wraps():
    large = np.array([2**31 - 1, -(2**31), 123456789], np.int32)
    for op in (Op.ADD, Op.SUB, Op.MUL):
        Operands().given(large).given(large[::-1].copy()).check(op)


def test_powers_angles_and_sums_of_many():
    for rng in trials(5):
        shape = random_shape(rng)
        smaller = broadcastable(rng, shape)
        Operands(rng).given(np.float32(rng.uniform(0.1, 3, shape))).random(smaller, F32).check(Op.POW)
        Operands().indices(rng.integers(-9, 9, shape), constant=False).indices(
            rng.integers(0, 9, smaller)
        ).check(Op.POW)
        Operands(rng).random(shape, F32).random(shape, F32).check(Op.ATAN2)
        dtype = pick(rng, [F32, I32])
        Operands(rng).random(shape, dtype).random(shape, dtype).random(shape, dtype).check(Op.ADD_N)


def test_complex_product():
    values = np.array([1 + 2j, -3j, 0.5], np.complex64)
    Operands().given(values).given(values[:, None]).check(Op.MUL, (3, 3))


QUANTIZED_OPS = {Op.ADD: QUANTIZED, Op.SUB: QUANTIZED, Op.MUL: QUANTIZED, Op.SQUARED_DIFFERENCE: [I8]}


@pytest.mark.parametrize(("op", "dtype"), pairs(QUANTIZED_OPS))
def test_quantized_operands(op, dtype):
    for rng in trials(15):
        first, second, output = (random_quantization(rng, dtype) for _ in range(3))
        node, shape = random_pair(rng, dtype, (first, second))
        general = {"pot_scale_int16": False} if op in (Op.ADD, Op.SUB) else {}
        node.check(op, shape, dtype, output, **fused(rng, op), **general)


@pytest.mark.parametrize("op", [*FUSING, Op.PRELU])
@pytest.mark.parametrize("dtype", BYTES, ids=str)
def test_every_pair_of_bytes(op, dtype):
    for rng in trials(3):
        first, second, output = (random_quantization(rng, dtype) for _ in range(3))
        values = all_values(dtype)
        others = values[values != second.zero_points[0]]
        node = Operands().given(np.repeat(values[:, None], len(others), 1), first).given(others, second)
        node.check(op, None, dtype, output, **fused(rng, op))


@pytest.mark.parametrize("order", [1, -1])
def test_a_sum_has_its_operands_type_whatever_the_file_declares(order):
    builder = GraphBuilder()
    x = builder.input((256,), I8, Quantization.of(0.1, 3))
    doubled = builder.op(Op.ADD, [x, x], None, F32, Quantization.of(0.3, -7))
    total = builder.op(Op.ADD, [doubled, x][::order], None, I8, Quantization.of(0.4))
    assert_matches_reference(builder.model(total), [all_values(I8)])


def test_int16_quotient():
    for rng in trials(5):
        first, second = (random_quantization(rng, I16) for _ in range(2))
        divisors = (rng.integers(1, 32767, 500) * rng.choice([-1, 1], 500)).astype(np.int16)
        node = Operands(rng).random((500,), I16, first).given(divisors, second)
        node.check(Op.DIV, None, I16, random_quantization(rng, I16, (8, 60)))


@pytest.mark.parametrize("op", [Op.ADD, Op.SUB])
@pytest.mark.parametrize("exponents", [(-12, -15), (-14, -12), (-12, -12)])
def test_int16_with_power_of_two_scales(op, exponents):
    first, second = (Quantization.of(2.0**exponent) for exponent in exponents)
    node = Operands(np.random.default_rng(0)).random((500,), I16, first).random((500,), I16, second)
    node.check(op, None, I16, Quantization.of(2.0**-12), pot_scale_int16=True)


@pytest.mark.parametrize("dtype", BYTES, ids=str)
def test_int16_product_narrowed_to_bytes(dtype):
    rng, unit = np.random.default_rng(0), Quantization.of(2.0**-15)
    node = Operands(rng).random((500,), I16, unit).random((500,), I16, unit)
    node.check(Op.MUL, None, dtype, Quantization.of(2.0**-7, 128 * (dtype is DType.UINT8)))


@pytest.mark.parametrize(
    ("op", "value", "message"),
    [*((op, 0, "divisor is zero") for op in DIVIDING), (Op.POW, -1, "exponent is negative")],
)
def test_undefined_integer_results_are_errors(op, value, message):
    with pytest.raises(DelegateBenchError, match=message):
        Operands().given(np.int32([4, 5])).given(np.int32([2, value])).run(op)


def test_an_output_without_a_scale_is_an_error():
    node = Operands(np.random.default_rng(0))
    node.random((3,), I8, Quantization.of(0.1)).random((3,), I8, Quantization.of(0.1))
    with pytest.raises(DelegateBenchError, match="positive quantization scale"):
        node.run(Op.MUL, None, I8)
