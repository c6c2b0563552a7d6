"""The nodes that a command blames or changed, for the graph to mark."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from delegatebench.reports.blocks import NodeId
from delegatebench.reports.html.entries import PageEntry
from delegatebench.reports.lineage import Lineage
from delegatebench.results.accuracy import AccuracyReport
from delegatebench.results.changes import Changes
from delegatebench.results.compare import CompareReport
from delegatebench.results.diff import DiffReport
from delegatebench.results.fix import FixReport, UsedRewrite
from delegatebench.results.gate import GateReport


class Mark(NamedTuple):
    subgraph: int
    node: int
    flag: str  # A few words, beside the node.
    text: str  # For the panel.
    kind: Literal["blamed", "removed", "added", "rewritten"] = "blamed"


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
        case AccuracyReport(layers=(worst, *_)) if worst.fix:
            return [Mark(worst.subgraph, worst.node, "worst layer", worst.message or "")]
        case FixReport(is_changed=True):
            return list(_rewritten(entry))
    return []


def counterparts(entry: PageEntry) -> dict[NodeId, NodeId]:
    """For a graph before or after a change, where each node is in the other one."""
    if not (lineage := _lineage(entry)):
        return {}
    if _is_after(entry):
        return dict(lineage.origins)
    return {origin: node for node, origin in sorted(lineage.origins.items())}


def _is_after(entry: PageEntry) -> bool:
    return entry.result is entry.part.results[1]


def _rewrites(entry: PageEntry) -> list[UsedRewrite]:
    """One page lists those of the whole model."""
    return [used for page in entry.whole.pages if isinstance(page, FixReport) for used in page.rewrites]


def _lineage(entry: PageEntry) -> Lineage | None:
    if not isinstance(entry.part, FixReport):
        return None
    before, after = (result.placement for result in entry.part.results)
    return Lineage.between(before, after, _rewrites(entry)) if before and after else None


def _rewritten(entry: PageEntry) -> Iterator[Mark]:
    if not ((lineage := _lineage(entry)) and (plan := entry.result.placement)):
        return
    ids: dict[NodeId | None, list[str]] = defaultdict(list)
    for used in _rewrites(entry):
        for index in used.nodes:
            ids[used.subgraph, index].append(used.id)
    is_after = _is_after(entry)
    kept = set(lineage.kept if is_after else lineage.kept.values())
    for subgraph, node in plan.counted_nodes():
        place = subgraph, node.index
        origin = lineage.origins.get(place) if is_after else place
        by = f" by {', '.join(ids[origin])}" if ids[origin] else ""
        source = f", from the original's node {origin[1]}" if is_after and origin else ""
        if place not in kept:
            kind: Literal["added", "removed"] = "added" if is_after else "removed"
            yield Mark(*place, kind, f"{kind.capitalize()}{by}{source}.", kind)
        elif by:
            yield Mark(*place, "rewritten", f"Rewritten{by}{source}.", "rewritten")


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
