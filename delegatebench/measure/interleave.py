"""Timing several models against each other, so that whatever the machine does, it does to all of them.

A round starts a fresh worker for each, and gives them short turns in balanced order.
"""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import fmean

from delegatebench import codes
from delegatebench.config.schema import Sampling
from delegatebench.errors import EngineError, ThermalError
from delegatebench.inputs.values import input_values
from delegatebench.measure.observation import Observation, TimedProcess
from delegatebench.measure.ratio import FIRST_LOOK, LOOKS, deciding_ratio
from delegatebench.measure.single import may_be_brief
from delegatebench.measure.statistics import thermal_notices
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.results.compare import Ratio
from delegatebench.runtime.timing import Budget
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker

SHARE_OF_MIN_SECS = 0.1  # For two workers in a round. More pairs tell more than longer ones.
MOST_TURNS = 12  # For each worker in a round.
SHORTEST_TURN_SECS = 0.01
BRIEF_SECS, LEAST_BRIEF_RUNS = 0.4, 8  # For each side, before the first look.
MOST_UPSETS = 3  # Changes of a device's thermal state that a comparison outlasts.


def ratio_of(one: Observation, other: Observation, alpha: float, threshold: float) -> Ratio:
    """The latency of one over that of the other, after `interleave`."""
    pairs = [
        (mine.levels, theirs.levels) for mine, theirs in zip(one.processes, other.processes, strict=False)
    ]
    shared = [name for name in pairs[0][0] if all(name in levels for pair in pairs for levels in pair)]
    log_ratios = {name: [mine[name] - theirs[name] for mine, theirs in pairs] for name in shared}
    return deciding_ratio(log_ratios, alpha, threshold)


def interleave(
    target: Target,
    observations: Sequence[Observation],
    is_clear: Callable[[], bool],
    most_rounds: int = max(LOOKS),
    deadline: float | None = None,
    *,
    is_brief: bool = False,
) -> list[Notice]:
    """Adds samples to each observation. An engine's failure is raised, and noted as that one's `error`.

    `is_clear` is asked only at the planned looks. The last config gives the budget: `runs` for each is
    spread over the rounds before the first look, and no round starts after `max_secs`. With `is_brief`,
    a slow model gets fewer runs up to the first look, unless the user said how long to time.
    """
    sampling = observations[-1].binding.config.benchmark
    inputs = {each: input_values(each.binding) for each in observations}
    deadline = deadline or time.monotonic() + sampling.max_secs
    is_brief &= may_be_brief(target, sampling)
    notices, upsets = [], 0
    while (number := len(observations[0].processes) + 1) <= most_rounds:
        if not _steady_round(
            target, inputs, partial(_round, target, inputs, sampling, is_brief), number, most_rounds
        ):
            if (upsets := upsets + 1) > MOST_UPSETS:
                raise ThermalError(
                    "the device's thermal state kept changing while it was timed, so there is no verdict.",
                    fix="Let it cool, take it off its charger or give it a fan, and run this again.",
                )
            continue
        if number in LOOKS and is_clear():
            break
        if time.monotonic() > deadline and number < most_rounds:
            cut = f"Timing reached max_secs ({sampling.max_secs:g}) after round {number}. Raise it to go on."
            notices.append(Notice(codes.FEW_RUNS, cut))
            break
    for each in observations:
        notices += [*each.notices, *target.notices(each.engine, each.binding.config)]
    return [
        *notices,
        *thermal_notices(observations[0].before, observations[0].after),
        *_disturbance(observations),
    ]


def _steady_round(
    target: Target,
    inputs: Mapping[Observation, list[Array]],
    time_round: Callable[[int], dict[Observation, TimedProcess]],
    number: int,
    most_rounds: int,
) -> bool:
    """Whether it was kept. All the rounds that are kept ran at one thermal status."""
    first = next(iter(inputs))
    before = target.thermal(first.engine, cooled=True)
    if before and first.before and first.processes and before.status != first.before.status:
        for each in inputs:
            each.processes.clear()
        return False
    announce(f"Timing {first.engine}: round {number} of at most {most_rounds}")
    taken = time_round(number)
    after = target.thermal(first.engine)
    if before and after and before.status != after.status:
        return False
    for each, process in taken.items():
        each.before, each.after = each.before if each.processes else before, after
        each.processes.append(process)
    return True


