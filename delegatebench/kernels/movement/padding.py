"""Adding elements around, or between, a tensor's own."""

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.operands import blank, derived, filled, integers, part_of
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op

Margins = list[list[int]]  # Before and after, for each axis.

_MIRROR_MODES = ("reflect", "symmetric")


def margins_of(operand: Array) -> Margins:
    if (operand < 0).any():
        raise ValueError(f"the margins {operand.tolist()} must not be negative")
    margins: Margins = operand.astype(np.int64).reshape(-1, 2).tolist()
    return margins


def _padded_shape(x: Array, margins: Margins) -> list[int]:
    if len(margins) != x.ndim:
        raise ValueError(f"it pads {len(margins)} dimensions, but the input has {x.ndim}")
    return [before + extent + after for extent, (before, after) in zip(x.shape, margins, strict=True)]


def padded(x: Array, margins: Margins, value: object) -> Array:
    shape = _padded_shape(x, margins)
    require_room(shape, x.dtype)
    result = np.full_like(x, value, shape=shape)  # In the input's memory order, which its neighbours share.
    inside = [slice(before, before + extent) for extent, (before, _) in zip(x.shape, margins, strict=True)]
    part_of(result, *inside)[...] = x
    return result


@kernel(Op.PAD, Op.PADV2)
def pad(node: Node, context: Context) -> Invoke:
    margins, zero = derived(context, margins_of, node.input(1)), blank(node.output)
    return lambda x, paddings, value=None: padded(
        x, margins(paddings), zero if value is None else value.item()
    )


@kernel(Op.MIRROR_PAD)
def mirror_pad(node: Node, context: Context) -> Invoke:
    margins_for, mode = derived(context, margins_of, node.input(1)), _MIRROR_MODES[node.options.mode]

    def invoke(x: Array, paddings: Array) -> Array:
        margins = margins_for(paddings)
        require_room(_padded_shape(x, margins), x.dtype)
        for extent, margin in zip(x.shape, margins, strict=True):
            if max(margin) > max(extent - (mode == "reflect"), 0):
                raise IndexError(f"a dimension of {extent} is too short to mirror {max(margin)} elements")
        result: Array = np.pad(x, margins, mode) if x.ndim else x  # type: ignore[call-overload]
        return result

    return invoke


@kernel(Op.DILATE)
def dilate(node: Node, context: Context) -> Invoke:
    def invoke(x: Array, dilations: Array, value: Array) -> Array:
        steps = integers(dilations)
        if min(steps, default=1) < 1:
            raise ValueError(f"the dilations {steps} must be positive")
        shape = [max((extent - 1) * step + 1, 0) for extent, step in zip(x.shape, steps, strict=True)]
        result = filled(shape, value.item(), x.dtype)
        result[tuple(slice(None, None, step) for step in steps)] = x
        return result

    return invoke
