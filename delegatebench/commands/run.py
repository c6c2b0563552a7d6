"""`run`: partition a model, time it on each engine, and check their outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from delegatebench.backends.options import Where
from delegatebench.config.schema import Config
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import (
    DelegateBenchError,
    EngineError,
    EngineUnavailableError,
    MemoryLimitError,
    UnsupportedOpError,
    UsageError,
)
from delegatebench.inputs.generating import Workload, make_workload
from delegatebench.measure.single import measure, profile
from delegatebench.model import Array, Model
from delegatebench.notices import Notice
from delegatebench.partitioning.observed import mismatch
from delegatebench.partitioning.planner import predict
from delegatebench.results.report import Agreement, Failure, Measurement, ModelInfo, Report, Result, distinct
from delegatebench.targets.choice import REAL_ENGINE, check_room, headline_engine
from delegatebench.targets.host import environment
from delegatebench.targets.target import RunSettings
from delegatebench.targets.worker import MAX_TIMEOUT_SECS
from delegatebench.verify.agreement import CONSTANT_OUTPUT, check_agreement, is_constant, reference_outputs

_IS_THE_REFERENCE = Agreement(
    ok=True, rule="reference", tolerance="none", difference="identical", max_abs_error=0
)


@dataclass(frozen=True)
class Run:
    report: Report
    outputs: list[Array] | None  # The headline engine's.


def benchmark(
    model: Model,
    config: Config,
    *,
    engines: Sequence[str] = (),
    profile: bool = False,
    timeout: float | None = None,
    allow_library: bool = False,
) -> Report:
    """What `delegatebench run` does. An engine's failure, crash or timeout is raised."""
    if timeout is not None and not 0 < timeout <= MAX_TIMEOUT_SECS:
        raise UsageError(f"timeout is {timeout}. Give seconds above 0, up to {MAX_TIMEOUT_SECS:,}, or None.")
    settings = RunSettings((engines,) if isinstance(engines, str) else tuple(engines), timeout, allow_library)
    report = run_model(model, config, settings, with_profile=profile).report
    for failure in report.failures:
        raise failure.to_error()
    return report


def run_model(model: Model, config: Config, settings: RunSettings, *, with_profile: bool = False) -> Run:
    """Bad input is raised; an engine's failure is recorded in the result."""
    workload = make_workload(model, config)
    binding = workload.binding
    predicted = None if config.delegate.observed_only else predict(binding)
    engines = _Engines(workload, settings)
    engines.measure_all(with_profile)
    if not settings.engines or "numpy" in settings.engines:
        engines.check_outputs()
    measurements = tuple(engines.measurements.values())
    observed = [measurement.placement for measurement in measurements if measurement.placement]
    placement = predicted or next(iter(observed), None)
    result = Result(
        model=ModelInfo.of(model),
        config=binding.config.to_dict(),
        placement=placement,
        measurements=measurements,
        error=None if measurements else engines.why_none_ran(),
    )
    warnings = [
        *filter(None, (mismatch(binding, predicted, plan) for plan in observed if predicted)),
        *(engines.notices if measurements else ()),
        *engines.idle_options(),
        *workload.notices,
        *(placement.warnings if placement else ()),
    ]
    report = Report(results=(result,), environment=environment(), warnings=distinct(warnings))
    return Run(report, engines.outputs.get(result.headline.engine) if result.headline else None)


