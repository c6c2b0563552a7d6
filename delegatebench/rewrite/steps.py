"""How far a quantized op in float is from its integer kernel, and whether that can grow."""

import math
from collections.abc import Hashable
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


# A search asks about the same nodes in each of its passes.
_WORST_ERRORS: dict[Hashable, StepError] = {}
_MOST_KEPT = 4096


def worst_error(node: Node, draft: Draft, nudge: float = 0) -> StepError:
    """Of an elementwise 8-bit op or a concatenation, over all its 256 or 65,536 possible inputs.

    The nudge is added to the float result.
    """
    inputs = [tensor.index for tensor in node.present_inputs]
    operands = tuple(map(_arithmetic_of, (*node.present_inputs, node.output)))
    key = node.kind, node.version, node.options, tuple(map(inputs.index, inputs)), operands, nudge
    if (found := _WORST_ERRORS.get(key)) is None:
        if len(_WORST_ERRORS) >= _MOST_KEPT:
            _WORST_ERRORS.clear()
        found = StepError(*(float(np.abs(each).max()) for each in _errors(node, draft, nudge)))
        _WORST_ERRORS[key] = found
    return found


def _arithmetic_of(tensor: Tensor) -> Hashable:
    stored = tensor.quantization
    steps = (stored.scales.tobytes(), stored.zero_points.tobytes()) if stored else None
    return tensor.dtype, steps, _possible_values(tensor).tobytes() if tensor.is_constant else None


def centring_nudge(node: Node, draft: Draft) -> float:
    """What to add to the float result, so that it is as far from a wrong rounding up as from one down."""
    errors, _ = _errors(node, draft, 0)
    return -float(errors.max() + errors.min()) / 2 * node.output.scale


def _errors(node: Node, draft: Draft, nudge: float) -> tuple[Array, Array]:
    """For each possible input, in float32 and in fp16."""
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

    def errors(precision: type[np.floating]) -> Array:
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
            return np.array([math.inf])
        steps = rounded(rounded(result) + rounded(nudge)) / rounded(output.scale) + output.zero_point
        found = np.clip(steps, limits.min, limits.max) - expected
        return np.where(np.isnan(found), math.inf, found)

    with np.errstate(all="ignore"):
        return errors(np.float32), errors(np.float16)


def mean_offset(node: Node, draft: Draft, count: int, factor: float) -> float | None:
    """The b for which floor((sum + b) * factor) in float32 is an 8-bit MEAN's result for every sum."""
    source, output = node.input(0), node.output
    limits, kept = np.iinfo(source.dtype.numpy), np.iinfo(output.dtype.numpy)
    totals = np.arange(limits.min * count, limits.max * count + 1)
    least, rest = np.divmod(totals[:, None], count)
    rows = least.astype(limits.dtype) + (np.arange(count) < rest)  # One with each total.
    axes = draft.integers([1])
    flat = replace(
        node,
        inputs=(replace(source, shape=rows.shape), axes),
        outputs=(replace(output, shape=totals.shape),),
        options=node.options.replace(keep_dims=False),
    )
    (expected,) = draft.computed(flat, {source.index: rows})
    sums, scale = totals - source.zero_point * count, np.float32(factor)
    gaps = expected.astype(int) - output.zero_point - sums * float(scale)
    low, high = gaps[expected > kept.min].max(initial=-1), (gaps[expected < kept.max] + 1).min(initial=2)
    offset = np.float32((low + high) / 2 / scale)
    steps = np.floor((sums.astype(np.float32) + offset) * scale)
    is_exact = np.array_equal(np.clip(steps + output.zero_point, kept.min, kept.max), expected)
    return float(offset) if is_exact else None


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
