"""A language model's tokens per second, its coverage and its memory."""

from collections.abc import Iterator

import numpy as np

from delegatebench import codes
from delegatebench.analysis.llm.convention import LOGITS, Stage
from delegatebench.backends.backend import Attachment
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import EngineError, UsageError
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.llm.opening import find_embedders
from delegatebench.inputs.llm.schedule import Schedule, StageCall
from delegatebench.measure.generation import Generator, Text, random_tokens, stage_binding
from delegatebench.measure.observation import Observation, TimedProcess
from delegatebench.measure.single import add_profile
from delegatebench.measure.statistics import sampling_notices, thermal_notices
from delegatebench.measure.token_rates import Generations, time_generations
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.results.llm import LlmReport
from delegatebench.results.report import distinct
from delegatebench.targets.choice import timing_engine
from delegatebench.targets.driver import Inference, Timings
from delegatebench.targets.target import Target
from delegatebench.verify.health import has_one_value

DEFAULT_RUNS = 3


def measure_llm(
    model: Model,
    config: Config,
    target: Target,
    *,
    prompt_tokens: int | None = None,
    decode_tokens: int | None = None,
    runs: int = DEFAULT_RUNS,
    embedder: Model | None = None,
    with_profile: bool = False,
) -> LlmReport:
    """Bad input and an engine's failure are both raised."""
    whole = Binding(model, config.model_copy(update={"signature": None}))
    llm = whole.language_model
    schedule, embedders = Schedule.of(llm, prompt_tokens, decode_tokens), find_embedders(llm, embedder)
    if config.inputs:
        raise UsageError("`llm` makes every input itself. Remove `inputs` from the config.")
    engine = timing_engine(target, config)
    bindings = {stage.key: stage_binding(whole, stage) for stage in (llm.decode, *llm.prefills)}
    tokens = random_tokens(llm.vocabulary, schedule.decode[-1].end, config.benchmark.seed)
    text = Text.of(target, engine, config, tokens, embedders)
    last_steps = {step.stage.key: step for step in schedule.steps}
    with target.start(engine, config) as worker:
        announce(f"Preparing the model on {engine}")
        generator = Generator(worker, engine, whole, llm, text)
        before = target.thermal(engine, cooled=True)
        generations = time_generations(generator, llm, schedule, runs, config.benchmark)
        after, device = target.thermal(engine), target.device(engine, config)
        notices = [*_unsound_logits(generator, schedule.decode[-1]), *_limits(generations, config, runs)]
        observations = {
            key: _observed(
                generator,
                generations,
                step.stage,
                Observation(engine, bindings[key], device=device, before=before, after=after),
            )
            for key, step in last_steps.items()
        }
    for key, observation in observations.items():
        observation.others = [
            each for other, each in bindings.items() if other in last_steps and other != key
        ]
        notices += observation.notices
        try:
            if with_profile:
                add_profile(target, observation, text.all_inputs(last_steps[key], {}))
        except EngineError as error:
            notices.append(Notice(codes.NO_PROFILE, f"No profile of {key}: {error}"))
    results = []
    for key, binding in bindings.items():
        announce(f"Predicting the coverage of {key}")
        subject = Subject(target, binding)
        results.append(subject.result([observations[key].measurement()] if key in observations else []))
        notices += subject.warnings(results[-1])
    notices += sampling_notices(
        engine, generations.nanoseconds(llm.decode), generations.other_cores, target.core_count
    )
    notices += [*target.notices(engine, config), *thermal_notices(before, after)]
    return LlmReport(
        results=tuple(results),
        environment=target.environment(),
        warnings=distinct(notices),
        llm=generations.rates([each.model.source.label for each in embedders]),
    )


def _observed(
    generator: Generator, generations: Generations, stage: Stage, observation: Observation
) -> Observation:
    """One signature's share of what the worker did."""
    generator.worker.feed((), stage.key)
    observation.status = status = generator.worker.status()
    observation.first = Inference([], generations.first_ms[stage.key])
    nanoseconds = generations.nanoseconds(stage)
    samples = Timings(nanoseconds, nanoseconds, generations.other_cores, status.rss_mb)
    observation.processes.append(TimedProcess(observation.startup_ms, [samples]))
    return observation


def _unsound_logits(generator: Generator, step: StageCall) -> Iterator[Notice]:
    """The rate of a model that gives nothing of use must not pass without a word."""
    logits = generator.call(step, [LOGITS])[LOGITS]
    if np.isnan(logits).any() or has_one_value(logits) or logits.max() == np.inf:
        yield Notice(codes.UNSOUND_LOGITS, "The logits have NaN or Inf, or are all equal. `diff` finds why.")


def _limits(generations: Generations, config: Config, runs: int) -> Iterator[Notice]:
    if (done := len(generations.runs)) < runs:
        cut = f"Timing reached max_secs ({config.benchmark.max_secs:g}) after {done} of {runs} generations."
        yield Notice(codes.FEW_RUNS, cut)
    names = (
        f'"{stage.entry.input_names[position]}"'
        for stage in generations.llm.stages
        for position in stage.fed
        if position not in stage.roles
    )
    if unknown := list(dict.fromkeys(names)):
        yield Notice(codes.UNKNOWN_INPUTS, f"Inputs of no known use got zeros: {', '.join(unknown[:8])}.")
    if config.delegate.attachment is Attachment.ACCELERATOR:
        yield Notice(
            codes.CACHE_COPIED,
            f"Each call on {config.backend} reads the KV cache back inside the timer, unlike LiteRT-LM. "
            "These rates are a lower bound.",
        )
