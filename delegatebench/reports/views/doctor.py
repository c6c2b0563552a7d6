"""The report of `doctor`."""

from collections import defaultdict
from collections.abc import Iterator

from delegatebench.commands.doctor import Checkup
from delegatebench.reports.blocks import Block, Heading, Item, Items, Span, Table


def blocks(report: Checkup) -> Iterator[Block]:
    host = report.environment
    detail = f"  Python {host['python']}, {host['os']}, {host['machine']}"
    yield Heading([f"delegatebench {host['delegatebench']}", Span(detail, "dim")], level=1)
    yield Table(
        ["Backend", "Engine", "Works", "With"],
        [
            [f.backend, f.engine, Span("yes", "good") if f.works else Span("no", "warn"), f.detail * f.works]
            for f in report.findings
        ],
    )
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


def rows(report: Checkup) -> Iterator[dict[str, object]]:
    return (finding.to_dict() for finding in report.findings)
