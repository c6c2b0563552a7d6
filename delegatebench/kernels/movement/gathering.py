"""Reading and writing elements at indices that are themselves data."""

import math

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.operands import check_indices, resolve_axis
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op


@kernel(Op.GATHER)
def gather(node: Node, context: Context) -> Invoke:
    options = node.options

    def invoke(table: Array, indices: Array) -> Array:
        axis = resolve_axis(options.axis, table.ndim)
        shared = options.batch_dims + (indices.ndim if options.batch_dims < 0 else 0)
        if not 0 <= shared <= axis or table.shape[:shared] != indices.shape[:shared]:
            raise ValueError(
                f"{list(table.shape)} and {list(indices.shape)} do not share {shared} batch axes"
            )
        check_indices(indices, table.shape[axis])
        shape = (*table.shape[:axis], *indices.shape[shared:], *table.shape[axis + 1 :])
        require_room(shape, table.dtype)
        if not shared:
            return table.take(indices.ravel(), axis).reshape(shape)
        batches = math.prod(table.shape[:shared])
        rows = table.reshape(batches, math.prod(table.shape[shared:axis]), *table.shape[axis:])
        per_batch = indices.reshape(batches, math.prod(indices.shape[shared:]))
        return rows[np.arange(batches)[:, None], :, per_batch].swapaxes(1, 2).reshape(shape)

    return invoke
