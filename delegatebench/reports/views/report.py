"""Several reports in one, each as its own command shows it."""

from collections.abc import Iterator, Mapping

from delegatebench.reports import views
from delegatebench.reports.blocks import Block, Case
from delegatebench.results.merged import MergedReport


def blocks(report: MergedReport) -> Iterator[Block]:
    return (block for part in report.parts for block in views.body(part))


def outcome(report: MergedReport) -> str:
    if len(report.parts) == 1:
        return views.outcome(report.parts[0])
    return f"{sum(not part.ok for part in report.parts)} of {len(report.parts)} reports failed"


def rows(report: MergedReport) -> Iterator[Mapping[str, object]]:
    return ({"command": part.command, **row} for part in report.parts for row in views.rows(part))


def cases(report: MergedReport) -> Iterator[Case]:
    return (case for part in report.parts for case in views.cases(part))
