"""`report`: saved results as one. A suite's shards become the report that the whole suite would give."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from delegatebench.commands.comparison.sides import saved_sides, with_hosts
from delegatebench.commands.gate.conclusion import conclude
from delegatebench.errors import UsageError
from delegatebench.results.gate import GateReport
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
        environment=with_hosts({}, sides),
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
    hint = " Shards merge only if their models, configs and limits are the same." * has_other_suites
    listing = ", ".join(islice(missing, 10)) + ", ..." * (len(missing) > 10)
    judged = sorted(
        (
            (result.position, side, checks)
            for report in group
            for side, (result, checks) in zip(saved_sides(report), report.by_result(), strict=True)
        ),
        key=lambda entry: entry[0],
    )
    merged = conclude(
        [(side, checks) for _, side, checks in judged],
        [notice for report in group for notice in report.warnings],
        baseline=first.baseline,
        strict=first.strict,
        shard=first.shard.model_copy(update={"parts": tuple(present)}) if missing else None,
        error=Failure.of(UsageError(f"the suite is incomplete: it lacks shard {listing}.{hint}"))
        if missing
        else None,
    )
    return merged.model_copy(update={"environment": with_hosts(first.environment, saved_sides(merged))})
