"""Telling kinds of file apart by their content, so that an output replaces only one of its own kind."""

import json
import os
import re
import zipfile
from enum import StrEnum
from pathlib import Path

from delegatebench.errors import UsageError
from delegatebench.files import is_stream

_HEAD_BYTES = 1 << 16


class Kind(StrEnum):
    MODEL = "a model"
    ARRAYS = "an .npz of arrays"
    BINARY = "a binary file"
    RESULT = "a JSON result"
    TRACE = "a trace"
    JSON_LIST = "a JSON list"
    JSON = "a JSON file"
    CONFIG = "a config"
    YAML = "a YAML file"
    HTML = "a web page"
    XML = "an XML file"
    TEXT = "text"

    @property
    def is_binary(self) -> bool:
        return self in (Kind.MODEL, Kind.ARRAYS, Kind.BINARY)


_TEXT_PATTERNS = {
    Kind.RESULT: r'\A\s*\{[\s\S]*"schema_version"\s*:',
    Kind.TRACE: r'\A\s*\{[\s\S]*"traceEvents"\s*:',
    Kind.HTML: r"(?i)\A\s*<(!doctype )?html",
    Kind.XML: r"\A\s*<\?xml",
    Kind.JSON_LIST: r"\A\s*\[\s*[{\]]",
    Kind.CONFIG: r"""(?m)(^|\A\s*\{\s*)["']?backend["']?\s*:""",
    Kind.JSON: r'\A\s*\{\s*["\w/]',
}
_BY_FORMAT = {
    "json": Kind.RESULT,
    "html": Kind.HTML,
    "junit": Kind.XML,
    "github-action-benchmark": Kind.JSON_LIST,
}
# Text of no known kind under such a name is a placeholder, or what a failed run left.
_SUFFIXES = {
    Kind.RESULT: (".json",),
    Kind.TRACE: (".json",),
    Kind.JSON_LIST: (".json",),
    Kind.HTML: (".html", ".htm"),
    Kind.XML: (".xml",),
}


def kind_of_format(name: str) -> Kind:
    return _BY_FORMAT.get(name, Kind.TEXT)


def kind_of_file(path: Path) -> Kind | None:
    """None if writing there would lose nothing."""
    if is_stream(path) or not os.path.isfile(path) or not os.path.getsize(path):
        return None
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as cause:
        raise UsageError(
            f"cannot tell what {path} holds, so it is not replaced: {cause.strerror}."
        ) from cause
    if head[4:8] == b"TFL3":
        return Kind.MODEL
    text = head.decode(json.detect_encoding(head), "replace")
    # The head may end inside a character.
    if re.search("[\0-\x08\ufffd]", text[:-1] if len(head) == _HEAD_BYTES else text):
        return Kind.ARRAYS if _holds_only_arrays(path) else Kind.BINARY
    other = Kind.YAML if path.suffix.lower() in (".yaml", ".yml") else Kind.TEXT
    return next((kind for kind, pattern in _TEXT_PATTERNS.items() if re.search(pattern, text)), other)


def refuse_another_kind(path: Path, kind: Kind) -> None:
    found = kind_of_file(path)
    if found not in (None, kind) and not (
        found is Kind.TEXT and path.suffix.lower() in _SUFFIXES.get(kind, ())
    ):
        raise UsageError(
            f"{path} is {found}, and would be replaced by {kind}. Choose another name, or delete it."
        )


def _holds_only_arrays(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return all(name.endswith(".npy") for name in archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return False
