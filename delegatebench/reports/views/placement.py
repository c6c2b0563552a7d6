"""A plan on the page: coverage, partitions, what stayed behind, and advice."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from delegatebench.backends.registry import backend_names, get_backend
from delegatebench.backends.rules import NO_FALLBACK, Reason
from delegatebench.model.names import readable
from delegatebench.partitioning.plan import Advice, NodePlacement, Partition, Plan
from delegatebench.reports.blocks import (
    Block,
    Case,
    Heading,
    Item,
    Items,
    Line,
    Link,
    Span,
    Table,
    Tone,
    plain,
)
from delegatebench.reports.units import count, first_few, known_macs, percent, percent_at_most, ranges, scaled

LEAST_GAIN = 0.01  # Of the MACs.
MOST_PARTITION_ROWS = 24


@dataclass(frozen=True)
class ReasonGroup:
    reason: Reason  # As the first node has it.
    status: str
    nodes: list[tuple[int, NodePlacement]]


def reason_groups(plan: Plan) -> list[ReasonGroup]:
    """By rule and fix; a node that breaks two is in two groups. Blockers come first, then by MACs."""
    groups: dict[tuple[str, str, str], ReasonGroup] = {}
    for subgraph, node in plan.counted_nodes():
        for position, reason in enumerate(node.reasons):
            key = reason.rule, node.label if reason.rule.endswith(".op") else "", reason.fix
            status = "unsupported" if position else node.status
            groups.setdefault(key, ReasonGroup(reason, status, [])).nodes.append((subgraph, node))
    return sorted(
        groups.values(),
        key=lambda group: (group.status != "blocked", -sum(node.macs or 0 for _, node in group.nodes)),
    )


def share_tone(share: float | None) -> Tone:
    return "warn" if share is None else "good" if share >= 0.95 else "warn" if share >= 0.5 else "bad"


def mac_share(plan: Plan) -> Span:
    """With a question mark when it leaves out nodes of unknown cost, and <= before an upper bound."""
    share = _mac_share(plan)
    if plan.upper_bound and plan.coverage.delegated_nodes:
        bound = share.text if share.text.startswith("<") else f"<={share.text}"
        return Span(bound, "warn" if share.tone == "good" else share.tone)
    return share


def brief_share(plan: Plan) -> str:
    failing = later_failure_text(plan)
    share = f"{share_text(plan, plan.coverage.known_macs)} of {'known ' * (plan.coverage.macs is None)}MACs"
    return f"{failing or share} ({plan.basis})"


def share_text(plan: Plan, share: float | None) -> str:
    return percent_at_most(share) if plan.upper_bound else percent(share)


def _mac_share(plan: Plan) -> Span:
    coverage = plan.coverage
    if failing := plan.later_failures():
        share = share_text(plan, coverage.known_macs if coverage.macs is None else coverage.macs)
        return Span(f"{share}, {plan.failure_at(failing[0][1]).word}", "bad")
    if coverage.macs is None and coverage.known_macs is not None:
        return Span(f"{share_text(plan, coverage.known_macs)}?", "warn")
    return Span(share_text(plan, coverage.macs), share_tone(coverage.macs))


def coverage_line(plan: Plan) -> Line:
    coverage, failing = plan.coverage, later_failure_text(plan)
    if coverage.nodes is None and not coverage.total_nodes and not coverage.delegated_nodes:
        return "no nodes to count"
    macs: list[str | Span] = ["MACs unknown"]
    if coverage.macs is not None:
        macs = [
            Span(share_text(plan, coverage.macs), "bad" if failing else share_tone(coverage.macs)),
            " of MACs",
        ]
    elif coverage.known_macs is not None:
        macs = [Span(share_text(plan, coverage.known_macs), "warn"), " of known MACs"]
    weights = (
        "" if coverage.weight_bytes is None else f", {share_text(plan, coverage.weight_bytes)} of weights"
    )
    nodes = (
        f"{share_text(plan, coverage.nodes)} of nodes ({coverage.delegated_nodes}/{coverage.total_nodes}), "
    )
    if plan.upper_bound and coverage.delegated_nodes:
        nodes = f"at most {nodes}"
    return [nodes, *macs, weights, Span(f"; {failing}" if failing else "", "bad")]


def later_failure_text(plan: Plan) -> str:
    """Empty if no node is known to fail."""
    if not (failing := plan.later_failures()):
        return ""
    subgraph, node = failing[0]
    if not plan.failure_at(node).blames_a_node:
        return plan.failure_at(node).phrase
    where = "" if subgraph == plan.subgraph else f" of subgraph {subgraph}"
    others = f" and {len(failing) - 1} more" if len(failing) > 1 else ""
    return f"{plan.failure_at(node).phrase} node {node.index} ({node.label}){where}{others}"


def later_failure_cases(suite: str, plan: Plan) -> Iterator[Case]:
    if failing := plan.later_failures():
        reason = failing[0][1].later_failures[0]
        message = f"{plan.basis}: {plain(coverage_line(plan))}. {reason.message} {reason.fix}"
        yield Case(suite, plan.backend, "failure", message)


def model_line(plan: Plan, size_bytes: int | None) -> str:
    known = sum(node.macs or 0 for _, node in plan.counted_nodes())
    macs = f", {known_macs(known, plan.coverage.unknown_cost_nodes)} MACs" if known else ""
    size = f", {scaled(size_bytes, 'B')}" if size_bytes else ""
    others = f" (and {uncounted})" if (uncounted := _uncounted(plan)) else ""
    return f"{count(plan.coverage.total_nodes, 'node')}{others}{macs}{size}"


def numbering_facts(plan: Plan | None) -> list[tuple[str, Line]]:
    """Why a node's number may be above the count, for a report without the model's line."""
    uncounted = _uncounted(plan) if plan else ""
    return (
        [("Nodes", Span(f"the numbers include {uncounted}; the counts do not", "dim"))] if uncounted else []
    )


def _uncounted(plan: Plan) -> str:
    amount = sum(not node.counted for graph in plan.subgraphs if graph.counted for node in graph.nodes)
    return f"{amount:,} that only unpack{'s' * (amount == 1)} constants" if amount else ""


def origin_text(plan: Plan) -> str:
    if not plan.revision:
        return plan.basis
    return f"{plan.basis} {'in' if plan.source == 'observed' else 'from'} {plan.revision}"


def limits_text(plan: Plan) -> str:
    scope = " in each subgraph" if sum(graph.counted for graph in plan.subgraphs) > 1 else ""
    most = f"at most {count(plan.max_partitions, 'partition')}{scope}" if plan.max_partitions else ""
    fewest = f"at least {count(plan.min_nodes, 'node')} each" if plan.min_nodes else ""
    return ", ".join(filter(None, [most, fewest]))


def of_subgraph(plan: Plan, subgraph: int) -> str:
    """Nothing for the chosen subgraph."""
    return "" if subgraph == plan.subgraph else f" of subgraph {subgraph}"


def _runner(plan: Plan, subgraph: int, partition: Partition) -> str:
    """Where nothing falls back, the nodes that are left behind do not run on the CPU either."""
    nodes = (plan.subgraphs[subgraph].nodes[index] for index in partition.nodes)
    is_stranded = any(reason.family == NO_FALLBACK for node in nodes for reason in node.later_failures)
    return "cannot run" if is_stranded else partition.backend


def _runner_tone(plan: Plan, partition: Partition) -> Tone:
    return "good" if partition.backend == plan.backend != "cpu" else "warn"


def _holders(plan: Plan) -> list[int]:
    """The subgraphs in which the backend has a partition."""
    counted = (graph for graph in plan.subgraphs if graph.counted)
    return [
        graph.index for graph in counted if any(each.backend == plan.backend for each in graph.partitions)
    ]


def partitions_place(plan: Plan) -> str:
    """Nothing if they are all in the chosen subgraph."""
    if (holders := _holders(plan)) in ([], [plan.subgraph]):
        return ""
    return f" in subgraph {holders[0]}" if len(holders) == 1 else f" in {len(holders)} subgraphs"


def counts_line(plan: Plan) -> str:
    """For a plan from a device's log, which names no node and may lack a count."""
    coverage, given = plan.coverage, plan.coverage.model_fields_set
    parts = []
    if {"delegated_nodes", "total_nodes"} <= given:
        parts.append(f"{coverage.delegated_nodes} of {count(coverage.total_nodes, 'node')}")
    elif "delegated_nodes" in given:
        parts.append(count(coverage.delegated_nodes, "node"))
    if "partitions" in given:
        parts.append(count(coverage.partitions, "partition"))
    return f"{' in '.join(parts)}, by the device's log"


