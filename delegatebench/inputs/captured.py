"""Reading the outputs that a user captured on a device."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.errors import InputError
from delegatebench.inputs.files import pick_array, read_arrays
from delegatebench.model import Array, DType, Tensor


def read_captured(source: Path | Mapping[str, Array], binding: Binding) -> list[Array]:
    """In graph order, and of the model's types."""
    path, arrays = (source, read_arrays(source)) if isinstance(source, Path) else ("actual", source)
    entry, prepared = binding.entry, binding.prepared
    tensors = prepared.model.subgraphs[entry.subgraph.index].outputs
    # A model may itself call its second output "output_1", so one way of naming must hold for them all.
    namings = [
        [f"output_{position}" for position in range(len(tensors))],
        entry.output_names,
        [tensor.name for tensor in tensors],
        *([f"{prefix}{position}" for position in range(len(tensors))] for prefix in ("arr_", "")),
    ]
    keys = max(namings, key=lambda naming: len(arrays.keys() & naming))
    try:
        return [
            _as_output(
                pick_array(arrays, [key], may_take_any=len(tensors) == 1),
                tensor,
                has_fixed_shape=prepared.shape_is_known(entry.subgraph.index, tensor),
            )
            for key, tensor in zip(keys, tensors, strict=True)
        ]
    except InputError as cause:
        raise InputError(f"{path}: {cause}") from cause


def _as_output(value: Array, tensor: Tensor, *, has_fixed_shape: bool) -> Array:
    problem = (
        f'output "{tensor.name}" is {tensor.type_text}, and the file has {value.dtype}{list(value.shape)}.'
    )
    if has_fixed_shape and value.shape != tensor.shape:
        extents = [extent for extent in tensor.shape if extent != 1]
        if value.shape != (tensor.size,) and list(value.squeeze().shape) != extents:
            raise InputError(f"{problem} Capture one inference, with the same input shapes.")
        value = value.reshape(tensor.shape)
    if (value.dtype.kind in "SU") != (tensor.dtype is DType.STRING) or value.dtype.kind not in "SUbiufc":
        raise InputError(problem)
    if tensor.dtype is DType.STRING:
        return (np.char.encode(value) if value.dtype.kind == "U" else value).astype(object)
    if value.dtype.kind == "c" != tensor.dtype.numpy.kind:
        raise InputError(problem)
    with np.errstate(all="ignore"):
        converted = value.astype(tensor.dtype.numpy)
    if converted.dtype.kind in "iub" and not np.array_equal(converted, value):
        raise InputError(f"{problem} Save the values as the model stores them, before dequantizing.")
    return converted
