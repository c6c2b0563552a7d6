"""The report of `compare`."""

from collections.abc import Iterator

from delegatebench.reports.blocks import Block, Case, Facts, Heading, Items, Line, Span, Table, Tone, plain
from delegatebench.reports.units import count, number, percent, scaled
from delegatebench.reports.views import common, comparison, placement
from delegatebench.reports.views.measurement import measurement_row, origin
from delegatebench.reports.views.scores import accuracy_line
from delegatebench.results.compare import CompareReport
from delegatebench.results.report import Measurement, Result

MOST_NODES = 10
_TONES: dict[str, Tone] = {"slower": "bad", "faster": "good", "same": "good", "inconclusive": "warn"}


def blocks(report: CompareReport) -> Iterator[Block]:
    yield Heading(_headline(report), level=1)
    facts = [(side, _named(result)) for side, result in zip("AB", report.results, strict=True)]
    numbering = placement.numbering_facts(report.results[1].placement) if report.changes.nodes else []
    yield Facts([*facts, *_ratio_facts(report), *_output_facts(report), *numbering])
    a, b = (_figures(result, is_timed=report.ratio is not None) for result in report.results)
    if rows := [[name, a.get(name, "-"), b.get(name, "-")] for name in a | b]:
        yield Table(["", ">A", ">B"], rows)
    if items := list(comparison.change_items(report.changes, MOST_NODES)):
        yield Heading("What changed")
        yield Items(items)
    yield from map(common.failure, dict.fromkeys(report.failures))
    yield from common.warnings(report.warnings)


def _headline(report: CompareReport) -> Line:
    verdict, ratio = Span(report.verdict, _TONES[report.verdict]), report.ratio
    if ratio is None:
        return [verdict, ": compared in structure only"]
    a, b = (timed.tokens_per_s if (timed := _timed(result)) else None for result in report.results)
    rates = f", at {number(b)} tokens/s against {number(a)}" if a and b else ""
    return [
        verdict,
        f": B takes {ratio.estimate:.3f} times as long as A ({comparison.interval(ratio)}){rates}",
    ]


def _named(result: Result) -> Line:
    threads = result.config.get("threads")
    detail = f", {count(threads, 'thread')}" if isinstance(threads, int) else ""
    return [result.subject, Span(f"  {common.backend_title(result.backend)}{detail}", "dim")]


def _ratio_facts(report: CompareReport) -> Iterator[tuple[str, Line]]:
    if not (ratio := report.ratio):
        return
    sources = dict.fromkeys(origin(timed) for result in report.results if (timed := _timed(result)))
    yield "Timed", " against ".join(sources)
    method = "two runs taken apart; see the warning"
    if ratio.pairs:
        confidence = f", {ratio.confidence:.0%} confidence" if ratio.confidence else ""
        method = f"{ratio.compared_runs} of {count(ratio.pairs, 'process pair')}{confidence}"
    yield "Method", f"{method}; threshold {report.threshold * 100:g}%"


def _output_facts(report: CompareReport) -> Iterator[tuple[str, Line]]:
    if found := report.closeness:
        yield "Outputs", found.summary
        if found.accuracy:
            yield "B's top-1", accuracy_line(found.accuracy, "A")
    elif report.why_no_closeness:
        yield "Outputs", Span(f"not compared: {report.why_no_closeness}", "dim")


def _timed(result: Result) -> Measurement | None:
    """The one that the ratio is from stands first."""
    return next(iter(result.measurements), None)


def _figures(result: Result, *, is_timed: bool) -> dict[str, Line]:
    """Times that may not be compared are not set side by side either."""
    figures: dict[str, Line] = {}
    if is_timed and (measurement := _timed(result)):
        measured = {
            "Tokens/s": measurement.tokens_per_s,
            **{
                f"{name.title()} ms": getattr(measurement.latency_ms, name, None)
                for name in ("min", "median", "mean", "p90")
            },
            "Init ms": measurement.init_ms,
            "First ms": measurement.first_ms,
            "Peak RSS MB": measurement.peak_rss_mb,
        }
        figures |= {name: number(value) for name, value in measured.items() if value is not None}
    if plan := result.placement:
        coverage = plan.coverage
        counts = f"{coverage.delegated_nodes}/{coverage.total_nodes}"
        figures |= {
            "Placement": plan.basis,
            "Nodes delegated": counts
            if coverage.total_nodes and coverage.nodes is not None
            else percent(coverage.nodes),
            "MACs delegated": placement.mac_share(plan),
            "Partitions": comparison.partitions(plan),
        }
    if result.model.size_bytes:
        figures["File size"] = scaled(result.model.size_bytes, "B")
    return figures


def outcome(report: CompareReport) -> str:
    return plain(_headline(report))


def rows(report: CompareReport) -> Iterator[dict[str, object]]:
    for side, result in zip("AB", report.results, strict=True):
        measurement = _timed(result)
        outcome = comparison.ratio_row(report.ratio) | {"verdict": report.verdict} if side == "B" else {}
        if side == "B":
            outcome["output_distance"] = report.closeness and report.closeness.output_distance
            outcome["similarity"] = report.similarity
        yield (
            {"side": side}
            | common.summary_row(result)
            | (measurement_row(measurement) if measurement else {})
            | outcome
        )


def cases(report: CompareReport) -> Iterator[Case]:
    """`compare` informs and `gate` judges, so no verdict is a failure here."""
    a, b = report.results
    name = f"{b.backend} against {a.model.path} on {a.backend}"
    if report.failures:
        yield Case(b.subject, name, "error", report.failures[0].message)
    else:
        is_clear = report.verdict != "inconclusive"
        yield Case(b.subject, name, "pass" if is_clear else "skipped", plain(_headline(report)))
