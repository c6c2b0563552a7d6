"""Comparisons and selections, for delegates that have no booleans.

Blending by a mask would turn an unselected Inf or NaN into NaN, so each of these has a narrow pattern.
"""

import math
from collections.abc import Sequence

import numpy as np

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.rewrite import fp16
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, recognise_float, require_no_activation
from delegatebench.rewrite.families.patterns import is_not_negative
from delegatebench.rewrite.preconditions import PreconditionError, recognise, require
from delegatebench.rewrite.sizes.extents import (
    aligned,
)

_SELECTS = (Op.SELECT, Op.SELECT_V2)
_REDUCTIONS = (Op.SUM, Op.MEAN, Op.REDUCE_MAX)
_SUMMARIES = (*VIEWS, *_REDUCTIONS, Op.ABS, Op.SQUARE, Op.SQRT, Op.MUL)
_MOST_SUMMARY_NODES = 6
_ROUNDING = (Op.ROUND, Op.FLOOR, Op.CEIL)
_LARGEST_EXPONENT = 15  # Of a power of two that fp16 holds.


def _is_nonzero(x: Tensor, draft: Draft, *, is_whole: bool = False) -> Tensor:
    """0 for zero, and 1 for anything else. Rounding up needs no constant that fp16 would lose."""
    capped = draft.math(Op.MINIMUM, draft.math(Op.ABS, x), 1)
    if is_whole:
        return capped
    return draft.math(Op.MUL, draft.math(Op.FLOOR, draft.math(Op.MUL, capped, -1)), -1)


def _mask(condition: Tensor, draft: Draft) -> Tensor:
    """An equality with constants, as 1 or 0. In fp16, no other value may round to the constant."""
    test = draft.absorb(condition, Op.EQUAL, Op.NOT_EQUAL)
    constant, x = sorted(test.present_inputs, key=lambda tensor: not draft.is_known(tensor))
    value, is_whole = draft.value(constant), _holds_whole_numbers(x, draft)
    require(x.dtype in (DType.INT32, DType.FLOAT32), "it compares neither int32 nor float32")
    is_small = (np.abs(value.astype(float)) < fp16.WHOLE_NUMBERS).all() and (value == np.round(value)).all()
    is_needed = value.any() or draft.shape(x) != draft.shape(condition)
    if x.dtype is DType.INT32:
        if not is_small:
            x, is_needed = draft.math(Op.SUB, x, constant), False
        x = draft.op(Op.CAST, [x], draft.tensor(x, dtype=DType.FLOAT32))
    else:
        require(not value.any() or (is_whole and is_small), "fp16 could round another value to the constant")
    if is_needed:
        x = draft.math(Op.SUB, x, draft.constant(value.astype(np.float32)))
    differs = _is_nonzero(x, draft, is_whole=is_whole)
    return draft.math(Op.SUB, 1, differs) if test.op is Op.EQUAL else differs


def _holds_whole_numbers(x: Tensor, draft: Draft) -> bool:
    if node := draft.producer(x, Op.CAST, *VIEWS):
        return x.dtype.numpy.kind != "f" or _holds_whole_numbers(node.input(0), draft)
    return x.dtype.numpy.kind != "f" or bool(draft.producer(x, *_ROUNDING))


