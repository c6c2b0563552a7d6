"""Scaling down the rows whose sum would overflow fp16.

Each row is scaled by its own largest value, and a small one not at all. One factor for all would make
epsilon and quiet rows vanish.
"""

import math

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.rewrite import fp16
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, require_no_activation
from delegatebench.rewrite.preconditions import recognise, require

HEADROOM = 4  # Other inputs give larger values than those that were tried.
_MOST_SHRINKING = 2.0**15  # An infinity stays one, and does not become NaN.


def _recognise_overflow(peak: float) -> None:
    recognise(fp16.LARGEST / HEADROOM < peak < math.inf)


def _divisors(reduction: Node, x: Tensor, power: int, draft: Draft) -> Tensor:
    """For each row, 1 or more, so that the sum of its values to this power is within half of fp16's range."""
    axes = sorted({axis % x.rank for axis in draft.value(reduction.input(1)).ravel().tolist()})
    terms = math.prod(x.shape[axis] for axis in axes)
    bound = 2.0 ** math.floor(math.log2(fp16.LARGEST / 2 / terms) / power)
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(draft.shape(x)))
    operands = [draft.math(Op.ABS, x), draft.integers(axes)]
    largest = draft.op(Op.REDUCE_MAX, operands, draft.tensor(x, shape), keep_dims=True)
    return draft.math(
        Op.MINIMUM, draft.math(Op.MAXIMUM, draft.math(Op.MUL, largest, 1 / bound), 1), _MOST_SHRINKING
    )


def _peak(tensor: Tensor, draft: Draft) -> float:
    return draft.workspace.peaks.get(tensor.index, 0)


def _past_views(tensor: Tensor, draft: Draft) -> Tensor:
    while draft.producer(tensor, *VIEWS):
        tensor = draft.absorb(tensor).input(0)
    return tensor


def _with_constant(node: Node, draft: Draft) -> tuple[Tensor, Tensor]:
    """The operand that is computed, then the one that is a constant."""
    require_no_activation(node)
    computed, constant = sorted(node.present_inputs, key=draft.is_known)
    recognise(draft.is_known(constant) and (node.op is not Op.DIV or constant is node.input(1)))
    return computed, constant


def _reduced(reduction: Node, source: Tensor, like: Tensor, draft: Draft) -> Tensor:
    output = draft.tensor(like)
    draft.add(reduction.op, [source, reduction.input(1)], [output], like=reduction, keep_dims=True)
    return output


def _number(constant: Tensor, draft: Draft) -> float:
    require(constant.size == 1, "its constant differs from row to row")
    return float(draft.value(constant).item())


@rewrite(
    "fp16.variance",
    ops=[Op.RSQRT, Op.SQRT],
    pattern="The root of a variance plus epsilon, in a LayerNorm or RMSNorm whose squares overflow fp16",
    replacement="The same with large rows scaled down, and scaled back after the root",
    exactness="rounding",
    trigger=Trigger.OVERFLOW,
    any_size=True,
)
def scaled_variance(node: Node, draft: Draft) -> Tensor:
    recognise(node.output.dtype is DType.FLOAT32)
    variance, epsilon = _with_constant(draft.absorb(_past_views(node.input(0), draft), Op.ADD), draft)
    total, averaging = (
        _past_views(variance, draft),
        draft.producer(_past_views(variance, draft), Op.MUL, Op.DIV),
    )
    if averaging:
        total, count = _with_constant(draft.absorb(total), draft)
    reduction = draft.absorb(_past_views(total, draft), Op.MEAN, Op.SUM)
    squaring = draft.absorb(reduction.input(0), Op.SQUARE, Op.SQUARED_DIFFERENCE, Op.MUL)
    x, *others = dict.fromkeys(squaring.present_inputs)
    recognise(squaring.op is not Op.MUL or not others)
    require_no_activation(squaring)
    # A GPU may add the terms of a MEAN up before it divides.
    terms = reduction.input(0).size // reduction.output.size if reduction.op is Op.MEAN else 1
    _recognise_overflow(max(_peak(squaring.output, draft), terms * _peak(reduction.output, draft)))
    if squaring.op is Op.SQUARED_DIFFERENCE:
        x = draft.op(Op.SUB, squaring.inputs, draft.tensor(squaring.output))
    divisors = _divisors(reduction, x, 2, draft)
    scaled = draft.op(Op.DIV, [x, divisors], draft.tensor(x))
    result = _reduced(reduction, draft.math(Op.MUL, scaled, scaled), divisors, draft)
    # Epsilon is added before the count is applied, since XNNPACK's fp16 SUM times a constant is wrong.
    share = 1.0
    if averaging:
        require(_number(count, draft) > 0, "the sum is not divided by a count")
        share = _number(count, draft) ** (1 if averaging.op is Op.MUL else -1)
    floor = draft.math(Op.DIV, draft.math(Op.DIV, _number(epsilon, draft) / share, divisors), divisors)
    result = draft.math(Op.ADD, result, floor)
    root = draft.math(
        node.op, draft.math(averaging.op, result, _number(count, draft)) if averaging else result
    )
    result = draft.math(Op.DIV if node.op is Op.RSQRT else Op.MUL, root, divisors)
    return draft.reshape(result, draft.shape(node.output))


@rewrite(
    "fp16.sum",
    ops=[Op.MUL, Op.DIV],
    pattern="A SUM that overflows fp16, and is then scaled down by a constant",
    replacement="The same with large rows scaled down, and scaled back after the constant",
    exactness="rounding",
    trigger=Trigger.OVERFLOW,
    any_size=True,
)
def scaled_sum(node: Node, draft: Draft) -> Tensor:
    recognise(node.output.dtype is DType.FLOAT32)
    total, factor = _with_constant(node, draft)
    reduction = draft.absorb(_past_views(total, draft), Op.SUM)
    _recognise_overflow(_peak(reduction.output, draft))
    require(_peak(node.output, draft) < fp16.LARGEST, "the scaled sum overflows fp16 too")
    x = reduction.input(0)
    divisors = _divisors(reduction, x, 1, draft)
    result = _reduced(reduction, draft.op(Op.DIV, [x, divisors], draft.tensor(x)), divisors, draft)
    result = draft.math(Op.MUL, result, draft.math(node.op, divisors, _number(factor, draft)))
    return draft.reshape(result, draft.shape(node.output))
