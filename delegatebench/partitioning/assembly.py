"""From execution plans, predicted or observed, to a Plan."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, Literal

from delegatebench.backends.rules import Reason, Violation
from delegatebench.model import Subgraph
from delegatebench.model.compiled import compiled_for, is_compiled
from delegatebench.partitioning import core_rules
from delegatebench.partitioning.ledger import Ledger, Schedules
from delegatebench.partitioning.placer import NodeId, Standing
from delegatebench.partitioning.plan import NodePlacement, Partition, Plan, SubgraphPlan
from delegatebench.partitioning.subsets import Step


def assemble_plan(
    ledger: Ledger,
    schedules: Schedules,
    standing: Callable[[int, int], Standing],
    source: Literal["predicted", "observed"],
    later_failures: Mapping[NodeId, tuple[Reason, ...]],
) -> Plan:
    binding = ledger.binding
    backend = binding.config.backend
    absorbed, accelerator = ledger.absorbed(schedules), compiled_for(binding.model)

    def final_standing(subgraph: int, index: int, taker: str | None) -> Standing:
        """What a delegate claims in a decomposition never runs once another has taken the composite."""
        if taker == backend:
            return "delegated", ()
        status, reasons = standing(subgraph, index)
        if status == "unsupported" and is_compiled(binding.model.subgraphs[subgraph].nodes[index]):
            return status, (core_rules.COMPILED.reason(Violation(f"it is for {accelerator}")),)
        if accelerator:
            reasons = tuple(replace(reason, fix=core_rules.COMPILED.fix) for reason in reasons)
        if taker and status == "delegated":
            return "dropped", (core_rules.BYPASSED.reason(Violation(f"{taker} takes it")),)
        return status, reasons

    subgraphs, boundary_bytes, partitions = [], 0, 0
    for graph in binding.prepared.model.subgraphs:
        taker = absorbed.get(graph.index)
        nodes = tuple(
            _node_placement(
                description,
                final_standing(graph.index, index, taker),
                later_failures.get((graph.index, index), ()),
            )
            for index, description in enumerate(ledger.descriptions[graph.index])
        )
        groups = partitions_of(graph, schedules, taker)
        is_ours = [
            group.backend == backend and nodes[group.nodes[0]].status == "delegated" for group in groups
        ]
        traffic = _Traffic(ledger, graph.index, groups)
        if graph.index in ledger.calls and not taker:
            partitions += sum(is_ours)
            boundary_bytes += traffic.crossing(is_ours)
        subgraphs.append(
            SubgraphPlan(
                index=graph.index,
                name=graph.name,
                counted=graph.index in ledger.calls,
                partitions=tuple(traffic.partition(position) for position in range(len(groups))),
                nodes=nodes,
            )
        )
    taken = {
        (graph.index, node.index) for graph in subgraphs for node in graph.nodes if node.status == "delegated"
    }
    figures = {"weight_bytes": ledger.weight_share(taken), "boundary_bytes": boundary_bytes}
    if accelerator:  # Nearly all of the work is hidden, so a share of the rest would mislead.
        figures |= dict.fromkeys(("macs", "known_macs", "weight_bytes"))
    return Plan(
        backend=backend,
        source=source,
        subgraph=binding.entry.subgraph.index,
        coverage=ledger.coverage(taken, partitions).model_copy(update=figures),
        subgraphs=tuple(subgraphs),
    )


def describe_nodes(ledger: Ledger, nodes: Sequence[NodeId], most: int = 3) -> str:
    """A few nodes by index, op and name, for a warning."""
    entry, graphs = ledger.binding.entry.subgraph.index, ledger.binding.model.subgraphs
    named = [
        f"{graphs[s].nodes[index]}{'' if s == entry else f' of subgraph {s}'}" for s, index in nodes[:most]
    ]
    return ", ".join(named) + (f" and {len(nodes) - most} more" if len(nodes) > most else "")


def _node_placement(
    description: Mapping[str, Any], standing: Standing, later_failures: tuple[Reason, ...]
) -> NodePlacement:
    return NodePlacement(
        **description, status=standing[0], reasons=standing[1], later_failures=later_failures
    )


def partitions_of(graph: Subgraph, schedules: Schedules, taker: str | None) -> list[Step]:
    """Consecutive CPU nodes become one; a delegate's stay apart. `taker` has the composite that calls it."""
    steps = schedules.get(graph.index) or [Step.of(node) for node in graph.nodes]
    if taker and steps:
        steps = [Step.fused(taker, steps)]
    groups: list[Step] = []
    for backend, run in groupby(steps, key=lambda step: step.backend):
        members = list(run)
        groups.extend([Step.fused(backend, members)] if backend == "cpu" else members)
    return groups


class _Traffic:
    """The activations that pass between one subgraph's partitions."""

    def __init__(self, ledger: Ledger, subgraph: int, groups: Sequence[Step]) -> None:
        graph = ledger.binding.prepared.model.subgraphs[subgraph]
        self.groups, self.macs = groups, ledger.macs[subgraph]
        self.sizes = ledger.activation_bytes[subgraph]
        self.results = {tensor.index for tensor in graph.outputs}
        self.readers = defaultdict(list)
        for position, group in enumerate(groups):
            for tensor in group.reads:
                self.readers[tensor].append(position)

    def partition(self, position: int) -> Partition:
        group = self.groups[position]
        costs = [cost for index in group.nodes if (cost := self.macs[index]) is not None]
        return Partition(
            backend=group.backend,
            nodes=group.nodes,
            macs=sum(costs) if len(costs) == len(group.nodes) else None,
            input_bytes=self._bytes(group.reads),
            output_bytes=self._bytes(t for t in group.writes if t in self.readers or t in self.results),
        )

    def crossing(self, is_ours: Sequence[bool]) -> int:
        return self._bytes(
            tensor
            for group, ours in zip(self.groups, is_ours, strict=True)
            for tensor in group.writes
            if any(ours or is_ours[reader] for reader in self.readers.get(tensor, ()))
        )

    def _bytes(self, indices: Iterable[int]) -> int:
        return sum(map(self.sizes.__getitem__, indices))
