"""A subject's outputs against the reference's, and a failure followed to its node."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import EngineError, NoOutputsError, UsageError
from delegatebench.evaluate.checker import Checker
from delegatebench.evaluate.decoding import AlongSequence, along_sequence
from delegatebench.evaluate.foreseen import weigh_prediction
from delegatebench.evaluate.locating.extraction import write_extract
from delegatebench.evaluate.locating.locate import Located, locate
from delegatebench.evaluate.locating.remedies import fp16_setting
from delegatebench.evaluate.paired import start_callers
from delegatebench.evaluate.subject import Subject
from delegatebench.evaluate.survey import Survey
from delegatebench.inputs.calls import Calls, call_inputs, calls_are_independent
from delegatebench.inputs.captured import read_captured
from delegatebench.inputs.feeds import Feed, feed_of
from delegatebench.inputs.values import generates_inputs, input_values
from delegatebench.measure.observation import Observation
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.progress import advance
from delegatebench.results.building import result_of
from delegatebench.results.diff import CAPTURED, DiffReport
from delegatebench.results.report import Agreement, Failure, Measurement
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import CONSTANT_OUTPUT, end_to_end, may_drift
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.figures import Compared, compare_outputs, output_figures
from delegatebench.verify.health import is_constant

DEFAULT_SAMPLES = 3
Captured: TypeAlias = Path | Mapping[str, Array]


def diff_subject(
    subject: Subject, samples: int | None = None, actual: Captured | None = None, extract: Path | None = None
) -> DiffReport:
    """Bad input is raised; an engine's failure is recorded in the result."""
    target, binding, feed = subject.target, subject.binding, feed_of(subject.binding)
    count = 0 if feed else _sample_count(binding, samples, actual is not None)
    with target.start("numpy", binding.config) as worker:  # It starts while we predict.
        predicted = subject.prediction()
        along = AlongSequence(binding) if actual is not None else along_sequence(worker, subject, count)
        if along.figures and along.binding.data:
            binding, count = along.binding, len(along.binding.data)
        findings = _Findings(Subject(target, binding), worker, predicted, notices=list(along.notices))
        if feed:
            measurement = findings.of_data(feed, samples)
        elif actual is not None:
            measurement = findings.of_capture(read_captured(actual, binding))
        else:
            measurement = findings.of_engine(range(count), along)

    located, extracted, failed = Located(), None, findings.failed
    if failed and findings.engine:
        passed = [sample for sample in findings.judged if sample not in failed]
        located = locate(target, findings.engine, binding, [*failed, *passed], findings.failed_call)
    if extract and findings.engine and located.smallest:
        extracted = write_extract(extract, located.smallest, findings.engine)
    elif extract:
        why = "no smaller model was seen to fail" if failed else "no disagreement was found"
        findings.notices.append(Notice(codes.NOTHING_EXTRACTED, f"{extract} was not written: {why}."))

    survey = findings.survey
    figures = output_figures(binding, findings.compared) if findings.compared else ()
    return DiffReport(
        **subject.report_head(
            result_of(binding, predicted, [measurement]), [*findings.notices, *located.notices]
        ),
        samples=len(findings.judged),
        failed_samples=tuple(failed),
        outputs=survey.outputs.worst_figures() if survey else tuple(figures),
        first_divergence=located.divergence,
        extracted=extracted,
        data=survey.data if survey else None,
        failed_names=tuple(map(survey.samples.name, failed)) if survey else (),
        accuracy=survey.classes.top1 if survey else None,
        sequence=along.figures,
    )


def _sample_count(binding: Binding, asked: int | None, is_captured: bool) -> int:
    if is_captured or not generates_inputs(binding):
        if asked not in (None, 1):
            why = "--actual holds one inference" if is_captured else "no input is generated"
            raise UsageError(f"{why}, so there is one sample and not {asked}. Leave out --samples.")
        return 1
    return asked or DEFAULT_SAMPLES


