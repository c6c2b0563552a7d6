"""Matrix products, in the pieces that BLAS does best.

With AVX-512, OpenBLAS multiplies small matrices where they lie, and repacks both operands of larger ones.
For the thin products of mobile networks, several small calls beat one large call by about a third.
"""

from collections.abc import Callable

import numpy as np

from delegatebench.kernels import host
from delegatebench.kernels.linear.tiles import VECTOR, blocks
from delegatebench.model import Array

_SMALL_MACS = 10**6
_PANEL = 4 * VECTOR  # The columns that a small kernel holds in registers.
_DEEPEST = 700
_MOST_WEIGHTS = 2**17
_MOST_PLANAR_WEIGHTS = 5200


def _pieces(weights: Array, out: Array, planar: bool) -> list[tuple[slice, slice]]:
    """The rows and columns of each call's part of `out`; none where one call is best."""
    depth, (height, width) = weights.shape[-2], out.shape[-2:]
    if out.ndim > 2 or height == 1 or out.size * depth <= _SMALL_MACS or not host.prefers_small_products():
        return []
    if depth > _DEEPEST or weights.size > (_MOST_PLANAR_WEIGHTS if planar else _MOST_WEIGHTS):
        return []
    widest = min(width, max(_PANEL, _SMALL_MACS // (height * depth)))
    return [
        (rows, columns)
        for (columns,) in blocks((width,), widest, _PANEL)
        for (rows,) in blocks((height,), _SMALL_MACS // (depth * (columns.stop - columns.start)))
    ]


def multiplier(weights: Array, sums: Array, planar: bool) -> Callable[[Array], object]:
    """A function that puts `rows @ weights` into `sums`. Planar sums are computed transposed."""
    matmul, out = np.matmul, sums.swapaxes(-1, -2) if planar else sums
    pieces = _pieces(weights, out, planar)
    if planar:
        left = weights.swapaxes(-1, -2)
        if not pieces:
            return lambda rows: matmul(left, rows.swapaxes(-1, -2), out)
        calls = [(left[down], across, out[down, across]) for down, across in pieces]
        return lambda rows: [matmul(some, rows[pixels].T, part) for some, pixels, part in calls]
    if not pieces:
        return lambda rows: matmul(rows, weights, out)
    calls = [(weights[:, across], down, out[down, across]) for down, across in pieces]
    return lambda rows: [matmul(rows[pixels], some, part) for some, pixels, part in calls]
