"""Quicker access to a flatbuffer's tables, under the schema's generated accessors."""

import struct
from functools import cache
from typing import Any, TypeVar

import numpy as np
from flatbuffers.number_types import to_numpy_type
from flatbuffers.table import Table

from delegatebench.model.dtypes import Array

Accessor = TypeVar("Accessor")

_MOST_SLOTS = 64  # More than any table of the schema has.
_SIGNED, _UNSIGNED, _SHORT = (struct.Struct(code).unpack_from for code in ("<i", "<I", "<H"))
_SLOTS = [struct.Struct(f"<{count}H").unpack_from for count in range(_MOST_SLOTS + 1)]
_dtype_of = cache(to_numpy_type)


def quick(accessor: Accessor) -> Accessor:
    """The same object, or None for an absent table."""
    if table := getattr(accessor, "_tab", None):
        accessor._tab = _Table(table.Bytes, table.Pos)  # type: ignore[attr-defined]
    return accessor


class _Table(Table):  # type: ignore[misc]
    """The library's looks for the vtable on every access, and checks each number's type several times."""

    __slots__ = ("Bytes", "Pos", "_slots")

    def __init__(self, content: memoryview, position: int) -> None:
        self.Bytes, self.Pos = content, position
        if (vtable := position - _SIGNED(content, position)[0]) < 0:
            raise ValueError("a vtable lies before the file")
        self._slots: tuple[int, ...] = _SLOTS[min((_SHORT(content, vtable)[0] + 1) // 2, _MOST_SLOTS)](
            content, vtable
        )

    def Offset(self, field: int) -> int:
        return self._slots[field >> 1] if field >> 1 < len(self._slots) else 0

    def Get(self, flags: Any, position: int) -> Any:
        return flags.packer_type.unpack_from(self.Bytes, position)[0]

    def Indirect(self, position: int) -> int:
        distance: int = _UNSIGNED(self.Bytes, position)[0]
        return position + distance

    def Vector(self, offset: int) -> int:
        return self.Indirect(self.Pos + offset) + 4

    def VectorLen(self, offset: int) -> Any:
        return _UNSIGNED(self.Bytes, self.Indirect(self.Pos + offset))[0]

    def String(self, position: int) -> bytes:
        start = self.Indirect(position) + 4
        return bytes(self.Bytes[start : start + _UNSIGNED(self.Bytes, start - 4)[0]])

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> Array:
        start = self.Indirect(self.Pos + offset)
        return np.frombuffer(self.Bytes, _dtype_of(flags), _UNSIGNED(self.Bytes, start)[0], start + 4)
