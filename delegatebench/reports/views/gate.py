"""The report of `gate`: the verdict, then whatever needs a look."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import Literal

from delegatebench.notices import Notice
from delegatebench.reports.blocks import (
    Block,
    Case,
    Heading,
    Item,
    Items,
    Line,
    Link,
    Paragraph,
    Span,
    Table,
    Tone,
)
from delegatebench.reports.units import first_few
from delegatebench.reports.views import common, comparison, placement
from delegatebench.results.gate import Check, GateReport, GateResult, Status

MOST_CHANGED_NODES = 5

# The worst first.
_LOOKS: dict[Status, tuple[Tone, Literal["pass", "failure", "error", "skipped"]]] = {
    "error": ("bad", "error"),
    "fail": ("bad", "failure"),
    "inconclusive": ("warn", "skipped"),
    "new": ("warn", "skipped"),
    "accepted": ("warn", "pass"),
    "pass": ("good", "pass"),
    "skipped": ("dim", "skipped"),
}


def blocks(report: GateReport) -> Iterator[Block]:
    yield Heading(["Gate: ", _status(report.verdict)], level=1)
    for message in dict.fromkeys(check.message for check in report.checks if check.is_unmade):
        yield Paragraph(Span(f"{message[0].upper()}{message[1:].rstrip('.')}.", "warn"))
    yield Paragraph(_summary(report))
    if report.checked or report.not_checked:
        extent = f"Checked: {', '.join(report.checked) or 'nothing'}."
        yield Paragraph(
            [extent, Span(f" Not checked: {', '.join(report.not_checked) or 'nothing'}.", "warn")]
        )
    judged = sorted(report.by_result(), key=lambda pair: _rank(_worst(pair[1])))
    if len(judged) > 1:
        titles = ["Model", "Config", ">MACs", ">Parts", ">Time", "Result"]
        folder = _shared_folder([result.model.path for result in report.results])
        yield Table(titles, [_row(result, checks, folder) for result, checks in judged])
    for result, checks in judged:
        shown = [check for check in checks if len(judged) == 1 or _needs_a_look(check)]
        shown.sort(key=lambda check: _rank(check.status))
        changed = _unexplained_changes(result, checks)
        if shown or changed:
            yield Heading([result.subject, Span(f"  {result.label}", "dim")])
            yield Items([*_check_items(shown), *changed])
    if report.error:
        yield common.failure(report.error)
    yield from common.warnings(list(_shared_once(report)))


def _rank(status: Status) -> int:
    return list(_LOOKS).index(status)


def _worst(checks: Sequence[Check]) -> Status:
    # The interface is the whole model's, so it cannot pass a signature that was skipped.
    statuses = (check.status for check in checks if (check.name, check.status) != ("interface", "pass"))
    return min(statuses, key=_rank, default="skipped")


def _needs_a_look(check: Check) -> bool:
    is_unusual = check.status in ("error", "fail", "inconclusive", "accepted") or bool(check.details)
    return is_unusual or (check.status == "skipped" and check.name in ("signature", "baseline"))


def _status(status: Status) -> Span:
    return Span(status, _LOOKS[status][0])


def _summary(report: GateReport) -> str:
    counts = Counter(check.status for check in report.checks)
    sentences = [f"Checks: {', '.join(f'{counts[s]} {s}' for s in _LOOKS if counts[s]) or 'none'}."]
    if report.baseline:
        sentences.append(f"Baseline: {report.baseline}.")
    if report.shard:
        sentences.append(f"Shard {', '.join(map(str, report.shard.parts))} of {report.shard.count}.")
    if report.verdict == "inconclusive":
        sentences.append("That fails under --strict." if report.strict else "Only --strict fails on that.")
    if len(report.results) > 1:
        observed = any(
            result.placement and result.placement.source == "observed" for result in report.results
        )
        sentences.append(f"MACs and partitions are predicted{', or observed where marked *' * observed}.")
        if any(result.placement and result.placement.upper_bound for result in report.results):
            sentences.append("<= marks an upper bound.")
    return " ".join(sentences)


def _shared_folder(paths: Sequence[str]) -> str:
    """The table leaves it out, to fit a terminal."""
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _row(result: GateResult, checks: Sequence[Check], folder: str) -> list[Line]:
    plan = result.placement
    return [
        result.subject.removeprefix(folder),
        Span(result.label, link=Link(plan) if plan else None),
        [placement.mac_share(plan), "*" * (plan.source == "observed")] if plan else "-",
        comparison.partitions(plan) if plan else "-",
        next((_time(check) for check in checks if check.name == "max_slowdown"), "-"),
        _status(_worst(checks)),
    ]


def _time(check: Check) -> str:
    return (
        f"{check.ratio.estimate:.3f}x"
        if check.ratio
        else "identical"
        if check.status == "pass"
        else "not timed"
    )


def _check_items(checks: Sequence[Check]) -> Iterator[Item]:
    """A cause that fails several checks is spelt out once."""
    told: set[str] = set()
    for (status, message), group in groupby(checks, key=lambda check: (check.status, check.message)):
        alike = list(group)
        fresh = [detail for detail in alike[0].details if detail not in told]
        told.update(fresh)
        names = ", ".join(check.name for check in alike)
        yield Item([_status(status), Span(f" {names}: ", "plain"), message], fresh)


def _unexplained_changes(result: GateResult, checks: Sequence[Check]) -> list[Item]:
    """What changed for a subject that stays within its limits; a failure gives its own causes."""
    if not result.changes or any(check.status == "fail" for check in checks):
        return []
    lines = [
        item.text
        for item in comparison.change_items(result.changes, MOST_CHANGED_NODES, with_interface=False)
    ]
    return [Item("changed since the baseline:", lines)] if lines else []


def _shared_once(report: GateReport) -> Iterator[Notice]:
    """A backend's caveat comes with every model of a suite."""
    if len(report.results) == 1:
        yield from report.warnings
        return
    owners: dict[Notice, list[GateResult]] = defaultdict(list)
    for result in sorted(report.results, key=lambda result: (result.model.path, result.label)):
        for notice in result.warnings:
            owners[notice].append(result)
    owned = {result.labelled(notice) for notice, results in owners.items() for result in results}
    yield from (notice for notice in report.warnings if notice not in owned)
    yield from (first.labelled(notice, len(others)) for notice, (first, *others) in owners.items())


