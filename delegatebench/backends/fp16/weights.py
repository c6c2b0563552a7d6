"""Float16 weights behind a DEQUANTIZE, for the delegates that use upstream's FP16GraphPartitionHelper."""

from dataclasses import replace

from delegatebench.backends.checks import dequantizes_fp16_constant
from delegatebench.backends.policy import Claim, Policy, Select
from delegatebench.backends.rules import RuleSet, Scope, Violation
from delegatebench.model import Node, Tensor


def as_seen(node: Node, scope: Scope) -> Node | None:
    """Rules see float16 constants in place of their DEQUANTIZE's output.

    Such a DEQUANTIZE itself passes every rule: the policy decides where it runs.
    """

    def stored(tensor: Tensor | None) -> Tensor | None:
        producer = tensor and scope.subgraph.producer(tensor)
        return producer.input(0) if producer and dequantizes_fp16_constant(producer, scope) else tensor

    if dequantizes_fp16_constant(node, scope):
        return None
    inputs = tuple(map(stored, node.inputs))
    return node if inputs == node.inputs else replace(node, inputs=inputs)


class Fp16WeightsPolicy(Policy):
    """Takes the DEQUANTIZE of a float16 constant only along with the whole graph."""

    def __init__(self, rules: RuleSet) -> None:
        self._whole_graph = rules.cited(
            "fp16_dequantize",
            requires="the delegate takes every other node before it takes a DEQUANTIZE of a float16 constant",
            fix="Nothing is lost: delegated nodes read the float16 constant directly.",
            upstream="tflite/delegates/utils.cc: FP16GraphPartitionHelper",
        )

    def claim(self, scope: Scope, accepted: frozenset[int], select: Select) -> Claim:
        if len(accepted) == len(scope.subgraph.nodes):
            return Claim(select(accepted))
        left_behind = {i for i in accepted if dequantizes_fp16_constant(scope.subgraph.nodes[i], scope)}
        reason = self._whole_graph.reason(Violation("it takes only part of this subgraph"))
        return Claim(select(accepted - left_behind), dict.fromkeys(left_behind, reason))
