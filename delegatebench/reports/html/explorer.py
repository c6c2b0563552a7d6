"""The data behind the graph. Whatever repeats is stored once, in `shared`, and named by its position there."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from delegatebench.bench.diff.results import DiffReport
from delegatebench.bench.results import Measurement, Report, Result
from delegatebench.partitioning.observed import same_partitions
from delegatebench.partitioning.plan import NodePlacement, Partition, Plan, SubgraphPlan
from delegatebench.reports.blocks import printable
from delegatebench.reports.html.profile import profiled, time_share
from delegatebench.reports.units import count, ranges, scaled
from delegatebench.reports.views.measurement import origin
from delegatebench.reports.views.placement import ReasonGroup, reason_groups

NodeId = tuple[int, int]


def explorer_data(report: Report) -> dict[str, Any] | None:
    if not any(result.placement or _observations(result) for result in report.results):
        return None
    first = report.first_divergence if isinstance(report, DiffReport) else None
    encoder = _Encoder((first.subgraph, first.node) if first else None)
    results = [encoder.result(result) for result in report.results]
    return {"results": results, "divergence": encoder.divergence, "shared": encoder.shared}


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
    def __init__(self, divergence: NodeId | None) -> None:
        self.divergence = divergence
        self.shared: list[object] = []
        self._positions: dict[object, int] = {}

    def result(self, result: Result) -> dict[str, object]:
        return {
            "plans": [self._plan(plan, note) for plan, note in _plans(result)],
            "profiles": [self._profile(measurement) for measurement in profiled(result)],
        }

    def _share(self, value: object, key: object = None) -> int:
        position = self._positions.setdefault(key or json.dumps(value), len(self.shared))
        if position == len(self.shared):
            self.shared.append(value)
        return position

    def _text(self, text: str) -> int:
        return self._share(printable(text), key=("text", text))

    def _plan(self, plan: Plan, note: str) -> dict[str, object]:
        advice = [
            {
                "title": self._text(entry.summary),
                "fix": self._text(entry.fix),
                "setting": entry.setting and printable(entry.setting),
                "nodes": node_runs((node.subgraph, node.index) for node in entry.nodes),
            }
            for entry in plan.advice
        ]
        groups = [self._group(group) for group in reason_groups(plan) if plan.backend != "cpu"]
        return {
            "backend": printable(plan.backend),
            "source": plan.source,
            "note": printable(note),
            "entry": plan.subgraph,
            "subgraphs": self._share([self._subgraph(graph) for graph in plan.subgraphs]),
            "advice": self._share(advice),
            "groups": self._share(groups),
        }

    def _group(self, group: ReasonGroup) -> dict[str, object]:
        ops = Counter(node.op for _, node in group.nodes)
        title = ", ".join(f"{amount:,} {op}" for op, amount in ops.most_common(3)) + ", ..." * (len(ops) > 3)
        return {
            "title": self._text(title),
            "status": group.status,
            "rule": self._text(group.reason.rule),
            "message": self._text(group.reason.message),
            "fix": self._text(group.reason.fix),
            "nodes": node_runs((subgraph, node.index) for subgraph, node in group.nodes),
        }

    def _subgraph(self, graph: SubgraphPlan) -> dict[str, object]:
        nodes = [node for node in graph.nodes if node.counted or (graph.index, node.index) == self.divergence]
        drawn = {node.index for node in nodes}
        structure = {
            "index": [node.index for node in nodes],
            "op": [self._text(node.op) for node in nodes],
            "name": [printable(node.name) for node in nodes],
            "output": [self._text(node.output) for node in nodes],
            "macs": [self._text(scaled(node.macs)) for node in nodes],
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
        reasons = [
            {"rule": self._text(r.rule), "message": self._text(r.message), "fix": self._text(r.fix)}
            for r in node.reasons
        ]
        return self._share({"status": node.status, "reasons": reasons}, key=(node.status, node.reasons))

    def _profile(self, measurement: Measurement) -> dict[str, object]:
        rows = measurement.profile or ()
        total = sum(row.ms for row in rows)
        return {
            "engine": printable(measurement.engine),
            "origin": printable(origin(measurement)),
            "rows": [
                [row.subgraph, row.nodes, round(row.ms / total, 5), time_share(row.ms, total)]
                for row in rows
                if row.nodes
            ],
        }


def _partition(subgraph: int, partition: Partition, members: set[int]) -> dict[str, object]:
    figures = [count(len(members), "node"), f"{scaled(partition.macs)} MACs"]
    if partition.input_bytes is not None:
        figures += [f"{scaled(partition.input_bytes, 'B')} in", f"{scaled(partition.output_bytes, 'B')} out"]
    return {
        "runner": printable(partition.backend),
        "range": ranges(members, most=3),
        "figures": ", ".join(figures),
        "nodes": node_runs((subgraph, index) for index in members),
    }


def _observations(result: Result) -> list[Plan]:
    return [measurement.placement for measurement in result.measurements if measurement.placement]


def _plans(result: Result) -> Iterator[tuple[Plan, str]]:
    """Each distinct placement, and where it came from."""
    own, observations = result.placement, _observations(result)
    differing = [plan for plan in observations if not (own and _is_same(own, plan))]
    if own and own.source == "observed":
        yield own, _observed_note(own)
    elif own:
        note = f"Predicted{f' from {own.revision}' if own.revision else ''}"
        if not observations:
            yield own, f"{note}; not observed."
        elif differing:
            yield own, f"{note}; the real runtime placed the nodes differently."
        else:
            yield own, f"{note}, and observed the same in {observations[0].revision or 'the real runtime'}."
    yield from ((plan, _observed_note(plan)) for plan in differing)


def _observed_note(plan: Plan) -> str:
    return f"Observed in {plan.revision or 'the real runtime'}."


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
