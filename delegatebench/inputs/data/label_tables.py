"""A text or CSV file of labels, as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from delegatebench.errors import InputError
from delegatebench.files import read_text

MAX_LABEL_BYTES = 256 << 20
LABEL_TITLES = ("label", "labels", "class", "classid", "classindex", "target", "y", "category", "classname")
_SAMPLE_TITLES = ("file", "filename", "path", "filepath", "image", "imageid", "sample", "name", "id", "index")
_FILE_NAME = r"(?i)\.(jpe?g|png|bmp|gif|webp|tiff?|wav|np[yz])\b"
DELIMITERS = "\t;,|"


@dataclass(frozen=True)
class LabelRow:
    line: int
    sample: str | None  # The file's name or the sample's number, where the table has such a column.
    label: str


def whole_number(text: str) -> int | None:
    """However a spreadsheet or np.savetxt writes it."""
    try:
        number = float(re.sub(r",(0\d?)$", r".\1", text.lstrip("'")))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def read_lines(path: Path) -> list[str]:
    """Blank ones too, except at the end: in a list of classes, each holds a place."""
    text = unicodedata.normalize("NFC", read_text(path, max_bytes=MAX_LABEL_BYTES, error=InputError))
    lines = [line.strip(" \n\x1a\ufeff\xa0") for line in io.StringIO(text, newline=None)]
    while lines and not lines[-1].strip("\t,;"):
        lines.pop()
    return lines


def is_comment(line: str) -> bool:
    return bool(re.match(r"\s*(#(?!N/A)|sep=.$|```)", line))


def is_title(cell: str) -> bool:
    return _title(cell) in (*LABEL_TITLES, "classes", "name", "names")


def table_rows(path: Path, text: Sequence[str], count: int) -> list[LabelRow]:
    """`count` is the number of samples, which tells a class called # or target from a remark or a header."""
    filled = [(number, line) for number, line in enumerate(text, 1) if line.strip()]
    if len(filled) == count and _are_names([line for _, line in filled]):
        return [LabelRow(number, None, line.strip('"')) for number, line in filled]
    lines = _cells([(number, line) for number, line in filled if not is_comment(line)])
    if not lines:
        raise InputError(f"{path}: it has no labels.")
    if len(lines) == 1 and all(whole_number(cell) is not None for cell in lines[0][1]):
        return [LabelRow(lines[0][0], None, cell) for cell in lines[0][1]]
    start, sample_at, label_at = _layout(path, [cells for _, cells in lines])
    rows = []
    for line, cells in lines[start:]:
        if start and cells == lines[start - 1][1]:  # The header again, where files were joined.
            continue
        if len(cells) <= max(label_at, sample_at or 0) or not cells[label_at]:
            raise InputError(f'{path}:{line}: "{" ".join(cells)[:80]}" lacks a label.')
        rows.append(LabelRow(line, None if sample_at is None else cells[sample_at], cells[label_at]))
    return rows


def _are_names(lines: Sequence[str]) -> bool:
    """Whether each whole line is a class's name. Those repeat, and rows that name a sample do not."""
    ends = [whole_number(re.split(r"[\s,;|]", line.rstrip("\t,;|"))[-1].strip('"')) for line in lines]
    is_numbers = None not in ends[1:] or any(whole_number(line) is not None for line in lines)
    return not is_numbers and len(set(lines)) < len(lines) and not re.search(_FILE_NAME, "\n".join(lines))


def _cells(lines: Sequence[tuple[int, str]]) -> list[tuple[int, list[str]]]:
    middle = lines[len(lines) // 2][1] if lines else ""
    delimiter = next((mark for mark in DELIMITERS if mark in re.sub(r'"[^"]*"', "", middle)), None)
    is_spaced = not delimiter and whole_number("".join(middle.split()[-1:])) is not None

    def split(line: str) -> list[str]:
        if is_spaced:  # A file's name may hold spaces.
            are_numbers = all(whole_number(cell) is not None for cell in line.split())
            cells = [cell.strip('"') for cell in line.rsplit(maxsplit=-1 if are_numbers else 1)]
        else:
            cells = next(csv.reader([line], delimiter=delimiter or "\t", skipinitialspace=True), [])
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    try:
        return [(number, cells) for number, line in lines if (cells := split(line))]
    except csv.Error as cause:
        raise InputError(f"the labels are not readable as CSV: {cause}.") from cause


def _layout(path: Path, table: list[list[str]]) -> tuple[int, int | None, int]:
    """The first row of data, the column that names the sample, and the column of the label."""
    for at, cells in enumerate(table[:10]):
        titles = list(map(_title, cells))
        label_at = next((titles.index(title) for title in LABEL_TITLES if title in titles), None)
        is_letter = titles.count("y") and label_at == titles.index("y") and not _ends_in_number(table[-1])
        is_name = len(cells) == 2 and _ends_in_number(cells)  # "Class 1"
        if label_at is not None and len(cells) >= len(table[-1]) and not (is_letter or is_name):
            sample_at = next((titles.index(title) for title in _SAMPLE_TITLES if title in titles), None)
            if sample_at is None and len(cells) == 2:
                sample_at = 1 - label_at
            return at + 1, sample_at, label_at
    if len(table[0]) == 1 and _title(table[0][0]) in set(_SAMPLE_TITLES) - {"name"}:
        raise InputError(f'{path}: its only column is "{table[0][0]}". Add one for the label.')
    filled = [at for at, cell in enumerate(table[len(table) // 2]) if cell]
    if len(filled) > 2:
        raise InputError(f'{path}: it has {len(filled)} columns. Add a header that calls one "label".')
    # A header of any other words shows only above numbers.
    has_header = _ends_in_number(table[-1]) and not _ends_in_number(table[0])
    return int(has_header), filled[0] if len(filled) == 2 else None, filled[-1]


def _title(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _ends_in_number(cells: list[str]) -> bool:
    return whole_number(cells[-1]) is not None
