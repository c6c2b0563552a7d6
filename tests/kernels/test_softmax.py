import numpy as np
import pytest

from delegatebench.kernels.fixed_point.rescale import (
    doubling_high_multiply,
    quantize_multiplier,
    rescale,
    rounding_shift_right,
)
from delegatebench.kernels.fixed_point.softmax import byte_softmax
from delegatebench.kernels.fixed_point.transcendental import INT32, reciprocal
from delegatebench.model import DType, Op, Quantization
from tests.support.single_ops import BYTES, Operands, pick, random_quantization, random_shape, trials

I8, U8, I16 = DType.INT8, DType.UINT8, DType.INT16


def random_rows(rng, dtype):
    shape = (*random_shape(rng, 0, 3), pick(rng, [1, 2, 10, 91, 400]))
    return Operands(rng).random(shape, dtype, random_quantization(rng, dtype, (0.5, 200)))


@pytest.mark.parametrize(
    ("dtype", "output", "quantization"),
    [
        (DType.FLOAT32, DType.FLOAT32, None),
        (I8, I8, Quantization.of(1 / 256, -128)),
        (U8, U8, Quantization.of(1 / 256)),
        (I8, I16, Quantization.of(1 / 65536, -32768)),
        (U8, I16, Quantization.of(1 / 65536, -32768)),
        (I16, I16, Quantization.of(1 / 32768)),
    ],
)
def test_softmax(dtype, output, quantization):
    for rng in trials(15):
        random_rows(rng, dtype).check(Op.SOFTMAX, None, output, quantization, beta=pick(rng, [1.0, 0.3, 2.5]))


@pytest.mark.parametrize("dtype", [DType.FLOAT32, *BYTES], ids=str)
def test_log_softmax(dtype):
    output = Quantization.of(1 / 16, np.iinfo(dtype.numpy).max) if dtype in BYTES else None
    for rng in trials(15):
        random_rows(rng, dtype).check(Op.LOG_SOFTMAX, None, dtype, output)


def test_a_flat_row_too_long_for_the_runtime_is_still_uniform():
    node = Operands().given(np.zeros((1, 5000), np.int8), Quantization.of(0.1))
    assert (node.run(Op.SOFTMAX, None, I8, Quantization.of(1 / 256, -128), beta=1.0) == -128).all()


def test_the_tables_give_what_the_plain_steps_do():
    for rng in trials(10):
        x, step = rng.integers(-128, 128, (pick(rng, [1, 5]), 300)), rng.uniform(0.001, 0.05)
        logs = rescale(x - x.max(-1, keepdims=True), *quantize_multiplier(step * 2**26))
        terms = INT32.exp_of_negative(logs, 5)
        inverse, exponent = reciprocal(rounding_shift_right(terms, 12).sum(-1, keepdims=True), 12)
        plain = rounding_shift_right(doubling_high_multiply(terms, inverse), exponent + 15)
        np.testing.assert_array_equal(byte_softmax(step, 16)(x.astype(np.int8)), plain)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_softmax_of_no_bytes(shape):
    node = Operands().given(np.zeros(shape, np.int8), Quantization.of(0.1))
    assert node.run(Op.SOFTMAX, shape, DType.INT8, Quantization.of(1 / 256, -128), beta=1.0).shape == shape
