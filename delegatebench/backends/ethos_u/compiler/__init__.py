"""Compiling with Vela, and mapping what it did to the file's nodes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from delegatebench.backends.compiler import Compilation, CompiledStep
from delegatebench.backends.estimate import Estimate, NodeEstimate
from delegatebench.backends.options import OptionValues
from delegatebench.backends.rules import Scope, Verdict
from delegatebench.backends.tags import producer_named, tag_of, tagged, untagged
from delegatebench.errors import EngineError
from delegatebench.model import Model, Node, Subgraph
from delegatebench.model.compiled import is_compiled

from ..rules import removed, rule_for, verdict_from
from .schedule import NpuSchedule, read_schedule
from .vela import NpuOperation, Output, run_vela

_OTHER_MEMORIES = {"dram": "DRAM", "on_chip_flash": "on-chip flash", "off_chip_flash": "off-chip flash"}


def compile_model(model: Model, options: OptionValues) -> Compilation:
    offered = tagged(model)
    try:
        output = run_vela(offered, options)
    except EngineError as error:
        raise type(error)(untagged(str(error), model)) from error
    if len(output.model.subgraphs) != len(model.subgraphs):
        raise EngineError("Vela added or removed a subgraph, so its output cannot be matched with the model.")
    steps: list[list[CompiledStep]] = []
    refusals: dict[tuple[int, int], Verdict] = {}
    nodes: list[NodeEstimate] = []
    for graph in model.subgraphs:
        rows = _with_sources(_rows_of(graph.index, offered, options, output), graph)
        schedule = read_schedule(graph, output.model.subgraphs[graph.index], rows)
        steps.append(schedule.steps)
        refusals |= _refusals(Scope(model, graph, options), schedule, output.reasons)
        nodes += _node_estimates(graph, schedule, rows)
    return Compilation(steps, refusals, _estimate(output.summary, options, tuple(nodes)))


def _refusals(
    scope: Scope, schedule: NpuSchedule, reasons: Mapping[str, str]
) -> dict[tuple[int, int], Verdict]:
    graph, refusals = scope.subgraph, {}
    for node in (graph.nodes[step.nodes[0]] for step in schedule.steps if not step.is_accelerated):
        reason = reasons.get(_log_name(graph, node), "")
        verdict = verdict_from(rule_for(reason), untagged(reason, scope.model), node, scope)
        refusals[graph.index, node.index] = removed() if node.index in schedule.removed else verdict
    return refusals


def _log_name(graph: Subgraph, node: Node) -> str:
    return tag_of(graph, node.output) if node.outputs else f"placeholder-for-{node.index}-OFM"


def _rows_of(subgraph: int, model: Model, options: OptionValues, first: Output) -> Sequence[NpuOperation]:
    """Vela keeps the rows of the last subgraph only, so each other one is compiled again in that place."""
    if not any(map(is_compiled, first.model.subgraphs[subgraph].nodes)):
        return []
    is_last = subgraph == len(model.subgraphs) - 1
    return (first if is_last else run_vela(_with_last(model, subgraph), options)).rows


def _with_sources(rows: Sequence[NpuOperation], graph: Subgraph) -> list[NpuOperation]:
    """An operation without a source belongs to the node whose output it leads up to."""
    traced, following = [], None
    for row in reversed(rows):
        if row.node is None and (node := producer_named(row.output, graph)):
            following = node.index
        traced.append(row._replace(node=following) if row.node is None else row)
    return traced[::-1]


def _node_estimates(
    graph: Subgraph, schedule: NpuSchedule, rows: Sequence[NpuOperation]
) -> Iterator[NodeEstimate]:
    by_node = defaultdict(list)
    for row in rows:
        by_node[row.node].append(row)
    for index in sorted(index for step in schedule.steps if step.is_accelerated for index in step.nodes):
        yield NodeEstimate(
            subgraph=graph.index,
            index=index,
            cycles=sum(row.cycles for row in by_node[index]),
            sram_bytes=max((row.sram_bytes for row in by_node[index]), default=0),
        )


def _with_last(model: Model, subgraph: int) -> Model:
    order = sorted(model.subgraphs, key=lambda graph: graph.index == subgraph)
    moved = {graph.index: position for position, graph in enumerate(order)}
    graphs = tuple(
        replace(graph, index=moved[graph.index], nodes=tuple(n.with_callees(moved) for n in graph.nodes))
        for graph in order
    )
    return replace(model, subgraphs=graphs, signatures=())


def _estimate(summary: Mapping[str, str], options: OptionValues, nodes: tuple[NodeEstimate, ...]) -> Estimate:
    def size(memory: str) -> int:
        return round(float(summary[f"{memory}_memory_used"]) * 1024)

    return Estimate(
        compiler="Vela",
        accelerator=options["accelerator_config"],
        system=summary["system_config"],
        memory_mode=summary["memory_mode"],
        clock_hz=float(summary["core_clock"]),
        cycles=round(float(summary["cycles_total"])),
        sram_bytes=size("sram"),
        other_memory_bytes={title: size(name) for name, title in _OTHER_MEMORIES.items() if size(name)},
        nodes=nodes,
    )
