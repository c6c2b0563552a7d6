"""What crosses between a command and its worker: JSON and array bytes, and never code.

A message is the length of its header in 8 bytes, the header as JSON, then the bytes of each array.
"""

import json
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import IO, Any, NamedTuple

import numpy as np

from delegatebench.model import Array, DType

_LENGTH_BYTES = 8


class Message(NamedTuple):
    fields: dict[str, Any]
    arrays: Sequence[Array] = ()


def send(stream: IO[bytes], message: Message) -> None:
    layouts = [_layout(array) for array in message.arrays]
    header = json.dumps({"fields": message.fields, "arrays": layouts}).encode()
    stream.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
    for array in message.arrays:
        stream.write(b"".join(array.flat) if array.dtype == object else array.ravel().view(np.uint8).data)
    stream.flush()


def receive(stream: IO[bytes]) -> Message:
    """Raises EOFError once the other side has gone."""
    header = json.loads(_read(stream, int.from_bytes(_read(stream, _LENGTH_BYTES), "little")))
    return Message(header["fields"], [_read_array(stream, layout) for layout in header["arrays"]])


def _layout(array: Array) -> dict[str, Any]:
    if array.dtype == object:
        return {"shape": array.shape, "string_lengths": [len(string) for string in array.flat]}
    return {"shape": array.shape, "dtype": DType.of(array.dtype).name, "bytes": array.nbytes}


def _read_array(stream: IO[bytes], layout: dict[str, Any]) -> Array:
    if "string_lengths" in layout:
        ends = list(accumulate(layout["string_lengths"], initial=0))
        data = _read(stream, ends[-1])
        strings = [bytes(data[start:end]) for start, end in pairwise(ends)]
        return np.array(strings, dtype=object).reshape(layout["shape"])
    dtype = DType[layout["dtype"]].numpy
    return np.frombuffer(_read(stream, layout["bytes"]), dtype).reshape(layout["shape"])


def _read(stream: IO[bytes], size: int) -> bytearray:
    data = bytearray(size)
    if stream.readinto(data) < size:  # type: ignore[attr-defined]
        raise EOFError
    return data
