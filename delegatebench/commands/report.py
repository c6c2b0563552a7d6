"""`report`: saved results as one. A suite's shards become the report that the whole suite would give."""

from collections import defaultdict
from collections.abc import Sequence

from delegatebench.errors import UsageError
from delegatebench.evaluate.sides import saved_sides
from delegatebench.gating.conclusion import CheckedResult, conclude
from delegatebench.results.gate import GateReport, Shard
from delegatebench.results.hosts import with_hosts
from delegatebench.results.merged import MergedReport
from delegatebench.results.report import Failure, Report, distinct


def merge(reports: Sequence[Report]) -> Report:
    parts: list[Report] = []
    shards: dict[tuple[str, int], list[GateReport]] = defaultdict(list)
    for report in (part for given in reports for part in getattr(given, "parts", [given])):
        if isinstance(report, GateReport) and report.shard:
            shards[report.shard.suite, report.shard.count].append(report)
        else:
            parts.append(report)
    parts.extend(_whole_suite(group, count, len(shards) > 1) for (_, count), group in shards.items())
    if len(parts) == 1:
        return parts[0]
    sides = [side for part in parts for side in saved_sides(part)]
    return MergedReport(
        results=tuple(side.result for side in sides),
        environment=with_hosts({}, [side.host for side in sides]),
        warnings=distinct(notice for part in parts for notice in part.warnings),
        parts=tuple(parts),
    )


def _whole_suite(group: Sequence[GateReport], count: int, has_other_suites: bool) -> GateReport:
    """A shard that is missing never passes: its job may have died."""
    group = sorted(group, key=lambda report: report.shard.parts if report.shard else ())
    first, present = group[0], [part for report in group if report.shard for part in report.shard.parts]
    assert first.shard
    if twice := [part for part in present if present.count(part) > 1]:
        raise UsageError(f"shard {twice[0]}/{count} was given twice. Give each shard's result once.")
    missing = [f"{part}/{count}" for part in range(1, count + 1) if part not in present]
    shard = error = None
    if missing:
        listing = ", ".join([*missing[:10], "..."] if len(missing) > 10 else missing)
        hint = (
            " Shards merge only if their models, configs and limits are the same." if has_other_suites else ""
        )
        shard = Shard(suite=first.shard.suite, parts=tuple(present), count=count)
        error = Failure.of(UsageError(f"the suite is incomplete: it lacks shard {listing}.{hint}"))
    judged = [
        CheckedResult(result, side.host, checks)
        for report in group
        for side, (result, checks) in zip(saved_sides(report), report.by_result(), strict=True)
    ]
    return conclude(
        sorted(judged, key=lambda each: each.result.position),
        [notice for report in group for notice in report.warnings],
        baseline=first.baseline,
        strict=first.strict,
        shard=shard,
        error=error,
        facts=first.environment,
    )
