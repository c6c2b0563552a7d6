"""Scaled dot-product attention, as a custom op or as a composite."""

from delegatebench.backends.checks import (
    all_outputs,
    dtype_outside,
    each,
    inputs,
    joined,
    shape_outside,
    when,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import ATTENTION, RULES, at

_FORMS = (ATTENTION, Op.STABLEHLO_COMPOSITE)


def _is_attention(node: Node, scope: Scope) -> bool:
    return node.op is Op.CUSTOM or node.options.name == ATTENTION


@RULES.rule(
    "composite.name",
    ops=[Op.STABLEHLO_COMPOSITE],
    requires=f"the composite is {ATTENTION}",
    fix="Its decomposition is offered to the delegate by itself. To join that to its neighbours, "
    "export without marking it as a composite.",
)
def composite_name(node: Node, scope: Scope) -> Violation | None:
    return None if _is_attention(node, scope) else Violation(f"it is {node.options.name or 'unnamed'}")


_OPERANDS = joined(inputs(query=0, key=1, value=2, mask=3), all_outputs)
RULES.rule(
    "attention.type",
    ops=_FORMS,
    requires="the query, the key, the value, the mask and the output are float32",
    fix="Leave attention in float32, with an additive mask.",
    upstream=at("VisitDotAttentionNode"),
)(when(_is_attention, each(_OPERANDS, dtype_outside([DType.FLOAT32]))))


@RULES.rule(
    "attention.shape",
    ops=_FORMS,
    requires="the query, the key and the value have one head size, "
    "and the mask is as long as the key and value",
    fix="Lay tensors out as [batch, sequence, heads, head size], and broadcast the mask to the key's length.",
    upstream=at("VisitDotAttentionNode"),
)
def attention_shape(node: Node, scope: Scope) -> Violation | None:
    if not _is_attention(node, scope):
        return None
    query, key, value = (node.input(position).shape for position in range(3))
    if not query[-1] == key[-1] == value[-1]:
        return Violation(f"head sizes are {query[-1]}, {key[-1]} and {value[-1]}")
    if (mask := node.optional_input(3)) and not mask.shape[-1] == key[1] == value[1]:
        return Violation(f"their lengths are {mask.shape[-1]}, {key[1]} and {value[1]}")
    return None


@RULES.rule(
    "prepare.attention",
    ops=_FORMS,
    requires="the query, the key and the value have rank 4, and the key's heads divide the query's",
    fix="Lay tensors out as [batch, sequence, heads, head size].",
    upstream=at("VisitDotAttentionNode"),
    fails_later=True,
)
def attention_heads(node: Node, scope: Scope) -> Violation | None:
    if not _is_attention(node, scope):
        return None
    if wrong_rank := each(inputs(query=0, key=1, value=2), shape_outside(4, 4))(node, scope):
        return wrong_rank
    queries, keys = node.input(0).shape[2], node.input(1).shape[2]
    return Violation(f"they have {keys} and {queries}") if queries % keys else None
