"""The smallest part of a model that still fails."""

from collections.abc import Sequence
from dataclasses import dataclass

from delegatebench.evaluate.locating.trials import Part, Trials
from delegatebench.model import Node, Subgraph
from delegatebench.results.report import Agreement

MAX_REMOVALS = 32


@dataclass(frozen=True)
class Failing:
    part: Part
    agreement: Agreement


def smallest_failing(trials: Trials, last: int) -> Failing | None:
    """The node alone; else more and more of what leads to it, less each node that makes no difference."""
    node = trials.graph.nodes[last]

    def attempt(nodes: Sequence[Node]) -> Failing | None:
        return _if_failing(trials, trials.part(nodes, trials.results_of(node)))

    ancestry = _ancestry(trials.graph, node)
    for size in (2**power for power in range((len(ancestry) - 1).bit_length() + 1)):
        if failing := attempt(ancestry[:size]):
            break
    else:  # It takes a variable's earlier writes, or another of the cut's outputs.
        return _if_failing(trials, trials.cut(last))
    kept = ancestry[:size]
    for candidate in kept[:0:-1][:MAX_REMOVALS]:
        fewer = _ancestry(trials.graph, node, within=set(kept) - {candidate})
        if candidate in kept and (smaller := attempt(fewer)):
            kept, failing = fewer, smaller
    return failing


def _if_failing(trials: Trials, part: Part) -> Failing | None:
    found = trials.check(part)
    return Failing(part, found) if found and not found.ok else None


def _ancestry(graph: Subgraph, node: Node, within: set[Node] | None = None) -> list[Node]:
    """The node and those that it depends on, nearest first."""
    order, seen = [node], {node}
    for reader in order:
        for producer in map(graph.producer, reader.present_inputs):
            if producer and producer not in seen and (within is None or producer in within):
                seen.add(producer)
                order.append(producer)
    return order
