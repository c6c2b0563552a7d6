"""Working memory, which all the layers of a session share so that it stays in cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.model import Array, Tensor

_CACHE_BYTES = 768 * 1024
_ALIGNMENT = 64
# Tensors and scratch together stay within this many bytes per element of the largest node's tensors.
_BYTES_PER_LIVE_ELEMENT = 10


def aligned_bytes(count: int) -> Array:
    """Memory that starts on a cache line, which numpy's own arrays need not."""
    memory = np.empty(count + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:count]


class Scratch:
    def __init__(self, allowance: int) -> None:
        self._allowance = allowance
        self._memory = np.empty(0, np.uint8)

    @classmethod
    def of(cls, context: Context) -> "Scratch":
        key = cls, context.subgraph.index
        if key not in context.resources or context.resources[key][0] is not context.subgraph:

            def allowance(tensors: Sequence[Tensor]) -> int:
                live = {tensor for tensor in tensors if not tensor.is_constant}
                return sum(tensor.size * _BYTES_PER_LIVE_ELEMENT - tensor.nbytes for tensor in live)

            # A node that reads only constants unpacks weights, which are not activations.
            nodes = [n for n in context.subgraph.nodes if not all(t.is_constant for t in n.present_inputs)]
            most = max((allowance([*node.present_inputs, *node.outputs]) for node in nodes), default=0)
            context.resources[key] = context.subgraph, cls(most)
        scratch: Scratch = context.resources[key][1]
        return scratch

    def budget(self, elements: int, weights: Array) -> int:
        """The bytes that one tile may use, in a layer that reads and writes `elements`.

        Every tile reads all the weights, so large weights get tiles that are larger than the cache.
        """
        allowance = max(self._allowance, elements * (_BYTES_PER_LIVE_ELEMENT - 4))
        return min(allowance, max(_CACHE_BYTES, weights.nbytes))

    def bytes_at(self, start: int, count: int) -> Array:
        """Views that were handed out before the memory grew keep the old memory, and stay valid."""
        if start + count > len(self._memory):
            size = max(min(self._allowance, _CACHE_BYTES) + 4 * _ALIGNMENT, (start + count) * 9 // 8)
            self._memory = aligned_bytes(size)
        return self._memory[start : start + count]


@dataclass
class Frame:
    """Hands out consecutive arrays of the scratch. Two frames that start at one offset overlap."""

    scratch: Scratch
    offset: int = 0

    def take(self, shape: Sequence[int], dtype: np.dtype[Any], order: Sequence[int] | None = None) -> Array:
        """`order` lists the axes from the outermost in memory to the innermost."""
        count = math.prod(shape) * dtype.itemsize
        flat = self.scratch.bytes_at(self.offset, count).view(dtype)
        self.offset += count + -count % _ALIGNMENT
        if order is None:
            return flat.reshape(shape)
        inverse = sorted(range(len(order)), key=order.__getitem__)
        return flat.reshape([shape[axis] for axis in order]).transpose(inverse)

    def fork(self) -> "Frame":
        return Frame(self.scratch, self.offset)
