"""Predicting a plan."""

from collections.abc import Mapping, Sequence

from delegatebench import codes
from delegatebench.analysis.loading import load_fault
from delegatebench.analysis.per_model import once_per_model
from delegatebench.backends.registry import get_backend
from delegatebench.backends.rules import Reason, Verdict, Violation
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import UsageError
from delegatebench.model import Model
from delegatebench.partitioning import core_rules
from delegatebench.partitioning.advice import advise_on
from delegatebench.partitioning.assembly import assemble_plan, partitions_of
from delegatebench.partitioning.caveats import caveats
from delegatebench.partitioning.compiled import CompiledPlacer
from delegatebench.partitioning.ledger import Ledger, Schedules
from delegatebench.partitioning.placer import NodeId, Outcome, Placer
from delegatebench.partitioning.plan import Plan
from delegatebench.partitioning.subsets import Step


def partition(model: Model, config: Config) -> Plan:
    """Predict which nodes the config's backend takes, why not the others, and what to change."""
    return predict(Binding(model, config))


def placer_for(binding: Binding, *, ask_compiler: bool = True) -> Placer:
    """Without `ask_compiler`, a backend's rules are used even where its compiler is installed."""
    backend = binding.config.delegate
    is_compiled = (ask_compiler or not backend.rules) and backend.asks_compiler
    return (CompiledPlacer if is_compiled else Placer)(binding, backend, binding.config.options)


def predict(
    binding: Binding, *, advise: bool = True, ask_compiler: bool = True, only_place: bool = False
) -> Plan:
    """With nothing run. Where the backend's compiler is asked, the plan is an observed one.

    With `only_place` it is not asked for its figures, nor whether the model then compiles.
    """
    backend, placer = binding.config.delegate, _predicting_placer(binding, ask_compiler)
    compiled = placer if isinstance(placer, CompiledPlacer) else None
    ledger = Ledger(binding)
    outcomes = placer.place()
    schedules, verdicts = _with_fallback(placer, outcomes)
    plan = assemble_plan(
        ledger,
        schedules,
        lambda subgraph, index: placer.standing(outcomes[subgraph], subgraph, index),
        "observed" if compiled else "predicted",
        _later_failures(ledger, schedules, verdicts)
        | _without_fallback(ledger, schedules)
        | (_fatal(binding) if not compiled else {} if only_place else compiled.failures())
        | {(at, i): (why,) for at, each in enumerate(outcomes) for i, why in each.claim.crashes.items()}
        | ({} if backend.own_engine else _load_failures(binding.model)),
    )
    if not (backend.rules or backend.compiler) or any(
        notice.code in codes.LEADING for notice in binding.prepared.notices
    ):
        advise = False  # No change to a node would help.
    origin: dict[str, object] = {"revision": backend.revision, "upper_bound": bool(backend.narrowed_by)}
    if compiled:
        origin = {
            "revision": compiled.revision,
            "coverage": compiled.recounted(plan.coverage, ledger.calls),
            "estimate": None if only_place else compiled.estimate(ledger.calls),
        }
    plan = plan.model_copy(update=origin)
    return plan.model_copy(
        update={
            "max_partitions": placer.limits.max_partitions,
            "min_nodes": placer.limits.min_nodes,
            "advice": advise_on(plan, placer, ledger, schedules) if advise else (),
            "warnings": tuple(caveats(plan, placer, ledger, outcomes, schedules)),
        }
    )


def predicted_partitions(binding: Binding) -> list[list[Step]]:
    """Those of `predict`, by subgraph, without the cost of explaining them."""
    placer = _predicting_placer(binding, True)
    schedules, _ = _with_fallback(placer, placer.place())
    absorbed = Ledger(binding).absorbed(schedules)
    return [partitions_of(graph, schedules, absorbed.get(graph.index)) for graph in binding.model.subgraphs]


def _predicting_placer(binding: Binding, ask_compiler: bool) -> Placer:
    if (backend := binding.config.delegate).observed_only:
        raise UsageError(
            f"{backend.name} has no rules to predict from. With --allow-library, its placement is observed."
        )
    return placer_for(binding, ask_compiler=ask_compiler)


def _with_fallback(placer: Placer, outcomes: Sequence[Outcome]) -> tuple[Schedules, dict[NodeId, Verdict]]:
    """The execution plans, and for each delegated node the verdict of the delegate that took it."""
    binding = placer.binding
    fallback = get_backend(binding.config.fallback)
    second = Placer(binding, fallback, fallback.default_options())
    schedules = {}
    verdicts: dict[NodeId, Verdict] = {}
    for graph, outcome in zip(binding.model.subgraphs, outcomes, strict=True):
        schedules[graph.index] = outcome.steps
        taken = {index: placer.verdicts[graph.index][index] for index in outcome.claim.nodes}
        if not graph.name.startswith("VALIDATION:"):
            schedules[graph.index], rest = second.offer_rest(graph.index, outcome.steps)
            taken |= rest
        verdicts |= {(graph.index, index): verdict for index, verdict in taken.items()}
    return schedules, verdicts


def _later_failures(
    ledger: Ledger, schedules: Schedules, verdicts: Mapping[NodeId, Verdict]
) -> dict[NodeId, tuple[Reason, ...]]:
    """The decomposition of a composite that a delegate runs whole is never prepared."""
    absorbed = ledger.absorbed(schedules)
    unused = {index for index, taker in absorbed.items() if not get_backend(taker).policy.inlines_composites}
    return {node: verdict.cautions for node, verdict in verdicts.items() if node[0] not in unused}


def _without_fallback(ledger: Ledger, schedules: Schedules) -> dict[NodeId, tuple[Reason, ...]]:
    config = ledger.binding.config
    reason = config.delegate.policy.left_behind(config.options)
    return dict.fromkeys(ledger.left_behind(schedules), (reason,)) if reason else {}


def _fatal(binding: Binding) -> dict[NodeId, tuple[Reason, ...]]:
    policy = binding.config.delegate.policy
    dynamic = {(subgraph, cause.node): cause.why for subgraph, cause in binding.prepared.dynamic.items()}
    return {
        (graph.index, node.index): (reason,)
        for graph in binding.model.subgraphs
        for node in graph.nodes
        if (reason := policy.fatal(node, dynamic.get((graph.index, node.index))))
    }


@once_per_model
def _load_failures(model: Model) -> dict[NodeId, tuple[Reason, ...]]:
    """The nodes that use a tensor for which LiteRT refuses the file."""
    return {
        (graph.index, node.index): (core_rules.LOADS.reason(Violation(fault)),)
        for graph in model.subgraphs
        for node in graph.nodes
        for fault in map(load_fault, (*node.outputs, *node.present_inputs))
        if fault
    }
