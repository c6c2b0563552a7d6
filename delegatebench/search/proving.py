"""Whether a rewritten model gives the original's outputs, at its sizes, and runs on the real runtime."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple, TypeAlias

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import (
    WORKER_LOST,
    DelegateBenchError,
    EngineError,
)
from delegatebench.evaluate.bindings import reference_binding, without_caches
from delegatebench.evaluate.checker import check_outputs
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.calls import call_inputs, is_stateful
from delegatebench.inputs.feeds import Feed
from delegatebench.measure.observation import Observation
from delegatebench.model import Model
from delegatebench.results.fix import Proof
from delegatebench.search.arithmetics import EngineTrial, arithmetics, running_ahead
from delegatebench.search.original_runs import OriginalRuns, Series, at_shapes
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.target import Target
from delegatebench.verify.agreement import uses_fp16
from delegatebench.verify.criteria import LOSSY_REWRITE, REWRITE, STRESSED_REWRITE
from delegatebench.verify.tolerance import Difference

_MOST_BYTES_TWICE = 512 << 20  # A larger model is not held by two engines at once.
_MOST_AHEAD = 3  # Each has a process waiting.
_Compared: TypeAlias = list[tuple[Series, list[Difference]]]  # For each call.


class Fault(NamedTuple):
    message: str
    has_run: bool


@dataclass
class Prover:
    """Holds each candidate against what the original did."""

    original: OriginalRuns
    target: Target
    is_lossy: bool
    subjects: list[Subject] = field(default_factory=list)  # Each signature that runs, under each config.
    is_software: bool = False  # The real delegate's GPU is emulated.
    remaining_faults: dict[str | None, str] = field(default_factory=dict)  # The original had them too.
    failed_check: Callable[[Model], str | None] | None = None  # The one that last found a fault.
    _arithmetics: list[EngineTrial] = field(default_factory=list)
    _differences: dict[str | None, _Compared] = field(default_factory=dict)
    _faults_before: dict[tuple[Subject, str], Fault | None] = field(default_factory=dict)

    def learn(
        self, bindings: Sequence[Binding], data: Feed | None, *, is_frozen: bool, has_steps: bool
    ) -> None:
        """Runs one signature of the original, which each binding has under another config.

        Raises if nothing can run it, or if its outputs leave nothing to compare.
        """
        first = len(self.original.series)
        shapes = self.original.learn(bindings[0], data, is_frozen=is_frozen, has_steps=has_steps)
        usual = reference_binding(at_shapes(bindings[0], shapes))
        subjects = [Subject(self.target, replace(at_shapes(each, shapes), data=data)) for each in bindings]
        self.subjects += subjects
        own = [
            each
            for each in self.original.series[first:]
            if each.binding.config == usual.config and each.kind != "odd"
        ]
        runs = [each.known_calls() for each in own]
        samples = runs if is_stateful(usual) else [list(chain(*runs))]
        self._arithmetics += arithmetics(subjects, samples, is_lossy=self.is_lossy)

    def fault(self, model: Model) -> str | None:
        """The first thing that is worse about the model than the original; None if there is none."""
        is_held_twice = model.source.size < _MOST_BYTES_TWICE
        own = [each for each in self._arithmetics if is_held_twice and not each.subject.target.is_device]
        with running_ahead(own[:_MOST_AHEAD], model) as ahead:
            for check in (self._output_fault, self._size_fault):
                if why := check(model):
                    self.failed_check = check
                    return why
            for trial in self._arithmetics:
                if why := trial.fault(model, ahead.get(trial)):
                    self.failed_check = trial.fault
                    return why
        if why := self._runtime_fault(model):
            self.failed_check = self._runtime_fault
        return why

    @property
    def proofs(self) -> dict[str | None, Proof]:
        """Of the model that last passed."""
        checked = [each for each in self._arithmetics if each.has_run]
        return {
            key: _proof(calls, [each.title for each in checked if each.subject.key == key])
            for key, calls in self._differences.items()
        }

    def _output_fault(self, model: Model) -> str | None:
        found: dict[str | None, _Compared] = {}
        for series in self.original.series:
            allowed = (
                LOSSY_REWRITE if self.is_lossy else STRESSED_REWRITE if series.kind == "stress" else REWRITE
            )
            try:
                for call, actual in enumerate(series.outputs(self.original.worker, model)):
                    differences = series.differences(call, actual)
                    refused = [each for each in differences if not allowed.allows(each)]
                    worst = max(refused, key=REWRITE.usage, default=None)
                    if worst and not series.is_rounding(self.original.worker, call, worst):
                        return f"with {series.names[call]}, the outputs were {worst}"
                    found.setdefault(series.binding.entry.key, []).append((series, differences))
            except WORKER_LOST:
                raise
            except DelegateBenchError as error:
                return f"with {series.names[0]}: {error}" if series.kind == "resized" else str(error)
        self._differences = found
        return None

    def _size_fault(self, model: Model) -> str | None:
        for series in self.original.refused:
            try:
                series.outputs(self.original.worker, model)
            except WORKER_LOST:
                raise
            except DelegateBenchError:
                continue
            return f"it ran with {series.names[0]}, and must refuse those"
        return None

    def _runtime_fault(self, model: Model) -> str | None:
        """What a real engine, or fp16's emulation, finds wrong with the model and not the original."""
        self.remaining_faults = {}
        for subject in self.subjects:
            for engine, config in _engines(subject):
                if not (fault := self._fault(engine, replace(subject.binding, model=model, config=config))):
                    continue
                if (subject, engine) not in self._faults_before:
                    self._faults_before[subject, engine] = self._fault(
                        engine, replace(subject.binding, config=config)
                    )
                # Wrong outputs do not excuse a crash, and a crash is better than wrong outputs.
                if not (before := self._faults_before[subject, engine]) or before.has_run != fault.has_run:
                    return fault.message
                self.remaining_faults[subject.key] = fault.message
        return None

    def _fault(self, engine: str, binding: Binding) -> Fault | None:
        observation = Observation(engine, binding)
        try:
            check_outputs(self.target, [observation], call_inputs(binding))
        except EngineError as error:
            return Fault(str(error), has_run=False)
        self.is_software |= any(notice.code == codes.SOFTWARE_ADAPTER for notice in observation.notices)
        agreement = observation.agreement
        if agreement and not agreement.ok:
            return Fault(f"on {engine}, the outputs were {agreement.summary}", has_run=True)
        return None


def _engines(subject: Subject) -> Iterator[tuple[str, Config]]:
    if subject.engine == "numpy":
        yield REAL_ENGINE, subject.reference.config
    if subject.engine != "numpy" or uses_fp16(subject.binding):
        yield subject.engine, without_caches(subject.config)


def _proof(calls: _Compared, arithmetics: Sequence[str]) -> Proof:
    differences = [each for series, outputs in calls if series.kind != "stress" for each in outputs]
    worst = max(differences, key=REWRITE.usage)
    return Proof(
        engine=calls[0][0].engine,
        calls=len(calls),
        data_samples=sum(series.kind == "data" for series, _ in calls),
        stress_calls=sum(series.kind == "stress" for series, _ in calls),
        difference=str(worst),
        max_abs_error=worst.max_abs,
        is_loss=not REWRITE.allows(worst),
        relative_l2=max(difference.relative_l2 for difference in differences),
        no_worse_on=tuple(dict.fromkeys(arithmetics)),
    )
