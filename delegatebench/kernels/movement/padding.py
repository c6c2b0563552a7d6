"""Adding elements around, or between, a tensor's own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.layout import per_layout
from delegatebench.kernels.movement.operands import blank, derived, filled, integers
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op

Margins = list[list[int]]  # Before and after, for each axis.

_MIRROR_MODES = ("reflect", "symmetric")
_FILLED_WHOLE_BELOW = 16384  # Elements. One fill of so few is quicker than one for each margin.


def margins_of(operand: Array) -> Margins:
    if (operand < 0).any():
        raise ValueError(f"the margins {operand.tolist()} must not be negative")
    margins: Margins = operand.astype(np.int64).reshape(-1, 2).tolist()
    return margins


def _padded_shape(x: Array, margins: Margins) -> list[int]:
    if len(margins) != x.ndim:
        raise ValueError(f"it pads {len(margins)} dimensions, but the input has {x.ndim}")
    return [before + extent + after for extent, (before, after) in zip(x.shape, margins, strict=True)]


def _plan_padding(margins: Margins, value: Any, like: Array) -> Callable[[Array], Array]:
    shape = _padded_shape(like, margins)
    require_room(shape, like.dtype)
    spans = [slice(before, before + extent) for extent, (before, _) in zip(like.shape, margins, strict=True)]
    inside: Any = (*spans, ...)
    blanks: list[Any] = [...]
    if like.size >= _FILLED_WHOLE_BELOW:
        blanks = [
            (*[slice(None)] * axis, part)
            for axis, span in enumerate(spans)
            for part in (slice(0, span.start), slice(span.stop, shape[axis]))
            if part.start < part.stop
        ]
    filling = np.full((), value, like.dtype)

    def run(x: Array) -> Array:
        result = np.empty_like(x, shape=shape)  # In the input's memory order, which its neighbours share.
        for part in blanks:
            result[part] = filling
        result[inside] = x
        return result

    return run


def padded(x: Array, margins: Margins, value: object) -> Array:
    return _plan_padding(margins, value, x)(x)


@kernel(Op.PAD, Op.PADV2)
def pad(node: Node, context: Context) -> Invoke:
    margins, zero = derived(context, margins_of, node.input(1)), blank(node.output)
    if context.is_constant(node.input(1)) and node.optional_input(2) is None:
        run = per_layout(partial(_plan_padding, margins(), zero))
        return lambda x, *constants: run(x)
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