@dataclass
class _Findings:
    subject: Subject
    worker: Worker
    predicted: Plan | None
    engine: str | None = None  # Set once it is known to show what is being judged.
    compared: list[list[Compared]] = field(default_factory=list)
    failed: list[int] = field(default_factory=list)
    failed_call: int = 0  # Of the first sample that failed.
    judged: list[int] = field(default_factory=list)
    survey: Survey | None = None
    notices: list[Notice] = field(default_factory=list)

    @property
    def binding(self) -> Binding:
        return self.subject.binding

    def of_data(self, samples: Feed, count: int | None) -> Measurement:
        """Every sample is compared end to end, and the furthest off are then judged in full."""
        engine = self._chosen_engine()
        interface = Interface.of(self.binding, self.subject.reference.binding)
        survey = Survey(interface, samples, is_one_model=True)
        try:
            with start_callers(self.subject, self.subject.reference) as callers:
                survey.run(callers, count)
        except EngineError as error:
            return Observation(engine, self.binding, error=error).measurement()
        self.survey = survey
        self.notices += [*survey.notices, *survey.inputs.notices]
        return self.of_engine(survey.worst_indices or [0])

    def of_engine(self, samples: Sequence[int], along: AlongSequence | None = None) -> Measurement:
        observation, agreements, are_constant = Observation(self._chosen_engine(), self.binding), [], True
        try:
            self.worker.expect(observation.engine)
            for sample, agreement, actual, expected in self._checked(observation, samples):
                agreements.append(agreement)
                self._record(sample, agreement, actual, expected)
                are_constant &= agreement.ok and is_constant(expected)
        except EngineError as error:
            observation.error = error
            return observation.measurement()
        self.engine, observation.agreement = observation.engine, max(agreements, key=_severity)
        if along and not self.failed:  # A sample that fails says more, since it leads to a node.
            observation.agreement, observation.error = along.failure or observation.agreement, along.error
        weigh_prediction(observation, self.predicted)
        if are_constant:
            self.notices.insert(0, CONSTANT_OUTPUT)
        if self.engine == "numpy" and not observation.agreement.is_predicted and not self.failed:
            self.notices.insert(0, _limit_of_a_numpy_pass(observation))
            if observation.is_emulated and (setting := fp16_setting(self.binding, self.engine)):
                message = f"This ran in fp32, and devices often use fp16. Try that with --set {setting}."
                self.notices.insert(1, Notice(codes.RAN_IN_FP32, message))
        return observation.measurement()

    def _checked(
        self, observation: Observation, samples: Sequence[int]
    ) -> Iterator[tuple[int, Agreement, Calls, Calls]]:
        """With its actual and expected outputs. A few independent samples share the reference's start."""
        worker = self.worker
        together = DEFAULT_SAMPLES if calls_are_independent(self.binding) else 1
        for start in range(0, len(samples), together):
            some = samples[start : start + together]
            runs = [call_inputs(self.binding, sample) for sample in some]
            advance("Running the reference", start, len(samples))
            checker = Checker(worker, self.binding, list(chain(*runs)))
            expected, actual, length = _reference_outputs(checker), list[Sequence[Array]](), len(runs[0])
            for done, calls in enumerate(runs, start):
                advance(f"Comparing samples on {observation.engine}", done, len(samples))
                if observation.status:  # The plan is known by now.
                    actual += worker.outputs(observation.engine, self.binding, calls)
                    continue
                observation.start(worker, *calls)
                if observation.why_no_outputs:
                    raise NoOutputsError(observation.why_no_outputs)
                actual += observation.outputs
                self.notices.extend(observation.notices)
            for n, agreement in enumerate(checker.agreements(observation.engine, actual, length)):
                span = slice(n * length, (n + 1) * length)
                yield some[n], agreement, actual[span], expected[span]

    def of_capture(self, actual: list[Array]) -> Measurement:
        try:
            checker = Checker(self.worker, self.binding, [input_values(self.binding)])
            agreement = end_to_end(self.binding, actual, checker.expected[0]).agreement()
            if not agreement.ok:
                agreement = self._explain_capture(checker, agreement, actual)
        except EngineError as error:
            return Measurement(engine=CAPTURED, error=Failure.of(error))
        self._record(0, agreement, [actual], checker.expected)
        if agreement.ok and is_constant(checker.expected):
            self.notices.append(CONSTANT_OUTPUT)
        return Measurement(engine=CAPTURED, agreement=agreement)

    def _explain_capture(self, checker: Checker, captured: Agreement, actual: list[Array]) -> Agreement:
        """Outputs alone show no node. An engine here that gives the same ones can stand in for the device."""
        binding = self.binding
        try:
            engine = self._chosen_engine()
            outputs = checker.outputs(engine)
            local = checker.agreement(engine, outputs)
        except EngineError as error:
            self.notices.extend(
                _limits_of_a_capture(binding, f"no engine here can try to reproduce them: {error}")
            )
            return captured
        exact = Binding(binding.model, Config(backend="cpu", signature=binding.config.signature))
        # fp16's allowance is for rounding, and must not be granted twice on the way to a pass.
        if not end_to_end(exact if local.ok else binding, actual, outputs[0]).ok:
            verb = "agrees with the reference" if local.ok else "fails in another way"
            self.notices.extend(_limits_of_a_capture(binding, f"the {engine} engine here {verb}."))
            return captured
        self.engine = engine
        stand_in = f"The {engine} engine here gives the same outputs, so the findings on nodes are its own."
        self.notices.append(Notice(codes.STAND_IN, stand_in))
        return Agreement(
            ok=local.ok,
            rule=local.rule,
            tolerance=local.tolerance,
            detail=local.detail,
            difference=captured.difference,
            max_abs_error=captured.max_abs_error,
        )

    def _chosen_engine(self) -> str:
        self.subject.check_room()
        return self.subject.engine

    def _record(self, sample: int, agreement: Agreement, actual: Calls, expected: Calls) -> None:
        if not agreement.ok:
            if not self.failed:
                self.failed_call = agreement.call - 1
            self.failed.append(sample)
        self.judged.append(sample)
        self.compared += (
            list(compare_outputs(self.binding, *pair)) for pair in zip(actual, expected, strict=True)
        )


