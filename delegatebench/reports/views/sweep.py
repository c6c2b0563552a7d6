"""The report of `sweep`."""

from collections.abc import Iterator
from typing import Literal

from delegatebench.reports.blocks import Block, Case, Facts, Heading, Item, Items, Line, Span, Table, Tone
from delegatebench.reports.units import count, number
from delegatebench.reports.views import common, comparison
from delegatebench.reports.views.measurement import agreement_line, measurement_row, origin
from delegatebench.results.sweep import Standing, SweepReport

_TONES: dict[str, Tone] = {"best": "good", "tied": "good", "unresolved": "warn", "slower": "plain"}


def blocks(report: SweepReport) -> Iterator[Block]:
    yield Heading.of(report.results[0].subject, count(len(report.results), "config"), level=1)
    if ranked := [standing for standing in report.ranking if standing.rank]:
        titles = [">#", "Config", ">Min ms", ">Median", ">Over the best", ""]
        rows = [_row(report, standing) for standing in ranked]
        timed = [report.results[standing.result].headline for standing in ranked]
        if all(rates := [measurement.tokens_per_s if measurement else None for measurement in timed]):
            titles[2:4] = [">Tokens/s", ">Median ms"]
            for row, rate in zip(rows, rates, strict=True):
                row[2] = number(rate)
        yield Table(titles, rows)
        yield Facts(list(_facts(report, ranked)))
    if left_out := [standing for standing in report.ranking if not standing.rank]:
        yield Heading("Not ranked")
        yield Items(
            [Item([f"{each.variant} ", Span(each.status, "bad")], [each.message]) for each in left_out]
        )
    if report.error:
        yield common.failure(report.error)
    yield from common.warnings(report.warnings)


def _row(report: SweepReport, standing: Standing) -> list[Line]:
    measurement, ratio = report.results[standing.result].headline, standing.ratio
    latency = measurement.latency_ms if measurement else None
    return [
        str(standing.rank),
        standing.variant,
        *(number(getattr(latency, statistic, None)) for statistic in ("min", "median")),
        f"{ratio.estimate:.2f} ({comparison.interval(ratio, places=2)})" if ratio else "",
        Span(standing.status, _TONES.get(standing.status, "plain")),
    ]


def _facts(report: SweepReport, ranked: list[Standing]) -> Iterator[tuple[str, Line]]:
    if best := report.results[ranked[0].result].headline:
        yield "Best", f"{ranked[0].variant}: {origin(best)}"
        yield "", agreement_line(best.agreement) if best.agreement else Span("outputs not checked", "warn")
    if ratio := ranked[-1].ratio:
        rounds = count(ratio.pairs or 0, "round")
        method = f"{ratio.compared_runs} of {rounds} of fresh processes, interleaved"
        yield "Method", f"{method}; threshold {report.threshold * 100:g}%"
    meanings = {
        "tied": "within the threshold; among ties the best has the fewest threads",
        "unresolved": "the timings could not tell it from the best",
    }
    statuses = {standing.status for standing in ranked}
    yield from ((status, meaning) for status, meaning in meanings.items() if status in statuses)


def outcome(report: SweepReport) -> str:
    best = (standing.variant for standing in report.ranking if standing.status == "best")
    is_unclear = any(standing.status == "unresolved" for standing in report.ranking)
    return "".join(f"best: {variant}" + ", but not clearly" * is_unclear for variant in best)


def rows(report: SweepReport) -> Iterator[dict[str, object]]:
    for standing in report.ranking:
        result = report.results[standing.result]
        yield {
            **{name: getattr(standing, name) for name in ("rank", "variant", "status", "message")},
            **comparison.ratio_row(standing.ratio),
            **common.summary_row(result),
            **(measurement_row(result.headline) if result.headline else {}),
        }


def cases(report: SweepReport) -> Iterator[Case]:
    for standing in report.ranking:
        result = report.results[standing.result]
        outcome: Literal["pass", "error", "skipped"] = (
            "error" if result.error else "pass" if standing.rank else "skipped"
        )
        message = f"{standing.status}: {standing.message or f'rank {standing.rank}'}"
        yield Case(result.subject, standing.variant, outcome, message)
    if report.error:
        yield Case("sweep", "best config", "error", report.error.message)
