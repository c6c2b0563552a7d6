"""How much memory the numpy engine needs for a model, and how it gets it."""

from functools import cache

import numpy as np

from delegatebench.analysis.costs import constant_folding_nodes
from delegatebench.analysis.memory import peak_activation_bytes
from delegatebench.analysis.op_groups import LOOKUPS
from delegatebench.config.binding import Binding
from delegatebench.errors import MemoryLimitError
from delegatebench.kernels.allocation import available_bytes, size_text
from delegatebench.model import Node, Subgraph, Tensor

HELD_WEIGHT_BYTES = 256 * 10**6  # Unpacked. Any more are unpacked again for each call.
# Kernels accumulate in float32, whatever the tensor's own type.
_WORKING_BYTES = 4


def unpacked_bytes(node: Node, constant: Tensor) -> int:
    """What the node's kernel may hold of it."""
    if node.op in LOOKUPS:
        return constant.size if constant.dtype.bits < 8 else 0
    return constant.size * _WORKING_BYTES


def _weight_bytes(subgraph: Subgraph) -> int:
    """Constants that the engine unpacks or repacks. A table that is only indexed stays in the mapped file."""
    unpackers = constant_folding_nodes(subgraph)
    unpacked = {tensor for index in unpackers for tensor in subgraph.nodes[index].outputs}
    copied = unpacked | {t for t in subgraph.tensors if t.is_constant and (t.dtype.bits < 8 or t.sparsity)}
    packed = (
        tensor
        for node in subgraph.nodes
        if node.index not in unpackers and node.op not in LOOKUPS
        for tensor in node.present_inputs
        if tensor.is_constant or tensor in unpacked
    )
    return sum(t.size * t.dtype.numpy.itemsize for t in copied) + sum(t.size for t in packed) * _WORKING_BYTES


def required_bytes(binding: Binding) -> int:
    """An estimate: packed weights, and the peak of live activations.

    A tensor whose size depends on data counts with the file's shape; kernels check those as they meet them.
    """
    entry, *called = graphs = binding.prepared.model.reachable_from(binding.entry.subgraph.index)

    def peak(subgraph: Subgraph) -> int:
        return max(peak_activation_bytes(subgraph), peak_activation_bytes(subgraph, _WORKING_BYTES))

    nodes = (node for graph in graphs for node in graph.nodes)
    largest = max((unpacked_bytes(n, t) for n in nodes for t in n.present_inputs if t.is_constant), default=0)
    weights = min(sum(map(_weight_bytes, graphs)), HELD_WEIGHT_BYTES + 2 * largest)
    return weights + peak(entry) + max(map(peak, called), default=0)


def refuse_if_too_large(binding: Binding) -> None:
    needed, available = required_bytes(binding), available_bytes()
    if needed > available:
        raise MemoryLimitError(
            f"the numpy engine needs about {size_text(needed)} for {binding.model.source.label}, and "
            f"{size_text(available)} is available. Use smaller input shapes, or the litert engine."
        )


@cache
def reuse_freed_memory() -> None:
    """Spares each inference a page fault for every page of its activations.

    glibc hands freed blocks back to the system, unless it has seen a larger one freed, up to 32 MiB. This
    one is never touched, so it costs nothing, under any allocator.
    """
    np.empty(31 * 2**20, np.uint8)
