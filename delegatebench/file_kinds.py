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
_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")


class FileKind(StrEnum):
    MODEL = "a model"
    BUNDLE = "a bundle of models"
    LLM_BUNDLE = "a LiteRT-LM bundle"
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
        return self in (
            FileKind.MODEL,
            FileKind.BUNDLE,
            FileKind.LLM_BUNDLE,
            FileKind.ARRAYS,
            FileKind.BINARY,
        )


_TEXT_PATTERNS = {
    FileKind.RESULT: r'\A\s*\{[\s\S]*"schema_version"\s*:',
    FileKind.TRACE: r'\A\s*\{[\s\S]*"traceEvents"\s*:',
    FileKind.HTML: r"(?i)\A\s*<(!doctype )?html",
    FileKind.XML: r"\A\s*<\?xml",
    FileKind.JSON_LIST: r"\A\s*\[\s*[{\]]",
    FileKind.CONFIG: r"""(?m)(^|\A\s*\{\s*)["']?backend["']?\s*:""",
    FileKind.JSON: r'\A\s*\{\s*["\w/]',
}
_BY_FORMAT = {
    "json": FileKind.RESULT,
    "html": FileKind.HTML,
    "junit": FileKind.XML,
    "github-action-benchmark": FileKind.JSON_LIST,
}
# Text of no known kind under such a name is a placeholder, or what a failed run left.
_SUFFIXES = {
    FileKind.RESULT: (".json",),
    FileKind.TRACE: (".json",),
    FileKind.JSON_LIST: (".json",),
    FileKind.HTML: (".html", ".htm"),
    FileKind.XML: (".xml",),
}


def is_c_source(path: str | Path) -> bool:
    return os.fspath(path).lower().endswith(_C_SUFFIXES)


def kind_of_format(name: str) -> FileKind:
    return _BY_FORMAT.get(name, FileKind.TEXT)


def kind_of_file(path: Path) -> FileKind | None:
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
        return FileKind.MODEL
    text = head.decode(json.detect_encoding(head), "replace")
    # The head may end inside a character.
    if re.search("[\0-\x08\ufffd]", text[:-1] if len(head) == _HEAD_BYTES else text):
        return FileKind.LLM_BUNDLE if head.startswith(b"LITERTLM") else _kind_of_archive(path)
    other = FileKind.YAML if path.suffix.lower() in (".yaml", ".yml") else FileKind.TEXT
    return next((kind for kind, pattern in _TEXT_PATTERNS.items() if re.search(pattern, text)), other)


def refuse_another_kind(path: Path, kind: FileKind) -> None:
    if kind is FileKind.MODEL and is_c_source(path):
        raise UsageError(
            f"a model is not written as C source. Save {path.stem}.tflite, and run xxd -i on it."
        )
    found = kind_of_file(path)
    if found not in (None, kind) and not (
        found is FileKind.TEXT and path.suffix.lower() in _SUFFIXES.get(kind, ())
    ):
        raise UsageError(
            f"{path} is {found}, and would be replaced by {kind}. Choose another name, or delete it."
        )


def _kind_of_archive(path: Path) -> FileKind:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.lower() for name in archive.namelist()]
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return FileKind.BINARY
    if all(name.endswith(".npy") for name in names):
        return FileKind.ARRAYS
    has_model = any(name.endswith((".tflite", ".task")) or name.startswith("tf_lite_") for name in names)
    return FileKind.BUNDLE if has_model else FileKind.BINARY
