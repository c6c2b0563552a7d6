"""What a model tells an app: its TFLITE_METADATA, and the files in the zip at its end.

Field numbers are those of metadata_schema.fbs in tflite-support.
"""

import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from flatbuffers import number_types as numbers
from flatbuffers.table import Table

from delegatebench.model.bundles import MemoryFile
from delegatebench.model.graph import Model, Subgraph
from delegatebench.model.tensor import Tensor

METADATA_KEY = "TFLITE_METADATA"
MAX_TEXT_BYTES = 16 << 20
_IDENTIFIER = b"M001"
_MAX_TABLES = (
    100_000  # Offsets can point at one table many times, so a small file could ask for endless work.
)
_MAX_NUMBERS = 4096
_IMAGE, _BOX, _AUDIO = 2, 3, 4  # Of ContentProperties.
_NORMALIZATION, _THRESHOLD = 1, 3  # Of ProcessUnitOptions.
_LABEL_FILES = (2, 3)  # Of AssociatedFileType: for an axis, and for values.
_BOX_KINDS = {1: "boundaries", 2: "upper left and size", 3: "centre and size"}


@dataclass(frozen=True)
class TensorMetadata:
    is_image: bool = False
    mean: tuple[float, ...] = ()  # With `std`: one value, or one for each channel.
    std: tuple[float, ...] = ()
    value_range: tuple[float, float] | None = None
    sample_rate: int | None = None
    box: str | None = None  # How four numbers make a box.
    threshold: float | None = None
    label_files: tuple[str, ...] = ()  # The first is the default, and the others are translations.

    def in_words(self) -> dict[str, str]:
        """What an app acts on. Equal settings give equal words."""
        means, stds = (
            ",".join(f"{value:g}" for value in (values[:1] if len(set(values)) == 1 else values))
            for values in (self.mean, self.std)
        )
        words = {
            "normalization": self.mean and f"mean {means} and std {stds}",
            "sample rate": self.sample_rate and f"{self.sample_rate:,} Hz",
            "boxes": self.box,
            "score threshold": self.threshold and f"{self.threshold:g}",
            "labels": ", ".join(self.label_files),
        }
        return {subject: str(text) for subject, text in words.items() if text}


@dataclass(frozen=True)
class Metadata:
    name: str = ""
    version: str = ""
    inputs: tuple[TensorMetadata, ...] = ()  # Those of subgraph 0, by position.
    outputs: tuple[TensorMetadata, ...] = ()
    custom: Mapping[str, bytes] = field(default_factory=dict)  # Such as a MediaPipe detector's anchors.


def read_metadata(model: Model) -> Metadata | None:
    """None if it has none that an app could read. The runtime ignores it, so damage is no error."""
    content = bytes(model.metadata.get(METADATA_KEY, b""))
    if content[4:8] == _IDENTIFIER:
        with suppress(struct.error, ValueError, TypeError, IndexError, OverflowError):
            return _metadata(_Table(content, int.from_bytes(content[:4], "little"), iter(range(_MAX_TABLES))))
    return None


def tensor_metadata(model: Model, subgraph: Subgraph, tensor: Tensor) -> TensorMetadata:
    """Of an input or an output; empty if the model says nothing of it."""
    if subgraph.index == 0 and (metadata := read_metadata(model)):
        for tensors, entries in ((subgraph.inputs, metadata.inputs), (subgraph.outputs, metadata.outputs)):
            if len(tensors) == len(entries):  # Otherwise nothing says which entry is whose.
                for each, entry in zip(tensors, entries, strict=True):
                    if each.index == tensor.index:
                        return entry
    return TensorMetadata()


@dataclass(frozen=True)
class PackedFile:
    size_bytes: int
    crc32: int
    lines: tuple[str, ...] | None  # None: it is no text, or too large to be labels.


