"""One side of a comparison: a model that can be run here, or a result that was saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import EngineError, EngineUnavailableError
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.results.building import result_of
from delegatebench.results.hosts import hosts_of
from delegatebench.results.report import Failure, Measurement, Report, Result
from delegatebench.targets.target import Target


@dataclass(frozen=True, eq=False)
class Side:
    result: Result
    host: str | None  # Where its measurements come from.
    subject: Subject | None = None  # None for a saved result.

    @classmethod
    def of(cls, subject: Subject, plan: Plan | None = None, error: Failure | None = None) -> Self:
        return cls(
            result_of(subject.binding, plan, error=error), subject.target.environment()["host"], subject
        )

    @property
    def binding(self) -> Binding | None:
        return self.subject.binding if self.subject else None

    @property
    def dataset(self) -> Dataset | None:
        return self.subject.dataset if self.subject else None

    @property
    def key(self) -> str | None:
        return self.result.signature_key

    @property
    def failure(self) -> Failure | None:
        """Why it does not run, or did not when it was saved."""
        return self.result.error or (
            self.subject.failure if self.subject else next(iter(self.result.failures), None)
        )

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.subject.warnings(self.result) if self.subject else self.result.placement_warnings

    @property
    def is_first(self) -> bool:
        """Whether its signature is subgraph 0's."""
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
        """The side with this measurement first, in place of any from the same engine."""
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


def live_sides(target: Target, model: Model, configs: Sequence[Config]) -> list[Side]:
    """A placed side for each config. Among several, one that cannot be observed holds its error."""

    def placed(subject: Subject) -> Side:
        try:
            return Side.of(subject, subject.plan(advise=False))
        except EngineError as error:
            if len(configs) == 1 or isinstance(error, EngineUnavailableError):
                raise
            return Side.of(subject, error=Failure.of(error))

    return [placed(Subject.of(target, model, config)) for config in configs]


def with_data(sides: Sequence[Side], dataset: Dataset | None) -> list[Side]:
    """The signatures of one model. Whatever runs the first then uses the samples."""
    return [
        replace(side, subject=side.subject.fed(dataset, takes_samples=side is sides[0]))
        if side.subject
        else side
        for side in sides
    ]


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
