"""A plan from what a real runtime did, and how it differs from the prediction."""

from collections.abc import Mapping, Sequence
from functools import cache

from delegatebench import codes
from delegatebench.backends.rules import Reason, Violation
from delegatebench.config.binding import Binding
from delegatebench.notices import Notice
from delegatebench.partitioning import core_rules
from delegatebench.partitioning.assembly import assemble_plan, describe_nodes
from delegatebench.partitioning.caveats import general_caveats
from delegatebench.partitioning.ledger import Ledger
from delegatebench.partitioning.placer import NodeId, Outcome, Placer, Standing
from delegatebench.partitioning.plan import Plan
from delegatebench.partitioning.subsets import Step, steps_of


def observed_plan(
    binding: Binding,
    steps: Mapping[int, Sequence[tuple[str, Sequence[int]]]],
    revision: str,
    reasons: Mapping[NodeId, Sequence[Reason]] | None = None,
    withheld: Mapping[NodeId, Standing] | None = None,
) -> Plan:
    """`steps` is each subgraph's execution plan, as who runs which nodes; `reasons` are the delegate's own.

    Our rules explain a node that it left if they leave it too, since its own reasons name only an op.
    It was never offered those in `withheld`.
    """
    backend, alone, ledger = binding.config.delegate, steps_of(binding.model), Ledger(binding)
    schedules = {
        subgraph: [Step.fused(who, [alone[subgraph][i] for i in nodes]) for who, nodes in plan]
        for subgraph, plan in steps.items()
    }
    taken = {
        (subgraph, index)
        for subgraph, plan in steps.items()
        for who, nodes in plan
        if who == backend.name and who != "cpu"
        for index in nodes
    }
    placer = Placer(binding, backend, binding.config.options)
    not_taken = core_rules.NOT_TAKEN.reason(Violation(f"{backend.title} left it"))

    @cache
    def predicted() -> list[Outcome]:
        return placer.place()

    def standing(subgraph: int, index: int) -> Standing:
        if (subgraph, index) in taken:
            return "delegated", ()
        if kept_back := (withheld or {}).get((subgraph, index)):
            return kept_back
        if not backend.observed_only:
            status, why = placer.standing(predicted()[subgraph], subgraph, index)
            if status in ("unsupported", "blocked", "dropped"):
                return status, why
        if given := (reasons or {}).get((subgraph, index)):
            return "unsupported", tuple(given)
        if not backend.observed_only and (size := predicted()[subgraph].tie):
            found = f"at size {size} it ties with the one that was kept"
            return "dropped", (core_rules.MAX_PARTITIONS.reason(Violation(found)),)
        return "unknown", (not_taken,)

    plan = assemble_plan(ledger, schedules, standing, "observed", later_failures={})
    return plan.model_copy(
        update={"revision": revision, "warnings": tuple(general_caveats(ledger, schedules))}
    )


def same_partitions(one: Plan, other: Plan) -> bool:
    """Compares the backend's own partitions, in the subgraphs that coverage counts."""
    return _partitions(one) == _partitions(other)


def mismatch(binding: Binding, predicted: Plan, observed: Plan) -> Notice | None:
    expected, actual = _partitions(predicted), _partitions(observed)
    if expected == actual or not observed.subgraphs:  # A log has only counts, which its reader compares.
        return None
    ledger, foreseen, taken = Ledger(binding), set().union(*expected), set().union(*actual)
    differences = [
        f"{verb} {describe_nodes(ledger, sorted(nodes))}"
        for verb, nodes in (("also took", taken - foreseen), ("left", foreseen - taken))
        if nodes
    ]
    what = (
        " and ".join(differences)
        or f"cut the same nodes into {len(actual)} partitions, not our {len(expected)}"
    )
    return Notice(codes.PLACEMENT_MISMATCH, f"The real delegate differs from the prediction: it {what}.")


def _partitions(plan: Plan) -> set[frozenset[NodeId]]:
    return {
        frozenset((graph.index, index) for index in partition.nodes)
        for graph in plan.subgraphs
        for partition in graph.partitions
        if graph.counted and graph.nodes[partition.nodes[0]].status == "delegated"
    }
