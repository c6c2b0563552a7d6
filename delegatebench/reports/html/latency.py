"""Charts of the samples: their distribution, and their course over the run. Both are drawn 100 by 100."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from delegatebench.reports.html.entries import PageEntry
from delegatebench.reports.units import count, number
from delegatebench.reports.views.measurement import origin, real_first
from delegatebench.results.compare import CompareReport
from delegatebench.results.report import Measurement
from delegatebench.results.sweep import SweepReport

BINS = 60
MOST_POINTS = 200
LOG_SPREAD = 20  # An axis whose ends are further apart than this factor is logarithmic.
MOST_SHOWN = 12  # With more charts than this, the page shows those of the chosen result.
_Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Chart:
    result: int | None  # None: always shown.
    label: str
    engine: str
    origin: str
    is_stand_in: bool
    ticks: list[str]
    bars: str
    median: float | None
    band: str
    line: str
    samples: int
    distribution_note: str
    course_note: str


def latency_charts(entries: Sequence[PageEntry], *, has_graph: bool) -> list[Chart]:
    series = [
        (entry, measurement)
        for entry in entries
        for measurement in real_first(entry.result.measurements)
        if len(measurement.samples_ms) > 1
    ]
    axes: dict[tuple[int, str], list[float]] = defaultdict(list)
    for entry, measurement in series:
        axes[_axis(entry, measurement)].extend(_span(measurement))
    follows_graph = has_graph and len(series) > MOST_SHOWN
    return [
        _chart(entry.position if follows_graph else None, entry.label, measurement, min(ends), max(ends))
        for entry, measurement in series
        for ends in [axes[_axis(entry, measurement)]]
    ]


def _axis(entry: PageEntry, measurement: Measurement) -> tuple[int, str]:
    """Charts share an axis only where the command itself compared their times, and never across engines."""
    part = entry.part
    is_compared = isinstance(part, SweepReport) or (isinstance(part, CompareReport) and part.ratio)
    return id(part if is_compared else entry), measurement.engine


def _span(measurement: Measurement) -> tuple[float, float]:
    """Leaves out the far tail, which would squeeze all the rest into one bar."""
    low, lower, upper, high = np.quantile(measurement.samples_ms, [0, 0.25, 0.75, 1])
    high = min(high, max(upper + 6 * (upper - lower), 1.25 * upper))
    margin = max(0.03 * (high - low), 0.01 * abs(high)) or 1
    return float(max(low - margin, 0.9 * low) if low > 0 else low), float(high + margin)


def _chart(result: int | None, label: str, measurement: Measurement, low: float, high: float) -> Chart:
    is_log = 0 < LOG_SPREAD * low < high
    axis = (np.geomspace if is_log else np.linspace)(low, high, 101)
    samples = np.array(measurement.samples_ms)
    placed = np.interp(samples, axis, range(101))
    median = measurement.latency_ms.median if measurement.latency_ms else None
    distribution = f"Distribution{' on a log scale' if is_log else ''}, with the median dashed"
    if beyond := int((samples > high).sum()):
        distribution += f"; {count(beyond, 'slower sample')} off the scale, up to {number(samples.max())} ms"
    groups = np.array_split(100 - placed, min(len(samples), MOST_POINTS))
    steps = np.linspace(0, 100, len(groups))
    fastest, middle, worst = (
        np.array([pick(group) for group in groups]) for pick in (np.max, np.median, np.min)
    )
    course, band = "Samples in the order taken", ""
    if (measurement.runs or 0) > len(samples):
        course += f", evenly spaced among {measurement.runs:,} runs"
    if len(samples) > MOST_POINTS:
        course += "; median and range of each stretch"
        band = f"{_points(steps, worst)} {_points(steps[::-1], fastest[::-1])}"
    return Chart(
        result=result,
        label=label,
        engine=measurement.engine,
        origin=origin(measurement),
        is_stand_in=measurement.emulated,
        ticks=[number(tick) for tick in axis[::50]],
        bars=_bars(placed[samples <= high]),
        median=None if median is None else round(float(np.interp(median, axis, range(101))), 2),
        band=band,
        line=_points(steps, middle),
        samples=len(samples),
        distribution_note=distribution,
        course_note=course,
    )


def _bars(placed: _Floats) -> str:
    counts, edges = np.histogram(placed, bins=BINS, range=(0, 100))
    width = 85 / BINS
    return "".join(
        f"M{left:.1f} 100v-{max(96 * amount / counts.max(), 1.5):.1f}h{width:.1f}V100z"
        for amount, left in zip(counts, edges, strict=False)
        if amount
    )


def _points(xs: _Floats, ys: _Floats) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
