"""Formats by name. Each is a module of this package with `render(report) -> str`."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from delegatebench.errors import UsageError, suggest

if TYPE_CHECKING:
    from delegatebench.results.report import Envelope

FORMATS = ("table", "json", "markdown", "csv", "html", "junit")
BENCHMARK_FORMAT = "github-action-benchmark"
_BY_SUFFIX = {
    ".json": "json",
    ".md": "markdown",
    ".csv": "csv",
    ".html": "html",
    ".htm": "html",
    ".xml": "junit",
}


def format_for(path: Path, default: str) -> str:
    return _BY_SUFFIX.get(path.suffix.lower(), default)


def render(report: "Envelope", name: str) -> str:
    if name not in (*FORMATS, BENCHMARK_FORMAT):
        raise UsageError(f'there is no format "{name}". {suggest(name, FORMATS)}')
    text: str = importlib.import_module(f"{__package__}.{name.replace('-', '_')}").render(report)
    return text
