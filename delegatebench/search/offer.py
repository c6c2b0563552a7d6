"""The `fix` command that other commands end with, where it is predicted to gain."""

import os
import shlex
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import PurePath

import numpy as np

from delegatebench import codes
from delegatebench.analysis.op_groups import LOOKUPS
from delegatebench.config.binding import Binding
from delegatebench.config.loader import config_words
from delegatebench.errors import ModelError
from delegatebench.evaluate.excerpts import excerpt_binding
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.feeds import dataset_of
from delegatebench.kernels.registry import declared_kernels
from delegatebench.model import Op
from delegatebench.model.editing import excerpt, handed_on
from delegatebench.partitioning.plan import Plan
from delegatebench.partitioning.planner import predict
from delegatebench.results.report import Offer
from delegatebench.rewrite.applying import MOST_PATTERN_NODES
from delegatebench.rewrite.declaration import Trigger
from delegatebench.rewrite.shaping import open_inputs
from delegatebench.search.candidates import Candidate, Goal, Search
from delegatebench.search.delegation import NEARLY_ALL
from delegatebench.search.improving import search_for
from delegatebench.search.prospects import has_placeholder, with_frozen_shapes

_FEW_NODES = 100
MOST_NODES_UNASKED = 2_000  # In the file. On more, the search would be most of the command's time.
LEAST_SHARE_UNASKED = 0.25  # Of the MACs. A backend that still takes less is no use for a larger model.
_TYPICAL_SHARE, _LEAST_REPEATS = 0.9, 2


def offer_fixes(
    placed: Sequence[tuple[Binding, Plan | None]], *, is_survey: bool, number: int | None = None
) -> dict[Binding, Offer]:
    """A search costs several predictions. So a survey of a larger model stops at the first offer.

    One of several models has a number, which gives its command a file of its own.
    """
    known = sorted(
        ((binding, plan) for binding, plan in placed if plan),
        key=lambda each: each[1].coverage.known_macs or 0,
    )
    offers = {}
    for binding, plan in known:
        is_brief = is_survey and plan.coverage.total_nodes > _FEW_NODES
        if is_brief and (plan.coverage.known_macs or 0) >= NEARLY_ALL and not plan.later_failures():
            continue
        if offer := (offer_fix_if_quick if is_survey else offer_fix)(binding, plan, number):
            offers[binding] = offer
            if is_brief:
                break
    return offers


def offer_fix_if_quick(binding: Binding, plan: Plan | None, number: int | None = None) -> Offer | None:
    """For a command that was asked something else than how to get this backend to take the model."""
    if not plan or sum(len(graph.nodes) for graph in binding.model.subgraphs) > MOST_NODES_UNASKED:
        return None
    if plan.coverage.total_nodes <= _FEW_NODES or plan.coverage.known_macs is None:
        return offer_fix(binding, plan, number)
    if plan.coverage.known_macs < LEAST_SHARE_UNASKED and _is_hopeless(binding, plan):
        return None
    offer = offer_fix(binding, plan, number)
    return offer if offer and (offer.macs or 0) >= LEAST_SHARE_UNASKED else None


def offer_fix(binding: Binding, plan: Plan | None, number: int | None = None) -> Offer | None:
    if not (plan and _is_worth_a_search(binding, plan) and (gain := _gain(binding, plan))):
        return None
    found, flags = gain
    return _offer(binding, found, *flags, number=number)


def _gain(binding: Binding, plan: Plan) -> tuple[Candidate, list[str]] | None:
    """With the flags that `fix` needs for it."""
    frozen = {plan.subgraph: binding.resized_inputs} if binding.resized_inputs else {}
    goal = Goal(binding.model, [binding.config], frozen, ask_compiler=False)
    with suppress(ModelError):  # It cannot be edited.
        search = Search(goal, [plan])
        if found := search.any_gain():
            return found, []
        is_open = bool(open_inputs(binding.entry.subgraph) or binding.prepared.dynamic)
        may_freeze = not frozen and (is_open or search.has_near_misses) and not has_placeholder(binding.model)
        if may_freeze and (found := Search(with_frozen_shapes(goal), [plan]).any_gain()):
            return found, ["--freeze"]
    return None


