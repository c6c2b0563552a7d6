"""Reading one input from a .npy, .npz, image or raw file."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from delegatebench.config.input_flags import IMAGE_SUFFIXES
from delegatebench.config.schema import InputSpec
from delegatebench.errors import InputError
from delegatebench.files import atomic_writer
from delegatebench.inputs.checking import checked_input
from delegatebench.model import Array, DType, Tensor
from delegatebench.notices import Notice

_IMAGE_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def read_input(
    spec: InputSpec, tensor: Tensor, aliases: Sequence[str], *, is_only_input: bool
) -> tuple[Array, Notice | None]:
    """`aliases` are the keys that the input may have in an .npz file."""
    path = Path(str(spec.file))
    suffix, notice = path.suffix.lower(), None
    with _blaming(path):
        if suffix in IMAGE_SUFFIXES:
            value, notice = _read_image(path, tensor, spec.range)
        elif spec.range:
            raise InputError("a range scales only images. Remove the range or the file.")
        elif suffix in (".npy", ".npz"):
            value = pick_array(read_arrays(path), aliases, may_take_any=is_only_input or suffix == ".npy")
        else:
            value = _read_raw(path, tensor)
        native = np.asarray(value, value.dtype.newbyteorder("="), order="C")
        if spec.shape is not None and native.shape != spec.shape:
            raise InputError(f"it has the shape {list(native.shape)}, and {list(spec.shape)} was asked for.")
        return checked_input(native, tensor), notice


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of an .npz file, or an .npy file's one. Nothing is unpickled."""
    with _blaming(path):
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            return {name: np.asarray(loaded[name]) for name in loaded}


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as cause:
        raise InputError(f"{path}: {str(cause).removeprefix(f'{path}: ')}") from cause
    except OSError as cause:
        raise InputError(f"{path}: {cause.strerror or 'it is not a readable image'}.") from cause
    except (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as cause:
        problem = (
            "it is not a plain numpy array file" if "pickle" in str(cause) else f"it is damaged: {cause}"
        )
        raise InputError(f"{path}: {problem}.") from cause


def pick_array(arrays: dict[str, Array], aliases: Sequence[str], *, may_take_any: bool) -> Array:
    if may_take_any and len(arrays) == 1:
        return next(iter(arrays.values()))
    for alias in aliases:
        if alias in arrays:
            return arrays[alias]
    raise InputError(f'it has no array named "{aliases[0]}"; it has {", ".join(arrays) or "none"}.')


def _read_raw(path: Path, tensor: Tensor) -> Array:
    if tensor.dtype is DType.STRING:
        return np.full(tensor.shape, path.read_bytes(), dtype=object)
    needed = tensor.size * tensor.dtype.numpy.itemsize
    with path.open("rb") as file:
        data = file.read(needed + 1)
    if len(data) != needed:
        size = max(len(data), path.stat().st_size)
        raise InputError(
            f'it has {size:,} bytes, and input "{tensor.name}" is {tensor.type_text}: {needed:,} bytes.'
        )
    return np.frombuffer(data, tensor.dtype.numpy).reshape(tensor.shape)


def _read_image(path: Path, tensor: Tensor, span: tuple[float, float] | None) -> tuple[Array, Notice]:
    try:
        from PIL import Image, ImageOps
    except ImportError as cause:
        raise InputError("reading an image needs Pillow: install the extra [images].") from cause
    plane = tensor.shape[-3:]
    if tensor.rank not in (3, 4) or not {plane[0], plane[2]} & _IMAGE_MODES.keys():
        raise InputError(f'input "{tensor.name}" is {tensor.type_text}, which is not the shape of an image.')
    channels_last = plane[2] in _IMAGE_MODES
    height, width, channels = plane if channels_last else (*plane[1:], plane[0])
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
    except Image.DecompressionBombError as cause:
        raise InputError(str(cause)) from cause
    if upright.mode.startswith("I;16"):  # Pillow would clip these to 8 bits rather than scale them.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    resized = upright.convert(_IMAGE_MODES[channels]).resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(resized).reshape(height, width, channels)
    dtype = tensor.dtype.numpy
    is_integer = dtype.kind in "iu"
    low, high = span or ((-128, 127) if dtype == np.int8 else (0, 255) if is_integer else (0, 1))
    if is_integer and not np.iinfo(dtype).min <= low <= high <= np.iinfo(dtype).max:
        raise InputError(f'the range {low:g},{high:g} does not fit input "{tensor.name}", which is {dtype}.')
    values = low + (pixels if channels_last else pixels.transpose(2, 0, 1)) * ((high - low) / 255)
    scaling = (
        f"{path.name} was resized to {width}x{height} and scaled to {low:g}..{high:g}; --range changes that."
    )
    batch = np.broadcast_to(values.round() if is_integer else values, tensor.shape)
    return batch.astype(dtype), Notice("image_input", scaling)


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As an .npz that loads without pickle: strings become fixed-width bytes."""
    with atomic_writer(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(bytes) if array.dtype == object else array, allow_pickle=False)
