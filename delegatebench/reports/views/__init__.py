"""What each command's report shows. The module named after the command has these functions."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Protocol, cast

from delegatebench import codes
from delegatebench.notices import Notice
from delegatebench.reports.blocks import Block, Case, Paragraph, Span
from delegatebench.reports.units import count, first_few
from delegatebench.results.report import Envelope, PerSignature, distinct

MOST_VERDICTS = 3


class View(Protocol):
    def blocks(self, report: Envelope) -> Iterable[Block]: ...

    def rows(self, report: Envelope) -> Iterable[Mapping[str, object]]: ...

    def cases(self, report: Envelope) -> Iterable[Case]: ...

    def outcome(self, report: Envelope) -> str:
        """The verdict in a few words. Empty if an error left none."""


def blocks(report: Envelope) -> list[Block]:
    notices = distinct(notice for page in report.pages for notice in getattr(page, "warnings", ()))
    return [*(_paragraph(notice) for notice in notices if notice.code in codes.LEADING), *body(report)]


def body(report: Envelope) -> list[Block]:
    pages = (block for page in report.pages for block in _view(page).blocks(page))
    return [*pages, *map(_paragraph, _skipped(report))]


def rows(report: Envelope) -> list[Mapping[str, object]]:
    return [row for page in report.pages for row in _view(page).rows(page)]


def cases(report: Envelope) -> list[Case]:
    """Empty for a listing, which checks nothing."""
    if not hasattr(_view(report), "cases"):
        return []
    skipped = [Case(report.command, notice.message, "skipped", notice.message) for notice in _skipped(report)]
    return [*(case for page in report.pages for case in _view(page).cases(page)), *skipped]


def outcome(report: Envelope) -> str:
    """One line for a report that goes to a file. Empty for a listing, which has no verdict."""
    pages = (page for page in report.pages if hasattr(_view(page), "outcome"))
    verdicts = [text for page in pages if (text := _view(page).outcome(page).rstrip("."))]
    errors = [count(len(set(report.failures)), "error")] if report.failures else []
    return first_few([*errors, *verdicts], MOST_VERDICTS, "; ")


def _paragraph(notice: Notice) -> Paragraph:
    return Paragraph(Span(notice.message, "warn"))


def _skipped(report: Envelope) -> Iterable[Notice]:
    return report.skipped_signatures if isinstance(report, PerSignature) else ()


def _view(report: Envelope) -> View:
    return cast(View, importlib.import_module(f"{__name__}.{report.command.replace('-', '_')}"))
