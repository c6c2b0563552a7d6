"""What each command's report shows. The module named after the command has `blocks`, `rows` and `cases`."""

import importlib
from collections.abc import Mapping
from typing import Any

from delegatebench.reports.blocks import Block, Case
from delegatebench.results.report import Envelope


def blocks(report: Envelope) -> list[Block]:
    return list(_view(report).blocks(report))


def rows(report: Envelope) -> list[Mapping[str, object]]:
    return list(_view(report).rows(report))


def cases(report: Envelope) -> list[Case]:
    """Empty for a listing, which checks nothing."""
    view = _view(report)
    return list(view.cases(report)) if hasattr(view, "cases") else []


def _view(report: Envelope) -> Any:
    return importlib.import_module(f"{__name__}.{report.command.replace('-', '_')}")
