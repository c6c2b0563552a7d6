"""Metal takes one partition, and float16 weights only along with the whole graph."""

from delegatebench.backends.policy import Claim, Limits, Policy, Select
from delegatebench.backends.rules import Scope, Violation

from .ops import RULES, fp16_dequantizers

_WHOLE_GRAPH = RULES.cited(
    "fp16_dequantize",
    requires="the delegate takes every other node, before it takes a DEQUANTIZE of a float16 constant",
    fix="Nothing is lost: delegated nodes read the float16 constant directly.",
    upstream="tflite/delegates/utils.cc: FP16GraphPartitionHelper",
)


class MetalPolicy(Policy):
    default_limits = Limits(max_partitions=1)

    def claim(self, scope: Scope, accepted: frozenset[int], select: Select) -> Claim:
        if len(accepted) == len(scope.subgraph.nodes):
            return Claim(select(accepted))
        left_behind = accepted & scope.derived(fp16_dequantizers)
        reason = _WHOLE_GRAPH.reason(Violation("it takes only part of this subgraph"))
        return Claim(select(accepted - left_behind), dict.fromkeys(left_behind, reason))
