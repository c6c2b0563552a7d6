"""A data set as the inputs of one model, in real values."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.input_flags import IMAGE_SUFFIXES
from delegatebench.config.schema import InputSpec
from delegatebench.errors import InputError
from delegatebench.inputs.audio import metadata_rate, read_wav
from delegatebench.inputs.checking import extents, fits
from delegatebench.inputs.data.arrays import Rows
from delegatebench.inputs.data.class_lists import ModelClasses
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.labels import read_labels, subfolder_labels
from delegatebench.inputs.feeds import Feed
from delegatebench.inputs.files import blaming, read_arrays
from delegatebench.inputs.images import Normalisation, read_pixels, stated_normalisation, usual_pixel_range
from delegatebench.inputs.keys import Item, pick_input
from delegatebench.inputs.real_values import is_quantized, to_real, to_stored
from delegatebench.inputs.values import refuse_placeholder, sized_input
from delegatebench.model import Array, Tensor
from delegatebench.notices import Notice


class DataFeed(Feed):
    """The data gives every input that the config has no file for. A sample is read when it is asked for."""

    dataset: Dataset

    def __init__(self, dataset: Dataset, binding: Binding) -> None:
        self.dataset, self.binding = dataset, binding
        self._positions = [n for n in range(len(binding.input_tensors)) if n not in binding.given]
        self._tensors = {n: sized_input(binding, n) for n in self._positions}
        self._readings: dict[str, None] = {}
        self._assumed: dict[str, Notice] = {}
        self._sample_rate: int | None = None
        with blaming(dataset.path):
            if not self._positions:
                raise InputError("no input is left for the data: each has its own file. Remove --input.")
            self._rows = self._array_rows()
        self._count = len(dataset.files or next(iter(self._rows.values())))
        if dataset.labels is not None:
            self.labels = read_labels(dataset.labels, self._count, dataset.files, ModelClasses.of(binding))
        elif dataset.files:
            self.labels = subfolder_labels(dataset.files, ModelClasses.of(binding))

    def name(self, index: int) -> str:
        return self.dataset.files[index] if self.dataset.files else f"{self.dataset.path.name}[{index}]"

    @property
    def readings(self) -> list[str]:
        """How the samples that were read so far became inputs."""
        return list(self._readings)

    @property
    def notices(self) -> Iterator[Notice]:
        yield from self.dataset.notices
        yield from self._assumed.values()
        files = self.dataset.files or ()
        loose = next((name for name in files if "/" not in name), None)
        if not self.labels and loose and any("/" in name for name in files):
            yield Notice(
                codes.NO_LABELS, f"The subfolders were not taken as classes, since {loose} is in none."
            )

    def real(self, index: int) -> list[Array]:
        """In graph order."""
        path, files = self.dataset.path, self.dataset.files
        with blaming(path / files[index] if files else f"{path}[{index}]"):
            if files:
                values = self._read_file(path / files[index])
            else:
                values = {n: self._fitted(rows[index], n) for n, rows in self._rows.items()}
        given, tensors = self.binding.given, self.binding.input_tensors
        return [to_real(given[n], tensor) if n in given else values[n] for n, tensor in enumerate(tensors)]

    def stored(self, index: int) -> list[Array]:
        return list(map(to_stored, self.real(index), self.binding.input_tensors))

    def _array_rows(self) -> dict[int, Rows]:
        if not (file := self.dataset.arrays):
            return {}
        rows = {n: file.rows(key) for n, key in self._pick({key: key for key in file.keys}).items()}
        if len(counts := {len(each) for each in rows.values()}) > 1:
            raise InputError(f"its arrays differ in their number of samples: {sorted(counts)}.")
        return rows

    def _pick(self, items: Mapping[str, Item]) -> dict[int, Item]:
        is_only = len(self._positions) == 1
        if not is_only and len(items) == 1:
            names = ", ".join(self.binding.entry.input_names[n] for n in self._positions)
            raise InputError(
                f"it has one input, and the model takes {names}. Use .npz files with these keys, "
                "or fix the other inputs with --input."
            )
        return {n: pick_input(items, self.binding.entry, n, may_take_any=is_only) for n in self._positions}

    def _read_file(self, path: Path) -> dict[int, Array]:
        suffix = path.suffix.lower()
        if suffix in (".npy", ".npz"):
            return {n: self._fitted(value, n) for n, value in self._pick(read_arrays(path)).items()}
        (position,) = self._pick({"": path})
        tensor, spec = self._tensors[position], self.binding.input_specs.get(position, InputSpec())
        read = self._image if suffix in IMAGE_SUFFIXES else self._sound
        return {position: _checked(read(path, tensor, spec), tensor)}

    def _image(self, path: Path, tensor: Tensor, spec: InputSpec) -> Array:
        refuse_placeholder(self.binding, self._positions[0])
        pixels, resizing = read_pixels(path, tensor, spec.resize)
        stated = stated_normalisation(self.binding, self._positions[0])
        low, high = to_real(np.array(spec.range or usual_pixel_range(tensor)), tensor).tolist()
        scaling = stated or Normalisation.onto(low, high)
        self._readings[f"images were {resizing} and {scaling}"] = None
        if not (stated or spec.range):
            name = self.binding.entry.input_names[self._positions[0]]
            self._assumed["image"] = Notice(
                codes.ASSUMED_NORMALISATION,
                f"Neither the config nor the model states a normalisation, so images were {scaling}. If the "
                f"model was trained otherwise, the figures are wrong: set mean and std under inputs.{name}.",
            )
        values = scaling.apply(pixels, tensor)
        return values.round() if tensor.dtype.numpy.kind in "iu" and not is_quantized(tensor) else values

    def _sound(self, path: Path, tensor: Tensor, spec: InputSpec) -> Array:
        sound = read_wav(path, tensor, spec, metadata_rate(self.binding, self._positions[0]))
        self._sample_rate = self._sample_rate or sound.rate
        if sound.rate != self._sample_rate:
            raise InputError(f"it has {sound.rate:,} Hz, and other samples have {self._sample_rate:,}.")
        self._readings.update(dict.fromkeys(f"sounds were {step}" for step in sound.steps))
        return sound.values

    def _fitted(self, value: Array, position: int) -> Array:
        tensor = self._tensors[position]
        value = _reshaped(value.astype(value.dtype.newbyteorder("="), copy=False), tensor)
        if is_quantized(tensor) and value.dtype == tensor.dtype.numpy:
            self._readings[f"{tensor.dtype} arrays were taken as the input's stored values"] = None
            return to_real(value, tensor)
        return _checked(value, tensor)


def with_samples(binding: Binding, dataset: Dataset | None) -> Binding:
    """A binding whose inputs come from the data, wherever they would be generated."""
    if dataset is None:
        return binding
    samples = DataFeed(dataset, binding)
    samples.stored(0)  # Data for another model is refused before anything runs.
    return replace(binding, data=samples)


def _reshaped(value: Array, tensor: Tensor) -> Array:
    """Axes of one may be left out. A sample fills every row of an input whose batch is fixed."""
    found = extents(value.shape)
    if found == extents(tensor.shape):
        return value.reshape(tensor.shape)
    for candidate in (value[np.newaxis], value):
        if fits(candidate, tensor):
            return candidate
    if tensor.rank > 1 and found == extents(tensor.shape[1:]):
        return np.broadcast_to(value.reshape(tensor.shape[1:]), tensor.shape)
    is_transposed = sorted(found) == sorted(extents(tensor.shape))
    hint = "Transpose its axes." if is_transposed else "In one file, the first axis counts the samples."
    raise InputError(
        f'the sample is {list(value.shape)}, and input "{tensor.name}" takes {tensor.type_text}. {hint}'
    )


def _checked(value: Array, tensor: Tensor) -> Array:
    if value.dtype.kind == "f" and value.size and np.isnan(value.max()):
        raise InputError("the sample holds NaN.")
    if is_quantized(tensor) and value.dtype.kind in "biuf":
        return value.astype(np.float32, copy=False)
    return to_stored(value, tensor)
