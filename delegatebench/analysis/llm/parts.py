"""Which part of a transformer each node belongs to. The graph's structure decides, and no name does."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeAlias

from delegatebench.analysis.costs import stored_source
from delegatebench.analysis.llm.convention import Role, Stage
from delegatebench.analysis.node_labels import NodeLabels
from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Model, Node, Op, Subgraph, Tensor

Part: TypeAlias = Literal["embedding", "attention", "feed-forward", "norm", "head"]

_PROJECTIONS = (Op.FULLY_CONNECTED, Op.BATCH_MATMUL, Op.CONV_2D)
_STATISTICS = frozenset({*VIEWS, Op.ADD, Op.MEAN, Op.SUM, Op.MUL, Op.DIV, Op.SQUARE, Op.SQUARED_DIFFERENCE})


def parts_of(model: Model, stage: Stage) -> NodeLabels:
    """A composite's own nodes have its part, unless composites of several parts share them."""
    graph = stage.entry.subgraph
    own = _own_parts(graph, stage)
    callers: dict[int, set[Part]] = {}
    for node, part in own.items():
        for called in node.called_subgraphs:
            for inner in model.reachable_from(called):
                callers.setdefault(inner.index, set()).add(part)
    return {(graph.index, node.index): part for node, part in own.items()} | {
        (index, node.index): part
        for index, parts in callers.items()
        for part in parts
        for node in model.subgraphs[index].nodes
        if len(parts) == 1
    }


def _own_parts(graph: Subgraph, stage: Stage) -> dict[Node, Part]:
    """Attention is all around the cache, as far as a projection each way. Other projections feed forward."""
    projections = {node for node in graph.nodes if _is_projection(graph, node)}

    def is_plain(node: Node) -> bool:
        return node not in projections

    def writers(tensors: Iterable[Tensor]) -> Iterator[Node]:
        return filter(None, map(graph.producer, tensors))

    def readers(tensors: Iterable[Tensor]) -> Iterator[Node]:
        return (node for tensor in tensors for node in graph.consumers(tensor))

    def earlier(node: Node) -> Iterator[Node]:
        return writers(node.present_inputs)

    state = [
        *(cache.tensor for cache in stage.caches),
        *stage.inputs(Role.MASK),
        *stage.inputs(Role.LOCAL_MASK),
    ]
    core = _reach(readers(state), lambda node: readers(node.outputs), is_plain)
    logits = [] if stage.logits is None else [graph.outputs[stage.logits]]
    parts: dict[Node, Part] = dict.fromkeys(projections, "feed-forward")
    parts |= dict.fromkeys(readers([*stage.inputs(Role.TOKENS), *stage.inputs(Role.EMBEDDINGS)]), "embedding")
    parts |= dict.fromkeys(_reach(core, earlier, is_plain), "attention")
    parts |= dict.fromkeys(_reach(writers(logits), earlier, is_plain), "head")
    parts |= dict.fromkeys(_norms(graph), "norm")
    for node in graph.nodes:  # An activation or a residual sum goes with what it follows.
        sources = sorted((other for other in earlier(node) if other in parts), key=lambda other: other.index)
        if sources and node not in parts:
            parts[node] = parts[sources[-1]]
    for node in reversed(graph.nodes):  # What unpacks a weight goes with what reads it.
        if node not in parts and (
            users := [parts[other] for other in readers(node.outputs) if other in parts]
        ):
            parts[node] = users[0]
    return parts


def _is_projection(graph: Subgraph, node: Node) -> bool:
    """A product with weights, or a fused block that has some, such as a mixture of experts."""
    weights = (stored_source(graph, tensor) for tensor in node.present_inputs)
    has_matrix = any(each and sum(extent > 1 for extent in each.shape) > 1 for each in weights)
    return has_matrix and node.op in (*_PROJECTIONS, Op.STABLEHLO_COMPOSITE, Op.CUSTOM)


def _reach(
    start: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]], goes_on: Callable[[Node], bool]
) -> set[Node]:
    """It includes the nodes at which it stops."""
    found = set(start)
    pending = list(found)
    while pending:
        if goes_on(node := pending.pop()):
            fresh = set(neighbours(node)) - found
            found |= fresh
            pending += fresh
    return found


def _norms(graph: Subgraph) -> Iterator[Node]:
    for node in graph.nodes:
        if (node.composite or node.custom_code).endswith("norm") or node.op is Op.L2_NORMALIZATION:
            yield node
        elif node.op in (Op.RSQRT, Op.SQRT):
            yield from _statistic(graph, node)
            yield from _scaling(graph, node)


def _statistic(graph: Subgraph, root: Node) -> Iterator[Node]:
    """From the root back to the squaring."""
    node: Node | None = root
    while node:
        yield node
        computed = {graph.producer(tensor) for tensor in node.present_inputs if not tensor.is_constant}
        is_square = node.op in (Op.SQUARE, Op.SQUARED_DIFFERENCE) or node.inputs[:1] == node.inputs[1:]
        source = computed.pop() if len(computed) == 1 and not is_square else None
        node = source if source and source.op in _STATISTICS and source.index < node.index else None


def _scaling(graph: Subgraph, root: Node) -> Iterator[Node]:
    """From the root on: dividing by it, then the learnt scale and offset."""
    node, is_divided = root, False
    while len(readers := graph.consumers(node.output)) == 1 and readers[0].index > node.index:
        node = readers[0]
        has_constant = any(stored_source(graph, tensor) for tensor in node.present_inputs)
        if node.op not in (*VIEWS, Op.MUL, Op.DIV, Op.ADD) or (is_divided and not has_constant):
            return
        is_divided |= not has_constant
        yield node
