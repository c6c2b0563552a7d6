"""From the checks of a suite, or of its shards, to the report and its verdict."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from delegatebench.commands.comparison.sides import with_hosts
from delegatebench.errors import UsageError
from delegatebench.notices import Notice
from delegatebench.results.gate import Check, GateReport, GateResult, GateVerdict, Shard
from delegatebench.results.report import Failure
from delegatebench.targets.host import environment


class Judged(NamedTuple):
    result: GateResult
    host: str | None
    checks: Sequence[Check]


def conclude(
    judged: Sequence[Judged],
    warnings: Sequence[Notice],
    *,
    baseline: str | None,
    strict: bool,
    shard: Shard | None = None,
    error: Failure | None = None,
    facts: dict[str, Any] | None = None,
) -> GateReport:
    """The one way to a report, so that merged shards give what the whole suite would have."""
    checks = [
        check.model_copy(update={"result": n}) for n, each in enumerate(judged) for check in each.checks
    ]
    statuses = {check.status for check in checks}
    if not shard and not error and statuses <= {"new", "skipped"}:
        advice = "Add a limit such as --min-coverage, or use a baseline that it can be compared with."
        error = Failure.of(UsageError(f"the gate checked nothing. {advice}"))
    verdict: GateVerdict = "inconclusive" if "inconclusive" in statuses else "pass"
    return GateReport(
        results=tuple(each.result for each in judged),
        environment=with_hosts(facts or environment(), [each.host for each in judged]),
        warnings=tuple(sorted(set(warnings), key=lambda notice: (notice.message, notice.code))),
        verdict="fail" if error or statuses & {"fail", "error"} else verdict,
        checks=tuple(checks),
        baseline=baseline,
        strict=strict,
        shard=shard,
        error=error,
    )
