"""Checks on a node's operands and version, for the delegates whose predicates are mostly tables."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

from delegatebench.backends.rules import RuleSet, Scope, Violation
from delegatebench.model import Activation, DType, Node, OpKind, Tensor

EIGHT_BIT = (DType.INT8, DType.UINT8)


def either(choices: Iterable[object]) -> str:
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def operands(node: Node) -> dict[str, Tensor]:
    """Every present input and output, by what a message calls it."""
    inputs = {f"input {position}": tensor for position, tensor in enumerate(node.inputs) if tensor}
    return inputs | {f"output {position}": tensor for position, tensor in enumerate(node.outputs)}


def first_fault(faults: Iterable[str]) -> Violation | None:
    return next(map(Violation, faults), None)


def mistyped(node: Node, positions: Iterable[int], allowed: Collection[DType]) -> Violation | None:
    """Omitted inputs pass."""
    return first_fault(
        f"input {position} is {tensor.dtype}"
        for position in positions
        if (tensor := node.optional_input(position)) and tensor.dtype not in allowed
    )


def not_stored(node: Node, positions: Iterable[int]) -> Violation | None:
    """Omitted inputs pass."""
    return first_fault(
        f'input {position} ("{tensor.name}") is not stored in the model'
        for position in positions
        if (tensor := node.optional_input(position)) and not tensor.is_constant
    )


def over_rank(tensors: Mapping[str, Tensor], limit: int) -> Violation | None:
    return first_fault(
        f"{role} has rank {tensor.rank} ({tensor.type_text})"
        for role, tensor in tensors.items()
        if tensor.rank > limit
    )


def strides(node: Node) -> tuple[int, int]:
    return node.options.stride_h, node.options.stride_w


def dilations(node: Node) -> tuple[int, int]:
    return node.options.dilation_h_factor, node.options.dilation_w_factor


def fused_other_than(node: Node, allowed: Collection[Activation]) -> Violation | None:
    activation = node.options.fused_activation_function
    return None if activation in allowed else Violation(f"it fuses {activation.name}")


def masks_set(node: Node, names: Iterable[str]) -> Violation | None:
    return first_fault(f"{name} is {mask}" for name in names if (mask := node.options.fields[name]))


def declare_version_ceilings(
    rules: RuleSet,
    prefix: str,
    ceilings: Mapping[int, Iterable[OpKind]],
    *,
    fix: str,
    explained: Callable[[Node, Scope], object],
    upstream: str | None = None,
) -> None:
    """A rule per ceiling.

    The converter raises an op's version for its types and ranks, so these stay silent where `explained`
    finds that another rule already refuses the node for that.
    """

    def check(node: Node, scope: Scope, ceiling: int) -> Violation | None:
        if node.version <= ceiling or explained(node, scope):
            return None
        return Violation(f"it is version {node.version}")

    for ceiling, ops in ceilings.items():
        requires = f"the op's version is at most {ceiling}"
        declare = rules.rule(
            f"{prefix}.up_to_{ceiling}", ops=ops, requires=requires, fix=fix, upstream=upstream
        )
        declare(partial(check, ceiling=ceiling))
