"""The `fix` command that other commands end with, where it is predicted to gain."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.loader import config_words
from delegatebench.config.schema import Config
from delegatebench.errors import ModelError
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.feeds import dataset_of
from delegatebench.kernels.registry import declared_kernels
from delegatebench.model import Op
from delegatebench.model.entry import Entry
from delegatebench.partitioning.plan import Plan
from delegatebench.results.report import Offer
from delegatebench.rewrite.declaration import Trigger
from delegatebench.search.candidates import Goal, Search
from delegatebench.search.improving import search_for
from delegatebench.search.prospects import prospect_of, with_frozen_shapes


def offer_fix(binding: Binding, plan: Plan | None) -> Offer | None:
    if not (plan and _may_be_fixed(binding) and _has_refused_node(plan)):
        return None
    frozen = {plan.subgraph: binding.resized_inputs} if binding.resized_inputs else {}
    goal = Goal(binding.model, [binding.config], frozen)
    tries = [(goal, list[str]())]
    if not (
        frozen
        or any(
            Binding(binding.model, Config(backend="cpu", signature=each.key)).open_inputs
            for each in Entry.every(binding.model)
        )
    ):
        tries.append((with_frozen_shapes(goal), ["--freeze"]))
    with suppress(ModelError):  # It cannot be edited.
        for each, flags in tries:
            if found := Search(each, [plan]).any_gain():
                gain = prospect_of("", found.plans[0])
                return Offer(command=_command(binding, flags), macs=gain.macs, partitions=gain.partitions)
    return None


def offer_scaling(subject: Subject) -> Offer | None:
    """For a model that overflows fp16 on the subject's inputs."""
    binding, dataset = subject.binding, dataset_of(subject.binding)
    if not _may_be_fixed(binding):
        return None
    with suppress(ModelError):
        found = search_for(Goal(binding.model, [binding.config], {}), subject.target, dataset).any_gain()
        if found and any(site.rewrites[0].trigger is Trigger.OVERFLOW for site in found.applied.sites):
            gain = prospect_of("", found.plans[0])
            flags = ["--data", os.fspath(dataset.path)] if dataset else []
            return Offer(command=_command(binding, flags), macs=gain.macs, partitions=gain.partitions)
    return None


def _may_be_fixed(binding: Binding) -> bool:
    """A result must be proven, so the model must run: a custom op needs one of our kernels."""
    config, source = binding.config, binding.model.as_stored.source
    has_a_path = source.file or source.bundled_as or source.made_from
    runs = all(
        node.op is not Op.CUSTOM or node.kind in declared_kernels() for node in binding.reachable_nodes
    )
    loads = all(notice.code not in codes.LEADING for notice in binding.prepared.notices)
    return bool(
        has_a_path and config.delegate.rules and not config.partitioning.exclude_nodes and runs and loads
    )


def _has_refused_node(plan: Plan) -> bool:
    return any(node.later_failures or node.status != "delegated" for _, node in plan.counted_nodes())


def _command(binding: Binding, flags: Sequence[str]) -> str:
    source, config = binding.model.as_stored.source, binding.config
    path = f"./{source.label}" if source.label.startswith("-") else source.label
    saved = f"fixed{PurePath(source.bundled_as[0]).suffix}" if source.bundled_as else "fixed.tflite"
    own = config_words(config, without=("threads", "benchmark"))
    return shlex.join(["delegatebench", "fix", path, *own, *flags, "--save", saved])
