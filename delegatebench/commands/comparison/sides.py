"""One side of a comparison: a model that can be run here, or a result that was saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import DelegateBenchError, EngineUnavailableError, UsageError
from delegatebench.inputs.generating import Workload, make_workload
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.results.report import Agreement, Measurement, ModelInfo, Report, Result
from delegatebench.targets.choice import REAL_ENGINE, check_room
from delegatebench.targets.host import environment
from delegatebench.targets.runner import Runner
from delegatebench.targets.target import RunSettings
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import (
    CONSTANT_OUTPUT,
    check_agreement,
    is_constant,
    reference_outputs,
    run_once,
)


@dataclass(frozen=True)
class Live:
    model: Model
    config: Config

    @cached_property
    def workload(self) -> Workload:
        return make_workload(self.model, self.config)


@dataclass(frozen=True)
class Side:
    result: Result
    host: str | None  # Where its measurements come from.
    live: Live | None = None  # None for a saved result.

    def with_measurement(self, measurement: Measurement) -> "Side":
        """It stands first, and replaces any from the same engine."""
        others = (kept for kept in self.result.measurements if kept.engine != measurement.engine)
        return replace(self, result=self.result.model_copy(update={"measurements": (measurement, *others)}))

    def measurement(self, settings: RunSettings) -> Measurement | None:
        """The named engine's, or else a real one's; numpy's only if it was named."""
        usable = (
            measurement
            for measurement in self.result.measurements
            if (measurement.engine in settings.engines if settings.engines else measurement.engine != "numpy")
        )
        return next(usable, None)


def live_side(model: Model, config: Config, settings: RunSettings) -> Side:
    """With its placement: predicted, or for a backend without rules, observed in one inference."""
    live = Live(model, config)
    result = Result(model=ModelInfo.of(model), config=config.to_dict())
    if not config.delegate.observed_only:
        has_files = any(spec.file for spec in config.inputs.values())  # A file may resize its input.
        plan = predict(live.workload.binding if has_files else Binding(model, config), advise=False)
        return Side(result.model_copy(update={"placement": plan}), environment()["host"], live)
    engine, workload = timing_engine(config, settings), live.workload
    worker: Worker[Runner]
    with settings.worker(engine, config) as worker:
        settings.progress(f"Observing {config.backend}")
        worker.create(Runner, engine, settings.request(workload.binding), workload.inputs)
        observed = worker.call(Runner.first).measurement.placement
    return Side(result.model_copy(update={"placement": observed}), environment()["host"], live)


def saved_sides(report: Report) -> list[Side]:
    hosts = report.environment.get("hosts")
    if not isinstance(hosts, list) or len(hosts) != len(report.results):
        hosts = [report.environment.get("host")] * len(report.results)
    return [
        Side(result, str(host) if host else None) for result, host in zip(report.results, hosts, strict=True)
    ]


def with_hosts(facts: dict[str, Any], sides: Sequence[Side]) -> dict[str, Any]:
    """An environment that still says where each result was measured, when it is saved and read again."""
    hosts = [side.host for side in sides]
    rest = {key: value for key, value in facts.items() if key != "hosts"}
    if len(set(hosts)) > 1:
        return rest | {"host": None, "hosts": hosts}
    return rest | {"host": hosts[0]} if hosts else rest


def named_engine(settings: RunSettings) -> str | None:
    if len(set(settings.engines)) > 1:
        raise UsageError("give one --engine: one engine's time is never compared with another's.")
    return next(iter(settings.engines), None)


def timing_engine(config: Config, settings: RunSettings) -> str:
    """The engine that the user named, or else the real one. numpy never stands in for it."""
    engine = named_engine(settings) or REAL_ENGINE
    if reason := why_unavailable(engine, config, settings.allow_library):
        if REAL_ENGINE not in config.delegate.engines and not settings.engines:
            reason = "it needs its own hardware. `import-log` brings in a time from the device."
        raise EngineUnavailableError(f"this host cannot time {config.backend}: {reason}")
    return engine


def numpy_notices(engine: str) -> list[Notice]:
    message = "The times are host time of our numpy kernels, and say nothing of any delegate's speed."
    return [Notice("numpy_time", message)] * (engine == "numpy")


def outputs_checked(engine: str, live: Live, settings: RunSettings) -> tuple[Agreement | None, list[Notice]]:
    """One untimed inference against the reference. The engine's failure is raised; the reference's is not."""
    binding, inputs = live.workload.binding, live.workload.inputs
    request = settings.request(binding)
    with settings.worker(engine, live.config) as worker:
        settings.progress("Checking the outputs")
        actual = worker.run(run_once, engine, request, inputs)
        try:
            check_room("numpy", binding)
            expected = worker.run(reference_outputs, binding, inputs)
            agreement = worker.run(check_agreement, engine, request, inputs, actual, expected)
        except DelegateBenchError as error:
            return None, [Notice("unchecked_outputs", f"The outputs were not checked: {error}")]
    return agreement, [CONSTANT_OUTPUT] * is_constant(expected)
