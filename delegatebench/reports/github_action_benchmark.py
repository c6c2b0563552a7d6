"""The JSON that github-action-benchmark charts with `tool: customSmallerIsBetter`."""

import json
from collections import Counter
from collections.abc import Iterator

from delegatebench.backends.estimate import FIGURES
from delegatebench.reports.views.measurement import origin
from delegatebench.results.changes import partition_count, undelegated_count
from delegatebench.results.report import Report, Result


def render(report: Report) -> str:
    """A chart follows a name from commit to commit, so a name holds nothing that a change would alter."""
    entries = []
    seen: Counter[str] = Counter()
    variants = {standing.result: standing.variant for standing in getattr(report, "ranking", ())}
    for position, result in enumerate(report.results):
        is_first = not result.placement or result.placement.subgraph == 0
        name = result.model.path if is_first else result.subject
        subject = f"{name} / {variants.get(position) or getattr(result, 'label', result.backend)}"
        seen[subject] += 1
        if seen[subject] > 1:
            subject += f" #{seen[subject]}"
        entries += [
            {"name": f"{subject} / {name}", "unit": unit, "value": value, "extra": extra}
            for name, unit, value, extra in _figures(result)
            if value is not None
        ]
    return json.dumps(entries, allow_nan=False, indent=1) + "\n"


def _figures(result: Result) -> Iterator[tuple[str, str, float | None, str]]:
    yield "size", "bytes", result.model.size_bytes, "the model file"
    if (plan := result.placement) and plan.backend != "cpu":
        origin_of_plan = (
            f"{plan.source}, from an upper bound on coverage" if plan.upper_bound else plan.source
        )
        yield "undelegated nodes", "nodes", undelegated_count(plan), origin_of_plan
        if plan.coverage.macs is not None:
            yield "undelegated MACs", "%", 100 * (1 - plan.coverage.macs), origin_of_plan
        yield "partitions", "partitions", partition_count(plan), origin_of_plan
        if (estimate := plan.estimate) and plan.coverage.delegated_nodes:
            for name, value in estimate.figures.items():
                yield f"estimated {FIGURES[name].title}", FIGURES[name].unit, value, estimate.origin
    for measurement in result.measurements:
        if measurement.emulated:  # On a chart, nothing would say that it is not the delegate's time.
            continue
        latency, engine, source = measurement.latency_ms, measurement.engine, origin(measurement)
        if latency:
            statistic = "mean" if latency.median is None else "median"
            yield f"{statistic} latency ({engine})", "ms", getattr(latency, statistic), source
        yield f"init ({engine})", "ms", measurement.init_ms, source
        yield f"peak RSS ({engine})", "MB", measurement.peak_rss_mb, source
