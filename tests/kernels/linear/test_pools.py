import numpy as np
import pytest

from delegatebench.model import DType, Op, Padding
from delegatebench.model.builder import GraphBuilder
from tests.support import plain_layers
from tests.support.layers import CLAMPS, random_image, random_quantization, random_window
from tests.support.reference import assert_matches_reference, numpy_session, random_inputs
from tests.support.single_ops import pick

TYPES = [DType.FLOAT32, DType.UINT8, DType.INT8, DType.INT16]
POOLS = [(op, dtype) for op in (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D) for dtype in TYPES]


def random_pool(rng, op, dtype, **more):
    graph, window = GraphBuilder(), random_window(rng, dilated=False)
    height, width = rng.integers(1, 8, 2).tolist()
    image = random_image(
        rng, rng.integers(1, 6), max(height, width) if window["padding"] is Padding.VALID else 1
    )
    if rng.random() < 0.2:
        height, width, window["padding"] = int(image[1]), int(image[2]), Padding.VALID
    x = graph.input(image, dtype, random_quantization(rng, dtype, 10 / 2**dtype.bits))
    y = graph.op(op, [x], (), filter_height=height, filter_width=width, **window, **more)
    return graph.model(y), (height, width), window


@pytest.mark.parametrize(("op", "dtype"), [*POOLS, (Op.L2_POOL_2D, DType.FLOAT32)], ids=str)
def test_pools_match_the_reference(op, dtype):
    rng = np.random.default_rng(1)
    for _ in range(30):
        model, _, _ = random_pool(rng, op, dtype, fused_activation_function=pick(rng, CLAMPS))
        assert_matches_reference(model, random_inputs(rng, model))


@pytest.mark.parametrize(
    ("op", "plain"),
    [(Op.MAX_POOL_2D, plain_layers.max_pool), (Op.AVERAGE_POOL_2D, plain_layers.average_pool)],
)
def test_pools_match_their_plain_form(op, plain):
    rng = np.random.default_rng(2)
    for _ in range(15):
        model, size, window = random_pool(rng, op, DType.FLOAT32)
        (x,) = random_inputs(rng, model)
        np.testing.assert_allclose(numpy_session(model).run([x])[0], plain(x, size, window), atol=1e-6)


def test_max_pool_passes_over_nan():
    graph = GraphBuilder()
    options = {"filter_height": 1, "filter_width": 2, "stride_h": 1, "stride_w": 2}
    model = graph.model(graph.op(Op.MAX_POOL_2D, [graph.input((1, 1, 4, 1))], (), **options))
    assert_matches_reference(model, [np.array([np.nan, 1, 2, np.nan], np.float32).reshape(1, 1, 4, 1)])
