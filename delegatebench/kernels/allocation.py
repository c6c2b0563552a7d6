"""Refusing a shape that would exhaust memory, before numpy tries to allocate it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

# Asking the system costs more than allocating less than this.
_ALWAYS_FITS = 16 * 2**20


def available_bytes() -> int:
    import psutil

    return psutil.virtual_memory().available


def size_text(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def require_room(shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    """For a shape that comes from a tensor's values. The extents are Python integers, which cannot wrap."""
    if shape and min(shape) < 0:
        raise ValueError(f"the shape {list(shape)} has a negative dimension")
    needed = math.prod(shape) * dtype.itemsize
    if needed > _ALWAYS_FITS and needed > (available := available_bytes()):
        raise MemoryError(
            f"{dtype}{list(shape)} needs {size_text(needed)}, and {size_text(available)} is available"
        )
