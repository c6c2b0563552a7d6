"""One side of a comparison: a model that can be run here, or a result that was saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.inputs.values import bind, input_values
from delegatebench.measure.observation import Observation
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.progress import announce
from delegatebench.results.building import result_of
from delegatebench.results.report import Measurement, Report, Result
from delegatebench.targets.choice import timing_engine
from delegatebench.targets.host import environment
from delegatebench.targets.target import Target


@dataclass(frozen=True)
class Side:
    result: Result
    host: str | None  # Where its measurements come from.
    binding: Binding | None = None  # None for a saved result.

    def with_measurement(self, measurement: Measurement) -> "Side":
        """It stands first, and replaces any from the same engine."""
        others = (kept for kept in self.result.measurements if kept.engine != measurement.engine)
        return replace(self, result=self.result.model_copy(update={"measurements": (measurement, *others)}))

    def measurement(self, target: Target) -> Measurement | None:
        """The named engine's, or else a real one's; numpy's only if it was named."""
        usable = (
            measurement
            for measurement in self.result.measurements
            if (measurement.engine in target.engines if target.engines else measurement.engine != "numpy")
        )
        return next(usable, None)


def live_side(model: Model, config: Config, target: Target) -> Side:
    """With its placement: predicted, or for a backend without rules, observed in one inference."""
    binding = bind(model, config)
    if not config.delegate.observed_only:
        return Side(result_of(binding, predict(binding, advise=False)), environment()["host"], binding)
    observation = Observation(timing_engine(target, config), binding)
    with target.start(observation.engine, config) as worker:
        announce(f"Observing {config.backend}")
        observation.start(worker, input_values(binding))
    return Side(result_of(binding, observation.placement), environment()["host"], binding)


def saved_sides(report: Report) -> list[Side]:
    hosts = report.environment.get("hosts")
    if not isinstance(hosts, list) or len(hosts) != len(report.results):
        hosts = [report.environment.get("host")] * len(report.results)
    return [
        Side(result, str(host) if host else None) for result, host in zip(report.results, hosts, strict=True)
    ]


def with_hosts(facts: dict[str, Any], hosts: Sequence[str | None]) -> dict[str, Any]:
    """An environment that still says where each result was measured, when it is saved and read again."""
    rest = {key: value for key, value in facts.items() if key != "hosts"}
    if len(set(hosts)) > 1:
        return rest | {"host": None, "hosts": list(hosts)}
    return rest | {"host": hosts[0]} if hosts else rest


def numpy_notices(engine: str) -> list[Notice]:
    message = "The times are host time of our numpy kernels, and say nothing of any delegate's speed."
    return [Notice("numpy_time", message)] if engine == "numpy" else []
