"""Between real values, which mean the same to every model, and those that one model's tensor stores."""

import numpy as np

from delegatebench.errors import InputError
from delegatebench.kernels.quantization import dequantize, quantize
from delegatebench.model import Array, DType, Op, Subgraph, Tensor


def is_quantized(tensor: Tensor) -> bool:
    return tensor.dtype.numpy.kind in "iu" and 0 < tensor.scale < np.inf


def is_real(tensor: Tensor) -> bool:
    """Whether it holds measures, rather than indices, flags or text."""
    return tensor.dtype.numpy.kind == "f" or is_quantized(tensor)


def quantized_form(graph: Subgraph, tensor: Tensor) -> Tensor | None:
    """The tensor that has an input's or an output's scale: itself, or the one that it converts to or from."""
    producer, readers = graph.producer(tensor), graph.consumers(tensor)
    candidates = [tensor]
    if producer and producer.op is Op.DEQUANTIZE:
        candidates.append(producer.input(0))
    if not producer:
        candidates.extend(node.output for node in readers if node.op is Op.QUANTIZE)
    return next(filter(is_quantized, candidates), None)


def to_real(stored: Array, tensor: Tensor) -> Array:
    return dequantize(stored, tensor) if is_quantized(tensor) else stored


def to_stored(real: Array, tensor: Tensor) -> Array:
    """Values outside a quantized tensor's range saturate. Plain integers must fit as they are."""
    dtype = tensor.dtype.numpy
    if tensor.dtype is DType.STRING and real.dtype.kind in "OSU":
        items = [item.encode() if isinstance(item, str) else item for item in real.ravel().tolist()]
        return np.array(items, dtype=object).reshape(real.shape)
    if tensor.dtype is DType.STRING or real.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        raise InputError(f'input "{tensor.name}" takes {tensor.dtype}; got {real.dtype}.')
    if is_quantized(tensor):
        if real.size and np.isnan(real.max()):
            raise InputError(f'it holds NaN, which the quantized input "{tensor.name}" cannot take.')
        with np.errstate(over="ignore"):  # A mask's lowest float, over a small scale.
            return quantize(real.astype(np.float32, copy=False), tensor)
    with np.errstate(all="ignore"):
        stored = real.astype(dtype, copy=False)
    if dtype.kind in "iub" and not np.array_equal(stored, real):
        misfit = real[stored != real].flat[0]
        raise InputError(f'input "{tensor.name}" takes {tensor.dtype}, which cannot hold {misfit:g}.')
    return stored
