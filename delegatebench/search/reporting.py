"""From what `fix` found to its report."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from delegatebench import codes
from delegatebench.analysis.runtime_versions import runtime_need
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import EngineError
from delegatebench.evaluate.subject import Subject
from delegatebench.model import Model, Op
from delegatebench.notices import Notice
from delegatebench.results.building import result_of
from delegatebench.results.fix import FixReport, NearMissed, RolledBack, UsedRewrite
from delegatebench.results.report import Result
from delegatebench.rewrite.applying import NearMiss
from delegatebench.rewrite.compiler_answers import CompilerAnswers
from delegatebench.rewrite.declaration import Description
from delegatebench.rewrite.near_misses import near_misses
from delegatebench.rewrite.ordering import MOVE_FIRST
from delegatebench.rewrite.shaping import FREEZE
from delegatebench.search.candidates import Candidate, Goal, Search
from delegatebench.search.choosing import Chooser
from delegatebench.search.delegation import FullDelegation
from delegatebench.search.prospects import prospects
from delegatebench.search.proving import Prover
from delegatebench.search.racing import Races
from delegatebench.targets.target import Target


@dataclass
class Findings:
    search: Search
    notices: list[Notice]
    chosen: Candidate | None = None
    chooser: Chooser | None = None
    races: Races = field(default_factory=dict)
    rolled_back: list[RolledBack] = field(default_factory=list)

    @property
    def model(self) -> Model:
        return self.search.model_of(self.chosen) if self.chosen else self.search.goal.model


def fix_report(findings: Findings, goal: Goal, target: Target, fixed: Model) -> FixReport:
    first, *others = (
        FixReport.gather([_page(findings, goal, target, fixed, config) for config in configs])
        for configs in (goal.configs, *goal.other_configs)
    )
    return first.model_copy(update={"other_configs": tuple(others)})


def _page(findings: Findings, goal: Goal, target: Target, fixed: Model, config: Config) -> FixReport:
    """What holds for the whole model is on the first signature's page."""
    chosen, chooser, is_fix = (
        findings.chosen,
        findings.chooser,
        findings.search.goal.objective is FullDelegation,
    )
    before, after = Binding(goal.model, config), Binding(fixed, config)
    own = (
        race
        for subject, race in findings.races.items()
        if (subject.key, subject.config.backend, subject.config.options)
        == (before.entry.key, config.backend, config.options)
    )
    race = next(own, None)
    timed = (race.a.result.measurements, race.b.result.measurements) if race else ((), ())
    try:
        original = Subject(target, before).result(timed[0], advise=False)
    except EngineError:  # An integer accelerator's compiler may not even read the float model.
        original = result_of(before, None, timed[0])
    results = original, Subject(target, after).result(timed[1])
    is_first, is_changed = config is goal.configs[0], fixed.subgraphs is not goal.model.subgraphs
    warnings = [
        *(findings.notices if is_first else ()),
        *(_doubts(chooser.prover, before.entry.key) if chooser and chosen else ()),
    ]
    return FixReport(
        results=results,
        environment=target.environment(),
        warnings=Subject(target, after).warnings(results[1], warnings),
        is_changed=is_changed,
        rewrites=tuple(_used(findings.search, chosen)) if chosen and is_first else (),
        rolled_back=tuple(findings.rolled_back) if is_first else (),
        proof=chooser.prover.proofs.get(before.entry.key) if chooser and chosen else None,
        ratio=race.ratio if race else None,
        why_not_timed=race.why_not or None if race else None,
        raised_versions=tuple(_raised_versions(goal.model, fixed)) if is_changed and is_first else (),
        prospects=tuple(prospects(findings.search)) if is_first and is_fix else (),
        near_misses=tuple(_near_misses(after, results[1], findings.search.answers_of(config)))
        if is_fix
        else (),
    )


def _doubts(prover: Prover, key: str | None) -> Iterator[Notice]:
    if key in prover.proofs and prover.original.never_varied(key):
        yield Notice(
            codes.CONSTANT_OUTPUT,
            "The original gave the same outputs for every input that was tried, so equal outputs prove "
            "little. Give real inputs with --data.",
        )
    if fault := prover.remaining_faults.get(key):
        yield Notice(codes.FAULT_REMAINS, f"The result has a fault that the original had too: {fault}")


def _used(search: Search, chosen: Candidate) -> Iterator[UsedRewrite]:
    nodes: dict[tuple[Description, int], set[int]] = defaultdict(set)
    for subgraph in search.goal.frozen:
        nodes[FREEZE, subgraph] = set()
    for site in search.sites_of(chosen):
        subgraph, index = site.node
        for each in site.rewrites:
            nodes[each, subgraph].update((index, *site.absorbed))
    for subgraph, index in (search.base.origins[node] for node in chosen.applied.moves):
        nodes[MOVE_FIRST, subgraph].add(index)
    for (used, subgraph), indices in nodes.items():
        yield UsedRewrite(
            id=used.id,
            nodes=tuple(sorted(indices)),
            exactness=used.exactness,
            subgraph=subgraph,
            replacement=used.replacement,
        )


def _raised_versions(original: Model, fixed: Model) -> Iterator[str]:
    old, new = _versions(original), _versions(fixed)
    for op, version in new.items():
        if version > old.get(op, 1):
            yield f"{op} version {version}, " + (f"from {old[op]}" if op in old else "which is new")
    before, after = runtime_need(original), runtime_need(fixed)
    if after.is_newer_than(before):
        yield f"the runtime must be {after.version} or later, from {before.version}"


def _versions(model: Model) -> dict[Op, int]:
    nodes = sorted((node for graph in model.subgraphs for node in graph.nodes), key=lambda node: node.version)
    return {node.op: node.version for node in nodes}


def _near_misses(binding: Binding, result: Result, answers: CompilerAnswers | None) -> Iterator[NearMissed]:
    """Numbered as in the result."""
    nodes: dict[tuple[NearMiss, int], list[int]] = defaultdict(list)
    if result.placement and result.placement.coverage.nodes != 1:
        for (subgraph, index), miss in sorted(near_misses(binding, answers).items()):
            nodes[miss, subgraph].append(index)
    for (miss, subgraph), indices in nodes.items():
        yield NearMissed(id=miss.rewrite, nodes=tuple(indices), subgraph=subgraph, why=miss.reason)


def saved_as(model: Model, path: Path | None) -> Model:
    """Under the name that its report gives it."""
    return replace(model, source=replace(model.source, label=os.fspath(path))) if path else model
