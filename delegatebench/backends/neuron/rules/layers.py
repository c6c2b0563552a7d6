"""Rules on convolutions, dense layers, arithmetic, reductions and fused activations."""

import numpy as np

from delegatebench.backends.checks import (
    RELU_FAMILY,
    activation_outside,
    each,
    inputs_at,
    listed,
    not_constant,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import Activation, DType, Node, Op

from ..ops import EXTREMES, POOLS, RULES, SOURCE, WEIGHTED

_UNFUSE = "Apply the activation as an op of its own."


@RULES.rule(
    "uint8.scales",
    ops=WEIGHTED,
    requires="on uint8, the input's scale times the filter's is below the output's",
    fix="Quantize to int8, which has no such limit.",
)
def uint8_scales(node: Node, scope: Scope) -> Violation | None:
    if node.input(0).dtype is not DType.UINT8:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        product = float(np.float32(node.input(0).scale) * np.float32(node.input(1).scale))
    if product < node.output.scale:
        return None
    return Violation(f"it is {product:.9g}, against {node.output.scale:.9g}")


@RULES.rule(
    "conv.bias",
    ops=[Op.CONV_2D],
    requires="the convolution has a bias slot",
    fix="Give the layer a bias, even of zeros.",
)
def conv_bias(node: Node, scope: Scope) -> Violation | None:
    return None if len(node.inputs) == 3 else Violation(f"it has {len(node.inputs)} inputs, not 3")


RULES.rule(
    "activation.none",
    ops=[Op.CONCATENATION, Op.L2_NORMALIZATION],
    requires="no activation is fused",
    fix=_UNFUSE,
)(activation_outside([Activation.NONE]))

RULES.rule(
    "build.activation",
    ops=[*WEIGHTED, *POOLS, Op.L2_POOL_2D, Op.TRANSPOSE_CONV, Op.ADD, Op.DIV, Op.MUL, Op.SUB],
    requires=f"the fused activation is {listed(activation.name for activation in RELU_FAMILY)}, "
    "since Neuron has a code for no other",
    fix=_UNFUSE,
    upstream=f"{SOURCE}/neuron_delegate_kernel.cc: Map",
    fails_later=True,
)(activation_outside(RELU_FAMILY))


@RULES.rule(
    "extreme.scalar",
    ops=EXTREMES,
    requires="a scalar operand is a constant",
    fix="Give the scalar an axis of length 1, as keepdims=True does, or keep it out of float16 quantization.",
)
def scalar_operand(node: Node, scope: Scope) -> Violation | None:
    scalars = [position for position in (0, 1) if node.input(position).rank == 0]
    return each(inputs_at(*scalars), not_constant)(node, scope)


@RULES.rule(
    "select.condition",
    ops=[Op.SELECT],
    requires="the condition has the shape of the values",
    fix="Compute the condition on tensors of the full shape.",
)
def select_condition(node: Node, scope: Scope) -> Violation | None:
    condition, values = node.input(0), node.input(1)
    if condition.shape == values.shape:
        return None
    return Violation(f"it is {condition.type_text}, for {values.type_text}")


@RULES.rule(
    "scalar_index",
    ops=[Op.GATHER, Op.REDUCE_ANY, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.SUM],
    requires="the axes or indices have rank 1 or more",
    fix="Give the axes as a list: axis=[1] rather than axis=1.",
)
def scalar_index(node: Node, scope: Scope) -> Violation | None:
    if node.input(1).rank:
        return None
    return Violation(
        f"input 1 is {node.input(1).type_text}",
        "Gather [i] rather than i, then reshape." if node.op is Op.GATHER else None,
    )
