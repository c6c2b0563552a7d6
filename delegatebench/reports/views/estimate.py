"""A compiler's estimate on the page. Every line says whose it is."""

from collections.abc import Iterator

from delegatebench.backends.estimate import FIGURES, Estimate
from delegatebench.model.names import shortened
from delegatebench.partitioning.plan import Plan
from delegatebench.reports.blocks import Block, Facts, Heading, Line, Table
from delegatebench.reports.units import count, number, percent
from delegatebench.reports.views import firmware
from delegatebench.results.changes import undelegated_count

MOST_NODES = 5
NAME_WIDTH = 24


def blocks(plan: Plan) -> Iterator[Block]:
    if not (estimate := plan.estimate) or not estimate.figures or not plan.coverage.delegated_nodes:
        return
    if estimate.firmware:
        yield from firmware.blocks(plan, estimate, estimate.firmware)
        return
    facts: list[tuple[str, Line]] = [("For", ", ".join(estimate.setting)), *_figures(estimate)]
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
        if cost.cycles and estimate.cycles:
            figures = [f"{cost.cycles:,}", percent(cost.cycles / estimate.cycles), _kib(cost.sram_bytes)]
            rows.append([place, node.label, shortened(node.name, NAME_WIDTH), *figures])
    if rows:
        yield Table([">Node", "Op", "Name", ">Cycles", ">Share", ">SRAM"], rows)


def _figures(estimate: Estimate) -> Iterator[tuple[str, str]]:
    for name, value in estimate.figures.items():
        title = FIGURES[name].title
        if name == "cycles" and (clock := estimate.clock_hz):
            yield title, f"{value:,}, or {number(1e3 * value / clock)} ms at {clock / 1e6:g} MHz"
        elif name == "sram_bytes":
            others = "".join(
                f"; {_kib(size)} of {kind}" for kind, size in estimate.other_memory_bytes.items()
            )
            yield "Memory", f"{_kib(value)} of SRAM{others}"
        else:
            yield title[0].upper() + title[1:], f"{value:,} {FIGURES[name].unit}"


def columns(plan: Plan | None) -> dict[str, object]:
    estimate = plan.estimate if plan else None
    figures = {
        f"estimated_{each.column}": estimate and getattr(estimate, name) for name, each in FIGURES.items()
    }
    return {**figures, "estimate_source": estimate and estimate.origin}


def _kib(size: int) -> str:
    return f"{size / 1024:,.1f} KiB"