def _reference_outputs(checker: Checker) -> Calls:
    try:
        return checker.expected
    except EngineError as error:
        raise type(error)(f"there is no reference to compare with: {error}") from error


def _severity(agreement: Agreement) -> tuple[bool, bool, float]:
    """The first failure, which is the one that is followed up; else the pass that is furthest off."""
    if not agreement.ok:
        return True, True, 0
    return False, agreement.rule == "node_by_node", agreement.max_abs_error or 0


def _limit_of_a_numpy_pass(observation: Observation) -> Notice:
    if not observation.is_emulated:
        return Notice(
            codes.OWN_REFERENCE, "The numpy engine on cpu is the reference itself. Try --engine litert."
        )
    return Notice(
        codes.EMULATED_PASS,
        f"Our kernels stood in for {observation.binding.config.backend}, so this pass does not clear the "
        "device. Check outputs captured there with --actual.",
    )


def _limits_of_a_capture(binding: Binding, local: str) -> Iterator[Notice]:
    yield Notice(codes.NOT_LOCATED, f"Captured outputs cannot show which node is wrong, and {local}")
    if may_drift(binding):
        yield Notice(
            codes.CANNOT_CLEAR,
            "This model has quantized tensors or ops that pick, so a correct device can drift this far too. "
            "Only a check of each node could clear it, and the capture has no inner tensors. Judge it by the "
            "figures above, or by its accuracy on real data.",
        )
    if generates_inputs(binding):
        yield Notice(
            codes.GENERATED_INPUTS,
            "The reference ran on generated inputs. Unless the device had the very same, pass its own "
            "with --input.",
        )
