"""Predicting a plan."""

from collections.abc import Sequence

from delegatebench.backends.registry import get_backend
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import UsageError
from delegatebench.model import Model
from delegatebench.partitioning.advice import advise_on
from delegatebench.partitioning.assembly import assemble_plan
from delegatebench.partitioning.caveats import caveats
from delegatebench.partitioning.ledger import Ledger, Schedules
from delegatebench.partitioning.placer import Outcome, Placer
from delegatebench.partitioning.plan import Plan


def partition(model: Model, config: Config) -> Plan:
    """Predict which nodes the config's backend takes, why not the others, and what to change."""
    return predict(Binding(model, config))


def predict(binding: Binding, *, advise: bool = True) -> Plan:
    backend = binding.config.delegate
    if backend.observed_only:
        raise UsageError(
            f"{backend.name} has no rules to predict from. `delegatebench run` observes its placement."
        )
    placer, ledger = Placer(binding, backend, binding.config.options), Ledger(binding)
    outcomes = placer.place()
    schedules = _with_fallback(binding, outcomes)
    plan = assemble_plan(
        ledger,
        schedules,
        lambda subgraph, index: placer.standing(outcomes[subgraph], subgraph, index),
        "predicted",
    )
    return plan.model_copy(
        update={
            "revision": backend.revision,
            "max_partitions": placer.limits.max_partitions,
            "min_nodes": placer.limits.min_nodes,
            "advice": advise_on(plan, placer, ledger, schedules) if advise and backend.rules else (),
            "warnings": tuple(caveats(plan, placer, ledger, outcomes)),
        }
    )


def _with_fallback(binding: Binding, outcomes: Sequence[Outcome]) -> Schedules:
    fallback = get_backend(binding.config.fallback)
    placer = Placer(binding, fallback, fallback.default_options())
    return {
        graph.index: outcome.steps
        if graph.name.startswith("VALIDATION:")
        else placer.offer_rest(graph.index, outcome.steps)
        for graph, outcome in zip(binding.model.subgraphs, outcomes, strict=True)
    }
