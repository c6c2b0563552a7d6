import numpy as np
import pytest

from delegatebench.kernels.quantization import dequantize, quantize
from delegatebench.model import BlockQuantization, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference, numpy_session
from tests.support.single_ops import (
    BYTES,
    QUANTIZED,
    Operands,
    all_values,
    pick,
    random_quantization,
    random_shape,
    trials,
)

F32, I8, I16, I32 = DType.FLOAT32, DType.INT8, DType.INT16, DType.INT32


def per_channel(rng, shape, zero_points):
    axis = int(rng.integers(len(shape)))
    return Quantization.of(rng.uniform(0.02, 0.3, shape[axis]), rng.integers(*zero_points, shape[axis]), axis)


@pytest.mark.parametrize("dtype", QUANTIZED, ids=str)
def test_quantize_around_every_half_step(dtype):
    for rng in trials(6):
        output = random_quantization(rng, dtype)
        halves = np.arange(-600, 600, dtype=np.float32) / 2 * output.scales
        values = np.stack([np.nextafter(halves, -99), halves, np.nextafter(halves, 99), halves * 200])
        Operands().given(values).check(Op.QUANTIZE, None, dtype, output)


@pytest.mark.parametrize("dtype", QUANTIZED, ids=str)
def test_dequantize_every_value(dtype):
    for rng in trials(3):
        Operands().given(all_values(dtype), random_quantization(rng, dtype)).check(
            Op.DEQUANTIZE, None, F32, tolerance=0
        )


@pytest.mark.parametrize("dtype", BYTES, ids=str)
def test_per_channel(dtype):
    for rng in trials(8):
        shape = random_shape(rng, 1)
        quantization = per_channel(rng, shape, (0, 100))
        Operands(rng).random(shape, F32).check(Op.QUANTIZE, None, dtype, quantization)
        Operands(rng).random(shape, dtype, quantization).check(Op.DEQUANTIZE, None, F32, tolerance=0)


@pytest.mark.parametrize(
    ("source", "target"),
    [*((s, t) for s in BYTES for t in QUANTIZED), (I16, I8), (I16, I16), (I16, I32), (I32, I8), (I32, I16)],
    ids=str,
)
def test_requantize(source, target):
    for rng in trials(4):
        values = rng.integers(-(2**17), 2**17, 999, np.int32) if source is I32 else all_values(source)
        given, wanted = (random_quantization(rng, I16 if t is I32 else t) for t in (source, target))
        Operands().given(values, given).check(Op.QUANTIZE, None, target, wanted)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [(DType.INT4, -8, 8), (DType.UINT4, 0, 16), (DType.INT2, -2, 2)]
)
def test_sub_byte_constants(dtype, low, high):
    for rng in trials(4):
        shape = random_shape(rng, 1)
        quantization = pick(rng, [Quantization.of(0.3, 1), per_channel(rng, shape, (0, 2))])
        node = Operands().given(rng.integers(low, high, shape), quantization, constant=True, dtype=dtype)
        node.check(Op.DEQUANTIZE, None, F32, tolerance=0)


@pytest.mark.parametrize("dtype", [DType.INT4, DType.UINT4], ids=str)
def test_through_four_bits(dtype):
    builder = GraphBuilder()
    narrowed = builder.op(Op.QUANTIZE, [builder.input((77,))], None, dtype, Quantization.of(0.5, 2))
    model = builder.model(builder.op(Op.DEQUANTIZE, [narrowed], None, F32))
    assert_matches_reference(model, [np.linspace(-9, 9, 77, dtype=np.float32)], tolerance=0)


def test_each_block_has_its_own_scale():
    builder = GraphBuilder()
    scales = builder.constant(np.float16([[1, 2], [0.5, 4]]))
    blocks = BlockQuantization(scales.index, -1, 2)
    weights = builder.constant([[1, 2, 3, 4], [-1, -2, -3, -4]], DType.INT4, block_quantization=blocks)
    real = builder.op(Op.DEQUANTIZE, [weights], None, F32)
    again = builder.tensor((2, 4), I8, block_quantization=blocks)
    builder.node(Op.QUANTIZE, [real], [again])
    results = numpy_session(builder.model(real, again)).run([])
    assert results[0].tolist() == [[1, 2, 6, 8], [-0.5, -1, -12, -16]]
    assert results[1].tolist() == [[1, 2, 3, 4], [-1, -2, -3, -4]]


def test_half_floats_widen():
    Operands(np.random.default_rng(0)).random((9,), DType.FLOAT16).check(
        Op.DEQUANTIZE, None, F32, tolerance=0
    )


def test_fake_quant():
    for rng in trials(10):
        options = {"min": -rng.uniform(0, 6), "max": rng.uniform(0.1, 6), "num_bits": pick(rng, [2, 8, 16])}
        Operands(rng).random((300,), F32).check(Op.FAKE_QUANT, tolerance=0, **options)


def test_the_helpers_saturate_and_keep_the_shape():
    tensor = GraphBuilder().tensor((), DType.UINT8, Quantization.of(0.5, 200))
    assert quantize(np.float32([-np.inf, -0.25, 0.25, 1e30]), tensor).tolist() == [0, 199, 201, 255]
    assert dequantize(quantize(np.array(3, np.float32), tensor), tensor).tolist() == 3
