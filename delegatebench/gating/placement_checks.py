"""Checks on where nodes run. They need no hardware and no timing."""

from collections.abc import Iterable, Iterator, Sequence

from delegatebench.backends.rules import NO_FALLBACK, Reason
from delegatebench.errors import suggest
from delegatebench.gating.limits import GateLimits
from delegatebench.model import Op
from delegatebench.partitioning.plan import NodePlacement, NodeRef, Plan
from delegatebench.results.changes import (
    Changes,
    because,
    describe,
    explained,
    partition_count,
    undelegated_count,
)
from delegatebench.results.gate import Check
from delegatebench.results.report import Result
from delegatebench.verify.changes import Located, reference, unlike
from delegatebench.verify.placement_losses import added_partitions, left_behind, newly_left

MOST_NODES = 5  # That one check names.
_ALIKE = "Save the baseline again here, or make both sides alike: `delegatebench sdk list` shows this one's."


def absolute_checks(plan: Plan | None, limits: GateLimits) -> Iterator[Check]:
    if plan and (failing := plan.later_failures()):
        yield _later_failure(plan, failing)
    elif plan and plan.estimate and plan.estimate.firmware:
        yield Check(name="later_failure", status="pass", message=f"it loads and runs in {plan.revision}")
    for name in limits.of_family("placement"):
        limit = getattr(limits, name)
        if plan is None or (name.startswith("must") and not plan.subgraphs):
            yield Check.impossible(name, "the result does not say where its nodes ran")
        elif name.startswith("must"):
            yield _ops(name, plan, limit, wanted=name == "must_delegate")
        elif name == "max_partitions":
            yield _partitions(plan, limit)
        else:
            yield _mac_coverage(plan, limit) if name == "min_coverage" else _node_coverage(plan, limit)


def _later_failure(plan: Plan, failing: Sequence[Located]) -> Check:
    first = failing[0][1]
    start = f"{plan.backend}: {plan.failure_at(first).phrase}"
    if not plan.failure_at(first).blames_a_node:
        return Check(name="later_failure", status="fail", message=start + because(first.later_failures[0]))
    lines = explained((describe(reference(graph, node)), _cause(node)) for graph, node in failing)
    return Check(
        name="later_failure",
        status="fail",
        message=f"{start} {lines[0]}",
        details=at_most(lines[1:]),
        nodes=_references(failing),
    )


def _cause(node: NodePlacement) -> Reason:
    """Where nothing falls back, what matters is why the node was left."""
    failure = node.later_failures[0]
    return node.reasons[0] if failure.family == NO_FALLBACK and node.reasons else failure


def relative_checks(before: Result, after: Result, changes: Changes, limits: GateLimits) -> Iterator[Check]:
    """Each is 0 by default, unless an absolute limit already says how much of that figure is enough."""
    has_floor = limits.min_coverage is not None or limits.min_node_coverage is not None
    rules = (
        ("max_new_undelegated", has_floor, _new_undelegated),
        ("max_new_partitions", limits.max_partitions is not None, _new_partitions),
    )
    for name, is_replaced, check in rules:
        limit = getattr(limits, name)
        if limit is None and (is_replaced or before.backend == after.backend == "cpu"):
            continue
        if before.placement and after.placement and (why := unlike(before.placement, after.placement)):
            yield Check.impossible(name, why, (_ALIKE,))
            continue
        if before.placement and after.placement:
            found = check(before.placement, after.placement, changes, limit or 0)
            yield found or Check.unmade(name, "a side lacks the count", is_asked=limit is not None)
            continue
        lacking = "the result" if before.placement else "the baseline"
        message = f"{lacking} has no placement{f': {before.error.message}' if before.error else ''}"
        yield Check.unmade(name, message, is_asked=limit is not None)


def _judged(
    name: str,
    is_met: bool,
    message: str,
    value: float | None,
    limit: float,
    causes: Iterable[str] = (),
    nodes: Sequence[Located] = (),
) -> Check:
    if is_met:
        return Check(name=name, status="pass", message=message, value=value, limit=limit)
    details, blamed = (*causes, *_listed(nodes)), _references(nodes)
    return Check(
        name=name, status="fail", message=message, details=details, nodes=blamed, value=value, limit=limit
    )


def _references(nodes: Iterable[Located]) -> tuple[NodeRef, ...]:
    return tuple(reference(*located) for located in nodes)


def _percent(share: float, limit: float) -> str:
    """The share, with as many decimals as it takes to tell it from its limit."""
    places = next((n for n in range(1, 10) if round(share * 100, n) != round(limit * 100, n)), 1)
    return f"{share * 100:.{places}f}".rstrip("0").rstrip(".") + "%"


def _coverage(
    name: str, plan: Plan, share: float, what: str, limit: float, *, is_bound: bool = False
) -> Check:
    message = (
        f"{_percent(share, limit)} of {what} are delegated ({plan.basis}); the minimum is {limit * 100:g}%"
    )
    if is_bound:
        message = f"{'at least' if share >= limit else 'at most'} {message}"
    return _judged(name, share >= limit, message, None if is_bound else share, limit, nodes=left_behind(plan))


def _node_coverage(plan: Plan, limit: float) -> Check:
    if plan.coverage.nodes is None:
        return Check.impossible("min_node_coverage", "the share of nodes is unknown")
    return _coverage("min_node_coverage", plan, plan.coverage.nodes, "nodes", limit)


