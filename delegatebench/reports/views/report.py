"""Several reports in one, each as its own command shows it."""

from collections.abc import Iterator, Mapping

from delegatebench.reports import views
from delegatebench.reports.blocks import Block, Case
from delegatebench.results.merged import MergedReport


def blocks(report: MergedReport) -> Iterator[Block]:
    return (block for part in report.parts for block in views.body(part))


def rows(report: MergedReport) -> Iterator[Mapping[str, object]]:
    return ({"command": part.command, **row} for part in report.parts for row in views.rows(part))


def cases(report: MergedReport) -> Iterator[Case]:
    return (case for part in report.parts for case in views.cases(part))
