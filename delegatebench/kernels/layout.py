"""Giving numpy long runs of memory, along which alone it is fast.

Arrays are always indexed channels-last. In memory, a wide feature map is *planar*, one channel after
another; a narrow one is interleaved, as in the runtime.
"""

import contextvars
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from delegatebench.kernels import host
from delegatebench.model import Array, Shape

Planned = TypeVar("Planned")

SHORT_BUFFER = 512
# Planar depthwise layers are many small products, which need longer rows where BLAS repacks each one.
_PLANAR_FROM_WIDTH, _PLANAR_FROM_WIDTH_IF_REPACKED = 24, 50
_MOST_SPREAD_BYTES = 32 * 1024
_MOST_PLANS = 8
_HAS_LOCAL_SETTINGS = not np.__version__.startswith("1.")  # Before numpy 2, they reach the whole thread.


def is_wide(shape: Shape) -> bool:
    """Whether a feature map of this shape is best kept planar."""
    least = _PLANAR_FROM_WIDTH if host.prefers_small_products() else _PLANAR_FROM_WIDTH_IF_REPACKED
    return len(shape) > 3 and shape[-2] >= least


def memory_order(rank: int, planar: bool) -> Shape | None:
    return (rank - 1, *range(rank - 1)) if planar else None


def in_memory_order(function: Callable[[Array], Array], x: Array) -> Array:
    """For an elementwise function that would otherwise interleave a planar map."""
    if x.ndim != 4 or x.flags.c_contiguous:
        return function(x)
    return function(x.transpose(3, 0, 1, 2)).transpose(1, 2, 3, 0)


def per_layout(plan: Callable[[Array], Callable[[Array], Planned]]) -> Callable[[Array], Planned]:
    """Runs what `plan` made for the first array of the same shape and strides."""
    plans: dict[Hashable, Callable[[Array], Planned]] = {}

    def run(x: Array) -> Planned:
        key = x.shape, x.strides
        if (planned := plans.get(key)) is None:
            if len(plans) == _MOST_PLANS:
                plans.clear()
            planned = plans[key] = plan(x)
        return planned(x)

    return run


def with_short_buffers(call: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a ufunc walk long rows where they lie, instead of copying them to its buffers."""
    settings = contextvars.Context()
    if _HAS_LOCAL_SETTINGS:
        settings.run(np.setbufsize, SHORT_BUFFER)
        settings.run(np.seterr, all="ignore")
    return partial(settings.run, call)


def has_long_planes(x: Array) -> bool:
    return x.ndim > 1 and not x.flags.c_contiguous and x.size >= SHORT_BUFFER * x.shape[-1]


def is_by_channel(operand: Shape, shape: Shape) -> bool:
    return 0 < len(operand) <= len(shape) and operand[-1] == shape[-1] > 1 and set(operand[:-1]) <= {1}


def spread(operand: Array, like: Array) -> Array:
    """One value per channel, repeated as far as that is cheaper than broadcasting it against `like`."""
    if not is_by_channel(operand.shape, like.shape) or operand.size == like.size:
        return operand
    if like.size * operand.itemsize <= _MOST_SPREAD_BYTES:
        repeated = np.empty_like(like, operand.dtype)
    elif like.ndim > 2 and like.flags.c_contiguous and like[0, 0].nbytes <= _MOST_SPREAD_BYTES:
        repeated = np.empty(like.shape[-2:], operand.dtype)
    else:
        return operand
    repeated[...] = operand.ravel()
    return repeated


def against(function: Callable[[Array, Array], Array], constant: Array) -> Callable[[Array], Array]:
    """`function(x, constant)`, which broadcasts."""

    def plan(like: Array) -> Callable[[Array], Array]:
        operand = spread(constant, like)
        call = with_short_buffers(function) if has_long_planes(like) else function
        return lambda x: call(x, operand)

    return per_layout(plan)
