"""A list of a model's classes, such as its labels.txt: which score each name stands for."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile
from typing import Self

from delegatebench.config.binding import Binding
from delegatebench.errors import InputError, suggest
from delegatebench.inputs.data.label_tables import DELIMITERS, is_comment, is_title, whole_number
from delegatebench.inputs.real_values import is_real
from delegatebench.model.metadata import packed_files, tensor_metadata

_MOST_COLUMNS = 16
_NUMBER, _BETWEEN = r"""["']?(?P<number>\d+)(?:\.0+)?["']?""", r"(?:\s*[,;:|\t]\s*|\.?\s+)"
_NUMBERED = (re.compile(f"{_NUMBER}{_BETWEEN}(?P<name>.+)"), re.compile(f"(?P<name>.+?){_BETWEEN}{_NUMBER}"))


@dataclass(frozen=True)
class ModelClasses:
    """What a model says of its own classes."""

    counts: Collection[int] = ()  # The sizes of its vectors of scores.
    file: str = ""
    lines: Sequence[str] = ()  # Of that packed file.

    @classmethod
    def of(cls, binding: Binding) -> Self:
        model, graph = binding.model, binding.entry.subgraph
        scores = [tensor for tensor in graph.outputs if is_real(tensor) and tensor.rank]
        counts = {max(2, next((n for n in reversed(tensor.shape) if n != 1), 1)) for tensor in scores}
        files = packed_files(model)
        linked = [name for tensor in scores for name in tensor_metadata(model, graph, tensor).label_files[:1]]
        for name in linked or [name for name in files if "label" in name.lower()]:
            if name in files and len(lines := files[name].lines or ()) in counts:
                return cls(counts, name, lines)
        return cls(counts)


class ClassList:
    """One way to read the lines."""

    def __init__(self, entries: Sequence[tuple[str, int]], *, is_numbered: bool) -> None:
        self.names, self.is_numbered = [_cell(name) for name, _ in entries], is_numbered
        self._exact, self._loose, self._first = (defaultdict[str, set[int]](set) for _ in range(3))
        for name, (_, number) in zip(self.names, entries, strict=True):
            self._exact[name].add(number)
            self._loose[_loosely(name)].add(number)
            if synonyms := re.fullmatch(r"([^,]+), \D+", name):  # "tench, Tinca tinca"
                self._first[_loosely(synonyms[1])].add(number)

    @classmethod
    def best(cls, lines: Sequence[str], names: Collection[str]) -> "ClassList":
        """The reading that has most of the names. Whole lines come first, since a name may hold a number."""
        return max(_readings(lines), key=lambda each: sum(bool(each.find(name)) for name in names))

    def find(self, name: str) -> set[int]:
        """A folder is not always spelled as its class is. The closest spelling that is listed counts."""
        name = unicodedata.normalize("NFC", name)
        loose = _loosely(name)
        return self._exact.get(name) or self._loose.get(loose) or self._first.get(loose) or set()

    def number(self, name: str, what: str) -> int:
        if not (found := sorted(self.find(name))):
            raise InputError(f'it does not list the {what} "{name}". {suggest(name, self.names)}')
        if len(found) > 1:
            raise InputError(
                f'it lists "{name}" as both class {found[0]} and class {found[1]}. Give each its own name.'
            )
        return found[0]

    def for_model(self, counts: Collection[int], names: Collection[str]) -> "ClassList":
        """Every line is a class, unless the model's number of scores shows that some are not."""
        if self.is_numbered or len(self.names) in counts:
            return self
        remarks = [
            (at, name)
            for at, name in enumerate(self.names)
            if name not in names and (is_comment(name) or (not at and is_title(name)))
        ]
        kept = [name for at, name in enumerate(self.names) if (at, name) not in remarks]
        for candidate in (kept, list(filter(None, kept))):
            if len(candidate) in counts:
                return _unnumbered(candidate)
        way_out = 'Remove what is no class, or number the classes, as in "0 cat".'
        if remarks:
            at, name = remarks[0]
            raise InputError(f'line {at + 1}, "{name}", could be a class or a remark. {way_out}')
        if counts and len(self.names) > max(counts):
            raise InputError(
                f"it lists {len(self.names):,} classes, and the model has {max(counts):,} scores. {way_out}"
            )
        return self


def _readings(lines: Sequence[str]) -> Iterator[ClassList]:
    yield _unnumbered(lines)
    rows = [row for line in lines if (row := line.strip(" \t,;|")) and not re.match(r"#\s|sep=|```", row)]
    for pattern in _NUMBERED:
        matches = [pattern.fullmatch(row) for row in rows]
        if all(matches[1:]):  # The first may be a header.
            yield ClassList([(m["name"], int(m["number"])) for m in matches if m], is_numbered=True)
    for delimiter in DELIMITERS:
        with suppress(csv.Error):
            yield from _columns(list(csv.reader(rows, delimiter=delimiter, skipinitialspace=True)))


def _columns(table: Sequence[Sequence[str]]) -> Iterator[ClassList]:
    """Each column of names, in a table that has one column of numbers below its titles."""
    body = list(dropwhile(lambda cells: all(whole_number(cell) is None for cell in cells), table))
    columns = list(zip(*body, strict=False))[:_MOST_COLUMNS]
    numeric = [column for column in columns if all(whole_number(cell) is not None for cell in column)]
    if len(numeric) == 1:
        numbers = [whole_number(cell) or 0 for cell in numeric[0]]
        for column in columns:
            if column is not numeric[0] and min(numbers) >= 0:
                yield ClassList(list(zip(column, numbers, strict=True)), is_numbered=True)


def _unnumbered(lines: Sequence[str]) -> ClassList:
    return ClassList([(line, number) for number, line in enumerate(lines)], is_numbered=False)


def _loosely(name: str) -> str:
    return name.casefold().replace("_", " ")


def _cell(text: str) -> str:
    """Without the quotes and the empty cells that a spreadsheet adds."""
    text = text.rstrip(" \t,;") or text
    return unicodedata.normalize("NFC", re.sub(r'^"(.*)"$', r"\1", text).strip())
