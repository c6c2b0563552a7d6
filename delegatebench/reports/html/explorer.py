"""The data behind the graph. Whatever repeats is stored once, in `shared`, and named by its position."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from delegatebench.model.names import readable
from delegatebench.partitioning.observed import same_partitions
from delegatebench.partitioning.plan import NodePlacement, Partition, Plan, SubgraphPlan
from delegatebench.reports.blocks import NodeId
from delegatebench.reports.html.entries import PageEntry
from delegatebench.reports.html.marks import counterparts, marks_of
from delegatebench.reports.html.node_figures import node_figures
from delegatebench.reports.units import count, first_few, ranges, scaled
from delegatebench.reports.views.placement import ReasonGroup, reason_groups, worthwhile
from delegatebench.results.report import Result
from delegatebench.text import printable


def explorer_data(entries: Sequence[PageEntry]) -> dict[str, Any] | None:
    """None if there is no graph to draw: a device's log, for one, has counts but no nodes."""
    encoder = _Encoder()
    results = [encoder.result(entry) for entry in entries]
    drawable = [entry for entry in entries if results[entry.position]["plans"]]
    if not drawable:
        return None
    start = max(drawable, key=lambda entry: entry.is_notable).position
    return {"results": results, "start": start, "shared": encoder.shared}


def node_runs(nodes: Iterable[NodeId]) -> list[list[int]]:
    """Each run of consecutive nodes as its subgraph, first index and last index."""
    runs: list[list[int]] = []
    for subgraph, index in sorted(set(nodes)):
        if runs and (runs[-1][0], runs[-1][2] + 1) == (subgraph, index):
            runs[-1][2] = index
        else:
            runs.append([subgraph, index, index])
    return runs


class _Encoder:
    def __init__(self) -> None:
        self.shared: list[object] = []
        self._positions: dict[object, int] = {}

    def result(self, entry: PageEntry) -> dict[str, object]:
        marks, places = marks_of(entry), counterparts(entry)
        marked = {(mark.subgraph, mark.node) for mark in marks}
        return {
            "plans": [
                self._plan(plan, note, marked) for plan, note in _plans(entry.result) if plan.subgraphs
            ],
            "figures": [
                each._replace(origin=printable(each.origin))._asdict() for each in node_figures(entry)
            ],
            "marks": [[*mark[:2], self._text(mark.flag), self._text(mark.text), mark.kind] for mark in marks],
            "twin": entry.position + (1 if entry.result is entry.part.results[0] else -1) if places else None,
            "counterparts": self._share([[*own, *other] for own, other in sorted(places.items())]),
        }

    def _share(self, value: object, key: object = None) -> int:
        position = self._positions.setdefault(key or json.dumps(value), len(self.shared))
        if position == len(self.shared):
            self.shared.append(value)
        return position

    def _text(self, text: str) -> int:
        return self._share(printable(text), key=("text", text))

    def _plan(self, plan: Plan, note: str, marked: set[NodeId]) -> dict[str, object]:
        advice = [
            {
                "title": self._text(entry.summary),
                "fix": self._text(entry.fix),
                "setting": entry.setting and printable(entry.setting),
                "nodes": node_runs((node.subgraph, node.index) for node in entry.nodes),
            }
            for entry in worthwhile(plan)
        ]
        groups = [self._group(group) for group in reason_groups(plan) if plan.backend != "cpu"]
        return {
            "backend": printable(plan.backend),
            "source": plan.source,
            "note": printable(note),
            "entry": plan.subgraph,
            "subgraphs": self._share([self._subgraph(graph, marked) for graph in plan.subgraphs]),
            "advice": self._share(advice),
            "groups": self._share(groups),
        }

    def _group(self, group: ReasonGroup) -> dict[str, object]:
        ops = Counter(node.label for _, node in group.nodes)
        title = first_few([f"{amount:,} {op}" for op, amount in ops.most_common()], 3)
        found = {r.message for _, node in group.nodes for r in node.reasons if r.rule == group.reason.rule}
        example = f"Node {group.nodes[0][1].index}, for one: " if len(found) > 1 else ""
        return {
            "title": self._text(title),
            "status": group.status,
            "rule": self._text(group.reason.rule),
            "message": self._text(example + group.reason.message),
            "fix": self._text(group.reason.fix),
            "nodes": node_runs((subgraph, node.index) for subgraph, node in group.nodes),
        }

    def _subgraph(self, graph: SubgraphPlan, marked: set[NodeId]) -> dict[str, object]:
        nodes = [node for node in graph.nodes if node.counted or (graph.index, node.index) in marked]
        drawn = {node.index for node in nodes}
        structure = {
            "index": [node.index for node in nodes],
            "op": [self._text(node.label) for node in nodes],
            "name": [printable(node.name) for node in nodes],
            "path": {
                at: printable(path)
                for at, node in enumerate(nodes)
                if (path := readable(node.name, node.op)) != node.name
            },
            "output": [self._text(node.output) for node in nodes],
            "macs": [self._text(scaled(node.macs)) for node in nodes],
            "calls": {at: node.calls for at, node in enumerate(nodes) if node.calls},
            "producers": [[index for index in node.producers if index in drawn] for node in nodes],
        }
        return {
            "index": graph.index,
            "name": printable(graph.name),
            "counted": graph.counted,
            "folded": len(graph.nodes) - len(nodes),
            "structure": self._share({column: self._share(values) for column, values in structure.items()}),
            "standings": self._share([self._standing(node) for node in nodes]),
            "partitions": self._share(
                [
                    _partition(graph.index, partition, members)
                    for partition in graph.partitions
                    if (members := drawn.intersection(partition.nodes))
                ]
            ),
        }

    def _standing(self, node: NodePlacement) -> int:
        status = "fails" if node.later_failures else node.status
        shown = (*node.later_failures, *node.reasons)
        reasons = [
            {"rule": self._text(r.rule), "message": self._text(r.message), "fix": self._text(r.fix)}
            for r in shown
        ]
        return self._share({"status": status, "reasons": reasons}, key=(status, shown))


