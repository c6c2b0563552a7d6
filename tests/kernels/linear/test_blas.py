import numpy as np
import pytest

from delegatebench.kernels import host
from delegatebench.kernels.linear import blas


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("sizes", [(49, 160, 200), (197, 384, 64), (3001, 27, 33), (1, 640, 128)], ids=str)
def test_a_product_in_pieces_is_the_whole_product(monkeypatch, small, planar, sizes):
    monkeypatch.setattr(host, "prefers_small_products", lambda: small)
    rng, (pixels, depth, channels) = np.random.default_rng(1), sizes
    rows, weights = (
        rng.integers(-9, 9, shape).astype(np.float32) for shape in [sizes[:2], (depth, channels)]
    )
    sums = np.full((pixels, channels), np.nan, np.float32, "F" if planar else "C")
    blas.multiplier(weights, sums, planar)(rows)
    np.testing.assert_array_equal(sums, rows @ weights)
