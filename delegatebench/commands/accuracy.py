"""Both models on the user's samples."""

from collections.abc import Iterator

from delegatebench import codes
from delegatebench.analysis.llm.convention import find_language_model
from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.commands.accuracy_sequence import accuracy_along_sequence
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import UsageError
from delegatebench.evaluate.blame import blamed_layers, diagnosis, emulation_notices
from delegatebench.evaluate.paired import sample_source, start_runners
from delegatebench.evaluate.survey import Survey
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.values import bind
from delegatebench.measure.observation import Observation
from delegatebench.model import Model
from delegatebench.model.entry import Entry
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.results.accuracy import AccuracyReport
from delegatebench.results.building import mismatches, result_of
from delegatebench.results.report import ModelInfo, distinct
from delegatebench.targets.choice import checking_engine
from delegatebench.targets.target import Target
from delegatebench.verify.fidelity.advice import Adviser, quantizer_of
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
    "further, its layers differ for that reason too.",
)


def measure_accuracy(
    model: Model,
    reference: Model,
    config: Config,
    target: Target,
    dataset: Dataset | None = None,
    *,
    samples: int | None = None,
    layers: bool = True,
) -> AccuracyReport:
    if config.signature is None and not config.inputs and all(map(find_language_model, (model, reference))):
        return accuracy_along_sequence(model, reference, config, target, dataset, samples, layers)
    interface = _interface(model, reference, config)
    binding, source = interface.model, sample_source(interface, dataset, samples or GENERATED_SAMPLES)
    engines = checking_engine(target, config), checking_engine(target, interface.reference.config)
    survey = Survey(interface, source)
    with start_runners(target, interface, engines) as runners:
        survey.run(runners, samples)
        observation = Observation(engines[0], binding, runners.model.worker.status())
        observation.device = target.device(engines[0], config)
        ranked, blame, notices = (
            blamed_layers(target, runners, interface, source) if layers else ([], None, [])
        )
    predicted = None if config.delegate.observed_only else predict(binding)
    result, inputs = result_of(binding, predicted, [observation.measurement()]), tuple(survey.inputs.ranges())
    adviser = Adviser(quantizer_of(model, reference), binding.entry.subgraph)
    found = diagnosis(inputs, ranked, adviser) if dataset else None
    notices += [*_limits(interface, survey, observation), *survey.notices, *interface.reference.notices]
    if not found and not survey.data.generated:
        notices += survey.inputs.notices
    return AccuracyReport(
        results=(result,),
        environment=target.environment(),
        warnings=distinct([*notices, *observation.notices, *mismatches(binding, result)]),
        reference=ModelInfo.of(reference),
        data=survey.data,
        accuracy=survey.classes.top1,
        top5=survey.classes.top5,
        agreement=survey.classes.agreement,
        inputs=inputs,
        outputs=tuple(survey.outputs.figures()),
        worst_samples=tuple(survey.worst_samples()),
        diagnosis=found,
        blame=blame,
        layers=tuple(ranked),
    )


def _interface(model: Model, reference: Model, config: Config) -> Interface:
    """The reference runs with no option of the delegate's. It reads the inputs, and the model gets those."""
    keys = [signature.key for signature in reference.signatures]
    own = Entry.of(model, config.signature).signature
    key = own.key if own and own.key in keys else config.signature if len(keys) > 1 else None
    plain = Config(
        backend=DEFAULT_DELEGATE, threads=config.threads, signature=key, benchmark=config.benchmark
    )
    binding = Binding(model, config)
    try:
        positions = Interface.of(
            Binding(model, config.model_copy(update={"inputs": {}})), Binding(reference, plain)
        ).inputs
        names = Entry.of(reference, key).input_names
        specs = {names[positions[position]]: spec for position, spec in binding.input_specs.items()}
        read = bind(reference, plain.model_copy(update={"inputs": specs}))
        return Interface.of(bind(model, config), read)
    except UsageError as error:
        raise UsageError(f"{error} --reference is the float model that this one was made from.") from error


def _limits(interface: Interface, survey: Survey, observation: Observation) -> Iterator[Notice]:
    binding = interface.model
    if survey.data.generated:
        yield _GENERATED
    yield from emulation_notices(observation)
    if not have_same_weights(binding, interface.reference):
        yield _OTHER_WEIGHTS
    others = [each.key for each in binding.model.signatures if each.subgraph != binding.entry.subgraph.index]
    if others and binding.config.signature is None:
        yield Notice(
            codes.OTHER_SIGNATURES, f"Not looked at: {', '.join(others)}. Choose one with --signature."
        )
