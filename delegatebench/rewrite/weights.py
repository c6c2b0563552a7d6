"""Rearranging a layer's weights without unpacking them, so that the file keeps their type."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from delegatebench.model import Array, Node, Op, Quantization, Tensor
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.preconditions import require

_ASYMMETRIC = "its weights are not symmetric in each channel"


def as_stored(weights: Tensor, draft: Draft) -> Tensor:
    unpacking = draft.producer(weights, Op.DEQUANTIZE)
    return unpacking.input(0) if unpacking else weights


def require_own_weights(layer: Node, draft: Draft) -> None:
    """Shared weights would stay in the file, beside the new ones."""
    weights = layer.input(1)
    readers = {each.index for each in (layer, draft.producer(weights)) if each}
    require(
        draft.is_private(weights, readers) and draft.is_private(as_stored(weights, draft), readers),
        "other layers share its weights",
    )


def restacked(tensor: Tensor, copies: int, arrange: Callable[[Array], Array], draft: Draft) -> Tensor:
    """Weights or a bias for that many copies of the output channels, stored in the same type."""

    def tiled(scales: Array, axis: int) -> Array:
        require(axis == 0, _ASYMMETRIC)
        return np.tile(scales, copies)

    return _rearranged(tensor, arrange, tiled, draft)


def selected(tensor: Tensor, positions: Array, axis: int, draft: Draft) -> Tensor:
    """Weights or a bias with only these positions of one axis, stored in the same type."""
    return _rearranged(
        tensor,
        lambda values: values.take(positions, axis),
        lambda scales, along: scales[positions] if along == axis % tensor.rank else scales,
        draft,
    )


def _rearranged(
    tensor: Tensor, arrange: Callable[[Array], Array], rescale: Callable[[Array, int], Array], draft: Draft
) -> Tensor:
    if unpacking := draft.producer(tensor, Op.DEQUANTIZE):
        stored = _rearranged(unpacking.input(0), arrange, rescale, draft)
        return draft.copy(unpacking, [stored], draft.tensor(tensor, stored.shape))
    require(tensor.is_constant, "its weights are computed at run time")
    require(not tensor.sparsity and not tensor.block_quantization, "its weights are sparse or in blocks")
    if (old := tensor.quantization) and old.per_channel:
        require(not old.zero_points.any(), _ASYMMETRIC)
        axis = old.axis if tensor.rank > 1 else 0  # Old converters give a bias the axis of its weights.
        tensor = replace(tensor, quantization=Quantization.of(rescale(old.scales, axis), axis=axis))
    result = draft.constant(arrange(tensor.value()), tensor)
    if result.data == tensor.data:  # Only the shape changed, so the file needs them once.
        return draft.workspace.editor.update_tensor(result, data=tensor.data)
    return result
