"""The real values that a model says an input has: in its metadata, or by how it quantizes them."""

import numpy as np

from delegatebench.kernels.quantization import integer_limits
from delegatebench.model import Model, Op, Subgraph, Tensor
from delegatebench.model.metadata import TensorMetadata, tensor_metadata

_WHITE = 255
_MOST_OVERHANG = 0.5  # Of a quantized input's own range. Calibration may have seen no pure black or white.


def pixel_metadata(model: Model, subgraph: Subgraph, tensor: Tensor) -> TensorMetadata | None:
    """The input's metadata, if it says how pixels become real values."""
    stated = tensor_metadata(model, subgraph, tensor)
    sizes = {len(stated.mean), len(stated.std)} - {1}
    if not (stated.mean and sizes in (set(), {3}, {4}) and (stated.is_image or tensor.rank == 4)):
        return None
    if not (np.isfinite([*stated.mean, *stated.std]).all() and min(stated.std) > 0):
        return None
    if tensor.dtype.numpy.kind == "f":
        return stated
    if not tensor.scale:
        return None
    # Quantized models often state a mean of 0 and a std of 1, by which they mean stored values.
    (low, high), (least, greatest) = _pixel_range(stated), real_range(tensor)
    slack = _MOST_OVERHANG * (greatest - least)
    return stated if abs(low - least) <= slack and abs(high - greatest) <= slack else None


def metadata_range(model: Model, subgraph: Subgraph, tensor: Tensor) -> tuple[float, float] | None:
    if stated := pixel_metadata(model, subgraph, tensor):
        return _pixel_range(stated)
    found = tensor_metadata(model, subgraph, tensor).value_range
    is_usable = found and tensor.dtype.numpy.kind == "f" and np.isfinite(found).all() and found[0] < found[1]
    return found if is_usable else None


def stated_range(model: Model, subgraph: Subgraph, tensor: Tensor) -> tuple[float, float] | None:
    """Of a float input. A quantized one holds nothing but its range."""
    if tensor.dtype.numpy.kind != "f":
        return None
    forms = (node.output for node in subgraph.consumers(tensor) if node.op is Op.QUANTIZE)
    held = (real_range(form) for form in forms if form.dtype.numpy.kind in "iu" and 0 < form.scale < np.inf)
    return metadata_range(model, subgraph, tensor) or next(held, None)


def _pixel_range(stated: TensorMetadata) -> tuple[float, float]:
    ends = (np.array([[0], [_WHITE]]) - stated.mean) / stated.std
    return float(ends.min()), float(ends.max())


def real_range(tensor: Tensor) -> tuple[float, float]:
    """The lowest and the highest value that a quantized tensor can hold."""
    low, high = integer_limits(tensor.dtype)
    return (low - tensor.zero_point) * tensor.scale, (high - tensor.zero_point) * tensor.scale