def partitions_line(plan: Plan, most: int = 5) -> Line:
    partitions = plan.subgraphs[plan.subgraph].partitions
    place = partitions_place(plan)
    if plan.backend in backend_names() and get_backend(plan.backend).own_engine:
        left = sum(node.status != "delegated" for _, node in plan.counted_nodes())
        return "none, since it is no delegate" + f"; it cannot run {count(left, 'node')}" * bool(left)
    line: list[str | Span] = [f"{plan.coverage.partitions} delegated{place}"]
    if place and partitions:
        line.append(f"; subgraph {plan.subgraph}")
    for position, partition in enumerate(partitions[:most]):
        text = f"{_runner(plan, plan.subgraph, partition)} {ranges(partition.nodes, most=2)}"
        line += [" > " if position else ": ", Span(text, _runner_tone(plan, partition))]
    if len(partitions) > most:
        line.append(f" > {len(partitions) - most} more")
    return line


def partition_table(plan: Plan) -> Iterator[Block]:
    counted = [graph for graph in plan.subgraphs if graph.counted]
    titles = [">Subgraph", "Runs on", "Nodes", ">Count", ">MACs", ">In", ">Out"]
    rows: list[Sequence[Line]] = [
        [
            str(graph.index),
            Span(_runner(plan, graph.index, partition), _runner_tone(plan, partition)),
            Span(
                ranges(partition.nodes, most=3), link=Link(plan, [(graph.index, n) for n in partition.nodes])
            ),
            str(len(partition.nodes)),
            scaled(partition.macs),
            scaled(partition.input_bytes, "B"),
            scaled(partition.output_bytes, "B"),
        ]
        for graph in counted
        for partition in graph.partitions
    ]
    if len(counted) <= 1:  # The subgraph's column would say nothing.
        titles, rows = titles[1:], [row[1:] for row in rows]
    many = f", from the first of {len(rows):,}" if len(rows) > MOST_PARTITION_ROWS else ""
    yield Heading.of("Partitions", f"in execution order{many}")
    yield Table(titles, rows, MOST_PARTITION_ROWS)


