"""What firmware needs to run a model: its arena, its op resolver, and the nodes without a fast kernel."""

from collections import Counter
from collections.abc import Iterator

from delegatebench.backends.estimate import Estimate, Firmware
from delegatebench.model.names import shortened
from delegatebench.partitioning.plan import Plan
from delegatebench.reports.blocks import Block, Facts, Heading, Line, Listing, Table
from delegatebench.reports.units import percent

MOST_TENSORS = MOST_OPS = 5
NAME_WIDTH = 36


def blocks(plan: Plan, estimate: Estimate, firmware: Firmware) -> Iterator[Block]:
    arena, head = estimate.arena_bytes or 0, firmware.head_bytes
    facts: list[tuple[str, Line]] = [
        ("Smallest", f"{arena:,} bytes ({arena / 1024:,.1f} KiB)"),
        ("Of that", f"{head:,} for activations and scratch; {arena - head:,} for state and bookkeeping"),
        ("On a board", "32-bit pointers need less, and CMSIS-NN adds scratch buffers"),
    ]
    if peak := firmware.peak:
        where = "" if peak.subgraph == plan.subgraph else f" of subgraph {peak.subgraph}"
        label = plan.subgraphs[peak.subgraph].nodes[peak.node].label
        facts.append(("Peak", f"{peak.live_bytes:,} bytes of tensors, at node {peak.node} ({label}){where}"))
    yield Heading.of("Arena", f"on {estimate.accelerator}, with {estimate.system}")
    yield Facts(facts)
    if peak:
        rows = [[shortened(t.name, NAME_WIDTH), t.type, f"{t.size_bytes:,}"] for t in peak.tensors]
        yield Table(["Tensor at the peak", "Type", ">Bytes"], rows, most=MOST_TENSORS)
    yield Heading.of("CMSIS-NN", "from its kernels' source")
    yield Facts(list(_cmsis_nn(plan, firmware)))
    yield Heading("Op resolver")
    yield Listing(firmware.resolver)


def _cmsis_nn(plan: Plan, firmware: Firmware) -> Iterator[tuple[str, Line]]:
    nodes, fast = plan.counted_nodes(), set(firmware.cmsis_nn_nodes)
    others = [node for subgraph, node in nodes if (subgraph, node.index) not in fast]
    text = f"{len(nodes) - len(others)} of {len(nodes)} nodes"
    if (total := sum(node.macs or 0 for _, node in nodes)) and not plan.coverage.unknown_cost_nodes:
        text += f", {percent(1 - sum(node.macs or 0 for node in others) / total)} of MACs"
    yield "Fast path", text
    if ops := Counter(node.label for node in sorted(others, key=lambda node: -(node.macs or 0))):
        named = [f"{count} {op}" for op, count in ops.items()]
        yield "Without", ", ".join(named[:MOST_OPS] + ["..."] * (len(named) > MOST_OPS))
