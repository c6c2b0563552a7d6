"""Finding the models inside a MediaPipe .task (a zip) or a .litertlm file, and the zip after a model."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from flatbuffers import number_types
from flatbuffers.table import Table

from delegatebench.errors import ModelError
from delegatebench.model.limits import MAX_UNPACKED_BYTES, check_limit
from delegatebench.model.llm_settings import LlmSettings

MAX_NESTING = 4
MAX_MEMBERS = 1_000
_LITERTLM_HEADER = 32  # Magic, three version numbers, padding, and the end of the header.
_LLM_METADATA_SECTION, _WEIGHTS_SECTION, _EXECUTOR_METADATA_SECTION = 5, 7, 9


def is_model(content: memoryview) -> bool:
    return bytes(content[4:8]) == b"TFL3"


def bundled_models(content: memoryview) -> dict[str, memoryview]:
    """By name, in the bundle's order; empty if this is no bundle."""
    try:
        return dict(_Unpacker().models(content, 0))
    except (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        EOFError,
        ValueError,
        TypeError,
        OverflowError,
        RuntimeError,
    ) as cause:
        raise ModelError("the bundle is cut off, damaged or encrypted.") from cause


def is_zip(head: bytes) -> bool:
    return b"PK\x03\x04" in head[:8]  # Some bundles start with padding that aligns their first model.


def appended_zip(content: memoryview, position: int) -> list[bytes | memoryview]:
    """The zip of label files at the end of a model, moved to `position`. Empty if there is none."""
    try:
        old = zipfile.ZipFile(MemoryFile(content))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return []
    start = min((entry.header_offset for entry in old.infolist()), default=old.start_dir)
    entries = content[start : old.start_dir]
    directory = _Directory(position + len(entries))  # Only it holds offsets, so only it is written anew.
    with zipfile.ZipFile(directory, "w") as new:
        new.comment, new.filelist = old.comment, old.infolist()
        for entry in new.filelist:
            entry.header_offset += position - start
    return [entries, directory.getvalue()]


class _Directory(io.BytesIO):
    """The end of a file whose first `start` bytes are elsewhere."""

    def __init__(self, start: int) -> None:
        self._start = start

    def tell(self) -> int:
        return self._start + super().tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(offset - self._start, whence)


class _Unpacker:
    def __init__(self) -> None:
        self.members = self.unpacked_bytes = 0

    def models(self, content: memoryview, depth: int) -> Iterator[tuple[str, memoryview]]:
        check_limit(depth, MAX_NESTING, "levels of bundles")
        head = bytes(content[:8])
        members = (
            self._sections(content) if head == b"LITERTLM" else self._entries(content) if is_zip(head) else ()
        )
        for name, member in members:
            if is_model(member):
                yield name, member
            else:
                yield from ((f"{name}/{inner}", model) for inner, model in self.models(member, depth + 1))

    def _count(self, members: int) -> None:
        self.members += members
        check_limit(self.members, MAX_MEMBERS, "members")

    def _entries(self, content: memoryview) -> Iterator[tuple[str, memoryview]]:
        with zipfile.ZipFile(MemoryFile(content)) as archive:
            self._count(len(archive.infolist()))
            for entry in archive.infolist():
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ModelError(
                        f"{entry.filename} has a compression that bundles do not use. Extract it first."
                    )
                with archive.open(entry) as member:
                    head = member.read(8)
                    if not is_model(memoryview(head)) and not is_zip(head):
                        continue
                    if entry.compress_type == zipfile.ZIP_STORED:
                        start = (
                            entry.header_offset
                            + 30
                            + sum(struct.unpack_from("<HH", content, entry.header_offset + 26))
                        )
                        yield entry.filename, content[start : start + entry.file_size]
                        continue
                    self.unpacked_bytes += entry.file_size
                    check_limit(self.unpacked_bytes, MAX_UNPACKED_BYTES, "bytes to unpack")
                    yield entry.filename, memoryview(head + member.read(entry.file_size))

    def _sections(self, content: memoryview) -> Iterator[tuple[str, memoryview]]:
        for span in section_spans(content):
            self._count(1)
            if span.model_name:
                yield span.model_name, content[span.begin : span.end]


class SectionSpan(NamedTuple):
    model_name: str | None  # None if it holds something else.
    begin: int
    end: int
    begin_at: int  # Where the header stores those two.
    end_at: int
    weights_of: str | None  # The model whose external buffers it holds.
    kind: int


def section_spans(content: memoryview) -> Iterator[SectionSpan]:
    """Of a .litertlm file. A model is named by its model_type, or else by its position."""
    if (major := struct.unpack_from("<I", content, 8)[0]) != 1:
        raise ModelError(f"this is version {major} of the .litertlm format, and we read version 1.")
    header = content[_LITERTLM_HEADER:]
    root = Table(header, struct.unpack_from("<I", header)[0])
    names: set[str] = set()
    for position, section in enumerate(_children(_child(root, 1), 0)):
        begin, end = (section.GetSlot(_slot(field), 0, number_types.Uint64Flags) for field in (1, 2))
        if end > len(content):
            raise ModelError(f"the bundle is cut off: it has {len(content):,} bytes and needs {end:,}.")
        kinds = (_child(item, 2) for item in _children(section, 0) if _string(item) == "model_type")
        name = weights_of = None
        if (kind := section.GetSlot(_slot(3), 0, number_types.Uint8Flags)) == _WEIGHTS_SECTION:
            weights_of = next(map(_string, kinds), "")
        elif is_model(content[begin:end]):
            name = next(map(_string, kinds), "")
            names.add(name := name if name and name not in names else f"section{position}")
        begin_at, end_at = (_LITERTLM_HEADER + section.Pos + section.Offset(_slot(field)) for field in (1, 2))
        yield SectionSpan(name, begin, end, begin_at, end_at, weights_of, kind)


def weights_section(content: memoryview, member: str) -> memoryview | None:
    """The weights that a .litertlm file keeps apart for one of its models."""
    spans = section_spans(content) if bytes(content[:8]) == b"LITERTLM" else ()
    return next((content[span.begin : span.end] for span in spans if span.weights_of == member), None)


def llm_settings(content: memoryview) -> LlmSettings:
    """Of a bundle that `bundled_models` has read. Only a .litertlm file has any."""
    spans = section_spans(content) if bytes(content[:8]) == b"LITERTLM" else ()
    sections = {span.kind: content[span.begin : span.end] for span in spans}
    kinds = _LLM_METADATA_SECTION, _EXECUTOR_METADATA_SECTION
    return LlmSettings.of(*(bytes(sections.get(kind, b"")) for kind in kinds))


def _children(table: Any, field: int) -> Iterator[Any]:
    if offset := table.Offset(_slot(field)):
        check_limit(length := table.VectorLen(offset), MAX_MEMBERS, "members")
        yield from (Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * n)) for n in range(length))


def _slot(field: int) -> int:
    return 4 + 2 * field


def _child(table: Any, field: int) -> Any:
    if not (offset := table.Offset(_slot(field))):
        raise ValueError("a required field is missing")
    return Table(table.Bytes, table.Indirect(table.Pos + offset))


def _string(table: Any) -> str:
    """The first field, which is a pair's key and a StringValue's text."""
    offset = table.Offset(_slot(0))
    return str(table.String(table.Pos + offset).decode(errors="replace")) if offset else ""


class MemoryFile(io.RawIOBase):
    """BytesIO would copy the whole bundle."""

    def __init__(self, content: memoryview) -> None:
        self._content, self._position = content, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._content))[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._content[self._position : None if size < 0 else self._position + size])
        self._position += len(data)
        return data
