"""How well a model is delegated, set against what the rewrites added."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from delegatebench.model import Model
from delegatebench.partitioning.plan import Plan
from delegatebench.verify.changes import node_changes
from delegatebench.verify.placement_losses import added_partitions, newly_left

NEARLY_ALL = 0.99
# Each as a share of the model's MACs that would be as bad to leave behind.
EXTRA_PARTITION = 0.01
ANY_NODE_LEFT = 0.002
ALL_FORMER_NODES_LEFT = 0.004
TWICE_THE_NODES = 0.002
TWICE_THE_WEIGHTS = 0.02
TWICE_THE_MACS = 0.05
FAILS_A_GATE = 1000  # More than any gain.
FEW_NODES, FEW_BYTES = 50, 1 << 16  # Growth of a smaller model is measured against these.


@dataclass(frozen=True)
class Score:
    """What one signature leaves behind. A node that fails later undoes all delegation."""

    macs: int
    macs_left: int
    nodes: int
    nodes_left: int
    partitions: int
    weight_bytes: int
    fails_later: bool

    @classmethod
    def of(cls, model: Model, plan: Plan) -> Self:
        nodes, fails = [node for _, node in plan.counted_nodes()], bool(plan.later_failures())
        left = [node for node in nodes if fails or node.status != "delegated"]
        tensors = (tensor for graph in model.reachable_from(plan.subgraph) for tensor in graph.tensors)
        return cls(
            macs=sum(node.macs or 0 for node in nodes),
            macs_left=sum(node.macs or 0 for node in left),
            nodes=len(nodes),
            nodes_left=len(left),
            partitions=plan.coverage.partitions,
            weight_bytes=sum(
                {id(tensor.data): len(tensor.data) for tensor in tensors if tensor.data}.values()
            ),
            fails_later=fails,
        )

    @property
    def is_whole(self) -> bool:
        return (
            self.partitions == 1 and not self.fails_later and self.macs_left <= (1 - NEARLY_ALL) * self.macs
        )

    def cost(self, before: "Score") -> float:
        """MACs that a rewrite adds never count as a gain, even where they are delegated."""
        # Nothing else is worth a change then, such as a RESHAPE that is the only delegated node.
        if self.fails_later or not self.partitions or self.macs_left >= before.macs > 0:
            return 2 + self.fails_later
        return (
            self.macs_left / max(1, before.macs)
            + EXTRA_PARTITION * (self.partitions - 1)
            + ANY_NODE_LEFT * bool(self.nodes_left)
            + ALL_FORMER_NODES_LEFT * min(2, self.nodes_left / max(1, before.nodes_left))
            + TWICE_THE_NODES * _growth(self.nodes, before.nodes, FEW_NODES)
            + TWICE_THE_WEIGHTS * _growth(self.weight_bytes, before.weight_bytes, FEW_BYTES)
            + TWICE_THE_MACS * _growth(self.macs, before.macs, FEW_BYTES)
            + (before.is_whole and not self.is_whole)
            + (self.macs_left > before.macs_left + (1 - NEARLY_ALL) * before.macs)  # Not for another's gain.
        )


class FullDelegation:
    """The objective of `fix`."""

    def __init__(self, original: Model, plans: Sequence[Plan]) -> None:
        self._plans = plans
        self._before = [Score.of(original, plan) for plan in plans]

    def cost(self, model: Model, plans: Sequence[Plan]) -> float:
        return FAILS_A_GATE * sum(map(fails_a_gate, self._plans, plans)) + sum(
            Score.of(model, plan).cost(before) for plan, before in zip(plans, self._before, strict=True)
        )


def fails_a_gate(old: Plan, new: Plan) -> bool:
    """On placement, by default. A cure is let through, since the original fails that gate too."""
    if new is old or new.backend == "cpu" or (old.later_failures() and not new.later_failures()):
        return False
    if added_partitions(old, new) > 0:
        return True
    return new.coverage.nodes != 1 and newly_left(old, new, node_changes(old, new)) > 0


def _growth(now: int, before: int, least: int) -> float:
    return max(0, now - before) / max(before, least)
