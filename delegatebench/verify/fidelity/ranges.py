"""The nodes that one tensor's range concerns."""

from collections.abc import Collection, Iterator

from delegatebench.analysis.op_groups import PADS, RESIZES, VIEWS
from delegatebench.model import Node, Op, Subgraph, Tensor

# They pass values on, so a quantizer gives their outputs the range of their inputs.
SCALE_KEEPERS = VIEWS | {Op.TRANSPOSE, Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D, Op.SLICE, Op.STRIDED_SLICE}
_MOVERS = SCALE_KEEPERS | {*PADS, *RESIZES, Op.SPLIT, Op.UNPACK, Op.GATHER, Op.GATHER_ND, Op.BROADCAST_TO}
_JOINS = frozenset({Op.CONCATENATION, Op.PACK, Op.SELECT, Op.SELECT_V2, Op.MAXIMUM, Op.MINIMUM})
_CARRY_MASKS = _MOVERS | _JOINS | {Op.ADD, Op.SUB, Op.MUL, Op.TILE, Op.QUANTIZE, Op.DEQUANTIZE}
_FARTHEST_SOFTMAX = 8  # Nodes from a mask.


def holders(graph: Subgraph, tensor: Tensor) -> list[Node]:
    """Its producer, and all that read its values. While any of them is quantized, the values are rounded."""
    producer = graph.producer(tensor)
    return [*([producer] if producer else []), *_readers(graph, tensor, _MOVERS | _JOINS)]


def sharers(graph: Subgraph, tensor: Tensor) -> set[Tensor]:
    """The tensors around a quantized one that had to take the same range, itself included."""
    found, pending = {tensor}, [tensor]
    while pending:
        at = pending.pop()
        for node in (graph.producer(at), *graph.consumers(at)):
            if node and node.op in _MOVERS | _JOINS:
                fresh = {t for t in (*node.present_inputs, *node.outputs) if t.scale == tensor.scale} - found
                found |= fresh
                pending += fresh
    return found


def to_softmax(graph: Subgraph, tensor: Tensor, steps: int = _FARTHEST_SOFTMAX) -> list[Node]:
    """The nodes that carry a mask to a softmax, with that softmax. None if it could not be a mask."""
    found = []
    for node in graph.consumers(tensor) if steps else ():
        if node.op is Op.SOFTMAX:
            found.append(node)
        elif node.op in _CARRY_MASKS and (onward := to_softmax(graph, node.output, steps - 1)):
            found += [node, *onward]
    return list(dict.fromkeys(found))


def _readers(graph: Subgraph, tensor: Tensor, through: Collection[Op]) -> Iterator[Node]:
    seen: set[Node] = set()
    pending = [tensor]
    while pending:
        for node in graph.consumers(pending.pop()):
            if node not in seen:
                seen.add(node)
                pending += node.outputs if node.op in through else ()
                yield node
