"""Vela's reasons, sorted into rules that have a fix. Vela gives a node's first reason only."""

import re

from delegatebench.backends import name_of
from delegatebench.backends.checks import FIXED_SHAPES, FLOATS, all_operands, dtype_outside, each
from delegatebench.backends.rules import ConverterFix, Fix, Rule, Scope, Verdict, Violation
from delegatebench.backends.substitutes import QUANTIZE_FULLY, substitute_among
from delegatebench.model import DType, Node, Op

_REPORT = "`vela --supported-ops-report` writes out every limit."
# Of the ops that advice may offer in another's place, those that every Ethos-U has.
_substitute = substitute_among(
    (
        *(Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.MAXIMUM, Op.MINIMUM, Op.RSQRT, Op.LOG, Op.LOGISTIC, Op.SOFTMAX),
        *(Op.RESHAPE, Op.CONCATENATION, Op.SPLIT, Op.SLICE, Op.PAD, Op.SUM, Op.RESIZE_BILINEAR),
        *(Op.CONV_2D, Op.TRANSPOSE_CONV, Op.FULLY_CONNECTED, Op.AVERAGE_POOL_2D),
    )
)
_INTEGER_INPUT = Fix(
    "Convert with inference_input_type=tf.int8, and quantize in the app.",
    pytorch="Quantize the INPUT op too in ai-edge-quantizer's recipe, and quantize in the app.",
)
_ON_INDICES = (
    "If this is shape arithmetic, convert with fixed input shapes so that it folds away; "
    "otherwise work on the indices in the app."
)
_FLOATING = each(all_operands, dtype_outside(set(DType) - set(FLOATS)), lambda tensor, scope: QUANTIZE_FULLY)


def _rule(name: str, requires: str, fix: str, upstream: str = "Vela's check of supported operators") -> Rule:
    return Rule(f"{name_of(__name__)}.{name}", requires, fix, upstream)


OP = _rule(
    "op", "the NPU implements the op", "Express it with ops that the NPU has. The Ethos-U85 has the most."
)
TYPE = _rule("type", "the NPU has the types of its tensors", "Keep its activations in int8 or int16.")
OTHER = _rule("other", "the node is within Vela's limits for its op", f"Change the layer to fit. {_REPORT}")
UNEXPLAINED = _rule(
    "unexplained",
    "Vela can schedule the node on the NPU",
    "Run vela on the file with --show-cpu-operations and --verbose-graph to see why.",
    "none: seen in Vela's output",
)
REMOVED = _rule(
    "removed",
    "the node is still in the compiled model",
    "None needed: it runs neither on the NPU nor on the CPU.",
    "none: seen in Vela's output",
)
# By a pattern in the first line of Vela's reason. The first match decides.
_BY_PATTERN = {
    "Unsupported opType": OP,
    "scale-factor": _rule(
        "resize",
        "the NPU has the resize's scale factor",
        "Resize by 2, 4 or 8 in both directions, in several steps if need be. "
        "Bilinear with half-pixel centres goes by 2 only.",
    ),
    "kernel stride|stride combination|stride out of range": _rule(
        "stride", "the NPU has the stride", "Use strides of 1 to 3, followed by a pool if you need more."
    ),
    "shapeless|[Dd]ynamic non-batch": _rule("shape.static", "every tensor has a fixed shape", FIXED_SHAPES),
    "per-axis": _rule(
        "quantization.per_tensor", "its tensors have one scale each", "Quantize this layer per tensor."
    ),
    "quantization|zeroPoint": _rule(
        "quantization",
        "its tensors have scales and zero points that the NPU can apply",
        "Quantize the whole model with the converter, and do not edit its scales afterwards.",
    ),
    "non-constant|[Cc]onstant": _rule(
        "constant",
        "its weights, bias and parameters are constant",
        "Freeze the weights, and convert with fixed input shapes so that parameters fold into constants.",
    ),
    "[Dd]ataType|IFM type|with type|precision|datatype": TYPE,
    "Only last axis|argmax": _rule(
        "arg_max",
        "ARG_MAX is along the last axis, of at most 127 values",
        "Transpose the axis to the end and split it if it is longer, or do it in the app.",
    ),
    "[Rr]educ": _rule(
        "reduction", "the reduction is within the NPU's sizes", "Reduce in several steps, one axis at a time."
    ),
}
RULES = (*_BY_PATTERN.values(), OTHER, UNEXPLAINED, REMOVED)


def rule_for(reason: str) -> Rule:
    """`reason` must not hold the model's own names yet: a tensor may well be called strided_slice."""
    if not reason:
        return UNEXPLAINED
    found = reason.splitlines()[0]
    return next((rule for pattern, rule in _BY_PATTERN.items() if re.search(pattern, found)), OTHER)


def verdict_from(rule: Rule, reason: str, node: Node, scope: Scope) -> Verdict:
    """For a node that stays on the CPU. `reason` is what Vela found, and then the limit that it applied."""
    if rule is UNEXPLAINED:
        found = Violation("Vela left it on the CPU, and logged no reason")
        return Verdict((UNEXPLAINED.reason(found),), undecided=True)
    found_text, *limit = (line.strip(" .-") for line in reason.splitlines())
    if rule is OP:
        violation = Violation(f"Vela has no {node.label} for it", _substitute(node, scope))
    elif rule is OTHER:
        violation = Violation(f"Vela says: {'. '.join([found_text, *limit])}")
    else:
        violation = Violation(f"Vela says: {found_text}", _type_fix(node, scope) if rule is TYPE else None)
    reasons = [rule.reason(violation, scope.model)]
    # Mending what Vela found first would only lead to this.
    if rule not in (OP, TYPE) and (floating := _FLOATING(node, scope)):
        reasons.append(TYPE.reason(floating, scope.model))
    return Verdict(
        tuple(reasons),
        lacks_op=rule is OP,
        one_converter_fix=isinstance(violation.fix, ConverterFix),
    )


def removed() -> Verdict:
    return Verdict((REMOVED.reason(Violation("Vela folds it away")),))


def _type_fix(node: Node, scope: Scope) -> str | None:
    if node.op is Op.QUANTIZE and node.input(0) in scope.subgraph.inputs:
        return _INTEGER_INPUT
    if _FLOATING(node, scope):
        return QUANTIZE_FULLY
    return _ON_INDICES if any(tensor.dtype in (DType.INT32, DType.INT64) for tensor in node.outputs) else None
