"""What a report knows of single nodes, for the graph to show and to colour them by."""

from collections.abc import Iterator
from typing import NamedTuple

from delegatebench.reports.html.entries import PageEntry
from delegatebench.reports.units import kib, percent
from delegatebench.reports.views.measurement import origin, real_first
from delegatebench.reports.views.profile import time_share
from delegatebench.reports.views.scores import error_text
from delegatebench.results.accuracy import AccuracyReport


class NodeFigure(NamedTuple):
    subgraph: int
    nodes: tuple[int, ...]  # Several, where they were timed together.
    share: float | None  # What the colour follows.
    text: str


class Figures(NamedTuple):
    title: str
    meaning: str  # Of a share.
    origin: str
    rows: list[NodeFigure]


def node_figures(entry: PageEntry) -> list[Figures]:
    return [each for each in (*_errors(entry), *_times(entry), *_estimates(entry)) if each.rows]


def _errors(entry: PageEntry) -> Iterator[Figures]:
    if isinstance(entry.part, AccuracyReport):
        rows = [
            NodeFigure(
                layer.subgraph,
                (layer.node,),
                round(layer.own_error, 5),
                f"{error_text(layer.own_error)} own, {error_text(layer.total_error)} total",
            )
            for layer in entry.part.layers
        ]
        yield Figures("Error", "Each node's own error", "relative L2, against the reference", rows)


def _times(entry: PageEntry) -> Iterator[Figures]:
    for measurement in real_first(entry.result.measurements):
        if total := sum(row.ms for row in measurement.profile or ()):
            rows = [
                NodeFigure(row.subgraph, row.nodes, round(row.ms / total, 5), time_share(row.ms, total))
                for row in measurement.profile or ()
                if row.nodes
            ]
            yield Figures("Time", "Share of the time", f"{measurement.engine}: {origin(measurement)}", rows)


def _estimates(entry: PageEntry) -> Iterator[Figures]:
    if not (entry.result.placement and (estimate := entry.result.placement.estimate)):
        return
    source, total = f"{estimate.compiler}'s estimate, not a measurement", estimate.cycles
    cycles = [
        NodeFigure(cost.subgraph, (cost.index,), round(share, 5), f"{cost.cycles:,}, {percent(share)}")
        for cost in estimate.nodes
        if total
        for share in [cost.cycles / total]
    ]
    yield Figures("Cycles", "Share of the cycles", source, cycles)
    sram = [NodeFigure(cost.subgraph, (cost.index,), None, kib(cost.sram_bytes)) for cost in estimate.nodes]
    yield Figures("SRAM", "", source, sram)
