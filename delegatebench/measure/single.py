"""Measuring one workload on one engine, in a worker of its own."""

from dataclasses import dataclass

from delegatebench.engines.engine import ProfileRow
from delegatebench.errors import EngineTimeoutError
from delegatebench.inputs.generating import Workload
from delegatebench.measure.statistics import sampling_notices, steady_state
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.results.report import Measurement
from delegatebench.targets.runner import Runner
from delegatebench.targets.target import RunSettings
from delegatebench.targets.timing import Budget
from delegatebench.targets.worker import Worker

MAX_PROFILE_RUNS = 50


@dataclass(frozen=True)
class Measured:
    measurement: Measurement
    outputs: list[Array]  # Of the first inference, before any variable has changed.
    notices: tuple[Notice, ...]


def measure(engine: str, workload: Workload, settings: RunSettings) -> Measured:
    config = workload.binding.config
    sampling = config.benchmark
    worker: Worker[Runner]
    with settings.worker(engine, config) as worker:
        settings.progress(f"Preparing the model on {engine}")
        worker.create(Runner, engine, settings.request(workload.binding), workload.inputs)
        first = worker.call(Runner.first)
        settings.progress(f"Timing {engine}")
        worker.expect(sampling.max_secs)
        if sampling.warmup:
            worker.call(Runner.sample, Budget(sampling.warmup, max_secs=sampling.max_secs))
        if settings.timeout and settings.timeout <= (least := min(sampling.min_secs, sampling.max_secs)):
            raise EngineTimeoutError(
                f"timing {engine} takes at least {least:g} s, and --timeout is {settings.timeout:g} s. "
                "Raise it, or lower --min-secs."
            )
        samples = worker.call(Runner.sample, Budget(sampling.runs, sampling.min_secs, sampling.max_secs))
    notices = [*first.notices, *sampling_notices(engine, samples.nanoseconds, samples.other_cores)]
    if (done := len(samples.nanoseconds)) < sampling.runs:
        cut = f"{engine} reached max_secs ({sampling.max_secs:g}) after {done} of {sampling.runs} runs."
        notices.append(Notice("few_runs", cut))
    update = {**steady_state(samples.nanoseconds), "peak_rss_mb": samples.peak_rss_mb}
    return Measured(first.measurement.model_copy(update=update), first.outputs, tuple(notices))


def profile(engine: str, workload: Workload, settings: RunSettings, runs: int) -> tuple[ProfileRow, ...]:
    """In a process of its own, so that the profiler's cost never reaches the latency."""
    config = workload.binding.config
    worker: Worker[Runner]
    with settings.worker(engine, config) as worker:
        settings.progress(f"Profiling {engine}")
        worker.create(Runner, engine, settings.request(workload.binding, profile=True), workload.inputs)
        worker.call(Runner.first)
        worker.expect(config.benchmark.max_secs)
        return tuple(worker.call(Runner.profile, min(runs, MAX_PROFILE_RUNS)))
