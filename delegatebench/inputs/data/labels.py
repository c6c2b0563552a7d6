"""The class of each sample: from a labels file, or from the subfolder that the sample is in."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from delegatebench.errors import InputError, suggest
from delegatebench.inputs.data.folders import by_number
from delegatebench.inputs.data.label_tables import LABEL_TITLES, Row, read_rows, whole_number
from delegatebench.inputs.files import blaming, pick_array, read_arrays
from delegatebench.model import Array

MAX_CLASSES = 2**31


@dataclass(frozen=True)
class Labels:
    classes: Array  # For each sample, its position among the model's scores.
    origin: str  # For the report.
    names: int | None = None  # How many there are, where names were numbered by sorting them.


def subfolder_labels(files: Sequence[str]) -> Labels | None:
    """None unless there are several subfolders, or one that is a number."""
    if not (folders := _subfolders(files)):
        return None
    if len(set(folders)) == 1 and not folders[0].isdecimal():
        return None
    if all(folder.isdecimal() for folder in folders):
        return Labels(_checked([int(folder) for folder in folders]), "the subfolders' numbers")
    return _alphabetical(folders, "subfolders")


def read_labels(source: Path | Array, count: int, files: Sequence[str] | None) -> Labels:
    """`files` are the samples' paths within their folder; None for the rows of an array."""
    path = source if isinstance(source, Path) else Path("labels")
    if isinstance(source, Path) and path.suffix.lower() not in (".npy", ".npz"):
        rows = read_rows(path)
    else:
        arrays = read_arrays(path) if isinstance(source, Path) else {"": source}
        with blaming(path):
            texts = _array_labels(pick_array(arrays, LABEL_TITLES, may_take_any=True), count)
        rows = [Row(number, None, text) for number, text in enumerate(texts, 1)]
    folders = _subfolders(files or ())
    if folders and (named := _class_list(path, rows, folders)):
        return named
    with blaming(path):
        ordered = _in_sample_order(rows, count, files)
        numbers = [whole_number(row.label) for row in ordered]
        if all(number is None for number in numbers) and not all(map(_is_fraction, ordered)):
            return _alphabetical([row.label for row in ordered], f"names in {path}")
        for row, number in zip(ordered, numbers, strict=True):
            if number is None or not 0 <= number < MAX_CLASSES:
                raise InputError(f'line {row.line} has "{row.label}", which is not the number of a class.')
        is_by_position = files is not None and ordered[0].sample is None
        return Labels(np.array(numbers), f"{path}, in the files' order" if is_by_position else str(path))


def _subfolders(files: Sequence[str]) -> list[str]:
    """Of each sample; empty unless all are in one."""
    folders = [name.rpartition("/")[0].partition("/")[0] for name in files]
    return folders if all(folders) else []


def _is_fraction(row: Row) -> bool:
    return row.label.lstrip("-").replace(".", "", 1).replace("e-", "", 1).isdecimal()


def _checked(numbers: list[int]) -> Array:
    if max(numbers) >= MAX_CLASSES:
        raise InputError(f"{max(numbers)} is not the number of a class.")
    return np.array(numbers)


def _alphabetical(names: Sequence[str], what: str) -> Labels:
    """As Keras, torchvision and scikit-learn number them."""
    order = {name: number for number, name in enumerate(sorted(set(names)))}
    listing = ", ".join(f"{name} is {number}" for name, number in list(order.items())[:3])
    more = ", ..." if len(order) > 3 else ""
    return Labels(
        np.array([order[name] for name in names]), f"the sorted {what} ({listing}{more})", len(order)
    )


def _array_labels(array: Array, count: int) -> list[str]:
    if array.ndim == 2 and array.shape[1] > 1 and len(array) == count and array.dtype.kind in "biuf":
        if not np.allclose(array.sum(axis=1), 1, atol=1e-3):
            raise InputError("its rows are not one-hot. Give one class for each sample.")
        array = array.argmax(axis=1)
    if array.squeeze().ndim > 1:
        raise InputError(f"it is {list(array.shape)}. Give one class for each of the {count:,} samples.")
    values = array.astype(np.uint8) if array.dtype.kind == "b" else array
    return list(values.ravel().astype(str))


def _class_list(path: Path, rows: Sequence[Row], folders: Sequence[str]) -> Labels | None:
    """A model's own labels.txt: a name on each line, in the order of its scores."""
    if all(row.sample is None and whole_number(row.label) is not None for row in rows):
        return None
    if all(row.sample is None for row in rows):
        if len(rows) == len(folders) > len({row.label for row in rows}):
            return None
        order = {_key(row.label): number for number, row in reversed(list(enumerate(rows)))}
        numbered = [re.fullmatch(r"(\d+):?\s+(.+)", row.label) for row in rows]  # "0 cat"
        order |= {_key(match[2]): int(match[1]) for match in numbered if match and all(numbered[:2])}
    elif {_key(folder) for folder in folders} <= {_key(row.sample or "") for row in rows}:
        numbers = {_key(row.sample or ""): whole_number(row.label) for row in rows}
        order = {name: number for name, number in numbers.items() if number is not None and number >= 0}
    else:
        return None
    if missing := next((folder for folder in folders if _key(folder) not in order), None):
        raise InputError(f'{path}: it does not list the subfolder "{missing}". {suggest(missing, order)}')
    return Labels(
        _checked([order[_key(folder)] for folder in folders]), f"the subfolders, as {path} lists them"
    )


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _in_sample_order(rows: Sequence[Row], count: int, files: Sequence[str] | None) -> Sequence[Row]:
    numbers = [whole_number(row.sample or "") for row in rows]
    if files is not None and rows and rows[0].sample is not None:
        return _by_name(rows, files)
    if len(rows) != count:
        raise InputError(f"it has {len(rows):,} labels, and the data has {count:,} samples.")
    if files is not None and list(files) != sorted(files, key=by_number):
        late = next(a for a, b in zip(files, sorted(files, key=by_number), strict=True) if a != b)
        raise InputError(
            f"it names no files, and {late} has another place by number than by alphabet. "
            'Write "file,label" on each line.'
        )
    if set(numbers) in (set(range(count)), set(range(1, count + 1))):
        return sorted(rows, key=lambda row: whole_number(row.sample or "") or 0)
    return rows


def _by_name(rows: Sequence[Row], files: Sequence[str]) -> list[Row]:
    """A row names a file by any end of its path, with or without the suffix."""
    by_end = defaultdict(list)
    for row in rows:
        parts = _key(row.sample or "").split("/")
        for start in range(len(parts)):
            by_end["/".join(parts[start:])].append(row)

    def row_of(name: str) -> Row:
        base = name.rpartition("/")[2]
        for key in (name, os.path.splitext(name)[0], base, os.path.splitext(base)[0]):
            # A row that puts a file of this name in another of the subfolders is about that file.
            named = ((row, _key(row.sample or "")) for row in by_end.get(key, ()))
            found = [row for row, path in named if path == name or path not in known]
            if len({row.label for row in found}) > 1:
                raise InputError(f"lines {found[0].line} and {found[-1].line} give {name} different labels.")
            if found:
                return found[0]
        raise InputError(f"it has no label for {name}.")

    known = set(map(_key, files))
    return [row_of(_key(name)) for name in files]
