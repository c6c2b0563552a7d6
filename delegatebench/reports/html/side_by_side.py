"""`coverage` of several configs: one row for each, under its model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from delegatebench.partitioning.plan import Plan
from delegatebench.reports.blocks import Line
from delegatebench.reports.html.entries import PageEntry
from delegatebench.reports.views import placement
from delegatebench.reports.views.coverage import side_by_side_row


@dataclass(frozen=True)
class BackendRow:
    result: int
    label: str
    error: str = ""
    figures: Sequence[Line] = ()
    is_partial: bool = False  # Its share of the MACs leaves out nodes of unknown cost.
    is_upper_bound: bool = False
    is_observed: bool = False
    strip: Sequence[tuple[str, str]] = ()  # A role and its SVG path, over a width of 100.
    best_fix: str = ""
    later_failure: str = ""


@dataclass(frozen=True)
class ModelRows:
    path: str
    detail: str
    rows: list[BackendRow]


def side_by_side(entries: Sequence[PageEntry]) -> list[ModelRows]:
    models = []
    covered = (entry for entry in entries if entry.part.command == "coverage")
    for (_, path), group in groupby(covered, key=lambda entry: (id(entry.part), entry.result.model.path)):
        if len(members := list(group)) > 1:
            details = (
                placement.model_line(plan, entry.result.model.size_bytes)
                for entry in members
                if (plan := entry.result.placement)
            )
            models.append(ModelRows(path, next(details, ""), [*map(_row, members)]))
    return models


def _row(entry: PageEntry) -> BackendRow:
    position, label, result = entry.position, entry.config, entry.result
    if not (plan := result.placement):
        return BackendRow(position, label, error=result.error.message if result.error else "no placement")
    return BackendRow(
        position,
        label,
        figures=side_by_side_row(label, plan)[1:],
        is_partial=plan.coverage.macs is None and plan.coverage.known_macs is not None,
        is_upper_bound=plan.upper_bound,
        is_observed=plan.source == "observed",
        strip=_strip(plan),
        best_fix=plan.advice[0].summary if plan.advice else "",
        later_failure=placement.later_failure_text(plan),
    )


def _strip(plan: Plan) -> list[tuple[str, str]]:
    """The partitions that coverage counts, a subgraph at a time, each as wide as its share of the nodes."""
    counted = {(subgraph, node.index) for subgraph, node in plan.counted_nodes()}
    paths, left = dict.fromkeys(("delegate", "fallback", "cpu", "fails"), ""), 0.0
    for graph in plan.subgraphs:
        for partition in graph.partitions:
            if members := sum((graph.index, index) in counted for index in partition.nodes):
                width = 100 * members / len(counted)
                role = {plan.backend: "delegate", "cpu": "cpu"}.get(partition.backend, "fallback")
                if any(graph.nodes[index].later_failures for index in partition.nodes):
                    role = "fails"
                # The delegate's are taller, so that the strip reads without colour.
                top, height = (0, 10) if role == "delegate" else (3, 4)
                paths[role] += f"M{left:.2f} {top}h{width:.2f}v{height}h-{width:.2f}z"
                left += width
    return [(role, path) for role, path in paths.items() if path]
