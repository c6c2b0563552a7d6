"""Elementwise arithmetic written down as data, for a kernel to run in place on a tile that is in cache."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from delegatebench.model import Array


class Apply(NamedTuple):
    """`function(values, *operands, out)`. An operand is 0-d, or has one entry per channel."""

    function: Callable[..., Any]
    operands: tuple[Array, ...] = ()


class Cast(NamedTuple):
    """C's conversion: floats truncate, and integers wrap."""

    dtype: np.dtype[Any]


Pass: TypeAlias = Apply | Cast


class _UfuncCatcher:
    def __array_ufunc__(self, ufunc: np.ufunc, *call: object, **options: object) -> np.ufunc:
        return ufunc


# numpy has no public name for the ufunc behind `clip`, whose wrapper costs as much as a small tensor does.
clip: np.ufunc = np.zeros(1).clip(_UfuncCatcher(), 1)  # type: ignore[call-overload]


def clamp(low: float, high: float, dtype: np.dtype[Any]) -> Apply:
    return Apply(clip, (np.array(low, dtype), np.array(high, dtype)))


def by_channel(function: Callable[..., Any], values: Array) -> Apply:
    """numpy is faster with one number than with a row of equal ones."""
    return Apply(function, (np.array(values[0]) if (values == values[0]).all() else values,))
