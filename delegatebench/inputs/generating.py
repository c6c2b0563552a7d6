"""Random values for one input, within the bounds that let the model run."""

import math

import numpy as np

from delegatebench.analysis.input_domains import input_domain, usual_range
from delegatebench.config.binding import Binding
from delegatebench.config.schema import InputSpec
from delegatebench.errors import InputError
from delegatebench.model import Array, DType, Tensor

_WORDS = (b"the", b"quick", b"model", b"runs", b"on", b"a", b"small", b"device")


def generate(binding: Binding, tensor: Tensor, spec: InputSpec, rng: np.random.Generator) -> Array:
    dtype = tensor.dtype.numpy
    if tensor.dtype is DType.STRING:
        sentences = [b" ".join(rng.choice(_WORDS, 6).tolist()) for _ in range(tensor.size)]
        return np.array(sentences, dtype=object).reshape(tensor.shape)
    if tensor.dtype in (DType.RESOURCE, DType.VARIANT):
        raise InputError(f'input "{tensor.name}" is a {tensor.dtype}, which cannot be fed from outside.')
    if spec.range:
        low, high = _checked_range(tensor, *spec.range)
    else:
        prepared = binding.prepared.model
        graph = prepared.subgraphs[binding.entry.subgraph.index]
        domain = input_domain(prepared, graph, graph.tensors[tensor.index])
        if domain.exact is not None:
            return np.asarray(domain.exact).astype(dtype).reshape(tensor.shape)
        low, high = usual_range(tensor.dtype)
        if domain.low is not None and domain.high is not None:
            low, high = domain.low, domain.high
        lowest, highest = _type_range(tensor.dtype)
        low, high = max(low, lowest), min(high, highest)
    if dtype.kind in "iub":
        return np.asarray(rng.integers(int(low), int(high), tensor.shape, dtype, endpoint=True))
    values = np.asarray(rng.uniform(low, high, tensor.shape))
    return np.asarray(
        values + 1j * rng.uniform(low, high, tensor.shape) if dtype.kind == "c" else values
    ).astype(dtype)


def _type_range(dtype: DType) -> tuple[float, float]:
    if dtype is DType.BOOL:
        return 0, 1
    if dtype.numpy.kind == "u":
        return 0, 2**dtype.bits - 1
    if dtype.numpy.kind == "i":
        return -(2 ** (dtype.bits - 1)), 2 ** (dtype.bits - 1) - 1
    largest = float(np.finfo(np.float16 if dtype is DType.FLOAT16 else np.float32).max)
    return -largest, largest


def _checked_range(tensor: Tensor, low: float, high: float) -> tuple[float, float]:
    """A range is in stored values, as upstream's is."""
    lowest, highest = _type_range(tensor.dtype)
    is_whole = tensor.dtype.numpy.kind not in "iub" or (low == math.floor(low) and high == math.floor(high))
    if is_whole and lowest <= low and high <= highest:
        return low, high
    hint = ""
    if tensor.scale > 0:
        stored = [
            int(np.clip(round(end / tensor.scale) + tensor.zero_point, lowest, highest))
            for end in (low, high)
        ]
        hint = f" A range is in stored values: if you meant real ones, use {stored[0]},{stored[1]}."
    raise InputError(
        f'the range {low:g},{high:g} does not fit input "{tensor.name}", which is {tensor.dtype} '
        f"({lowest:g} to {highest:g}).{hint}"
    )
