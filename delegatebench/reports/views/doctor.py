"""The report of `doctor`."""

from collections import defaultdict
from collections.abc import Iterator

from delegatebench.commands.doctor import Checkup, Finding
from delegatebench.reports.blocks import Block, Heading, Item, Items, Line, Span, Table


def blocks(report: Checkup) -> Iterator[Block]:
    host = report.environment
    detail = f"{host['os']}, {host['machine']}"
    detail = f"Python {host['python']}, {detail}" if "python" in host else f"{host['cpu']}, {detail}"
    yield Heading.of(f"delegatebench {host['delegatebench']}", detail, level=1)
    yield Table(["Backend", "Engine", "Works", "With"], [_row(finding) for finding in report.findings])
    affected = defaultdict(list)
    for finding in (finding for finding in report.findings if not finding.works):
        affected[finding.detail, finding.fix].append(f"{finding.backend} on {finding.engine}")
    if affected:
        yield Heading("Why not")
        yield Items(
            [
                Item([Span(", ".join(pairs), "strong"), f": {why}"], [fix] if fix else [])
                for (why, fix), pairs in affected.items()
            ]
        )


def _row(finding: Finding) -> list[Line]:
    if finding.works:
        return [finding.backend, finding.engine, Span("yes", "good"), finding.detail]
    return [finding.backend, finding.engine, Span("no", "warn"), ""]


def outcome(report: Checkup) -> str:
    working = sum(finding.works for finding in report.findings)
    return f"{working} of {len(report.findings)} backends and engines work here"


def rows(report: Checkup) -> Iterator[dict[str, object]]:
    return (finding.to_dict() for finding in report.findings)
