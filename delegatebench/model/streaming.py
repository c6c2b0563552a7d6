"""Passing a model's bytes on without holding them all in memory."""

import io
import mmap
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

PIECE_BYTES = 1 << 22


class MappedFile(mmap.mmap):
    """A read-only mapping, so its pages can be dropped at any time."""

    status: os.stat_result  # Of the file, when it was mapped.


def mapping_of(owner: Any) -> MappedFile | None:
    """The mapped file that a view or an array lies in."""
    while owner is not None and not isinstance(owner, MappedFile):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner


def joined(parts: Iterable[bytes | memoryview]) -> bytes:
    stream = io.BytesIO()
    stream.writelines(streamed(parts))
    return stream.getvalue()


def gathered(parts: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    """As `streamed`, but small parts are joined, for a reader that pays for each piece."""
    pending = bytearray()
    for piece in streamed(parts):
        is_large = len(piece) >= PIECE_BYTES // 4
        if pending and (is_large or len(pending) >= PIECE_BYTES):
            yield memoryview(pending)
            pending = bytearray()
        if is_large:
            yield piece
        else:
            pending += piece
    if pending:
        yield memoryview(pending)


def streamed(parts: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    """The parts in small pieces. A mapped file's pages are dropped on the way, or all would stay resident."""
    resident = 0
    for part in parts:
        owner = mapping_of(part)
        for start in range(0, len(part), PIECE_BYTES):
            yield (piece := memoryview(part)[start : start + PIECE_BYTES])
            resident += len(piece)
            if resident >= PIECE_BYTES and owner is not None and sys.platform != "win32":
                owner.madvise(mmap.MADV_DONTNEED)
                resident = 0
