"""The format-neutral page that views build, and the terminal, Markdown and HTML renderers draw.

Every string is plain text: a renderer escapes it, and never reads markup in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

from delegatebench.text import printable

if TYPE_CHECKING:
    from delegatebench.partitioning.plan import Plan

Tone: TypeAlias = Literal["plain", "strong", "dim", "good", "warn", "bad"]
NodeId: TypeAlias = tuple[int, int]  # A subgraph's index, and a node's.


@dataclass(frozen=True)
class Link:
    """What a click shows in the HTML page's graph: a result's own plan, and some of its nodes."""

    plan: "Plan"
    nodes: Sequence[NodeId] = ()


@dataclass(frozen=True)
class Span:
    text: str
    tone: Tone = "plain"
    link: Link | None = None
    bar: Sequence[tuple[str, float]] = ()  # Drawn in HTML only: each stretch's role, and its share of 1.


Line: TypeAlias = str | Span | Sequence[str | Span]


@dataclass(frozen=True)
class Heading:
    text: Line
    level: Literal[1, 2] = 2
    is_apart: bool = False  # What follows is about the whole report, and not the title above it.

    @classmethod
    def of(cls, name: str, detail: str, level: Literal[1, 2] = 2) -> Self:
        """A name, with a dimmed detail beside it."""
        return cls([name, Span(f"  {detail}", "dim")], level)


@dataclass(frozen=True)
class Paragraph:
    text: Line
    is_command: bool = False  # It stays on one line, to be pasted.


@dataclass(frozen=True)
class Listing:
    """Lines of code, to be pasted."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Facts:
    rows: Sequence[tuple[str, Line]]


@dataclass(frozen=True)
class Table:
    """A title that starts with ">" marks a right-aligned column, and with "+" one that only HTML shows."""

    titles: Sequence[str]
    rows: Sequence[Sequence[Line]]
    most: int | None = None  # The rows that text shows. HTML scrolls to the rest.

    @property
    def columns(self) -> list[tuple[str, bool]]:
        return [(title.lstrip("+>"), title.startswith(">")) for title in self.titles]


@dataclass(frozen=True)
class Item:
    text: Line
    details: Sequence[Line] = ()


@dataclass(frozen=True)
class Items:
    items: Sequence[Item]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str
    is_chosen: bool = False


@dataclass(frozen=True)
class Scatter:
    """Only HTML draws it, so a table beside it should have the numbers."""

    x_title: str
    y_title: str
    points: Sequence[Point]


@dataclass(frozen=True)
class Folded:
    """Detail that HTML shows on a click, and that text has no room for."""

    title: Line
    blocks: Sequence["Block"]


TextBlock: TypeAlias = Heading | Paragraph | Listing | Facts | Table | Items
Block: TypeAlias = TextBlock | Scatter | Folded


def for_text(blocks: Iterable[Block]) -> Iterator[TextBlock]:
    """Without what only HTML can draw, or has room for."""
    for block in blocks:
        if isinstance(block, Table):
            kept = [at for at, title in enumerate(block.titles) if not title.startswith("+")]
            rows = [[row[at] for at in kept if at < len(row)] for row in block.rows[: block.most]]
            yield Table([block.titles[at] for at in kept], rows)
        elif not isinstance(block, Scatter | Folded):
            yield block


@dataclass(frozen=True)
class Case:
    """One JUnit test case."""

    suite: str
    name: str
    outcome: Literal["pass", "failure", "error", "skipped"]
    message: str = ""


def spans(line: Line) -> list[Span]:
    parts = [line] if isinstance(line, str | Span) else line
    typed = (Span(part) if isinstance(part, str) else part for part in parts)
    return [replace(span, text=printable(span.text)) for span in typed if span.text or span.bar]


def plain(line: Line) -> str:
    return "".join(span.text for span in spans(line))
