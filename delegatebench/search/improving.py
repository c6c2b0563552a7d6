"""From a goal to the best model that passes the checks, or to none."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from delegatebench.config.binding import Binding, Data
from delegatebench.errors import EngineError, InputError
from delegatebench.evaluate.bindings import reference_binding
from delegatebench.evaluate.signatures import each_signature
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.feeds import evenly
from delegatebench.inputs.samples import DataFeed, with_samples
from delegatebench.inputs.values import bind, input_values
from delegatebench.model import DType, Op
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.rewrite.declaration import Trigger
from delegatebench.search.candidates import Candidate, Goal, Search
from delegatebench.search.choosing import Chooser
from delegatebench.search.original_runs import MOST_DATA_SAMPLES, OriginalRuns
from delegatebench.search.proving import Prover
from delegatebench.search.reporting import Findings
from delegatebench.targets.target import Target
from delegatebench.verify.agreement import uses_fp16

FEW_DATA_SAMPLES = 2
PEAK_SAMPLES, PEAK_DATA_SAMPLES = 2, 16


def improve(
    goal: Goal, target: Target, dataset: Dataset | None, *, must_change: bool, is_last: bool = True
) -> Findings:
    """The data is for the first signature. With `must_change`, the shapes are frozen even for no gain.

    A result that is not the last is timed later, and held to more of the data.
    """
    announce("Searching for rewrites")
    findings = Findings(search_for(goal, target, dataset), [])
    if not (candidate := _wanted(findings.search, must_change)):
        return findings
    with target.start("numpy", goal.configs[0]) as worker:
        samples = MOST_DATA_SAMPLES if is_last else FEW_DATA_SAMPLES
        runs = OriginalRuns(worker, samples, may_spread_nan=Trigger.SPEED in goal.triggers)
        prover = Prover(runs, target, goal.is_lossy)
        if untouched := _learn(prover, findings, candidate, dataset):
            kept = {index: shapes for index, shapes in goal.frozen.items() if index not in untouched}
            findings.search = search_for(replace(goal, frozen=kept, untouched=untouched), target, dataset)
        findings.chooser = chooser = Chooser(findings.search, prover, is_raced=is_last)
        findings.chosen = chooser.choose(_wanted(findings.search, must_change))
        if must_change and not findings.chosen:
            findings.chosen = chooser.choose(findings.search.with_only([]))
        findings.races, findings.rolled_back = chooser.races, chooser.rolled_back
    return findings


def _wanted(search: Search, must_change: bool) -> Candidate | None:
    return search.best() or (search.with_only([]) if must_change and search.goal.frozen else None)


def search_for(goal: Goal, target: Target, dataset: Dataset | None) -> Search:
    search = Search(goal)
    if any(uses_fp16(Binding(goal.model, config)) for config in goal.all_configs):
        for config in goal.configs:
            binding = bind(search.base.model, config)
            data = with_samples(binding, dataset).data if config is goal.configs[0] else None
            search.peaks = {**search.peaks, binding.entry.subgraph.index: _peaks(binding, data, target)}
    return search


def _peaks(binding: Binding, data: Data | None, target: Target) -> dict[int, float]:
    """The largest magnitude in each float tensor, if the signature has a sum that could overflow fp16."""
    nodes, peaks = binding.entry.subgraph.nodes, dict[int, float]()
    if not any(node.op in (Op.SUM, Op.MEAN) and node.output.dtype is DType.FLOAT32 for node in nodes):
        return peaks
    with suppress(EngineError, InputError), target.start("numpy", binding.config) as worker:
        calls = [input_values(binding, sample) for sample in range(PEAK_SAMPLES)]
        worker.open("numpy", reference_binding(binding), calls[0])
        for inputs in chain(calls, map(data.stored, evenly(len(data), PEAK_DATA_SAMPLES)) if data else ()):
            worker.feed(inputs, binding.config.signature)
            for index, value in worker.replay({}).values.items():
                if value.dtype.kind == "f":
                    peaks[index] = max(
                        peaks.get(index, 0), float(np.abs(value[np.isfinite(value)]).max(initial=0))
                    )
    return peaks


def _learn(prover: Prover, findings: Findings, candidate: Candidate, dataset: Dataset | None) -> set[int]:
    """Runs every signature of the original. Returns the subgraphs of those that do not run."""
    goal, base = findings.search.goal, findings.search.base.model
    has_steps = any(kind.exactness == "step" for kind in candidate.kinds)
    subjects = [Subject.of(prover.target, goal.model, config) for config in goal.configs]

    def learn(subject: Subject) -> Subject:
        announce("Running the original model")
        samples = (
            DataFeed(dataset, bind(base, subject.config)) if dataset and subject is subjects[0] else None
        )
        is_frozen = subject.binding.entry.subgraph.index in goal.frozen
        position = subjects.index(subject)
        others = [bind(goal.model, configs[position]) for configs in goal.other_configs]
        prover.learn([subject.binding, *others], samples, is_frozen=is_frozen, has_steps=has_steps)
        return subject

    try:
        alive, skipped = each_signature(subjects, learn, lambda subject: [subject.reference, subject])
    except EngineError as error:
        raise type(error)(f"no rewrite can be proven, since the model does not run here: {error}") from error
    findings.notices += (Notice(each.code, f"{each.message} It was left as it is.") for each in skipped)
    dead = (each.binding.entry.subgraph.index for each in subjects if each not in alive)
    return {graph.index for index in dead for graph in goal.model.reachable_from(index)}
