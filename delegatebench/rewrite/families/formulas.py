"""Float functions, in terms of simpler ones."""

import math
from collections.abc import Callable
from functools import reduce

from delegatebench.model import Node, Op, Tensor
from delegatebench.rewrite import fp16
from delegatebench.rewrite.declaration import Exactness, rewrite
from delegatebench.rewrite.draft import Draft, recognise_float
from delegatebench.rewrite.preconditions import require

# The normal distribution's logit is x times this polynomial in x², highest power first. The fit minimizes
# GELU's largest error, which is under 1e-7, and keeps the polynomial positive for every x.
_NORMAL_LOGIT = (
    3.61123396e-09,
    -2.66892869e-07,
    7.93821973e-06,
    -1.10480323e-04,
    -6.6259968e-05,
    0.072668567,
    1.59576843,
)
_GELU_REACH = 6  # Beyond it, GELU is 0 or x to within 1e-8.
_GELU_UNIT = 16  # x² is divided by it, so that fp16 holds every coefficient.
_TANH_GELU_LOGIT = (2 * math.sqrt(2 / math.pi) * 0.044715, 2 * math.sqrt(2 / math.pi))


def _formula(
    op: Op, replacement: str, exactness: Exactness, build: Callable[[Tensor, Node, Draft], Tensor]
) -> None:
    @rewrite(
        f"formula.{op.name.lower()}",
        ops=[op],
        pattern=f"Float {op.name}",
        replacement=replacement,
        exactness=exactness,
        any_size=True,
    )
    def replace(node: Node, draft: Draft) -> Tensor:
        recognise_float(node)
        return build(node.input(0), node, draft)


def _square(x: Tensor, draft: Draft) -> Tensor:
    return draft.math(Op.MUL, x, x)


def _gelu(x: Tensor, node: Node, draft: Draft) -> Tensor:
    polynomial = _TANH_GELU_LOGIT if node.options.approximate else _NORMAL_LOGIT
    first, *others = reversed([each * _GELU_UNIT**power for power, each in enumerate(polynomial[::-1])])
    # With the constant first, the builtin kernels pass a NaN on.
    floored = draft.math(Op.MAXIMUM, -_GELU_REACH, x)
    near = draft.math(Op.MINIMUM, _GELU_REACH, floored)
    square = draft.math(Op.MUL, near, draft.math(Op.MUL, near, 1 / _GELU_UNIT))
    total = draft.math(Op.ADD, draft.math(Op.MUL, square, first), others[0])
    for coefficient in others[1:]:
        total = draft.math(Op.ADD, draft.math(Op.MUL, total, square), coefficient)
    return draft.math(Op.MUL, floored, draft.math(Op.LOGISTIC, draft.math(Op.MUL, total, near)))


def _hard_swish(x: Tensor, node: Node, draft: Draft) -> Tensor:
    gate = draft.math(Op.RELU6, draft.math(Op.ADD, x, 3))
    return draft.math(Op.MUL, x, draft.math(Op.MUL, gate, 1 / 6))


def _leaky_relu(x: Tensor, node: Node, draft: Draft) -> Tensor:
    require(fp16.SMALLEST <= node.options.alpha <= 1, "its slope is not between 2^-14 and 1")
    return draft.math(Op.MAXIMUM, x, draft.math(Op.MUL, x, node.options.alpha))


def _power(x: Tensor, node: Node, draft: Draft) -> Tensor:
    exponents = set(draft.value(node.input(1)).ravel().tolist())
    require(exponents in ({2}, {3}, {4}), "the power is not 2, 3 or 4")
    require(draft.shape(x) == draft.shape(node.output), "the exponent is broadcast over its base")
    square = _square(x, draft)
    return square if exponents == {2} else draft.math(Op.MUL, square, x if exponents == {3} else square)


def _sum(x: Tensor, node: Node, draft: Draft) -> Tensor:
    if len(draft.workspace.graph.inputs) > 1:  # ADD would broadcast inputs of sizes that ADD_N refuses.
        draft.require_one_size(node.output)
    return reduce(lambda total, term: draft.math(Op.ADD, total, term), node.present_inputs)


def _log_softmax(x: Tensor, node: Node, draft: Draft) -> Tensor:
    def along_last(op: Op, source: Tensor) -> Tensor:
        output = draft.tensor(source, (*draft.shape(source)[:-1], 1))
        return draft.op(op, [source, draft.integers([source.rank - 1])], output, keep_dims=True)

    require(x.shape[-1] < fp16.LARGEST, "its sum could overflow fp16")
    shifted = draft.math(Op.SUB, x, along_last(Op.REDUCE_MAX, x))
    return draft.math(Op.SUB, shifted, draft.math(Op.LOG, along_last(Op.SUM, draft.math(Op.EXP, shifted))))


_formula(Op.SQUARE, "MUL", "exact", lambda x, node, draft: _square(x, draft))
_formula(Op.NEG, "MUL by -1", "exact", lambda x, node, draft: draft.math(Op.MUL, x, -1))
_formula(Op.LEAKY_RELU, "MAXIMUM of x and its multiple", "exact", _leaky_relu)
_formula(
    Op.RELU_0_TO_1,
    "RELU and MINIMUM",
    "exact",
    lambda x, node, draft: draft.math(Op.RELU, draft.math(Op.MINIMUM, 1, x)),
)
_formula(
    Op.SQUARED_DIFFERENCE,
    "SUB and MUL",
    "exact",
    lambda x, node, draft: _square(draft.math(Op.SUB, x, node.input(1)), draft),
)
_formula(
    Op.RSQRT, "SQRT and DIV", "rounding", lambda x, node, draft: draft.math(Op.DIV, 1, draft.math(Op.SQRT, x))
)
_formula(Op.POW, "MUL, for a power of 2, 3 or 4", "rounding", _power)
_formula(Op.ADD_N, "ADD", "rounding", _sum)
_formula(Op.GELU, "x times the LOGISTIC of a polynomial, with x clamped to ±6 in it", "rounding", _gelu)
_formula(Op.HARD_SWISH, "ADD, RELU6 and MUL", "rounding", _hard_swish)
_formula(Op.LOG_SOFTMAX, "SUB, EXP, SUM and LOG", "rounding", _log_softmax)
