"""Part of a file as `bytes`, without reading it. The Interpreter takes only that, or a whole file."""

import ctypes
import mmap
import os
import sys

_HEADER_BYTES = sys.getsizeof(b"") - 1  # What CPython stores before the content.
_WORD = ctypes.sizeof(ctypes.c_ssize_t)
_ALIGNMENT = 16

# A mapping is never closed, since a traceback may still refer to its object. `release` empties it instead.
_mapped: dict[tuple[int, ...], tuple[mmap.mmap, bytes]] = {}


def can_map(offset: int) -> bool:
    is_supported = sys.platform != "win32" and sys.implementation.name == "cpython"
    return is_supported and offset >= _HEADER_BYTES and offset % _ALIGNMENT == 0


def mapped_bytes(path: str, offset: int, size: int) -> bytes:
    """The mapping is private, so the header that it gets just before the part never reaches the file."""
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if (key := (status.st_dev, status.st_ino, status.st_mtime_ns, offset, size)) not in _mapped:
            start = (offset - _HEADER_BYTES) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
            mapping = mmap.mmap(file.fileno(), offset + size - start, access=mmap.ACCESS_COPY, offset=start)
            _mapped[key] = mapping, _object_at(mapping, offset - start - _HEADER_BYTES, size)
    return _mapped[key][1]


def release() -> None:
    """Drops every page but those with a header. They are read again from the file if they are needed."""
    for mapping, content in _mapped.values():
        kept = -(-(len(mapping) - len(content)) // mmap.PAGESIZE) * mmap.PAGESIZE
        if sys.platform != "win32" and kept < len(mapping):
            mapping.madvise(mmap.MADV_DONTNEED, kept)


def _object_at(mapping: mmap.mmap, position: int, size: int) -> bytes:
    """The header is a live object's, so its count of references never falls to zero."""
    template = bytes(2)
    address = ctypes.addressof(ctypes.c_char.from_buffer(mapping, position))
    ctypes.memmove(address, id(template), _HEADER_BYTES)
    ctypes.c_ssize_t.from_address(address + _HEADER_BYTES - 2 * _WORD).value = size  # The hash follows it.
    content: bytes = ctypes.cast(address, ctypes.py_object).value
    return content
