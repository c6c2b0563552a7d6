"""The terminal report."""

import io
from collections.abc import Iterator

from rich import table
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from delegatebench.reports import views
from delegatebench.reports.blocks import (
    Facts,
    Heading,
    Items,
    Line,
    Listing,
    Paragraph,
    Table,
    TextBlock,
    for_text,
    spans,
)
from delegatebench.results.report import Envelope

FILE_WIDTH = 100
_UNWRAPPED = 10_000
LEAST_TEXT_WIDTH = 8
GAP = 2
_STYLES = {"plain": "", "strong": "bold", "dim": "dim", "good": "green", "warn": "yellow", "bad": "bold red"}


def render(report: Envelope) -> str:
    stream = io.StringIO()
    show(report, Console(file=stream, width=FILE_WIDTH, color_system=None))
    return stream.getvalue()


def show(report: Envelope, console: Console) -> None:
    previous: TextBlock | None = None
    for block in for_text(views.blocks(report)):
        follows_on = isinstance(previous, Heading) or (
            isinstance(previous, Table) and isinstance(block, Facts)
        )
        if previous and not follows_on:
            console.line()
        is_command = isinstance(block, Paragraph) and block.is_command
        options = console.options.update(width=_UNWRAPPED) if is_command else None
        for renderable in _draw(block, console.width):
            for line in console.render_lines(renderable, options, pad=False):
                text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
                text.rstrip()
                console.print(text, soft_wrap=True)
        previous = block


def _text(line: Line, style: str = "") -> Text:
    return Text.assemble(
        *((span.text, _STYLES[span.tone]) for span in spans(line)), style=style, overflow="fold"
    )


def _draw(block: TextBlock, width: int) -> Iterator[RenderableType]:
    match block:
        case Heading():
            yield _text(block.text, "bold")
        case Paragraph():
            yield _text(block.text)
        case Listing():
            yield from map(_text, block.lines)
        case Facts():
            grid = table.Table.grid(table.Column(style="bold", no_wrap=True), table.Column(), padding=(0, 2))
            for label, value in block.rows:
                grid.add_row(_text(label), _text(value))
            yield grid
        case Table():
            yield from _table(block, width)
        case Items():
            for item in block.items:
                bulleted = table.Table.grid(table.Column(no_wrap=True), table.Column(), padding=(0, 1))
                bulleted.add_row("-", _text(item.text))
                yield bulleted
                yield from (Padding(_text(detail), (0, 0, 0, 4), expand=False) for detail in item.details)


def _table(block: Table, width: int) -> Iterator[RenderableType]:
    """A figure is never broken across lines. Where the figures do not fit, each row becomes a list."""
    titles = [_text(title) for title, _ in block.columns]
    rows = [list(map(_text, row)) for row in block.rows]
    whole, least = [], []
    for at, (title, is_right) in enumerate(block.columns):
        cells = max((row[at].cell_len for row in rows if at < len(row)), default=0)
        whole.append(max(cells, len(title)))
        least.append(max([cells, *map(len, title.split())]) if is_right else min(whole[-1], LEAST_TEXT_WIDTH))
    room = width - GAP * (len(titles) - 1)
    if sum(least) > room:
        for row in rows:
            pairs = zip(titles, row, strict=False)
            first, *rest = (Text.assemble(title, ": ", cell) if title else cell for title, cell in pairs)
            yield first
            yield from (Padding(line, (0, 0, 0, GAP), expand=False) for line in rest)
        return
    drawn = table.Table(box=None, pad_edge=False, header_style="bold")
    for heading, (_, is_right), needed in zip(titles, block.columns, least, strict=True):
        fixed = needed if is_right and sum(whole) > room else None
        drawn.add_column(heading, justify="right" if is_right else "left", overflow="fold", width=fixed)
    for row in rows:
        drawn.add_row(*row)
    yield drawn
