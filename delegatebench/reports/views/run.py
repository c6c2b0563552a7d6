"""The report of `run`."""

from collections.abc import Iterator

from delegatebench.partitioning.observed import same_partitions
from delegatebench.partitioning.plan import Plan
from delegatebench.reports.blocks import Block, Case, Facts, Line, Span, plain
from delegatebench.reports.units import count, first_few, number
from delegatebench.reports.views import common, placement
from delegatebench.reports.views.measurement import (
    agreement_line,
    brief_check,
    latency_blocks,
    measurement_row,
    origin,
    real_first,
)
from delegatebench.reports.views.profile import folded_profile, profile_blocks
from delegatebench.results.report import Report, Result


def blocks(report: Report) -> Iterator[Block]:
    for result in report.results:
        yield from _result_blocks(result)
    yield from common.warnings(report.warnings)
    yield from common.fix_hint(report.results)


def _result_blocks(result: Result) -> Iterator[Block]:
    threads = result.config.get("threads")
    yield common.title(result, f", {count(threads, 'thread')}" if isinstance(threads, int) else "")
    if plan := result.placement:
        yield Facts(list(_facts(result, plan)))
        yield from placement.left_behind(plan, most_groups=2, most_names=1)
        yield from placement.advice(plan, most=1)
    if result.measurements:
        yield from latency_blocks(result.measurements)
    if result.error:
        yield common.failure(result.error)
    if result.headline:
        yield from profile_blocks(result.headline, plan)
    for other in real_first(result.measurements)[1:]:
        yield from folded_profile(other, plan, f"Profile of {other.engine}")


def _facts(result: Result, plan: Plan) -> Iterator[tuple[str, Line]]:
    if not plan.subgraphs:
        yield "Observed", placement.counts_line(plan)
        return
    yield "Model", placement.model_line(plan, result.model.size_bytes)
    if plan.backend == "cpu" and not plan.later_failures():
        return
    yield "Coverage", placement.coverage_line(plan)
    yield "Partitions", placement.partitions_line(plan)
    if limits := placement.limits_text(plan):
        yield "Limits", limits
    observed = result.headline and result.headline.placement
    if plan.estimate:
        yield "Placement", placement.origin_text(plan)
    elif plan.source == "observed":
        yield "Placement", "observed in the real delegate"
    elif not observed:
        yield "Placement", f"{plan.basis}, not observed"
    elif not observed.subgraphs:
        yield "Placement", plan.basis
        yield "Observed", placement.counts_line(observed)
    elif same_partitions(plan, observed):
        yield "Placement", ["predicted, and ", Span("observed the same", "good"), " in the real delegate"]
    else:
        yield "Placement", ["predicted; the real delegate ", Span("differs", "bad")]
        yield "Observed", placement.coverage_line(observed)
        yield "", placement.partitions_line(observed)


def outcome(report: Report) -> str:
    return first_few([text for result in report.results if (text := _outcome(result))], 3, "; ")


def _outcome(result: Result) -> str:
    parts = [placement.brief_share(result.placement)] if result.placement else []
    if (measurement := result.headline) and not measurement.error:
        if measurement.latency_ms and measurement.engine != "numpy":
            parts.append(f"median {number(measurement.latency_ms.median)} ms")
        parts.append(brief_check(measurement))
    return f"{result.signature_label or result.backend}: {', '.join(parts)}" if parts else ""


def rows(report: Report) -> Iterator[dict[str, object]]:
    for result in report.results:
        summary = common.summary_row(result)
        if not result.measurements:
            yield summary
        yield from (summary | measurement_row(measurement) for measurement in result.measurements)


def cases(report: Report) -> Iterator[Case]:
    """Disagreement is only a warning in `run`, so it is output and not a failure."""
    for result in report.results:
        if result.error:
            yield Case(result.subject, result.backend, "error", result.error.message)
        # A real engine's own outcome is a case below, and outranks the prediction.
        if result.placement and all(each.engine == "numpy" for each in result.measurements):
            yield from placement.later_failure_cases(result.model.path, result.placement)
        for measurement in result.measurements:
            name, latency = f"{result.backend} on {measurement.engine}", measurement.latency_ms
            if measurement.error:
                yield Case(result.subject, name, "error", measurement.error.message)
                continue
            message = f"median {number(latency.median)} ms" if latency else "not timed"
            message += f" ({origin(measurement)})"
            if measurement.agreement:
                message += f"; {plain(agreement_line(measurement.agreement))}"
            yield Case(result.subject, name, "pass", message)
