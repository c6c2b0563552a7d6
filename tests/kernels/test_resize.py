import numpy as np
import pytest

from delegatebench import DelegateBenchError
from delegatebench.model import DType, Op
from tests.support.single_ops import QUANTIZED, Operands, pick, random_quantization, random_shape, trials

MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


@pytest.mark.parametrize("op", [Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST_NEIGHBOR], ids=str)
@pytest.mark.parametrize("dtype", [DType.FLOAT32, *QUANTIZED], ids=str)
def test_resize(op, dtype):
    for rng in trials(25):
        shape = (pick(rng, [1, 2]), *random_shape(rng, 2, 2, 12), pick(rng, [1, 3, 40]))
        size = pick(rng, [random_shape(rng, 2, 2, 40), (2 * shape[1], 2 * shape[2])])
        node = Operands(rng).random(shape, dtype, random_quantization(rng, dtype))
        node.indices(size, constant=rng.random() < 0.7)
        node.check(op, (shape[0], *size, shape[3]), **pick(rng, MODES))


def plain_bilinear(x, size, align_corners=False, half_pixel_centers=False):
    for axis, target in enumerate(size, start=1):
        source, ends, half = x.shape[axis], int(align_corners), half_pixel_centers / 2
        positions = (np.arange(target) + half) * (source - ends) / (target - ends) - half
        weights = np.stack([np.interp(positions, np.arange(source), unit) for unit in np.eye(source)], 1)
        x = np.moveaxis(np.tensordot(weights, x, (1, axis)), 0, axis)
    return x


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("size", [(65, 65), (10, 200), (18, 130), (9, 9)])
def test_large_enlargements_match_the_plain_form(mode, size):
    node = Operands(np.random.default_rng(0)).random((2, 9, 9, 21), DType.FLOAT32).indices(size)
    result = node.run(Op.RESIZE_BILINEAR, (2, *size, 21), **mode)
    np.testing.assert_allclose(result, plain_bilinear(node.values[0], size, **mode), atol=1e-4)


def test_a_size_beyond_memory_is_refused():
    node = Operands().given(np.ones((1, 2, 2, 1), np.float32)).indices([2**30, 2**30], constant=False)
    with pytest.raises(DelegateBenchError, match="is available"):
        node.run(Op.RESIZE_BILINEAR)


def test_a_long_integer_enlargement_stays_inside_the_image():
    node = Operands().given(np.int8([10, 20]).reshape(1, 1, 2, 1)).indices([1, 300])
    result = node.run(Op.RESIZE_BILINEAR, (1, 1, 300, 1)).ravel()
    assert (result[0], result[-1]) == (10, 20)
    assert (np.diff(result) >= 0).all()


def test_an_empty_size_is_an_error():
    node = Operands().given(np.ones((1, 2, 2, 1), np.float32)).indices([0, 4], constant=False)
    with pytest.raises(DelegateBenchError, match=r"height and width \[0, 4\]"):
        node.run(Op.RESIZE_BILINEAR)