def _partition(subgraph: int, partition: Partition, members: set[int]) -> dict[str, object]:
    figures = [count(len(members), "node"), f"{scaled(partition.macs)} MACs"]
    if partition.input_bytes is not None:
        figures += [f"{scaled(partition.input_bytes, 'B')} in", f"{scaled(partition.output_bytes, 'B')} out"]
    return {
        "runner": printable(partition.backend),
        "range": ranges(partition.nodes, most=3),
        "figures": ", ".join(figures),
        "nodes": node_runs((subgraph, index) for index in members),
    }


def _plans(result: Result) -> Iterator[tuple[Plan, str]]:
    """Each distinct placement, and the words that follow "predicted" or "observed"."""
    own = result.placement
    observations = [m.placement for m in result.measurements if m.placement and m.placement.subgraphs]
    differing = [plan for plan in observations if not (own and _is_same(own, plan))]
    if own and own.source == "observed":
        yield own, _observer(own)
    elif own:
        note = f"from {own.revision or 'our rules'}"
        if own.upper_bound:
            note = f"as an upper bound, {note}"
        if not observations:
            has_counts = any(measurement.placement for measurement in result.measurements)
            yield own, f"{note}; only counts were observed" if has_counts else f"{note}, and not observed"
        elif differing:
            yield own, f"{note}; the real runtime placed the nodes differently"
        else:
            yield own, f"{note}, and observed the same {_observer(observations[0])}"
    yield from ((plan, _observer(plan)) for plan in differing)


def _observer(plan: Plan) -> str:
    return f"in {plan.revision or 'the real runtime'}"


def _is_same(one: Plan, other: Plan) -> bool:
    return same_partitions(one, other) and _runners(one) == _runners(other)


def _runners(plan: Plan) -> dict[NodeId, str]:
    counted = {(subgraph, node.index) for subgraph, node in plan.counted_nodes()}
    return {
        (graph.index, index): partition.backend
        for graph in plan.subgraphs
        for partition in graph.partitions
        for index in partition.nodes
        if (graph.index, index) in counted
    }
