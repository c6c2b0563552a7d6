"""Comparing a config's outputs with the reference's, and following a failure to its node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from delegatebench.commands.diff.captured import read_captured
from delegatebench.commands.diff.extraction import write_extract
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import EngineError, EngineUnavailableError, UsageError
from delegatebench.inputs.generating import Workload, make_workload
from delegatebench.model import Array, Model
from delegatebench.notices import Notice
from delegatebench.partitioning.observed import mismatch
from delegatebench.partitioning.planner import predict
from delegatebench.results.diff import CAPTURED, DiffReport
from delegatebench.results.report import Agreement, Failure, Measurement, ModelInfo, Result, distinct
from delegatebench.targets.choice import check_room, headline_engine
from delegatebench.targets.host import environment
from delegatebench.targets.target import RunSettings
from delegatebench.verify.agreement import (
    CONSTANT_OUTPUT,
    end_to_end,
    is_constant,
    may_drift,
    reference_outputs,
)
from delegatebench.verify.figures import Compared, compare_outputs, output_figures
from delegatebench.verify.locating import Located, locate
from delegatebench.verify.trials import Verdict, judge

DEFAULT_SAMPLES = 3


def diff_model(
    model: Model,
    config: Config,
    settings: RunSettings,
    *,
    samples: int | None = None,
    actual: Path | None = None,
    extract: Path | None = None,
) -> DiffReport:
    """Bad input is raised; an engine's failure is recorded in the result."""
    if len(set(settings.engines)) > 1:
        raise UsageError("diff compares one engine with the reference. Give --engine once.")
    if settings.engines and (reason := why_unavailable(settings.engines[0], config, settings.allow_library)):
        raise EngineUnavailableError(reason)
    workload = make_workload(model, config)
    binding = workload.binding
    count = _sample_count(binding, samples, actual)
    predicted = None if config.delegate.observed_only else predict(binding)
    comparison = _Comparison(workload, settings)
    if actual:
        comparison.check_captured(read_captured(actual, binding))
    else:
        comparison.check_samples(count)
    located = comparison.locate()
    extracted = None
    if extract and comparison.engine and located.smallest:
        extracted = write_extract(extract, located.smallest, comparison.engine)
    elif extract:
        why = "no smaller model was seen to fail" if comparison.failed else "no disagreement was found"
        comparison.notices.append(Notice("nothing_extracted", f"{extract} was not written: {why}."))
    observed = comparison.measurement.placement
    placement = predicted or observed
    warnings = [
        *comparison.notices,
        *located.notices,
        *filter(None, [mismatch(binding, predicted, observed) if predicted and observed else None]),
        *workload.notices,
        *(placement.warnings if placement else ()),
    ]
    result = Result(
        model=ModelInfo.of(model),
        config=binding.config.to_dict(),
        placement=placement,
        measurements=(comparison.measurement,),
    )
    return DiffReport(
        results=(result,),
        environment=environment(),
        warnings=distinct(warnings),
        samples=len(comparison.compared),
        failed_samples=tuple(comparison.failed),
        outputs=tuple(output_figures(binding, comparison.compared)) if comparison.compared else (),
        first_divergence=located.divergence,
        extracted=extracted,
    )


def _sample_count(binding: Binding, asked: int | None, actual: Path | None) -> int:
    if actual or not _generates_inputs(binding):
        if asked not in (None, 1):
            why = "--actual holds one inference" if actual else "no input is generated"
            raise UsageError(f"{why}, so there is one sample and not {asked}. Leave out --samples.")
        return 1
    return asked or DEFAULT_SAMPLES


def _generates_inputs(binding: Binding) -> bool:
    from_files = sum(spec.file is not None for spec in binding.input_specs.values())
    return from_files < len(binding.entry.subgraph.inputs)


