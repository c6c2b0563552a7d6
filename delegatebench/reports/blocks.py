"""The format-neutral page that views build, and the terminal, Markdown and HTML renderers draw.

Every string is plain text: a renderer escapes it, and never reads markup in it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Literal, ParamSpec, Self, TypeAlias

from delegatebench.text import printable

Tone: TypeAlias = Literal["plain", "strong", "dim", "good", "warn", "bad"]


@dataclass(frozen=True)
class Span:
    text: str
    tone: Tone = "plain"


Line: TypeAlias = str | Span | Sequence[str | Span]


@dataclass(frozen=True)
class _Block:
    is_excerpt: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Heading(_Block):
    text: Line
    level: Literal[1, 2] = 2

    @classmethod
    def of(cls, name: str, detail: str, level: Literal[1, 2] = 2) -> Self:
        """A name, with a dimmed detail beside it."""
        return cls([name, Span(f"  {detail}", "dim")], level)


@dataclass(frozen=True)
class Paragraph(_Block):
    text: Line
    is_command: bool = False  # It stays on one line, to be pasted.


@dataclass(frozen=True)
class Facts(_Block):
    rows: Sequence[tuple[str, Line]]


@dataclass(frozen=True)
class Table(_Block):
    """A title that starts with ">" marks a right-aligned column."""

    titles: Sequence[str]
    rows: Sequence[Sequence[Line]]

    @property
    def columns(self) -> list[tuple[str, bool]]:
        return [(title.removeprefix(">"), title.startswith(">")) for title in self.titles]


@dataclass(frozen=True)
class Item:
    text: Line
    details: Sequence[Line] = ()


@dataclass(frozen=True)
class Items(_Block):
    items: Sequence[Item]


Block: TypeAlias = Heading | Paragraph | Facts | Table | Items
_P = ParamSpec("_P")


def excerpt(view: Callable[_P, Iterator[Block]]) -> Callable[_P, Iterator[Block]]:
    """Marks blocks that the HTML page leaves out, since it draws the same facts in full from the results."""

    @wraps(view)
    def marked(*args: _P.args, **kwargs: _P.kwargs) -> Iterator[Block]:
        return (replace(block, is_excerpt=True) for block in view(*args, **kwargs))

    return marked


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
    return [Span(printable(span.text), span.tone) for span in typed if span.text]


def plain(line: Line) -> str:
    return "".join(span.text for span in spans(line))
