"""Timing one subject on each engine, and checking their outputs, in a worker that they share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress

from delegatebench import codes
from delegatebench.backends.options import Where
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import EngineError, MemoryLimitError, UnsupportedOpError
from delegatebench.evaluate.checker import check_outputs, is_reference, keep_reference
from delegatebench.evaluate.foreseen import weigh_prediction
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.calls import Calls, call_inputs
from delegatebench.measure.observation import Observation
from delegatebench.measure.single import add_profile, may_be_brief, time_alone, time_briefly
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.results.building import result_of
from delegatebench.results.device import DEVICE_ENGINE
from delegatebench.results.report import Failure, Measurement, Offer, Report
from delegatebench.targets.choice import check_room, run_engines
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.health import health_of


def run_subject(
    subject: Subject,
    offer_fix: Callable[[Binding, Plan | None], Offer | None],
    *,
    profile: bool,
) -> tuple[Report, Sequence[Array] | None]:
    """The report and the headline engine's outputs. Bad input is raised; an engine's failure is recorded."""
    target, binding, config = subject.target, subject.binding, subject.config
    engines = run_engines(target, config)
    is_brief = len(engines.names) > 1 and not target.engines and may_be_brief(target, config.benchmark)
    observations, skipped, notices = [], None, list(engines.notices)
    with target.start(engines.names[0], config) as shared:
        # The processes start while we predict, and are ready before anything is timed.
        sharing = engines.names[:2] if "numpy" in engines.names[:2] else engines.names[:1]
        for engine in sharing:
            shared.expect(engine)
        calls, predicted = call_inputs(binding), subject.prediction()
        hint = offer_fix(binding, predicted)
        for engine in sharing:
            with suppress(EngineError):  # Opening the model raises it again.
                shared.import_engine(engine)
        for observation in (Observation(engine, binding) for engine in engines.names):
            try:
                worker = shared if observation.engine in sharing else None
                notices += _measure(target, worker, observation, calls, profile, is_brief)
            except EngineError as error:
                if not target.engines and isinstance(error, UnsupportedOpError | MemoryLimitError):
                    skipped = Failure(code=error.code, message=f"no engine can run this model: {error}")
                    notices.append(Notice(codes.ENGINE_SKIPPED, f"Skipped {observation.engine}: {error}"))
                    continue
                observation.error = error
                sharing = []  # Its process may be gone.
            observations.append(observation)
        ran = {each.engine: each for each in observations if not each.error}
        if "numpy" in ran or (ran and engines.adds_reference):
            notices += check_outputs(target, list(ran.values()), calls, shared if sharing else None)

    for each in observations:
        weigh_prediction(each, predicted)
    measurements = [each.measurement() for each in observations]
    result = result_of(binding, predicted, measurements, None if measurements else skipped).with_offer(hint)
    found = [
        *_disagreements(reversed(measurements)),
        *(notices if measurements else ()),
        *(() if DEVICE_ENGINE in ran else _idle_options(config, ran)),
    ]
    headline = ran.get(result.headline.engine) if result.headline else None
    outputs = headline.outputs[0] if headline and headline.outputs else None
    return Report(**subject.report_head(result, found)), outputs


def _measure(
    target: Target,
    worker: Worker | None,
    observation: Observation,
    calls: Calls,
    with_profile: bool,
    is_brief: bool,
) -> list[Notice]:
    engine, config = observation.engine, observation.binding.config
    if not target.engines:
        check_room(engine, observation.binding)
    if config.delegate.own_engine:
        with nullcontext(worker) if worker else target.start(engine, config) as own:
            observation.start(own, *calls)
        message = f"Nothing is timed: {config.delegate.title}'s time on this host is no microcontroller's."
        return [Notice(codes.NOT_TIMED, message)]
    if worker and is_brief and engine == "numpy":
        notices = time_briefly(worker, observation, calls)
    else:
        notices = time_alone(target, observation, calls, worker)
    if worker and is_reference(observation):
        keep_reference(worker, observation.binding)
    if observation.outputs:
        observation.health = health_of(observation.binding, observation.outputs)
    asked = [] if observation.device else config.delegate.diagnostics(config.options, Where(engine))
    for option in asked:
        message = f"{option} shows the {engine} engine's time on this host, not the device's."
        notices.append(Notice(codes.HOST_PROFILE, message))
    if with_profile or asked:
        try:
            add_profile(target, observation, calls[0])
        except EngineError as error:
            notices.append(Notice(codes.NO_PROFILE, f"No profile from {engine}: {error}"))
    return notices


def _disagreements(measurements: Iterable[Measurement]) -> Iterator[Notice]:
    for each in measurements:
        if (
            each.agreement and not each.agreement.ok and not each.agreement.is_predicted
        ):  # The plan warns of it.
            verb = "cannot be compared" if each.agreement.rule == "all_nan" else "disagree"
            message = f"{each.engine}'s outputs {verb} with the reference: {each.agreement.summary}."
            yield Notice(codes.OUTPUTS_DISAGREE, f"{message} `diff` finds the cause.")


def _idle_options(config: Config, engines: Iterable[str]) -> Iterator[Notice]:
    for option in config.delegate.changed_options(config.options):
        if option.acts_on and not {Where.PREDICTION, *engines} & set(option.acts_on):
            where = " or ".join(option.acts_on)
            yield Notice(codes.OPTION_UNUSED, f"{option.name} acts on the {where} engine, which did not run.")