def packed_files(model: Model) -> dict[str, PackedFile]:
    """Labels, vocabularies and the like, by name."""
    if not model.stored:
        return {}
    try:
        archive = zipfile.ZipFile(MemoryFile(model.stored.content))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return {}
    files, allowance = {}, MAX_TEXT_BYTES
    for entry in archive.infolist():
        lines = None
        if entry.file_size <= allowance:
            allowance -= entry.file_size
            with suppress(zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
                with archive.open(entry) as file:
                    text = file.read(entry.file_size).decode("utf-8-sig")
                lines = tuple(line.strip() for line in text.rstrip().split("\n"))
        files[entry.filename] = PackedFile(entry.file_size, entry.CRC, lines)
    return files


class _Table:
    """A flatbuffer table, whose fields are read by number."""

    def __init__(self, content: bytes, position: int, allowance: Iterator[int]) -> None:
        if next(allowance, None) is None:
            raise ValueError("too many tables")
        self._table, self._allowance = Table(content, position), allowance

    def number(self, field: int, flags: Any = numbers.Uint8Flags) -> Any:
        return self._table.GetSlot(4 + 2 * field, 0, flags)

    def vector(self, field: int, flags: Any) -> Any:
        offset = self._offset(field)
        return self._table.GetVectorAsNumpy(flags, offset) if offset else ()

    def floats(self, field: int) -> tuple[float, ...]:
        return tuple(map(float, self.vector(field, numbers.Float32Flags)[:_MAX_NUMBERS]))

    def text(self, field: int) -> str:
        return bytes(self.vector(field, numbers.Uint8Flags)[:_MAX_NUMBERS]).decode(errors="replace")

    def child(self, field: int) -> "_Table | None":
        offset = self._offset(field)
        return self._at(self._table.Pos + offset) if offset else None

    def union(self, kind: int) -> "_Table | None":
        """The table's first field, if it holds that kind."""
        return self.child(1) if self.number(0) == kind else None

    def children(self, field: int) -> list["_Table"]:
        if not (offset := self._offset(field)):
            return []
        return [self._at(self._table.Vector(offset) + 4 * n) for n in range(self._table.VectorLen(offset))]

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def _at(self, pointer: int) -> "_Table":
        return _Table(self._table.Bytes, self._table.Indirect(pointer), self._allowance)


def _metadata(root: _Table) -> Metadata:
    name, version = root.text(0), root.text(2)
    if not (graphs := root.children(3)):
        return Metadata(name, version)
    inputs, outputs = (tuple(map(_tensor, graphs[0].children(field))) for field in (2, 3))
    custom = {each.text(0): bytes(each.vector(1, numbers.Uint8Flags)) for each in graphs[0].children(9)[:16]}
    return Metadata(name, version, inputs, outputs, custom)


def _tensor(table: _Table) -> TensorMetadata:
    content, units, stats = table.child(3), table.children(4), table.child(5)
    image, box, audio = (content and content.union(kind) for kind in (_IMAGE, _BOX, _AUDIO))
    normalization, threshold = (
        next(filter(None, (unit.union(kind) for unit in units)), None)
        for kind in (_NORMALIZATION, _THRESHOLD)
    )
    mean, std = (normalization.floats(0), normalization.floats(1)) if normalization else ((), ())
    highs, lows = (stats.floats(0), stats.floats(1)) if stats else ((), ())
    return TensorMetadata(
        is_image=image is not None,
        mean=mean if std else (),
        std=std if mean else (),
        value_range=(min(lows), max(highs)) if lows and highs else None,
        sample_rate=(audio.number(0, numbers.Uint32Flags) or None) if audio else None,
        box=_box(box) if box else None,
        threshold=threshold.number(0, numbers.Float32Flags) if threshold else None,
        label_files=tuple(file.text(0) for file in table.children(6) if file.number(2) in _LABEL_FILES),
    )


def _box(table: _Table) -> str:
    order = ",".join(map(str, table.vector(0, numbers.Uint32Flags)[:4])) or "0,1,2,3"
    unit = "pixels" if table.number(2) else "ratios"
    return f"{_BOX_KINDS.get(table.number(1), 'coordinates')} as {unit}, in the order {order}"
