"""FULLY_CONNECTED and BATCH_MATMUL, which odml.runtime_bmm follows."""

from delegatebench.backends import checks
from delegatebench.backends.checks import each, inputs, listed, when
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import FLOATS, MATMULS, MAX_RANK, RULES, SUB_BYTE, at, kind_of
from .operands import data, has_known_types

_INTEGER_WEIGHTS = (DType.INT8, *SUB_BYTE)
_PRODUCTS = (*MATMULS, Op.FULLY_CONNECTED)
_FORMS = (*_PRODUCTS, Op.STABLEHLO_COMPOSITE)
_UPSTREAM = at("dot.cc: IsFullyConnectedSupported, IsBatchMatMulSupported")


def _is_product(node: Node, scope: Scope) -> bool:
    return kind_of(node) in _PRODUCTS


@RULES.rule(
    "matmul.types",
    ops=_FORMS,
    requires=f"a float input has float or {listed(_INTEGER_WEIGHTS)} weights, with a float bias and output, "
    "or an int8 input has such integer weights, an int32 bias and an int8 output (int32 too in a matmul)",
    fix="Quantize to int8 rather than uint8, or keep activations in float.",
    upstream=_UPSTREAM,
)
def types(node: Node, scope: Scope) -> Violation | None:
    if not _is_product(node, scope) or not has_known_types(node):
        return None
    dense = node.op is Op.FULLY_CONNECTED
    source, weights, result = node.input(0).dtype, node.input(1).dtype, node.output.dtype
    bias = node.optional_input(2) if dense else None
    if source is DType.INT8:
        results = (DType.INT8,) if dense else (DType.INT8, DType.INT32)
        fits = weights in _INTEGER_WEIGHTS and result in results and (not bias or bias.dtype is DType.INT32)
    else:
        floats = [source, result, *([bias.dtype] if bias else [])]
        fits = weights in (*FLOATS, *_INTEGER_WEIGHTS) and all(dtype in FLOATS for dtype in floats)
    return None if fits else Violation(checks.dtypes_text(data(node)))


@RULES.rule(
    "batch_matmul.hybrid",
    ops=[Op.BATCH_MATMUL],
    requires="a float input with integer weights sets asymmetric_quantize_inputs",
    fix="Quantize with asymmetric inputs, or use FULLY_CONNECTED for constant weights.",
    upstream=_UPSTREAM,
)
def hybrid(node: Node, scope: Scope) -> Violation | None:
    is_hybrid = node.input(0).dtype in FLOATS and node.input(1).dtype in _INTEGER_WEIGHTS
    return Violation("it is off") if is_hybrid and not node.options.asymmetric_quantize_inputs else None


RULES.rule(
    "matmul.shape",
    ops=_FORMS,
    requires=f"both operands have rank 2 to {MAX_RANK} and are not empty",
    fix="Give a vector a batch dimension of 1.",
    upstream=_UPSTREAM,
)(when(_is_product, each(inputs(left_operand=0, right_operand=1), checks.shape_outside(2, MAX_RANK))))


@RULES.rule(
    "fully_connected.filter_shape",
    ops=[Op.FULLY_CONNECTED],
    requires=f"the filter is a matrix, and the columns of an {listed(SUB_BYTE)} one fill whole bytes",
    fix="Pad the output channels to a multiple of 4, or quantize to int8.",
    upstream=_UPSTREAM,
)
def filter_shape(node: Node, scope: Scope) -> Violation | None:
    filter = node.input(1)
    if filter.rank > 2 or (filter.rank == 2 and filter.shape[0] * filter.dtype.bits % 8):
        return Violation(f"it is {filter.type_text}")
    return None
