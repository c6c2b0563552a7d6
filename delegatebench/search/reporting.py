"""From what `fix` found to its report."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from delegatebench import codes
from delegatebench.analysis.runtime_versions import runtime_need
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.evaluate.subject import Subject
from delegatebench.model import Model, Op, Shape
from delegatebench.model.entry import Entry
from delegatebench.notices import Notice
from delegatebench.results.fix import FixReport, Prospect, UsedRewrite
from delegatebench.rewrite.declaration import Description
from delegatebench.rewrite.ordering import MOVE_FIRST
from delegatebench.rewrite.shaping import FREEZE
from delegatebench.search.candidates import LEAST_GAIN, Candidate, Search
from delegatebench.search.choosing import Chooser
from delegatebench.search.proving import Prover
from delegatebench.targets.target import Target


@dataclass
class Findings:
    search: Search
    notices: list[Notice]
    chosen: Candidate | None = None
    chooser: Chooser | None = None


def fix_report(findings: Findings, target: Target, fixed: Model) -> FixReport:
    return FixReport.gather(
        [_page(findings, target, fixed, config) for config in findings.search.goal.configs]
    )


def _page(findings: Findings, target: Target, fixed: Model, config: Config) -> FixReport:
    """What holds for the whole model is on the first signature's page."""
    goal, chosen, chooser = findings.search.goal, findings.chosen, findings.chooser
    before, after = Binding(goal.model, config), Binding(fixed, config)
    race = chooser.races.get(before.entry.key) if chooser else None
    timed = (race.a.result.measurements, race.b.result.measurements) if race else ((), ())
    results = Subject(target, before).result(timed[0], advise=False), Subject(target, after).result(timed[1])
    is_first = config is goal.configs[0]
    warnings = [
        *(findings.notices if is_first else ()),
        *(_doubts(chooser.prover, before.entry.key) if chooser and chosen else ()),
    ]
    return FixReport(
        results=results,
        environment=target.environment(),
        warnings=Subject(target, after).warnings(results[1], warnings),
        is_changed=bool(chosen),
        rewrites=tuple(_used(findings.search, chosen)) if chosen and is_first else (),
        rolled_back=tuple(chooser.rolled_back) if chooser and is_first else (),
        proof=chooser.prover.proofs.get(before.entry.key) if chooser and chosen else None,
        ratio=race.ratio if race else None,
        why_not_timed=(race.why_not or None if race else chooser.why_not_timed)
        if chooser and chosen
        else None,
        raised_versions=tuple(_raised_versions(goal.model, fixed)) if chosen and is_first else (),
        prospects=tuple(_prospects(findings.search)) if is_first else (),
    )


def _doubts(prover: Prover, key: str | None) -> Iterator[Notice]:
    if key in prover.proofs and prover.never_varied(key):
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


def _prospects(search: Search) -> Iterator[Prospect]:
    goal, best = search.goal, search.best()
    if all(
        plan.coverage.nodes == 1 and not plan.later_failures()
        for plan in (best.plans if best else search.before)
    ):
        return
    entries = (entry.subgraph for entry in Entry.every(goal.model))
    closed = {graph.index: dict[int, Shape]() for graph in entries} | dict(goal.frozen)
    has_placeholder = any(Binding(goal.model, config).open_inputs for config in goal.configs)
    others = {
        "--shape" if has_placeholder else "--freeze": replace(goal, frozen=closed),
        "--lossy": replace(goal, is_lossy=True),
    }
    for flag, other in others.items():
        if (
            other != goal
            and (found := Search(other).best())
            and (not best or found.cost < best.cost - LEAST_GAIN)
        ):
            coverage = found.plans[0].coverage
            yield Prospect(flag=flag, macs=coverage.known_macs, partitions=coverage.partitions)
