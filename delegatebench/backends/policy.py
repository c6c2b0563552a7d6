"""What a delegate does with the nodes that its rules accept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from delegatebench.backends.options import OptionValues
from delegatebench.backends.rules import Reason, Scope
from delegatebench.model import Node
from delegatebench.notices import Notice

# From accepted nodes to those in the partitions that the limits keep.
Select: TypeAlias = Callable[[frozenset[int]], frozenset[int]]


@dataclass(frozen=True)
class Limits:
    max_partitions: int | None = None
    min_nodes: int | None = None


@dataclass(frozen=True)
class Claim:
    """An accepted node that is in neither `nodes` nor `refused` was dropped by a limit."""

    nodes: frozenset[int]
    refused: Mapping[int, Reason] = field(default_factory=dict)  # Because of its neighbours.
    alone: frozenset[int] = frozenset()  # Claimed nodes that each become a partition of their own.
    blocked: Reason | None = None  # Why it takes nothing at all.
    crashes: Mapping[int, Reason] = field(default_factory=dict)  # Nodes that it does not survive looking at.


class Policy:
    """The default takes every accepted node, of a graph with static shapes only."""

    default_limits = Limits()
    has_limit_options = False  # Whether the real delegate lets a user change them.
    inlines_composites = False
    keeps_file_order = False  # A partition is an unbroken run of nodes in the file, whatever they read.

    def static_only(self, options: OptionValues) -> bool:
        return True

    def limits(self, requested: Limits) -> Limits:
        """The limits in force. As upstream, zero means the default."""
        return Limits(
            requested.max_partitions or self.default_limits.max_partitions,
            requested.min_nodes or self.default_limits.min_nodes,
        )

    def first_among(self, sizes: Sequence[int]) -> int:
        """The position of the partition that ranks first. Upstream does not say which, on a tie."""
        return sizes.index(max(sizes))

    def fatal(self, node: Node, why_dynamic: str | None) -> Reason | None:
        """Why the runtime gives up on the whole model at this node, whoever would take it."""
        return None

    def left_behind(self, options: OptionValues) -> Reason | None:
        """Why the runtime gives up on the whole model if the delegate leaves any node."""
        return None

    def left_behind_notice(self, nodes: str) -> Notice | None:
        """What an app must do, where nodes that are left are no failure. `nodes` names them."""
        return None

    def claim(self, scope: Scope, accepted: frozenset[int], select: Select) -> Claim:
        """A pure function of `accepted`: advice calls it again as if a refusal were gone."""
        return Claim(select(accepted))
