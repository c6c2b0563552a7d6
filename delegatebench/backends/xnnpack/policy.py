"""What XNNPACK claims, given the nodes that pass its rules: it has no partition limits."""

from collections.abc import Iterator

from delegatebench.backends.options import OptionValues
from delegatebench.backends.policy import Claim, Policy, Select
from delegatebench.backends.rules import Reason, Scope, Violation
from delegatebench.model import Op, Tensor

from .ops import MOE, RULES, VARIABLE_ACCESS, at
from .options import Flag
from .rules.folding import folded_nodes

_FOLDED_FOR_THE_CPU = RULES.cited(
    "folding.readers",
    requires="every reader of an unpacked constant is delegated",
    fix="Fix the reader. This node only unpacks a constant, so it costs little where it is.",
    upstream=at("Delegate::PrepareOpsToDelegate"),
)
_HANDLE_UNUSED = RULES.cited(
    "variable.used",
    requires="a delegated node reads or assigns the variable",
    fix="Fix the READ_VARIABLE and ASSIGN_VARIABLE nodes that use it; the handle follows them.",
    upstream=at("Delegate::PrepareOpsToDelegate"),
)
_VALUE_CHANGES = RULES.cited(
    "variable.one_type",
    requires="a variable is read and assigned with one type and shape",
    fix="Give the variable a fixed shape, and assign it values of that shape only.",
    upstream=at("ResourceInfo::AddProxyValue"),
)


class XnnpackPolicy(Policy):
    def static_only(self, options: OptionValues) -> bool:
        return bool(options["flags"] & Flag.DISABLE_SUBGRAPH_RESHAPING)

    def claim(self, scope: Scope, accepted: frozenset[int], select: Select) -> Claim:
        refused = dict(_variable_refusals(scope, accepted))
        refused.update(_folding_refusals(scope, accepted.difference(refused)))
        nodes = select(accepted.difference(refused))
        if dropped := accepted.difference(refused, nodes):  # To XNNPACK, a dropped reader is a refused one.
            refused.update(_variable_refusals(scope, nodes))
            refused.update(_folding_refusals(scope, accepted.difference(dropped, refused)))
            nodes = nodes.difference(refused)
        return Claim(nodes, refused, nodes & scope.derived(_moe_nodes))


def _moe_nodes(scope: Scope) -> frozenset[int]:
    return frozenset(node.index for node in scope.subgraph.nodes if node.kind == MOE)


def _variable_refusals(scope: Scope, accepted: frozenset[int]) -> Iterator[tuple[int, Reason]]:
    """The first accepted access fixes a variable's type and shape."""
    for handle in scope.subgraph.nodes:
        if handle.op is not Op.VAR_HANDLE or handle.index not in accepted:
            continue
        first: Tensor | None = None
        for access in scope.subgraph.consumers(handle.output):
            if access.op not in VARIABLE_ACCESS or access.index not in accepted:
                continue
            value = access.output if access.op is Op.READ_VARIABLE else access.input(1)
            first = first or value
            if value.type_text != first.type_text:
                found = f"it is {value.type_text} here, after {first.type_text}"
                yield access.index, _VALUE_CHANGES.reason(Violation(found))
        if first is None:
            yield handle.index, _HANDLE_UNUSED.reason(Violation("none does"))


def _folding_refusals(scope: Scope, accepted: frozenset[int]) -> Iterator[tuple[int, Reason]]:
    """Only the last node of a chain is given back, and a refused `moe` gives back nothing."""
    for producer in scope.derived(folded_nodes).values():
        if producer.index not in accepted:
            continue
        for reader in scope.subgraph.consumers(producer.output):
            if reader.index not in accepted and reader.kind != MOE:
                yield producer.index, _FOLDED_FOR_THE_CPU.reason(Violation(f"{reader} is not"))
                break