def outcome(report: GateReport) -> str:
    worst = _worst(report.checks)
    names = dict.fromkeys(check.name for check in report.checks if check.status == worst)
    why = f" ({first_few(list(names), 3)})" if worst in ("error", "fail", "inconclusive") else ""
    return f"gate: {report.verdict}{why}"


def rows(report: GateReport) -> Iterator[dict[str, object]]:
    for check in report.checks:
        result = report.results[check.result]
        yield {
            "model": result.model.path,
            "config": result.label,
            "check": check.name,
            **{name: getattr(check, name) for name in ("status", "value", "limit")},
            **comparison.ratio_row(check.ratio),
            "message": check.message,
            "details": " | ".join(check.details),
            "signature": result.signature,
        }


def cases(report: GateReport) -> Iterator[Case]:
    seen: Counter[tuple[str, str]] = Counter()
    for check in report.checks:
        result = report.results[check.result]
        key = result.subject, f"{result.label}: {check.name}"
        seen[key] += 1  # CI systems drop a second case of the same name.
        outcome = "failure" if report.strict and check.status == "inconclusive" else _LOOKS[check.status][1]
        message = " | ".join([f"{check.status}: {check.message}", *check.details])
        yield Case(key[0], f"{key[1]} #{seen[key]}" if seen[key] > 1 else key[1], outcome, message)
    if report.error:
        yield Case("gate", "suite", "error", report.error.message)