@dataclass
class _Comparison:
    workload: Workload
    settings: RunSettings
    engine: str | None = None  # Set once it is known to show what is being judged.
    measurement: Measurement = field(default_factory=lambda: Measurement(engine=CAPTURED))
    compared: list[list[Compared]] = field(default_factory=list)
    failed: list[int] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def check_samples(self, count: int) -> None:
        binding, engine = self.workload.binding, self._chosen_engine()
        is_emulated = engine == "numpy" and binding.config.backend != "cpu"
        self.measurement = Measurement(engine=engine, emulated=is_emulated)
        shown, are_constant = None, True
        try:
            with self.settings.worker(engine, binding.config) as worker:
                for sample in range(count):
                    self.settings.progress(f"Comparing sample {sample + 1} of {count}")
                    verdict = worker.run(judge, engine, self.settings.request(binding), self._inputs(sample))
                    self._record(verdict.agreement, verdict.actual, verdict.expected)
                    self.notices.extend(verdict.notices)
                    are_constant &= verdict.agreement.ok and is_constant(verdict.expected)
                    if shown is None or _severity(verdict.agreement) > _severity(shown):
                        shown = verdict.agreement
                        self.measurement = verdict.measurement.model_copy(update={"agreement": shown})
        except EngineError as error:
            self.measurement = self.measurement.model_copy(
                update={"error": Failure.of(error), "agreement": None}
            )
            return
        self.engine = engine
        self.notices[:0] = [
            *_limits_of_a_pass(binding, engine, self.failed),
            *[CONSTANT_OUTPUT] * are_constant,
        ]

    def check_captured(self, actual: list[Array]) -> None:
        binding = self.workload.binding
        try:
            with self.settings.worker("reference", binding.config) as worker:
                expected = worker.run(reference_outputs, binding, self.workload.inputs)
        except EngineError as error:
            self.measurement = Measurement(engine=CAPTURED, error=Failure.of(error))
            return
        agreement = end_to_end(binding, actual, expected)
        if not agreement.ok:
            agreement = self._explain_captured(agreement, actual)
        self.measurement = Measurement(engine=CAPTURED, agreement=agreement)
        self._record(agreement, actual, expected)
        self.notices += [CONSTANT_OUTPUT] * (agreement.ok and is_constant(expected))

    def locate(self) -> Located:
        if not (self.failed and self.engine):
            return Located()
        order = [*self.failed, *(n for n in range(len(self.compared)) if n not in self.failed)]
        return locate(self.engine, self.workload.binding, lambda: map(self._inputs, order), self.settings)

    def _explain_captured(self, agreement: Agreement, actual: list[Array]) -> Agreement:
        """Outputs alone show no node. An engine here that gives the same ones can stand in for the device."""
        binding = self.workload.binding
        try:
            engine = self._chosen_engine()
            with self.settings.worker(engine, binding.config) as worker:
                local: Verdict = worker.run(
                    judge, engine, self.settings.request(binding), self.workload.inputs
                )
        except EngineError as error:
            self.notices.extend(
                _limits_of_a_capture(binding, f"no engine here can try to reproduce them: {error}")
            )
            return agreement
        exact = Binding(binding.model, Config(backend="cpu", signature=binding.config.signature))
        # fp16's allowance is for rounding, and must not be granted twice on the way to a pass.
        if not end_to_end(exact if local.agreement.ok else binding, actual, local.actual).ok:
            verb = "agrees with the reference" if local.agreement.ok else "fails in another way"
            self.notices.extend(_limits_of_a_capture(binding, f"the {engine} engine here {verb}."))
            return agreement
        self.engine = engine
        stand_in = f"The {engine} engine here gives the same outputs, so the findings on nodes are its own."
        self.notices.append(Notice("stand_in", stand_in))
        ends = {"difference": agreement.difference, "max_abs_error": agreement.max_abs_error}
        return local.agreement.model_copy(update=ends)

    def _chosen_engine(self) -> str:
        if self.settings.engines:
            return self.settings.engines[0]
        engine = headline_engine(self.workload.binding.config, self.settings.allow_library)
        check_room(engine, self.workload.binding)
        return engine

    def _inputs(self, sample: int) -> list[Array]:
        binding = self.workload.binding
        return (
            make_workload(binding.model, binding.config, sample=sample).inputs
            if sample
            else self.workload.inputs
        )

    def _record(self, agreement: Agreement, actual: Sequence[Array], expected: Sequence[Array]) -> None:
        if not agreement.ok:
            self.failed.append(len(self.compared))
        self.compared.append(list(compare_outputs(self.workload.binding, actual, expected)))


def _severity(agreement: Agreement) -> tuple[bool, bool, float]:
    """The first failure, which is the one that is followed up; else the pass that is furthest off."""
    if not agreement.ok:
        return True, True, 0
    return False, agreement.rule == "node_by_node", agreement.max_abs_error or 0


def _limits_of_a_pass(binding: Binding, engine: str, failed: Sequence[int]) -> Iterator[Notice]:
    config = binding.config
    if engine != "numpy" or failed:
        return
    if config.backend == "cpu":
        yield Notice("own_reference", "The numpy engine on cpu is the reference itself. Try --engine litert.")
    else:
        yield Notice(
            "emulated_pass",
            f"Our kernels stood in for {config.backend}, so this pass does not clear the device. "
            "Check outputs captured there with --actual.",
        )


def _limits_of_a_capture(binding: Binding, local: str) -> Iterator[Notice]:
    yield Notice("not_located", f"Captured outputs cannot show which node is wrong, and {local}")
    if may_drift(binding):
        yield Notice(
            "cannot_clear",
            "This model has quantized tensors or ops that pick, so a correct device can drift this far too. "
            "Only a check of each node could clear it, and the capture has no inner tensors. Judge it by the "
            "figures above, or by its accuracy on real data.",
        )
    if _generates_inputs(binding):
        yield Notice(
            "generated_inputs",
            "The reference ran on generated inputs. Unless the device had the very same, pass its own "
            "with --input.",
        )
