"""An op profile in the tables of benchmark_model. As upstream, an op's memory is always 0."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from delegatebench.commands.benchmark_model.steps import Profiled
from delegatebench.reports.csv import spreadsheet_cell
from delegatebench.reports.upstream_log import statistics_text
from delegatebench.text import printable

_MOST_TOP_ROWS = 10
_WIDTHS = (40, 9, 9, 9, 9, 10, 9, 0)
_NODE_TITLES = ("node type", "first", "avg ms", "%", "cdf%", "mem KB", "times called", "Name")
_TYPE_TITLES = ("Node type", "count", "avg ms", "avg %", "cdf %", "mem KB", "times called")


@dataclass(frozen=True)
class _Row:
    op: str
    lead: str  # The first run's time; in the summary by type, the count of nodes.
    ms: float
    tail: tuple[str, ...]  # Times called, and a node's name.


def profile_lines(profiled: Profiled, *, as_csv: bool) -> Iterator[str]:
    rows = _rows(profiled)
    total = sum(row.ms for row in rows)
    by_type = defaultdict(list)
    for row in rows:
        by_type[row.op].append(row.ms)
    types = [_Row(op, str(len(times)), sum(times), (str(len(times)),)) for op, times in by_type.items()]

    def table(heading: str, titles: Sequence[str], members: Sequence[_Row]) -> Iterator[str]:
        yield f"{'=' * 30} {heading} {'=' * 30}"
        yield _line(titles if as_csv else [f"[{title}]" for title in titles], as_csv)
        for row, so_far in zip(members, accumulate(row.ms for row in members), strict=True):
            shares = [f"{100 * ms / total if total else 0:.3f}%" for ms in (row.ms, so_far)]
            yield _line([row.op, row.lead, f"{row.ms:.3f}", *shares, "0.000", *row.tail], as_csv)
        yield ""

    yield "Operator-wise Profiling Info for Regular Benchmark Runs:"
    yield from table("Run Order", _NODE_TITLES, rows)
    yield from table("Top by Computation Time", _NODE_TITLES, _slowest_first(rows)[:_MOST_TOP_ROWS])
    yield f"Number of nodes executed: {len(rows)}"
    yield from table("Summary by node type", _TYPE_TITLES, _slowest_first(types))
    totals = np.array([round(1000 * sum(row.ms for row in run)) for run in profiled.runs])
    yield f"Timings (microseconds): {statistics_text(totals)}"
    yield "Memory (bytes): count=0"
    yield f"{len(rows)} nodes observed"


def _rows(profiled: Profiled) -> list[_Row]:
    """Nodes that a delegate fused share a row, which has the name and index of the last."""
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for run in profiled.runs:
        for row in run:
            nodes = profiled.plan.subgraphs[row.subgraph].nodes
            name = f"[{nodes[row.nodes[-1]].name}]:{row.nodes[-1]}" if row.nodes else f"[{row.backend}]"
            where = "" if row.subgraph == profiled.plan.subgraph else f" in subgraph {row.subgraph}"
            times[row.op + where, name].append(row.ms)
    return [
        _Row(op, f"{ms[0]:.3f}", sum(ms) / len(profiled.runs), ("1", name))
        for (op, name), ms in times.items()
    ]


def _slowest_first(rows: Sequence[_Row]) -> list[_Row]:
    return sorted(rows, key=lambda row: row.ms, reverse=True)


def _line(cells: Sequence[str], as_csv: bool) -> str:
    """Upstream's CSV has no quoting, so a comma in a name becomes a space."""
    if as_csv:
        return ", ".join(str(spreadsheet_cell(cell.replace(",", " "))) for cell in cells)
    return "".join(f"\t{printable(cell).rjust(width)}" for cell, width in zip(cells, _WIDTHS, strict=False))
