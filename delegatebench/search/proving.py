"""Whether a rewritten model gives the original's outputs, and runs on the real runtime."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import WORKER_LOST, DelegateBenchError, EngineError, InputError, UnsupportedOpError
from delegatebench.evaluate.bindings import reference_binding, without_caches
from delegatebench.evaluate.checker import check_outputs
from delegatebench.inputs.calls import Calls, call_inputs
from delegatebench.inputs.feeds import Feed
from delegatebench.inputs.generators import Faded, Spiked
from delegatebench.measure.observation import Observation
from delegatebench.model import Array, Model, Shape
from delegatebench.results.fix import Proof
from delegatebench.rewrite.shaping import open_inputs
from delegatebench.targets.choice import REAL_ENGINE, checking_engine
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import is_all_nan, output_differences, uses_fp16
from delegatebench.verify.criteria import LOSSY_REWRITE, REWRITE
from delegatebench.verify.health import ignores_input
from delegatebench.verify.infinities import without_clamping
from delegatebench.verify.tolerance import Difference

GENERATED_CALLS = 6
STEP_CALLS = 18  # One step inside a model grows only on some inputs, so those rewrites get more.
MOST_DATA_SAMPLES = 32


class Fault(NamedTuple):
    message: str
    has_run: bool


@dataclass
class Series:
    """Consecutive calls of one signature at one size, and the original's outputs."""

    binding: Binding  # Of the original, on the builtin kernels.
    calls: Calls
    data_samples: int = 0
    odd_values: tuple[float, ...] = ()  # NaN or Inf, which its inputs hold.
    engine: str = ""
    expected: Calls = ()

    def differences(self, actual: Sequence[Array], expected: Sequence[Array]) -> list[Difference]:
        if math.inf in self.odd_values and actual:
            actual, expected = zip(*map(without_clamping, actual, expected), strict=True)
        return output_differences(self.binding.entry.subgraph, actual, expected) or [Difference(0, 0, 0)]

    def outputs(self, worker: Worker, model: Model) -> Calls:
        return worker.outputs(self.engine, Binding(model, self.binding.config), self.calls)


