"""A report's results as the page lists them: numbered, named, and each with the report that it came from."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from delegatebench.backends.registry import setting_text
from delegatebench.config.fields import flattened
from delegatebench.reports.views.common import backend_title
from delegatebench.results.compare import CompareReport
from delegatebench.results.fix import FixReport
from delegatebench.results.gate import GateReport
from delegatebench.results.merged import MergedReport
from delegatebench.results.report import Report, Result
from delegatebench.results.sweep import SweepReport
from delegatebench.text import printable


@dataclass(frozen=True)
class PageEntry:
    position: int
    result: Result
    part: Report  # The page that it is on.
    whole: Report  # That page's report: the one given, unless that merges several.
    label: str  # Tells it from all others; empty if there are none.
    is_notable: bool  # A gate's failure, a comparison's B or a sweep's best: the graph opens on the first.


def entries_of(report: Report) -> list[PageEntry]:
    wholes = report.parts if isinstance(report, MergedReport) else (report,)
    parts = [(whole, page) for whole in wholes for page in whole.pages if isinstance(page, Report)]
    listed = [((part, whole), *named) for whole, part in parts for named in _named(part)]
    paths = {result.subject for _, result, *_ in listed}
    are_files_distinct = len(set(map(os.path.basename, paths))) == len(paths)
    uses = Counter((result.subject, side, config) for _, result, side, config, _ in listed)
    entries = []
    for position, (reports, result, side, config, is_notable) in enumerate(listed):
        path = result.subject
        if uses[path, side, config] > 1:
            config += f" #{position + 1}"
        label = side + config if len(listed) > 1 else ""
        if len(paths) > 1:
            label = f"{side}{os.path.basename(path) if are_files_distinct else path} · {config}"
        entries.append(PageEntry(position, result, *reports, printable(label), is_notable))
    return entries


def _named(part: Report) -> Iterator[tuple[Result, str, str, bool]]:
    """Each result's side, config and notability, in the words and the order of its command's summary."""
    match part:
        case SweepReport():
            return ((part.results[s.result], "", s.variant, s.status == "best") for s in part.ranking)
        case GateReport():
            return (
                (result, "", result.label, any(check.status == "fail" for check in checks))
                for result, checks in part.by_result()
            )
        case FixReport():
            return zip(
                part.results, ("Before: ", "After: "), _configs(part.results), (False, True), strict=True
            )
        case CompareReport():
            return zip(part.results, ("A: ", "B: "), _configs(part.results), (False, True), strict=True)
    return (
        (result, "", config, False)
        for result, config in zip(part.results, _configs(part.results), strict=True)
    )


def _configs(results: Sequence[Result]) -> Iterator[str]:
    """The backend, and the settings in which a result differs from others of that model and backend."""
    settings = [_settings(result) for result in results]
    peers = defaultdict(list)
    for result, own in zip(results, settings, strict=True):
        peers[result.subject, result.backend].append(own)
    for result, own in zip(results, settings, strict=True):
        others = peers[result.subject, result.backend]
        differing = [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in others)]
        yield ", ".join([backend_title(result.backend), *differing])


def _settings(result: Result) -> dict[str, str]:
    return {
        k: v if isinstance(v, str) else setting_text(result.backend, k, v)
        for k, v in flattened(result.config).items()
    }
