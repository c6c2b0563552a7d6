"""Unary and binary ops, SOFTMAX, and the conversions."""

import numpy as np

from delegatebench.backends import checks
from delegatebench.backends.checks import (
    EIGHT_BIT,
    FLOATS,
    all_inputs,
    all_operands,
    beta_not_one,
    each,
    inputs,
    listed,
    shape_outside,
    when,
)
from delegatebench.backends.rules import Fix, Scope, Violation
from delegatebench.backends.substitutes import NOT_SPARSE
from delegatebench.model import DType, Node, Op

from ..ops import ARITHMETIC, BINARY, FLOATS_OR_8_BIT, MAX_RANK, RULES, UNARY, at
from .folding import is_folded, not_static
from .tensors import bad_parameters, is_normal, scale_ratio

ADD_RATIOS = (2**-10, 2**8)
MUL_RATIOS = (2**-16, 2**8)
RESCALE_RATIOS = (2**-8, 2**7)
_RECALIBRATE = "Calibrate with data that gives these tensors realistic ranges, or leave this op in float32."


def _powers(bounds: tuple[float, float]) -> str:
    return " and ".join(f"2^{np.log2(bound):.0f}" for bound in bounds)


def _is_quantized(node: Node) -> bool:
    """Throughout, and per tensor: otherwise another rule has more to say."""
    return node.output.dtype in EIGHT_BIT and all(
        tensor.dtype is node.output.dtype and tensor.quantization and not tensor.quantization.per_channel
        for _, tensor in all_operands(node)
    )


RULES.rule(
    "elementwise.shape",
    ops=[*UNARY, *BINARY],
    requires=f"inputs have rank at most {MAX_RANK} and are not empty",
    fix="Merge adjacent dimensions before this op.",
    upstream=at("VisitUnaryNode, VisitBinaryNode"),
)(when(lambda node, scope: not is_folded(node, scope), each(all_inputs, shape_outside(0, MAX_RANK))))

RULES.rule(
    "arithmetic.one_type",
    ops=ARITHMETIC,
    requires="both inputs and the output have one type",
    fix="Quantize both inputs and the output alike.",
    upstream=at("VisitBinaryNode"),
)(checks.same_dtype(all_operands))


@RULES.rule(
    "add.scale_ratio",
    ops=[Op.ADD, Op.SUB],
    requires=f"each input's scale over the output's is between {_powers(ADD_RATIOS)}",
    fix=_RECALIBRATE,
    upstream=at("CheckTensorsInputOutputScale"),
)
def add_scale_ratio(node: Node, scope: Scope) -> Violation | None:
    for role, tensor in all_inputs(node) if _is_quantized(node) else ():
        ratio = scale_ratio(tensor.scale, node.output.scale)
        if ratio < ADD_RATIOS[0] or ratio >= ADD_RATIOS[1]:
            return Violation(f"it is {ratio:.3g} for {role}")
    return None


@RULES.rule(
    "mul.scale_ratio",
    ops=[Op.MUL],
    requires=f"the product of the inputs' scales over the output's is between {_powers(MUL_RATIOS)}",
    fix=_RECALIBRATE,
    upstream=at("CheckTensorsInputProductOutputScale"),
)
def mul_scale_ratio(node: Node, scope: Scope) -> Violation | None:
    if not _is_quantized(node):
        return None
    ratio = scale_ratio(node.input(0).scale * node.input(1).scale, node.output.scale)
    return Violation(f"it is {ratio:.3g}") if ratio < MUL_RATIOS[0] or ratio >= MUL_RATIOS[1] else None


RULES.rule(
    "prelu.constant_slope",
    ops=[Op.PRELU],
    requires="the slope is constant",
    fix="Freeze the slope, or write max(x, 0) + slope * min(x, 0).",
    upstream=at("VisitBinaryNode"),
)(each(inputs(slope=1), not_static))


@RULES.rule(
    "leaky_relu.alpha",
    ops=[Op.LEAKY_RELU],
    requires="alpha is finite and not zero",
    fix="With an alpha of zero, use RELU.",
    upstream=at("VisitUnaryNode"),
)
def leaky_relu_alpha(node: Node, scope: Scope) -> Violation | None:
    return None if is_normal(abs(node.options.alpha)) else Violation(f"it is {node.options.alpha:g}")


