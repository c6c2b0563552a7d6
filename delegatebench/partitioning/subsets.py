"""The runtime's algorithm for cutting an execution plan into claimed and unclaimed subsets."""

import heapq
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TypeAlias

from delegatebench.errors import ModelError
from delegatebench.model import DType, Node, Op, Tensor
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
        writes = frozenset(index for step in steps for index in step.writes)
        return cls(
            backend,
            tuple(index for step in steps for index in step.nodes),
            frozenset(index for step in steps for index in step.reads) - writes,
            writes,
            any(step.has_side_effect for step in steps),
        )


# From an execution plan, and which of its steps are claimed, to their positions in groups.
Cut: TypeAlias = Callable[[Sequence[Step], Sequence[bool]], list[list[int]]]


def independent_subsets(
    steps: Sequence[Step], claimed: Sequence[bool], control_edges: ControlEdges | None = None
) -> list[list[int]]:
    """Plan positions, grouped in execution order. Each subset takes all that is ready of its kind."""
    edges = _dependencies(steps, control_edges)
    followers: list[list[int]] = [[] for _ in steps]
    waiting = [0] * len(steps)
    for before, after in edges:
        followers[before].append(after)
        waiting[after] += 1
    ready: dict[bool, list[int]] = {False: [], True: []}
    for position in (position for position, count in enumerate(waiting) if not count):
        ready[claimed[position]].append(position)
    subsets: list[list[int]] = []
    while ready[False] or ready[True]:
        queue = min((queue for queue in ready.values() if queue), key=lambda queue: queue[0])
        subsets.append([])
        while queue:
            subsets[-1].append(position := heapq.heappop(queue))
            for follower in followers[position]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready[claimed[follower]], follower)
    if any(waiting):
        stuck = next(step.nodes[0] for step, count in zip(steps, waiting, strict=True) if count)
        raise ModelError(f"the graph has a cycle, so node {stuck} can never run.")
    return subsets


def unbroken_runs(claimed: Sequence[bool]) -> list[list[int]]:
    """As `independent_subsets`, for a compiler plugin: LiteRT moves no node to make its partitions longer."""
    return [list(run) for _, run in groupby(range(len(claimed)), key=claimed.__getitem__)]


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
