"""What `fix` and `optimize` share: from their flags to a goal, and a result that can be saved."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from delegatebench.commands.request import Request, as_list
from delegatebench.config.binding import Binding
from delegatebench.config.margins import FlagValues, MarginOrOff
from delegatebench.config.overrides import ConfigSource
from delegatebench.config.schema import Config
from delegatebench.config.signatures import signature_configs
from delegatebench.errors import UsageError, suggest
from delegatebench.file_kinds import FileKind, kind_of_file, refuse_another_kind
from delegatebench.files import expanded, refuse_to_overwrite
from delegatebench.inputs.values import refuse_placeholders
from delegatebench.model import Model, Shape
from delegatebench.model.loader import ModelSource
from delegatebench.model.repacking import save_as_loaded
from delegatebench.results.fix import FixReport
from delegatebench.rewrite.catalogue import all_rewrites
from delegatebench.rewrite.ordering import MOVE_FIRST
from delegatebench.search.candidates import DEFAULT_GROWTH, Goal
from delegatebench.targets.devices.hardware import ALL


@dataclass(frozen=True)
class Fixed:
    model: Model
    original: Model
    report: FixReport

    @property
    def ok(self) -> bool:
        return self.report.ok

    def __bool__(self) -> bool:
        return self.ok

    def save(self, path: str | os.PathLike[str]) -> None:
        """The original's bytes if nothing changed. A bundle's member is saved in a copy of the bundle."""
        _refuse_to_lose(expanded(path), self.original)
        save_as_loaded(self.model, self.original.source, expanded(path))

    def to_dict(self) -> dict[str, Any]:
        return self.report.to_dict()

    def __str__(self) -> str:
        return str(self.report)


def goal_of(
    request: Request,
    model: ModelSource,
    sources: Sequence[ConfigSource],
    path: Path | None,
    max_growth: str | float | None,
    skip: str | Sequence[str],
) -> Goal:
    """`path` is where the result is to be saved."""
    skipped, limit = _rewrite_ids(skip), _Growth.from_flags({"max_growth": max_growth}).max_growth
    original = request.model(model)
    if path:
        _refuse_to_lose(path, original)
    configs, *others = (
        _every_signature(original, request.configs(original, source, all_by_default=True))
        for source in sources
    )
    for each in (configs, *others):
        _check_config(each[0])
        if _inputs_of(original, each) != _inputs_of(original, configs):
            raise UsageError(
                "the configs of one fix must have the same signature and inputs. Give those as flags."
            )
    growth = math.inf if limit == "off" else limit
    return Goal(original, configs, {}, other_configs=others, skipped=skipped, most_growth=growth)


def with_frozen(goal: Goal, configs: Sequence[Config]) -> Goal:
    return replace(goal, frozen=dict(_frozen(goal.model, configs)))


def _every_signature(model: Model, configs: Sequence[Config]) -> list[Config]:
    """A fix must hold for the whole model, so a named signature only says whose inputs the settings are."""
    if len(configs) > 1 or configs[0].signature in (None, ALL):
        return (
            list(configs) if len(configs) > 1 else signature_configs(model, configs[0], all_by_default=True)
        )
    named = Binding(model, configs[0])
    plain = Config.model_validate(configs[0].to_dict() | {"signature": ALL, "inputs": {}})
    others = (
        each
        for each in signature_configs(model, plain)
        if Binding(model, each).entry.subgraph is not named.entry.subgraph
    )
    return [configs[0], *others]


class _Growth(FlagValues):
    max_growth: MarginOrOff = DEFAULT_GROWTH


def _rewrite_ids(names: str | Sequence[str]) -> frozenset[str]:
    known = [MOVE_FIRST.id, *(each.id for each in all_rewrites())]
    given = frozenset(name.strip() for listed in as_list(names) for name in listed.split(","))
    for name in given.difference(known):
        raise UsageError(f'--skip: there is no rewrite "{name}". {suggest(name, known)}')
    return given


def _inputs_of(model: Model, configs: Sequence[Config]) -> list[object]:
    bindings = (Binding(model, config) for config in configs)
    return [(each.entry.key, each.input_specs) for each in bindings]


def _check_config(config: Config) -> None:
    if not (config.delegate.rules or config.delegate.compiler):
        raise UsageError(
            f"{config.backend} has no rules or compiler to ask. Name another backend with --config."
        )
    if config.context:  # At the stored size, the check would miss a rewrite that writes it in.
        raise UsageError("a rewritten model must keep every context, so it takes none. Remove that setting.")
    if config.partitioning.exclude_nodes:
        raise UsageError(
            "a rewrite numbers the nodes anew, so it cannot follow exclude_nodes. Remove that setting."
        )


def _frozen(model: Model, configs: Sequence[Config]) -> Iterator[tuple[int, Mapping[int, Shape]]]:
    for binding in (Binding(model, config) for config in configs):
        refuse_placeholders(binding)  # Fixed at a size such as 1x1, a model would be of no use.
        yield binding.entry.subgraph.index, binding.resized_inputs


def _refuse_to_lose(path: Path, original: Model) -> None:
    source = original.source
    files = [source.file, *(source.bundled_as or ())[:1], *(each.file for each in source.made_from)]
    refuse_to_overwrite([path], filter(None, files))
    bundle = source.bundled_as[0] if source.bundled_as and path.suffix.lower() != ".tflite" else None
    is_llm = bundle and kind_of_file(expanded(bundle)) is FileKind.LLM_BUNDLE
    refuse_another_kind(
        path, FileKind.LLM_BUNDLE if is_llm else FileKind.BUNDLE if bundle else FileKind.MODEL
    )
