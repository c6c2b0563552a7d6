"""Feeds of made-up inputs, for when the user gives no data, or beside it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from delegatebench.analysis.stated_ranges import metadata_range, real_range
from delegatebench.config.binding import Binding
from delegatebench.inputs.feeds import Feed
from delegatebench.inputs.padding import mask_positions, padded
from delegatebench.inputs.real_values import is_real, quantized_form, to_real, to_stored
from delegatebench.inputs.values import generates_inputs, input_values
from delegatebench.model import Array, Tensor

_CONTRASTS = (1, 0.5, 1, 0.25)
_MOST_CHANNELS = 4


class Faded(Feed):
    """Noise drawn towards one of its own values. A trained model may answer all full noise alike."""

    def __init__(self, binding: Binding, contrasts: Sequence[float], first: int = 0) -> None:
        super().__init__(binding, len(contrasts) if generates_inputs(binding) else 0)
        self._contrasts, self._first = contrasts, first

    def stored(self, index: int) -> list[Array]:
        inputs, kept = input_values(self.binding, self._first + index), self._contrasts[index]
        fixed = self.binding.given.keys() | mask_positions(self.binding)
        for position, (tensor, value) in enumerate(zip(self.binding.input_tensors, inputs, strict=True)):
            is_signal = value.dtype.kind == "f" or tensor.scale > 0
            if is_signal and value.size and position not in fixed:
                faded = value * kept + float(value.flat[0]) * (1 - kept)
                inputs[position] = np.asarray(faded).astype(value.dtype)
        return inputs


class Amplified(Feed):
    """Another feed with larger float signals. A model that takes pixels of 0..255 hardly answers -1..1."""

    def __init__(self, feed: Feed, gain: float) -> None:
        super().__init__(feed.binding, len(feed))
        self._feed, self._gain = feed, gain

    def stored(self, index: int) -> list[Array]:
        fixed = self.binding.given.keys() | mask_positions(self.binding)
        return [
            np.asarray(value * self._gain, value.dtype)
            if value.dtype.kind == "f" and n not in fixed
            else value
            for n, value in enumerate(self._feed.stored(index))
        ]


class Spiked(Feed):
    """One sample with these values, such as NaN, somewhere in each float input; none without one."""

    def __init__(self, binding: Binding, spikes: Sequence[float]) -> None:
        has_floats = any(tensor.dtype.numpy.kind == "f" and tensor.size for tensor in binding.input_tensors)
        super().__init__(binding, int(has_floats))
        self._spikes = spikes

    def stored(self, index: int) -> list[Array]:
        inputs, rng = [value.copy() for value in input_values(self.binding)], np.random.default_rng(0)
        for value in inputs:
            if value.dtype.kind == "f" and value.size:
                value.flat[rng.integers(value.size, size=len(self._spikes))] = self._spikes
        return inputs


class Stressed(Feed):
    """What trained models meet and noise lacks. A sample's name says which it has."""

    def __init__(self, binding: Binding) -> None:
        tensors = binding.input_tensors
        self._signals = [
            n for n, each in enumerate(tensors) if is_real(each) and each.size and n not in binding.given
        ]
        has_floats = any(tensors[n].dtype.numpy.kind == "f" for n in self._signals)
        self._names = [*_FOR_ANY_SIGNAL, *(_FOR_FLOATS if has_floats else ())] if self._signals else []
        super().__init__(binding, len(self._names))

    def name(self, index: int) -> str:
        return self._names[index]

    def stored(self, index: int) -> list[Array]:
        inputs, name = input_values(self.binding, index), self._names[index]
        rng = np.random.default_rng([self.binding.config.benchmark.seed, index])
        for position in self._signals:
            tensor = self.binding.input_tensors[position]
            with np.errstate(over="ignore"):
                changed = (_FOR_ANY_SIGNAL | _FOR_FLOATS)[name](to_real(inputs[position], tensor), rng)
            inputs[position] = to_stored(np.asarray(changed, np.float32), tensor)
        return inputs


def _with_zero_rows(values: Array, rng: np.random.Generator) -> Array:
    is_kept = np.arange(values.size // values.shape[-1] if values.ndim else 1) % 3 == 1
    return np.where(is_kept.reshape(*values.shape[:-1], 1) if values.ndim else False, values, 0)


def _scaled(gain: float, values: Array, rng: np.random.Generator) -> Array:
    return values * gain


_Change: TypeAlias = Callable[[Array, np.random.Generator], Array]
_FOR_ANY_SIGNAL: dict[str, _Change] = {
    "rows of zeros": _with_zero_rows,
    "ties": lambda values, rng: rng.choice([values.min(), 0, values.max()], values.shape),
}
_FOR_FLOATS: dict[str, _Change] = {
    **{f"values {gain:g} times as large": partial(_scaled, gain) for gain in (1e-4, 10, 255, 1e4)},
    "-inf": lambda values, rng: np.where(rng.random(values.shape) < 0.2, -np.inf, values),
}


class Calibrated(Feed):
    """Samples that mean the same to two models: in the range that the reference, or else the other, expects.

    White noise at full contrast drives layers far past anything that calibration saw, so the samples also
    have coarse structure, and half have less contrast.
    """

    def __init__(self, reference: Binding, model_forms: Sequence[Tensor | None], count: int) -> None:
        """`model_forms` has the other model's quantized form of each of the reference's inputs."""
        super().__init__(reference, count if generates_inputs(reference) else 1)
        graph, specs = reference.entry.subgraph, reference.input_specs
        self._forms = {
            n: quantized_form(graph, tensor) or other
            for n, (tensor, other) in enumerate(zip(graph.inputs, model_forms, strict=True))
            if is_real(tensor) and n not in reference.given and not (n in specs and specs[n].range)
        }

    def stored(self, index: int) -> list[Array]:
        return list(map(to_stored, self.real(index), self.binding.input_tensors))

    def real(self, index: int) -> list[Array]:
        values = list(map(to_real, input_values(self.binding, index), self.binding.input_tensors))
        graph = self.binding.entry.subgraph
        for position, form in self._forms.items():
            stated = metadata_range(self.binding.model, graph, graph.inputs[position])
            if ends := stated or (form and real_range(form)):
                rng = np.random.default_rng([self.binding.config.benchmark.seed, index, position])
                low, high = ends
                step = form.scale if form and not stated else 0
                centre = 0 if low < -step and high > step else (low + high) / 2
                noise = _structured(values[position].shape, rng) * _CONTRASTS[index % len(_CONTRASTS)]
                reach = np.where(noise < 0, centre - low, high - centre)
                values[position] = np.asarray(centre + noise * reach, np.float32)
        return padded(self.binding, values, index) if generates_inputs(self.binding) else values


def _structured(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """In -1..1: the mean of white noise and of noise that is constant over blocks of two sizes."""
    total = np.asarray(rng.uniform(-1, 1, shape))
    for cells in (3, 9):
        grid = [extent if extent <= _MOST_CHANNELS else min(extent, cells) for extent in shape]
        blocks = np.asarray(rng.uniform(-1, 1, grid))
        for axis, (count, extent) in enumerate(zip(grid, shape, strict=True)):
            blocks = blocks.take(np.arange(extent) * count // max(extent, 1), axis)
        total += blocks
    return total / 3
