"""The layers of `accuracy`: their errors along the graph, and each one's values against its range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from delegatebench.model.names import readable
from delegatebench.reports.blocks import Facts
from delegatebench.reports.html.entries import PageEntry
from delegatebench.reports.views.accuracy import MOST_PAGE_LAYERS
from delegatebench.reports.views.scores import error_text
from delegatebench.results.accuracy import AccuracyReport, Layer, Range

_MOST_STEPS = 64  # More would merge into one shade.


@dataclass(frozen=True)
class Bar:
    """In a frame of 100 by 100."""

    node: int
    x: float
    height: float
    title: str
    can_be_chosen: bool


@dataclass(frozen=True)
class Histogram:
    """Paths in a frame of 100 by 100."""

    inside: str
    clipped: str
    held: tuple[float, float] | None  # The start and the width of the quantized range.
    steps: str
    ends: tuple[str, str]
    caption: str


@dataclass(frozen=True)
class Panel:
    layer: Layer
    facts: Facts
    histogram: Histogram | None


@dataclass(frozen=True)
class LayerChart:
    label: str
    top: str
    bar_width: float
    bars: list[Bar]
    total: str  # The points of a line.
    panels: list[Panel]


def layer_charts(entries: Sequence[PageEntry]) -> list[LayerChart]:
    return [
        _chart(entry, entry.part)
        for entry in entries
        if isinstance(entry.part, AccuracyReport) and entry.part.blame and entry.part.layers
    ]


def _chart(entry: PageEntry, report: AccuracyReport) -> LayerChart:
    ordered, listed = sorted(report.layers, key=lambda layer: layer.node), report.layers[:MOST_PAGE_LAYERS]
    top = min(2, max(max(layer.own_error, layer.total_error or 0) for layer in ordered)) or 1
    width, nodes = 100 / len(ordered), {layer.node for layer in listed}

    def height(error: float) -> float:
        return round(100 * min(1, error / top), 2)

    bars = [
        Bar(
            layer.node,
            round(at * width, 3),
            height(layer.own_error),
            f"Node {layer.node}, {layer.op}: own {error_text(layer.own_error)}, "
            f"total {error_text(layer.total_error)}",
            layer.node in nodes,
        )
        for at, layer in enumerate(ordered)
    ]
    total = " ".join(
        f"{(at + 0.5) * width:.3f},{100 - height(layer.total_error):.2f}"
        for at, layer in enumerate(ordered)
        if layer.total_error is not None
    )
    panels = [Panel(layer, _facts(layer), _histogram(layer)) for layer in listed]
    return LayerChart(entry.label, error_text(top), round(width, 3), bars, total, panels)


def _facts(layer: Layer) -> Facts:
    errors = f"{error_text(layer.own_error)} its own, {error_text(layer.total_error)} in total"
    rows = [
        ("Name", readable(layer.name, layer.op)),
        ("Error", errors),
        ("Cause", layer.message),
        ("Fix", layer.fix),
    ]
    return Facts([(label, text) for label, text in rows if text])


def _ends(seen: Range, held: Range) -> Range:
    """The values take at least half of the axis, however much wider the quantized range is."""
    if not (margin := (seen[1] - seen[0]) / 2):
        margin = abs(seen[0]) or 1
        return seen[0] - margin, seen[1] + margin
    return max(min(seen[0], held[0]), seen[0] - margin), min(max(seen[1], held[1]), seen[1] + margin)


def _histogram(layer: Layer) -> Histogram | None:
    if not (layer.seen and any(layer.histogram)):
        return None
    held = layer.quantized or layer.seen
    low, high = _ends(layer.seen, held)

    def place(value: float) -> float:
        return round(100 * (value - low) / (high - low), 3)

    width, tallest = (layer.seen[1] - layer.seen[0]) / len(layer.histogram), max(layer.histogram)
    paths = {True: "", False: ""}
    for at, amount in enumerate(layer.histogram):
        start = layer.seen[0] + at * width
        if amount:
            size = max(1, place(start + width) - place(start))
            is_inside = held[0] - width <= start and start <= held[1]
            paths[is_inside] += (
                f"M{place(start)} 100v-{100 * math.sqrt(amount / tallest):.1f}h{size:.3f}V100z"
            )
    caption = f"The reference's values at its {layer.at}; heights are square roots of counts."
    steps = ""
    if layer.quantized and layer.step:
        caption += (
            f" The shaded band is what the quantized tensor can hold: {held[0]:.3g} to {held[1]:.3g}, "
            f"in steps of {layer.step:.3g}."
        )
        first = math.ceil((max(low, held[0]) - held[0]) / layer.step)
        last = math.floor((min(high, held[1]) - held[0]) / layer.step)
        if 0 <= last - first <= _MOST_STEPS:
            caption += " Ticks are those steps."
            steps = "".join(f"M{place(held[0] + n * layer.step)} 0v8" for n in range(first, last + 1))
    start, end = (min(max(place(edge), 0), 100) for edge in held)
    band = (start, round(end - start, 3)) if layer.quantized else None
    return Histogram(paths[True], paths[False], band, steps, (f"{low:.4g}", f"{high:.4g}"), caption)
