"""An image file as a model's input: its size, its layout and its normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from delegatebench.analysis.stated_ranges import pixel_metadata
from delegatebench.config.binding import Binding
from delegatebench.config.schema import InputSpec, Resize
from delegatebench.errors import InputError
from delegatebench.model import Array, DType, Tensor

if TYPE_CHECKING:
    from PIL.Image import Image

WHITE = 255
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_WHITE_OF_16_BITS = 65535
_RESIZED = {"stretch": "resized to", "crop": "resized and centre-cropped to", "pad": "resized and padded to"}


@dataclass(frozen=True)
class Normalisation:
    """A pixel becomes pixel * gain + offset. Each has one value, or one for each channel."""

    gain: Array
    offset: Array
    text: str

    @classmethod
    def onto(cls, low: float, high: float) -> Self:
        return cls(np.array([(high - low) / WHITE]), np.array([low]), f"scaled to {low:.4g}..{high:.4g}")

    @classmethod
    def stated(cls, mean: Sequence[float], std: Sequence[float], origin: str = "") -> Self:
        if len(mean) != len(std) and min(len(mean), len(std)) > 1:
            raise InputError(f"mean has {len(mean)} values, and std has {len(std)}.")
        means, stds = (",".join(f"{value:g}" for value in values) for values in (mean, std))
        text = f"normalised with mean {means} and std {stds}{origin}"
        return cls(1 / np.array(std), -np.divide(mean, std), text)

    def apply(self, pixels: Array, tensor: Tensor) -> Array:
        """To pixels that are laid out as the input is."""
        channels = max(len(self.gain), len(self.offset))
        shape: tuple[int, ...] = ()
        if channels > 1:
            shape = (-1,) if _has_channels_last(tensor) else (-1, 1, 1)
            if (found := pixels.shape[-len(shape)]) != channels:
                raise InputError(f"mean and std are for {channels} channels, and the input has {found}.")
        gain, offset = (values.astype(np.float32).reshape(shape) for values in (self.gain, self.offset))
        normalised: Array = pixels * gain + offset
        return normalised

    def __str__(self) -> str:
        return self.text


def stated_normalisation(binding: Binding, position: int) -> Normalisation | None:
    """The config's mean and std, or else the model's own. None if the config has a range."""
    spec, graph = binding.input_specs.get(position, InputSpec()), binding.entry.subgraph
    if spec.mean or spec.std:
        return Normalisation.stated(spec.mean or (0,), spec.std or (1,))
    if not spec.range and (stated := pixel_metadata(binding.model, graph, graph.inputs[position])):
        return Normalisation.stated(stated.mean, stated.std, ", as the model's metadata states")
    return None


def usual_pixel_range(tensor: Tensor) -> tuple[float, float]:
    """The stored values of black and white, where nothing says otherwise."""
    if tensor.dtype is DType.INT8:
        return -128, 127
    return (0, WHITE) if tensor.dtype.numpy.kind in "iu" else (0, 1)


def read_pixels(path: Path, tensor: Tensor, resize: Resize | None) -> tuple[Array, str]:
    """In the input's shape, with white as 255, and the words for how they were resized."""
    try:
        from PIL import Image, ImageOps
    except ImportError as cause:
        raise InputError("reading an image needs Pillow: install the extra [images].") from cause
    channels_last = _has_channels_last(tensor)
    plane = tensor.shape[-3:]
    height, width, channels = plane if channels_last else (*plane[1:], plane[0])
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
    except (Image.DecompressionBombError, SyntaxError) as cause:  # A damaged PNG is a SyntaxError.
        raise InputError(f"it is not a readable image: {cause}") from cause
    is_deep = upright.mode.startswith(("I", "F"))
    source = _as_floats(upright) if is_deep else upright.convert(_MODES[channels])
    fit = {"crop": ImageOps.fit, "pad": ImageOps.pad}.get(resize or "", Image.Image.resize)
    pixels = np.asarray(fit(source, (width, height), Image.Resampling.BILINEAR))
    if is_deep:
        pixels = np.dstack([pixels, pixels, pixels, np.full_like(pixels, WHITE)][:channels])
    pixels = pixels.reshape(height, width, channels)
    batch = np.broadcast_to(pixels if channels_last else pixels.transpose(2, 0, 1), tensor.shape)
    return batch, f"{_RESIZED[resize or 'stretch']} {width}x{height}"


def _has_channels_last(tensor: Tensor) -> bool:
    if tensor.rank not in (3, 4) or not {tensor.shape[-3], tensor.shape[-1]} & _MODES.keys():
        raise InputError(f'input "{tensor.name}" is {tensor.type_text}, which is not the shape of an image.')
    return tensor.shape[-1] in _MODES


def _as_floats(image: "Image") -> "Image":
    """Pillow would cut a grey image of floats or of 16 bits to 0..255 rather than scale it."""
    from PIL import Image

    values = np.asarray(image).astype(np.float32)
    if image.mode == "F":
        return Image.fromarray(values * WHITE)
    if values.min() < 0 or values.max() > _WHITE_OF_16_BITS:
        raise InputError("its pixels do not fit in 16 bits, so white is unknown. Save the values as .npy.")
    return Image.fromarray(values * np.float32(WHITE / _WHITE_OF_16_BITS))
