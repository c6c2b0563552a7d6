"""`run`: partition a model, time it on each engine, and check their outputs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from delegatebench import codes
from delegatebench.backends.options import Where
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config, Sampling
from delegatebench.config.signatures import signature_configs
from delegatebench.errors import (
    EngineError,
    MemoryLimitError,
    UnsupportedOpError,
    UsageError,
)
from delegatebench.evaluate.checker import check_outputs, is_reference, keep_reference
from delegatebench.inputs.calls import Calls, call_inputs
from delegatebench.inputs.values import bind
from delegatebench.measure.observation import Observation
from delegatebench.measure.single import add_profile, time_alone, time_briefly
from delegatebench.model import Array, Model
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.results.building import mismatches, result_of
from delegatebench.results.device import DEVICE_ENGINE
from delegatebench.results.report import Failure, Measurement, Report, distinct, skipped_signature
from delegatebench.search.hint import fix_command
from delegatebench.targets import MAX_TIMEOUT_SECS
from delegatebench.targets.choice import check_room, run_engines
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.health import health_of


@dataclass(frozen=True)
class Run:
    report: Report
    outputs: list[Array] | None  # The headline engine's.


def benchmark(
    model: Model,
    config: Config,
    *,
    engines: Sequence[str] = (),
    profile: bool = False,
    timeout: float | None = None,
    allow_library: bool = False,
) -> Report:
    """What `delegatebench run` does. An engine's failure, crash or timeout is raised."""
    if timeout is not None and not 0 < timeout <= MAX_TIMEOUT_SECS:
        raise UsageError(f"timeout is {timeout}. Give seconds above 0, up to {MAX_TIMEOUT_SECS:,}, or None.")
    target = Target((engines,) if isinstance(engines, str) else tuple(engines), timeout, allow_library)
    configs = signature_configs(model, Binding(model, config).config.here())
    report = run_signatures(model, configs, target, with_profile=profile).report
    for failure in report.failures:
        raise failure.to_error()
    return report


def run_signatures(
    model: Model,
    configs: Sequence[Config],
    target: Target,
    *,
    with_profile: bool = False,
    is_loop_set: bool = False,
) -> Run:
    """One result for each config. Among several, a signature that no engine has the ops for is skipped."""
    runs = {
        config.signature: run_model(model, config, target, with_profile=with_profile, is_loop_set=is_loop_set)
        for config in configs
    }
    if len(runs) == 1:
        return runs[configs[0].signature]
    results, warnings = [], []
    for key, run in runs.items():
        (result,) = run.report.results
        if (
            result.error
            and result.error.code == UnsupportedOpError.code
            and any(r.outputs for r in runs.values())
        ):
            warnings.append(skipped_signature(key, result.error.message))
            continue
        results.append(result)
        warnings += (Notice(notice.code, f"{key}: {notice.message}") for notice in run.report.warnings)
    return Run(
        Report(results=tuple(results), environment=target.environment(), warnings=tuple(warnings)), None
    )


def run_model(
    model: Model, config: Config, target: Target, *, with_profile: bool = False, is_loop_set: bool = False
) -> Run:
    """Bad input is raised; an engine's failure is recorded in the result.

    `is_loop_set` says that flags gave the timing loop's settings, even if as their defaults.
    """
    binding = bind(model, config)
    engines, notices = run_engines(target, config)
    is_loop_set |= config.benchmark != Sampling(seed=config.benchmark.seed)
    is_brief = len(engines) > 1 and not (target.engines or is_loop_set)
    observations, skipped = [], None
    with target.start(engines[0], config) as shared:
        # The processes start while we predict, and are ready before anything is timed.
        sharing = engines[:2] if "numpy" in engines[:2] else engines[:1]
        for engine in sharing:
            shared.expect(engine)
        calls = call_inputs(binding)
        predicted = None if config.delegate.observed_only else predict(binding)
        hint = fix_command(binding, predicted) if model.source.file or model.source.bundled_as else None
        for engine in sharing:
            with suppress(EngineError):  # Opening the model raises it again.
                shared.import_engine(engine)
        for observation in (Observation(engine, binding) for engine in engines):
            try:
                worker = shared if observation.engine in sharing else None
                notices += _measure(target, worker, observation, calls, with_profile, is_brief)
            except EngineError as error:
                if not target.engines and isinstance(error, UnsupportedOpError | MemoryLimitError):
                    skipped = Failure(code=error.code, message=f"no engine can run this model: {error}")
                    notices.append(Notice(codes.ENGINE_SKIPPED, f"Skipped {observation.engine}: {error}"))
                    continue
                observation.error = error
                sharing = []  # Its process may be gone.
            observations.append(observation)
        ran = {each.engine: each for each in observations if not each.error}
        has_reference = "numpy" in ran or target.is_device or not (target.engines or "numpy" in engines)
        if ran and has_reference:
            notices += check_outputs(target, list(ran.values()), calls, shared if sharing else None)
    measurements = [each.measurement() for each in observations]
    result = result_of(binding, predicted, measurements, None if measurements else skipped, hint)
    warnings = [
        *mismatches(binding, result),
        *_disagreements(reversed(measurements)),
        *(notices if measurements else ()),
        *(() if DEVICE_ENGINE in ran else _idle_options(config, ran)),
        *binding.notices,
        *result.placement_warnings,
    ]
    headline = ran.get(result.headline.engine) if result.headline else None
    report = Report(results=(result,), environment=target.environment(), warnings=distinct(warnings))
    return Run(report, list(headline.outputs[0]) if headline and headline.outputs else None)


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
        if each.agreement and not each.agreement.ok:
            verb = "cannot be compared" if each.agreement.rule == "all_nan" else "disagree"
            message = f"{each.engine}'s outputs {verb} with the reference: {each.agreement.summary}."
            yield Notice(codes.OUTPUTS_DISAGREE, f"{message} `diff` finds the cause.")


def _idle_options(config: Config, engines: Iterable[str]) -> Iterator[Notice]:
    for option in config.delegate.changed_options(config.options):
        if option.acts_on and not {Where.PREDICTION, *engines} & set(option.acts_on):
            where = " or ".join(option.acts_on)
            yield Notice(codes.OPTION_UNUSED, f"{option.name} acts on the {where} engine, which did not run.")
