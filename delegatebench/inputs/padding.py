"""Generated inputs end as real ones do: sequences are padded, and some samples have rows of zeros."""

import numpy as np

from delegatebench.analysis.input_domains import input_domain
from delegatebench.analysis.sequence_inputs import PaddedValues, paddings
from delegatebench.config.binding import Binding
from delegatebench.inputs.real_values import is_quantized, is_real, to_stored
from delegatebench.model import Array, Shape

_FILLED = (0.25, 0.75)  # The shares of its length that a sequence may fill.
_ZEROS_EVERY = 3  # Samples. The first has none, since it is the one that is timed.
_MOST_CHANNELS = 4
_SHORTEST_WAVEFORM = 256


def padded(binding: Binding, values: list[Array], sample: int) -> list[Array]:
    """Stored or real values, in graph order. An input that has a file or a range is left as it is."""
    if binding.stage:  # A language model's masks and positions are planned.
        return values
    sequences, result = paddings(binding.prepared.model, binding.entry), list(values)
    for position, value in enumerate(values):
        spec = binding.input_specs.get(position)
        if position in binding.given or (spec and spec.range) or not value.size:
            continue
        if position in sequences:
            result[position] = _padded_sequence(binding, position, value, sequences[position], sample)
        elif sample % _ZEROS_EVERY == _ZEROS_EVERY - 1 and is_real(binding.input_tensors[position]):
            result[position] = _with_zero_rows(binding, position, value)
    return result


def mask_positions(binding: Binding) -> set[int]:
    found = paddings(binding.prepared.model, binding.entry)
    return {position for position, padding in found.items() if padding.within is not None}


def with_padded_masks(binding: Binding, values: list[Array], sample: int) -> list[Array] | None:
    """The same sample as a shorter sequence. None if it has no mask, or is padded already."""
    result = list(values)
    for position, padding in paddings(binding.prepared.model, binding.entry).items():
        if padding.within is not None:
            if np.any(values[position] != _like(binding, position, values[position], padding.within)):
                return None
            result[position] = _padded_sequence(binding, position, values[position], padding, sample)
    return result if mask_positions(binding) else None


def _padded_sequence(
    binding: Binding, position: int, value: Array, padding: PaddedValues, sample: int
) -> Array:
    # Seeded without the position, so that a mask and its ids end at the same place.
    rng, length = np.random.default_rng([binding.config.benchmark.seed, sample]), value.shape[-1]
    shares = rng.uniform(*_FILLED, value.shape[0] if value.ndim > 1 else 1)
    ends = np.clip(np.round(shares * length), 1, length - 1).reshape(-1, *[1] * (value.ndim - 1))
    after = _like(binding, position, value, padding.after)
    if padding.within is None and not _may_hold(binding, position, padding.after):
        return value
    within = value if padding.within is None else _like(binding, position, value, padding.within)
    return np.broadcast_to(np.where(np.arange(length) < ends, within, after), value.shape).copy()


def _with_zero_rows(binding: Binding, position: int, value: Array) -> Array:
    """As after a short sequence, in a letterboxed picture, or in the silence that ends a sound."""
    axis = _row_axis(value.shape)
    if axis is None or not _may_hold(binding, position, binding.input_tensors[position].zero_point):
        return value
    value = value.copy()
    np.moveaxis(value, axis, 0)[-max(1, value.shape[axis] // 4) :] = _like(binding, position, value, 0)
    return value


def _row_axis(shape: Shape) -> int | None:
    for least in (_MOST_CHANNELS + 1, 2):
        for axis, extent in enumerate(shape[:-1]):
            if extent >= least:
                return axis
    return -1 if shape and shape[-1] >= _SHORTEST_WAVEFORM else None


def _may_hold(binding: Binding, position: int, stored: float) -> bool:
    model = binding.prepared.model
    graph = model.subgraphs[binding.entry.subgraph.index]
    domain = input_domain(model, graph, graph.inputs[position])
    if domain.low is None or domain.high is None:
        return domain.exact is None
    return domain.low <= stored <= domain.high


def _like(binding: Binding, position: int, value: Array, real: float) -> Array:
    tensor = binding.input_tensors[position]
    is_stored = is_quantized(tensor) and value.dtype.kind != "f"
    return to_stored(np.array(real), tensor) if is_stored else np.array(real).astype(value.dtype)
