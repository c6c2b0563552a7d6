"""The recipe of `fix`: search, prove, time and report."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.config.signatures import ALL, signature_configs
from delegatebench.errors import WORKER_LOST, EngineError, InputError, UsageError
from delegatebench.evaluate.checker import reference_binding
from delegatebench.files import expanded, refuse_to_overwrite
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.samples import Samples
from delegatebench.inputs.values import bind, input_values, refuse_placeholders
from delegatebench.model import DType, Model, Op
from delegatebench.model.repacking import save_as_loaded
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.results.fix import FixReport
from delegatebench.results.report import skipped_signature
from delegatebench.rewrite.shaping import open_inputs
from delegatebench.search.candidates import Candidate, Goal, Search
from delegatebench.search.choosing import Chooser
from delegatebench.search.proving import Prover
from delegatebench.search.reporting import Findings, fix_report
from delegatebench.targets.target import Target
from delegatebench.verify.agreement import uses_fp16

PEAK_SAMPLES = 2


@dataclass(frozen=True)
class Fixed:
    model: Model
    original: Model
    report: FixReport

    def save(self, path: str | os.PathLike[str]) -> None:
        """The original's bytes if nothing changed. A bundle's member is saved in a copy of the bundle."""
        source = self.original.source
        refuse_to_overwrite(
            [expanded(path)], filter(None, [source.bundled_as[0] if source.bundled_as else source.file])
        )
        save_as_loaded(self.model, source, expanded(path))

    def to_dict(self) -> dict[str, Any]:
        return self.report.to_dict()


def fix(model: Model, config: Config, freeze: bool = False, lossy: bool = False) -> Fixed:
    """What `delegatebench fix` does. Nothing is written until `save`."""
    configs = every_signature(model, [Binding(model, config).config.here()])
    return fix_model(model, configs, Target(), freeze=freeze, lossy=lossy)


def every_signature(model: Model, configs: Sequence[Config]) -> list[Config]:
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


def fix_model(
    model: Model,
    configs: Sequence[Config],
    target: Target,
    *,
    freeze: bool = False,
    lossy: bool = False,
    dataset: Dataset | None = None,
    label: Path | None = None,
) -> Fixed:
    """One config for each signature; the data is for the first. The report calls the result `label`."""
    _check_config(configs[0])
    notices: list[Notice] = []
    stated = [Binding(model, config) for config in configs]
    has_shapes = any(spec.shape for config in configs for spec in config.inputs.values())
    frozen = {
        each.entry.subgraph.index: each.resized_inputs
        for each in stated
        if (freeze or has_shapes) and _can_freeze(each, notices)
    }
    announce("Searching for rewrites")
    search = _search(Goal(model, configs, frozen, lossy), target)
    findings = Findings(search, notices)
    if candidate := _wanted(search, has_shapes):
        with target.start("numpy", configs[0]) as worker:
            prover = Prover(worker, target, lossy)
            if untouched := _learn(prover, search, candidate, dataset, notices):
                kept = {index: shapes for index, shapes in frozen.items() if index not in untouched}
                findings.search = search = _search(
                    replace(search.goal, frozen=kept, untouched=untouched), target
                )
            chooser = Chooser(search, prover, target)
            findings.chosen = chooser.choose(_wanted(search, has_shapes))
            if has_shapes and not findings.chosen:
                findings.chosen = chooser.choose(search.with_only([]))
            findings.chooser = chooser
    fixed = search.model_of(findings.chosen) if findings.chosen else model
    named = replace(fixed, source=replace(fixed.source, label=os.fspath(label))) if label else fixed
    return Fixed(named, model, fix_report(findings, target, named))


def _check_config(config: Config) -> None:
    if not config.delegate.rules:
        raise UsageError(
            f"{config.backend} has no rules for fix to follow. Name a predicted backend with --config."
        )
    if config.partitioning.exclude_nodes:
        raise UsageError(
            "fix numbers the nodes anew, so it cannot follow exclude_nodes. Remove that setting."
        )


def _can_freeze(binding: Binding, notices: list[Notice]) -> bool:
    """Fixed at a placeholder such as 1x1, a model would be of no use."""
    try:
        refuse_placeholders(binding)
    except InputError as error:
        notices.append(Notice(codes.NOT_FROZEN, f"The shapes were left open: {error}"))
        return False
    return bool(open_inputs(binding.entry.subgraph) or binding.resized_inputs)


def _wanted(search: Search, has_shapes: bool) -> Candidate | None:
    """Shapes that the user gave are written even where nothing else is gained."""
    return search.best() or (search.with_only([]) if has_shapes and search.goal.frozen else None)


def _search(goal: Goal, target: Target) -> Search:
    search = Search(goal)
    if uses_fp16(Binding(goal.model, goal.configs[0])):
        bindings = (bind(search.base.model, config) for config in goal.configs)
        search.peaks = {each.entry.subgraph.index: _peaks(each, target) for each in bindings}
    return search


def _peaks(binding: Binding, target: Target) -> dict[int, float]:
    """The largest magnitude in each float tensor, if the signature has a sum that could overflow fp16."""
    nodes, peaks = binding.entry.subgraph.nodes, dict[int, float]()
    if not any(node.op in (Op.SUM, Op.MEAN) and node.output.dtype is DType.FLOAT32 for node in nodes):
        return peaks
    with suppress(EngineError, InputError), target.start("numpy", binding.config) as worker:
        for sample in range(PEAK_SAMPLES):
            worker.open("numpy", reference_binding(binding), input_values(binding, sample))
            for index, value in worker.replay({}).values.items():
                if value.dtype.kind == "f":
                    peaks[index] = max(
                        peaks.get(index, 0), float(np.abs(value[np.isfinite(value)]).max(initial=0))
                    )
    return peaks


def _learn(
    prover: Prover, search: Search, candidate: Candidate, dataset: Dataset | None, notices: list[Notice]
) -> set[int]:
    """Runs every signature of the original. Returns the subgraphs of those that do not run."""
    goal, untouched, errors = search.goal, set[int](), []
    has_steps = any(kind.exactness == "step" for kind in candidate.kinds)
    for config in goal.configs:
        binding = bind(goal.model, config)
        index = binding.entry.subgraph.index
        announce("Running the original model")
        samples = (
            Samples(dataset, bind(search.base.model, config))
            if dataset and config is goal.configs[0]
            else None
        )
        try:
            prover.learn(binding, samples, is_frozen=index in goal.frozen, has_steps=has_steps)
        except WORKER_LOST:
            raise
        except EngineError as error:
            errors.append(error)
            untouched.update(graph.index for graph in goal.model.reachable_from(index))
            notices.append(
                skipped_signature(binding.entry.key, f"it does not run, so it was left as it is: {error}")
            )
    if not prover.bindings:
        raise type(errors[0])(f"no rewrite can be proven, since the model does not run here: {errors[0]}")
    return untouched
