"""Core ML drops lone nodes, and crashes on some nodes before it has chosen any."""

from dataclasses import replace

from delegatebench.backends.fp16.weights import Fp16WeightsPolicy
from delegatebench.backends.policy import Claim, Limits, Select
from delegatebench.backends.rules import Reason, Scope, Violation
from delegatebench.model import Node

from .ops import BIASED_CONVOLUTIONS, BUILDERS, PREDICATE, RULES, data_position, highest_version

_NO_INPUT = RULES.cited(
    "crash.no_input",
    requires="every node has an input, since the delegate reads its type without checking that it is there",
    fix="Freeze the variables and tables, or pass the state in and out as inputs and outputs of the model.",
    upstream=PREDICATE,
    fails_later=True,
)


@RULES.rule(
    "crash.no_bias",
    ops=BIASED_CONVOLUTIONS,
    requires="a float convolution has a bias, since the delegate reads it without checking that it is there",
    fix="Give the layer a bias, even of zeros.",
    upstream=f"{BUILDERS}/convolution_op_builder.cc: IsConvolutionOpSupported",
    fails_later=True,
)
def _no_bias(node: Node, scope: Scope) -> Violation | None:
    """A check of the node, so that a rewrite can be seen to cure it."""
    return Violation("it has none") if node.optional_input(2) is None else None


class CoreMlPolicy(Fp16WeightsPolicy):
    default_limits = Limits(min_nodes=2)
    has_limit_options = True

    def claim(self, scope: Scope, accepted: frozenset[int], select: Select) -> Claim:
        is_whole = len(accepted) == len(scope.subgraph.nodes)  # Then no limit applies.
        claim = Claim(accepted) if is_whole else super().claim(scope, accepted, select)
        return replace(claim, crashes=scope.derived(_crashes))


def _crashes(scope: Scope) -> dict[int, Reason]:
    return {node.index: reason for node in scope.subgraph.nodes if (reason := _crash(node, scope))}


def _crash(node: Node, scope: Scope) -> Reason | None:
    """Only a node that passes the checks before the faulty one gets that far."""
    if node.version > highest_version(node.op):
        return None
    if node.optional_input(data_position(node)) is None:
        return _NO_INPUT.reason(Violation(f"{node.label} has none"))
    cautions = RULES.judge(node, scope).cautions if node.op in BIASED_CONVOLUTIONS else ()
    return next((reason for reason in cautions if reason.family == "crash"), None)
