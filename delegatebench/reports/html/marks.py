"""The nodes that a command blames, for the graph to mark."""

from collections.abc import Iterator
from typing import NamedTuple

from delegatebench.reports.html.entries import PageEntry
from delegatebench.results.changes import Changes
from delegatebench.results.compare import CompareReport
from delegatebench.results.diff import DiffReport
from delegatebench.results.gate import GateReport


class Mark(NamedTuple):
    subgraph: int
    node: int
    flag: str  # A few words, beside the node.
    text: str  # For the panel.


def marks_of(entry: PageEntry) -> list[Mark]:
    """The most telling comes first, and is the one that the graph opens on."""
    match entry.part:
        case DiffReport(first_divergence=first) if first:
            text = "The first divergence: the model, cut after this node, fails."
            return [Mark(first.subgraph, first.node, "first divergence", text)]
        case CompareReport(results=(_, after)) if entry.result is after:
            return list(_changed(entry.part.changes, "A"))
        case GateReport():
            return list(_gated(entry.part, entry))
    return []


def _gated(report: GateReport, entry: PageEntry) -> Iterator[Mark]:
    for result, checks in report.by_result():
        if result is entry.result and (failed := [check for check in checks if check.status == "fail"]):
            yield from _changed(result.changes or Changes(), "the baseline")
            for check in failed:
                text = f"{check.name} fails on this node."
                yield from (Mark(node.subgraph, node.index, "fails the gate", text) for node in check.nodes)


def _changed(changes: Changes, other: str) -> Iterator[Mark]:
    for change in changes.lost:
        history = f"is not in {other}" if change.before is None else f"is delegated in {other}"
        text = f"Newly left behind: this node {history}."
        yield Mark(change.node.subgraph, change.node.index, "newly left behind", text)
    for node in changes.work_nodes:
        text = f"It is among the nodes that add the most MACs to {other}."
        yield Mark(node.subgraph, node.index, "more work", text)
