"""What a .litertlm bundle says of its language model, beside the graph."""

from dataclasses import dataclass

from delegatebench.errors import ModelError

_VARINT, _BYTES = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # By wire type.
# Each is the path of field numbers to a value in one of LiteRT-LM's protocol buffers.
_MAX_NUM_TOKENS = (5,)  # Of LlmMetadata.
_SLIDING_WINDOW_SIZE = (1, 3, 3)  # Of ExecutorMetadata.


@dataclass(frozen=True)
class LlmSettings:
    max_tokens: int | None = None  # The context that an app gets, unless it asks for another.
    window: int | None = None  # How many tokens a sliding layer sees, with the newest.

    @classmethod
    def of(cls, llm_metadata: bytes, executor_metadata: bytes) -> "LlmSettings":
        try:
            return cls(_count(llm_metadata, _MAX_NUM_TOKENS), _count(executor_metadata, _SLIDING_WINDOW_SIZE))
        except (IndexError, KeyError) as cause:
            raise ModelError("the bundle's metadata is damaged.") from cause


def _count(message: bytes, path: tuple[int, ...]) -> int | None:
    """None unless it is there, and a positive int32."""
    value = _fields(message).get(path[0])
    if path[1:]:
        return _count(value, path[1:]) if isinstance(value, bytes) else None
    return value if isinstance(value, int) and 0 < value < 2**31 else None


def _fields(message: bytes) -> dict[int, int | bytes]:
    fields: dict[int, int | bytes] = {}
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            fields[number], position = _varint(message, position)
            continue
        size, start = (
            _varint(message, position) if wire_type == _BYTES else (_FIXED_BYTES[wire_type], position)
        )
        if (position := start + size) > len(message):
            raise IndexError(position)
        fields[number] = message[start:position]
    return fields


def _varint(message: bytes, position: int) -> tuple[int, int]:
    """Its value, and the position after it."""
    value = 0
    for length in range(10):
        byte = message[position + length]
        value |= (byte & 0x7F) << 7 * length
        if byte < 0x80:
            return value, position + length + 1
    raise IndexError(position)
