"""Reading one input from a .npy, .npz, image, WAV or raw file."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from delegatebench import codes
from delegatebench.analysis.stated_ranges import real_range
from delegatebench.config.binding import Binding
from delegatebench.config.input_flags import IMAGE_SUFFIXES
from delegatebench.config.schema import InputSpec
from delegatebench.errors import InputError
from delegatebench.files import atomic_writer, expanded
from delegatebench.inputs.audio import metadata_rate, read_wav
from delegatebench.inputs.checking import checked_input
from delegatebench.inputs.images import Normalisation, read_pixels, stated_normalisation, usual_pixel_range
from delegatebench.inputs.keys import Item, pick_input
from delegatebench.inputs.real_values import is_quantized, to_stored
from delegatebench.model import Array, DType, Tensor
from delegatebench.notices import Notice


def read_input(binding: Binding, position: int, tensor: Tensor) -> tuple[Array, Notice | None]:
    """`tensor` is that input, at the size that it runs at."""
    spec, entry = binding.input_specs[position], binding.entry
    path = expanded(str(spec.file))
    suffix, notice = path.suffix.lower(), None
    with blaming(path):
        if suffix in IMAGE_SUFFIXES:
            value, how = _read_image(path, tensor, spec, stated_normalisation(binding, position))
            notice = Notice(codes.IMAGE_INPUT, f"{path.name} {how}.")
        elif spec.range:
            raise InputError("a range scales only images. Remove the range or the file.")
        elif suffix == ".wav" and tensor.dtype is not DType.STRING:
            sound = read_wav(path, tensor, spec, metadata_rate(binding, position))
            value = to_stored(sound.values, tensor)
            notice = Notice(codes.AUDIO_INPUT, f"{path.name} was {', '.join(sound.steps)}.")
        elif suffix in (".npy", ".npz"):
            arrays, is_only = read_arrays(path), len(entry.subgraph.inputs) == 1
            value = pick_input(arrays, entry, position, may_take_any=is_only or suffix == ".npy")
            if value.dtype.kind == "f" and is_quantized(tensor):
                value, how = _quantized(value, tensor)
                notice = Notice(codes.QUANTIZED_INPUT, f"{path.name} {how}.")
        else:
            value = _read_raw(path, tensor)
        native = np.asarray(value, value.dtype.newbyteorder("="), order="C")
        if spec.shape is not None and native.shape != spec.shape:
            raise InputError(f"it has the shape {list(native.shape)}, and {list(spec.shape)} was asked for.")
        return checked_input(native, tensor), notice


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of an .npz file, or an .npy file's one. Nothing is unpickled."""
    with blaming(path):
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            return {name: np.asarray(loaded[name]) for name in loaded}


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Whatever goes wrong inside becomes an InputError that names the file."""
    try:
        yield
    except InputError as cause:
        raise InputError(f"{path}: {str(cause).removeprefix(f'{path}: ')}") from cause
    except OSError as cause:
        raise InputError(f"{path}: {cause.strerror or 'it is not a readable image'}.") from cause
    except MemoryError as cause:
        raise InputError(f"{path}: as the model's input, it does not fit in free memory.") from cause
    except RuntimeError as cause:  # What zipfile raises for a password, or for an unknown compression.
        raise InputError(f"{path}: it cannot be unpacked: {cause}.") from cause
    except (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error) as cause:
        problem = (
            "it is not a plain numpy array file" if "pickle" in str(cause) else f"it is damaged: {cause}"
        )
        raise InputError(f"{path}: {problem}.") from cause


def pick_array(arrays: Mapping[str, Item], aliases: Sequence[str], *, may_take_any: bool) -> Item:
    if may_take_any and len(arrays) == 1:
        return next(iter(arrays.values()))
    for alias in aliases:
        if alias in arrays:
            return arrays[alias]
    raise InputError(f'it has no array named "{aliases[0]}"; it has {", ".join(arrays) or "none"}.')


def _read_raw(path: Path, tensor: Tensor) -> Array:
    if tensor.dtype is DType.STRING:
        strings = np.empty(tensor.shape, dtype=object)
        strings.fill(path.read_bytes())  # np.full would drop the zero bytes at its end.
        return strings
    needed = tensor.size * tensor.dtype.numpy.itemsize
    with path.open("rb") as file:
        data = file.read(needed + 1)
    if len(data) != needed:
        size = max(len(data), path.stat().st_size)
        raise InputError(
            f'it has {size:,} bytes, and input "{tensor.name}" is {tensor.type_text}: {needed:,} bytes.'
        )
    return np.frombuffer(data, tensor.dtype.numpy).reshape(tensor.shape)


def _read_image(
    path: Path, tensor: Tensor, spec: InputSpec, scaling: Normalisation | None
) -> tuple[Array, str]:
    """A range is in stored values here, as it is for a generated input."""
    pixels, resizing = read_pixels(path, tensor, spec.resize)
    if scaling:
        return to_stored(scaling.apply(pixels, tensor), tensor), f"was {resizing} and {scaling}"
    dtype = tensor.dtype.numpy
    low, high = spec.range or usual_pixel_range(tensor)
    values = Normalisation.onto(low, high).apply(pixels, tensor)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not limits.min <= low <= high <= limits.max:
            raise InputError(
                f'the range {low:g},{high:g} does not fit input "{tensor.name}", which is {dtype}.'
            )
        values = values.round().clip(limits.min, limits.max)
    return values.astype(dtype), f"was {resizing} and scaled to {low:g}..{high:g}; --range changes that"


def _quantized(real: Array, tensor: Tensor) -> tuple[Array, str]:
    stored, (low, high) = to_stored(real, tensor), real_range(tensor)
    clipped = np.count_nonzero((real < low - tensor.scale) | (real > high + tensor.scale))
    loss = f"; {clipped:,} of {real.size:,} lay outside and were clipped" if clipped else ""
    return stored, f"has real values, which were quantized to the input's {low:.3g}..{high:.3g}{loss}"


def save_arrays(path: Path, arrays: Mapping[str, Array], comment: bytes = b"") -> None:
    """As an .npz that loads without pickle: strings become fixed-width bytes."""
    with atomic_writer(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(bytes) if array.dtype == object else array, allow_pickle=False)
