"""Rules on arithmetic, comparisons, casts, selection and reductions."""

from collections import Counter

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.backends.checks import (
    FLOATS,
    beta_not_one,
    dtype_outside,
    each,
    first_fault,
    first_of,
    inputs_at,
    listed,
    not_constant,
)
from delegatebench.backends.rules import Check, Scope, Violation
from delegatebench.model import DType, Node, Op, Shape

from ..ops import COMPATIBILITY, PARSERS, REDUCTIONS, SELECTS, rule
from .tensors import rank, tensor_type

_NUMBERS = (DType.FLOAT32, DType.INT32)
_CASTS = (
    {(DType.BOOL, real) for real in FLOATS}
    | {(real, DType.BOOL) for real in FLOATS}
    | {(source, target) for source in _NUMBERS for target in _NUMBERS}
)
_CONDITION_TYPES = (DType.BOOL, *FLOATS)
_COMPARISON_READERS = (Op.CAST, *SELECTS)
_SELECT = f"{COMPATIBILITY}: CheckSelectV2GpuDelegateCompatibility"


def _reads(scope: Scope) -> Counter[int]:
    """By tensor. A node that reads a tensor twice counts twice."""
    return Counter(tensor.index for node in scope.subgraph.nodes for tensor in node.present_inputs)


def _broadcasts_across_ranks(long: Shape, short: Shape) -> bool:
    if len(long) != 4:
        return False
    batch, channels = long[0], long[3]
    return short == (batch, channels) or (batch == 1 and (len(short) == 3 or short == (1, 1)))


@rule(
    "broadcast",
    ops=[Op.ADD, Op.MUL],
    requires="operands of unequal ranks above 1 pair [1,h,w,c] with rank 3 or [1,1], or [b,h,w,c] with [b,c]",
    fix="Give both operands the same rank, with leading axes of 1.",
    upstream=f"{COMPATIBILITY}: CheckAddMulBroadcastCompatibility",
)
def broadcast(node: Node, scope: Scope) -> Violation | None:
    first, second = node.input(0), node.input(1)
    short, long = sorted((first.shape, second.shape), key=len)
    if len(short) in (0, 1, len(long)) or _broadcasts_across_ranks(long, short) or rank(node, scope):
        return None
    return Violation(f"they are {first.type_text} and {second.type_text}")


@rule(
    "comparison.reader",
    ops=COMPARISONS,
    requires=f"a comparison is read once, by a {listed(_COMPARISON_READERS)} with a float output",
    fix="Cast the result to float32 at once, and combine or share the float mask instead.",
    upstream=f"{PARSERS}: ElementwiseOperationParser::IsSupported",
)
def comparison_reader(node: Node, scope: Scope) -> Violation | None:
    if (reads := scope.derived(_reads)[node.output.index]) != 1:
        return Violation(f"it is read {reads} times")
    (reader,) = scope.subgraph.consumers(node.output)
    if reader.op not in _COMPARISON_READERS:
        return Violation(f"{reader} reads it")
    return None if reader.output.dtype in FLOATS else Violation(f"{reader} gives {reader.output.dtype}")


@rule(
    "cast.types",
    ops=[Op.CAST],
    requires="the cast is between bool and float, or among float32 and int32",
    fix="Cast in the app, or quantize the tensor so that the converter emits DEQUANTIZE instead.",
)
def cast_types(node: Node, scope: Scope) -> Violation | None:
    source, target = node.input(0).dtype, node.output.dtype
    if (source, target) in _CASTS or tensor_type(node, scope):
        return None
    return Violation(f"it is from {source} to {target}")


