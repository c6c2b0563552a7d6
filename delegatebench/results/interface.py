"""What an app relies on in a model: its signatures, their inputs and outputs, and its metadata."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Self
from zlib import crc32

from pydantic import Field

from delegatebench.model import Model, Tensor
from delegatebench.model.entry import Entry
from delegatebench.model.metadata import (
    PackedFile,
    TensorMetadata,
    packed_files,
    read_metadata,
    tensor_metadata,
)
from delegatebench.records import Record


class Port(Record):
    name: str  # In the signature, if there is one.
    tensor: str
    dtype: str
    shape: tuple[int, ...]
    open_axes: tuple[int, ...]  # Those that an app may resize.
    scale: float | None
    zero_point: int | None
    stated: dict[str, str] = Field({})  # What the metadata says of it, such as its normalization.

    @classmethod
    def of(cls, name: str, tensor: Tensor, metadata: TensorMetadata) -> Self:
        return cls(
            name=name,
            tensor=tensor.name,
            dtype=str(tensor.dtype),
            shape=tensor.shape,
            open_axes=tuple(axis for axis, size in enumerate(tensor.shape_signature or ()) if size < 0),
            scale=tensor.scale or None,
            zero_point=tensor.zero_point if tensor.scale else None,
            stated=metadata.in_words(),
        )

    @property
    def type_text(self) -> str:
        sizes = (f"{size}?" if axis in self.open_axes else str(size) for axis, size in enumerate(self.shape))
        return f"{self.dtype}[{','.join(sizes)}]"


class FileInfo(Record):
    """A file that is packed in the model, or a block of custom metadata."""

    size_bytes: int
    lines: int | None  # None unless it is text.
    digest: str  # Of a text's lines, whatever ends them.
    sorted_digest: str | None

    @classmethod
    def of(cls, file: PackedFile) -> Self:
        if (lines := file.lines) is None:
            return cls(size_bytes=file.size_bytes, lines=None, digest=f"{file.crc32:08x}", sorted_digest=None)
        ordered, unordered = (
            sha256("\n".join(each).encode()).hexdigest()[:16] for each in (lines, sorted(lines))
        )
        return cls(size_bytes=file.size_bytes, lines=len(lines), digest=ordered, sorted_digest=unordered)


class MetadataInfo(Record):
    is_present: bool  # It has TFLITE_METADATA that can be read. Files may be packed without it.
    files: dict[str, FileInfo]
    custom: dict[str, FileInfo]

    @classmethod
    def of(cls, model: Model) -> Self:
        metadata = read_metadata(model)
        custom = metadata.custom if metadata else {}
        return cls(
            is_present=metadata is not None,
            files={name: FileInfo.of(file) for name, file in packed_files(model).items()},
            custom={
                name: FileInfo.of(PackedFile(len(data), crc32(data), None)) for name, data in custom.items()
            },
        )


class SignatureInfo(Record):
    key: str | None  # None: subgraph 0, where no signature names it.
    is_first: bool  # It is subgraph 0, which an app can also call by positions.
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    metadata: MetadataInfo | None = None  # It describes subgraph 0. Results of 0.2.0 do not record it.


def interface_of(model: Model) -> tuple[SignatureInfo, ...]:
    def ports(entry: Entry, names: Sequence[str], tensors: Sequence[Tensor]) -> tuple[Port, ...]:
        return tuple(
            Port.of(name, tensor, tensor_metadata(model, entry.subgraph, tensor))
            for name, tensor in zip(names, tensors, strict=True)
        )

    keys: Sequence[str | None] = [Entry.of(model).key, *(signature.key for signature in model.signatures)]
    return tuple(
        SignatureInfo(
            key=entry.key,
            is_first=entry.subgraph.index == 0,
            inputs=ports(entry, entry.input_names, entry.subgraph.inputs),
            outputs=ports(entry, entry.output_names, entry.subgraph.outputs),
            metadata=MetadataInfo.of(model) if entry.subgraph.index == 0 else None,
        )
        for entry in (Entry.of(model, key) for key in dict.fromkeys(keys))
    )
