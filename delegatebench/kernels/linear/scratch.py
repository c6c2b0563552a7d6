"""Working memory, which all the layers of a session share so that it stays in cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.model import Array, Node, Subgraph

_CACHE_BYTES = 768 * 1024
_ALIGNMENT = 64
# Tensors and scratch together stay within this many bytes per element of the largest node's tensors.
_BYTES_PER_LIVE_ELEMENT = 9


def aligned_bytes(count: int) -> Array:
    """Memory that starts on a cache line, which numpy's own arrays need not."""
    memory = np.empty(count + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:count]


def _allowance(node: Node) -> int:
    live = {tensor for tensor in (*node.present_inputs, *node.outputs) if not tensor.is_constant}
    return sum(tensor.size * _BYTES_PER_LIVE_ELEMENT - tensor.nbytes for tensor in live)


class Scratch:
    def __init__(self, subgraph: Subgraph) -> None:
        # A node that reads only constants unpacks weights, which are not activations.
        nodes = [node for node in subgraph.nodes if not all(t.is_constant for t in node.present_inputs)]
        self._subgraph, self._allowance = subgraph, max(map(_allowance, nodes), default=0)
        self._expected, self._memory = 0, np.empty(0, np.uint8)

    @classmethod
    def of(cls, context: Context, needs_at_most: int = _CACHE_BYTES) -> "Scratch":
        """The subgraph's scratch, which is allocated on first use, for the neediest of those who asked."""
        key = __name__, context.subgraph.index
        scratch: Scratch | None = context.resources.get(key)
        if scratch is None or scratch._subgraph is not context.subgraph:  # New input shapes make a new one.
            scratch = context.resources[key] = cls(context.subgraph)
        scratch._expected = max(scratch._expected, min(needs_at_most, scratch._allowance, _CACHE_BYTES))
        return scratch

    def budget(self, elements: int, weights: Array) -> int:
        """Every tile reads all the weights, so large weights get tiles that are larger than the cache."""
        allowance = max(self._allowance, elements * (_BYTES_PER_LIVE_ELEMENT - 4))
        return min(allowance, max(_CACHE_BYTES, weights.nbytes))

    def bytes_at(self, start: int, count: int) -> Array:
        """Views that were handed out before the memory grew keep the old memory, and stay valid."""
        if start + count > len(self._memory):
            size = max(self._expected + 4 * _ALIGNMENT, (start + count) * 9 // 8)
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
