"""The class of each sample: from a labels file, or from the subfolder that the sample is in."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from delegatebench.errors import InputError
from delegatebench.inputs.data.class_lists import ClassList, ModelClasses
from delegatebench.inputs.data.folders import by_number
from delegatebench.inputs.data.label_tables import (
    LABEL_TITLES,
    LabelRow,
    read_lines,
    table_rows,
    whole_number,
)
from delegatebench.inputs.files import blaming, pick_array, read_arrays
from delegatebench.model import Array

MAX_CLASSES = 2**31


@dataclass(frozen=True)
class Labels:
    classes: Array  # For each sample, its position among the model's scores.
    origin: str  # For the report.
    names: int | None = None  # How many there are, where names were numbered by sorting them.


def subfolder_labels(files: Sequence[str], model: ModelClasses) -> Labels | None:
    """None unless the model lists them, there are several, or there is one that is a number."""
    if not (folders := _subfolders(files)):
        return None
    if listed := _as_the_model_lists(folders, model, "subfolder"):
        return listed
    if all(folder.isdecimal() for folder in folders):
        return Labels(_checked([int(folder) for folder in folders]), "the subfolders' numbers")
    return _alphabetical(folders, "subfolders") if len(set(folders)) > 1 else None


def read_labels(source: Path | Array, count: int, files: Sequence[str] | None, model: ModelClasses) -> Labels:
    """`files` are the samples' paths within their folder; None for the rows of an array."""
    path = source if isinstance(source, Path) else Path("labels")
    is_text = isinstance(source, Path) and path.suffix.lower() not in (".npy", ".npz")
    if is_text:
        lines = read_lines(path)
    else:
        arrays = read_arrays(path) if isinstance(source, Path) else {"": source}
        with blaming(path):
            lines = _array_labels(pick_array(arrays, LABEL_TITLES, may_take_any=True), count)
    folders = _subfolders(files or ())
    with blaming(path):
        if folders and (listed := _as_class_list(path, lines, folders, model)):
            return listed
    rows = (
        table_rows(path, lines, count)
        if is_text
        else [LabelRow(n, None, text) for n, text in enumerate(lines, 1)]
    )
    with blaming(path):
        ordered = _in_sample_order(rows, count, files)
        numbers = [whole_number(row.label) for row in ordered]
        if all(number is None for number in numbers) and not all(map(_is_fraction, ordered)):
            names = [row.label for row in ordered]
            if listed := _as_the_model_lists(names, model, "name"):
                return listed
            _refuse_respellings(ordered)
            return _alphabetical(names, f"names in {path}")
        for row, number in zip(ordered, numbers, strict=True):
            if number is None or not 0 <= number < MAX_CLASSES:
                raise InputError(f'line {row.line} has "{row.label}", which is not the number of a class.')
        is_by_position = files is not None and ordered[0].sample is None
        return Labels(np.array(numbers), f"{path}, in the files' order" if is_by_position else str(path))


def _subfolders(files: Sequence[str]) -> list[str]:
    """Of each sample; empty unless all are in one."""
    folders = [name.rpartition("/")[0].partition("/")[0] for name in files]
    return folders if all(folders) else []


def _is_fraction(row: LabelRow) -> bool:
    return row.label.lstrip("-").replace(".", "", 1).replace("e-", "", 1).isdecimal()


def _checked(numbers: list[int]) -> Array:
    if max(numbers) >= MAX_CLASSES:
        raise InputError(f"{max(numbers)} is not the number of a class.")
    return np.array(numbers)


def _refuse_respellings(rows: Sequence[LabelRow]) -> None:
    """A slip would sort as a class of its own, and move those after it. Single letters differ by case."""
    first: dict[str, LabelRow] = {}
    for row in rows:
        plain = unicodedata.normalize("NFKC", row.label).casefold().rstrip(".")
        if len(plain) > 1 and (other := first.setdefault(plain, row)).label != row.label:
            raise InputError(
                f'line {other.line} has "{other.label}", and line {row.line} has "{row.label}". '
                "Spell one class in one way, or give the classes' numbers."
            )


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


def _as_the_model_lists(names: Sequence[str], model: ModelClasses, what: str) -> Labels | None:
    """None where the names are of another kind than those in the model's own label file."""
    distinct = dict.fromkeys(names)
    listed = ClassList.best(model.lines, distinct)
    found = [name for name in distinct if listed.find(name)]
    if not found or (len(found) < len(distinct) and all(name.isdecimal() for name in distinct)):
        return None
    with blaming(f"the model's {model.file}"):
        numbers = {name: listed.number(name, what) for name in distinct}
    return Labels(
        _checked([numbers[name] for name in names]), f"the {what}s, as the model's {model.file} lists them"
    )


def _as_class_list(
    path: Path, lines: Sequence[str], folders: Sequence[str], model: ModelClasses
) -> Labels | None:
    """None if the lines are about the samples, and not about the subfolders."""
    distinct = dict.fromkeys(folders)
    listed = ClassList.best(lines, distinct)
    found = [listed.find(name) for name in distinct]
    names = [name for name in listed.names if name]
    is_one_each = len(names) - len(folders) in (0, 1)  # With a header, or without.
    are_numbers = all(whole_number(name) is not None for name in names[1:])
    if not any(found) or (is_one_each and len(set(names)) < len(names)) or (are_numbers and not all(found)):
        return None
    listed = listed.for_model(model.counts, distinct)
    numbers = {name: listed.number(name, "subfolder") for name in distinct}
    classes = [numbers[name] for name in folders]
    if are_numbers and len(names) == len(folders) and classes != list(map(whole_number, names)):
        raise InputError(
            'it could list the subfolders, or each sample\'s class. Write "file,label" on each line.'
        )
    return Labels(_checked(classes), f"the subfolders, as {path} lists them")


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _in_sample_order(rows: Sequence[LabelRow], count: int, files: Sequence[str] | None) -> Sequence[LabelRow]:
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
    repeated = Counter(row.sample for row in rows if row.sample is not None).most_common(1)
    if repeated and repeated[0][1] > 1:
        row = next(row for row in rows if row.sample == repeated[0][0])
        raise InputError(
            f'line {row.line} could be the class "{row.label}" of a sample "{row.sample}", but other lines '
            "start alike. Give only the number of a class on each line."
        )
    if set(numbers) in (set(range(count)), set(range(1, count + 1))):
        return sorted(rows, key=lambda row: whole_number(row.sample or "") or 0)
    return rows


def _by_name(rows: Sequence[LabelRow], files: Sequence[str]) -> list[LabelRow]:
    """A row names a file by any end of its path, with or without the suffix."""
    by_end = defaultdict(list)
    for row in rows:
        parts = _key(row.sample or "").split("/")
        for start in range(len(parts)):
            by_end["/".join(parts[start:])].append(row)

    def row_of(name: str) -> LabelRow:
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
