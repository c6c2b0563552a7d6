"""Rules on ranks, types and versions, which every op family shares."""

from collections.abc import Iterator

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.backends.checks import (
    EIGHT_BIT,
    FLOATS,
    all_operands,
    each,
    first_fault,
    listed,
    rank_outside,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.substitutes import MERGE_AXES, NOT_16X8
from delegatebench.backends.version_ceilings import declare_ceilings
from delegatebench.model import DType, Node, Op, Tensor

from ..ops import PARSERS, RULES, SELECTS, VERSION_CEILINGS, rule

MAX_RANK = 4
_UPSTREAM = f"{PARSERS}: GetOpsToReplace, IsAllAllowedTensors"
_ON_THE_HEAP = (DType.STRING, DType.RESOURCE, DType.VARIANT)
_MORE_TYPES: dict[str, dict[Op, tuple[DType, ...]]] = {
    "input": {
        Op.CAST: (DType.BOOL, DType.INT32),
        Op.GATHER: (DType.INT32,),
        Op.ONE_HOT: (DType.INT32,),
        **dict.fromkeys((Op.LOGICAL_AND, *SELECTS), (DType.BOOL,)),
    },
    "output": {
        Op.CAST: (DType.BOOL, DType.INT32),
        **dict.fromkeys((Op.LOGICAL_AND, *COMPARISONS), (DType.BOOL,)),
    },
}


def is_in_arena(tensor: Tensor, scope: Scope) -> bool:
    """The delegate checks the type of these tensors only (kTfLiteArenaRw)."""
    if (
        tensor.is_constant
        or tensor.is_variable
        or tensor.dtype in _ON_THE_HEAP
        or scope.is_persistent(tensor)
    ):
        return False
    producer = scope.subgraph.producer(tensor)
    return producer is None or producer.op is not Op.DENSIFY


def _non_float(node: Node, scope: Scope) -> Iterator[tuple[str, DType]]:
    """Arena tensors of a type that is neither float nor one that this op is allowed besides."""
    for side, tensors in (("input", node.inputs), ("output", node.outputs)):
        allowed = FLOATS + _MORE_TYPES[side].get(node.op, ())
        for position, tensor in enumerate(tensors):
            if tensor and tensor.dtype not in allowed and is_in_arena(tensor, scope):
                yield f"{side} {position}", tensor.dtype


rank = rule(
    "rank",
    requires=f"every input and output has rank at most {MAX_RANK}",
    fix=MERGE_AXES,
    upstream=_UPSTREAM,
)(each(all_operands, rank_outside(0, MAX_RANK)))


@rule(
    "type",
    requires=f"tensors computed at run time are {listed(FLOATS + EIGHT_BIT)}, but for the bool or int32 ones "
    "of comparisons, LOGICAL_AND, SELECT, CAST, GATHER and ONE_HOT",
    fix="Compute in float32 or int8, and export with fixed shapes so that index arithmetic folds away.",
    upstream=_UPSTREAM,
)
def tensor_type(node: Node, scope: Scope) -> Violation | None:
    for role, dtype in _non_float(node, scope):
        if dtype not in EIGHT_BIT:
            return Violation(f"{role} is {dtype}", NOT_16X8 if dtype is DType.INT16 else None)
    return None


@rule(
    "quantization",
    requires="enable_quantization is on, for 8-bit activations, QUANTIZE and DEQUANTIZE",
    fix="Set options.enable_quantization=true.",
    upstream=_UPSTREAM,
)
def quantization_enabled(node: Node, scope: Scope) -> Violation | None:
    if scope.options["enable_quantization"]:
        return None
    if node.op in (Op.QUANTIZE, Op.DEQUANTIZE):
        return Violation("it is off")
    return first_fault(
        f"it is off, and {role} is {dtype}" for role, dtype in _non_float(node, scope) if dtype in EIGHT_BIT
    )


declare_ceilings(
    RULES,
    VERSION_CEILINGS,
    unless=[tensor_type, rank],
    upstream=f"{PARSERS}: each parser's IsSupported",
)
