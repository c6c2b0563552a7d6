"""Timing and profiling one model on one engine, each in a worker of its own."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from delegatebench import codes
from delegatebench.config.schema import Sampling
from delegatebench.errors import EngineTimeoutError
from delegatebench.inputs.calls import Calls
from delegatebench.measure.observation import Observation, TimedProcess
from delegatebench.measure.statistics import has_settled, sampling_notices, thermal_notices
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.runtime.timing import Budget
from delegatebench.targets.driver import Timings
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker

MAX_PROFILE_RUNS = 50
SETTLING_SECS = 0.25
BRIEF = Budget(runs=50, max_secs=0.05)


def time_briefly(worker: Worker, observation: Observation, calls: Calls) -> list[Notice]:
    """For an engine whose outputs are needed, and whose time nobody asked for."""
    announce(f"Running {observation.engine}")
    first = observation.start(worker, *calls)
    assert observation.status
    if first.ms > BRIEF.max_secs * 1e3:
        only = np.array([round(first.ms * 1e6)])
        samples = Timings(only, only, None, observation.status.rss_mb)
    else:
        samples = worker.sample(BRIEF)
    observation.processes.append(TimedProcess(observation.startup_ms, [samples]))
    return list(observation.notices)


def may_be_brief(target: Target, sampling: Sampling) -> bool:
    """Not if the user said how long to time."""
    return not target.is_loop_set and sampling == Sampling(seed=sampling.seed)


def time_alone(
    target: Target, observation: Observation, calls: Calls, worker: Worker | None = None
) -> list[Notice]:
    """A worker that is given must not have used this engine's process before, or its memory would count."""
    engine, config = observation.engine, observation.binding.config
    sampling = config.benchmark
    with nullcontext(worker) if worker else target.start(engine, config) as worker:
        announce(f"Preparing the model on {engine}")
        observation.start(worker, *calls)
        observation.before = target.thermal(engine, cooled=True)
        announce(f"Timing {engine}")
        worker.warm_up(Budget(sampling.warmup, max_secs=sampling.max_secs))
        if target.timeout and target.timeout <= (least := min(sampling.least_secs, sampling.max_secs)):
            raise EngineTimeoutError(
                f"timing {engine} needs {least:g} s, and --timeout is {target.timeout:g} s. "
                "Raise it, or lower --min-secs."
            )
        if sampling.min_secs is None and not target.is_device:
            samples = _until_settled(worker, sampling)
        else:
            samples = worker.sample(Budget(sampling.runs, sampling.least_secs, sampling.max_secs))
        observation.after = target.thermal(engine)
    observation.processes.append(TimedProcess(observation.startup_ms, [samples]))
    notices = [
        *observation.notices,
        *target.notices(engine, config),
        *thermal_notices(observation.before, observation.after),
        *sampling_notices(engine, samples.nanoseconds, samples.other_cores, target.core_count),
    ]
    if (done := samples.runs) < sampling.runs:
        cut = f"{engine} reached max_secs ({sampling.max_secs:g}) after {done} of {sampling.runs} runs."
        notices.append(Notice(codes.FEW_RUNS, cut))
    return notices


def _until_settled(worker: Worker, sampling: Sampling) -> Timings:
    """A short look, and more of them up to the usual time while the median still moves."""
    started, usual = time.perf_counter(), min(sampling.least_secs, sampling.max_secs)
    so_far = worker.sample(Budget(sampling.runs, SETTLING_SECS, sampling.max_secs))
    while (spent := time.perf_counter() - started) < usual and not has_settled(so_far.nanoseconds):
        more = worker.sample(Budget(1, min(SETTLING_SECS, usual - spent), sampling.max_secs - spent))
        so_far = replace(
            more,
            nanoseconds=np.concatenate([so_far.nanoseconds, more.nanoseconds]),
            own_nanoseconds=np.concatenate([so_far.own_nanoseconds, more.own_nanoseconds]),
        )
    return so_far


def add_profile(target: Target, observation: Observation, inputs: Sequence[Array]) -> None:
    """After timing, and in another process, so that the profiler's cost never reaches the latency."""
    engine, binding = observation.engine, observation.binding
    with target.start(engine, binding.config) as worker:
        announce(f"Profiling {engine}")
        worker.open(engine, binding, inputs, profile=True)
        worker.invoke()
        runs = min(observation.runs, MAX_PROFILE_RUNS)
        observation.profile = worker.profile(runs, binding.config.benchmark.max_secs)
