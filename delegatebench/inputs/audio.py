"""A WAV file as a model's input. Python's `wave` reads neither float samples nor the extensible header."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.config.schema import InputSpec
from delegatebench.errors import InputError
from delegatebench.inputs.real_values import is_real
from delegatebench.model import Array, DType, Tensor
from delegatebench.model.metadata import tensor_metadata

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_UNKNOWN_SIZES = (0x7FFFFFFF, 0xFFFFFFFF)  # What a program that writes to a pipe leaves as a chunk's size.
_MOST_CHANNELS = 8


@dataclass(frozen=True)
class Sound:
    values: Array  # In the input's shape.
    rate: int
    steps: tuple[str, ...]  # What was done to it.


def metadata_rate(binding: Binding, position: int) -> int | None:
    graph = binding.entry.subgraph
    return tensor_metadata(binding.model, graph, graph.inputs[position]).sample_rate


def read_wav(path: Path, tensor: Tensor, spec: InputSpec, model_rate: int | None) -> Sound:
    """Full scale is 1, except for a plain int16 input, which takes 16-bit PCM."""
    frames, rate = _decode(path.read_bytes())
    if (wanted := spec.sample_rate or model_rate) and wanted != rate:
        origin = "sample_rate is" if spec.sample_rate else "the model's metadata states"
        raise InputError(f"it has {rate:,} samples a second, and {origin} {wanted:,}. Resample it.")
    axis, is_open = _time_axis(tensor, spec)
    steps = [f"decoded at {rate:,} Hz to -1..1"]
    is_pcm = tensor.dtype is DType.INT16 and not is_real(tensor)
    if not (is_pcm or is_real(tensor)):
        raise InputError(f'input "{tensor.name}" is {tensor.type_text}, which cannot hold a sound.')

    others = [extent for at, extent in enumerate(tensor.shape) if at != axis]
    if frames.shape[1] not in (1, math.prod(others)):
        frames = frames.mean(axis=1, keepdims=True)
        steps.append("mixed to mono")
    length = len(frames) if is_open else tensor.shape[axis]
    sizes = f'it has {len(frames):,} samples, and input "{tensor.name}" takes {length:,}.'
    if len(frames) > length:
        if spec.resize != "crop":
            check = "Set" if wanted else f"Check its {rate:,} Hz against the model's rate, or set"
            raise InputError(f"{sizes} {check} the input's resize to crop to keep its start.")
        steps.append(f"cut to {length:,} samples")
    elif len(frames) < length:
        if not wanted and rate != length:  # An input of exactly one second is sign enough.
            raise InputError(
                f"{sizes} Either it is short, or its {rate:,} Hz is not the model's rate, which nothing "
                "states. Set the input's sample_rate to that rate, and short files are padded."
            )
        steps.append(f"padded with silence to {length:,} samples")
    frames = np.pad(frames[:length], ((0, max(0, length - len(frames))), (0, 0)))
    if is_pcm:
        frames = (frames * 2**15).round().clip(-(2**15), 2**15 - 1)
        steps[0] = f"decoded at {rate:,} Hz to 16-bit PCM"
    spread = np.broadcast_to(frames, (length, math.prod(others))).reshape(length, *others)
    return Sound(np.ascontiguousarray(np.moveaxis(spread, 0, axis)), rate, tuple(steps))


def _time_axis(tensor: Tensor, spec: InputSpec) -> tuple[int, bool]:
    """The axis, and whether the file sets its length."""
    open_axes = [at for at, extent in enumerate(tensor.shape_signature or ()) if extent < 0]
    longest = max(tensor.shape, default=0)
    if open_axes and spec.shape is None and longest <= _MOST_CHANNELS:
        return open_axes[-1], True
    if not longest or tensor.size > longest * _MOST_CHANNELS:
        raise InputError(
            f'input "{tensor.name}" is {tensor.type_text}, which is not the shape of a waveform. '
            "If it takes features, such as a spectrogram, save those as .npy."
        )
    return tensor.shape.index(longest), False


def _decode(content: bytes) -> tuple[Array, int]:
    """One row for each moment, and one column for each channel."""
    chunks = _chunks(content)
    header, data = chunks.get(b"fmt ", b""), chunks.get(b"data", b"")
    if len(header) < 16:
        raise InputError("it is damaged: it has no format chunk.")
    encoding, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", header)
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(header[24:26], "little")
    width = frame_bytes // channels if channels else 0
    if width not in {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}.get(encoding, ()):
        raise InputError(f"it has encoding {encoding} with {bits} bits. Save it as PCM or as float.")
    if not (count := len(data) // frame_bytes * channels):
        raise InputError("it has no samples.")
    values: Array
    if encoding == _FLOAT:
        values = np.frombuffer(data, f"<f{width}", count).astype(np.float32)
    elif width == 1:  # The only width that is unsigned.
        values = np.frombuffer(data, np.uint8, count).astype(np.float32) / 128 - 1
    else:
        widened = np.zeros((count, 4), np.uint8)
        widened[:, -width:] = np.frombuffer(data, np.uint8, count * width).reshape(count, width)
        values = widened.view("<i4").astype(np.float32) / 2**31
    return values.reshape(-1, channels), rate


def _chunks(content: bytes) -> dict[bytes, bytes]:
    if content[:4] != b"RIFF" or content[8:12] != b"WAVE":
        raise InputError("it is not a WAV file: it does not start with RIFF and WAVE.")
    chunks: dict[bytes, bytes] = {}
    start = 12
    while start + 8 <= len(content) and not {b"fmt ", b"data"} <= chunks.keys():
        name, size = struct.unpack_from("<4sI", content, start)
        chunks[name] = content[start + 8 : start + 8 + size]
        if len(chunks[name]) < size and size not in _UNKNOWN_SIZES:
            raise InputError(f"it is cut short: a chunk has {len(chunks[name]):,} of its {size:,} bytes.")
        start += 8 + size + size % 2
    return chunks
