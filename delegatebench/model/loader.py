"""From a path to a model, or to an error that says what the file is instead."""

import mmap
import os
import stat

from delegatebench.errors import ModelError, suggest
from delegatebench.model.bundles import bundled_models, is_model
from delegatebench.model.graph import Model, Source
from delegatebench.model.limits import MAX_FILE_BYTES, check_limit
from delegatebench.model.reader import read_model
from delegatebench.model.streaming import MappedFile

MEMBER_MARK = "#"


class SeveralModelsError(ModelError):
    """A bundle was named, and none of its models."""

    def __init__(self, label: str, sizes: dict[str, int]) -> None:
        example = f"{label}{MEMBER_MARK}{next(iter(sizes))}"
        super().__init__(
            f"{label} holds {len(sizes)} models: {', '.join(sizes)}. Choose one, as in {example}"
        )
        self.sizes = sizes


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a .tflite file, or `bundle.task#name`. Its weights stay in the file, mapped read-only."""
    label = os.fspath(path)
    file, member = split_member(label)
    return map_model(os.path.abspath(os.path.expanduser(file)), label, member)


def split_member(path: str) -> tuple[str, str | None]:
    """The file, and the bundle's member if it names one. A file's own name may hold the mark too."""
    if MEMBER_MARK not in path or os.path.exists(os.path.expanduser(path)):
        return path, None
    file, _, member = path.rpartition(MEMBER_MARK)
    return file, member


def map_model(file: str, label: str, member: str | None = None) -> Model:
    try:
        content = mapped(file)
        members = {} if is_model(content) else bundled_models(content)
    except ModelError as cause:
        raise ModelError(f"{label}: {cause}") from cause
    if member is None and not members:
        return read_model(Source(label, content, file))
    if member is None and len(members) > 1:
        raise SeveralModelsError(label, {name: len(data) for name, data in members.items()})
    name = next(iter(members)) if member is None else member if member in members else f"{member}.tflite"
    if name not in members:
        raise ModelError(
            f'{label}: the file holds no model named "{member}". {suggest(str(member), members)}'
        )
    return read_model(Source(label, members[name], bundled_as=(file, name)))


def mapped(file: str) -> memoryview:
    try:
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode):
            kind = "a directory" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise ModelError(f"this is {kind}. Name a .tflite file.")
        if status.st_size == 0:
            raise ModelError("the file is empty.")
        check_limit(status.st_size, MAX_FILE_BYTES, "bytes")
        with open(file, "rb") as stream:
            mapping = MappedFile(stream.fileno(), 0, access=mmap.ACCESS_READ)
            mapping.status = os.fstat(stream.fileno())
        return memoryview(mapping)
    except OSError as cause:
        raise ModelError(f"{cause.strerror}.") from cause
