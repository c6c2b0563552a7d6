"""For each node that a backend refuses, the rewrite that almost cures it."""

from delegatebench.config.binding import Binding
from delegatebench.partitioning.placer import NodeId
from delegatebench.partitioning.planner import placer_for
from delegatebench.rewrite.applying import Applied, NearMiss, Rewritable, apply_rewrites
from delegatebench.rewrite.compiler_answers import CompilerAnswers
from delegatebench.rewrite.declaration import Trigger
from delegatebench.rewrite.preconditions import OPEN_SIZE
from delegatebench.rewrite.shaping import with_running_shapes


def refused_nodes(binding: Binding) -> set[NodeId]:
    """Those that break a rule of the backend's own, or that it would fail on later."""
    verdicts = placer_for(binding).verdicts
    return {
        (graph.index, index)
        for graph in binding.model.reachable_from(binding.entry.subgraph.index)
        for index, verdict in enumerate(verdicts[graph.index])
        if verdict.refusals or verdict.cautions
    }


def near_misses(binding: Binding, answers: CompilerAnswers | None = None) -> dict[NodeId, NearMiss]:
    """Numbered as in the binding's model. A node that a rewrite cures, or that none comes near, has none."""
    if not (binding.config.delegate.rules or answers):
        return {}
    refused, as_it_is = _with_every_rewrite(binding, set(), answers)
    if not (left := refused - _replaced(as_it_is).keys()):
        return {}
    # With one size, the reason that remains is the one that matters.
    _, frozen = _with_every_rewrite(binding, {binding.entry.subgraph.index}, answers)
    found = {node: NearMiss(id, OPEN_SIZE, needs_one_size=True) for node, id in _replaced(frozen).items()}
    return {node: miss for node, miss in (found | dict(frozen.near_misses)).items() if node in left}


def _with_every_rewrite(
    binding: Binding, frozen: set[int], answers: CompilerAnswers | None
) -> tuple[set[NodeId], Applied]:
    model = with_running_shapes(binding.model, {index: {} for index in frozen})
    refused = refused_nodes(Binding(model, binding.config))
    subject = Rewritable(model, binding.config, frozen, refused, answers=[answers])
    return refused, apply_rewrites(subject, [Trigger.ALWAYS, Trigger.PATTERN, Trigger.REFUSAL])


def _replaced(applied: Applied) -> dict[NodeId, str]:
    """Each node that a site took the place of, and that site's rewrite."""
    return {
        (site.node[0], index): site.kind.id
        for site in applied.sites
        for index in (site.node[1], *site.absorbed)
    }
