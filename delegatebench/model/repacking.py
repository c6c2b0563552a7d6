"""Saving a changed model in the kind of file that it came from."""

import io
import struct
import zipfile
from pathlib import Path
from typing import BinaryIO

from delegatebench.files import atomic_writer
from delegatebench.model.bundles import MemoryFile, is_zip, section_spans
from delegatebench.model.graph import Model, Source
from delegatebench.model.mapping import map_file
from delegatebench.model.streaming import streamed

_MEMBER_ALIGNMENT = 64  # The runtime maps a stored member in place.
_SECTION_ALIGNMENT = 16 * 1024
_LOCAL_HEADER_BYTES = 30
_PADDING_FIELD = 0xD935  # As Android's zipalign writes it.


def save_as_loaded(model: Model, source: Source, path: Path) -> None:
    """Alone, unless `source` is in a bundle and the path is no .tflite. The bundle's other parts are kept."""
    source.check_intact()
    content = model.source.content
    with atomic_writer(path) as file:
        if not source.bundled_as or path.suffix.lower() == ".tflite":
            file.writelines(streamed([content]))
            return
        bundle, name = map_file(source.bundled_as[0]), source.bundled_as[1]
        if content == source.content:
            file.writelines(streamed([bundle]))
        elif is_zip(bytes(bundle[:8])):
            _write_zip(file, bundle, name, content)
        else:
            _write_sections(file, bundle, name, content)


def _write_zip(file: BinaryIO, bundle: memoryview, name: str, content: memoryview) -> None:
    with zipfile.ZipFile(MemoryFile(bundle)) as old:
        file.write(bundle[: min(entry.header_offset for entry in old.infolist())])
        with zipfile.ZipFile(file, "w") as new:
            new.comment = old.comment
            for entry in old.infolist():
                data = content if entry.filename == name else memoryview(old.read(entry))
                if (
                    entry.filename != name
                    and name.startswith(f"{entry.filename}/")
                    and is_zip(bytes(data[:8]))
                ):
                    _write_zip(inner := io.BytesIO(), data, name.removeprefix(f"{entry.filename}/"), content)
                    data = inner.getbuffer()
                start = file.tell() + _LOCAL_HEADER_BYTES + len(entry.filename.encode()) + 4
                entry.extra = struct.pack("<HH", _PADDING_FIELD, gap := -start % _MEMBER_ALIGNMENT) + bytes(
                    gap
                )
                new.writestr(entry, data)


def _write_sections(file: BinaryIO, bundle: memoryview, name: str, content: memoryview) -> None:
    """The header keeps its size, since only the numbers that say where each section lies change."""
    spans = sorted(section_spans(bundle), key=lambda span: span.begin)
    header, position, parts = bytearray(bundle[: spans[0].begin]), spans[0].begin, []
    for span in spans:
        data, gap = (
            content if span.model_name == name else bundle[span.begin : span.end],
            -position % _SECTION_ALIGNMENT,
        )
        parts += [memoryview(bytes(gap)), data]
        struct.pack_into("<Q", header, span.begin_at, position + gap)
        struct.pack_into("<Q", header, span.end_at, position := position + gap + len(data))
    file.writelines(streamed([memoryview(header), *parts]))
