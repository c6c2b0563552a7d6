"""Charts of the samples: their distribution, and their course over the run. Both are drawn 100 by 100."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from delegatebench.bench.results import Measurement, Report
from delegatebench.reports.html.labels import Label
from delegatebench.reports.units import count, number
from delegatebench.reports.views.measurement import origin

BINS = 60
MOST_POINTS = 200
MOST_SHOWN = 8  # With more charts than this, the page shows those of the chosen result.
_SAME_AXIS = ("compare", "sweep")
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


def latency_charts(report: Report, labels: Sequence[Label], *, has_graph: bool) -> list[Chart]:
    series = [
        (position, measurement)
        for position, result in enumerate(report.results)
        for measurement in sorted(result.measurements, key=lambda m: m.engine == "numpy")
        if len(measurement.samples_ms) > 1
    ]
    spans = [_span(measurement) for _, measurement in series]
    follows_graph = has_graph and len(series) > MOST_SHOWN
    charts = []
    for (position, measurement), own in zip(series, spans, strict=True):
        # Two engines never share an axis: one's time says nothing of the other's.
        peers = [span for (_, m), span in zip(series, spans, strict=True) if m.engine == measurement.engine]
        lows, highs = zip(*(peers if report.command in _SAME_AXIS else [own]), strict=True)
        result = position if follows_graph else None
        label = labels[position].full * (len(labels) > 1)
        charts.append(_chart(result, label, measurement, min(lows), max(highs)))
    return charts


def _span(measurement: Measurement) -> tuple[float, float]:
    """Leaves out the far tail, which would squeeze all the rest into one bar."""
    low, lower, upper, high = np.quantile(measurement.samples_ms, [0, 0.25, 0.75, 1])
    high = min(high, max(upper + 6 * (upper - lower), 1.25 * upper))
    margin = max(0.03 * (high - low), 0.01 * abs(high)) or 1
    return float(max(low - margin, 0) if low >= 0 else low), float(high + margin)


def _chart(result: int | None, label: str, measurement: Measurement, low: float, high: float) -> Chart:
    samples = np.array(measurement.samples_ms)
    scaled = 100 * (samples - low) / (high - low)
    median = measurement.latency_ms and measurement.latency_ms.median
    beyond = int((samples > high).sum())
    slowest = f"; {count(beyond, 'slower sample')} off the scale, up to {number(samples.max())} ms"
    groups = np.array_split(100 - np.clip(scaled, 0, 100), min(len(samples), MOST_POINTS))
    steps = np.linspace(0, 100, len(groups))
    fastest, middle, worst = (np.array([pick(group) for group in groups]) for pick in (max, np.median, min))
    is_grouped, is_thinned = len(samples) > MOST_POINTS, (measurement.runs or 0) > len(samples)
    return Chart(
        result=result,
        label=label,
        engine=measurement.engine,
        origin=origin(measurement),
        is_stand_in=measurement.emulated,
        ticks=[number(tick) for tick in np.linspace(low, high, 3)],
        bars=_bars(scaled),
        median=None if median is None else round(100 * (median - low) / (high - low), 2),
        band=f"{_points(steps, worst)} {_points(steps[::-1], fastest[::-1])}" * is_grouped,
        line=_points(steps, middle),
        samples=len(samples),
        distribution_note="Distribution, with the median dashed" + slowest * bool(beyond),
        course_note="Samples in the order taken"
        + f", evenly spaced among {measurement.runs or 0:,} runs" * is_thinned
        + "; median and range of each stretch" * is_grouped,
    )


def _bars(scaled: _Floats) -> str:
    counts, edges = np.histogram(scaled, bins=BINS, range=(0, 100))
    width = 85 / BINS
    return "".join(
        f"M{left:.1f} 100v-{max(96 * amount / counts.max(), 1.5):.1f}h{width:.1f}V100z"
        for amount, left in zip(counts, edges, strict=False)
        if amount
    )


def _points(xs: _Floats, ys: _Floats) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
