"""The nodes that one tensor's range concerns."""

from collections.abc import Collection, Iterator

from delegatebench.analysis.op_groups import PADS, RESIZES, VIEWS
from delegatebench.model import Node, Op, Subgraph, Tensor

# They pass values on, so a quantizer gives their outputs the range of their inputs.
SCALE_KEEPERS = VIEWS | {Op.TRANSPOSE, Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D, Op.SLICE, Op.STRIDED_SLICE}
_MOVERS = SCALE_KEEPERS | {*PADS, *RESIZES, Op.SPLIT, Op.UNPACK, Op.GATHER, Op.GATHER_ND, Op.BROADCAST_TO}
_JOINS = frozenset({Op.CONCATENATION, Op.PACK, Op.SELECT, Op.SELECT_V2, Op.MAXIMUM, Op.MINIMUM})
_CARRY_MASKS = _MOVERS | _JOINS | {Op.ADD, Op.SUB, Op.MUL, Op.TILE, Op.QUANTIZE, Op.DEQUANTIZE}
_ROOTS = (Op.RSQRT, Op.SQRT)
_CARRY_VARIANCE = VIEWS | {Op.ADD, Op.QUANTIZE, Op.DEQUANTIZE}
_SUM_SQUARES = _CARRY_VARIANCE | {Op.MEAN, Op.SUM}
_LONGEST_PATH = 8


def holders(graph: Subgraph, tensor: Tensor) -> list[Node]:
    """Its producer, and all that read its values. While any of them is quantized, the values are rounded."""
    producer = graph.producer(tensor)
    nodes = [*([producer] if producer else []), *_readers(graph, tensor, _MOVERS | _JOINS)]
    return list(dict.fromkeys([*nodes, *_variance_nodes(graph, tensor)]))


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


def to_softmax(graph: Subgraph, tensor: Tensor) -> list[Node]:
    """The nodes that carry a mask to a softmax, with that softmax. Empty if it could not be a mask."""
    return _paths(graph, tensor, {Op.SOFTMAX}, _CARRY_MASKS, _LONGEST_PATH)


def is_variance(graph: Subgraph, tensor: Tensor) -> bool:
    """Whether a norm takes its root, to divide by: then its small values matter as much as its large ones."""
    return bool(_paths(graph, tensor, _ROOTS, _CARRY_VARIANCE, _LONGEST_PATH))


def _variance_nodes(graph: Subgraph, tensor: Tensor) -> list[Node]:
    """All from a norm's squares to its root, if the tensor lies between them."""
    while (node := graph.producer(tensor)) and node.op in _SUM_SQUARES:
        source = next((each for each in node.present_inputs if not each.is_constant), None)
        if source is None or not _paths(graph, tensor, _ROOTS, _SUM_SQUARES, _LONGEST_PATH):
            break
        tensor = source
    onward = _paths(graph, tensor, _ROOTS, _SUM_SQUARES, _LONGEST_PATH)
    return [node, *onward] if node and onward else onward


def _paths(
    graph: Subgraph, tensor: Tensor, ends: Collection[Op], through: Collection[Op], steps: int
) -> list[Node]:
    found = []
    for node in graph.consumers(tensor) if steps else ():
        if node.op in ends:
            found.append(node)
        elif node.op in through and (onward := _paths(graph, node.output, ends, through, steps - 1)):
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
