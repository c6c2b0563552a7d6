"""The profile of each measurement: the terminal's totals, and a longer list of nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from delegatebench.engines.engine import ProfileRow
from delegatebench.model.names import shortened
from delegatebench.reports.blocks import Block, Line, Span, Table
from delegatebench.reports.html.entries import PageEntry
from delegatebench.reports.views.measurement import real_first
from delegatebench.reports.views.profile import figures, is_fallback, profile_blocks, row_nodes, row_op
from delegatebench.results.device import DEVICE_ENGINE
from delegatebench.results.report import Measurement, Result

MOST_ROWS = 100
NAME_WIDTH = 48


@dataclass(frozen=True)
class ProfileLine:
    runs: list[list[int]]  # Its nodes, as the graph's highlight takes them.
    nodes: str
    op: Line
    name: str
    output: str
    figures: list[str]
    bar: float  # As a percentage of the slowest row.


@dataclass(frozen=True)
class Profile:
    result: int
    label: str
    heading: Block
    totals: list[Block]
    rows: list[ProfileLine]
    row_count: int
    grouped: list[Table]


def profiled(result: Result) -> list[Measurement]:
    return [m for m in real_first(result.measurements) if any(row.ms for row in m.profile or ())]


def profiles(entries: Sequence[PageEntry]) -> list[Profile]:
    """Those that we took. A device's is in the summary, under the names that its log gives."""
    return [
        _profile(entry, measurement)
        for entry in entries
        for measurement in profiled(entry.result)
        if measurement.engine != DEVICE_ENGINE
    ]


def _profile(entry: PageEntry, measurement: Measurement) -> Profile:
    predicted = entry.result.placement
    heading, *blocks = profile_blocks(measurement, predicted)
    _by_node, *grouped = (block for block in blocks if isinstance(block, Table))
    rows = sorted(measurement.profile or (), key=lambda row: row.ms, reverse=True)
    plan, total = measurement.placement or predicted, sum(row.ms for row in rows)
    graphs = plan.subgraphs if plan else ()
    names = {(graph.index, node.index): node.name for graph in graphs for node in graph.nodes}

    def listed(row: ProfileRow) -> ProfileLine:
        return ProfileLine(
            runs=[[row.subgraph, index, index] for index in row.nodes if (row.subgraph, index) in names],
            nodes=row_nodes(row, plan),
            op=[row_op(row, plan), Span(f" on {row.backend}" if is_fallback(row, plan) else "", "warn")],
            name=shortened(names.get((row.subgraph, max(row.nodes, default=-1)), ""), NAME_WIDTH),
            output=row.output or "",
            figures=figures([row], total),
            bar=round(100 * row.ms / rows[0].ms, 1),
        )

    totals: list[Block] = [block for block in blocks if not isinstance(block, Table)]
    return Profile(
        entry.position, entry.label, heading, totals, [*map(listed, rows[:MOST_ROWS])], len(rows), grouped
    )
