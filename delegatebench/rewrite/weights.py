"""Rearranging a layer's weights without unpacking them, so that the file keeps their type."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from delegatebench.model import Array, Op, Quantization, Tensor
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.preconditions import require


def as_stored(weights: Tensor, draft: Draft) -> Tensor:
    unpacking = draft.producer(weights, Op.DEQUANTIZE)
    return unpacking.input(0) if unpacking else weights


def restacked(tensor: Tensor, copies: int, arrange: Callable[[Array], Array], draft: Draft) -> Tensor:
    """Weights or a bias for that many copies of the output channels, stored in the same type."""
    if unpacking := draft.producer(tensor, Op.DEQUANTIZE):
        stored = restacked(unpacking.input(0), copies, arrange, draft)
        return draft.copy(unpacking, [stored], draft.tensor(tensor, stored.shape))
    require(tensor.is_constant, "its weights are computed at run time")
    require(not tensor.sparsity and not tensor.block_quantization, "its weights are sparse or in blocks")
    if (old := tensor.quantization) and old.per_channel:
        require(old.axis == 0 and not old.zero_points.any(), "its weights are not symmetric in each channel")
        tensor = replace(tensor, quantization=Quantization.of(np.tile(old.scales, copies), axis=0))
    result = draft.constant(arrange(tensor.value()), tensor)
    if result.data == tensor.data:  # Only the shape changed, so the file needs them once.
        return draft.workspace.editor.update_tensor(result, data=tensor.data)
    return result
