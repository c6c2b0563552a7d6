"""Reading users' text files, and writing files so that a failure loses nothing."""

import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from delegatebench.errors import DelegateBenchError, UsageError
from delegatebench.termination import cleaning_up_if_terminated


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home directory. Unlike Path.expanduser, it takes `~draft.json` for a file's name."""
    return Path(os.path.expanduser(path))


def read_text(
    path: Path, *, max_bytes: int, error: type[DelegateBenchError] = UsageError, undecodable: str = "strict"
) -> str:
    """UTF-8, -16 or -32, with or without a byte order mark. "-" is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else expanded(path).open("rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise error(f"{path}: the file is over the limit of {max_bytes:,} bytes.")
        return data.decode(json.detect_encoding(data), undecodable)
    except OSError as cause:
        raise error(f"{path}: {cause.strerror}.") from cause
    except UnicodeDecodeError as cause:
        if data[4:8] == b"TFL3":
            raise error(f"{path}: this is a TFLite model, and a text file belongs here.") from cause
        if b"\0" in data and cause.encoding == "utf-8":
            raise error(f"{path}: this is a binary file, and a text file belongs here.") from cause
        raise error(f"{path}: byte {cause.start} is not Unicode text. Save the file as UTF-8.") from cause


def is_stream(path: Path) -> bool:
    """A pipe, a device or a descriptor is never replaced: behind /dev/stdout may be a log that is growing."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", os.path.abspath(path))
    return bool(is_descriptor) or (os.path.exists(path) and not os.path.isfile(path))


@contextmanager
def removed_afterwards(path: Path) -> Iterator[None]:
    """However the block ends, SIGTERM included."""
    with cleaning_up_if_terminated():
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """The file appears complete or not at all; whatever was there survives a failure."""
    target = expanded(path)
    try:
        if is_stream(target):
            with target.open("ab") as file:
                yield file
            return
        target = target.resolve()
        partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
        with removed_afterwards(partial):
            with partial.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, partial)
            os.replace(partial, target)
    except OSError as cause:
        raise UsageError(f"cannot write {path}: {cause.strerror}.") from cause


def write_text(path: Path, text: str) -> None:
    with atomic_writer(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def refuse_to_overwrite(targets: Sequence[Path], sources: Iterable[str]) -> None:
    """A source may be any text: one that names no file is passed over. `file#member` names its file."""
    places = [os.path.realpath(target) for target in targets]
    names = (name for source in sources for name in (source, source.rpartition("#")[0]))
    files = list(filter(os.path.isfile, map(os.path.expanduser, names)))
    for target, place in zip(targets, places, strict=True):
        if places.count(place) > 1:
            raise UsageError(f"{target} is already in use, for another output. Choose another name.")
        if os.path.isfile(target) and any(os.path.samefile(target, file) for file in files):
            raise UsageError(
                f"{target} is already in use, as an input, and writing it would lose it. Choose another name."
            )
