"""Where the time goes: by node, by op and by partition."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from delegatebench.engines.engine import ProfileRow
from delegatebench.model.names import readable, shortened
from delegatebench.partitioning.plan import Plan
from delegatebench.reports.blocks import Block, Facts, Folded, Heading, Line, Link, Span, Table
from delegatebench.reports.units import number, percent, ranges, scaled
from delegatebench.reports.views.measurement import origin
from delegatebench.reports.views.placement import of_subgraph
from delegatebench.results.report import Measurement

MOST_ROWS, MOST_PAGE_ROWS = 12, 100
UNATTRIBUTED = "unattributed"
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "CAST")


def profile_blocks(
    measurement: Measurement, predicted: Plan | None, subject: str | None = None
) -> Iterator[Block]:
    rows, plan = measurement.profile or (), measurement.placement or predicted
    total = sum(row.ms for row in rows)
    if not total:
        return
    yield Heading.of(f"Profile of {subject or measurement.engine}", origin(measurement))
    yield Facts(list(_totals(rows, plan, total)))
    if table := part_table(rows):
        yield table
    yield _by_node(rows, plan, total)
    yield _grouped("Op", rows, lambda row: row_op(row, plan) if row.nodes else _without_nodes(row))
    if plan:
        owners = _partition_labels(plan)
        yield _grouped(
            "Partition", rows, lambda row: owners.get((row.subgraph, *row.nodes[:1]), _without_nodes(row))
        )


def folded_profile(measurement: Measurement, predicted: Plan | None, title: str) -> Iterator[Block]:
    if blocks := list(profile_blocks(measurement, predicted)):
        yield Folded([title, Span(f"  {origin(measurement)}", "dim")], blocks[1:])


def _by_node(rows: Sequence[ProfileRow], plan: Plan | None, total: float) -> Table:
    slowest = sorted(rows, key=lambda row: row.ms, reverse=True)[:MOST_PAGE_ROWS]
    graphs = plan.subgraphs if plan else ()
    placed = {(graph.index, node.index): node for graph in graphs for node in graph.nodes}

    def cells(row: ProfileRow) -> list[Line]:
        nodes = [(row.subgraph, index) for index in row.nodes if (row.subgraph, index) in placed]
        named = max((placed[each] for each in nodes), key=lambda node: node.macs or 0, default=None)
        return [
            Span(_row_nodes(row, plan), link=Link(plan, nodes) if plan and nodes else None),
            Span(shortened(row_op(row, plan), 20), "warn" if _is_fallback(row, plan) else "plain"),
            shortened((row.output or "").partition("[")[2].rstrip("]"), 14),
            *_figures([row], total),
            Span("", bar=[("time", row.ms / slowest[0].ms)]),
            Span(readable(named.name, named.op) if named else "", "dim"),
        ]

    titles = ["Nodes", "Op", "Output", ">ms", ">Share", ">MACs", ">GFLOP/s", "+", "+Name"]
    return Table(titles, list(map(cells, slowest)), MOST_ROWS)


def part_table(rows: Sequence[ProfileRow]) -> Table | None:
    """For a language model."""
    if not any(row.part and row.ms for row in rows):
        return None
    table = _grouped("Part", rows, lambda row: row.part or UNATTRIBUTED)
    return Table(["Part", ">ms", ">Share"], [[name, ms, share] for name, _, ms, share, *_ in table.rows])


def _without_nodes(row: ProfileRow) -> str:
    return "inside partitions" if row.part else UNATTRIBUTED


def _partition_labels(plan: Plan) -> dict[tuple[int, ...], str]:
    """By subgraph and node index."""
    labels: dict[tuple[int, ...], str] = {}
    for graph in plan.subgraphs:
        for partition in graph.partitions:
            label = f"{partition.backend} {ranges(partition.nodes, most=2)}{of_subgraph(plan, graph.index)}"
            labels.update(((graph.index, index), label) for index in partition.nodes)
    return labels


def _is_fallback(row: ProfileRow, plan: Plan | None) -> bool:
    return bool(plan and plan.backend != "cpu" and row.nodes and row.backend not in (None, plan.backend))


def _totals(rows: Sequence[ProfileRow], plan: Plan | None, total: float) -> Iterator[tuple[str, Line]]:
    yield "Total", f"{number(total)} ms, in a pass of its own that includes the profiler's cost"
    parts = {
        "Fallback": [row for row in rows if _is_fallback(row, plan)],
        "Conversions": [row for row in rows if row.op.upper().startswith((*_CONVERSIONS, "CONVERT"))],
        "Unattributed": [row for row in rows if not (row.nodes or row.part)],
    }
    for label, members in parts.items():
        if ms := sum(row.ms for row in members):
            yield label, Span(time_share(ms, total), "warn" if ms > 0.05 * total else "plain")


def time_share(ms: float, total: float) -> str:
    return f"{number(ms)} ms, {percent(min(ms / total, 1))}"


def row_op(row: ProfileRow, plan: Plan | None) -> str:
    """A composite goes by its own name, which only the plan has."""
    graphs = plan.subgraphs if plan else ()
    nodes = graphs[row.subgraph].nodes if row.subgraph < len(graphs) else ()
    is_one_node = len(row.nodes) == 1 and row.nodes[0] < len(nodes)
    return (nodes[row.nodes[0]].composite if is_one_node else None) or row.op


def _row_nodes(row: ProfileRow, plan: Plan | None) -> str:
    subgraph = f"{row.subgraph}:" if plan and row.subgraph != plan.subgraph else ""
    return subgraph + ranges(row.nodes, most=2) if row.nodes else "-"


def _figures(rows: Sequence[ProfileRow], total: float) -> list[str]:
    """A multiply-accumulate is two operations."""
    ms = sum(row.ms for row in rows)
    macs = None if any(row.macs is None for row in rows) else sum(row.macs or 0 for row in rows)
    rate = 2 * macs / ms / 1e6 if macs and ms else None
    return [number(ms), percent(min(ms / total, 1)), scaled(macs) if macs else "-", number(rate)]


def _grouped(title: str, rows: Sequence[ProfileRow], key: Callable[[ProfileRow], str]) -> Table:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    total = sum(row.ms for row in rows)
    ranked = sorted(groups.items(), key=lambda group: sum(row.ms for row in group[1]), reverse=True)
    return Table(
        [title, ">Rows", ">ms", ">Share", ">MACs", ">GFLOP/s"],
        [[name, str(len(members)), *_figures(members, total)] for name, members in ranked[:MOST_ROWS]],
    )
