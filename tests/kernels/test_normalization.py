import numpy as np
import pytest

from delegatebench.model import DType, Op, Quantization
from tests.support.single_ops import BYTES, Operands, pick, random_quantization, random_shape, trials


@pytest.mark.parametrize("dtype", [DType.FLOAT32, *BYTES], ids=str)
def test_l2_normalization(dtype):
    output = Quantization.of(1 / 128, np.iinfo(dtype.numpy).min + 128) if dtype in BYTES else None
    for rng in trials(15):
        shape = (*random_shape(rng, 0, 3), pick(rng, [1, 2, 7, 128]))
        node = Operands(rng).random(shape, dtype, random_quantization(rng, dtype))
        node.check(Op.L2_NORMALIZATION, None, dtype, output)
    zeros = Operands().given(np.zeros((2, 3), dtype.numpy), Quantization.of(0.1) if output else None)
    zeros.check(Op.L2_NORMALIZATION, None, dtype, output)


def test_local_response_normalization():
    for rng in trials(15):
        options = {name: rng.uniform(0.1, 2) for name in ("bias", "alpha", "beta")}
        node = Operands(rng).random(random_shape(rng, 4, 4, 9), DType.FLOAT32)
        node.check(Op.LOCAL_RESPONSE_NORMALIZATION, radius=int(rng.integers(0, 12)), **options)
