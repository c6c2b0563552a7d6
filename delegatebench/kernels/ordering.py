"""Ops that sort or search: TOPK_V2, UNIQUE and BUCKETIZE."""

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op


def _smallest(keys: Array, count: int) -> Array:
    """Each row's `count` smallest keys' columns, in stable order. Sorts only those that can qualify."""
    bound = np.partition(keys, count - 1, axis=1)[:, count - 1, None]
    rows, columns = np.nonzero(~(keys > bound))
    ranked = columns[np.lexsort((keys[rows, columns], rows))]
    smallest: Array = ranked[np.searchsorted(rows, np.arange(len(keys)))[:, None] + np.arange(count)]
    return smallest


@kernel(Op.TOPK_V2)
def top_k(node: Node, context: Context) -> Invoke:
    index_dtype = node.outputs[1].dtype.numpy

    def invoke(values: Array, k: Array) -> tuple[Array, Array]:
        count, width = k.item(), values.shape[-1]
        if not 0 <= count <= width:
            raise ValueError(f"k is {count}, but the last dimension has {width} elements")
        if not count:
            return values[..., :0], np.empty((*values.shape[:-1], 0), index_dtype)
        keys = ~values if values.dtype.kind in "iu" else -values  # Negation would wrap an integer.
        indices = _smallest(keys.reshape(-1, width), count).reshape(*values.shape[:-1], count)
        return np.take_along_axis(values, indices, -1), indices.astype(index_dtype)

    return invoke


@kernel(Op.UNIQUE)
def unique(node: Node, context: Context) -> Invoke:
    index_dtype = node.outputs[1].dtype.numpy

    def invoke(values: Array) -> tuple[Array, Array]:
        _, first_seen, sorted_position = np.unique(values, return_index=True, return_inverse=True)
        position = np.argsort(np.argsort(first_seen))[sorted_position]
        return values[np.sort(first_seen)], position.astype(index_dtype)

    return invoke


@kernel(Op.BUCKETIZE)
def bucketize(node: Node, context: Context) -> Invoke:
    boundaries = np.array(node.options.boundaries or (), np.float32)
    compared_as = np.promote_types(node.input(0).dtype.numpy, np.float32)
    if node.input(0).dtype.numpy.kind == "i":  # C compares an integer with a float as float32.
        compared_as = boundaries.dtype
    return lambda x: np.asarray(np.searchsorted(boundaries, x.astype(compared_as), side="right"), np.int32)
