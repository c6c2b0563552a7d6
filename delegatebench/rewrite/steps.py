"""How far a quantized op in float is from its integer kernel, and whether that can grow."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from delegatebench.analysis.facts import with_tensors
from delegatebench.analysis.op_groups import PADS, VIEWS
from delegatebench.model import Array, DType, Node, Op, Tensor
from delegatebench.rewrite.draft import Draft

_COPYING = (
    *(*VIEWS, *PADS, Op.TRANSPOSE, Op.SLICE, Op.STRIDED_SLICE, Op.SPLIT, Op.SPLIT_V, Op.UNPACK, Op.PACK),
    *(Op.CONCATENATION, Op.GATHER, Op.TILE, Op.RESIZE_NEAREST_NEIGHBOR, Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH),
    *(Op.MAX_POOL_2D, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.QUANTIZE, Op.DEQUANTIZE),
)
_MOST_STEPS = 2.0**30  # QUANTIZE casts to int32 before it clamps.


class StepError(NamedTuple):
    """In steps of the result, before QUANTIZE rounds."""

    float32: float
    fp16: float


def worst_error(node: Node, draft: Draft) -> StepError:
    """Of an elementwise 8-bit op or a concatenation, over all its 256 or 65,536 possible inputs."""
    operands = list({tensor.index: tensor for tensor in node.present_inputs}.values())
    values = list(map(_possible_values, operands))
    if node.op is Op.CONCATENATION:
        node = replace(node, options=node.options.replace(axis=0))
        size = sum(len(values[operands.index(tensor)]) for tensor in node.present_inputs)
    else:
        values = [grid.ravel() for grid in np.meshgrid(*values)]
        size = len(values[0])
    stored = {tensor.index: value for tensor, value in zip(operands, values, strict=True)}
    shapes = {node.output.index: (size,)} | {index: value.shape for index, value in stored.items()}
    flat = with_tensors(node, lambda tensor: replace(tensor, shape=shapes[tensor.index], data=None))
    in_float = with_tensors(flat, lambda tensor: replace(tensor, dtype=DType.FLOAT32, quantization=None))
    (expected,), output = draft.computed(flat, stored), node.output
    limits = np.iinfo(output.dtype.numpy)

    def error(precision: type[np.floating]) -> float:
        def rounded(value: Array | float) -> Array:
            held = np.asarray(value, precision)
            return np.where(np.abs(held) < np.finfo(precision).tiny, 0, held).astype(np.float32)

        real = {
            tensor.index: rounded(
                (stored[tensor.index].astype(int) - tensor.zero_point) * rounded(tensor.scale)
            )
            for tensor in operands
        }
        (result,) = real.values() if node.op is Op.QUANTIZE else draft.computed(in_float, real)
        if not (np.abs(result) < _MOST_STEPS * output.scale).all():
            return math.inf
        steps = rounded(result) / rounded(output.scale) + output.zero_point
        worst = float(np.abs(np.clip(steps, limits.min, limits.max) - expected).max())
        return math.inf if math.isnan(worst) else worst

    with np.errstate(all="ignore"):
        return StepError(error(np.float32), error(np.float16))


def _possible_values(tensor: Tensor) -> Array:
    limits = np.iinfo(tensor.dtype.numpy)
    every = np.arange(limits.min, limits.max + 1).astype(limits.dtype)
    return np.unique(tensor.value()) if tensor.is_constant else every


def can_grow(node: Node, draft: Draft) -> bool:
    """Whether anything but copies stands between the node's result and the model's outputs."""
    model, index = draft.workspace.model, draft.workspace.graph.index
    if any(index in each.called_subgraphs for graph in model.subgraphs for each in graph.nodes):
        return True
    pending, seen = [tensor for each in (node, *draft.outer) for tensor in each.outputs], set[int]()
    while pending:
        source = pending.pop()
        for reader in draft.readers(source):
            # Where it is rescaled, a step may become several, or add to the next node's own.
            keeps_steps = all(not each.scale or each.scale == source.scale for each in reader.outputs)
            if reader.op not in _COPYING or not keeps_steps:
                return True
            if reader.index not in seen:
                seen.add(reader.index)
                pending += reader.outputs
    return False
