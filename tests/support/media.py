"""Files as recorders write them."""

import struct

import numpy as np


def write_wav(path, frames, *, bits=16, rate=16_000, is_float=False, is_extensible=False):
    """`frames` lie in -1..1, with a column for each channel. A tag of odd length comes before the data."""
    frames = np.asarray(frames, np.float64).reshape(len(frames), -1)
    channels, width, encoding = frames.shape[1], bits // 8, 3 if is_float else 1
    if is_float:
        data = frames.astype(f"<f{width}").tobytes()
    else:
        whole = (frames.ravel() * 2 ** (bits - 1)).astype(int) + (128 if bits == 8 else 0)
        data = b"".join(int(value).to_bytes(width, "little", signed=bits > 8) for value in whole)
    tag = 0xFFFE if is_extensible else encoding
    header = struct.pack("<HHIIHH", tag, channels, rate, rate * channels * width, channels * width, bits)
    if is_extensible:
        header += struct.pack("<HHIH14x", 22, bits, 0, encoding)
    body = b"WAVE" + b"".join(
        struct.pack("<4sI", name, len(content)) + content + b"\0" * (len(content) % 2)
        for name, content in ((b"fmt ", header), (b"LIST", b"odd"), (b"data", data))
    )
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return path
