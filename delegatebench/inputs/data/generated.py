"""Made-up samples that mean the same to two models, for when the user gives no data."""

from collections.abc import Iterator, Sequence

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.inputs.real_values import is_real, quantized_form, real_range, to_real
from delegatebench.inputs.values import generates_inputs, input_values
from delegatebench.model import Array, Tensor
from delegatebench.notices import Notice

_CONTRASTS = (1, 0.5, 1, 0.25)
_MOST_CHANNELS = 4


class GeneratedSamples:
    """They lie in the range that the reference was calibrated for, or else the model.

    White noise at full contrast drives layers far past anything that calibration saw, so the samples also
    have coarse structure, and half have less contrast.
    """

    labels = None
    readings: Sequence[str] = ()

    def __init__(self, reference: Binding, model_forms: Sequence[Tensor | None], count: int) -> None:
        """`model_forms` has the other model's quantized form of each of the reference's inputs."""
        self.binding, self._count = reference, count if generates_inputs(reference) else 1
        graph, specs = reference.entry.subgraph, reference.input_specs
        self._forms = {
            n: quantized_form(graph, tensor) or other
            for n, (tensor, other) in enumerate(zip(graph.inputs, model_forms, strict=True))
            if is_real(tensor) and n not in reference.given and not (n in specs and specs[n].range)
        }

    def __len__(self) -> int:
        return self._count

    @property
    def notices(self) -> Iterator[Notice]:
        return iter(())

    def name(self, index: int) -> str:
        return f"generated {index}" if generates_inputs(self.binding) else "the given input"

    def real(self, index: int) -> list[Array]:
        values = list(map(to_real, input_values(self.binding, index), self.binding.input_tensors))
        for position, form in self._forms.items():
            if form:
                rng = np.random.default_rng([self.binding.config.benchmark.seed, index, position])
                low, high = real_range(form)
                centre = 0 if low < -form.scale and high > form.scale else (low + high) / 2
                noise = _structured(values[position].shape, rng) * _CONTRASTS[index % len(_CONTRASTS)]
                reach = np.where(noise < 0, centre - low, high - centre)
                values[position] = np.asarray(centre + noise * reach, np.float32)
        return values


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