def _is_hopeless(binding: Binding, plan: Plan) -> bool:
    """Whether the backend takes next to nothing even of the fixed first layers, which the others repeat."""
    if not _is_worth_a_search(binding, plan):
        return True
    if not (first := _first_layers(binding, plan)):
        return False
    before = predict(first, advise=False, ask_compiler=False)
    gain = _gain(first, before)
    shares = (each.coverage.known_macs or 0 for each in [before, *(gain[0].plans if gain else ())])
    return max(shares) < LEAST_SHARE_UNASKED / 2


def _first_layers(binding: Binding, plan: Plan) -> Binding | None:
    """The start of the graph, if it is short and nearly all of the work is in nodes like its own."""
    model = binding.prepared.model
    graph, placed = model.subgraphs[plan.subgraph], plan.subgraphs[plan.subgraph].nodes
    first, work = dict[Hashable, int](), [0] * len(graph.nodes)
    for node, placement in zip(graph.nodes, placed, strict=True):
        layer = node.kind, *((tensor.type_text, tensor.is_constant) for tensor in node.present_inputs)
        work[first.setdefault(layer, node.index)] += placement.macs or 0
    enough = _TYPICAL_SHARE * sum(node.macs or 0 for _, node in plan.counted_nodes())
    last = next((index for index, done in enumerate(accumulate(work)) if done >= enough), len(work))
    last += MOST_PATTERN_NODES  # A rewrite may start from a later node.
    if _LEAST_REPEATS * last > len(graph.nodes):
        return None
    # A table of embeddings is much of a file, and none of its work. What is looked up becomes an input.
    start = [node for node in graph.nodes[: last + 1] if placed[node.index].counted]
    nodes = [node for node in start if node.op not in LOOKUPS]
    given = [*graph.inputs, *(tensor for node in start if node.op in LOOKUPS for tensor in node.outputs)]
    outputs = [tensor for tensor in handed_on(graph, last) if graph.producer(tensor) in nodes]
    piece = excerpt(model, graph.index, nodes, outputs, {t.index: np.broadcast_to(0, t.shape) for t in given})
    return excerpt_binding(piece, binding.config, ())


def _is_worth_a_search(binding: Binding, plan: Plan) -> bool:
    return plan.source == "predicted" and _may_be_fixed(binding) and _has_refused_node(plan)


def offer_scaling(subject: Subject) -> Offer | None:
    """For a model that overflows fp16 on the subject's inputs."""
    binding, dataset = subject.binding, dataset_of(subject.binding)
    if not _may_be_fixed(binding):
        return None
    with suppress(ModelError):
        found = search_for(Goal(binding.model, [binding.config], {}), subject.target, dataset).any_gain()
        if found and any(site.rewrites[0].trigger is Trigger.OVERFLOW for site in found.applied.sites):
            return _offer(binding, found, *(["--data", os.fspath(dataset.path)] if dataset else []))
    return None


def _may_be_fixed(binding: Binding) -> bool:
    """A result must be proven, so the model must run: a custom op needs one of our kernels."""
    config, source = binding.config, binding.model.as_stored.source
    has_a_path = source.file or source.bundled_as or source.made_from
    runs = all(
        node.op is not Op.CUSTOM or node.kind in declared_kernels() for node in binding.reachable_nodes
    )
    loads = all(notice.code not in codes.LEADING for notice in binding.prepared.notices)
    if (
        binding.model.resized_from or config.context
    ):  # A rewrite may write in a size that is only a placeholder.
        return False
    return bool(
        has_a_path and config.delegate.rules and not config.partitioning.exclude_nodes and runs and loads
    )


def _has_refused_node(plan: Plan) -> bool:
    return any(node.later_failures or node.status != "delegated" for _, node in plan.counted_nodes())


def _offer(binding: Binding, found: Candidate, *flags: str, number: int | None = None) -> Offer:
    source, config = binding.model.as_stored.source, binding.config
    path = f"./{source.label}" if source.label.startswith("-") else source.label
    suffix = PurePath(source.bundled_as[0]).suffix if source.bundled_as else ".tflite"
    saved = f"fixed-{number}{suffix}" if number else f"fixed{suffix}"
    own = config_words(config, without=("threads", "benchmark"))
    command, coverage = ["delegatebench", "fix", path, *own, *flags, "--save", saved], found.plans[0].coverage
    return Offer(command=shlex.join(command), macs=coverage.known_macs, partitions=coverage.partitions)
