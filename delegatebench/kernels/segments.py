"""Reductions over rows that share a segment id."""

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

_DTYPES = {DType.FLOAT32, DType.INT32}
_REDUCTIONS: dict[Op, np.ufunc] = {
    Op.UNSORTED_SEGMENT_SUM: np.add,
    Op.UNSORTED_SEGMENT_PROD: np.multiply,
    Op.UNSORTED_SEGMENT_MAX: np.maximum,
    Op.UNSORTED_SEGMENT_MIN: np.minimum,
}


def _reduce(reduction: np.ufunc, initial: object, data: Array, ids: Array, count: int) -> Array:
    if data.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"segment ids of shape {list(ids.shape)} do not fit data {list(data.shape)}")
    if (highest := ids.max(initial=-1)) >= count:
        raise IndexError(f"segment id {highest} is out of range for {count} segments")
    shape = (count, *data.shape[ids.ndim :])
    require_room(shape, data.dtype)
    result = np.full(shape, initial, data.dtype)
    kept = ids >= 0
    reduction.at(result, ids[kept], data[kept])
    return result


@kernel(*_REDUCTIONS, dtypes=_DTYPES)
def unsorted_segment(node: Node, context: Context) -> Invoke:
    reduction, dtype = _REDUCTIONS[node.op], node.input(0).dtype.numpy
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    extremes: dict[np.ufunc, object] = {np.maximum: limits.min, np.minimum: limits.max}
    initial = extremes.get(reduction, reduction.identity)
    return lambda data, ids, count: _reduce(reduction, initial, data, ids, count.item())


@kernel(Op.SEGMENT_SUM, dtypes=_DTYPES)
def segment_sum(node: Node, context: Context) -> Invoke:
    def invoke(data: Array, ids: Array) -> Array:
        if (falls := np.flatnonzero(np.diff(ids, prepend=0) < 0)).size:
            raise ValueError(
                f"segment ids must rise from 0, but found {ids[falls[0]]} at position {falls[0]}"
            )
        return _reduce(np.add, 0, data, ids, int(ids.max(initial=-1)) + 1)

    return invoke
