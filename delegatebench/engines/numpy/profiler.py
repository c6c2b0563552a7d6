"""Time per node, taken in a pass of its own."""

import statistics
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any

from delegatebench.engines.engine import ProfileRow
from delegatebench.engines.numpy.program import KernelStep, Program
from delegatebench.model import Node
from delegatebench.partitioning.plan import Plan


@dataclass
class _Tally:
    """Nanoseconds in each inference, without those of the nodes that this one calls."""

    own: list[int]
    calls: int = 0


@dataclass
class _Stopwatch:
    runs: int
    run: int = 0
    tallies: dict[tuple[int, Node], _Tally] = field(default_factory=dict)  # In order of first use.
    attributed: int = 0

    def timed(self, subgraph: int, step: KernelStep) -> KernelStep:
        tally, invoke = _Tally([0] * self.runs), step.invoke

        def timed_invoke(*operands: Any) -> Any:
            if not tally.calls:
                self.tallies[subgraph, step.node] = tally
            tally.calls += 1
            before, started = self.attributed, perf_counter_ns()
            results = invoke(*operands)
            elapsed = perf_counter_ns() - started
            tally.own[self.run] += elapsed - (self.attributed - before)
            self.attributed = before + elapsed
            return results

        return step._replace(invoke=timed_invoke)


def profile_rows(
    programs: Collection[Program], plan: Plan, infer: Callable[[], object], runs: int
) -> list[ProfileRow]:
    """Each node's median time per inference. A node in a loop has the time and the MACs of all its trips."""
    infer()  # Initializers and cold caches are not the steady state.
    stopwatch = _Stopwatch(runs)
    plain = {program: program.steps for program in programs}
    try:
        for program, steps in plain.items():
            program.steps = [stopwatch.timed(program.subgraph.index, step) for step in steps]
        for run in range(runs):
            stopwatch.run = run
            infer()
    finally:
        for program, steps in plain.items():
            program.steps = steps

    placed = {(graph.index, node.index): node for graph in plan.subgraphs for node in graph.nodes}
    backends = {
        (graph.index, index): partition.backend
        for graph in plan.subgraphs
        for partition in graph.partitions
        for index in partition.nodes
    }
    callees = {subgraph for subgraph, _ in stopwatch.tallies}
    rows = []
    for (subgraph, node), tally in stopwatch.tallies.items():
        facts = placed[subgraph, node.index]
        macs = 0 if callees.intersection(node.called_subgraphs) else facts.macs
        rows.append(
            ProfileRow(
                subgraph=subgraph,
                nodes=(node.index,),
                op=node.op_name,
                ms=statistics.median(tally.own) / 1e6,
                backend=backends[subgraph, node.index],
                macs=macs and round(macs * tally.calls / runs),
                output=facts.output or None,
            )
        )
    return rows