@RULES.rule(
    "leaky_relu.scale_ratio",
    ops=[Op.LEAKY_RELU],
    requires="the input's scale over the output's, and that times alpha, "
    f"are between {_powers(RESCALE_RATIOS)}",
    fix="Use a larger alpha, or leave this op in float32.",
    upstream=at("VisitUnaryNode"),
)
def leaky_relu_scale_ratio(node: Node, scope: Scope) -> Violation | None:
    source, result, alpha = node.input(0), node.output, node.options.alpha
    if not all(t.dtype in EIGHT_BIT and is_normal(abs(t.scale)) for t in (source, result)):
        return None
    low, high = RESCALE_RATIOS
    ratio = scale_ratio(source.scale, result.scale)
    if not low <= ratio <= high:
        return Violation(f"the ratio is {ratio:.3g}", _RECALIBRATE)
    sloped = scale_ratio(ratio * alpha, 1)
    if is_normal(abs(alpha)) and not (low - high <= sloped <= high and abs(sloped) >= low):
        return Violation(f"with alpha {alpha:g} it is {sloped:.3g}")
    return None


RULES.rule(
    "softmax.beta",
    ops=[Op.SOFTMAX],
    requires="beta is 1",
    fix="Multiply the logits by beta first.",
    upstream=at("VisitSoftmaxNode"),
)(beta_not_one)


@RULES.rule(
    "quantize.requantization",
    ops=[Op.QUANTIZE],
    requires=f"requantizing keeps the type, with a ratio of scales between {_powers(RESCALE_RATIOS)}",
    fix=_RECALIBRATE,
    upstream=at("VisitUnaryNode"),
)
def requantization(node: Node, scope: Scope) -> Violation | None:
    source, result = node.input(0), node.output
    if source.dtype not in EIGHT_BIT or result.dtype not in FLOATS_OR_8_BIT:
        return None
    if source.dtype is not result.dtype:
        return Violation(
            f"it converts {source.dtype} to {result.dtype}",
            Fix(
                "Convert with inference_input_type and inference_output_type set to tf.int8.",
                pytorch="Quantize the inputs and outputs to int8, like the rest.",
            ),
        )
    if not _is_quantized(node):
        return None
    ratio = scale_ratio(source.scale, result.scale)
    if not RESCALE_RATIOS[0] <= ratio <= RESCALE_RATIOS[1]:
        return Violation(f"the ratio is {ratio:.3g}")
    return each(all_operands, bad_parameters)(node, scope)


@RULES.rule(
    "dequantize.type",
    ops=[Op.DEQUANTIZE],
    requires=f"it converts {listed(EIGHT_BIT)} to float, or a dense float16 constant to float32",
    fix="Quantize this tensor to int8, or leave it in float32.",
    upstream=at("VisitUnaryNode, Delegate::PrepareOpsToDelegate"),
)
def dequantize_type(node: Node, scope: Scope) -> Violation | None:
    source, result = node.input(0), node.output
    if is_folded(node, scope) or (source.dtype in EIGHT_BIT and result.dtype in FLOATS):
        return None
    origin = "constant" if source.is_constant else "run-time"
    found = f"it converts a {origin} {source.dtype} tensor to {result.dtype}"
    is_fp16_activation = source.dtype is DType.FLOAT16 and not source.is_constant
    return Violation(found, "Keep inputs and activations in float32." if is_fp16_activation else None)


@RULES.rule(
    "densify.constant",
    ops=[Op.DENSIFY],
    requires="it unpacks a sparse float32, float16 or int8 constant to the same type",
    fix=NOT_SPARSE,
    upstream=at("Delegate::PrepareOpsToDelegate"),
)
def densify_constant(node: Node, scope: Scope) -> Violation | None:
    if is_folded(node, scope):
        return None
    source = node.input(0)
    kind = "sparse" if source.is_constant and source.sparsity else "dense or run-time"
    return Violation(f"it turns a {kind} {source.dtype} tensor into {node.output.dtype}")
