"""A GPU delegate takes one partition by default, and float16 weights only along with the whole graph."""

from delegatebench.backends.checks import dequantizes_fp16_constant
from delegatebench.backends.policy import Claim, Limits, Policy, Select
from delegatebench.backends.rules import RuleSet, Scope, Violation


class GpuPolicy(Policy):
    default_limits = Limits(max_partitions=1)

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
