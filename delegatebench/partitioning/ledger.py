"""What each node of a model costs, and the share of that which a backend takes."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from delegatebench.analysis.costs import call_counts, constant_folding_nodes, node_macs, weight_tensors
from delegatebench.config.binding import Binding
from delegatebench.model import Node, Op
from delegatebench.partitioning.plan import Coverage
from delegatebench.partitioning.subsets import Step

Schedules: TypeAlias = Mapping[int, Sequence[Step]]  # Execution plans, by subgraph index.


@dataclass(frozen=True)
class Ledger:
    binding: Binding

    @cached_property
    def calls(self) -> Mapping[int, int | None]:
        """How often an inference runs each subgraph that coverage counts."""
        return call_counts(self.binding.prepared, self.binding.entry.subgraph.index)

    @cached_property
    def folding(self) -> list[frozenset[int]]:
        return [constant_folding_nodes(graph) for graph in self.binding.model.subgraphs]

    @cached_property
    def macs(self) -> list[list[int | None]]:
        """Per inference, by subgraph and node."""
        prepared = self.binding.prepared

        def cost(subgraph: int, node: Node) -> int | None:
            if node.index in self.folding[subgraph]:
                return 0
            once, calls = node_macs(prepared, subgraph, node), self.calls.get(subgraph, 1)
            return None if once is None or calls is None else once * calls

        return [[cost(graph.index, node) for node in graph.nodes] for graph in prepared.model.subgraphs]

    @cached_property
    def counted(self) -> list[tuple[int, int]]:
        return [
            (subgraph, node.index)
            for subgraph in self.calls
            for node in self.binding.model.subgraphs[subgraph].nodes
            if node.index not in self.folding[subgraph]
        ]

    def absorbed(self, schedules: Schedules) -> dict[int, str]:
        """Decompositions that never run, because a delegate took their composites; and which delegate."""
        model, entry = self.binding.model, self.binding.entry.subgraph.index
        takers: dict[int, str] = {}
        pending = [(entry, "cpu")]
        while pending:
            subgraph, taker = pending.pop()
            if takers.get(subgraph) in ("cpu", taker) or (subgraph in takers and taker != "cpu"):
                continue
            takers[subgraph] = taker
            owners = {index: step.backend for step in schedules.get(subgraph, ()) for index in step.nodes}
            for node in model.subgraphs[subgraph].nodes:
                owner = owners.get(node.index, "cpu") if node.op is Op.STABLEHLO_COMPOSITE else "cpu"
                pending.extend(
                    (called, owner if taker == "cpu" else taker) for called in node.called_subgraphs
                )
        return {subgraph: taker for subgraph, taker in takers.items() if taker != "cpu"}

    def left_behind(self, schedules: Schedules) -> list[tuple[int, int]]:
        """The nodes that the backend does not run, in every signature: the runtime prepares them all."""
        model, backend = self.binding.model, self.binding.config.backend
        owners = {
            (subgraph, index): step.backend
            for subgraph, steps in schedules.items()
            for step in steps
            for index in step.nodes
        }
        # A decomposition is judged by the composites that call it.
        decompositions = {
            inner.index
            for graph in model.subgraphs
            for node in graph.nodes
            if node.composite
            for called in node.called_subgraphs
            for inner in model.reachable_from(called)
        }
        return [
            (graph.index, node.index)
            for graph in model.subgraphs
            if graph.index not in decompositions and not graph.name.startswith("VALIDATION:")
            for node in graph.nodes
            if owners.get((graph.index, node.index), backend) != backend
        ]

    def coverage(self, taken: Set[tuple[int, int]], partitions: int) -> Coverage:
        """By nodes and MACs. Advice calls this often, so bytes are counted apart."""
        costs = [(self.macs[subgraph][index], (subgraph, index) in taken) for subgraph, index in self.counted]
        delegated = sum(is_taken for _, is_taken in costs)
        unknown = sum(macs is None for macs, _ in costs)
        known = _share([(macs, is_taken) for macs, is_taken in costs if macs is not None])
        nodes = delegated / len(costs) if costs else None
        return Coverage(
            nodes=nodes,
            macs=nodes if nodes in (0, 1) else None if unknown else known,
            delegated_nodes=delegated,
            total_nodes=len(costs),
            partitions=partitions,
            unknown_cost_nodes=unknown,
            known_macs=known,
        )

    def weight_share(self, taken: Set[tuple[int, int]]) -> float | None:
        """A buffer counts once, and as delegated only if every node that reads it is."""
        buffers: dict[int, tuple[int, bool]] = {}
        for subgraph, index in self.counted:
            graph = self.binding.model.subgraphs[subgraph]
            for tensor in weight_tensors(graph, graph.nodes[index]):
                size, so_far = buffers.get(id(tensor.data), (len(tensor.data or b""), True))
                buffers[id(tensor.data)] = size, so_far and (subgraph, index) in taken
        return _share(buffers.values())


def _share(amounts: Collection[tuple[int, bool]]) -> float | None:
    total = sum(amount for amount, _ in amounts)
    return sum(amount for amount, is_taken in amounts if is_taken) / total if total else None
