"""What every command evaluates: one signature of a model, under a config, on a target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypedDict

from delegatebench.analysis.llm.convention import find_language_model
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.bindings import reference_binding
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.tokens import is_text, read_tokens
from delegatebench.inputs.feeds import dataset_of, feed_of
from delegatebench.inputs.samples import with_samples
from delegatebench.inputs.values import bind, input_values
from delegatebench.measure.observation import Observation
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.partitioning.planner import predict
from delegatebench.progress import announce
from delegatebench.results.building import mismatches, result_of
from delegatebench.results.report import Failure, Measurement, Result, distinct
from delegatebench.targets.choice import check_room, checking_engine, timing_engine
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker


class ReportHead(TypedDict):
    results: tuple[Result, ...]
    environment: dict[str, Any]
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, eq=False)
class Subject:
    target: Target
    binding: Binding
    is_reference: bool = False
    text: Dataset | None = None  # The tokens that a language model is taken along.

    @classmethod
    def of(cls, target: Target, model: Model, config: Config, dataset: Dataset | None = None) -> Self:
        """Reads the config's input files, and feeds the subject the data."""
        return cls(target, bind(model, config)).fed(dataset)

    def fed(self, dataset: Dataset | None, *, takes_samples: bool = True) -> Self:
        """Samples are for one signature. A language model's text is for all of them."""
        if dataset and is_text(dataset) and find_language_model(self.binding.model):
            llm = self.binding.language_model
            read_tokens(dataset, llm.vocabulary, llm.context)  # Refuses one of another vocabulary.
            return replace(self, text=dataset)
        return replace(self, binding=with_samples(self.binding, dataset if takes_samples else None))

    @property
    def config(self) -> Config:
        return self.binding.config

    @property
    def key(self) -> str | None:
        return self.binding.entry.key

    @property
    def dataset(self) -> Dataset | None:
        return self.text or dataset_of(self.binding)

    @cached_property
    def reference(self) -> "Subject":
        """The same model and inputs on our own kernels, with no delegate."""
        return Subject(self.target, reference_binding(self.binding), is_reference=True)

    @cached_property
    def engine(self) -> str:
        """The one that gives its outputs."""
        return "numpy" if self.is_reference else checking_engine(self.target, self.config)

    def check_room(self) -> None:
        """An engine that the user named runs whatever memory it takes."""
        if not self.target.engines:
            check_room(self.engine, self.binding)

    def start(self) -> Worker:
        return self.target.start(self.engine, self.config)

    def observation(self) -> Observation:
        return Observation(self.engine, self.binding)

    def run_once(self) -> Observation:
        observation = self.observation()
        with self.start() as worker:
            observation.start(worker, input_values(self.binding))
        return observation

    @cached_property
    def failure(self) -> Failure | None:
        """Why it does not run."""
        try:
            self.run_once()
        except DelegateBenchError as error:
            return Failure.of(error)
        return None

    def prediction(self, *, advise: bool = True) -> Plan | None:
        return None if self.config.delegate.observed_only else predict(self.binding, advise=advise)

    def plan(self, *, advise: bool = True) -> Plan | None:
        """Predicted, or for a backend without rules, observed in one inference."""
        if not self.config.delegate.observed_only:
            return self.prediction(advise=advise)
        timing_engine(self.target, self.config)
        announce(f"Observing {self.config.backend}")
        return self.run_once().placement

    def result(self, measurements: Sequence[Measurement] = (), *, advise: bool = True) -> Result:
        return result_of(self.binding, self.prediction(advise=advise), measurements)

    def warnings(self, result: Result, found: Iterable[Notice] = ()) -> tuple[Notice, ...]:
        """What a command `found`, among those that any report on this subject has."""
        binding, feed = self.binding, feed_of(self.binding)
        of_inputs = [*binding.notices, *(feed.notices if feed else ())]
        return distinct([*mismatches(binding, result), *found, *of_inputs, *result.placement_warnings])

    def report_head(self, result: Result, found: Iterable[Notice] = ()) -> ReportHead:
        warnings = self.warnings(result, found)
        return ReportHead(results=(result,), environment=self.target.environment(), warnings=warnings)
