"""Which of a subgraph's nodes each op of Vela's output stands for. A position is such an op's index."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from delegatebench.backends.compiler import CompiledStep
from delegatebench.backends.tags import producer_named, tensor_named
from delegatebench.errors import EngineError
from delegatebench.model import Node, Op, Subgraph
from delegatebench.model.compiled import is_compiled

from .vela import NpuOperation


@dataclass(frozen=True)
class NpuSchedule:
    steps: list[CompiledStep]
    removed: set[int]  # Nodes that Vela folds away, and that fit in no partition. Each is a step alone.


def read_schedule(graph: Subgraph, compiled: Subgraph, rows: Sequence[NpuOperation]) -> NpuSchedule:
    """Vela may spread one node over several partitions. It is listed in the first that has its inputs."""
    on_cpu, partitions = _match(graph, compiled)
    working = _working_on(rows, on_cpu, partitions)
    deadlines = _deadlines(graph, on_cpu)
    # A removed node comes just after the op whose position it has.
    places = {index: (position, -1) for index, position in on_cpu.items()}
    # Vela may put an initializer after the first read of its variables. We keep the file's meaning.
    places |= {node.index: (-1, node.index) for node in graph.nodes if node.op is Op.CALL_ONCE}
    removed: set[int] = set()
    for node in (node for node in graph.nodes if node.index not in on_cpu):
        sources = filter(None, map(graph.producer, node.present_inputs))
        earliest = max((places.get(source.index, (-1, -1)) for source in sources), default=(-1, -1))
        fitting = [each for each in partitions if earliest <= (each, -1) and each <= deadlines[node.index]]
        own = working.get(node.index, [])
        if choices := [each for each in own if each in fitting] or fitting or own:
            places[node.index] = choices[0], -1
        else:
            places[node.index] = earliest[0], node.index
            removed.add(node.index)
    members: dict[tuple[int, int], list[int]] = {}
    for index, place in sorted(places.items()):
        members.setdefault(place, []).append(index)
    steps = [
        CompiledStep(tuple(nodes), nodes[0] not in on_cpu and nodes[0] not in removed)
        for _, nodes in sorted(members.items())
    ]
    return NpuSchedule(steps, removed)


def _match(graph: Subgraph, compiled: Subgraph) -> tuple[dict[int, int], list[int]]:
    """The position of each node that Vela passed through, and those of the partitions."""
    on_cpu: dict[int, int] = {}
    partitions = []
    for op in compiled.nodes:
        alike = (node for node in _candidates(op, graph) if node.kind == op.kind and node.index not in on_cpu)
        if node := next(alike, None):
            on_cpu[node.index] = op.index
        elif is_compiled(op):
            partitions.append(op.index)
        else:
            raise EngineError(f"Vela's output has a {op.label} that matches no node of the model.")
    return on_cpu, partitions


def _candidates(op: Node, graph: Subgraph) -> list[Node]:
    """An op is known by what it writes, or else by what it reads first."""
    if op.outputs:
        return [node for tensor in op.outputs if (node := producer_named(tensor.name, graph))]
    source = [tensor_named(tensor.name, graph) for tensor in op.present_inputs[:1]]
    return [node for node in graph.nodes if not node.outputs and source == list(node.present_inputs[:1])]


def _working_on(
    rows: Sequence[NpuOperation], on_cpu: Mapping[int, int], partitions: Sequence[int]
) -> dict[int, list[int]]:
    """The partition of each of a node's operations: the first after the CPU node that precedes it."""
    working: dict[int, list[int]] = {}
    current = min(partitions, default=None)
    for row in rows:
        if row.node is None:
            continue
        if row.node in on_cpu:
            current = next((each for each in partitions if each > on_cpu[row.node]), None)
        elif current is not None:
            working.setdefault(row.node, []).append(current)
    return working


def _deadlines(graph: Subgraph, on_cpu: Mapping[int, int]) -> dict[int, float]:
    """The position of the first CPU node that depends on each node."""
    deadlines: dict[int, float] = {}
    for node in reversed(graph.nodes):
        readers = (reader.index for tensor in node.outputs for reader in graph.consumers(tensor))
        waiting = (on_cpu.get(reader, deadlines.get(reader, math.inf)) for reader in readers)
        deadlines[node.index] = min(waiting, default=math.inf)
    return deadlines
