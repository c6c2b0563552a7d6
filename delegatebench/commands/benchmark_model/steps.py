"""Initialization, warm-up, timing and profiling, each reported as soon as it is over."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import psutil

from delegatebench import codes
from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.commands.benchmark_model.inputs import upstream_binding
from delegatebench.commands.benchmark_model.request import pointer_to_coverage, runnable_config
from delegatebench.config.schema import MAX_SECONDS
from delegatebench.engines.engine import ProfileRow
from delegatebench.errors import DelegateBenchError, EngineError, EngineUnavailableError
from delegatebench.inputs.values import input_values
from delegatebench.model import Array, Model
from delegatebench.model.loader import load_model
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.runtime.timing import Budget
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.host import MB
from delegatebench.targets.target import Target
from delegatebench.upstream.benchmark_flags import FLAGS, CommandLine

PROFILE_RUNS = 20


class FallbackError(DelegateBenchError):
    """--require_full_delegation is a gate, so it fails like one."""

    code = "cpu_fallback"
    exit_status = 1


@dataclass(frozen=True)
class Loaded:
    model: Model


@dataclass(frozen=True)
class Delegated:
    plan: Plan


@dataclass(frozen=True)
class Initialized:
    model_bytes: int
    init_ms: float


@dataclass(frozen=True)
class Phase:
    nanoseconds: Array


@dataclass(frozen=True)
class Finished:
    """Memory is in bytes; the first two are growth since before the model was loaded."""

    init_ms: float
    warmup: Phase
    timed: Phase
    init_memory: float
    overall_memory: float
    peak_memory: int | None


@dataclass(frozen=True)
class Profiled:
    plan: Plan
    runs: list[list[ProfileRow]]


Step: TypeAlias = Notice | Loaded | Delegated | Initialized | Budget | Phase | Finished | Profiled


def benchmark_steps(flags: CommandLine, *, allow_library: bool, timeout: float | None) -> Iterator[Step]:
    """A library typed on the command line is one that the user chose; one named in a file may not be."""
    allow_library = allow_library or "external_delegate_path" in flags.delegates
    config, notices = runnable_config(flags, allow_library)
    yield from notices
    model = load_model(flags["graph"])
    yield Loaded(model)
    if flags["list_signatures"]:
        return
    binding = upstream_binding(model, config)
    inputs = input_values(binding)
    yield from binding.notices
    target = Target(timeout=timeout, allow_library=allow_library)
    with target.start(REAL_ENGINE, config) as worker, _memory_readings(worker.driver.pid, flags) as readings:
        try:
            worker.open(REAL_ENGINE, binding, inputs)
        except EngineUnavailableError as error:
            raise pointer_to_coverage(str(error), flags, config.backend) from error
        start = worker.status()  # Before any inference, since the first one belongs to the warm-up.
        assert start.placement and start.rss_mb and start.idle_rss_mb
        yield Delegated(start.placement)
        yield from start.notices
        _check_delegation(flags, start.placement)
        yield Initialized(model.source.size, start.init_ms)
        if flags["dry_run"]:
            return
        phases, rss_mb = [], start.rss_mb
        for budget in (
            _budget(flags, "warmup_runs", "warmup_min_secs"),
            _budget(flags, "num_runs", "min_secs"),
        ):
            yield budget
            phases.append(Phase(np.empty(0, np.int64)))
            if (budget.runs > 0 or budget.min_secs > 0) and budget.max_secs >= 0:
                samples = worker.sample(budget)
                phases[-1], rss_mb = Phase(samples.nanoseconds), samples.peak_rss_mb or rss_mb
            yield phases[-1]
    if not len(phases[1].nanoseconds):
        yield Notice(codes.NO_RUNS, "The flags allow no timed run, so there are no timings.")
        return
    growth = [(mb - start.idle_rss_mb) * MB for mb in (start.rss_mb, rss_mb)]
    yield Finished(start.init_ms, phases[0], phases[1], growth[0], growth[1], max(readings, default=None))
    if flags["enable_op_profiling"]:
        runs = min(len(phases[1].nanoseconds), PROFILE_RUNS)
        with target.start(REAL_ENGINE, config) as worker:
            worker.open(REAL_ENGINE, binding, inputs, profile=True)
            # One run at a time, since upstream's table has a first time and a mean where ours has a median.
            profiles = [worker.profile(1) for _ in range(runs)]
        yield Profiled(start.placement, profiles)


def _check_delegation(flags: CommandLine, plan: Plan) -> None:
    partitions = plan.subgraphs[plan.subgraph].partitions
    if flags["require_full_delegation"]:
        if not flags.delegates:
            raise FallbackError("Disallowed CPU fallback detected. As upstream, it needs a delegate's flag.")
        if [partition.backend for partition in partitions] != [plan.backend]:
            raise FallbackError("Disallowed CPU fallback detected. `delegatebench run` names the nodes.")
    has_run = any(part.backend == plan.backend for graph in plan.subgraphs for part in graph.partitions)
    if plan.backend not in ("cpu", DEFAULT_DELEGATE) and not has_run:
        raise EngineError(
            f"the {plan.backend} delegate took no node, so any time would be the CPU's. "
            "`delegatebench run` and `coverage` say why."
        )


def _budget(flags: CommandLine, runs: str, min_secs: str) -> Budget:
    period = 1 / flags["run_frequency"] if flags["run_frequency"] > 0 else 0.0
    seconds = flags[min_secs], flags["max_secs"], flags["run_delay"], period
    return Budget(flags[runs], *(max(-MAX_SECONDS, min(secs, MAX_SECONDS)) for secs in seconds))


@contextmanager
def _memory_readings(pid: int | None, flags: CommandLine) -> Iterator[list[int]]:
    """Taken from this process, so that the worker's timing loop is never interrupted."""
    readings: list[int] = []
    if not flags["report_peak_memory_footprint"]:
        yield readings
        return
    interval = "memory_footprint_check_interval_ms"
    secs = float(flags[interval] if flags[interval] > 0 else FLAGS[interval].default) / 1000
    process, is_over = psutil.Process(pid), threading.Event()

    def watch() -> None:
        with suppress(psutil.Error):
            while not is_over.wait(secs):
                readings.append(process.memory_info().rss)
            readings.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield readings
    finally:
        is_over.set()
        watcher.join()
