"""Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable

from delegatebench.reports import views
from delegatebench.reports.blocks import (
    Block,
    Facts,
    Heading,
    Item,
    Items,
    Line,
    Listing,
    Paragraph,
    Span,
    Table,
    TextBlock,
    for_text,
    plain,
    spans,
)
from delegatebench.reports.units import count
from delegatebench.results.report import Envelope

MAX_BYTES = 1_000_000  # GitHub drops a step summary of over 1 MiB.
_WHY_CUT = ", to fit a job summary. The HTML and JSON formats have all of it."
_BRIEF = 300

# Underscores inside a word, as in CONV_2D, are not emphasis.
_SPECIAL = re.compile(
    r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )"
)
# A zero-width space after @ keeps a tensor's name from mentioning somebody.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"})


def render(report: Envelope) -> str:
    text = render_blocks(views.blocks(report))
    return text if len(text.encode()) <= MAX_BYTES else _cut(text, report)


def _cut(text: str, report: Envelope) -> str:
    """Every failure in brief, and then as many of the report's lines as fit."""
    failed = [case for case in views.cases(report) if case.outcome in ("failure", "error")]
    head: list[Block] = [Paragraph([Span("This report is cut short", "strong"), _WHY_CUT])]
    if failed:
        items = [
            Item([Span(f"{case.suite}, {case.name}", "strong"), f": {case.message[:_BRIEF]}"])
            for case in failed
        ]
        head += [Heading(count(len(failed), "failure"), level=1), Items(items)]
    kept = f"{render_blocks(head)}\n{text}".encode()[:MAX_BYTES]
    return kept[: kept.rindex(b"\n") + 1].decode()


def render_blocks(blocks: Iterable[Block], top_level: int = 3) -> str:
    return "\n\n".join("\n".join(_lines(block, top_level)) for block in for_text(blocks)) + "\n"


def _text(line: Line) -> str:
    parts = []
    for span in spans(line):
        escaped = _SPECIAL.sub(lambda match: f"\\{match[0]}", span.text).translate(_ENTITIES)
        is_bold = span.tone in ("strong", "bad") and escaped.strip()
        parts.append(escaped.replace(escaped.strip(), f"**{escaped.strip()}**", 1) if is_bold else escaped)
    return "".join(parts)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _lines(block: TextBlock, top_level: int) -> list[str]:
    match block:
        case Heading():
            return [f"{'#' * (top_level + block.level - 1)} {_text(block.text)}"]
        case Paragraph(is_command=True):
            return [f"    {plain(block.text)}"]  # As code, so that no escape gets into what is pasted.
        case Paragraph():
            return [_text(block.text)]
        case Listing():
            return [f"    {plain(line)}" for line in block.lines]
        case Facts():
            return [f"- **{_text(label)}:** {_text(value)}" for label, value in block.rows]
        case Table():
            return [
                _row(_text(title) for title, _ in block.columns),
                _row("--:" if is_right else "---" for _, is_right in block.columns),
                *(_row(map(_text, row)) for row in block.rows),
            ]
        case Items():
            return [
                line
                for item in block.items
                for line in (f"- {_text(item.text)}", *(f"  - {_text(detail)}" for detail in item.details))
            ]
