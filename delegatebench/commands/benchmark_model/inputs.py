"""Inputs as upstream's tool makes them from its flags."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config, InputSpec
from delegatebench.errors import InputError, UsageError
from delegatebench.inputs.values import bind
from delegatebench.model import Array, DType, Model, Tensor
from delegatebench.model.entry import Entry
from delegatebench.notices import Notice

_HALF = (-0.5, 0.5)
# Upstream's. A type that it gives no range, such as int16, is all zeros.
_RANGES: dict[DType, tuple[float, float]] = {
    **dict.fromkeys((DType.FLOAT32, DType.FLOAT64, DType.COMPLEX64), _HALF),
    **dict.fromkeys((DType.INT32, DType.INT64, DType.UINT32, DType.UINT64), (0, 99)),
    DType.UINT8: (0, 254),
    DType.INT8: (-127, 127),
}
_FIXED_RANGES = {DType.FLOAT16: _HALF, DType.BFLOAT16: _HALF, DType.BOOL: (0, 1)}  # Whatever the flags say.


def upstream_binding(model: Model, config: Config) -> Binding:
    """The flags describe inputs by position, whatever they call them."""
    if config.signature is None and len(model.signatures) > 1:
        keys = ", ".join(signature.key for signature in model.signatures)
        raise UsageError(f"the model has several signatures: {keys}. Choose one with --signature_to_run_for.")
    entry = Entry.of(model, config.signature)
    tensors, layers = entry.subgraph.inputs, list(config.inputs.items())
    if layers and len(layers) != len(tensors):
        names = ",".join(tensor.name for tensor in tensors)
        raise InputError(f"--input_layer needs every input, in order: {names}. It has {len(layers)}.")
    specs, notices = {}, []
    for position, tensor in enumerate(tensors):
        name, spec = layers[position] if layers else (tensor.name, InputSpec())
        if name != tensor.name:
            notices.append(
                Notice(codes.INPUT_NAME, f'Input {position} is "{tensor.name}"; the flags say "{name}".')
            )
        if tensor.has_open_axis and spec.shape is None and not spec.file:
            stored = f'"{tensor.name}" can be resized, and runs at its stored shape, {list(tensor.shape)}'
            notices.append(Notice(codes.OPEN_SHAPE, f"{stored}. Give the real one with --input_layer_shape."))
        key = str(position) if entry.input_position(str(position)) == position else tensor.name
        specs[key] = _spec(tensor, spec)
    binding = bind(model, Config.model_validate(config.to_dict() | {"inputs": specs}))
    given = {
        n: _strings(Path(str(binding.input_specs[n].file)), value)
        if tensors[n].dtype is DType.STRING
        else value
        for n, value in binding.given.items()
    }
    return replace(binding, given=given, notices=(*notices, *binding.notices))


def _spec(tensor: Tensor, given: InputSpec) -> InputSpec:
    if tensor.dtype is DType.STRING:
        return InputSpec(file=given.file)
    if given.shape is not None and len(given.shape) != tensor.rank:
        raise InputError(
            f'--input_layer_shape gives {list(given.shape)} for "{tensor.name}", of rank {tensor.rank}.'
        )
    span = _FIXED_RANGES.get(tensor.dtype) or given.range or _RANGES.get(tensor.dtype, (0, 0))
    shape = given.shape
    if shape is None and tensor.has_open_axis:  # Upstream runs at the stored shape, even a placeholder.
        shape = tensor.shape
    return given if given.file else InputSpec(shape=shape, range=span)


def _strings(path: Path, filled: Array) -> Array:
    """A raw file has a NUL after each string; a .pb file is one string."""
    if path.suffix in (".pb", ".npy", ".npz") or not filled.size:
        return filled
    strings = filled.flat[0].removesuffix(b"\0").split(b"\0")
    if len(strings) != filled.size:
        raise InputError(
            f"{path} has {len(strings)} NUL-separated strings, and the input takes {filled.size}."
        )
    return np.array(strings, dtype=object).reshape(filled.shape)
