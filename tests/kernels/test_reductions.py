import numpy as np
import pytest

from delegatebench import DelegateBenchError
from delegatebench.model import DType, Op
from tests.support.single_ops import QUANTIZED, Operands, pick, random_quantization, random_shape, trials

WIDE = [DType.FLOAT32, DType.INT32, DType.INT64]
TYPES = {
    **dict.fromkeys([Op.MEAN, Op.SUM, Op.REDUCE_MAX, Op.REDUCE_MIN], WIDE + QUANTIZED),
    Op.REDUCE_PROD: [*WIDE, DType.INT8, DType.INT16],
    Op.REDUCE_ANY: [DType.BOOL],
    Op.REDUCE_ALL: [DType.BOOL],
}


@pytest.mark.parametrize(("op", "dtype"), [(op, t) for op, types in TYPES.items() for t in types], ids=str)
def test_reductions(op, dtype):
    """Axes come in any order, negative and repeated, as constants or not."""
    for rng in trials(12):
        is_product = op is Op.REDUCE_PROD
        shape = random_shape(rng, 1, *((3, 3) if is_product else (5, 6)))
        source = random_quantization(rng, dtype, (0.5, 3) if is_product else (0.5, 30))
        output = source if op in (Op.REDUCE_MAX, Op.REDUCE_MIN) else random_quantization(rng, dtype)
        axes = rng.integers(-len(shape), len(shape), rng.integers(1, len(shape) + 2))
        node = Operands(rng).random(shape, dtype, source).indices(axes, constant=rng.random() < 0.7)
        node.check(op, (), dtype, output, keep_dims=pick(rng, [False, True]), tolerance=1e-4)


@pytest.mark.parametrize("dtype", QUANTIZED, ids=str)
@pytest.mark.parametrize("side", [7, 16, 17, 300])
def test_means_over_images_on_both_sides_of_what_float32_holds(dtype, side):
    rng = np.random.default_rng(side)
    limit = np.iinfo(dtype.numpy).max // (4 if side > 100 and dtype is DType.INT16 else 1)
    values = rng.integers(limit - 9, limit, (1, side, side, 3), endpoint=True).astype(dtype.numpy)
    node = Operands().given(values, random_quantization(rng, dtype)).indices([1, 2])
    node.check(Op.MEAN, (1, 3))


@pytest.mark.parametrize("op", [Op.MEAN, Op.SUM, Op.REDUCE_PROD, Op.REDUCE_MAX, Op.REDUCE_MIN], ids=str)
@pytest.mark.parametrize(("shape", "axes"), [((2, 0, 3), [1]), ((2, 0), [0]), ((), [0]), ((2, 3), [])])
def test_nothing_to_reduce(op, shape, axes):
    Operands().given(np.full(shape, 2, np.float32)).indices(axes).check(op, ())


@pytest.mark.parametrize("op", [Op.REDUCE_MAX, Op.REDUCE_MIN, Op.ARG_MAX, Op.ARG_MIN], ids=str)
def test_nan_is_passed_over(op):
    values = np.float32(
        [[np.nan, 1, 2], [3, np.nan, -1], [np.nan, np.nan, np.nan], [np.nan, -np.inf, -np.inf]]
    )
    node = Operands().given(values).indices([1])
    if op in (Op.ARG_MAX, Op.ARG_MIN):
        node.check(op, (4,), DType.INT32, output_type=DType.INT32)
    else:
        node.check(op, (4,))


@pytest.mark.parametrize("op", [Op.ARG_MAX, Op.ARG_MIN], ids=str)
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT8, DType.UINT8, DType.INT32, DType.BOOL], ids=str)
def test_the_first_extreme_wins(op, dtype):
    for rng in trials(6):
        shape, output = random_shape(rng, 1, 3, 40), pick(rng, [DType.INT32, DType.INT64])
        node = Operands().given(rng.integers(0, 5, shape).astype(dtype.numpy))
        node.indices([rng.integers(-len(shape), len(shape))]).check(op, (), output, output_type=output)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_cumsum(dtype):
    for rng in trials(10):
        shape = random_shape(rng, 1)
        node = Operands(rng).random(shape, dtype).indices(rng.integers(-len(shape), len(shape)))
        node.check(Op.CUMSUM, exclusive=pick(rng, [False, True]), reverse=pick(rng, [False, True]))


@pytest.mark.parametrize("op", [Op.SUM, Op.ARG_MAX, Op.CUMSUM], ids=str)
def test_an_axis_out_of_range_is_an_error(op):
    with pytest.raises(DelegateBenchError, match="axis 2 is outside a tensor of rank 2"):
        Operands().given(np.ones((2, 2), np.float32)).indices([2], constant=False).run(op)
