"""What the rules of Hexagon, Metal and Neuron share, whose predicates go by input position."""

from collections.abc import Collection, Iterable

from delegatebench.backends.checks import Fault, dtype_outside, each, not_constant
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op
from delegatebench.model.custom_ops import DETECTION_POSTPROCESS

FLOATS = (DType.FLOAT32, DType.FLOAT16)
# They choose among values, so the smallest difference in those can change their answer.
PICKING_OPS = (
    Op.ARG_MAX,
    Op.ARG_MIN,
    Op.TOPK_V2,
    Op.NON_MAX_SUPPRESSION_V4,
    Op.NON_MAX_SUPPRESSION_V5,
    DETECTION_POSTPROCESS,
)
COMPARISONS = (Op.EQUAL, Op.NOT_EQUAL, Op.GREATER, Op.GREATER_EQUAL, Op.LESS, Op.LESS_EQUAL)


def first_fault(faults: Iterable[str]) -> Violation | None:
    return next(map(Violation, faults), None)


def fault_at(node: Node, scope: Scope, positions: Iterable[int], fault: Fault) -> Violation | None:
    """Omitted inputs pass."""
    present = [(f"input {at}", tensor) for at in positions if (tensor := node.optional_input(at))]
    return each(lambda node: present, fault)(node, scope)


def mistyped(
    node: Node, scope: Scope, positions: Iterable[int], allowed: Collection[DType]
) -> Violation | None:
    return fault_at(node, scope, positions, dtype_outside(allowed))


def not_stored(node: Node, scope: Scope, positions: Iterable[int]) -> Violation | None:
    return fault_at(node, scope, positions, not_constant)


def masks_set(node: Node, names: Iterable[str]) -> Violation | None:
    return first_fault(f"{name} is {mask}" for name in names if (mask := node.options.fields[name]))


def dequantizes_fp16_constant(node: Node) -> bool:
    source = node.optional_input(0) if node.op is Op.DEQUANTIZE else None
    return source is not None and source.is_constant and source.dtype is DType.FLOAT16
