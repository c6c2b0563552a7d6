"""Which of the file's nodes each partition of the tool's output holds."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from delegatebench.backends.compiler import CompiledStep
from delegatebench.backends.tags import place_named
from delegatebench.errors import EngineError
from delegatebench.model import Model, Node, Op, Subgraph

from .output import OutputOp, check_dispatches
from .tool import TITLE

NodeId = tuple[int, int]


@dataclass
class Partitioning:
    """The tool inlines a composite that the plugin refuses. Here one is taken if all of its body is."""

    model: Model
    owners: list[int] = field(default_factory=list)  # For each partition, the subgraph that runs it.
    taken: dict[NodeId, int] = field(default_factory=dict)  # With its partition.
    left: set[NodeId] = field(
        default_factory=set
    )  # A node that is in neither was inlined, or dropped unread.
    _uses: defaultdict[NodeId, deque[int]] = field(default_factory=lambda: defaultdict(deque))

    def read(self, output: list[list[OutputOp]], count: int) -> None:
        """The partitions are the output's last subgraphs."""
        first = len(output) - count
        check_dispatches(output[:first], self.model, count)
        self.left = {
            self._origin(op) for graph in output[:first] for op in graph if op.writes and not op.is_dispatch
        }
        for number, ops in enumerate(output[first:]):
            for op in ops:
                self._uses[self._origin(op)].append(number)
        owners: dict[int, int] = {}
        bodies = {each for graph in self.model.subgraphs for node in graph.nodes for each in _body_of(node)}
        for graph in (graph for graph in self.model.subgraphs if graph.index not in bodies):
            owners |= dict.fromkeys(self._place(graph), graph.index)
        if len(owners) != count:
            raise EngineError(f"a partition of {TITLE} matches no node of the model.")
        self.owners = [owners[number] for number in range(count)]

    def steps(self, graph: Subgraph) -> Iterator[CompiledStep]:
        for number, run in groupby(graph.nodes, lambda node: self.taken.get((graph.index, node.index))):
            yield CompiledStep(tuple(node.index for node in run), number is not None)

    def _place(self, graph: Subgraph) -> list[int]:
        """Returns the partitions that the subgraph's nodes are in. Composites may share one body."""
        found = []
        for node in graph.nodes:
            own = graph.index, node.index
            if self._uses[own]:
                numbers = [self._uses[own].popleft()]
                for body in _body_of(node):
                    inner = ((g.index, n.index) for g in self.model.reachable_from(body) for n in g.nodes)
                    self.taken |= dict.fromkeys(inner, numbers[0])
            elif own in self.left or not _body_of(node):
                continue
            else:
                body_graph = self.model.subgraphs[node.called_subgraphs[0]]
                numbers = self._place(body_graph)
                if not self._is_whole(body_graph):
                    found += numbers
                    continue
            found += numbers
            if numbers and own not in self.left:
                self.taken[own] = numbers[0]
        return found

    def _is_whole(self, body: Subgraph) -> bool:
        return all((body.index, node.index) in self.taken for node in body.nodes)

    def _origin(self, op: OutputOp) -> NodeId:
        for graph, tensor in filter(None, (place_named(name, self.model) for name in op.writes)):
            if node := graph.producer(tensor):
                return graph.index, node.index
        raise EngineError(f"the output of {TITLE} has an op that matches no node of the model.")


def _body_of(node: Node) -> tuple[int, ...]:
    return node.called_subgraphs if node.op is Op.STABLEHLO_COMPOSITE else ()
