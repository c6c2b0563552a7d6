"""A compiler's estimate on the page. Every line says whose it is."""

from collections.abc import Iterator

from delegatebench.model.names import shortened
from delegatebench.partitioning.plan import Plan
from delegatebench.reports.blocks import Block, Facts, Heading, Line, Table
from delegatebench.reports.units import count, number, percent
from delegatebench.results.changes import undelegated_count

MOST_NODES = 5
NAME_WIDTH = 24


def blocks(plan: Plan) -> Iterator[Block]:
    if not (estimate := plan.estimate) or not plan.coverage.delegated_nodes:
        return
    milliseconds = number(1e3 * estimate.cycles / estimate.clock_hz)
    others = "".join(f"; {_kib(size)} of {name}" for name, size in estimate.other_memory_bytes.items())
    facts: list[tuple[str, Line]] = [
        ("For", f"{estimate.accelerator}, {estimate.system}, {estimate.memory_mode}"),
        ("NPU cycles", f"{estimate.cycles:,}, or {milliseconds} ms at {estimate.clock_hz / 1e6:g} MHz"),
        ("Memory", f"{_kib(estimate.sram_bytes)} of SRAM{others}"),
    ]
    if left := undelegated_count(plan):
        facts.append(("Left out", f"the time and scratch memory of {count(left, 'node')} on the CPU"))
    if estimate.has_loop:
        facts.append(("Loops", "the body of each is counted once"))
    yield Heading.of(f"{estimate.compiler}'s estimate", "not a measurement")
    yield Facts(facts)
    rows: list[list[Line]] = []
    for cost in sorted(estimate.nodes, key=lambda node: -node.cycles)[:MOST_NODES]:
        node = plan.subgraphs[cost.subgraph].nodes[cost.index]
        place = str(node.index) if cost.subgraph == plan.subgraph else f"{cost.subgraph}:{node.index}"
        if cost.cycles:
            figures = [f"{cost.cycles:,}", percent(cost.cycles / estimate.cycles), _kib(cost.sram_bytes)]
            rows.append([place, node.label, shortened(node.name, NAME_WIDTH), *figures])
    if rows:
        yield Table([">Node", "Op", "Name", ">Cycles", ">Share", ">SRAM"], rows)


def columns(plan: Plan | None) -> dict[str, object]:
    estimate = plan.estimate if plan else None
    return {
        "estimated_npu_cycles": estimate and estimate.cycles,
        "estimated_sram_bytes": estimate and estimate.sram_bytes,
        "estimate_source": estimate and estimate.origin,
    }


def _kib(size: int) -> str:
    return f"{size / 1024:,.1f} KiB"
