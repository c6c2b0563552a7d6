"""One side of a comparison: a model that can be run here, or a result that was saved."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.overrides import Overrides
from delegatebench.config.schema import Config
from delegatebench.config.signatures import signature_configs
from delegatebench.errors import EngineError, EngineUnavailableError, InputError
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.samples import Samples, with_samples
from delegatebench.inputs.values import bind, input_values
from delegatebench.measure.observation import Observation
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.progress import announce
from delegatebench.results.building import result_of
from delegatebench.results.hosts import hosts_of
from delegatebench.results.report import Failure, Measurement, Report, Result
from delegatebench.targets.choice import timing_engine
from delegatebench.targets.target import Target


@dataclass(frozen=True, eq=False)
class Side:
    result: Result
    host: str | None  # Where its measurements come from.
    binding: Binding | None = None  # None for a saved result.

    @property
    def is_first(self) -> bool:
        """It is about subgraph 0."""
        result = self.result
        return result.placement.subgraph == 0 if result.placement else not result.config.get("signature")

    @property
    def needs_flex(self) -> bool:
        return bool(self.result.placement and self.result.placement.needs_flex)

    @property
    def holds_only_an_error(self) -> bool:
        result = self.result
        has_figures = result.placement or any(not each.error for each in result.measurements)
        return bool(not self.binding and result.failures and not has_figures)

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
        return Side(result_of(binding, predict(binding, advise=False)), target.environment()["host"], binding)
    observation = Observation(timing_engine(target, config), binding)
    with target.start(observation.engine, config) as worker:
        announce(f"Observing {config.backend}")
        observation.start(worker, input_values(binding))
    return Side(result_of(binding, observation.placement), target.environment()["host"], binding)


def live_sides(model: Model, config: Config, overrides: Overrides, target: Target) -> list[Side]:
    """One for each signature, unless the config names one. Among several, a failure is that one's own."""
    configs, sides = signature_configs(model, config, overrides, all_by_default=True), []
    for each in configs:
        try:
            sides.append(live_side(model, each, target))
        except EngineError as error:
            if len(configs) == 1 or isinstance(error, EngineUnavailableError):
                raise
            binding = Binding(model, each)
            sides.append(
                Side(result_of(binding, None, error=Failure.of(error)), target.environment()["host"], binding)
            )
    return sides


def with_data(side: Side, dataset: Dataset | None) -> Side:
    """Whatever runs it then uses the samples."""
    return replace(side, binding=with_samples(side.binding, dataset)) if side.binding and dataset else side


def with_data_of(side: Side, other: Side) -> Side:
    """`other` with the samples of `side`, if it can take them. Its interface may be another."""
    samples = side.binding and side.binding.data
    if isinstance(samples, Samples):
        with suppress(InputError):
            return with_data(other, samples.dataset)
    return other


def saved_sides(report: Report) -> list[Side]:
    return list(map(Side, report.results, hosts_of(report)))


def counterpart(side: Side, others: Sequence[Side]) -> Side | None:
    """The same signature of another model. Where keys do not tell, subgraph 0 goes with subgraph 0."""
    key = side.result.signature_key
    if named := [other for other in others if other.result.signature_key == key]:
        return named[0]
    for other in others:
        are_sole = len(side.result.model.interface or ()) == len(other.result.model.interface or ()) == 1
        if are_sole or (side.is_first and other.is_first and None in (key, other.result.signature_key)):
            return other
    return None


def numpy_notices(engine: str) -> list[Notice]:
    message = "The times are host time of our numpy kernels, and say nothing of any delegate's speed."
    return [Notice(codes.NUMPY_TIME, message)] if engine == "numpy" else []
