"""The report of `import-log`."""

from collections.abc import Iterator

from delegatebench.model.names import shortened
from delegatebench.reports.blocks import Block, Case, Facts, Heading, Item, Items, Line, Span, Table
from delegatebench.reports.units import count, number, percent
from delegatebench.reports.views import common
from delegatebench.reports.views.measurement import measurement_row, origin
from delegatebench.reports.views.profile import MOST_ROWS
from delegatebench.results.device_log import (
    APP,
    Evidence,
    LoggedDelegate,
    LoggedRun,
    LogReport,
    NodeCounts,
    differences,
)
from delegatebench.results.report import Result
from delegatebench.upstream.device_log.importer import MISSING_ROWS

_COUNTS = {
    "delegated_nodes": "Nodes delegated",
    "total_nodes": "Nodes in all",
    "cpu_nodes": "Nodes left to the CPU",
    "partitions": "Delegated partitions",
    "all_partitions": "Partitions, with the CPU's",
    "candidate_partitions": "Partitions before the limits",
}


def blocks(report: LogReport) -> Iterator[Block]:
    for position, (result, evidence) in enumerate(_pairs(report), 1):
        log = evidence.log
        detail = f", {count(log.threads, 'thread')}" if log.threads else ""
        if len(report.results) > 1:
            detail += f", {'load' if log.tool == APP else 'run'} {position}"
        yield Heading.of(result.model.path, _delegate_title(result, log) + detail, level=1)
        yield Facts([("Source", origin(result.measurements[0])), *_facts(log)])
        yield from map(common.failure, result.failures[:1])
        yield from _counts(evidence)
        yield from _refusals(log)
        yield from _profile(log)
    yield from common.warnings(report.warnings)


def outcome(report: LogReport) -> str:
    return f"imported {count(len(report.results), 'result')}"


def rows(report: LogReport) -> Iterator[dict[str, object]]:
    """The counts are the device's."""
    for result, evidence in _pairs(report):
        (measurement, *_), predicted = result.measurements, evidence.predicted or NodeCounts()
        yield {
            **common.summary_row(result.model_copy(update={"placement": measurement.placement})),
            "delegate": _delegate_title(result, evidence.log),
            **evidence.device.to_dict(),
            **{f"predicted_{key}": getattr(predicted, key) for key in ("delegated_nodes", "partitions")},
            **measurement_row(measurement),
            **evidence.log.model_dump(include={"init_footprint_mib", "overall_footprint_mib"}),
        }


def cases(report: LogReport) -> Iterator[Case]:
    for result, evidence in _pairs(report):
        log = evidence.log
        outcome = "no timings" if log.mean_ms is None else f"mean {number(log.mean_ms)} ms"
        message = f"{log.failure or outcome} ({origin(result.measurements[0])})"
        yield Case(
            result.model.path, f"{result.backend} on device", "error" if log.failure else "pass", message
        )


def _pairs(report: LogReport) -> Iterator[tuple[Result, Evidence]]:
    return zip(report.results, report.evidence, strict=True)


def _delegate_title(result: Result, log: LoggedRun) -> str:
    """A config may know better than a log that names only a flag."""
    logged = next((each for each in log.delegates if each.backend == result.backend), None)
    return _title(logged) if logged else common.backend_title(result.backend)


def _title(delegate: LoggedDelegate) -> str:
    return delegate.title or delegate.name or common.backend_title(delegate.backend)


def _facts(log: LoggedRun) -> Iterator[tuple[str, Line]]:
    if names := list(filter(None, [log.delegates and log.delegates[0].name, log.library])):
        yield "Logged as", ", ".join(map(str, names))
    if log.adapter:
        yield "Adapter", log.adapter
    if log.opengl_fallback is not None:
        yield "API", Span("OpenGL, in place of OpenCL", "warn")
    if log.tool == APP and not log.failure:
        yield "Latency", Span("none: an app's log gives only the placement", "dim")
    if log.mean_ms is not None:
        runs = f" over {count(log.runs, 'run')}" if log.runs else ""
        yield "Latency", [Span(f"mean {number(log.mean_ms)} ms", "strong"), runs]
    spread = {name: getattr(log, f"{name}_ms") for name in ("min", "median", "p95", "max", "std")}
    start = {"init": log.init_ms, "first inference": log.first_ms, "warm-up mean": log.warmup_mean_ms}
    memory = {
        "init adds": log.init_footprint_mib,
        "the whole run adds": log.overall_footprint_mib,
        "peak": log.peak_memory_mib,
    }
    for label, figures, unit in (("Spread", spread, "ms"), ("Start", start, "ms"), ("Memory", memory, "MiB")):
        if known := [f"{name} {number(value)}" for name, value in figures.items() if value is not None]:
            yield label, f"{', '.join(known)} {unit}"
    if later := [_title(each) for each in log.delegates[1:] if not each.is_undone]:
        yield "Then", ", ".join(later)


def _counts(evidence: Evidence) -> Iterator[Block]:
    sides = [evidence.device, *filter(None, [evidence.predicted])]
    differing = differences(evidence)
    table: list[list[Line]] = []
    for key, label in _COUNTS.items():
        values = [getattr(side, key) for side in sides]
        if any(value is not None for value in values):
            cells = ("-" if value is None else f"{value:,}" for value in values)
            table.append([label, *(Span(cell, "bad" if key in differing else "plain") for cell in cells)])
    if table:
        yield Table(["As the runtime counts", ">Device", ">Predicted"][: 1 + len(sides)], table)


def _refusals(log: LoggedRun) -> Iterator[Block]:
    for delegate in log.delegates:
        items = []
        for refusal in delegate.refusals:
            code = "" if refusal.code is None else f" (op {refusal.code})"
            reason = f": {refusal.reason}" if refusal.reason else Span(": no reason given", "dim")
            items.append(Item([Span(refusal.op, "strong"), code, reason]))
        if items:
            yield Heading.of("Left behind", f"as {_title(delegate)} logged it")
            yield Items(items)


def _profile(log: LoggedRun) -> Iterator[Block]:
    missing = log.profile_missing_ms or 0
    if not (total := sum(row.ms for row in log.profile) + missing):
        return
    extent = f"{count(len(log.profile), 'row')}{' and those that are missing' if missing else ''}"
    yield Heading.of("Profile", f"on the device: {number(total)} ms in {extent}")
    slowest = sorted(log.profile, key=lambda row: row.ms, reverse=True)[:MOST_ROWS]
    table: list[list[Line]] = [
        [shortened(r.op, 30), shortened(r.name, 28, r.op), number(r.ms), percent(r.ms / total)]
        for r in slowest
    ]
    if missing:
        table.append([Span(MISSING_ROWS, "warn"), "", number(missing), percent(missing / total)])
    yield Table(["Op", "Name", ">ms", ">Share"], table)