def left_behind(plan: Plan, *, most_groups: int | None = None, most_names: int = 3) -> Iterator[Block]:
    groups = reason_groups(plan)
    if not groups or plan.backend == "cpu":
        return
    items = []
    for group in groups[:most_groups]:
        ops = Counter(node.label for _, node in group.nodes).most_common()
        link = Link(plan, [(subgraph, node.index) for subgraph, node in group.nodes])
        head: list[str | Span] = [
            Span(first_few([f"{amount} {op}" for op, amount in ops], 3), "strong", link),
            f" {group.status}",
            Span(f" [{group.reason.rule}]", "dim"),
        ]
        fix = [f"Fix: {group.reason.fix}"] if most_groups is None else []
        items.append(Item(head, [group.reason.message, *_node_lines(plan, group.nodes, most_names), *fix]))
    if len(groups) > len(items):
        items.append(
            Item(Span(f"{count(len(groups) - len(items), 'more reason')}: see `coverage --config`", "dim"))
        )
    yield Heading("Left behind")
    yield Items(items)


def worthwhile(plan: Plan) -> list[Advice]:
    """The JSON has the small gains too."""
    return [
        entry
        for entry in plan.advice
        if entry.ends_failure
        or entry.partitions_after < entry.partitions_before
        or entry.macs_gain is None
        or entry.macs_gain >= LEAST_GAIN
        or math.isclose((plan.coverage.nodes or 0) + (entry.nodes_gain or 0), 1)
    ]


def advice(plan: Plan, *, most: int) -> Iterator[Block]:
    if entries := worthwhile(plan):
        yield Heading.of("Advice", "predicted by partitioning again")
        items = []
        for entry in entries[:most]:
            nodes = [(ref.subgraph, plan.subgraphs[ref.subgraph].nodes[ref.index]) for ref in entry.nodes]
            items.append(Item(entry.summary, [*(_node_lines(plan, nodes, 2) if most > 1 else ()), entry.fix]))
        yield Items(items)


def advice_link(plan: Plan, entry: Advice) -> Link:
    return Link(plan, [(node.subgraph, node.index) for node in entry.nodes])


def _node_lines(plan: Plan, nodes: Sequence[tuple[int, NodePlacement]], most: int) -> Iterator[Line]:
    rest = defaultdict(list)
    for subgraph, node in nodes[most:]:
        rest[subgraph].append(node.index)
    others = [ranges(indices, most=4) + of_subgraph(plan, subgraph) for subgraph, indices in rest.items()]
    for position, (subgraph, node) in enumerate(nodes[:most], 1):
        text = f'node {node.index}{of_subgraph(plan, subgraph)} "{readable(node.name, node.op)}"'
        if others and position == most:
            text += f", and {first_few(others, 2, '; ')}"
        yield Span(text, "dim", Link(plan, [(subgraph, node.index)]))
