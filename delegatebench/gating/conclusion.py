"""From the checks of a suite, or of its shards, to the report and its verdict."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from delegatebench.errors import UsageError
from delegatebench.gating.limits import DEFAULT_CHECKS, LIMITS
from delegatebench.notices import Notice
from delegatebench.results.gate import Check, GateReport, GateResult, GateVerdict, Shard
from delegatebench.results.hosts import with_hosts
from delegatebench.results.report import Failure
from delegatebench.targets.host import environment

_ASPECT_OF = {name: aspect for name, (aspect, _) in DEFAULT_CHECKS.items()} | {
    name: limit.aspect for name, limit in LIMITS.items()
}
_FIRST_ASPECTS = (
    "placement",
    "interface",
    "outputs",
    "agreement",
    "closeness",
    "accuracy",
    "latency",
    "start-up",
    "memory",
)
# A report leaves these out unless they were asked for, or its compiler gives the figure.
_FIGURE_OF = {limit.aspect: limit.estimated.figure for limit in LIMITS.values() if limit.estimated}
_UNMADE = ("error", "new", "skipped")


class CheckedResult(NamedTuple):
    result: GateResult
    host: str | None
    checks: Sequence[Check]


def conclude(
    judged: Sequence[CheckedResult],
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
    checked, not_checked = _extent(judged)
    return GateReport(
        results=tuple(each.result for each in judged),
        environment=with_hosts(facts or environment(), [each.host for each in judged]),
        warnings=tuple(sorted(set(warnings), key=lambda notice: (notice.message, notice.code))),
        verdict="fail" if error or statuses & {"fail", "error"} else verdict,
        checks=tuple(checks),
        checked=checked,
        not_checked=not_checked,
        baseline=baseline,
        strict=strict,
        shard=shard,
        error=error,
    )


def _extent(judged: Sequence[CheckedResult]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What was checked, and what was not. A model's interface is checked once for all of its signatures."""
    dead = [each for each in judged if any(check.name == "signature" for check in each.checks)]
    checked: list[str] = []
    not_checked: list[str] = []
    for aspect in dict.fromkeys([*_FIRST_ASPECTS, *_ASPECT_OF.values()]):
        names = [
            name
            for name, own in _ASPECT_OF.items()
            if own == aspect or (own, aspect) == ("accuracy", "closeness")
        ]
        made: dict[object, bool] = {}
        for number, each in enumerate(judged):
            key = each.result.position if aspect == "interface" else number
            plan, statuses = (
                each.result.placement,
                {c.status for c in each.checks if c.name in names and not c.is_unmade},
            )
            given = plan.estimate.figures if plan and plan.estimate else {}
            if aspect in _FIGURE_OF and not statuses and _FIGURE_OF[aspect] not in given:
                continue
            if aspect == "placement" and plan and plan.upper_bound:
                statuses -= {"inconclusive"}
            if aspect == "interface" or not any(each is other for other in dead):
                is_made = bool(statuses.difference(_UNMADE))
                made[key] = made.get(key) or is_made
        done, total = sum(made.values()), len(made)
        for listing, amount in ((checked, done), (not_checked, total - done)):
            if amount:
                listing.append(aspect if amount == total else f"{aspect} ({amount} of {total})")
    not_checked += dict.fromkeys(f'signature "{each.result.signature}"' for each in dead)
    return tuple(checked), tuple(not_checked)
