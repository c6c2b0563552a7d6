"""Activations that a converter left as arithmetic."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

from delegatebench.model import Activation, Node, Op, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, recognise_float
from delegatebench.rewrite.preconditions import NotApplicableError, recognise, require

# The coefficient of each product of a power of x and a power of the one TANH or RELU6.
Polynomial: TypeAlias = dict[tuple[int, int], float]

_ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.POW, Op.SQUARE)
_MOST_NODES = 12
_CLOSE = 1e-6  # Coefficients are products of constants that were rounded to float32.
_SLOPE = math.sqrt(2 / math.pi)


def _sum(one: Polynomial, other: Polynomial) -> Polynomial:
    return {powers: one.get(powers, 0) + other.get(powers, 0) for powers in one | other}


def _product(one: Polynomial, other: Polynomial) -> Polynomial:
    result = defaultdict[tuple[int, int], float](float)
    for (a, b), first in one.items():
        for (c, d), second in other.items():
            result[a + c, b + d] += first * second
    return result


def _is_close(one: Polynomial, other: Polynomial) -> bool:
    return all(math.isclose(one.get(n, 0), other.get(n, 0), rel_tol=_CLOSE) for n in one | other)


@dataclass
class _Reading:
    """Some nodes as a formula of x."""

    x: Tensor
    curve: Op
    draft: Draft
    nodes: dict[int, Node] = field(default_factory=dict)
    known: dict[int, Polynomial] = field(default_factory=dict)
    arguments: list[Polynomial] = field(default_factory=list)  # Of the curve.

    def of(self, tensor: Tensor) -> Polynomial:
        if tensor.index == self.x.index:
            return {(1, 0): 1}
        if tensor.size == 1 and self.draft.is_known(tensor):
            return {(0, 0): self.draft.value(tensor).item()}
        if tensor.index not in self.known:
            node = self.draft.producer(tensor, *_ARITHMETIC, self.curve)
            if not node or len(self.nodes) >= _MOST_NODES:
                raise NotApplicableError
            self.nodes[node.index] = node
            self.known[tensor.index] = self._result(node)
        return self.known[tensor.index]

    def _result(self, node: Node) -> Polynomial:
        operands = list(map(self.of, node.present_inputs))
        result = operands[0] if node.op is self.curve else _arithmetic(node.op, operands[0], operands[-1])
        activation = node.options.fields.get("fused_activation_function")
        recognise(not activation or (activation == Activation.RELU6 and self.curve is Op.RELU6))
        if node.op is not self.curve and not activation:
            return result
        self.arguments.append(result)
        return {(0, 1): 1}


def _arithmetic(op: Op, left: Polynomial, right: Polynomial) -> Polynomial:
    if op in (Op.ADD, Op.SUB):
        return _sum(left, right if op is Op.ADD else _product(right, {(0, 0): -1}))
    if op in (Op.MUL, Op.SQUARE):
        return _product(left, right)
    recognise(right.keys() == {(0, 0)} and right[0, 0])
    if op is Op.DIV:
        return _product(left, {(0, 0): 1 / right[0, 0]})
    recognise(right[0, 0] == 3)
    return _product(left, _product(left, left))


def _argument(curve: Op, inner: Polynomial, outer: Polynomial, draft: Draft) -> Tensor:
    """The x of which the node's result is `outer`, where the curve is taken of `inner`."""
    recognise_float(draft.node)
    # x is a factor of the result, so only products stand between them.
    factors = list(draft.node.present_inputs)
    for x in factors:
        if len(factors) < _MOST_NODES and (earlier := draft.producer(x, Op.MUL, Op.DIV)):
            factors += earlier.present_inputs
        reading = _Reading(x, curve, draft)
        with suppress(NotApplicableError):
            recognise(_is_close(reading.of(draft.node.output), outer))
            recognise(len(reading.arguments) == 1 and _is_close(reading.arguments[0], inner))
            break
    else:
        raise NotApplicableError
    parts = [node for node in reading.nodes.values() if node.index != draft.node.index]
    is_private = all(draft.is_private(node.output, reading.nodes) for node in parts)
    require(is_private, "a part of the formula is read elsewhere too")
    draft.absorbed += parts
    return x


@rewrite(
    "activation.hard_swish",
    ops=[Op.MUL, Op.DIV],
    pattern="Float arithmetic that comes to x times RELU6(x + 3) / 6",
    replacement="HARD_SWISH",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def hard_swish(node: Node, draft: Draft) -> Tensor:
    return draft.op(Op.HARD_SWISH, [_argument(Op.RELU6, {(1, 0): 1, (0, 0): 3}, {(1, 1): 1 / 6}, draft)])


@rewrite(
    "activation.gelu",
    ops=[Op.MUL, Op.DIV],
    pattern="Float arithmetic that comes to GELU's approximation by TANH",
    replacement="GELU, with that approximation",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def gelu(node: Node, draft: Draft) -> Tensor:
    x = _argument(Op.TANH, {(1, 0): _SLOPE, (3, 0): 0.044715 * _SLOPE}, {(1, 0): 0.5, (1, 1): 0.5}, draft)
    return draft.op(Op.GELU, [x], approximate=True)