def _mac_coverage(plan: Plan, limit: float) -> Check:
    """Nodes of unknown cost leave a bound, which decides only if it lies on the right side of the limit."""
    if plan.coverage.macs is not None:
        return _coverage("min_coverage", plan, plan.coverage.macs, "MACs", limit)
    unknown = [located for located in plan.counted_nodes() if located[1].macs is None]
    taken, known = {node.status == "delegated" for _, node in unknown}, plan.coverage.known_macs
    if known is not None and taken == {known >= limit}:
        return _coverage("min_coverage", plan, known, "MACs", limit, is_bound=True)
    partial = "" if known is None else f", though {_percent(known, limit)} of the known ones are delegated"
    return Check.impossible(
        "min_coverage",
        f"the share of MACs is unknown{partial}. min_node_coverage needs no costs",
        at_most([f"{describe(reference(*located))} has an unknown cost" for located in unknown]),
    )


def _partitions(plan: Plan, limit: int) -> Check:
    if (count := partition_count(plan)) is None:
        return Check.impossible("max_partitions", "the partition count is unknown")
    message = f"delegated partitions: {count} ({plan.basis}); the maximum is {limit}"
    return _judged("max_partitions", count <= limit, message, count, limit, nodes=_splitters(plan))


def _ops(name: str, plan: Plan, ops: Sequence[str], *, wanted: bool) -> Check:
    nodes = [(graph, node) for graph, node in plan.counted_nodes() if node.op in ops]
    wrong = [(graph, node) for graph, node in nodes if (node.status == "delegated") != wanted]
    present = {node.op for _, node in plan.counted_nodes()}
    for op in ops:
        if not wrong and op not in present and op not in Op.__members__:
            hint = suggest(op, [*sorted(present), *Op.__members__])
            message = f'"{op}" is neither a builtin op nor a custom op of this model. {hint}'
            return Check.impossible(name, message)
    delegated = sum(node.status == "delegated" for _, node in nodes)
    message = f"{delegated} of {len(nodes)} {', '.join(ops)} nodes are delegated ({plan.basis})"
    if not nodes:
        message = f"the model has no {', '.join(ops)} node"
    return _judged(name, not wrong, message, len(wrong), 0, nodes=wrong)


def _new_undelegated(old: Plan, new: Plan, changes: Changes, limit: int) -> Check | None:
    name, before, now = "max_new_undelegated", undelegated_count(old), undelegated_count(new)
    if before is None or now is None:
        return _surely_lost(old, new, changes, limit)
    added = newly_left(old, new, changes.nodes) if old.subgraphs and new.subgraphs else max(0, now - before)
    message = f"{added} newly left behind ({_bases(old, new)})"
    if added:
        message += f"; {limit} allowed. Undelegated in all: {before} before, {now} now"
    return _judged(name, added <= limit, message, added, limit, [*changes.config, *_lost(changes)])


def _surely_lost(old: Plan, new: Plan, changes: Changes, limit: int) -> Check | None:
    """A device's log may say that all nodes were left, or some, and not how many."""
    least, cause = 0, ""
    if new.coverage.nodes == 0:
        least = old.coverage.delegated_nodes or old.coverage.partitions or int(bool(old.coverage.nodes))
        cause = f"no node is delegated now ({_bases(old, new)})"
    elif old.coverage.nodes == 1 and new.coverage.leaves_nodes:
        least, cause = 1, f"every node was delegated, and now only some are ({_bases(old, new)})"
    if least <= limit:
        return None
    message = f"at least {least} newly left behind, since {cause}; {limit} allowed"
    return _judged("max_new_undelegated", False, message, None, limit, changes.config)


def _new_partitions(old: Plan, new: Plan, changes: Changes, limit: int) -> Check | None:
    name, before, now = "max_new_partitions", partition_count(old), partition_count(new)
    if before is None or now is None:
        return None
    added = added_partitions(old, new)
    message = f"{before} before, {now} now ({_bases(old, new)})"
    if added > 0:
        message += f"; {limit} more allowed"
    causes, splitters = [*changes.config, *_lost(changes)], [] if changes.lost else _splitters(new)
    return _judged(name, added <= limit, message, max(0, added), limit, causes, splitters)


def _bases(old: Plan, new: Plan) -> str:
    return new.basis if old.source == new.source else f"{new.basis}, against a baseline that was {old.basis}"


def _lost(changes: Changes) -> tuple[str, ...]:
    return at_most(explained((change.summary, change.reason) for change in changes.lost))


def _splitters(plan: Plan) -> list[Located]:
    """The undelegated nodes that run between two delegated partitions."""
    between: set[tuple[int, int]] = set()
    for graph in plan.subgraphs:
        ours = [
            n for n, part in enumerate(graph.partitions) if graph.nodes[part.nodes[0]].status == "delegated"
        ]
        inner = graph.partitions[ours[0] : ours[-1]] if ours else ()
        between.update((graph.index, index) for partition in inner for index in partition.nodes)
    return [(graph, node) for graph, node in left_behind(plan) if (graph, node.index) in between]


def _listed(nodes: Sequence[Located]) -> tuple[str, ...]:
    lines = (
        (f"{describe(reference(graph, node))} is {node.status}", next(iter(node.reasons), None))
        for graph, node in nodes
    )
    return at_most(explained(lines))


def at_most(lines: Sequence[str]) -> tuple[str, ...]:
    rest = len(lines) - MOST_NODES
    return (*lines[:MOST_NODES], f"and {rest} more") if rest > 0 else tuple(lines)
