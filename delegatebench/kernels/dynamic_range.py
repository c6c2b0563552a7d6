"""Quantizing float activations to int8 on the fly, as the ops with 8-bit weights and float inputs do."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias

import numpy as np

from delegatebench.kernels.fixed_point.rescale import round_half_away
from delegatebench.model import Array, Shape

Scheme: TypeAlias = Literal["exact", "symmetric", "asymmetric"]

_LOWEST, _HIGHEST = -128, 127
_forced: ContextVar[Scheme | None] = ContextVar("scheme", default=None)


@contextmanager
def quantizing(scheme: Scheme | None) -> Iterator[None]:
    """Every kernel quantizes in this way, whatever its node asks for. "exact" leaves inputs in float."""
    token = _forced.set(scheme)
    try:
        yield
    finally:
        _forced.reset(token)


def quantize_rows(rows: Array, *, asymmetric: bool, axis: Shape = (-1,)) -> tuple[Array, Array]:
    """Steps and scales, both float32, with `rows` close to `steps * scales`.

    Each row runs along `axis` and has its own scale; `scales` keeps those axes, with length 1. The steps are
    whole numbers with the row's zero point already taken off, so they lie within +-255.
    """
    match _forced.get() or ("asymmetric" if asymmetric else "symmetric"):
        case "asymmetric":
            return _asymmetric(rows, axis)
        case "symmetric":
            return _symmetric(rows, axis)
    return rows, np.ones_like(rows.sum(axis, keepdims=True))


def _rounded(values: Array) -> Array:
    """Halves away from zero, the way the runtime's vector code has it. The values are overwritten."""
    negative = values < 0
    values += np.float32(0.5)
    values -= negative
    rounded: Array = np.trunc(values, out=values)
    return rounded


def _symmetric(rows: Array, axis: Shape) -> tuple[Array, Array]:
    highest = np.float32(_HIGHEST)
    reach = np.abs(rows).max(axis, keepdims=True, initial=0)
    reach[reach == 0] = highest
    return _rounded(rows * (highest / reach)), reach / highest


def _asymmetric(rows: Array, axis: Shape) -> tuple[Array, Array]:
    low, high = rows.min(axis, keepdims=True, initial=0), rows.max(axis, keepdims=True, initial=0)
    scales = np.where(low == high, 1, (high - low).astype(np.float64) / (_HIGHEST - _LOWEST))
    below, above = low / scales, high / scales
    # The zero point is anchored at whichever end of the range loses less precision.
    anchored = np.where(-_LOWEST - below < _HIGHEST + above, _LOWEST - below, _HIGHEST - above)
    zero_points = round_half_away(anchored.clip(_LOWEST, _HIGHEST)).astype(np.float32)
    scales = scales.astype(np.float32)
    steps = _rounded(rows * (np.float32(1) / scales))
    return steps.clip(_LOWEST - zero_points, _HIGHEST - zero_points, out=steps), scales
