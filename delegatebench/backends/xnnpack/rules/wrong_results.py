"""Nodes that XNNPACK takes and runs without a word, and computes wrongly."""

from dataclasses import replace
from itertools import permutations

from delegatebench.backends.rules import WRONG_RESULT, Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import RULES, has_flag
from ..options import Flag
from .folding import not_static


def _partitions(scope: Scope) -> dict[int, int]:
    """For each node that XNNPACK takes, a number that those of one partition share. For `Scope.derived`."""
    flags = scope.options["flags"] | Flag.SLOW_CONSISTENT_ARITHMETIC  # Or `scaled_sum` would ask again.
    graph, plain = scope.subgraph, replace(scope, options={**scope.options, "flags": flags})
    is_taken = [not RULES.judge(node, plain).refusals for node in graph.nodes]
    turns: dict[int, int] = {}  # The delegate and the CPU take turns, and a node runs in the first it can.
    for node in graph.nodes:
        producers = filter(None, map(graph.producer, node.present_inputs))
        earliest = max((turns.get(each.index, 0) for each in producers), default=0)
        turns[node.index] = earliest + (earliest + (is_taken[node.index] != is_taken[0])) % 2
    return {index: turn for index, turn in turns.items() if is_taken[index]}


@RULES.rule(
    f"{WRONG_RESULT}.scaled_sum",
    ops=[Op.MUL, Op.DIV],
    requires="in fp16, a SUM's only reader is no MUL or DIV with a scalar constant of its own, since XNNPACK "
    "then replaces that constant with uninitialized memory",
    fix="Use MEAN, put an ADD of 0 after the SUM, or add slow_consistent_arithmetic to options.flags.",
    upstream="XNNPACK src/subgraph.c: widen_fp16_accumulators, convert_static_value_to_fp32",
    fails_later=True,
)
def scaled_sum(node: Node, scope: Scope) -> Violation | None:
    graph, dtype = scope.subgraph, node.output.dtype
    is_fp16 = dtype is DType.FLOAT16 or (dtype is DType.FLOAT32 and has_flag(scope, Flag.FORCE_FP16))
    if not is_fp16 or has_flag(scope, Flag.SLOW_CONSISTENT_ARITHMETIC):
        return None
    for total, factor in permutations([node.input(0), node.input(1)]):
        summing = graph.producer(total)
        if not summing or summing.op is not Op.SUM or factor.size != 1 or not_static(factor, scope):
            continue
        if total in graph.outputs or len(graph.consumers(total)) > 1:
            continue
        partitions = scope.derived(_partitions)
        own = partitions.get(summing.index)
        if (
            own is not None
            and [partitions.get(each.index) for each in graph.consumers(factor)].count(own) == 1
        ):
            return Violation(f"it scales the SUM of {summing.input(0).type_text}")
    return None
