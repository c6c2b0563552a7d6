"""What a reader must know before trusting a predicted plan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from delegatebench import codes
from delegatebench.backends.backend import Backend
from delegatebench.backends.checks import counted
from delegatebench.backends.options import Where
from delegatebench.backends.registry import get_backend
from delegatebench.backends.rules import (
    DOES_NOT_COMPILE,
    DOES_NOT_LOAD,
    NO_FALLBACK,
    WRONG_RESULT,
    Reason,
    Scope,
)
from delegatebench.config.binding import Binding
from delegatebench.model.compiled import is_compiled
from delegatebench.notices import Notice
from delegatebench.partitioning import core_rules
from delegatebench.partitioning.assembly import describe_nodes
from delegatebench.partitioning.ledger import Ledger, Schedules
from delegatebench.partitioning.placer import NodeId, Outcome, Placer
from delegatebench.partitioning.plan import Plan


def caveats(
    plan: Plan, placer: Placer, ledger: Ledger, outcomes: Sequence[Outcome], schedules: Schedules
) -> Iterator[Notice]:
    yield from _later_failures(plan, ledger)
    for fault, nodes in host_faults(plan, ledger.binding).items():
        yield Notice(
            codes.HOST_FAULT, f"{placer.backend.title} takes {describe_nodes(ledger, nodes, most=1)}. {fault}"
        )
    if plan.upper_bound and (vendor := placer.backend.narrowed_by):
        yield Notice(
            codes.UPPER_BOUND,
            f"The coverage of {plan.backend} is an upper bound. The device refuses what is refused here, "
            f"and {vendor} may refuse more, which would also change the partitions."
            + _real_answer(placer.backend),
        )
    yield from general_caveats(ledger, schedules)
    yield from _what_ifs(plan, placer)
    for option in placer.backend.diagnostics(placer.options, Where.PREDICTION):
        yield from _graph_dump(plan, option)
    for subgraph in ledger.calls:
        if size := outcomes[subgraph].tie:
            yield Notice(
                codes.PARTITION_TIE,
                f"Partitions of {counted(size, 'node')} tie at the limit in subgraph {subgraph}. "
                "Upstream does not say which it keeps: a device may keep another than we show.",
            )
    inlined = core_rules.INLINED.id
    if split := [(s, n.index) for s, n in plan.counted_nodes() if any(r.rule == inlined for r in n.reasons)]:
        yield Notice(
            codes.INLINED_COMPOSITE,
            f"The runtime inlines {describe_nodes(ledger, split)}, and may join their parts with other "
            "partitions. We list them under their own subgraphs, so our partition count is an upper bound.",
        )


def _real_answer(backend: Backend) -> str:
    if not backend.sdk:
        return ""
    is_here = backend.sdk.is_installed
    return f" For the real answer: {f'--config {backend.name}' if is_here else backend.sdk.install_command}"


def general_caveats(ledger: Ledger, schedules: Schedules) -> Iterator[Notice]:
    """Those that hold for an observed plan too."""
    binding = ledger.binding
    yield from binding.config.delegate.notices(binding.model, binding.config.options)
    yield from binding.prepared.notices
    yield from _left_behind(ledger, schedules)
    changed = binding.config.delegate.changed_options(binding.config.options)
    if names := [option.name for option in changed if option.device_only and option.changes]:
        yield Notice(
            codes.DEVICE_ONLY, f"These act only on the device, and change nothing here: {', '.join(names)}."
        )
    yield from _other_signatures(binding)
    for position, tensor in binding.open_inputs.items():
        name = binding.entry.input_names[position]
        yield Notice(
            codes.OPEN_SHAPE,
            f'Input "{name}" can be resized, and is counted at its stored shape, {list(tensor.shape)}. '
            "Give the real one with --shape.",
        )
    if unknown := [
        (subgraph, index)
        for subgraph, index in ledger.counted
        if ledger.macs[subgraph][index] is None
        and not is_compiled(binding.model.subgraphs[subgraph].nodes[index])
    ]:
        yield Notice(codes.UNKNOWN_COST, f"The cost of {describe_nodes(ledger, unknown, most=2)} is unknown.")


def _left_behind(ledger: Ledger, schedules: Schedules) -> Iterator[Notice]:
    config = ledger.binding.config
    policy, left = config.delegate.policy, ledger.left_behind(schedules)
    is_harmless = left and not policy.left_behind(config.options)
    if is_harmless and (notice := policy.left_behind_notice(describe_nodes(ledger, left, most=1))):
        yield notice


def _other_signatures(binding: Binding) -> Iterator[Notice]:
    others = [signature.key for signature in binding.model.signatures if signature.subgraph != 0]
    if others and binding.config.signature is None:
        yield Notice(
            codes.OTHER_SIGNATURES, f"This is subgraph 0. --signature chooses another: {', '.join(others)}."
        )


def host_faults(plan: Plan, binding: Binding) -> dict[str, list[NodeId]]:
    """Each fault, with the delegated nodes that have it. Any subgraph counts: the runtime prepares all."""
    found = defaultdict(list)
    for graph, placed in zip(binding.model.subgraphs, plan.subgraphs, strict=True):
        scope = Scope(binding.model, graph, binding.config.options)
        for node, placement in zip(graph.nodes, placed.nodes, strict=True):
            if placement.status == "delegated" and (fault := binding.config.delegate.host_fault(node, scope)):
                found[fault].append((graph.index, node.index))
    return found


def _later_failures(plan: Plan, ledger: Ledger) -> Iterator[Notice]:
    by_rule: defaultdict[tuple[str, str], list[tuple[NodeId, Reason]]] = defaultdict(list)
    for graph in plan.subgraphs:
        for node in graph.nodes:
            taker = plan.backend if node.status == "delegated" else ledger.binding.config.fallback
            for reason in node.later_failures:
                if reason.rule != core_rules.LOADS.id:  # That is no delegate's doing, and has its own notice.
                    by_rule[taker, reason.rule].append(((graph.index, node.index), reason))
    backend = ledger.binding.config.delegate
    for (taker, rule), found in by_rule.items():
        nodes, reason = describe_nodes(ledger, [node for node, _ in found]), found[0][1]
        outcome = "gives a wrong result" if reason.family == WRONG_RESULT else "fails to prepare"
        failure = f"{get_backend(taker).title} claims {nodes}, then {outcome}"
        is_cited = backend.rules and rule in backend.rules.rules and not backend.rules.rules[rule].check
        if is_cited or reason.family == NO_FALLBACK:
            failure = f"{backend.title} fails on any model that has {nodes}"  # Whoever would take them.
        if reason.family in (DOES_NOT_COMPILE, DOES_NOT_LOAD):
            failure = f"The model {reason.family.replace('_', ' ')} for {backend.name}"
        yield Notice(codes.FAILS_LATER, f"{failure}. {reason.message} {reason.fix}")


def _what_ifs(plan: Plan, placer: Placer) -> Iterator[Notice]:
    policy, title = placer.backend.policy, placer.backend.title
    requested = placer.binding.config.partitioning.max_delegated_partitions
    if placer.exclusions and plan.source == "predicted":
        yield Notice(codes.WHAT_IF, f"Exclusions are a what-if: {title} has no option for them.")
    adds_minimum = placer.limits.min_nodes and not policy.default_limits.min_nodes
    if adds_minimum or (not policy.has_limit_options and placer.limits != policy.default_limits):
        yield Notice(codes.WHAT_IF, f"These partition limits are a what-if: {title} has no option for them.")
    if requested and placer.limits.max_partitions and requested > placer.limits.max_partitions:
        yield Notice(
            codes.LIMIT_CAPPED, f"{title} caps max_delegated_partitions at {placer.limits.max_partitions}."
        )


def _graph_dump(plan: Plan, option: str) -> Iterator[Notice]:
    for graph in plan.subgraphs:
        for partition in (partition for partition in graph.partitions if partition.backend == plan.backend):
            nodes = (graph.nodes[index] for index in partition.nodes)
            listed = "; ".join(f"{node.index} {node.op} {node.output}" for node in nodes)
            yield Notice(
                codes.GRAPH_DEBUG, f"{option}, from our predicted plan and not from a device: {listed}."
            )
