"""Rules on ranks, types and versions, which every op family shares."""

from collections.abc import Iterator

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.backends.checks import EIGHT_BIT, FLOATS, all_operands, each, quantization_text
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.substitutes import NOT_16X8
from delegatebench.backends.tflite_gpu.ops import SELECTS
from delegatebench.backends.tflite_gpu.rules.arity import computed_inputs
from delegatebench.backends.tflite_gpu.rules.tensors import is_in_arena, rank
from delegatebench.backends.version_ceilings import declare_ceilings
from delegatebench.model import DType, Node, Op, OpKind, Tensor

from ..ops import PARSERS, READERS, RULES, VERSION_CEILINGS, WITH_INDICES, adopt, rule

_SIGNED = {DType.INT8, DType.INT16, DType.INT32}
_INTEGERS = {*_SIGNED, DType.UINT8, DType.UINT16, DType.UINT32}
_READ = {*FLOATS, *EIGHT_BIT, DType.BOOL, DType.INT4, DType.INT2}
_WRITTEN = {*FLOATS, *EIGHT_BIT, DType.INT4}
_ON_BFLOAT16 = (
    *(Op.ABS, Op.ADD, Op.ATAN2, Op.CEIL, Op.CONV_2D, Op.COS, Op.DIV, Op.EXP, Op.FLOOR, Op.LOG, Op.LOGISTIC),
    *(Op.MAXIMUM, Op.MINIMUM, Op.MUL, Op.NEG, Op.POW, Op.ROUND, Op.RSQRT, Op.SIGN, Op.SIN, Op.SQRT),
    *(Op.SUB, Op.TANH),
)
_ON_INTEGERS = (
    *(Op.ABS, Op.ADD, Op.ATAN2, Op.COS, Op.DIV, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.MAXIMUM, Op.MINIMUM, Op.MUL),
    *(Op.NEG, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.REDUCE_PROD, Op.RIGHT_SHIFT, Op.SIGN, Op.SIN, Op.SUB, Op.SUM),
    Op.TILE,
)
_ON_ANY_TYPE = (
    *(Op.BITCAST, Op.CAST, Op.CONCATENATION, Op.DYNAMIC_UPDATE_SLICE, Op.GATHER, Op.PACK, Op.PAD, Op.PADV2),
    *(Op.RESHAPE, Op.REVERSE_V2, Op.SLICE, Op.STRIDED_SLICE, Op.TRANSPOSE, *SELECTS),
)
_READING_CONSTANTS_AS_VALUES = (Op.CONCATENATION, Op.GATHER, Op.PACK, *SELECTS)
_LOGICAL = (Op.LOGICAL_AND, Op.LOGICAL_OR, Op.LOGICAL_NOT)


def _allowed_types() -> dict[OpKind, tuple[set[DType], set[DType]]]:
    """What each op may read and write at run time."""
    allowed = {kind: (set(_READ), set(_WRITTEN)) for kind in RULES.ops}
    allowed[Op.ARG_MAX] = {*_READ, DType.INT32}, {DType.INT32}
    allowed |= dict.fromkeys((Op.REDUCE_ALL, Op.REDUCE_ANY), ({DType.BOOL}, {DType.BOOL}))
    allowed |= dict.fromkeys(_LOGICAL, ({DType.BOOL, *_SIGNED}, {DType.BOOL, *_SIGNED}))
    any_type = {*_INTEGERS, DType.BOOL, DType.BFLOAT16}
    for ops, read, written in (
        ((Op.EMBEDDING_LOOKUP, Op.ONE_HOT), {DType.INT32}, set()),
        ((Op.TOPK_V2,), set(), {DType.INT32}),
        (COMPARISONS, _INTEGERS, {DType.BOOL}),
        (_ON_BFLOAT16, {DType.BFLOAT16}, {DType.BFLOAT16}),
        (_ON_INTEGERS, _SIGNED, _SIGNED),
        (_ON_ANY_TYPE, any_type, any_type),
    ):
        for op in ops:
            allowed[op][0].update(read)
            allowed[op][1].update(written)
    return allowed


_ALLOWED = _allowed_types()
_TYPE_FIXES = {
    DType.INT16: NOT_16X8,
    DType.INT64: "Use int32 for indices and token ids, in the model's inputs too.",
}

adopt("rank")


@rule(
    "type",
    requires="tensors computed at run time are float or 8-bit; int16, int32 and bool also pass in "
    "arithmetic, comparisons, indices and ops that only move data, and int64 never does",
    fix="Compute in float32 or int8, and export with fixed shapes so that index arithmetic folds away.",
    upstream=f"{PARSERS}: GetOpsToReplaceWithOptions",
)
def tensor_type(node: Node, scope: Scope) -> Violation | None:
    read, written = _ALLOWED[node.kind]
    if node.label in WITH_INDICES:
        read = {*read, DType.INT32}
    for side, tensors, allowed in (("input", node.inputs, read), ("output", node.outputs, written)):
        for position, tensor in enumerate(tensors):
            if tensor and tensor.dtype not in allowed and is_in_arena(tensor, scope):
                return Violation(f"{side} {position} is {tensor.dtype}", _TYPE_FIXES.get(tensor.dtype))
    return None


def _read_as_values(node: Node) -> Iterator[tuple[str, Tensor]]:
    """Most constants are read as weights, which may have any number of scales."""
    weights = node.optional_input(1) if node.op is Op.FULLY_CONNECTED else None
    # With a bias that is computed at run time, a convolution takes its filter to be the one that is.
    mistakes_filter = node.op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D) and len(computed_inputs(node)) == 2
    reads_constants = node.op in _READING_CONSTANTS_AS_VALUES
    for role, tensor in all_operands(node):
        is_filter = mistakes_filter and tensor is node.optional_input(1)
        if tensor is not weights and (reads_constants or is_filter or not tensor.is_constant):
            yield role, tensor


def _per_channel_bytes(tensor: Tensor, scope: Scope) -> str | None:
    is_per_channel = tensor.quantization is not None and tensor.quantization.per_channel
    return f"has {quantization_text(tensor)}" if is_per_channel and tensor.dtype in EIGHT_BIT else None


rule(
    "per_channel",
    requires="8-bit tensors other than constant weights have a single scale",
    fix="Quantize activations per tensor, and freeze weights that are quantized per channel.",
    upstream=f"{READERS}: PreCheckReadValue",
)(each(_read_as_values, _per_channel_bytes))

declare_ceilings(
    RULES, VERSION_CEILINGS, unless=[tensor_type, rank], upstream=f"{PARSERS}: the op's IsSupported"
)
