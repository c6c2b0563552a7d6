"""Timing several workloads against each other, so that whatever the machine does, it does to all of them.

A round starts a fresh worker for each, and gives them short turns in balanced order.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import psutil

from delegatebench.config.schema import Config
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import EngineError
from delegatebench.inputs.generating import Workload
from delegatebench.measure.ratio import FIRST_LOOK, LOOKS, paired_ratio, undisturbed
from delegatebench.measure.statistics import steady_state
from delegatebench.notices import Notice
from delegatebench.results.compare import Ratio
from delegatebench.results.report import Measurement
from delegatebench.targets.runner import FirstInference, Runner, Samples
from delegatebench.targets.target import RunSettings
from delegatebench.targets.timing import Budget
from delegatebench.targets.worker import Worker

MOST_TURNS = 12  # For each worker in a round.
SHORTEST_TURN_SECS = 0.01


@dataclass
class Contender:
    workload: Workload
    first: FirstInference | None = None
    levels: list[float] = field(default_factory=list)  # One for each process; see `undisturbed`.
    turns: list[Samples] = field(default_factory=list)

    def over(self, other: "Contender", alpha: float) -> Ratio:
        pairs = zip(self.levels, other.levels, strict=False)
        return paired_ratio([mine - theirs for mine, theirs in pairs], alpha)

    def measurement(self) -> Measurement:
        """Start-up is the first process's; latency is over the samples of all of them."""
        assert self.first
        latency = steady_state(np.concatenate([turn.nanoseconds for turn in self.turns]))
        peak = max(turn.peak_rss_mb for turn in self.turns)
        return self.first.measurement.model_copy(update={**latency, "peak_rss_mb": peak})


class ContenderError(Exception):
    """An engine's failure, and whose it was."""

    def __init__(self, contender: Contender, error: EngineError) -> None:
        self.contender, self.error = contender, error


def interleave(
    engine: str,
    contenders: Sequence[Contender],
    settings: RunSettings,
    is_clear: Callable[[], bool],
    most_rounds: int = max(LOOKS),
) -> list[Notice]:
    """Fills the contenders in. `is_clear` is asked only at the planned looks.

    The last contender's config gives the budget: `runs` for each and `min_secs` for two are spread over the
    rounds before the first look, and no round starts after `max_secs`.
    """
    max_secs = contenders[-1].workload.binding.config.benchmark.max_secs
    deadline = time.monotonic() + max_secs
    notices = []
    for number in range(1, most_rounds + 1):
        settings.progress(f"Timing {engine}: round {number} of at most {most_rounds}")
        _round(engine, contenders, settings, number)
        if number in LOOKS and is_clear():
            break
        if time.monotonic() > deadline and number < most_rounds:
            cut = f"Timing reached max_secs ({max_secs:g}) after round {number}. Raise it to go on."
            notices.append(Notice("few_runs", cut))
            break
    notices.extend(notice for each in contenders if each.first for notice in each.first.notices)
    return [*notices, *_disturbance(contenders)]


def _round(engine: str, contenders: Sequence[Contender], settings: RunSettings, number: int) -> None:
    shift = (number - 1) % len(contenders)
    order = [*contenders[shift:], *contenders[:shift]]
    turns, budget = _turns(contenders[-1].workload)
    with ExitStack() as stack:
        # Entered first, so that on Ctrl-C the workers are ended before their threads are waited for.
        pool = stack.enter_context(ThreadPoolExecutor(len(order)))
        configs = [each.workload.binding.config for each in order]
        workers = [stack.enter_context(settings.worker(engine, config)) for config in configs]
        # Imports are most of a worker's start, so they overlap. Preparing the model is timed, so it does not.
        loading = [
            pool.submit(worker.run, _import_engine, engine, config)
            for worker, config in zip(workers, configs, strict=True)
        ]
        for each, future in zip(order, loading, strict=True):
            with _blamed_on(each):
                future.result()
        for each, worker in zip(order, workers, strict=True):
            with _blamed_on(each):
                _prepare(worker, engine, each, settings)
        if all(config.threads == 1 and not config.delegate.observed_only for config in configs):
            _pin([worker.pid for worker in workers], number)
        taken: list[list[Samples]] = [[] for _ in order]
        seats = list(zip(order, workers, taken, strict=True))
        for _ in range(turns):
            for each, worker, samples in seats:
                with _blamed_on(each):
                    samples.append(worker.call(Runner.sample, budget))
            seats.reverse()
    for each, samples in zip(order, taken, strict=True):
        each.turns.extend(samples)
        each.levels.append(min(undisturbed(turn.nanoseconds) for turn in samples))


def _turns(workload: Workload) -> tuple[int, Budget]:
    """An even number of turns, so that ABBA closes."""
    sampling = workload.binding.config.benchmark
    runs, secs = math.ceil(sampling.runs / FIRST_LOOK), sampling.min_secs / FIRST_LOOK / 2
    turns = 2 * math.ceil(min(MOST_TURNS, max(runs, secs / SHORTEST_TURN_SECS)) / 2)
    return turns, Budget(math.ceil(runs / turns), secs / turns, sampling.max_secs / turns / 2)


def _import_engine(engine: str, config: Config) -> None:
    """Reaching this function imports the runner, and the question imports the engine."""
    why_unavailable(engine, config)


def _prepare(worker: Worker[Runner], engine: str, contender: Contender, settings: RunSettings) -> None:
    workload = contender.workload
    sampling = workload.binding.config.benchmark
    worker.create(Runner, engine, settings.request(workload.binding), workload.inputs)
    worker.expect(sampling.max_secs)
    untimed = sampling.warmup + 1
    if contender.first is None:
        contender.first, untimed = worker.call(Runner.first), sampling.warmup
    if untimed:
        worker.call(Runner.sample, Budget(untimed, max_secs=sampling.max_secs))


def _pin(pids: Sequence[int], number: int) -> None:
    """To one core, another each round. Cores differ in speed and in what else they run."""
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        core = cores[(os.getpid() + number) % len(cores)]
        for pid in pids:
            with suppress(psutil.Error):  # A sandbox may forbid it; a dead worker is reported by its turn.
                psutil.Process(pid).cpu_affinity([core])


@contextmanager
def _blamed_on(contender: Contender) -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        raise ContenderError(contender, error) from error


def _disturbance(contenders: Sequence[Contender]) -> Iterator[Notice]:
    typical = fmean(
        float(np.median(np.concatenate([turn.nanoseconds for turn in each.turns])))
        / math.exp(min(each.levels))
        for each in contenders
    )
    if typical > 1.5:
        yield Notice(
            "noisy",
            f"The median run took {typical:.1f} times as long as the fastest: is the machine busy? "
            "Ratios use each process's fastest run; trust them over the medians.",
        )
