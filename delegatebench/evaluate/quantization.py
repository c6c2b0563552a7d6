"""What quantization cost a model: against its float original, on samples or along a sequence."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from delegatebench import codes
from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.config.binding import Binding
from delegatebench.config.loader import config_words
from delegatebench.config.schema import Config
from delegatebench.errors import InputError, UsageError
from delegatebench.evaluate.blame import adviser_for, blamed_layers, layers_unchecked
from delegatebench.evaluate.foreseen import unimitated_fault
from delegatebench.evaluate.paired import shared_feed, start_callers
from delegatebench.evaluate.sequence import (
    TwoSequences,
)
from delegatebench.evaluate.subject import ReportHead, Subject
from delegatebench.evaluate.survey import Survey
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.llm.opening import with_settings_of
from delegatebench.inputs.values import bind, stated_specs
from delegatebench.measure.generation import stage_binding
from delegatebench.measure.observation import Observation
from delegatebench.model import Model
from delegatebench.model.entry import Entry
from delegatebench.notices import Notice
from delegatebench.quantize.layers import find_layers
from delegatebench.results.accuracy import AccuracyReport, Layer
from delegatebench.results.report import ModelInfo
from delegatebench.results.scores import least_alike
from delegatebench.targets.driver import Status
from delegatebench.verify.fidelity.diagnosis import diagnosis
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.weights import have_same_weights

GENERATED_SAMPLES = 16

_GENERATED = Notice(
    codes.GENERATED_INPUTS,
    "These inputs are noise within the range that the model was calibrated for. They prove little: they "
    "can show a broken layer, but not accuracy, nor a wrong range. Give real samples with --data.",
)
_OTHER_WEIGHTS = Notice(
    codes.OTHER_WEIGHTS,
    "Some weights differ from the reference's by more than quantization explains. If the model was trained "
    "further, or its channels were rescaled as by `optimize`, its layers differ for that reason too.",
)


GENERATED_STEPS, MOST_STEPS = 64, 512  # Both sides keep the logits of each.

_GENERATED_TOKENS = Notice(
    codes.GENERATED_INPUTS,
    "These tokens are random, so the model is unsure at every step and its first choice flips easily. "
    "Give the token ids of a real text with --data, which adds perplexity.",
)


def accuracy_on_samples(
    subject: Subject, reference: Model, dataset: Dataset | None, samples: int | None, layers: bool
) -> AccuracyReport:
    interface = _interface(subject.binding, reference)
    binding, feed = interface.model, shared_feed(interface, dataset, samples or GENERATED_SAMPLES)
    survey = Survey(interface, feed)
    with start_callers(subject, Subject(subject.target, interface.reference)) as callers:
        survey.run(callers, samples)
        status = callers.model.worker.status()
        ranked, blame, notices = (
            blamed_layers(subject.target, callers, interface, feed) if layers else ([], None, [])
        )
    inputs, similarities = tuple(survey.inputs.ranges()), tuple(survey.likeness.figures())
    found = diagnosis(binding.model, inputs, ranked, adviser_for(interface), is_generated=not dataset)
    notices += [_GENERATED] if survey.data.generated else []
    notices += [] if have_same_weights(binding, interface.reference) else [_OTHER_WEIGHTS]
    notices += [*survey.notices, *interface.reference.notices]
    if not (found and found.kind == "calibration") and not survey.data.generated:
        notices += survey.inputs.notices
    return AccuracyReport(
        **_head(subject, status, notices),
        reference=ModelInfo.of(reference),
        data=survey.data,
        similarity=worst.similarity if (worst := least_alike(similarities)) else None,
        similarities=similarities,
        accuracy=survey.classes.top1,
        top5=survey.classes.top5,
        agreement=survey.classes.agreement,
        inputs=inputs,
        outputs=tuple(survey.outputs.figures()),
        worst_samples=tuple(survey.worst_samples()),
        diagnosis=found,
        blame=blame,
        layers=tuple(ranked),
        optimize_command=_optimize_command(interface.reference, binding.config, dataset),
    )


def _optimize_command(reference: Binding, config: Config, dataset: Dataset | None) -> str | None:
    source = reference.model.source
    if not source.file or not find_layers(reference.entry.subgraph):
        return None
    path = f"./{source.label}" if source.label.startswith("-") else source.label
    data = os.fspath(dataset.path) if dataset and dataset.path.exists() else "SAMPLES"
    labels = ["--labels", os.fspath(dataset.labels)] if dataset and isinstance(dataset.labels, Path) else []
    own = config_words(config.model_copy(update={"inputs": reference.config.inputs}))
    return shlex.join(
        ["delegatebench", "optimize", path, *own, "--data", data, *labels, "--save", "fast.tflite"]
    )


def accuracy_along_sequence(
    whole: Subject, reference: Model, dataset: Dataset | None, steps: int | None, layers: bool
) -> AccuracyReport:
    """Two language models need only their vocabulary in common. To blame layers, their caches must match."""
    model, config = whole.binding.model, whole.config
    wholes = (
        Binding(with_settings_of(reference, model), config),
        Binding(with_settings_of(model, reference), _plain(config)),
    )
    subject, original = (
        Subject(whole.target, stage_binding(each, each.language_model.decode)) for each in wholes
    )
    pair = TwoSequences(
        subject, original, dataset, steps or (MOST_STEPS if dataset else GENERATED_STEPS), keeps_states=layers
    )
    states, similarities = pair.theirs.states, tuple(pair.likeness.figures())
    ranked, blame, notices = list[Layer](), None, list[Notice]()
    try:
        if layers:
            interface = Interface.of(subject.binding, replace(original.binding, data=states))
            with start_callers(subject, original) as callers:
                ranked, blame, notices = blamed_layers(subject.target, callers, interface, states)
    except (UsageError, InputError) as error:
        notices.append(layers_unchecked(error))

    return AccuracyReport(
        **_head(subject, pair.status, notices if dataset else [*notices, _GENERATED_TOKENS]),
        reference=ModelInfo.of(reference),
        data=pair.data,
        similarity=similarities[0].similarity,
        similarities=similarities,
        agreement=pair.figures.same_token,
        sequence=pair.figures,
        outputs=tuple(pair.outputs.figures()),
        blame=blame,
        layers=tuple(ranked),
    )


def _head(subject: Subject, status: Status, notices: list[Notice]) -> ReportHead:
    device = subject.target.device(subject.engine, subject.config)
    observation = Observation(subject.engine, subject.binding, status, device=device)
    result = subject.result([observation.measurement()])
    if fault := unimitated_fault(observation, result.placement):
        notices.append(Notice(codes.EMULATED, f"These figures do not hold for the device. {fault}."))
    elif observation.is_emulated:
        emulated = f"Our kernels stood in for {subject.config.backend}, so the device may round otherwise."
        notices.append(Notice(codes.EMULATED, emulated))
    return subject.report_head(result, [*notices, *observation.notices])


def _plain(config: Config, key: str | None = None) -> Config:
    """The reference runs with no option of the delegate's."""
    return Config(backend=DEFAULT_DELEGATE, threads=config.threads, signature=key, benchmark=config.benchmark)


def _interface(binding: Binding, reference: Model) -> Interface:
    """The reference reads the inputs, and the model gets those."""
    config, keys = binding.config, [signature.key for signature in reference.signatures]
    key = binding.entry.key if binding.entry.key in keys else config.signature if len(keys) > 1 else None
    plain = _plain(config, key)
    try:
        unread = Binding(binding.model, config.model_copy(update={"inputs": {}}))
        positions = Interface.of(unread, Binding(reference, plain)).inputs
        names = Entry.of(reference, key).input_names
        specs = {names[positions[position]]: spec for position, spec in stated_specs(binding).items()}
        return Interface.of(binding, bind(reference, plain.model_copy(update={"inputs": specs})))
    except UsageError as error:
        raise UsageError(f"{error} --reference is the float model that this one was made from.") from error