@rule(
    "cast.from_bool",
    ops=[Op.CAST],
    requires="a cast from bool to float is the only reader of another node's result, and is itself read once",
    fix="Use SELECT_V2 between constants instead, or share the result of the op that follows the cast.",
    upstream=f"{PARSERS}: CastOperationParser::IsSupported",
)
def cast_from_bool(node: Node, scope: Scope) -> Violation | None:
    mask, reads = node.input(0), scope.derived(_reads)
    if mask.dtype is not DType.BOOL or node.output.dtype not in FLOATS:
        return None
    if scope.subgraph.producer(mask) is None:
        return Violation("no node produces its input", "Give the model the mask as float32.")
    ends = {"input": reads[mask.index], "output": reads[node.output.index]}
    return first_fault(f"its {end} is read {count} times" for end, count in ends.items() if count != 1)


@rule(
    "dequantize.int16",
    ops=[Op.DEQUANTIZE],
    requires="the input is not int16",
    fix="Quantize to int8 rather than int16.",
)
def dequantize_int16(node: Node, scope: Scope) -> Violation | None:
    if node.input(0).dtype is DType.INT16 and not tensor_type(node, scope):
        return Violation(f"it is {node.input(0).type_text}")
    return None


@rule(
    "select.condition",
    ops=SELECTS,
    requires=f"the condition is {listed(_CONDITION_TYPES)}, and broadcasts to the output",
    fix="Give the condition the output's rank.",
    upstream=_SELECT,
)
def select_condition(node: Node, scope: Scope) -> Violation | None:
    condition, output = node.input(0), node.output
    trailing = zip(reversed(condition.shape), reversed(output.shape), strict=False)
    broadcasts = condition.rank <= output.rank and all(size in (1, wanted) for size, wanted in trailing)
    if broadcasts and condition.dtype in _CONDITION_TYPES:
        return None
    return Violation(f"it is {condition.type_text}, for {output.type_text}")


@rule(
    "select.branch_shape",
    ops=SELECTS,
    requires="each branch is a scalar or has the output's shape",
    fix="Blend with a float mask instead: mask * a + (1 - mask) * b.",
    upstream=_SELECT,
)
def select_branch_shape(node: Node, scope: Scope) -> Violation | None:
    return first_fault(
        f"input {position} is {branch.type_text}, for {node.output.type_text}"
        for position in (1, 2)
        if (branch := node.input(position)).shape not in ((), (0,), (1,), node.output.shape)
    )


@rule(
    "select.matrix",
    ops=SELECTS,
    requires="a branch of rank 2 is a constant",
    fix="Reshape the operands to rank 3 or 4 around the op.",
    upstream=_SELECT,
)
def select_matrix(node: Node, scope: Scope) -> Violation | None:
    matrices = [position for position in (1, 2) if node.input(position).rank == 2]
    return each(inputs_at(*matrices), not_constant)(node, scope)


rule(
    "softmax.beta",
    ops=[Op.SOFTMAX],
    requires="beta is 1",
    fix="Multiply the logits by beta beforehand.",
)(beta_not_one)

rule(
    "axes",
    ops=[*REDUCTIONS, Op.CUMSUM],
    requires="the axes are an int32 constant",
    fix="Give the axes as literal int32 values in the source model.",
    upstream=f"{COMPATIBILITY}: CheckAxesAreInt32Const",
)(first_of(each(inputs_at(1), not_constant), each(inputs_at(1), dtype_outside([DType.INT32]))))


def cumsum_type(type_rule: Check) -> Check:
    """A type that the backend's `type_rule` refuses is reported there alone."""

    def check(node: Node, scope: Scope) -> Violation | None:
        source, target = node.input(0).dtype, node.output.dtype
        if (source in FLOATS and source is target) or type_rule(node, scope):
            return None
        return Violation(f"they are {source} and {target}")

    return check


rule(
    "cumsum.type",
    ops=[Op.CUMSUM],
    requires=f"the input and the output are both {listed(FLOATS)}",
    fix="Accumulate in float32.",
    upstream=f"{COMPATIBILITY}: CheckCumsumGpuDelegateCompatibility",
)(cumsum_type(tensor_type))
