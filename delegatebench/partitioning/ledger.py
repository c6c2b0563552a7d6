"""What each node of a model costs, and the share of that which a backend takes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, wraps
from itertools import compress
from typing import Any, TypeAlias, TypeVar

from delegatebench.analysis.costs import call_counts, constant_folding_nodes, node_macs, weight_tensors
from delegatebench.config.binding import Binding
from delegatebench.model import Node, Op, Subgraph
from delegatebench.partitioning.plan import Coverage
from delegatebench.partitioning.subsets import Step

Fact = TypeVar("Fact")
Schedules: TypeAlias = Mapping[int, Sequence[Step]]  # Execution plans, by subgraph index.


def _shared(derive: Callable[["Ledger"], Fact]) -> cached_property[Fact]:
    """Holds for any backend, so the ledgers of one entry at the same shapes work it out once."""

    @wraps(derive)
    def derived(ledger: "Ledger") -> Fact:
        facts = ledger.binding.prepared.facts
        if derive not in facts:
            facts[derive] = derive(ledger)
        fact: Fact = facts[derive]
        return fact

    return cached_property(derived)


@dataclass(frozen=True)
class Ledger:
    binding: Binding

    @_shared
    def calls(self) -> Mapping[int, int | None]:
        """How often an inference runs each subgraph that coverage counts."""
        return call_counts(self.binding.prepared, self.binding.entry.subgraph.index)

    @_shared
    def folding(self) -> list[frozenset[int]]:
        return [constant_folding_nodes(graph) for graph in self.binding.model.subgraphs]

    @_shared
    def macs(self) -> list[list[int | None]]:
        """Per inference, by subgraph and node."""
        prepared = self.binding.prepared

        def cost(subgraph: int, node: Node) -> int | None:
            if node.index in self.folding[subgraph]:
                return 0
            once, calls = node_macs(prepared, subgraph, node), self.calls.get(subgraph, 1)
            return None if once is None or calls is None else once * calls

        return [[cost(graph.index, node) for node in graph.nodes] for graph in prepared.model.subgraphs]

    @_shared
    def counted(self) -> list[tuple[int, int]]:
        return [
            (subgraph, node.index)
            for subgraph in self.calls
            for node in self.binding.model.subgraphs[subgraph].nodes
            if node.index not in self.folding[subgraph]
        ]

    @_shared
    def descriptions(self) -> list[list[dict[str, Any]]]:
        """By subgraph and node, the fields of its placement that say what it is."""

        def described(graph: Subgraph, node: Node) -> dict[str, Any]:
            producers = {source.index for source in map(graph.producer, node.present_inputs) if source}
            return {
                "index": node.index,
                "op": node.op_name,
                "composite": node.composite,
                "calls": node.called_subgraphs,
                "name": node.name,
                "macs": self.macs[graph.index][node.index],
                "counted": node.index not in self.folding[graph.index],
                "output": node.output.type_text if node.outputs else "",
                "producers": tuple(sorted(producers)),
            }

        graphs = self.binding.prepared.model.subgraphs
        return [[described(graph, node) for node in graph.nodes] for graph in graphs]

    @_shared
    def activation_bytes(self) -> list[list[int]]:
        """By subgraph and tensor. A constant has none, nor has one that is unpacked from it."""
        graphs = self.binding.prepared.model.subgraphs
        sizes = [[0 if t.is_constant else t.nbytes for t in graph.tensors] for graph in graphs]
        for graph in graphs:
            for tensor in (t for index in self.folding[graph.index] for t in graph.nodes[index].outputs):
                sizes[graph.index][tensor.index] = 0
        return sizes

    @_shared
    def _callers(self) -> list[list[Node]]:
        return [[n for n in graph.nodes if n.called_subgraphs] for graph in self.binding.model.subgraphs]

    @_shared
    def _costs(self) -> dict[tuple[int, int], int]:
        """Of the counted nodes whose cost is known."""
        costs = ((node, self.macs[node[0]][node[1]]) for node in self.counted)
        return {node: macs for node, macs in costs if macs is not None}

    @_shared
    def _buffers(self) -> list[tuple[int, set[tuple[int, int]]]]:
        """The size of each buffer of weights, and the counted nodes that read it."""
        buffers: dict[int, tuple[int, set[tuple[int, int]]]] = {}
        for subgraph, index in self.counted:
            graph = self.binding.model.subgraphs[subgraph]
            for tensor in weight_tensors(graph, graph.nodes[index]):
                buffers.setdefault(id(tensor.data), (len(tensor.data or b""), set()))[1].add(
                    (subgraph, index)
                )
        return list(buffers.values())

    def absorbed(self, schedules: Schedules) -> dict[int, str]:
        """Decompositions that never run, because a delegate took their composites; and which delegate."""
        entry = self.binding.entry.subgraph.index
        takers: dict[int, str] = {}
        pending = [(entry, "cpu")]
        while pending:
            subgraph, taker = pending.pop()
            if takers.get(subgraph) in ("cpu", taker) or (subgraph in takers and taker != "cpu"):
                continue
            takers[subgraph] = taker
            if not (callers := self._callers[subgraph]):
                continue
            owners = {index: step.backend for step in schedules.get(subgraph, ()) for index in step.nodes}
            for node in callers:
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
            for callers in self._callers
            for node in callers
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
        total, costs = len(self.counted), self._costs
        delegated, unknown = sum(map(taken.__contains__, self.counted)), total - len(costs)
        known = _share(costs.values(), map(taken.__contains__, costs))
        nodes = delegated / total if total else None
        return Coverage(
            nodes=nodes,
            macs=nodes if nodes in (0, 1) else None if unknown else known,
            delegated_nodes=delegated,
            total_nodes=total,
            partitions=partitions,
            unknown_cost_nodes=unknown,
            known_macs=known,
        )

    def weight_share(self, taken: Set[tuple[int, int]]) -> float | None:
        """A buffer counts once, and as delegated only if every node that reads it is."""
        return _share([size for size, _ in self._buffers], (readers <= taken for _, readers in self._buffers))


def _share(amounts: Collection[int], are_taken: Iterable[bool]) -> float | None:
    return sum(compress(amounts, are_taken)) / total if (total := sum(amounts)) else None