def _round(
    target: Target, inputs: Mapping[Observation, list[Array]], sampling: Sampling, is_brief: bool, number: int
) -> dict[Observation, TimedProcess]:
    order = deque(inputs)
    order.rotate(1 - number)
    taken: dict[Observation, TimedProcess] = {}
    with ExitStack() as stack:
        # Entered first, so that on Ctrl-C the workers are ended before their threads are waited for.
        pool = stack.enter_context(ThreadPoolExecutor(len(order)))
        workers = {
            each: stack.enter_context(target.start(each.engine, each.binding.config)) for each in order
        }
        # Imports are most of a worker's start, so they overlap. Preparing the model is timed, so it does not.
        importing = {each: pool.submit(workers[each].import_engine, each.engine) for each in order}
        for each in order:
            with _blamed_on(each):
                importing[each].result()
        for each in order:
            with _blamed_on(each):
                taken[each] = _prepare(workers[each], each, inputs[each])
        most_turns = MOST_TURNS if all(each.driver.can.stay_resident for each in workers.values()) else 2
        if is_brief and number <= FIRST_LOOK and (runs := _brief_runs(inputs)) < sampling.runs:
            sampling = sampling.model_copy(update={"runs": runs, "warmup": 0})
            most_turns = min(most_turns, math.ceil(runs / FIRST_LOOK))
        for each in order:
            with _blamed_on(each):
                own = sampling if is_brief else each.binding.config.benchmark
                workers[each].warm_up(Budget(own.warmup, max_secs=own.max_secs))
        configs = [each.binding.config for each in order]
        in_one_thread = all(config.threads == 1 and config.delegate.runs_on_cpu for config in configs)
        if in_one_thread:
            _pin(workers, number)
        turns, budget = _turns(sampling, most_turns)
        for _ in range(turns):
            for each in order:
                with _blamed_on(each):
                    taken[each].turns.append(workers[each].sample(budget, in_one_thread=in_one_thread))
            order.reverse()
    return taken


def _brief_runs(observations: Iterable[Observation]) -> int:
    slowest_ms = max(each.first.ms for each in observations if each.first)
    return max(LEAST_BRIEF_RUNS, round(BRIEF_SECS * 1e3 / max(slowest_ms, 1e-3)))


def _turns(sampling: Sampling, most: int) -> tuple[int, Budget]:
    """An even number of turns, so that ABBA closes."""
    runs, secs = math.ceil(sampling.runs / FIRST_LOOK), sampling.least_secs * SHARE_OF_MIN_SECS / 2
    turns = 2 * math.ceil(min(most, max(runs, secs / SHORTEST_TURN_SECS)) / 2)
    return turns, Budget(math.ceil(runs / turns), secs / turns, sampling.max_secs / turns / 2)


def _prepare(worker: Worker, observation: Observation, inputs: Sequence[Array]) -> TimedProcess:
    if observation.processes:
        startup_ms = worker.open(observation.engine, observation.binding, inputs) + worker.invoke().ms
    else:
        observation.start(worker, inputs)
        startup_ms = observation.startup_ms
    return TimedProcess(startup_ms)


def _pin(workers: Mapping[Observation, Worker], number: int) -> None:
    """To one core, another each round. Cores differ in speed and in what else they run."""
    for each, worker in workers.items():
        with _blamed_on(each):
            worker.pin(os.getpid() + number)


@contextmanager
def _blamed_on(observation: Observation) -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        observation.error = error
        raise


def _disturbance(observations: Sequence[Observation]) -> Iterator[Notice]:
    typical = fmean(
        each.typical_ms / max(1e-6, each.steady_state()["latency_ms"].min or each.typical_ms)
        for each in observations
    )
    if typical > 1.5:
        yield Notice(
            codes.NOISY,
            f"The median run took {typical:.1f} times as long as the fastest. Either the machine is busy, "
            "or the model's inferences differ. The ratio allows for both; trust it over the medians.",
        )
