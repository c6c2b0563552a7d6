"""Comparisons and selections, for delegates that have no booleans.

Blending by a mask would turn an unselected Inf or NaN into NaN, so each of these has a narrow pattern.
"""

import numpy as np

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, is_float, require

_HALF_RANGE = 2.0**75  # Twice this takes the smallest float32 past 1.
_SELECTS = (Op.SELECT, Op.SELECT_V2)
_SUMMARIES = (*VIEWS, Op.SUM, Op.MEAN, Op.REDUCE_MAX, Op.ABS, Op.SQUARE, Op.SQRT, Op.MUL)
_MOST_SUMMARY_NODES = 6


def _is_nonzero(x: Tensor, draft: Draft) -> Tensor:
    """0 for zero, and 1 for anything else."""
    size = draft.math(Op.ABS, x)
    return draft.math(Op.MINIMUM, draft.math(Op.MUL, draft.math(Op.MUL, size, _HALF_RANGE), _HALF_RANGE), 1)


def _mask(condition: Tensor, draft: Draft) -> Tensor:
    """An equality with finite constants, as 1 or 0."""
    test = draft.absorb(condition, Op.EQUAL, Op.NOT_EQUAL)
    constant, x = sorted(test.present_inputs, key=lambda tensor: not draft.is_known(tensor))
    if x.dtype is DType.INT32:
        require(np.abs(draft.value(constant)).max() < 1 << 24)  # No other integer then rounds to it.
        constant = draft.constant(draft.value(constant).astype(np.float32))
        x = draft.op(Op.CAST, [x], draft.tensor(x, dtype=DType.FLOAT32))
    require(x.dtype is DType.FLOAT32 and np.isfinite(draft.value(constant)).all())
    differs = _is_nonzero(draft.math(Op.SUB, x, constant), draft)
    return draft.math(Op.SUB, 1, differs) if test.op is Op.EQUAL else differs


@rewrite(
    "mask.cast",
    ops=[Op.CAST],
    pattern="EQUAL or NOT_EQUAL with a constant, cast to float",
    replacement="SUB, ABS, MUL and MINIMUM",
    trigger=Trigger.PATTERN,
    needs_shapes=False,
)
def cast_mask(node: Node, draft: Draft) -> Tensor:
    require(node.output.dtype is DType.FLOAT32)
    return _mask(node.input(0), draft)


@rewrite(
    "mask.constants",
    ops=[Op.SELECT_V2],
    pattern="A choice between two finite float constants",
    replacement="Each times a mask, added",
    trigger=Trigger.PATTERN,
    needs_shapes=False,
)
def select_constants(node: Node, draft: Draft) -> Tensor:
    condition, chosen, other = node.present_inputs
    require(
        node.output.dtype is DType.FLOAT32 and all(np.isfinite(draft.value(t)).all() for t in (chosen, other))
    )
    if draft.producer(condition, Op.EQUAL, Op.NOT_EQUAL):
        mask = _mask(condition, draft)
    else:
        mask = draft.op(Op.CAST, [condition], draft.tensor(condition, dtype=DType.FLOAT32))
    return draft.math(
        Op.ADD, draft.math(Op.MUL, mask, chosen), draft.math(Op.MUL, draft.math(Op.SUB, 1, mask), other)
    )


@rewrite(
    "mask.division",
    ops=_SELECTS,
    pattern="x divided by its own sum, norm or maximum, and 0 where that is 0",
    replacement="x times a mask, over a denominator that is never 0",
    trigger=Trigger.PATTERN,
    needs_shapes=False,
)
def guarded_division(node: Node, draft: Draft) -> Tensor:
    test, division = draft.absorb(node.input(0), Op.EQUAL), draft.absorb(node.input(2), Op.DIV)
    (x, denominator), zeros = division.present_inputs, (test.input(1), node.input(1))
    require(
        is_float(division)
        and test.input(0).index == denominator.index
        and not division.options.fused_activation_function
    )
    require(not any(draft.value(tensor).any() for tensor in zeros))
    require(node.op is Op.SELECT_V2 or node.input(0).shape == node.output.shape)
    require(_summarizes(denominator, x, draft))  # So an Inf in x never meets a denominator of 0.
    mask = _is_nonzero(denominator, draft)
    return draft.math(
        Op.DIV, draft.math(Op.MUL, x, mask), draft.math(Op.ADD, denominator, draft.math(Op.SUB, 1, mask))
    )


def _summarizes(summary: Tensor, x: Tensor, draft: Draft) -> bool:
    for _ in range(_MOST_SUMMARY_NODES):
        if not (node := draft.producer(summary, *_SUMMARIES)):
            return False
        if (summary := node.input(0)).index == x.index:
            return True
    return False


@rewrite(
    "mask.negative_index",
    ops=_SELECTS,
    pattern="An int32 index, plus a length where it is negative",
    replacement="MINIMUM, MAXIMUM, MUL and SUB",
    trigger=Trigger.PATTERN,
    needs_shapes=False,
)
def negative_index(node: Node, draft: Draft) -> Tensor:
    test, wrapped, index = (
        draft.absorb(node.input(0), Op.LESS),
        draft.absorb(node.input(1), Op.ADD),
        node.input(2),
    )
    require(index.dtype is DType.INT32 and test.input(0).index == wrapped.input(0).index == index.index)
    require(not draft.value(test.input(1)).any() and not wrapped.options.fused_activation_function)
    require(node.input(0).shape == index.shape)
    sign = draft.math(Op.MAXIMUM, draft.math(Op.MINIMUM, index, 0), -1)
    return draft.math(Op.SUB, index, draft.math(Op.MUL, sign, wrapped.input(1)))


@rewrite(
    "select.plain",
    ops=[Op.SELECT_V2],
    pattern="SELECT_V2 that broadcasts only constants",
    replacement="SELECT",
)
def plain_select(node: Node, draft: Draft) -> Tensor:
    shape = node.output.shape
    inputs = [
        t if t.shape == shape else draft.constant(np.broadcast_to(draft.value(t), shape), t)
        for t in node.present_inputs
    ]
    return draft.op(Op.SELECT, inputs, draft.tensor(node.output))
