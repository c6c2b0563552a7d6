"""What crosses between a command and its worker: JSON and array bytes, and never code.

A message is the length of its header in 8 bytes, the header as JSON, then the bytes of each array.
"""

import json
import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import IO, Any, NamedTuple

import numpy as np

from delegatebench.runtime.jobs import Array, dtype_named

MAX_HEADER_BYTES = 64 << 20
_LENGTH_BYTES = 8


class Message(NamedTuple):
    fields: dict[str, Any]
    arrays: Sequence[Array] = ()


class ProtocolError(Exception):
    """What was read is no message, or is too large a one."""


def send(stream: IO[bytes], message: Message) -> None:
    layouts = [_layout(array) for array in message.arrays]
    header = json.dumps({"fields": message.fields, "arrays": layouts}).encode()
    stream.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
    for array in message.arrays:
        stream.write(b"".join(array.flat) if array.dtype == object else array.ravel().view(np.uint8).data)
    stream.flush()


def receive(stream: IO[bytes], max_array_bytes: float = math.inf) -> Message:
    """Raises EOFError once the other side has gone."""
    length = int.from_bytes(_read(stream, _LENGTH_BYTES), "little")
    if length > MAX_HEADER_BYTES:
        raise ProtocolError(f"a header of {length:,} bytes")
    try:
        header = json.loads(_read(stream, length))
        sizes = [layout["bytes"] for layout in header["arrays"]]
        if sum(sizes) > max_array_bytes or min(sizes, default=0) < 0:
            raise ProtocolError(f"arrays of {sum(sizes):,} bytes")
        return Message(dict(header["fields"]), [_read_array(stream, layout) for layout in header["arrays"]])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, MemoryError) as cause:
        raise ProtocolError("a damaged message") from cause


def _layout(array: Array) -> dict[str, Any]:
    if array.dtype == object:
        lengths = [len(string) for string in array.flat]
        return {"shape": array.shape, "string_lengths": lengths, "bytes": sum(lengths)}
    return {"shape": array.shape, "dtype": array.dtype.name, "bytes": array.nbytes}


def _read_array(stream: IO[bytes], layout: dict[str, Any]) -> Array:
    data = _read(stream, layout["bytes"])
    if "string_lengths" not in layout:
        if not layout["dtype"].isidentifier():  # numpy would parse anything else as a description of fields.
            raise ValueError("no type's name")
        return np.frombuffer(data, dtype_named(layout["dtype"])).reshape(layout["shape"])
    if min(layout["string_lengths"], default=0) < 0:
        raise ValueError("a negative length")
    ends = accumulate(layout["string_lengths"], initial=0)
    strings = [bytes(data[start:end]) for start, end in pairwise(ends)]
    return np.array(strings, dtype=object).reshape(layout["shape"])


def _read(stream: IO[bytes], size: int) -> bytearray:
    data = bytearray(size)
    if stream.readinto(data) < size:  # type: ignore[attr-defined]
        raise EOFError
    return data
