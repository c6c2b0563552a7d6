"""Inputs and outputs as benchmark_model's raw files."""

import math
from collections.abc import Sequence

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.config.schema import InputSpec
from delegatebench.inputs.calls import is_stateful
from delegatebench.model import Array, DType, Tensor
from delegatebench.targets.benchmark_binary.program import BenchmarkBinary
from delegatebench.targets.devices.shell import Payload
from delegatebench.targets.devices.workspace import payload_of
from delegatebench.upstream.input_layers import layer_flags


def why_no_inputs(program: BenchmarkBinary, binding: Binding) -> str | None:
    tensors = binding.input_tensors
    if program.is_litert:
        return f"{program.name} has no flag for files of inputs or outputs."
    if [tensor.shape for tensor in tensors] == [()]:
        return f"{program.name}'s flags cannot describe a lone scalar input."
    if odd := next((t for t in tensors if not _is_raw(t) and t.dtype is not DType.STRING), None):
        return f'{program.name} cannot read "{odd.name}", a {odd.dtype} tensor, from a file.'
    return None


def why_no_outputs(program: BenchmarkBinary, binding: Binding) -> str | None:
    if why := why_no_inputs(program, binding):
        return why
    if is_stateful(binding):
        return f"{program.name} starts afresh for each input, and the model keeps state between calls."
    if odd := next((tensor for tensor in _outputs(binding) if not _is_raw(tensor)), None):
        return f'{program.name} writes "{odd.name}", a {odd.dtype} tensor, in a form of its own.'
    if binding.prepared.dynamic.get(binding.entry.subgraph.index):
        return (
            f"{program.name} writes outputs without their shapes, and this model finds those only as it runs."
        )
    return None


def input_payloads(inputs: Sequence[Array]) -> list[Payload]:
    contents = (
        b"".join(text + b"\0" for text in v.flat) if v.dtype == object else v.tobytes() for v in inputs
    )
    return [payload_of("input.bin", content) for content in contents]


def input_flags(inputs: Sequence[Array], files: Sequence[str]) -> dict[str, str]:
    """Upstream goes by position, so the names are ours, and hold nothing that its syntax cannot."""
    specs = (
        InputSpec.model_construct(shape=value.shape, file=file)
        for value, file in zip(inputs, files, strict=True)
    )
    return layer_flags({f"input{position}": spec for position, spec in enumerate(specs)})


def range_flags(binding: Binding, inputs: Sequence[Array]) -> dict[str, str]:
    """For a program that draws its own values. An index must stay within its table."""
    ranges = [
        f"{name},{_range_of(finite)}"
        for name, value in zip(binding.entry.input_names, inputs, strict=True)
        if value.dtype.kind in "iuf" and name.isprintable() and not {":", ","} & set(name)
        if (finite := value[np.isfinite(value)]).size
    ]
    return {"input_layer_value_range": ":".join(ranges)} if ranges else {}


def output_bytes(binding: Binding) -> int:
    return sum(math.prod(tensor.shape) * tensor.dtype.numpy.itemsize for tensor in _outputs(binding))


def split_outputs(binding: Binding, data: bytes) -> list[Array]:
    arrays, offset = [], 0
    for tensor in _outputs(binding):
        arrays.append(
            np.frombuffer(data, tensor.dtype.numpy, math.prod(tensor.shape), offset)
            .reshape(tensor.shape)
            .copy()
        )
        offset += arrays[-1].nbytes
    return arrays


def _range_of(values: Array) -> str:
    """It ignores ends that are equal as float32. Integers are cut towards zero, so widen away from that."""
    low, high = np.float32(values.min()), np.float32(values.max())
    if low == high:
        step = np.copysign(max(abs(np.spacing(low)), np.finfo(np.float32).tiny), low)
        low, high = sorted((low, low + step))
    return f"{float(low):.9g},{float(high):.9g}"


def _outputs(binding: Binding) -> Sequence[Tensor]:
    return binding.prepared.model.subgraphs[binding.entry.subgraph.index].outputs


def _is_raw(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    return dtype.numpy.kind != "O" and dtype is not DType.RESOURCE and dtype.bits == 8 * dtype.numpy.itemsize
