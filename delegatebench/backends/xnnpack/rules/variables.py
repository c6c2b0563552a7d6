"""Reading and assigning resource variables. What depends on other accesses is the policy's."""

from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import Node, Op

from ..ops import RULES, VARIABLE_ACCESS, at


@RULES.rule(
    "variable.handle",
    ops=VARIABLE_ACCESS,
    requires="the variable comes from a VAR_HANDLE in the same subgraph",
    fix="Read and assign the variable outside control flow, and pass its value in and out.",
    upstream=at("ResourceInfo::AddProxyValue"),
)
def handle(node: Node, scope: Scope) -> Violation | None:
    producer = scope.subgraph.producer(node.input(0))
    if producer is None:
        return Violation("it is an input of the subgraph")
    return None if producer.op is Op.VAR_HANDLE else Violation(f"it comes from {producer}")


@RULES.rule(
    "variable.rank",
    ops=[Op.READ_VARIABLE],
    requires="the value read has rank 1 or more",
    fix="Give the variable a fixed shape, [1] for a scalar.",
    upstream=at("VisitReadVariableNode"),
)
def rank(node: Node, scope: Scope) -> Violation | None:
    return None if node.output.rank else Violation("it is a scalar, or its rank is unknown")
