"""What one placement lost against another. A gate limits it, and `fix` must not cause it."""

from collections.abc import Sequence

from delegatebench.partitioning.plan import Plan
from delegatebench.results.changes import NodeChange
from delegatebench.verify.changes import Located


def left_behind(plan: Plan) -> list[Located]:
    """The undelegated nodes: first those refused in their own right, and then by cost."""
    left = [(graph, node) for graph, node in plan.counted_nodes() if node.status != "delegated"]
    return sorted(left, key=lambda pair: (pair[1].status in ("dropped", "blocked"), -(pair[1].macs or 0)))


def newly_left(old: Plan, new: Plan, changes: Sequence[NodeChange]) -> int:
    """A rewrite replaces nodes that were left with others. Those are no loss, unless more work is left."""
    before, now = ([node.macs or 0 for _, node in left_behind(plan)] for plan in (old, new))
    lost = [change for change in changes if change.is_lost]
    gone = sum(change.after is None for change in changes)
    # A node that was taken, and is now refused in its own right, counts whatever else was won.
    refused = sum(change.before == "delegated" and change.after != "dropped" for change in lost)
    if old.later_failures() and not new.later_failures():  # A new node may be what lets the model run.
        return sum(change.before is not None for change in lost)
    if not old.coverage.partitions and new.coverage.partitions and sum(now) < sum(before):
        return 0  # Nothing was delegated, so a new node such as a size's guard took nothing away.
    if sum(now) > sum(before) or not gone:
        return len(lost)
    return refused if sum(now) < sum(before) else max(refused, len(lost) - gone)


def added_partitions(old: Plan, new: Plan) -> int:
    """Going from no delegation to some is no loss, in the model or in a subgraph that it calls."""
    before, now = _uses_delegate(old), _uses_delegate(new)
    first = sum(is_used and before.get(graph) is False for graph, is_used in now.items())
    return new.coverage.partitions - max(old.coverage.partitions + first, 1)


def _uses_delegate(plan: Plan) -> dict[tuple[int, str], bool]:
    return {
        (graph.index, graph.name): any(node.status == "delegated" for node in graph.nodes)
        for graph in plan.subgraphs
        if graph.counted
    }
