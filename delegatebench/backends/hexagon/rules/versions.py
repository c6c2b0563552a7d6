"""Rules on op versions."""

from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.version_ceilings import declare_ceilings, refusal_among
from delegatebench.model import Node, Op

from ..ops import FORMS, RULES, SOURCE
from .layers import dense_keeps_rank
from .movement import strided_slice_masks
from .tensors import data_type, input_count, rank, signed_only

_UPSTREAM = f"{SOURCE}/utils.cc: CheckOpVersion"
MIN_QUANTIZED_VERSION = 2

declare_ceilings(
    RULES,
    {
        ceiling: [op for op, form in FORMS.items() if form.version == ceiling]
        for ceiling in sorted({form.version for form in FORMS.values()})
    },
    fix="Use the op's plain form, without the attribute for which the converter raised the version.",
    unless=[
        data_type,
        rank,
        input_count,
        refusal_among({Op.FULLY_CONNECTED: dense_keeps_rank, Op.STRIDED_SLICE: strided_slice_masks}),
    ],
    upstream=_UPSTREAM,
)


@RULES.rule(
    f"version.at_least_{MIN_QUANTIZED_VERSION}",
    ops=[Op.RELU, Op.RSQRT, Op.SQUARED_DIFFERENCE],
    requires=f"the op's version is at least {MIN_QUANTIZED_VERSION}",
    fix="Convert again with a current converter, which raises the version of the quantized op.",
    upstream=_UPSTREAM,
)
def version_floor(node: Node, scope: Scope) -> Violation | None:
    if node.version >= MIN_QUANTIZED_VERSION or data_type(node, scope):
        return None
    if node.op is not Op.RELU and signed_only(node, scope):
        return None
    return Violation(f"it is version {node.version}")
