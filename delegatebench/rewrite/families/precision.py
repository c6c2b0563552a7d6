"""Scaling by a power of two, so that a sum on the way fits fp16. In float32 that changes nothing."""

import math

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Node, Op, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, is_float, require

FP16_MAX = 65504.0
HEADROOM = 4  # Other inputs give larger values than those that were tried.


def _shrinking(peak: float, power: int = 1) -> float:
    """The factor whose `power` brings the peak well within fp16."""
    require(FP16_MAX / HEADROOM < peak < math.inf)
    return 2.0 ** -math.ceil(math.log2(peak * HEADROOM**2 / FP16_MAX) / power)


def _peak(tensor: Tensor, draft: Draft) -> float:
    return draft.workspace.peaks.get(tensor.index, 0)


def _past_views(tensor: Tensor, draft: Draft) -> Tensor:
    while draft.producer(tensor, *VIEWS):
        tensor = draft.absorb(tensor).input(0)
    return tensor


def _with_constant(node: Node, draft: Draft) -> tuple[Tensor, Tensor]:
    """The operand that is computed, then the one that is a constant."""
    require(not node.options.fused_activation_function)
    computed, constant = sorted(node.present_inputs, key=draft.is_known)
    require(node.op is not Op.DIV or constant is node.input(1))
    return computed, constant


def _reduced(reduction: Node, source: Tensor, draft: Draft) -> Tensor:
    output = draft.tensor(reduction.output)
    draft.add(reduction.op, [source, reduction.input(1)], [output], like=reduction)
    return output


@rewrite(
    "fp16.variance",
    ops=[Op.RSQRT, Op.SQRT],
    pattern="The root of a variance plus epsilon, in a LayerNorm or RMSNorm whose squares overflow fp16",
    replacement="The same on scaled-down values, scaled back after the root",
    exactness="rounding",
    trigger=Trigger.OVERFLOW,
)
def scaled_variance(node: Node, draft: Draft) -> Tensor:
    require(is_float(node))
    variance, epsilon = _with_constant(draft.absorb(_past_views(node.input(0), draft), Op.ADD), draft)
    total, averaging = (
        _past_views(variance, draft),
        draft.producer(_past_views(variance, draft), Op.MUL, Op.DIV),
    )
    if averaging:
        total, count = _with_constant(draft.absorb(total), draft)
    reduction = draft.absorb(_past_views(total, draft), Op.MEAN, Op.SUM)
    squaring = draft.absorb(reduction.input(0), Op.SQUARE, Op.SQUARED_DIFFERENCE, Op.MUL)
    operands = {tensor.index: tensor for tensor in squaring.present_inputs}
    require(
        squaring.op is not Op.MUL or (len(operands) == 1 and not squaring.options.fused_activation_function)
    )
    # A GPU may add the terms of a MEAN up before it divides.
    terms = reduction.input(0).size // reduction.output.size if reduction.op is Op.MEAN else 1
    scale = _shrinking(max(_peak(squaring.output, draft), terms * _peak(reduction.output, draft)), power=2)
    scaled = {index: draft.math(Op.MUL, tensor, scale) for index, tensor in operands.items()}
    result = _reduced(
        reduction, draft.op(squaring.op, [scaled[t.index] for t in squaring.present_inputs]), draft
    )
    if averaging:
        result = draft.math(averaging.op, draft.reshape(result, total.shape), count)
    result = draft.math(
        Op.ADD,
        draft.reshape(result, variance.shape),
        draft.constant(draft.value(epsilon) * scale**2, epsilon),
    )
    root = draft.math(node.op, draft.reshape(result, node.output.shape))
    return draft.math(Op.MUL, root, scale if node.op is Op.RSQRT else 1 / scale)


@rewrite(
    "fp16.sum",
    ops=[Op.MUL, Op.DIV],
    pattern="A SUM that overflows fp16, and is then scaled down by a constant",
    replacement="The SUM of scaled-down values",
    exactness="rounding",
    trigger=Trigger.OVERFLOW,
)
def scaled_sum(node: Node, draft: Draft) -> Tensor:
    require(is_float(node))
    total, factor = _with_constant(node, draft)
    reduction = draft.absorb(_past_views(total, draft), Op.SUM)
    require(_peak(node.output, draft) < FP16_MAX)
    scale = _shrinking(_peak(reduction.output, draft))
    result = draft.reshape(
        _reduced(reduction, draft.math(Op.MUL, reduction.input(0), scale), draft), total.shape
    )
    rest = draft.value(factor) * (1 / scale if node.op is Op.MUL else scale)
    return draft.math(node.op, result, draft.constant(rest, factor))