@dataclass
class _Engines:
    workload: Workload
    settings: RunSettings
    measurements: dict[str, Measurement] = field(default_factory=dict)
    outputs: dict[str, list[Array]] = field(default_factory=dict)
    skipped: dict[str, EngineError] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    def measure_all(self, with_profile: bool) -> None:
        for engine in self._chosen():
            try:
                self._measure(engine, with_profile)
            except EngineError as error:
                if self.settings.engines or not isinstance(error, UnsupportedOpError | MemoryLimitError):
                    emulated = engine == "numpy" and self.workload.binding.config.backend != "cpu"
                    self.measurements[engine] = Measurement(
                        engine=engine, emulated=emulated, error=Failure.of(error)
                    )
                else:
                    self.skipped[engine] = error
                    self.notices.append(Notice("engine_skipped", f"Skipped {engine}: {error}"))

    def idle_options(self) -> Iterator[Notice]:
        config = self.workload.binding.config
        for option in config.delegate.changed_options(config.options):
            if option.acts_on and not {Where.PREDICTION, *self.outputs} & set(option.acts_on):
                where = " or ".join(option.acts_on)
                yield Notice("option_unused", f"{option.name} acts on the {where} engine, which did not run.")

    def why_none_ran(self) -> Failure:
        """In the headline engine's words; the other's would mostly repeat them."""
        error = list(self.skipped.values())[-1]
        return Failure(code=error.code, message=f"no engine can run this model: {error}")

    def check_outputs(self) -> None:
        binding, inputs = self.workload.binding, self.workload.inputs
        if not self.outputs or ("numpy" in binding.config.delegate.engines and "numpy" not in self.outputs):
            return
        self.settings.progress("Checking the outputs")
        is_reference = binding.config.backend == binding.config.fallback == "cpu"
        try:
            with self.settings.worker("reference", binding.config) as worker:
                if "numpy" not in self.outputs:
                    check_room("numpy", binding)
                expected = worker.run(reference_outputs, binding, inputs)
                for engine, actual in self.outputs.items():
                    agreement = _IS_THE_REFERENCE
                    if not (engine == "numpy" and is_reference):
                        request = self.settings.request(binding)
                        agreement = worker.run(check_agreement, engine, request, inputs, actual, expected)
                    self._record(engine, agreement)
        except DelegateBenchError as error:
            self.notices.append(Notice("unchecked_outputs", f"The outputs were not checked: {error}"))
            return
        if is_constant(expected):
            self.notices.append(CONSTANT_OUTPUT)

    def _chosen(self) -> list[str]:
        config, settings = self.workload.binding.config, self.settings
        for engine in settings.engines:
            if reason := why_unavailable(engine, config, settings.allow_library):
                raise EngineUnavailableError(reason)
        if settings.engines:
            return list(dict.fromkeys(settings.engines))
        headline = headline_engine(config, settings.allow_library)
        if headline == "numpy" and REAL_ENGINE in config.delegate.engines:
            reason = why_unavailable(REAL_ENGINE, config, settings.allow_library)
            self.notices.append(Notice("engine_skipped", f"Skipped {REAL_ENGINE}: {reason}"))
        return [engine for engine in dict.fromkeys(["numpy", headline]) if engine in config.delegate.engines]

    def _measure(self, engine: str, with_profile: bool) -> None:
        if not self.settings.engines:
            check_room(engine, self.workload.binding)
        measured = measure(engine, self.workload, self.settings)
        self.measurements[engine], self.outputs[engine] = measured.measurement, measured.outputs
        self.notices.extend(measured.notices)
        config = self.workload.binding.config
        asked = config.delegate.diagnostics(config.options, Where(engine))
        self.notices.extend(
            Notice(
                "host_profile", f"{option} shows the {engine} engine's time on this host, not the device's."
            )
            for option in asked
        )
        if with_profile or asked:
            try:
                self._update(
                    engine,
                    profile=profile(engine, self.workload, self.settings, measured.measurement.runs or 1),
                )
            except EngineError as error:
                self.notices.append(Notice("no_profile", f"No profile from {engine}: {error}"))

    def _record(self, engine: str, agreement: Agreement) -> None:
        self._update(engine, agreement=agreement)
        if not agreement.ok:
            found = "; ".join(filter(None, [agreement.difference, agreement.detail]))
            message = f"{engine}'s outputs disagree with the reference: {found}. `diff` finds the cause."
            self.notices.insert(0, Notice("outputs_disagree", message))

    def _update(self, engine: str, **fields: object) -> None:
        self.measurements[engine] = self.measurements[engine].model_copy(update=fields)
