"""Where the memory goes."""

from collections.abc import Iterator

from delegatebench.reports.blocks import Block, Heading, Line, Span, Table
from delegatebench.reports.units import number, percent
from delegatebench.results.memory import MemoryPart, MemorySplit
from delegatebench.results.report import Measurement

_SMALL_MB, _NOTABLE_MB = 0.05, 5


def memory_blocks(measurement: Measurement, state: str) -> Iterator[Block]:
    if not ((split := measurement.memory) and (peak := measurement.peak_rss_mb)):
        return
    rows: list[list[Line]] = [
        [
            name.capitalize() if name != state else name,
            number(part.mb),
            percent(min(part.mb / peak, 1)),
            part.source,
        ]
        for name, part in _parts(split, state).items()
    ]
    rest = split.unexplained_mb
    rows.append([Span("Unexplained", "dim"), number(rest), percent(abs(rest) / peak), "the peak less these"])
    yield Heading.of("Memory", f"{number(peak)} MB at the peak, measured")
    yield Table(["Part", ">MB", ">Share", "Source"], rows)


def memory_text(split: MemorySplit) -> str:
    """For a report of one screen. Parts too small to matter are left out."""
    groups: dict[str, list[str]] = {}
    for name, part in _parts(split, "state").items():
        if part.mb >= _SMALL_MB:
            groups.setdefault(part.source, []).append(f"{number(part.mb)} {name}")
    rest = f"; {number(split.unexplained_mb)} unexplained" if split.unexplained_mb >= _NOTABLE_MB else ""
    return "; ".join(f"{', '.join(parts)} ({source})" for source, parts in groups.items()) + rest


def memory_row(split: MemorySplit) -> dict[str, object]:
    parts = {f"{name}_mb": part.mb for name, part in split if isinstance(part, MemoryPart)}
    return {**parts, "unexplained_mb": split.unexplained_mb}


def _parts(split: MemorySplit, state: str) -> dict[str, MemoryPart]:
    return {
        "overhead": split.overhead,
        "mapped weights": split.mapped_weights,
        "packed weights": split.packed_weights,
        "activations": split.activations,
        state: split.state,
    }
