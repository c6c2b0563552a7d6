"""The terminal report."""

import io
from collections.abc import Iterator

from rich import table
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from delegatebench.bench.results import Envelope
from delegatebench.reports import views
from delegatebench.reports.blocks import Block, Facts, Heading, Items, Line, Paragraph, Table, spans

FILE_WIDTH = 100
_STYLES = {"plain": "", "strong": "bold", "dim": "dim", "good": "green", "warn": "yellow", "bad": "bold red"}


def render(report: Envelope) -> str:
    stream = io.StringIO()
    show(report, Console(file=stream, width=FILE_WIDTH, color_system=None))
    return stream.getvalue()


def show(report: Envelope, console: Console) -> None:
    previous: Block | None = None
    for block in views.blocks(report):
        follows_on = isinstance(previous, Heading) or (
            isinstance(previous, Table) and isinstance(block, Facts)
        )
        if previous and not follows_on:
            console.line()
        for renderable in _draw(block):
            for line in console.render_lines(renderable, pad=False):
                text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
                text.rstrip()
                console.print(text, soft_wrap=True)
        previous = block


def _text(line: Line, style: str = "") -> Text:
    return Text.assemble(
        *((span.text, _STYLES[span.tone]) for span in spans(line)), style=style, overflow="fold"
    )


def _draw(block: Block) -> Iterator[RenderableType]:
    match block:
        case Heading():
            yield _text(block.text, "bold")
        case Paragraph():
            yield _text(block.text)
        case Facts():
            grid = table.Table.grid(table.Column(style="bold", no_wrap=True), table.Column(), padding=(0, 2))
            for label, value in block.rows:
                grid.add_row(_text(label), _text(value))
            yield grid
        case Table():
            drawn = table.Table(box=None, pad_edge=False, header_style="bold")
            for title, is_right in block.columns:
                drawn.add_column(_text(title), justify="right" if is_right else "left", overflow="fold")
            for row in block.rows:
                drawn.add_row(*map(_text, row))
            yield drawn
        case Items():
            for item in block.items:
                bulleted = table.Table.grid(table.Column(no_wrap=True), table.Column(), padding=(0, 1))
                bulleted.add_row("-", _text(item.text))
                yield bulleted
                yield from (Padding(_text(detail), (0, 0, 0, 4), expand=False) for detail in item.details)
