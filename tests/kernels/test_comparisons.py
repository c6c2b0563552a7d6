import numpy as np
import pytest

from delegatebench.model import DType, Op
from tests.support.single_ops import (
    QUANTIZED,
    Operands,
    broadcastable,
    pick,
    random_quantization,
    random_shape,
    trials,
)

COMPARISONS = [Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL]


@pytest.mark.parametrize("op", COMPARISONS, ids=str)
@pytest.mark.parametrize(
    "dtype", [DType.FLOAT32, DType.FLOAT16, DType.INT32, DType.INT64, *QUANTIZED], ids=str
)
def test_comparisons(op, dtype):
    for rng in trials(4):
        shape, node = random_shape(rng), Operands()
        for extents in (shape, broadcastable(rng, shape)):
            values = np.asarray(rng.integers(0, 12, extents)).astype(dtype.numpy)
            quantization = random_quantization(rng, dtype, (0.05, 2000))
            if quantization:
                quantization.zero_points[:] %= 8  # Keeps the two sides close enough to tie.
            node.given(values, quantization)
        node.check(op, shape, DType.BOOL)


@pytest.mark.parametrize("op", COMPARISONS[:2], ids=str)
def test_strings(op):
    words = np.array([b"a", b"", b"ab"], object)
    node = Operands().given(words, constant=True).given(words[:, None], constant=True)
    node.check(op, (3, 3), DType.BOOL)


@pytest.mark.parametrize("op", [Op.SELECT, Op.SELECT_V2], ids=str)
def test_select(op):
    for rng in trials(15):
        shape, dtype = random_shape(rng, 1), pick(rng, [DType.FLOAT32, DType.INT8, DType.INT64, DType.BOOL])
        if op is Op.SELECT:
            condition, other = pick(rng, [shape, shape[:1], ()]), shape
        else:
            condition, other = broadcastable(rng, shape), broadcastable(rng, shape)
        Operands(rng).random(condition, DType.BOOL).random(shape, dtype).random(other, dtype).check(
            op, shape, dtype
        )
