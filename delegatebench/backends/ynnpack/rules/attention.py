"""Scaled dot-product attention, as a custom op or as a composite."""

from delegatebench.backends.checks import dtype_outside, each, listed, quantization_text, rank_outside, when
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import ATTENTIONS, FLOATS, RULES, at, is_quantized, kind_of
from .operands import data, has_known_types

_FORMS = (*ATTENTIONS, Op.STABLEHLO_COMPOSITE)
_UPSTREAM = at("attention.cc: IsSdpaSupported")
# Upstream also names int64, after a check that refuses it.
_EXTRA_INPUTS = {3: (*FLOATS, DType.BOOL, DType.INT32), 4: (DType.INT32,)}


def _is_attention(node: Node, scope: Scope) -> bool:
    return kind_of(node) in ATTENTIONS


RULES.rule(
    "attention.type",
    ops=_FORMS,
    requires=f"the query, the key, the value and the output are {listed(FLOATS)}",
    fix="Leave attention in float when quantizing.",
    upstream=_UPSTREAM,
)(
    when(
        lambda node, scope: _is_attention(node, scope) and has_known_types(node),
        each(data, dtype_outside(FLOATS)),
    )
)

RULES.rule(
    "attention.rank",
    ops=_FORMS,
    requires="the query, the key, the value and the output have rank 4",
    fix="Give them separate batch and head dimensions.",
    upstream=_UPSTREAM,
)(when(_is_attention, each(data, rank_outside(4, 4))))


@RULES.rule(
    "attention.extra_inputs",
    ops=_FORMS,
    requires="a mask is float or bool, and run-time parameters are int32",
    fix="Cast the mask to float32 and the parameters to int32.",
    upstream=_UPSTREAM,
)
def extra_inputs(node: Node, scope: Scope) -> Violation | None:
    for position, dtypes in _EXTRA_INPUTS.items():
        if (tensor := node.optional_input(position)) is None or not _is_attention(node, scope):
            continue
        if tensor.dtype not in dtypes:
            return Violation(f"input {position} is {tensor.dtype}")
        if tensor.dtype is DType.INT32 and is_quantized(tensor) and not tensor.scale:
            return Violation(f"input {position} has {quantization_text(tensor)}")
    return None
