"""The same values in another type or layout: CAST, BITCAST and DENSIFY."""

import numpy as np

from delegatebench.errors import ModelError
from delegatebench.kernels.arithmetic import COMPLEX, INTEGERS
from delegatebench.kernels.context import Context
from delegatebench.kernels.quantization import SUB_BYTE, integer_limits
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

_NUMERIC = frozenset(DType) - {DType.STRING, DType.RESOURCE, DType.VARIANT}
_WHOLE = INTEGERS | SUB_BYTE


def _saturating_cast(x: Array, target: DType) -> Array:
    """Towards zero. NaN becomes the largest integer."""
    low, high = integer_limits(target)
    wide = x.astype(np.float64)
    fits = wide < float(high)
    whole = np.where(fits, np.maximum(wide, float(low)), 0).astype(target.numpy)
    return np.where(fits, whole, np.array(high, target.numpy))


@kernel(Op.CAST, dtypes=_NUMERIC, when=lambda node: node.output.dtype in _NUMERIC)
def cast(node: Node, context: Context) -> Invoke:
    source, target = node.input(0).dtype, node.output.dtype
    dtype = target.numpy
    if target in _WHOLE and source not in _WHOLE | {DType.BOOL}:
        return lambda x: _saturating_cast(x.real, target)
    if target in _WHOLE | COMPLEX | {DType.BOOL, DType.FLOAT64}:
        return (lambda x: x.astype(dtype)) if target in COMPLEX else (lambda x: x.real.astype(dtype))
    return lambda x: x.real.astype(np.float32, copy=False).astype(dtype, copy=False)


@kernel(Op.BITCAST, dtypes=_NUMERIC - SUB_BYTE, when=lambda node: node.output.dtype in _NUMERIC - SUB_BYTE)
def bitcast(node: Node, context: Context) -> Invoke:
    """A narrower type adds a last axis, and a wider type consumes it."""
    source, target = node.input(0).dtype.numpy, node.output.dtype.numpy

    def invoke(x: Array) -> Array:
        shape = x.shape
        if source.itemsize > target.itemsize:
            shape = (*shape, source.itemsize // target.itemsize)
        elif source.itemsize < target.itemsize:
            if shape[-1:] != (parts := target.itemsize // source.itemsize,):
                raise ValueError(f"the last axis of shape {list(shape)} must be {parts} to make a {target}")
            shape = shape[:-1]
        return x.ravel().view(target).reshape(shape)

    return invoke


@kernel(Op.DENSIFY)
def densify(node: Node, context: Context) -> Invoke:
    """A sparse constant is expanded as it is read."""
    if not node.input(0).is_constant:
        raise ModelError(f"{node} needs a constant input.")
    return lambda x: x
