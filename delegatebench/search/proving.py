"""Whether a rewritten model gives the original's outputs, at its sizes, and runs on the real runtime."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import (
    WORKER_LOST,
    DelegateBenchError,
    EngineError,
    InputError,
    MemoryLimitError,
    ModelError,
    UnsupportedOpError,
)
from delegatebench.evaluate.bindings import reference_binding, without_caches
from delegatebench.evaluate.checker import check_outputs
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.calls import Calls, call_inputs, is_stateful
from delegatebench.inputs.feeds import Feed, evenly
from delegatebench.inputs.generators import Faded, Spiked, Stressed
from delegatebench.inputs.values import input_values
from delegatebench.measure.observation import Observation
from delegatebench.model import Array, Model, Shape
from delegatebench.results.fix import Proof
from delegatebench.rewrite.shaping import open_inputs
from delegatebench.search.arithmetics import EngineTrial, KnownCall, arithmetics
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import is_all_nan, output_differences, uses_fp16
from delegatebench.verify.criteria import LOSSY_REWRITE, REWRITE, STRESSED_REWRITE
from delegatebench.verify.health import ignores_input
from delegatebench.verify.infinities import without_clamping
from delegatebench.verify.tolerance import Difference

GENERATED_CALLS = 4
STEP_CALLS = 18  # One step inside a model grows only on some inputs, so those rewrites get more.
MOST_DATA_SAMPLES = 32
SAMPLES_ON_ENGINES = 8  # Of the data, in each other arithmetic.
_NAN = "nan"
_LEAST_EXTENT = 8  # A shorter axis is seldom one of space or time.


class Fault(NamedTuple):
    message: str
    has_run: bool


@dataclass
class Series:
    """Consecutive calls of one signature at one size, and the original's outputs."""

    binding: Binding  # Of the original, on the builtin kernels.
    calls: Calls
    names: Sequence[str]
    kind: Literal["ordinary", "data", "resized", "stress", "odd"] = "ordinary"
    engine: str = "numpy"
    expected: Calls = ()

    def differences(self, call: int, actual: Sequence[Array]) -> list[Difference]:
        expected = self.expected[call]
        if self.kind in ("stress", "odd") and actual and self.names[call] != _NAN:
            actual, expected = zip(*map(without_clamping, actual, expected), strict=True)
        return output_differences(self.binding.entry.subgraph, actual, expected) or [Difference(0, 0, 0)]

    def outputs(self, worker: Worker, model: Model) -> Calls:
        return worker.outputs(self.engine, Binding(model, self.binding.config), self.calls)

    def known_calls(self) -> list[KnownCall]:
        found = [
            KnownCall(*each, self.kind == "stress")
            for each in zip(self.names, self.calls, self.expected, strict=True)
        ]
        return found[:SAMPLES_ON_ENGINES] if self.kind == "data" else found


