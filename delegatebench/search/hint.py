"""A quick look at whether `fix` has anything to try, for other commands to end with."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath

from delegatebench.backends.substitutes import FLEX_LIST
from delegatebench.config.binding import Binding
from delegatebench.errors import ModelError
from delegatebench.partitioning.placer import NodeId
from delegatebench.partitioning.plan import Plan
from delegatebench.rewrite.applying import Rewriter, Subject
from delegatebench.rewrite.declaration import Trigger

MOST_TRIES = 12


def fix_command(binding: Binding, plan: Plan | None) -> str | None:
    """To paste into a shell; None if no rewrite applies."""
    config, source = binding.config, binding.model.as_stored.source
    if (
        not plan
        or not (source.file or source.bundled_as or source.made_from)
        or not config.delegate.rules
        or config.partitioning.exclude_nodes
    ):
        return None
    if any(node.op.startswith(FLEX_LIST) for _, node in plan.counted_nodes()):
        return None  # Only converting again removes those, and they keep the rest from most delegates.
    if (flags := _flags_for_fix(binding, plan)) is None:
        return None
    is_plain = not config.changed_values().keys() & {"options", "partitioning"}
    saved = "fixed.tflite"
    if source.bundled_as:
        saved = f"fixed{PurePath(source.bundled_as[0]).suffix}"
    path = f"./{source.label}" if source.label.startswith("-") else source.label
    return shlex.join(
        [
            "delegatebench",
            "fix",
            path,
            "--config",
            config.backend if is_plain else "YOUR.yaml",
            *flags,
            "--save",
            saved,
        ]
    )


def _flags_for_fix(binding: Binding, plan: Plan) -> list[str] | None:
    """The flags with which a rewrite cures a refused node; None if none does. It tries one of each op."""
    index, model = plan.subgraph, binding.prepared.model
    refused, graph = frozenset(_refused_nodes(plan)), model.subgraphs[index]
    nodes = {graph.nodes[n].kind: graph.nodes[n] for subgraph, n in sorted(refused) if subgraph == index}
    if not nodes:
        return None
    tries: list[tuple[list[str], set[int]]] = [([], set()), (["--freeze"], {index})]
    for flags, frozen in [([], {index})] if binding.resized_inputs else tries:
        try:
            rewriter = Rewriter(Subject(model, binding.config, frozen, refused), model, index)
        except ModelError:  # It cannot be edited.
            return None
        for node in list(nodes.values())[:MOST_TRIES]:
            if any(
                rewriter.cures(node, trigger)
                for trigger in (Trigger.ALWAYS, Trigger.PATTERN, Trigger.REFUSAL)
            ):
                return flags
    return None


def _refused_nodes(plan: Plan) -> Iterator[NodeId]:
    """Those that break a rule of the backend's own, or would fail later."""
    for subgraph, node in plan.counted_nodes():
        if node.later_failures or any(reason.rule.startswith(f"{plan.backend}.") for reason in node.reasons):
            yield subgraph, node.index
