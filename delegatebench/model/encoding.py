"""Between flat arrays and the bytes that LiteRT stores: plain, packed sub-byte, or strings."""

from itertools import accumulate, pairwise

import numpy as np

from delegatebench.model.dtypes import Array, DType


def decode(data: bytes | memoryview, dtype: DType) -> Array:
    """Packed types may come back with padding elements at the end."""
    if dtype is DType.STRING:
        return _decode_strings(data)
    if dtype.bits >= 8:
        # A zip may put a model at any offset, and numpy would copy an unaligned array on every use.
        return np.require(np.frombuffer(data, dtype.numpy, len(data) // dtype.numpy.itemsize), None, "A")
    # Shifting each field to the top of its own byte and back extends its sign.
    spare, per_byte = 8 - dtype.bits, 8 // dtype.bits
    packed = np.frombuffer(data, np.uint8).astype(f"<u{per_byte}")
    spread = packed << spare
    for field in range(2, per_byte + 1):
        spread |= packed << spare * field
    fields: Array = spread.view(dtype.numpy)
    fields >>= spare
    return fields


def encode(array: Array, dtype: DType) -> memoryview:
    if dtype is DType.STRING:
        return memoryview(_encode_strings(array))
    flat = np.ascontiguousarray(array, dtype.numpy).reshape(-1).view(np.uint8)
    if dtype.bits < 8:
        per_byte = 8 // dtype.bits
        fields = np.pad(flat, (0, -len(flat) % per_byte)).reshape(-1, per_byte) & (2**dtype.bits - 1)
        flat = np.bitwise_or.reduce(fields << np.arange(0, 8, dtype.bits, dtype=np.uint8), axis=1)
    return flat.data


def _decode_strings(data: bytes | memoryview) -> Array:
    count = int(np.frombuffer(data, np.int32, 1)[0]) if len(data) else 0
    offsets = np.frombuffer(data, np.int32, count + 1, 4).tolist() if count > 0 else []
    if offsets != sorted(offsets):
        raise ValueError("its strings overlap")
    return np.array([bytes(data[start:end]) for start, end in pairwise(offsets)], dtype=object)


def _encode_strings(array: Array) -> bytes:
    strings = [item.encode() if isinstance(item, str) else bytes(item) for item in array.ravel().tolist()]
    offsets = accumulate(map(len, strings), initial=4 * (len(strings) + 2))
    return np.array([len(strings), *offsets], np.int32).tobytes() + b"".join(strings)
