"""The one timing loop, for every engine and every command."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter_ns, sleep, thread_time_ns

import numpy as np

from delegatebench.runtime.jobs import MAX_RUNS, Array
from delegatebench.runtime.runner import Runner


@dataclass(frozen=True)
class Budget:
    """`runs` and `min_secs` are both minimums. No run starts after `max_secs`, but the first always does."""

    runs: int
    min_secs: float = 0.0
    max_secs: float = 150.0
    pause_secs: float = 0.0  # After each run. It counts towards the limits.
    period_secs: float = 0.0  # Instead, start runs this far apart; late ones catch up.


def time_invokes(
    engine: Runner, inputs: Sequence[Array], budget: Budget, on_cpu: list[int] | None = None
) -> Array:
    """Nanoseconds per inference. Inputs are set again before each, outside the timer.

    `on_cpu` receives this thread's CPU time for each, which leaves out what other processes took from it.
    """
    samples = array("q")
    set_inputs, invoke, runs = engine.set_inputs, engine.invoke, budget.runs
    is_paced = budget.pause_secs > 0 or budget.period_secs > 0
    now = began = perf_counter_ns()
    earliest_end, latest_start = now + int(budget.min_secs * 1e9), now + int(budget.max_secs * 1e9)
    while (len(samples) < runs or now < earliest_end) and now <= latest_start and len(samples) < MAX_RUNS:
        set_inputs(inputs)
        cpu_start = 0 if on_cpu is None else thread_time_ns()
        start = perf_counter_ns()
        invoke()
        now = perf_counter_ns()
        if on_cpu is not None:
            on_cpu.append(thread_time_ns() - cpu_start)
        samples.append(now - start)
        if is_paced:
            until_due = len(samples) * budget.period_secs - (now - began) / 1e9
            sleep(max(0.0, until_due if budget.period_secs > 0 else budget.pause_secs))
            now = perf_counter_ns()
    return np.frombuffer(samples, np.int64)
