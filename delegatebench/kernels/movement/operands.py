"""Reading the small integer operands that say where elements go."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.model import Array, DType, Tensor

Derived = TypeVar("Derived")


def derived(context: Context, derive: Callable[..., Derived], *tensors: Tensor) -> Callable[..., Derived]:
    """`derive` as a function of the operands: done once, now, if all are constant, and otherwise per call."""
    if not all(map(context.is_constant, tensors)):
        return derive
    ready = derive(*map(context.constant, tensors))
    return lambda *_: ready


def integers(operand: Array) -> list[int]:
    values: list[int] = operand.ravel().tolist()
    return values


def resolve_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank


def check_indices(indices: Array, extent: int) -> None:
    """numpy would count a negative index from the end."""
    if indices.size and not (indices.min() >= 0 and indices.max() < extent):
        found = indices[(indices < 0) | (indices >= extent)][0]
        raise IndexError(f"index {found} is outside 0 to {extent - 1}")


def part_of(x: Array, *key: int | slice | None) -> Array:
    """A view, which the ellipsis keeps an array even when it is one element."""
    with_rest: Any = (*key, ...)
    view: Array = x[with_rest]
    return view


def blank(tensor: Tensor) -> int | bytes:
    """The stored value that means zero."""
    return b"" if tensor.dtype is DType.STRING else tensor.zero_point


def filled(shape: list[int], value: Any, dtype: np.dtype[Any]) -> Array:
    require_room(shape, dtype)
    return np.full(shape, value, dtype)
