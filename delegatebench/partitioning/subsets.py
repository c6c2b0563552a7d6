"""The runtime's algorithm for cutting an execution plan into claimed and unclaimed subsets."""

import heapq
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TypeAlias

from delegatebench.analysis.per_model import once_per_model
from delegatebench.errors import ModelError
from delegatebench.model import DType, Model, Node, Op, Tensor
from delegatebench.model.control_edges import ControlEdges

_CONTROL_FLOW = (Op.IF, Op.WHILE, Op.CALL_ONCE)


@dataclass(frozen=True, slots=True)
class Step:
    """One entry of an execution plan: a CPU node, or a partition that a delegate has replaced."""

    backend: str
    nodes: tuple[int, ...]
    reads: frozenset[int]
    writes: frozenset[int]
    has_side_effect: bool

    @classmethod
    def of(cls, node: Node) -> "Step":
        tensors: Iterable[Tensor] = (*node.present_inputs, *node.outputs)
        return cls(
            "cpu",
            (node.index,),
            frozenset(tensor.index for tensor in node.present_inputs),
            frozenset(tensor.index for tensor in node.outputs),
            node.op in _CONTROL_FLOW or any(tensor.dtype is DType.RESOURCE for tensor in tensors),
        )

    @classmethod
    def fused(cls, backend: str, steps: Sequence["Step"]) -> "Step":
        nodes: list[int] = []
        reads, writes, has_side_effect = set[int](), set[int](), False
        for step in steps:
            nodes += step.nodes
            reads |= step.reads
            writes |= step.writes
            has_side_effect |= step.has_side_effect
        return cls(backend, tuple(nodes), frozenset(reads - writes), frozenset(writes), has_side_effect)


# From an execution plan, and which of its steps are claimed, to their positions in groups.
Cut: TypeAlias = Callable[[Sequence[Step], Sequence[bool]], list[list[int]]]


class Order:
    """Which steps of an execution plan wait for which."""

    def __init__(self, steps: Sequence[Step], control_edges: ControlEdges | None = None) -> None:
        self._steps = steps
        self._followers: list[list[int]] = [[] for _ in steps]
        self._waiting = [0] * len(steps)
        for before, after in _dependencies(steps, control_edges):
            self._followers[before].append(after)
            self._waiting[after] += 1
        self._first = [position for position, count in enumerate(self._waiting) if not count]

    def independent_subsets(self, claimed: Sequence[bool]) -> list[list[int]]:
        """Plan positions, grouped in execution order. Each subset takes all that is ready of its kind."""
        followers, waiting = self._followers, self._waiting.copy()
        ready = left, taken = list[int](), list[int]()
        for position in self._first:
            ready[claimed[position]].append(position)
        subsets: list[list[int]] = []
        while left or taken:
            queue = left if not taken or (left and left[0] < taken[0]) else taken
            subsets.append(subset := [])
            while queue:
                subset.append(position := heapq.heappop(queue))
                for follower in followers[position]:
                    waiting[follower] -= 1
                    if not waiting[follower]:
                        heapq.heappush(ready[claimed[follower]], follower)
        if any(waiting):
            stuck = next(step.nodes[0] for step, count in zip(self._steps, waiting, strict=True) if count)
            raise ModelError(f"the graph has a cycle, so node {stuck} can never run.")
        return subsets


def unbroken_runs(claimed: Sequence[bool]) -> list[list[int]]:
    """As `independent_subsets`, for a compiler plugin: LiteRT moves no node to make its partitions longer."""
    return [list(run) for _, run in groupby(range(len(claimed)), key=claimed.__getitem__)]


@once_per_model
def steps_of(model: Model) -> Sequence[Sequence[Step]]:
    """Each subgraph's execution plan before any delegate."""
    return [[Step.of(node) for node in graph.nodes] for graph in model.subgraphs]


def replace_claimed(steps: Sequence[Step], backend: str, nodes: Set[int], cut: Cut) -> list[Step]:
    """The execution plan after a delegate has taken `nodes`. Other steps may move."""
    if not nodes:
        return list(steps)
    claimed = [step.nodes[0] in nodes for step in steps]
    plan: list[Step] = []
    for subset in cut(steps, claimed):
        members = [steps[position] for position in subset]
        plan.extend([Step.fused(backend, members)] if claimed[subset[0]] else members)
    return plan


def _dependencies(steps: Sequence[Step], control_edges: ControlEdges | None) -> set[tuple[int, int]]:
    writers = {index: position for position, step in enumerate(steps) for index in step.writes}
    edges = {
        (writers[i], position) for position, step in enumerate(steps) for i in step.reads if i in writers
    }
    if control_edges is None:
        return edges.union(pairwise(position for position, step in enumerate(steps) if step.has_side_effect))
    owner = {node: position for position, step in enumerate(steps) for node in step.nodes}
    return edges.union((owner[a], owner[b]) for a, b in control_edges if owner[a] != owner[b])
