"""What changed between two results, other than time."""

from collections.abc import Iterable

from delegatebench.backends.rules import Reason
from delegatebench.model.names import readable
from delegatebench.partitioning.plan import NodeRef, Plan, Status
from delegatebench.records import Record


class NodeChange(Record):
    """`before` is None for a node that was added, and `after` for one that was removed."""

    node: NodeRef
    before: Status | None
    after: Status | None
    reason: Reason | None = None  # Why it is not delegated now.

    @property
    def is_lost(self) -> bool:
        return self.after not in (None, "delegated") and self.before in (None, "delegated")

    def __str__(self) -> str:
        return self.summary + because(self.reason)

    @property
    def summary(self) -> str:
        if self.after is None:
            return f"{describe(self.node)} is gone; it was {self.before}"
        history = (
            f"is new, and {self.after}" if self.before is None else f"was {self.before}, and is {self.after}"
        )
        if self.before == self.after:
            history = f"is still {self.after}, for another reason"
        return f"{describe(self.node)} {history}"


class InterfaceChange(Record):
    message: str
    breaks: bool  # An app that was written for the former model.


class Changes(Record):
    interface: tuple[InterfaceChange, ...] = ()
    config: tuple[str, ...] = ()
    nodes: tuple[NodeChange, ...] = ()  # Causes first, then the nodes that they took along.
    work: tuple[str, ...] = ()  # The nodes that add the most MACs.
    work_nodes: tuple[NodeRef, ...] = ()  # The same nodes.

    @property
    def lost(self) -> list[NodeChange]:
        return [change for change in self.nodes if change.is_lost]


def describe(node: NodeRef) -> str:
    where = f" of subgraph {node.subgraph}" if node.subgraph else ""
    return f'node {node.index} ({node.label} "{readable(node.name, node.op)}"){where}'


def because(reason: Reason | None) -> str:
    return f" [{reason.rule}]: {reason.message}" if reason else ""


def explained(lines: Iterable[tuple[str, Reason | None]]) -> list[str]:
    """Each line with its rule, which is spelt out only for the first that has it."""
    texts, told = [], set()
    for line, reason in lines:
        texts.append(f"{line} [{reason.rule}]" if reason and reason.rule in told else line + because(reason))
        told.add(reason and reason.rule)
    return texts


def partition_count(plan: Plan) -> int | None:
    """A device's log may give some counts and not others, and then 0 is not a count."""
    coverage = plan.coverage
    return coverage.partitions if coverage.partitions or plan.subgraphs or coverage.nodes == 0 else None


def undelegated_count(plan: Plan) -> int | None:
    coverage = plan.coverage
    if coverage.nodes == 1:
        return 0
    is_known = plan.subgraphs or (coverage.total_nodes and coverage.nodes is not None)
    return coverage.total_nodes - coverage.delegated_nodes if is_known else None