@dataclass
class Prover:
    """Each signature is run on the same kernels before and after: ours, which are exact, or else LiteRT's."""

    worker: Worker
    target: Target
    is_lossy: bool
    bindings: list[Binding] = field(
        default_factory=list
    )  # Of the signatures that run, under the user's config.
    proofs: dict[str | None, Proof] = field(
        default_factory=dict
    )  # Of the model that last passed, by signature.
    is_software: bool = False  # The real delegate's GPU is emulated.
    remaining_faults: dict[str | None, str] = field(default_factory=dict)  # The original had them too.
    _series: list[Series] = field(default_factory=list)
    _faults_before: dict[tuple[str | None, str, str], Fault | None] = field(default_factory=dict)

    def learn(self, binding: Binding, samples: Feed | None, *, is_frozen: bool, has_steps: bool) -> None:
        """Runs the original. Raises if nothing can, or if its outputs leave nothing to compare."""
        resizable = {
            n: shape for n, shape in open_inputs(binding.entry.subgraph).items() if n not in binding.given
        }
        stated = _at(binding, {n: binding.input_shapes[n] for n in resizable})
        sizes = [stated] if is_frozen or not resizable else [stated, _at(binding, resizable)]
        errors, ran = [], list[Binding]()
        for sized in sizes:
            count = 2 if ran else STEP_CALLS if has_steps else GENERATED_CALLS
            try:
                self._learn(Series(reference_binding(sized), _generated(sized, count)))
                ran.append(sized)
            except WORKER_LOST:
                raise
            except DelegateBenchError as error:
                errors.append(error)
        if not ran:
            raise errors[0]
        self.bindings.append(ran[-1] if binding.open_inputs else ran[0])
        plain = reference_binding(ran[0])
        if samples:
            chosen = np.unique(np.linspace(0, len(samples) - 1, MOST_DATA_SAMPLES).round().astype(int))
            self._learn(Series(plain, [samples.stored(index) for index in chosen], len(chosen)))
        for odd in ((math.nan,), (math.inf, -math.inf)):
            if calls := list(Spiked(ran[0], odd)):
                with suppress(EngineError):  # An index that was computed from NaN may be out of range.
                    self._learn(Series(plain, calls, odd_values=odd))

    def _learn(self, series: Series) -> None:
        try:
            series.engine = "numpy"
            series.expected = series.outputs(self.worker, series.binding.model)
        except UnsupportedOpError:
            series.engine = REAL_ENGINE
            series.expected = series.outputs(self.worker, series.binding.model)
        if not series.odd_values and all(
            outputs and all(map(is_all_nan, outputs)) for outputs in series.expected
        ):
            raise InputError(
                "its outputs are all NaN, which proves nothing. Give --input, --range or --data."
            )
        self._series.append(series)

    def output_fault(self, model: Model) -> str | None:
        """How the model's outputs differ from the original's; None if they are within the limits."""
        found: dict[str | None, list[tuple[Series, list[Difference]]]] = {}
        for series in self._series:
            try:
                for actual, expected in zip(series.outputs(self.worker, model), series.expected, strict=True):
                    differences = series.differences(actual, expected)
                    if refused := [
                        each
                        for each in differences
                        if not (LOSSY_REWRITE if self.is_lossy else REWRITE).allows(each)
                    ]:
                        where = f"with {series.odd_values[0]} in the input, " if series.odd_values else ""
                        return f"{where}the outputs were {max(refused, key=REWRITE.usage)}"
                    found.setdefault(series.binding.entry.key, []).append((series, differences))
            except WORKER_LOST:
                raise
            except DelegateBenchError as error:
                return str(error)
        self.proofs = {key: _proof(calls) for key, calls in found.items()}
        return None

    def never_varied(self, key: str | None) -> bool:
        """Whether the original answered every ordinary input alike, so that equal outputs show little."""
        own = (each for each in self._series if each.binding.entry.key == key and not each.odd_values)
        return ignores_input([outputs for series in own for outputs in series.expected])

    def runtime_fault(self, model: Model) -> str | None:
        """What a real engine, or fp16's emulation, finds wrong with the model and not the original."""
        self.remaining_faults = {}
        for binding in self.bindings:
            for engine, config in self._engines(binding):
                fault = self._fault(engine, replace(binding, model=model, config=config))
                key = binding.entry.key, engine, config.backend
                if not fault:
                    continue
                if key not in self._faults_before:
                    self._faults_before[key] = self._fault(engine, replace(binding, config=config))
                # Wrong outputs do not excuse a crash, and a crash is better than wrong outputs.
                if not (before := self._faults_before[key]) or before.has_run != fault.has_run:
                    return fault.message
                self.remaining_faults[binding.entry.key] = fault.message
        return None

    def _engines(self, binding: Binding) -> Iterator[tuple[str, Config]]:
        config = without_caches(binding.config)
        engine = checking_engine(self.target, config)
        if engine == "numpy":
            yield REAL_ENGINE, reference_binding(binding).config
        if engine != "numpy" or uses_fp16(binding):
            yield engine, config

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


def _proof(calls: Sequence[tuple[Series, Sequence[Difference]]]) -> Proof:
    differences = [each for _, outputs in calls for each in outputs]
    worst = max(differences, key=REWRITE.usage)
    return Proof(
        engine=calls[0][0].engine,
        calls=len(calls),
        data_samples=sum(bool(series.data_samples) for series, _ in calls),
        difference=str(worst),
        max_abs_error=worst.max_abs,
        is_loss=not REWRITE.allows(worst),
        relative_l2=max(difference.relative_l2 for difference in differences),
    )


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
