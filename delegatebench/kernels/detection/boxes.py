"""Comparing boxes, which are rows of (top, left, bottom, right)."""

from dataclasses import dataclass, field

import numpy as np

from delegatebench.model import Array


@dataclass(order=True, slots=True)
class HeapEntry:
    """Ordered by `key` alone. heapq sifts as libstdc++ does, so ties then fall as in the runtime."""

    key: float
    index: int = field(compare=False)


def overlaps(rows: Array, columns: Array) -> Array:
    """Intersection over union of every pair; 0 where a box has no area."""
    top, left, bottom, right = rows.T[:, :, None]
    other_top, other_left, other_bottom, other_right = np.ascontiguousarray(columns.T)
    height = np.maximum(np.minimum(bottom, other_bottom) - np.maximum(top, other_top), 0)
    width = np.maximum(np.minimum(right, other_right) - np.maximum(left, other_left), 0)
    shared = height * width
    union = (bottom - top) * (right - left) + (other_bottom - other_top) * (other_right - other_left) - shared
    ratio: Array = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return ratio