@dataclass
class Prover:
    """Each signature is run on the same kernels before and after: ours, which are exact, or else LiteRT's."""

    worker: Worker
    target: Target
    is_lossy: bool
    subjects: list[Subject] = field(default_factory=list)  # Each signature that runs, under each config.
    proofs: dict[str | None, Proof] = field(default_factory=dict)  # Of the model that last passed.
    is_software: bool = False  # The real delegate's GPU is emulated.
    remaining_faults: dict[str | None, str] = field(default_factory=dict)  # The original had them too.
    _series: list[Series] = field(default_factory=list)
    _refused: list[Series] = field(default_factory=list)  # Sizes at which the result must not run.
    _arithmetics: list[EngineTrial] = field(default_factory=list)
    _faults_before: dict[tuple[Subject, str], Fault | None] = field(default_factory=dict)

    def learn(
        self, bindings: Sequence[Binding], data: Feed | None, *, is_frozen: bool, has_steps: bool
    ) -> None:
        """Runs one signature of the original, which each binding has under another config.

        Raises if nothing can run it, or if its outputs leave nothing to compare.
        """
        binding, first = bindings[0], len(self._series)
        resizable = {
            n: shape for n, shape in open_inputs(binding.entry.subgraph).items() if n not in binding.given
        }
        stated = {n: binding.input_shapes[n] for n in resizable}
        errors, ran = [], list[dict[int, Shape]]()
        for shapes in [stated] if is_frozen or not resizable else [stated, resizable]:
            calls = _generated(
                _at(binding, shapes), 2 if ran else STEP_CALLS if has_steps else GENERATED_CALLS
            )
            series = Series(reference_binding(_at(binding, shapes)), calls, ["generated inputs"] * len(calls))
            if error := self._learn(series):
                errors.append(error)
            else:
                ran.append(shapes)
        if not ran:
            raise errors[0]
        shapes = ran[-1] if binding.open_inputs else ran[0]
        usual = reference_binding(_at(binding, shapes))
        if data:
            chosen = evenly(len(data), MOST_DATA_SAMPLES)
            if error := self._learn(
                Series(usual, list(map(data.stored, chosen)), list(map(data.name, chosen)), "data")
            ):
                raise error
        self._learn_extremes(usual)
        self._learn_other_sizes(usual, is_frozen=is_frozen)
        subjects = [Subject(self.target, replace(_at(each, shapes), data=data)) for each in bindings]
        self.subjects += subjects
        own = [
            each
            for each in self._series[first:]
            if each.binding.config == usual.config and each.kind != "odd"
        ]
        runs = [each.known_calls() for each in own]
        self._arithmetics += arithmetics(subjects, runs if is_stateful(usual) else [list(chain(*runs))])

    def _learn_extremes(self, binding: Binding) -> None:
        """An input on which the original fails, as with an index computed from NaN, is left out."""
        stress = Stressed(binding)
        calls, names = list(stress), list(map(stress.name, range(len(stress))))
        if calls and (is_stateful(binding) or self._learn(Series(binding, calls, names, "stress"))):
            for inputs, name in zip(calls, names, strict=True):
                self._learn(Series(binding, [inputs], [name], "stress"))
        for name, spikes in {_NAN: [math.nan], "inf": [math.inf, -math.inf]}.items():
            if calls := list(Spiked(binding, spikes)):
                self._learn(Series(binding, calls, [name], "odd"))

    def _learn_other_sizes(self, binding: Binding, *, is_frozen: bool) -> None:
        """LiteRT resizes any input, whatever the file declares."""
        for shapes in () if binding.given or binding.stage else _other_sizes(binding):
            sized = _at(binding, shapes)
            with suppress(ModelError, InputError, MemoryLimitError):
                calls = [
                    [
                        np.resize(value, shapes.get(n, value.shape))
                        for n, value in enumerate(self._mixed(binding))
                    ]
                ]
                series = Series(
                    sized,
                    calls,
                    [f"inputs of {', '.join(str(list(each)) for each in shapes.values())}"],
                    "resized",
                )
                if is_frozen or self._learn(series):
                    self._refused.append(series)

    def _mixed(self, binding: Binding) -> list[Array]:
        """Two samples end to end, so that the rows of a larger batch differ."""
        pairs = zip(input_values(binding, 0), input_values(binding, 1), strict=True)
        return [np.concatenate(pair) if pair[0].ndim > 1 else pair[0] for pair in pairs]

    def _learn(self, series: Series) -> DelegateBenchError | None:
        try:
            try:
                series.expected = series.outputs(self.worker, series.binding.model)
            except UnsupportedOpError:
                series.engine = REAL_ENGINE
                series.expected = series.outputs(self.worker, series.binding.model)
        except WORKER_LOST:
            raise
        except DelegateBenchError as error:
            return error
        is_all_undefined = all(outputs and all(map(is_all_nan, outputs)) for outputs in series.expected)
        if series.kind in ("ordinary", "data") and is_all_undefined:
            return InputError(
                "its outputs are all NaN, which proves nothing. Give --input, --range or --data."
            )
        self._series.append(series)
        return None

    def fault(self, model: Model) -> str | None:
        """The first thing that is worse about the model than the original; None if there is none."""
        in_arithmetics = (each.fault(model, is_lossy=self.is_lossy) for each in self._arithmetics)
        return (
            self._output_fault(model)
            or self._size_fault(model)
            or next(filter(None, in_arithmetics), None)
            or self._runtime_fault(model)
        )

    def _output_fault(self, model: Model) -> str | None:
        found: dict[str | None, list[tuple[Series, list[Difference]]]] = {}
        for series in self._series:
            allowed = (
                LOSSY_REWRITE if self.is_lossy else STRESSED_REWRITE if series.kind == "stress" else REWRITE
            )
            try:
                for call, actual in enumerate(series.outputs(self.worker, model)):
                    differences = series.differences(call, actual)
                    if refused := [each for each in differences if not allowed.allows(each)]:
                        return (
                            f"with {series.names[call]}, the outputs were {max(refused, key=REWRITE.usage)}"
                        )
                    found.setdefault(series.binding.entry.key, []).append((series, differences))
            except WORKER_LOST:
                raise
            except DelegateBenchError as error:
                return f"with {series.names[0]}: {error}" if series.kind == "resized" else str(error)
        checked = [each for each in self._arithmetics if each.before is not None]
        self.proofs = {
            key: _proof(calls, [each.title for each in checked if each.subject.key == key])
            for key, calls in found.items()
        }
        return None

    def _size_fault(self, model: Model) -> str | None:
        for series in self._refused:
            try:
                series.outputs(self.worker, model)
            except WORKER_LOST:
                raise
            except DelegateBenchError:
                continue
            return f"it ran with {series.names[0]}, and must refuse those"
        return None

    def never_varied(self, key: str | None) -> bool:
        """Whether the original answered every ordinary input alike, so that equal outputs show little."""
        own = (
            each
            for each in self._series
            if each.binding.entry.key == key and each.kind in ("ordinary", "data")
        )
        return ignores_input([outputs for series in own for outputs in series.expected])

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


def _proof(calls: Sequence[tuple[Series, Sequence[Difference]]], arithmetics: Sequence[str]) -> Proof:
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


def _other_sizes(binding: Binding) -> Iterator[dict[int, Shape]]:
    """Twice the batch; then half of each axis of space or time."""
    shapes = {n: shape for n, shape in enumerate(binding.input_shapes) if len(shape) > 1}

    def halved(shape: Shape) -> Shape:
        has_channels_last = len(shape) > 2 and not (len(shape) == 4 and shape[1] < shape[3] == shape[2])
        inner = range(1, len(shape) - has_channels_last)
        return tuple(
            extent // 2 if axis in inner and extent >= _LEAST_EXTENT else extent
            for axis, extent in enumerate(shape)
        )

    for other in (
        {n: (2 * shape[0], *shape[1:]) for n, shape in shapes.items()},
        {n: halved(shape) for n, shape in shapes.items()},
    ):
        if other != shapes:
            yield other


def _at(binding: Binding, shapes: Mapping[int, Shape]) -> Binding:
    """With these shapes stated, by position."""
    values = binding.config.to_dict()
    names = {binding.entry.input_position(name): name for name in values["inputs"]}
    for position, shape in shapes.items():
        values["inputs"].setdefault(names.get(position, binding.entry.input_names[position]), {})["shape"] = (
            shape
        )
    return replace(binding, config=Config.model_validate(values))


def _generated(binding: Binding, count: int) -> Calls:
    return list(Faded(binding, [0.5 ** (call % 3) for call in range(count)])) or call_inputs(binding)