def _masked(mask: Tensor, constant: Tensor, draft: Draft) -> Tensor:
    """The mask times the constant. One too large for fp16 is made of factors, so 0 never meets Inf."""
    value = draft.value(constant)
    excess = np.where(np.abs(value) > fp16.LARGEST, np.frexp(value)[1] - _LARGEST_EXPONENT, 0)
    if not excess.any():
        return draft.math(Op.MUL, mask, constant)
    is_output = any(tensor.index == draft.node.output.index for tensor in draft.workspace.graph.outputs)
    require(not is_output, "an output would be infinite in fp16")
    squarings = max(0, math.ceil(math.log2(excess.max() / _LARGEST_EXPONENT)))
    exponents = -(-excess // 2**squarings)
    power = draft.math(Op.MUL, mask, draft.constant(np.asarray(2.0**exponents, np.float32)))
    for _ in range(squarings):
        power = draft.math(Op.MUL, power, power)
    rest = np.ldexp(value, -exponents * 2**squarings)
    return draft.math(Op.MUL, power, draft.constant(np.asarray(rest, np.float32)))


@rewrite(
    "mask.cast",
    ops=[Op.CAST],
    pattern="EQUAL or NOT_EQUAL with zero, or of whole numbers with a constant, cast to float",
    replacement="The distance from the constant, capped at 1 and rounded up",
    trigger=Trigger.PATTERN,
    any_size=True,
)
def cast_mask(node: Node, draft: Draft) -> Tensor:
    recognise(node.output.dtype is DType.FLOAT32)
    return _mask(node.input(0), draft)


@rewrite(
    "mask.constants",
    ops=[Op.SELECT_V2],
    pattern="A choice between two finite float constants",
    replacement="Each times a mask, added",
    trigger=Trigger.PATTERN,
    any_size=True,
)
def select_constants(node: Node, draft: Draft) -> Tensor:
    condition, chosen, other = node.present_inputs
    recognise(node.output.dtype is DType.FLOAT32 and draft.is_known(chosen) and draft.is_known(other))
    require(all(np.isfinite(draft.value(t)).all() for t in (chosen, other)), "a constant is not finite")
    if draft.producer(condition, Op.EQUAL, Op.NOT_EQUAL):
        mask = _mask(condition, draft)
    else:
        mask = draft.op(Op.CAST, [condition], draft.tensor(condition, dtype=DType.FLOAT32))
    return draft.math(
        Op.ADD, _masked(mask, chosen, draft), _masked(draft.math(Op.SUB, 1, mask), other, draft)
    )


@rewrite(
    "mask.division",
    ops=_SELECTS,
    pattern="x divided by its own sum, norm or maximum, and 0 where that is 0",
    replacement="x times a mask, over a denominator that is never 0",
    trigger=Trigger.PATTERN,
    any_size=True,
)
def guarded_division(node: Node, draft: Draft) -> Tensor:
    test, division = draft.absorb(node.input(0), Op.EQUAL), draft.absorb(node.input(2), Op.DIV)
    (x, denominator), zeros = division.present_inputs, (test.input(1), node.input(1))
    recognise(test.input(0).index == denominator.index)
    recognise_float(division)
    require_no_activation(division)
    require(
        not any(draft.value(tensor).any() for tensor in zeros),
        "it tests for, or returns, another value than 0",
    )
    _require_elementwise(node, draft)
    require(
        all(tensor.size == 1 for tensor in zeros) or not draft.is_open, "its zeros have a shape of their own"
    )
    _require_finite_where_zero(denominator, x, draft)
    mask = _is_nonzero(denominator, draft)
    return draft.math(
        Op.DIV, draft.math(Op.MUL, x, mask), draft.math(Op.ADD, denominator, draft.math(Op.SUB, 1, mask))
    )


def _require_elementwise(select: Node, draft: Draft) -> None:
    is_alike = draft.shape(select.input(0)) == draft.shape(select.output)
    require(select.op is Op.SELECT_V2 or is_alike, "its condition chooses whole rows")


def _require_finite_where_zero(summary: Tensor, x: Tensor, draft: Draft) -> None:
    """An infinity in x must keep its own summary from being 0, since the mask would turn it into NaN."""
    chain, source = list[Node](), summary
    while source.index != x.index:
        node = draft.producer(source, *_SUMMARIES)
        if not node or len(chain) == _MOST_SUMMARY_NODES:
            raise PreconditionError("the denominator is no sum, norm or maximum of the numerator")
        chain.append(node)
        source = node.input(0)
    reductions = [node for node in chain if node.op in _REDUCTIONS]
    for node in chain:
        require_no_activation(node)
    require(_lines_up(summary, reductions[::-1], x, draft), "a value is divided by the sum of other values")
    for source in (node.input(0) for node in reductions if node.op is Op.REDUCE_MAX):
        is_safe = is_not_negative(source, draft) or _is_above_its_minimum(source, draft)
        require(is_safe, "a maximum can be 0 beside a value of -inf")


def _lines_up(summary: Tensor, reductions: Sequence[Node], x: Tensor, draft: Draft) -> bool:
    """Whether broadcasting the summary over x gives each value the result that it is part of."""
    kept = draft.shape(x)
    for node in reductions:
        if draft.shape(node.input(0)) != kept:
            return False
        axes = {axis % x.rank for axis in draft.value(node.input(1)).ravel().tolist()}
        kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(kept))
    return aligned([draft.shape(summary), kept])[0] == kept


def _is_above_its_minimum(tensor: Tensor, draft: Draft) -> bool:
    """Whether it is x - min(x), as in scaling to the range from 0 to 1."""
    if not (difference := draft.producer(tensor, Op.SUB)):
        return False
    x, least = difference.present_inputs
    view = draft.producer(least, *VIEWS)
    minimum = draft.producer(view.input(0) if view else least, Op.REDUCE_MIN)
    return bool(minimum and minimum.input(0).index == x.index and _lines_up(least, [minimum], x, draft))


@rewrite(
    "mask.negative_index",
    ops=_SELECTS,
    pattern="An int32 index, plus a length where it is negative",
    replacement="MINIMUM, MAXIMUM, MUL and SUB",
    trigger=Trigger.PATTERN,
    any_size=True,
)
def negative_index(node: Node, draft: Draft) -> Tensor:
    test, wrapped, index = (
        draft.absorb(node.input(0), Op.LESS),
        draft.absorb(node.input(1), Op.ADD),
        node.input(2),
    )
    recognise(index.dtype is DType.INT32 and test.input(0).index == wrapped.input(0).index == index.index)
    require(not draft.value(test.input(1)).any(), "the index is compared with another value than 0")
    require_no_activation(wrapped)
    require(draft.shape(node.input(0)) == draft.shape(index), "the comparison broadcasts the index")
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
    require(
        all(t.shape == shape or draft.is_known(t) for t in node.present_inputs),
        "it broadcasts a computed operand",
    )
    inputs = [
        t if t.shape == shape else draft.constant(np.broadcast_to(draft.value(t), shape), t)
        for t in node.present_inputs
    ]
    return draft.op(Op.SELECT, inputs, draft.tensor(node.output))
