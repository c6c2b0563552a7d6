"""An x86-64 shared library with nothing in it, made without a C compiler."""

import struct

_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551  # Kinds of segment.
_HASH, _STRINGS, _SYMBOLS, _STRINGS_SIZE, _SYMBOL_SIZE = 4, 5, 6, 10, 11  # Entries of the dynamic one.
_READ_WRITE, _SHARED_OBJECT, _X86_64, _PAGE = 6, 3, 62, 4096
_HEADER, _SEGMENT, _ENTRY = (
    struct.Struct("<16sHHIQQQIHHHHHH"),
    struct.Struct("<IIQQQQQQ"),
    struct.Struct("<QQ"),
)


def empty_library() -> bytes:
    hash_table, symbols, strings = struct.pack("<4I", 1, 1, 0, 0), bytes(24), bytes(8)
    start = _HEADER.size + 3 * _SEGMENT.size
    entries = {
        _HASH: start,
        _SYMBOLS: start + len(hash_table),
        _STRINGS: start + len(hash_table + symbols),
        _SYMBOL_SIZE: len(symbols),
        _STRINGS_SIZE: len(strings),
        0: 0,  # The end.
    }
    tables, dynamic = hash_table + symbols + strings, b"".join(_ENTRY.pack(*each) for each in entries.items())
    segments = [
        _segment(_LOAD, 0, start + len(tables + dynamic), _PAGE),
        _segment(_DYNAMIC, start + len(tables), len(dynamic), 8),
        _segment(
            _STACK, 0, 0, 16
        ),  # Without it the library asks for an executable stack, which may be refused.
    ]
    sizes = _HEADER.size, _SEGMENT.size, len(segments)
    header = _HEADER.pack(
        b"\x7fELF\2\1\1", _SHARED_OBJECT, _X86_64, 1, 0, _HEADER.size, 0, 0, *sizes, 0, 0, 0
    )
    return b"".join([header, *segments, tables, dynamic])


def _segment(kind: int, offset: int, size: int, alignment: int) -> bytes:
    return _SEGMENT.pack(kind, _READ_WRITE, offset, offset, offset, size, size, alignment)
